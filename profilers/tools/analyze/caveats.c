// SPDX-License-Identifier: GPL-2.0-only
#include "core/lib/base/format.h"
#include "profilers/tools/analyze/analysis.h"
#include "profilers/tools/analyze/report_shared.h"

static bool is_empty(const struct run_analysis *run, const struct analysis_options *options)
{
	return !run->windows.nr;
}

static bool is_too_short(const struct run_analysis *run, const struct analysis_options *options)
{
	return options->method == HOT_ZSCORE && run->windows.nr &&
	       run->windows.nr < zscore_min_windows(options->threshold);
}

static bool has_lost(const struct run_analysis *run, const struct analysis_options *options)
{
	return run->run->lost && run->run->lost != MP_MISSING;
}

/* mem-window ends a window late if it gets no CPU. */
static bool has_long_hot_window(const struct run_analysis *run,
				const struct analysis_options *options)
{
	for (size_t i = 0; i < run->windows.nr; i++) {
		if (!(window_duration_ms(&run->windows.items[i]) > 1.5e3 * run->run->window_sec))
			continue;
		for (enum metric metric = 0; metric < NR_METRICS; metric++) {
			const struct point *points = run->series[metric].points;

			if (points && points[i].is_hot && !metric_is_level(metric))
				return true;
		}
	}
	return false;
}

static bool is_unfinished(const struct run_analysis *run, const struct analysis_options *options)
{
	return run->run->is_ours && !run->run->has_ended;
}

static bool is_mostly_idle(const struct run_analysis *run, const struct analysis_options *options)
{
	return options->output && tables_omit_idle(run);
}

/* Prints one note for all the runs for which @holds is true. */
static void note_runs(struct analysis *analysis,
		      bool (*holds)(const struct run_analysis *, const struct analysis_options *),
		      const char *what)
{
	const char *label = NULL;
	size_t nr = 0;

	vec_for_each(run, &analysis->runs) {
		if (holds(run, &analysis->options) && !nr++)
			label = run->run->label;
	}
	if (nr > 1)
		notes_add(&analysis->notes, "%s and %zu other run%s: %s", label, nr - 1,
			  plural(nr - 1), what);
	else if (nr)
		notes_add(&analysis->notes, "%s: %s", label, what);
}

static void note_metrics(struct analysis *analysis, u64 metrics, const char *what)
{
	auto_buf struct buf names = {};

	put_metric_names(&names, metrics);
	if (names.size)
		notes_add(&analysis->notes, "%s: %s", what, buf_string(&names));
}

/* The metrics that a run measured in only some of its windows. */
static u64 patchy_metrics(const struct analysis *analysis)
{
	u64 metrics = 0;

	vec_for_each(run, &analysis->runs) {
		vec_for_each(found, &analysis->metrics) {
			const struct series *series = &run->series[found->metric];

			if (series->points && series->moments.nr < run->windows.nr &&
			    !metric_is_level(found->metric))
				metrics |= metric_bit(found->metric);
		}
	}
	return metrics;
}

void caveats_make(struct analysis *analysis)
{
	double threshold = analysis->options.threshold;

	note_runs(analysis, is_empty, "no window was recorded");
	note_runs(
		analysis, is_too_short,
		TEXTF("the run is too short to have hot windows, because a z-score of %g needs at least %zu windows; "
		      "record with a shorter -i, or try --hotspot-method top_pct",
		      threshold, zscore_min_windows(threshold)));
	note_runs(analysis, has_lost,
		  "records were lost, so the counts of windows and of functions may be too low; "
		  "record with larger ring buffers (-m)");
	note_runs(analysis, has_long_hot_window,
		  "a window lasted longer than planned, and may be hot only for that reason; "
		  "see the column duration_ms in the tables");
	note_runs(analysis, is_unfinished, "the recording was killed, or is still running");
	note_runs(analysis, is_mostly_idle,
		  "most windows are idle; idle windows count as 0, but get no rows in the tables");
	note_metrics(
		analysis, estimated_metrics(analysis),
		"these metrics are estimates, because their counters ran for only part of the time");
	note_metrics(
		analysis, patchy_metrics(analysis),
		"these metrics were not measured in some windows, and those windows are left out");
}
