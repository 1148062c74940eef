// SPDX-License-Identifier: GPL-2.0-only
/* Chooses the results that are worth a line of text, and writes those lines. */
#include "core/lib/base/format.h"
#include "core/lib/output/units.h"
#include "core/lib/symbols/own_frame.h"
#include "profilers/tools/analyze/analysis.h"
#include "profilers/tools/analyze/blame.h"
#include "profilers/tools/analyze/blame_event.h"
#include "profilers/tools/analyze/report_shared.h"

/* Even steady noise has hot windows. To be worth a line, one must be this many times the median. */
#define NOTABLE_RATIO 1.5
#define NOTABLE_R 0.7

/* Loading a program causes a burst, so the first window must be this much higher to be reported. */
#define START_FACTOR 10

enum {
	MAX_REPORTED = 5,
	MAX_OTHER_WINDOWS = 5,
	MAX_RELATIONS = 3,
};

/* The window of one metric that a finding is about. */
struct finding {
	const struct run_analysis *run;
	enum metric metric;
	size_t index;
};

struct findings_writer {
	struct analysis *analysis;
	struct buf line;
	struct finding reported[NR_METRICS];
	size_t nr_reported;
	bool blames_libc; /* for faults */
	int err;
};

static const struct series *series_of(struct finding finding)
{
	return &finding.run->series[finding.metric];
}

static const struct run_window *window_of(struct finding finding)
{
	return &finding.run->windows.items[finding.index];
}

static double value_of(struct finding finding)
{
	return series_of(finding)->values[finding.index];
}

static bool is_hot(struct finding finding)
{
	return series_of(finding)->points[finding.index].is_hot;
}

static struct finding finding_of(const struct hot_window *hot)
{
	return (struct finding){ hot->run, hot->metric, hot->window - hot->run->windows.items };
}

static double least_notable(enum metric metric)
{
	if (metric_is_bytes(metric))
		return 4 << 20;
	return metric == METRIC_MAJOR_FAULTS ? 10 : 200;
}

static bool is_start(struct finding finding)
{
	return !window_of(finding)->id && *finding.run->run->target_program;
}

static bool stands_out(struct finding finding, double factor)
{
	double value = value_of(finding), median = series_of(finding)->median;

	return value >= NOTABLE_RATIO * median &&
	       value - median >= factor * least_notable(finding.metric);
}

static bool is_notable(struct finding finding)
{
	return stands_out(finding, is_start(finding) ? START_FACTOR : 1);
}

/* The best of the hot windows that are notable, or else the highest window of all. */
static struct finding choose_finding(const struct analysis *analysis,
				     const struct metric_analysis *found)
{
	struct finding best = {};

	vec_for_each(hot, &found->hot) {
		if (!metric_is_level(found->metric) && is_notable(finding_of(hot)))
			return finding_of(hot);
	}
	vec_for_each(run, &analysis->runs) {
		struct finding peak = { run, found->metric, run->series[found->metric].peak };

		if (series_of(peak)->points && (!best.run || value_of(peak) > value_of(best)))
			best = peak;
	}
	return best;
}

static void end_line(struct findings_writer *writer)
{
	if (writer->line.failed)
		writer->err = -ENOMEM;
	if (!writer->err && writer->line.size)
		writer->err =
			strings_addf(&writer->analysis->findings, "%s", buf_string(&writer->line));
	writer->line.size = 0;
}

static void put_amount(struct buf *out, struct finding finding, double amount)
{
	if (finding.run->run->estimated & metric_bit(finding.metric))
		buf_putc(out, '~');
	metric_put_amount(out, finding.metric, round(amount));
}

static void put_window(struct findings_writer *writer, struct finding finding)
{
	const struct run_window *window = window_of(finding);
	double start = run_seconds_at(finding.run, window->start_ns);
	double end = run_seconds_at(finding.run, window->end_ns);
	int places = end - start > 0.095 ? 1 : end - start > 0.0095 ? 2 : 3;

	buf_printf(&writer->line, " in window %" PRIu64, window->id);
	if (writer->analysis->runs.nr > 1)
		buf_printf(&writer->line, " of %s", finding.run->run->label);
	if (fabs(remainder(finding.run->run->window_sec, 0.1)) > 1e-6)
		places = MAX(places, 2);
	if (!isnan(start + end))
		buf_printf(&writer->line, " (%.*f to %.*f s)", places, start, places, end);
}

