/* SPDX-License-Identifier: GPL-2.0-only */
/* "validate workload NAME COUNT -o FOLDER": programs whose counts are known beforehand. */
#ifndef MEMPROF_PROFILERS_TOOLS_VALIDATE_WORKLOADS_H
#define MEMPROF_PROFILERS_TOOLS_VALIDATE_WORKLOADS_H

#include "core/lib/base/util.h"

/* A workload leaves this file in its folder if the machine cannot do what it is meant to do. */
#define WORKLOAD_OBSTACLE_PATH "%s/obstacle"

/* In pages, for each count of "calls" and "brk". */
enum {
	MAPPED_PAGES = 8,
	PROTECTED_PAGES = 4,
	ADVISED_PAGES = 2,
	REMAPPED_PAGES = 5,
	BREAK_PAGES = 3,
};

#define INSTRUCTIONS_IN_SPIN 2

/* @folder is the folder of mem-window's run, or NULL. Some workloads create files there. */
int workload_run(const char *name, u64 count, const char *folder);

#endif
