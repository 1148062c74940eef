/* SPDX-License-Identifier: GPL-2.0-only */
/* What changed from an old set of runs to a new one. Runs are the independent units. */
#ifndef MEMPROF_PROFILERS_TOOLS_ANALYZE_COMPARE_H
#define MEMPROF_PROFILERS_TOOLS_ANALYZE_COMPARE_H

#include "profilers/tools/analyze/analysis.h"

enum change_verdict {
	CHANGE_NOT_MEASURED, /* on one side or both */
	CHANGE_NO_INTERVAL,  /* too few runs to tell a change from noise */
	CHANGE_UNCLEAR,	     /* the interval includes 0 */
	CHANGE_NONE,	     /* every run has the same value */
	CHANGE_ROSE,
	CHANGE_FELL,
};

struct change {
	const char *program; /* "" if the sets are compared whole */
	enum metric metric;
	const char *basis;	    /* "total", "per_second" or "peak" */
	struct moments old, new;    /* over the runs */
	struct interval difference; /* new minus old; the ends are NAN without an interval */
	struct interval percent;    /* of the old mean; INFINITY for a rise from 0 */
	enum change_verdict verdict;
	bool is_estimate; /* a counter ran only a part of the time */
	bool is_new_program, is_gated, fails;
	const char *gap; /* why the runs lack the data to judge it, and the remedy; or NULL */
	/* Of a part of the RSS: how far the kernel's peak lay above every window, old and new. */
	double unseen_bytes[2];
	double seconds[2]; /* for a rate, the mean length of the old and of the new runs; else 1 */
};

/* Set @options, and leave the rest zero. The new runs must outlive it. */
struct comparison {
	const struct analysis_options *options;
	struct run_list old_runs;
	VEC(struct change) changes; /* by program, and then by metric */
	string_vec notes;	    /* raw text, for reports */
	size_t nr_new_runs;
};

void comparison_fini(struct comparison *comparison);

/* Reads the old runs, compares the @new runs with them, and prints the notes. */
int comparison_make(struct comparison *comparison, const struct run_list *new);

#define SINGLE_RUNS_ADVICE \
	"With one run in each set, a change cannot be distinguished from noise; record three or more runs."

/* Plain lines, safe for a terminal. */
void comparison_put_findings(struct buf *out, const struct comparison *comparison);

/* comparison.csv and comparison.jsonl */
int comparison_save(const struct comparison *comparison, const char *folder);

/* Call it last: an error, with its message, unless --fail-above passes or was not given. */
int comparison_gate(const struct comparison *comparison);

/* What the parts of the comparison share. */
/* Why a run's figure for the metric may be too low, and the remedy; or NULL. */
const char *comparison_find_gap(const struct recorded_run *run, enum metric metric);
double change_standard_error(const struct change *change);
/* Whether the difference reaches 1%, and is more than small counts vary by. */
bool change_stands_out(const struct change *change);
bool change_exceeds_limit(const struct comparison *comparison, const struct change *change);
void comparison_apply_limit(struct comparison *comparison);

#endif
