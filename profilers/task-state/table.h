/* SPDX-License-Identifier: GPL-2.0-only */
/* task-state's text: a row of totals for each thread. */
#ifndef MEMPROF_PROFILERS_TASK_STATE_TABLE_H
#define MEMPROF_PROFILERS_TASK_STATE_TABLE_H

#include "core/base/buf.h"
#include "profilers/task-state/threads.h"

struct state_table {
	bool of_whole_run; /* or else of the interval */
	bool splits_waits; /* it can tell sleeping from blocked */
	size_t max_rows;
	u64 longest_ns[NR_STATES];
};

int state_table_put(struct buf *out, const struct state_table *table,
		    const struct threads *threads);

#endif
