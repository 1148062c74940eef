/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Expressions within a run: its tasks, its kernel's symbols and its output are what they can reach.
 */
#ifndef MEMPROF_CORE_RUN_EXPRESSIONS_H
#define MEMPROF_CORE_RUN_EXPRESSIONS_H

#include "expr/expr.h"

struct run;

/* A mistake is a usage error, shown with a caret. */
int expression_compile(struct run *run, const char *text, const struct mp_event *event,
		       enum expr_use use, struct expr **out);

/* expr_free(), as a map's values need it. */
void expression_release(void *expr);

#endif
