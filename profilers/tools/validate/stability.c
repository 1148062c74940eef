// SPDX-License-Identifier: GPL-2.0-only
/* Whether the same subject gives the same counts, run after run. */
#include "core/lib/base/format.h"
#include "profilers/tools/validate/check.h"

static const struct limits limits = {
	.target = 10,
	.acceptable = 15,
	.advice = { [VERDICT_PASS] = "stable: one run can be compared with another",
		    [VERDICT_CAUTION] = "report the value together with its variation",
		    [VERDICT_FAIL] = "unstable: use only for trends and rankings" },
};

static const enum metric metrics[] = {
	METRIC_CYCLES,	    METRIC_INSTRUCTIONS,   METRIC_LLC_LOAD_MISSES, METRIC_LLC_STORE_MISSES,
	METRIC_LLC_MISSES,  METRIC_DTLB_MISSES,	   METRIC_MINOR_FAULTS,	   METRIC_MAJOR_FAULTS,
	METRIC_ANON_FAULTS, METRIC_FILE_FAULTS,	   METRIC_WRITE_FAULTS,	   METRIC_MMAP_CALLS,
	METRIC_MMAP_BYTES,  METRIC_RSS_PEAK_BYTES,
};

struct steadiness {
	struct moments totals, rates;
	struct interval variation;
	enum verdict verdict;
	bool is_rate; /* runs that were cut at a time are compared by their counts per second */
};

static const char *recommendation(const struct steadiness *found)
{
	if (found->verdict != VERDICT_UNMEASURED)
		return verdict_advice(found->variation, limits);
	return found->totals.nr < 3    ? "cannot be measured here" :
	       found->totals.most == 0 ? "always 0, so its stability is unknown" :
					 "too few events to judge";
}

static struct steadiness judge(const struct check *check, const struct trial *trials,
			       enum metric metric)
{
	double totals[MAX_ROUNDS], rates[MAX_ROUNDS];
	struct steadiness found;

	for (size_t i = 0; i < check->rounds; i++) {
		totals[i] = trials[i].totals[metric];
		rates[i] = metric_is_level(metric) ? NAN : totals[i] / trials[i].seconds;
	}
	found.totals = series_moments(totals, check->rounds);
	found.rates = series_moments(rates, check->rounds);
	found.is_rate = check->subject.duration_ns && !metric_is_level(metric);
	found.variation = variation_interval(found.is_rate ? &found.rates : &found.totals);
	found.verdict = verdict_of(found.variation, limits);
	if (found.verdict != VERDICT_PASS && found.totals.most < FEW_EVENTS)
		found.verdict = VERDICT_UNMEASURED;
	return found;
}

static void add_row(struct table *table, enum metric metric, const struct steadiness *found)
{
	table_add(table, cell_text(metric_name(metric)), cell_count(found->totals.nr),
		  cell_rounded(found->rates.mean, 4), cell_rounded(found->rates.deviation, 4),
		  cell_rounded(found->variation.estimate, 2), cell_real(limits.target),
		  cell_real(limits.acceptable), cell_text(verdict_name(found->verdict)),
		  cell_text(recommendation(found)), cell_rounded(found->variation.low, 2),
		  cell_rounded(found->variation.high, 2),
		  cell_text(found->is_rate ? "rate" : "total"), cell_rounded(found->totals.mean, 4),
		  cell_rounded(found->totals.deviation, 4));
}

/* Recommends the number of runs whose mean varies by no more than the target. */
static int recommend(struct check *check, enum metric metric, struct interval variation)
{
	static const char rule[] = "coefficient of variation: target 10%, acceptable 15%";
	double runs = ceil(pow(variation.estimate / limits.target, 2));
	const char *configuration =
		check->verdict == VERDICT_PASS ?
			"one run is enough to compare counts" :
			TEXTF("take the mean of %.0f runs or more", fmax(runs, 3));

	if (check->verdict == VERDICT_UNMEASURED)
		return report_recommend(check, "stability", rule, NULL,
					"No metric could be judged.");
	return report_recommend(check, "stability", rule, configuration,
				"Over %zu runs, %s varied the most, by %.1f%%.", check->rounds,
				metric_name(metric), variation.estimate);
}

static int summarize(struct check *check, const struct trial *trials)
{
	static const struct section section = {
		"stability_summary", "Stability",
		"metric,mean_total,mean_rate_per_sec,cv_pct,cv_low_pct,cv_high_pct,verdict,recommendation"
	};
	struct interval widest = UNKNOWN_INTERVAL;
	size_t nr_judged = 0, nr_stable = 0;
	auto_table struct table table = {};
	bool has_counts = false;
	enum metric worst = 0;
	int err;

	table_add_columns(&table,
			  "metric,runs,mean_rate_per_sec,std_rate_per_sec,cv_pct,target_cv_pct,"
			  "acceptable_cv_pct,verdict,recommendation,cv_low_pct,cv_high_pct,"
			  "cv_of,mean_total,std_total");
	array_for_each(metric, metrics) {
		struct steadiness found = judge(check, trials, *metric);

		add_row(&table, *metric, &found);
		if (found.verdict == VERDICT_UNMEASURED)
			continue;
		if (!nr_judged++ || found.variation.estimate > widest.estimate) {
			widest = found.variation;
			worst = *metric;
		}
		nr_stable += found.verdict == VERDICT_PASS;
		has_counts |= !metric_is_level(*metric);
		check->verdict = MAX(check->verdict, found.verdict);
	}
	/* The steady RSS of a process that sleeps is no pass. */
	if (!has_counts && check->verdict == VERDICT_PASS)
		check->verdict = VERDICT_UNMEASURED;
	if (check->verdict != VERDICT_UNMEASURED)
		buf_printf(
			&check->finding,
			"%zu of %zu metrics vary by less than %g%%, and %zu more cannot be judged; %s varies most, by %.1f%%",
			nr_stable, nr_judged, limits.target, ARRAY_SIZE(metrics) - nr_judged,
			metric_name(worst), widest.estimate);
	else
		buf_puts(&check->finding, NOTHING_TO_JUDGE);
	err = report_save_section(
		check, &section, &table,
		"The table shows the coefficient of variation (CV) of the %s of %zu runs.\n"
		"A metric is stable if its CV is below %g%%. Up to %g%% is acceptable.",
		check->subject.duration_ns ? "rates" : "totals", check->rounds, limits.target,
		limits.acceptable);
	return err ?: recommend(check, worst, widest);
}

static int run(const struct check *check, struct trial *trial, size_t number)
{
	const char *folder = TEXTF("%s/stability/run_%03zu", check->folder, number);
	int err = trial_run(trial, &check->subject, NULL, folder);

	if (!err)
		trial_note_loss(trial, folder);
	return err;
}

int check_stability(struct check *check)
{
	auto_free struct trial *trials = calloc(check->rounds, sizeof(*trials));
	int err = trials ? 0 : -ENOMEM;

	/* The first run of a program fills the page cache, and is replaced. */
	if (!err && check->subject.program && !check->is_built_in)
		err = run(check, trials, 1);
	for (size_t i = 0; !err && i < check->rounds; i++)
		err = run(check, &trials[i], i + 1);
	if (!err)
		trial_remove_later(TEXTF("%s/stability", check->folder), check->rounds);
	return err ?: summarize(check, trials);
}
