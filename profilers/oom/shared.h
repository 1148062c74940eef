/* SPDX-License-Identifier: GPL-2.0-only */
/* What the BPF programs of oom tell. */
#ifndef MEMPROF_PROFILERS_OOM_SHARED_H
#define MEMPROF_PROFILERS_OOM_SHARED_H

#include <linux/types.h>

#define NR_CGROUP_NAMES 12
#define CGROUP_NAME_SIZE 256
#define NR_VERDICTS 1024

/* In the order of the kernel's counters. */
enum victim_memory {
	VICTIM_FILE,
	VICTIM_ANON,
	VICTIM_SWAP,
	VICTIM_SHMEM,
	NR_VICTIM_MEMORIES,
};

/* The record of a kill. It is sent by the thread that hit the limit. */
struct oom_victim {
	__u32 pid;		   /* in memprof's PID namespace, or 0 */
	__u32 is_in_chosen_cgroup; /* as far as the kernel has been told of the target's cgroups */
	__u32 is_at_cgroup_limit, limit_has_swap;
	__u32 nr_names, limit_name; /* the index of the name of the cgroup that has the limit */
	char comm[16];
	__u64 limit_id, limit_pages, charged_pages;
	__s64 pages[NR_VICTIM_MEMORIES];
	char names[NR_CGROUP_NAMES][CGROUP_NAME_SIZE]; /* its cgroup, and then each parent */
};

/* For the tracer, which must decide at once whether to hold a process that has begun to exit. */
enum oom_verdict {
	VERDICT_NONE,
	VERDICT_PENDING, /* the kernel has sent it SIGKILL, which it does for other reasons too */
	VERDICT_CGROUP_LIMIT,
	VERDICT_MACHINE,
};

/* The entry of a process in an array of NR_VERDICTS, at the index pid % NR_VERDICTS. */
#define VERDICT_ENTRY(pid, verdict) ((__u32)(pid) << 2 | (verdict))

static inline enum oom_verdict verdict_of(const volatile __u32 *verdicts, __u32 pid)
{
	__u32 entry = verdicts[pid % NR_VERDICTS];

	return entry >> 2 == pid ? entry & 3 : VERDICT_NONE;
}

#endif
