/* SPDX-License-Identifier: GPL-2.0-only */
/* A call tree: the time and the calls of each path of functions. */
#ifndef MEMPROF_PROFILERS_PT_FLAME_CALLS_H
#define MEMPROF_PROFILERS_PT_FLAME_CALLS_H

#include "profilers/pt-flame/branch.h"

struct call {
	const struct function *function;
	/* Its callees form a search tree, in which each level goes by one bit of a hash. */
	struct call *callees, *siblings[2];
	u64 self_ns, count;
	u64 whole_count, whole_ns; /* of the calls whose start and end were both seen */
	u64 total_ns;		   /* after calls_add_up() */
};

typedef VEC(struct call *) call_vec;

/* These give NULL when memory has run out. */
struct call *call_new(const struct function *function);

/* Where the callee for @function is, or belongs. */
static inline struct call **call_slot(struct call *caller, const struct function *function)
{
	u64 bits = (uintptr_t)function * UINT64_C(0x9e3779b97f4a7c15);
	struct call **slot = &caller->callees;

	for (; *slot && (*slot)->function != function; bits <<= 1)
		slot = &(*slot)->siblings[bits >> 63];
	return slot;
}

static inline struct call *call_callee(struct call *caller, const struct function *function)
{
	struct call **slot = call_slot(caller, function);

	return likely(*slot) ? *slot : (*slot = call_new(function));
}

/* Makes @tree a callee of @caller, or adds it to the one that is there and frees it. */
void calls_graft(struct call *caller, struct call *tree);
void calls_free(struct call *tree);

void calls_add_up(struct call *tree);

/* Both callbacks get each call below the top, in an order that is the same in every run. */
struct call_visitor {
	int (*enter)(struct call_visitor *visitor, const struct call *call, size_t depth);
	void (*leave)(struct call_visitor *visitor, const struct call *call); /* may be NULL */
};

int calls_visit(const struct call *top, struct call_visitor *visitor);

#endif
