/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Uses the free debug registers to watch other threads' copies of a thread-local variable. If the
 * copies of all threads fit, each thread watches them all. Otherwise each thread watches its own
 * copy and the main thread's.
 */
#ifndef MEMPROF_PROFILERS_BP_WATCH_COPIES_H
#define MEMPROF_PROFILERS_BP_WATCH_COPIES_H

#include <memprof/breakpoint.h>

#include "profilers/bp-watch/watchpoint.h"

enum {
	MAX_COPIES = 4
};

/* The copies that all threads watch. An unused entry is all zeros. */
struct copy_table {
	struct watched_copy {
		u64 tid;
		u64 addresses[MAX_WATCHPOINTS]; /* 0 for a watchpoint that is not thread-local */
	} items[MAX_COPIES];
};

/* One thread's breakpoints on another thread's copy. They are opened when first needed. */
struct copy_slot {
	u64 addresses[MAX_WATCHPOINTS];
	struct mp_breakpoint pieces[MAX_WATCHPOINTS][MAX_PIECES];
};

struct copies {
	u32 nr_slots;		  /* how many other threads' copies a thread can watch */
	struct copy_table placed; /* where the breakpoints are now */
	/* As of the record that is being handled. Until @moved_ns, both tables were in use. */
	struct copy_table at_hit, before_hit;
	u64 moved_ns;
	bool has_noted_copies, has_noted_pointers;
};

/* A change of the table. It is queued, so that it arrives in order with the hits. */
extern const struct mp_event copy_table_event;

struct traced_thread;

void copies_init(struct copies *copies, const struct watchpoints *set);

/* Call it after the watchpoints of @thread have moved, and when @thread is new or is exiting. */
int copies_update(struct mp_node *node, struct traced_thread *thread);

/* Call it before a new thread's breakpoints are opened, since those need descriptors first. */
void copies_make_room(struct mp_node *node);

/* Whether the other threads watch the copy of the thread @tid. */
bool copies_are_watching(const struct copies *copies, int tid);

/* Takes a record of copy_table_event. */
void copies_take_change(struct copies *copies, const struct mp_record *record);

/* The thread whose copy lies at the address of a thread-local watchpoint. */
int copies_find_owner(const struct copies *copies, const struct watchpoint *watchpoint,
		      const struct mp_record *hit);

void copy_slot_close(struct copy_slot *slot);

#endif
