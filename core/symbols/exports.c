// SPDX-License-Identifier: GPL-2.0-only
#include "core/symbols/exports.h"

static bool find_in_table(Elf *elf, Elf_Data *table, size_t names, const char *name,
			  GElf_Sym *symbol)
{
	for (int i = 1; gelf_getsym(table, i, symbol); i++) {
		if (symbol->st_shndx != SHN_UNDEF &&
		    strcmp(elf_strptr(elf, names, symbol->st_name) ?: "", name) == 0)
			return true;
	}
	return false;
}

bool elf_find_export(Elf *elf, const char *name, GElf_Sym *symbol)
{
	GElf_Shdr header;

	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
		if (gelf_getshdr(section, &header) && header.sh_type == SHT_DYNSYM)
			return find_in_table(elf, elf_getdata(section, NULL), header.sh_link, name,
					     symbol);
	}
	return false;
}
