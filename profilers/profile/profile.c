// SPDX-License-Identifier: GPL-2.0-only
/* profile: samples where the CPU's time goes. */
#include <memprof/profiler.h>

#include "core/lib/base/hash.h"
#include "core/lib/base/map.h"
#include "core/lib/base/vec.h"
#include "core/lib/perf/perf_open.h"
#include "profilers/profile/kernel_options.h"

enum {
	/* Samples in further functions count only towards the total. */
	MAX_FUNCTIONS = 65536,
	/* Samples at further addresses of unlisted JIT code stay unknown. */
	MAX_UNNAMED = 1 << 18,
};

struct tick {
	u64 ip;
	const char *function, *module;
	u64 period;
	const char *counter;
};

struct hot_function {
	const char *name, *module;
	u64 samples, period;
	double share;
	const char *counter;
};

/* An address that has no name yet. Java lists its code only when it exits. */
struct unnamed_code {
	const struct mp_stack *stack;
	u64 samples, period;
};

struct tally {
	struct map functions, unnamed;
	u64 samples, period;
};

struct profile {
	u64 hz, rows;
	bool on_clock, no_symbols, only_summary, exclude_user, exclude_kernel;
	u64 excluded_pid;
	struct kernel_options in_kernel;

	bool excludes_pid;
	struct mp_event event;
	const char *counter;
	struct tally interval, whole;
	u64 end_ns;
};

static const struct mp_field tick_fields[] = {
	MP_FIELD(struct tick, ip, MP_UNSIGNED, MP_FIELD_HEX,
		 "The address of the sampled instruction"),
	MP_FIELD(struct tick, function, MP_STRING, MP_FIELD_POINTER | MP_FIELD_OPTIONAL,
		 "The function that contains the instruction"),
	MP_FIELD(struct tick, module, MP_STRING, MP_FIELD_POINTER | MP_FIELD_OPTIONAL,
		 "The program or library that contains the function, or [kernel]"),
	MP_FIELD(struct tick, period, MP_UNSIGNED, 0,
		 "The cycles or nanoseconds that the sample stands for"),
	MP_FIELD(
		struct tick, counter, MP_STRING, MP_FIELD_POINTER,
		"The event that was sampled: cycles, cpu-clock, or another event from a recording"),
};

static const struct mp_event tick_event = { "profile", tick_fields, ARRAY_SIZE(tick_fields) };

static const struct mp_field function_fields[] = {
	{ "function", "The function, or [unknown]", offsetof(struct hot_function, name),
	  sizeof(char *), MP_STRING, .flags = MP_FIELD_POINTER },
	MP_FIELD(struct hot_function, module, MP_STRING, MP_FIELD_POINTER,
		 "The program or library that contains the function, or [kernel]"),
	MP_FIELD(struct hot_function, samples, MP_UNSIGNED, 0, "The function's samples"),
	MP_FIELD(struct hot_function, period, MP_UNSIGNED, 0,
		 "The cycles or nanoseconds that the function's samples stand for"),
	MP_FIELD(struct hot_function, share, MP_DOUBLE, 0,
		 "The function's share of all sampled cycles or time, from 0 to 1"),
	MP_FIELD(struct hot_function, counter, MP_STRING, MP_FIELD_POINTER,
		 "The event that was sampled"),
};

static const struct mp_event function_event = { "profile-function", function_fields,
						ARRAY_SIZE(function_fields) };

/* In the order of preference. Only a recording can lack the second. */
static const struct counter {
	struct mp_event event;
	u32 type, config;
} counters[] = {
	{ { "cycles", mp_sample_fields, 3 }, PERF_TYPE_HARDWARE, PERF_COUNT_HW_CPU_CYCLES },
	{ { "cpu-clock", mp_sample_fields, 3 }, PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CPU_CLOCK },
	{ { "task-clock", mp_sample_fields, 3 }, PERF_TYPE_SOFTWARE, PERF_COUNT_SW_TASK_CLOCK },
};

