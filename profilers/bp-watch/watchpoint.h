/* SPDX-License-Identifier: GPL-2.0-only */
/* What is watched: values of at most 8 bytes, each through one or more debug registers. */
#ifndef MEMPROF_PROFILERS_BP_WATCH_WATCHPOINT_H
#define MEMPROF_PROFILERS_BP_WATCH_WATCHPOINT_H

#include "profilers/bp-watch/hit.h"
#include "profilers/bp-watch/resolve.h"

enum {
	MAX_WATCHPOINTS = 32, /* arm64 has up to 16 registers for data, and 16 for code */
	MAX_PIECES = 4,
};

/* What one debug register covers. Its samples are of the kind @event. */
struct watch_piece {
	struct mp_event event;
	struct watchpoint *watchpoint;
	u32 offset; /* within the watchpoint */
	u32 size;
};

struct watchpoint {
	const char *name;
	u32 index;
	u32 access;	       /* HW_BREAKPOINT_*, as it was asked for */
	struct anchored place; /* it moves unless the anchor is 0 */
	u64 address;	       /* of one that moves: at the hit that is being handled, or 0 */
	int owner_tid;	       /* if it is per thread: whose copy lies at @address */
	bool is_per_thread, is_in_block;
	bool is_text, has_been_placed, has_noted_alignment;
	u32 size;	      /* 0 for code */
	bool sees_all_writes; /* so the value after one hit is the old value of the next */
	enum part_kind kind;
	u32 bit_offset, nr_bits; /* of the value within those bytes */
	struct map enumerators;

	struct watch_piece pieces[MAX_PIECES];
	u32 nr_pieces;

	struct hit_events events;
	struct mp_expr *filter;	      /* or NULL */
	struct mp_expr *filter_value; /* the same filter, compiled to tell "unknown" from "false" */
	u64 nr_hits, nr_unjudged;
};

struct watchpoints {
	struct watchpoint items[MAX_WATCHPOINTS];
	size_t nr;
	u32 nr_free_registers; /* the debug registers for data that are left over */
	struct anchors anchors;
	struct interns names;
};

#define watchpoints_for_each(item, set) \
	for (__auto_type item = (set)->items; item < (set)->items + (set)->nr; item++)

/*
 * Adds the watchpoints of the node's operands, or explains why they do not fit in the debug
 * registers. With a @preview_pid, their types are right, but their addresses are those of the copy.
 */
int watchpoints_add(struct watchpoints *set, struct mp_node *node, int preview_pid);

/* Gives watchpoints that were found in a preview copy their addresses in the real PROGRAM. */
int watchpoints_relocate(struct watchpoints *set, struct mp_node *node);

void watchpoints_fini(struct watchpoints *set);

/* Its address, given the @values of the anchors; or 0 if there is nothing that it can watch. */
u64 watchpoint_locate(struct watchpoint *watchpoint, const u64 *values);

struct perf_event_attr piece_attr(const struct watch_piece *piece);

/* Whether the debug registers report writes too, which user space must drop. */
bool watchpoint_drops_writes(const struct watchpoint *watchpoint);

/* The value in the watched bytes, extended to 64 bits. A float becomes a double. */
u64 watchpoint_value(const struct watchpoint *watchpoint, u64 bytes);

#endif
