// SPDX-License-Identifier: GPL-2.0-only
/* The figures of how the metrics move together. */
#include "profilers/tools/analyze/analysis.h"
#include "profilers/tools/analyze/figures.h"
#include "profilers/tools/analyze/report_shared.h"

#define NR_LAGGED_PAIRS 3
#define MAX_SPIKE_COLUMNS 20

static double correlation_of(const struct analysis *analysis, enum metric a, enum metric b)
{
	vec_for_each(pair, &analysis->pairs)
		if (pair->a == MIN(a, b) && pair->b == MAX(a, b))
			return pair->mean_r;
	return a == b ? 1 : NAN;
}

static void draw_correlation(struct report *report)
{
	const struct analysis *analysis = report->analysis;
	auto_sketch struct sketch sketch = {
		report,
		.figure = { FIGURE_HEAT_MAP, "Correlation between the metrics", .low = -1,
			    .high = 1,
			    .scale_caption = is_across_runs(analysis) ?
						     "Pearson's r, mean of the runs" :
						     "Pearson's r" },
	};
	u64 related = 0;

	vec_for_each(pair, &analysis->distinct_pairs)
		related |= metric_bit(pair->a) | metric_bit(pair->b);
	related &= ~redundant_metrics(analysis);
	for (int a = 0; a < NR_METRICS; a++) {
		if (!(related & metric_bit(a)))
			continue;
		sketch_panel(&sketch, metric_name(a), FIGURE_REAL, NAN);
		for (int b = 0; b < NR_METRICS; b++)
			if (related & metric_bit(b))
				sketch_point(&sketch, .value = correlation_of(analysis, a, b),
					     .label = metric_name(b));
	}
	sketch_draw(&sketch, "metric_correlation");
}

static void add_pair_bar(struct sketch *sketch, const struct pair_overview *pair, double value)
{
	sketch_point(sketch, .value = value, .label = metric_name(pair->a),
		     .detail = sketch_text(sketch, "with %s", metric_name(pair->b)));
}

static void draw_strongest_pairs(struct report *report)
{
	const struct analysis *analysis = report->analysis;
	auto_sketch struct sketch sketch = {
		report, .figure = { FIGURE_BARS, "The most strongly correlated metrics" }
	};

	sketch_panel(&sketch, "|Pearson's r|, mean of the runs", FIGURE_REAL, NAN);
	for (size_t i = 0; i < nr_bars(report, analysis->distinct_pairs.nr); i++)
		add_pair_bar(&sketch, &analysis->distinct_pairs.items[i],
			     analysis->distinct_pairs.items[i].mean_abs_r);
	sketch_draw(&sketch, "metric_pair_overview");
}

static int by_co_spikes(const void *a, const void *b)
{
	const struct pair_overview *x = a, *y = b;

	return COMPARE(y->mean_co_spikes, x->mean_co_spikes) ?:
							       COMPARE(y->mean_abs_r, x->mean_abs_r);
}

static void draw_spiking_pairs(struct report *report)
{
	const struct analysis *analysis = report->analysis;
	auto_free struct pair_overview *pairs = vec_sorted(&analysis->distinct_pairs, by_co_spikes);
	auto_sketch struct sketch sketch = { report, .figure = { FIGURE_BARS,
								 "Metrics that spike together" } };

	report_check_memory(report, !pairs);
	if (!pairs)
		return;
	sketch_panel(&sketch, "Mean number of joint spikes per run", FIGURE_REAL, NAN);
	for (size_t i = 0;
	     i < nr_bars(report, analysis->distinct_pairs.nr) && pairs[i].max_co_spikes; i++)
		add_pair_bar(&sketch, &pairs[i], pairs[i].mean_co_spikes);
	sketch_draw(&sketch, "metric_pair_co_spike_overview");
}

/* Returns the z-score of a window, and widens the figure's range to include it. */
static double shown_z_score(struct sketch *sketch, const struct series *series, size_t index)
{
	double score = series_z_score(series, index);

	sketch->figure.low = fmin(sketch->figure.low, floor(score));
	sketch->figure.high = fmax(sketch->figure.high, ceil(score));
	return score;
}

static void draw_z_scores(struct report *report, const struct run_analysis *run)
{
	double threshold = report->analysis->options.spike_zscore;
	auto_sketch struct sketch sketch = {
		report,
		.figure = { FIGURE_SERIES, "The metrics as z-scores", .mark_caption = "spike" },
	};

	sketch.figure.x_caption = window_caption(&sketch, run);
	sketch.figure.threshold_caption = sketch_text(&sketch, "z-score of %g", threshold);
	for (int metric = 0; metric < NR_METRICS; metric++) {
		const struct series *series = &run->series[metric];

		if (!(run->paired & metric_bit(metric)) || !series_varies(series) ||
		    !is_featured(report->analysis, metric))
			continue;
		sketch_panel(&sketch, metric_name(metric), FIGURE_REAL, threshold);
		for (size_t i = 0; i < run->windows.nr; i++)
			sketch_point(&sketch, (double)run->windows.items[i].id,
				     shown_z_score(&sketch, series, i),
				     .is_marked = run->spikes[i] & metric_bit(metric));
	}
	sketch_draw(&sketch, "metric_normalized_timeseries");
}

