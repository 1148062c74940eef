/* SPDX-License-Identifier: GPL-2.0-only */
/* What the BPF programs of stalls send. */
#ifndef MEMPROF_PROFILERS_STALLS_SHARED_H
#define MEMPROF_PROFILERS_STALLS_SHARED_H

#include <linux/types.h>

#define NR_STALL_CALLERS 14
#define NR_SLEEP_CALLERS 32

enum stall_kind {
	STALL_OTHER,
	STALL_DIRECT_RECLAIM,
	STALL_LIMIT_RECLAIM,
	STALL_HIGH_RECLAIM,
	STALL_HIGH_THROTTLE,
	STALL_COMPACTION,
	STALL_REFAULT,
	STALL_SWAP_IN,
	NR_STALL_KINDS,
};

/* An end may be sent by the thread that ran before the stalled one, so it has no stack. */
struct stall_mark {
	__u32 thread; /* in the initial PID namespace */
	__u32 kind;   /* what a tracepoint has told so far */
	__u64 token;  /* the same in a stall's start and its end */
};

struct stall_start {
	struct stall_mark mark;
	__u64 callers[NR_STALL_CALLERS]; /* in the kernel, from the innermost, and then zeros */
};

/* A stall that had begun before the run. Its end is sent as that of any other stall. */
struct earlier_stall {
	struct stall_mark mark;
	__u32 pid, tid; /* in memprof's PID namespace */
	char comm[16];
	__u64 callers[NR_SLEEP_CALLERS]; /* the kernel stack in which the thread sleeps */
};

#endif
