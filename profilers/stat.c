// SPDX-License-Identifier: GPL-2.0-only
/* stat: counts each event in each interval. */
#include <math.h>

#include "core/run/consumer.h"
#include "core/capture/counting.h"
#include "core/run/input.h"
#include "core/output/cells.h"
#include "core/output/duration.h"
#include "core/output/units.h"
#include "core/run/run.h"
#include "events/sampled.h"

/* Among more events than this, those that did not occur are not printed. */
enum {
	MAX_IDLE_ROWS = 8
};

struct tally {
	const struct mp_event *event;
	bool is_counted; /* by the kernel, and not from its records */
	bool is_sampled, may_be_sampled;
	bool is_clock;
	/* Each since the event was opened. */
	struct reading at_start, at_interval_start, now;
};

struct stat_profiler {
	struct mp_strings selectors;
	struct tally *tallies;
	size_t nr_tallies;
	struct map by_event;
	u64 start_ns, end_ns, lost_before;
};

struct row {
	const char *name;
	u64 count, total, interval_ns, lost;
	double per_second, coverage;
	bool estimated;
};

static const struct mp_field row_fields[] = {
	MP_FIELD(struct row, name, MP_STRING, MP_FIELD_POINTER, "The event that was counted"),
	MP_FIELD(struct row, count, MP_UNSIGNED, MP_FIELD_OPTIONAL, "In this interval"),
	MP_FIELD(struct row, total, MP_UNSIGNED, MP_FIELD_OPTIONAL, "Since the start"),
	MP_FIELD(struct row, per_second, MP_DOUBLE, MP_FIELD_OPTIONAL, "In this interval"),
	MP_FIELD(struct row, estimated, MP_BOOL, 0, "Whether count or total is an estimate"),
	MP_FIELD(struct row, coverage, MP_DOUBLE, 0, "The share of the interval that was counted"),
	MP_FIELD(struct row, interval_ns, MP_UNSIGNED, 0, "The interval's length"),
	MP_FIELD(struct row, lost, MP_UNSIGNED, 0,
		 "Records of any event that were lost in it; 0 if the kernel counts this one"),
};

static const struct mp_event row_event = { "stat", row_fields, ARRAY_SIZE(row_fields) };

static int read_counters(struct mp_node *node, uint64_t time_ns)
{
	const struct stat_profiler *state = mp_state(node);
	int err = 0;

	for (struct tally *tally = state->tallies; tally < state->tallies + state->nr_tallies;
	     tally++) {
		if (!err && tally->is_counted)
			err = counting_read(node, tally->event, &tally->now);
	}
	return err;
}

/* How an event was sampled before push= sent it shows only in its records. */
static bool may_be_pushed_sample(const struct mp_node *node, const struct mp_event *event)
{
	const struct input *input = map_get(&node->inputs_by_event, (uintptr_t)event);

	return ((input && input->attributes->pull) || mp_input_attr(node, event)) &&
	       mp_event_field(event, "ip") && mp_event_field(event, "period");
}

static int stat_setup(struct mp_node *node)
{
	struct stat_profiler *state = mp_state(node);
	int err = consumer_open(node, &state->selectors, "-e 'sched:*'");

	if (err)
		return err;
	mp_set_interval_ns(node, mp_interval_ns(node) ?: DEFAULT_INTERVAL_MS * NS_PER_MS);
	state->tallies = calloc(node->inputs.nr + 1, sizeof(*state->tallies));
	if (!state->tallies)
		return -ENOMEM;
	node->reads_no_counters = true;
	vec_for_each(event, &node->inputs) {
		struct tally *tally = &state->tallies[state->nr_tallies++];
		const struct perf_event_attr *attr = mp_input_attr(node, *event);

		tally->event = *event;
		tally->is_counted = counting_begin(node, *event);
		tally->is_sampled = consumer_input_is_sampled(node, *event);
		tally->is_clock = attr && sampled_is_clock(attr);
		tally->may_be_sampled = may_be_pushed_sample(node, *event);
		node->reads_no_counters &= !tally->is_counted;
		err = err ?: map_put(&state->by_event, (uintptr_t)*event, tally);
	}
	return err;
}

static int stat_start(struct mp_node *node, uint64_t time_ns)
{
	struct stat_profiler *state = mp_state(node);
	int err = read_counters(node, time_ns);

	state->start_ns = state->end_ns = time_ns;
	for (struct tally *tally = state->tallies; tally < state->tallies + state->nr_tallies;
	     tally++)
		tally->at_start = tally->at_interval_start = tally->now;
	if (node->profiler->measure && node->run->capture.sources.overlap)
		mp_note("threads that began while stat attached may be counted twice, so its counts are marked as estimates");
	return err;
}

static int stat_record(struct mp_node *node, const struct mp_record *record)
{
	const struct stat_profiler *state = mp_state(node);
	struct tally *tally = map_get(&state->by_event, (uintptr_t)record->event);

	if (!tally)
		return 0;
	tally->is_sampled |= tally->may_be_sampled && record->period > 1;
	tally->now.value += tally->is_sampled ? record->period : 1;
	return node->graph ? mp_add_to_graph(node, record) : 0;
}

/* An interval, or the whole run. */
struct period {
	bool is_total;
	u64 start_ns, end_ns, lost;
};

