// SPDX-License-Identifier: GPL-2.0-only
#include "core/lib/base/bisect.h"
#include "profilers/tools/analyze/analysis.h"

static u64 window_count(const struct run_window *window, enum metric metric)
{
	if (window->nr_rows)
		return run_window_value(window, metric);
	return metric_is_level(metric) ? MP_MISSING : 0;
}

int series_read(struct run_analysis *run, enum metric metric)
{
	struct series *series = &run->series[metric];

	if (series->values)
		return 0;
	series->values = calloc(run->windows.nr + 1, sizeof(*series->values));
	if (!series->values)
		return -ENOMEM;
	for (size_t i = 0; i < run->windows.nr; i++) {
		u64 count = window_count(&run->windows.items[i], metric);

		series->values[i] = count == MP_MISSING ? NAN : (double)count;
	}
	series->moments = series_moments(series->values, run->windows.nr);
	return 0;
}

size_t zscore_min_windows(double threshold)
{
	/* One high value among n equal ones scores (n - 1) / sqrt(n), and none scores more. */
	double root = (threshold + sqrt(threshold * threshold + 4)) / 2;

	return (size_t)ceil(root * root);
}

static void score_by_zscore(struct series *series, size_t nr, double threshold)
{
	const struct moments *moments = &series->moments;

	for (size_t i = 0; i < nr; i++) {
		series->points[i].score = series_varies(series) ? series_z_score(series, i) : 0;
		series->points[i].is_hot = series->points[i].score >= threshold;
	}
	series->cutoff = series_varies(series) && moments->nr >= zscore_min_windows(threshold) ?
				 moments->mean + threshold * moments->deviation :
				 NAN;
}

static void score_by_iqr(struct series *series, size_t nr, const double *sorted, double threshold)
{
	double upper = series_quantile(sorted, series->moments.nr, 0.75);
	double range = upper - series_quantile(sorted, series->moments.nr, 0.25);

	series->cutoff = upper + threshold * range;
	for (size_t i = 0; i < nr; i++) {
		series->points[i].score = range > 0 ? (series->values[i] - upper) / range : 0;
		series->points[i].is_hot = series->values[i] > series->cutoff;
	}
}

static void score_by_rank(struct series *series, size_t nr, const double *sorted, double percent)
{
	size_t measured = series->moments.nr;

	series->cutoff = series_quantile(sorted, measured, 1 - percent / 100);
	for (size_t i = 0; i < nr; i++) {
		double value = series->values[i];
		size_t first = bisect(n, measured, sorted[n] < value) + 1;
		size_t last = bisect(n, measured, sorted[n] <= value);

		series->points[i].score = (double)(first + last) / 2 / (double)measured;
		series->points[i].is_hot = value >= series->cutoff;
	}
}

static void score(struct series *series, const struct run_analysis *run, const double *sorted,
		  const struct analysis_options *options)
{
	size_t nr = run->windows.nr;

	if (options->method == HOT_ZSCORE)
		score_by_zscore(series, nr, options->threshold);
	else if (options->method == HOT_IQR)
		score_by_iqr(series, nr, sorted, options->threshold);
	else
		score_by_rank(series, nr, sorted, options->threshold);

	for (size_t i = 0; i < nr; i++) {
		if (series->points[i].count == MP_MISSING)
			series->points[i] = (struct point){ MP_MISSING, NAN };
		else if (!(series->values[i] <= series->values[series->peak]))
			series->peak = i;
		series->points[i].is_hot &= run->windows.items[i].nr_rows > 0;
		series->nr_hot += series->points[i].is_hot;
	}
}

