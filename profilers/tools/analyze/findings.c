// SPDX-License-Identifier: GPL-2.0-only
#include "core/lib/base/format.h"
#include "core/lib/output/units.h"
#include "core/lib/symbols/own_frame.h"
#include "profilers/tools/analyze/analysis.h"
#include "profilers/tools/analyze/blame.h"
#include "profilers/tools/analyze/blame_event.h"
#include "profilers/tools/analyze/report_shared.h"

/* Even steady noise has hot windows. To be worth a line, one must be this many times the usual. */
#define NOTABLE_RATIO 1.5
#define NOTABLE_R 0.7

/* Loading a program causes a burst, so the first window must be this much higher to be reported. */
#define START_FACTOR 10

enum {
	MAX_TOLD = 5,
	MAX_OTHER_WINDOWS = 5,
	MAX_RELATIONS = 3,
};

/* One window of one metric. */
struct moment {
	const struct run_analysis *run;
	enum metric metric;
	size_t index;
};

struct teller {
	struct analysis *analysis;
	struct buf line;
	struct moment told[NR_METRICS];
	size_t nr_told;
	bool blames_libc; /* for faults */
	int err;
};

static const struct series *series_of(struct moment moment)
{
	return &moment.run->series[moment.metric];
}

static const struct run_window *window_of(struct moment moment)
{
	return &moment.run->windows.items[moment.index];
}

static double value_of(struct moment moment)
{
	return series_of(moment)->values[moment.index];
}

static bool is_hot(struct moment moment)
{
	return series_of(moment)->points[moment.index].is_hot;
}

static struct moment moment_of(const struct hot_window *hot)
{
	return (struct moment){ hot->run, hot->metric, hot->window - hot->run->windows.items };
}

static double least_notable(enum metric metric)
{
	if (metric_is_bytes(metric))
		return 4 << 20;
	return metric == METRIC_MAJOR_FAULTS ? 10 : 200;
}

static bool is_start(struct moment moment)
{
	return !window_of(moment)->id && *moment.run->run->target_program;
}

static bool stands_out(struct moment moment, double factor)
{
	double value = value_of(moment), usual = series_of(moment)->usual;

	return value >= NOTABLE_RATIO * usual &&
	       value - usual >= factor * least_notable(moment.metric);
}

static bool is_notable(struct moment moment)
{
	return stands_out(moment, is_start(moment) ? START_FACTOR : 1);
}

/* The best of the hot windows that are notable, or else the highest window of all. */
static struct moment choose_moment(const struct analysis *analysis,
				   const struct metric_analysis *found)
{
	struct moment best = {};

	vec_for_each(hot, &found->hot) {
		if (!metric_is_level(found->metric) && is_notable(moment_of(hot)))
			return moment_of(hot);
	}
	vec_for_each(run, &analysis->runs) {
		struct moment peak = { run, found->metric, run->series[found->metric].peak };

		if (series_of(peak)->points && (!best.run || value_of(peak) > value_of(best)))
			best = peak;
	}
	return best;
}

static void end_line(struct teller *teller)
{
	if (teller->line.failed)
		teller->err = -ENOMEM;
	if (!teller->err && teller->line.size)
		teller->err =
			strings_addf(&teller->analysis->findings, "%s", buf_string(&teller->line));
	teller->line.size = 0;
}

static void put_amount(struct buf *out, struct moment moment, double amount)
{
	if (moment.run->run->estimated & metric_bit(moment.metric))
		buf_putc(out, '~');
	metric_put_amount(out, moment.metric, round(amount));
}

static void put_window(struct teller *teller, struct moment moment)
{
	const struct run_window *window = window_of(moment);
	double start = run_seconds_at(moment.run, window->start_ns);
	double end = run_seconds_at(moment.run, window->end_ns);
	int places = end - start > 0.095 ? 1 : end - start > 0.0095 ? 2 : 3;

	buf_printf(&teller->line, " in window %" PRIu64, window->id);
	if (teller->analysis->runs.nr > 1)
		buf_printf(&teller->line, " of %s", moment.run->run->label);
	if (fabs(remainder(moment.run->run->window_sec, 0.1)) > 1e-6)
		places = MAX(places, 2);
	if (!isnan(start + end))
		buf_printf(&teller->line, " (%.*f to %.*f s)", places, start, places, end);
}

