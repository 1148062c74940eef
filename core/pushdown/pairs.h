/* SPDX-License-Identifier: GPL-2.0-only */
/* What the code of pairing and memprof's side of it share. */
#ifndef MEMPROF_CORE_PUSHDOWN_PAIRS_H
#define MEMPROF_CORE_PUSHDOWN_PAIRS_H

#include "core/lib/stats/histogram.h"
#include "core/pushdown/tap.h"

/*
 * A start event in the BPF map. Only its time is stored, unless slow pairs are wanted. In the
 * message for a slow pair, the job's part is two of these structures: the start event, and then the
 * end event without its payload.
 */
struct pair_start {
	u64 time_ns;
	u64 tap; /* its index in the run */
	u64 pid_tgid, cpu, size;
	char comm[MP_COMM_SIZE];
	char payload[];
};

struct pair_counts {
	u64 unmatched_starts, nr_started;
	u64 unmatched_ends, nr_ended;
};

/* The table of a first step has no latencies. */
struct pair_table {
	struct pair_counts counts;
	struct histogram latencies[2];
};

/* One for all CPUs. */
struct pair_control {
	u64 is_handed_over; /* every event is sent as a record from now on */
	u64 doubt_until_ns;
};

/* From one step to the next. */
struct pair_hop {
	int starts_fd;
	s64 nr_waiting;
	struct pair_table sum; /* of the interval that is being collected */
};

struct pairing {
	struct mp_pairing offer; /* without its inputs */
	struct mp_node *node;	 /* once the maps are open */
	struct shared_array control;
	size_t payload_room; /* in a start */
	size_t capacity;     /* of each map */
	bool is_taken_over;
	size_t nr_hops;
	struct pair_hop hops[];
};

static inline size_t pair_start_size(const struct pairing *pairing)
{
	return pairing->offer.slow ? sizeof(struct pair_start) + pairing->payload_room :
				     sizeof(u64);
}

/* pairs_code.c: the put() of the job. */
const char *pairs_put(struct tap *tap, struct mp_bpf_code *code);

#endif
