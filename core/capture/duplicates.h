/* SPDX-License-Identifier: GPL-2.0-only */
/* The two ways in which the kernel reports one occurrence twice. */
#ifndef MEMPROF_CORE_CAPTURE_DUPLICATES_H
#define MEMPROF_CORE_CAPTURE_DUPLICATES_H

#include "core/capture/source.h"
#include "core/target/tasks.h"

/* The last sample of a source that was kept from one ring. */
struct echo {
	u64 epoch; /* of the ring then; 0 once it has been repeated */
	u64 stream_id, time_ns;
	s32 tid;
	u32 size;
	char data[64];
};

/*
 * A wakeup goes to the events of the waker and to those of the woken thread, one right after the
 * other. Returns whether the sample repeats the last one in that way. @epoch is never 0, and
 * changes where the ring shows that other things happened.
 */
bool duplicate_is_echo(struct echo *last, u64 epoch, const struct decoded *sample);

/*
 * A thread that was born during the attach may have an event both by inheritance and of its own.
 * The first binding that is heard from speaks for it. Returns 1 for any other, 0, or -ENOMEM.
 */
int duplicate_is_overlap(struct task *task, struct binding *binding);

#endif