int series_make(struct run_analysis *run, enum metric metric,
		const struct analysis_options *options)
{
	struct series *series = &run->series[metric];
	auto_free double *sorted = NULL;
	size_t nr = run->windows.nr;

	series->total = run_total(run->run, metric);
	if (!nr || series->total == MP_MISSING)
		return 0;
	series->points = calloc(nr, sizeof(*series->points));
	sorted = calloc(nr, sizeof(*sorted));
	if (!series->points || !sorted || series_read(run, metric))
		return -ENOMEM;
	for (size_t i = 0; i < nr; i++) {
		series->points[i].count = window_count(&run->windows.items[i], metric);
		sorted[i] = series->values[i];
	}
	series_sort(sorted, nr);
	series->median = series_quantile(sorted, series->moments.nr, 0.5);
	score(series, run, sorted, options);
	return shares_rank(&series->entities, &run->entities, metric);
}

size_t hot_nr_attributed(const struct hot_window *hot, const struct analysis_options *options)
{
	size_t nr = 0;

	while (nr < MIN(hot->shares.nr, options->attribution_top) && hot->shares.items[nr].count)
		nr++;
	return nr;
}

int hot_compare_places(const void *a, const void *b)
{
	const struct hot_window *first = a, *second = b;

	return COMPARE(first->run, second->run) ?: COMPARE(first->window, second->window);
}

static int compare_scores(const void *a, const void *b)
{
	const struct hot_window *first = a, *second = b;

	if (first->score != second->score)
		return COMPARE(second->score, first->score);
	return COMPARE(second->value, first->value) ?: hot_compare_places(a, b);
}

static int compare_entities(const void *a, const void *b)
{
	const struct hot_entity *first = a, *second = b;

	return COMPARE(first->run, second->run) ?:
		       share_compare_entities(&first->share, &second->share);
}

static int compare_hits(const void *a, const void *b)
{
	const struct hot_entity *first = a, *second = b;

	if (first->nr_hits != second->nr_hits)
		return COMPARE(second->nr_hits, first->nr_hits);
	return COMPARE(second->share.count, first->share.count) ?: compare_entities(a, b);
}

/* Turns an item for each hit into one for each entity. */
static void merge_hits(struct metric_analysis *found)
{
	size_t nr = 0;

	vec_sort(&found->entities, compare_entities);
	vec_for_each(hit, &found->entities) {
		struct hot_entity *entity = nr ? &found->entities.items[nr - 1] : NULL;

		if (!entity || compare_entities(entity, hit)) {
			found->entities.items[nr++] = *hit;
			continue;
		}
		entity->nr_hits++;
		entity->share.count += hit->share.count;
		entity->share.fraction += hit->share.fraction;
		entity->peak_count = MAX(entity->peak_count, hit->peak_count);
	}
	found->entities.nr = nr;
	vec_for_each(entity, &found->entities) {
		entity->share.fraction /= (double)entity->nr_hits;
		if (metric_is_level(found->metric))
			entity->share.count = entity->peak_count;
	}
	vec_sort(&found->entities, compare_hits);
}

int hot_gather(struct metric_analysis *found, const struct analysis *analysis)
{
	int err = 0;

	vec_for_each(run, &analysis->runs) {
		const struct series *series = &run->series[found->metric];

		if (!series->points)
			continue;
		found->nr_runs++;
		found->nr_hot_runs += series->nr_hot > 0;
		for (size_t i = 0; !err && i < run->windows.nr; i++) {
			const struct point *point = &series->points[i];

			if (point->is_hot)
				err = vec_push(&found->hot,
					       (struct hot_window){ run, &run->windows.items[i],
								    found->metric, point->count,
								    point->score });
		}
	}
	vec_sort(&found->hot, compare_scores);
	vec_for_each(hot, &found->hot) {
		const struct share *share;

		err = err ?: window_shares(&hot->shares, hot->window, found->metric);
		share = hot->shares.items;
		for (size_t nr = hot_nr_attributed(hot, &analysis->options); !err && nr--; share++)
			err = vec_push(&found->entities,
				       (struct hot_entity){ hot->run, *share, 1, share->count });
	}
	merge_hits(found);
	return err;
}