static void put_against_usual(struct buf *out, struct moment moment)
{
	double usual = series_of(moment)->usual, ratio = value_of(moment) / usual;

	if (usual < 1) {
		buf_puts(out, ", while the run's median is 0");
		return;
	}
	buf_printf(out, ", %.*f times the run's median of ", ratio < 9.95, ratio);
	put_amount(out, moment, usual);
}

static void tell_entity(struct teller *teller, struct moment moment)
{
	finding_put_entity(&teller->line, window_of(moment), moment.metric);
	end_line(teller);
}

/* It does not help the user to learn that the function mmap() makes the mmap system calls. */
static bool blames_the_wrapper(const struct blame_ranking *ranking)
{
	const struct culprit *top = ranking->functions.items;
	const char *call = metric_system_call(ranking->metric);

	return call && (is_c_library(top->module) || strstr(top->function, call));
}

static void tell_code(struct teller *teller, struct moment moment)
{
	const struct blame_ranking *ranking =
		blame_get(teller->analysis->blame, moment.run->run, moment.metric,
			  is_hot(moment) ? window_of(moment)->id : BLAME_WHOLE_RUN);
	bool is_in_libc = ranking && is_c_library(ranking->functions.items->module);

	if (!ranking || (blames_the_wrapper(ranking) && !is_named(teller->analysis, moment.metric)))
		return;
	teller->blames_libc |= is_in_libc && metric_has_fault_events(moment.metric);
	buf_printf(&teller->line, "  %s%s%.0f%% in ", is_hot(moment) ? "" : "over the whole run, ",
		   ranking->is_estimate ? "~" : "", 100 * ranking->functions.items->share);
	culprit_describe(&teller->line, ranking->functions.items);
	end_line(teller);
}

static void tell_other_windows(struct teller *teller, const struct metric_analysis *found,
			       struct moment moment)
{
	size_t nr = 0;

	if (teller->analysis->runs.nr > 1) {
		if (found->hot.nr > 1 && value_of(moment) > series_of(moment)->usual)
			buf_printf(&teller->line, "  %zu hot windows in all, in %zu of %zu runs",
				   found->hot.nr, found->nr_hot_runs, found->nr_runs);
		end_line(teller);
		return;
	}
	vec_for_each(hot, &found->hot) {
		if (hot->window == window_of(moment) || !stands_out(moment_of(hot), 1) ||
		    nr++ >= MAX_OTHER_WINDOWS)
			continue;
		buf_printf(&teller->line, "%s window %" PRIu64 " (",
			   nr > 1 ? "," : "  also hot:", hot->window->id);
		put_amount(&teller->line, moment, (double)hot->value);
		buf_putc(&teller->line, ')');
	}
	if (nr > MAX_OTHER_WINDOWS)
		buf_printf(&teller->line, " and %zu more", nr - MAX_OTHER_WINDOWS);
	end_line(teller);
}

/* A level is read as each window ends, which misses a peak that came and went. */
static void tell_high_water(struct teller *teller, struct moment peak)
{
	u64 highest = 0;

	vec_for_each(entity, &peak.run->entities)
		if (entity->values[METRIC_RSS_PEAK_BYTES] != MP_MISSING)
			highest = MAX(highest, entity->values[METRIC_RSS_PEAK_BYTES]);
	if ((double)highest <
	    fmax(1.1 * value_of(peak), value_of(peak) + least_notable(peak.metric)))
		return;
	buf_puts(&teller->line,
		 "  RSS is read only at the end of each window; one process reached a peak of ");
	put_amount(&teller->line, peak, (double)highest);
	end_line(teller);
}

