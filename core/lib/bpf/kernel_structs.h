/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The kernel's structures, for BPF programs. Only the fields that some program uses are declared.
 * libbpf finds where the running kernel keeps each field.
 */
#ifndef MEMPROF_CORE_LIB_BPF_KERNEL_STRUCTS_H
#define MEMPROF_CORE_LIB_BPF_KERNEL_STRUCTS_H

#include <stdbool.h>

#include <linux/bpf.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

typedef struct {
	int counter;
} atomic_t;

typedef struct {
	__s64 counter;
} atomic64_t;

struct ns_common {
	unsigned int inum;
};

struct pid_namespace {
	struct ns_common ns;
};

struct upid {
	int nr;
	struct pid_namespace *ns;
};

struct pid {
	unsigned int level;
	struct upid numbers[1];
};

struct maple_tree {
	void *ma_root;
};

struct rb_node {
	struct rb_node *rb_right, *rb_left;
};

struct rb_root {
	struct rb_node *rb_node;
};

struct mm_struct {
	unsigned long start_code, end_code, start_stack, brk, hiwater_rss;
	struct maple_tree mm_mt; /* from Linux 6.1 */
	struct rb_root mm_rb;	 /* before that */
	__u64 vmacache_seqnum;	 /* likewise */
	int mm_lock_seq;	 /* from Linux 6.4, and later a seqcount */
};

struct seqcount {
	unsigned int sequence;
};

struct mm_struct___seqcount {
	struct seqcount mm_lock_seq;
};

/* Before Linux 6.2. */
struct mm_rss_stat {
	__s64 count[4];
};

struct task_rss_stat {
	int count[4];
};

struct mm_struct___atomic {
	struct mm_rss_stat rss_stat;
};

struct percpu_counter {
	__s64 count;
};

struct mm_struct___percpu {
	struct percpu_counter rss_stat[4];
};

struct inode {
	unsigned int i_flags;
};

struct file {
	struct inode *f_inode;
};

struct vm_area_struct {
	unsigned long vm_start, vm_end, vm_flags;
	const struct vm_operations_struct *vm_ops;
	struct file *vm_file;
	struct mm_struct *vm_mm;
	struct rb_node vm_rb;
};

struct vm_struct {
	unsigned int nr_pages;
};

struct kernfs_node {
	const char *name;
	__u64 id;
};

struct cgroup {
	struct kernfs_node *kn;
};

struct cgroup_subsys_state {
	struct cgroup *cgroup;
	struct cgroup_subsys_state *parent;
};

struct css_set {
	struct cgroup_subsys_state *subsys[1];
};

struct page_counter {
	atomic64_t usage;
	unsigned long max;
};

struct mem_cgroup {
	struct page_counter memory, memsw;
};

struct signal_struct {
	atomic_t live;
};

struct task_struct {
	unsigned int flags;
	unsigned int in_memstall : 1; /* only in kernels with PSI */
	int on_rq;
	int pid, tgid;
	struct task_struct *real_parent, *group_leader;
	struct pid *thread_pid;
	struct signal_struct *signal;
	struct mm_struct *mm;
	struct css_set *cgroups;
	unsigned long min_flt, maj_flt;
	char comm[16];
	struct task_rss_stat rss_stat; /* before Linux 6.2 */
	void *stack;
	struct vm_struct *stack_vm_area;
};

struct bpf_iter_meta {
	struct seq_file *seq;
};

struct bpf_iter__task {
	struct bpf_iter_meta *meta;
	struct task_struct *task;
};

/* The kernel's own, which differs from the struct pt_regs of its public headers. */
struct pt_regs___kernel {
#ifdef __TARGET_ARCH_x86
	unsigned long di, si, dx, r10, ax, orig_ax, ip, cs, sp;
#else
	__u64 regs[31], pc, pstate, orig_x0;
	__s32 syscallno;
#endif
};

#pragma clang attribute pop

enum cgroup_subsys_id {
	memory_cgrp_id,
	perf_event_cgrp_id,
};

#define PF_EXITING 0x00000004
#define PF_KTHREAD 0x00200000
#define VM_MAYSHARE 0x00000080
#define S_PRIVATE (1 << 9)

#define MAX_CGROUP_DEPTH 32

/* The id that @pid has in the PID namespace at nesting depth @level. */
static __always_inline struct upid *upid_at(struct pid *pid, __u32 level)
{
	return (void *)pid + bpf_core_field_offset(struct pid, numbers) +
	       (__u64)level * bpf_core_type_size(struct upid);
}

/* The task's cgroup for a controller. Get @controller from bpf_core_enum_value(). */
static __always_inline struct cgroup_subsys_state *cgroup_of(struct task_struct *task,
							     __u64 controller)
{
	void *states = (void *)BPF_CORE_READ(task, cgroups) +
		       bpf_core_field_offset(struct css_set, subsys);
	struct cgroup_subsys_state *state = NULL;

	bpf_probe_read_kernel(&state, sizeof(void *), states + controller * sizeof(void *));
	return state;
}

/* Whether the id of the cgroup, or that of one of its ancestors, is a key of @map. */
static __always_inline bool is_within_cgroups(struct cgroup_subsys_state *state, void *map)
{
	for (int depth = 0; state && depth < MAX_CGROUP_DEPTH; depth++) {
		__u64 id = BPF_CORE_READ(state, cgroup, kn, id);

		if (bpf_map_lookup_elem(map, &id))
			return true;
		state = BPF_CORE_READ(state, parent);
	}
	return false;
}

#endif
