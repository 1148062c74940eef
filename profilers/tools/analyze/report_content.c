// SPDX-License-Identifier: GPL-2.0-only
/* What the report says, in whichever form it is written. */
#include "core/lib/base/format.h"
#include "profilers/tools/analyze/blame.h"
#include "profilers/tools/analyze/figures.h"
#include "profilers/tools/analyze/report_shared.h"

/* The hottest windows of a metric that get a ranking of functions each. */
#define NR_BLAMED_WINDOWS 3

static size_t nr_rows(const struct report *report, size_t nr)
{
	return MIN(nr, report->analysis->options.top);
}

static void start_section(struct report *report, enum topic topics, const char *title)
{
	report->topics = topics;
	report_text(report, BLOCK_SECTION, "%s", title);
}

/* Adds the table, which shows the first of @nr things. */
static void add_ranking(struct report *report, struct table *table, size_t nr)
{
	size_t shown = table_nr_rows(table);

	report_table(report, table);
	if (shown < nr)
		report_text(report, BLOCK_PARAGRAPH,
			    "The table shows %zu of %zu rows. Use --top to see more.", shown, nr);
}

static void add_run_column(const struct report *report, struct table *table)
{
	if (is_across_runs(report->analysis))
		table_add_columns(table, "Run");
}

static void add_run_cell(const struct report *report, struct table *table,
			 const struct run_analysis *run)
{
	if (is_across_runs(report->analysis))
		table_add(table, cell_text(run->run->label));
}

/* Adds two cells: the entity's name, and its share. */
static void add_share_cells(struct table *table, const struct share *share)
{
	double fraction = share ? share->fraction : NAN;
	auto_buf struct buf name = {};

	if (share)
		buf_printf(&name, "%s (%s)", share->comm, task_ids(share).text);
	table_add(table, cell_text(share ? buf_string(&name) : NULL), cell_percent(fraction));
}

/* A line as on standard output, where a detail is indented. */
static void add_finding(struct report *report, const char *line)
{
	size_t indent = strspn(line, " ");

	report_text(report, indent ? BLOCK_DETAIL : BLOCK_ITEM, "%s", line + indent);
}

static void describe_findings(struct report *report)
{
	const struct analysis *analysis = report->analysis;

	start_section(report, ALL_TOPICS,
		      analysis->comparison ? "Findings in the new runs" : "Findings");
	vec_for_each(line, &analysis->findings)
		add_finding(report, *line);
	vec_for_each(note, &analysis->notes)
		report_text(report, BLOCK_ITEM, "Note: %s", *note);
}

static double highest_score(const struct analysis *analysis, enum metric metric)
{
	double highest = NAN;

	vec_for_each(run, &analysis->runs)
		if (run->series[metric].points)
			highest = fmax(highest,
				       run->series[metric].points[run->series[metric].peak].score);
	return highest;
}

static void describe_overview(struct report *report)
{
	const struct analysis *analysis = report->analysis;
	auto_table struct table table = {};

	table_add_columns(&table, is_across_runs(analysis) ?
					  "Metric,Runs measured,Runs with hot windows" :
					  "Metric,Total (peak for RSS and swap),Median per window");
	table_add_columns(&table, "Hot windows,Highest score");
	vec_for_each(metric, &analysis->metrics) {
		if (!metric->nr_runs)
			continue;
		table_add(&table, cell_text(marked_name(analysis, metric->metric).text));
		if (is_across_runs(analysis)) {
			table_add(&table, cell_count(metric->nr_runs),
				  cell_count(metric->nr_hot_runs));
		} else {
			const struct series *series = &analysis->runs.items->series[metric->metric];

			table_add_amount(&table, metric->metric, (double)series->total, "");
			table_add_amount(&table, metric->metric, series->median, "");
		}
		table_add(&table, cell_count(metric->hot.nr),
			  cell_rounded(highest_score(analysis, metric->metric), 2));
	}
	report_table(report, &table);
	if (!analysis->options.nr_named && !analysis->options.all_metrics)
		report_text(
			report, BLOCK_PARAGRAPH,
			"The rest of this report covers only the main metrics. Use --metric or "
			"--all-metrics to add others. The CSV files cover every metric in the table above.");
	draw_overview(report);
}

