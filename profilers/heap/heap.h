/* SPDX-License-Identifier: GPL-2.0-only */
/* The heap profiler's state, and its three sources: the interposer, events, and a recording. */
#ifndef MEMPROF_PROFILERS_HEAP_HEAP_H
#define MEMPROF_PROFILERS_HEAP_HEAP_H

#include "core/run/node.h"
#include "profilers/heap/journal.h"
#include "profilers/heap/report.h"

/* The kernel's records have all arrived by this time after it wrote them. */
#define HEAP_RECORD_LAG_NS (100 * NS_PER_MS)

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
	u64 nr_unreported_failures;
	u64 program_peak_before_exec; /* the largest RSS of the programs that PROGRAM has been */
	bool has_noted_stripped;
	bool reports_failures; /* where there are any, although --failures was not given */
	u64 nr_ticks, rss_due_ns, flush_due_ns;
	struct journal journal;
	struct reports reports;
};

/* lifecycle.c */

/* With no command, /proc tells it and the parent. */
int heap_begin_books(struct heap *heap, const struct heap_item *process, struct books **out);
/* Reports on them, and frees them. */
int heap_end_books(struct books *books, u64 time_ns, struct heap_end end);
int heap_end_all_books(struct heap *heap, u64 time_ns, enum heap_ending ending);
int heap_count_lost(struct books *books, u64 count);
/* How a process that has exited did so. */
struct heap_end heap_how_it_ended(const struct books *books);
/* Whether /proc still shows the process, and the program, that the books are of. */
bool heap_runs_same_program(const struct books *books);

/* rss.c: reads /proc through the thread @tid, where RssShmem is @shmem_bytes. False if it cannot.
 */
bool rss_explain(const struct books *books, int tid, u64 shmem_bytes, u64 parts[NR_HEAP_RSS_PARTS]);

/* preload.c */
int preload_open(struct heap *heap);
/* Reads all rings, and closes the books of the processes that have ended. */
int preload_poll(struct preload *preload);
/* Notices if PROGRAM has become one that does not load the interposer. */
void preload_check_program(struct preload *preload);
/* Closes all books, whatever fails, and lets the processes that are left go on alone. */
void preload_finish(struct preload *preload);
void preload_free(struct preload *preload);

/* probes.c */
int heap_probes_open(struct heap *heap);
int heap_probes_start(struct probes *probes);
int heap_probes_record(struct probes *probes, const struct mp_record *record);
void heap_probes_close(struct probes *probes);

/* load.c */
int heap_load(struct heap *heap);

#endif
