// SPDX-License-Identifier: GPL-2.0-only
#include "core/lib/base/escape.h"
#include "profilers/tools/analyze/compare.h"
#include "profilers/tools/analyze/report_shared.h"

enum {
	MAX_LINES = 12
};

static const char *const verdict_names[] = {
	[CHANGE_NOT_MEASURED] = "not_measured",
	[CHANGE_NO_INTERVAL] = "no_interval",
	[CHANGE_UNCLEAR] = "unclear",
	[CHANGE_NONE] = "same",
	[CHANGE_ROSE] = "rose",
	[CHANGE_FELL] = "fell",
};

static void put_amount(struct buf *out, const struct change *change, double amount)
{
	metric_put_amount(out, change->metric, amount);
	buf_puts(out, strcmp(change->basis, "per_second") == 0 ? "/s" : "");
}

/* "+12.0% (+9.1% to +14.9%)", or in the metric's own unit if the old runs had none. */
static void put_size(struct buf *out, const struct change *change)
{
	bool has_interval = change->verdict != CHANGE_NO_INTERVAL;

	if (change->old.mean > 0) {
		buf_printf(out, "%+.1f%%", change->percent.estimate);
		if (has_interval)
			buf_printf(out, " (%+.1f%% to %+.1f%%)", change->percent.low,
				   change->percent.high);
		return;
	}
	buf_putc(out, '+');
	put_amount(out, change, change->difference.estimate);
	if (has_interval) {
		buf_puts(out, " (");
		put_amount(out, change, change->difference.low);
		buf_puts(out, " to ");
		put_amount(out, change, change->difference.high);
		buf_putc(out, ')');
	}
}

static void put_change(struct buf *out, const struct change *change)
{
	buf_puts(out, "  ");
	escape_text(out, change->program, strlen(change->program));
	buf_printf(out, "%s%s%s %s from %s", *change->program ? ": " : "",
		   metric_is_level(change->metric) ? "highest " : "", metric_name(change->metric),
		   change->verdict == CHANGE_ROSE || change->verdict == CHANGE_FELL ?
			   verdict_names[change->verdict] :
			   "went",
		   change->is_estimate ? "an estimated " : "");
	put_amount(out, change, change->old.mean);
	buf_puts(out, " to ");
	put_amount(out, change, change->new.mean);
	buf_puts(out, ": ");
	put_size(out, change);
	buf_puts(out, change->gap   ? ", from incomplete data\n" :
		      change->fails ? ", above the limit\n" :
				      "\n");
}

/* Between single runs, nearly every metric differs a little. */
static bool is_worth_a_line(const struct comparison *comparison, const struct change *change)
{
	if (change->verdict == CHANGE_NOT_MEASURED)
		return false;
	return comparison->options->named_bits || change->verdict == CHANGE_ROSE ||
	       change->verdict == CHANGE_FELL || change_exceeds_limit(comparison, change) ||
	       (change->verdict == CHANGE_NO_INTERVAL && change_stands_out(change));
}

static int compare_weights(const void *left, const void *right)
{
	const struct change *a = *(const struct change *const *)left;
	const struct change *b = *(const struct change *const *)right;
	int order = COMPARE(b->fails, a->fails);

	order = order ?: COMPARE(metric_is_main(b->metric), metric_is_main(a->metric));
	order = order ?: COMPARE(fabs(b->percent.estimate), fabs(a->percent.estimate));
	return order ?: COMPARE(a, b);
}

static void put_side(struct buf *out, const char *age, const char *name, size_t nr_runs)
{
	escape_text(out, name, strlen(name));
	buf_printf(out, " (%s, %zu run%s)", age, nr_runs, plural(nr_runs));
}

static void put_rest(struct buf *out, size_t nr, const char *what)
{
	if (nr)
		buf_printf(out, "  %zu metric%s %s.\n", nr, plural(nr), what);
}

void comparison_put_findings(struct buf *out, const struct comparison *comparison)
{
	VEC(const struct change *) listed = {};
	size_t rest[ARRAY_SIZE(verdict_names)] = {}, nr_shown = 0;
	bool has_intervals = false, has_singles = false;

	vec_for_each(change, &comparison->changes) {
		has_singles |= change->verdict == CHANGE_NO_INTERVAL;
		has_intervals |= change->verdict > CHANGE_NO_INTERVAL;
		if (is_worth_a_line(comparison, change))
			out->failed |= vec_push(&listed, change) != 0;
		else
			rest[change->verdict]++;
	}
	buf_puts(out, "From ");
	put_side(out, "old", comparison->options->compare, comparison->old_runs.runs.nr);
	buf_puts(out, " to ");
	put_side(out, "new", comparison->options->input, comparison->nr_new_runs);
	buf_puts(out, has_intervals ? ", with 95% intervals:\n" : ":\n");

	vec_sort(&listed, compare_weights);
	for (size_t i = 0; i < listed.nr && nr_shown < MAX_LINES; i++) {
		/* Once minor_faults has risen, so have its parts. */
		if (!comparison->options->named_bits && metric_is_main(listed.items[0]->metric) &&
		    !metric_is_main(listed.items[i]->metric))
			continue;
		put_change(out, listed.items[i]);
		nr_shown++;
	}
	put_rest(out, listed.nr - nr_shown,
		 "changed as well; use -o to get all changes in comparison.csv");
	put_rest(out, rest[CHANGE_NONE] + rest[CHANGE_UNCLEAR] + rest[CHANGE_NO_INTERVAL],
		 "showed no clear change");
	put_rest(out, rest[CHANGE_NOT_MEASURED],
		 "cannot be compared, because one or both sets of runs have no values");
	if (has_singles)
		buf_puts(out, "  " SINGLE_RUNS_ADVICE "\n");
	vec_fini(&listed);
}

static void add_side(struct table *table, const struct moments *side)
{
	table_add(table, cell_count(side->nr), cell_rounded(side->mean, 4),
		  cell_rounded(side->deviation, 4));
}

static void add_interval(struct table *table, const struct interval *interval)
{
	table_add(table, cell_rounded(interval->estimate, 4), cell_rounded(interval->low, 4),
		  cell_rounded(interval->high, 4));
}

int comparison_save(const struct comparison *comparison, const char *folder)
{
	auto_table struct table table = {};

	table_add_columns(&table, "program,metric,basis,old_runs,old_mean,old_sd,new_runs,new_mean,"
				  "new_sd,change,change_low,change_high,percent,percent_low,"
				  "percent_high,verdict,estimated,fails");
	vec_for_each(change, &comparison->changes) {
		table_add(&table, cell_text(*change->program ? change->program : NULL),
			  cell_text(metric_name(change->metric)), cell_text(change->basis));
		add_side(&table, &change->old);
		add_side(&table, &change->new);
		add_interval(&table, &change->difference);
		add_interval(&table, &change->percent);
		table_add(&table, cell_text(verdict_names[change->verdict]),
			  cell_bool(change->is_estimate),
			  change->is_gated ? cell_bool(change->fails) : cell_missing());
	}
	return table_save(&table, TABLE_CSV | TABLE_JSONL, "%s/comparison", folder);
}