static const struct blame_ranking *window_ranking(const struct report *report,
						  const struct hot_window *hot)
{
	return blame_get(report->analysis->blame, hot->run->run, hot->metric, hot->window->id);
}

static void add_hot_window(const struct report *report, struct table *table,
			   const struct hot_window *hot, bool has_code)
{
	const struct blame_ranking *ranking = window_ranking(report, hot);
	double code_share = ranking ? ranking->functions.items->share : NAN;
	auto_buf struct buf code = {};

	add_run_cell(report, table, hot->run);
	table_add(table, cell_count(hot->window->id),
		  cell_rounded(run_seconds_at(hot->run, hot->window->start_ns), 3));
	table_add_amount(table, hot->metric, (double)hot->value, "");
	table_add_amount(table, hot->metric, hot->run->series[hot->metric].median, "");
	table_add(table, cell_rounded(hot->score, 2));
	add_share_cells(table, hot->shares.nr ? hot->shares.items : NULL);
	if (ranking)
		culprit_describe(&code, ranking->functions.items);
	if (has_code)
		table_add(table, cell_text(ranking ? buf_string(&code) : NULL),
			  cell_percent(code_share));
}

static void describe_hot_metric(struct report *report, const struct metric_analysis *metric)
{
	size_t nr = nr_rows(report, metric->hot.nr);
	auto_table struct table table = {};
	bool has_code = false;

	report_text(report, BLOCK_SUBSECTION, "%s: %zu hot window%s",
		    marked_name(report->analysis, metric->metric).text, metric->hot.nr,
		    plural(metric->hot.nr));
	draw_hot_windows(report, metric->hot.items->run, metric->metric);
	if (is_across_runs(report->analysis))
		draw_hottest(report, metric);
	for (size_t i = 0; i < nr; i++)
		has_code |= window_ranking(report, &metric->hot.items[i]) != NULL;
	add_run_column(report, &table);
	table_add_columns(&table, "Window,Start (s),Value,Run's median,Score");
	table_add_columns(&table,
			  metric->hot.items->run->is_by_thread && !metric_is_level(metric->metric) ?
				  "Top thread,Thread's share" :
				  "Top process,Process's share");
	if (has_code)
		table_add_columns(&table, "Top function,Function's share");
	for (size_t i = 0; i < nr; i++)
		add_hot_window(report, &table, &metric->hot.items[i], has_code);
	add_ranking(report, &table, metric->hot.nr);
}

static void describe_hot_windows(struct report *report)
{
	static const char *const scores[] = {
		[HOT_ZSCORE] =
			"the z-score: how many standard deviations the value lies above the run's mean",
		[HOT_IQR] =
			"how many interquartile ranges (IQR) the value lies above the third quartile (Q3)",
		[HOT_TOP_PCT] = "the value's percentile rank, from 0 to 1",
	};
	const struct analysis *analysis = report->analysis;

	start_section(report, TOPIC_ATTRIBUTION, "Hot windows");
	report_text(
		report, BLOCK_PARAGRAPH,
		"A window's value is the sum over all its processes. A window is hot if its value "
		"is unusually high for its run (%s). The score is %s.",
		hot_rule(&analysis->options).text, scores[analysis->options.method]);
	describe_overview(report);
	vec_for_each(metric, &analysis->metrics) {
		const struct run_analysis *run = example_run(analysis, metric);

		if (run && metric->hot.nr)
			describe_hot_metric(report, metric);
		else if (run)
			draw_hot_windows(report, run, metric->metric);
	}
}

