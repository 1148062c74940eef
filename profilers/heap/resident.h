/* SPDX-License-Identifier: GPL-2.0-only */
/* The resident set of a process over time: samples of its parts, and the kernel's own peak. */
#ifndef MEMPROF_PROFILERS_HEAP_RESIDENT_H
#define MEMPROF_PROFILERS_HEAP_RESIDENT_H

#include "core/lib/heap_file/heap_file.h"

struct heap_process;

/* What /proc counts. */
struct resident_counters {
	u64 time_ns; /* 0 if they could not be read */
	u64 total, peak, shmem, anonymous;
	u64 faults;
};

struct resident_sample {
	u64 time_ns; /* 0 if there is none */
	u64 total;
	u64 parts[NR_HEAP_RSS_PARTS];
	u64 managed_bytes; /* or MP_MISSING */
};

/* All zeros means that the process was never measured. */
struct resident {
	/* What the next report shows: the peak of the run, or the RSS at the end of an interval. */
	struct resident_sample largest;
	struct heap_peak peak;
	bool is_of_interval;

	u64 highest_bytes;     /* since profiling began */
	u64 kernel_peak_bytes; /* VmHWM, which may date from before that */

	/* What the growth counts from: the anonymous RSS, and the managed heap's part of it. */
	u64 first_anonymous, first_managed;
	bool has_first; /* an attached process gets those from its first measurement */
};

/* The earlier peak of a process that @was_running does not count. */
void resident_begin(struct heap_process *process, bool was_running);

/*
 * These do nothing if no report needs them, or the process has gone. resident_poll() is cheap, and
 * only follows the peak. resident_measure() also reads the heap profile of a Go program.
 */
void resident_poll(struct heap_process *process);
int resident_measure(struct heap_process *process);

/* Adds a sample that was measured or loaded. */
void resident_add_sample(struct heap_process *process, const u64 parts[NR_HEAP_RSS_PARTS]);

/* Call this before the last report, once process->end is set. */
int resident_finish(struct heap_process *process);

#endif
