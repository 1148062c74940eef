// SPDX-License-Identifier: GPL-2.0-only
#include <elfutils/libdwelf.h>
#include <elfutils/libdwfl.h>
#include <sys/auxv.h>
#include <sys/stat.h>

#include <memprof/error.h>

#include "core/lib/symbols/debug_frame.h"
#include "core/lib/symbols/debug_link.h"
#include "core/lib/symbols/go_table.h"
#include "core/lib/symbols/image.h"
#include "core/lib/symbols/lines.h"
#include "core/lib/symbols/plt.h"
#include "core/lib/symbols/section.h"
#include "core/lib/symbols/variables.h"
#include "core/lib/symbols/zstd_sections.h"

struct image {
	int fd;
	struct stat status;
	char *path;
	char *root;	  /* of its container or --symfs, or "" */
	void *memory;	  /* of the vDSO */
	size_t copy_size; /* libelf holds the whole file */
	Elf *elf;
	VEC(GElf_Phdr) segments;

	Dwfl *dwfl;
	Dwfl_Module *module;
	bool elf_given; /* libdwfl owns it */

	bool has_symbols, has_read_dwarf, has_sought_go_table;
	symbol_table functions, variables;
	string_vec made_names;
	Dwarf_CFI *eh_frame, *debug_frame;
	Dwarf_Addr eh_frame_bias, dwarf_bias;
	Dwarf *dwarf, *supplement;
	int supplement_fd;
	string_vec expanded_sections;
	struct split_dwarf split;
	struct go_table *go_table;
	struct lines *lines;
	struct variables *typed_variables;
};

static int give_elf(Dwfl_Module *module, void **context, const char *name, Dwarf_Addr base,
		    char **path, Elf **elf)
{
	struct image *image = *context;

	*path = strdup(image->path);
	*elf = image->elf;
	image->elf_given = true;
	return -1;
}

/* libdwfl calls this for the separate debug file, and again for the file that dwz shares. */
static int find_debug_file(Dwfl_Module *module, void **context, const char *name, Dwarf_Addr base,
			   const char *path, const char *link_name, GElf_Word checksum,
			   char **found)
{
	const struct image *image = *context;
	struct debug_link link = { path ?: image->path, image->root, link_name, checksum };
	const void *id = NULL;
	Dwarf_Addr bias;
	ssize_t size;
	int fd = -1;

	/* The bias is -1 until the DWARF has been found. */
	dwfl_module_info(module, NULL, NULL, NULL, &bias, NULL, NULL, NULL);
	if (bias != (Dwarf_Addr)-1) {
		Dwarf *dwarf = dwfl_module_getdwarf(module, &bias);

		/* libdwfl replaces this if the file is found. */
		debug_file_ignore_altlink(dwarf);
		size = dwelf_dwarf_gnu_debugaltlink(dwarf, &link_name, &id);
	} else {
		size = dwelf_elf_gnu_build_id(image->elf, &id);
	}
	link.build_id = (struct mp_bytes){ id, MAX(size, 0) };
	if (!image->memory)
		fd = debug_link_open(&link, found);
	/* Given no names, libdwfl looks only by build id: in the system's folder, and by
	 * debuginfod. */
	if (fd < 0)
		fd = dwfl_standard_find_debuginfo(module, context, name, base, NULL, NULL, 0,
						  found);
	return zstd_sections_expand_file(fd);
}

static int read_segments(struct image *image)
{
	GElf_Phdr header;

	for (int i = 0; gelf_getphdr(image->elf, i, &header); i++) {
		if (header.p_type == PT_LOAD && vec_push(&image->segments, header))
			return -ENOMEM;
	}
	return image->segments.nr ? 0 : -ENOEXEC;
}

/* At the address that it was linked for, so that libdwfl's addresses are the file's own. */
static bool report_module(struct image *image)
{
	const GElf_Phdr *first = image->segments.items, *last = first + image->segments.nr - 1;
	static char *debug_folder = SYSTEM_DEBUG_FOLDER;
	static const Dwfl_Callbacks callbacks = { .find_elf = give_elf,
						  .find_debuginfo = find_debug_file,
						  .debuginfo_path = &debug_folder };
	void **context;

	image->dwfl = dwfl_begin(&callbacks);
	if (!image->dwfl)
		return false;
	image->module =
		dwfl_report_module(image->dwfl, image->path, first->p_vaddr & -first->p_align,
				   last->p_vaddr + last->p_memsz);
	if (!image->module || dwfl_report_end(image->dwfl, NULL, NULL))
		return false;
	dwfl_module_info(image->module, &context, NULL, NULL, NULL, NULL, NULL, NULL);
	*context = image;
	return true;
}

