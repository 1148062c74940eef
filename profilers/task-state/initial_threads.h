/* SPDX-License-Identifier: GPL-2.0-only */
/* The threads that exist at the start. A thread that sleeps for the whole run gives no record. */
#ifndef MEMPROF_PROFILERS_TASK_STATE_INITIAL_THREADS_H
#define MEMPROF_PROFILERS_TASK_STATE_INITIAL_THREADS_H

#include <memprof/profiler.h>

#include "profilers/task-state/threads.h"

struct initial_thread {
	struct mp_thread_id id;
	enum state state;
	char comm[MP_COMM_SIZE];
};

struct initial_threads {
	VEC(struct initial_thread) threads;
	u64 taken_ns;	     /* when the last of them had been read */
	bool has_global_ids; /* their ids are those that tracepoints have */
};

/*
 * In a live run, reads the threads from /proc, and saves them if there is a --record. In a replay,
 * reads them from the recording. perf's recordings have none.
 */
int initial_threads_read(struct initial_threads *initial, struct mp_node *node);

#endif
