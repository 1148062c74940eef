/* SPDX-License-Identifier: GPL-2.0-only */
/* The symbols of the running kernel. Reading them takes a while, so a process does it once. */
#ifndef MEMPROF_EVENTS_KALLSYMS_H
#define MEMPROF_EVENTS_KALLSYMS_H

#include "core/base/symbol_table.h"

/* Empty, after a note, if the kernel hides them. */
const symbol_table *kallsyms_table(void);

static inline const struct symbol *kallsyms_find(u64 address)
{
	/* The kernel has the upper half of the address space. */
	return (s64)address < 0 ? symbol_table_find(kallsyms_table(), address) : NULL;
}

/* The address of a name, or 0. */
u64 kallsyms_address_of(const char *name);

#endif
