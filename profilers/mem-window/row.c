// SPDX-License-Identifier: GPL-2.0-only
#include <math.h>

#include "profilers/mem-window/row.h"

/* The member of struct window_row that holds a metric of each source. */
#define MEMBER_HARDWARE(upper, lower) hardware[upper]
#define MEMBER_SUM MEMBER_HARDWARE
#define MEMBER_COUNTED(upper, lower) counts[upper]
#define MEMBER_LEVEL(upper, lower) memory.lower
#define OFFSET(upper, lower, source) offsetof(struct window_row, MEMBER_##source(upper, lower))

#define FLAGS_COUNT MP_FIELD_OPTIONAL
#define FLAGS_BYTES (MP_FIELD_OPTIONAL | MP_FIELD_BYTES)

/* clang-format off */
#define METRIC_FIELD(upper, lower, source, unit, help) \
	{ #lower, help, OFFSET(upper, lower, source), sizeof(u64), MP_UNSIGNED, 0, FLAGS_##unit },

#define COVERAGE_HARDWARE(upper, name) \
	{ name "_coverage", "The share of the time in which " name " was counted", \
	  offsetof(struct window_row, coverage[upper]), sizeof(double), MP_DOUBLE, 0, MP_FIELD_OPTIONAL },
#define COVERAGE_SUM METRIC_SKIP
#define COVERAGE_COUNTED METRIC_SKIP
#define COVERAGE_LEVEL METRIC_SKIP
#define COVERAGE_FIELD(upper, lower, source, ...) COVERAGE_##source(upper, #lower)

static const struct mp_field row_fields[] = {
	MP_FIELD(struct window_row, window_id, MP_UNSIGNED, 0, "The window's number, from 0"),
	MP_FIELD(struct window_row, start_ns, MP_UNSIGNED, 0, "The window's start, on CLOCK_MONOTONIC"),
	MP_FIELD(struct window_row, end_ns, MP_UNSIGNED, 0, "The window's end, on CLOCK_MONOTONIC"),
	WINDOW_METRICS_IN_FILE_ORDER(METRIC_FIELD)
	{ "rss_approximate", "The process has exited, so its resident memory is an estimate that was taken at the exit",
	  offsetof(struct window_row, memory.approximate), sizeof(bool), MP_BOOL },
	MP_FIELD(struct window_row, exited, MP_BOOL, 0, "The process or thread exited in this window"),
	WINDOW_METRICS_IN_FILE_ORDER(COVERAGE_FIELD)
	WINDOW_LATER_METRICS(METRIC_FIELD)
	WINDOW_LATER_METRICS(COVERAGE_FIELD)
	COVERAGE_HARDWARE(DTLB_MISSES, "dtlb_misses")
};
/* clang-format on */

const struct mp_event window_event = { "mem-window", row_fields, ARRAY_SIZE(row_fields) };

const struct mp_field metric_fields[NR_METRICS] = { WINDOW_METRICS(METRIC_FIELD) };

enum metric hardware_metric(enum hardware_count count)
{
	enum metric metric = 0;

	while (metric_fields[metric].offset !=
	       offsetof(struct window_row, hardware) + count * sizeof(u64))
		metric++;
	return metric;
}

size_t metric_hardware_count(enum metric metric)
{
	return (metric_fields[metric].offset - offsetof(struct window_row, hardware)) / sizeof(u64);
}

double row_coverage(const struct window_row *row, enum metric metric)
{
	size_t count = metric_hardware_count(metric);

	return count < NR_HARDWARE_COUNTS ? row->coverage[count] : NAN;
}

bool row_is_estimate(const struct window_row *row, enum metric metric)
{
	if (row_value(row, metric) == MP_MISSING)
		return false;
	if (!metric_is_level(metric))
		return row_coverage(row, metric) < 1;
	return row->memory.approximate && metric != METRIC_WSS_BYTES &&
	       !(metric == METRIC_RSS_PEAK_BYTES && row->memory.peak_is_final);
}

struct footprint footprint_unknown(void)
{
	return (struct footprint){ MP_MISSING, MP_MISSING, MP_MISSING, MP_MISSING,
				   MP_MISSING, MP_MISSING, MP_MISSING };
}

void tally_add(struct window_tally *sum, const struct window_tally *part)
{
	for (int i = 0; i < NR_COUNTS; i++)
		sum->counts[i] += part->counts[i];
	for (int i = 0; i < NR_HARDWARE_COUNTS; i++)
		reading_add(&sum->hardware[i], &part->hardware[i]);
	sum->lacks_calls |= part->lacks_calls;
	sum->hidden |= part->hidden;
	sum->has_hardware |= part->has_hardware;
}

bool tally_is_idle(const struct window_tally *tally)
{
	u64 any = 0;

	array_for_each(count, tally->counts)
		any |= *count;
	array_for_each(reading, tally->hardware)
		any |= reading->enabled_ns;
	return !any;
}

/* Where the CPU counts loads and stores apart, a total is their sum. */
static void add_up_total(struct window_row *row, enum hardware_count total)
{
	int loads = (int)total - TOTAL_TO_LOADS, stores = (int)total - TOTAL_TO_STORES;

	if (isnan(row->coverage[loads]) || isnan(row->coverage[stores]))
		return;
	row->coverage[total] = fmin(row->coverage[loads], row->coverage[stores]);
	if (row->hardware[loads] != MP_MISSING && row->hardware[stores] != MP_MISSING)
		row->hardware[total] = row->hardware[loads] + row->hardware[stores];
}

void row_from_entry(struct window_row *row, const struct window_entry *entry,
		    const struct measured_metrics *measured)
{
	const struct window_tally *tally = &entry->tally;
	u32 counted = measured->counts & ~(tally->lacks_calls ? CALL_COUNTS : 0) &
		      (tally->hidden ? FAULT_COUNTS : UINT32_MAX);

	for (int i = 0; i < NR_COUNTS; i++)
		row->counts[i] = counted >> i & 1 ? tally->counts[i] : MP_MISSING;
	for (int i = 0; i < NR_HARDWARE_COUNTS; i++) {
		bool known = tally->has_hardware && !tally->hidden && (measured->hardware >> i & 1);

		row->hardware[i] = known ? reading_scaled(&tally->hardware[i]) : MP_MISSING;
		row->coverage[i] = known ? reading_coverage(&tally->hardware[i]) : NAN;
		if (TOTAL_COUNTS >> i & 1)
			add_up_total(row, i);
	}
	row->memory = entry->memory;
	row->exited = entry->exited;
}

u64 tally_faults_and_calls(const struct window_tally *tally)
{
	static const enum count occurrences[] = { MINOR_FAULTS,	 MAJOR_FAULTS,	 MMAP_CALLS,
						  MUNMAP_CALLS,	 MPROTECT_CALLS, MREMAP_CALLS,
						  MADVISE_CALLS, BRK_CALLS };
	u64 sum = 0;

	array_for_each(count, occurrences)
		sum += tally->counts[*count];
	return sum;
}

int entries_compare(const void *a, const void *b)
{
	const struct window_entry *left = *(struct window_entry *const *)a,
				  *right = *(struct window_entry *const *)b;
	int order = figures_compare(reading_scaled(&right->tally.hardware[CYCLES]),
				    reading_scaled(&left->tally.hardware[CYCLES]));

	if (!order)
		order = COMPARE(tally_faults_and_calls(&right->tally),
				tally_faults_and_calls(&left->tally));
	order = order ?: figures_compare(right->memory.rss_bytes, left->memory.rss_bytes);
	return order ?: COMPARE(left->pid, right->pid) ?: COMPARE(left->tid, right->tid);
}

struct window_entry *windows_entry(struct windows *windows, int pid, int tid, u64 time_ns)
{
	struct map *entries =
		time_ns <= windows->closing_end_ns ? &windows->closing : &windows->open;
	struct window_entry *entry =
		map_ensure(entries, windows_key(windows, pid, tid), sizeof(*entry));

	if (entry && !entry->tid) {
		entry->pid = pid;
		entry->tid = windows->per_thread ? tid : -1;
		entry->memory = footprint_unknown();
	}
	return entry;
}

void windows_turn(struct windows *windows, u64 end_ns)
{
	windows_retire(windows);
	windows->closing = windows->open;
	windows->closing_end_ns = end_ns;
	windows->open = (struct map){};
}

void windows_retire(struct windows *windows)
{
	map_fini(&windows->closing, free);
	windows->closing_end_ns = 0;
}

void windows_fini(struct windows *windows)
{
	windows_retire(windows);
	map_fini(&windows->open, free);
}
