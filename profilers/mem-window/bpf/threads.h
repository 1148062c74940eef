/* SPDX-License-Identifier: GPL-2.0-only */
/* Which threads are followed, and the state that each carries. */
#ifndef MEMPROF_MEM_WINDOW_BPF_THREADS_H
#define MEMPROF_MEM_WINDOW_BPF_THREADS_H

#include "profilers/mem-window/bpf/tasks.h"

struct cached_mapping {
	__u64 mm, generation; /* the address space, and its state at the time */
	__u64 start, end;
	__u32 traits;
};

struct thread {
	bool adopted; /* it descends from a process that had the name */
	bool in_cgroup;
	__u8 error_code;   /* of the trap that is being handled (x86) */
	bool in_call;	   /* a kprobe saw a memory call begin, and no kretprobe has seen its end */
	__u64 cgroups;	   /* the css_set that @in_cgroup was worked out for */
	__u64 faults_seen; /* the kernel's own count, at the last one */
	struct cached_mapping recent; /* where its last fault was */
	__u64 other_comm[2]; /* the latest name of its process that --comm did not choose */
	struct thread_report report;
};

/* memprof's PID namespace, in which all ids are given. */
__u64 pid_namespace;
__u32 pid_level;

__u64 lost_threads;

/*
 * By the address of the task. Task storage would need no size, but an fexit program that is
 * preempted while it uses task storage makes that fail for every other program on its CPU.
 */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__type(key, __u64);
	__type(value, struct thread);
} threads SEC(".maps");

/* For a main thread: its process's program break. By the end of a brk() the old one is gone. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__type(key, __u64);
	__type(value, __u64);
} breaks SEC(".maps");

/* A copy, since the verifier forgets the type of a pointer that a helper has read as a key. */
#define TASK_KEY(task) (&(__u64){ (__u64)(task) })

static __always_inline void *task_entry(void *map, struct task_struct *task)
{
	return bpf_map_lookup_elem(map, TASK_KEY(task));
}

/* Sets, which user space sizes and fills. */
struct id_set {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 1);
	__type(key, __u64);
	__type(value, __u8);
} named_tasks SEC(".maps"), named_cgroups SEC(".maps");

/* 0 for a task that is not visible in memprof's namespace. */
static __u32 visible_id(struct task_struct *task)
{
	struct pid *pid = BPF_CORE_READ(task, thread_pid);
	struct upid *upid = upid_at(pid, pid_level);

	if (BPF_CORE_READ(pid, level) < pid_level ||
	    (__u64)BPF_CORE_READ(upid, ns) != pid_namespace)
		return 0;
	return BPF_CORE_READ(upid, nr);
}

/* The names are tested only after a rename, since that takes longer than the rest of a fault. */
static __always_inline bool has_the_name(struct task_struct *task, struct thread *thread)
{
	struct task_struct *leader = FIELD(task, group_leader);
	__u64 comm[2] = {}, *chosen = thread->report.chosen_comm, *other = thread->other_comm;

	bpf_core_read_str(comm, sizeof(comm), &leader->comm);
	/* Zeros are a thread whose name has not been tested, so an empty name is tested each time.
	 */
	if (comm[0] && comm[0] == chosen[0] && comm[1] == chosen[1])
		return true;
	if (comm[0] && comm[0] == other[0] && comm[1] == other[1])
		return false;
	if (!name_set_has(&config.names, (const char *)comm, sizeof(comm))) {
		other[0] = comm[0];
		other[1] = comm[1];
		return false;
	}
	chosen[0] = comm[0];
	chosen[1] = comm[1];
	return true;
}

static bool is_in_named_cgroup(struct task_struct *task)
{
	__u64 controller = bpf_core_enum_value(enum cgroup_subsys_id, perf_event_cgrp_id);

	return is_within_cgroups(cgroup_of(task, controller), &named_cgroups);
}

/* A name or a cgroup can change at any time, so with those targets every thread is followed. */
static __always_inline bool is_in_scope(struct task_struct *task, struct thread *thread)
{
	if (config.by_comm && !thread->adopted && !has_the_name(task, thread))
		return false;
	if (config.by_cgroup && thread->cgroups != (__u64)FIELD(task, cgroups)) {
		thread->cgroups = (__u64)FIELD(task, cgroups);
		thread->in_cgroup = is_in_named_cgroup(task);
	}
	return !config.by_cgroup || thread->in_cgroup;
}

static __always_inline bool is_on_measured_cpu(void)
{
	__u32 cpu = config.by_cpu ? bpf_get_smp_processor_id() : 0;

	return !config.by_cpu || config.cpus[cpu / 64 % (sizeof(config.cpus) / 8)] >> cpu % 64 & 1;
}

static __always_inline struct thread *followed_thread(struct task_struct *task)
{
	struct thread *thread = task_entry(&threads, task);

	return thread && !thread->report.thread_exited ? thread : NULL;
}

