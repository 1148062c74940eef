/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The events of a live trace, from what sysfs says of the CPU, and how a recording describes them.
 */
#ifndef MEMPROF_PROFILERS_PT_FLAME_RAW_SETUP_H
#define MEMPROF_PROFILERS_PT_FLAME_RAW_SETUP_H

#include "events/perf_data/aux.h"
#include "events/perf_data/writer.h"

#define PT_PMU "intel_pt"

/* In the records of a recording. */
enum {
	TRACE_ID = 1,
	SIDEBAND_ID,
};

struct pt_setup {
	struct perf_event_attr trace, sideband;
	struct intel_pt_info info; /* but for what depends on the clock, the target and the rings */
	char cpuid[64];		   /* "GenuineIntel,family,model,stepping", for the errata */
	const char *filter;	   /* or "" */
};

extern const struct mp_event pt_trace_event, pt_sideband_event;

/* @sysfs is PMU_SYSFS, or a copy of it. */
int pt_setup_init(struct pt_setup *setup, const char *sysfs, bool kernel);

/* All that precedes the records of the kernel. */
void pt_setup_write(const struct pt_setup *setup, struct buf *out);

#endif
