/* SPDX-License-Identifier: GPL-2.0-only */
/* The phrases and the choices that the figures and the reports share. */
#ifndef MEMPROF_PROFILERS_ANALYZE_REPORT_SHARED_H
#define MEMPROF_PROFILERS_ANALYZE_REPORT_SHARED_H

#include "profilers/analyze/analysis.h"

struct phrase {
	char text[64];
};

/* "z-score ≥ 2" */
struct phrase hot_rule(const struct analysis_options *options);

/* "z-score" */
const char *score_caption(enum hot_method method);

/* "pid 7, tid 8" */
struct phrase task_ids(const struct share *share);

/* "Window (0.5 s each)" */
struct phrase window_caption(const struct run_analysis *run);

/* A copy in another order, which the caller frees; or NULL. */
void *sorted_copy(const void *items, size_t nr, size_t size,
		  int (*compare)(const void *, const void *));
#define vec_sorted(vec, compare) \
	sorted_copy((vec)->items, (vec)->nr, sizeof(*(vec)->items), compare)

/* Such a copy of the pairs: those with a supported lag first, and of those the telling ones. */
struct pair_overview *pairs_by_interest(const struct analysis *analysis);

/* How to read a lag, as a sentence. */
#define LAG_MEANING "At a positive lag, the second metric comes first."

/* Whether there are several runs, so that each result has to name its own. */
static inline bool is_across_runs(const struct analysis *analysis)
{
	return analysis->runs.nr != 1;
}

/* The run that shows a metric best: that of its hottest window, or the only one. Or NULL. */
const struct run_analysis *example_run(const struct analysis *analysis,
				       const struct metric_analysis *metric);

#endif
