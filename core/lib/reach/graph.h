/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Which blocks of a process can be reached from its roots, and what holds each of them. The caller
 * says where the blocks are, and roots.h helps to find the roots. Any aligned word whose value lies
 * within a block counts as a pointer to it.
 *
 *	reach_graph_new(), reach_read_blocks(), reach_read_roots() and reach_add_root(),
 *	and then, once the process may go on, reach_mark() and the questions.
 *
 * Memory is read once, in ascending order, and no copy is kept. The graph takes about 20 bytes for
 * each block, 4 for each pointer in a block, 16 for each pointer in a root, and 1/64 of the heap
 * for its index. An int result is 0 or a negative errno, with no message.
 */
#ifndef MEMPROF_CORE_LIB_REACH_GRAPH_H
#define MEMPROF_CORE_LIB_REACH_GRAPH_H

#include "core/lib/reach/memory.h"

/* Blocks are numbered from 0 by their addresses. */
#define REACH_NONE UINT32_MAX

struct reach_block {
	u64 address, size;
};

struct reach_root {
	u64 place; /* the pointer's address, or what was given to reach_add_root() */
	u32 block;
};

struct reach_graph;

/*
 * Sorts @blocks, which must not overlap and must outlive the graph. The caller frees @out even
 * after a failure. 2^31 blocks or more give -E2BIG.
 */
int reach_graph_new(struct reach_block *blocks, size_t count, struct reach_graph **out);
void reach_graph_free(struct reach_graph *graph);

/* The block that @pointer points into, or REACH_NONE. */
u32 reach_find(const struct reach_graph *graph, u64 pointer);

/* A block near that one, found with one cache miss less; or REACH_NONE. For prefetching. */
u32 reach_find_near(const struct reach_graph *graph, u64 pointer);

/* Finds the pointers in all blocks. Call it once. */
int reach_read_blocks(struct reach_graph *graph, const struct reach_memory *memory);

/*
 * Finds the pointers in @ranges, except within blocks. If there is a @counts function, it says
 * whether a pointer to a block is a real one.
 */
int reach_read_roots(struct reach_graph *graph, const struct reach_memory *memory,
		     const range_set *ranges,
		     bool (*counts)(u64 pointer, const struct reach_block *block));

/* Adds a value that may be a pointer, such as a register's. The caller chooses @place. */
int reach_add_root(struct reach_graph *graph, u64 pointer, u64 place);

/* Follows the pointers from the roots, breadth first. */
int reach_mark(struct reach_graph *graph);

bool reach_is_reachable(const struct reach_graph *graph, u32 block);

/*
 * The step before @block on a shortest path from a root. It is a block, or else REACH_NONE and the
 * root in *@root, which is NULL if @block is unreachable.
 */
u32 reach_holder(const struct reach_graph *graph, u32 block, const struct reach_root **root);

/* The whole graph, as for dominators: all roots, and the other blocks that a block points to. */
const struct reach_root *reach_roots(const struct reach_graph *graph, size_t *count);
const u32 *reach_targets(const struct reach_graph *graph, u32 block, size_t *count);

/* A hint that a block and its targets will soon be asked for. */
void reach_prefetch(const struct reach_graph *graph, u32 block);

#endif
