/* SPDX-License-Identifier: GPL-2.0-only */
/* A flame graph's nodes of a call tree: their frames and weights. */
#ifndef MEMPROF_CORE_LIB_FLAME_TREE_H
#define MEMPROF_CORE_LIB_FLAME_TREE_H

#include "core/lib/base/buf.h"
#include "core/lib/base/call_tree.h"
#include "core/lib/base/intern.h"
#include "core/lib/flame/flame.h"

enum frame_kind {
	FRAME_USER,
	FRAME_INLINED,
	FRAME_KERNEL,
	FRAME_SCRIPT,
	FRAME_CUT,
	FRAME_ROOT, /* what the caller puts under a stack, such as the thread */
	FRAME_SLICE,
	NR_FRAME_KINDS
};

/* The strings belong to the tree. They are printable UTF-8, and empty where unknown. */
struct tree_frame {
	const char *name, *module, *file;
	u64 offset; /* within the module, of a frame that has no function */
	u32 line;   /* of a slice, its place in time */
	u32 kind;
};

/* What tells one child of a node from another. */
enum tree_detail {
	TREE_BY_NAME,
	TREE_BY_FUNCTION, /* the name, module and kind */
	TREE_BY_LINE,
};

struct tree_node {
	struct call_node links; /* the key is the frame, without what the detail leaves out */
	u64 total, self;
	u64 calls;	/* 0 if they were not counted */
	u64 line_total; /* the part of @total that is at @frame's line */
	u32 frame;	/* the heaviest of the lines that were merged here */
	u32 number;
};

/* The part of a node's total that is at one source line. */
struct tree_line {
	u32 position; /* of the node in the sorted tree */
	const struct tree_frame *frame;
	u64 weight;
};

typedef VEC(struct tree_line) tree_line_vec;

struct tree_change {
	struct flame_change total, self;
};

struct tree {
	enum tree_detail detail;
	VEC(struct tree_node *) nodes; /* by number; node 0 is the root, and has no frame */
	call_list sorted;	       /* after tree_sort() */
	struct intern_table strings, frames;
	struct map other_lines;	 /* their weights, by node and frame */
	struct tree_node *slice; /* the present slice, which joins the tree when it ends */
	u32 nr_slices;
	bool has_calls;
	VEC(struct tree_change) changes; /* of a differential graph, by the number of the node */
	struct buf scratch;
};

int tree_init(struct tree *tree, enum tree_detail detail);
void tree_fini(struct tree *tree);

/* With @in_slice, the stack goes under a node that tree_end_slice() will name. */
int tree_add(struct tree *tree, bool in_slice, const char *root, const struct mp_frames *frames,
	     u64 weight);
int tree_add_change(struct tree *tree, const char *root, const struct mp_frames *frames,
		    struct flame_change change);
int tree_add_call(struct tree *tree, u32 *at, const struct flame_call *call);
int tree_end_slice(struct tree *tree, const char *name);

/* Lists the nodes depth first: slices in order of time, and other frames by name. */
int tree_sort(struct tree *tree);

/* Lists each node's source lines other than its heaviest, in the order of the sorted tree. */
int tree_list_other_lines(const struct tree *tree, tree_line_vec *lines);

/*
 * Groups the frames of a sorted tree by @group_of, which returns one of a frame's strings, or ""
 * for no group. Stores up to @room keys in @keys, first those whose frames fill most of the graph.
 * Returns the number of groups, or an error.
 */
int tree_rank(const struct tree *tree, const char *(*group_of)(const struct tree_frame *frame),
	      const char **keys, size_t room);

static inline const struct call_entry *tree_end(const struct tree *tree)
{
	return tree->sorted.items + tree->sorted.nr;
}

/* Each entry of a sorted tree but the root's. */
#define tree_for_each(entry, tree)                                                              \
	for (const struct call_entry *entry = (tree)->sorted.items + 1; entry < tree_end(tree); \
	     entry++)

static inline const struct tree_frame *tree_frame(const struct tree *tree,
						  const struct tree_node *node)
{
	return tree->frames.copies.items[node->frame];
}

static inline const struct tree_change *tree_change(const struct tree *tree,
						    const struct tree_node *node)
{
	return &tree->changes.items[node->number];
}

static inline u64 tree_total(const struct tree *tree)
{
	return tree->nodes.items[0]->total;
}

#endif
