// SPDX-License-Identifier: GPL-2.0-only
/* The functions recurse, which is safe since thread.c bounds the depth of a tree. */
#include "profilers/pt-flame/calls.h"

struct call *call_new(const struct function *function)
{
	struct call *call = calloc(1, sizeof(*call));

	if (call)
		call->function = function;
	return call;
}

void calls_graft(struct call *caller, struct call *tree)
{
	struct call **slot;

	if (!tree)
		return;
	array_for_each(sibling, tree->siblings)
		calls_graft(caller, take(*sibling));
	slot = call_slot(caller, tree->function);
	if (!*slot) {
		*slot = tree;
		return;
	}
	(*slot)->self_ns += tree->self_ns;
	(*slot)->count += tree->count;
	(*slot)->whole_count += tree->whole_count;
	(*slot)->whole_ns += tree->whole_ns;
	calls_graft(*slot, tree->callees);
	free(tree);
}

void calls_free(struct call *tree)
{
	if (!tree)
		return;
	calls_free(tree->siblings[0]);
	calls_free(tree->siblings[1]);
	calls_free(tree->callees);
	free(tree);
}

static u64 add_up(struct call *call)
{
	if (!call)
		return 0;
	call->total_ns = call->self_ns + add_up(call->callees);
	return call->total_ns + add_up(call->siblings[0]) + add_up(call->siblings[1]);
}

void calls_add_up(struct call *tree)
{
	add_up(tree);
}

static int compare_calls(const void *a, const void *b)
{
	return function_compare((*(struct call *const *)a)->function,
				(*(struct call *const *)b)->function);
}

static int list_callees(const struct call *caller, call_vec *callees)
{
	int err = caller->callees ? vec_push(callees, caller->callees) : 0;

	for (size_t i = 0; i < callees->nr; i++) {
		struct call *call = callees->items[i];

		array_for_each(sibling, call->siblings) {
			if (*sibling)
				err = err ?: vec_push(callees, *sibling);
		}
	}
	vec_sort(callees, compare_calls);
	return err;
}

static int visit(const struct call *caller, struct call_visitor *visitor, size_t depth)
{
	call_vec callees = {};
	int err = list_callees(caller, &callees);

	vec_for_each(call, &callees) {
		err = err ?: visitor->enter(visitor, *call, depth);
		err = err ?: visit(*call, visitor, depth + 1);
		if (!err && visitor->leave)
			visitor->leave(visitor, *call);
	}
	vec_fini(&callees);
	return err;
}

int calls_visit(const struct call *top, struct call_visitor *visitor)
{
	return visit(top, visitor, 0);
}
