// SPDX-License-Identifier: GPL-2.0-only
/* Tells what a compiled expression uses, so that its caller can provide that. */
#include "expr/bpf.h"
#include "expr/builtins.h"

bool expr_has_effects(const struct mp_expr *expr)
{
	return expr->root->has_effects;
}

bool expr_needs_stack(const struct mp_expr *expr)
{
	return expr->needs_stack;
}

bool expr_needs_symbols(const struct mp_expr *expr)
{
	return expr->needs_symbols;
}

static int needs_more_than_fields(void *unused, const struct expr_node *node)
{
	if (node->op >= OP_CPU && node->op <= OP_TIME)
		return true;
	return node->op == OP_CALL &&
	       (node->builtin->needs == HOST_RUN || node->builtin->needs == HOST_CALL_SITE ||
		node->builtin->needs == HOST_USYMBOL || node->builtin->needs == HOST_STRING);
}

bool expr_needs_only_fields(const struct mp_expr *expr)
{
	return !expr->needs_stack && !expr_visit(expr->root, needs_more_than_fields, NULL);
}

static int is_address(void *unused, const struct expr_node *node)
{
	return node->op == OP_ADDRESS;
}

bool expr_has_pointers(const struct mp_expr *expr)
{
	return expr_visit(expr->root, is_address, NULL);
}

static int is_string_read(void *unused, const struct expr_node *node)
{
	return node->op == OP_CALL && node->builtin->needs == HOST_STRING;
}

bool expr_reads_strings(const struct mp_expr *expr)
{
	return expr_visit(expr->root, is_string_read, NULL);
}

struct visitor {
	expr_visit_fn *visit;
	void *context;
};

static int visit_address(void *context, const struct expr_node *node)
{
	const struct visitor *visitor = context;

	return is_string_read(NULL, node) ? visitor->visit(visitor->context, node->operand[1]) : 0;
}

int expr_for_each_string_address(const struct mp_expr *expr, expr_visit_fn *visit, void *context)
{
	return expr_visit(expr->root, visit_address, &(struct visitor){ visit, context });
}
