// SPDX-License-Identifier: GPL-2.0-only
/* The kinds of row, the summary and RSS reports, and the ranking of processes. */
#include <signal.h>

#include "profilers/heap/compare.h"
#include "profilers/heap/frees.h"
#include "profilers/heap/heap.h"
#include "profilers/heap/runtime.h"

/* A --top below this limits only the call sites. */
#define MIN_SHOWN_PROCESSES 10

const char *const heap_pool_names[NR_REPORTED_POOLS] = { "heap", "mappings", "go" };

struct summary_row {
	struct site_row allocated;
	u64 peak_bytes, peak_time_ns, live_bytes, live_count, lost;
	const char *command, *ending;
	u64 signal, rss_growth_bytes, rss_explained_bytes, managed_bytes;
};

struct rss_row {
	u64 bytes;
	u64 parts[NR_HEAP_RSS_PARTS];
	bool estimated, is_lower_bound;
	u64 managed_bytes;
};

struct rss_part_row {
	u64 bytes;
	double share;
	const char *name;
	bool estimated;
};

#define ESTIMATED_FIELD(struct_) \
	MP_FIELD(struct_, estimated, MP_BOOL, 0, "Whether the figures are estimates from samples")
#define SITE_FIELDS(bytes_help, count_help)                                        \
	MP_FIELD(struct site_row, bytes, MP_UNSIGNED, MP_FIELD_BYTES, bytes_help), \
		MP_FIELD(struct site_row, count, MP_UNSIGNED, 0, count_help),      \
		POOL_FIELD(struct site_row), ESTIMATED_FIELD(struct site_row)
#define HELD_FIELDS                                                                                \
	MP_FIELD(struct site_row, resident_bytes, MP_UNSIGNED, MP_FIELD_OPTIONAL | MP_FIELD_BYTES, \
		 "For mappings, the bytes that were resident"),                                    \
		MP_FIELD(                                                                          \
			struct site_row, inuse_bytes, MP_UNSIGNED,                                 \
			MP_FIELD_OPTIONAL | MP_FIELD_BYTES,                                        \
			"For Go, the bytes that survived a garbage collection, as in pprof's inuse_space")
#define MANAGED_FIELD                                  \
	MP_FIELD(struct site_row, managed, MP_BOOL, 0, \
		 "Whether the memory is in the garbage-collected heap of Java, Node or Go")
#define MANAGED_BYTES_FIELD(struct_)                                     \
	MP_FIELD(struct_, managed_bytes, MP_UNSIGNED, MP_FIELD_OPTIONAL, \
		 "Resident bytes of the garbage-collected heap of Java, Node or Go")
#define SUMMARY_FIELD(name, flags, help) \
	MP_FIELD(struct summary_row, name, MP_UNSIGNED, flags, help)
#define RSS_PART(name, part, help)                                              \
	{                                                                       \
		name, help, offsetof(struct rss_row, parts[part]), sizeof(u64), \
			.flags = MP_FIELD_OPTIONAL                              \
	}

static const struct mp_field site_fields[] = {
	SITE_FIELDS("The bytes that this report counts for the call site",
		    "The number of blocks or mappings that hold these bytes"),
	HELD_FIELDS,
	MANAGED_FIELD,
};

#define UNREACHABLE_FIELDS                                                                   \
	MP_FIELD(struct site_row, unreachable_bytes, MP_UNSIGNED,                            \
		 MP_FIELD_BYTES | MP_FIELD_OPTIONAL,                                         \
		 "The bytes of the blocks that no pointer led to at the exit"),              \
		MP_FIELD(struct site_row, unreachable_count, MP_UNSIGNED, MP_FIELD_OPTIONAL, \
			 "The number of blocks that no pointer led to at the exit")

static const struct mp_field leak_fields[] = {
	SITE_FIELDS("The bytes that were not freed",
		    "The number of blocks or mappings that hold these bytes"),
	UNREACHABLE_FIELDS,
	MP_FIELD(
		struct site_row, runtime, MP_STRING, MP_FIELD_POINTER | MP_FIELD_OPTIONAL,
		"If a runtime keeps the blocks for itself, so that they are not a leak: what it uses them for"),
	HELD_FIELDS,
	MANAGED_FIELD,
};

