/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The heap profiler's state. One of three sources produces its allocation records, which are
 * struct heap_item: the recorder, kernel events, or a recording. heap_consume() takes them all.
 */
#ifndef MEMPROF_PROFILERS_HEAP_HEAP_H
#define MEMPROF_PROFILERS_HEAP_HEAP_H

#include "profilers/heap/report.h"
#include "profilers/heap/wrappers.h"

struct heap {
	/* Options */
	bool wants[NR_REPORTS], events;
	u64 from_ns, to_ns, lifetime_ns, min_age_ns, sample_bytes, top;
	const char *save, *load;
	struct mp_strings allocs, frees;
	struct wrappers wrappers;
	bool full_stacks, free_stacks, holds_new_stacks;
	struct leak_check leaks;
	const char *compare;
	double fail_above;

	struct mp_node *node;
	u64 start_ns;
	u64 dump_ns;		    /* of the latest SIGUSR1 */
	struct heap_source *source; /* shared by the instances of a run; or NULL */
	int source_fd;
	struct heap_probes *probes;	    /* or NULL */
	const struct mp_stack *free_stack;  /* while --events emits a free that shows its stack */
	bool is_thread_held;		    /* while --hold-new-stacks emits an allocation */
	struct heap_comparison *comparison; /* while --compare reads the recordings */

	struct map processes; /* that have not ended, by number */
	struct map forks;     /* lineage.c's, by id */
	u32 nr_processes;
	u64 nr_allocating; /* the ended processes that allocated a block */
	u64 nr_unreported_failures;
	u64 program_peak_before_exec; /* the largest RSS of PROGRAM before its latest exec */
	bool has_noted_stripped;
	bool reports_failures; /* if there are any, although --failures was not given */
	bool logs_blocks;      /* for --save or --events */
	u64 nr_ticks, rss_due_ns, flush_due_ns;

	struct heap_writer *writer; /* or NULL */
	u32 nr_saved_stacks;
	int save_err; /* why the writer was closed early */

	/* The text of the largest processes, in order. It waits for the end of PROGRAM's output. */
	VEC(struct ranked_report) reports;
	u64 nr_omitted_reports;
};

static inline bool heap_wants_reports(const struct heap *heap)
{
	return memchr(heap->wants, true, sizeof(heap->wants));
}

static inline bool heap_reports_or_saves(const struct heap *heap)
{
	return heap->save || heap_wants_reports(heap);
}

/*
 * rss.c: reads /proc through the thread @tid, whose RssShmem is @shmem_bytes. It also sets
 * scanned_bytes of each site of mappings. The growths in @usage count from 0. False on failure.
 */
bool rss_explain(const struct heap_process *process, int tid, u64 shmem_bytes,
		 u64 parts[NR_HEAP_RSS_PARTS], struct heap_usage *usage);

/* save.c: writes the item with the process's number and time, and with the stack of any @site. */
int heap_save(struct heap_process *process, struct heap_item *item, struct call_site *site);
/* At the end of a process: writes the stacks again whose JIT has listed its code only since. */
int heap_save_late_names(struct heap_process *process);
int heap_save_flush(struct heap *heap);
/* Returns an error if any write has failed. */
int heap_save_finish(struct heap *heap);

/* events.c. A @block that was allocated before the run has no owner. */
extern const struct mp_event heap_block_event;
int heap_emit_block(struct heap_process *process, const struct heap_item *item,
		    const struct allocation *block);
int heap_emit_block_record(struct mp_node *node, const struct mp_record *record);

/* source.c */
int source_open(struct heap *heap);
/* Once all instances have started, attaches to a running target. */
int source_start(struct heap_source *source);
/* Reads all rings, and ends the processes that have exited. */
int source_poll(struct mp_node *node);
/* Notices what no descriptor reports, such as an exec. */
int source_check(struct heap_source *source);
/* Ends the instance's processes. After the last instance, they continue unprofiled. */
void source_finish(struct heap *heap);
void source_close(struct heap *heap);

/* probes.c */
extern const char *const heap_probe_attributes[];
int heap_probes_open(struct heap *heap);
int heap_probes_record(struct heap_probes *probes, const struct mp_record *record);
void heap_probes_close(struct heap_probes *probes);

/* load.c */
int heap_load(struct heap *heap, const char *path, bool *is_partial);

#endif
