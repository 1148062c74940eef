/* SPDX-License-Identifier: GPL-2.0-only */
/* The syntax tree, and the passes over it. Each returns 0, -ENOMEM, or -EINVAL from expr_fail(). */
#ifndef MEMPROF_EXPR_TREE_H
#define MEMPROF_EXPR_TREE_H

#include "expr/expr.h"
#include "expr/value.h"

/* Offsets in the source. */
struct span {
	unsigned int start, end;
};

struct expr_node {
	enum op op;
	struct type type; /* the parser sets it for constants and casts */
	struct span span;
	unsigned int depth;
	bool has_effects;
	bool is_character;	      /* a constant that was written as 'c' */
	struct expr_node *operand[3]; /* of a call: its name, and its first argument */
	struct expr_node *next;	      /* the next argument */
	struct value value;	      /* of a constant; or a name */
	const struct mp_field *field;
	const struct builtin *builtin;
	const struct format *format;
};

struct mp_expr {
	VEC(struct instruction) code;
	const struct mp_event *event;
	struct expr_host host;
	const char *text;
	struct expr_node *root;
	bool is_filter; /* there, as in ftrace's filters, = means == */
	bool needs_symbols, needs_stack;
	const struct mp_record *record; /* during a call */
	struct buf scratch;		/* of printf() and system() */
	struct buf srcline;		/* the value of that field */
	struct buf *output;		/* from expr_capture_output(), or NULL */
	VEC(void *) allocations;	/* freed with the expression */
	struct expr_error *error;	/* while compiling */
	int err;			/* the first failure */
};

/* For "%.*s": the source of @span, cut to fit in a message. */
#define SOURCE_OF(expr, span) (int)MIN((span).end - (span).start, 60), (expr)->text + (span).start

/* Keeps the first mistake, and returns the first failure. */
int expr_fail(struct mp_expr *expr, struct span span, const char *format, ...) MP_PRINTF(3, 4);
int expr_fail_too_deep(struct mp_expr *expr, struct span span);

/* These return NULL on failure, which they leave in expr->err. Memory is zeroed. */
void *expr_allocate(struct mp_expr *expr, size_t size);
char *expr_copy_text(struct mp_expr *expr, const char *text, size_t size);
struct expr_node *expr_node_new(struct mp_expr *expr, enum op op, struct span span,
				struct expr_node *first, struct expr_node *second,
				struct expr_node *third);
struct expr_node *expr_constant_new(struct mp_expr *expr, struct span span, struct type type,
				    struct value value);

typedef int expr_visit_fn(void *context, const struct expr_node *node);

/* Visits @node, and then all nodes below it. Returns the first result that is not 0, or 0. */
int expr_visit(const struct expr_node *node, expr_visit_fn *visit, void *context);

int expr_parse(struct mp_expr *expr);
/* Resolves names, gives each node a type, and makes every conversion a node. */
int expr_check(struct mp_expr *expr, enum mp_expr_use use);
int expr_fold(struct mp_expr *expr, struct expr_node *node);
int expr_generate(struct mp_expr *expr, enum mp_expr_use use);

/* Returns NULL if the kernel will run the term, or else why not. */
typedef const char *plan_term_fn(void *context, const struct expr_node *term);

/* Offers each term that the kernel may run to @translate, in order. Returns 0 or -ENOMEM. */
int plan_terms(const struct mp_expr *expr, plan_term_fn *translate, void *context,
	       struct expr_plan *plan);

#endif
