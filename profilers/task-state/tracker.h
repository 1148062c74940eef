/* SPDX-License-Identifier: GPL-2.0-only */
/* Cuts each thread's life into stretches of one state, from the scheduler's records. */
#ifndef MEMPROF_PROFILERS_TASK_STATE_TRACKER_H
#define MEMPROF_PROFILERS_TASK_STATE_TRACKER_H

#include "profilers/task-state/scheduler.h"

/* It began at thread->since_ns, in thread->state. @state is what it has turned out to be. */
struct stretch {
	struct thread *thread;
	enum state state;
	u64 end_ns;
	bool is_partial;	/* the state went on before or after it */
	bool includes_runnable; /* a wait that lasts until the switch-in, for want of a wakeup */
	const struct mp_record *waker; /* the wakeup that ended it, or NULL */
};

/* Set @node and @report; all else starts as zeros. */
struct tracker {
	struct mp_node *node;
	int (*report)(struct mp_node *node, const struct stretch *stretch);

	struct scheduler scheduler;
	struct threads threads;
	/*
	 * Forks whose child has not run yet, indexed by thread id modulo the size. A child may be
	 * outside the target, so it is added only once it runs.
	 */
	struct birth {
		int pid, tid;
		u64 time_ns;
	} births[4096];
	bool has_global_ids;
	u64 start_ns, listed_ns, latest_ns;
	u64 nr_gaps; /* of the stream, as last seen */
	u64 nr_wakeups, nr_unseen_wakeups;
	u64 nr_contradictions; /* records that did not fit a thread's state */
};

int tracker_start(struct tracker *tracker, u64 time_ns);
int tracker_take(struct tracker *tracker, const struct mp_record *record);

/* A living thread's present state, up to @time_ns. */
struct stretch tracker_peek(const struct tracker *tracker, struct thread *thread, u64 time_ns);

/* Reports the stretches that are still open. */
int tracker_finish(struct tracker *tracker, u64 time_ns);

#endif
