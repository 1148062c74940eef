// SPDX-License-Identifier: GPL-2.0-only
#include <math.h>

#include "profilers/mem-window/row.h"

#define ROW_FIELD(name_, member, type_, help_)                                            \
	{                                                                                 \
		.name = (name_), .help = (help_), .offset = offsetof(struct row, member), \
		.size = sizeof(((struct row *)0)->member), .type = (type_),               \
		.flags = MP_FIELD_OPTIONAL                                                \
	}
#define METRIC(name, member, help) ROW_FIELD(name, member, MP_UNSIGNED, help)
#define COVERAGE(name, index)                                   \
	ROW_FIELD(name "_coverage", coverage[index], MP_DOUBLE, \
		  "The share of the time that " name " was counted")

static const struct mp_field row_fields[] = {
	MP_FIELD(struct row, window_id, MP_UNSIGNED, 0, "The window's number, from 0"),
	MP_FIELD(struct row, start_ns, MP_UNSIGNED, 0, "Its start, on CLOCK_MONOTONIC"),
	MP_FIELD(struct row, end_ns, MP_UNSIGNED, 0, "Its end"),
	METRIC("llc_loads", hardware[LLC_LOADS], "Loads that reached the last-level cache"),
	METRIC("llc_load_misses", hardware[LLC_LOAD_MISSES], "Loads that missed it"),
	METRIC("llc_stores", hardware[LLC_STORES], "Stores that reached it"),
	METRIC("llc_store_misses", hardware[LLC_STORE_MISSES], "Stores that missed it"),
	METRIC("dtlb_loads", hardware[DTLB_LOADS], "Loads through the data TLB"),
	METRIC("dtlb_load_misses", hardware[DTLB_LOAD_MISSES], "Loads that missed it"),
	METRIC("dtlb_stores", hardware[DTLB_STORES], "Stores through it"),
	METRIC("dtlb_store_misses", hardware[DTLB_STORE_MISSES], "Stores that missed it"),
	METRIC("dtlb_misses", dtlb_misses, "Loads and stores that missed it"),
	METRIC("itlb_loads", hardware[ITLB_LOADS], "Fetches through the instruction TLB"),
	METRIC("itlb_load_misses", hardware[ITLB_LOAD_MISSES], "Fetches that missed it"),
	METRIC("minor_faults", counts[MINOR_FAULTS], "Page faults that needed no I/O"),
	METRIC("major_faults", counts[MAJOR_FAULTS], "Page faults that had to wait"),
	METRIC("anon_faults", counts[ANON_FAULTS], "Faults in anonymous mappings"),
	METRIC("file_faults", counts[FILE_FAULTS], "Faults in mappings of files"),
	METRIC("shared_faults", counts[SHARED_FAULTS], "Faults in shared mappings"),
	METRIC("private_faults", counts[PRIVATE_FAULTS], "Faults in private mappings"),
	METRIC("unclassified_faults", counts[UNCLASSIFIED_FAULTS],
	       "Faults whose mapping could not be looked up"),
	METRIC("write_faults", counts[WRITE_FAULTS], "Faults on a write"),
	METRIC("instruction_faults", counts[INSTRUCTION_FAULTS],
	       "Faults on fetching an instruction"),
	METRIC("mmap_calls", counts[MMAP_CALLS], "Successful calls of mmap"),
	METRIC("munmap_calls", counts[MUNMAP_CALLS], "Successful calls of munmap"),
	METRIC("mprotect_calls", counts[MPROTECT_CALLS],
	       "Successful calls of mprotect and pkey_mprotect"),
	METRIC("brk_calls", counts[BRK_CALLS], "Successful calls of brk"),
	METRIC("mremap_calls", counts[MREMAP_CALLS], "Successful calls of mremap"),
	METRIC("madvise_calls", counts[MADVISE_CALLS], "Successful calls of madvise"),
	METRIC("mmap_bytes", counts[MMAP_BYTES], "The lengths given to mmap"),
	METRIC("munmap_bytes", counts[MUNMAP_BYTES], "The lengths given to munmap"),
	METRIC("mprotect_bytes", counts[MPROTECT_BYTES], "The lengths given to mprotect"),
	METRIC("brk_growth_bytes", counts[BRK_GROWTH_BYTES], "How far brk raised the break"),
	METRIC("brk_shrink_bytes", counts[BRK_SHRINK_BYTES], "How far brk lowered it"),
	METRIC("mremap_bytes", counts[MREMAP_BYTES], "The new lengths given to mremap"),
	METRIC("madvise_bytes", counts[MADVISE_BYTES], "The lengths given to madvise"),
	METRIC("lbr_samples", counts[LBR_SAMPLES], "Samples of the branch stack, with --lbr"),
	METRIC("lbr_entries", counts[LBR_ENTRIES], "The branches in them"),
	METRIC("samples", counts[SAMPLES],
	       "Faults, calls and PMU samples that were seen one by one"),
	METRIC("cycles", hardware[CYCLES], "CPU cycles"),
	METRIC("instructions", hardware[INSTRUCTIONS], "Instructions retired"),
	METRIC("rss_bytes", memory.resident, "The process's resident memory at the window's end"),
	METRIC("rss_anon_bytes", memory.kinds[MEMORY_ANON], "Its anonymous part"),
	METRIC("rss_file_bytes", memory.kinds[MEMORY_FILE], "Its part in files"),
	METRIC("rss_shmem_bytes", memory.kinds[MEMORY_SHMEM], "Its part in shared memory"),
	METRIC("swap_bytes", memory.kinds[MEMORY_SWAP], "Anonymous memory that is swapped out"),
	METRIC("rss_peak_bytes", memory.peak, "The most that has been resident since the exec"),
	METRIC("wss_bytes", memory.working_set,
	       "Resident memory that was used in the window, with --wss"),
	{ "rss_approximate", "The process is gone, and the memory is as of its exit",
	  offsetof(struct row, memory.approximate), sizeof(bool), MP_BOOL },
	MP_FIELD(struct row, exited, MP_BOOL, 0, "It exited in this window"),
	COVERAGE("llc_loads", LLC_LOADS),
	COVERAGE("llc_load_misses", LLC_LOAD_MISSES),
	COVERAGE("llc_stores", LLC_STORES),
	COVERAGE("llc_store_misses", LLC_STORE_MISSES),
	COVERAGE("dtlb_loads", DTLB_LOADS),
	COVERAGE("dtlb_load_misses", DTLB_LOAD_MISSES),
	COVERAGE("dtlb_stores", DTLB_STORES),
	COVERAGE("dtlb_store_misses", DTLB_STORE_MISSES),
	COVERAGE("itlb_loads", ITLB_LOADS),
	COVERAGE("itlb_load_misses", ITLB_LOAD_MISSES),
	COVERAGE("cycles", CYCLES),
	COVERAGE("instructions", INSTRUCTIONS),
};

