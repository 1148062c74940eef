// SPDX-License-Identifier: GPL-2.0-only
#include <limits.h>
#include <sys/mman.h>

#include "core/lib/base/file.h"
#include "core/lib/proc/inner_id.h"
#include "core/lib/proc/pidfd.h"
#include "core/lib/proc/procfs.h"
#include "profilers/heap/go_process.h"
#include "profilers/heap/heap.h"
#include "profilers/heap/lineage.h"
#include "profilers/heap/ring_code.h"
#include "profilers/heap/ring_stacks.h"
#include "profilers/heap/source.h"
#include "profilers/heap/wakeup.h"

/* A full ring gets room again after this many slots have been read. */
#define SLOTS_PER_RELEASE 4096
#define PREFETCH_SLOTS 16
#define MAX_KNOWN_TIDS 65536
#define ABANDON_NS (2 * NS_PER_SEC)

int ring_reader_open(struct ring_reader *ring, u64 nr_slots, size_t size, int *fd)
{
	int err;

	ring->nr_slots = nr_slots;
	ring->size = MAX(size, sizeof(*ring->shared) + nr_slots * sizeof(struct slot));
	err = shared_memory_new(ring->size, fd, (void **)&ring->shared);
	if (err)
		return err;
	ring->shared->nr_slots = nr_slots;
	ring->shared->pid = ring->pid;
	ring->shared->inner_pid = proc_inner_id(ring->pid, ring->pid);
	ring->shared->counts_cycles = ring->ticks->are_cycles;
	vec_for_each(heap, &ring->source->instances) {
		ring->shared->wants_free_stacks |= *heap && (*heap)->free_stacks;
		ring->shared->holds_new_stacks |= *heap && (*heap)->holds_new_stacks;
	}
	if (ring->go) {
		ring->shared->cgo_return = ring->go->addresses.cgo_return;
		ring->shared->cgo_depth_at = ring->go->addresses.cgo_depth_at;
	}
	return 0;
}

void ring_reader_free(void *value)
{
	struct ring_reader *ring = value;

	if (ring->shared)
		munmap(ring->shared, ring->size);
	go_process_free(ring->go);
	close_fd(&ring->pidfd);
	address_space_clear(&ring->space);
	map_fini(&ring->stacks, free);
	python_stacks_fini(&ring->python);
	map_fini(&ring->outer_tids, NULL);
	map_fini(&ring->known_libraries, NULL);
	free(ring);
}

/* The most seccomp filters that any thread has. UINT64_MAX stands for strict mode, or unknown. */
static noinline u64 count_filters(int pid)
{
	auto_buf struct buf status = {};
	auto_ints int_vec tids = {};
	u64 most = proc_list_threads(&tids, pid) ? UINT64_MAX : 0;

	vec_for_each(tid, &tids) {
		if (!file_read(&status, "/proc/%d/task/%d/status", pid, *tid) &&
		    proc_value(&status, "Seccomp"))
			most = MAX(most, proc_value(&status, "Seccomp_filters") ?: UINT64_MAX);
	}
	return most;
}

static noinline bool has_children(int pid)
{
	auto_ints int_vec children = {};

	return proc_list_children(&children, pid) || children.nr;
}

void ring_reader_translate_tids(struct ring_reader *ring)
{
	ring->has_other_tids = proc_inner_id(ring->pid, ring->pid) != ring->pid;
}

/* A thread that has already ended gets the id of its process. */
static noinline u32 outer_tid(struct ring_reader *ring, u32 inner)
{
	uintptr_t outer = (uintptr_t)map_get(&ring->outer_tids, inner);
	auto_ints int_vec tids = {};

	if (outer)
		return outer;
	if (ring->outer_tids.nr > MAX_KNOWN_TIDS)
		map_fini(&ring->outer_tids, NULL);
	proc_list_threads(&tids, ring->pid);
	outer = ring->pid;
	/* The newest thread is the last. */
	for (size_t i = tids.nr; i-- && outer == (uintptr_t)ring->pid;) {
		if (proc_inner_id(ring->pid, tids.items[i]) == (int)inner)
			outer = tids.items[i];
	}
	map_put(&ring->outer_tids, inner, (void *)outer);
	return outer;
}

