// SPDX-License-Identifier: GPL-2.0-only
#include <sys/epoll.h>

#include "core/capture/recorder.h"
#include "core/run/graph.h"
#include "core/run/input.h"
#include "core/run/pull.h"
#include "core/run/run.h"
#include "core/run/timeline.h"
#include "core/target/signals.h"

int run_init(struct run *run, const struct mp_profiler *profiler, char **argv)
{
	*run = (struct run){ .stream = { .target = &run->target, .receive = input_receive },
			     .pushdown = { &run->capture.sources, &run->stream } };
	writer_init(&run->writer);
	run->watches.epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	if (run->watches.epoll_fd < 0)
		return mp_error(errno, "cannot create an epoll instance: %m");
	run->tracepoints = tracepoints_new();
	if (!run->tracepoints)
		return -ENOMEM;
	tracepoints_use_running_kernel(run->tracepoints);
	run->catalog = catalog_new(run->tracepoints);
	return run->catalog ? node_new(run, NULL, profiler, argv, &run->root) : -ENOMEM;
}

int run_claim_stdout(struct run *run, const char *option)
{
	if (run->stdout_user)
		return mp_usage_error(
			"%s and %s both need standard output; send one of them to a file",
			run->stdout_user, option);
	run->stdout_user = option;
	return program_send_output_to_stderr(run->target.program);
}

bool run_has_no_reader(const struct run *run)
{
	return run->writer.sink.reader_gone || recorder_has_no_reader(run->stream.recorder) ||
	       pushers_have_no_reader(&run->pushers);
}

void run_stop_events(struct run *run, const struct mp_node *node)
{
	pushdown_stop(&run->pushdown, node);
	capture_stop(&run->capture, node);
}

int run_choose_input(struct run *run)
{
	const struct mp_node *root = run->root;
	const struct settings *settings = &root->settings;
	int err = target_init(&run->target, settings, root->line.program);

	err = err ?: signals_prepare();
	if (!err && settings->record && strcmp(settings->record, "-") == 0)
		err = run_claim_stdout(run, "--record -");
	return err || !settings->input ?
		       err :
		       replay_open(settings, &run->stream, &run->capture.sources, &run->replay);
}

static int prepare_recorder(struct run *run)
{
	int err;

	if (run->replay)
		return mp_usage_error(
			"--record saves a live run, so it cannot be used with --input");
	err = recorder_prepare(&run->capture);
	vec_for_each(node, &run->nodes) {
		if (!err && ((*node)->profiler->flags & MP_LIVE_ONLY))
			mp_note("%s cannot be replayed from the recording; use push=FILE to save its records",
				(*node)->profiler->name);
	}
	run->stream.detail = MAX(run->stream.detail, MP_WATCH_CODE);
	return err;
}

/* PROGRAM is loaded only now, so that any node could still change its environment. */
static int prepare_nodes(struct run *run)
{
	int err = program_end_setup(run->target.program);

	run->is_set_up = true;
	for (size_t i = run->nodes.nr; !err && i--;)
		err = node_call(run->nodes.items[i], prepare);
	vec_for_each(node, &run->nodes)
		err = err ?: node_complete_sources(*node);
	return err ?: stacks_configure(run);
}

static int set_up(struct run *run)
{
	struct mp_node *root = run->root;
	const struct settings *settings = &root->settings;
	int err;

	/* Whether a record is the target's depends on the renames and forks before it. */
	run->stream.drops_children = sources_reach_unwanted_children(&run->target);
	run->ordered = run->target.comm[0] || run->stream.drops_children;
	err = node_setup(root);
	/* This is checked after setup(), because a profiler may open a recording there. */
	if (!err && settings->symfs && !run->replay)
		return mp_usage_error("--symfs is for a recording; give --input too");
	if (!err && run->is_offline &&
	    (run->capture.sources.list.nr || run->watches.by_fd.nr || run->pulls.nr))
		return mp_usage_error(
			"one run cannot read both files of text and live events; use a separate command for each");
	err = err ?: prepare_nodes(run);
	if (!err && settings->record)
		err = prepare_recorder(run);
	vec_for_each(node, &run->nodes)
		err = err ?: node_check_options(*node);
	/* With --flame-graph, records are written only if -o or --format is given. */
	run->writes_records =
		settings->output ||
		(!run->stdout_user && (!root->graph || mp_option_given(root, "format")));
	err = err ?: timeline_check(run);
	err = err ?: summaries_plan(run);
	return err ?: overlaps_check(run);
}

