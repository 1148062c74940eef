// SPDX-License-Identifier: GPL-2.0-only
/* The attribute printkey=: an expression that makes the text of a key. */
#include <ctype.h>

#include "core/lib/base/error.h"
#include "core/run/input.h"
#include "core/run/run.h"
#include "expr/expr.h"

struct mp_key_printer {
	struct mp_field field;
	struct mp_event event;
	struct mp_expr *expr;
	struct buf key, text;
};

static int find_attribute(const struct mp_node *node, const char **text)
{
	vec_for_each(event, &node->inputs) {
		const char *own = mp_input_attribute(node, *event, "printkey");

		if (own && *text && strcmp(own, *text) != 0)
			return mp_usage_error(
				"all events share their keys, so give only one printkey=, and not both '%s' and '%s'",
				*text, own);
		*text = own ?: *text;
	}
	return 0;
}

static int compile(struct mp_key_printer *printer, struct mp_node *node, const char *text)
{
	int err =
		node_compile(node, text, &printer->event, MP_EXPR_ATTRIBUTE, true, &printer->expr);

	if (err)
		return err;
	if (!expr_needs_only_fields(printer->expr))
		return mp_usage_error(
			"printkey= has only the key, and no event, so it cannot use fields such as _cpu or function, and cannot call usymbol() or system(); put such a value into key=");
	expr_capture_output(printer->expr, &printer->text);
	return 0;
}

int mp_key_printer_new(struct mp_node *node, const struct mp_field *key,
		       struct mp_key_printer **out)
{
	struct mp_key_printer *printer;
	const char *text = NULL;
	int err = find_attribute(node, &text);

	*out = NULL;
	if (err || !text)
		return err;
	printer = calloc(1, sizeof(*printer));
	if (!printer)
		return -ENOMEM;
	printer->field = *key;
	printer->field.offset = 0;
	printer->event = (struct mp_event){ "printkey=", &printer->field, 1 };
	err = compile(printer, node, text);
	if (err)
		mp_key_printer_free(printer);
	else
		*out = printer;
	return err;
}

void mp_key_printer_free(struct mp_key_printer *printer)
{
	if (!printer)
		return;
	mp_expr_free(printer->expr);
	buf_fini(&printer->key);
	buf_fini(&printer->text);
	free(printer);
}

static void put_value(struct buf *out, const struct mp_value *value)
{
	if (value->type == MP_STRING)
		buf_put(out, value->string.data, value->string.size);
	else if (value->type == MP_DOUBLE)
		buf_printf(out, "%g", value->real);
	else
		buf_printf(out, value->type == MP_SIGNED ? "%" PRId64 : "%" PRIu64, value->integer);
}

const char *mp_key_print(struct mp_key_printer *printer, const struct mp_value *key)
{
	struct mp_record record = { .size = sizeof(u64), .data = &key->integer };
	struct mp_value value;
	const char *string;
	struct buf *text;

	if (!printer || key->missing)
		return NULL;
	text = &printer->text;
	text->size = printer->key.size = 0;
	record.event = &printer->event;
	if (key->type == MP_STRING) {
		put_value(&printer->key, key);
		string = buf_string(&printer->key);
		record.data = &string;
	}
	value = mp_expr_evaluate(printer->expr, &record);
	if (!expr_has_effects(printer->expr) || !text->size)
		put_value(text, value.missing || expr_has_effects(printer->expr) ? key : &value);
	/* perf-prof's users end the text with a blank, to part it from the next column. */
	while (text->size && isspace((u8)text->data[text->size - 1]))
		text->size--;
	return buf_string(text);
}
