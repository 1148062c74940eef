// SPDX-License-Identifier: GPL-2.0-only
/* What top sums, and the fields in which it emits that. */
#include <ctype.h>

#include "profilers/top/top.h"

static const struct mp_field fixed_fields[NR_FIXED_FIELDS] = {
	MP_FIELD(struct top_row, key, MP_UNSIGNED, 0,
		 "The value of key= or -k, or else the thread's id"),
	MP_FIELD(struct top_row, comm, MP_STRING, MP_FIELD_POINTER | MP_FIELD_OPTIONAL,
		 "The name of the key, from comm=, or else the thread's name"),
	MP_FIELD(struct top_row, count, MP_UNSIGNED, 0, "The number of records with this key"),
	MP_FIELD(
		struct top_row, kind, MP_STRING, MP_FIELD_POINTER,
		"What the row holds: 'key' is one key, 'rest' is the sum of the keys beyond --top, and 'overflow' is the sum of the keys beyond --max-keys"),
	MP_FIELD(struct top_row, interval_ns, MP_UNSIGNED, 0, "The length of the interval"),
	MP_FIELD(struct top_row, lost, MP_UNSIGNED, 0,
		 "How many records of any key were lost in the interval"),
};

static const struct mp_field printed_key_field =
	MP_FIELD(struct top_row, printed_key, MP_STRING, MP_FIELD_POINTER | MP_FIELD_OPTIONAL,
		 "The key as printkey= shows it");

const struct mp_event top_fixed_event = { "top", fixed_fields, NR_FIXED_FIELDS };

/* A name that a filter can use: "run(us)" becomes run_us, and a second one run_us_2. */
static void name_column(const struct top *top, struct top_column *column, const char *text)
{
	char base[48] = "";
	size_t size = 0;

	for (; *text && size + 2 < sizeof(base); text++) {
		if (size ? isalnum((u8)*text) : isalpha((u8)*text))
			base[size++] = *text;
		else if (size && base[size - 1] != '_')
			base[size++] = '_';
	}
	if (size && base[size - 1] == '_')
		base[size - 1] = '\0';
	copy_string(column->name, size ? base : "sum");
	for (int copy = 2; mp_event_field(&top->event, column->name); copy++)
		snprintf(column->name, sizeof(column->name), "%s_%d", size ? base : "sum", copy);
}

static int add_column(struct top *top, struct top_column wanted)
{
	struct top_column *column = &top->columns[top->nr_columns];
	struct mp_field field = { column->name, wanted.title, .size = sizeof(u64),
				  .type = wanted.type };

	if (top->nr_columns == MAX_COLUMNS)
		return mp_usage_error(
			"top can show at most %d columns; give fewer top-by= and top-add= attributes",
			MAX_COLUMNS);
	*column = wanted;
	name_column(top, column, wanted.title);
	field.offset = offsetof(struct top_row, columns) + top->nr_columns++ * sizeof(union sum);
	field.flags = MP_FIELD_OPTIONAL | (wanted.type == MP_SIGNED ? MP_FIELD_MAY_BE_NEGATIVE : 0);
	top->fields[top->event.nr_fields++] = field;
	return 0;
}

/* Takes @expr. */
static int add_term(struct top *top, struct top_input *input, struct mp_expr *expr,
		    struct top_column wanted)
{
	size_t index = 0;
	int err = 0;

	while (index < top->nr_columns && (top->columns[index].origin != wanted.origin ||
					   top->columns[index].type != wanted.type))
		index++;
	if (wanted.type == MP_STRING)
		err = mp_usage_error(
			"'%s' is a string, which top cannot sum; use it as key= or comm=",
			(const char *)wanted.origin);
	else if (index == top->nr_columns)
		err = add_column(top, wanted);
	if (err)
		mp_expr_free(expr);
	else
		input->terms[input->nr_terms++] = (struct top_term){ expr, index };
	return err;
}

/* A graph has one unit, so the first top-by= decides which events are in the graph. */
static void weigh_graph(struct mp_node *node, struct top_input *input, const struct mp_event *event,
			const char *text)
{
	const struct mp_field *field = mp_event_field(event, text);
	struct top *top = mp_state(node);

	if (!top->graph_weight) {
		top->graph_weight = text;
		mp_set_graph_weight(node, text,
				    field ? field->flags & (MP_FIELD_BYTES | MP_FIELD_NANOSECONDS) :
					    0);
	}
	if (!input->weight && strcmp(top->graph_weight, text) == 0)
		input->weight = &input->terms[input->nr_terms - 1];
}

