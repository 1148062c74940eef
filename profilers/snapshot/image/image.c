// SPDX-License-Identifier: GPL-2.0-only
#include <sys/mman.h>

#include <memprof/report.h>

#include "profilers/snapshot/image/build.h"

/* Indexes in the kernel's struct user_regs_struct. The machine may not be memprof's own. */
enum {
	X86_PC = 16,
	X86_SP = 19,
	X86_FS_BASE = 21,
	X86_RED_ZONE = 128,
	ARM64_SP = 31,
	ARM64_PC = 32,
};

void process_image_fini(struct process_image *image)
{
	if (image->storage)
		munmap(image->storage, image->storage_size);
	if (image->memory.read && image->memory.fd >= 0)
		close(image->memory.fd);
	vec_for_each(fd, &image->open_files)
		close(*fd);
	vec_for_each(module, &image->modules)
		range_set_fini(&module->data);
	reach_memory_fini(&image->memory);
	vec_fini(&image->pieces);
	range_set_fini(&image->resident);
	range_set_fini(&image->swapped);
	range_set_fini(&image->unread);
	vec_fini(&image->threads);
	vec_fini(&image->reach_threads);
	vec_fini(&image->modules);
	modules_fini(&image->files);
	map_fini(&image->descriptors, NULL);
	vec_fini(&image->open_files);
	*image = (struct process_image){};
}

int process_image_reserve(struct process_image *image, u64 size)
{
	void *storage;

	if (size <= image->storage_size)
		return 0;
	storage = image->storage ?
			  mremap(image->storage, image->storage_size, size, MREMAP_MAYMOVE) :
			  mmap(NULL, size, PROT_READ | PROT_WRITE,
			       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	if (storage == MAP_FAILED)
		return mp_error(errno, "there is no room for a copy of %s: %m",
				MP_FORMAT(MP_UNIT_BYTES, size));
	image->storage = storage;
	image->storage_size = size;
	/* The target's secrets must not end up in a core of memprof. */
	madvise(storage, size, MADV_DONTDUMP);
	return 0;
}

/* Reads within one page that was not copied. */
static bool read_unwritten(const struct process_image *image, u64 address, void *data, size_t size)
{
	const struct reach_area *area = reach_area_at(&image->memory, address);
	int fd;

	if (!area || !area->is_readable || area->is_shared || starts_with(area->path, "[v") ||
	    range_set_overlaps(&image->unread, address, address + 1))
		return false;
	if (*area->path != '/') {
		memset(data, 0, size);
		return true;
	}
	fd = (int)(uintptr_t)map_get(&image->descriptors, (uintptr_t)area->path) - 1;
	if (fd < 0)
		return false;
	if (fd != image->memory.fd)
		address += area->offset - area->start;
	return pread(fd, data, size, (off_t)address) == (ssize_t)size;
}

static ssize_t read_image(const struct reach_memory *memory, u64 address, void *data, size_t size)
{
	const struct process_image *image = (const struct process_image *)memory;
	size_t done = 0;

	while (done < size) {
		const struct process_piece *piece = process_image_piece(image, address);
		u64 part = MIN(size - done, piece ? piece->end - address :
						    image->page_size - address % image->page_size);

		if (piece)
			memcpy((u8 *)data + done, piece->bytes + (address - piece->start), part);
		else if (!read_unwritten(image, address, (u8 *)data + done, part))
			break;
		done += part;
		address += part;
	}
	return (ssize_t)done;
}

void process_image_init_reads(struct process_image *image)
{
	_Static_assert(offsetof(struct process_image, memory) == 0, "read_image() casts");
	image->memory.read = read_image;
}

bool process_image_read(const struct process_image *image, u64 address, void *data, size_t size)
{
	return read_image(&image->memory, address, data, size) == (ssize_t)size;
}

bool process_image_string(const struct process_image *image, u64 address, char *text, size_t size)
{
	return memchr(text, '\0', read_image(&image->memory, address, text, size));
}

const struct process_module *process_image_module_at(const struct process_image *image, u64 address)
{
	const struct process_module *modules = image->modules.items;
	size_t index = bisect(i, image->modules.nr, modules[i].end <= address);

	return index < image->modules.nr && modules[index].start <= address ? &modules[index] :
									      NULL;
}

int process_image_add_piece(struct process_image *image, u64 start, u64 end, const u8 *bytes)
{
	if (image->pieces.nr) {
		struct process_piece *last = &image->pieces.items[image->pieces.nr - 1];

		if (last->end == start && last->bytes + (last->end - last->start) == bytes) {
			last->end = end;
			return 0;
		}
	}
	return vec_push(&image->pieces, (struct process_piece){ start, end, bytes });
}

int process_image_add_thread(struct process_image *image)
{
	static const u8 x86_order[] = { 10, 12, 11, 5, 13, 14, 4, X86_SP, 9,
					8,  7,	6,  3, 2,  1,  0, X86_PC };
	struct reach_thread *state = &image->reach_threads.items[image->threads.nr];
	struct process_thread *thread = vec_add(&image->threads);
	bool is_x86 = image->machine == EM_X86_64;
	const struct reach_area *area;

	if (!thread)
		return -ENOMEM;
	for (size_t i = 0; i < (is_x86 ? ARRAY_SIZE(x86_order) : PROCESS_DWARF_REGISTERS); i++)
		thread->registers[i] = state->registers[is_x86 ? x86_order[i] : i];
	thread->tid = state->tid;
	thread->pc = state->registers[is_x86 ? X86_PC : ARM64_PC];
	thread->sp = state->registers[is_x86 ? X86_SP : ARM64_SP];
	if (is_x86)
		state->thread_pointer = state->registers[X86_FS_BASE];
	thread->thread_pointer = state->thread_pointer;
	state->live_stack = thread->sp - (is_x86 ? X86_RED_ZONE : 0);
	area = reach_area_at(&image->memory, thread->sp);
	if (area)
		thread->stack = (struct address_range){
			MAX(MIN(state->live_stack, thread->sp), area->start), area->end
		};
	return 0;
}
