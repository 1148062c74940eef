// SPDX-License-Identifier: GPL-2.0-only
/* Whether the counts depend on the window, the sample rate or the choice of probes. */
#include "core/lib/base/format.h"
#include "profilers/tools/validate/check.h"
#include "profilers/tools/validate/sweep.h"

#define RULE "greatest drift: target 10%, acceptable 20%"
#define DRIFT_NOTE                                                                           \
	"The drift is how far a setting's counts differ from the counts of `%s`, over %zu\n" \
	"interleaved rounds. The target is 10%%, and up to 20%% is acceptable."
#define DRIFT_COLUMNS "max_drift_low_pct,max_drift_high_pct,worst_metric"
#define SHOWN "setting,max_drift_pct," DRIFT_COLUMNS

static const struct limits limits = {
	.target = 10,
	.acceptable = 20,
	.advice = { [VERDICT_PASS] = "gives the same counts",
		    [VERDICT_CAUTION] = "compare only runs that use the same setting",
		    [VERDICT_FAIL] = "changes the counts; avoid this setting" },
};

struct tally {
	size_t nr[NR_VERDICTS];
	const struct setting *worst;
};

struct sensitivity {
	struct sweep windows, rates, probes;
};

/* An option that takes a number. */
struct parameter {
	const char *list_option, *wanted;
	double reference, least, most;
	void (*fill)(struct setting *setting, double value);
};

static void fill_window(struct setting *setting, double seconds)
{
	snprintf(setting->value, sizeof(setting->value), seconds == floor(seconds) ? "%.1f" : "%g",
		 seconds);
	snprintf(setting->name, sizeof(setting->name), "window_%ss", setting->value);
	setting->options[0] = "--window";
}

static void fill_rate(struct setting *setting, double period)
{
	snprintf(setting->value, sizeof(setting->value), "%.0f", period);
	snprintf(setting->name, sizeof(setting->name), "samplerate_%s", setting->value);
	setting->options[0] = "--sample-rate";
	setting->options[2] = "--emit-events";
}

static const struct parameter window = {
	"--windows", "window lengths in seconds from 0.001 to 3600, such as 0.1,0.5,2",
	1,	     0.001,
	3600,	     fill_window,
};
static const struct parameter rate = {
	"--sample-rates",
	"sample periods of 1 or more, such as 1000,100000",
	REFERENCE_PERIOD,
	1,
	1e9,
	fill_rate,
};

static double value_of(const struct setting *setting)
{
	return strtod(setting->value, NULL);
}

static void add_value(struct sweep *sweep, const struct parameter *parameter, double value)
{
	struct setting *setting = &sweep->settings[sweep->nr];

	parameter->fill(setting, value);
	setting->options[1] = setting->value;
	for (size_t i = 0; i < sweep->nr; i++) {
		if (strcmp(sweep->settings[i].name, setting->name) == 0)
			return;
	}
	sweep->nr++;
}

static int parse_list(struct sweep *sweep, const struct parameter *parameter, const char *list)
{
	add_value(sweep, parameter, parameter->reference);
	for (const char *next = list;;) {
		char *end;
		double value = strtod(next, &end);

		if (!(value >= parameter->least && value <= parameter->most) ||
		    (*end && *end != ',') || sweep->nr == MAX_SETTINGS)
			return mp_usage_error("%s takes up to %d %s, not '%s'",
					      parameter->list_option, MAX_SETTINGS - 1,
					      parameter->wanted, list);
		add_value(sweep, parameter, value);
		if (!*end)
			return 0;
		next = end + 1;
	}
}

static int parse_lists(struct sensitivity *sweeps, const struct check *check)
{
	return parse_list(&sweeps->windows, &window, check->windows) ?:
		       parse_list(&sweeps->rates, &rate, check->sample_rates);
}

int sensitivity_check_lists(const struct check *check)
{
	return parse_lists(&(struct sensitivity){}, check);
}

