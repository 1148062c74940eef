// SPDX-License-Identifier: GPL-2.0-only
/* --fail-above fails for a rise beyond both the limit and the noise, and for missing data. */

#include "core/lib/base/format.h"
#include "core/lib/stats/gate.h"
#include "profilers/tools/analyze/compare.h"

#define FALSE_ALARMS 0.025
#define BYTES_PER_PAGE 4096
/* The kernel's counters of resident pages are no more exact than this. */
#define RSS_TOLERANCE_BYTES (1 << 20)

static bool lacks_final_peak(const struct recorded_run *run)
{
	vec_for_each(row, &run->rows) {
		if (row->has_exited && row->values[METRIC_RSS_PEAK_BYTES] == MP_MISSING)
			return !run->has_asked_for_peak;
	}
	return false;
}

const char *comparison_find_gap(const struct recorded_run *run, enum metric metric)
{
	if (run->is_ours && !run->has_ended)
		return "a run did not end normally; record that run again, or remove it";
	if (!metric_is_level(metric) && run->lost && run->lost != MP_MISSING)
		return "a run lost records; record it again with a larger -m, or as root";
	if (metric == METRIC_RSS_PEAK_BYTES && lacks_final_peak(run))
		return "a process exited before its last peak was read; record it again with '-- PROGRAM', or as root";
	return NULL;
}

static double excess_of(const struct comparison *comparison, const struct change *change)
{
	return change->difference.estimate -
	       change->old.mean * comparison->options->fail_above / 100;
}

/* Single runs have no spread, but any count of random events varies by its square root. */
static double change_counting_noise(const struct change *change)
{
	double unit = metric_is_bytes(change->metric) ? BYTES_PER_PAGE : 1;

	return 2 * sqrt(unit * (change->old.mean / change->seconds[0] +
				change->new.mean / change->seconds[1]));
}

bool change_stands_out(const struct change *change)
{
	return fabs(change->percent.estimate) >= 1 &&
	       fabs(change->difference.estimate) > change_counting_noise(change);
}

/* The chance of a false alarm is shared out among the @nr_noisy changes that could raise one. */
static bool is_beyond_noise(const struct comparison *comparison, const struct change *change,
			    size_t nr_noisy)
{
	size_t fewer = MIN(change->old.nr, change->new.nr),
	       more = MAX(change->old.nr, change->new.nr);
	double error = change_standard_error(change);

	if (change->verdict == CHANGE_NO_INTERVAL)
		return change->difference.estimate > change_counting_noise(change);
	if (!(change->percent.low > comparison->options->fail_above))
		return false;
	return error == 0 ||
	       student_chance_above(excess_of(comparison, change) / error,
				    (double)(fewer > 1 ? 2 * (fewer - 1) : more - 1)) <
		       FALSE_ALARMS / (double)nr_noisy;
}

bool change_exceeds_limit(const struct comparison *comparison, const struct change *change)
{
	return change->is_gated && change->percent.estimate > comparison->options->fail_above;
}

/* Sample counts describe the profiler. A metric that only the new runs have has not risen. */
static bool is_gated(const struct comparison *comparison, const struct change *change)
{
	if (comparison->options->named_bits)
		return !change->is_new_program;
	return change->old.nr && change->metric != METRIC_SAMPLES &&
	       change->metric != METRIC_LBR_SAMPLES && change->metric != METRIC_LBR_ENTRIES;
}

/* The RSS is read when a window ends, and may have risen past the limit in between. */
static bool may_hide_rise(const struct comparison *comparison, const struct change *change)
{
	double unseen = change->unseen_bytes[1] - change->unseen_bytes[0];

	return comparison->options->named_bits && unseen > RSS_TOLERANCE_BYTES &&
	       !change_exceeds_limit(comparison, change) &&
	       excess_of(comparison, change) + unseen > 0;
}

static const char *find_gap(const struct comparison *comparison, const struct change *change)
{
	if (change->verdict == CHANGE_NOT_MEASURED)
		return "the metric was not measured in both sets of runs; record both sets in the same way, or choose metrics with --metric";
	if (!change->gap && may_hide_rise(comparison, change))
		return "the new runs reached their peak between two readings; use --metric rss_peak_bytes, or record with a shorter -i";
	return change->gap;
}

void comparison_apply_limit(struct comparison *comparison)
{
	size_t nr_noisy = 0;

	vec_for_each(change, &comparison->changes) {
		change->is_gated = is_gated(comparison, change);
		nr_noisy += change->is_gated && change_standard_error(change) > 0;
	}
	vec_for_each(change, &comparison->changes) {
		change->gap = change->is_gated ? find_gap(comparison, change) : NULL;
		change->fails = change->gap || (change_exceeds_limit(comparison, change) &&
						is_beyond_noise(comparison, change, nr_noisy));
	}
}

static enum gate_verdict verdict_of(const struct comparison *comparison,
				    const struct change *change)
{
	if (change->fails)
		return change->gap ? GATE_LACKS_DATA : GATE_ROSE;
	return change_exceeds_limit(comparison, change) ? GATE_WITHIN_NOISE : GATE_PASSES;
}

int comparison_gate(const struct comparison *comparison)
{
	const struct analysis_options *options = comparison->options;
	guarded(gate_fini) struct gate gate = { options->fail_above, options->compare,
						options->input };

	if (isnan(gate.limit))
		return 0;
	vec_for_each(change, &comparison->changes) {
		if (change->is_gated)
			gate_add(&gate,
				 TEXTF("%s%s%s", metric_name(change->metric),
				       *change->program ? " of " : "", change->program),
				 verdict_of(comparison, change), change->gap);
	}
	return gate_decide(&gate, TEXTF("no metric was measured in '%s'; record those runs again",
					options->compare));
}
