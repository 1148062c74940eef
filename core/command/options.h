/* SPDX-License-Identifier: GPL-2.0-only */
/* The parser of option tables. It keeps no state, and matches names exactly. */
#ifndef MEMPROF_CORE_COMMAND_OPTIONS_H
#define MEMPROF_CORE_COMMAND_OPTIONS_H

#include <memprof/option.h>

#include "core/base/buf.h"

/* A table, and the structure that its offsets refer to. */
struct option_set {
	const struct mp_option *table; /* may be NULL */
	void *values;
};

struct command_line {
	const char *command; /* for messages */
	struct option_set sets[2];

	/* Results, which point into argv. */
	struct mp_strings operands;
	char **program; /* what follows "--", or NULL */
	bool wants_help;
};

/* @argv ends with NULL, and must outlive the values. */
int options_parse(struct command_line *line, char **argv);

/* Frees the lists among the values. */
void options_fini(struct command_line *line);

void options_put_help(struct buf *out, const struct mp_option *table);

#endif
