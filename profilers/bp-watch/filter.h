/* SPDX-License-Identifier: GPL-2.0-only */
/* --filter, for the hits of one watchpoint. */
#ifndef MEMPROF_PROFILERS_BP_WATCH_FILTER_H
#define MEMPROF_PROFILERS_BP_WATCH_FILTER_H

#include "profilers/bp-watch/watchpoint.h"

enum judgement {
	HIT_FAILS,
	HIT_PASSES,
	HIT_UNJUDGED, /* it depends on what is not known */
};

/* Values may be typed as the text shows them: the enumerators of @set, and short fractions. */
int filter_compile(struct watchpoint *watchpoint, const struct watchpoints *set, struct run *run,
		   const char *text);

/* @has_gaps if @hit lacks a value that such an access has. */
enum judgement filter_judge(const struct watchpoint *watchpoint, const struct mp_record *hit,
			    bool has_gaps);

#endif
