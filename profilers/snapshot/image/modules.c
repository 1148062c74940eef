// SPDX-License-Identifier: GPL-2.0-only
/* Finds the ELF files that a process has loaded. */
#include <sys/mman.h>

#include "core/lib/base/cursor.h"
#include "core/lib/symbols/mapped_file.h"
#include "profilers/snapshot/image/build.h"

#define MAX_NOTES_SIZE 1024

/* A core has the first page of each file, so a file of another build is never used for it. */
static void read_build_id(const struct process_image *image, const struct reach_area *first,
			  const Elf64_Phdr *segment, struct mp_mapping *mapping)
{
	size_t size = MIN(segment->p_filesz, MAX_NOTES_SIZE), step = segment->p_align == 8 ? 8 : 4;
	const void *notes = process_image_at(image, first->start + segment->p_offset, size);
	struct cursor cursor = cursor_over(notes, notes ? size : 0);

	while (cursor.left) {
		u64 name_size = cursor_u32(&cursor), id_size = cursor_u32(&cursor);
		u32 type = cursor_u32(&cursor);
		const void *name = cursor_take(&cursor, roundup(name_size, 4));
		const void *id = cursor_take(&cursor, roundup(id_size, step));

		if (cursor.overrun || type != NT_GNU_BUILD_ID || name_size != 4 ||
		    memcmp(name, "GNU", 4) != 0 || id_size > MP_BUILD_ID_SIZE)
			continue;
		memcpy(mapping->build_id, id, id_size);
		mapping->build_id_size = id_size;
	}
}

/* The areas of the file of @first end before the result. Its .bss and gaps may lie among them. */
static const struct reach_area *end_of_file(const struct process_image *image,
					    const struct reach_area *first)
{
	const struct reach_area *end = image->memory.areas.items + image->memory.areas.nr;
	const struct reach_area *after = first + 1;

	for (const struct reach_area *area = after; area < end; area++) {
		if (*area->path != '/')
			continue;
		if (strcmp(area->path, first->path) != 0)
			break;
		after = area + 1;
	}
	return after;
}

static int set_descriptor(struct process_image *image, const struct reach_area *first,
			  const struct reach_area *end, int fd)
{
	int err = 0;

	for (; !err && fd >= 0 && first < end; first++)
		err = map_put(&image->descriptors, (uintptr_t)first->path,
			      (void *)(uintptr_t)(fd + 1));
	return err;
}

static int read_segments(const struct process_image *image, const struct reach_area *first,
			 struct process_module *module)
{
	Elf64_Phdr segments[REACH_MAX_SEGMENTS];
	size_t count = reach_read_segments(&image->memory, first, segments);

	for (const Elf64_Phdr *segment = segments; segment < segments + count; segment++) {
		if (segment->p_type == PT_LOAD && !module->start) {
			module->start = first->start;
			module->bias = first->start + segment->p_offset - segment->p_vaddr;
		}
		if (segment->p_type == PT_LOAD)
			module->end = MAX(module->end,
					  module->bias + segment->p_vaddr + segment->p_memsz);
		if (segment->p_type == PT_TLS) {
			module->tls_size = segment->p_memsz;
			module->tls_align = segment->p_align;
		}
	}
	return reach_add_static_data(&image->memory, first, &module->data);
}

static bool has_code(const struct reach_area *area, const struct reach_area *end,
		     const struct process_module *module)
{
	for (; area < end && area->start < module->end; area++) {
		if (area->is_executable)
			return true;
	}
	return false;
}

static int open_file(struct process_image *image, const struct reach_area *first,
		     const struct reach_area *end, struct mp_mapping *mapping,
		     const struct mapping_origin *origin)
{
	Elf64_Phdr segments[REACH_MAX_SEGMENTS];
	auto_close int fd = -1;
	char magic[SELFMAG];

	for (size_t i = image->is_core ? reach_read_segments(&image->memory, first, segments) : 0;
	     i--;) {
		if (segments[i].p_type == PT_NOTE)
			read_build_id(image, first, &segments[i], mapping);
	}
	fd = mapped_file_open(mapping, origin, NULL);
	if (fd < 0)
		return set_descriptor(image, first, end, image->memory.fd);
	if (read(fd, magic, SELFMAG) != SELFMAG || memcmp(magic, ELFMAG, SELFMAG) != 0)
		return 0;
	return vec_push(&image->open_files, fd) ?: set_descriptor(image, first, end, take_fd(&fd));
}

static int add_module(struct process_image *image, const struct reach_area *first,
		      const struct reach_area *end, const struct module_search *search)
{
	struct mp_mapping mapping = { first->start, first->end, .inode = first->inode,
				      .prot = PROT_READ, .path = first->path };
	struct process_module module = { first->path };
	struct mapping_origin origin = search->origin;
	auto_free char *program = NULL;
	int err;

	module.is_program = search->entry >= first->start && search->entry < end[-1].end;
	if (module.is_program && search->program) {
		program = realpath(search->program, NULL);
		if (!program)
			return mp_error(errno, "cannot find --exe %s: %m", search->program);
		mapping.path = program;
		origin.symfs = "";
	}
	err = open_file(image, first, end, &mapping, &origin);
	err = err ?: read_segments(image, first, &module);
	if (!err && module.start < module.end) {
		module.module = modules_for_mapping(&image->files, &mapping, &origin);
		err = module.module ? 0 : -ENOMEM;
	}
	/* A file that the program has mapped to read it is no module. */
	if (!err && module.module && (has_code(first, end, &module) || module.data.nr)) {
		err = vec_push(&image->modules, module);
		if (!err)
			return 0;
	}
	range_set_fini(&module.data);
	return err;
}

int process_image_find_modules(struct process_image *image, const struct module_search *search)
{
	const struct reach_area *end = image->memory.areas.items;
	int err = 0;

	/* The holders use the images of all modules at once. */
	image->files.max_open = SIZE_MAX;
	vec_for_each(area, &image->memory.areas) {
		const struct reach_area *after;

		if (err || area->offset || area->is_shared || !area->is_readable ||
		    *area->path != '/' ||
		    (starts_with(area->path, "/dev/") && !starts_with(area->path, "/dev/shm/")))
			continue;
		/* A small file has its first page mapped again for the next segment. */
		if (image->modules.nr &&
		    area->start < image->modules.items[image->modules.nr - 1].end)
			continue;
		after = area < end ? end : end_of_file(image, area);
		end = after;
		err = add_module(image, area, after, search);
	}
	return err;
}
