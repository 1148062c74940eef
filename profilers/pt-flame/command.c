// SPDX-License-Identifier: GPL-2.0-only
/* The command line of pt-flame. */
#include <sys/stat.h>

#include "core/lib/base/format.h"
#include "core/lib/base/recording_kind.h"
#include "core/lib/base/wall_clock.h"
#include "profilers/pt-flame/pt_flame.h"

#define DEFAULT_INPUT "perf.data"
#define DEFAULT_GRAPH "flame.svg"

/* The options that say what to capture. */
#define CAPTURE_OPTIONS \
	"pids tids cpus comm cgroups duration record overwrite kernel method freq address-filter"

static bool asks_for_capture(const struct mp_node *node)
{
	return mp_option_given(node, CAPTURE_OPTIONS) || mp_program_name(mp_target(node)->program);
}

static int read_text(struct mp_node *node, struct pt_job *job, struct mp_strings files)
{
	job->files = files;
	mp_set_offline(node);
	wall_clock_fix(0);
	return 0;
}

/* With no operand and no target: standard input, or else ./perf.data, or else all CPUs. */
static int choose_default_source(struct mp_node *node, struct pt_job *job)
{
	static const char *dash = "-";
	struct stat status = {};

	fstat(STDIN_FILENO, &status);
	/* The pipe may only be inherited, as from ssh, so say what the run is waiting for. */
	if (S_ISFIFO(status.st_mode))
		mp_note("reading 'perf script' text from standard input");
	if (S_ISFIFO(status.st_mode) || S_ISREG(status.st_mode))
		return read_text(node, job, (struct mp_strings){ &dash, 1 });
	if (access(DEFAULT_INPUT, F_OK))
		return 0;
	mp_note("reading " DEFAULT_INPUT);
	return mp_open_recording(node, DEFAULT_INPUT);
}

static int choose_source(struct mp_node *node, struct pt_job *job)
{
	const struct mp_strings *files = mp_operands(node);
	bool may_choose = !mp_is_nested(node) && !mp_is_replay(node) && !asks_for_capture(node);
	bool is_recording;
	int err;

	if (!files->nr)
		return may_choose ? choose_default_source(node, job) : 0;
	is_recording = recording_kind_of(files->items[0]) == RECORDING_PERF_DATA;
	if (may_choose && is_recording && files->nr == 1)
		return mp_open_recording(node, files->items[0]);
	err = mp_refuse(
		node, CAPTURE_OPTIONS " input",
		TEXTF(is_recording ?
			      "a recording is named without --input; give it as --input %s" :
			      "'%s' is read as 'perf script' text; a program to run must follow '--'",
		      files->items[0]));
	if (!err && mp_program_name(mp_target(node)->program))
		return mp_usage_error(
			"pt-flame cannot both read '%s' and run a program; leave one out",
			files->items[0]);
	return err ?: read_text(node, job, *files);
}

static int choose_outputs(struct mp_node *node, struct pt_flame *pt)
{
	int err = mp_refuse(node, "interval", "pt-flame reports only at the end; leave it out");
	bool has_others;

	err = err   ?:
		      mp_refuse(node, "kernel-callchain",
				"--kernel adds the kernel's functions; use that");
	if (!err && !pt->engine.snapshots.prefix)
		err = mp_refuse(node, "stacks-after stacks-every stacks-count",
				"the snapshots have no file names; add --stacks PREFIX");
	if (mp_is_nested(node))
		pt->emits_spans = !pt->wants_summary;
	else
		pt->wants_summary |= mp_option_given(node, "output format filter exit-N");
	has_others = pt->graph_path || pt->perfetto_path || pt->last_stacks_path ||
		     pt->wants_summary || pt->emits_spans;
	pt->engine.ends_with_snapshots = !has_others;
	pt->chose_graph = !has_others && !pt->engine.snapshots.prefix;
	if (pt->chose_graph)
		pt->graph_path = DEFAULT_GRAPH;
	return err;
}

/* The core explains what is opened in the kernel, which for a saved trace is nothing. */
static void explain_reading(const struct pt_flame *pt)
{
	const char *input = mp_recording_name(pt->job.node);

	for (size_t i = 0; i < pt->job.files.nr; i++)
		mp_note("would read %s as 'perf script' text", pt->job.files.items[i]);
	if (input)
		mp_note("would read the recording %s", input);
}

static int command_setup(struct mp_node *node)
{
	struct pt_flame *pt = mp_state(node);
	int err = choose_outputs(node, pt);

	err = err ?: choose_source(node, &pt->job);
	err = err ?: pt_flame_prepare(node);
	if (!err && mp_option_given(node, "explain"))
		explain_reading(pt);
	return err;
}

static int command_finish(struct mp_node *node)
{
	const struct pt_flame *pt = mp_state(node);
	int err = pt_flame_finish(node);

	if (!err && pt->chose_graph)
		mp_note("wrote " DEFAULT_GRAPH);
	return err;
}

#define AT(member) offsetof(struct pt_flame, member)