static struct image *complete(struct image *image, const char *path, const char *symfs)
{
	const char *root = symfs ?: "";
	size_t root_size = strlen(root);

	/* A container keeps its debug files under its own root. */
	if (!symfs && starts_with(path, "/proc/") && strstr(path, "/root/")) {
		root = path;
		root_size = strstr(path, "/root/") - path + strlen("/root");
	}
	image->path = strdup(path);
	image->root = strndup(root, root_size);
	if (image->path && image->root && image->elf && !read_segments(image) &&
	    report_module(image))
		return image;
	image_close(image);
	return NULL;
}

struct image *image_open(int fd, const char *path, const char *symfs)
{
	struct image *image = calloc(1, sizeof(*image));

	if (!image) {
		close(fd);
		return NULL;
	}
	image->fd = fd;
	elf_version(EV_CURRENT);
	/* Not mapped, since a file that is then overwritten would raise SIGBUS. */
	if (!fstat(fd, &image->status))
		image->elf = elf_begin(fd, ELF_C_READ, NULL);
	return complete(image, path, symfs);
}

struct image *image_open_vdso(void)
{
	const Elf64_Ehdr *header = (const void *)getauxval(AT_SYSINFO_EHDR);
	struct image *image = header ? calloc(1, sizeof(*image)) : NULL;
	size_t size;

	if (!image)
		return NULL;
	size = header->e_shoff + (size_t)header->e_shnum * header->e_shentsize;
	image->fd = -1;
	image->memory = malloc(size);
	elf_version(EV_CURRENT);
	if (image->memory)
		image->elf = elf_memory(memcpy(image->memory, header, size), size);
	return complete(image, "[vdso]", NULL);
}

void image_close(struct image *image)
{
	if (!image)
		return;
	lines_free(image->lines);
	go_table_free(image->go_table);
	split_dwarf_fini(&image->split);
	variables_free(image->typed_variables);
	vec_fini(&image->functions);
	vec_fini(&image->variables);
	strings_fini(&image->made_names);
	dwfl_end(image->dwfl);
	if (!image->elf_given)
		elf_end(image->elf);
	if (image->supplement) {
		dwarf_end(image->supplement);
		close(image->supplement_fd);
	}
	strings_fini(&image->expanded_sections);
	vec_fini(&image->segments);
	close_fd(&image->fd);
	free(image->memory);
	free(image->root);
	free(image->path);
	free(image);
}

bool image_is_intact(const struct image *image)
{
	const struct stat *before = &image->status;
	struct stat now;

	return image->memory || image->copy_size ||
	       (!fstat(image->fd, &now) && now.st_size == before->st_size &&
		memcmp(&now.st_mtim, &before->st_mtim, sizeof(now.st_mtim)) == 0);
}

bool image_keep_copy(struct image *image)
{
	size_t size = 0;
	bool is_intact;

	elf_rawfile(image->elf, &size);
	is_intact = image_is_intact(image);
	image->copy_size = is_intact ? size : 0;
	return is_intact;
}

size_t image_copy_size(const struct image *image)
{
	return image ? image->copy_size : 0;
}

Elf *image_elf(struct image *image)
{
	Dwarf_Addr bias;

	return image_is_intact(image) ? dwfl_module_getelf(image->module, &bias) : NULL;
}

bool image_address_of(const struct image *image, u64 offset, u64 *address)
{
	vec_for_each(segment, &image->segments) {
		if (offset - segment->p_offset < segment->p_filesz) {
			*address = segment->p_vaddr + (offset - segment->p_offset);
			return true;
		}
	}
	return false;
}

/* The first page of code may begin in the segment before, which is loaded at another distance. */
bool image_bias(struct image *image, u64 start, u64 offset, u64 *bias)
{
	if (!image_elf(image))
		return false;
	vec_for_each(segment, &image->segments) {
		if (segment->p_flags & PF_X && offset < segment->p_offset + segment->p_filesz) {
			*bias = start - offset + segment->p_offset - segment->p_vaddr;
			return true;
		}
	}
	return false;
}