static int read_sums(struct mp_node *node, struct top_input *input, const struct mp_event *event)
{
	bool has_alias = mp_input_attribute(node, event, "alias");
	const char *part;
	int err = 0;

	for (size_t i = 0; !err && (part = mp_input_attribute_at(node, event, i)); i++) {
		struct top_column column = { starts_with(part, "top-by=") ? ROLE_BY : ROLE_ADD,
					     .origin = part };
		const char *text;
		struct mp_expr *expr;

		if (!starts_with(part, "top-"))
			continue;
		text = strchr(part, '=') + 1;
		err = mp_expr_compile(node, text, event, MP_EXPR_ATTRIBUTE, &expr);
		if (err)
			break;
		column.type = mp_expr_type(expr);
		column.title = has_alias && !input->nr_terms ? event->name : text;
		err = add_term(mp_state(node), input, expr, column);
		if (!err && column.role == ROLE_BY)
			weigh_graph(node, input, event, text);
	}
	return err;
}

static int read_names(struct mp_node *node, struct top_input *input, const struct mp_event *event)
{
	struct top *top = mp_state(node);
	const char *key = mp_input_attribute(node, event, "key") ?: top->key_text;
	const char *comm = mp_input_attribute(node, event, "comm");
	int err = 0;

	if (top->only_comm && key && !comm)
		return mp_usage_error(
			"--only-comm sums by name and ignores the key; give %s a comm= attribute, or leave out either the key or --only-comm",
			event->name);
	top->by_thread &= !key && !top->only_comm;
	comm = comm ?: key ? NULL : "_comm";
	top->has_comm |= comm && !top->only_comm;
	if (comm)
		err = mp_expr_compile(node, comm, event, MP_EXPR_ATTRIBUTE, &input->comm);
	if (!err && comm && mp_expr_type(input->comm) != MP_STRING)
		return mp_usage_error(
			"comm= takes a string, such as comm_get(pid), and '%s' is a number", comm);
	if (top->only_comm) {
		mp_expr_free(take(input->comm));
		key = comm;
	}
	return err ?: mp_expr_compile_key(node, key ?: "_tid", event, &top->fields[0], &input->key);
}

static int add_input(struct mp_node *node, const struct mp_event *event)
{
	struct top *top = mp_state(node);
	struct top_input *input = map_ensure(&top->inputs, (uintptr_t)event, sizeof(*input));
	const char *colon = strchr(event->name, ':');
	int err = input ? read_names(node, input, event) : -ENOMEM;

	top->has_samples |= mp_input_is_sampled(node, event);
	err = err ?: read_sums(node, input, event);
	if (err || input->nr_terms || mp_nr_inputs(node) == 1 ||
	    mp_nr_inputs(node) > MAX_COUNT_COLUMNS)
		return err;
	return add_term(top, input, NULL,
			(struct top_column){ ROLE_COUNT, MP_UNSIGNED,
					     colon && event->tracepoint ? colon + 1 : event->name,
					     event });
}

int top_read_attributes(struct mp_node *node)
{
	struct top *top = mp_state(node);
	int err = 0;

	memcpy(top->fields, fixed_fields, sizeof(fixed_fields));
	top->fields[0] = (struct mp_field){};
	top->event = (struct mp_event){ "top", top->fields, NR_FIXED_FIELDS };
	top->by_thread = true;
	for (size_t i = 0; !err && i < mp_nr_inputs(node); i++)
		err = add_input(node, mp_input(node, i));
	if (!err && !mp_nr_inputs(node))
		return mp_usage_error(
			"-e selected no event for top; 'memprof list' shows the events");
	top->fields[0].offset = offsetof(struct top_row, key);
	err = err ?: mp_key_printer_new(node, &top->fields[0], &top->key_printer);
	if (top->key_printer)
		top->fields[top->event.nr_fields++] = printed_key_field;
	return err ?: mp_declare(node, &top->event);
}

void top_input_free(void *value)
{
	struct top_input *input = value;

	mp_expr_free(input->key);
	mp_expr_free(input->comm);
	for (size_t i = 0; i < input->nr_terms; i++)
		mp_expr_free(input->terms[i].expr);
	free(input);
}