static void put_ratio_to_median(struct buf *out, struct finding finding)
{
	double median = series_of(finding)->median, ratio = value_of(finding) / median;

	if (median < 1) {
		buf_puts(out, ", while the run's median is 0");
		return;
	}
	buf_printf(out, ", %.*f times the run's median of ", ratio < 9.95, ratio);
	put_amount(out, finding, median);
}

static void describe_entity(struct findings_writer *writer, struct finding finding)
{
	finding_put_entity(&writer->line, window_of(finding), finding.metric);
	end_line(writer);
}

/* It does not help the user to learn that the function mmap() makes the mmap system calls. */
static bool blames_the_wrapper(const struct blame_ranking *ranking)
{
	const struct culprit *top = ranking->functions.items;
	const char *call = metric_system_call(ranking->metric);

	return call && (is_c_library(top->module) || strstr(top->function, call));
}

static void describe_code(struct findings_writer *writer, struct finding finding)
{
	const struct blame_ranking *ranking =
		blame_get(writer->analysis->blame, finding.run->run, finding.metric,
			  is_hot(finding) ? window_of(finding)->id : BLAME_WHOLE_RUN);
	bool is_in_libc = ranking && is_c_library(ranking->functions.items->module);

	if (!ranking ||
	    (blames_the_wrapper(ranking) && !is_named(writer->analysis, finding.metric)))
		return;
	writer->blames_libc |= is_in_libc && metric_has_fault_events(finding.metric);
	buf_printf(&writer->line, "  %s%s%.0f%% in ", is_hot(finding) ? "" : "over the whole run, ",
		   ranking->is_estimate ? "~" : "", 100 * ranking->functions.items->share);
	culprit_describe(&writer->line, ranking->functions.items);
	end_line(writer);
}

static void describe_other_windows(struct findings_writer *writer,
				   const struct metric_analysis *found, struct finding finding)
{
	size_t nr = 0;

	if (writer->analysis->runs.nr > 1) {
		if (found->hot.nr > 1 && value_of(finding) > series_of(finding)->median)
			buf_printf(&writer->line, "  %zu hot windows in all, in %zu of %zu runs",
				   found->hot.nr, found->nr_hot_runs, found->nr_runs);
		end_line(writer);
		return;
	}
	vec_for_each(hot, &found->hot) {
		if (hot->window == window_of(finding) || !stands_out(finding_of(hot), 1) ||
		    nr++ >= MAX_OTHER_WINDOWS)
			continue;
		buf_printf(&writer->line, "%s window %" PRIu64 " (",
			   nr > 1 ? "," : "  also hot:", hot->window->id);
		put_amount(&writer->line, finding, (double)hot->value);
		buf_putc(&writer->line, ')');
	}
	if (nr > MAX_OTHER_WINDOWS)
		buf_printf(&writer->line, " and %zu more", nr - MAX_OTHER_WINDOWS);
	end_line(writer);
}

/* A level is read as each window ends, which misses a peak that came and went. */
static void describe_high_water(struct findings_writer *writer, struct finding peak)
{
	u64 highest = 0;

	vec_for_each(entity, &peak.run->entities)
		if (entity->values[METRIC_RSS_PEAK_BYTES] != MP_MISSING)
			highest = MAX(highest, entity->values[METRIC_RSS_PEAK_BYTES]);
	if ((double)highest <
	    fmax(1.1 * value_of(peak), value_of(peak) + least_notable(peak.metric)))
		return;
	buf_puts(&writer->line,
		 "  RSS is read only at the end of each window; one process reached a peak of ");
	put_amount(&writer->line, peak, (double)highest);
	end_line(writer);
}

