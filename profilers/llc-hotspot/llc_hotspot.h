/* SPDX-License-Identifier: GPL-2.0-only */
/* The state of llc-hotspot, and the parts that work on it. */
#ifndef MEMPROF_PROFILERS_LLC_HOTSPOT_LLC_HOTSPOT_H
#define MEMPROF_PROFILERS_LLC_HOTSPOT_LLC_HOTSPOT_H

#include "profilers/llc-hotspot/fields.h"
#include "profilers/llc-hotspot/rows.h"

struct llc_options {
	const char *by, *method, *event;
	u64 top, frequency;
	bool sharing, annotate, lbr, heap;
};

struct llc {
	struct llc_options options;
	struct plan plan;
	struct map used_events; /* those of its inputs that count: the attributes of each */
	struct described_event output;
	struct buf title;

	struct hits hits;
	struct rows rows;
	bool has_hitm;
	bool is_estimate; /* a sample need not be at the access that caused it */
	u64 nr_reports, nr_samples;
};

/* inputs.c: chooses the method, and opens its events or finds them in the recording. */
int inputs_open(struct mp_node *node, enum method wanted);

/* report.c */

int report_sample(struct mp_node *node, const struct hit *hit);

/* Emits the rows, and prints those that are taken. */
int report_rows(struct mp_node *node, u64 start_ns, u64 end_ns);

double share_of(const struct llc *llc, u64 weight);

/* display.c */

/* What the shares are of, and how they were got. */
void display_put_title(struct buf *out, const struct llc *llc);

/* What became of the samples. */
void display_put_census(struct buf *out, const struct llc *llc, const char *separator);

/* Says so, and returns true, if the samples cannot show that there is no sharing. */
bool display_put_doubt(struct buf *out, const struct llc *llc, const char *before);

/* A "~" marks an estimate. */
void display_put_share(struct buf *out, const struct llc *llc, u64 weight);

/* @rest more were left out. */
int display_rows(struct mp_node *node, const row_vec *shown, size_t rest, u64 start_ns, u64 end_ns);

/* annotate.c */

/* Appends the source around each row of the view by line. */
int annotate_put_rows(struct buf *out, struct mp_node *node, const row_vec *rows);

/* Appends the text of one line, if its file can be read. */
void annotate_put_line(struct buf *out, struct mp_node *node, const struct place *place);

#endif