/* Files are opened last, so that a mistake in the command does not empty an earlier result. */
static int open_outputs(struct run *run, struct sink *stats)
{
	const struct mp_node *root = run->root;
	const char *path = root->settings.output;
	int err = root->settings.stats ? sink_open(stats, root->settings.stats, SINK_REPLACE) : 0;

	vec_for_each(node, &run->nodes)
		err = err ?: graph_open(*node);
	if (!err && path)
		err = run->writes_page ? page_open(run) :
					 sink_open(&run->writer.sink, path, SINK_REPLACE);
	if (run->buffers_output)
		sink_spool(&run->writer.sink);
	if (!err && root->settings.record)
		err = recorder_open(&run->capture, &run->stream, &root->settings);
	run->pushers.root = root;
	run->pushers.clock = run->writer.clock;
	run->pushers.waits = run->replay;
	err = err ?: pushers_open(&run->pushers);
	if (err || run->writer.format != FORMAT_CSV || (run->stdout_user && !path))
		return err;
	run->writer.csv.has_stacks = run->has_stacks || run->pulls.nr;
	return csv_begin(&run->writer.csv, &run->writer.sink.buf, root->outputs.items,
			 root->outputs.nr);
}

static int offline_run(struct run *run)
{
	run->end_ns = now_ns();
	return timeline_start(run, run->end_ns) ?: timeline_finish(run, NULL);
}

/* If one output cannot be written, the other outputs are still written. */
static void close_outputs(struct run *run, struct sink *stats)
{
	struct ending *ending = &run->ending;

	ending_note_failure(ending, stats_write_loss(run, run->end_ns));
	ending_note_failure(ending, sink_settle(&run->writer.sink));
	ending_note_failure(ending, recorder_close(run->stream.recorder));
	ending_note_failure(ending, pushers_close(&run->pushers, run->end_ns));
	stats_report_quality(run);
	hotplug_report(&run->cpu_stays, &run->target);
	if (run->root->settings.stats)
		stats_put_json(&stats->buf, run);
	ending_note_failure(ending, sink_close(stats));
	ending_note_failure(ending, page_write(run, true));
	ending_note_failure(ending, sink_close(&run->writer.sink));
}

static int measure(struct run *run)
{
	bool is_live = !run->replay && !run->is_offline;
	guarded(sink_fini) struct sink stats;
	int err;

	sink_init(&stats);
	/* This may wait for a guest. Signals are not caught yet, so Ctrl-C ends the wait. */
	err = shown_clock_new(&run->root->settings.clock, &run->writer.clock);
	err = err ?: mp_catch_signals();
	if (!err && is_live)
		err = capture_open(&run->capture, &run->stream, &run->root->settings,
				   run->pulls.nr + QUEUE_LANES);
	if (!err && is_live && run->ordered)
		run->queue.is_open = true;
	if (!err && is_live)
		err = hotplug_begin(&run->cpu_stays, &run->target);
	err = err ?: open_outputs(run, &stats);
	catalog_close_files(run->catalog);
	if (!err && is_live) {
		err = capture_learn_tasks(&run->capture, &run->stream);
		target_note_if_empty(&run->target);
	}
	err = err ?: (is_live ? loop_run : run->replay ? player_run : offline_run)(run);
	if (!err)
		close_outputs(run, &stats);
	return err;
}

/* Removes all that measures, and frees what it took. This may be repeated. */
static void tear_down(struct run *run)
{
	pushdown_fini(&run->pushdown);
	capture_fini(&run->capture);
	while (run->nodes.nr)
		node_free(run->nodes.items[--run->nodes.nr]);
	call_sites_fini(&run->call_sites);
	stack_set_clear(&run->kept_stacks);
	recorder_free(take(run->stream.recorder));
	stream_fini(&run->stream);
	pushers_free(&run->pushers);
	pulls_free(run);
	ending_fini(&run->ending);
}

int run_execute(struct run *run)
{
	struct mp_node *root = run->root;
	struct sink *sink = &run->writer.sink;
	int err = run_choose_input(run);

	run->writer.format = root->settings.format;
	if (!err && root->line.wants_fields)
		return node_describe_events(root, &sink->buf) ?: sink_close(sink);
	err = err ?: set_up(run);
	if (err)
		return err;
	if (root->settings.explain)
		return explain_run(run, &sink->buf) ?: sink_close(sink);
	if (root->done)
		return sink_close(sink);

	err = measure(run);
	if (!program_is_released(run->target.program))
		return err ?: run->ending.has_failed;
	ending_note_failure(&run->ending, err);
	/* A program that goes on must not pay for a measurement that has ended. */
	if (!mp_program_has_exited(run->target.program))
		tear_down(run);
	return ending_await_program(&run->ending, run->target.program);
}

void run_fini(struct run *run)
{
	if (run->target.program && run->target.program->name)
		mp_take_signals_from_program();
	target_fini(&run->target);
	tear_down(run);
	vec_fini(&run->nodes);
	watches_fini(&run->watches);
	overlaps_fini(&run->files);
	vec_fini(&run->frames);
	replay_free(run->replay);
	writer_fini(&run->writer);
	catalog_free(run->catalog);
	vec_fini(&run->cpu_stays);
	tracepoints_free(run->tracepoints);
}
