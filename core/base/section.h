/* SPDX-License-Identifier: GPL-2.0-only */
/* The sections of an ELF file. */
#ifndef MEMPROF_CORE_BASE_SECTION_H
#define MEMPROF_CORE_BASE_SECTION_H

#include <gelf.h>

/* Fills in @header, or returns NULL. */
Elf_Scn *section_by_name(Elf *elf, const char *name, GElf_Shdr *header);

#endif
