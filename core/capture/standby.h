/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Threads that keep rings from overflowing while the loop is held up: by other work, by a slow file
 * or by a hypervisor. Each competes for the CPU of its ring with those who write the ring, and
 * copies only if it is half full.
 */
#ifndef MEMPROF_CORE_CAPTURE_STANDBY_H
#define MEMPROF_CORE_CAPTURE_STANDBY_H

#include "core/capture/reserve.h"

struct standby;

/*
 * Starts a thread for each ring of samples that wakes neither too often nor too late for one, and
 * whose CPU memprof may run on. Such a ring has a reserve from then on. The rings must outlive it.
 */
int standby_new(struct standby **result, struct ring *rings, size_t nr_rings);
void standby_free(struct standby *standby);

/* A thread that takes a ring's wakeup from the loop passes it on here. Poll it edge-triggered. */
int standby_fd(const struct standby *standby);

/* The reserves may hold @bytes in all, and grow until @until_ns. At first they may hold nothing. */
void standby_allow(struct standby *standby, size_t bytes, u64 until_ns);

#endif
