/* SPDX-License-Identifier: GPL-2.0-only */
/* The features of every run of a data set, and what is wrong with each. */
#ifndef MEMPROF_PROFILERS_TOOLS_DATASET_SURVEY_H
#define MEMPROF_PROFILERS_TOOLS_DATASET_SURVEY_H

#include "profilers/tools/dataset/samples.h"

enum flaw {
	FLAW_FEW_PIDS,
	FLAW_NO_CYCLES,
	/* A run with one of these four has no features. */
	FLAW_FAILED,
	FLAW_TIMED_OUT,
	FLAW_NO_FILES,
	FLAW_UNREADABLE,
	/* The following flaws do not cause a run to be left out. */
	FLAW_MOSTLY_IDLE,
	FLAW_ESTIMATED,
	FLAW_LOST,
	NR_FLAWS,
};

static inline bool sample_is_kept(const struct sample *sample)
{
	return !(sample->flaws & ((1 << FLAW_MOSTLY_IDLE) - 1));
}

/* Takes the chosen run of each program and variant, from the input's manifests or its CSV file. */
int survey_take(struct samples *samples, const struct dataset *dataset);

/* The flaws in words, with commas between them. */
void survey_put_flaws(struct buf *out, const struct sample *sample);

/* Appends a run's figures and flaws to an array. */
void survey_list_run(struct buf *out, const struct samples *samples, const struct sample *sample);

/* Counts what is kept, and lists the first @max_listed of the rest under @list_key. */
void survey_summarize(struct buf *summary, const struct samples *samples,
		      const struct dataset *dataset, const char *list_key, size_t max_listed);

#endif