static const struct mp_field free_fields[] = {
	SITE_FIELDS("The bytes that this stack freed and that one call site had allocated",
		    "The number of blocks that hold these bytes"),
	MP_FIELD(struct free_row, mean_lifetime_ns, MP_UNSIGNED, MP_FIELD_NANOSECONDS,
		 "The mean time from the allocation of a block to its free"),
	MP_FIELD(struct free_row, alloc_function, MP_STRING, MP_FIELD_POINTER | MP_FIELD_OPTIONAL,
		 "The function that allocated the blocks"),
	MP_FIELD(struct free_row, alloc_file, MP_STRING, MP_FIELD_POINTER | MP_FIELD_OPTIONAL,
		 "The source file that allocated the blocks"),
	MP_FIELD(struct free_row, alloc_line, MP_UNSIGNED, MP_FIELD_OPTIONAL,
		 "The line that allocated the blocks"),
};

static const struct mp_field suppression_fields[] = {
	SITE_FIELDS("The bytes that the suppression left out",
		    "The number of blocks or mappings that hold these bytes"),
	UNREACHABLE_FIELDS,
	MP_FIELD(struct site_row, pattern, MP_STRING, MP_FIELD_POINTER,
		 "The pattern of the suppression, without 'leak:'"),
};

static const struct mp_field summary_fields[] = {
	SITE_FIELDS("The bytes of all allocations", "The number of allocations"),
	SUMMARY_FIELD(peak_bytes, 0, "The most bytes that were live at one time"),
	SUMMARY_FIELD(peak_time_ns, MP_FIELD_OPTIONAL,
		      "The time at which the live bytes reached peak_bytes"),
	SUMMARY_FIELD(live_bytes, 0, "The bytes that have not been freed"),
	SUMMARY_FIELD(live_count, 0, "The number of blocks or mappings that have not been freed"),
	SUMMARY_FIELD(lost, 0, "The number of events that were lost"),
	MP_FIELD(struct summary_row, command, MP_STRING, MP_FIELD_POINTER, "The command line"),
	MP_FIELD(struct summary_row, ending, MP_STRING, MP_FIELD_POINTER,
		 "How the process ended: exit, signal, exec, detach, unknown or none"),
	SUMMARY_FIELD(
		signal, MP_FIELD_OPTIONAL,
		"The number of the signal that ended the process, such as 9 for SIGKILL; missing if no signal did"),
	SUMMARY_FIELD(rss_growth_bytes, MP_FIELD_OPTIONAL,
		      "How much the anonymous RSS has grown since profiling began"),
	SUMMARY_FIELD(
		rss_explained_bytes, MP_FIELD_OPTIONAL,
		"How much of rss_growth_bytes is in the blocks and mappings that the report lists. After an attach or a fork, this is an upper bound"),
	HELD_FIELDS,
	MANAGED_BYTES_FIELD(struct summary_row),
};

static const struct mp_field failure_fields[] = {
	{ "failures", "The number of calls from this stack that failed to get memory",
	  offsetof(struct site_row, count), sizeof(u64) },
	{ "requested_bytes",
	  "The number of bytes that the largest failed call from this stack asked for",
	  offsetof(struct site_row, bytes), sizeof(u64) },
	POOL_FIELD(struct site_row),
};

static const struct mp_field rss_fields[] = {
	MP_FIELD(struct rss_row, bytes, MP_UNSIGNED, MP_FIELD_OPTIONAL, "The resident set size"),
	RSS_PART("live_bytes", HEAP_RSS_LIVE, "Resident bytes of live blocks"),
	RSS_PART(
		"kept_bytes", HEAP_RSS_KEPT,
		"Resident bytes that the allocator keeps outside live blocks: fragments, caches and headers"),
	RSS_PART("anonymous_bytes", HEAP_RSS_ANONYMOUS, "Resident bytes of other anonymous memory"),
	RSS_PART("file_bytes", HEAP_RSS_FILES, "Resident bytes of code and mapped files"),
	RSS_PART("stack_bytes", HEAP_RSS_STACKS, "Resident bytes of stacks"),
	RSS_PART("profiler_bytes", HEAP_RSS_PROFILER,
		 "Resident bytes of memprof's library and ring"),
	RSS_PART("untouched_bytes", HEAP_RSS_UNTOUCHED,
		 "Bytes of live blocks that are not resident"),
	ESTIMATED_FIELD(struct rss_row),
	RSS_PART("shmem_bytes", HEAP_RSS_SHMEM, "Resident bytes of shared memory"),
	MP_FIELD(
		struct rss_row, is_lower_bound, MP_BOOL, 0,
		"Whether the real peak may have been higher, because the process's last moments were not seen"),
	MANAGED_BYTES_FIELD(struct rss_row),
};

