// SPDX-License-Identifier: GPL-2.0-only
/* The figures of hot windows, and of the processes and the code behind them. */

#include "profilers/tools/analyze/figures.h"
#include "profilers/tools/analyze/report_shared.h"

static enum figure_unit unit_of(enum metric metric)
{
	return metric_is_bytes(metric) ? FIGURE_BYTES : FIGURE_COUNT;
}

static const char *name_of(struct sketch *sketch, const struct share *share)
{
	return sketch_text(sketch, "%s", *share->comm ? share->comm : "(no name)");
}

static void start_series(struct sketch *sketch, const struct run_analysis *run)
{
	const struct analysis *analysis = sketch->report->analysis;
	struct figure *figure = &sketch->figure;

	figure->kind = FIGURE_SERIES;
	figure->x_caption = window_caption(sketch, run);
	figure->mark_caption = "hot window";
	figure->threshold_caption =
		sketch_text(sketch, "threshold: %s", hot_rule(&analysis->options).text);
	if (is_across_runs(analysis))
		figure->subtitle =
			sketch_text(sketch, "%s, the run with the hottest window", run->run->label);
}

static void add_series(struct sketch *sketch, const struct run_analysis *run, enum metric metric)
{
	const struct series *series = &run->series[metric];
	const char *caption = sketch_text(sketch, "%s%s%s", metric_name(metric),
					  metric_is_level(metric) ? "" : " per window",
					  estimate_mark(run->run->estimated, metric));

	sketch_panel(sketch, caption, unit_of(metric), series->cutoff);
	for (size_t i = 0; i < run->windows.nr; i++)
		sketch_point(sketch, (double)run->windows.items[i].id, series->values[i],
			     .is_marked = series->points[i].is_hot);
}

static void draw_all_series(struct report *report)
{
	const struct analysis *analysis = report->analysis;
	auto_sketch struct sketch sketch = { report, .figure.title = "The metrics over time" };

	start_series(&sketch, analysis->runs.items);
	vec_for_each(metric, &analysis->metrics)
		if (example_run(analysis, metric))
			add_series(&sketch, analysis->runs.items, metric->metric);
	sketch_draw(&sketch, "timeseries");
}

void draw_hot_windows(struct report *report, const struct run_analysis *run, enum metric metric)
{
	auto_sketch struct sketch sketch = { report, .is_file_only = !run->series[metric].nr_hot };

	start_series(&sketch, run);
	sketch.figure.title = sketch_text(
		&sketch, run->series[metric].nr_hot ? "Hot windows in %s" : "%s over time",
		metric_name(metric));
	add_series(&sketch, run, metric);
	sketch_draw(&sketch, "window_hotspots_%s", metric_name(metric));
}

static void start_bars(struct sketch *sketch, enum metric metric, const char *title,
		       const char *scope, const char *mark)
{
	sketch->figure.kind = FIGURE_BARS;
	sketch->figure.title = sketch_text(sketch, "%s %s", title, metric_name(metric));
	sketch_panel(sketch, sketch_text(sketch, "%s %s%s", metric_name(metric), scope, mark),
		     unit_of(metric), NAN);
}

void draw_processes(struct report *report, const struct run_analysis *run, enum metric metric)
{
	const share_vec *shares = &run->series[metric].entities;
	auto_sketch struct sketch sketch = { report };

	start_bars(&sketch, metric, run->is_by_thread ? "Threads by" : "Processes by",
		   metric_is_level(metric) ? "at its peak" : "in the run",
		   estimate_mark(run->run->estimated, metric));
	for (size_t i = 0; i < nr_bars(report, shares->nr) && shares->items[i].count; i++)
		sketch_point(&sketch, .value = (double)shares->items[i].count,
			     .label = name_of(&sketch, &shares->items[i]),
			     .detail =
				     sketch_text(&sketch, "%s", task_ids(&shares->items[i]).text));
	sketch_draw(&sketch, "hotspot_%s_bar", metric_name(metric));
}

void draw_functions(struct report *report, const struct blame_ranking *ranking)
{
	enum metric metric = ranking->metric;
	auto_sketch struct sketch sketch = { report };

	start_bars(&sketch, metric, "Functions by", "in the run",
		   ranking->is_estimate ? " (estimated)" : "");
	if (is_across_runs(report->analysis))
		sketch.figure.subtitle = sketch_text(&sketch, "%s", ranking->run->label);
	for (size_t i = 0; i < nr_bars(report, ranking->functions.nr); i++) {
		const struct culprit *culprit = &ranking->functions.items[i];
		auto_buf struct buf place = {};

		culprit_put_place(&place, culprit);
		sketch_point(&sketch, .value = (double)culprit->count,
			     .label = sketch_text(&sketch, "%s", culprit->function),
			     .detail = place.size ? sketch_text(&sketch, "%s", buf_string(&place)) :
						    NULL);
	}
	sketch_draw(&sketch, "function_hotspot_%s_bar", metric_name(metric));
}

