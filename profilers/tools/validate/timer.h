/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * "validate timer": stands between mem-window and a program, so that the program's own time is
 * taken in one way with and without it, and leaves out mem-window's start and end.
 */
#ifndef MEMPROF_PROFILERS_TOOLS_VALIDATE_TIMER_H
#define MEMPROF_PROFILERS_TOOLS_VALIDATE_TIMER_H

#include "core/lib/base/util.h"

enum cost {
	COST_WALL_MS,
	COST_CPU_MS,
	COST_CYCLES,
	COST_INSTRUCTIONS,
	COST_CACHE_MISSES,
	NR_COSTS,
};

struct costs {
	double of[NR_COSTS]; /* NAN where they were not measured */
};

/* Whether this user can count cycles here. */
bool timer_has_counters(void);

/* Runs the program, and leaves its costs in @folder. */
int timer_run(const char *const *program, const char *folder);

/* Reads the costs that timer_run() saved, and removes their file. */
int timer_collect(struct costs *costs, const char *folder);

#endif
