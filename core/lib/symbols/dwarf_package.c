// SPDX-License-Identifier: GPL-2.0-only
/* The format is in section 7.3.5 of DWARF 5. GNU's version 2 differs in its section numbers. */
#include <sys/mman.h>

#include "core/lib/base/buf.h"
#include "core/lib/base/map.h"
#include "core/lib/symbols/dwarf_package.h"
#include "core/lib/symbols/section.h"
#include "core/lib/symbols/zstd_sections.h"

enum {
	/* The sections that the index divides among the units have the numbers from 1. */
	SECTION_STRINGS = 0,
	SECTION_STRING_OFFSETS = 6,
	NR_SECTIONS = 9,
	/* Units share strings, so together they are larger than the package. */
	MAX_GROWTH = 64,
};

/* For versions 2 and 5. Macros and type units are left out. */
static const char *const section_names[2][NR_SECTIONS] = {
	{ ".debug_str.dwo", ".debug_info.dwo", NULL, ".debug_abbrev.dwo", ".debug_line.dwo",
	  ".debug_loc.dwo", ".debug_str_offsets.dwo" },
	{ ".debug_str.dwo", ".debug_info.dwo", NULL, ".debug_abbrev.dwo", ".debug_line.dwo",
	  ".debug_loclists.dwo", ".debug_str_offsets.dwo", NULL, ".debug_rnglists.dwo" },
};

struct dwarf_package {
	Elf *elf;
	GElf_Ehdr header;
	string_vec expanded;
	bool is_version_5;
	struct cursor sections[NR_SECTIONS];
	u64 budget; /* the bytes that may still be unpacked */

	struct map rows; /* by a unit's id, where the index has the number of its row */
	u32 nr_columns, nr_units;
	const char *columns, *offsets, *sizes;
};

/* An ELF file that is being put together. Its first section has the names of the sections. */
struct dwo {
	struct buf file, names;
	Elf64_Shdr headers[NR_SECTIONS + 2];
	int nr_headers;
};

static u32 word_at(const char *table, u64 index)
{
	struct cursor word = cursor_over(table + index * sizeof(u32), sizeof(u32));

	return cursor_u32(&word);
}

static bool read_index(struct dwarf_package *package)
{
	struct cursor index = section_contents(package->elf, ".debug_cu_index"), ids;
	u32 version = cursor_u32(&index), nr_slots;
	const char *rows;
	u64 nr_cells;

	package->is_version_5 = version == 5;
	package->nr_columns = cursor_u32(&index);
	package->nr_units = cursor_u32(&index);
	nr_slots = cursor_u32(&index);
	nr_cells = (u64)package->nr_units * package->nr_columns;
	ids = cursor_part(&index, nr_slots * sizeof(u64));
	rows = cursor_array(&index, nr_slots, sizeof(u32));
	package->columns = cursor_array(&index, package->nr_columns, sizeof(u32));
	package->offsets = cursor_array(&index, nr_cells, sizeof(u32));
	package->sizes = cursor_array(&index, nr_cells, sizeof(u32));
	if (index.overrun || (version != 2 && version != 5) || package->nr_columns >= NR_SECTIONS)
		return false;
	for (u32 i = 0; i < nr_slots; i++) {
		u64 id = cursor_u64(&ids);

		if (word_at(rows, i) - 1 < package->nr_units &&
		    map_put(&package->rows, id, (void *)(rows + i * sizeof(u32))))
			return false;
	}
	return true;
}

struct dwarf_package *dwarf_package_read(int fd)
{
	struct dwarf_package *package = calloc(1, sizeof(*package));

	if (!package)
		return NULL;
	package->elf = elf_begin(fd, ELF_C_READ, NULL);
	zstd_sections_expand(package->elf, &package->expanded);
	if (!gelf_getehdr(package->elf, &package->header) || !read_index(package)) {
		dwarf_package_free(package);
		return NULL;
	}
	for (int i = 0; i < NR_SECTIONS; i++) {
		const char *name = section_names[package->is_version_5][i];

		if (name)
			package->sections[i] = section_contents(package->elf, name);
		package->budget += package->sections[i].left * MAX_GROWTH;
	}
	elf_cntl(package->elf, ELF_C_FDDONE);
	return package;
}

void dwarf_package_free(struct dwarf_package *package)
{
	if (!package)
		return;
	map_fini(&package->rows, NULL);
	elf_end(package->elf);
	strings_fini(&package->expanded);
	free(package);
}

