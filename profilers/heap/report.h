/* SPDX-License-Identifier: GPL-2.0-only */
/* The reports on a process. */
#ifndef MEMPROF_PROFILERS_HEAP_REPORT_H
#define MEMPROF_PROFILERS_HEAP_REPORT_H

#include <memprof/profiler.h>

#include "profilers/heap/process.h"

enum heap_report {
	REPORT_SUMMARY,
	REPORT_RSS,
	/* By call site */
	REPORT_PEAK,
	REPORT_LEAKS,
	REPORT_GROWTH,
	REPORT_CHURN,
	REPORT_FREES,
	REPORT_ALLOCATIONS,
	REPORT_FAILURES,
	NR_REPORTS,
};

struct ranked_report {
	u64 rank;
	struct mp_report *text;
};

struct site_row {
	u64 bytes, count;
	const char *pool;
	bool estimated, managed;
	u64 unreachable_bytes, unreachable_count;
	const char *runtime, *pattern;
	u64 resident_bytes, inuse_bytes;
	/* Only text shows these. */
	double share;
	const char *size_intro, *verdict;
	char verdict_text[2 * MP_FORMAT_SIZE + 40];
};

/* What the report on leaks knows of a call site, beyond its sum. */
struct site_leaks {
	struct block_sum lost;
	const char *runtime_pool; /* or NULL */
};

#define POOL_FIELD(struct_)                                 \
	MP_FIELD(                                           \
		struct_, pool, MP_STRING, MP_FIELD_POINTER, \
		"\"heap\" for malloc() and the like, \"mappings\" for mmap(), or \"go\" for Go's objects")

extern const char *const heap_pool_names[NR_REPORTED_POOLS];
extern const struct mp_event heap_report_events[NR_REPORTS];
/* The largest sample of a resident set whose peak fell between samples. */
extern const struct mp_event heap_rss_sample_event;
extern const struct mp_event heap_suppression_event;

/* Emits the rows of all wanted reports, and keeps their text for heap_print_reports(). */
int heap_report_process(const struct heap_process *process);
int heap_print_reports(struct heap *heap);
void heap_free_reports(struct heap *heap);
void heap_set_graph_type(const struct heap *heap); /* once the reports are chosen */

/* For report.c and report_sites.c. @text is NULL for a process that text does not show. */
int heap_report_sites(const struct heap_process *process, enum heap_report report,
		      enum heap_pool pool, struct mp_report *text);
int heap_add_row(struct mp_node *node, struct mp_report *text, const struct mp_record *record);
struct site_row heap_site_row(const struct heap_process *process, enum heap_pool pool,
			      struct block_sum sum);
/* What a report counts for a call site. */
struct block_sum heap_site_sum(const struct heap_process *process, const struct call_site *site,
			       enum heap_report report);
/* The flags of a table of call sites. */
u32 heap_table_flags(const struct heap *heap);
/* How many processes the text output shows. */
size_t heap_most_processes(const struct heap *heap);
/* Adds the line that says how many rows the text leaves out, if any. */
void heap_add_omitted_rows(const struct heap *heap, size_t nr_shown, size_t nr_rows,
			   struct mp_report *text);
void heap_note_if_stripped(struct heap *heap, const struct mp_stack *stack);

/* report_footprint.c */

/* The lines at the top that say what the report covers, and how much of the RSS that explains. */
void heap_add_coverage(const struct heap_process *process, struct mp_report *text);
/* How much of the growth of the anonymous RSS the report explains, or MP_MISSING. */
u64 heap_explained_bytes(const struct heap_process *process);
/* The line that divides a sample of the resident set into the managed heap and the rest. */
void heap_add_managed_part(const struct heap_process *process, struct mp_report *text);
/* False if its figures would be zeros that were not measured. */
bool heap_pool_is_seen(const struct heap_process *process, enum heap_pool pool);
/* The reason and the remedy, or NULL. */
const char *heap_why_go_is_unseen(const struct heap_process *process);
const char *heap_managed_name(const struct heap_process *process);

static inline void heap_set_footprint(struct site_row *row, enum heap_pool pool, u64 bytes)
{
	*(pool == HEAP_GO ? &row->inuse_bytes : &row->resident_bytes) = bytes;
}

/* The seconds from the start of the run to @time_ns. */
double heap_seconds(const struct heap_process *process, u64 time_ns);

/* report_leaks.c. The sums leave out what is suppressed. */
/* For --min-age: sums each call site's blocks that are still too young to count. */
void heap_find_young_blocks(const struct heap_process *process);
struct block_sum heap_leaked_sum(const struct call_site *site);
struct site_leaks heap_site_leaks(const struct heap_process *process, const struct call_site *site);
void heap_fill_leak_row(const struct heap_process *process, enum heap_pool pool,
			const struct site_leaks *leaks, struct site_row *row);
void heap_add_leak_totals(const struct heap_process *process, struct block_sum total,
			  struct block_sum lost, struct mp_report *text);
/* Reports what --leaks leaves out: the runtimes' pools, young blocks and suppressed blocks. */
int heap_report_left_out(const struct heap_process *process, enum heap_pool pool, const char *noun,
			 struct mp_report *text);

static inline struct mp_record heap_record_of(const struct heap_process *process,
					      const struct mp_event *event, const void *row,
					      size_t size)
{
	return (struct mp_record){ event, process->time_ns, -1, process->pid, process->pid, size,
				   row,	  process->comm };
}

#endif