static void describe_whole_run(struct report *report, const share_vec *shares, enum metric metric)
{
	auto_table struct table table = {};

	table_add_columns(&table, "Process or thread,Share of the whole run");
	table_add_columns(&table, metric_is_level(metric) ? "Peak" : "Total");
	for (size_t i = 0; i < nr_rows(report, shares->nr); i++) {
		add_share_cells(&table, &shares->items[i]);
		table_add_amount(&table, metric, (double)shares->items[i].count, "");
	}
	add_ranking(report, &table, shares->nr);
}

static void describe_hot_entities(struct report *report, const struct metric_analysis *metric)
{
	auto_table struct table table = {};

	add_run_column(report, &table);
	table_add_columns(
		&table,
		"Process or thread,Mean share of a hot window,Hot windows,Total in hot windows,Highest value in a hot window");
	for (size_t i = 0; i < nr_rows(report, metric->entities.nr); i++) {
		const struct hot_entity *entity = &metric->entities.items[i];

		add_run_cell(report, &table, entity->run);
		add_share_cells(&table, &entity->share);
		table_add(&table, cell_count(entity->nr_hits));
		table_add_amount(&table, metric->metric, (double)entity->share.count, "");
		table_add_amount(&table, metric->metric, (double)entity->peak_count, "");
	}
	add_ranking(report, &table, metric->entities.nr);
}

static void describe_processes(struct report *report)
{
	const struct analysis *analysis = report->analysis;
	size_t before;

	start_section(report, TOPIC_ATTRIBUTION, "Processes");
	report_text(
		report, BLOCK_PARAGRAPH,
		"The totals over hot windows count only the top %zu processes or threads of each window (--attribution-top).",
		analysis->options.attribution_top);
	before = report->blocks.nr;
	vec_for_each(metric, &analysis->metrics) {
		const struct run_analysis *run = example_run(analysis, metric);

		if (!run)
			continue;
		report_text(report, BLOCK_SUBSECTION, "%s",
			    marked_name(analysis, metric->metric).text);
		if (!is_across_runs(analysis))
			draw_processes(report, run, metric->metric);
		draw_hot_entities(report, metric);
		if (!is_across_runs(analysis))
			describe_whole_run(report, &run->series[metric->metric].entities,
					   metric->metric);
		describe_hot_entities(report, metric);
	}
	if (report->blocks.nr == before)
		report_text(report, BLOCK_PARAGRAPH,
			    "No process had a value above 0 in these metrics.");
}

static void describe_ranking(struct report *report, const struct blame_ranking *ranking)
{
	auto_table struct table table = {};

	if (!ranking)
		return;
	report_text(report, BLOCK_PARAGRAPH, "In %s run '%s'%s:",
		    ranking->window_id == BLAME_WHOLE_RUN ?
			    "the whole" :
			    TEXTF("hot window %" PRIu64 " of", ranking->window_id),
		    ranking->run->label, ranking->is_estimate ? ", estimated from samples" : "");
	blame_ranking_table(&table, ranking);
	report_table(report, &table);
}

static void describe_functions(struct report *report)
{
	const struct analysis *analysis = report->analysis;
	size_t before;

	start_section(report, TOPIC_ATTRIBUTION, "Functions");
	before = report->blocks.nr;
	vec_for_each(metric, &analysis->metrics) {
		const struct run_analysis *run = example_run(analysis, metric);
		const struct blame_ranking *whole =
			run ? blame_get(analysis->blame, run->run, metric->metric,
					BLAME_WHOLE_RUN) :
			      NULL;

		if (!whole)
			continue;
		report_text(report, BLOCK_SUBSECTION, "%s", metric_name(metric->metric));
		draw_functions(report, whole);
		describe_ranking(report, whole);
		for (size_t i = 0; i < MIN(metric->hot.nr, NR_BLAMED_WINDOWS); i++)
			describe_ranking(report, window_ranking(report, &metric->hot.items[i]));
	}
	if (report->blocks.nr == before)
		report_text(
			report, BLOCK_PARAGRAPH,
			"No functions can be shown, because the recording has no events of these metrics. "
			"To get them, record with mem-window --emit-events.");
}