const struct mp_event window_event = { "mem-window", row_fields, ARRAY_SIZE(row_fields) };

const char *row_hardware_name(enum hardware_count count)
{
	const struct mp_field *field = row_fields;

	while (field->offset != offsetof(struct row, hardware) + count * sizeof(u64))
		field++;
	return field->name;
}

struct footprint footprint_unknown(void)
{
	return (struct footprint){ MP_MISSING,
				   { MP_MISSING, MP_MISSING, MP_MISSING, MP_MISSING },
				   MP_MISSING,
				   MP_MISSING };
}

void tally_add(struct tally *sum, const struct tally *part)
{
	for (int i = 0; i < NR_COUNTS; i++)
		sum->counts[i] += part->counts[i];
	for (int i = 0; i < NR_HARDWARE_COUNTS; i++)
		reading_add(&sum->hardware[i], &part->hardware[i]);
	sum->lacks_calls |= part->lacks_calls;
	sum->hidden |= part->hidden;
	sum->has_hardware |= part->has_hardware;
}

bool tally_is_idle(const struct tally *tally)
{
	u64 any = 0;

	array_for_each(count, tally->counts)
		any |= *count;
	array_for_each(reading, tally->hardware)
		any |= reading->enabled_ns;
	return !any;
}

void row_from_entry(struct row *row, const struct entry *entry, const struct measured *measured)
{
	const struct tally *tally = &entry->tally;
	u32 counted = measured->counts & ~(tally->lacks_calls ? CALL_COUNTS : 0) &
		      (tally->hidden ? FAULT_COUNTS : UINT32_MAX);
	const u64 *hardware = row->hardware;

	for (int i = 0; i < NR_COUNTS; i++)
		row->counts[i] = counted >> i & 1 ? tally->counts[i] : MP_MISSING;
	for (int i = 0; i < NR_HARDWARE_COUNTS; i++) {
		bool known = tally->has_hardware && !tally->hidden && (measured->hardware >> i & 1);

		row->hardware[i] = known ? reading_scaled(&tally->hardware[i]) : MP_MISSING;
		row->coverage[i] = known ? reading_coverage(&tally->hardware[i]) : NAN;
	}
	row->dtlb_misses = MP_MISSING;
	if (hardware[DTLB_LOAD_MISSES] != MP_MISSING && hardware[DTLB_STORE_MISSES] != MP_MISSING)
		row->dtlb_misses = hardware[DTLB_LOAD_MISSES] + hardware[DTLB_STORE_MISSES];
	row->memory = entry->memory;
	row->exited = entry->exited;
}

bool row_has_estimates(const struct row *row)
{
	bool scaled = false;

	array_for_each(coverage, row->coverage)
		scaled |= *coverage < 1;
	return scaled || row->memory.approximate;
}

u64 tally_faults_and_calls(const struct tally *tally)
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
	const struct entry *left = *(struct entry *const *)a, *right = *(struct entry *const *)b;
	int order = figures_compare(reading_scaled(&right->tally.hardware[CYCLES]),
				    reading_scaled(&left->tally.hardware[CYCLES]));

	if (!order)
		order = COMPARE(tally_faults_and_calls(&right->tally),
				tally_faults_and_calls(&left->tally));
	order = order ?: figures_compare(right->memory.resident, left->memory.resident);
	return order ?: COMPARE(left->pid, right->pid) ?: COMPARE(left->tid, right->tid);
}
