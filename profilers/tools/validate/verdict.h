/* SPDX-License-Identifier: GPL-2.0-only */
/* What an interval says about a threshold. */
#ifndef MEMPROF_PROFILERS_TOOLS_VALIDATE_VERDICT_H
#define MEMPROF_PROFILERS_TOOLS_VALIDATE_VERDICT_H

#include "core/lib/stats/statistics.h"

/* From best to worst. */
enum verdict {
	VERDICT_UNMEASURED,
	VERDICT_PASS,
	VERDICT_CAUTION,
	VERDICT_INCONCLUSIVE,
	VERDICT_FAIL,
	NR_VERDICTS,
};

/* In percent. Lower is better. */
struct limits {
	double target, acceptable;
	const char *advice[NR_VERDICTS]; /* for each verdict but "inconclusive" */
};

/* Below so many events in a run, chance alone moves a count by 10%. */
#define FEW_EVENTS 100

#define UNKNOWN_INTERVAL ((struct interval){ NAN, NAN, NAN })

const char *verdict_name(enum verdict verdict);

/* The verdict is inconclusive unless the whole interval lies on one side of each limit. */
enum verdict verdict_of(struct interval percent, struct limits limits);

/* What the interval shows, and what to do about it. */
const char *verdict_advice(struct interval percent, struct limits limits);

/* The coefficient of variation, in percent. Its upper end may be infinite. */
struct interval variation_interval(const struct moments *sample);

#endif
