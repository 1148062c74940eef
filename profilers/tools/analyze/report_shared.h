/* SPDX-License-Identifier: GPL-2.0-only */
/* The phrases and the choices that the findings, the figures and the reports share. */
#ifndef MEMPROF_PROFILERS_TOOLS_ANALYZE_REPORT_SHARED_H
#define MEMPROF_PROFILERS_TOOLS_ANALYZE_REPORT_SHARED_H

#include "profilers/tools/analyze/analysis.h"

struct phrase {
	char text[64];
};

/* "z-score ≥ 2" */
struct phrase hot_rule(const struct analysis_options *options);

/* "z-score" */
const char *score_caption(enum hot_method method);

/* "pid 7, tid 8" */
struct phrase task_ids(const struct share *share);

/* "1,234", "0.5" or "1.50MiB" */
void metric_put_amount(struct buf *out, enum metric metric, double amount);

/* Adds a cell with that text; a missing one for NAN. @suffix follows the unit. */
void table_add_amount(struct table *table, enum metric metric, double amount, const char *suffix);

/* "12.5%" or "<0.1%" */
struct phrase percent_text(double fraction);

/* That text, for table_add(); a missing cell for NAN. */
#define cell_percent(fraction) cell_amount(isnan(fraction) ? NULL : percent_text(fraction).text)

/* The name of each metric that has a bit, with commas between them. */
void put_metric_names(struct buf *out, u64 metrics);

/* A bit for each metric that is an estimate in some run. */
u64 estimated_metrics(const struct analysis *analysis);

/* " (estimated)" if the metric has a bit among @estimated, or "". */
const char *estimate_mark(u64 estimated, enum metric metric);

/* The metric's name, and that mark if it is an estimate in some run. */
struct phrase marked_name(const struct analysis *analysis, enum metric metric);

/* Whether the metric gets figures and sections. By default, only the main metrics do. */
bool is_featured(const struct analysis *analysis, enum metric metric);

/* The metrics that figures of many metrics omit, because a featured metric counts their events. */
u64 redundant_metrics(const struct analysis *analysis);

/* A sorted copy of the distinct pairs. Pairs of main metrics whose lag is not weak come first. */
struct pair_overview *pairs_by_interest(const struct analysis *analysis);

/* How to read a lag, as a sentence. */
#define LAG_MEANING "A positive lag means that the second metric changes first."

/* Whether there are several runs, so that each result has to name its own. */
static inline bool is_across_runs(const struct analysis *analysis)
{
	return analysis->runs.nr != 1;
}

/* The run that shows a featured metric best: its hottest window's, or the only one. Or NULL. */
const struct run_analysis *example_run(const struct analysis *analysis,
				       const struct metric_analysis *metric);

#endif
