// SPDX-License-Identifier: GPL-2.0-only
/* trace: prints each event. */
#include "core/base/words.h"
#include "core/run/run.h"

struct trace {
	struct mp_strings selectors;
};

/* The cast that gives a system call's argument the value of its declared type, or NULL. */
static const char *cast_for(const char *declared)
{
	const char *type = starts_with(declared, "const ") ? strchr(declared, ' ') + 1 : declared;

	if (strcmp(type, "unsigned int") == 0 ||
	    has_word("unsigned u32 __u32 uint32_t uid_t gid_t qid_t", type))
		return "unsigned";
	if (starts_with(type, "enum ") ||
	    has_word("int __s32 pid_t clockid_t timer_t mqd_t key_t key_serial_t rwf_t", type))
		return "int";
	if (has_word("long off_t loff_t", type))
		return "long";
	return strcmp(type, "umode_t") == 0 ? "unsigned short" : NULL;
}

/* The kernel records an argument of a system call as a whole register, whatever its type. */
static void describe_type(struct buf *out, const struct mp_event *event, size_t index)
{
	const struct mp_field *field = &event->fields[index];
	const char *declared = tracepoint_field_type(event->tracepoint, index);
	const char *cast = cast_for(declared);

	if (cast && field->type == MP_UNSIGNED && field->size == sizeof(u64) &&
	    !(field->flags & MP_FIELD_ARRAY))
		buf_printf(out, "u64; for its value as %s, write (%s)%s", declared, cast,
			   field->name);
	else
		buf_puts(out, declared);
}

static void describe_event(struct buf *out, const struct mp_event *event)
{
	buf_printf(out, "%s\n", event->name);
	for (size_t i = 0; i < event->nr_fields; i++) {
		const struct mp_field *field = &event->fields[i];

		buf_printf(out, "  %-24s ", field->name);
		if (event->tracepoint)
			describe_type(out, event, i);
		else
			buf_puts(out, field->help ?: "");
		buf_putc(out, '\n');
	}
	if (!event->nr_fields)
		buf_puts(out, "  (no fields)\n");
}

static int describe_inputs(struct mp_node *node)
{
	auto_buf struct buf text = {};
	const struct mp_event *event;

	for (size_t i = 0; (event = mp_input(node, i)); i++) {
		if (i)
			buf_putc(&text, '\n');
		describe_event(&text, event);
	}
	mp_done(node);
	return node_print(node, &text);
}

static int trace_setup(struct mp_node *node)
{
	const struct mp_strings *operands = mp_operands(node);
	const struct trace *trace = mp_state(node);
	const struct mp_event *event;
	int err = 0;

	if (operands->nr && strcmp(operands->items[0], "help") != 0)
		return node_reject_operand(node, operands->items[0]);
	if (!trace->selectors.nr && mp_is_replay(node))
		err = mp_open_selector(node, "*");
	else if (!trace->selectors.nr)
		return mp_usage_error(
			"trace needs an event, such as -e syscalls:sys_enter_mmap; 'memprof list' shows them all");
	for (size_t i = 0; !err && i < trace->selectors.nr; i++)
		err = mp_open_selector(node, trace->selectors.items[i]);
	for (size_t i = 0; !err && (event = mp_input(node, i)); i++)
		err = mp_declare(node, event);
	return err || !operands->nr ? err : describe_inputs(node);
}

static int trace_record(struct mp_node *node, const struct mp_record *record)
{
	int taken = mp_emit(node, record);

	return MIN(taken, 0);
}

static const struct mp_option trace_options[] = {
	{ "event", 'e', MP_OPTION_LIST, offsetof(struct trace, selectors), "EVENT,...",
	  "NAME[/filter/attribute/.../]: system:name, kprobe:, uprobe:, usdt:, cycles and all else that 'memprof list' shows, or PROFILER[/options/attribute/.../]. Attributes: stack, max-stack=, alias=, cpus=, exec=, push=, pull=" },
	{},
};

static const struct mp_profiler trace_profiler = {
	.version = MP_INTERFACE_VERSION,
	.flags = MP_FORWARDS,
	.name = "trace",
	.summary = "Print events as they happen",
	.usage = "-e EVENT,... [options] [help] [-- PROGRAM ARGS]",
	.help = "With the word 'help', it lists the fields of the events instead.\n\n"
		"Examples:\n"
		"  memprof trace -e syscalls:sys_enter_mmap -p PID\n"
		"  memprof trace -e 'sched:sched_wak*,syscalls:sys_enter_mmap' --order -- PROGRAM\n"
		"  memprof trace -e 'syscalls:sys_enter_mmap/len > 1<<20/' -p PID\n"
		"  memprof trace -e 'uprobe:malloc@c/arg1 > 4096/' --flame-graph big.svg -- PROGRAM\n"
		"  memprof trace -e 'task-state,page-faults/-N 10/' --order -p PID\n"
		"  memprof trace --input perf.data\n"
		"  memprof trace -e sched:sched_switch help\n",
	.options = trace_options,
	.max_operands = 1,
	.state_size = sizeof(struct trace),
	.setup = trace_setup,
	.record = trace_record,
};
MP_REGISTER(trace_profiler);
