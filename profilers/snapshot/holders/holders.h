/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * What holds the memory of a process: from its memory, its blocks and their marked graph, a tree of
 * holders, and a type for each block. The result points into none of its input, and has nothing of
 * the program's contents but the names of types, variables, modules and attributes. Those names are
 * untrusted text.
 */
#ifndef MEMPROF_PROFILERS_SNAPSHOT_HOLDERS_HOLDERS_H
#define MEMPROF_PROFILERS_SNAPSHOT_HOLDERS_HOLDERS_H

#include "core/lib/base/buf.h"
#include "core/lib/base/intern.h"
#include "core/lib/reach/graph.h"
#include "profilers/snapshot/image/image.h"

struct holders_input {
	struct process_image *image;
	const struct reach_block *blocks; /* those of @graph */
	size_t nr_blocks;
	const struct reach_graph *graph; /* after reach_mark() */
	/* Called now and then. A negative errno ends holders_find() with it. */
	int (*check_interrupt)(void);
};

#define HOLDER_NONE UINT32_MAX
/* No path has more steps. */
#define HOLDER_MAX_DEPTH 24

enum holder_kind {
	HOLDER_GLOBAL,
	HOLDER_STACK,
	HOLDER_THREAD_LOCAL,
	HOLDER_PYTHON_MODULE,
	HOLDER_OTHER, /* a register, or memory that has no name */
};

/*
 * All the blocks that one path leads to. The elements of a container share a holder, and so do the
 * nodes of a list or a tree. No text is NULL, but @file is "" if it is not known.
 */
struct holder {
	u32 parent;	       /* an earlier holder, or HOLDER_NONE */
	enum holder_kind kind; /* of its root */
	const char *root;      /* "cache" */
	const char *step;      /* "cache.entries" without a parent; else such as "Entry.body" */
	const char *type;      /* what it has most bytes of, itself: "std::string" */
	const char *file;      /* where the variable or the member of @step is declared */
	u32 line;
	u64 bytes, count;	  /* retained: its own blocks, and those of all holders below it */
	u64 own_bytes, own_count; /* the blocks that @step leads to */
	u64 type_count;		  /* those of them that have @type */
	/*
	 * The part of @bytes that it does not dominate, since another path leads there too; and the
	 * holder that has most of those paths, or HOLDER_NONE. That holder may have no bytes.
	 */
	u64 shared_bytes;
	u32 shared_with;
	/*
	 * The object that @step names, such as a container's header or a pointer, in a root or in a
	 * block. There are @nr_objects of them, and this is the one that holds most. The address is
	 * 0 for a register.
	 */
	u64 address, size, nr_objects;
};

/* All zeros is an empty one. */
struct holders {
	/*
	 * Depth first, and the largest first among those with one parent. Each reachable block is
	 * in @own_bytes of exactly one. No two have the same parent and step, and a step does not
	 * depend on addresses, so that two snapshots can be compared by their paths.
	 */
	VEC(struct holder) tree;
	VEC(const char *) types; /* their names. The first is "", for an unknown type */
	/* For each block, an index in @types. For an unreachable block it is only probable. */
	u32 *block_types;
	u32 *block_holders; /* for each block, an index in @tree, or HOLDER_NONE if unreachable */
	struct interns names;
};

/* Returns 0 or a negative errno, with no message. Call holders_fini() even after a failure. */
int holders_find(const struct holders_input *input, struct holders *holders);
void holders_fini(struct holders *holders);

#endif
