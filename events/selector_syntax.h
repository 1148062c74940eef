/* SPDX-License-Identifier: GPL-2.0-only */
/* What the selector's scanner and grammar share. */
#ifndef MEMPROF_EVENTS_SELECTOR_SYNTAX_H
#define MEMPROF_EVENTS_SELECTOR_SYNTAX_H

#include "events/selector.h"

struct selector_span {
	unsigned int start, end;
};

struct selector_parser {
	struct selector *selector;
	const char *text;
	int err;

	unsigned int offset, depth; /* of the next token; of brackets */
	unsigned int nr_slashes;    /* in this selection */
	bool after_slash;
};

/* Runs the scanner and the grammar. A failure is in parser->err. */
void selector_scan(struct selector_parser *parser);

/* Leaves a message, with a caret under @span, unless there is one already. */
void selector_fail(struct selector_parser *parser, struct selector_span span, const char *why);

/* These return parser->err. */
int selector_add_name(struct selector_parser *parser, struct selector_span span);
int selector_add_part(struct selector_parser *parser, struct selector_span span);
int selector_add_modifiers(struct selector_parser *parser, struct selector_span span);

#endif
