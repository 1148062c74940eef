// SPDX-License-Identifier: GPL-2.0-only
/* stat: counts each event in each interval. */
#include <math.h>

#include <memprof/profiler.h>
#include <memprof/summary.h>

#include "core/lib/base/buf.h"
#include "core/lib/base/map.h"
#include "core/lib/base/vec.h"
#include "core/lib/perf/counter.h"
#include "core/lib/perf/perf_open.h"

enum {
	/* Among more events than this, those that did not occur are not printed. */
	MAX_IDLE_ROWS = 8,
	DEFAULT_PERIODS = 10,
	MAX_PERIODS = 1000,
};

struct tally {
	const struct mp_event *event;
	bool is_counted; /* by the kernel, and not from its records */
	bool is_sampled, may_be_sampled;
	bool is_clock;
	/* Each since the event was opened. */
	struct mp_reading at_start, at_interval_start, now;
	/* The intervals whose rows have passed --filter, which make up the total. */
	struct mp_reading kept;
	u64 kept_ns;
	bool has_kept;
	struct buf series; /* with --period: the text of its counts since the last table */
	bool has_occurred; /* in that time */
};

struct stat_profiler {
	struct mp_strings selectors;
	u64 period_ns;

	u64 periods_per_table, nr_periods, table_start_ns;
	VEC(struct tally) tallies;
	struct map by_event;
};

struct stat_row {
	const char *name;
	u64 count, total, interval_ns, lost;
	double per_second, coverage;
	bool estimated;
	const char *remark; /* in text */
};

static const struct mp_field row_fields[] = {
	MP_FIELD(struct stat_row, name, MP_STRING, MP_FIELD_POINTER, "The event that was counted"),
	MP_FIELD(struct stat_row, count, MP_UNSIGNED, MP_FIELD_OPTIONAL,
		 "The count in this interval"),
	MP_FIELD(struct stat_row, total, MP_UNSIGNED, MP_FIELD_OPTIONAL,
		 "The count since the start of the run"),
	MP_FIELD(struct stat_row, per_second, MP_DOUBLE, MP_FIELD_OPTIONAL,
		 "The rate in this interval"),
	MP_FIELD(struct stat_row, estimated, MP_BOOL, 0, "Whether count or total is an estimate"),
	MP_FIELD(struct stat_row, coverage, MP_DOUBLE, 0,
		 "The share of the interval for which the event had a counter, from 0 to 1"),
	MP_FIELD(struct stat_row, interval_ns, MP_UNSIGNED, 0, "The length of the interval"),
	MP_FIELD(
		struct stat_row, lost, MP_UNSIGNED, 0,
		"How many records of any event were lost in the interval. Always 0 if the kernel counts this event itself"),
};

static const struct mp_event row_event = { "stat", row_fields, ARRAY_SIZE(row_fields) };

static int read_counters(struct mp_node *node, uint64_t time_ns)
{
	const struct stat_profiler *state = mp_state(node);
	int err = 0;

	vec_for_each(tally, &state->tallies) {
		if (!err && tally->is_counted)
			err = mp_read_count(node, tally->event, &tally->now);
	}
	return err;
}

/* How an event was sampled before push= sent it shows only in its records. */
static bool may_be_pushed_sample(const struct mp_node *node, const struct mp_event *event)
{
	return (mp_input_attribute(node, event, "pull") || mp_input_attr(node, event)) &&
	       mp_event_field(event, "ip") && mp_event_field(event, "period");
}

/* With --period, the node's intervals are the periods, and -i only says how many share a table. */
static int choose_interval(struct mp_node *node)
{
	struct stat_profiler *state = mp_state(node);
	u64 interval_ns = mp_interval_ns(node), period_ns = state->period_ns;

	mp_set_interval_ns(node, period_ns ?: interval_ns ?: NS_PER_SEC);
	if (!period_ns)
		return 0;
	state->periods_per_table = interval_ns ? interval_ns / period_ns : DEFAULT_PERIODS;
	if (interval_ns % period_ns || state->periods_per_table > MAX_PERIODS)
		return mp_usage_error(
			"-i must be 1 to %d times as long as --period, such as -i 1000 --period 100ms",
			MAX_PERIODS);
	return 0;
}

