/* SPDX-License-Identifier: GPL-2.0-only */
/* The symbols of the running kernel. */
#ifndef MEMPROF_CORE_SYMBOLS_KALLSYMS_H
#define MEMPROF_CORE_SYMBOLS_KALLSYMS_H

#include "core/base/buf.h"
#include "core/symbols/symbol_table.h"

/* All zeros is one that has not been read yet. */
struct kallsyms {
	struct buf text;
	symbol_table table;
	bool is_read;
};

/* Reads them at the first call, with a note if the kernel hides them. */
const struct symbol *kallsyms_find(struct kallsyms *kallsyms, u64 address);

/* The address of a name, or 0. */
u64 kallsyms_address_of(struct kallsyms *kallsyms, const char *name);

void kallsyms_fini(struct kallsyms *kallsyms);

#endif
