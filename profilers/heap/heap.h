/* SPDX-License-Identifier: GPL-2.0-only */
/* The heap profiler's state, and its three sources: the interposer, events, and a recording. */
#ifndef MEMPROF_PROFILERS_HEAP_HEAP_H
#define MEMPROF_PROFILERS_HEAP_HEAP_H

#include "core/run/node.h"
#include "profilers/heap/journal.h"
#include "profilers/heap/report.h"

struct heap {
	/* Options */
	bool wants[NR_REPORTS], events;
	u64 from_ns, to_ns, top;
	const char *sample, *lifetime, *save, *load;
	struct mp_strings allocs, frees;

	struct mp_node *node;
	u64 sample_bytes, lifetime_ns, start_ns;
	struct preload *preload;
	struct probes *probes;
	int timer_fd;

	struct map books; /* those that are open, by number */
	u32 nr_books;
	u64 nr_allocating; /* of those that have ended */
	bool has_noted_stripped;
	u64 rss_due_ns, flush_due_ns;
	struct journal journal;
	struct reports reports;
};

/* lifecycle.c */

/* With no command, /proc tells it and the parent. */
int heap_begin_books(struct heap *heap, const struct heap_item *process, struct books **out);
/* Reports on them, and frees them. */
int heap_end_books(struct books *books, u64 time_ns, enum heap_ending ending);
int heap_end_all_books(struct heap *heap, u64 time_ns, enum heap_ending ending);
int heap_count_lost(struct books *books, u64 count);
int heap_note_rss(struct books *books, const u64 parts[NR_HEAP_RSS_PARTS]);
/* Does nothing if nobody wants to know, or the process has gone. */
int heap_measure_rss(struct books *books, u64 time_ns);

/* rss.c: returns 1 if it could. */
int rss_explain(const struct books *books, u64 parts[NR_HEAP_RSS_PARTS]);

/* preload.c */
int preload_open(struct heap *heap);
/* Reads all rings, and closes the books of the processes that have ended. */
int preload_poll(struct preload *preload);
/* Notices if PROGRAM has become one that does not load the interposer. */
void preload_check_program(struct preload *preload);
/* Lets the processes that are left go on alone. */
int preload_finish(struct preload *preload);
void preload_free(struct preload *preload);

/* probes.c */
int heap_probes_open(struct heap *heap);
int heap_probes_start(struct probes *probes);
int heap_probes_record(struct probes *probes, const struct mp_record *record);
void heap_probes_close(struct probes *probes);

/* load.c */
int heap_load(struct heap *heap);

#endif
