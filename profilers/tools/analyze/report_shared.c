// SPDX-License-Identifier: GPL-2.0-only
#include "core/lib/output/units.h"
#include "profilers/tools/analyze/report_shared.h"

MP_PRINTF(1, 2) static struct phrase phrase(const char *format, ...)
{
	struct phrase result;
	va_list args;

	va_start(args, format);
	vsnprintf(result.text, sizeof(result.text), format, args);
	va_end(args);
	return result;
}

struct phrase hot_rule(const struct analysis_options *options)
{
	static const char *const rules[] = {
		[HOT_ZSCORE] = "z-score ≥ %g",
		[HOT_IQR] = "above Q3 + %g × IQR",
		[HOT_TOP_PCT] = "top %g%%",
	};

	return phrase(rules[options->method], options->threshold);
}

const char *score_caption(enum hot_method method)
{
	return (const char *[]){ "z-score", "IQRs above Q3", "percentile rank" }[method];
}

struct phrase percent_text(double fraction)
{
	return fraction > 0 && fraction < 0.0005 ? phrase("<0.1%%") :
						   phrase("%.1f%%", 100 * fraction);
}

struct phrase task_ids(const struct share *share)
{
	if (share->pid == MP_MISSING)
		return phrase("no pid");
	if (share->tid == MP_MISSING)
		return phrase("pid %" PRIu64, share->pid);
	return phrase("pid %" PRIu64 ", tid %" PRIu64, share->pid, share->tid);
}

void metric_put_amount(struct buf *out, enum metric metric, double amount)
{
	u64 whole = (u64)round(fmin(fabs(amount), 0x1p63));

	buf_puts(out, amount < 0 ? "-" : "");
	if (metric_is_bytes(metric)) {
		units_put_bytes(out, whole);
		buf_puts(out, whole >= 1000 ? "iB" : "");
	} else if (whole < 100) {
		buf_printf(out, "%.3g", fabs(amount));
	} else {
		units_put_exact(out, whole);
	}
}

void table_add_amount(struct table *table, enum metric metric, double amount, const char *suffix)
{
	auto_buf struct buf text = {};

	if (!isnan(amount)) {
		metric_put_amount(&text, metric, amount);
		buf_puts(&text, suffix);
	}
	table->failed |= text.failed;
	table_add(table, cell_amount(text.size ? buf_string(&text) : NULL));
}

void put_metric_names(struct buf *out, u64 metrics)
{
	for (enum metric metric = 0, nr = 0; metric < NR_METRICS; metric++)
		if (metrics & metric_bit(metric))
			buf_printf(out, "%s%s", nr++ ? ", " : "", metric_name(metric));
}

u64 estimated_metrics(const struct analysis *analysis)
{
	u64 metrics = 0;

	vec_for_each(run, &analysis->runs)
		metrics |= run->run->estimated;
	return metrics;
}

const char *estimate_mark(u64 estimated, enum metric metric)
{
	return estimated & metric_bit(metric) ? " (estimated)" : "";
}

struct phrase marked_name(const struct analysis *analysis, enum metric metric)
{
	return phrase("%s%s", metric_name(metric),
		      estimate_mark(estimated_metrics(analysis), metric));
}

bool is_featured(const struct analysis *analysis, enum metric metric)
{
	const struct analysis_options *options = &analysis->options;

	if (options->all_metrics || metric_is_main(metric) || is_named(analysis, metric))
		return true;
	/* The main metrics come first. If none was measured, all the others are featured. */
	return !options->nr_named && !metric_is_main(analysis->metrics.items->metric);
}

u64 redundant_metrics(const struct analysis *analysis)
{
	u64 metrics = 0;

	vec_for_each(pair, &analysis->pairs) {
		bool shows_a = is_featured(analysis, pair->a);

		if (metrics_overlap(pair->a, pair->b) && shows_a != is_featured(analysis, pair->b))
			metrics |= metric_bit(shows_a ? pair->b : pair->a);
	}
	return metrics;
}

static int interest(const struct pair_overview *pair)
{
	return pair->is_lag_weak ? 0 : 1 + (metric_is_main(pair->a) && metric_is_main(pair->b));
}

static int by_interest(const void *a, const void *b)
{
	const struct pair_overview *x = a, *y = b;

	return interest(y) - interest(x) ?: COMPARE(y->mean_abs_peak_r, x->mean_abs_peak_r);
}

struct pair_overview *pairs_by_interest(const struct analysis *analysis)
{
	return vec_sorted(&analysis->distinct_pairs, by_interest);
}

const struct run_analysis *example_run(const struct analysis *analysis,
				       const struct metric_analysis *metric)
{
	if (!is_featured(analysis, metric->metric))
		return NULL;
	if (metric->hot.nr)
		return metric->hot.items[0].run;
	if (!is_across_runs(analysis) && analysis->runs.items[0].series[metric->metric].total &&
	    analysis->runs.items[0].series[metric->metric].points)
		return analysis->runs.items;
	return NULL;
}
