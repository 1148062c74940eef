// SPDX-License-Identifier: GPL-2.0-only
/* How complete a run's results are: counts its loss, and tells the user of it. */
#include "core/lib/base/file.h"
#include "core/lib/output/json.h"
#include "core/lib/perf/perf_open.h"
#include "core/lib/proc/procfs.h"
#include "core/run/run.h"

#define LONG_STACK_COPY 32768

/* Without --order, no order was promised. */
static u64 late_records(const struct run *run)
{
	return run->ordered || (run->replay && !run->stream.is_in_order) ? run->stream.order.late :
									   0;
}

static bool is_loss_exact(const struct run *run)
{
	if (!run->replay)
		return !run->capture.nr_ring_sources || perf_features()->lost_count;
	vec_for_each(source, &run->capture.sources.list) {
		if (!((*source)->attr.read_format & PERF_FORMAT_LOST))
			return false;
	}
	return true;
}

static const char *remedy_for_loss(const struct run *run)
{
	if (run->replay)
		return "the loss happened while the file was being recorded";
	if (run->pulls.nr && !run->capture.nr_ring_sources)
		return "the peer dropped them; add a filter on the sender, or write to a faster output on the receiver";
	if (run->pushdown.nr_missed >= howmany(run->root->lost, 2))
		return "the kernel skipped memprof's BPF program for these events, which may belong to any process; use --no-pushdown to avoid this loss";
	if (run->capture.rings_reduced)
		return "raise 'ulimit -l' or run as root, to get larger ring buffers";
	if (!run->capture.nr_ring_sources)
		return run->loss_advice ?: "narrow the target";
	return "raise -m, narrow the target, or write to a faster output";
}

/* A distribution's programs keep no frame pointers, and -g alone shows little of them. */
static void note_cut_stacks(const struct run *run)
{
	if (run->replay || run->nr_cut_stacks <= run->nr_named_stacks / 2)
		return;
	vec_for_each(source, &run->capture.sources.list) {
		const struct stack_options *stack = &(*source)->stack;

		if (!(*source)->has_stack || !stack->user || stack->max_frames ||
		    stack->copy_size >= LONG_STACK_COPY)
			continue;
		mp_note("most of the stacks %s; --user-callchain=dwarf%s follows them further",
			run->hides_stacks ? "end within a library, before their call site" :
					    "shown are [cut] short of their start",
			stack->is_dwarf ? ",32768" : "");
		return;
	}
}

void stats_report_quality(const struct run *run)
{
	const struct stream *stream = &run->stream;
	u64 lost = run->root->lost, late = late_records(run);

	/* If the reader has closed the pipe, as head does, the user does not want the rest. */
	if (run->writer.sink.reader_gone)
		return;
	/* The node that runs a step takes over its loss. */
	if (lost && !run->step)
		mp_note("lost %s%" PRIu64 " event%s; %s", is_loss_exact(run) ? "" : "at least ",
			lost, plural(lost), remedy_for_loss(run));
	else if (stream->lost_task_events)
		mp_note("lost %" PRIu64 " task events, so some names may be missing; %s",
			stream->lost_task_events, remedy_for_loss(run));
	if (late)
		mp_note("%" PRIu64 " record%s came too late to be put in order", late,
			plural(late));
	if (stream->throttled)
		mp_note("the kernel throttled sampling %" PRIu64
			" time%s; sample less often, or raise sysctl kernel.perf_event_max_sample_rate",
			stream->throttled, plural(stream->throttled));
	if (run->has_unread_strings)
		mp_note("str() could not read some strings, so they are n/a and no filter matches them; a string must be in memory or in the program's files, and at most 4,095 bytes long");
	note_cut_stacks(run);
}

void stats_put_json(struct buf *out, const struct run *run)
{
	auto_buf struct buf status = {};

	file_read(&status, "/proc/self/status");
	json_begin(out);
	json_uint(out, "delivered", run->root->emitted);
	json_uint(out, "filtered", run->stream.filtered);
	json_uint(out, "lost", run->root->lost);
	json_uint(out, "late", late_records(run));
	json_boolean(out, "lost_is_exact", is_loss_exact(run));
	if (run->pushers.list.nr)
		json_uint(out, "not_pushed", pushers_dropped(&run->pushers));
	json_uint(out, "lost_task_events", run->stream.lost_task_events);
	json_uint(out, "throttled", run->stream.throttled);
	json_uint(out, "samples", run->stream.samples);
	json_uint(out, "files_opened", run->stream.unwinder.modules.files_opened);
	json_uint(out, "duration_ns", run->end_ns - run->start_ns);
	json_uint(out, "memprof_cpu_ns", clock_ns(CLOCK_PROCESS_CPUTIME_ID));
	json_optional(out, "memprof_peak_rss_bytes", proc_value(&status, "VmHWM"));
	json_end_line(out);
}

/* Shows loss in the results themselves, for a reader who does not see standard error. */
struct loss {
	u64 lost;
};

static const struct mp_field fields[] = { MP_FIELD(struct loss, lost, MP_UNSIGNED, 0, NULL) };
static const struct mp_event loss_event = { "lost", fields, ARRAY_SIZE(fields) };

static bool shows_own_loss(const struct mp_node *root)
{
	vec_for_each(event, &root->outputs) {
		if (!mp_event_field(*event, "lost"))
			return false;
	}
	return !(root->profiler->flags & MP_FORWARDS);
}

int stats_write_loss(struct run *run, u64 time_ns)
{
	struct mp_node *root = run->root;
	struct loss loss = { root->lost - run->written_loss };
	struct mp_record record = { &loss_event, time_ns, -1, -1, -1, sizeof(loss), &loss };
	char count[24];

	/* A report in text is not broken up: its loss follows it. */
	if (!loss.lost || run->step || shows_own_loss(root) ||
	    (root->profiler->flags & MP_OWN_TEXT && mp_prints_text(root) && !root->finished))
		return 0;
	run->written_loss = root->lost;
	/* The header is long written, and has no column for the count. */
	snprintf(count, sizeof(count), "%" PRIu64, loss.lost);
	record.comm = run->writer.format == FORMAT_CSV	? count :
		      run->writer.format == FORMAT_TEXT ? "memprof" :
							  NULL;
	return run_write(run, &record);
}

void mp_add_lost(struct mp_node *node, uint64_t count)
{
	for (; node; node = node->parent)
		node->lost += count;
}

uint64_t mp_lost(const struct mp_node *node)
{
	return node->lost;
}

uint64_t mp_interval_lost(const struct mp_node *node)
{
	return node->lost - node->lost_before_interval;
}

uint64_t mp_nr_gaps(const struct mp_node *node)
{
	return node->run->stream.nr_gaps;
}

void mp_update_lost(struct mp_node *node)
{
	if (!node->run->replay)
		capture_count_lost(&node->run->capture, &node->run->stream);
}

void mp_set_loss_advice(struct mp_node *node, const char *advice)
{
	node->run->loss_advice = advice;
}
