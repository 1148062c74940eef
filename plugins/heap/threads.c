// SPDX-License-Identifier: GPL-2.0-only
/*
 * A new thread mostly gets an old one's stack, and so its entry. Otherwise it takes an empty entry,
 * or, if there is none, that of a thread that has ended. No entry becomes empty again.
 */
#include "plugins/heap/threads.h"

#define MAX_PROBES 64

/* The C library's description of a thread lies above the pointer on x86-64, and else below. */
#ifdef __x86_64__
#define TID_STEP 4
#define TID_DISTANCE 1024
#else
#define TID_STEP (-4)
#define TID_DISTANCE 2560
#endif

static struct heap_thread *candidate(uintptr_t pointer, size_t index)
{
	return &session.tables
			.threads[(hash_top(pointer, THREAD_BITS) + index) % (1 << THREAD_BITS)];
}

/* The kernel compares the thread's id for us, since its stack may be unmapped at any moment. */
static bool take_if_ended(struct heap_thread *thread)
{
	const volatile uint32_t *address = thread->tid_address;
	long result;

	if (!address || avoids_calls())
		return false;
	result = futex((_Atomic uint32_t *)address, FUTEX_WAIT_PRIVATE, thread->tid,
		       &(struct timespec){});
	return (result == -EAGAIN || result == -EFAULT) &&
	       __sync_bool_compare_and_swap(&thread->tid_address, address, NULL);
}

static __attribute__((noinline)) struct heap_thread *replace_ended_thread(uintptr_t pointer)
{
	for (size_t i = 0; i < MAX_PROBES; i++) {
		struct heap_thread *thread = candidate(pointer, i);

		if (take_if_ended(thread)) {
			thread->bytes_to_sample = 0;
			thread->is_inside = thread->is_moving = false;
			thread->pointer = pointer;
			return thread;
		}
	}
	return NULL;
}

/* The first threads get a cache of stack walks. With --sample, walks are too rare to need it. */
static struct heap_thread *give_memos(struct heap_thread *thread)
{
	uint64_t index = control.sample_bytes ? MEMO_MAX_THREADS : session.tables.nr_memo_owners++;

	thread->memos = index < MEMO_MAX_THREADS ? session.tables.memos[index] : NULL;
	return thread;
}

struct heap_thread *thread_search(uintptr_t pointer)
{
	if (!pointer)
		return NULL;
	for (size_t i = 0; i < MAX_PROBES; i++) {
		struct heap_thread *thread = candidate(pointer, i);
		uintptr_t owner = atomic_load_explicit(&thread->pointer, RELAXED);

		if (!owner && atomic_compare_exchange_strong(&thread->pointer, &owner, pointer))
			return give_memos(thread);
		if (owner == pointer)
			return thread;
	}
	return replace_ended_thread(pointer);
}

static ptrdiff_t tid_offset; /* from the thread pointer, or 0 */

/* A child of vfork() finds nothing, since it has the description of its parent. */
static const uint32_t *search_description(uint32_t tid)
{
	uintptr_t address = thread_pointer(), page = 0;

	for (int i = 0; i < TID_DISTANCE / 4; i++) {
		address += TID_STEP;
		if (address >> 12 != page && !is_readable(address))
			return NULL;
		page = address >> 12;
		if (*(const uint32_t *)address == tid) {
			tid_offset = (ptrdiff_t)(address - thread_pointer());
			return (const uint32_t *)address;
		}
	}
	return NULL;
}

void thread_find_tid(struct heap_thread *thread)
{
	if (avoids_calls()) {
		thread->tid_address =
			tid_offset ? (const uint32_t *)(thread_pointer() + tid_offset) : NULL;
		thread->tid = tid_offset ? *thread->tid_address : (uint32_t)control.ring->pid;
		return;
	}
	thread->tid_address = NULL;
	atomic_thread_fence(memory_order_release);
	thread->tid = (uint32_t)system_call(SYS_gettid);
	thread->tid_address = search_description(thread->tid);
	/* glibc before 2.34 stores the main thread's id only if the program links libpthread. */
	if (!thread->tid_address && control.ring && thread->tid == control.ring->inner_pid)
		thread->tid_address = &thread->tid;
}

void thread_learn_tid_offset(void)
{
	/* At the start of a static program there is no thread pointer, or only the recorder's. */
	if (!tid_offset && thread_pointer() && !is_in_recorder(thread_pointer()))
		thread_find_tid(&(struct heap_thread){});
}
