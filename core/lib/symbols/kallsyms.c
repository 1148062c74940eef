// SPDX-License-Identifier: GPL-2.0-only
#include <bpf/bpf.h>
#include <ctype.h>

#include <memprof/error.h>

#include "core/lib/base/file.h"
#include "core/lib/base/intern.h"
#include "core/lib/symbols/address_space.h"
#include "core/lib/symbols/kallsyms.h"
#include "core/lib/symbols/kallsyms.skel.h"

/* kallsyms has no sizes, and a gap this wide is the end of a module and not of a function. */
#define MAX_SYMBOL_SIZE (256 << 10)

/* Reading the table takes as long as some 30,000 lookups through BPF. */
#define MAX_BPF_LOOKUPS 20000

static symbol_table table;

/* Every name, in the kernel's order. The table keeps only one name for each address. */
static VEC(struct kallsyms_entry) entries;
static struct interns interned;

/* A line is "address type name", followed for a module by "\t[module]". */
int kallsyms_for_each(int (*visit)(const struct kallsyms_entry *entry, void *context),
		      void *context)
{
	auto_fclose FILE *file = fopen("/proc/kallsyms", "re");
	char line[1024];
	int result = 0;

	if (!file)
		return -errno;
	while (!result && fgets(line, sizeof(line), file)) {
		char *rest;
		struct kallsyms_entry entry = { .address = strtoull(line, &rest, 16) };

		if (strnlen(rest, 4) < 4)
			continue;
		entry.type = rest[1];
		rest += 3;
		rest[strcspn(rest, "\n")] = '\0';
		entry.name = strsep(&rest, "\t");
		entry.module = rest;
		result = visit(&entry, context);
	}
	return result;
}

static int add_entry(const struct kallsyms_entry *entry, void *context)
{
	struct symbol symbol = { .start = entry->address, .is_open = true };
	char *name;

	if (!entry->address)
		return 0;
	name = strdup(entry->name);
	if (!name || vec_push(&entries, (struct kallsyms_entry){ entry->address, name })) {
		free(name);
		return -ENOMEM;
	}
	/* An absolute symbol is a number, and not a place in memory. */
	if (tolower((u8)entry->type) == 'a')
		return 0;
	symbol.name = name;
	symbol.module = intern_string(&interned, entry->module);
	symbol.end = symbol.start + MIN(MAX_SYMBOL_SIZE, ~symbol.start);
	symbol.rank = symbol_rank(name, isupper((u8)entry->type));
	return vec_push(&table, symbol);
}

const symbol_table *kallsyms_table(void)
{
	static bool is_read;

	if (is_read)
		return &table;
	is_read = true;
	kallsyms_for_each(add_entry, NULL);
	symbol_table_sort(&table);
	if (!table.nr)
		mp_note("kernel functions cannot be named, because /proc/kallsyms hides their addresses; run as root, with sysctl kernel.kptr_restrict below 2");
	return &table;
}

u64 kallsyms_address_of(const char *name)
{
	kallsyms_table();
	vec_for_each(entry, &entries) {
		if (strcmp(entry->name, name) == 0)
			return entry->address;
	}
	return 0;
}

/* "name+0x1c/0x80", and for a module " [name]". An address that has none stays a number. */
static void parse_answer(char *answer, u64 address, struct symbol *symbol)
{
	char *at = strchr(answer, '+');

	if (!at)
		return;
	symbol->name = intern_bytes(&interned, answer, at - answer);
	symbol->start = address - strtoull(at + 1, &at, 16);
	symbol->end = symbol->start + strtoull(at + 1, &at, 16);
	symbol->module = intern_string(&interned, *at ? at + 1 : NULL);
}

/* NULL if it may not be loaded, or if the kernel's owner has hidden its names. */
static struct kallsyms_bpf *lookup_program(void)
{
	static struct kallsyms_bpf *bpf;
	static bool was_tried;

	if (!was_tried && file_read_number(2, "/proc/sys/kernel/kptr_restrict") < 2)
		bpf = kallsyms_bpf__open_and_load();
	was_tried = true;
	return bpf;
}

void kallsyms_prepare(void)
{
	if (!lookup_program())
		kallsyms_table();
}

/* Returns false if the kernel cannot be asked. */
static bool ask_kernel(u64 address, const struct symbol **found)
{
	static struct map answers;
	struct symbol *symbol = map_get(&answers, address);
	struct kallsyms_bpf *bpf = lookup_program();

	if (!symbol) {
		if (!bpf || answers.nr >= MAX_BPF_LOOKUPS)
			return false;
		bpf->bss->address = address;
		if (bpf_prog_test_run_opts(bpf_program__fd(bpf->progs.name_address), NULL))
			return false;
		symbol = map_ensure(&answers, address, sizeof(*symbol));
		if (symbol)
			parse_answer(bpf->bss->answer, address, symbol);
	}
	*found = symbol && symbol->name ? symbol : NULL;
	return true;
}

const struct symbol *kallsyms_find(u64 address)
{
	const struct symbol *symbol;

	if (!address_is_in_kernel(address))
		return NULL;
	return !table.nr && ask_kernel(address, &symbol) ?
		       symbol :
		       symbol_table_find(kallsyms_table(), address);
}
