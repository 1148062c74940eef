/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Finds the live blocks and the free memory of glibc's malloc(), jemalloc and pymalloc in the image
 * of a process. The image is untrusted. What cannot be understood becomes a problem in the result,
 * and never an error. Time and memory are linear in the size of the image.
 */
#ifndef MEMPROF_PROFILERS_SNAPSHOT_ALLOCATORS_WALK_H
#define MEMPROF_PROFILERS_SNAPSHOT_ALLOCATORS_WALK_H

#include "core/lib/reach/graph.h"

struct process_image;

enum walk_allocator {
	WALK_GLIBC,
	WALK_JEMALLOC,
	WALK_PYMALLOC,
};

/* An allocator's arena. glibc's mapped chunks count as one, and so does all of pymalloc. */
struct walk_arena {
	enum walk_allocator allocator;
	char name[24]; /* "main arena", "arena 3", "mapped chunks" */
	u64 live_bytes, live_count;
	u64 free_bytes;	      /* as the allocator counts them, and with @cached_bytes */
	u64 cached_bytes;     /* free, but in a thread's cache */
	u64 resident_bytes;   /* the part of @free_bytes that takes up memory or swap */
	u64 releasable_bytes; /* the part of @resident_bytes that walk_release_call() returns */
};

/* A stretch of memory whose blocks all belong to one arena. */
struct walk_span {
	u64 start, end;
	u32 arena; /* an index */
};

/* The heap of a garbage collector. It has no blocks, and must be scanned as a root. */
struct walk_managed_heap {
	const char *runtime; /* "JVM", "V8" or "Go" */
	const char *advice;  /* a sentence that names the tool that looks inside it */
	range_set ranges;    /* sorted; empty if the runtime is there, and its heap was not found */
	u64 resident_bytes;
};

struct walk_problem {
	u64 address;	  /* where the walk stopped, or 0 */
	u64 missed_bytes; /* the totals may be wrong by this much; 0 if that is unknown */
	char text[200];	  /* a whole sentence with the address, and without a full stop */
};

/* All zeros is an empty one. */
struct walk {
	/* Usable sizes. They are sorted and do not overlap, so reach_graph_new() keeps the order.
	 */
	VEC(struct reach_block) blocks;
	VEC(struct walk_span) spans; /* sorted */
	VEC(struct walk_arena) arenas;
	/* The allocators' heaps and their state, sorted. None of it is a root. */
	range_set own;
	/* The parts of @own that could not be walked. Scan them as roots, or leaks are made up. */
	range_set unwalked;
	VEC(struct walk_managed_heap) managed_heaps;
	/* If there is any, the totals are in doubt. Only the first few are kept. */
	VEC(struct walk_problem) problems;
	u64 nr_problems;
	/* A thread was inside an allocator, so the few blocks that it was working on are in doubt.
	 */
	bool is_changing;
	/*
	 * If malloc() is one that cannot be walked: its name, such as "tcmalloc", or "an unknown
	 * allocator". Otherwise NULL. What @blocks has then is only a part of the heap, if
	 * anything.
	 */
	const char *unsupported;
};

/* Returns 0 or -ENOMEM, with no message. Call walk_fini() even after a failure. */
int walk_image(struct walk *walk, const struct process_image *image);
void walk_fini(struct walk *walk);

/* The arena of the block at @address, or NULL. It takes a binary search among the spans. */
const struct walk_arena *walk_arena_at(const struct walk *walk, u64 address);

/* "glibc", "jemalloc" or "pymalloc" */
const char *walk_allocator_name(enum walk_allocator allocator);

/* What returns the releasable bytes, such as "malloc_trim()". NULL if nothing does. */
const char *walk_release_call(enum walk_allocator allocator);

/*
 * False if @pointer, which lies in @block, is the address of the header of glibc's next chunk. That
 * header overlaps the block's last word. malloc() leaves such addresses in registers, on stacks and
 * in the first words of blocks. A program's own pointer to a block's last word looks the same.
 */
static inline bool walk_is_pointer(u64 pointer, const struct reach_block *block)
{
	return pointer == block->address || pointer % 16 ||
	       pointer + 8 != block->address + block->size;
}

/*
 * Calls @visit, in ascending order, for each block that keeps free memory from being
 * returned: a page of glibc, a slab of jemalloc or an arena of pymalloc, of which at least a
 * quarter is free. The blocks there share its free @bytes equally. A block may come twice. Stops
 * at, and returns, the first result that is not 0.
 */
int walk_for_each_pin(const struct walk *walk, const struct process_image *image,
		      int (*visit)(void *context, u32 block, u64 bytes), void *context);

#endif
