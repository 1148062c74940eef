/* SPDX-License-Identifier: GPL-2.0-only */
/* Counting events, opened and scaled through libperf. */
#ifndef MEMPROF_EVENTS_COUNTER_H
#define MEMPROF_EVENTS_COUNTER_H

#include <linux/perf_event.h>

#include "core/base/util.h"

/* A count, the time for which it was wanted, and the part of that time it had a register. */
struct reading {
	u64 value, enabled_ns, running_ns;
};

struct counter {
	struct perf_evsel *evsel; /* NULL while closed */
	int fd;			  /* for BPF maps; libperf owns it */
};

/* Counts on a thread (@cpu is -1) or on a CPU (@tid is -1). Fails with no message. */
int counter_open(struct counter *counter, const struct perf_event_attr *attr, int tid, int cpu);
void counter_close(struct counter *counter);
int counter_read(const struct counter *counter, struct reading *reading);

/* Adds what was counted between @before and @now. */
void reading_add_since(struct reading *sum, const struct reading *now,
		       const struct reading *before);
void reading_add(struct reading *sum, const struct reading *part);

/*
 * Joins the readings of one thread from the PMUs of a hybrid machine. Each was enabled all along,
 * and ran only on its own cores, so scaling them apart would count the time twice.
 */
void reading_join_pmu(struct reading *joined, const struct reading *part);

/* The count, scaled to the whole time if it was multiplexed; MP_MISSING if it never ran. */
u64 reading_scaled(const struct reading *reading);

/* The share of the time that was counted, from 0 to 1. */
double reading_coverage(const struct reading *reading);

#endif
