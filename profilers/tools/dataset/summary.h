/* SPDX-License-Identifier: GPL-2.0-only */
/* A verb's JSON summary. The verb writes the members of one object into a buffer, with json.h. */
#ifndef MEMPROF_PROFILERS_TOOLS_DATASET_SUMMARY_H
#define MEMPROF_PROFILERS_TOOLS_DATASET_SUMMARY_H

#include "core/lib/output/json.h"
#include "core/lib/tables/table.h"

/* Writes an indented JSON object of @members. */
int summary_save(struct buf *members, const char *path);

/*
 * Writes @table to @path, and @summary to that path with @ending in place of ".csv". The summary is
 * left out if @path is no plain file.
 */
int save_with_summary(const struct table *table, const char *path, struct buf *summary,
		      const char *ending);

/* NAN is null. */
static inline void summary_real(struct buf *out, const char *key, double real)
{
	/* Adding 0 turns -0 into 0. */
	json_real(out, key, real + 0.0, 15);
}

static inline void summary_rounded(struct buf *out, const char *key, double real, int places)
{
	summary_real(out, key, cell_rounded(real, places).real);
}

#endif
