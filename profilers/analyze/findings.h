/* SPDX-License-Identifier: GPL-2.0-only */
/* The results in a few plain lines. */
#ifndef MEMPROF_PROFILERS_ANALYZE_FINDINGS_H
#define MEMPROF_PROFILERS_ANALYZE_FINDINGS_H

#include "profilers/analyze/analysis.h"

/* Fills in analysis->findings, once analysis->blame is complete. */
int findings_make(struct analysis *analysis);

/* Fills in analysis->notes, and prints them. */
int caveats_make(struct analysis *analysis);

#endif
