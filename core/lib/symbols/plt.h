/* SPDX-License-Identifier: GPL-2.0-only */
/* The stubs of the procedure linkage table have no symbols, so each is named "function@plt". */
#ifndef MEMPROF_CORE_LIB_SYMBOLS_PLT_H
#define MEMPROF_CORE_LIB_SYMBOLS_PLT_H

#include <gelf.h>

#include "core/lib/symbols/symbol_table.h"

/* The names go into @names, which must outlive @table. Sort @table afterwards. */
void plt_add_symbols(Elf *elf, symbol_table *table, string_vec *names);

#endif
