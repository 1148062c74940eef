// SPDX-License-Identifier: GPL-2.0-only
#include "expr/call_site.h"

static const struct mp_frame *frame_of(const struct mp_expr *expr)
{
	static const struct mp_frame unknown;

	return expr->host.call_site(expr->host.context, expr->record) ?: &unknown;
}

static struct value read_function(struct mp_expr *expr, const struct format *format,
				  const struct value *arguments)
{
	return value_of_string(frame_of(expr)->function);
}

static struct value read_file(struct mp_expr *expr, const struct format *format,
			      const struct value *arguments)
{
	return value_of_string(frame_of(expr)->file);
}

static struct value read_line(struct mp_expr *expr, const struct format *format,
			      const struct value *arguments)
{
	u32 line = frame_of(expr)->line;

	return line ? (struct value){ .bits = line } : MISSING_VALUE;
}

/* Within one evaluation, each use writes the same text to the same place. */
static struct value read_srcline(struct mp_expr *expr, const struct format *format,
				 const struct value *arguments)
{
	const struct mp_frame *frame = frame_of(expr);

	if (!frame->file || !frame->line)
		return MISSING_VALUE;
	expr->srcline.size = 0;
	buf_printf(&expr->srcline, "%s:%u", frame->file, frame->line);
	return expr->srcline.failed ? MISSING_VALUE : value_of_string(buf_string(&expr->srcline));
}

static const struct builtin fields[] = {
	{ "function", "", read_function, STRING_TYPE, .needs = HOST_CALL_SITE },
	{ "file", "", read_file, STRING_TYPE, .needs = HOST_CALL_SITE },
	{ "line", "", read_line, INTEGER_TYPE(4, false), .needs = HOST_CALL_SITE },
	{ "srcline", "", read_srcline, STRING_TYPE, .needs = HOST_CALL_SITE },
};

bool call_site_resolve(struct mp_expr *expr, struct expr_node *name)
{
	array_for_each(field, fields) {
		if (!expr->host.call_site || strcmp(field->name, value_text(name->value)) != 0)
			continue;
		name->op = OP_CALL;
		name->builtin = field;
		name->type = field->result;
		expr->needs_stack = true;
		return true;
	}
	return false;
}

void call_site_suggest(const struct mp_expr *expr, struct suggestion *suggestion)
{
	array_for_each(field, fields) {
		if (expr->host.call_site)
			suggest_offer(suggestion, field->name);
	}
}

static int is_call_site(void *unused, const struct expr_node *node)
{
	return node->op == OP_CALL && node->builtin->needs == HOST_CALL_SITE;
}

bool call_site_is_used(const struct expr_node *node)
{
	return expr_visit(node, is_call_site, NULL);
}
