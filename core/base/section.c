// SPDX-License-Identifier: GPL-2.0-only
#include <string.h>

#include "core/base/section.h"

Elf_Scn *section_by_name(Elf *elf, const char *name, GElf_Shdr *header)
{
	Elf_Scn *section = NULL;
	size_t names;

	if (elf_getshdrstrndx(elf, &names))
		return NULL;
	while ((section = elf_nextscn(elf, section)) && gelf_getshdr(section, header)) {
		if (strcmp(elf_strptr(elf, names, header->sh_name) ?: "", name) == 0)
			return section;
	}
	return NULL;
}
