// SPDX-License-Identifier: GPL-2.0-only
/* How much slower a program runs under mem-window. */
#include "core/lib/base/format.h"
#include "profilers/tools/validate/check.h"
#include "profilers/tools/validate/timer.h"

#define TOTALS_ONLY "--no-fault-classification", "--no-mm-syscalls"
#define RULE "increase in wall time: target 5%, acceptable 10%"

/* The other settings only inform the advice, and get fewer rounds. */
#define MAX_OTHER_ROUNDS 12

/* After a run that watched calls, the kernel takes half a second to stop tracing them all. */
#define SETTLE_US 600000

static const struct limits limits = {
	.target = 5,
	.acceptable = 10,
	.advice = { [VERDICT_UNMEASURED] = "cannot be measured here",
		    [VERDICT_PASS] = "cheap enough to leave on",
		    [VERDICT_CAUTION] = "acceptable for short runs",
		    [VERDICT_FAIL] = "use only for diagnosis, and not when timing matters" },
};

enum group {
	BASELINE,
	DEFAULTS,
	TOTALS,
	EVENTS,
	NR_GROUPS
};

static const struct {
	const char *name;
	const char *const *options;
} groups[] = {
	{ "baseline" },
	{ "profiled" },
	{ "totals_only", WORDS(TOTALS_ONLY) },
	{ "emit_events", WORDS("--emit-events") },
};

static const struct {
	const char *name, *unit;
} cost_names[] = {
	{ "wall_time", "ms" },	     { "cpu_time", "ms" },	  { "cycles", "count" },
	{ "instructions", "count" }, { "cache-misses", "count" },
};

struct overhead {
	const struct check *check;
	struct table *timing;
	double costs[NR_GROUPS][NR_COSTS][MAX_ROUNDS];
	size_t nr[NR_GROUPS];
};

static int time_program(const struct check *check, enum group group, struct costs *costs)
{
	const char *folder = TEXTF("%s/overhead/%s", check->folder, groups[group].name);
	auto_free const char **timer = join_words(
		WORDS(SELF, "validate", "timer", "-o", folder, "--"), check->subject.program);
	struct trial trial;
	int err;

	if (!timer)
		return -ENOMEM;
	if (group == BASELINE)
		err = trial_run_memprof(timer, folder);
	else
		err = trial_run(&trial, &(struct subject){ timer }, groups[group].options, folder);
	trial_drop_events(folder);
	return err ?: timer_collect(costs, folder);
}

static int measure(struct overhead *overhead, enum group group, size_t round)
{
	const struct check *check = overhead->check;
	struct costs costs;
	int err;

	if ((group > DEFAULTS && round >= MAX_OTHER_ROUNDS) ||
	    (group == EVENTS && check_has_backend(check, "procfs")))
		return 0;
	/* Waiting makes all runs start alike. The built-in workload makes too few calls to care. */
	if (!check->is_built_in && check_has_backend(check, "bpf"))
		usleep(SETTLE_US);
	err = time_program(check, group, &costs);
	if (err)
		return err;
	table_add(overhead->timing, cell_text(groups[group].name), cell_count(round + 1));
	for (enum cost cost = 0; cost < NR_COSTS; cost++) {
		overhead->costs[group][cost][round] = costs.of[cost];
		table_add(overhead->timing, cell_rounded(costs.of[cost], 3));
	}
	overhead->nr[group]++;
	return 0;
}

/* In percent, from the ratios within each round, so that the machine's drift cancels. */
static struct interval increase(const struct overhead *overhead, enum group group, enum cost cost)
{
	double logs[MAX_ROUNDS];
	struct moments moments;
	struct interval mean;

	for (size_t i = 0; i < overhead->nr[group]; i++) {
		logs[i] = log(overhead->costs[group][cost][i] / overhead->costs[BASELINE][cost][i]);
		logs[i] = isfinite(logs[i]) ? logs[i] : NAN;
	}
	moments = series_moments(logs, overhead->nr[group]);
	if (moments.nr < 3)
		return UNKNOWN_INTERVAL;
	mean = mean_interval(&moments);
	return (struct interval){ 100 * expm1(mean.estimate), 100 * expm1(mean.low),
				  100 * expm1(mean.high) };
}

#define COLUMNS                                                                                 \
	"metric,unit,baseline_value,profiled_value,baseline_std,profiled_std,delta_pct,"        \
	"target_pct,acceptable_pct,verdict,recommendation,delta_low_pct,delta_high_pct,rounds," \
	"setting"
#define SHOWN \
	"baseline_value,profiled_value,delta_pct,delta_low_pct,delta_high_pct,verdict,recommendation"

static void add_row(struct table *table, const struct overhead *overhead, enum group group,
		    enum cost cost)
{
	size_t nr = overhead->nr[group];
	struct moments bare = series_moments(overhead->costs[BASELINE][cost], nr);
	struct moments profiled = series_moments(overhead->costs[group][cost], nr);
	struct interval percent = increase(overhead, group, cost);