static struct perf_event_attr attr_for(const struct profile *profile, const struct counter *counter)
{
	return (struct perf_event_attr){
		.type = counter->type,
		.config = counter->config,
		.freq = 1,
		.sample_freq = profile->hz,
		.sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_PERIOD | PERF_SAMPLE_CALLCHAIN,
		.exclude_user = profile->exclude_user,
		.exclude_kernel = profile->exclude_kernel,
	};
}

static int choose_rate(struct profile *profile)
{
	u64 limit = perf_max_hz();

	profile->hz = profile->hz ?: MIN(PERF_DEFAULT_HZ, limit);
	if (profile->hz <= limit)
		return 0;
	return mp_usage_error(
		"-F is at most %" PRIu64
		" on this machine; lower it, or raise sysctl kernel.perf_event_max_sample_rate",
		limit);
}

static const struct counter *choose_counter(struct mp_node *node, const struct profile *profile)
{
	for (size_t i = profile->on_clock; i < ARRAY_SIZE(counters); i++) {
		struct perf_event_attr attr = attr_for(profile, &counters[i]);

		if (mp_probe_event(node, &attr))
			continue;
		if (i && !profile->on_clock && !mp_is_replay(node))
			mp_note("cycles cannot be sampled here, so profile uses cpu-clock, which misses code that runs with interrupts off");
		return &counters[i];
	}
	/* Opening it will say what is wrong. */
	return &counters[1];
}

/* A recording that has none of the counters is shown by its first event that is no tracepoint. */
static struct mp_kernel_event find_recorded(struct mp_node *node)
{
	struct mp_kernel_events events = {};
	struct mp_kernel_event first = {};

	if (mp_find_sampled_events(node, "*", &events))
		events.nr = 0;
	vec_for_each(found, &events) {
		if (!first.event && found->attr.type != PERF_TYPE_TRACEPOINT)
			first = *found;
	}
	vec_fini(&events);
	return first;
}

static int profile_setup(struct mp_node *node)
{
	struct profile *profile = mp_state(node);
	int err = mp_check_exclusions(node, profile->exclude_user, profile->exclude_kernel);
	struct mp_kernel_event other = {};
	const struct counter *counter;
	struct perf_event_attr attr;

	if (!err && !mp_is_replay(node))
		err = choose_rate(profile);
	if (err)
		return err;
	counter = choose_counter(node, profile);
	attr = attr_for(profile, counter);
	if (mp_is_replay(node) && !profile->on_clock && mp_probe_event(node, &attr))
		other = find_recorded(node);
	profile->counter = (other.event ?: &counter->event)->name;
	profile->event = tick_event;
	/* To keep to a frequency, the kernel varies the period of all but a clock. */
	if (counter->type == PERF_TYPE_HARDWARE || (other.event && other.event->weight))
		profile->event.weight = mp_event_field(&profile->event, "period");
	mp_set_graph_input(node, other.event ?: &counter->event);
	mp_need_symbols(node);
	if (profile->only_summary) {
		mp_note_unused_stacks(node, "single samples; leave out --summary");
		err = mp_refuse(node, "flame-graph",
				"--summary has no stacks; leave out one of them");
	}
	err = err ?: mp_declare(node, profile->only_summary ? &function_event : &profile->event);
	profile->excludes_pid = mp_option_given(node, "exclude-pid");
	if (!err && !other.event)
		err = mp_open_event(node, &attr, &counter->event);
	if (!err)
		err = kernel_options_apply(&profile->in_kernel, node, &counter->event,
					   counter->type == PERF_TYPE_SOFTWARE);
	if (err || !other.event)
		return err;
	mp_note("the recording has neither cycles nor a clock, so this is a profile of %s",
		profile->counter);
	return mp_open_found(node, &other, false);
}

static int add_to_function(struct tally *tally, const struct tick *tick, u64 samples)
{
	const char *name = tick->function ?: "[unknown]", *module = tick->module ?: "[unknown]";
	u64 key = hash_bytes(hash_bytes(0, name, strlen(name)), module, strlen(module));
	struct hot_function *function;

	while ((function = map_get(&tally->functions, key)) &&
	       (strcmp(function->name, name) != 0 || strcmp(function->module, module) != 0))
		key++;
	if (!function && tally->functions.nr == MAX_FUNCTIONS)
		return 0;
	function = function ?: map_ensure(&tally->functions, key, sizeof(*function));
	if (!function)
		return -ENOMEM;
	*function = (struct hot_function){ name, module, function->samples + samples,
					   function->period + tick->period };
	return 0;
}