/* A level climbs and stays, so its steepest rise says more than its hot windows. */
static void tell_level(struct teller *teller, struct moment peak)
{
	const double *values = series_of(peak)->values;
	struct moment steepest = peak;
	double rise = 0;

	for (size_t i = 1; i < peak.run->windows.nr; i++) {
		if (values[i] - values[i - 1] > rise) {
			rise = values[i] - values[i - 1];
			steepest.index = i;
		}
	}
	buf_printf(&teller->line, "%s: peaks at ", metric_name(peak.metric));
	put_amount(&teller->line, peak, value_of(peak));
	put_window(teller, peak);
	if (rise >= least_notable(peak.metric)) {
		buf_puts(&teller->line, "; the largest rise is ");
		put_amount(&teller->line, peak, rise);
		buf_printf(&teller->line, ", in window %" PRIu64, window_of(steepest)->id);
	}
	end_line(teller);
	if (series_of(peak)->entities.nr > 1)
		tell_entity(teller, peak);
	if (peak.metric == METRIC_RSS_BYTES)
		tell_high_water(teller, peak);
}

static void tell_count(struct teller *teller, const struct metric_analysis *found,
		       struct moment moment)
{
	struct buf *line = &teller->line;

	buf_printf(line, "%s: ", metric_name(found->metric));
	if (value_of(moment) > series_of(moment)->usual) {
		buf_puts(line, is_hot(moment) ? "" : "peaks at ");
		put_amount(line, moment, value_of(moment));
		put_window(teller, moment);
		put_against_usual(line, moment);
		buf_puts(line, found->hot.nr ? "" : "; no window is hot");
	} else {
		put_amount(line, moment, value_of(moment));
		if (teller->analysis->runs.nr > 1 || moment.run->windows.nr > 1)
			buf_puts(line, value_of(moment) > 0 ? " in the highest window" :
							      " in every window");
	}
	end_line(teller);
	tell_entity(teller, moment);
	tell_code(teller, moment);
	tell_other_windows(teller, found, moment);
}

static void tell_metric(struct teller *teller, const struct metric_analysis *found,
			struct moment moment)
{
	if (!moment.run) {
		buf_printf(&teller->line, "%s: not measured", metric_name(found->metric));
		end_line(teller);
	} else if (metric_is_level(found->metric)) {
		tell_level(teller, moment);
	} else {
		tell_count(teller, found, moment);
		teller->told[teller->nr_told++] = moment;
	}
}

static bool is_told(const struct teller *teller, struct moment moment)
{
	for (size_t i = 0; i < teller->nr_told; i++) {
		struct moment told = teller->told[i];
		struct moment there = { told.run, told.metric, moment.index };

		if (told.run == moment.run &&
		    (told.index == moment.index || (is_hot(there) && is_notable(there))))
			return true;
	}
	return false;
}

static void hint_at_events(struct teller *teller, struct moment moment)
{
	const struct recorded_run *run = moment.run->run;

	if (run->is_ours && access(TEXTF("%s/" RUN_EVENTS_FILE, run->folder), F_OK) != 0)
		buf_puts(&teller->line,
			 "To see which functions caused this, record with --emit-events.");
	else if (teller->blames_libc)
		buf_puts(
			&teller->line,
			"To see which code calls that C library function, use 'memprof page-faults -g'.");
	end_line(teller);
}

/* Each burst is told once, by the most telling metric that shows it. */
static void tell_bursts(struct teller *teller)
{
	const struct analysis *analysis = teller->analysis;
	const struct metric_analysis *first = NULL;
	auto_buf struct buf others = {};

	vec_for_each(found, &analysis->metrics) {
		struct moment moment = choose_moment(analysis, found);

		if (!moment.run || metric_is_level(found->metric))
			continue;
		first = first ?: found;
		if (!metric_is_telling(found->metric) && metric_is_telling(first->metric))
			break;
		if (!is_notable(moment))
			continue;
		if (teller->nr_told < MAX_TOLD && !is_told(teller, moment)) {
			tell_metric(teller, found, moment);
			continue;
		}
		buf_printf(&others, "%s %s (",
			   others.size ? "," : "Also high:", metric_name(found->metric));
		put_amount(&others, moment, value_of(moment));
		buf_printf(&others, " in window %" PRIu64, window_of(moment)->id);
		if (analysis->runs.nr > 1)
			buf_printf(&others, " of %s", moment.run->run->label);
		buf_putc(&others, ')');
	}
	buf_puts(&teller->line, buf_string(&others));
	end_line(teller);
	if (first && !teller->nr_told) {
		struct moment highest = choose_moment(analysis, first);

		if (highest.run->windows.nr > 2)
			buf_printf(&teller->line, "No window stands out%s.",
				   is_start(highest) ? " after the program's start" : "");
		end_line(teller);
		tell_metric(teller, first, highest);
	}
}

