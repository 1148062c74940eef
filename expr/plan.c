// SPDX-License-Identifier: GPL-2.0-only
/* Splits a filter into its terms, for the back ends that push them down. */
#include "expr/call_site.h"
#include "expr/bpf.h"

struct planner {
	const struct mp_expr *expr;
	plan_term_fn *translate;
	void *context;
	struct expr_plan *plan;
	bool after_effects;
};

static int add_terms(struct planner *planner, const struct expr_node *node)
{
	struct expr_term term = {
		.source = { planner->expr->text + node->span.start,
			    node->span.end - node->span.start },
	};

	if (node->op == OP_AND)
		return add_terms(planner, node->operand[0]) ?: add_terms(planner, node->operand[1]);
	if (node->has_effects)
		term.why_user = "the term calls printf or system";
	else if (planner->after_effects)
		term.why_user = "an earlier term calls printf or system, and must see every record";
	else if (call_site_is_used(node))
		term.why_user =
			"function, file and line come from the stack, whose frames are named in user space";
	else
		term.why_user = planner->translate(planner->context, node);
	planner->after_effects |= node->has_effects;
	return vec_push(&planner->plan->terms, term);
}

int plan_terms(const struct mp_expr *expr, plan_term_fn *translate, void *context,
	       struct expr_plan *plan)
{
	*plan = (struct expr_plan){};
	return add_terms(&(struct planner){ expr, translate, context, plan }, expr->root);
}

static const char *refuse(void *why, const struct expr_node *term)
{
	return why;
}

int expr_plan_user_space(const struct mp_expr *expr, const char *why, struct expr_plan *plan)
{
	return plan_terms(expr, refuse, (void *)why, plan);
}

bool expr_plan_uses_kernel(const struct expr_plan *plan)
{
	vec_for_each(term, &plan->terms) {
		if (!term->why_user)
			return true;
	}
	return false;
}

bool expr_plan_is_all_in_kernel(const struct expr_plan *plan)
{
	vec_for_each(term, &plan->terms) {
		if (term->why_user)
			return false;
	}
	return true;
}

void expr_plan_withdraw(struct expr_plan *plan, const char *why)
{
	free(take(plan->filter));
	vec_for_each(term, &plan->terms)
		term->why_user = term->why_user ?: why;
}

void expr_plan_fini(struct expr_plan *plan)
{
	free(take(plan->filter));
	vec_fini(&plan->terms);
}