/* Whether what it does on this CPU now is to be counted. */
static __always_inline bool is_counted(struct task_struct *task, struct thread *thread)
{
	return !thread->report.dormant && is_on_measured_cpu() && is_in_scope(task, thread);
}

static __always_inline struct thread *counted_thread(struct task_struct *task)
{
	struct thread *thread = followed_thread(task);

	return thread && is_counted(task, thread) ? thread : NULL;
}

static __always_inline void remember_break(struct task_struct *task)
{
	struct task_struct *leader = FIELD(task, group_leader);
	struct mm_struct *mm = FIELD(task, mm);
	__u64 now = FIELD(mm, brk), *saved = task_entry(&breaks, leader);

	if (saved)
		*saved = now;
	else if (bpf_map_update_elem(&breaks, TASK_KEY(leader), &now, BPF_ANY))
		COUNT_ONE(lost_threads);
}

static __always_inline struct fault_totals fault_totals(struct task_struct *task)
{
	return (struct fault_totals){ FIELD(task, min_flt), FIELD(task, maj_flt) };
}

static __always_inline struct thread *follow(struct task_struct *task, bool with_break)
{
	static struct thread blank;
	struct thread *thread;

	/* Removing an entry can fail, and this task may have the address of an earlier one. */
	thread = task_entry(&threads, task);
	if (thread && thread->report.thread_exited)
		bpf_map_delete_elem(&threads, TASK_KEY(task));
	bpf_map_update_elem(&threads, TASK_KEY(task), &blank, BPF_NOEXIST);
	thread = task_entry(&threads, task);
	if (!thread) {
		COUNT_ONE(lost_threads);
		return NULL;
	}
	/* Thread ids have at most 22 bits. */
	if (!thread->report.serial)
		thread->report.serial = bpf_ktime_get_ns() << 22 | FIELD(task, pid);
	if (config.calls && with_break)
		remember_break(task);
	return thread;
}

/* Cheap enough for each fault. Older kernels drop the address space before they report an exit. */
static __always_inline void note_memory(struct task_struct *task, struct thread_report *report)
{
	struct mm_struct *mm = FIELD(task, mm);
	__u64 *pages = report->pages, resident, peak;
	struct mm_struct___percpu *percpu = (void *)mm;
	__s64 counts[NR_MEMORY_KINDS];

	if (!mm)
		return;
	/* To look for a type that is absent, libbpf would search the modules, which needs root. */
	if (!bpf_core_field_exists(percpu->rss_stat[0].count)) {
		/* Those kernels' verifiers cannot follow a pointer into this array. */
		bpf_core_read(counts, sizeof(counts), &((struct mm_struct___atomic *)mm)->rss_stat);
	} else {
		/* CO-RE needs constant indices. */
		counts[MEMORY_FILE] = FIELD(percpu, rss_stat[MEMORY_FILE].count);
		counts[MEMORY_ANON] = FIELD(percpu, rss_stat[MEMORY_ANON].count);
		counts[MEMORY_SWAP] = FIELD(percpu, rss_stat[MEMORY_SWAP].count);
		counts[MEMORY_SHMEM] = FIELD(percpu, rss_stat[MEMORY_SHMEM].count);
	}
	/* This is all the memory of a program that has taken fewer than 64 faults. */
	if (bpf_core_field_exists(task->rss_stat)) {
		int own[NR_MEMORY_KINDS];

		bpf_core_read(own, sizeof(own), &task->rss_stat.count);
		for (int kind = 0; kind < NR_MEMORY_KINDS; kind++)
			counts[kind] += own[kind];
	}
	/* Each CPU or thread keeps back a part of a count, so the rest can be negative. */
	for (int kind = 0; kind < NR_MEMORY_KINDS; kind++)
		pages[kind] = counts[kind] > 0 ? counts[kind] : 0;
	resident = pages[MEMORY_FILE] + pages[MEMORY_ANON] + pages[MEMORY_SHMEM];
	peak = FIELD(mm, hiwater_rss);
	report->peak_pages = peak > resident ? peak : resident;
	report->pages_seen_jiffies = bpf_jiffies64();
}

/* Brings the ids, the names and the scope up to date. */
static __always_inline void describe(struct task_struct *task, struct thread *thread)
{
	struct task_struct *leader = FIELD(task, group_leader);
	struct thread_report *report = &thread->report;

	report->in_scope = is_in_scope(task, thread);
	report->totals = fault_totals(task);
	report->tid = visible_id(task);
	report->pid = visible_id(leader);
	bpf_core_read_str(report->comm, sizeof(report->comm), &task->comm);
	bpf_core_read_str(report->process_comm, sizeof(report->process_comm), &leader->comm);
}

static __always_inline __u32 report_size(void)
{
	return config.hardware ? sizeof(struct thread_report) :
				 offsetof(struct thread_report, hardware);
}

#endif
