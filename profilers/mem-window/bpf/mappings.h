/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * What kind of mapping an address lies in. bpf_find_vma() costs more than the fault itself in a VM,
 * so each thread keeps its recent answers.
 */
#ifndef MEMPROF_PROFILERS_MEM_WINDOW_BPF_MAPPINGS_H
#define MEMPROF_PROFILERS_MEM_WINDOW_BPF_MAPPINGS_H

#include <linux/errno.h>
#include <linux/mman.h>

#include "profilers/mem-window/bpf/arch.h"

enum {
	GENERATIONS = 1024
};

/* Raised when a mapping of an address space may have gone. Sharing one only costs lookups. */
__u64 generations[GENERATIONS];

static __always_inline __u16 generation_index(struct mm_struct *mm)
{
	__u64 address = 0;

	/* The verifier allows no arithmetic on a pointer, but does on a copy. */
	bpf_probe_read_kernel(&address, sizeof(address), &mm);
	return address * 0x9e3779b97f4a7c15 >> 48;
}

static __always_inline void drop_stale_mappings(struct task_struct *task, struct thread *thread)
{
	struct mm_struct *mm = task->mm;

	if (thread->mm == (__u64)mm &&
	    thread->generation == generations[thread->generation_index % GENERATIONS])
		return;
	thread->mm = (__u64)mm;
	thread->generation_index = generation_index(mm);
	thread->generation = generations[thread->generation_index % GENERATIONS];
	__builtin_memset(thread->mappings, 0, sizeof(thread->mappings));
}

static __always_inline void keep_mapping(struct thread *thread,
					 const struct cached_mapping *mapping)
{
	thread->mappings[thread->next_mapping++ % CACHED_MAPPINGS] = *mapping;
}

static long read_mapping(struct task_struct *task, struct vm_area_struct *vma,
			 struct cached_mapping *found)
{
	struct file *file = vma->vm_file;

	found->start = vma->vm_start;
	found->end = vma->vm_end;
	found->traits = TRAIT_MAPPING_KNOWN | (vma->vm_flags & VM_MAYSHARE ? TRAIT_SHARED : 0);
	/* Shared anonymous memory has a file too, but one that is private to the kernel. */
	if (file && !(file->f_inode->i_flags & S_PRIVATE))
		found->traits |= TRAIT_FILE;
	return 0;
}

static __always_inline __u32 mapping_traits(struct task_struct *task, struct thread *thread,
					    __u64 address)
{
	struct cached_mapping found = {};
	long err;

	drop_stale_mappings(task, thread);
	for (int i = 0; i < CACHED_MAPPINGS; i++) {
		if (address >= thread->mappings[i].start && address < thread->mappings[i].end)
			return thread->mappings[i].traits;
	}
	err = bpf_find_vma(task, address, read_mapping, &found, 0);
	/* A fault outside all mappings succeeds only if the stack grows to it. */
	if (err == -ENOENT)
		return TRAIT_MAPPING_KNOWN;
	/* Another thread is changing the address space. */
	if (err)
		return 0;
	keep_mapping(thread, &found);
	return found.traits;
}

static __always_inline __u32 mmap_traits(__u64 flags)
{
	return TRAIT_MAPPING_KNOWN | (flags & MAP_ANONYMOUS ? 0 : TRAIT_FILE) |
	       (flags & MAP_SHARED ? TRAIT_SHARED : 0);
}

/* A call may have removed mappings between @start and @end. Only its own thread learns where. */
static __always_inline void forget_range(struct task_struct *task, struct thread *thread,
					 __u64 start, __u64 end)
{
	__sync_fetch_and_add(&generations[generation_index(task->mm) % GENERATIONS], 1);
	if (!thread)
		return;
	thread->generation++;
	for (int i = 0; i < CACHED_MAPPINGS; i++) {
		if (thread->mappings[i].start < end && thread->mappings[i].end > start)
			thread->mappings[i].end = 0;
	}
}

/* Any thread of the address space must call this, whether it is followed or not. */
static __always_inline void update_mappings(struct task_struct *task, enum call call,
					    const __u64 arguments[4], __u64 result, bool failed)
{
	struct thread *thread = followed_thread(task);
	bool replaces = call == CALL_MMAP && (arguments[3] & MAP_FIXED);

	if (call == CALL_MUNMAP || replaces)
		forget_range(task, thread, arguments[0], arguments[0] + arguments[1]);
	else if (call == CALL_BRK) /* the heap's old end is within 1 TiB of its new one */
		forget_range(task, thread, result, result + (1ULL << 40));
	else if (call == CALL_MREMAP || call == CALL_REMAP_OTHER)
		forget_range(task, thread, 0, -1ULL);

	if (thread && call == CALL_MMAP && !failed && (arguments[3] & MAP_ANONYMOUS)) {
		drop_stale_mappings(task, thread);
		keep_mapping(thread, &(struct cached_mapping){ result, result + arguments[1],
							       mmap_traits(arguments[3]) });
	}
}

#endif
