// SPDX-License-Identifier: GPL-2.0-only
#include <ctype.h>

#include <memprof/error.h>

#include "core/base/file.h"
#include "core/symbols/kallsyms.h"

/* kallsyms has no sizes, and a gap this wide is the end of a module and not of a function. */
#define MAX_SYMBOL_SIZE (256 << 10)

/* "address type name", and for a module "\t[name]". */
static void add_line(struct kallsyms *kallsyms, char *line)
{
	struct symbol symbol = { .start = strtoull(line, &line, 16), .is_open = true };
	bool is_global;

	if (!symbol.start || strnlen(line, 4) < 4 || tolower((u8)line[1]) == 'a')
		return;
	is_global = isupper((u8)line[1]);
	line += 3;
	symbol.name = strsep(&line, "\t");
	symbol.module = line;
	symbol.end = symbol.start + MIN(MAX_SYMBOL_SIZE, ~symbol.start);
	symbol.rank = symbol_rank(symbol.name, is_global);
	(void)vec_push(&kallsyms->table, symbol);
}

static void read_symbols(struct kallsyms *kallsyms)
{
	char *rest, *line;

	if (kallsyms->is_read)
		return;
	kallsyms->is_read = true;
	file_read(&kallsyms->text, "/proc/kallsyms");
	rest = kallsyms->text.size ? (char *)buf_string(&kallsyms->text) : NULL;
	while ((line = strsep(&rest, "\n")))
		add_line(kallsyms, line);
	symbol_table_sort(&kallsyms->table);
	if (!kallsyms->table.nr)
		mp_note("kernel addresses have no names, since /proc/kallsyms hides them; run as root, with sysctl kernel.kptr_restrict below 2");
}

const struct symbol *kallsyms_find(struct kallsyms *kallsyms, u64 address)
{
	read_symbols(kallsyms);
	return symbol_table_find(&kallsyms->table, address);
}

u64 kallsyms_address_of(struct kallsyms *kallsyms, const char *name)
{
	const char *at, *text;
	size_t size = strlen(name);

	read_symbols(kallsyms);
	/* In the text, since the table keeps only one of the names of an address. */
	at = text = kallsyms->text.data;
	while (at && (at = memmem(at, kallsyms->text.size - (at - text), name, size + 1))) {
		if (at - text >= 19 && at[-1] == ' ' && at[-3] == ' ')
			return strtoull(at - 19, NULL, 16);
		at++;
	}
	return 0;
}

void kallsyms_fini(struct kallsyms *kallsyms)
{
	buf_fini(&kallsyms->text);
	vec_fini(&kallsyms->table);
}
