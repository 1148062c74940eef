// SPDX-License-Identifier: GPL-2.0-only
#include "core/lib/symbols/plt.h"
#include "core/lib/symbols/section.h"

#define PLT_STUB_SIZE 16

/* Stubs come in the order of the slots that they jump through, and relocations need not. */
static int compare_slots(const void *left, const void *right)
{
	const GElf_Rela *a = left, *b = right;

	return COMPARE(a->r_offset, b->r_offset);
}

void plt_add_symbols(Elf *elf, symbol_table *table, string_vec *names)
{
	GElf_Shdr header = {}, stubs, symbols_header;
	Elf_Data *relocations = elf_getdata(section_by_name(elf, ".rela.plt", &header), NULL);
	Elf_Scn *symbols = relocations ? elf_getscn(elf, header.sh_link) : NULL;
	VEC(GElf_Rela) slots = {};
	GElf_Rela relocation;
	u64 at, first_size;

	if (!gelf_getshdr(symbols, &symbols_header) ||
	    !(section_by_name(elf, ".plt.sec", &stubs) || section_by_name(elf, ".plt", &stubs)))
		return;
	for (int i = 0; gelf_getrela(relocations, i, &relocation); i++)
		(void)vec_push(&slots, relocation);
	vec_sort(&slots, compare_slots);

	/* The resolver's own stub comes first. Any other size is a layout that is not known. */
	first_size = stubs.sh_size - slots.nr * PLT_STUB_SIZE;
	at = stubs.sh_addr + first_size;
	for (size_t i = 0; first_size <= 2 * PLT_STUB_SIZE && i < slots.nr;
	     i++, at += PLT_STUB_SIZE) {
		const char *name = NULL;
		GElf_Sym symbol;

		if (gelf_getsym(elf_getdata(symbols, NULL), GELF_R_SYM(slots.items[i].r_info),
				&symbol))
			name = elf_strptr(elf, symbols_header.sh_link, symbol.st_name);
		if (name && *name && !strings_addf(names, "%s@plt", name))
			(void)vec_push(table, (struct symbol){ at, at + PLT_STUB_SIZE,
							       names->items[names->nr - 1] });
	}
	vec_fini(&slots);
}
