// SPDX-License-Identifier: GPL-2.0-only
/* stalls: which thread waits for memory, for how long, and at which line. */
#include "core/lib/base/file.h"
#include "profilers/stalls/kernel.h"
#include "profilers/stalls/sums.h"

struct open_stall {
	struct stall_mark mark;
	u64 start_ns, counted_ns; /* earlier intervals include the time up to @counted_ns */
	u64 nr_gaps;
	bool may_have_lost_end;
	int cpu;
	struct stall_sum sum; /* its thread and its stack */
};

struct stalls {
	enum stall_method method;
	u64 than_ns, max_rows;

	bool shows_singles;
	struct stall_kernel kernel;
	struct map open;	    /* by the thread of the mark */
	struct map interval, whole; /* @whole is kept only for text */
};

#define KIND_FIELD                                                   \
	MP_FIELD(                                                    \
		struct stall_sum, kind, MP_STRING, MP_FIELD_POINTER, \
		"direct-reclaim, limit-reclaim, high-reclaim, high-throttle, compaction, refault, swap-in or other")

static const struct mp_field sum_fields[] = {
	KIND_FIELD,
	MP_FIELD(struct stall_sum, count, MP_UNSIGNED, 0,
		 "The number of stalls of this thread and kind that ended in the interval"),
	MP_FIELD(struct stall_sum, duration_ns, MP_UNSIGNED, MP_FIELD_NANOSECONDS,
		 "The time for which the thread was stalled in the interval"),
	MP_FIELD(struct stall_sum, longest_ns, MP_UNSIGNED, MP_FIELD_NANOSECONDS,
		 "The length of the longest stall that ended in the interval"),
};

static const struct mp_field single_fields[] = {
	KIND_FIELD,
	MP_FIELD(struct stall_sum, duration_ns, MP_UNSIGNED, MP_FIELD_NANOSECONDS,
		 "The length of the stall. The time of the record is the end of the stall"),
};

static const struct mp_event sum_event = { "stalls", sum_fields, ARRAY_SIZE(sum_fields),
					   .weight = &sum_fields[2] };
static const struct mp_event single_event = { "stall", single_fields, ARRAY_SIZE(single_fields),
					      .weight = &single_fields[1] };

/* Whether the text ends with the call sites that have the most time. */
static bool shows_call_sites(struct mp_node *node)
{
	const struct stalls *stalls = mp_state(node);

	return mp_prints_text(node) && !stalls->shows_singles;
}

static int stalls_setup(struct mp_node *node)
{
	struct stalls *stalls = mp_state(node);
	int err =
		mp_refuse(node, "cpus",
			  "a stall can begin on one CPU and end on another; leave the option out");

	stalls->shows_singles = mp_option_given(node, "than");
	mp_set_graph_type(node, "memory_stalls", NULL);
	mp_set_graph_title(node, "stalls");
	err = err ?: mp_declare(node, &sum_event);
	if (!err && stalls->shows_singles)
		err = mp_declare(node, &single_event);
	err = err ?: stall_kernel_open(&stalls->kernel, node, stalls->method);
	if (!err && shows_call_sites(node))
		err = mp_tune_input(node, &stall_start_event, MP_INPUT_STACKS);
	return err;
}

static struct mp_record describe(const struct mp_event *event, const struct stall_sum *sum,
				 u64 time_ns)
{
	return (struct mp_record){ event,     time_ns,	    -1,	 sum->pid,
				   sum->tid,  sizeof(*sum), sum, *sum->comm ? sum->comm : NULL,
				   sum->stack };
}

static int emit_single(struct mp_node *node, const struct open_stall *stall, struct stall_sum sum,
		       u64 end_ns)
{
	struct mp_record record = describe(&single_event, &sum, end_ns);
	int taken;

	sum.duration_ns = sum.longest_ns;
	record.cpu = stall->cpu;
	taken = mp_emit(node, &record);
	return taken > 0 ? mp_print_record(node, &record) : taken;
}