	table_add(table, cell_text(cost_names[cost].name), cell_text(cost_names[cost].unit),
		  cell_rounded(bare.mean, 4), cell_rounded(profiled.mean, 4),
		  cell_rounded(bare.deviation, 4), cell_rounded(profiled.deviation, 4),
		  cell_rounded(percent.estimate, 2), cell_real(limits.target),
		  cell_real(limits.acceptable),
		  cell_text(verdict_name(verdict_of(percent, limits))),
		  cell_text(verdict_advice(percent, limits)), cell_rounded(percent.low, 2),
		  cell_rounded(percent.high, 2), cell_count(profiled.nr),
		  cell_text(groups[group].name));
}

static int save_tables(const struct overhead *overhead)
{
	static const struct section summary = { "overhead_summary", "Overhead",
						"metric,unit," SHOWN };
	static const struct section settings = { "overhead_settings_summary",
						 "Overhead of other settings",
						 "setting,rounds," SHOWN };
	const struct check *check = overhead->check;
	auto_table struct table of_costs = {};
	auto_table struct table of_groups = {};
	int err = table_save(overhead->timing, TABLE_CSV, "%s/timing", check->folder);

	table_add_columns(&of_costs, COLUMNS);
	table_add_columns(&of_groups, COLUMNS);
	for (enum cost cost = 0; cost < NR_COSTS; cost++)
		add_row(&of_costs, overhead, DEFAULTS, cost);
	for (enum group group = TOTALS; group < NR_GROUPS; group++)
		add_row(&of_groups, overhead, group, COST_WALL_MS);
	if (err)
		return err;
	err = report_save_section(
		check, &summary, &of_costs,
		"The table shows the program's costs without mem-window and with mem-window's defaults, over\n"
		"%zu interleaved rounds. The change is the geometric mean of the rounds' ratios. The target is\n"
		"%g%%, and up to %g%% is acceptable. The wall time decides the verdict of the check.%s",
		check->rounds, limits.target, limits.acceptable,
		check->is_built_in ?
			"\nThe overhead grows with the rate of page faults and memory calls, so also\n"
			"check your own program." :
			"");
	if (err)
		return err;
	return report_save_section(
		check, &settings, &of_groups,
		"The values are wall times in ms. `totals_only` means `--no-fault-classification --no-mm-syscalls`.");
}

static const char *describe(struct buf *out, struct interval percent)
{
	if (isnan(percent.estimate))
		buf_puts(out, "wall time n/a");
	else
		buf_printf(out, "wall time %+.1f%% (%+.1f%% to %+.1f%%)", percent.estimate,
			   percent.low, percent.high);
	return buf_string(out);
}

static int recommend(struct check *check, const struct overhead *overhead)
{
	struct interval usual = increase(overhead, DEFAULTS, COST_WALL_MS);
	struct interval totals = increase(overhead, TOTALS, COST_WALL_MS);
	struct interval events = increase(overhead, EVENTS, COST_WALL_MS);
	auto_buf struct buf reason = {};
	auto_buf struct buf of_events = {};
	const char *routine = NULL, *deep = NULL;
	int err;

	if (usual.high <= limits.acceptable &&
	    !(usual.low > limits.target && totals.high <= limits.target))
		routine = "mem-window with its defaults";
	else if (usual.low > limits.target && totals.high < usual.low)
		routine = "mem-window --no-fault-classification --no-mm-syscalls";
	else if (check->verdict == VERDICT_FAIL)
		routine =
			"use mem-window only for diagnosis: no setting was shown to have a low overhead";
	else if (check->verdict == VERDICT_INCONCLUSIVE)
		routine = "undecided; run 'validate overhead' with a higher --repeat";
	if (events.high <= limits.acceptable)
		deep = "mem-window --emit-events is cheap enough to leave on";
	else if (events.low > limits.target)
		deep = "use mem-window --emit-events only for diagnosis";
	buf_puts(&reason, "With the defaults, ");
	describe(&reason, usual);
	buf_puts(&reason, "; with totals only, ");
	err = report_recommend(check, "overhead", RULE, routine, "%s.", describe(&reason, totals));
	if (err)
		return err;
	return report_recommend(check, "deep_attribution", RULE, deep, "With --emit-events, %s.",
				describe(&of_events, events));
}

int check_overhead(struct check *check)
{
	auto_table struct table timing = {};
	struct overhead overhead = { check, &timing };
	struct interval percent;
	struct costs warm_up;
	int err;

	table_add_columns(&timing, "group,run,elapsed_ms,cpu_ms,cycles,instructions,cache_misses");
	err = time_program(check, BASELINE, &warm_up);
	/* Every other round runs in reverse order, so that no setting gains from its position. */
	for (size_t round = 0; round < check->rounds; round++) {
		for (size_t i = 0; !err && i < NR_GROUPS; i++)
			err = measure(&overhead, round % 2 ? NR_GROUPS - 1 - i : i, round);
	}
	if (err)
		return err;
	percent = increase(&overhead, DEFAULTS, COST_WALL_MS);
	check->verdict = verdict_of(percent, limits);
	describe(&check->finding, percent);
	buf_printf(&check->finding, " against a target of %g%%: %s", limits.target,
		   verdict_advice(percent, limits));
	return save_tables(&overhead) ?: recommend(check, &overhead);
}
