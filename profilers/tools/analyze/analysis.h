/* SPDX-License-Identifier: GPL-2.0-only */
/* What analyze was asked, and what it found. Every name in it is raw text from a traced program. */
#ifndef MEMPROF_PROFILERS_TOOLS_ANALYZE_ANALYSIS_H
#define MEMPROF_PROFILERS_TOOLS_ANALYZE_ANALYSIS_H

#include <memprof/option.h>

#include "core/lib/stats/statistics.h"
#include "core/lib/tables/table.h"
#include "core/lib/windows/runs.h"

struct blame;
struct comparison;

enum {
	MAX_LAG = 1000,
	MAX_IDLE_ROWS = 1000,
};

/* In the order of the choices of --hotspot-method. */
enum hot_method {
	HOT_ZSCORE,
	HOT_IQR,
	HOT_TOP_PCT,
};

struct analysis_options {
	const char *input;  /* DIR */
	const char *output; /* a folder, or NULL */
	const char *run;    /* the label or id of the only run to keep, or NULL */
	u64 pid;	    /* or MP_MISSING */

	struct mp_strings metric_lists; /* --metric, as typed */
	enum metric named[NR_METRICS];	/* the same, in the typed order */
	size_t nr_named;
	u64 named_bits; /* a bit for each of @named */
	bool all_metrics;

	enum hot_method method;
	double threshold, spike_zscore;
	u64 top;	     /* the rows of a ranking */
	u64 attribution_top; /* the entities of a hot window, in the tables across runs */
	u64 max_lag;

	const char *figures; /* "pdf", "svg", "png" or "none" */
	const char *binary;  /* or NULL */
	bool baseline;

	const char *compare;	/* OTHER_DIR, or NULL */
	const char *compare_by; /* "total", "rate", or NULL to choose */
	double fail_above;	/* in percent, or NAN */
};

/* A process, or in a run by thread a thread, and its part of a window or of a run. */
struct share {
	u64 pid, tid; /* MP_MISSING where there is none */
	const char *comm;
	u64 count;
	double fraction; /* of the sum over all entities, listed or not */
};

typedef VEC(struct share) share_vec;
typedef VEC(struct run_row) row_vec;

struct point {
	u64 count;    /* or MP_MISSING */
	double score; /* NAN if it was not measured */
	bool is_hot;
};

/* One metric in one run. The arrays have an item for each of the run's windows. */
struct series {
	struct point *points; /* NULL if the run lacks the metric, or it was not chosen */
	double *values; /* the counts again, or NAN; a paired metric has them even if not chosen */
	struct moments moments; /* of @values */
	size_t nr_hot;
	size_t peak;	    /* the index of the highest window */
	u64 total;	    /* for a level, its peak */
	double median;	    /* the median */
	double cutoff;	    /* the value from which a window is hot, or NAN if none can be */
	share_vec entities; /* over the whole run, most first */
};

static inline bool series_varies(const struct series *series)
{
	return series->moments.most > series->moments.least;
}

static inline double series_z_score(const struct series *series, size_t index)
{
	return (series->values[index] - series->moments.mean) / series->moments.deviation;
}

struct relation {
	const struct run_analysis *run;
	enum metric a, b;
	double r; /* Pearson's; it and @peak_r are rounded to four places */
	/* a[t + lag] against b[t], so that with a positive lag b comes first. */
	int peak_lag;
	double peak_r;
	size_t peak_support; /* the number of windows behind @peak_r */
	bool is_lag_weak;    /* the lag cannot be distinguished from chance, or from 0 */
	size_t nr_co_spikes;
};

struct run_analysis {
	const struct recorded_run *run;
	const char *target_comm;
	bool is_by_thread;
	u64 origin_ns;	  /* when window 0 began, or MP_MISSING */
	row_vec entities; /* the rows of each, summed over the run */
	/* The recorded windows and, in memprof's own runs, the idle windows between them. */
	VEC(struct run_window) windows;
	size_t nr_idle;
	bool ends_short; /* its last window was cut short, and is left out of correlations */
	struct series series[NR_METRICS];

