/* SPDX-License-Identifier: GPL-2.0-only */
/* One run of mem-window, as a child, and the totals that it wrote. */
#ifndef MEMPROF_PROFILERS_TOOLS_VALIDATE_TRIAL_H
#define MEMPROF_PROFILERS_TOOLS_VALIDATE_TRIAL_H

#include "core/lib/windows/metrics.h"
#include "profilers/tools/common/child.h"

#define WORKLOAD(...) WORDS(SELF, "validate", "workload", __VA_ARGS__)

/* What is measured: a program, or else the processes that an option of mem-window chooses. */
struct subject {
	const char *const *program;
	const char *option, *value;
	u64 duration_ns; /* of each run; 0 lets the program end */
};

struct trial {
	double totals[NR_METRICS]; /* NAN where they were not measured */
	double seconds;
	u64 lost;
	char backend[32];
};

/* Runs a memprof, whose messages replace @folder/log. If it fails, the error quotes the last one.
 */
int trial_run_memprof(const char *const *argv, const char *folder);

/* Replaces the run in @folder. @options may be NULL. */
int trial_run(struct trial *trial, const struct subject *subject, const char *const *options,
	      const char *folder);

/* For a run whose counts are compared with those of other runs. */
void trial_note_loss(const struct trial *trial, const char *folder);

/* Removes the runs in @group after number @last, which an earlier check has left. */
void trial_remove_later(const char *group, size_t last);

/* Removes what --emit-events wrote, which is large. */
void trial_drop_events(const char *folder);

#endif