/* @unnamed is the kept stack of an address that may get a name later, or NULL. */
static int tally_add(struct tally *tally, const struct tick *tick, const struct mp_stack *unnamed)
{
	struct unnamed_code *code;

	tally->samples++;
	tally->period += tick->period;
	if (!unnamed)
		return add_to_function(tally, tick, 1);
	code = map_ensure(&tally->unnamed, (uintptr_t)unnamed, sizeof(*code));
	if (!code)
		return -ENOMEM;
	*code = (struct unnamed_code){ unnamed, code->samples + 1, code->period + tick->period };
	return 0;
}

static void tally_clear(struct tally *tally)
{
	map_fini(&tally->unnamed, free);
	map_fini(&tally->functions, free);
	*tally = (struct tally){};
}

static int name_tick(struct mp_node *node, const struct mp_stack *stack, struct tick *tick)
{
	struct mp_frames frames;
	int err = stack ? mp_stack_frames(node, stack, &frames) : -ENOMEM;

	/* Those before the last were inlined into it. */
	if (!err && frames.nr) {
		tick->function = frames.items[frames.nr - 1].function;
		tick->module = frames.items[frames.nr - 1].module;
	}
	return err;
}

static int tally_name_the_rest(struct mp_node *node, struct tally *tally)
{
	const struct unnamed_code *code;
	int err = 0;

	map_for_each(code, &tally->unnamed) {
		struct tick tick = { .period = code->period };

		err = err ?: name_tick(node, code->stack, &tick);
		err = err ?: add_to_function(tally, &tick, code->samples);
	}
	map_fini(&tally->unnamed, free);
	return err;
}

static int profile_record(struct mp_node *node, const struct mp_record *sample)
{
	struct profile *profile = mp_state(node);
	struct tick tick = { sample->ip, .period = sample->period, .counter = profile->counter };
	const struct mp_stack *unnamed = NULL;
	struct mp_record record = *sample;
	int err, taken;

	/* A live event leaves the excluded samples out itself, but a recording may have them. */
	if (sample->in_kernel ? profile->exclude_kernel : profile->exclude_user)
		return 0;
	if (profile->excludes_pid && sample->pid == (s32)profile->excluded_pid) {
		mp_count_filtered(node);
		return 0;
	}
	record.event = &profile->event;
	record.data = &tick;
	record.size = sizeof(tick);
	err = profile->no_symbols ? 0 :
				    name_tick(node, mp_stack_at(node, sample, sample->ip), &tick);
	taken = err ?: profile->only_summary ? 1 : mp_emit(node, &record);
	if (taken <= 0 || !(profile->only_summary || mp_prints_text(node)))
		return MIN(taken, 0);
	if (!profile->only_summary && mp_wants_stacks(node) && !mp_has_graph(node))
		err = mp_print_record(node, &record);
	profile->end_ns = MAX(profile->end_ns, sample->time_ns);
	if (!tick.function && tick.module && strcmp(tick.module, "[jit]") == 0 &&
	    profile->whole.unnamed.nr < MAX_UNNAMED) {
		unnamed = mp_stack_at(node, sample, sample->ip);
		unnamed = unnamed ? mp_stack_keep(node, unnamed) : NULL;
	}
	if (!err && mp_interval_ns(node))
		err = tally_add(&profile->interval, &tick, unnamed);
	return err ?: tally_add(&profile->whole, &tick, unnamed);
}

static int compare_functions(const void *left, const void *right)
{
	const struct hot_function *a = left, *b = right;
	int order = COMPARE(b->period, a->period);

	order = order ?: strcmp(a->name, b->name);
	return order ?: strcmp(a->module, b->module);
}