	u64 paired;  /* a bit for each metric that relations cover, chosen or not */
	u64 *spikes; /* for each window, a bit for each paired metric that spikes in it */
	VEC(struct relation) relations; /* strongest first; none for a constant series */
};

struct hot_window {
	const struct run_analysis *run;
	const struct run_window *window;
	enum metric metric;
	u64 value;
	double score;
	share_vec shares; /* most first */
};

/* An entity's part in the hot windows of one run. */
struct hot_entity {
	const struct run_analysis *run;
	struct share share; /* the sum of its counts, and the mean of its fractions */
	size_t nr_hits;
	u64 peak_count;
};

/* A chosen metric, over all the runs. */
struct metric_analysis {
	enum metric metric;
	size_t nr_runs, nr_hot_runs;	 /* that measured it; that have a hot window */
	VEC(struct hot_window) hot;	 /* highest score first */
	VEC(struct hot_entity) entities; /* most hits first */
};

/* A pair of metrics, over all the runs that relate them. */
struct pair_overview {
	enum metric a, b;
	size_t nr_runs;
	double mean_r, mean_abs_r, mean_abs_peak_r, mean_co_spikes;
	size_t max_co_spikes;
	int dominant_lag;
	bool is_lag_weak; /* fewer than half of the runs support that lag */
	struct relation strongest;
	size_t nr_lagging_runs; /* whose peak_lag is not 0 */
};

struct analysis {
	struct analysis_options options;
	struct run_list list;
	VEC(struct run_analysis) runs;	     /* in the list's order */
	VEC(struct metric_analysis) metrics; /* as named, or else the main metrics first */
	VEC(struct relation) relations;	     /* of all the runs, strongest first */
	VEC(struct pair_overview) pairs;     /* highest mean |r| first */
	/* @pairs without the pairs of overlapping metrics, for findings, figures and reports. */
	VEC(struct pair_overview) distinct_pairs;

	string_vec findings; /* plain lines, as on standard output */
	string_vec notes;    /* their limits, as on standard error */

	const struct blame *blame; /* never NULL; asked for each hot window, and each run */
	const struct comparison *comparison; /* NULL without --compare */
};

void analysis_fini(struct analysis *analysis);

/* Nearly six days of seconds. An idle window takes time and memory, but has no input line. */
#define MAX_IDLE_WINDOWS 500000

/*
 * Fills in all of @run but its series and relations. It drops the rows of all but @pid, if given.
 * @idle_room is how many idle windows may yet be filled in, beyond one for each that was recorded.
 */
int run_analysis_init(struct run_analysis *run, struct recorded_run *recorded, u64 pid,
		      size_t *idle_room);

/* Reads the runs that the options name, and fills in the runs, the metrics and the pairs. */
int analysis_make(struct analysis *analysis);

/* Prints a note, and keeps it for the reports. */
void notes_add(string_vec *notes, const char *format, ...) MP_PRINTF(2, 3);

/* A copy in another order, which the caller frees; or NULL. */
void *sorted_copy(const void *items, size_t nr, size_t size,
		  int (*compare)(const void *, const void *));
#define vec_sorted(vec, compare) \
	sorted_copy((vec)->items, (vec)->nr, sizeof(*(vec)->items), compare)

/* The runs in the order of qsort_r()'s @compare. The caller frees the array. */
const struct run_analysis **runs_sorted(const struct analysis *analysis,
					int (*compare)(const void *, const void *, void *),
					void *context);

/* "z_score", "iqr_multiple" or "percentile_rank" */
static inline const char *score_name(enum hot_method method)
{
	return (const char *[]){ "z_score", "iqr_multiple", "percentile_rank" }[method];
}

