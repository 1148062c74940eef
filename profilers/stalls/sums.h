/* SPDX-License-Identifier: GPL-2.0-only */
/* Stalls, added up by thread, kind and stack, and their tables. */
#ifndef MEMPROF_PROFILERS_STALLS_SUMS_H
#define MEMPROF_PROFILERS_STALLS_SUMS_H

#include <memprof/profiler.h>

#include "core/lib/base/map.h"
#include "core/lib/base/vec.h"
#include "profilers/stalls/shared.h"

/* The last bucket of the histogram holds all stalls from 2^35 ns, which is 34 s. */
#define NR_STALL_POWERS 36

struct stall_sum {
	const char *kind; /* of stall_kind_names */
	u64 count, duration_ns, longest_ns;
	int pid, tid; /* -1 in the sum of the threads that did not fit in the table */
	char comm[MP_COMM_SIZE];
	const struct mp_stack *stack; /* from mp_stack_keep(), or NULL */
	u32 powers[NR_STALL_POWERS];  /* element i counts the stalls from 2^i ns */
};

typedef VEC(struct stall_sum *) stall_sum_vec;

extern const char *const stall_kind_names[NR_STALL_KINDS];

/* Adds @part to the sum of its thread, kind and stack in @sums, which owns its values. */
int stall_sums_add(struct map *sums, const struct stall_sum *part);

/* Appends the sums, sorted by time with the largest first. */
int stall_sums_rank(const struct map *sums, stall_sum_vec *ranked);

/* Adds the table by thread and kind, with at most @max_rows rows of threads. */
int stall_sums_show_threads(struct mp_report *report, const struct map *sums, size_t max_rows);

/* Adds the histogram, and the stacks that have the most time. */
int stall_sums_show_details(struct mp_report *report, const struct map *sums);

#endif