/* Rules out the settings that could make no difference here, and so could only seem to pass. */
static void plan(struct sensitivity *sweeps, const struct check *check, double run_seconds)
{
	bool has_llc = check_can_measure(check, METRIC_LLC_LOAD_MISSES) ||
		       check_can_measure(check, METRIC_LLC_MISSES);
	bool has_misses = has_llc || check_can_measure(check, METRIC_DTLB_MISSES);
	const struct setting probes[] = {
		{ "probe_all" },
		{ "probe_llc_only", .options = { "--no-dtlb", "--no-itlb", "--no-fault" },
		  .obstacle = has_llc ? NULL : "LLC misses cannot be counted here" },
		{ "probe_fault_only",
		  .options = { "--no-llc", "--no-dtlb", "--no-itlb", "--no-mm-syscalls" },
		  .obstacle = has_misses || check_can_measure(check, METRIC_MMAP_CALLS) ?
				      NULL :
				      "no other probe works here" },
		{ "probe_totals_only",
		  .options = { "--no-fault-classification", "--no-mm-syscalls" },
		  .obstacle =
			  check_has_backend(check, "procfs") ? "no other probe works here" : NULL },
	};

	for (size_t i = 1; i < sweeps->windows.nr; i++) {
		struct setting *setting = &sweeps->windows.settings[i];

		if (fmin(value_of(setting), value_of(sweeps->windows.settings)) >= run_seconds)
			setting->obstacle = "a whole run fits in one window; use a longer run";
	}
	for (size_t i = 0; !has_misses && i < sweeps->rates.nr; i++)
		sweeps->rates.settings[i].obstacle = "misses cannot be sampled here";
	sweeps->rates.has_samples = true;
	memcpy(sweeps->probes.settings, probes, sizeof(probes));
	sweeps->probes.nr = ARRAY_SIZE(probes);
}

static enum verdict judge(const struct setting *setting)
{
	return verdict_of(setting->max_drift, limits);
}

static const char *recommendation(const struct sweep *sweep, const struct setting *setting)
{
	if (judge(setting) != VERDICT_UNMEASURED)
		return verdict_advice(setting->max_drift, limits);
	if (setting->obstacle)
		return setting->obstacle;
	return setting == sweep->settings ? "mem-window's default" : "too few events to compare";
}

static void add_drift(struct table *table, const struct setting *setting)
{
	table_add(table, cell_rounded(setting->max_drift.low, 2),
		  cell_rounded(setting->max_drift.high, 2), cell_text(setting->worst));
}

static int save_values(const struct check *check, const struct sweep *sweep, const char *stem,
		       const char *title)
{
	const struct section section = { stem, title, SHOWN ",verdict,recommendation" };
	const struct setting *reference = sweep->settings;
	auto_table struct table table = {};

	table_add_columns(&table, "setting,reference_setting,comparable_metrics,median_drift_pct,"
				  "max_drift_pct,target_drift_pct,acceptable_drift_pct,verdict,"
				  "recommended_default,recommendation," DRIFT_COLUMNS);
	for (const struct setting *setting = reference; setting < reference + sweep->nr;
	     setting++) {
		bool is_reference = setting == reference && !setting->obstacle;

		table_add(&table, cell_text(setting->name), cell_text(reference->name),
			  cell_text(setting->worst ? setting->compared : NULL),
			  cell_rounded(setting->median_drift, 2),
			  cell_rounded(setting->max_drift.estimate, 2), cell_real(limits.target),
			  cell_real(limits.acceptable),
			  cell_text(is_reference ? "reference" : verdict_name(judge(setting))),
			  cell_text(is_reference ? "yes" : "no"),
			  cell_text(recommendation(sweep, setting)));
		add_drift(&table, setting);
	}
	return report_save_section(check, &section, &table, DRIFT_NOTE, reference->name,
				   check->rounds);
}

static void add_probes(struct table *table, const struct setting *setting)
{
	static const struct {
		const char *name;
		u64 metrics;
	} probes[] = {
		{ "llc", UINT64_C(1) << METRIC_LLC_LOAD_MISSES | UINT64_C(1) << METRIC_LLC_MISSES },
		{ "dtlb", UINT64_C(1) << METRIC_DTLB_MISSES },
		{ "fault", UINT64_C(1) << METRIC_MINOR_FAULTS },
	};
	const size_t nr_probes = ARRAY_SIZE(probes);
	auto_buf struct buf missing = {};
	double nr_enabled = 0;

	array_for_each(probe, probes) {
		bool is_enabled = setting->measured & probe->metrics;

		table_add(table, cell_text(is_enabled ? "yes" : "no"));
		nr_enabled += is_enabled;
		if (!is_enabled)
			buf_printf(&missing, "%s%s", missing.size ? "," : "", probe->name);
	}
	table_add(table, cell_rounded(nr_enabled / (double)nr_probes, 4),
		  cell_text(buf_string(&missing)));
}

