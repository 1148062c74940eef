/* SPDX-License-Identifier: GPL-2.0-only */
/* How the iterations of a run went: the run_stats record of its run_metadata.jsonl. */
#ifndef MEMPROF_PROFILERS_TOOLS_DATASET_REPEAT_H
#define MEMPROF_PROFILERS_TOOLS_DATASET_REPEAT_H

#include <memprof/record.h>

#include "profilers/tools/common/child.h"

#define STDERR_FILE "stderr.log"

struct jsonl_line;

enum ending {
	ENDED_OK,
	ENDED_FAILED,
	ENDED_TIMED_OUT,
};

extern const char *const ending_names[];

/* A record's status. ebpf-mem-profiler's have none, and count as good. */
int ending_read(const struct jsonl_line *line, enum ending *ending);

/* A figure that the run lacks is MP_MISSING. */
struct iterations {
	u64 completed;
	u64 cpu_ns; /* of the completed iterations */
	u64 exit_status;
	enum ending ending;
	u64 sample_rate;
	bool is_from_proc;
};

#define NO_ITERATIONS \
	((struct iterations){ MP_MISSING, MP_MISSING, MP_MISSING, ENDED_OK, MP_MISSING })

/*
 * From /proc, mem-window sees only what lives as a window ends. The other iterations' faults go to
 * collect's loop, which has no rows, so the rows are an unknown part of the whole.
 */
static inline bool iterations_are_unseen(const struct iterations *iterations)
{
	return iterations->is_from_proc && iterations->cpu_ns != MP_MISSING;
}

/* Notes the end of a reaped @child, and returns whether it was good. */
bool iterations_end(struct iterations *iterations, const struct child *child);

int iterations_read(struct iterations *iterations, const char *folder);

#endif