static void add_section(struct dwo *dwo, const char *name, const void *data, size_t size)
{
	if (!name || !size)
		return;
	dwo->headers[dwo->nr_headers++] = (Elf64_Shdr){ .sh_name = dwo->names.size,
							.sh_type = SHT_PROGBITS,
							.sh_offset = dwo->file.size,
							.sh_size = size };
	buf_put(&dwo->names, name, strlen(name) + 1);
	buf_put(&dwo->file, data, size);
}

/* All units share one table of strings. To copy it whole for each would take quadratic memory. */
static void add_strings(struct dwo *dwo, const struct dwarf_package *package, struct cursor offsets,
			size_t offset_size)
{
	const char *const *names = section_names[package->is_version_5];
	size_t header_size = package->is_version_5 ? 2 * offset_size : 0;
	const void *header = cursor_take(&offsets, header_size);
	auto_buf struct buf strings = {}, new_offsets = {};

	if (!header)
		return;
	buf_put(&new_offsets, header, header_size);
	while (offsets.left && strings.size <= package->budget) {
		u64 offset = 0, new_offset = strings.size;
		struct cursor table;
		const char *string;

		cursor_copy(&offsets, &offset, offset_size);
		table = cursor_from(package->sections[SECTION_STRINGS], offset);
		string = table.left ? cursor_string(&table) : "";
		buf_put(&strings, string, strlen(string) + 1);
		buf_put(&new_offsets, &new_offset, offset_size);
		dwo->file.failed |= table.overrun;
		if (table.overrun)
			return;
	}
	dwo->file.failed |= strings.failed || new_offsets.failed;
	add_section(dwo, names[SECTION_STRINGS], strings.data, strings.size);
	add_section(dwo, names[SECTION_STRING_OFFSETS], new_offsets.data, new_offsets.size);
}

static int write_dwo(struct dwo *dwo, GElf_Ehdr header)
{
	auto_close int fd = -1;

	dwo->headers[1] = (Elf64_Shdr){ .sh_type = SHT_STRTAB,
					.sh_offset = dwo->file.size,
					.sh_size = dwo->names.size };
	buf_put(&dwo->file, dwo->names.data, dwo->names.size);
	buf_fill(&dwo->file, 0, -dwo->file.size % sizeof(u64));
	header.e_ident[EI_CLASS] = ELFCLASS64;
	header.e_phoff = header.e_phnum = 0;
	header.e_ehsize = sizeof(header);
	header.e_shoff = dwo->file.size;
	header.e_shentsize = sizeof(*dwo->headers);
	header.e_shnum = dwo->nr_headers;
	header.e_shstrndx = 1;
	buf_put(&dwo->file, dwo->headers, dwo->nr_headers * sizeof(*dwo->headers));
	if (dwo->file.failed || dwo->names.failed)
		return -1;
	memcpy(dwo->file.data, &header, sizeof(header));
	fd = memfd_create("unpacked unit", MFD_CLOEXEC);
	return pwrite(fd, dwo->file.data, dwo->file.size, 0) == (ssize_t)dwo->file.size ?
		       take_fd(&fd) :
		       -1;
}

int dwarf_package_unpack(struct dwarf_package *package, u64 id, int offset_size)
{
	const char *row = map_get(&package->rows, id);
	struct cursor parts[NR_SECTIONS] = {};
	struct dwo dwo = { .nr_headers = 2 };
	int fd;

	if (!row || !package->budget)
		return -1;
	for (u32 i = 0; i < package->nr_columns; i++) {
		u64 cell = (u64)(word_at(row, 0) - 1) * package->nr_columns + i;
		u32 number = word_at(package->columns, i);
		struct cursor section;

		if (number == SECTION_STRINGS || number >= NR_SECTIONS)
			return -1;
		section = cursor_from(package->sections[number], word_at(package->offsets, cell));
		parts[number] = cursor_part(&section, word_at(package->sizes, cell));
	}
	buf_fill(&dwo.file, 0, sizeof(Elf64_Ehdr));
	buf_putc(&dwo.names, '\0');
	for (int i = 0; i < NR_SECTIONS; i++) {
		if (i == SECTION_STRING_OFFSETS)
			add_strings(&dwo, package, parts[i], offset_size == 8 ? 8 : 4);
		else
			add_section(&dwo, section_names[package->is_version_5][i], parts[i].at,
				    parts[i].left);
	}
	dwo.file.failed |= dwo.file.size > package->budget;
	package->budget -= MIN(dwo.file.size, package->budget);
	fd = write_dwo(&dwo, package->header);
	buf_fini(&dwo.file);
	buf_fini(&dwo.names);
	return fd;
}
