/* SPDX-License-Identifier: GPL-2.0-only */
/* What a check is given, and what it hands back. */
#ifndef MEMPROF_PROFILERS_TOOLS_VALIDATE_CHECK_H
#define MEMPROF_PROFILERS_TOOLS_VALIDATE_CHECK_H

#include <limits.h>

#include "core/lib/tables/table.h"
#include "profilers/tools/validate/trial.h"
#include "profilers/tools/validate/verdict.h"

#define MAX_ROUNDS 1000
#define NOTHING_TO_JUDGE "the workload caused too few of the events that this machine can measure"

/* What mem-window can do here, for this user. */
struct abilities {
	struct trial idle; /* a run of a short program */
	string_vec notes;  /* mem-window's notes on what it cannot measure */
};

struct check {
	const char *folder;
	const struct abilities *abilities;
	struct subject subject;
	bool is_built_in;
	size_t rounds;
	const char *windows, *sample_rates; /* with commas between them */

	/* Results */
	enum verdict verdict;
	struct buf finding; /* a line */
	struct buf advice;  /* lines of an area, a tab and a setting */
};

static inline bool check_can_measure(const struct check *check, enum metric metric)
{
	return !isnan(check->abilities->idle.totals[metric]);
}

static inline bool check_has_backend(const struct check *check, const char *name)
{
	return strcmp(check->abilities->idle.backend, name) == 0;
}

int check_overhead(struct check *check);
int check_stability(struct check *check);
int check_sensitivity(struct check *check);
int check_microbench(struct check *check);

/* A usage error if @windows or @sample_rates is not a valid list. */
int sensitivity_check_lists(const struct check *check);

/* The files of a folder of checks. Each check replaces its own part, and keeps the others'. */
#define REPORT_NAME "methodology_validation.md"

struct section {
	const char *stem, *title;
	const char *shown; /* the columns of the Markdown table, with commas between them */
};

/* Writes STEM.csv and STEM.md. @notes is Markdown. */
int report_save_section(const struct check *check, const struct section *section,
			const struct table *table, const char *notes, ...) MP_PRINTF(4, 5);

/* Sets the row of an area in methodology_recommendations.csv, and adds it to the check's advice. */
int report_recommend(struct check *check, const char *area, const char *rule,
		     const char *configuration, const char *reason, ...) MP_PRINTF(5, 6);

/* Sets the check's row in verdicts.csv, and rewrites the report from all files in the folder. */
int report_conclude(struct check *check, const char *name);

#endif
