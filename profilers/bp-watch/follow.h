/* SPDX-License-Identifier: GPL-2.0-only */
/* Moves each thread's breakpoints to where a pointer or a thread-local variable leads. */
#ifndef MEMPROF_PROFILERS_BP_WATCH_FOLLOW_H
#define MEMPROF_PROFILERS_BP_WATCH_FOLLOW_H

#include "profilers/bp-watch/copies.h"
#include "profilers/bp-watch/tracer.h"

/* One thread's breakpoints. A breakpoint that has nothing to watch lies at address 0. */
struct thread_watch {
	u64 values[MAX_ANCHORS];
	u64 checked_ns;
	u64 pointer_addresses[MAX_ANCHORS], addresses[MAX_WATCHPOINTS];
	struct mp_breakpoint pointers[MAX_ANCHORS], pieces[MAX_WATCHPOINTS][MAX_PIECES];
	struct copy_slot slots[MAX_COPIES - 1];
};

/* All zeros follows nothing. */
struct follower {
	struct tracer tracer;
	u64 values[MAX_ANCHORS]; /* of the anchors that all threads share */
	u64 checked_ns;		 /* when those were last read */
	bool has_noted_child, has_failed;
	struct copies copies;

	/* moves.c uses the rest. */
	struct map assignments; /* by thread, or under 0 for the pointers that all threads share */
	u64 nr_moves, nr_gaps, nr_unheld, gap_ns;
};

/* What the paths led to at one moment. It is queued, so as to arrive in order with the hits. */
struct path_check {
	u64 previous_ns, end_ns; /* of the previous check; and when the breakpoints were in place */
	u64 held_pc;		 /* where the record's thread was held, or 0 */
	bool is_first;		 /* nothing has moved: the thread, or the watch, is new */
	bool has_other_threads;
	bool is_watched_by_others; /* they watch this thread's thread-local copy too */
	u32 changed;		   /* a bit for each watchpoint that has a new address */
	u32 known;		   /* a bit for each of those whose value could be read */
	struct {
		u64 address, value;
	} places[MAX_WATCHPOINTS];
};

extern const struct mp_event path_check_event;

/* Whether the watchpoints need a follower. */
bool follow_is_needed(const struct watchpoints *set);

int follow_prepare(struct mp_node *node);
int follow_start(struct mp_node *node);

/* After a write to a pointer, moves the watch now, unless a stop of the thread takes care of it. */
int follow_catch_up(struct mp_node *node, const struct mp_record *write, bool is_per_thread);

/* Closes the breakpoints, and lets the threads go. */
void follow_stop(struct mp_node *node);
/* The same once the core has closed the breakpoints. */
void follow_fini(struct follower *follower);

/* moves.c: takes the records of path_check_event, and the samples of the pointers' events. */
int moves_take_check(struct mp_node *node, const struct mp_record *record);
int moves_take_write(struct mp_node *node, u32 anchor, const struct mp_record *sample);
void moves_note_gaps(const struct follower *follower, bool was_cut_short);
void moves_fini(struct follower *follower);

#endif
