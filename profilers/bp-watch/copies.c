// SPDX-License-Identifier: GPL-2.0-only
#include <sys/sysinfo.h>

#include "core/lib/base/error.h"
#include "profilers/bp-watch/bp_watch.h"

struct copy_change {
	struct copy_table table;
	u64 end_ns; /* when all breakpoints had moved */
};

const struct mp_event copy_table_event = { "bp-watch's thread-local copies" };

void copies_init(struct copies *copies, const struct watchpoints *set)
{
	u32 nr_pieces = 0;

	watchpoints_for_each(watchpoint, set)
		nr_pieces += watchpoint->is_per_thread ? watchpoint->nr_pieces : 0;
	copies->nr_slots = nr_pieces ? MIN(set->nr_free_registers / nr_pieces, MAX_COPIES - 1) : 0;
}

void copy_slot_close(struct copy_slot *slot)
{
	array_for_each(pieces, slot->pieces) {
		array_for_each(breakpoint, *pieces)
			mp_breakpoint_close(breakpoint);
	}
	*slot = (struct copy_slot){};
}

static void reduce_slots(struct follower *follower, u32 nr_slots)
{
	struct traced_thread *thread;

	map_for_each(thread, &follower->tracer.threads) {
		struct thread_watch *own = thread->data;

		for (u32 i = nr_slots; own && i < follower->copies.nr_slots; i++)
			copy_slot_close(&own->slots[i]);
	}
	follower->copies.nr_slots = nr_slots;
	/* What an earlier note promised no longer holds. */
	follower->copies.has_noted_copies = false;
}

/* A thread takes one descriptor for each CPU and debug register. Keep half of them for the rest. */
void copies_make_room(struct mp_node *node)
{
	struct bp_watch *watch = mp_state(node);
	struct follower *follower = &watch->follower;

	if (follower->copies.nr_slots &&
	    follower->tracer.threads.nr * get_nprocs() * NR_DEBUG_REGISTERS >
		    (size_t)sysconf(_SC_OPEN_MAX) / 2)
		reduce_slots(follower, 0);
}

static bool is_live(const struct traced_thread *thread)
{
	return !thread->is_foreign && !thread->is_exiting;
}

/* Returns the number of live threads. */
static size_t list_copies(const struct bp_watch *watch, struct copy_table *table)
{
	const struct follower *follower = &watch->follower;
	const struct traced_thread *thread;
	size_t nr_live = 0, nr = 0;

	*table = (struct copy_table){};
	map_for_each(thread, &follower->tracer.threads)
		nr_live += is_live(thread);
	map_for_each(thread, &follower->tracer.threads) {
		const struct thread_watch *own = thread->data;
		int tid = thread->tracee.tid;

		if (!own || !is_live(thread) || !follower->copies.nr_slots ||
		    (nr_live > follower->copies.nr_slots + 1 && tid != follower->tracer.pid))
			continue;
		watchpoints_for_each(watchpoint, &watch->watchpoints) {
			if (watchpoint->is_per_thread)
				table->items[nr].addresses[watchpoint->index] =
					own->addresses[watchpoint->index];
		}
		table->items[nr++].tid = tid;
	}
	return nr_live;
}

static bool is_in_table(const struct copy_table *table, u32 index, u64 address)
{
	array_for_each(copy, table->items) {
		if (copy->addresses[index] == address)
			return true;
	}
	return false;
}

/* The pointers of two threads may lead to one object, and an access to it must be only one hit. */
static u64 find_unwatched(const struct copy_table *table, const struct thread_watch *own, u32 index)
{
	array_for_each(copy, table->items) {
		u64 address = copy->addresses[index];
		bool is_watched = !address || address == own->addresses[index];

		array_for_each(slot, own->slots)
			is_watched |= slot->addresses[index] == address;
		if (!is_watched)
			return address;
	}
	return 0;
}

static int move_slot(struct mp_node *node, struct copy_slot *slot,
		     const struct watchpoint *watchpoint, int tid, u64 address)
{
	struct mp_breakpoint *pieces = slot->pieces[watchpoint->index];
	int err = 0;

	for (u32 i = 0; !err && i < watchpoint->nr_pieces; i++) {
		if (!pieces[i].source)
			err = mp_breakpoint_open(node, &watchpoint->pieces[i].event, tid, 0,
						 &pieces[i]);
	}
	slot->addresses[watchpoint->index] = address;
	return err ?: bp_watch_move(mp_state(node), watchpoint, pieces, address);
}