static const struct mp_option command_options[] = {
	{ "jobs", 'j', MP_OPTION_UINT, AT(job.jobs), "COUNT",
	  "Decode on this many threads. The results do not depend on the number", 0, MAX_JOBS,
	  .default_value = "1" },
	{ "flame-graph", 0, MP_OPTION_STRING, AT(graph_path), "FILE",
	  "Write the flame graph to FILE.svg, FILE.folded or FILE.pb.gz (pprof)",
	  .completion = MP_COMPLETE_FILE },
	{ "summary", 0, MP_OPTION_FLAG, AT(wants_summary), NULL,
	  "Print each function's calls, times and latencies" },
	{ "by-comm", 0, MP_OPTION_FLAG, AT(engine.by_comm), NULL,
	  "Put each stack of the graph under its thread's name" },
	{ "perfetto", 0, MP_OPTION_STRING, AT(perfetto_path), "FILE",
	  "Save every call for Perfetto, in the Fuchsia trace format",
	  .completion = MP_COMPLETE_FILE },
	{ "stacks", 0, MP_OPTION_STRING, AT(engine.snapshots.prefix), "PREFIX",
	  "Save snapshots of all threads' stacks as PREFIX_0, PREFIX_1 and so on" },
	{ "stacks-after", 0, MP_OPTION_NANOSECONDS, AT(engine.snapshots.after_ns), "TIME",
	  "The time from the first branch to the first snapshot, such as 5ms. A bare number is in nanoseconds",
	  0, MAX_SNAPSHOT_NS, .default_value = "2ms" },
	{ "stacks-every", 0, MP_OPTION_NANOSECONDS, AT(engine.snapshots.every_ns), "TIME",
	  "The time between snapshots, such as 100us. A bare number is in nanoseconds", 1,
	  MAX_SNAPSHOT_NS, .default_value = "1ms" },
	{ "stacks-count", 0, MP_OPTION_UINT, AT(engine.snapshots.count), "COUNT",
	  "The number of snapshots", 1, MAX_SNAPSHOTS, .default_value = "1" },
	{ "last-stacks", 0, MP_OPTION_STRING, AT(last_stacks_path), "FILE",
	  "Save a snapshot of all threads' stacks at the end of the trace",
	  .completion = MP_COMPLETE_FILE },
	{ "limit", 0, MP_OPTION_UINT, AT(engine.max_branches), "COUNT",
	  "Replay only the first COUNT branches", 0, INT64_MAX },
	{ "method", 0, MP_OPTION_CHOICE, AT(job.method), "METHOD",
	  "'pt' traces with Intel PT, 'sampled' estimates the times from samples, and 'auto' uses Intel PT if the CPU has it",
	  .choices = "auto pt sampled", .default_value = "auto" },
	{ "kernel", 0, MP_OPTION_FLAG, AT(job.kernel), NULL, "Include the kernel's functions" },
	{ "address-filter", 0, MP_OPTION_LIST, AT(job.address_filters), "FILTER",
	  "Trace only this code. The syntax is that of perf record --filter: 'filter main @ /bin/ls'" },
	{ "freq", 'F', MP_OPTION_UINT, AT(job.frequency), "HZ",
	  "Without Intel PT, sample each running thread this many times a second", 1, 100000,
	  .default_value = "999" },
	{},
};

static const struct mp_help pt_flame_help = {
	.topic = MP_TOPIC_TIME,
	.operands = MP_COMPLETE_FILE,
	.events = (const struct mp_event *const[]){ &span_event, &summary_event, NULL },
	.examples = "  memprof pt-flame -j 4\n"
		    "  memprof pt-flame -p PID --duration 0.5\n"
		    "  memprof pt-flame -j 4 script_out* --flame-graph out.folded --summary\n"
		    "  memprof trace -e 'pt-flame/--filter \"duration>1000\"/' --input perf.data\n",
};

static const struct mp_profiler pt_flame_profiler = {
	.version = MP_INTERFACE_VERSION,
	.flags = MP_OWN_TEXT,
	.name = "pt-flame",
	.summary = "Draw an exact wall-clock flame graph from Intel PT, or estimate one without it",
	.usage = "[options] [TEXT_FILE... | -- PROGRAM ARGS]",
	.help = "pt-flame reads branches from files of 'perf script' text, or from the recording of --input,\n"
		"or traces the target. With none of these, it reads standard input if that is a pipe or a\n"
		"file, or else ./perf.data if that exists, or else it traces all CPUs. If no output is chosen,\n"
		"it writes flame.svg. Times are wall-clock times, added up over all threads.\n"
		"As an event source of another profiler, pt-flame emits a record for each call.\n",
	.options = command_options,
	.max_operands = UINT32_MAX,
	.refuses = "interval call-graph kernel-callchain python-callchain",
	.state_size = sizeof(struct pt_flame),
	.setup = command_setup,
	.start = pt_flame_start,
	.record = pt_flame_record,
	.dump = pt_flame_dump,
	.finish = command_finish,
	.destroy = pt_flame_destroy,
	.more_help = &pt_flame_help,
};
MP_REGISTER(pt_flame_profiler);
