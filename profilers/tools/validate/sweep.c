// SPDX-License-Identifier: GPL-2.0-only
#include <memprof/record.h>

#include "core/lib/base/format.h"
#include "core/lib/tables/jsonl.h"
#include "core/lib/windows/runs.h"
#include "profilers/tools/validate/sweep.h"

/* Counts do not come from samples, so what the samples add up to is compared as well. */
static const struct figure {
	enum metric metric;
	const char *name, *event; /* only for a figure that comes from samples */
} figures[] = {
	{ METRIC_CYCLES },
	{ METRIC_INSTRUCTIONS },
	{ METRIC_LLC_LOAD_MISSES },
	{ METRIC_LLC_MISSES },
	{ METRIC_DTLB_MISSES },
	{ METRIC_MINOR_FAULTS },
	{ METRIC_ANON_FAULTS },
	{ METRIC_MMAP_CALLS },
	{ .name = "sampled_llc_load_misses", .event = "llc_load_miss" },
	{ .name = "sampled_llc_misses", .event = "llc_miss" },
	{ .name = "sampled_dtlb_misses", .event = "dtlb_miss" },
};

#define NR_FIGURES ARRAY_SIZE(figures)

struct reading {
	double totals[NR_FIGURES];
	double divisor; /* the run's length if rates are compared, and otherwise 1 */
};

static int add_sample(void *context, const struct jsonl_line *line)
{
	struct reading *reading = context;
	const char *event;
	u64 period;
	int err = jsonl_get_string(line, "event_name", &event);

	err = err ?: jsonl_get_count(line, "period", &period);
	for (size_t i = 0; !err && event && period != MP_MISSING && i < NR_FIGURES; i++) {
		if (figures[i].event && strcmp(figures[i].event, event) == 0)
			reading->totals[i] += (double)period;
	}
	return err;
}

static int measure(struct reading *reading, struct setting *setting, const struct sweep *sweep,
		   const struct check *check, size_t round)
{
	const char *folder =
		TEXTF("%s/sensitivity/%s/run_%03zu", check->folder, setting->name, round + 1);
	struct trial trial;
	int err = trial_run(&trial, &check->subject, setting->options, folder);

	if (err)
		return err;
	trial_note_loss(&trial, folder);
	for (enum metric metric = 0; metric < NR_METRICS; metric++)
		setting->measured |= (u64)!isnan(trial.totals[metric]) << metric;
	for (size_t i = 0; i < NR_FIGURES; i++)
		reading->totals[i] = figures[i].event ? 0 : trial.totals[figures[i].metric];
	reading->divisor = check->subject.duration_ns ? trial.seconds : 1;
	if (!sweep->has_samples)
		return 0;
	err = jsonl_read(TEXTF("%s/" RUN_EVENTS_FILE, folder), add_sample, reading);
	trial_drop_events(folder);
	return err;
}

/* The size of the mean difference within a round, in percent of the reference. */
static struct interval drift(const struct reading *reference, const struct reading *other,
			     size_t rounds, size_t figure)
{
	double totals[MAX_ROUNDS], values[MAX_ROUNDS], differences[MAX_ROUNDS];
	struct moments moments;
	struct interval mean;
	double scale;

	for (size_t i = 0; i < rounds; i++) {
		totals[i] = reference[i].totals[figure];
		values[i] = totals[i] / reference[i].divisor;
		differences[i] = other[i].totals[figure] / other[i].divisor - values[i];
	}
	moments = series_moments(differences, rounds);
	if (moments.nr < 3 || series_moments(totals, rounds).mean <
				      FEW_EVENTS * (figures[figure].event ? REFERENCE_PERIOD : 1))
		return UNKNOWN_INTERVAL;
	mean = mean_interval(&moments);
	scale = 100 / series_moments(values, rounds).mean;
	return (struct interval){ scale * fabs(mean.estimate),
				  scale * fmax(0, fmax(mean.low, -mean.high)),
				  scale * fmax(-mean.low, mean.high) };
}

/* Without enough samples, the counts alone would let any sample rate pass. */
static bool can_compare_samples(const struct reading *reference, size_t rounds)
{
	for (size_t i = 0; i < NR_FIGURES; i++) {
		if (figures[i].event && !isnan(drift(reference, reference, rounds, i).estimate))
			return true;
	}
	return false;
}

static void compare(struct setting *setting, const struct reading *reference,
		    const struct reading *own, size_t rounds)
{
	struct interval *most = &setting->max_drift;
	double drifts[NR_FIGURES];
	size_t nr = 0;

	for (size_t i = 0; i < NR_FIGURES; i++) {
		const char *name = figures[i].name ?: metric_name(figures[i].metric);
		struct interval found = drift(reference, own, rounds, i);
		size_t used = strlen(setting->compared);

		if (isnan(found.estimate))
			continue;
		snprintf(setting->compared + used, sizeof(setting->compared) - used, "%s%s",
			 nr ? "," : "", name);
		if (!nr || found.estimate > most->estimate)
			setting->worst = name;
		*most = (struct interval){ fmax(most->estimate, found.estimate),
					   fmax(most->low, found.low),
					   fmax(most->high, found.high) };
		drifts[nr++] = found.estimate;
	}
	if (nr)
		setting->median_drift = series_quantile(drifts, series_sort(drifts, nr), 0.5);
}

int sweep_run(struct sweep *sweep, const struct check *check)
{
	size_t rounds = check->rounds;
	auto_free struct reading *readings = calloc(sweep->nr * rounds, sizeof(*readings));
	int err = readings ? 0 : -ENOMEM;

	/* Each round starts with another setting. */
	for (size_t round = 0; round < rounds; round++) {
		for (size_t turn = 0; !err && turn < sweep->nr; turn++) {
			size_t i = (round + turn) % sweep->nr;

			if (!sweep->settings[i].obstacle)
				err = measure(&readings[i * rounds + round], &sweep->settings[i],
					      sweep, check, round);
		}
	}
	for (size_t i = 0; !err && i < sweep->nr; i++) {
		struct setting *setting = &sweep->settings[i];

		setting->median_drift = NAN;
		setting->max_drift = UNKNOWN_INTERVAL;
		trial_remove_later(TEXTF("%s/sensitivity/%s", check->folder, setting->name),
				   setting->obstacle ? 0 : rounds);
		if (i && !setting->obstacle &&
		    (!sweep->has_samples || can_compare_samples(readings, rounds)))
			compare(setting, readings, &readings[i * rounds], rounds);
	}
	return err;
}
