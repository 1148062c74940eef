/* SPDX-License-Identifier: GPL-2.0-only */
/* What the walks of all allocators share. Running out of memory sets @err, and is checked last. */
#ifndef MEMPROF_PROFILERS_SNAPSHOT_ALLOCATORS_WALKER_H
#define MEMPROF_PROFILERS_SNAPSHOT_ALLOCATORS_WALKER_H

#include "profilers/snapshot/allocators/walk.h"
#include "profilers/snapshot/image/image.h"

#define KIB (UINT64_C(1) << 10)
#define MIB (UINT64_C(1) << 20)

struct walker {
	struct walk *walk;
	const struct process_image *image;
	const struct process_piece *piece; /* the one that was read last; never NULL */
	range_set unclaimed; /* private anonymous memory that no allocator is known to own */
	size_t nr_merged;    /* the blocks before this one are in their final order */
	u64 steps_left;
	int err;
};

static inline void walker_check(struct walker *walker, int err)
{
	walker->err = walker->err ?: err;
}

/* The copy of @size bytes at an address that is a multiple of 8, or NULL. */
static inline const u64 *walker_at(struct walker *walker, u64 address, u64 size)
{
	const struct process_piece *piece = walker->piece;

	if (unlikely(address < piece->start || address >= piece->end)) {
		piece = process_image_piece(walker->image, address);
		if (!piece)
			return NULL;
		walker->piece = piece;
	}
	return size <= piece->end - address && !(address % 8) ?
		       (const u64 *)(piece->bytes + (address - piece->start)) :
		       NULL;
}

/* 0 if the word was not copied. */
static inline u64 walker_word(struct walker *walker, u64 address)
{
	const u64 *word = walker_at(walker, address, sizeof(*word));

	return word ? *word : 0;
}

/*
 * Moves *@address up to the next multiple of @alignment that was copied, and says whether that is
 * below @end. A scan that uses it takes no time for memory that is only reserved.
 */
bool walker_next_copied(struct walker *walker, u64 *address, u64 end, u64 alignment);

#define walker_scan(walker, at, start, end, alignment) \
	for (u64 at = (start); walker_next_copied(walker, &at, end, alignment); at++)

/*
 * A loop that damaged memory could make long, or repeat, must call this for each step. It returns
 * false once the steps exceed what an image of this size can need.
 */
static inline bool walker_step(struct walker *walker)
{
	walker->steps_left -= walker->steps_left > 0;
	return walker->steps_left && !walker->err;
}

/* The end of the unclaimed memory that holds @address; or @address, if there is none. */
u64 walker_unclaimed_end(const struct walker *walker, u64 address);

static inline bool walker_is_unclaimed(const struct walker *walker, u64 start, u64 size)
{
	return size && size <= walker_unclaimed_end(walker, start) - start;
}

/* The bytes of a range that take up memory or swap. */
u64 walker_resident(const struct process_image *image, u64 start, u64 end);

/* Returns its index, or -1. Pointers to arenas become invalid. */
int walker_add_arena(struct walker *walker, enum walk_allocator allocator, const char *format, ...)
	__attribute__((format(printf, 3, 4)));

static inline struct walk_arena *walker_arena(struct walker *walker, int index)
{
	return &walker->walk->arenas.items[index];
}

void walker_add_own(struct walker *walker, u64 start, u64 end);
/* Also makes it the allocator's own. */
void walker_add_span(struct walker *walker, int arena, u64 start, u64 end);
void walker_add_free(struct walker *walker, int arena, u64 start, u64 end);

/* Between two calls of walker_merge(), blocks must ascend, and lie in unclaimed memory. */
static inline void walker_add_block(struct walker *walker, int arena, u64 address, u64 size)
{
	walker_arena(walker, arena)->live_bytes += size;
	walker_arena(walker, arena)->live_count++;
	walker_check(walker,
		     vec_push(&walker->walk->blocks, (struct reach_block){ address, size }));
}

/* Sorts what was added since the last call into the result, and claims its memory. */
void walker_merge(struct walker *walker);

/* After walker_merge(): the block that holds @address, or that begins there; or NULL. */
struct reach_block *walker_block_holding(struct walker *walker, u64 address);
struct reach_block *walker_find_block(struct walker *walker, u64 address);

/*
 * A block that seemed live is in a thread's cache, or else is used by the allocator itself. Its
 * size is 0 from now on, and it is gone from the result. A cached block's header of @header_size
 * bytes counts as free too.
 */
void walker_drop_block(struct walker *walker, struct reach_block *block, bool is_cached,
		       u64 header_size);

void walker_problem(struct walker *walker, u64 address, u64 missed_bytes, const char *format, ...)
	__attribute__((format(printf, 4, 5)));

/* Why the allocator's record at @address cannot be used: "is damaged", "is swapped out", ... */
const char *walker_why_unusable(const struct walker *walker, u64 address);

static inline bool module_holds(const struct process_module *module, u64 address)
{
	return address >= module->start && address < module->end;
}

/* Whether the thread is in a system call, as one that waits is. */
bool walker_is_in_syscall(const struct walker *walker, const struct process_thread *thread);

/* What the copies of the library have counted of their mapped chunks. */
struct glibc_mapped {
	u64 bytes, count;
	bool has_bytes, has_count;
};

/* Walks the heaps. Returns whether the process uses glibc's malloc(). */
bool glibc_walk(struct walker *walker, struct glibc_mapped *mapped);
void glibc_walk_mapped(struct walker *walker, const struct glibc_mapped *expected);
/* Returns whether it found jemalloc in use. */
bool jemalloc_walk(struct walker *walker);
/* It needs the blocks of those two. A second call adds the arenas whose table was found since. */
void pymalloc_walk(struct walker *walker);

enum managed_search {
	MANAGED_BY_ADDRESS, /* the runtime says where its heap is */
	MANAGED_BY_HEADERS, /* its pages are sought in the memory that is left */
};

void managed_heaps_find(struct walker *walker, enum managed_search search);
/* The value for walk->unsupported. */
const char *unsupported_allocator(struct walker *walker, bool has_jemalloc);

#endif