/* A level climbs and stays, so its steepest rise says more than its hot windows. */
static void describe_level(struct findings_writer *writer, struct finding peak)
{
	const double *values = series_of(peak)->values;
	struct finding steepest = peak;
	double rise = 0;

	for (size_t i = 1; i < peak.run->windows.nr; i++) {
		if (values[i] - values[i - 1] > rise) {
			rise = values[i] - values[i - 1];
			steepest.index = i;
		}
	}
	buf_printf(&writer->line, "%s: peaks at ", metric_name(peak.metric));
	put_amount(&writer->line, peak, value_of(peak));
	put_window(writer, peak);
	if (rise >= least_notable(peak.metric)) {
		buf_puts(&writer->line, "; the largest rise is ");
		put_amount(&writer->line, peak, rise);
		buf_printf(&writer->line, ", in window %" PRIu64, window_of(steepest)->id);
	}
	end_line(writer);
	if (series_of(peak)->entities.nr > 1)
		describe_entity(writer, peak);
	if (peak.metric == METRIC_RSS_BYTES)
		describe_high_water(writer, peak);
}

static void describe_count(struct findings_writer *writer, const struct metric_analysis *found,
			   struct finding finding)
{
	struct buf *line = &writer->line;

	buf_printf(line, "%s: ", metric_name(found->metric));
	if (value_of(finding) > series_of(finding)->median) {
		buf_puts(line, is_hot(finding) ? "" : "peaks at ");
		put_amount(line, finding, value_of(finding));
		put_window(writer, finding);
		put_ratio_to_median(line, finding);
		buf_puts(line, found->hot.nr ? "" : "; no window is hot");
	} else {
		put_amount(line, finding, value_of(finding));
		if (writer->analysis->runs.nr > 1 || finding.run->windows.nr > 1)
			buf_puts(line, value_of(finding) > 0 ? " in the highest window" :
							       " in every window");
	}
	end_line(writer);
	describe_entity(writer, finding);
	describe_code(writer, finding);
	describe_other_windows(writer, found, finding);
}

static void describe_metric(struct findings_writer *writer, const struct metric_analysis *found,
			    struct finding finding)
{
	if (!finding.run) {
		buf_printf(&writer->line, "%s: not measured", metric_name(found->metric));
		end_line(writer);
	} else if (metric_is_level(found->metric)) {
		describe_level(writer, finding);
	} else {
		describe_count(writer, found, finding);
		writer->reported[writer->nr_reported++] = finding;
	}
}

static bool is_reported(const struct findings_writer *writer, struct finding finding)
{
	for (size_t i = 0; i < writer->nr_reported; i++) {
		struct finding reported = writer->reported[i];
		struct finding there = { reported.run, reported.metric, finding.index };

		if (reported.run == finding.run &&
		    (reported.index == finding.index || (is_hot(there) && is_notable(there))))
			return true;
	}
	return false;
}

static void hint_at_events(struct findings_writer *writer, struct finding finding)
{
	const struct recorded_run *run = finding.run->run;

	if (run->is_ours && access(TEXTF("%s/" RUN_EVENTS_FILE, run->folder), F_OK) != 0)
		buf_puts(&writer->line,
			 "To see which functions caused this, record with --emit-events.");
	else if (writer->blames_libc)
		buf_puts(
			&writer->line,
			"To see which code calls that C library function, use 'memprof page-faults -g'.");
	end_line(writer);
}

/* Each burst is reported once, by the first main metric that shows it. */
static void describe_bursts(struct findings_writer *writer)
{
	const struct analysis *analysis = writer->analysis;
	const struct metric_analysis *first = NULL;
	auto_buf struct buf others = {};

	vec_for_each(found, &analysis->metrics) {
		struct finding finding = choose_finding(analysis, found);

		if (!finding.run || metric_is_level(found->metric))
			continue;
		first = first ?: found;
		if (!metric_is_main(found->metric) && metric_is_main(first->metric))
			break;
		if (!is_notable(finding))
			continue;
		if (writer->nr_reported < MAX_REPORTED && !is_reported(writer, finding)) {
			describe_metric(writer, found, finding);
			continue;
		}
		buf_printf(&others, "%s %s (",
			   others.size ? "," : "Also high:", metric_name(found->metric));
		put_amount(&others, finding, value_of(finding));
		buf_printf(&others, " in window %" PRIu64, window_of(finding)->id);
		if (analysis->runs.nr > 1)
			buf_printf(&others, " of %s", finding.run->run->label);
		buf_putc(&others, ')');
	}
	buf_puts(&writer->line, buf_string(&others));
	end_line(writer);
	if (first && !writer->nr_reported) {
		struct finding highest = choose_finding(analysis, first);

		if (highest.run->windows.nr > 2)
			buf_printf(&writer->line, "No window stands out%s.",
				   is_start(highest) ? " after the program's start" : "");
		end_line(writer);
		describe_metric(writer, first, highest);
	}
}

