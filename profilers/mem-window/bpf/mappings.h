/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * What kind of mapping an address lies in. With interrupts off, bpf_find_vma() needs an interrupt
 * to release its lock, which in a VM costs more than the fault, and it fails while another thread
 * changes the address space. So each thread keeps the answers.
 *
 * An answer stays good after its mapping has gone, since no fault succeeds there. It goes bad only
 * when a mapping of another kind is made. A thread knows where its own are; of other threads' it
 * knows only how many there were, of the plain (anonymous and private) kind and of the rest.
 */
#ifndef MEMPROF_MEM_WINDOW_BPF_MAPPINGS_H
#define MEMPROF_MEM_WINDOW_BPF_MAPPINGS_H

#include <linux/errno.h>
#include <linux/mman.h>

#include "profilers/mem-window/bpf/arch.h"

enum {
	ADDRESS_SPACE_SLOTS = 1024,
	MAX_SEGMENTS = 8,
	PLAIN = TRAIT_MAPPING_KNOWN
};

/* Address spaces that share a slot only cost each other lookups. */
static struct creations creations[ADDRESS_SPACE_SLOTS];

static __always_inline __u16 slot_of(struct mm_struct *mm)
{
	__u64 address = 0;

	/* The verifier allows no arithmetic on a pointer, but does on a copy. */
	bpf_probe_read_kernel(&address, sizeof(address), &mm);
	return address * 0x9e3779b97f4a7c15 >> 48;
}

/* Returns the mappings that other threads have made. */
static __always_inline struct creations foreign_creations(struct task_struct *task,
							  struct thread *thread)
{
	struct mm_struct *mm = task->mm;
	struct creations *all;

	/* The calls of a 32-bit program are not seen, so nothing can be kept for it. */
	if (thread->mm != (__u64)mm || thread->report.is_32_bit) {
		thread->mm = (__u64)mm;
		thread->slot = slot_of(mm);
		thread->nr_mappings = 0;
		thread->recent.end = 0;
	}
	all = &creations[thread->slot % ADDRESS_SPACE_SLOTS];
	return (struct creations){ all->plain - thread->own.plain, all->other - thread->own.other };
}

static __always_inline __u32 stamp_for(__u32 traits, struct creations foreign)
{
	/* Without a branch, which would double the verifier's work at each turn of a loop. */
	__u32 is_other = (traits >> 1 | traits >> 2) & 1;

	_Static_assert(TRAIT_FILE == 1 << 1 && TRAIT_SHARED == 1 << 2, "the shifts above");
	return foreign.other + is_other * foreign.plain;
}

static __always_inline bool answers(const struct cached_mapping *mapping, __u64 address,
				    struct creations foreign)
{
	return address >= mapping->start && address < mapping->end &&
	       mapping->stamp == stamp_for(mapping->traits, foreign);
}

/* Like neighbours share an entry, or the segments of a few libraries would take them all. */
static __always_inline void keep_mapping(struct thread *thread, struct cached_mapping *mapping,
					 struct creations foreign)
{
	struct cached_mapping *last = &thread->mappings[thread->last_kept % CACHED_MAPPINGS];
	__u64 index;

	mapping->stamp = stamp_for(mapping->traits, foreign);
	if (thread->last_kept < thread->nr_mappings && last->traits == mapping->traits &&
	    last->stamp == mapping->stamp && last->start <= mapping->end &&
	    mapping->start <= last->end) {
		last->start = last->start < mapping->start ? last->start : mapping->start;
		last->end = last->end > mapping->end ? last->end : mapping->end;
		thread->recent = *last;
		return;
	}
	index = thread->nr_mappings < CACHED_MAPPINGS ? thread->nr_mappings++ :
							thread->next_victim++;
	/* Or clang drops the bound where it knows it, and the verifier of Linux 6.1 does not. */
	barrier_var(index);
	index %= CACHED_MAPPINGS;
	thread->last_kept = index;
	thread->mappings[index] = thread->recent = *mapping;
}

static long read_mapping(struct task_struct *task, struct vm_area_struct *vma,
			 struct cached_mapping *found)
{
	struct file *file = vma->vm_file;

	found->start = vma->vm_start;
	found->end = vma->vm_end;
	found->traits = TRAIT_MAPPING_KNOWN | (vma->vm_flags & VM_MAYSHARE ? TRAIT_SHARED : 0);
	/* Anonymous memory can have a file too: /dev/zero, or one that is private to the kernel. */
	if (file && vma->vm_ops && !(file->f_inode->i_flags & S_PRIVATE))
		found->traits |= TRAIT_FILE;
	return 0;
}

