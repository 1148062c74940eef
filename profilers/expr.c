// SPDX-License-Identifier: GPL-2.0-only
/* expr: shows the value of an expression on each event. */
#include <memprof/profiler.h>

#include "core/lib/base/buf.h"
#include "core/lib/base/map.h"

/* The expression as compiled for one input, and the kind of record that carries its value. */
struct compiled_input {
	struct mp_expr *expr;
	struct mp_field field;
	struct mp_event event;
};

struct expr_profiler {
	struct mp_strings selectors;
	struct map inputs; /* by input event */
	struct buf string;
};

/* For the help. Each input gets an event of its own, with the type of its values. */
static const struct mp_field value_field = { .name = "value",
					     .help = "The value of the expression",
					     .size = sizeof(u64) };
static const struct mp_event value_event = { "expr", &value_field, 1 };

static int add_input(struct mp_node *node, const struct mp_event *input, const char *text)
{
	struct expr_profiler *state = mp_state(node);
	struct compiled_input *compiled =
		map_ensure(&state->inputs, (uintptr_t)input, sizeof(*compiled));
	int err = compiled ? mp_expr_compile(node, text, input, MP_EXPR_VALUE, &compiled->expr) :
			     -ENOMEM;

	if (err)
		return err;
	compiled->field = value_field;
	compiled->field.type = mp_expr_type(compiled->expr);
	if (compiled->field.type == MP_STRING)
		compiled->field.flags = MP_FIELD_POINTER;
	compiled->event = (struct mp_event){ input->name, &compiled->field, 1 };
	return mp_declare(node, &compiled->event);
}

static int expr_setup(struct mp_node *node)
{
	const struct mp_strings *operands = mp_operands(node);
	const struct expr_profiler *state = mp_state(node);
	const struct mp_event *input;
	int err;

	if (!state->selectors.nr || !operands->nr)
		return mp_usage_error(
			"expr needs an event and an expression, such as: -e syscalls:sys_enter_mmap 'len >> 12'");
	err = mp_open_selectors(node, &state->selectors, NULL);
	for (size_t i = 0; !err && (input = mp_input(node, i)); i++)
		err = add_input(node, input, operands->items[0]);
	return err;
}

static int expr_record(struct mp_node *node, const struct mp_record *input)
{
	struct expr_profiler *state = mp_state(node);
	const struct compiled_input *compiled = map_get(&state->inputs, (uintptr_t)input->event);
	struct mp_value value = mp_expr_evaluate(compiled->expr, input);
	struct mp_record record = *input;
	const char *string;
	int taken;

	record.event = &compiled->event;
	record.data = &value.integer;
	/* A field that lies beyond its record is missing. */
	record.size = value.missing ? 0 : sizeof(u64);
	if (value.type == MP_STRING && !value.missing) {
		state->string.size = 0;
		buf_put(&state->string, value.string.data, value.string.size);
		string = buf_string(&state->string);
		record.data = &string;
	}
	taken = mp_emit(node, &record);
	return MIN(taken, 0);
}

static void free_input(void *compiled)
{
	mp_expr_free(((struct compiled_input *)compiled)->expr);
	free(compiled);
}

static void expr_destroy(struct mp_node *node)
{
	struct expr_profiler *state = mp_state(node);

	map_fini(&state->inputs, free_input);
	buf_fini(&state->string);
}

static const struct mp_option expr_options[] = {
	{ "event", 'e', MP_OPTION_EVENTS, offsetof(struct expr_profiler, selectors), "EVENT,...",
	  "The events or profilers to read. See 'memprof trace --help'" },
	{},
};

static const struct mp_help expr_help = {
	.topic = MP_TOPIC_EVENTS,
	.examples = "  memprof expr -e syscalls:sys_enter_mmap 'len >> 12' -- PROGRAM\n"
		    "  memprof expr -e raw_syscalls:sys_enter 'syscall_name(id)' -p PID -N 20\n",
	.events = (const struct mp_event *const[]){ &value_event, NULL },
};

static const struct mp_profiler expr_profiler = {
	.version = MP_INTERFACE_VERSION,
	.name = "expr",
	.summary = "Show the value of an expression on each event",
	.usage = "-e EVENT,... [options] EXPRESSION [-- PROGRAM ARGS]",
	.options = expr_options,
	.max_operands = 1,
	.state_size = sizeof(struct expr_profiler),
	.setup = expr_setup,
	.record = expr_record,
	.destroy = expr_destroy,
	.more_help = &expr_help,
};
MP_REGISTER(expr_profiler);
