/* SPDX-License-Identifier: GPL-2.0-only */
/* Which code caused a run's events: from events.jsonl, after its processes have gone. */
#ifndef MEMPROF_PROFILERS_TOOLS_ANALYZE_BLAME_H
#define MEMPROF_PROFILERS_TOOLS_ANALYZE_BLAME_H

#include "core/lib/symbols/module.h"
#include "profilers/tools/analyze/analysis.h"

#define BLAME_WHOLE_RUN MP_MISSING

/* A function of one process, with the line of it that has the most events. */
struct culprit {
	u64 pid;
	const char *comm;
	const char *function; /* never NULL: without a name, MODULE+0xOFFSET or the address */
	const char *module;   /* a path; NULL if it is not known, as is @file */
	const char *file;
	struct mp_module *nameless_in; /* if the function has no name; only for blame_rank() */
	u32 line;
	u64 count, line_count;
	u64 nr_events;	 /* the lines of events.jsonl behind @count */
	double share;	 /* of the ranking's total, from 0 to 1 */
	double fraction; /* of the listed culprits only, as ebpf-mem-profiler has it */
};

typedef VEC(struct culprit) culprit_vec;

/* The code behind one metric, in one window or in a whole run. */
struct blame_ranking {
	const struct recorded_run *run;
	enum metric metric;
	u64 window_id;	       /* or BLAME_WHOLE_RUN */
	u64 total;	       /* of all events, listed or not */
	bool is_estimate;      /* the events are samples, weighted by their period */
	culprit_vec culprits;  /* most first */
	culprit_vec functions; /* the same over all the processes together, so without a pid */
	struct map tallies;    /* the counts by process and site, while the events are read */
};

/* Set @options, and leave the rest zero. */
struct blame {
	const struct analysis_options *options;
	VEC(struct blame_ranking) rankings;
	string_vec notes; /* what limits the results; raw text, for reports */
	struct interns texts;
	struct map nr_noted; /* by a note's format */
	struct map index;    /* of the rankings */
};

void blame_fini(struct blame *blame);

/*
 * Ranks the code behind each hot window and each whole run, for the chosen metrics that have
 * events. It reads each folder's events once, and prints the notes.
 */
int blame_make(struct blame *blame, const struct analysis *analysis);

/* NULL if there is no such ranking, or if it has no culprit. */
const struct blame_ranking *blame_get(const struct blame *blame, const struct recorded_run *run,
				      enum metric metric, u64 window_id);

/* "fill (app, main.c:12)": raw text, which the caller escapes. */
void culprit_describe(struct buf *out, const struct culprit *culprit);

/* "app, main.c:12", or as much of it as the function's name does not say. */
void culprit_put_place(struct buf *out, const struct culprit *culprit);

/* For readers: adds the columns and the rows of a ranking to an empty table. */
void blame_ranking_table(struct table *table, const struct blame_ranking *ranking);

/* function_hotspot* and window_function_hotspot*, if there is any culprit. */
int blame_save(const struct blame *blame, const char *folder);

/* The pass over the events, which counts them by site: in blame_scan.c, and ranked in blame.c. */
struct tally {
	u64 pid;
	const char *comm;
	struct site *site;
	u64 count, nr_events;
};

/* Fills in all the rankings. */
int blame_scan(struct blame *blame);

/* As blame_get(), but it also finds a ranking that has no culprit yet. */
struct blame_ranking *blame_lookup(const struct blame *blame, const struct recorded_run *run,
				   enum metric metric, u64 window_id);

/* Turns the tallies of a ranking into its culprits. */
int blame_rank(struct blame *blame, struct blame_ranking *ranking);

/* Keeps and prints a note, unless it has been given. */
void blame_note(struct blame *blame, const char *format, ...) MP_PRINTF(2, 3);

#endif
