/* SPDX-License-Identifier: GPL-2.0-only */
/* Phrases that the figures and the reports share. They are raw text. */
#ifndef MEMPROF_PROFILERS_ANALYZE_REPORT_WORDS_H
#define MEMPROF_PROFILERS_ANALYZE_REPORT_WORDS_H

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

/* Whether there are several runs, so that each result has to name its own. */
static inline bool is_across_runs(const struct analysis *analysis)
{
	return analysis->runs.nr != 1;
}

/* The run that shows a metric best: that of its hottest window, or the only one. Or NULL. */
const struct run_analysis *example_run(const struct analysis *analysis,
				       const struct metric_analysis *metric);

#endif
