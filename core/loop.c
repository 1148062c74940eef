// SPDX-License-Identifier: GPL-2.0-only
#include <sys/epoll.h>

#include "core/base/error.h"
#include "core/graph.h"
#include "core/loop.h"
#include "core/signals.h"

/* Rings below their watermark are read, and the output is flushed, at least this often. */
#define POLL_NS (50 * NS_PER_MS)

/*
 * How long a record may take from its timestamp to its ring. That is microseconds, unless the
 * hypervisor takes the CPU away in between.
 */
#define ORDER_SLACK_NS (30 * NS_PER_MS)

/* Exact loss is read from each descriptor, and there may be very many. */
#define LOSS_POLL_NS NS_PER_SEC

/*
 * In a burst that comes faster than it can be written, the rings are emptied into memory between
 * slices of work. A terminal must show the present, so there the delay is limited too.
 */
#define SLICE_RECORDS 4096
#define MAX_BACKLOG_NS (500 * NS_PER_MS)
#define MAX_BACKLOG_BYTES (256 << 20)

/* Epoll keys from here on are indices of run->watches. */
enum {
	KEY_RING,
	KEY_SIGNAL,
	KEY_FIRST_WATCH
};

struct loop {
	struct run *run;
	int epoll_fd;
	u64 slack_ns, deadline_ns;
	u64 target_checked_ns, loss_counted_ns;
	bool loss_noted, stopped;
};

