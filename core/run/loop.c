// SPDX-License-Identifier: GPL-2.0-only
/* The event loop of a live run. */
#include <sys/epoll.h>

#include "core/capture/recorder.h"
#include "core/run/graph.h"
#include "core/run/pull.h"
#include "core/run/run.h"
#include "core/run/timeline.h"
#include "core/target/signals.h"

/* Rings below their watermark are read, and the output is flushed, at least this often. */
#define POLL_NS (50 * NS_PER_MS)

/*
 * How long a record may take from its timestamp to its ring. That is microseconds, unless the
 * hypervisor takes the CPU away in between.
 */
#define ORDER_SLACK_NS (30 * NS_PER_MS)
/* The same limit for a record from a peer, which has its own slack and polling. */
#define REMOTE_SLACK_NS (250 * NS_PER_MS)

/* Exact loss is read from each descriptor, and there may be very many. */
#define LOSS_POLL_NS NS_PER_SEC

/*
 * In a burst that comes faster than it can be written, the rings are emptied into memory between
 * slices of work. A terminal must show the present, so there the delay is limited too.
 */
#define SLICE_RECORDS 4096
#define MAX_BACKLOG_NS (500 * NS_PER_MS)
#define MAX_BACKLOG_BYTES (256 << 20)

/* A program that shuts down within this time after Ctrl-C needs no comment. */
#define INTERRUPT_NOTE_NS (2 * NS_PER_SEC)

/* The epoll keys of what the next batch reads, and of signals. */
#define KEY_BATCH WATCH_KEY_END
#define KEY_SIGNAL (WATCH_KEY_END + 1)

struct loop {
	struct record_feed feed;
	struct run *run;
	u64 slack_ns;
	u64 target_checked_ns, loss_counted_ns, loss_written_ns;
	u64 read_ns; /* the rings have been read up to it */
	bool is_behind, loss_noted, interrupt_noted, stopped;
};

static int watch_inputs(const struct loop *loop)
{
	const struct run *run = loop->run;
	int err = watches_add_fd(&run->watches, signals_fd(), EPOLLIN, KEY_SIGNAL);

	vec_for_each(ring, &run->capture.rings) {
		if (!ring->backward)
			err = err ?: watches_add_fd(&run->watches, ring->fd, EPOLLIN, KEY_BATCH);
	}
	if (run->capture.standby)
		err = err   ?:
			      watches_add_fd(&run->watches, standby_fd(run->capture.standby),
					     EPOLLIN | EPOLLET, KEY_BATCH);
	vec_for_each(pusher, &run->pushers.list)
		err = err ?: watches_add_fd(&run->watches, pusher_fd(*pusher), EPOLLIN, KEY_BATCH);
	vec_for_each(pull, &run->pulls)
		err = err ?: watches_add_fd(&run->watches, pull_fd(*pull), EPOLLIN, KEY_BATCH);
	return err;
}

/* What the standby threads save counts as backlog too. The rings are read up to @read_ns. */
static void limit_standby(const struct run *run, u64 read_ns)
{
	size_t waiting_bytes = MIN(run->stream.order.waiting_bytes, MAX_BACKLOG_BYTES);

	if (run->capture.standby)
		standby_allow(run->capture.standby, MAX_BACKLOG_BYTES - waiting_bytes,
			      run->writer.sink.is_terminal ? read_ns + MAX_BACKLOG_NS : UINT64_MAX);
}

static int drain_rings(struct loop *loop, u64 now)
{
	struct run *run = loop->run;
	int err;

	loop->read_ns = now;
	err = capture_drain(&run->capture, &run->stream, &loop->read_ns);
	loop->is_behind = loop->read_ns < now;
	limit_standby(run, loop->read_ns);
	return err;
}

static int start(struct loop *loop)
{
	struct run *run = loop->run;
	u64 duration_ns = run->root->settings.duration_ns, start_ns = now_ns();
	int err;

	ending_begin(&run->ending, duration_ns ? start_ns + duration_ns : UINT64_MAX);
	if (run->ordered && run->pulls.nr)
		loop->slack_ns = REMOTE_SLACK_NS;
	else if (run->ordered && run->capture.rings.nr)
		loop->slack_ns = ORDER_SLACK_NS;
	recorder_note_time(run->stream.recorder, FACT_START, start_ns);
	limit_standby(run, start_ns);
	/* In this order, nothing falls between what a node reads from /proc and its records. */
	err = capture_start(&run->capture);
	err = err ?: summaries_start(run, start_ns);
	err = err ?: timeline_start(run, start_ns);
	/* A header must precede whatever the program prints, and a full disk must stop it. */
	err = err ?: sink_flush(&run->writer.sink);
	err = err ?: recorder_flush(run->stream.recorder);
	err = err ?: pushers_work(&run->pushers);
	if (err || !run->target.program->pid)
		return err;
	signals_leave_to_program(run->target.program);
	return program_release(run->target.program);
}

