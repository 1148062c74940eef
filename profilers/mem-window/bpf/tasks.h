/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Reading a task. Linux 5.15 has helpers that let a program follow its pointers. Without them the
 * current task is only an address, and each field must be copied.
 */
#ifndef MEMPROF_MEM_WINDOW_BPF_TASKS_H
#define MEMPROF_MEM_WINDOW_BPF_TASKS_H

#include <stdbool.h>
#include <stddef.h>

#include <linux/bpf.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

#include "core/lib/bpf/kernel_structs.h"
#include "profilers/mem-window/bpf/shared.h"

const volatile struct count_config config;

/* A field of a task, or of a structure that the task points to. */
#define FIELD(object, name) (config.task_helpers ? (object)->name : BPF_CORE_READ(object, name))

/* The result is not fetched, which would take an instruction of Linux 5.12. */
#define COUNT_ONE(counter) ((void)__atomic_fetch_add(&(counter), 1, __ATOMIC_RELAXED))

static __always_inline struct task_struct *current_task(void)
{
	return config.task_helpers ? bpf_get_current_task_btf() : (void *)bpf_get_current_task();
}

/* The registers that the task had in user space. They are at the top of its kernel stack. */
static __always_inline struct pt_regs___kernel *user_registers(struct task_struct *task)
{
	__u64 stack_size = 16384;

	if (config.task_helpers)
		return (void *)bpf_task_pt_regs(task);
	if (bpf_core_field_exists(task->stack_vm_area))
		stack_size = (__u64)BPF_CORE_READ(task, stack_vm_area, nr_pages) * config.page_size;
	return BPF_CORE_READ(task, stack) + stack_size -
	       bpf_core_type_size(struct pt_regs___kernel);
}

#endif
