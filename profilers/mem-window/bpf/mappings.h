/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * What kind of mapping an address lies in. With interrupts off, bpf_find_vma() needs an interrupt
 * to release its lock, which in a VM costs more than the fault. So each thread keeps the answers.
 */
#ifndef MEMPROF_MEM_WINDOW_BPF_MAPPINGS_H
#define MEMPROF_MEM_WINDOW_BPF_MAPPINGS_H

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
	thread->nr_mappings = 0;
	thread->recent.end = 0;
}

static __always_inline bool holds(const struct cached_mapping *mapping, __u64 address)
{
	return address >= mapping->start && address < mapping->end;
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

/* Asks the kernel, and keeps the answer as thread->recent and among the others. */
static __always_inline long look_up(struct task_struct *task, struct thread *thread, __u64 address)
{
	struct cached_mapping found = {};
	long err = bpf_find_vma(task, address, read_mapping, &found, 0);
	__u32 slot;

	if (err)
		return err;
	slot = thread->nr_mappings < CACHED_MAPPINGS ? thread->nr_mappings++ :
						       thread->next_victim++;
	thread->mappings[slot % CACHED_MAPPINGS] = thread->recent = found;
	return 0;
}

static __always_inline __u32 mapping_traits(struct task_struct *task, struct thread *thread,
					    __u64 address)
{
	long err;

	/* The calls of a 32-bit program are not seen, so nothing can be kept for it. */
	if (thread->report.is_32_bit)
		thread->mm = 0;
	drop_stale_mappings(task, thread);
	if (holds(&thread->recent, address))
		return thread->recent.traits;
	for (int i = 0; i < CACHED_MAPPINGS && i < thread->nr_mappings; i++) {
		if (holds(&thread->mappings[i], address)) {
			thread->recent = thread->mappings[i];
			return thread->recent.traits;
		}
	}
	err = look_up(task, thread, address);
	/* A fault outside all mappings succeeds only if the stack grows to it. */
	if (err == -ENOENT)
		return TRAIT_MAPPING_KNOWN;
	/* It fails while another thread is changing the address space. */
	return err ? 0 : thread->recent.traits;
}

static __always_inline __u32 mmap_traits(__u64 flags)
{
	return TRAIT_MAPPING_KNOWN | (flags & MAP_ANONYMOUS ? 0 : TRAIT_FILE) |
	       (flags & MAP_SHARED ? TRAIT_SHARED : 0);
}

struct hole {
	struct thread *thread;
	__u64 start, end;
};

/* From the last to the first, so that the one that fills a gap has been seen. */
static long cut_mapping(__u32 done, struct hole *hole)
{
	struct thread *thread = hole->thread;
	__u32 index = CACHED_MAPPINGS - 1 - done;
	struct cached_mapping *mapping = &thread->mappings[index % CACHED_MAPPINGS];

	if (index >= thread->nr_mappings || mapping->start >= hole->end ||
	    mapping->end <= hole->start)
		return 0;
	if (mapping->start < hole->start)
		mapping->end = hole->start;
	else
		*mapping = thread->mappings[--thread->nr_mappings % CACHED_MAPPINGS];
	return 0;
}

/* A call may have removed mappings in that range. Only its own thread learns where. */
static __always_inline void forget_range(struct task_struct *task, struct hole *hole)
{
	__sync_fetch_and_add(&generations[generation_index(task->mm) % GENERATIONS], 1);
	if (!hole->thread)
		return;
	hole->thread->generation++;
	hole->thread->recent.end = 0;
	bpf_loop(CACHED_MAPPINGS, cut_mapping, hole, 0);
}

/* Any thread of the address space must call this, whether it is followed or not. */
static __always_inline void update_mappings(struct task_struct *task,
					    const struct finished_call *done, bool failed)
{
	struct hole hole = { followed_thread(task), 0, -1ULL };
	enum call call = done->call;

	if (call == CALL_MPROTECT || call == CALL_MADVISE)
		return;
	if (call == CALL_MUNMAP || call == CALL_MMAP) {
		hole.start = done->arguments[0];
		hole.end = hole.start + done->arguments[1];
	} else if (call == CALL_BRK) {
		/* The old end of the heap is not known here, but is less than 1 TiB away. */
		hole.start = task->mm->start_brk;
		hole.end = done->result + (1ULL << 40);
	}
	if (call != CALL_MMAP || (done->arguments[3] & MAP_FIXED))
		forget_range(task, &hole);

	/* New memory is about to be touched, and a lookup is cheap while interrupts are on. */
	if (hole.thread && !failed && (call == CALL_MMAP || call == CALL_BRK)) {
		drop_stale_mappings(task, hole.thread);
		look_up(task, hole.thread, done->result - (call == CALL_BRK));
	}
}

#endif
