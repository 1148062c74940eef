/* SPDX-License-Identifier: GPL-2.0-only */
%require "3.6"
%define api.pure full
%define api.prefix {selector_yy}
%define api.token.prefix {SELECTOR_}
%define api.location.type {struct selector_span}
%locations
%expect 0
%param {void *scanner}
%parse-param {struct selector_parser *parser}

%code requires {
#include "events/selector_syntax.h"
}

%code provides {
int selector_yylex(SELECTOR_YYSTYPE *value, SELECTOR_YYLTYPE *span, void *scanner);
}

%code {
/* Each byte may open a bracket, which holds two symbols. */
#define YYMAXDEPTH (2 * SELECTOR_MAX_LENGTH + 16)

#define YYLLOC_DEFAULT(whole, parts, count) \
	((whole) = (struct selector_span){ (count) ? YYRHSLOC(parts, 1).start : YYRHSLOC(parts, 0).end, \
					   YYRHSLOC(parts, count).end })

#define ADD(what, span) do { if (selector_add_##what(parser, span)) YYABORT; } while (0)
#define REFUSE(span, why) do { selector_fail(parser, span, why); YYABORT; } while (0)

/* The rules with `error` have the messages, since they know where the mistake began. */
static void yyerror(const struct selector_span *span, void *scanner, struct selector_parser *parser,
		    const char *message)
{
}
}

/* Within brackets, and within a part, the scanner gives a comma as TEXT. */
%token TEXT MODIFIERS

%%

selector:
	selection
|	selector ',' selection
;

selection:
	%empty
|	name
|	name '/' parts
|	name '/' parts text		{ ADD(part, @4); }
|	name '/' parts MODIFIERS	{ ADD(modifiers, @4); }
|	'/'				{ REFUSE(@1, "an event's name must come before the slash"); }
;

name:
	text				{ ADD(name, @1); }
;

parts:
	%empty
|	parts contents '/'		{ ADD(part, @2); }
;

contents:
	%empty
|	text
;

text:
	piece
|	text piece
;

piece:
	TEXT
|	'(' contents ')'
|	'[' contents ']'
|	'(' contents error		{ REFUSE(@1, "this bracket is never closed; add a )"); }
|	'[' contents error		{ REFUSE(@1, "this bracket is never closed; add a ]"); }
;