static void describe_pairs(struct report *report)
{
	const struct analysis *analysis = report->analysis;
	auto_free struct pair_overview *pairs = pairs_by_interest(analysis);
	auto_table struct table table = { .failed = !pairs };

	table_add_columns(
		&table,
		is_across_runs(analysis) ?
			"First metric,Second metric,Runs,Mean r,Most common lag,Mean |r| at the best lag,Evidence for the lag,Mean joint spikes" :
			"First metric,Second metric,r,Best lag,|r| at that lag,Evidence for the lag,Joint spikes");
	for (size_t i = 0; pairs && i < nr_rows(report, analysis->distinct_pairs.nr); i++) {
		const struct pair_overview *pair = &pairs[i];

		table_add(&table, cell_text(metric_name(pair->a)), cell_text(metric_name(pair->b)));
		if (is_across_runs(analysis))
			table_add(&table, cell_count(pair->nr_runs));
		table_add(&table, cell_rounded(pair->mean_r, 3), cell_signed(pair->dominant_lag),
			  cell_rounded(pair->mean_abs_peak_r, 3),
			  cell_text(pair->is_lag_weak ? "weak" : "good"),
			  cell_rounded(pair->mean_co_spikes, 2));
	}
	add_ranking(report, &table, analysis->distinct_pairs.nr);
}

static void describe_relations(struct report *report)
{
	start_section(report, TOPIC_RELATIONS, "Relations between metrics");
	if (!report->analysis->distinct_pairs.nr) {
		report_text(
			report, BLOCK_PARAGRAPH,
			"No relations were found. A relation needs several windows, and two metrics that vary and count different events.");
		return;
	}
	report_text(
		report, BLOCK_PARAGRAPH,
		"r is Pearson's correlation coefficient over the windows of a run. A lag is a delay between "
		"two metrics, in windows, and the best lag is the delay with the strongest correlation. %s "
		"If the evidence is weak, the lag may be due to chance. A joint spike is a window in which "
		"both metrics have a z-score of %g or more. "
		"Pairs that count the same events, such as minor_faults and anon_faults, are left out.",
		LAG_MEANING, report->analysis->options.spike_zscore);
	describe_pairs(report);
	draw_relations(report);
}

static void list_metrics(struct report *report, const char *what, u64 metrics)
{
	auto_buf struct buf names = {};

	put_metric_names(&names, metrics);
	if (names.size)
		report_text(report, BLOCK_ITEM, "%s: %s.", what, buf_string(&names));
}

static void describe_limits(struct report *report)
{
	const struct analysis *analysis = report->analysis;
	u64 in_some = 0, in_all = UINT64_MAX;

	vec_for_each(run, &analysis->runs) {
		in_some |= run->run->measured;
		in_all &= run->run->measured;
	}
	start_section(report, ALL_TOPICS, "Limits");
	list_metrics(report, "Not measured", ~in_some);
	list_metrics(report, "Measured in only some of the runs", in_some & ~in_all);
	vec_for_each(note, &analysis->blame->notes)
		report_text(report, BLOCK_ITEM, "Functions: %s", *note);
	if (report->figures_note.size)
		report_text(report, BLOCK_ITEM, "Figures: %s", buf_string(&report->figures_note));
}

void report_describe(struct report *report)
{
	const struct analysis *analysis = report->analysis;

	report->topics = ALL_TOPICS;
	report_text(report, BLOCK_TITLE, "Memory analysis of %s%s%s", analysis->options.input,
		    analysis->comparison ? ", compared with " : "",
		    analysis->options.compare ?: "");
	if (analysis->comparison) {
		start_section(report, TOPIC_OTHER, "What changed");
		report_describe_comparison(report, analysis->comparison);
	}
	describe_findings(report);
	describe_hot_windows(report);
	describe_processes(report);
	describe_functions(report);
	describe_relations(report);
	describe_limits(report);
}
