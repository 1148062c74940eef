// SPDX-License-Identifier: GPL-2.0-only
/* The report's section on what changed from the old runs to the new ones. */
#include "core/lib/base/format.h"
#include "profilers/tools/analyze/compare.h"
#include "profilers/tools/analyze/report_blocks.h"
#include "profilers/tools/analyze/report_shared.h"

enum group {
	CHANGED,
	UNCLEAR,
	SAME,
	NOT_MEASURED,
};

struct columns {
	bool has_programs, has_intervals;
};

static enum group group_of(const struct change *change)
{
	if (change->fails || change->verdict == CHANGE_ROSE || change->verdict == CHANGE_FELL)
		return CHANGED;
	if (change->verdict == CHANGE_NOT_MEASURED)
		return NOT_MEASURED;
	if (change->verdict == CHANGE_UNCLEAR)
		return UNCLEAR;
	if (change->difference.estimate == 0)
		return SAME;
	return change_stands_out(change) ? CHANGED : UNCLEAR;
}

static double size_of(const struct change *change)
{
	return isnan(change->percent.estimate) ? -1 : fabs(change->percent.estimate);
}

static int compare_sizes(const void *left, const void *right)
{
	const struct change *a = left, *b = right;
	int order = COMPARE(size_of(b), size_of(a));

	order = order ?: strcmp(a->program, b->program);
	return order ?: COMPARE(a->metric, b->metric);
}

static const char *verdict_of(const struct change *change)
{
	if (change->gap)
		return change->fails ? "fails: incomplete data" : "incomplete data";
	if (change->fails)
		return "fails: above the limit";
	if (group_of(change) != CHANGED)
		return "no clear change";
	if (change->verdict == CHANGE_NO_INTERVAL)
		return change->difference.estimate > 0 ? "higher" : "lower";
	return change->verdict == CHANGE_ROSE ? "rose" : "fell";
}

static void put_signed(struct buf *out, const struct change *change, double amount,
		       const char *suffix)
{
	buf_puts(out, amount > 0 ? "+" : "");
	metric_put_amount(out, change->metric, amount);
	buf_puts(out, suffix);
}

/* In percent, or in the metric's own unit if the old runs had none. */
static void put_interval(struct buf *out, const struct change *change, const char *suffix)
{
	if (change->old.mean > 0) {
		buf_printf(out, "%+.1f%% to %+.1f%%", change->percent.low, change->percent.high);
		return;
	}
	put_signed(out, change, change->difference.low, suffix);
	buf_puts(out, " to ");
	put_signed(out, change, change->difference.high, suffix);
}

static void add_change(struct table *table, const struct change *change, struct columns columns)
{
	bool is_rate = strcmp(change->basis, "per_second") == 0;
	bool is_measured = change->verdict != CHANGE_NOT_MEASURED;
	const char *suffix = is_rate ? "/s" : "";
	auto_buf struct buf difference = {}, interval = {};

	if (is_measured)
		put_signed(&difference, change, change->difference.estimate, suffix);
	if (change->verdict > CHANGE_NO_INTERVAL)
		put_interval(&interval, change, suffix);
	if (columns.has_programs)
		table_add(table, cell_text(change->program));
	table_add(table,
		  cell_text(TEXTF("%s%s", metric_name(change->metric),
				  change->is_estimate ? " (estimated)" : "")),
		  cell_text(is_rate ? "rate" : change->basis));
	table_add_amount(table, change->metric, change->old.mean, suffix);
	table_add_amount(table, change->metric, change->new.mean, suffix);
	table_add(table, cell_amount(is_measured ? buf_string(&difference) : NULL),
		  cell_amount(!is_measured ? NULL :
			      isinf(change->percent.estimate) ?
					     "from 0" :
					     TEXTF("%+.1f%%", change->percent.estimate)));
	if (columns.has_intervals)
		table_add(table, cell_amount(interval.size ? buf_string(&interval) : NULL));
	table_add(table, cell_text(verdict_of(change)), cell_text(metric_help(change->metric)));
	table->failed |= difference.failed || interval.failed;
}

static void add_table(struct report *report, const struct comparison *comparison, enum group group,
		      struct columns columns)
{
	auto_free struct change *sorted = vec_sorted(&comparison->changes, compare_sizes);
	auto_table struct table table = { .failed = !sorted };

	if (columns.has_programs)
		table_add_columns(&table, "Program");
	table_add_columns(&table, "Metric,Compared by,Old,New,Difference,Change");
	if (columns.has_intervals)
		table_add_columns(&table, "95% interval");
	table_add_columns(&table, "Result,Description");
	for (size_t i = 0; sorted && i < comparison->changes.nr; i++) {
		if (group_of(&sorted[i]) == group)
			add_change(&table, &sorted[i], columns);
	}
	report_table(report, &table);
}

static void list_group(struct report *report, const struct comparison *comparison, enum group group,
		       const char *what)
{
	auto_buf struct buf names = {};

	vec_for_each(change, &comparison->changes) {
		if (group_of(change) == group)
			buf_printf(&names, "%s%s%s%s", names.size ? ", " : "",
				   metric_name(change->metric), *change->program ? " of " : "",
				   change->program);
	}
	report_check_memory(report, names.failed);
	if (names.size)
		report_text(report, BLOCK_ITEM, "%s: %s.", what, buf_string(&names));
}

void report_describe_comparison(struct report *report, const struct comparison *comparison)
{
	size_t nr_old = comparison->old_runs.runs.nr, nr_new = comparison->nr_new_runs;
	size_t nr[NOT_MEASURED + 1] = {};
	struct columns columns = {};
	bool has_singles = false;

	vec_for_each(change, &comparison->changes) {
		columns.has_programs |= !!*change->program;
		columns.has_intervals |= change->verdict > CHANGE_NO_INTERVAL;
		has_singles |= change->verdict == CHANGE_NO_INTERVAL;
		nr[group_of(change)]++;
	}
	report_text(report, BLOCK_PARAGRAPH,
		    "From %s (old, %zu run%s) to %s (new, %zu run%s). %s%s",
		    comparison->options->compare, nr_old, plural(nr_old),
		    comparison->options->input, nr_new, plural(nr_new),
		    nr[CHANGED] ? "The changes are sorted by percentage, the largest first." :
				  "No metric clearly changed.",
		    has_singles ? " " SINGLE_RUNS_ADVICE : "");
	add_table(report, comparison, CHANGED, columns);
	if (nr[UNCLEAR]) {
		report_text(report, BLOCK_PARAGRAPH, "These differences may be only noise:");
		add_table(report, comparison, UNCLEAR, columns);
	}
	list_group(report, comparison, SAME, "Unchanged");
	list_group(report, comparison, NOT_MEASURED, "Not measured in both sets of runs");
	vec_for_each(note, &comparison->notes)
		report_text(report, BLOCK_ITEM, "Note: %s", *note);
}