/* Returns 1 if the function is shown, 0 if not, or an error. */
static int add_row(struct mp_node *node, struct mp_report *report, const struct tally *tally,
		   struct hot_function row, bool is_function)
{
	const struct profile *profile = mp_state(node);
	struct mp_record record = {
		&function_event, profile->end_ns, -1, -1, -1, sizeof(row), &row
	};
	int result;

	row.share = (double)row.period / (double)MAX(tally->period, 1);
	row.counter = profile->counter;
	/* With -i, the records are the rows of the intervals, and only text has their totals. */
	if (is_function && profile->only_summary &&
	    (tally == &profile->interval || !mp_interval_ns(node))) {
		result = mp_report_row(report, &record, NULL);
		return result < 0 ? result : result == MP_ROW_TAKEN;
	}
	if (is_function && !mp_filter_keeps(node, &record))
		return 0;
	mp_report_summary(report, &record, NULL);
	return 1;
}

/* The report has its heading already. */
static int print_tally(struct mp_node *node, struct mp_report *report, struct tally *tally)
{
	const struct profile *profile = mp_state(node);
	const struct mp_column columns[] = {
		MP_COLUMN(struct hot_function, share, .title = profile->counter,
			  .unit = MP_UNIT_PERCENT, .decimals = 2),
		MP_COLUMN(struct hot_function, samples, .title = "SAMPLES"),
		MP_COLUMN(struct hot_function, name, .title = "FUNCTION"),
		MP_COLUMN(struct hot_function, module, .title = "MODULE", .drop_order = 1),
	};
	struct hot_function others = { "(all others)", "", tally->samples, tally->period };
	VEC(struct hot_function) rows = {};
	const struct hot_function *function;
	u64 room =
		mp_prints_text(node) || mp_option_given(node, "top") ? profile->rows : UINT64_MAX;
	int err = tally_name_the_rest(node, tally);

	map_for_each(function, &tally->functions)
		err = err ?: vec_push(&rows, *function);
	vec_sort(&rows, compare_functions);
	mp_report_table(report, &(struct mp_table){ columns, ARRAY_SIZE(columns), .indent = 2 });
	vec_for_each(row, &rows) {
		int is_shown = room && !err ? add_row(node, report, tally, *row, true) : 0;

		err = err ?: MIN(is_shown, 0);
		if (is_shown <= 0)
			continue;
		room--;
		others.samples -= row->samples;
		others.period -= row->period;
	}
	vec_fini(&rows);
	if (others.samples)
		add_row(node, report, tally, others, false);
	if (!tally->samples)
		mp_report_line(report, "  no samples");
	if (tally == &profile->interval)
		mp_report_gap(report);
	return mp_report_print(report) ?: err;
}

static int profile_interval(struct mp_node *node, u64 start_ns, u64 end_ns)
{
	struct profile *profile = mp_state(node);
	MP_AUTO_REPORT struct mp_report *report = mp_report_new(node);
	int err;

	profile->end_ns = end_ns;
	if (!mp_interval_ns(node) ||
	    !(profile->only_summary ||
	      mp_prints_interval(node, start_ns, end_ns, !profile->interval.samples)))
		return 0;
	mp_report_interval(report, start_ns, end_ns);
	err = print_tally(node, report, &profile->interval);
	tally_clear(&profile->interval);
	return err;
}

static int profile_finish(struct mp_node *node)
{
	struct profile *profile = mp_state(node);
	MP_AUTO_REPORT struct mp_report *report = mp_report_new(node);

	mp_report_total(report, profile->end_ns);
	return print_tally(node, report, &profile->whole);
}

static void profile_destroy(struct mp_node *node)
{
	struct profile *profile = mp_state(node);

	tally_clear(&profile->interval);
	tally_clear(&profile->whole);
}

#define AT(member) offsetof(struct profile, member)

