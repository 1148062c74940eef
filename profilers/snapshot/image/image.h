/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * A process at one moment: a copy of a live process, or a core file. All of its bytes are
 * untrusted. Once it is open nothing in it changes, except inside its modules, so several threads
 * may call process_image_piece(), process_image_at() and process_image_word() at once.
 */
#ifndef MEMPROF_PROFILERS_SNAPSHOT_IMAGE_IMAGE_H
#define MEMPROF_PROFILERS_SNAPSHOT_IMAGE_IMAGE_H

#include "core/lib/base/bisect.h"
#include "core/lib/reach/roots.h"
#include "core/lib/symbols/module.h"

/* Those of arm64, which has the most. */
#define PROCESS_DWARF_REGISTERS 33

/* Copied pages that follow each other. A piece may span several areas. */
struct process_piece {
	u64 start, end;
	const u8 *bytes; /* aligned to 8 */
};

struct process_thread {
	int tid;
	u64 pc, sp, thread_pointer;
	u64 registers[PROCESS_DWARF_REGISTERS]; /* by the machine's DWARF numbers */
	/* From the red zone below @sp to the end of the area that holds it. Empty if none does. */
	struct address_range stack;
};

/* A loaded ELF file. */
struct process_module {
	const char *path;	  /* as the process knew it */
	struct mp_module *module; /* never NULL; module_image() is NULL if the file is gone */
	u64 bias;		  /* add it to an address of the file's symbols */
	u64 start, end;		  /* all of its segments, with .bss */
	range_set data;		  /* its writable segments, with .bss */
	u64 tls_size, tls_align;  /* of PT_TLS, or 0 */
	bool is_program;
};

struct process_image {
	/*
	 * memory.written is what was copied: the pages that the process has written. memory.read()
	 * also gives zeros for anonymous pages that were never touched, and the file's bytes for
	 * the unchanged pages of a module, such as its strings. It stops short at a page of
	 * @unread. The areas of a core have the names "[heap]" and "[stack]" where those can be
	 * told, and never have reserves_no_swap.
	 */
	struct reach_memory memory;
	VEC(struct process_piece) pieces; /* ascending */

	/*
	 * @resident has the written pages that took up memory. A core does not say, so there it has
	 * the pages that are not all zeros. @unread has the written pages that could not be copied:
	 * those of @swapped, and those after the point where a copy or a core was cut short.
	 */
	range_set resident, swapped, unread;

	int pid;
	char name[MP_COMM_SIZE];
	u16 machine; /* EM_X86_64 or EM_AARCH64. That of a core may differ from memprof's. */
	u64 page_size;
	u64 heap_start; /* the first program break, or 0 if it is not known */
	bool is_core;
	u64 pause_ns;	     /* MP_MISSING for a core */
	u64 needed_pause_ns; /* if the pause limit was too low, a limit that should do; else 0 */

	/* Both have the same order. @reach_threads has all registers, as the kernel lays them out.
	 */
	VEC(struct process_thread) threads;
	reach_thread_vec reach_threads;

	VEC(struct process_module) modules; /* ascending */
	struct modules files;		    /* owns each module's mp_module */

	u64 skipped_shared_bytes; /* of shared memory, which was too large to copy */

	/* Private. */
	struct map descriptors; /* by the address of an area's path: its file's descriptor + 1 */
	int_vec open_files;
	void *storage;
	size_t storage_size;
};

void process_image_fini(struct process_image *image);

/* The piece that holds @address, or NULL. A loop over ascending addresses can keep it. */
static inline const struct process_piece *process_image_piece(const struct process_image *image,
							      u64 address)
{
	const struct process_piece *pieces = image->pieces.items;
	size_t index = bisect(i, image->pieces.nr, pieces[i].end <= address);

	return index < image->pieces.nr && pieces[index].start <= address ? &pieces[index] : NULL;
}

/* The copy of @size bytes, or NULL unless all of them were copied. */
static inline const void *process_image_at(const struct process_image *image, u64 address, u64 size)
{
	const struct process_piece *piece = process_image_piece(image, address);

	return piece && size <= piece->end - address ? piece->bytes + (address - piece->start) :
						       NULL;
}

/* All that memory.read() gives. Returns false unless it could read every byte. */
bool process_image_read(const struct process_image *image, u64 address, void *data, size_t size);

/* The same for one word, and fast if it was copied. */
static inline bool process_image_word(const struct process_image *image, u64 address, u64 *word)
{
	const void *copy = process_image_at(image, address, sizeof(*word));

	if (unlikely(!copy))
		return process_image_read(image, address, word, sizeof(*word));
	memcpy(word, copy, sizeof(*word));
	return true;
}

/* Returns false unless the string and its final 0 can be read, and fit. */
bool process_image_string(const struct process_image *image, u64 address, char *text, size_t size);

/* The module whose segments hold @address, or NULL. */
const struct process_module *process_image_module_at(const struct process_image *image,
						     u64 address);

/*
 * The place of a struct reach_root is the address of the pointer, or else a register of the thread
 * with that index.
 */
#define PLACE_IN_REGISTER(thread_index) (UINT64_C(1) << 63 | (thread_index))
#define PLACE_IS_REGISTER(place) ((place) >> 63)

#endif
