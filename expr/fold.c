// SPDX-License-Identifier: GPL-2.0-only
/* Replaces what does not depend on the record with its value. */
#include "expr/builtins.h"

static bool is_constant(const struct expr_node *node)
{
	return node->op == OP_CONSTANT;
}

static void become_constant(struct expr_node *node, struct value value)
{
	/* A constant cannot be missing, so a missing result is left to be computed at run time. */
	if (!value.missing)
		*node = (struct expr_node){ .op = OP_CONSTANT,
					    .type = node->type,
					    .span = node->span,
					    .next = node->next,
					    .value = value };
}

static void become(struct expr_node *node, const struct expr_node *operand)
{
	struct expr_node old = *node;

	*node = *operand;
	node->span = old.span;
	node->next = old.next;
}

static noinline void fold_call(struct mp_expr *expr, struct expr_node *call)
{
	struct value values[EXPR_MAX_ARGUMENTS];
	size_t count = 0;

	if (call->builtin->needs != HOST_NOTHING)
		return;
	for (const struct expr_node *argument = call->operand[1]; argument;
	     argument = argument->next) {
		if (!is_constant(argument))
			return;
		values[count++] = argument->value;
	}
	become_constant(call, call->builtin->call(expr, NULL, values));
}

static void fold_logic(struct expr_node *node, const struct expr_node *a, const struct expr_node *b)
{
	bool decisive = node->op == OP_OR;

	if (is_constant(a) && !!a->value.bits == decisive)
		become_constant(node, (struct value){ .bits = decisive });
	else if (is_constant(a) && is_constant(b))
		become_constant(node, (struct value){ .bits = !!b->value.bits });
}

static int fold_binary(struct mp_expr *expr, struct expr_node *node)
{
	const struct expr_node *a = node->operand[0], *b = node->operand[1];

	if (node->op == OP_AND || node->op == OP_OR) {
		fold_logic(node, a, b);
	} else if (node->op == OP_CHOOSE) {
		if (is_constant(a))
			become(node, node->operand[a->value.bits ? 1 : 2]);
	} else if (node->op == OP_COMMA) {
		if (!a->has_effects)
			become(node, b);
	} else if (is_constant(b)) {
		if ((node->op == OP_DIVIDE || node->op == OP_MODULO) && !b->value.bits)
			return expr_fail(expr, b->span, "this divisor is always zero");
		if (is_constant(a))
			become_constant(node, value_binary(node->op, a->type, a->value, b->value));
	}
	return 0;
}

int expr_fold(struct mp_expr *expr, struct expr_node *node)
{
	const struct expr_node *a = node->operand[0];

	array_for_each(operand, node->operand) {
		for (struct expr_node *child = *operand; child; child = child->next) {
			int err = expr_fold(expr, child);

			if (err)
				return err;
		}
	}
	if (node->op == OP_CALL)
		fold_call(expr, node);
	else if (a && node->operand[1])
		return fold_binary(expr, node);
	else if (a && is_constant(a))
		become_constant(node, value_unary(node->op, a->type, node->type, a->value));
	return 0;
}
