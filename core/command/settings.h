/* SPDX-License-Identifier: GPL-2.0-only */
/* The options that mean the same for every profiler. Zero or NULL is "not given". */
#ifndef MEMPROF_CORE_COMMAND_SETTINGS_H
#define MEMPROF_CORE_COMMAND_SETTINGS_H

#include <memprof/option.h>

#include "core/time/clock.h"

#define MAX_INTERVAL_MS (UINT64_C(24) * 3600 * 1000)
#define MAX_INTERVAL_NS (MAX_INTERVAL_MS * NS_PER_MS)

struct settings {
	/* The target */
	struct mp_strings pids, tids, cgroups;
	const char *cpus, *comm;
	bool inherit;

	/* When to report and to stop */
	u64 interval_ms, duration_ns, max_records;

	/* Rings */
	u64 ring_pages, watermark_percent;
	bool overwrite, order;

	/* Stacks */
	bool call_graph, no_user_callchain, kernel_callchain, no_kernel_callchain;
	const char *user_callchain, *python_callchain, *flame_graph;

	/* Filters */
	const char *filter;
	bool explain, no_pushdown;

	/* Recordings */
	const char *record, *input, *symfs;

	/* Results */
	const char *output, *format, *stats;
	struct clock_options clock;
};

extern const struct mp_option settings_options[];

/* The values before the command line is read. */
struct settings settings_defaults(void);

/* One of those that were given and that only a run's outermost profiler may have; or NULL. */
const struct mp_option *settings_find_run_option(const struct settings *settings);

#endif