static void add_lags(struct sketch *sketch, const struct relation *pair,
		     const struct analysis_options *options)
{
	int reach = lag_reach(pair->run, options);

	sketch_panel(sketch,
		     sketch_text(sketch, "%s and %s%s", metric_name(pair->a), metric_name(pair->b),
				 pair->is_lag_weak ? " (weak peak)" : ""),
		     FIGURE_REAL, NAN);
	for (int lag = -reach; lag <= reach; lag++) {
		double r = relation_at_lag(pair, lag, NULL);

		if (!isnan(r))
			sketch_point(sketch, lag, r, .is_marked = lag == pair->peak_lag);
	}
}

static void draw_lags(struct report *report)
{
	const struct analysis_options *options = &report->analysis->options;
	auto_free struct pair_overview *pairs = pairs_by_interest(report->analysis);
	auto_sketch struct sketch sketch = {
		report,
		.figure = { FIGURE_SERIES, "Correlation at each lag", .low = -1, .high = 1,
			    .x_caption = "Lag (windows)", .mark_caption = "strongest" },
	};

	sketch.figure.subtitle = sketch_text(&sketch, "Pearson's r. %s", LAG_MEANING);
	report_check_memory(report, !pairs);
	if (!pairs)
		return;
	for (size_t i = 0; i < MIN(report->analysis->distinct_pairs.nr, NR_LAGGED_PAIRS); i++)
		add_lags(&sketch, &pairs[i].strongest, options);
	sketch_draw(&sketch, "metric_lagged_corr");
}

/* The windows in which the most metrics spike, in order. Returns their number. */
static size_t choose_spikes(const struct run_analysis *run, u64 shown, size_t *windows,
			    size_t *nr_in_all)
{
	size_t with[NR_METRICS + 1] = {}, room = MAX_SPIKE_COLUMNS, nr = 0;

	for (size_t i = 0; i < run->windows.nr; i++)
		with[__builtin_popcountll(run->spikes[i] & shown)]++;
	for (int count = NR_METRICS; count >= 2; count--) {
		*nr_in_all += with[count];
		with[count] = MIN(with[count], room);
		room -= with[count];
	}
	for (size_t i = 0; i < run->windows.nr; i++) {
		int count = __builtin_popcountll(run->spikes[i] & shown);

		if (count >= 2 && with[count]) {
			with[count]--;
			windows[nr++] = i;
		}
	}
	return nr;
}

static void draw_spikes(struct report *report, const struct run_analysis *run)
{
	u64 shown = ~redundant_metrics(report->analysis);
	size_t windows[MAX_SPIKE_COLUMNS], nr_in_all = 0;
	size_t nr = choose_spikes(run, shown, windows, &nr_in_all);
	auto_sketch struct sketch sketch = {
		report,
		.figure = { FIGURE_HEAT_MAP, "Windows in which several metrics spike", .high = 2,
			    .x_caption = "Window", .scale_caption = "z-score" },
	};
	u64 spiking = 0;

	if (nr < nr_in_all)
		sketch.figure.subtitle = sketch_text(
			&sketch, "The %zu of %zu windows in which the most metrics spike", nr,
			nr_in_all);
	for (size_t i = 0; i < nr; i++)
		spiking |= run->spikes[windows[i]] & shown;
	for (int metric = 0; metric < NR_METRICS; metric++) {
		if (!(spiking & metric_bit(metric)))
			continue;
		sketch_panel(&sketch, metric_name(metric), FIGURE_REAL, NAN);
		for (size_t i = 0; i < nr; i++)
			sketch_point(
				&sketch,
				.value = shown_z_score(&sketch, &run->series[metric], windows[i]),
				.label = sketch_text(&sketch, "%" PRIu64,
						     run->windows.items[windows[i]].id));
	}
	sketch_draw(&sketch, "co_spike_heatmap");
}

void draw_relations(struct report *report)
{
	draw_correlation(report);
	if (is_across_runs(report->analysis)) {
		draw_strongest_pairs(report);
		draw_spiking_pairs(report);
	} else {
		draw_lags(report);
		draw_spikes(report, report->analysis->runs.items);
		draw_z_scores(report, report->analysis->runs.items);
	}
}
