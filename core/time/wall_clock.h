/* SPDX-License-Identifier: GPL-2.0-only */
/* The time of day of the run's times. A process has one run, and so one such clock. */
#ifndef MEMPROF_CORE_TIME_WALL_CLOCK_H
#define MEMPROF_CORE_TIME_WALL_CLOCK_H

#include "core/base/util.h"

/* In nanoseconds since 1970; 0 for a recording that does not tell. */
u64 wall_time_ns(u64 time_ns);

/* For a recording: from now on the time of day is @offset_ns ahead, or with 0, unknown. */
void wall_clock_fix(u64 offset_ns);

#endif
