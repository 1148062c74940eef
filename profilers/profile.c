// SPDX-License-Identifier: GPL-2.0-only
/* profile: samples where the CPU's time goes. */
#include "core/base/escape.h"
#include "core/base/hash.h"
#include "core/run/consumer.h"
#include "core/run/modes.h"
#include "core/output/cells.h"
#include "core/run/run.h"
#include "events/sampled.h"

enum {
	DEFAULT_ROWS = 20,
	/* Samples in further functions count only towards the total. */
	MAX_FUNCTIONS = 65536,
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
};

struct tally {
	struct map functions;
	u64 samples, period;
};

struct profile {
	u64 hz, rows;
	bool on_clock;
	struct modes modes;

	struct mp_event event;
	const char *counter;
	struct tally interval, whole;
	u64 end_ns, lost_before;
};

static const struct mp_field tick_fields[] = {
	MP_FIELD(struct tick, ip, MP_UNSIGNED, MP_FIELD_HEX, "The instruction's address"),
	MP_FIELD(struct tick, function, MP_STRING, MP_FIELD_POINTER | MP_FIELD_OPTIONAL,
		 "The function that holds it"),
	MP_FIELD(struct tick, module, MP_STRING, MP_FIELD_POINTER | MP_FIELD_OPTIONAL,
		 "That function's file, or [kernel]"),
	MP_FIELD(struct tick, period, MP_UNSIGNED, 0,
		 "The cycles or nanoseconds that the sample stands for"),
	MP_FIELD(struct tick, counter, MP_STRING, MP_FIELD_POINTER, "cycles or cpu-clock"),
};

/* In the order of preference. Only a recording can lack the second. */
static const struct counter {
	struct mp_event event;
	u32 type, config;
} counters[] = {
	{ { "cycles", sample_fields, 3 }, PERF_TYPE_HARDWARE, PERF_COUNT_HW_CPU_CYCLES },
	{ { "cpu-clock", sample_fields, 3 }, PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CPU_CLOCK },
	{ { "task-clock", sample_fields, 3 }, PERF_TYPE_SOFTWARE, PERF_COUNT_SW_TASK_CLOCK },
};

static struct perf_event_attr attr_for(const struct profile *profile, const struct counter *counter)
{
	return (struct perf_event_attr){
		.type = counter->type,
		.config = counter->config,
		.freq = 1,
		.sample_freq = profile->hz,
		.sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_PERIOD | PERF_SAMPLE_CALLCHAIN,
		.exclude_user = profile->modes.exclude_user,
		.exclude_kernel = profile->modes.exclude_kernel,
	};
}

