/* SPDX-License-Identifier: GPL-2.0-only */
/* The threads that are there at the start, of which one that sleeps throughout gives no record. */
#ifndef MEMPROF_PROFILERS_TASK_STATE_CENSUS_H
#define MEMPROF_PROFILERS_TASK_STATE_CENSUS_H

#include "core/run/node.h"
#include "profilers/task-state/state.h"

struct resident_thread {
	struct thread_id id;
	enum state state;
	char comm[MP_COMM_SIZE];
};

struct thread_census {
	VEC(struct resident_thread) threads;
	u64 taken_ns;	     /* when the last of them had been read */
	bool has_global_ids; /* their ids are those that tracepoints have */
};

/* From /proc, and saves it with --record; or from the recording, where perf's have none. */
int thread_census_take(struct thread_census *census, struct mp_node *node);

#endif
