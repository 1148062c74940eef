// SPDX-License-Identifier: GPL-2.0-only
#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "plugins/heap/file_frames.h"

#define MAX_TABLES 256
/* An object's first bytes have its program headers and its build id. */
#define IDENTITY_BYTES 1024
#define MIN_ENTRY_BYTES 16
#define ENTRY_CODE_BYTES 128
#define MAX_LINE_BYTES (PATH_MAX + 128)

/* A table for one object that needs it. It is never freed. A copy of .debug_frame follows it. */
struct table {
	uint64_t key;
	size_t nr;
	struct frame_entry entries[];
};

struct bytes {
	const uint8_t *data;
	size_t size;
};

/* Addresses here are those of the process. */
struct sections {
	struct bytes eh_frame, debug_frame;
	uintptr_t bias, code_start;
};

/* It reads /proc/self/maps. The program's stack may be too small for it. */
struct mapping {
	uintptr_t start, end, offset;
	const char *path;
	char line[MAX_LINE_BYTES], block[4096];
};

static _Atomic(struct table *) tables[MAX_TABLES];
static _Atomic unsigned int nr_tables;
static _Atomic bool is_forbidden;

void file_frames_forbid_opening(void)
{
	is_forbidden = true;
}

static void *map(size_t size, int protection, int flags, long fd)
{
	long address = system_call(SYS_mmap, NULL, size, (long)protection, (long)flags, fd, 0L);

	return address < 0 ? NULL : (void *)address;
}

static void *allocate(size_t size)
{
	return map(size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1);
}

static struct bytes map_file(const char *path)
{
	long fd = system_call(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	long size = fd < 0 ? 0 : system_call(SYS_lseek, fd, 0L, SEEK_END);
	const void *data = size >= IDENTITY_BYTES ? map(size, PROT_READ, MAP_PRIVATE, fd) : NULL;

	if (fd >= 0)
		system_call(SYS_close, fd);
	return (struct bytes){ data, data ? size : 0 };
}

static const void *part_of(struct bytes whole, uint64_t offset, uint64_t size)
{
	return offset <= whole.size && size <= whole.size - offset ? whole.data + offset : NULL;
}

static bool is_named(struct bytes names, const ElfW(Shdr) * section, const char *name)
{
	const char *text = part_of(names, section->sh_name, strlen(name) + 1);

	return text && memcmp(text, name, strlen(name) + 1) == 0;
}

static void find_sections(struct bytes file, struct sections *found)
{
	const ElfW(Ehdr) *header = (const void *)file.data;
	const ElfW(Shdr) *all = part_of(file, header->e_shoff, header->e_shnum * sizeof(*all));
	struct bytes names = {};

	if (!all || header->e_shstrndx >= header->e_shnum)
		return;
	names.size = all[header->e_shstrndx].sh_size;
	names.data = part_of(file, all[header->e_shstrndx].sh_offset, names.size);
	for (const ElfW(Shdr) *section = all; names.data && section < all + header->e_shnum;
	     section++) {
		const uint8_t *data = part_of(file, section->sh_offset, section->sh_size);
		uintptr_t address = found->bias + section->sh_addr;

		if (!data || section->sh_type == SHT_NOBITS || section->sh_flags & SHF_COMPRESSED)
			continue;
		if (section->sh_flags & SHF_EXECINSTR && address < found->code_start)
			found->code_start = address;
		else if (is_named(names, section, ".eh_frame") && section->sh_flags & SHF_ALLOC)
			found->eh_frame = (struct bytes){ (const void *)address, section->sh_size };
		else if (is_named(names, section, ".debug_frame"))
			found->debug_frame = (struct bytes){ data, section->sh_size };
	}
}

/* Past the end of @section it gives 0, which also ends a list of entries. */
static uint64_t read_number(struct bytes section, uint64_t offset, size_t size)
{
	uint64_t value = 0;

	if (part_of(section, offset, size))
		memcpy(&value, section.data + offset, size);
	return value;
}

static const uint8_t *whole_entry(struct bytes section, uint64_t at)
{
	uint64_t size = read_number(section, at, 4);
	bool is_64_bit = size == UINT32_MAX;

	if (is_64_bit)
		size = read_number(section, at + 4, 8);
	return size && part_of(section, at + (is_64_bit ? 12 : 4), size) ? section.data + at : NULL;
}

/* .eh_frame counts from the place of each number, and .debug_frame from 0. */
static void add_entries(struct table *table, const struct sections *sections, bool is_debug)
{
	struct bytes section = is_debug ? sections->debug_frame : sections->eh_frame;

	for (uint64_t at = 0, size; (size = read_number(section, at, 4)); at += size) {
		struct frame_entry entry = { .fde = section.data + at };
		size_t width = size == UINT32_MAX ? 8 : 4;
		uint64_t cie, start;

		size = width == 8 ? read_number(section, at + 4, 8) : size;
		at += width == 8 ? 12 : 4;
		if (!part_of(section, at, size))
			return;
		cie = read_number(section, at, width);
		start = read_number(section, at + width, is_debug ? 8 : 4);
		if (!is_debug)
			cie = cie ? at - cie : UINT64_MAX;
		entry.function = is_debug ? sections->bias + start :
					    (uintptr_t)section.data + at + width + (int32_t)start;
		entry.cie = whole_entry(section, cie);
		/* Linkers leave the entries of discarded functions, near address 0. */
		if (entry.cie && size + 4 >= MIN_ENTRY_BYTES &&
		    entry.function >= sections->code_start)
			table->entries[table->nr++] = entry;
	}
}

/* Shell's sort, since qsort() allocates. */
static void sort_entries(struct table *table)
{
	for (size_t gap = table->nr; gap > 1;) {
		gap = gap < 5 ? 1 : gap * 5 / 11;
		for (size_t i = gap; i < table->nr; i++) {
			struct frame_entry entry = table->entries[i];
			size_t to = i;

			for (; to >= gap && table->entries[to - gap].function > entry.function;
			     to -= gap)
				table->entries[to] = table->entries[to - gap];
			table->entries[to] = entry;
		}
	}
}

static struct table *new_table(struct sections *sections)
{
	struct bytes *debug = &sections->debug_frame;
	size_t room = (sections->eh_frame.size + debug->size) / MIN_ENTRY_BYTES;
	/* The last entry is followed by zeros, at which a damaged one stops. */
	struct table *table =
		allocate(sizeof(*table) + (room + 4) * sizeof(*table->entries) + debug->size);

