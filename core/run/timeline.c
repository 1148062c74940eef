// SPDX-License-Identifier: GPL-2.0-only
#include "core/run/graph.h"
#include "core/run/timeline.h"

#define NEVER UINT64_MAX

/* After a longer pause, as in a damaged recording, the intervals that were missed become one. */
#define MAX_MISSED_INTERVALS 10000

#define for_each_node_upward(node, run)             \
	for (size_t node##_index = (run)->nodes.nr; \
	     node##_index && ((node) = (run)->nodes.items[node##_index - 1]); node##_index--)

/* Counters can be read only in the present. Records can be cut at any time, after the fact. */
bool node_reads_counters(const struct mp_node *node)
{
	return node->profiler->measure && !node->reads_no_counters && !node->run->replay;
}

bool timeline_reads_counters(const struct run *run)
{
	vec_for_each(node, &run->nodes) {
		if (node_reads_counters(*node))
			return true;
	}
	return false;
}

int timeline_check(const struct run *run)
{
	vec_for_each(at, &run->nodes) {
		const struct mp_node *node = *at;
		bool has_intervals = node->interval_ns && (node->profiler->interval || node->graph);

		if (run->root->settings.overwrite && !node_reads_counters(node) &&
		    (has_intervals || (node->parent && node->settings.duration_ns)))
			return mp_usage_error(
				"--overwrite delivers events long after they happen, so %s cannot have %s; save the events with --record, and read the file with --input",
				node->profiler->name, has_intervals ? "intervals" : "--duration");
	}
	return 0;
}

static bool descends_from(const struct mp_node *node, const struct mp_node *ancestor)
{
	while (node && node != ancestor)
		node = node->parent;
	return node;
}

static void end_at(struct mp_node *ancestor, u64 end_ns)
{
	struct mp_node *node;

	for_each_node_upward(node, ancestor->run) {
		if (descends_from(node, ancestor))
			node->end_ns = MIN(node->end_ns, MAX(end_ns, node->interval_start_ns));
	}
}

static u64 due_ns(const struct mp_node *node)
{
	return MIN(node->interval_due_ns, node->end_ns);
}

int timeline_start(struct run *run, u64 start_ns)
{
	struct mp_node *node;
	int err = 0;

	run->start_ns = start_ns;
	for_each_node_upward(node, run) {
		node->interval_start_ns = start_ns;
		node->interval_due_ns = node->interval_ns ? start_ns + node->interval_ns : NEVER;
		node->end_ns = NEVER;
		/* A live run ends by the clock, however long its backlog is. */
		if (node->settings.duration_ns && (node->parent || run->replay))
			end_at(node, start_ns + node->settings.duration_ns);
		err = err ?: node_call(node, start, start_ns);
	}
	return err;
}

/* Where the interval ends that only awaits its records, or NEVER. */
static u64 closing_ns(const struct mp_node *node)
{
	if (node->done)
		return NEVER;
	return node_reads_counters(node) ? node->measured_ns ?: NEVER : due_ns(node);
}

u64 timeline_next_ns(const struct run *run, u64 slack_ns)
{
	const struct mp_node *node;
	u64 next_ns = NEVER;

	for_each_node_upward(node, run) {
		if (closing_ns(node) != NEVER)
			next_ns = MIN(next_ns, closing_ns(node) + slack_ns);
		else if (!node->done)
			next_ns = MIN(next_ns, due_ns(node));
	}
	return next_ns;
}

int timeline_measure(struct run *run, u64 now)
{
	struct mp_node *node;
	int err = 0;

	for_each_node_upward(node, run) {
		if (err || node->done || !node_reads_counters(node) || node->measured_ns ||
		    due_ns(node) > now)
			continue;
		node->measured_ns = MIN(now, node->end_ns);
		pushdown_measure(&run->pushdown, node);
		err = node_call(node, measure, node->measured_ns);
	}
	return err;
}

static bool has_living_child(const struct mp_node *parent, bool counting_helpers)
{
	const struct mp_node *node;

	for_each_node_upward(node, parent->run) {
		if (node->parent == parent && !node->finished &&
		    (counting_helpers || node->selected))
			return true;
	}
	return false;
}

/* Of equal times, a child's comes first, so that its rows fall in its parent's interval. */
static struct mp_node *earliest_closing(const struct run *run, u64 horizon_ns)
{
	struct mp_node *node, *earliest = NULL;

	for_each_node_upward(node, run) {
		u64 end_ns = closing_ns(node);

		if (end_ns != NEVER && end_ns <= horizon_ns &&
		    (!earliest || end_ns < closing_ns(earliest)) &&
		    (end_ns < node->end_ns || !has_living_child(node, true)))
			earliest = node;
	}
	return earliest;
}

static int finish_node(struct mp_node *node, u64 end_ns)
{
	/* If an ancestor ends it within an interval, its graph must still be whole. */
	int err = node->done ? 0 : pushdown_collect(&node->run->pushdown, node, end_ns, true);

	node->done = node->finished = true;
	run_stop_events(node->run, node);
	return err ?: node_call(node, finish) ?: graph_close(node, end_ns);
}

static bool is_ending(const struct mp_node *node)
{
	while (node && !node->done)
		node = node->parent;
	return node;
}

/* A PROGRAM is not ended just because its sources have. */
static bool has_run_dry(const struct mp_node *node)
{
	return node->attributes.nr && !node->has_own_input && !has_living_child(node, false) &&
	       (node->parent || !node->run->target.program->pid);
}

static int reap_nodes(struct run *run, u64 time_ns)
{
	struct mp_node *node;
	int err = 0;

	for_each_node_upward(node, run) {
		if (err || node->finished)
			continue;
		if (is_ending(node))
			err = finish_node(node, time_ns);
		else if (has_run_dry(node))
			end_at(node, time_ns);
	}
	return err;
}

static void skip_silence(struct mp_node *node, u64 horizon_ns)
{
	u64 silent_ns = MIN(MIN(horizon_ns, node->end_ns), order_next_ns(&node->run->stream.order));
	u64 missed = (silent_ns - MIN(silent_ns, node->interval_due_ns)) / node->interval_ns;

	if (missed > MAX_MISSED_INTERVALS || (node->run->replay && mp_stop_requested()))
		node->interval_due_ns += missed * node->interval_ns;
}

static int close_interval(struct mp_node *node, u64 end_ns, u64 horizon_ns)
{
	u64 start_ns = node->interval_start_ns, step_ns = node->interval_ns;
	int err = pushdown_collect(&node->run->pushdown, node, end_ns, end_ns >= node->end_ns);

	if (!err && !node_reads_counters(node))
		err = node_call(node, measure, end_ns);
	node->interval_start_ns = end_ns;
	node->measured_ns = 0;
	/* Intervals keep to their grid. If counters were read late, the next one is shorter. */
	if (node->interval_due_ns <= end_ns)
		node->interval_due_ns += roundup(end_ns + 1 - node->interval_due_ns, step_ns);
	if (step_ns)
		skip_silence(node, horizon_ns);

	err = err ?: node_call(node, interval, start_ns, end_ns);
	node->lost_before_interval = node->lost;
	err = err ?: graph_end_interval(node, end_ns);
	node->done |= end_ns >= node->end_ns;
	return err ?: sink_flush_if_full(&node->run->writer.sink);
}

int timeline_advance(struct run *run, struct record_feed *feed, u64 horizon_ns)
{
	struct mp_node *node;
	int err = 0;

	while (!err && (node = earliest_closing(run, horizon_ns))) {
		u64 end_ns = closing_ns(node);

		err = feed ? feed->deliver(feed, end_ns) : 0;
		if (feed && feed->count_lost)
			feed->count_lost(feed, end_ns);
		if (!err && !node->done)
			err = close_interval(node, end_ns, horizon_ns);
		err = err ?: reap_nodes(run, end_ns);
	}
	if (!err && feed)
		err = feed->deliver(feed, horizon_ns);
	return err ?: reap_nodes(run, horizon_ns);
}

int timeline_finish(struct run *run, struct record_feed *feed)
{
	int err = 0;

	end_at(run->root, run->end_ns);
	/* An interval that was awaiting its records closes before the last one is measured. */
	while (!err && !run->root->finished) {
		u64 next_ns;

		err = timeline_measure(run, NEVER - 1);
		next_ns = timeline_next_ns(run, 0);
		next_ns = next_ns == NEVER ? run->end_ns : MAX(run->end_ns, next_ns);
		err = err ?: timeline_advance(run, feed, next_ns);
	}
	return err;
}

uint64_t mp_interval_ns(const struct mp_node *node)
{
	return node->interval_ns;
}

void mp_set_interval_ns(struct mp_node *node, uint64_t interval_ns)
{
	node->interval_ns = interval_ns;
}

uint64_t mp_start_ns(const struct mp_node *node)
{
	return node->run->start_ns;
}

uint64_t mp_interval_start_ns(const struct mp_node *node)
{
	return node->interval_start_ns;
}

uint64_t mp_end_ns(const struct mp_node *node)
{
	return node->end_ns;
}

uint64_t mp_deadline_ns(const struct mp_node *node)
{
	u64 duration_ns = node->run->root->settings.duration_ns;

	return duration_ns ? node->run->start_ns + duration_ns : NEVER;
}
