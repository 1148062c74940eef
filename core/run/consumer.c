// SPDX-License-Identifier: GPL-2.0-only
#include <ctype.h>

#include "core/base/escape.h"
#include "core/run/consumer.h"
#include "core/run/expressions.h"
#include "core/run/input.h"
#include "core/output/units.h"
#include "core/run/run.h"
#include "events/field_text.h"

int consumer_open(struct mp_node *node, const struct mp_strings *selectors, const char *example)
{
	int err = 0;

	if (!selectors->nr && mp_is_replay(node))
		return mp_open_selector(node, "*");
	if (!selectors->nr)
		return mp_usage_error("%s needs events, such as %s; 'memprof list' shows them all",
				      node->profiler->name, example);
	for (size_t i = 0; !err && i < selectors->nr; i++)
		err = mp_open_selector(node, selectors->items[i]);
	return err;
}

void consumer_note_unused_stacks(const struct mp_node *node, const char *options)
{
	const struct settings *settings = &node->settings;

	if (settings->call_graph && !settings->flame_graph && !settings->record)
		mp_note("%s shows the stacks of -g only with %s", node->profiler->name, options);
}

bool consumer_input_is_sampled(const struct mp_node *node, const struct mp_event *event)
{
	const struct input *input = map_get(&node->inputs_by_event, (uintptr_t)event);
	const struct perf_event_attr *attr = mp_input_attr(node, event);

	if (attr)
		return attr->freq || attr->sample_period > 1;
	vec_for_each(at, &node->run->nodes) {
		const struct mp_node *child = *at;

		if (!input || map_get(&child->parent_inputs, (uintptr_t)input->original) != input)
			continue;
		if (child->profiler->flags & MP_EXTENDS_SAMPLES)
			return consumer_input_is_sampled(child, mp_input(child, 0));
		return consumer_input_is_sampled(child, input->original);
	}
	return false;
}

int consumer_compile(struct mp_node *node, const struct mp_event *event, const char *text,
		     struct expr **out)
{
	size_t size = strlen(text);
	bool is_quoted =
		size > 2 && strchr("\"'", *text) && strchr(text + 1, *text) == text + size - 1;
	auto_free char *bare = is_quoted ? strndup(text + 1, size - 2) : strdup(text);

	return bare ? expression_compile(node->run, bare, event, EXPR_VALUE, out) : -ENOMEM;
}

/* Tracepoints declare many addresses as plain numbers. */
static bool is_address(const struct mp_field *field)
{
	return (field->flags & MP_FIELD_HEX) || ends_with(field->name, "addr") ||
	       ends_with(field->name, "address") || strcmp(field->name, "call_site") == 0;
}

static bool names_an_address(const struct mp_event *event, const char *text)
{
	while (*text) {
		char word[64];
		const struct mp_field *field;
		int size = 0;

		while (isalnum((u8)text[size]) || text[size] == '_')
			size++;
		snprintf(word, sizeof(word), "%.*s", size, text);
		field = mp_event_field(event, word);
		if (field && is_address(field))
			return true;
		text += size ?: 1;
	}
	return false;
}

static const char *kind_of(enum mp_type type)
{
	if (type == MP_STRING)
		return "a string";
	return type == MP_DOUBLE ? "a fraction" : "a whole number";
}

int consumer_compile_key(struct mp_node *node, const struct mp_event *event, const char *text,
			 struct mp_field *field, struct expr **out)
{
	int err = consumer_compile(node, event, text, out);
	enum mp_type type;

	if (err)
		return err;
	type = expr_type(*out);
	if (!field->name)
		*field = (struct mp_field){ "key", text, .size = sizeof(u64), .type = type };
	if (strcmp(kind_of(type), kind_of(field->type)) != 0)
		return mp_usage_error(
			"the key of %s is %s, but that of %s is %s; give them keys of one kind, with key= or -k",
			mp_input(node, 0)->name, kind_of(field->type), event->name, kind_of(type));
	if (type == MP_STRING)
		field->flags = MP_FIELD_POINTER;
	else if (type != MP_DOUBLE && names_an_address(event, text))
		field->flags = MP_FIELD_HEX;
	return 0;
}

void consumer_set_payload(struct mp_record *record, void *payload, size_t size,
			  const struct expr_value *key)
{
	record->data = payload;
	record->size = size - sizeof(u64);
	if (!key || key->missing)
		return;
	memcpy((char *)payload + record->size,
	       key->type == MP_STRING ? (const void *)&key->string.data : &key->integer,
	       sizeof(u64));
	record->size = size;
}

void consumer_put_key(struct buf *out, const struct mp_field *field, const struct mp_record *record)
{
	if (mp_field_missing(field, record)) {
		buf_puts(out, "n/a");
	} else if (field->type == MP_STRING) {
		struct mp_bytes text = mp_field_bytes(field, record);

		escape_text(out, text.data, text.size);
	} else if (field->flags & MP_FIELD_HEX) {
		buf_printf(out, "0x%" PRIx64, mp_field_integer(field, record));
	} else {
		field_put_scalar(out, field, record);
	}
}

bool consumer_keeps(const struct mp_node *node, const struct mp_record *record)
{
	struct expr *filter = map_get(&node->filters, (uintptr_t)record->event);

	return !filter || expr_matches(filter, record);
}

bool consumer_prints_interval(const struct mp_node *node, u64 start_ns, u64 end_ns, bool is_empty)
{
	bool is_first = start_ns == node->run->start_ns, is_last = end_ns >= node->end_ns;

	/* -N limits the rows of the intervals, and not those of the total. */
	return mp_prints_text(node) &&
	       !(is_last && (is_empty || (is_first && !node->settings.max_records)));
}

void consumer_put_heading(struct buf *out, bool is_total, u64 start_ns, u64 end_ns, u64 lost)
{
	if (is_total)
		buf_puts(out, "Total over");
	else if (wall_time_ns(end_ns))
		text_put_time(out, wall_time_ns(end_ns), "%T  interval of");
	else
		buf_printf(out, "%.3f  interval of", (double)end_ns / 1e9);
	buf_printf(out, " %.3f s", (double)(end_ns - start_ns) / 1e9);
	if (lost) {
		buf_puts(out, ", without ");
		units_put_exact(out, lost);
		buf_printf(out, " lost event%s", plural(lost));
	}
	buf_putc(out, '\n');
}