/* For --free-stacks and --hold-new-stacks. A thread waits if it has just sent the slot's stack. */
static noinline int consume_in_detail(struct ring_reader *ring, struct heap_process *process,
				      const struct slot *slot, struct heap_item *item,
				      struct call_site *site)
{
	const struct known_stack *known = map_get(&ring->stacks, slot->stack);
	struct heap *heap = process->heap;
	int err;

	if (!site && known && heap->free_stacks && mp_needs_stacks(heap->node))
		heap->free_stack = &known->stack;
	heap->is_thread_held = site && heap->holds_new_stacks &&
			       ring->defined.stack == slot->stack && ring->defined.tid == slot->tid;
	if (heap->is_thread_held)
		ring->defined.tid = 0;
	err = heap_consume(process, item, site);
	heap->free_stack = NULL;
	return err;
}

static __always_inline int deliver(struct ring_reader *ring, const struct slot *slot,
				   enum heap_item_type type, enum heap_pool pool)
{
	struct known_stack *known = NULL;
	struct heap_item item;
	int err = 0;

	/* An initializer would also clear the rest of the union, for every call of the target. */
	item.type = type;
	item.time_ns = ticks_to_ns(ring->ticks, slot->ticks);
	item.block = (typeof(item.block)){ slot->address, slot->size, 0, slot->tid, pool };
	if (unlikely(ring->has_other_tids))
		item.block.tid = outer_tid(ring, item.block.tid);
	if (type != HEAP_FREE) {
		u64 hash = slot->stack;

		known = map_get(&ring->stacks, hash) ?: ring_stacks_add(ring, hash, 0, true);
		if (!known)
			return -ENOMEM;
	}
	for (size_t i = 0; !err && i < ring->nr_processes; i++) {
		struct heap_process *process = ring->processes[i];
		struct call_site *site;

		if (unlikely(!process))
			continue;
		if (known && unlikely(!known->sites[i][pool]))
			known->sites[i][pool] = heap_find_site(process, &known->stack, pool);
		site = known ? known->sites[i][pool] : NULL;
		if (unlikely(process->heap->free_stacks || process->heap->holds_new_stacks))
			err = consume_in_detail(ring, process, slot, &item, site);
		else
			err = heap_consume(process, &item, site);
	}
	return err;
}

static noinline int note_fork(struct ring_reader *ring, const struct slot *slot)
{
	int err = 0;

	ring_for_each_process(process, ring) {
		heap_advance(*process, ticks_to_ns(ring->ticks, slot->ticks));
		err = err ?: lineage_note_fork(*process, slot->address, slot->size);
	}
	return err;
}

static inline int read_slot(struct ring_reader *ring, enum slot_type type, const struct slot *slot)
{
	switch (type) {
	case SLOT_ALLOC:
		return deliver(ring, slot, HEAP_ALLOC, HEAP_BLOCKS);
	case SLOT_FREE:
		return deliver(ring, slot, HEAP_FREE, HEAP_BLOCKS);
	case SLOT_MAP:
		return deliver(ring, slot, HEAP_ALLOC, HEAP_MAPPINGS);
	case SLOT_UNMAP:
		return slot->size ? deliver(ring, slot, HEAP_FREE, HEAP_MAPPINGS) : 0;
	case SLOT_ALLOC_FAILED:
	case SLOT_MAP_FAILED:
		return deliver(ring, slot, HEAP_FAILED,
			       type == SLOT_MAP_FAILED ? HEAP_MAPPINGS : HEAP_BLOCKS);
	case SLOT_STACK:
	case SLOT_PYTHON_FRAME:
		memcpy(&ring->defined, slot, sizeof(*slot));
		ring->nr_frames = 0;
		ring->defines_python = type == SLOT_PYTHON_FRAME;
		return ring->defines_python ? python_stacks_read(&ring->python, ring->modules,
								 &ring->defined, NULL) :
					      0;
	case SLOT_FRAMES:
		if (ring->defines_python)
			return python_stacks_read(&ring->python, ring->modules, &ring->defined,
						  slot);
		return ring_stacks_add_frames(ring, slot);
	case SLOT_CODE:
		return ring_code_update(ring, slot);
	case SLOT_FORK:
		return note_fork(ring, slot);
	case SLOT_LIBRARIES:
		return ring->installation ? 0 : late_libraries_plan(ring, slot->size);
	case SLOT_FILTERS:
		ring->shared->nr_filters = count_filters(ring->pid);
		return 0;
	case SLOT_EXITING:
		if (slot->size && has_children(ring->pid))
			return 0;
		ring->exit_frame = ring->exit_frame ?: slot->address;
		ring->is_exiting = true;
		ring_for_each_process(process, ring)
			(*process)->has_called_exit = true;
		return 0;
	default:
		return 0;
	}
}