static int choose_rate(struct profile *profile)
{
	u64 limit = sampled_max_hz();

	profile->hz = profile->hz ?: MIN(SAMPLED_DEFAULT_HZ, limit);
	if (profile->hz <= limit)
		return 0;
	return mp_usage_error("-F is at most %" PRIu64
			      " here; lower it, or raise sysctl kernel.perf_event_max_sample_rate",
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

static int profile_setup(struct mp_node *node)
{
	struct profile *profile = mp_state(node);
	int err = modes_check(&profile->modes, node);
	const struct counter *counter;
	struct perf_event_attr attr;

	if (!err && !mp_is_replay(node))
		err = choose_rate(profile);
	if (err)
		return err;
	counter = choose_counter(node, profile);
	attr = attr_for(profile, counter);
	profile->counter = counter->event.name;
	profile->event = (struct mp_event){ "profile", tick_fields, ARRAY_SIZE(tick_fields) };
	/* To keep to a frequency, the kernel varies the period of all but a clock. */
	if (counter->type == PERF_TYPE_HARDWARE)
		profile->event.weight = mp_event_field(&profile->event, "period");
	mp_need_symbols(node);
	return mp_declare(node, &profile->event) ?: mp_open_event(node, &attr, &counter->event);
}

static int tally_add(struct tally *tally, const struct tick *tick)
{
	const char *name = tick->function ?: "[unknown]", *module = tick->module ?: "[unknown]";
	u64 key = hash_bytes(hash_bytes(0, name, strlen(name)), module, strlen(module));
	struct hot_function *function;

	tally->samples++;
	tally->period += tick->period;
	while ((function = map_get(&tally->functions, key)) &&
	       (strcmp(function->name, name) != 0 || strcmp(function->module, module) != 0))
		key++;
	if (!function && tally->functions.nr == MAX_FUNCTIONS)
		return 0;
	function = function ?: map_ensure(&tally->functions, key, sizeof(*function));
	if (!function)
		return -ENOMEM;
	*function = (struct hot_function){ name, module, function->samples + 1,
					   function->period + tick->period };
	return 0;
}

static void tally_clear(struct tally *tally)
{
	map_fini(&tally->functions, free);
	*tally = (struct tally){};
}

static int name_tick(struct mp_node *node, const struct mp_record *sample, struct tick *tick)
{
	const struct mp_stack *stack = mp_stack_at(node, sample, sample->ip);
	struct mp_frames frames;
	int err = stack ? mp_stack_frames(node, stack, &frames) : -ENOMEM;

	/* Those before the last were inlined into it. */
	if (!err && frames.nr) {
		tick->function = frames.items[frames.nr - 1].function;
		tick->module = frames.items[frames.nr - 1].module;
	}
	return err;
}

static int profile_record(struct mp_node *node, const struct mp_record *sample)
{
	struct profile *profile = mp_state(node);
	struct tick tick = { sample->ip, .period = sample->period, .counter = profile->counter };
	struct mp_record record = *sample;
	int err, taken;

	if (modes_exclude(&profile->modes, sample))
		return 0;
	record.event = &profile->event;
	record.data = &tick;
	record.size = sizeof(tick);
	err = node->parent && node->parent->reads_no_names ? 0 : name_tick(node, sample, &tick);
	taken = err ?: mp_emit(node, &record);
	if (taken <= 0 || !mp_prints_text(node))
		return MIN(taken, 0);
	err = mp_wants_stacks(node) && !node->graph ? node_write(node, &record) : 0;
	profile->end_ns = MAX(profile->end_ns, sample->time_ns);
	if (!err && mp_interval_ns(node))
		err = tally_add(&profile->interval, &tick);
	return err ?: tally_add(&profile->whole, &tick);
}

static int compare_functions(const void *left, const void *right)
{
	const struct hot_function *a = left, *b = right;
	int order = COMPARE(b->period, a->period);

	order = order ?: strcmp(a->name, b->name);
	return order ?: strcmp(a->module, b->module);
}

static void put_figures(struct buf *out, const struct tally *tally, u64 samples, u64 period)
{
	buf_printf(out, "%.2f%%\t%" PRIu64 "\t",
		   100.0 * (double)period / (double)MAX(tally->period, 1), samples);
}

static int put_rows(struct buf *out, const struct tally *tally, size_t limit)
{
	u64 samples = tally->samples, period = tally->period;
	VEC(struct hot_function) rows = {};
	const struct hot_function *function;
	int err = 0;

	map_for_each(function, &tally->functions)
		err = err ?: vec_push(&rows, *function);
	vec_sort(&rows, compare_functions);
	rows.nr = MIN(rows.nr, limit);

	vec_for_each(row, &rows) {
		put_figures(out, tally, row->samples, row->period);
		escape_text(out, row->name, strlen(row->name));
		buf_putc(out, '\t');
		escape_text(out, row->module, strlen(row->module));
		buf_putc(out, '\n');
		samples -= row->samples;
		period -= row->period;
	}
	if (samples) {
		put_figures(out, tally, samples, period);
		buf_puts(out, "(all others)\n");
	}
	vec_fini(&rows);
	return err;
}

/* @text has the heading. */
static int print_tally(struct mp_node *node, const struct tally *tally, struct buf *text)
{
	const struct profile *profile = mp_state(node);
	auto_buf struct buf cells = {};
	int err;

	buf_printf(&cells, "%s\tSAMPLES\tFUNCTION\tMODULE\n", profile->counter);
	err = put_rows(&cells, tally, profile->rows ?: DEFAULT_ROWS);
	if (tally->samples)
		cells_align(text, &cells, 1 << 2 | 1 << 3);
	else
		buf_puts(text, "  no samples\n");
	return err ?: node_print(node, text);
}

static int profile_interval(struct mp_node *node, u64 start_ns, u64 end_ns)
{
	struct profile *profile = mp_state(node);
	auto_buf struct buf text = {};
	int err;

	profile->end_ns = end_ns;
	if (!mp_interval_ns(node) ||
	    !consumer_prints_interval(node, start_ns, end_ns, !profile->interval.samples))
		return 0;
	consumer_put_heading(&text, false, start_ns, end_ns, mp_lost(node) - profile->lost_before);
	profile->lost_before = mp_lost(node);
	err = print_tally(node, &profile->interval, &text);
	tally_clear(&profile->interval);
	return err ?: mp_print(node, "\n", 1);
}

static int profile_finish(struct mp_node *node)
{
	const struct profile *profile = mp_state(node);
	u64 start_ns = node->run->start_ns;
	auto_buf struct buf text = {};

	consumer_put_heading(&text, true, start_ns, MAX(profile->end_ns, start_ns), mp_lost(node));
	return print_tally(node, &profile->whole, &text);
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
	  "Samples a second for each running thread (default: 999)", 1, INT32_MAX },
	{ "cpu-clock", 0, MP_OPTION_FLAG, AT(on_clock), NULL,
	  "Sample on the clock even where there are cycles" },
	{ "exclude-user", 0, MP_OPTION_FLAG, AT(modes.exclude_user), NULL, "Leave out user code" },
	{ "exclude-kernel", 0, MP_OPTION_FLAG, AT(modes.exclude_kernel), NULL,
	  "Leave out the kernel's code" },
	{ "top", 0, MP_OPTION_UINT, AT(rows), "ROWS", "The functions in a table (default: 20)", 1,
	  MAX_FUNCTIONS },
	{},
};

static const struct mp_profiler profile_profiler = {
	.version = MP_INTERFACE_VERSION,
	.flags = MP_OWN_TEXT,
	.name = "profile",
	.summary = "Sample where the CPU's time goes",
	.usage = "[-F HZ] [options] [-- PROGRAM ARGS]",
	.help = "As text it shows the hottest functions, and with -g each sample too.\n\n"
		"Examples:\n"
		"  memprof profile -i 1000 -p PID\n"
		"  memprof profile -F 4999 --flame-graph cpu.svg -- PROGRAM\n"
		"  memprof trace -e 'task-state,profile/-F 5000/' --order -p PID\n",
	.options = profile_options,
	.state_size = sizeof(struct profile),
	.setup = profile_setup,
	.record = profile_record,
	.interval = profile_interval,
	.finish = profile_finish,
	.destroy = profile_destroy,
};
MP_REGISTER(profile_profiler);
