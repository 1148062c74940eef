// SPDX-License-Identifier: GPL-2.0-only
#include <ctype.h>

#include <memprof/error.h>

#include "core/base/file.h"
#include "events/kallsyms.h"

/* kallsyms has no sizes, and a gap this wide is the end of a module and not of a function. */
#define MAX_SYMBOL_SIZE (256 << 10)

static struct buf text;
static symbol_table table;

/* "address type name", and for a module "\t[name]". */
static void add_line(char *line)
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
	(void)vec_push(&table, symbol);
}

const symbol_table *kallsyms_table(void)
{
	static bool is_read;
	char *rest, *line;

	if (is_read)
		return &table;
	is_read = true;
	file_read(&text, "/proc/kallsyms");
	rest = text.size ? (char *)buf_string(&text) : NULL;
	while ((line = strsep(&rest, "\n")))
		add_line(line);
	symbol_table_sort(&table);
	if (!table.nr)
		mp_note("kernel addresses have no names, since /proc/kallsyms hides them; run as root, with sysctl kernel.kptr_restrict below 2");
	return &table;
}

u64 kallsyms_address_of(const char *name)
{
	const size_t before_name = strlen("0123456789abcdef T ");
	const char *at;

	kallsyms_table();
	/* In the text, since the table keeps only one of the names of an address. */
	for (at = text.data;
	     at && (at = memmem(at, text.data + text.size - at, name, strlen(name) + 1)); at++) {
		if (at >= text.data + before_name && at[-1] == ' ' && at[-3] == ' ')
			return strtoull(at - before_name, NULL, 16);
	}
	return 0;
}
