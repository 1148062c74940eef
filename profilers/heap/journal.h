/* SPDX-License-Identifier: GPL-2.0-only */
/* Where each change of the books goes: into --save's file, and upward as a record. */
#ifndef MEMPROF_PROFILERS_HEAP_JOURNAL_H
#define MEMPROF_PROFILERS_HEAP_JOURNAL_H

#include "core/capture/source.h"
#include "profilers/heap/books.h"

#define JOURNAL_LANES 64

struct journal {
	bool is_kept;
	struct heap_writer *writer; /* or NULL */
	u32 nr_stacks;
	int err; /* why the writer was given up */

	/* Records that come from a ring must be put in order with the kernel's. */
	bool is_queued;
	struct binding binding;
	size_t first_lane, lane;
	u64 lane_ends_ns[JOURNAL_LANES];
};

extern const struct mp_event block_event;

int journal_open(struct heap *heap);
int journal_flush(struct heap *heap);
/* If any write has failed, it says so, and the run will fail. */
void journal_finish(struct heap *heap);
/* Gives the item the number and the time of the books. */
int journal_put(struct books *books, struct heap_item *item);
int journal_allocation(struct books *books, const struct block *block, u32 tid, bool is_remainder);
int journal_failure(struct books *books, struct call_site *site, u64 size);
/* A block that is older than the books has no site. */
int journal_free(struct books *books, const struct block *block, u32 tid);

#endif
