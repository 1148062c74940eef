/* SPDX-License-Identifier: GPL-2.0-only */
/* One CPU's perf ring. A dummy event on memprof's own thread owns it, so it outlives the target. */
#ifndef MEMPROF_CORE_CAPTURE_RING_H
#define MEMPROF_CORE_CAPTURE_RING_H

#include <linux/perf_event.h>

#include "core/lib/base/util.h"

enum {
	/* A long drain gives room back as it goes, or the ring would overflow meanwhile. */
	RELEASES_PER_RING = 64
};

struct ring {
	int fd, cpu;
	bool backward; /* the kernel overwrites the oldest records */
	bool has_samples, has_task_events;
	struct perf_event_mmap_page *control;
	const char *data;
	size_t size, wakeup_bytes;
	struct reserve *reserve; /* if it has one, it is read through that */
	u64 dumped_head;	 /* of a backward ring: where the previous dump began */

	struct source *shared_source; /* its one source of shared samples, or NULL */
	bool has_only_shared_source;
	u64 shared_sample_ns; /* the time of that source's latest sample */
};

/* The record is whole and aligned, and valid during the call. */
typedef int ring_visit_fn(void *context, const struct perf_event_header *record);

/* These fail with no message; -EPERM means that too much memory would be locked. */
int ring_open(struct ring *ring, size_t pages, unsigned int watermark_percent); /* set @cpu first */
int ring_map(struct ring *ring); /* for another event's ring: set @fd and @size first */
void ring_close(struct ring *ring);

/* The position up to which the kernel has written. */
static inline u64 ring_head(const struct ring *ring)
{
	return __atomic_load_n(&ring->control->data_head, __ATOMIC_ACQUIRE);
}

/* The position up to which it may overwrite. */
static inline u64 ring_tail(const struct ring *ring)
{
	return __atomic_load_n(&ring->control->data_tail, __ATOMIC_ACQUIRE);
}

void ring_copy(const struct ring *ring, u64 position, void *copy, size_t size);

/* Fails unless @header begins a record that lies within the @available bytes. */
int ring_check(const struct ring *ring, const struct perf_event_header *header, u64 available);

/* Visits the records of a forward ring, oldest first, and frees their room. */
int ring_drain(struct ring *ring, ring_visit_fn *visit, void *context);

/*
 * Visits what a backward ring has gained since the previous dump and still has, oldest first. The
 * ring must be paused, and its writers must have had time to finish.
 */
int ring_dump(struct ring *ring, ring_visit_fn *visit, void *context);

#endif
