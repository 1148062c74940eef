/* SPDX-License-Identifier: GPL-2.0-only */
/* --compare: the change by call site from an old recording to a new one. */
#ifndef MEMPROF_PROFILERS_HEAP_COMPARE_H
#define MEMPROF_PROFILERS_HEAP_COMPARE_H

#include "core/lib/base/intern.h"
#include "core/lib/stats/gate.h"
#include "profilers/heap/report.h"

/* A normal error stays within this many standard errors in 95% of cases. */
#define ERRORS_OF_95_PERCENT 1.96

enum compare_side {
	SIDE_OLD,
	SIDE_NEW,
	NR_SIDES,
};

/* A figure of both recordings. */
struct amounts {
	struct block_sum sums[NR_SIDES];
	double variances[NR_SIDES]; /* of the bytes, from sampling */
};

struct change_total {
	struct amounts amounts;
	size_t nr_sites, nr_changed;
};

/* The processes of one recording that have the same name. */
struct program_side {
	u32 nr_processes;
	u64 allocated_bytes; /* 0 too if the allocator was not seen */
	u32 endings;	     /* a bit for each enum heap_ending */
	u64 signals;	   /* a bit for each signal that ended a process, from bit 0 for signal 1 */
	u32 exit_status;   /* of PROGRAM */
	bool lacks_c_heap; /* only the Go heap of a program with C code was read */
};

struct compared_program {
	char name[MP_COMM_SIZE];
	struct program_side sides[NR_SIDES];
	const char *old_name; /* if it had another */
	/* Of the rows that --filter keeps */
	struct change_total totals[NR_REPORTS][NR_REPORTED_POOLS];
	size_t nr_kept;
	u64 rank; /* the sum of the changes' sizes */
};

/* Identifies a call site in any build: the stable names of its own frames, innermost first. */
struct site_key {
	u64 nr;
	const char *names[];
};

/* One stack's part in a report on one process. */
struct compared_stack {
	struct compared_program *program;
	const struct site_key *key;
	const struct mp_stack *stack;
	struct block_sum sum;
	double variance;
	u32 number; /* in the order of arrival */
	u8 side, report, pool;
};

struct site_change {
	const struct compared_stack *shown; /* also gives the program, the report and the pool */
	struct amounts amounts;
	bool is_similar; /* it includes a call site that has more frames */
	bool is_merged;	 /* into another, so it has no row */
};

struct compared_recording {
	const char *path;
	bool is_partial;
	bool lacks_processes; /* whose heaps could not be recorded */
	u64 lost, sample_bytes, go_sample_bytes;
	bool has_recorder; /* false if it has only static Go programs */
	bool has_blocks;
	bool reaches_from; /* a process lived until --from */
};

struct heap_comparison {
	struct heap *heap;
	enum compare_side side; /* that is being read */
	struct compared_recording recordings[NR_SIDES];
	u64 time_ns; /* of the new recording's end */
	VEC(struct compared_program *) programs;
	VEC(struct compared_stack) stacks;
	VEC(struct site_change) changes;

	struct interns names, keys, program_names;
	struct map stable_names; /* by the address of a function's name */
	frame_vec frames;	 /* of compare_stable_frames() */

	/* Of all programs */
	struct change_total totals[NR_REPORTS][NR_REPORTED_POOLS];
	struct buf gap; /* why the recordings cannot be trusted, and the remedy; or empty */
};

/* compare.c */

/* For setup(), in place of the choice of reports. */
int compare_setup(struct heap *heap);
/* Reads both recordings, reports, and applies --fail-above. */
int compare_run(struct heap *heap);
/* Takes the place of the report on a process. */
int compare_add_process(const struct heap_process *process);
/* The frames that make the stack's key, with their stable names. They last until the next call. */
int compare_stable_frames(struct heap_comparison *comparison, const struct mp_stack *stack,
			  const char *program, struct mp_frames *frames);

/* compare_match.c: makes the changes from the stacks. */
int compare_match(struct heap_comparison *comparison);

/* compare_report.c */
enum change_event {
	CHANGE_OF_SITE,
	CHANGE_OF_PROGRAM,
	CHANGE_OF_ALL,
	NR_CHANGE_EVENTS,
};

extern const struct mp_event heap_change_events[NR_CHANGE_EVENTS];
/* Such as "the peak of the heap". */
const char *compare_subject(enum heap_report report, enum heap_pool pool);
/* Adds up the rows that --filter keeps. */
void compare_sum(struct heap_comparison *comparison);
int compare_report(struct heap_comparison *comparison);

/* compare_gate.c */
void compare_find_gap(struct heap_comparison *comparison);
/* The standard error of new bytes - @factor * old bytes. It is 0 if both are exact. */
double compare_standard_error(const struct heap_comparison *comparison,
			      const struct amounts *amounts, enum heap_pool pool, double factor);
/* Whether the report has a total for the pool. */
bool compare_has_total(const struct heap_comparison *comparison, enum heap_report report,
		       enum heap_pool pool);
/* The verdict of --fail-above on that total, with any reason in @gap. */
enum gate_verdict compare_judge(struct heap_comparison *comparison, enum heap_report report,
				enum heap_pool pool, const char **gap);
int compare_gate(struct heap_comparison *comparison);

static inline void amounts_add(struct amounts *sum, const struct amounts *part)
{
	for (int side = 0; side < NR_SIDES; side++) {
		block_sum_add(&sum->sums[side], part->sums[side]);
		sum->variances[side] += part->variances[side];
	}
}

static inline bool amounts_has(const struct amounts *amounts, enum compare_side side)
{
	return amounts->sums[side].bytes || amounts->sums[side].count;
}

#endif