static void tell_levels(struct teller *teller)
{
	vec_for_each(found, &teller->analysis->metrics) {
		if (metric_is_level(found->metric) && metric_is_telling(found->metric)) {
			struct moment peak = choose_moment(teller->analysis, found);

			if (peak.run && value_of(peak) > 0)
				tell_level(teller, peak);
		}
	}
}

static bool matters(const struct analysis *analysis, const struct pair_overview *pair,
		    enum metric metric)
{
	u64 total = run_total(pair->strongest.run->run, metric);

	return is_named(analysis, metric) ||
	       (metric_is_telling(metric) && (double)total >= least_notable(metric));
}

static bool is_worth_telling(const struct analysis *analysis, const struct pair_overview *pair)
{
	if (pair->is_lag_weak || pair->mean_abs_peak_r < NOTABLE_R)
		return false;
	if (analysis->options.nr_named && !is_named(analysis, pair->a) &&
	    !is_named(analysis, pair->b))
		return false;
	if (pair->a == METRIC_MMAP_CALLS && pair->b == METRIC_MMAP_BYTES)
		return false;
	return matters(analysis, pair, pair->a) && matters(analysis, pair, pair->b);
}

static void tell_relations(struct teller *teller)
{
	const struct analysis *analysis = teller->analysis;
	size_t nr = 0;

	vec_for_each(pair, &analysis->distinct_pairs) {
		const char *a = metric_name(pair->a), *b = metric_name(pair->b);
		int lag = pair->dominant_lag;

		if (!is_worth_telling(analysis, pair) || nr++ >= MAX_RELATIONS)
			continue;
		if (lag)
			buf_printf(&teller->line, "%s follows %s with a delay of %d window%s",
				   lag > 0 ? a : b, lag > 0 ? b : a, abs(lag), plural(abs(lag)));
		else
			buf_printf(&teller->line, "%s is %scorrelated with %s", a,
				   pair->mean_r < 0 ? "negatively " : "", b);
		if (pair->nr_runs > 1)
			buf_printf(&teller->line, " (mean |r| = %.2f over %zu runs)",
				   pair->mean_abs_peak_r, pair->nr_runs);
		else
			buf_printf(&teller->line, " (r = %.2f)", pair->strongest.peak_r);
		end_line(teller);
	}
}

static void tell_input(struct teller *teller)
{
	const struct analysis *analysis = teller->analysis;
	const struct run_analysis *first = analysis->runs.items;
	double window_sec = first ? first->run->window_sec : NAN;
	size_t nr_windows = 0;

	vec_for_each(run, &analysis->runs) {
		nr_windows += run->windows.nr;
		if (run->run->window_sec != window_sec)
			window_sec = NAN;
	}
	if (first && analysis->runs.nr == 1)
		buf_printf(&teller->line, "%s: ", first->run->label);
	else
		buf_printf(&teller->line, "%s: %zu runs, ", analysis->options.input,
			   analysis->runs.nr);
	units_put_exact(&teller->line, nr_windows);
	buf_printf(&teller->line, " window%s", plural(nr_windows));
	if (!isnan(window_sec))
		buf_printf(&teller->line, " of %g s", window_sec);
	if (nr_windows && !analysis->metrics.nr)
		buf_puts(&teller->line, ", in which no metric was measured");
	end_line(teller);
}

int findings_make(struct analysis *analysis)
{
	struct teller teller = { analysis };

	tell_input(&teller);
	if (analysis->options.nr_named) {
		vec_for_each(found, &analysis->metrics)
			tell_metric(&teller, found, choose_moment(analysis, found));
	} else {
		tell_bursts(&teller);
		tell_levels(&teller);
	}
	tell_relations(&teller);
	if (teller.nr_told && is_notable(teller.told[0]))
		hint_at_events(&teller, teller.told[0]);
	buf_fini(&teller.line);
	return teller.err;
}
