// SPDX-License-Identifier: GPL-2.0-only
/*
 * jemalloc keeps a thread's cache in its thread-local data. A cache has a bin for each size class,
 * and each bin has a stack of free blocks. All the stacks are in one block.
 */
#include <elf.h>

#include "profilers/snapshot/allocators/jemalloc.h"

#define BIN_SIZE 24
#define MAX_CACHED_SIZE (8 * MIB)
#define MAX_STACKS_SIZE (4 * MIB)
#define MAX_THREAD_DATA (64 * MIB)
/* In 5.3, the slow part of a cache has the address of its bins here. */
#define BINS_IN_SLOW_PART 32

/* The part of a bin's stack that is filled */
static struct address_range read_bin(struct walker *walker, const struct jemalloc_build *build,
				     u64 bin)
{
	u64 first = walker_word(walker, bin), last = walker_word(walker, bin + 16);

	/* The top of the stack, and the low 16 bits of its end. Before, a count and the end. */
	if (build->is_5_3)
		return (struct address_range){ first, first + (u16)((last >> 32) - first) };
	return (struct address_range){ last - 8 * (u64)MAX((s32)(first >> 32), 0), last };
}

static void drop_cache(struct walker *walker, const struct jemalloc_build *build, u64 small_bins,
		       u64 large_bins)
{
	u64 stacks = read_bin(walker, build, small_bins).end - 8, bin = small_bins, size;
	struct reach_block *block;

	for (unsigned int class = 0; (size = jemalloc_class_size(build, class)) <= MAX_CACHED_SIZE;
	     class ++, bin += BIN_SIZE) {
		struct address_range stack;

		if (large_bins && size == UINT64_C(4) << build->page_shift)
			bin = large_bins;
		stack = read_bin(walker, build, bin);
		if (stack.end - stacks > MAX_STACKS_SIZE)
			continue;
		for (u64 at = stack.start; at < stack.end && walker_step(walker); at += 8) {
			block = walker_find_block(walker, walker_word(walker, at));
			if (block && block->size == size)
				walker_drop_block(walker, block, true, 0);
		}
	}
	block = walker_block_holding(walker, stacks);
	if (block)
		walker_drop_block(walker, block, false, 0);
}

/*
 * A cache that a program makes with "tcache.create", as redis does for Lua, is in a block. An arena
 * links the slow parts of its caches in a ring, so each such cache comes after a thread's.
 */
static void drop_explicit_caches(struct walker *walker, const struct jemalloc_build *build,
				 u64 thread_slow_part)
{
	for (u64 slow_part = walker_word(walker, thread_slow_part);
	     walker_step(walker) && walker_block_holding(walker, slow_part);
	     slow_part = walker_word(walker, slow_part)) {
		u64 bins = walker_word(walker, slow_part + BINS_IN_SLOW_PART);

		if (slow_part == thread_slow_part || walker_word(walker, bins - 8) != slow_part)
			return;
		drop_cache(walker, build, bins, 0);
	}
}

/* A cache is known by the pointers between its parts. */
static void drop_cache_at(struct walker *walker, const struct jemalloc_build *build, u64 at)
{
	u64 first = walker_word(walker, at), second = walker_word(walker, at + 8);

	if (build->is_5_3) {
		if (!first || walker_word(walker, first + BINS_IN_SLOW_PART) != at + 8)
			return;
		drop_cache(walker, build, at + 8, 0);
		drop_explicit_caches(walker, build, first);
	} else if (at - first >= 32 * BIN_SIZE && at - first < 64 * BIN_SIZE && second > at &&
		   second - at < 128) {
		drop_cache(walker, build, first, second);
	}
}

void jemalloc_drop_caches(struct walker *walker, const struct jemalloc_build *build)
{
	const struct process_image *image = walker->image;
	u64 size = 16;

	vec_for_each(module, &image->modules)
		size = MIN(size + module->tls_size + module->tls_align, MAX_THREAD_DATA);
	vec_for_each(thread, &image->threads) {
		u64 start = thread->thread_pointer - (image->machine == EM_X86_64 ? size : 0);

		if (range_set_overlaps(&image->unread, start, start + size))
			walker_problem(
				walker, start, 0,
				"The data of thread %d was not copied, so the free blocks in its cache count as live",
				thread->tid);
		walker_scan(walker, at, start, start + size, 8)
		{
			if (!walker_step(walker))
				return;
			drop_cache_at(walker, build, at);
		}
	}
}
