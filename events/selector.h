/* SPDX-License-Identifier: GPL-2.0-only */
/* Event selectors: the argument of -e. */
#ifndef MEMPROF_EVENTS_SELECTOR_H
#define MEMPROF_EVENTS_SELECTOR_H

#include "core/base/vec.h"

/*
 * Appends the name of each tracepoint that a comma-separated list of globs selects. A glob that
 * selects nothing is a usage error.
 */
int selector_expand(const char *selector, string_vec *names);

#endif
