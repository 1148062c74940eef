/* SPDX-License-Identifier: GPL-2.0-only */
/* Writes the records of a run's root, in the format of --format. */
#ifndef MEMPROF_CORE_OUTPUT_WRITER_H
#define MEMPROF_CORE_OUTPUT_WRITER_H

#include "core/time/clock.h"
#include "core/output/csv.h"
#include "core/output/sink.h"
#include "core/output/text.h"

enum format {
	FORMAT_TEXT,
	FORMAT_JSON,
	FORMAT_CSV
};

struct writer {
	struct sink sink;
	enum format format;
	struct shown_clock *clock; /* or NULL */
	struct text_cache text;
	struct csv_table csv;
};

void writer_init(struct writer *writer);
void writer_fini(struct writer *writer);

int writer_choose_format(struct writer *writer, const char *name);

/* @events are all the kinds of record that will follow. */
int writer_begin(struct writer *writer, const struct mp_event *const *events, size_t nr_events,
		 bool has_stacks);

/* @frames is NULL for a record with no stack. */
int writer_put(struct writer *writer, const struct mp_record *record,
	       const struct mp_frames *frames);

#endif