static int by_count(const void *a, const void *b)
{
	const struct hot_entity *x = a, *y = b;

	return COMPARE(y->share.count, x->share.count);
}

void draw_hot_entities(struct report *report, const struct metric_analysis *metric)
{
	auto_free struct hot_entity *sorted = vec_sorted(&metric->entities, by_count);
	size_t nr = nr_bars(report, metric->entities.nr);
	bool across = is_across_runs(report->analysis);
	auto_sketch struct sketch sketch = { report };

	report_check_memory(report, !sorted);
	if (!sorted)
		return;
	start_bars(&sketch, metric->metric, "Processes in the hot windows of",
		   metric_is_level(metric->metric) ? "at its peak in a hot window" :
						     "in hot windows",
		   estimate_mark(estimated_metrics(report->analysis), metric->metric));
	for (size_t i = 0; i < nr; i++) {
		const struct share *share = &sorted[i].share;
		const char *name = name_of(&sketch, share);
		const char *ids = sketch_text(&sketch, "%s", task_ids(share).text);

		sketch_point(
			&sketch, .value = (double)share->count,
			.label = across ? sketch_text(&sketch, "%s (%s)", name, ids) : name,
			.detail = across ? sketch_text(&sketch, "%s", sorted[i].run->run->label) :
					   ids);
	}
	sketch_draw(&sketch, "%s_%s", across ? "entity_hotspots" : "window_attribution",
		    metric_name(metric->metric));
}

static int by_value(const void *a, const void *b)
{
	const struct hot_window *x = a, *y = b;

	return COMPARE(y->value, x->value) ?: COMPARE(y->score, x->score);
}

void draw_hottest(struct report *report, const struct metric_analysis *metric)
{
	size_t nr = nr_bars(report, metric->hot.nr);
	auto_free struct hot_window *sorted =
		sorted_copy(metric->hot.items, nr, sizeof(*sorted), by_value);
	auto_sketch struct sketch sketch = { report };

	report_check_memory(report, !sorted);
	if (!sorted)
		return;
	start_bars(&sketch, metric->metric, "The hottest windows in", "in the window",
		   estimate_mark(estimated_metrics(report->analysis), metric->metric));
	sketch.figure.subtitle =
		sketch_text(&sketch, "The windows with the highest score in their run (%s)",
			    score_caption(report->analysis->options.method));
	for (size_t i = 0; i < nr; i++) {
		const struct hot_window *hot = &sorted[i];

		sketch_point(&sketch, .value = (double)hot->value,
			     .label = sketch_text(&sketch, "%s", hot->run->run->label),
			     .detail = sketch_text(&sketch, "window %" PRIu64 ", score %.2f",
						   hot->window->id, hot->score));
	}
	sketch_draw(&sketch, "dataset_hotspots_%s", metric_name(metric->metric));
}

static void draw_hot_counts(struct report *report)
{
	const struct analysis *analysis = report->analysis;
	auto_sketch struct sketch sketch = {
		report,
		.figure = { FIGURE_BARS, "Hot windows by metric" },
	};

	sketch_panel(&sketch, sketch_text(&sketch, "Hot windows in %zu runs", analysis->runs.nr),
		     FIGURE_COUNT, NAN);
	vec_for_each(metric, &analysis->metrics)
		if (metric->nr_runs)
			sketch_point(&sketch, .value = (double)metric->hot.nr,
				     .label = metric_name(metric->metric));
	vec_for_each(metric, &analysis->metrics) {
		if (!metric->hot.nr)
			continue;
		if (sketch.panels.nr == 1)
			sketch_panel(&sketch,
				     sketch_text(&sketch, "Highest score (%s)",
						 score_caption(analysis->options.method)),
				     FIGURE_REAL, NAN);
		sketch_point(&sketch, .value = metric->hot.items[0].score,
			     .label = metric_name(metric->metric));
	}
	sketch_draw(&sketch, "metrics_overview");
}

void draw_overview(struct report *report)
{
	if (is_across_runs(report->analysis))
		draw_hot_counts(report);
	else
		draw_all_series(report);
}