#define EVENT(name, fields)                                          \
	{                                                            \
		name, fields, ARRAY_SIZE(fields), .weight = (fields) \
	}

const struct mp_event heap_report_events[NR_REPORTS] = {
	[REPORT_SUMMARY] = EVENT("heap-summary", summary_fields),
	[REPORT_RSS] = EVENT("heap-rss", rss_fields),
	[REPORT_PEAK] = EVENT("heap-peak", site_fields),
	[REPORT_LEAKS] = EVENT("heap-leaks", leak_fields),
	[REPORT_GROWTH] = EVENT("heap-growth", site_fields),
	[REPORT_CHURN] = EVENT("heap-churn", site_fields),
	[REPORT_FREES] = EVENT("heap-frees", free_fields),
	[REPORT_ALLOCATIONS] = EVENT("heap-allocations", site_fields),
	[REPORT_FAILURES] = EVENT("heap-failures", failure_fields),
};

const struct mp_event heap_rss_sample_event = EVENT("heap-rss-sample", rss_fields);
const struct mp_event heap_suppression_event = EVENT("heap-suppression", suppression_fields);

static const struct {
	const char *name, *text;
} endings[] = {
	[HEAP_EXITED] = { "exit", "ended" },
	[HEAP_EXECUTED] = { "exec", "executed another program" },
	[HEAP_DETACHED] = { "detach", "still running" },
	[HEAP_KILLED] = { "signal", "ended by " },
	[HEAP_VANISHED] = { "unknown", "exited or was killed" },
	[ENDING_CUT] = { "unknown", "its recording is cut short" },
	[ENDING_NONE] = { "none", "running" },
};

double heap_seconds(const struct heap_process *process, u64 time_ns)
{
	return (double)(time_ns - MIN(time_ns, process->heap->start_ns)) / NS_PER_SEC;
}

struct site_row heap_site_row(const struct heap_process *process, enum heap_pool pool,
			      struct block_sum sum)
{
	return (struct site_row){ sum.bytes,
				  block_sum_count(sum),
				  heap_pool_names[pool],
				  pool == HEAP_GO || (process->sample_bytes && pool == HEAP_BLOCKS),
				  .managed = pool == HEAP_GO,
				  .resident_bytes = MP_MISSING,
				  .inuse_bytes = MP_MISSING };
}

int heap_add_row(struct mp_node *node, struct mp_report *text, const struct mp_record *record)
{
	return text ? mp_report_row(text, record, NULL) : mp_emit(node, record);
}

static void add_heading(const struct heap_process *process, struct mp_report *text)
{
	const char *signal_name = sigabbrev_np((int)process->end.signal);
	char pid[32] = "", signal[32] = "";

	if (process->pid)
		snprintf(pid, sizeof(pid), " (pid %d)", process->pid);
	if (process->end.how == HEAP_KILLED && signal_name)
		snprintf(signal, sizeof(signal), "SIG%s", signal_name);
	else if (process->end.how == HEAP_KILLED)
		snprintf(signal, sizeof(signal), "signal %u", process->end.signal);
	mp_report_line(text, "%s%s: %s%s at %.3f s", process->command, pid,
		       endings[process->end.how].text, signal,
		       heap_seconds(process, process->time_ns));
	if (process->sample_bytes && heap_pool_is_seen(process, HEAP_BLOCKS))
		mp_report_line(
			text,
			"Figures with ~ are estimates, from one sample in every %s allocated.",
			MP_FORMAT(MP_UNIT_BYTES, process->sample_bytes));
	if (process->lost)
		mp_report_line(text,
			       "%" PRIu64
			       " events were lost, so blocks may be missing, or seem to be live.",
			       process->lost);
	heap_add_coverage(process, text);
}

