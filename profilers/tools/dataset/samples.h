/* SPDX-License-Identifier: GPL-2.0-only */
/* A table of features, with a sample for each variant of each program. */
#ifndef MEMPROF_PROFILERS_TOOLS_DATASET_SAMPLES_H
#define MEMPROF_PROFILERS_TOOLS_DATASET_SAMPLES_H

#include "core/lib/base/intern.h"
#include "core/lib/stats/statistics.h"
#include "core/lib/tables/table.h"
#include "profilers/tools/dataset/dataset.h"

#define CYCLES_COST "cycles_per_iter"
#define TIME_COST "cpu_ns_per_iter"

/* Runs whose costs have a log ratio within this are equally fast. */
#define TIE_THRESHOLD 0.05

struct sample {
	const char *program, *variant;	 /* interned, so they compare by address */
	const char *run_id, *output_dir; /* or NULL */
	VEC(double) values;		 /* for each column; NAN was not measured */
	unsigned int flaws;		 /* a bit for each enum flaw */
	size_t line;
};

/* A zeroed struct is empty and ready for use. */
struct samples {
	VEC(const char *) columns;
	VEC(struct sample) rows;
	string_vec variants; /* O2 before O3, and v9 before v10 */
	struct interns texts;

	/* Indexes of columns, from samples_read_with_cost() */
	int cost;
	int_vec features;
};

#define auto_samples guarded(samples_fini)

void samples_fini(struct samples *samples);

/* Appends a sample without values. Returns NULL if memory has run out. */
struct sample *samples_add(struct samples *samples, const char *program, const char *variant);
int samples_add_variant(struct samples *samples, const char *variant);

/* Reads the CSV file that is the verb's input, and sorts it. */
int samples_read(struct samples *samples, const struct dataset *dataset);

/* Whether there is a column for either of the two usual costs. */
bool samples_have_cost(const struct samples *samples);

/* By program, and then by variant. */
void samples_sort(struct samples *samples);

/* Steps through sorted samples, from @end = NULL: a program's are from @first to before @end. */
bool samples_next_program(const struct samples *samples, const struct sample **first,
			  const struct sample **end);

/* The sample of @variant from @first to before @end, or NULL. */
const struct sample *sample_of_variant(const struct sample *first, const struct sample *end,
				       const char *variant);

/* NAN if there is no such column. */
double sample_get(const struct samples *samples, const struct sample *sample, const char *name);

/* The share of its rows in which a run retired instructions, or NAN. */
double sample_active_ratio(const struct samples *samples, const struct sample *sample);

/* Whether it is input for a model, and not a total, a cost or a fact about the run. */
bool column_is_feature(const char *name);

/* A whole number where the column is a count. */
struct cell column_cell(const char *name, double value);

/* Reads the input of pairs or anchors. Samples that lack the chosen cost are dropped, with a note.
 */
int samples_read_with_cost(struct samples *samples, const struct dataset *dataset);

#endif
