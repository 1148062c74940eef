// SPDX-License-Identifier: GPL-2.0-only
/* analyze: from recorded windows to findings. */
#include <limits.h>

#include <memprof/profiler.h>

#include "core/lib/base/escape.h"
#include "core/lib/output/sink.h"
#include "profilers/tools/analyze/analysis.h"
#include "profilers/tools/analyze/blame.h"
#include "profilers/tools/analyze/compare.h"
#include "profilers/tools/analyze/folder.h"

static int name_metrics(struct analysis_options *options)
{
	const struct mp_strings *lists = &options->metric_lists;

	for (size_t i = 0; i < lists->nr; i++) {
		auto_free char *list = strdup(lists->items[i]);
		char *rest = list;

		if (!list)
			return -ENOMEM;
		while (rest) {
			int metric = metric_parse(strsep(&rest, ","));

			if (metric < 0)
				return metric;
			if (!(options->named_bits & metric_bit(metric)))
				options->named[options->nr_named++] = metric;
			options->named_bits |= metric_bit(metric);
		}
	}
	return 0;
}

/* The default thresholds depend on the method, so the option table cannot hold them. */
static int choose_thresholds(struct analysis_options *options, const struct mp_command *command)
{
	static const double defaults[] = { [HOT_ZSCORE] = 2, [HOT_IQR] = 1.5, [HOT_TOP_PCT] = 10 };

	if (!mp_command_option_given(command, "hotspot-threshold"))
		options->threshold = defaults[options->method];
	if (!mp_command_option_given(command, "spike-zscore"))
		options->spike_zscore =
			options->method == HOT_ZSCORE ? options->threshold : defaults[HOT_ZSCORE];
	if (options->method == HOT_TOP_PCT && options->threshold > 100)
		return mp_usage_error(
			"with top_pct, --hotspot-threshold takes a percentage from 0 to 100, not %g",
			options->threshold);
	return 0;
}

static int check_combinations(const struct analysis_options *options,
			      const struct mp_command *command)
{
	if (options->all_metrics && options->metric_lists.nr)
		return mp_usage_error("give --metric or --all-metrics, not both");
	if (!options->output && mp_command_option_given(command, "baseline figures"))
		return mp_usage_error("--%s needs a folder to write to; add -o DIR",
				      options->baseline ? "baseline" : "figures");
	if (!options->compare && mp_command_option_given(command, "fail-above compare-by"))
		return mp_usage_error(
			"--%s needs the runs to compare with; add --compare OTHER_DIR",
			options->compare_by ? "compare-by" : "fail-above");
	if (options->compare && options->run)
		return mp_usage_error(
			"--run cannot be used with --compare; record each set of runs into a folder of its own");
	if (options->compare && mp_command_option_given(command, "pid"))
		return mp_usage_error(
			"--pid cannot be used with --compare, because the pids differ from run to run");
	return 0;
}

static int read_options(struct analysis_options *options, const struct mp_command *command)
{
	int err;

	if (!command->operands.nr)
		return mp_usage_error(
			"analyze needs input; name a folder that 'mem-window -o' wrote, or a folder that contains such folders");
	options->input = command->operands.items[0];
	if (!mp_command_option_given(command, "pid"))
		options->pid = MP_MISSING;
	if (!mp_command_option_given(command, "fail-above"))
		options->fail_above = NAN;
	err = check_combinations(options, command);
	err = err ?: name_metrics(options);
	return err ?: choose_thresholds(options, command);
}

static int print_findings(const struct analysis *analysis)
{
	auto_buf struct buf out = {};

	if (analysis->comparison) {
		comparison_put_findings(&out, analysis->comparison);
	} else {
		vec_for_each(line, &analysis->findings) {
			escape_text(&out, *line, strlen(*line));
			buf_putc(&out, '\n');
		}
	}
	return sink_print(&out);
}

static int print_report_path(const char *folder)
{
	auto_buf struct buf out = {};

	buf_puts(&out, "The report is ");
	escape_text(&out, folder, strlen(folder));
	buf_puts(&out, ends_with(folder, "/") ? "report.html\n" : "/report.html\n");
	return sink_print(&out);
}

static int analyze_main(const struct mp_command *command)
{
	guarded(analysis_fini) struct analysis analysis = {
		*(struct analysis_options *)command->state
	};
	const struct analysis_options *options = &analysis.options;
	guarded(comparison_fini) struct comparison comparison = { options };
	guarded(blame_fini) struct blame blame = { options };
	int err = read_options(&analysis.options, command) ?: analysis_make(&analysis);

	analysis.blame = &blame;
	if (!err && options->compare) {
		analysis.comparison = &comparison;
		err = comparison_make(&comparison, &analysis.list);
	}
	/* Without -o, a comparison prints no findings about windows. */
	if (!err && (!options->compare || options->output)) {
		caveats_make(&analysis);
		err = blame_make(&blame, &analysis) ?: findings_make(&analysis);
	}
	err = err ?: print_findings(&analysis);
	if (!err && options->output)
		err = folder_write(&analysis) ?: print_report_path(options->output);
	return err ?: comparison_gate(&comparison);
}