static int save_probes(const struct check *check, const struct sweep *sweep)
{
	static const struct section section = {
		"sensitivity_probe_summary", "Sensitivity to the probes",
		SHOWN ",drift_verdict,missing_core_probes,recommendation"
	};
	auto_table struct table table = {};

	table_add_columns(&table, "setting,enabled_llc,enabled_dtlb,enabled_fault,coverage_ratio,"
				  "missing_core_probes,verdict,recommended_default,recommendation,"
				  "drift_verdict,max_drift_pct," DRIFT_COLUMNS);
	for (size_t i = 0; i < sweep->nr; i++) {
		const struct setting *setting = &sweep->settings[i];

		table_add(&table, cell_text(setting->name));
		add_probes(&table, setting);
		table_add(&table,
			  cell_text(setting->obstacle ? "n/a" :
				    i		      ? "specialized" :
							"default"),
			  cell_text(i ? "no" : "yes"), cell_text(recommendation(sweep, setting)),
			  cell_text(i ? verdict_name(judge(setting)) : "reference"),
			  cell_rounded(setting->max_drift.estimate, 2));
		add_drift(&table, setting);
	}
	return report_save_section(check, &section, &table, DRIFT_NOTE, sweep->settings->name,
				   check->rounds);
}

/* Appends @lead and the settings that have the verdict, if any has. */
static void put_settings_with(struct buf *out, const struct sweep *sweep, enum verdict verdict,
			      const char *lead)
{
	for (const struct setting *setting = sweep->settings + 1;
	     setting < sweep->settings + sweep->nr; setting++) {
		if (judge(setting) != verdict)
			continue;
		buf_printf(out, "%s%s", lead, *setting->value ? setting->value : setting->name);
		lead = ", ";
	}
}

static int recommend(struct check *check, const struct sweep *sweep, const char *area,
		     struct tally *all)
{
	const struct setting *reference = sweep->settings, *worst = NULL;
	auto_buf struct buf choice = {};

	for (const struct setting *setting = reference + 1; setting < reference + sweep->nr;
	     setting++) {
		all->nr[judge(setting)]++;
		check->verdict = MAX(check->verdict, judge(setting));
		if (setting->worst &&
		    (!worst || setting->max_drift.estimate > worst->max_drift.estimate))
			worst = setting;
	}
	if (!worst)
		return report_recommend(check, area, RULE, NULL, "Not tested: %s.",
					sweep->nr > 1 ?
						recommendation(sweep, reference + sweep->nr - 1) :
						"no other value was given");
	if (!all->worst || worst->max_drift.estimate > all->worst->max_drift.estimate)
		all->worst = worst;
	if (*reference->value)
		buf_printf(&choice, "mem-window %s %s", reference->options[0], reference->value);
	else
		buf_puts(&choice, "all probes");
	put_settings_with(&choice, sweep, VERDICT_PASS, "; same counts with: ");
	put_settings_with(&choice, sweep, VERDICT_FAIL, "; avoid: ");
	return report_recommend(
		check, area, RULE, buf_string(&choice),
		"The greatest drift from %s was %.1f%%, in the metric %s with the setting %s.",
		reference->name, worst->max_drift.estimate, worst->worst, worst->name);
}

static int conclude(struct check *check, const struct sensitivity *sweeps)
{
	struct tally all = {};
	size_t nr_judged = 0;
	int err = save_values(check, &sweeps->windows, "sensitivity_window_summary",
			      "Sensitivity to the window");

	if (!err)
		err = save_values(check, &sweeps->rates, "sensitivity_samplerate_summary",
				  "Sensitivity to the sample rate");
	err = err ?: save_probes(check, &sweeps->probes);
	err = err ?: recommend(check, &sweeps->windows, "window", &all);
	err = err ?: recommend(check, &sweeps->rates, "sample_rate", &all);
	err = err ?: recommend(check, &sweeps->probes, "probe_profile", &all);
	for (enum verdict verdict = VERDICT_PASS; verdict < NR_VERDICTS; verdict++)
		nr_judged += all.nr[verdict];
	if (all.worst)
		buf_printf(
			&check->finding,
			"%zu of %zu settings change the counts by less than %g%%, and %zu more cannot be judged; %s changes them most, by %.1f%%",
			all.nr[VERDICT_PASS], nr_judged, limits.target, all.nr[VERDICT_UNMEASURED],
			all.worst->name, all.worst->max_drift.estimate);
	else
		buf_puts(&check->finding, NOTHING_TO_JUDGE);
	return err;
}

int check_sensitivity(struct check *check)
{
	struct sensitivity sweeps = {};
	struct trial first = { .seconds = (double)check->subject.duration_ns / NS_PER_SEC };
	int err = parse_lists(&sweeps, check);

	/* The first run fills the page cache, and shows how long a run is. */
	if (!err && check->subject.program)
		err = trial_run(&first, &check->subject, NULL,
				TEXTF("%s/sensitivity/warm_up", check->folder));
	if (err)
		return err;
	plan(&sweeps, check, first.seconds);
	err = sweep_run(&sweeps.windows, check);
	err = err ?: sweep_run(&sweeps.rates, check);
	err = err ?: sweep_run(&sweeps.probes, check);
	return err ?: conclude(check, &sweeps);
}
