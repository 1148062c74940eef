/* SPDX-License-Identifier: GPL-2.0-only */
/* Event selectors, the argument of -e: a list of system:name[/filter/attribute/.../]. */
#ifndef MEMPROF_EVENTS_SELECTOR_H
#define MEMPROF_EVENTS_SELECTOR_H

#include "core/base/vec.h"

/* One item of the list. What it does not have is NULL. */
struct selection {
	string_vec names; /* the tracepoints that its glob matches: at least one */
	const char *filter;
	const char *alias, *cpus, *exec;
};

/* All zeros is an empty one. */
struct selector {
	char *text; /* which the selections point into */
	VEC(struct selection) selections;
};

/* Any mistake is a usage error. selector_fini() is due either way. */
int selector_parse(struct selector *selector, const char *text);
void selector_fini(struct selector *selector);

#endif
