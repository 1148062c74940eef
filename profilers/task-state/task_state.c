// SPDX-License-Identifier: GPL-2.0-only
/* task-state: how long each thread runs, waits for a CPU, sleeps and is blocked. */
#include "profilers/task-state/name_filter.h"
#include "profilers/task-state/table.h"
#include "profilers/task-state/tracker.h"

struct ended_state {
	const char *state;
	u64 duration_ns;
	const char *waker;
	u64 waker_tid;
	bool includes_runnable, partial;
};

struct task_state {
	bool sleeping, blocked, not_sleeping, per_thread, only_summary;
	u64 than_ns, rows;

	unsigned int chosen; /* a bit for each state that is emitted */
	bool has_tables, has_lines, knows_wakers;
	struct state_table interval, whole;
	struct tracker tracker;
	struct buf name_filter;
};

static const struct mp_field ended_fields[] = {
	MP_FIELD(
		struct ended_state, state, MP_STRING, MP_FIELD_POINTER,
		"The state that ended: running, runnable, sleeping, blocked, stopped, off-cpu or unknown"),
	MP_FIELD(struct ended_state, duration_ns, MP_UNSIGNED, MP_FIELD_NANOSECONDS,
		 "How long the state lasted. It ended at the record's time"),
	MP_FIELD(struct ended_state, waker, MP_STRING, MP_FIELD_POINTER | MP_FIELD_OPTIONAL,
		 "The name of the thread that woke this thread, or [interrupt]"),
	MP_FIELD(struct ended_state, waker_tid, MP_UNSIGNED, MP_FIELD_OPTIONAL,
		 "The id of the waking thread"),
	MP_FIELD(struct ended_state, includes_runnable, MP_BOOL, 0,
		 "True if no wakeup was seen. The duration then includes the wait for a CPU"),
	MP_FIELD(struct ended_state, partial, MP_BOOL, 0,
		 "True if the state began before the run, or went on after it"),
};

static const struct mp_event ended_event = { "task-state", ended_fields, ARRAY_SIZE(ended_fields),
					     .weight = &ended_fields[1] };

static bool is_emitted(const struct task_state *state, const struct stretch *stretch)
{
	return !state->only_summary && (state->chosen >> stretch->state & 1) &&
	       stretch->end_ns - stretch->thread->since_ns > state->than_ns;
}

static void name_waker(struct ended_state *ended, const struct mp_record *wakeup)
{
	if (scheduler_in_interrupt(wakeup)) {
		ended->waker = "[interrupt]";
	} else if (wakeup->tid > 0) {
		ended->waker = wakeup->comm;
		ended->waker_tid = wakeup->tid;
	}
}

static struct mp_record describe(const struct task_state *state, const struct stretch *stretch,
				 struct ended_state *ended)
{
	const struct thread *thread = stretch->thread;
	bool is_wait = stretch->state != STATE_RUNNING && stretch->state != STATE_UNKNOWN;

	*ended = (struct ended_state){ state_names[stretch->state],
				       stretch->end_ns - thread->since_ns,
				       NULL,
				       MP_MISSING,
				       stretch->includes_runnable,
				       stretch->is_partial };
	if (stretch->waker && state->knows_wakers)
		name_waker(ended, stretch->waker);
	return (struct mp_record){
		.event = &ended_event,
		.time_ns = stretch->end_ns,
		.cpu = thread->cpu,
		.pid = thread->pid,
		.tid = thread->tid,
		.size = sizeof(*ended),
		.data = ended,
		.comm = thread->comm[0] ? thread->comm : NULL,
		.stack = is_wait && thread->has_stack ? &thread->stack : NULL,
	};
}

static void count(struct state_table *table, struct state_totals *totals,
		  const struct stretch *stretch, u64 from_ns)
{
	u64 ns = stretch->end_ns - MIN(MAX(stretch->thread->since_ns, from_ns), stretch->end_ns);

	totals->ns[stretch->state] += ns;
	totals->runs += stretch->state == STATE_RUNNING && ns;
	table->longest_ns[stretch->state] = MAX(table->longest_ns[stretch->state], ns);
}

static int report(struct mp_node *node, const struct stretch *stretch)
{
	struct task_state *state = mp_state(node);
	bool emits = is_emitted(state, stretch);
	struct ended_state ended;
	struct mp_record record;
	int taken;

	if (!emits && !state->has_tables)
		return 0;
	record = describe(state, stretch, &ended);
	taken = emits ? mp_emit(node, &record) : 0;
	if (taken < 0 || !state->has_tables)
		return MIN(taken, 0);
	if (taken || mp_filter_keeps(node, &record)) {
		count(&state->interval, &stretch->thread->interval, stretch,
		      mp_interval_start_ns(node));
		count(&state->whole, &stretch->thread->whole, stretch, 0);
	}
	return taken && state->has_lines ? mp_print_record(node, &record) : 0;
}