#define for_each_node_upward(node, run)             \
	for (size_t node##_index = (run)->nodes.nr; \
	     node##_index && ((node) = (run)->nodes.items[node##_index - 1]); node##_index--)

static int add_to_epoll(const struct loop *loop, int fd, u64 key)
{
	struct epoll_event event = { .events = EPOLLIN, .data.u64 = key };

	return epoll_ctl(loop->epoll_fd, EPOLL_CTL_ADD, fd, &event) ?
		       mp_error(errno, "cannot wait for input: %m") :
		       0;
}

static int watch_inputs(const struct loop *loop)
{
	const struct run *run = loop->run;
	int err = add_to_epoll(loop, signals_fd(), KEY_SIGNAL);

	vec_for_each(ring, &run->capture.rings) {
		if (!ring->backward)
			err = err ?: add_to_epoll(loop, ring->fd, KEY_RING);
	}
	for (size_t i = 0; !err && i < run->watches.nr; i++)
		err = add_to_epoll(loop, run->watches.items[i].fd, KEY_FIRST_WATCH + i);
	return err;
}

static int start(struct loop *loop)
{
	struct run *run = loop->run;
	u64 duration_ns = run->root->settings.duration_ns;
	struct mp_node *node;
	int err = 0;

	run->start_ns = now_ns();
	loop->deadline_ns = duration_ns ? run->start_ns + duration_ns : UINT64_MAX;
	loop->slack_ns = run->ordered && run->capture.rings.nr ? ORDER_SLACK_NS : 0;
	for_each_node_upward(node, run) {
		node->interval_start_ns = run->start_ns;
		node->interval_due_ns =
			node->interval_ns ? run->start_ns + node->interval_ns : UINT64_MAX;
		err = err ?: node_call(node, start, run->start_ns);
	}
	/* A header must precede whatever the program prints, and a full disk must stop it. */
	err = err ?: sink_flush(&run->writer.sink) ?: capture_start(&run->capture);
	return err || !run->target.program.pid ? err : program_release(&run->target.program);
}

static int wait_for_input(const struct loop *loop)
{
	struct run *run = loop->run;
	u64 now = now_ns(), wake_ns = MIN(now + POLL_NS, loop->deadline_ns);
	struct epoll_event events[64];
	const struct mp_node *node;
	int count, err = 0;

	for_each_node_upward(node, run) {
		if (!node->done)
			wake_ns = MIN(wake_ns, node->measured_ns ?
						       node->measured_ns + loop->slack_ns :
						       node->interval_due_ns);
	}
	count = epoll_wait(loop->epoll_fd, events, ARRAY_SIZE(events),
			   (int)howmany(wake_ns - MIN(now, wake_ns), NS_PER_MS));
	if (count < 0 && errno != EINTR)
		return mp_error(errno, "cannot wait for input: %m");
	for (int i = 0; !err && i < count; i++) {
		u64 key = events[i].data.u64;

		if (key == KEY_SIGNAL) {
			signals_acknowledge();
		} else if (key >= KEY_FIRST_WATCH) {
			const struct watch *watch = &run->watches.items[key - KEY_FIRST_WATCH];

			err = watch->ready(watch->node);
		}
	}
	return err;
}

static bool should_end(struct loop *loop, u64 now)
{
	const struct run *run = loop->run;

	if (run->root->done || run->writer.sink.reader_gone || signals_want_stop() ||
	    now >= loop->deadline_ns)
		return true;
	/* That takes a read of /proc, and the loop may turn thousands of times a second. */
	if (!run->target.program.pid && now - loop->target_checked_ns < POLL_NS / 2)
		return false;
	loop->target_checked_ns = now;
	return target_has_ended(&run->target);
}

static void count_lost(struct loop *loop, u64 now)
{
	struct run *run = loop->run;

	run->stream.loss_reported = false;
	loop->loss_counted_ns = now;
	capture_count_lost(&run->capture, &run->stream);
}

static int measure_node(struct mp_node *node, u64 now)
{
	node->measured_ns = now;
	/* Intervals keep to their grid. If some were missed, this one is longer. */
	if (node->interval_due_ns <= now)
		node->interval_due_ns +=
			roundup(now + 1 - node->interval_due_ns, node->interval_ns);
	return node_call(node, measure, now);
}

static int measure_due_nodes(struct run *run, u64 now)
{
	struct mp_node *node;
	int err = 0;

	for_each_node_upward(node, run) {
		if (!err && !node->done && !node->measured_ns && node->interval_due_ns <= now)
			err = measure_node(node, now);
	}
	return err;
}

/* Of equal times, a child's comes first, so that its rows fall in its parent's interval. */
static struct mp_node *earliest_measured(const struct run *run, u64 horizon_ns)
{
	struct mp_node *node, *earliest = NULL;

	for_each_node_upward(node, run) {
		if (node->measured_ns && node->measured_ns <= horizon_ns &&
		    (!earliest || node->measured_ns < earliest->measured_ns))
			earliest = node;
	}
	return earliest;
}

/* The run ends when it is asked to, however long its backlog then takes to write. */
static void stop_if_asked(struct loop *loop)
{
	if (!loop->stopped && (signals_want_stop() || now_ns() >= loop->deadline_ns)) {
		capture_stop(&loop->run->capture, NULL);
		loop->stopped = true;
	}
}

static int deliver_records(struct loop *loop, u64 horizon_ns)
{
	struct run *run = loop->run;
	const struct order *order = &run->stream.order;
	int more;

	while ((more = stream_deliver(&run->stream, horizon_ns, SLICE_RECORDS)) > 0) {
		/* An expression may print without any record being written. */
		int err = run->effect_err ?: sink_flush_if_full(&run->writer.sink);

		stop_if_asked(loop);
		if (!err && horizon_ns != UINT64_MAX && order->waiting_bytes < MAX_BACKLOG_BYTES &&
		    (!run->writer.sink.is_terminal ||
		     now_ns() - order->delivered_ns < MAX_BACKLOG_NS))
			err = capture_drain(&run->capture, &run->stream);
		if (err)
			return err;
	}
	return more ?: run->effect_err;
}

/* Delivers records and the ends of intervals, as one sequence in time. */
static int deliver(struct loop *loop, u64 horizon_ns)
{
	struct run *run = loop->run;
	struct mp_node *node;

	while ((node = earliest_measured(run, horizon_ns))) {
		u64 start_ns = node->interval_start_ns, end_ns = node->measured_ns;
		int err = deliver_records(loop, end_ns);

		if (run->stream.loss_reported)
			count_lost(loop, end_ns);
		node->interval_start_ns = end_ns;
		node->measured_ns = 0;
		if (!err && !node->done)
			err = node_call(node, interval, start_ns, end_ns) ?:
				      graph_end_interval(node, end_ns);
		if (err)
			return err;
	}
	return deliver_records(loop, horizon_ns);
}

static int finish_node(struct loop *loop, struct mp_node *node)
{
	struct run *run = loop->run;

	node->done = node->finished = true;
	capture_stop(&run->capture, node);
	vec_for_each(watch, &run->watches) {
		if (watch->node == node)
			epoll_ctl(loop->epoll_fd, EPOLL_CTL_DEL, watch->fd, NULL);
	}
	return node_call(node, finish) ?: graph_close(node, run->end_ns ?: now_ns());
}

static bool is_ending(const struct mp_node *node)
{
	while (node && !node->done)
		node = node->parent;
	return node;
}

static int reap_nodes(struct loop *loop, bool all)
{
	struct mp_node *node;
	int err = 0;

	for_each_node_upward(node, loop->run) {
		if (!err && !node->finished && (all || is_ending(node)))
			err = finish_node(loop, node);
	}
	return err;
}

static int dump_recorder(struct loop *loop)
{
	struct run *run = loop->run;
	int err;

	if (!run->root->settings.overwrite)
		return 0;
	/* The task events that went before were of no concern to the order of the samples. */
	err = deliver_records(loop, UINT64_MAX);
	run->stream.order.delivered_ns = 0;
	err = err ?: capture_dump(&run->capture, &run->stream) ?: deliver_records(loop, UINT64_MAX);
	run->stream.order.delivered_ns = 0;
	return err;
}

static void watch_loss(struct loop *loop, u64 now)
{
	struct run *run = loop->run;

	if (run->stream.loss_reported && now - loop->loss_counted_ns >= LOSS_POLL_NS)
		count_lost(loop, now);
	/* A short run says so only once, at its end. */
	if (run->root->lost && !loop->loss_noted && now - run->start_ns >= 2 * NS_PER_SEC) {
		mp_note("events are being lost; the count follows at the end");
		loop->loss_noted = true;
	}
}

/* @now was taken before the rings are read, so all records up to the horizon are in them. */
static int run_batch(struct loop *loop, u64 now)
{
	struct run *run = loop->run;
	int err = measure_due_nodes(run, now) ?: capture_drain(&run->capture, &run->stream);

	err = err ?: deliver(loop, now - loop->slack_ns);
	if (!err && signals_take_dump())
		err = dump_recorder(loop);
	watch_loss(loop, now);
	return err ?: reap_nodes(loop, false) ?: sink_flush(&run->writer.sink);
}

static int finish(struct loop *loop)
{
	struct run *run = loop->run;
	struct mp_node *node;
	int err;

	capture_stop(&run->capture, NULL);
	run->end_ns = now_ns();
	/* What the kernel dropped after the last record that -N wanted is no loss. */
	if (!run->root->done || run->stream.loss_reported)
		count_lost(loop, run->end_ns);
	err = capture_drain(&run->capture, &run->stream);
	/* An interval that was awaiting its records closes before the last one is measured. */
	for_each_node_upward(node, run) {
		if (!err && node->measured_ns)
			err = deliver(loop, node->measured_ns);
	}
	err = err ?: dump_recorder(loop);
	for_each_node_upward(node, run) {
		if (!err && !node->done)
			err = measure_node(node, run->end_ns);
	}
	err = err ?: deliver(loop, UINT64_MAX) ?: reap_nodes(loop, true);
	return err ?: sink_settle(&run->writer.sink);
}

int loop_run(struct run *run)
{
	auto_close int epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	struct loop loop = { .run = run, .epoll_fd = epoll_fd };
	int err = epoll_fd < 0 ? mp_error(errno, "cannot create an epoll instance: %m") : 0;

	err = err ?: watch_inputs(&loop) ?: start(&loop);
	while (!err && !run->root->done && !run->writer.sink.reader_gone) {
		u64 now;

		err = wait_for_input(&loop);
		now = now_ns();
		if (err || should_end(&loop, now))
			break;
		err = run_batch(&loop, now);
	}
	return err ?: finish(&loop);
}