#define SUMMARY_COLUMN(member, title_, unit_)                                                      \
	MP_COLUMN(struct summary_row, member, .title = (title_), .unit = (unit_), .min_width = 13, \
		  .estimated = MP_ESTIMATED_BY(struct summary_row, allocated.estimated))

static int report_summary(const struct heap_process *process, struct mp_report *text)
{
	static const struct mp_column columns[] = {
		MP_COLUMN(struct summary_row, allocated.pool, .min_width = 10),
		SUMMARY_COLUMN(allocated.count, "ALLOCATIONS", MP_UNIT_COUNT),
		SUMMARY_COLUMN(allocated.bytes, "ALLOCATED", MP_UNIT_BYTES),
		SUMMARY_COLUMN(peak_bytes, "PEAK", MP_UNIT_BYTES),
		SUMMARY_COLUMN(live_bytes, "LIVE", MP_UNIT_BYTES),
		SUMMARY_COLUMN(live_count, "LIVE BLOCKS", MP_UNIT_COUNT),
		MP_COLUMN(struct summary_row, allocated.resident_bytes, .title = "RESIDENT",
			  .unit = MP_UNIT_BYTES, .min_width = 10, .missing = "",
			  .flags = MP_COLUMN_HIDE_EMPTY),
	};
	struct heap_usage usage = footprint_usage(&process->footprint);
	int result = 0;

	mp_report_gap(text);
	mp_report_table(text, &(struct mp_table){ columns, ARRAY_SIZE(columns) });
	for (int i = 0; result >= 0 && i < NR_REPORTED_POOLS; i++) {
		const struct pool_totals *pool = &process->pools[i];
		struct summary_row row = { heap_site_row(process, i, pool->allocated),
					   pool->peak.bytes,
					   pool->peak_ns ?: MP_MISSING,
					   pool->live.bytes,
					   heap_site_row(process, i, pool->live).count,
					   process->lost,
					   process->command,
					   endings[process->end.how].name,
					   process->end.signal ?: MP_MISSING,
					   usage.growth,
					   heap_explained_bytes(process),
					   usage.managed };
		struct mp_record record = heap_record_of(
			process, &heap_report_events[REPORT_SUMMARY], &row, sizeof(row));

		heap_set_footprint(&row.allocated, i, footprint_total(process, i));
		if (heap_pool_is_seen(process, i))
			result = heap_add_row(process->heap->node, text, &record);
	}
	return MIN(result, 0);
}