static int count(struct mp_node *node, struct open_stall *stall, u64 until_ns, bool has_ended)
{
	struct stalls *stalls = mp_state(node);
	struct stall_sum sum = stall->sum;
	int err = 0;

	until_ns = MAX(until_ns, stall->counted_ns);
	sum.kind = stall_kind_names[stall->mark.kind];
	sum.duration_ns = until_ns - stall->counted_ns;
	stall->counted_ns = until_ns;
	if (has_ended) {
		sum.count = 1;
		sum.longest_ns = until_ns - stall->start_ns;
		sum.powers[MIN(63 - __builtin_clzl(sum.longest_ns | 1), NR_STALL_POWERS - 1)] = 1;
	}
	/* The single stalls then have the stacks, and so make the flame graph. */
	if (stalls->shows_singles) {
		err = sum.longest_ns > stalls->than_ns ? emit_single(node, stall, sum, until_ns) :
							 0;
		sum.stack = NULL;
	}
	return err ?: stall_sums_add(&stalls->interval, &sum);
}

static bool is_chosen_thread(const struct mp_target *target, int tid)
{
	vec_for_each(task, &target->tasks) {
		if (task->id.tid == tid)
			return true;
	}
	return !mp_target_is_threads(target);
}

/* @record gives the thread and the time. @stack must be one that lasts. */
static int open_stall(struct mp_node *node, const struct mp_record *record, struct stall_mark mark,
		      const struct mp_stack *stack)
{
	struct stalls *stalls = mp_state(node);
	struct open_stall *stall = map_ensure(&stalls->open, mark.thread, sizeof(*stall));

	if (!stall)
		return -ENOMEM;
	*stall = (struct open_stall){
		.mark = mark,
		.start_ns = record->time_ns,
		.counted_ns = record->time_ns,
		.nr_gaps = mp_nr_gaps(node),
		.cpu = record->cpu,
		.sum = { .pid = record->pid, .tid = record->tid, .stack = stack },
	};
	copy_string(stall->sum.comm, record->comm ?: "");
	return 0;
}

static int take_start(struct mp_node *node, const struct mp_record *record,
		      const struct stall_start *start)
{
	struct stalls *stalls = mp_state(node);
	/* First, since naming the callers reuses the memory of stacks. */
	const struct mp_stack *stack = record->stack ? mp_stack_keep(node, record->stack) : NULL;
	int kind = stall_kernel_guess_kind(&stalls->kernel, node, record, start);

	if (kind < 0)
		return kind;
	if (record->stack && !stack)
		return -ENOMEM;
	return open_stall(node, record,
			  (struct stall_mark){ start->mark.thread, kind, start->mark.token },
			  stack);
}

/* No sample has the thread's stack, but /proc tells at which instruction it entered the kernel. */
static const struct mp_stack *stack_of_earlier_stall(struct mp_node *node,
						     const struct mp_record *record)
{
	VEC(struct mp_frame) all = {};
	auto_buf struct buf text = {};
	const struct mp_stack *stack;
	struct mp_frames frames = {};
	const char *address;
	int err = 0;

	/* The line ends with that address, or is "running". */
	file_read(&text, "/proc/%d/task/%d/syscall", record->pid, record->tid);
	address = strrchr(buf_string(&text), ' ');
	if (address) {
		stack = mp_stack_at(node, record, strtoull(address, NULL, 16));
		if (!stack || mp_stack_frames(node, stack, &frames))
			return NULL;
	}
	for (size_t i = 0; i < frames.nr; i++)
		err = err ?: vec_push(&all, frames.items[i]);
	err = err ?: vec_push(&all, (struct mp_frame){ .function = "[stalled before the run]" });
	stack = err ? NULL : mp_stack_from_frames(node, &(struct mp_frames){ all.items, all.nr });
	vec_fini(&all);
	return stack;
}

static int take_earlier_stall(struct mp_node *node, const struct earlier_stall *found, u64 time_ns)
{
	const struct mp_record record = { .time_ns = time_ns,
					  .cpu = -1,
					  .pid = (int)found->pid,
					  .tid = (int)found->tid,
					  .comm = found->comm };
	struct stalls *stalls = mp_state(node);
	int kind = stall_kernel_guess_earlier_kind(&stalls->kernel, node, &record, found);
	const struct mp_stack *stack = NULL;

	if (kind < 0)
		return kind;
	if (mp_needs_stacks(node) || shows_call_sites(node)) {
		stack = stack_of_earlier_stall(node, &record);
		if (!stack)
			return -ENOMEM;
	}
	return open_stall(node, &record,
			  (struct stall_mark){ found->mark.thread, kind, found->mark.token },
			  stack);
}