/* A breakpoint that is still needed stays where it is, since its thread may be running. */
static int place_slot(struct mp_node *node, const struct traced_thread *thread, u32 number,
		      const struct copy_table *table)
{
	const struct bp_watch *watch = mp_state(node);
	struct thread_watch *own = thread->data;
	struct copy_slot *slot = &own->slots[number];
	int err = 0;

	watchpoints_for_each(watchpoint, &watch->watchpoints) {
		u32 index = watchpoint->index;
		u64 before = slot->addresses[index], address;

		if (err || (before && before != own->addresses[index] &&
			    is_in_table(table, index, before)))
			continue;
		address = find_unwatched(table, own, index);
		if (address != before)
			err = move_slot(node, slot, watchpoint, thread->tracee.tid, address);
	}
	return err;
}

/* Returns false if it had to give up a slot, as when another tool has taken that debug register. */
static bool place_slots(struct mp_node *node, const struct traced_thread *thread,
			const struct copy_table *table)
{
	struct bp_watch *watch = mp_state(node);

	for (u32 i = 0; thread->data && is_live(thread) && i < watch->follower.copies.nr_slots;
	     i++) {
		if (place_slot(node, thread, i, table)) {
			error_clear();
			reduce_slots(&watch->follower, i);
			return false;
		}
	}
	return true;
}

static void note_limits(struct bp_watch *watch, size_t nr_live)
{
	const struct anchors *anchors = &watch->watchpoints.anchors;
	struct copies *copies = &watch->follower.copies;

	if (nr_live > copies->nr_slots + 1 && !copies->has_noted_copies) {
		mp_note("the target has %zu threads, too many to watch every thread-local copy in every thread; a thread's accesses to %s are seen, but not its accesses to another thread's copy",
			nr_live,
			copies->nr_slots ? "its own copy and to the main thread's" :
					   "its own copy");
		copies->has_noted_copies = true;
	}
	if (nr_live < 2 || copies->has_noted_pointers)
		return;
	copies->has_noted_pointers = true;
	anchors_for_each(i, anchors) {
		const struct anchor *anchor = &anchors->items[i];

		if (anchor->kind == ANCHOR_POINTER && anchor->is_per_thread && !anchor->is_internal)
			mp_note("each thread has its own pointer %s; if another thread assigns that pointer, the watch does not follow",
				anchor->name);
	}
}

int copies_update(struct mp_node *node, struct traced_thread *thread)
{
	struct bp_watch *watch = mp_state(node);
	struct follower *follower = &watch->follower;
	u64 start_ns = now_ns();
	struct copy_change change;
	struct traced_thread *other;
	struct copy_table table;
	bool is_placed = false, has_changed = false;
	size_t nr_live = 0;

	if (!anchors_count(&watch->watchpoints.anchors, ANCHOR_THREAD))
		return 0;
	while (!is_placed) {
		nr_live = list_copies(watch, &table);
		has_changed |= memcmp(&table, &follower->copies.placed, sizeof(table)) != 0;
		is_placed = true;
		map_for_each(other, &follower->tracer.threads) {
			if (is_placed && (has_changed || other == thread))
				is_placed = place_slots(node, other, &table);
		}
		has_changed |= !is_placed;
	}
	note_limits(watch, nr_live);
	if (!has_changed)
		return 0;
	change = (struct copy_change){ table, now_ns() };
	follower->copies.placed = table;
	return mp_queue_record(node, &(struct mp_record){ .event = &copy_table_event,
							  .time_ns = start_ns,
							  .cpu = -1,
							  .pid = follower->tracer.pid,
							  .tid = thread->tracee.tid,
							  .data = &change,
							  .size = sizeof(change) });
}

bool copies_are_watching(const struct copies *copies, int tid)
{
	array_for_each(copy, copies->placed.items) {
		if (copy->tid == (u64)tid)
			return true;
	}
	return false;
}

void copies_take_change(struct copies *copies, const struct mp_record *record)
{
	const struct copy_change *change = record->data;

	copies->before_hit = copies->at_hit;
	copies->at_hit = change->table;
	copies->moved_ns = change->end_ns;
}

/* Returns 0 if no copy lies there. The pointers of several threads may lead there, @tid's too. */
static int owner_in(const struct copy_table *table, const struct watchpoint *watchpoint, int tid)
{
	int owner = 0;

	array_for_each(copy, table->items) {
		if (copy->addresses[watchpoint->index] == watchpoint->address && owner != tid)
			owner = (int)copy->tid;
	}
	return owner;
}

int copies_find_owner(const struct copies *copies, const struct watchpoint *watchpoint,
		      const struct mp_record *hit)
{
	int owner = owner_in(&copies->at_hit, watchpoint, hit->tid);

	if (!owner && hit->time_ns <= copies->moved_ns)
		owner = owner_in(&copies->before_hit, watchpoint, hit->tid);
	return owner ?: hit->tid;
}