bool image_covers(const struct image *image, u64 address)
{
	vec_for_each(segment, &image->segments) {
		if (address - segment->p_vaddr < segment->p_memsz)
			return true;
	}
	return false;
}

bool image_read_constant(struct image *image, u64 offset, char *text, size_t size)
{
	vec_for_each(segment, &image->segments) {
		u64 skipped = offset - segment->p_offset;
		ssize_t count;

		if (skipped >= segment->p_filesz || segment->p_flags & PF_W)
			continue;
		size = MIN(size, segment->p_filesz - skipped);
		if (image->copy_size) {
			count = offset < image->copy_size ? MIN(size, image->copy_size - offset) :
							    0;
			memcpy(text, elf_rawfile(image->elf, NULL) + (count ? offset : 0), count);
		} else {
			count = pread(image->fd, text, size, (off_t)offset);
		}
		return count > 0 && memchr(text, '\0', count) && image_is_intact(image);
	}
	return false;
}

static bool read_symbol(struct image *image, struct image_symbol *symbol)
{
	GElf_Word section_index;
	GElf_Shdr section = {};
	Dwarf_Addr bias;
	GElf_Sym entry;
	Elf *elf;

	symbol->name = dwfl_module_getsym_info(image->module, symbol->index, &entry,
					       &symbol->address, &section_index, &elf, &bias);
	if (!symbol->name)
		return false;
	if ((uintptr_t)symbol->name - (uintptr_t)symbol->strings.data >= symbol->strings.size)
		symbol->strings = section_strings_around(elf, symbol->name);
	if (!symbol->strings.size || !*symbol->name)
		return false;
	symbol->size = entry.st_size;
	symbol->type = GELF_ST_TYPE(entry.st_info);
	symbol->is_global = GELF_ST_BIND(entry.st_info) != STB_LOCAL;
	symbol->is_defined = section_index != SHN_UNDEF;
	symbol->section_end =
		symbol->is_defined && gelf_getshdr(elf_getscn(elf, section_index), &section) ?
			section.sh_addr + bias + section.sh_size :
			0;
	symbol->is_in_code = section.sh_flags & SHF_EXECINSTR;
	return true;
}

bool image_next_symbol(struct image *image, struct image_symbol *symbol)
{
	int count = dwfl_module_getsymtab(image->module);

	while (++symbol->index < count) {
		if (read_symbol(image, symbol))
			return true;
	}
	return false;
}

static void add_symbol(struct image *image, const struct image_symbol *entry)
{
	struct symbol symbol = {
		.start = entry->address,
		.end = entry->size ? entry->address + entry->size : entry->section_end,
		.name = entry->name,
		.rank = symbol_rank(entry->name, entry->is_global),
		.is_open = !entry->size,
	};

	/* On arm64, $x and $d only mark code and data. */
	if (!entry->section_end || *entry->name == '$')
		return;
	if (entry->type == STT_OBJECT && entry->size)
		(void)vec_push(&image->variables, symbol);
	else if (entry->is_in_code && (entry->type == STT_FUNC || entry->type == STT_GNU_IFUNC ||
				       entry->type == STT_NOTYPE))
		(void)vec_push(&image->functions, symbol);
}

static void read_symbols(struct image *image)
{
	Elf *elf = image->has_symbols ? NULL : image_elf(image);

	image->has_symbols = true;
	if (!elf)
		return;
	for (struct image_symbol entry = {}; image_next_symbol(image, &entry);)
		add_symbol(image, &entry);
	plt_add_symbols(elf, &image->functions, &image->made_names);
	if (image_go_table(image))
		go_table_add_functions(image->go_table, &image->functions);
	symbol_table_sort(&image->functions);
	symbol_table_sort(&image->variables);
}

const symbol_table *image_functions(struct image *image)
{
	read_symbols(image);
	return &image->functions;
}

const symbol_table *image_variables(struct image *image)
{
	read_symbols(image);
	return &image->variables;
}