static void add_rss_parts(const struct heap_process *process, struct mp_report *text)
{
	static const char *const names[] = {
		[HEAP_RSS_LIVE] = "in live blocks",
		[HEAP_RSS_KEPT] = "kept by the allocator",
		[HEAP_RSS_ANONYMOUS] = "in other anonymous memory",
		[HEAP_RSS_SHMEM] = "in shared memory",
		[HEAP_RSS_FILES] = "in files",
		[HEAP_RSS_STACKS] = "in stacks",
		[HEAP_RSS_PROFILER] = "used by this profiler",
		[HEAP_RSS_UNTOUCHED] = "allocated but not resident: never touched, or swapped out",
	};
	static const char *const names_if_missing[NR_HEAP_RSS_PARTS] = {
		[HEAP_RSS_KEPT] =
			"kept by the allocator: counted as other anonymous memory, as are blocks from before the fork or attach",
		[HEAP_RSS_SHMEM] =
			"in shared memory: this recording counts it as files or anonymous",
	};
	static const struct mp_column columns[] = {
		MP_COLUMN(struct rss_part_row, bytes, .unit = MP_UNIT_BYTES, .min_width = 14,
			  .estimated = MP_ESTIMATED_BY(struct rss_part_row, estimated)),
		MP_COLUMN(struct rss_part_row, share, .unit = MP_UNIT_PERCENT, .decimals = 1,
			  .missing = ""),
		MP_COLUMN(struct rss_part_row, name),
	};
	const struct pool_totals *pool = &process->pools[HEAP_BLOCKS];
	const struct resident_sample *rss = &process->resident.largest;

	mp_report_table(text, &(struct mp_table){ columns, ARRAY_SIZE(columns) });
	for (int i = 0; i < NR_HEAP_RSS_PARTS; i++) {
		struct rss_part_row row = { rss->parts[i], NAN, names[i] };

		/* Without the recorder, all that the process allocates counts as anonymous. */
		if (row.bytes == MP_MISSING && !heap_pool_is_seen(process, HEAP_BLOCKS))
			continue;
		row.estimated =
			process->sample_bytes && (i <= HEAP_RSS_KEPT || i == HEAP_RSS_UNTOUCHED);
		if (row.bytes == MP_MISSING)
			row.name = names_if_missing[i] ?: row.name;
		else if (i != HEAP_RSS_UNTOUCHED)
			row.share = (double)row.bytes / (double)MAX(rss->total, 1);
		mp_report_summary(text, &(struct mp_record){ .data = &row, .size = sizeof(row) },
				  NULL);
	}
	heap_add_managed_part(process, text);
	/* A program that frees all before it exits would seem to have a wasteful allocator. */
	if (rss->time_ns > pool->peak_ns && rss->parts[HEAP_RSS_KEPT] != MP_MISSING &&
	    rss->parts[HEAP_RSS_KEPT] > MAX(rss->total, pool->peak.bytes) / 2)
		mp_report_line(
			text,
			"  That was after most of the heap's peak of %s%s (%.3f s) had been freed.",
			process->sample_bytes ? "~" : "",
			MP_FORMAT(MP_UNIT_BYTES, pool->peak.bytes),
			heap_seconds(process, pool->peak_ns));
}

/* As text, the row is one sentence, with its size between @before and @after. */
static int add_rss_row(const struct heap_process *process, struct mp_report *text,
		       const struct mp_record *record, const char *before, const char *after)
{
	const struct mp_column column = MP_COLUMN(
		struct rss_row, bytes, .unit = MP_UNIT_BYTES, .before = before, .after = after,
		.missing =
			"Resident: n/a, since the process ended too soon, or memprof may not read its memory");
	int result;

	mp_report_gap(text);
	mp_report_table(text, &(struct mp_table){ &column, 1, MP_TABLE_SENTENCES });
	result = heap_add_row(process->heap->node, text, record);
	mp_report_table(text, &(struct mp_table){});
	return result;
}

static int report_rss(const struct heap_process *process, struct mp_report *text)
{
	const struct resident *resident = &process->resident;
	const struct resident_sample *sample = &resident->largest;
	struct rss_row row = { resident->peak.bytes ?: MP_MISSING,
			       .estimated = process->sample_bytes,
			       .is_lower_bound = resident->peak.is_lower_bound,
			       .managed_bytes = MP_MISSING };
	struct mp_record record =
		heap_record_of(process, &heap_report_events[REPORT_RSS], &row, sizeof(row));
	const char *moment = resident->is_of_interval ? "the end of the interval" : "its peak";
	char before[80];
	int result;

	if (!sample->time_ns || !heap_rss_is_near(sample->total, resident->peak.bytes)) {
		array_for_each(part, row.parts)
			*part = MP_MISSING;
		snprintf(before, sizeof(before), "Resident, at %s: %s", moment,
			 row.is_lower_bound ? "at least " : "");
		result = add_rss_row(
			process, text, &record, before,
			resident->is_of_interval ?
				", by the kernel's count. It was changing, so its parts are unknown." :
				", by the kernel's count. The peak fell between samples, so its parts are unknown.");
		if (result < 0 || !sample->time_ns)
			return MIN(result, 0);
		record.event = &heap_rss_sample_event;
		row.is_lower_bound = true;
	}
	row.bytes = sample->total;
	row.managed_bytes = sample->managed_bytes;
	memcpy(row.parts, sample->parts, sizeof(row.parts));
	record.time_ns = sample->time_ns;
	snprintf(before, sizeof(before),
		 "Resident, at %s (%.3f s): ", row.is_lower_bound ? "the largest sample" : moment,
		 heap_seconds(process, sample->time_ns));
	result = add_rss_row(process, text, &record, before, NULL);
	if (result == MP_ROW_TAKEN)
		add_rss_parts(process, text);
	return MIN(result, 0);
}

