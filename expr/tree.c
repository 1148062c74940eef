// SPDX-License-Identifier: GPL-2.0-only
#include "core/lib/base/escape.h"
#include "expr/tree.h"

int expr_fail(struct mp_expr *expr, struct span span, const char *format, ...)
{
	auto_buf struct buf raw = {}, escaped = {};
	va_list args;

	if (expr->err)
		return expr->err;
	va_start(args, format);
	buf_vprintf(&raw, format, args);
	va_end(args);
	escape_text(&escaped, raw.data, raw.size);
	copy_string(expr->error->message, buf_string(&escaped));
	expr->error->column = span.start + 1;
	expr->error->length = span.end - span.start;
	expr->err = -EINVAL;
	return expr->err;
}

int expr_fail_too_deep(struct mp_expr *expr, struct span span)
{
	return expr_fail(
		expr, span,
		"more than %d operators are nested or chained; group them in parentheses, or use fewer",
		EXPR_MAX_DEPTH);
}

void *expr_allocate(struct mp_expr *expr, size_t size)
{
	void *memory = calloc(1, size);

	if (memory && !vec_push(&expr->allocations, memory))
		return memory;
	free(memory);
	expr->err = expr->err ?: -ENOMEM;
	return NULL;
}

char *expr_copy_text(struct mp_expr *expr, const char *text, size_t size)
{
	char *copy = expr_allocate(expr, size + 1);

	return copy ? memcpy(copy, text, size) : NULL;
}

struct expr_node *expr_node_new(struct mp_expr *expr, enum op op, struct span span,
				struct expr_node *first, struct expr_node *second,
				struct expr_node *third)
{
	struct expr_node *node = expr_allocate(expr, sizeof(*node));

	if (node)
		*node = (struct expr_node){ .op = op,
					    .span = span,
					    .operand = { first, second, third } };
	return node;
}

struct expr_node *expr_constant_new(struct mp_expr *expr, struct span span, struct type type,
				    struct value value)
{
	struct expr_node *node = expr_node_new(expr, OP_CONSTANT, span, NULL, NULL, NULL);

	if (node) {
		node->type = type;
		node->value = value;
	}
	return node;
}

int expr_visit(const struct expr_node *node, expr_visit_fn *visit, void *context)
{
	int result = visit(context, node);

	array_for_each(operand, node->operand) {
		for (const struct expr_node *child = *operand; child && !result;
		     child = child->next)
			result = expr_visit(child, visit, context);
	}
	return result;
}
