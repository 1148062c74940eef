/* SPDX-License-Identifier: GPL-2.0-only */
/* The section of perf.data that holds the formats of tracepoints. */
#ifndef MEMPROF_EVENTS_PERF_DATA_TRACING_DATA_H
#define MEMPROF_EVENTS_PERF_DATA_TRACING_DATA_H

#include "core/lib/base/cursor.h"
#include "events/tracepoints/tracepoint.h"

/* Makes *@set, even if it then fails. A format that cannot be used is left out. */
int tracing_data_read(struct cursor *body, struct tracepoints **set);

struct format_text {
	const char *system, *text;
};

/* @strings is the kernel's printk_formats. */
void tracing_data_write(struct buf *out, const struct format_text *formats, size_t count,
			const char *strings);

#endif
