/* SPDX-License-Identifier: GPL-2.0-only */
/* For BPF programs: the memory cgroup of a task, and whether --cgroups chooses that cgroup. */
#ifndef MEMPROF_CORE_LIB_BPF_KERNEL_MEMCG_H
#define MEMPROF_CORE_LIB_BPF_KERNEL_MEMCG_H

#include "core/lib/bpf/kernel_structs.h"

#define MAX_CHOSEN_CGROUPS 16384

/* The ids of the cgroups of --cgroups. The ids of removed cgroups age out. */
struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, MAX_CHOSEN_CGROUPS);
	__uint(key_size, sizeof(__u64));
	__uint(value_size, sizeof(__u8));
} chosen_cgroups SEC(".maps");

bool has_chosen_cgroups;

/* The result is also the address of the task's struct mem_cgroup. */
static __always_inline struct cgroup_subsys_state *memcg_of(struct task_struct *task)
{
	return cgroup_of(task, bpf_core_enum_value(enum cgroup_subsys_id, memory_cgrp_id));
}

static __always_inline bool is_in_chosen_cgroup(struct task_struct *task)
{
	return !has_chosen_cgroups || is_within_cgroups(memcg_of(task), &chosen_cgroups);
}

#endif
