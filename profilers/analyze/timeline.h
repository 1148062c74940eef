/* SPDX-License-Identifier: GPL-2.0-only */
/* The windows of a run that analysis sees. */
#ifndef MEMPROF_PROFILERS_ANALYZE_TIMELINE_H
#define MEMPROF_PROFILERS_ANALYZE_TIMELINE_H

#include "profilers/analyze/analysis.h"

/* Fills in all of @run but its series and relations. It drops the rows of all but @pid, if given.
 */
int run_analysis_init(struct run_analysis *run, struct recorded_run *recorded, u64 pid);

#endif