static __always_inline __u32 mapping_traits(struct task_struct *task, struct thread *thread,
					    __u64 address)
{
	struct creations foreign = foreign_creations(task, thread);
	struct cached_mapping found = {};
	long err;

	if (answers(&thread->recent, address, foreign))
		return thread->recent.traits;
	for (int i = 0; i < CACHED_MAPPINGS && i < thread->nr_mappings; i++) {
		if (answers(&thread->mappings[i], address, foreign)) {
			thread->recent = thread->mappings[i];
			return thread->recent.traits;
		}
	}
	err = bpf_find_vma(task, address, read_mapping, &found, 0);
	/* A fault outside all mappings succeeds only if the stack grows to it. */
	if (err)
		return err == -ENOENT ? PLAIN : 0;
	keep_mapping(thread, &found, foreign);
	return found.traits;
}

static __always_inline __u32 mmap_traits(__u64 flags)
{
	return TRAIT_MAPPING_KNOWN | (flags & MAP_ANONYMOUS ? 0 : TRAIT_FILE) |
	       (flags & MAP_SHARED ? TRAIT_SHARED : 0);
}

struct hole {
	struct thread *thread;
	__u64 start, end;
	__u32 traits; /* of what fills it */
};

/* From the last to the first, so that the one that fills a gap has been seen. */
static long cut_mapping(__u32 done, struct hole *hole)
{
	struct thread *thread = hole->thread;
	__u32 index = CACHED_MAPPINGS - 1 - done;
	struct cached_mapping *mapping = &thread->mappings[index % CACHED_MAPPINGS];

	if (index >= thread->nr_mappings || mapping->start >= hole->end ||
	    mapping->end <= hole->start || mapping->traits == hole->traits)
		return 0;
	if (mapping->start < hole->start)
		mapping->end = hole->start;
	else
		*mapping = thread->mappings[--thread->nr_mappings % CACHED_MAPPINGS];
	return 0;
}

/* What a successful call has mapped. Its traits are 0 if that cannot be told. */
static __always_inline struct cached_mapping new_mapping(struct task_struct *task,
							 const struct finished_call *done)
{
	struct cached_mapping made = {};

	if (done->call == CALL_BRK) {
		made = (struct cached_mapping){ task->mm->start_brk, done->result, PLAIN };
	} else if (done->call == CALL_MMAP) {
		made = (struct cached_mapping){ done->result, done->result + done->arguments[1],
						mmap_traits(done->arguments[3]) };
	}
	/* A lookup is cheap while interrupts are on. */
	if (!made.traits || (made.traits & TRAIT_FILE))
		bpf_find_vma(task, done->result, read_mapping, &made, 0);
	made.end = (made.end + config.page_size - 1) & -(__u64)config.page_size;
	return made;
}

struct survey {
	struct thread *thread;
	__u64 address; /* 0 once this walk has come to a gap */
};

/* Walks down and then up from each anchor. One loop costs the verifier far less than six. */
static long survey_next(__u32 done, struct survey *survey)
{
	struct task_struct *task = bpf_get_current_task_btf();
	__u32 walk = done / MAX_SEGMENTS;
	struct cached_mapping found = {};

	if (done % MAX_SEGMENTS == 0)
		survey->address = walk < 2 ? task->mm->start_stack :
				  walk < 4 ? user_ip(task) :
					     task->mm->start_code;
	if (survey->address && !bpf_find_vma(task, survey->address, read_mapping, &found, 0))
		keep_mapping(survey->thread, &found, foreign_creations(task, survey->thread));
	survey->address = walk % 2 || !found.start ? found.end : found.start - 1;
	return 0;
}

/* No call makes the mappings of a new program, its loader and its stack. A lookup is cheap now. */
static __always_inline void survey_new_program(struct thread *thread)
{
	bpf_loop(6 * MAX_SEGMENTS, survey_next, &(struct survey){ thread }, 0);
}

/* Every thread must call this after a call that succeeded, whether it is followed or not. */
static __always_inline void update_mappings(struct task_struct *task,
					    const struct finished_call *done)
{
	struct cached_mapping made = {};
	struct creations *all;
	struct thread *thread;

	if (done->call == CALL_MUNMAP || done->call == CALL_MPROTECT || done->call == CALL_MADVISE)
		return;
	thread = followed_thread(task);
	all = &creations[slot_of(task->mm) % ADDRESS_SPACE_SLOTS];
	if (thread)
		made = new_mapping(task, done);
	if (made.traits == PLAIN)
		__sync_fetch_and_add(&all->plain, 1);
	else
		__sync_fetch_and_add(&all->other, 1);
	if (!thread || !made.traits)
		return;

	thread->own.plain += made.traits == PLAIN;
	thread->own.other += made.traits != PLAIN;
	bpf_loop(CACHED_MAPPINGS, cut_mapping,
		 &(struct hole){ thread, made.start, made.end, made.traits }, 0);
	keep_mapping(thread, &made, foreign_creations(task, thread));
}

#endif