/* A pull whose queue is full is not watched, because it would wake the loop without end. */
static void watch_pulls(const struct loop *loop)
{
	vec_for_each(pull, &loop->run->pulls) {
		struct epoll_event event = { .events = pull_is_reading(*pull) ? EPOLLIN : 0,
					     .data.u64 = KEY_BATCH };

		epoll_ctl(loop->run->watches.epoll_fd, EPOLL_CTL_MOD, pull_fd(*pull), &event);
	}
}

static int wait_for_input(const struct loop *loop)
{
	struct run *run = loop->run;
	u64 now = now_ns(), wake_ns = MIN(now + POLL_NS, run->ending.deadline_ns);
	struct epoll_event events[64];
	int count, err = 0;

	wake_ns = loop->is_behind ? now : MIN(wake_ns, timeline_next_ns(run, loop->slack_ns));
	watch_pulls(loop);
	count = epoll_wait(loop->run->watches.epoll_fd, events, ARRAY_SIZE(events),
			   (int)howmany(wake_ns - MIN(now, wake_ns), NS_PER_MS));
	if (count < 0 && errno != EINTR)
		return mp_error(errno, "cannot wait for input: %m");
	for (int i = 0; !err && i < count; i++) {
		u64 key = events[i].data.u64;

		if (key == KEY_SIGNAL)
			signals_acknowledge();
		else if (key < WATCH_KEY_END)
			err = watches_dispatch(&run->watches, (int)key);
	}
	return err;
}

static bool should_end(struct loop *loop, u64 now)
{
	const struct run *run = loop->run;

	if (run->root->done || run_has_no_reader(run) || mp_stop_requested() ||
	    now >= run->ending.deadline_ns)
		return true;
	/* Checking the target reads /proc, and the loop may run thousands of times a second. */
	if (!run->target.program->pid && now - loop->target_checked_ns < POLL_NS / 2)
		return false;
	loop->target_checked_ns = now;
	return target_has_ended(&run->target) &&
	       !(run->ending.has_more && run->ending.has_more(run->root));
}

void mp_outlast_program(struct mp_node *node, bool (*has_more)(struct mp_node *node))
{
	if (node == node->run->root)
		node->run->ending.has_more = has_more;
}

static void count_lost(struct loop *loop, u64 now)
{
	struct run *run = loop->run;

	run->stream.loss_reported = false;
	loop->loss_counted_ns = now;
	capture_count_lost(&run->capture, &run->stream);
}

static void count_reported_loss(struct record_feed *feed, u64 time_ns)
{
	struct loop *loop = (struct loop *)feed;

	if (loop->run->stream.loss_reported)
		count_lost(loop, time_ns);
}

/* The run ends when it is asked to, however long its backlog then takes to write. */
static void stop_if_asked(struct loop *loop)
{
	if (!loop->stopped && (mp_stop_requested() || now_ns() >= loop->run->ending.deadline_ns)) {
		run_stop_events(loop->run, NULL);
		loop->stopped = true;
	}
}

static int deliver_records(struct record_feed *feed, u64 horizon_ns)
{
	struct loop *loop = (struct loop *)feed;
	struct run *run = loop->run;
	const struct order *order = &run->stream.order;
	int more;

	while ((more = stream_deliver(&run->stream, horizon_ns, SLICE_RECORDS)) > 0) {
		/* An expression may print without any record being written. */
		int err = run->effect_err ?: sink_flush_if_full(&run->writer.sink);

		stop_if_asked(loop);
		err = err ?: pushers_work(&run->pushers);
		if (!err && horizon_ns != UINT64_MAX && order->waiting_bytes < MAX_BACKLOG_BYTES &&
		    (!run->writer.sink.is_terminal ||
		     now_ns() - order->delivered_ns < MAX_BACKLOG_NS))
			err = drain_rings(loop, now_ns());
		if (err)
			return err;
	}
	return more ?: run->effect_err;
}

static int dump_overwritten_rings(struct loop *loop)
{
	struct run *run = loop->run;
	int err;

	if (!run->root->settings.overwrite)
		return 0;
	/* The task events that went before were of no concern to the order of the samples. */
	err = deliver_records(&loop->feed, UINT64_MAX);
	run->stream.order.delivered_ns = 0;
	err = err ?: capture_dump(&run->capture, &run->stream);
	err = err ?: deliver_records(&loop->feed, UINT64_MAX);
	run->stream.order.delivered_ns = 0;
	return err;
}

static int dump(struct loop *loop)
{
	struct run *run = loop->run;
	int err = dump_overwritten_rings(loop);

	for (size_t i = run->nodes.nr; !err && i--;)
		err = run->nodes.items[i]->done ? 0 : node_call(run->nodes.items[i], dump);
	return err;
}