/* These stalls count from the start of the run, since the kernel does not say when they began. */
static int take_earlier_stalls(struct mp_node *node)
{
	const struct mp_target *target = mp_target(node);
	/* BPF chooses only by cgroup. */
	bool chooses_processes = mp_target_is_tasks(target) || target->comm[0];
	struct stalls *stalls = mp_state(node);
	auto_buf struct buf found = {};
	auto_ints int_vec pids = {};
	u64 time_ns = now_ns();
	int err = stall_kernel_find_earlier(&stalls->kernel, &found);

	if (!err && found.size && chooses_processes)
		err = mp_target_list_processes(target, &pids);
	for (size_t i = 0; !err && i < found.size / sizeof(struct earlier_stall); i++) {
		const struct earlier_stall *stall = (const struct earlier_stall *)found.data + i;

		if ((!chooses_processes || ints_contain(&pids, (int)stall->pid)) &&
		    is_chosen_thread(target, (int)stall->tid))
			err = take_earlier_stall(node, stall, time_ns);
	}
	return err;
}

static int renew_cgroups(struct mp_node *node)
{
	struct stalls *stalls = mp_state(node);

	stall_kernel_renew_cgroups(&stalls->kernel, node);
	return 0;
}

static int stalls_start(struct mp_node *node, u64 time_ns)
{
	struct stalls *stalls = mp_state(node);
	size_t nr_cgroups = mp_target(node)->cgroups.nr;
	int err = nr_cgroups ?
			  mp_set_timer(node, (4 + nr_cgroups) * NS_PER_SEC / 5, renew_cgroups) :
			  0;

	return err ?: stall_kernel_start(&stalls->kernel, node) ?: take_earlier_stalls(node);
}

static int stalls_record(struct mp_node *node, const struct mp_record *record)
{
	struct stalls *stalls = mp_state(node);
	auto_free struct open_stall *stall = NULL;
	struct stall_start sent = {};

	memcpy(&sent, record->data, MIN(record->size, sizeof(sent)));
	if (record->event == &stall_start_event)
		return is_chosen_thread(mp_target(node), record->tid) ?
			       take_start(node, record, &sent) :
			       0;
	stall = map_remove(&stalls->open, sent.mark.thread);
	if (!stall || stall->mark.token != sent.mark.token)
		return 0;
	stall->mark.kind = stall_kind_of(stall->mark.kind, sent.mark.kind);
	return count(node, stall, record->time_ns, true);
}

static bool may_have_lost_end(const void *value)
{
	return ((const struct open_stall *)value)->may_have_lost_end;
}

/* A sleep at memory.high takes up to 2 s, so an open stall is divided among the intervals. */
static int count_open_stalls(struct mp_node *node, u64 end_ns)
{
	struct stalls *stalls = mp_state(node);
	struct open_stall *stall;
	int err = 0;

	map_for_each(stall, &stalls->open) {
		if (stall->nr_gaps != mp_nr_gaps(node))
			stall->may_have_lost_end = true;
		else
			err = err ?: count(node, stall, end_ns, end_ns >= mp_end_ns(node));
	}
	map_sweep(&stalls->open, may_have_lost_end, free);
	return err;
}

/* Emits the sums of the interval. For text, @shown gets the sums that mp_emit() accepted. */
static int emit_sums(struct mp_node *node, u64 end_ns, struct map *shown)
{
	struct stalls *stalls = mp_state(node);
	stall_sum_vec ranked = {};
	int err = stall_sums_rank(&stalls->interval, &ranked);

	vec_for_each(sum, &ranked) {
		struct mp_record record = describe(&sum_event, *sum, end_ns);
		int taken = err ?: mp_emit(node, &record);

		err = MIN(taken, 0);
		if (err || !mp_prints_text(node))
			continue;
		if (taken)
			err = stall_sums_add(shown, *sum);
		if (!err && mp_filter_keeps(node, &record))
			err = stall_sums_add(&stalls->whole, *sum);
	}
	vec_fini(&ranked);
	map_fini(&stalls->interval, free);
	return err;
}

static int stalls_interval(struct mp_node *node, u64 start_ns, u64 end_ns)
{
	struct stalls *stalls = mp_state(node);
	MP_AUTO_REPORT struct mp_report *report = mp_report_new(node);
	struct map shown = {};
	int err = count_open_stalls(node, end_ns) ?: emit_sums(node, end_ns, &shown);

	stall_kernel_count_lost(&stalls->kernel, node);
	if (!err && mp_prints_interval(node, start_ns, end_ns, !shown.nr)) {
		mp_report_interval(report, start_ns, end_ns);
		err = stall_sums_show_threads(report, &shown, stalls->max_rows);
		mp_report_gap(report);
	}
	map_fini(&shown, free);
	return err ?: mp_report_print(report);
}