static int add_group(struct mp_node *node, const struct mp_record *first,
		     const struct mp_group *group)
{
	const struct stat_profiler *state = mp_state(node);
	struct tally *tally = map_get(&state->by_event, (uintptr_t)first->event);

	tally->now.value += group->count;
	return mp_add_weight_to_graph(node, first, group->count);
}

static int stat_setup(struct mp_node *node)
{
	struct stat_profiler *state = mp_state(node);
	int err = mp_open_selectors(node, &state->selectors, "-e 'sched:*'");
	bool reads_counters = false;

	err = err ?: choose_interval(node);
	if (err)
		return err;
	/* The map points into the vector, which must not move. */
	if (vec_reserve(&state->tallies, mp_nr_inputs(node)))
		return -ENOMEM;
	for (const struct mp_event *event; (event = mp_input(node, state->tallies.nr));) {
		struct tally *tally = &state->tallies.items[state->tallies.nr++];
		const struct perf_event_attr *attr = mp_input_attr(node, event);

		*tally = (struct tally){ event };
		tally->is_counted = mp_count_input(node, event);
		tally->is_sampled = mp_input_is_sampled(node, event);
		tally->is_clock = attr && perf_event_is_clock(attr);
		tally->may_be_sampled = may_be_pushed_sample(node, event);
		reads_counters |= tally->is_counted;
		err = err ?: map_put(&state->by_event, (uintptr_t)event, tally);
		err = err ?: mp_group_input(node, event, &(struct mp_grouping){ .add = add_group });
	}
	if (!reads_counters)
		mp_set_no_counters(node);
	return err;
}

static int stat_start(struct mp_node *node, uint64_t time_ns)
{
	struct stat_profiler *state = mp_state(node);
	int err = read_counters(node, time_ns);

	vec_for_each(tally, &state->tallies)
		tally->at_start = tally->at_interval_start = tally->now;
	if (mp_may_count_twice(node))
		mp_note("threads that started while stat was attaching may be counted twice, so the counts are marked as estimates");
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
	return record->stack ? mp_add_to_graph(node, record) : 0;
}

/* An interval, or the whole run. */
struct period {
	bool is_total;
	u64 start_ns, end_ns, lost;
};

static struct stat_row row_of(const struct mp_node *node, const struct tally *tally,
			      const struct period *period)
{
	struct mp_reading total = {}, part = {};
	struct stat_row row = { tally->event->name,
				.interval_ns = period->end_ns - period->start_ns };

	reading_add_since(&total, &tally->now, &tally->at_start);
	if (period->is_total) {
		part = tally->kept;
		row.interval_ns = tally->kept_ns;
	} else {
		reading_add_since(&part, &tally->now, &tally->at_interval_start);
	}
	row.count = reading_scaled(&part);
	row.total = reading_scaled(&total);
	row.per_second = row.count == MP_MISSING || !row.interval_ns ?
				 NAN :
				 (double)row.count * 1e9 / (double)row.interval_ns;
	row.coverage = reading_coverage(&part);
	row.estimated = tally->is_sampled || total.running_ns < total.enabled_ns ||
			(tally->is_counted && mp_may_count_twice(node));
	row.lost = tally->is_counted ? 0 : period->lost;
	return row;
}

#define COLUMNS(count_unit, rate_unit)                                                            \
	{                                                                                         \
		MP_COLUMN(struct stat_row, name, .title = "EVENT"),                               \
			MP_COLUMN(struct stat_row, count, .title = "COUNT", .unit = (count_unit), \
				  .estimated = MP_ESTIMATED_BY(struct stat_row, estimated)),      \
			MP_COLUMN(struct stat_row, per_second, .title = "PER SECOND",             \
				  .unit = (rate_unit),                                            \
				  .estimated = MP_ESTIMATED_BY(struct stat_row, estimated)),      \
			MP_COLUMN(struct stat_row, remark, .missing = ""),                        \
	}