static int watch_loss(struct loop *loop, u64 now)
{
	struct run *run = loop->run;

	pushdown_count_lost(&run->pushdown);
	if (run->stream.loss_reported && now - loop->loss_counted_ns >= LOSS_POLL_NS)
		count_lost(loop, now);
	/* A short run says so only once, at its end. */
	if (run->root->lost && !loop->loss_noted && now - run->start_ns >= 2 * NS_PER_SEC) {
		mp_note("events are being lost; memprof prints how many at the end of the run");
		loop->loss_noted = true;
	}
	if (now - MAX(loop->loss_written_ns, run->start_ns) < LOSS_POLL_NS)
		return 0;
	loop->loss_written_ns = now;
	return stats_write_loss(run, MAX(run->stream.order.delivered_ns, run->start_ns));
}

static void watch_interrupt(struct loop *loop, u64 now)
{
	u64 interrupt_ns = signals_interrupt_ns();

	if (!interrupt_ns || loop->interrupt_noted || now < interrupt_ns + INTERRUPT_NOTE_NS)
		return;
	loop->interrupt_noted = true;
	mp_note("%s is still running after Ctrl-C; press Ctrl-C again to end the measurement",
		loop->run->target.program->name);
}

/*
 * @now was taken before the rings are read, so all records up to the horizon are in them. Even with
 * no slack, a mapping is thus delivered before the samples that fall in it.
 */
static int run_batch(struct loop *loop, u64 now)
{
	struct run *run = loop->run;
	int err = timeline_measure(run, now) ?: drain_rings(loop, now);
	u64 horizon_ns = MIN(loop->read_ns - loop->slack_ns, run->ending.deadline_ns);

	/* A source that a timer polls, such as heap's rings, has been read only up to then. */
	if (loop->slack_ns)
		horizon_ns = MIN(horizon_ns, watches_due_ns(&run->watches) - loop->slack_ns);
	err = err ?: pulls_read(run, now, &horizon_ns);
	err = err ?: timeline_advance(run, &loop->feed, horizon_ns);
	if (!err && signals_take_dump())
		err = dump(loop);
	err = err ?: watch_loss(loop, now);
	watch_interrupt(loop, now);
	err = err ?: pushers_work(&run->pushers);
	err = err ?: recorder_flush(run->stream.recorder);
	return err ?: sink_flush(&run->writer.sink);
}

static int run_batches(struct loop *loop)
{
	struct run *run = loop->run;
	int err = 0;

	while (!err && !run->root->done && !run_has_no_reader(run)) {
		u64 now;

		err = wait_for_input(loop);
		now = now_ns();
		if (err || should_end(loop, now))
			break;
		err = run_batch(loop, now);
	}
	return err;
}

static void stop(struct loop *loop)
{
	struct run *run = loop->run;

	run_stop_events(run, NULL);
	run->end_ns = now_ns();
	/* Exactly where a replay will end it. */
	if (!timeline_reads_counters(run))
		run->end_ns = MIN(run->end_ns, run->ending.deadline_ns);
	/* What the kernel dropped after the last record that -N wanted is no loss. */
	if (!run->root->done || run->stream.loss_reported)
		count_lost(loop, run->end_ns);
	/* In a pipeline, Ctrl-C also kills the reader, while the program is still shutting down. */
	if (run_has_no_reader(run) && !signals_have_reached_program())
		run->ending.why_terminated = "the pipe that memprof writes to was closed";
	else if (run->root->done && run->root->settings.max_records && !run->ending.has_failed)
		run->ending.why_terminated = "the count of -N was reached";
}

static int finish(struct loop *loop)
{
	struct run *run = loop->run;
	u64 unused_ns = run->end_ns;
	int err = capture_drain(&run->capture, &run->stream, NULL);

	err = err ?: pulls_read(run, run->end_ns, &unused_ns);
	err = err ?: dump_overwritten_rings(loop);
	return err ?: timeline_finish(run, &loop->feed);
}

/* Gives up the records that are left, and writes what can be written of the results so far. */
static void salvage(struct run *run)
{
	/* Each failure ends an interval, a node or an output, so a few rounds reach them all. */
	size_t nr_rounds = 4 * run->nodes.nr + 4;

	mp_add_lost(run->root, order_discard(&run->stream.order));
	while (!run->root->finished && nr_rounds--)
		ending_note_failure(&run->ending, timeline_finish(run, NULL));
	vec_for_each(node, &run->nodes)
		ending_note_failure(&run->ending, graph_close(*node, run->end_ns));
}

int loop_run(struct run *run)
{
	struct loop loop = { { deliver_records, count_reported_loss }, run };
	int err = watch_inputs(&loop) ?: start(&loop);

	if (err)
		return err;
	err = run_batches(&loop);
	ending_note_failure(&run->ending, err);
	stop(&loop);
	/* More records would only use up the memory that the results need. */
	if (err != -ENOMEM) {
		err = finish(&loop);
		ending_note_failure(&run->ending, err);
	}
	if (err)
		salvage(run);
	recorder_note_time(run->stream.recorder, FACT_END, run->end_ns);
	return 0;
}
