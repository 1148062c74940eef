// SPDX-License-Identifier: GPL-2.0-only
#include <memprof/error.h>

#include "core/lib/base/format.h"
#include "profilers/tools/analyze/analysis.h"

static const enum metric main_metrics[] = {
	METRIC_LLC_LOAD_MISSES,	 METRIC_LLC_MISSES,	  METRIC_MINOR_FAULTS,
	METRIC_MAJOR_FAULTS,	 METRIC_DTLB_MISSES,	  METRIC_RSS_BYTES,
	METRIC_MMAP_BYTES,	 METRIC_BRK_GROWTH_BYTES, METRIC_LLC_STORE_MISSES,
	METRIC_ITLB_LOAD_MISSES, METRIC_SWAP_BYTES,	  METRIC_WSS_BYTES,
	METRIC_MMAP_CALLS,	 METRIC_MPROTECT_CALLS,	  METRIC_MREMAP_CALLS,
	METRIC_MADVISE_CALLS,
};

bool metric_is_main(enum metric metric)
{
	array_for_each(listed, main_metrics) {
		if (*listed == metric)
			return true;
	}
	return false;
}

void analysis_fini(struct analysis *analysis)
{
	vec_for_each(run, &analysis->runs) {
		array_for_each(series, run->series) {
			free(series->points);
			free(series->values);
			vec_fini(&series->entities);
		}
		vec_fini(&run->windows);
		vec_fini(&run->entities);
		vec_fini(&run->relations);
		free(run->spikes);
	}
	vec_for_each(found, &analysis->metrics) {
		vec_for_each(hot, &found->hot)
			vec_fini(&hot->shares);
		vec_fini(&found->hot);
		vec_fini(&found->entities);
	}
	vec_fini(&analysis->runs);
	vec_fini(&analysis->metrics);
	vec_fini(&analysis->relations);
	vec_fini(&analysis->pairs);
	vec_fini(&analysis->distinct_pairs);
	strings_fini(&analysis->findings);
	strings_fini(&analysis->notes);
	run_list_fini(&analysis->list);
}

void notes_add(string_vec *notes, const char *format, ...)
{
	auto_buf struct buf text = {};

	buf_put_arguments(&text, format);
	mp_note("%s", buf_string(&text));
	(void)strings_addf(notes, "%s", buf_string(&text));
}

void *sorted_copy(const void *items, size_t nr, size_t size,
		  int (*compare)(const void *, const void *))
{
	void *copy = calloc(nr + 1, size);

	if (copy && nr)
		qsort(memcpy(copy, items, nr * size), nr, size, compare);
	return copy;
}

const struct run_analysis **runs_sorted(const struct analysis *analysis,
					int (*compare)(const void *, const void *, void *),
					void *context)
{
	const struct run_analysis **runs = calloc(analysis->runs.nr + 1, sizeof(void *));

	if (!runs)
		return NULL;
	for (size_t i = 0; i < analysis->runs.nr; i++)
		runs[i] = &analysis->runs.items[i];
	qsort_r(runs, analysis->runs.nr, sizeof(void *), compare, context);
	return runs;
}

static bool has_name(const struct recorded_run *run, const struct analysis_options *options)
{
	return !strcmp(run->label, options->run) || !strcmp(run->id, options->run);
}

static bool has_process(const struct recorded_run *run, const struct analysis_options *options)
{
	vec_for_each(row, &run->rows) {
		if (row->pid == options->pid)
			return true;
	}
	return false;
}

/* Returns whether any run is left. */
static bool keep_runs(struct analysis *analysis, bool (*is_wanted)(const struct recorded_run *,
								   const struct analysis_options *))
{
	size_t nr = 0;

	vec_for_each(run, &analysis->list.runs) {
		if (is_wanted(run, &analysis->options)) {
			analysis->list.runs.items[nr++] = *run;
		} else {
			vec_fini(&run->rows);
			vec_fini(&run->windows);
		}
	}
	analysis->list.runs.nr = nr;
	return nr;
}

