// SPDX-License-Identifier: GPL-2.0-only
/*
 * For `perf script --itrace=be --dlfilter pt_dlfilter.so`: drops the jumps within a function, which
 * are most of a trace and change no stack.
 */
#include <stdbool.h>
#include <stddef.h>

#pragma GCC visibility push(default)
#include <perf/perf_dlfilter.h>

/* perf fills it in. */
struct perf_dlfilter_fns perf_dlfilter_fns;
#pragma GCC visibility pop

static bool is_plain_jump(const struct perf_dlfilter_sample *sample)
{
	const __u32 others = PERF_DLFILTER_FLAG_CALL | PERF_DLFILTER_FLAG_RETURN |
			     PERF_DLFILTER_FLAG_ASYNC | PERF_DLFILTER_FLAG_TRACE_BEGIN |
			     PERF_DLFILTER_FLAG_TRACE_END;

	return (sample->flags & PERF_DLFILTER_FLAG_BRANCH) && !(sample->flags & others);
}

int filter_event(void *data, const struct perf_dlfilter_sample *sample, void *ctx)
{
	const struct perf_dlfilter_al *from =
		is_plain_jump(sample) ? perf_dlfilter_fns.resolve_ip(ctx) : NULL;

	/* The target need not be looked up: its distance from the function's start is enough. */
	return from && from->sym &&
	       sample->addr - (sample->ip - from->symoff) < from->sym_end - from->sym_start;
}

const char *filter_description(const char **long_description)
{
	*long_description = "Calls, returns, and jumps from one function to another are kept.";
	return "Drop the jumps within a function";
}