static void describe_levels(struct findings_writer *writer)
{
	vec_for_each(found, &writer->analysis->metrics) {
		if (metric_is_level(found->metric) && metric_is_main(found->metric)) {
			struct finding peak = choose_finding(writer->analysis, found);

			if (peak.run && value_of(peak) > 0)
				describe_level(writer, peak);
		}
	}
}

static bool matters(const struct analysis *analysis, const struct pair_overview *pair,
		    enum metric metric)
{
	u64 total = run_total(pair->strongest.run->run, metric);

	return is_named(analysis, metric) ||
	       (metric_is_main(metric) && (double)total >= least_notable(metric));
}

static bool is_worth_reporting(const struct analysis *analysis, const struct pair_overview *pair)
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

static void describe_relations(struct findings_writer *writer)
{
	const struct analysis *analysis = writer->analysis;
	size_t nr = 0;

	vec_for_each(pair, &analysis->distinct_pairs) {
		const char *a = metric_name(pair->a), *b = metric_name(pair->b);
		int lag = pair->dominant_lag;

		if (!is_worth_reporting(analysis, pair) || nr++ >= MAX_RELATIONS)
			continue;
		if (lag)
			buf_printf(&writer->line, "%s follows %s with a delay of %d window%s",
				   lag > 0 ? a : b, lag > 0 ? b : a, abs(lag), plural(abs(lag)));
		else
			buf_printf(&writer->line, "%s is %scorrelated with %s", a,
				   pair->mean_r < 0 ? "negatively " : "", b);
		if (pair->nr_runs > 1)
			buf_printf(&writer->line, " (mean |r| = %.2f over %zu runs)",
				   pair->mean_abs_peak_r, pair->nr_runs);
		else
			buf_printf(&writer->line, " (r = %.2f)", pair->strongest.peak_r);
		end_line(writer);
	}
}

static void describe_input(struct findings_writer *writer)
{
	const struct analysis *analysis = writer->analysis;
	const struct run_analysis *first = analysis->runs.items;
	double window_sec = first ? first->run->window_sec : NAN;
	size_t nr_windows = 0;

	vec_for_each(run, &analysis->runs) {
		nr_windows += run->windows.nr;
		if (run->run->window_sec != window_sec)
			window_sec = NAN;
	}
	if (first && analysis->runs.nr == 1)
		buf_printf(&writer->line, "%s: ", first->run->label);
	else
		buf_printf(&writer->line, "%s: %zu runs, ", analysis->options.input,
			   analysis->runs.nr);
	units_put_exact(&writer->line, nr_windows);
	buf_printf(&writer->line, " window%s", plural(nr_windows));
	if (!isnan(window_sec))
		buf_printf(&writer->line, " of %g s", window_sec);
	if (nr_windows && !analysis->metrics.nr)
		buf_puts(&writer->line, ", in which no metric was measured");
	end_line(writer);
}

int findings_make(struct analysis *analysis)
{
	struct findings_writer writer = { analysis };

	describe_input(&writer);
	if (analysis->options.nr_named) {
		vec_for_each(found, &analysis->metrics)
			describe_metric(&writer, found, choose_finding(analysis, found));
	} else {
		describe_bursts(&writer);
		describe_levels(&writer);
	}
	describe_relations(&writer);
	if (writer.nr_reported && is_notable(writer.reported[0]))
		hint_at_events(&writer, writer.reported[0]);
	buf_fini(&writer.line);
	return writer.err;
}
