/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The grammar of a line of `perf script`. Its head ends with the point in its time, and its body
 * follows the time's colon:
 *
 *     [comm] [[pid/]tid] [[cpu]] seconds.fraction: [period] [event:] flags [callee] place => place
 *
 * A place is: address [symbol[+0xoffset]] [(module)]. No function reads outside its text.
 */
#ifndef MEMPROF_PROFILERS_PT_FLAME_SCRIPT_LINE_H
#define MEMPROF_PROFILERS_PT_FLAME_SCRIPT_LINE_H

#include "profilers/pt-flame/branch.h"

struct text {
	const char *at, *end;
};

struct head {
	u64 second_ns;
	const char *comm; /* or NULL */
	s32 pid, tid, cpu;
};

enum line_kind {
	LINE_BRANCH,
	LINE_OTHER,    /* another event, or no line of perf's */
	LINE_FLAGLESS, /* a branch that does not say what kind it is */
	LINE_TIMELESS,
	NR_LINE_KINDS
};

/* The size of the head, or 0 if the line has no time. */
size_t line_find_head(struct text line);

/* Returns 0 or -ENOMEM. */
int line_parse_head(struct text text, struct functions *functions, struct head *head);

/* Sets all but the branch's time and thread. Returns an enum line_kind, or -ENOMEM. */
int line_parse_body(struct text text, struct functions *functions, struct branch *branch);

/* For a last line with no newline: whether its target has less to it than its source. */
bool line_is_cut(struct text line);

/* For a line with no head. As a branch it can only be a gap, whose time may be 0. */
enum line_kind line_parse_headless(struct text line, struct branch *gap);

#endif