#define MAX_THRESHOLD 1000000
#define METRIC_CHOICE(upper, lower, ...) #lower " "
#define OPTION(name, letter, type, member, ...)                                            \
	{                                                                                  \
		name, letter, MP_OPTION_##type, offsetof(struct analysis_options, member), \
			__VA_ARGS__                                                        \
	}

static const struct mp_option analyze_options[] = {
	OPTION("output", 'o', STRING, output, "OUT_DIR",
	       "Also write tables, figures and reports into this folder",
	       .completion = MP_COMPLETE_FOLDER),
	OPTION("metric", 0, LIST, metric_lists, "NAME,...",
	       "Look for hot windows only in these metrics (default: all that were measured)",
	       .alias = "metrics", .choices = WINDOW_METRICS(METRIC_CHOICE),
	       .flags = MP_OPTION_COMMAS | MP_OPTION_OPEN_CHOICES),
	OPTION("all-metrics", 0, FLAG, all_metrics, NULL,
	       "Draw figures for every metric, and also write tables for metrics that are missing or always 0"),
	OPTION("hotspot-method", 0, CHOICE, method, "METHOD",
	       "How to decide that a window is hot: zscore, iqr or top_pct",
	       .choices = "zscore iqr top_pct", .default_value = "zscore"),
	OPTION("hotspot-threshold", 0, REAL, threshold, "NUMBER",
	       "The method's threshold for a hot window (default: 2 for zscore, 1.5 for iqr, 10 for top_pct)",
	       0, MAX_THRESHOLD),
	OPTION("top", 0, UINT, top, "ROWS", "Show this many rows in each ranking", 1, INT_MAX,
	       .default_value = "20"),
	OPTION("attribution-top", 0, UINT, attribution_top, "ROWS",
	       "List this many processes for each hot window in the tables that cover all runs", 1,
	       INT_MAX, .default_value = "5"),
	OPTION("pid", 'p', UINT, pid, "PID", "Analyze only this process", 1, INT_MAX,
	       .completion = MP_COMPLETE_PID),
	OPTION("run", 0, STRING, run, "LABEL", "Analyze only the run with this label or run_id"),
	OPTION("max-lag", 0, UINT, max_lag, "WINDOWS",
	       "When correlating two metrics, try delays of up to this many windows", 0, MAX_LAG,
	       .default_value = "5"),
	OPTION("spike-zscore", 0, REAL, spike_zscore, "NUMBER",
	       "Count a joint spike when two metrics both reach this z-score in one window (default: the threshold of the zscore method)",
	       0, MAX_THRESHOLD),
	OPTION("binary", 0, STRING, binary, "FILE",
	       "Read function names from this program, if the run has no mappings.jsonl or the program has moved",
	       .completion = MP_COMPLETE_FILE),
	OPTION("figures", 0, STRING, figures, "FORMAT",
	       "The file format of the figures: pdf, svg, png or none",
	       .choices = "pdf svg png none", .default_value = "pdf"),
	OPTION("baseline", 0, FLAG, baseline, NULL,
	       "Also write baseline_input.csv, the input file of ebpf-mem-analyzer"),
	OPTION("compare", 0, STRING, compare, "OTHER_DIR",
	       "Show what changed from the older runs in OTHER_DIR to the runs in DIR",
	       .completion = MP_COMPLETE_FOLDER),
	OPTION("compare-by", 0, STRING, compare_by, "BASIS",
	       "With --compare: compare each run's total, or its rate per second",
	       .choices = "total rate"),
	OPTION("fail-above", 0, REAL, fail_above, "PERCENT",
	       "With --compare: exit with status 1 if a metric rose by more than this percentage",
	       0, MAX_THRESHOLD),
	{}
};

static const struct mp_help analyze_help = {
	.topic = MP_TOPIC_RESULTS,
	.operands = MP_COMPLETE_FILE,
	.examples =
		"  memprof mem-window -i 100 --emit-events -o run -- PROGRAM && memprof analyze run\n"
		"  memprof analyze runs -o results --metric minor_faults,rss_bytes --figures svg\n"
		"  memprof analyze new --compare old --metric minor_faults --fail-above 5\n",
};

static const struct mp_profiler analyze_profiler = {
	.version = MP_INTERFACE_VERSION,
	.name = "analyze",
	.summary = "Find the spikes in a mem-window recording, and the code that caused them",
	.usage = "DIR [-o OUT_DIR] [options]",
	.help = "DIR is a folder that 'mem-window -o' or ebpf-mem-profiler wrote, or a folder that contains\n"
		"such folders. analyze looks for hot windows: time windows in which a metric is much higher\n"
		"than in the rest of the run. It prints the processes and functions that caused them. With\n"
		"-o, it also writes tables, figures and OUT_DIR/report.html. To see function names and\n"
		"source lines, record with 'mem-window --emit-events'.\n",
	.options = analyze_options,
	.max_operands = 1,
	.state_size = sizeof(struct analysis_options),
	.main = analyze_main,
	.more_help = &analyze_help,
};
MP_REGISTER(analyze_profiler);
