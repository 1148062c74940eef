/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * C expressions over the fields of a record; Documentation/expressions.md has the language.
 * An expression is compiled for one event, and then runs on that event's records.
 */
#ifndef MEMPROF_EXPR_EXPR_H
#define MEMPROF_EXPR_EXPR_H

#include <memprof/record.h>

#include "core/base/buf.h"
#include "core/base/vec.h"

enum {
	EXPR_MAX_LENGTH = 16384, /* bytes */
	EXPR_MAX_DEPTH = 512,	 /* operators and parentheses around any one operand */
	EXPR_MAX_ARGUMENTS = 32,
};

/* All that an expression can do or learn beyond its record. NULL refuses a function. */
struct expr_host {
	void *context;
	/* The output of one printf(), already escaped. */
	void (*print)(void *context, const char *text, size_t size);
	/* Runs the program argv[0]. Returns its exit status, or a negative errno. */
	int (*run)(void *context, char *const argv[]);
	/* These return NULL if they do not know. A name must last until the evaluation ends. */
	const char *(*comm_get)(void *context, int32_t tid);
	const char *(*ksymbol)(void *context, uint64_t address);
	const char *(*usymbol)(void *context, const struct mp_record *record, uint64_t address);
};

enum expr_use {
	EXPR_FILTER,	   /* must be a condition */
	EXPR_VALUE,	   /* any number or string */
	EXPR_FILTER_VALUE, /* the text of a filter, for its value, which may be missing */
};

struct expr_error {
	char message[384];   /* one line */
	unsigned int column; /* in bytes, from 1 */
	unsigned int length;
};

struct expr;

/*
 * Returns 0, -ENOMEM, or -EINVAL with @error filled in; it leaves no mp_error() message.
 * @text and @host, which may be NULL, are copied. @event must outlive the expression.
 */
int expr_compile(const char *text, const struct mp_event *event, enum expr_use use,
		 const struct expr_host *host, struct expr **out, struct expr_error *error);
void expr_free(struct expr *expr);

/* Appends two indented lines, safe for a terminal: @text, and a caret under the mistake. */
void expr_error_render(struct buf *out, const char *text, const struct expr_error *error);

/* That of its values, which is never MP_BOOL. */
enum mp_type expr_type(const struct expr *expr);

/* Whether it calls printf() or system(). */
bool expr_has_effects(const struct expr *expr);

/* Whether it calls usymbol(), for which the host must follow the target's mappings. */
bool expr_needs_symbols(const struct expr *expr);

struct expr_value {
	enum mp_type type; /* never MP_BOOL */
	bool missing;	   /* if so, the rest means nothing */
	union {
		uint64_t integer; /* sign-extended if MP_SIGNED */
		double real;
		struct mp_bytes string; /* not escaped, and borrowed like the record */
	};
};

/*
 * Both run the whole expression, with its effects, and only one thread may do so at a time. They
 * do not allocate, except that printf() and system() grow one buffer to their longest text.
 * expr_matches() is for an EXPR_FILTER, and is false where the value is missing.
 * expr_evaluate() is for an EXPR_VALUE.
 */
bool expr_matches(struct expr *expr, const struct mp_record *record);
struct expr_value expr_evaluate(struct expr *expr, const struct mp_record *record);

/* One operand of the outermost &&s. */
struct expr_term {
	struct mp_bytes source; /* as typed; it lasts as long as the expression */
	const char *why_user;	/* why it runs only in user space, or NULL if the kernel runs it */
};

/* All zeros is an empty one. */
struct expr_plan {
	char *filter; /* for PERF_EVENT_IOC_SET_FILTER, or NULL if no term translates */
	VEC(struct expr_term) terms;
};

struct expr_ftrace_options {
	/* Whether records have the kernel's own thread ids: not so inside a PID namespace. */
	bool push_pids;
	/* tracepoint_field_type(). Without it, no test of a pointer is pushed down. */
	const char *(*field_type)(const struct mp_tracepoint *tracepoint, size_t index);
};

/*
 * Translates the terms of a filter that mean exactly the same to ftrace. Records that the kernel
 * lets through still need expr_matches(). Returns 0 or -ENOMEM; either way, finish @plan.
 */
int expr_plan_ftrace(const struct expr *expr, const struct expr_ftrace_options *options,
		     struct expr_plan *plan);

/* The same for a filter of which the kernel runs nothing. expr/bpf.h has the third kind of plan. */
int expr_plan_user_space(const struct expr *expr, const char *why, struct expr_plan *plan);

bool expr_plan_uses_kernel(const struct expr_plan *plan);

/* Moves the kernel's terms to user space. */
void expr_plan_withdraw(struct expr_plan *plan, const char *why);

void expr_plan_fini(struct expr_plan *plan);

#endif
