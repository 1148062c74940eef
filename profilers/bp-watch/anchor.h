/* SPDX-License-Identifier: GPL-2.0-only */
/* What a watched address counts from, if that is known only while the target runs. */
#ifndef MEMPROF_PROFILERS_BP_WATCH_ANCHOR_H
#define MEMPROF_PROFILERS_BP_WATCH_ANCHOR_H

#include <memprof/record.h>

#include "core/lib/base/util.h"

enum {
	MAX_ANCHORS = 32
};

enum anchor_kind {
	ANCHOR_FIXED,	/* address 0 */
	ANCHOR_THREAD,	/* each thread's thread pointer */
	ANCHOR_BLOCK,	/* the next block that is allocated at line @offset of the file @name */
	ANCHOR_POINTER, /* the word at @base, which takes a debug register */
	ANCHOR_BOUNDED, /* @base, while the word @limit says that a container has the element */
};

struct anchored {
	u32 anchor; /* an index of struct anchors */
	u64 offset;
};

struct anchor {
	struct mp_event event; /* of the writes to a pointer */
	enum anchor_kind kind;
	struct anchored base;
	u32 limit;
	bool limit_is_count; /* and not the address of the end */
	u64 needed;	     /* elements if it is a count, and otherwise bytes */
	char name[256];
	bool is_internal; /* a pointer of the C library, which the user did not name */

	/* anchors_add() sets these. */
	bool is_per_thread;
	u32 pointers; /* a bit for each ANCHOR_POINTER that it depends on, with itself */
};

/* All zeros is an empty set. Index 0 is ANCHOR_FIXED. An anchor comes after those it uses. */
struct anchors {
	struct anchor items[MAX_ANCHORS];
	u32 last;
};

#define anchors_for_each(index, set) for (u32 index = 1; index <= (set)->last; index++)

/* Returns the index of the anchor, or of an equal one, or an error. */
int anchors_add(struct anchors *set, const struct anchor *anchor);
u32 anchors_count(const struct anchors *set, enum anchor_kind kind);

/* @values has the value of each anchor. Returns 0 for a null pointer, or one that is no address. */
u64 anchored_address(struct anchored place, const u64 *values);

/* The present value of an ANCHOR_POINTER or an ANCHOR_BOUNDED, read through the thread @tid. */
u64 anchor_evaluate(const struct anchor *anchor, const u64 *values, int tid);

#endif
