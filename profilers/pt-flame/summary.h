/* SPDX-License-Identifier: GPL-2.0-only */
/* --summary: a row for each function. */
#ifndef MEMPROF_PROFILERS_PT_FLAME_SUMMARY_H
#define MEMPROF_PROFILERS_PT_FLAME_SUMMARY_H

#include "profilers/pt-flame/engine.h"

/* All zeros is an empty one. */
struct summary {
	struct map totals; /* by function */
};

extern const struct mp_event summary_event;

int summary_add_latency(struct summary *summary, const struct function *function, u64 latency_ns);

/* Emits the rows, and as text prints them. */
int summary_report(struct summary *summary, const struct pt_job *job, bool is_sampled);

void summary_fini(struct summary *summary);

#endif