	if (!table)
		return NULL;
	if (debug->size)
		debug->data = memcpy(table->entries + room, debug->data, debug->size);
	add_entries(table, sections, false);
	add_entries(table, sections, true);
	sort_entries(table);
	return table;
}

/* Moves *@text past a hexadecimal number and the character after it. */
static uintptr_t read_hex(const char **text)
{
	uintptr_t value = 0;

	for (char c; (c = *(*text)++) >= '0';)
		value = value * 16 + (c <= '9' ? c - '0' : c - 'a' + 10);
	return value;
}

/* A line is "start-end rwxp offset device inode path". */
static bool line_has_address(struct mapping *mapping, uintptr_t address)
{
	const char *at = mapping->line;

	mapping->start = read_hex(&at);
	mapping->end = read_hex(&at);
	at += strlen("rwxp ");
	mapping->offset = read_hex(&at);
	while (*at && *at != '/')
		at++;
	mapping->path = at;
	return mapping->start <= address && address < mapping->end;
}

/* The path of a file that has been replaced ends in " (deleted)", so it cannot be opened. */
static bool find_mapping(struct mapping *mapping, uintptr_t address)
{
	long fd = system_call(SYS_openat, AT_FDCWD, "/proc/self/maps", O_RDONLY | O_CLOEXEC), size;
	bool is_found = false;
	size_t length = 0;

	if (fd < 0)
		return false;
	while (!is_found &&
	       (size = system_call(SYS_read, fd, mapping->block, sizeof(mapping->block))) > 0) {
		for (long i = 0; !is_found && i < size; i++) {
			if (mapping->block[i] == '\n') {
				mapping->line[length] = '\0';
				is_found = line_has_address(mapping, address);
				length = 0;
			} else if (length + 1 < MAX_LINE_BYTES) {
				mapping->line[length++] = mapping->block[i];
			}
		}
	}
	system_call(SYS_close, fd);
	return is_found;
}

static bool find_bias(struct bytes file, const struct mapping *mapping, uintptr_t address,
		      uintptr_t *bias)
{
	const ElfW(Ehdr) *header = (const void *)file.data;
	const ElfW(Phdr) *all = part_of(file, header->e_phoff, header->e_phnum * sizeof(*all));
	uint64_t offset = address - mapping->start + mapping->offset;

	/* After chroot() the path may lead to another file. */
	if (!all || !part_of(file, offset & ~15UL, 16) ||
	    memcmp(file.data + (offset & ~15UL), (const void *)(address & ~15UL), 16) != 0)
		return false;
	for (const ElfW(Phdr) *segment = all; segment < all + header->e_phnum; segment++) {
		if (segment->p_type == PT_LOAD && offset - segment->p_offset < segment->p_filesz) {
			*bias = address - (offset - segment->p_offset + segment->p_vaddr);
			return true;
		}
	}
	return false;
}

static struct table *read_table(bool has_header, uintptr_t address)
{
	struct mapping *mapping = allocate(sizeof(*mapping));
	struct sections sections = { .code_start = UINTPTR_MAX };
	struct bytes file = {};
	struct table *table;