static struct row row_of(const struct mp_node *node, const struct tally *tally,
			 const struct period *period)
{
	struct reading total = {}, part = {};
	struct row row = { tally->event->name, .interval_ns = period->end_ns - period->start_ns };

	reading_add_since(&total, &tally->now, &tally->at_start);
	reading_add_since(&part, &tally->now,
			  period->is_total ? &tally->at_start : &tally->at_interval_start);
	row.count = reading_scaled(&part);
	row.total = reading_scaled(&total);
	row.per_second = row.count == MP_MISSING || !row.interval_ns ?
				 NAN :
				 (double)row.count * 1e9 / (double)row.interval_ns;
	row.coverage = reading_coverage(&part);
	row.estimated = tally->is_sampled || total.running_ns < total.enabled_ns ||
			(tally->is_counted && node->run->capture.sources.overlap);
	row.lost = tally->is_counted ? 0 : period->lost;
	return row;
}

static void put_row(struct buf *cells, const struct tally *tally, const struct row *row)
{
	bool is_time = tally->is_clock && (tally->is_counted || tally->is_sampled);

	buf_printf(cells, "%s\t", row->name);
	if (row->count == MP_MISSING) {
		buf_puts(cells, "n/a\tn/a\tit got no hardware counter\n");
		return;
	}
	buf_puts(cells, row->estimated ? "~" : "");
	(is_time ? duration_put : units_put_exact)(cells, row->count);
	buf_puts(cells, row->estimated ? "\t~" : "\t");
	if (isnan(row->per_second))
		buf_puts(cells, "n/a");
	else if (is_time)
		duration_put(cells, llround(row->per_second));
	else if (row->per_second > 0 && row->per_second < 9.95)
		buf_printf(cells, "%.2g", row->per_second);
	else
		units_put_count(cells, llround(row->per_second));
	buf_putc(cells, '\t');
	if (tally->is_sampled)
		buf_puts(cells, "estimated from samples");
	else if (row->coverage < 1)
		buf_printf(cells, "scaled from %d%% of the time", (int)(row->coverage * 100));
	else if (row->lost)
		buf_puts(cells, "or more");
	buf_putc(cells, '\n');
}

static int report(struct mp_node *node, const struct period *period, bool prints)
{
	const struct stat_profiler *state = mp_state(node);
	auto_buf struct buf cells = {};
	auto_buf struct buf text = {};
	size_t idle = 0, shown = 0;

	buf_puts(&cells, "EVENT\tCOUNT\tPER SECOND\n");
	for (struct tally *tally = state->tallies; tally < state->tallies + state->nr_tallies;
	     tally++) {
		struct row row = row_of(node, tally, period);
		struct mp_record record = { &row_event, period->end_ns, -1,  -1,
					    -1,		sizeof(row),	&row };
		int taken =
			period->is_total ? consumer_keeps(node, &record) : mp_emit(node, &record);

		tally->at_interval_start = tally->now;
		if (taken < 0)
			return taken;
		if (taken && !row.count && state->nr_tallies > MAX_IDLE_ROWS) {
			idle++;
		} else if (taken && prints) {
			put_row(&cells, tally, &row);
			shown++;
		}
	}
	if (!prints)
		return 0;
	consumer_put_heading(&text, period->is_total, period->start_ns, period->end_ns,
			     period->lost);
	if (shown)
		cells_align(&text, &cells, 1 << 0 | 1 << 3);
	if (idle)
		buf_printf(&text, "  %zu event%s with a count of 0\n", idle, plural(idle));
	buf_puts(&text, period->is_total ? "" : "\n");
	return node_print(node, &text);
}

static int stat_interval(struct mp_node *node, uint64_t start_ns, uint64_t end_ns)
{
	struct stat_profiler *state = mp_state(node);
	struct period period = { false, start_ns, end_ns, mp_lost(node) - state->lost_before };
	bool is_empty = !period.lost;

	state->lost_before = mp_lost(node);
	state->end_ns = end_ns;
	for (size_t i = 0; i < state->nr_tallies; i++)
		is_empty &=
			state->tallies[i].now.value == state->tallies[i].at_interval_start.value;
	return report(node, &period, consumer_prints_interval(node, start_ns, end_ns, is_empty));
}

static int stat_finish(struct mp_node *node)
{
	const struct stat_profiler *state = mp_state(node);
	struct period period = { true, state->start_ns, state->end_ns, state->lost_before };

	return mp_prints_text(node) ? report(node, &period, true) : 0;
}

static void stat_destroy(struct mp_node *node)
{
	struct stat_profiler *state = mp_state(node);

	map_fini(&state->by_event, NULL);
	free(state->tallies);
}

static const struct mp_option stat_options[] = {
	{ "event", 'e', MP_OPTION_LIST, offsetof(struct stat_profiler, selectors), "EVENT,...",
	  "The events or profilers to count, as for trace" },
	{},
};

static const struct mp_profiler stat_profiler = {
	.version = MP_INTERFACE_VERSION,
	.flags = MP_ORDERED | MP_OWN_TEXT,
	.name = "stat",
	.summary = "Count events in each interval",
	.usage = "-e EVENT,... [options] [-- PROGRAM ARGS]",
	.help = "An interval is 1000 ms unless -i says otherwise. A count with ~ is an estimate.\n\n"
		"Examples:\n"
		"  memprof stat -e 'sched:*' -i 1000\n"
		"  memprof stat -e 'minor-faults,syscalls:sys_enter_mmap/len > 1<<20/' -p PID\n"
		"  memprof stat --input perf.data\n",
	.options = stat_options,
	.refuses = "overwrite call-graph",
	.state_size = sizeof(struct stat_profiler),
	.emits = &row_event,
	.setup = stat_setup,
	.start = stat_start,
	.record = stat_record,
	.measure = read_counters,
	.interval = stat_interval,
	.finish = stat_finish,
	.destroy = stat_destroy,
};
MP_REGISTER(stat_profiler);
