// SPDX-License-Identifier: GPL-2.0-only
/* trace: prints each event. */
#include <memprof/profiler.h>

#include "core/lib/base/buf.h"
#include "core/lib/base/map.h"
#include "core/lib/base/payload.h"

/* An input with key=. Its records are passed on with the key's text before their payload. */
struct keyed_input {
	struct mp_expr *key;
	struct mp_event event;
	struct mp_field fields[];
};

struct trace {
	struct mp_strings selectors;
	struct map keyed; /* by input event */
	struct buf key, payload;
};

static int declare_keyed(struct mp_node *node, const struct mp_event *event, const char *key)
{
	struct trace *trace = mp_state(node);
	struct keyed_input *input =
		map_ensure(&trace->keyed, (uintptr_t)event,
			   sizeof(*input) + (event->nr_fields + 1) * sizeof(struct mp_field));

	if (!input)
		return -ENOMEM;
	input->event = (struct mp_event){ event->name, input->fields, 1 };
	input->fields[0] = (struct mp_field){ "key", "The value of key=", .size = sizeof(char *),
					      .type = MP_STRING,
					      .flags = MP_FIELD_POINTER | MP_FIELD_OPTIONAL };
	for (const struct mp_field *field = event->fields; field < event->fields + event->nr_fields;
	     field++) {
		struct mp_field *copy = &input->fields[input->event.nr_fields++];

		*copy = *field;
		copy->offset += sizeof(char *);
		if (strcmp(field->name, "key") == 0)
			copy->name = "key_2";
		if (field == event->weight)
			input->event.weight = copy;
	}
	return mp_expr_compile(node, key, event, MP_EXPR_ATTRIBUTE, &input->key) ?:
		       mp_declare(node, &input->event);
}

static int trace_setup(struct mp_node *node)
{
	const struct trace *trace = mp_state(node);
	int err = mp_open_selectors(node, &trace->selectors, "-e syscalls:sys_enter_mmap");

	for (size_t i = 0; !err && i < mp_nr_inputs(node); i++) {
		const struct mp_event *event = mp_input(node, i);
		const char *key = mp_input_attribute(node, event, "key");

		err = key ? declare_keyed(node, event, key) : mp_declare(node, event);
	}
	return err;
}

static const char *text_of(struct buf *text, struct mp_value value)
{
	text->size = 0;
	if (value.missing)
		return NULL;
	if (value.type == MP_STRING)
		buf_put(text, value.string.data, value.string.size);
	else if (value.type == MP_DOUBLE)
		buf_printf(text, "%g", value.real);
	else
		buf_printf(text, value.type == MP_SIGNED ? "%" PRId64 : "%" PRIu64, value.integer);
	return buf_string(text);
}

static int emit_keyed(struct mp_node *node, const struct keyed_input *input,
		      const struct mp_record *record)
{
	struct trace *trace = mp_state(node);
	const char *key = text_of(&trace->key, mp_expr_evaluate(input->key, record));
	struct mp_record keyed = *record;

	if (trace->key.failed || payload_with_header(&trace->payload, &key, sizeof(key), record))
		return -ENOMEM;
	keyed.event = &input->event;
	keyed.data = trace->payload.data;
	keyed.size = trace->payload.size;
	return mp_emit(node, &keyed);
}

static int trace_record(struct mp_node *node, const struct mp_record *record)
{
	const struct trace *trace = mp_state(node);
	const struct keyed_input *input =
		unlikely(trace->keyed.nr) ? map_get(&trace->keyed, (uintptr_t)record->event) : NULL;
	int taken = input ? emit_keyed(node, input, record) : mp_emit(node, record);

	return MIN(taken, 0);
}

static void free_keyed(void *input)
{
	mp_expr_free(((struct keyed_input *)input)->key);
	free(input);
}

static void trace_destroy(struct mp_node *node)
{
	struct trace *trace = mp_state(node);

	map_fini(&trace->keyed, free_keyed);
	buf_fini(&trace->key);
	buf_fini(&trace->payload);
}

static const struct mp_option trace_options[] = {
	{ "event", 'e', MP_OPTION_EVENTS, offsetof(struct trace, selectors), "EVENT,...",
	  "The events to print. Write each event as NAME or NAME/FILTER/ATTRIBUTE/.../. NAME is a tracepoint, a probe (kprobe:, uprobe: or usdt:), a counter such as cycles, or a profiler. 'memprof list' shows the events. For a profiler, write its options in place of FILTER. The attributes are stack, max-stack=, alias=, cpus=, exec=, push=, pull= and key=. key=EXPR prints the value of EXPR with the event" },
	{},
};

static const struct mp_help trace_help = {
	.topic = MP_TOPIC_EVENTS,
	.examples =
		"  memprof trace -e syscalls:sys_enter_mmap -p PID\n"
		"  memprof trace -e 'sched:sched_wak*,syscalls:sys_enter_mmap' --order -- PROGRAM\n"
		"  memprof trace -e 'syscalls:sys_enter_mmap/len > 1<<20/' -p PID\n"
		"  memprof trace -e 'syscalls:sys_enter_openat//key=str(filename)/' -p PID\n"
		"  memprof trace -e 'uprobe:malloc@c/arg1 > 4096/' --flame-graph big.svg -- PROGRAM\n"
		"  memprof trace -e 'task-state,page-faults/-N 10/' --order -p PID\n"
		"  memprof trace --input perf.data\n"
		"  memprof trace -e sched:sched_switch help\n",
};

static const struct mp_profiler trace_profiler = {
	.version = MP_INTERFACE_VERSION,
	.flags = MP_FORWARDS,
	.name = "trace",
	.summary = "Print events as they happen",
	.usage = "-e EVENT,... [options] [help] [-- PROGRAM ARGS]",
	.help = "To list the fields that a filter can use, add the word 'help' after the events.\n",
	.options = trace_options,
	.state_size = sizeof(struct trace),
	.setup = trace_setup,
	.record = trace_record,
	.destroy = trace_destroy,
	.attributes = (const char *const[]){ "key", NULL },
	.more_help = &trace_help,
};
MP_REGISTER(trace_profiler);