static const struct mp_column count_columns[] = COLUMNS(MP_UNIT_COUNT, MP_UNIT_SHORT_COUNT);
static const struct mp_column time_columns[] = COLUMNS(MP_UNIT_NANOSECONDS, MP_UNIT_NANOSECONDS);
static const struct mp_table stat_table = { count_columns, ARRAY_SIZE(count_columns), .indent = 2 };

static void put_remark(struct buf *out, const struct tally *tally, const struct stat_row *row)
{
	if (row->count == MP_MISSING)
		buf_puts(out, "the event got no hardware counter");
	else if (tally->is_sampled)
		buf_puts(out, "estimated from samples");
	else if (row->coverage < 1)
		buf_printf(out, "scaled from %d%% of the time", (int)(row->coverage * 100));
	else if (row->lost)
		buf_puts(out, "or more");
}

static void add_to_series(struct tally *tally, const struct stat_row *row, bool is_time)
{
	const char *count = MP_FORMAT(is_time ? MP_UNIT_NANOSECONDS : MP_UNIT_COUNT, row->count);
	size_t start = tally->series.size;

	if (row->count == MP_MISSING)
		buf_puts(&tally->series, " n/a");
	else
		buf_printf(&tally->series, " %s%s%s", row->estimated ? "~" : "", count,
			   row->lost ? "+" : "");
	buf_pad(&tally->series, start, 8);
	tally->has_occurred |= row->count || row->lost;
}

/* Prints a line for each event, with its counts in the periods since the last such table. */
static int print_series(struct mp_node *node, u64 end_ns)
{
	static const struct mp_column columns[] = { MP_COLUMN(struct stat_row, name),
						    MP_COLUMN(struct stat_row, remark) };
	struct stat_profiler *state = mp_state(node);
	MP_AUTO_REPORT struct mp_report *report = mp_report_new(node);
	u64 length_ns = end_ns - mp_start_ns(node);

	mp_report_line(report, "Counts in each %s, from %.3f s to %.3f s",
		       MP_FORMAT(MP_UNIT_NANOSECONDS, mp_interval_ns(node)),
		       (double)state->table_start_ns / 1e9, (double)length_ns / 1e9);
	mp_report_table(report, &(struct mp_table){ columns, ARRAY_SIZE(columns), .indent = 2 });
	vec_for_each(tally, &state->tallies) {
		struct stat_row row = { tally->event->name, .remark = buf_string(&tally->series) };

		if (tally->has_occurred || state->tallies.nr <= MAX_IDLE_ROWS)
			mp_report_summary(report,
					  &(struct mp_record){ .data = &row, .size = sizeof(row) },
					  NULL);
		tally->series.size = 0;
		tally->has_occurred = false;
	}
	state->nr_periods = 0;
	state->table_start_ns = length_ns;
	mp_report_gap(report);
	return mp_report_print(report);
}

/* Returns 1 for a row that text only counts, because its event did not occur; 0; or an error. */
static int add_row(struct mp_node *node, struct mp_report *report, struct tally *tally,
		   const struct period *period)
{
	const struct stat_profiler *state = mp_state(node);
	struct stat_row row = row_of(node, tally, period);
	struct mp_record record = { &row_event, period->end_ns, -1, -1, -1, sizeof(row), &row };
	bool is_time = tally->is_clock && (tally->is_counted || tally->is_sampled);
	auto_buf struct buf remark = {};
	int taken = period->is_total ? tally->has_kept : mp_emit(node, &record);

	if (!period->is_total && (taken > 0 || mp_filter_keeps(node, &record))) {
		reading_add_since(&tally->kept, &tally->now, &tally->at_interval_start);
		tally->kept_ns += row.interval_ns;
		tally->has_kept = true;
	}
	if (state->period_ns && !period->is_total && taken > 0)
		add_to_series(tally, &row, is_time);
	else if (state->period_ns && !period->is_total)
		buf_printf(&tally->series, "%8s", "-");
	if (taken <= 0 || (!row.count && state->tallies.nr > MAX_IDLE_ROWS))
		return taken;
	put_remark(&remark, tally, &row);
	row.remark = buf_string(&remark);
	mp_report_use_columns(report, is_time ? time_columns : count_columns);
	mp_report_summary(report, &record, NULL);
	return 0;
}