static void release_slots(struct ring_reader *ring)
{
	if (ring->is_exiting)
		return;
	ring->shared->tail = ring->tail;
	if (atomic_exchange(&ring->shared->is_awaited, 0))
		futex(&ring->shared->is_awaited, FUTEX_WAKE, INT_MAX, NULL);
}

static int count_lost(struct ring_reader *ring, u64 count)
{
	int err = 0;

	if (!count)
		return 0;
	ring_for_each_process(process, ring) {
		mp_add_lost((*process)->heap->node, count);
		err = err   ?:
			      heap_consume(*process,
					   &(struct heap_item){ HEAP_LOST, .lost = count }, NULL);
	}
	return err;
}

/* In an attached process no thread waits for the slot, so none asks for it to be skipped. */
static bool is_abandoned(struct ring_reader *ring, bool has_moved)
{
	if (!ring->installation)
		return ring->shared->abandoned == ring->tail + 1;
	if (has_moved || !ring->stuck_since_ns)
		ring->stuck_since_ns = now_ns();
	return now_ns() - ring->stuck_since_ns > ABANDON_NS;
}

int ring_reader_read(struct ring_reader *ring, bool has_ended)
{
	struct heap_ring *shared = ring->shared;
	u64 start = ring->tail, count = MIN(shared->head - start, ring->nr_slots);
	u64 mask = ring->nr_slots - 1, lost = shared->lost - ring->lost;
	int err = 0;

	ring->lost += lost;
	if (count)
		ticks_update(ring->ticks);
	while (!err && ring->tail - start < count) {
		const struct slot *slot = &shared->slots[ring->tail & mask];
		u32 type = atomic_load_explicit(&slot->seal, memory_order_acquire) -
			   slot_seal(ring->tail, 0);

		__builtin_prefetch(&shared->slots[(ring->tail + PREFETCH_SLOTS) & mask]);
		if (likely(type <= SLOT_EXITING))
			err = read_slot(ring, type, slot);
		else if (has_ended || is_abandoned(ring, ring->tail != start))
			ring->defined.size = ring->defines_python = false;
		else
			break;
		/* A call that was cut off by the end of its process is not a loss. */
		lost += err || (type > SLOT_EXITING && !has_ended);
		if (++ring->tail % SLOTS_PER_RELEASE == 0)
			release_slots(ring);
	}
	if (ring->tail - start == count)
		ring->stuck_since_ns = 0;
	if (ring->tail != start)
		release_slots(ring);
	return count_lost(ring, lost) ?: err;
}

int ring_reader_drain(struct ring_reader *ring, bool has_ended)
{
	int err = ring_reader_read(ring, has_ended);
	bool marks;

	if (!ring->is_exiting)
		return err;
	ring_for_each_process(process, ring) {
		if (!err && !has_ended)
			err = resident_measure(*process);
	}
	/* The exiting thread waits until the pause ends. Other threads can finish their calls. */
	marks = !err && !has_ended && ring->exit_frame && marking_is_wanted(ring);
	ring->shared->is_paused = marks;
	ring->is_exiting = false;
	release_slots(ring);
	if (!marks)
		return err;
	err = marking_run(ring);
	ring_reader_pause(ring, false);
	return err;
}

void ring_reader_pause(struct ring_reader *ring, bool is_paused)
{
	ring->shared->is_paused = is_paused;
	if (!is_paused)
		futex(&ring->shared->is_paused, FUTEX_WAKE, INT_MAX, NULL);
}

int ring_reader_discard(struct ring_reader *ring)
{
	return count_lost(ring, MIN(ring->shared->head - ring->tail, ring->nr_slots));
}
