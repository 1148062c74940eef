// SPDX-License-Identifier: GPL-2.0-only
/* One run, from its input to its outputs. */
#include <sys/stat.h>

#include "core/lib/base/format.h"
#include "core/lib/flame/flame.h"
#include "profilers/pt-flame/perfetto.h"
#include "profilers/pt-flame/pt_flame.h"

#define input_call(pt, callback, ...) \
	((pt)->input->callback ? (pt)->input->callback(&(pt)->job, ##__VA_ARGS__) : 0)

struct span_row {
	const char *function, *module, *caller;
	u64 start_ns, duration;
	bool whole;
};

static const struct mp_field span_fields[] = {
	MP_FIELD(struct span_row, function, MP_STRING, MP_FIELD_POINTER,
		 "The name of the function that was called"),
	MP_FIELD(
		struct span_row, duration, MP_UNSIGNED, 0,
		"How long the call took, in nanoseconds. The record's time is the end of the call"),
	MP_FIELD(struct span_row, start_ns, MP_UNSIGNED, 0, "When the call began"),
	MP_FIELD(struct span_row, whole, MP_BOOL, 0,
		 "Whether the trace has both the start and the end of the call"),
	MP_FIELD(struct span_row, caller, MP_STRING, MP_FIELD_POINTER | MP_FIELD_OPTIONAL,
		 "The function that made the call"),
	MP_FIELD(struct span_row, module, MP_STRING, MP_FIELD_POINTER | MP_FIELD_OPTIONAL,
		 "The program or library that contains the function"),
};

const struct mp_event span_event = { "span", span_fields, ARRAY_SIZE(span_fields) };

static int emit_span(struct pt_flame *pt, const struct thread *thread, const struct frame *frame,
		     u64 end_ns, bool is_whole)
{
	const struct function *function = frame->function;
	bool has_caller = thread->frames.nr >= thread_fragment_base(thread);
	struct span_row row = { .function = function->name,
				.module = *function->module ? function->module : NULL,
				.caller = has_caller ? frame[-1].function->name : NULL,
				.start_ns = frame->start_ns,
				.duration = end_ns - frame->start_ns,
				.whole = is_whole };
	struct mp_record record = { .event = &span_event,
				    .time_ns = end_ns,
				    .cpu = thread->cpu,
				    .pid = MAX(thread->pid, 0),
				    .tid = MAX(thread->tid, 0),
				    .size = sizeof(row),
				    .data = &row,
				    .comm = thread->comm,
				    .in_kernel = function->in_kernel };
	int taken = mp_emit(pt->job.node, &record);

	if (taken > 0 && !mp_is_wanted(pt->job.node))
		pt->engine.has_enough = true;
	return MIN(taken, 0);
}

static int take_span(const struct thread *thread, const struct frame *frame, u64 end_ns,
		     bool is_whole)
{
	struct pt_flame *pt = (void *)((char *)thread->engine - offsetof(struct pt_flame, engine));

	if (pt->emits_spans)
		return emit_span(pt, thread, frame, end_ns, is_whole);
	return is_whole ? summary_add_latency(pt, frame->function, end_ns - frame->start_ns) : 0;
}

/* Each CPU's text may well be called trace_0, trace_1 and so on. */
static int check_not_snapshot(const struct snapshots *snapshots, const char *input)
{
	const char *ending = input ? strrchr(input, '_') : NULL;
	struct stat trace, snapshot;

	if (!snapshots->prefix || !ending || strtoull(ending + 1, NULL, 10) >= snapshots->count)
		return 0;
	if (stat(input, &trace) || stat(TEXTF("%s%s", snapshots->prefix, ending), &snapshot) ||
	    trace.st_dev != snapshot.st_dev || trace.st_ino != snapshot.st_ino)
		return 0;
	return mp_usage_error("--stacks would overwrite the trace %s; choose another prefix",
			      input);
}

static int check_outputs(const struct pt_flame *pt)
{
	const char *needs_trace = pt->engine.max_branches ? "--limit" :
				  pt->emits_spans	  ? "pt-flame as an event source" :
							    NULL;
	struct mp_node *node = pt->job.node;
	int err = check_not_snapshot(&pt->engine.snapshots, mp_recording_name(node));

	for (size_t i = 0; i < pt->job.files.nr; i++) {
		const char *path = pt->job.files.items[i];

		err = err ?: check_not_snapshot(&pt->engine.snapshots, path);
		err = err ?: mp_declare_file(node, "the trace", path, MP_FILE_READ);
	}
	err = err ?: mp_declare_file(node, "--perfetto", pt->perfetto_path, MP_FILE_WRITTEN);
	err = err ?: mp_declare_file(node, "--last-stacks", pt->last_stacks_path, MP_FILE_WRITTEN);
	if (!err && needs_trace && pt->input->is_sampled)
		return mp_usage_error(
			"%s needs a trace of branches, and this run only has samples; use a CPU with Intel PT, or give --input an Intel PT recording",
			needs_trace);
	return err;
}

static int prepare_outputs(struct pt_flame *pt)
{
	struct flame_options graph = { pt->graph_path, pt->input->title, "time", "nanoseconds",
				       .sample_type = "wall" };
	int err = graph.path ? flame_new(&graph, &pt->flame) : 0;

	if (!err && pt->flame)
		err = mp_declare_file(pt->job.node, "--flame-graph", flame_path(pt->flame),
				      MP_FILE_WRITTEN);
	if (err || !(pt->wants_summary || pt->emits_spans))
		return err;
	pt->engine.take_span = take_span;
	return mp_declare(pt->job.node, pt->emits_spans ? &span_event : &summary_event);
}

int pt_flame_prepare(struct mp_node *node)
{
	struct pt_flame *pt = mp_state(node);
	struct pt_job *job = &pt->job;
	int err;

	job->node = node;
	job->engine = &pt->engine;
	job->wants_timeline =
		pt->perfetto_path || pt->last_stacks_path || pt->engine.snapshots.prefix;
	job->functions = functions_new();
	err = job->functions ? engine_init(&pt->engine, job->functions) : -ENOMEM;
	if (job->files.nr)
		pt->input = &script_input;
	else
		err = err ?: pt_choose_input(job, &pt->input);
	err = err ?: check_outputs(pt);
	if (err)
		return err;
	job->state = calloc(1, pt->input->state_size + 1);
	err = job->state ? input_call(pt, setup) : -ENOMEM;
	return err ?: prepare_outputs(pt);
}

int pt_flame_start(struct mp_node *node, u64 time_ns)
{
	struct pt_flame *pt = mp_state(node);
	int err = pt->flame ? flame_open(pt->flame) : 0;

	if (!err && pt->last_stacks_path)
		err = snapshot_check(pt->last_stacks_path);
	if (!err && pt->perfetto_path)
		err = perfetto_open(pt->perfetto_path, &pt->engine.perfetto);
	return err ?: input_call(pt, start, time_ns);
}

int pt_flame_record(struct mp_node *node, const struct mp_record *record)
{
	struct pt_flame *pt = mp_state(node);

	return input_call(pt, record, record);
}

int pt_flame_dump(struct mp_node *node)
{
	struct pt_flame *pt = mp_state(node);

	return input_call(pt, dump);
}

static void note_quality(const struct pt_flame *pt)
{
	const struct engine *engine = &pt->engine;
	const struct snapshots *snapshots = &engine->snapshots;

	if (!engine->nr_branches && !pt->input->is_sampled)
		mp_note("the trace has no branches of the chosen threads; check any -p, -t, -C or --comm");
	if (engine->nr_overflows)
		mp_note("the trace overflowed %" PRIu64
			" time%s; the missing time is shown as [overflow]",
			engine->nr_overflows, plural(engine->nr_overflows));
	if (engine->nr_errors)
		mp_note("the trace has %" PRIu64
			" decode error%s; the missing time is shown as [decode error]",
			engine->nr_errors, plural(engine->nr_errors));
	if (engine->nr_backward)
		mp_note("a thread's time sometimes runs backward, and those steps count as no time; if traces were joined, give them as separate files, and do not use perf's --deltatime");
	if (snapshots->prefix && snapshots->nr_taken < snapshots->count)
		mp_note("the trace lasts %" PRIu64 " ns, which was enough for %" PRIu64
			" of %" PRIu64 " stack snapshot%s; lower --stacks-after or --stacks-every",
			engine->last_ns - engine->first_ns, snapshots->nr_taken, snapshots->count,
			plural(snapshots->count));
}

static int write_graph(const struct pt_flame *pt)
{
	auto_ints int_vec path = {}; /* each caller's node in the graph, by depth */
	int err = flame_add_lost(pt->flame, mp_lost(pt->job.node), false) ?: vec_push(&path, 0);

	for (size_t i = 1; !err && i < pt->calls.nr; i++) {
		const struct call *call = pt->calls.items[i].node;
		const struct function *function = call->function;
		u32 depth = pt->calls.items[i].depth, at;
		struct flame_call added = {
			.frame = { .function = function->name,
				   .module = *function->module ? function->module : NULL,
				   .flags = function->in_kernel ? MP_FRAME_KERNEL : 0 },
			.is_root = pt->engine.by_comm && depth == 1,
			.total = call->total_ns,
			.self = call->self_ns,
			.calls = call->count,
		};

		if (!call->total_ns)
			continue;
		at = path.items[depth - 1];
		path.nr = depth;
		err = flame_add_call(pt->flame, &at, &added) ?: vec_push(&path, (int)at);
	}
	/* A trace's clock does not tell the time of day. */
	err = err ?: flame_end_slice(pt->flame, 0, 0);
	return err ?: flame_close(pt->flame);
}

int pt_flame_finish(struct mp_node *node)
{
	struct pt_flame *pt = mp_state(node);
	struct engine *engine = &pt->engine;
	int err = input_call(pt, finish);

	if (err)
		return err;
	note_quality(pt);
	if (pt->last_stacks_path)
		err = snapshot_write(engine, pt->last_stacks_path, engine->last_ns);
	err = err ?: engine_finish(engine);
	err = err ?: calls_list(engine->top, &pt->calls);
	if (!err && pt->flame)
		err = write_graph(pt);
	if (!err && engine->perfetto)
		err = perfetto_write(engine->perfetto);
	if (!err && pt->wants_summary)
		err = summary_report(pt);
	return err;
}

void pt_flame_destroy(struct mp_node *node)
{
	struct pt_flame *pt = mp_state(node);

	if (pt->job.state && pt->input->destroy)
		pt->input->destroy(&pt->job);
	free(pt->job.state);
	summary_fini(pt);
	vec_fini(&pt->calls);
	flame_free(pt->flame);
	perfetto_free(pt->engine.perfetto);
	engine_fini(&pt->engine);
	functions_free(pt->job.functions);
}
