// SPDX-License-Identifier: GPL-2.0-only
#include <sys/mman.h>

#include "core/lib/base/file.h"
#include "core/lib/base/format.h"
#include "core/lib/base/words.h"
#include "core/lib/symbols/mapped_file.h"
#include "core/lib/symbols/naming.h"
#include "profilers/pt-flame/raw/code.h"

/*
 * The decoder maps its files, which /proc/kcore does not allow, so the kernel is copied in parts.
 */
#define KERNEL_PART_SIZE (UINT64_C(2) << 20)

struct code_file {
	struct traced_range range; /* all of it for the kernel; else only the descriptor */
	struct map functions;	   /* by the address of the symbol */
};

void traced_code_init(struct traced_code *code, struct modules *modules,
		      struct functions *functions)
{
	*code = (struct traced_code){ PTHREAD_MUTEX_INITIALIZER, modules, functions };
}

static void free_file(void *value)
{
	struct code_file *file = value;

	close_fd(&file->range.fd);
	map_fini(&file->functions, NULL);
	free(file);
}

void traced_code_fini(struct traced_code *code)
{
	map_fini(&code->files, free_file);
	strings_fini(&code->missing);
	pthread_mutex_destroy(&code->lock);
}

static int file_in_memory(const void *bytes, size_t size)
{
	int fd = bytes ? memfd_create("code", MFD_CLOEXEC) : -1;

	if (fd >= 0 && file_write_all(fd, bytes, size))
		close_fd(&fd);
	return fd;
}

static int open_module(struct mp_module *module)
{
	struct image *image = module->kind == MODULE_VDSO ? module_image(module) : NULL;
	size_t size = 0;
	const char *bytes = image ? elf_rawfile(image_elf(image), &size) : NULL;

	if (module->kind == MODULE_FILE)
		return mapped_file_open(&module->mapping, &module->origin, NULL);
	return file_in_memory(bytes, size);
}

/* Narrows @range to a segment, and copies it. Only kcore has the code as the kernel patched it. */
static int copy_kernel(const struct modules *modules, u64 address, struct traced_range *range)
{
	auto_free char *bytes = malloc(KERNEL_PART_SIZE);
	auto_close int fd = -1;
	Elf64_Ehdr header;
	Elf64_Phdr segment;

	if (modules->symfs || !modules->is_foreign_kernel)
		fd = open_regular_file(TEXTF("%s/proc/kcore", modules->symfs ?: ""), 0);
	if (!bytes || pread(fd, &header, sizeof(header), 0) != sizeof(header))
		return -1;
	for (u64 i = 0; i < header.e_phnum; i++) {
		ssize_t size;

		if (pread(fd, &segment, sizeof(segment),
			  (off_t)(header.e_phoff + i * sizeof(segment))) != sizeof(segment))
			break;
		if (segment.p_type != PT_LOAD ||
		    segment.p_vaddr > (address | (KERNEL_PART_SIZE - 1)) ||
		    segment.p_vaddr + segment.p_filesz <= MAX(range->start, segment.p_vaddr))
			continue;
		range->start = MAX(range->start, segment.p_vaddr);
		size = pread(fd, bytes,
			     MIN(range->end, segment.p_vaddr + segment.p_filesz) - range->start,
			     (off_t)(segment.p_offset + range->start - segment.p_vaddr));
		range->end = range->start + MAX(size, 0);
		return size > 0 ? file_in_memory(bytes, size) : -1;
	}
	return -1;
}

/* With the lock. @module is NULL for the kernel. */
static struct code_file *file_of(struct traced_code *code, struct mp_module *module, u64 address)
{
	u64 key = module ? (uintptr_t)module : address & -KERNEL_PART_SIZE;
	struct code_file *file = map_get(&code->files, key);

	if (file)
		return file;
	file = map_ensure(&code->files, key, sizeof(*file));
	if (!file)
		return NULL;
	file->range = (struct traced_range){ .start = key, .end = key + KERNEL_PART_SIZE };
	file->range.fd =
		module ? open_module(module) : copy_kernel(code->modules, address, &file->range);
	if (file->range.fd < 0)
		strings_addf(&code->missing, "%s", module ? module->name : "[kernel]");
	return file;
}

static const struct mp_region *region_of(const struct address_space *space, u64 address)
{
	return space && !address_is_in_kernel(address) ? address_space_find(space, address) : NULL;
}

bool traced_code_find(struct traced_code *code, const struct address_space *space, u64 address,
		      struct traced_range *range)
{
	const struct mp_region *region = region_of(space, address);
	const struct code_file *file;

	if (!region && !address_is_in_kernel(address))
		return false;
	pthread_mutex_lock(&code->lock);
	file = file_of(code, region ? region->module : NULL, address);
	pthread_mutex_unlock(&code->lock);
	if (!file)
		return false;
	*range = region ? (struct traced_range){ file->range.fd, region->start, region->end,
						 region->offset } :
			  file->range;
	return range->fd >= 0 && range->start <= address && address < range->end;
}

/* Makes @address that of the symbol table. */
static const struct symbol *find_symbol(struct traced_code *code, const struct mp_region *region,
					u64 *address)
{
	struct image *image = region ? module_image(region->module) : NULL;

	if (!region)
		return code->modules->is_foreign_kernel ? NULL : kallsyms_find(*address);
	if (!image || !image_address_of(image, *address - region->start + region->offset, address))
		return NULL;
	return symbol_table_find(image_functions(image), *address);
}

static const struct function *
find_function(struct traced_code *code, const struct mp_region *region, u64 address, bool *is_entry)
{
	struct code_file *file = file_of(code, region ? region->module : NULL, address);
	const struct symbol *symbol = find_symbol(code, region, &address);
	const char *module = region ? region->module->name : "[kernel]";
	const struct function *function;

	if (!file || !symbol)
		return file ? functions_get(code->functions, NULL, module, !region) : NULL;
	*is_entry = address == symbol->start;
	function = map_get(&file->functions, symbol->start);
	if (function)
		return function;
	function = functions_get(code->functions,
				 symbol_readable_name(&code->modules->names, symbol->name),
				 symbol->module ?: module, !region);
	return function && !map_put(&file->functions, symbol->start, (void *)function) ? function :
											 NULL;
}

const struct function *traced_code_function(struct traced_code *code,
					    const struct address_space *space, u64 address,
					    bool *is_entry)
{
	const struct mp_region *region = region_of(space, address);
	const struct function *function;

	*is_entry = false;
	if (!region && !address_is_in_kernel(address))
		return functions_get(code->functions, NULL, NULL, false);
	pthread_mutex_lock(&code->lock);
	function = find_function(code, region, address, is_entry);
	pthread_mutex_unlock(&code->lock);
	return function;
}

void traced_code_note_missing(struct traced_code *code)
{
	const size_t limit = 5;
	auto_buf struct buf names = {};
	const char *previous = "";
	size_t count = 0;

	strings_sort(&code->missing);
	vec_for_each(name, &code->missing) {
		if (strcmp(*name, previous) == 0)
			continue;
		if (count++ < limit)
			words_add(&names, *name);
		previous = *name;
	}
	if (count > limit)
		buf_printf(&names, " and %zu more", count - limit);
	if (count)
		mp_note("decoding needs the exact files that ran, and lacks %s; decode on the machine that was traced (as root for the kernel), or give --symfs a folder with copies",
			buf_string(&names));
}