static bool has_whole_strings(Dwarf *dwarf)
{
	Elf *elf = dwarf_getelf(dwarf);

	return !elf || (section_ends_in_nul(elf, ".debug_str") &&
			section_ends_in_nul(elf, ".debug_line_str"));
}

/* DWARF 5 names the file of dwz in .debug_sup, which libdwfl does not follow. */
static const char *open_supplement(struct image *image, Dwarf *dwarf)
{
	struct debug_link link = { image->split.debug_path ?: image->path, image->root };
	auto_free char *found = NULL;
	auto_close int fd = -1;

	if (!debug_link_read_supplement(dwarf_getelf(dwarf), &link))
		return NULL;
	fd = zstd_sections_expand_file(debug_link_open(&link, &found));
	image->supplement = dwarf_begin(fd, DWARF_C_READ);
	if (image->supplement)
		image->supplement_fd = take_fd(&fd);
	dwarf_setalt(dwarf, image->supplement ?: dwarf);
	return link.name;
}

/* DWARF that refers to a file of dwz cannot be read without that file. */
static bool check_shared_file(struct image *image, Dwarf *dwarf)
{
	const char *name = open_supplement(image, dwarf);
	Dwarf *shared = dwarf_getalt(dwarf);
	const void *id;

	if (!shared)
		return true;
	debug_file_ignore_altlink(shared);
	if (shared != dwarf)
		return has_whole_strings(shared);
	if (name || dwelf_dwarf_gnu_debugaltlink(dwarf, &name, &id) > 0)
		mp_note("%s has no lines or inlined functions, because its shared debug file is missing or is from another build; install %s",
			image->path, name);
	return false;
}

static void read_dwarf(struct image *image)
{
	Dwarf *dwarf;
	u64 bias;

	image->has_read_dwarf = true;
	zstd_sections_expand(image_elf(image), &image->expanded_sections);
	dwarf = dwfl_module_getdwarf(image->module, &image->dwarf_bias);
	if (!dwarf)
		return;
	image->split = (struct split_dwarf){ .path = image->path, .root = image->root };
	dwfl_module_info(image->module, NULL, NULL, NULL, NULL, NULL, NULL,
			 &image->split.debug_path);
	debug_frame_drop_discarded(dwarf_getelf(dwarf));
	image->debug_frame = dwfl_module_dwarf_cfi(image->module, &bias);
	if (has_whole_strings(dwarf) && check_shared_file(image, dwarf))
		image->dwarf = dwarf;
}

static Dwarf *dwarf_of(struct image *image, u64 *bias)
{
	if (!image->has_read_dwarf && image_is_intact(image))
		read_dwarf(image);
	*bias = image->dwarf_bias;
	return image->dwarf;
}

/* libdw follows a reference to a type in a supplement into the wrong file. */
Dwarf *image_dwarf(struct image *image, u64 *bias)
{
	Dwarf *dwarf = dwarf_of(image, bias);

	return image->supplement ? NULL : dwarf;
}

struct split_dwarf *image_split_dwarf(struct image *image)
{
	return &image->split;
}

const struct go_table *image_go_table(struct image *image)
{
	Elf *elf = image->has_sought_go_table ? NULL : image_elf(image);

	image->has_sought_go_table = true;
	if (elf)
		image->go_table = go_table_new(elf, image->path);
	return image->go_table;
}

Dwarf_Frame *image_frame(struct image *image, u64 address)
{
	Dwarf_Frame *frame;
	u64 bias;

	if (!image->eh_frame && image_is_intact(image))
		image->eh_frame = dwfl_module_eh_cfi(image->module, &image->eh_frame_bias);
	if (image->eh_frame &&
	    !dwarf_cfi_addrframe(image->eh_frame, address - image->eh_frame_bias, &frame))
		return frame;
	dwarf_of(image, &bias);
	if (image->debug_frame && !dwarf_cfi_addrframe(image->debug_frame, address - bias, &frame))
		return frame;
	return NULL;
}

struct lines *image_lines(struct image *image, u64 *bias)
{
	Dwarf *dwarf = dwarf_of(image, bias);

	if (dwarf && !image->lines)
		image->lines = lines_new(dwarf, &image->split);
	return image->lines;
}

struct variables *image_typed_variables(struct image *image)
{
	if (!image->typed_variables)
		image->typed_variables = variables_new(image);
	return image->typed_variables;
}