	if (!mapping)
		return NULL;
	if (find_mapping(mapping, address))
		file = map_file(mapping->path);
	if (file.data && find_bias(file, mapping, address, &sections.bias))
		find_sections(file, &sections);
	if (has_header)
		sections.eh_frame.size = 0;
	table = new_table(&sections);
	if (file.data)
		system_call(SYS_munmap, file.data, file.size);
	system_call(SYS_munmap, mapping, sizeof(*mapping));
	return table;
}

/* Another library can be loaded at the address of one that was closed. */
static uint64_t key_of(const uint64_t *object)
{
	uint64_t key = (uintptr_t)object;

	for (size_t i = 0; i < IDENTITY_BYTES / sizeof(*object); i++)
		key = hash_top(key ^ object[i], 64) ^ key >> 29;
	return key;
}

/* If two threads race, each makes a table. That only wastes one table. */
static const struct table *table_of(const void *object, bool has_header, uintptr_t address)
{
	uint64_t key = key_of(object);
	struct table *table;
	unsigned int slot;

	for (slot = 0; slot < nr_tables && slot < MAX_TABLES; slot++) {
		table = tables[slot];
		if (table && table->key == key)
			return table;
	}
	if (is_forbidden || avoids_calls() || slot == MAX_TABLES ||
	    (slot = nr_tables++) >= MAX_TABLES)
		return NULL;
	table = read_table(has_header, address);
	if (table)
		table->key = key;
	tables[slot] = table;
	return table;
}

/* In a program, the code soon after the entry can be any function. */
static bool has_interpreter(const ElfW(Ehdr) * header)
{
	struct bytes start = { (const uint8_t *)header, IDENTITY_BYTES };

	for (int i = 0; i < header->e_phnum; i++) {
		const ElfW(Phdr) *segment =
			part_of(start, header->e_phoff + i * sizeof(*segment), sizeof(*segment));

		if (segment && segment->p_type == PT_INTERP)
			return true;
	}
	return false;
}

const struct frame_entry *file_frames_find(const void *object, bool has_header, uintptr_t address)
{
	/* In a program with gaps, @object starts a segment, and may not be page-aligned. */
	const ElfW(Ehdr) *header = (const void *)((uintptr_t)object & ~4095UL);
	const struct table *table;
	size_t next = 0;

	/* Most programs have a stack that ends at the dynamic linker's entry, without a table. */
	if (has_header && header->e_entry &&
	    address - (uintptr_t)header - header->e_entry < ENTRY_CODE_BYTES &&
	    !has_interpreter(header))
		return NULL;
	table = table_of(header, has_header, address);
	for (size_t end = table ? table->nr : 0; next < end;) {
		size_t middle = next + (end - next) / 2;

		if (table->entries[middle].function <= address)
			next = middle + 1;
		else
			end = middle;
	}
	return next ? &table->entries[next - 1] : NULL;
}