size_t heap_most_processes(const struct heap *heap)
{
	return MAX(heap->top, MIN_SHOWN_PROCESSES);
}

/* A build has thousands of processes. *@text stays NULL for one that is not among the largest. */
static int rank_process(struct heap *heap, const struct heap_process *process,
			struct mp_report **text)
{
	u64 rank = process->pools[HEAP_BLOCKS].peak.bytes +
		   MAX(process->pools[HEAP_GO].peak.bytes,
		       process->footprint.usage_ns ? process->footprint.most_bytes :
						     process->pools[HEAP_MAPPINGS].peak.bytes);
	size_t at = heap->reports.nr;
	struct ranked_report *reports;

	/* First come processes that may have run out of memory, then those with lost blocks. */
	if (process->nr_failures || process->end.signal == SIGKILL)
		rank |= UINT64_C(1) << 63;
	if (heap->wants[REPORT_LEAKS] && leaks_lost_sum(process).count)
		rank = (rank & UINT64_C(1) << 63) | UINT64_C(1) << 62 |
		       leaks_lost_sum(process).bytes;
	if (!vec_add(&heap->reports))
		return -ENOMEM;
	for (reports = heap->reports.items; at && reports[at - 1].rank < rank; at--)
		reports[at] = reports[at - 1];
	reports[at] = (struct ranked_report){ rank };
	if (heap->reports.nr > heap_most_processes(heap)) {
		mp_report_free(reports[--heap->reports.nr].text);
		heap->nr_omitted_reports++;
	}
	if (at == heap->reports.nr)
		return 0;
	*text = reports[at].text = mp_report_new(heap->node);
	return *text ? 0 : -ENOMEM;
}

static int report_process(const struct heap_process *process)
{
	const char *unseen = heap_process_why_unseen(process);
	struct heap *heap = process->heap;
	struct mp_report *text = NULL;
	int err = 0;

	if (mp_prints_text(heap->node) && heap_wants_reports(heap))
		err = rank_process(heap, process, &text);
	runtime_note_missing_flags(process);
	add_heading(process, text);
	if (unseen) {
		mp_report_line(text, "Its heap is n/a: %s.", unseen);
		mp_report_gap(text);
		return err;
	}
	if (!err && heap->wants[REPORT_SUMMARY])
		err = report_summary(process, text);
	if (!err && heap->wants[REPORT_RSS])
		err = report_rss(process, text);
	for (int report = REPORT_PEAK; report < NR_REPORTS; report++) {
		if (!heap->wants[report] &&
		    !(report == REPORT_FAILURES && heap->reports_failures && process->nr_failures))
			continue;
		if (report == REPORT_FREES) {
			err = err ?: frees_report(process, text);
			continue;
		}
		err = err ?: heap_report_sites(process, report, HEAP_GO, text);
		err = err ?: heap_report_sites(process, report, HEAP_BLOCKS, text);
		err = err ?: heap_report_sites(process, report, HEAP_MAPPINGS, text);
	}
	mp_report_gap(text);
	return err;
}

int heap_report_process(const struct heap_process *process)
{
	const struct heap *heap = process->heap;
	/* Suppressions and the runtimes' pools are known by whole stacks, with their wrappers. */
	int err = heap->wants[REPORT_LEAKS] ? leaks_classify(process) : 0;

	heap_find_young_blocks(process);
	return err   ?:
		       wrappers_report(process,
				       heap->comparison ? compare_add_process : report_process);
}

int heap_print_reports(struct heap *heap)
{
	int err = 0;

	if (heap->nr_omitted_reports)
		mp_report_line(heap->reports.items[heap->reports.nr - 1].text,
			       "and %" PRIu64 " more with smaller peaks; --top shows them",
			       heap->nr_omitted_reports);
	vec_for_each(report, &heap->reports)
		err = err ?: mp_report_print(report->text);
	heap_free_reports(heap);
	return err;
}

void heap_free_reports(struct heap *heap)
{
	vec_for_each(report, &heap->reports)
		mp_report_free(report->text);
	vec_fini(&heap->reports);
	heap->nr_omitted_reports = 0;
}