static int add_rows(struct mp_node *node, struct mp_report *report, const struct period *period)
{
	const struct stat_profiler *state = mp_state(node);
	size_t nr_idle = 0;

	mp_report_table(report, &stat_table);
	vec_for_each(tally, &state->tallies) {
		int is_idle = add_row(node, report, tally, period);

		if (is_idle < 0)
			return is_idle;
		nr_idle += is_idle;
		tally->at_interval_start = tally->now;
	}
	if (nr_idle)
		mp_report_line(report, "  %zu event%s with a count of 0", nr_idle, plural(nr_idle));
	return 0;
}

static int stat_interval(struct mp_node *node, uint64_t start_ns, uint64_t end_ns)
{
	struct stat_profiler *state = mp_state(node);
	struct period period = { false, start_ns, end_ns, mp_interval_lost(node) };
	MP_AUTO_REPORT struct mp_report *report = mp_report_new(node);
	bool is_empty = !period.lost;
	int err;

	vec_for_each(tally, &state->tallies)
		is_empty &= tally->now.value == tally->at_interval_start.value;
	mp_report_interval(report, start_ns, end_ns);
	err = add_rows(node, report, &period);
	if (!err && state->period_ns)
		return ++state->nr_periods < state->periods_per_table ? 0 :
									print_series(node, end_ns);
	mp_report_gap(report);
	return err || !mp_prints_interval(node, start_ns, end_ns, is_empty) ?
		       err :
		       mp_report_print(report);
}

static int stat_finish(struct mp_node *node)
{
	struct period period = { true, mp_start_ns(node), mp_interval_start_ns(node),
				 mp_lost(node) };
	MP_AUTO_REPORT struct mp_report *report = mp_report_new(node);
	const struct stat_profiler *state = mp_state(node);
	int err = state->nr_periods ? print_series(node, period.end_ns) : 0;
	bool has_rows = false;

	vec_for_each(tally, &state->tallies)
		has_rows |= tally->has_kept;
	mp_report_total(report, period.end_ns);
	if (!has_rows && mp_option_given(node, "filter"))
		mp_report_line(report, "  no row passes --filter");
	return err ?: add_rows(node, report, &period) ?: mp_report_print(report);
}

static void stat_destroy(struct mp_node *node)
{
	struct stat_profiler *state = mp_state(node);

	map_fini(&state->by_event, NULL);
	vec_for_each(tally, &state->tallies)
		buf_fini(&tally->series);
	vec_fini(&state->tallies);
}

static const struct mp_option stat_options[] = {
	{ "event", 'e', MP_OPTION_EVENTS, offsetof(struct stat_profiler, selectors), "EVENT,...",
	  "The events or profilers to count. See 'memprof trace --help'" },
	{ "period", 0, MP_OPTION_NANOSECONDS, offsetof(struct stat_profiler, period_ns), "TIME",
	  "Count in periods of this length, such as 100ms, to show bursts. A bare number is in ns. The periods of one interval (-i) are printed side by side. Without -i, an interval has ten periods",
	  NS_PER_MS, 3600 * NS_PER_SEC },
	{},
};

static const struct mp_help stat_help = {
	.topic = MP_TOPIC_EVENTS,
	.examples = "  memprof stat -e 'sched:*' -i 1000\n"
		    "  memprof stat -e 'minor-faults,syscalls:sys_enter_mmap/len > 1<<20/' -p PID\n"
		    "  memprof stat -e minor-faults --period 10ms -i 100 -p PID\n"
		    "  memprof stat --input perf.data\n",
	.hints =
		(const struct mp_hint[]){
			{ "--perins",
			  "to count for each CPU or thread, use 'memprof top -k _cpu' or 'memprof top'" },
			{},
		},
};

static const struct mp_profiler stat_profiler = {
	.version = MP_INTERFACE_VERSION,
	.flags = MP_ORDERED | MP_OWN_TEXT,
	.name = "stat",
	.alias = "hrcount",
	.summary = "Count events in each interval",
	.usage = "-e EVENT,... [options] [-- PROGRAM ARGS]",
	.help = "The default interval is one second. A count that starts with ~ is an estimate.\n",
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
	.more_help = &stat_help,
};
MP_REGISTER(stat_profiler);
