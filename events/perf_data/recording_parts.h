/* SPDX-License-Identifier: GPL-2.0-only */
/* What the files that fill a struct recording share. They fail as those of recording.h do. */
#ifndef MEMPROF_EVENTS_PERF_DATA_RECORDING_PARTS_H
#define MEMPROF_EVENTS_PERF_DATA_RECORDING_PARTS_H

#include "events/perf_data/recording.h"

/* Gives a copy that the recording owns, within the limit on all that it keeps. */
int recording_keep(struct recording *recording, const char *text, size_t size, const char **out);
int recording_keep_string(struct recording *recording, struct cursor *body, const char **out);

/* Changes a kept string. Events and fields are printed as they are, so names must be harmless. */
void recording_make_printable(const char *name);

/* NULL unless @event is a tracepoint whose format was recorded. */
struct mp_tracepoint *recording_tracepoint(const struct recording *recording,
					   const struct recorded_event *event);

int recording_add_note(struct recording *recording, struct cursor *body);

#endif
