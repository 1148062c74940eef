/* SPDX-License-Identifier: GPL-2.0-only */
/* How complete a run's results are. */
#ifndef MEMPROF_CORE_RUN_STATS_H
#define MEMPROF_CORE_RUN_STATS_H

#include "core/run/run.h"

/* Says on standard error what was lost, late or throttled, and what would help. */
void stats_report_quality(const struct run *run);

/* The object of --stats. */
void stats_put_json(struct buf *out, const struct run *run);

#endif