static int choose_states(struct task_state *state, bool only_waits)
{
	state->chosen = state->sleeping << STATE_SLEEPING | state->blocked << STATE_BLOCKED;
	if (state->sleeping && state->not_sleeping)
		return mp_usage_error("-S and --no-interruptible contradict each other; drop one");
	state->chosen = state->chosen ?: ~0U;
	if (state->not_sleeping)
		state->chosen &= ~(1U << STATE_SLEEPING);
	if (only_waits)
		state->chosen &= ~(1U << STATE_RUNNING | 1U << STATE_UNKNOWN);
	return 0;
}

static int task_state_setup(struct mp_node *node)
{
	struct task_state *state = mp_state(node);
	struct scheduler *scheduler = &state->tracker.scheduler;
	const struct mp_event *emitted = state->only_summary ? &state_row_event : &ended_event;
	int err = choose_states(state, mp_option_given(node, "than"));

	if (err)
		return err;
	err = mp_refuse(
		node, "cpus",
		"task-state must follow a thread from CPU to CPU; give it --filter '_cpu == 0' instead");
	err = err   ?:
		      mp_refuse(node, "overwrite",
				"task-state needs every context switch; leave it out");
	if (state->only_summary) {
		mp_note_unused_stacks(node, "single states; leave out --summary");
		if (!err)
			err = mp_refuse(
				node,
				"interruptible uninterruptible no-interruptible than flame-graph",
				"--summary has the totals of all states; leave out one of them");
	}
	err = err ?: mp_declare(node, emitted);
	err = err ?: name_filter_translate(node, emitted, &state->name_filter);
	err = err ?: scheduler_open(scheduler, node);
	if (err)
		return err;
	if (!scheduler->leaving && (state->sleeping || state->blocked || state->not_sleeping))
		return mp_usage_error(
			"without sched:sched_switch, sleeping and blocked look the same; drop -S, -D and --no-interruptible");
	/* Only waits have stacks. */
	mp_set_graph_type(node, "off_cpu", NULL);
	state->knows_wakers = scheduler->waking && ends_with(scheduler->waking->name, "waking");
	state->interval.splits_waits = scheduler->leaving;
	state->interval.max_rows = state->rows;
	if (!mp_prints_text(node) && !mp_option_given(node, "top"))
		state->interval.max_rows = SIZE_MAX;
	state->whole = state->interval;
	/* With -i, the records are the rows of the intervals, and only text has their totals. */
	(mp_interval_ns(node) ? &state->interval : &state->whole)->emits_rows = state->only_summary;
	state->whole.of_whole_run = true;
	state->tracker.node = node;
	state->tracker.report = report;
	return 0;
}

static int task_state_start(struct mp_node *node, u64 time_ns)
{
	struct task_state *state = mp_state(node);

	state->has_tables = mp_prints_text(node) || state->only_summary;
	state->has_lines =
		mp_option_given(node, "than") || (mp_wants_stacks(node) && !mp_has_graph(node));
	return tracker_start(&state->tracker, time_ns);
}

static int task_state_record(struct mp_node *node, const struct mp_record *record)
{
	struct task_state *state = mp_state(node);

	return tracker_take(&state->tracker, record);
}

/* A state that goes on counts towards the interval as what it seems to be so far. */
static void count_open_state(struct mp_node *node, struct thread *thread, u64 start_ns, u64 end_ns)
{
	struct task_state *state = mp_state(node);
	struct stretch stretch = tracker_peek(&state->tracker, thread, end_ns);
	struct ended_state ended;
	struct mp_record record = describe(state, &stretch, &ended);

	if (mp_filter_keeps(node, &record))
		count(&state->interval, &thread->interval, &stretch, start_ns);
}

static int print_interval(struct mp_node *node, u64 start_ns, u64 end_ns)
{
	struct task_state *state = mp_state(node);
	struct threads *threads = &state->tracker.threads;
	MP_AUTO_REPORT struct mp_report *text = mp_report_new(node);
	thread_list list = {};
	int err = threads_list(threads, true, &list);

	vec_for_each(thread, &list) {
		if (!(*thread)->has_exited)
			count_open_state(node, *thread, start_ns, end_ns);
	}
	mp_report_interval(text, start_ns, end_ns);
	state->interval.end_ns = end_ns;
	err = err ?: state_table_print(node, text, &state->interval, threads);

	vec_for_each(thread, &list)
		(*thread)->interval = (struct state_totals){};
	vec_fini(&list);
	threads->forgotten.interval = (struct state_totals){};
	threads->forgotten.nr_in_interval = 0;
	memset(state->interval.longest_ns, 0, sizeof(state->interval.longest_ns));
	return err;
}