static int read_runs(struct analysis *analysis)
{
	const struct analysis_options *options = &analysis->options;
	int err = run_list_add_tree(&analysis->list, options->input);
	size_t idle_room = MAX_IDLE_WINDOWS;
	const char *first_label;

	if (err)
		return err;
	first_label = analysis->list.runs.nr ? analysis->list.runs.items[0].label : "";
	if (options->run && !keep_runs(analysis, has_name))
		return mp_error(
			ENOENT,
			"'%s' has no run '%s'; give --run a run_id, or a label such as '%s'",
			options->input, options->run, first_label);
	if (options->pid != MP_MISSING && !keep_runs(analysis, has_process))
		return mp_error(
			ESRCH,
			"'%s' has no data for process %" PRIu64
			"; run analyze without --pid to see the processes that were recorded",
			options->input, options->pid);
	vec_for_each(recorded, &analysis->list.runs) {
		struct run_analysis *run = vec_add(&analysis->runs);

		err = run ? run_analysis_init(run, recorded, options->pid, &idle_room) : -ENOMEM;
		if (err)
			return err;
	}
	return 0;
}

/* A bit for each metric whose total, in some run, is at least @least. */
static u64 metrics_reaching(const struct analysis *analysis, u64 least)
{
	u64 metrics = 0;

	vec_for_each(run, &analysis->runs) {
		vec_for_each(entity, &run->entities) {
			for (enum metric metric = 0; metric < NR_METRICS; metric++) {
				if (entity->values[metric] != MP_MISSING &&
				    entity->values[metric] >= least)
					metrics |= metric_bit(metric);
			}
		}
	}
	return metrics;
}

static int choose(struct analysis *analysis, enum metric metric)
{
	return vec_push(&analysis->metrics, (struct metric_analysis){ metric });
}

static int choose_named(struct analysis *analysis)
{
	const struct analysis_options *options = &analysis->options;
	u64 measured = metrics_reaching(analysis, 0);
	bool has_any = false;
	int err = 0;

	/* A short program may have a peak for the whole run, and none in any window. */
	vec_for_each(run, &analysis->runs) {
		if (run->run->program_peak_bytes != MP_MISSING)
			measured |= metric_bit(METRIC_RSS_PEAK_BYTES);
	}
	for (size_t i = 0; !err && i < options->nr_named; i++) {
		has_any |= measured >> options->named[i] & 1;
		err = choose(analysis, options->named[i]);
	}
	if (!err && !has_any)
		return mp_error(
			ENODATA,
			"%s was not measured in '%s'; leave out --metric to analyze the metrics that were measured",
			metric_name(options->named[0]), options->input);
	return err;
}

static int choose_measured(struct analysis *analysis)
{
	u64 wanted = metrics_reaching(analysis, 1);
	int err = 0;

	if (analysis->options.all_metrics || !wanted)
		wanted = metrics_reaching(analysis, 0);
	if (analysis->options.all_metrics)
		wanted |= metric_bit(NR_PAIRED_METRICS) - 1;
	/* The total would repeat the findings of its parts. */
	else if (wanted & metric_bit(METRIC_LLC_LOAD_MISSES))
		wanted &= ~metric_bit(METRIC_LLC_MISSES);
	array_for_each(metric, main_metrics) {
		if (wanted & metric_bit(*metric))
			err = err ?: choose(analysis, *metric);
	}
	for (enum metric metric = 0; metric < NR_METRICS; metric++) {
		if ((wanted & metric_bit(metric)) && !metric_is_main(metric))
			err = err ?: choose(analysis, metric);
	}
	return err;
}

int analysis_make(struct analysis *analysis)
{
	const struct analysis_options *options = &analysis->options;
	int err = read_runs(analysis);

	if (!err)
		err = options->nr_named ? choose_named(analysis) : choose_measured(analysis);
	vec_for_each(run, &analysis->runs) {
		vec_for_each(found, &analysis->metrics)
			err = err ?: series_make(run, found->metric, options);
		err = err ?: relations_find(run, options);
	}
	vec_for_each(found, &analysis->metrics)
		err = err ?: hot_gather(found, analysis);
	return err ?: relations_summarize(analysis);
}