static const struct mp_option profile_options[] = {
	{ "freq", 'F', MP_OPTION_UINT, AT(hz), "HZ",
	  "The number of samples per second for each running thread (default: 999)", 1, INT32_MAX },
	{ "cpu-clock", 0, MP_OPTION_FLAG, AT(on_clock), NULL,
	  "Sample on a timer, even if the CPU has a cycle counter" },
	{ "exclude-user", 0, MP_OPTION_FLAG, AT(exclude_user), NULL,
	  "Leave out samples in user code" },
	{ "exclude-kernel", 0, MP_OPTION_FLAG, AT(exclude_kernel), NULL,
	  "Leave out samples in the kernel" },
	{ "exclude-pid", 0, MP_OPTION_UINT, AT(excluded_pid), "PID",
	  "Leave out the samples of this process. 0 leaves out idle CPUs", 0, INT32_MAX,
	  .alias = "exclude_pid", .completion = MP_COMPLETE_PID },
	{ "prio", 0, MP_OPTION_STRING, AT(in_kernel.priorities), "0-99,120",
	  "Sample only threads of these kernel priorities: 0 to 99 is real time, and any other thread has 120 plus its nice value" },
	{ "sched-policy", 0, MP_OPTION_STRING, AT(in_kernel.policies), "POLICY,...",
	  "Sample only threads of these scheduling policies: normal, fifo, rr, batch, idle, deadline, ext, or their numbers",
	  .alias = "sched_policy", .choices = POLICY_NAMES,
	  .flags = MP_OPTION_COMMAS | MP_OPTION_OPEN_CHOICES },
	{ "nr-running-min", 0, MP_OPTION_UINT, AT(in_kernel.min_running), "COUNT",
	  "Sample only while the CPU has at least this many runnable threads. Use 2 to find the code that keeps other threads waiting",
	  0, INT32_MAX, .alias = "nr_running_min" },
	{ "nr-running-max", 0, MP_OPTION_UINT, AT(in_kernel.max_running), "COUNT",
	  "Sample only while the CPU has at most this many runnable threads", 0, INT32_MAX,
	  .alias = "nr_running_max" },
	{ "irqs-disabled", 0, MP_OPTION_OPTIONAL, AT(in_kernel.irqs_disabled), "0|1",
	  "Sample only code that runs with interrupts disabled, which needs a cycle counter. With =0, sample only code that runs with interrupts enabled. x86 only",
	  .alias = "irqs_disabled", .choices = "0 1" },
	{ "no-symbols", 0, MP_OPTION_FLAG, AT(no_symbols), NULL,
	  "Do not look up the function and module of each sample. This saves time if only stacks are needed" },
	{ "summary", 0, MP_OPTION_FLAG, AT(only_summary), NULL,
	  "Emit a record for each function in place of each sample. JSON, CSV, --filter and a parent profiler then get the rows of the table" },
	{ "top", 0, MP_OPTION_UINT, AT(rows), "ROWS", "Show this many functions in each table", 1,
	  MAX_FUNCTIONS, .default_value = "20" },
	{},
};

static const struct mp_help profile_help = {
	.topic = MP_TOPIC_TIME,
	.examples = "  memprof profile -i 1000 -p PID\n"
		    "  memprof profile -F 4999 --flame-graph cpu.svg -- PROGRAM\n"
		    "  memprof trace -e 'task-state,profile/-F 5000/' --order -p PID\n",
	.events = (const struct mp_event *const[]){ &tick_event, &function_event, NULL },
	.hints =
		(const struct mp_hint[]){
			{ "--tif_need_resched",
			  "--nr-running-min 2 samples the code that keeps other threads waiting" },
			{ "--than",
			  "to sample a CPU only while threads wait for it, use --nr-running-min 2" },
			{},
		},
};

static const struct mp_profiler profile_profiler = {
	.version = MP_INTERFACE_VERSION,
	.flags = MP_OWN_TEXT,
	.name = "profile",
	.summary = "Show which functions use the most CPU time",
	.usage = "[-F HZ] [options] [-- PROGRAM ARGS]",
	.help = "Text shows a table of the functions with the most samples. With -g it also shows each sample.\n"
		"JSON and CSV have a record for each sample.\n",
	.options = profile_options,
	.state_size = sizeof(struct profile),
	.setup = profile_setup,
	.record = profile_record,
	.interval = profile_interval,
	.finish = profile_finish,
	.destroy = profile_destroy,
	.more_help = &profile_help,
};
MP_REGISTER(profile_profiler);