static int task_state_interval(struct mp_node *node, u64 start_ns, u64 end_ns)
{
	const struct task_state *state = mp_state(node);

	if (!mp_interval_ns(node) ||
	    !(state->only_summary || mp_prints_interval(node, start_ns, end_ns, false)))
		return 0;
	return print_interval(node, start_ns, end_ns);
}

static void report_quality(const struct tracker *tracker)
{
	u64 unseen = tracker->nr_unseen_wakeups, waits = unseen + tracker->nr_wakeups;

	/* A few wakeups always come after the switch-in. A parent has includes_runnable. */
	if (!mp_is_nested(tracker->node) && unseen > waits / 100)
		mp_note("task-state saw no wakeup for %" PRIu64 " of %" PRIu64
			" waits, so their durations include the wait for a CPU that followed%s",
			unseen, waits,
			!tracker->scheduler.waking ?
				"; record sched:sched_waking too" :
			mp_target_is_tasks(mp_target(tracker->node)) &&
					!mp_is_replay(tracker->node) ?
				"; --comm and --cgroups see the wakers outside the target" :
				"");
	if (!tracker->scheduler.has_switches && tracker->nr_contradictions)
		mp_note("the recording misses switch-ins, so some time is unknown; record with 'perf record --switch-events'");
}

static int task_state_finish(struct mp_node *node)
{
	struct task_state *state = mp_state(node);
	struct tracker *tracker = &state->tracker;
	MP_AUTO_REPORT struct mp_report *text = mp_report_new(node);
	u64 end_ns = MAX(mp_interval_start_ns(node), tracker->latest_ns);
	int err = tracker_finish(tracker, end_ns);

	report_quality(tracker);
	if (err || !state->has_tables)
		return err;
	mp_report_total(text, end_ns);
	state->whole.end_ns = end_ns;
	return state_table_print(node, text, &state->whole, &tracker->threads);
}

static void task_state_destroy(struct mp_node *node)
{
	struct task_state *state = mp_state(node);

	threads_fini(&state->tracker.threads);
	buf_fini(&state->name_filter);
}

#define AT(member) offsetof(struct task_state, member)

static const struct mp_option task_state_options[] = {
	{ "interruptible", 'S', MP_OPTION_FLAG, AT(sleeping), NULL,
	  "Report only the time that threads sleep" },
	{ "uninterruptible", 'D', MP_OPTION_FLAG, AT(blocked), NULL,
	  "Report only the time that threads are blocked. With -S, report both states" },
	{ "no-interruptible", 0, MP_OPTION_FLAG, AT(not_sleeping), NULL,
	  "Report every state except sleeping" },
	{ "than", 0, MP_OPTION_NANOSECONDS, AT(than_ns), "TIME",
	  "Report only the waits that are longer than this time, such as 20ms, and print each of them. A bare number is in ns" },
	{ "summary", 0, MP_OPTION_FLAG, AT(only_summary), NULL,
	  "Emit a record for each thread in place of each state. JSON, CSV, --filter and a parent profiler then get the rows of the table" },
	{ "top", 0, MP_OPTION_UINT, AT(rows), "ROWS", "Show this many threads in each table", 1,
	  INT32_MAX, .default_value = "40" },
	{ "perins", 0, MP_OPTION_FLAG, AT(per_thread), NULL,
	  "Has no effect, because the table always has a row for each thread. It is accepted so that perf-prof's commands work" },
	{},
};

static const struct mp_help task_state_help = {
	.topic = MP_TOPIC_TIME,
	.examples = "  memprof task-state -i 1000 -p PID\n"
		    "  memprof task-state -SD --than 20ms -g -p PID\n"
		    "  memprof task-state --flame-graph waits.svg -- PROGRAM\n"
		    "  memprof trace -e 'task-state,page-faults/-N 10/' --order -- PROGRAM\n",
	.events = (const struct mp_event *const[]){ &ended_event, &state_row_event, NULL },
	.replaces = "rundelay",
};

static const struct mp_profiler task_state_profiler = {
	.version = MP_INTERFACE_VERSION,
	.flags = MP_ORDERED | MP_OWN_TEXT,
	.name = "task-state",
	.summary = "Measure how long threads run, wait for a CPU, sleep and are blocked",
	.usage = "[-S] [-D] [--than TIME] [options] [-- PROGRAM ARGS]",
	.help = "task-state emits a record whenever a thread's state ends. Text shows the totals of each\n"
		"thread, and with --than or -g also the records. -S, -D and --than do not limit the totals.\n"
		"--filter also takes the names of threads, such as 'java,python*'.\n",
	.options = task_state_options,
	.refuses = "cpus overwrite",
	.state_size = sizeof(struct task_state),
	.setup = task_state_setup,
	.start = task_state_start,
	.record = task_state_record,
	.interval = task_state_interval,
	.finish = task_state_finish,
	.destroy = task_state_destroy,
	.more_help = &task_state_help,
};
MP_REGISTER(task_state_profiler);
