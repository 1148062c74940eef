// SPDX-License-Identifier: GPL-2.0-only
/* Finds the inputs on which the value of an expression depends, for BPF to save. */
#include "expr/bpf.h"
#include "expr/builtins.h"

struct finder {
	const struct expr_bpf *bpf;
	struct mp_bpf_code *code;
	const struct expr_inputs *inputs;
};

static const char *save_inputs(const struct finder *finder, const struct expr_node *node);

static const char *save_arguments(const struct finder *finder, const struct expr_node *call)
{
	enum host_function needs = call->builtin->needs;
	const char *why = NULL;

	if (call->has_effects)
		return "printf and system must see every record";
	if (needs != HOST_NOTHING && needs != HOST_KSYMBOL)
		return "a function's result can change from one event to the next";
	for (const struct expr_node *at = call->operand[1]; at && !why; at = at->next)
		why = save_inputs(finder, at);
	return why;
}

static bool depends_on_operands_alone(enum op op)
{
	return op_is_unary(op) || op_is_arithmetic(op) || op == OP_GLOB || op == OP_INDEX ||
	       op == OP_AND || op == OP_OR || op == OP_CHOOSE || op == OP_COMMA || op == OP_ADVANCE;
}

static const char *save_inputs(const struct finder *finder, const struct expr_node *node)
{
	const struct expr_inputs *inputs = finder->inputs;
	bool can_be_missing;
	const char *why;

	if (node->op == OP_CONSTANT)
		return NULL;
	if (node->op == OP_COMM || node->op == OP_TID) {
		inputs->save_thread(inputs->context, node->op == OP_COMM);
		return NULL;
	}
	why = expr_bpf_node(node, finder->bpf, finder->code, &can_be_missing);
	if (!why) {
		inputs->save_register(inputs->context, BPF_REG_0);
		if (can_be_missing)
			inputs->save_register(inputs->context, EXPR_BPF_MISSING);
		return NULL;
	}
	if (node->op == OP_PID) {
		inputs->save_thread(inputs->context, false);
		return NULL;
	}
	if (node->op == OP_FIELD && node->type.kind == TYPE_STRING)
		return inputs->save_text(inputs->context, node->field);
	if (node->op == OP_CALL)
		return save_arguments(finder, node);
	if (!depends_on_operands_alone(node->op) ||
	    (!type_is_number(node->type) && node->type.kind != TYPE_STRING))
		return why;
	why = NULL;
	for (size_t i = 0; i < ARRAY_SIZE(node->operand) && !why; i++)
		why = node->operand[i] ? save_inputs(finder, node->operand[i]) : NULL;
	return why;
}

const char *expr_bpf_inputs(const struct mp_expr *expr, const struct expr_bpf *bpf,
			    struct mp_bpf_code *code, const struct expr_inputs *inputs)
{
	return save_inputs(&(struct finder){ bpf, code, inputs }, expr->root);
}