/* From the start of the run to @time_ns; NAN if either is missing. */
static inline double run_seconds_at(const struct run_analysis *run, u64 time_ns)
{
	if (run->origin_ns == MP_MISSING || time_ns == MP_MISSING)
		return NAN;
	return (double)(s64)(time_ns - run->origin_ns) / NS_PER_SEC;
}

static inline double window_duration_ms(const struct run_window *window)
{
	if (window->start_ns == MP_MISSING || window->end_ns == MP_MISSING)
		return NAN;
	return (double)(s64)(window->end_ns - window->start_ns) / NS_PER_MS;
}

/* Without this limit, a few lines of input could give gigabytes of rows that say 0. */
static inline bool tables_omit_idle(const struct run_analysis *run)
{
	return run->nr_idle > MAX(run->windows.nr / 2, MAX_IDLE_ROWS);
}

static inline u64 metric_bit(enum metric metric)
{
	return UINT64_C(1) << metric;
}

/* The main metrics get findings by default. The others, such as anon_faults, are mostly parts. */
bool metric_is_main(enum metric metric);

/* Whether --metric names the metric. */
static inline bool is_named(const struct analysis *analysis, enum metric metric)
{
	return analysis->options.named_bits & metric_bit(metric);
}

/* The shares of entities: processes or, in a run by thread, threads. */

/* Replaces @sums with a row for each entity: the sum of its rows, or for a level their peak. */
int entities_sum(row_vec *sums, const struct run_row *rows, size_t nr);

/* The entity's row in the result of entities_sum(). NULL for a process in a run by thread. */
const struct run_row *entities_find(const row_vec *sums, const struct share *share);

/* Appends the entities that have the metric, most first. A level is a whole process's. */
int shares_rank(share_vec *shares, const row_vec *sums, enum metric metric);

/* Ranks the entities of one window. For a level, only the rows that run_window_value() counts. */
int window_shares(share_vec *shares, const struct run_window *window, enum metric metric);

int share_compare_entities(const struct share *a, const struct share *b);

/* Hot windows: the windows in which a metric is unusually high for its run. */

/* Fills in run->series[metric], if the run measured it. */
int series_make(struct run_analysis *run, enum metric metric,
		const struct analysis_options *options);

/* Fills in only the values and the moments of that series, unless it has them already. */
int series_read(struct run_analysis *run, enum metric metric);

/* The fewest windows among which one can reach a z-score of @threshold. */
size_t zscore_min_windows(double threshold);

/* Gathers the hot windows of all the runs' series. */
int hot_gather(struct metric_analysis *found, const struct analysis *analysis);

/* Sorts hot windows by run, and then by time. */
int hot_compare_places(const void *a, const void *b);

/* How many of a hot window's first shares the tables across runs have. */
size_t hot_nr_attributed(const struct hot_window *hot, const struct analysis_options *options);

/* How metrics move together: correlation, lag and joint spikes. */

/* Fills in the run's paired metrics, spikes and relations. */
int relations_find(struct run_analysis *run, const struct analysis_options *options);

/* The r of two paired metrics at @lag. @support, if given, gets the number of windows used. */
double relation_at_lag(const struct relation *pair, int lag, size_t *support);

/* The largest lag that may be the peak. Over the few points beyond it, chance would beat any. */
int lag_reach(const struct run_analysis *run, const struct analysis_options *options);

/* Whether two paired metrics count some of the same events, and so correlate by definition. */
bool metrics_overlap(enum metric a, enum metric b);

/* Fills in analysis->relations and the pairs. */
int relations_summarize(struct analysis *analysis);

/* The results in a few plain lines. */

/* Fills in analysis->findings, once analysis->blame is complete. */
int findings_make(struct analysis *analysis);

/* The line of a finding that names the process. It is empty if there is none to name. */
void finding_put_entity(struct buf *out, const struct run_window *window, enum metric metric);

/* Fills in analysis->notes, and prints them. */
void caveats_make(struct analysis *analysis);

#endif
