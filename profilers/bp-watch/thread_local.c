// SPDX-License-Identifier: GPL-2.0-only
/* Where a thread's copy of a thread-local variable lies, as the ELF ABI and glibc have it. */
#include "profilers/bp-watch/path.h"
#include "profilers/bp-watch/values.h"

#define RELOCATION_OFFSET (IS_X86 ? R_X86_64_TPOFF64 : R_AARCH64_TLS_TPREL)
#define RELOCATION_MODULE (IS_X86 ? R_X86_64_DTPMOD64 : R_AARCH64_TLS_DTPMOD)
/* glibc's table of each module's data: where the thread has its address, and an entry's size. */
#define TABLE_AT (IS_X86 ? 8 : 0)
#define TABLE_ENTRY_SIZE 16
#define ARM64_CONTROL_BLOCK_SIZE 16

/* The program's data lies just below the thread pointer on x86, and just above it on arm64. */
static bool find_program_data(Elf *elf, u64 *start)
{
	GElf_Phdr segment;

	for (int i = 0; gelf_getphdr(elf, i, &segment); i++) {
		u64 mask = (segment.p_align ?: 1) - 1, size = segment.p_memsz;

		if (segment.p_type != PT_TLS)
			continue;
		*start = IS_X86 ? -(size + (-(segment.p_vaddr + size) & mask)) :
				  (ARM64_CONTROL_BLOCK_SIZE + mask) & ~mask;
		return true;
	}
	return false;
}

/* Reads what the dynamic linker stored for a relocation of @type, less the symbol's offset. */
static bool read_relocation(const struct thread_local_file *file, u32 type, u64 *value)
{
	for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));) {
		Elf_Data *data, *symbols;
		GElf_Rela relocation;
		GElf_Shdr header;

		if (!gelf_getshdr(section, &header) || header.sh_type != SHT_RELA)
			continue;
		data = elf_getdata(section, NULL);
		symbols = elf_getdata(elf_getscn(file->elf, header.sh_link), NULL);
		for (int i = 0; gelf_getrela(data, i, &relocation); i++) {
			int index = (int)GELF_R_SYM(relocation.r_info);
			GElf_Sym symbol = {};

			if (GELF_R_TYPE(relocation.r_info) != type ||
			    (index &&
			     (!gelf_getsym(symbols, index, &symbol) || !symbol.st_shndx)) ||
			    !memory_read(file->tid, file->bias + relocation.r_offset,
					 sizeof(*value), value))
				continue;
			if (type == RELOCATION_OFFSET)
				*value -= symbol.st_value + relocation.r_addend;
			return true;
		}
	}
	return false;
}

static int add_pointer(struct anchors *anchors, int base, u64 offset)
{
	return base < 0 ? base :
			  anchors_add(anchors,
				      &(struct anchor){ .kind = ANCHOR_POINTER,
							.base = { base, offset },
							.name = "a library's thread-local data",
							.is_internal = true });
}

int thread_local_locate(const struct thread_local_file *file, u64 offset, struct anchors *anchors,
			struct anchored *place)
{
	int anchor = anchors_add(anchors, &(struct anchor){ .kind = ANCHOR_THREAD });
	u64 start = 0, module;

	if (file->is_program ? !find_program_data(file->elf, &start) :
			       !read_relocation(file, RELOCATION_OFFSET, &start)) {
		if (file->is_program || !file->has_glibc ||
		    !read_relocation(file, RELOCATION_MODULE, &module))
			return mp_usage_error(
				"this library reaches its thread-local variables in a way that memprof cannot follow; build it with -ftls-model=initial-exec, or give the address of one thread's copy");
		/* A thread may get such data only when it first uses it. */
		anchor = add_pointer(anchors, add_pointer(anchors, anchor, TABLE_AT),
				     module * TABLE_ENTRY_SIZE);
	}
	*place = (struct anchored){ anchor, start + offset };
	return MIN(anchor, 0);
}