/* The kind says what the kernel did, so without -g the text shows only the program's frames. */
static int drop_kernel_frames(struct mp_node *node, struct stall_sum *sum)
{
	struct mp_frames frames;
	int err;

	if (!sum->stack || mp_option_given(node, "call-graph kernel-callchain"))
		return 0;
	err = mp_stack_frames(node, sum->stack, &frames);
	for (; !err && frames.nr > 1 && (frames.items->flags & MP_FRAME_KERNEL); frames.nr--)
		frames.items++;
	sum->stack = err ? NULL : mp_stack_from_frames(node, &frames);
	return sum->stack ? 0 : err ?: -ENOMEM;
}

static int stalls_finish(struct mp_node *node)
{
	struct stalls *stalls = mp_state(node);
	MP_AUTO_REPORT struct mp_report *report = mp_report_new(node);
	u64 end_ns = mp_interval_start_ns(node);
	struct map unused = {};
	struct stall_sum *sum;
	int err;

	/* -N may have ended the node within an interval. */
	if (stalls->interval.nr)
		end_ns = MAX(end_ns, mp_delivered_ns(node));
	err = emit_sums(node, end_ns, &unused);
	map_fini(&unused, free);
	map_for_each(sum, &stalls->whole)
		err = err ?: drop_kernel_frames(node, sum);
	if (err || !mp_prints_text(node))
		return err;
	mp_report_total(report, end_ns);
	err = stall_sums_show_threads(report, &stalls->whole, stalls->max_rows);
	return err ?: stall_sums_show_details(report, &stalls->whole) ?: mp_report_print(report);
}

static void stalls_destroy(struct mp_node *node)
{
	struct stalls *stalls = mp_state(node);

	stall_kernel_fini(&stalls->kernel);
	map_fini(&stalls->open, free);
	map_fini(&stalls->interval, free);
	map_fini(&stalls->whole, free);
}

static const struct mp_option stalls_options[] = {
	{ "than", 0, MP_OPTION_NANOSECONDS, offsetof(struct stalls, than_ns), "TIME",
	  "Also print each stall that is longer than this, such as 20ms. A number without a unit is in ns" },
	{ "top", 0, MP_OPTION_UINT, offsetof(struct stalls, max_rows), "ROWS",
	  "Show this many rows in each table of threads", 1, INT32_MAX, .default_value = "20" },
	{ "method", 0, MP_OPTION_CHOICE, offsetof(struct stalls, method), "METHOD",
	  "How to detect stalls: auto, kprobes or tracepoints. Tracepoints miss the CPU time of refaults and swap-ins",
	  .choices = "auto kprobes tracepoints", .default_value = "auto" },
	{},
};

static const struct mp_help stalls_help = {
	.topic = MP_TOPIC_ACCESS,
	.examples = "  memprof stalls --cgroups /system.slice/db.service --duration 10\n"
		    "  memprof stalls -i 1000 -p PID\n"
		    "  memprof stalls --than 20ms -g\n"
		    "  memprof stalls --flame-graph stalls.svg -- PROGRAM\n",
	.events = (const struct mp_event *const[]){ &sum_event, &single_event, NULL },
	.replaces = "drsnoop compactsnoop",
};

static const struct mp_profiler stalls_profiler = {
	.version = MP_INTERFACE_VERSION,
	.flags = MP_ORDERED | MP_OWN_TEXT | MP_LIVE_ONLY,
	.name = "stalls",
	.summary = "Show which threads wait for memory, for how long, and at which line",
	.usage = "[--than TIME] [options] [-- PROGRAM ARGS]",
	.help = "A thread stalls when it reclaims or compacts memory, when the kernel throttles it at\n"
		"memory.high, or when it waits for a page that was evicted or swapped out while in use.\n"
		"The kernel's memory pressure (PSI) counts the same waits. stalls needs root.\n",
	.options = stalls_options,
	.refuses = "cpus overwrite record python-callchain",
	.state_size = sizeof(struct stalls),
	.setup = stalls_setup,
	.start = stalls_start,
	.record = stalls_record,
	.interval = stalls_interval,
	.finish = stalls_finish,
	.destroy = stalls_destroy,
	.more_help = &stalls_help,
};
MP_REGISTER(stalls_profiler);
