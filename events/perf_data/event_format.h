/* SPDX-License-Identifier: GPL-2.0-only */
/* Composes the tracepoint formats that are written into a recording. */
#ifndef MEMPROF_EVENTS_PERF_DATA_EVENT_FORMAT_H
#define MEMPROF_EVENTS_PERF_DATA_EVENT_FORMAT_H

#include "events/tracepoints/tracepoint.h"

/*
 * These append to @formats a format with which perf shows an event as name=value, and return 0 or
 * -ENOMEM.
 */

/* For a profiler's event, as it is encoded. */
int format_make_up(string_vec *formats, const struct mp_event *event, u64 id);

/* The tracepoint's own, with a print format if that is empty, as a probe's is. */
int format_complete(string_vec *formats, const struct mp_tracepoint *tracepoint);

#endif
