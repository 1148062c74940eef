// SPDX-License-Identifier: GPL-2.0-only
/* What top sums, and the fields in which it emits that. */
#include <ctype.h>

#include "core/run/input.h"
#include "profilers/top/top.h"

static const struct mp_field fixed_fields[NR_FIXED_FIELDS - 1] = {
	MP_FIELD(struct row, comm, MP_STRING, MP_FIELD_POINTER | MP_FIELD_OPTIONAL,
		 "The key's name"),
	MP_FIELD(struct row, count, MP_UNSIGNED, 0, "The records with that key"),
	MP_FIELD(struct row, kind, MP_STRING, MP_FIELD_POINTER,
		 "key; or rest or overflow, for the keys beyond --top or --max-keys"),
	MP_FIELD(struct row, interval_ns, MP_UNSIGNED, 0, "The interval's length"),
	MP_FIELD(struct row, lost, MP_UNSIGNED, 0, "Records of any key that were lost in it"),
};

/* A name that a filter can use: "run(us)" becomes run_us, and a second one run_us_2. */
static void name_column(const struct top *top, struct column *column, const char *text)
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

static int add_column(struct top *top, struct column wanted)
{
	struct column *column = &top->columns[top->nr_columns];
	struct mp_field field = { column->name, wanted.title, .size = sizeof(u64),
				  .type = wanted.type };

	if (top->nr_columns == MAX_COLUMNS)
		return mp_usage_error(
			"top has room for %d columns; give fewer top-by= and top-add=",
			MAX_COLUMNS);
	*column = wanted;
	name_column(top, column, wanted.title);
	field.offset = offsetof(struct row, columns) + top->nr_columns++ * sizeof(union sum);
	/* To a signed field, MP_MISSING is -1. */
	field.flags = wanted.type == MP_SIGNED ? 0 : MP_FIELD_OPTIONAL;
	top->fields[top->event.nr_fields++] = field;
	return 0;
}

/* Takes @expr. */
static int add_term(struct top *top, struct feed *feed, struct expr *expr, struct column wanted)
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
		expr_free(expr);
	else
		feed->terms[feed->nr_terms++] = (struct term){ expr, index };
	return err;
}

static int read_sums(struct mp_node *node, struct feed *feed, const struct attributes *attributes,
		     const struct mp_event *event)
{
	int err = 0;

	for (size_t i = 1; !err && i < attributes->parts.nr; i++) {
		const char *part = attributes->parts.items[i], *text = strchr(part, '=');
		struct column column = { starts_with(part, "top-by=") ? ROLE_BY : ROLE_ADD,
					 .origin = part };
		struct expr *expr;

		if (!starts_with(part, "top-"))
			continue;
		err = consumer_compile(node, event, text + 1, &expr);
		if (err)
			break;
		column.type = expr_type(expr);
		column.title = attributes->alias && !feed->nr_terms ? event->name : text + 1;
		err = add_term(mp_state(node), feed, expr, column);
		/* A graph has one unit, so the first top-by= decides which events are in it. */
		if (!err && column.role == ROLE_BY && !feed->weight) {
			node->graph_weight = node->graph_weight ?: text + 1;
			if (strcmp(node->graph_weight, text + 1) == 0)
				feed->weight = &feed->terms[feed->nr_terms - 1];
		}
	}
	return err;
}

static int read_names(struct mp_node *node, struct feed *feed, const struct mp_event *event)
{
	struct top *top = mp_state(node);
	const char *key = mp_input_attribute(node, event, "key") ?: top->key_text;
	const char *comm = mp_input_attribute(node, event, "comm");
	int err = 0;

	if (top->only_comm && key && !comm)
		return mp_usage_error(
			"--only-comm sums by name and ignores the key; give %s a comm=, or drop one of the two",
			event->name);
	top->by_thread &= !key && !top->only_comm;
	comm = comm ?: key ? NULL : "_comm";
	top->has_comm |= comm && !top->only_comm;
	if (comm)
		err = consumer_compile(node, event, comm, &feed->comm);
	if (!err && comm && expr_type(feed->comm) != MP_STRING)
		return mp_usage_error(
			"comm= takes a string, such as comm_get(pid), and '%s' is a number", comm);
	if (top->only_comm) {
		expr_free(take(feed->comm));
		key = comm;
	}
	return err ?: consumer_compile_key(node, event, key ?: "_tid", &top->fields[0], &feed->key);
}

static int add_feed(struct mp_node *node, const struct mp_event *event)
{
	const struct input *input = map_get(&node->inputs_by_event, (uintptr_t)event);
	struct top *top = mp_state(node);
	struct feed *feed = map_ensure(&top->feeds, (uintptr_t)event, sizeof(*feed));
	const char *colon = strchr(event->name, ':');
	int err = feed ? read_names(node, feed, event) : -ENOMEM;

	top->has_samples |= consumer_input_is_sampled(node, event);
	if (!err && input)
		err = read_sums(node, feed, input->attributes, event);
	if (err || feed->nr_terms || node->inputs.nr == 1 || node->inputs.nr > MAX_COUNT_COLUMNS)
		return err;
	return add_term(top, feed, NULL,
			(struct column){ ROLE_COUNT, MP_UNSIGNED,
					 colon && event->tracepoint ? colon + 1 : event->name,
					 event });
}

int top_read_attributes(struct mp_node *node)
{
	struct top *top = mp_state(node);
	int err = 0;

	memcpy(top->fields + 1, fixed_fields, sizeof(fixed_fields));
	top->event = (struct mp_event){ "top", top->fields, NR_FIXED_FIELDS };
	top->by_thread = true;
	vec_for_each(event, &node->inputs)
		err = err ?: add_feed(node, *event);
	if (!err && !node->inputs.nr)
		return mp_usage_error("top got no event from its -e");
	top->fields[0].offset = offsetof(struct row, key);
	return err ?: mp_declare(node, &top->event);
}

void feed_free(void *value)
{
	struct feed *feed = value;

	expr_free(feed->key);
	expr_free(feed->comm);
	for (size_t i = 0; i < feed->nr_terms; i++)
		expr_free(feed->terms[i].expr);
	free(feed);
}
