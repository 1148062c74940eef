// SPDX-License-Identifier: GPL-2.0-only
#include <sys/eventfd.h>

#include <memprof/breakpoint.h>

#include "core/lib/base/error.h"
#include "core/lib/proc/procfs.h"
#include "profilers/bp-watch/bp_watch.h"

/* arm64 traps before the store, so a thread that is held has not assigned the pointer yet. */
#define CAN_HOLD IS_X86
/* How often the pointers are read once a thread has turned out not to be held. */
#define POLL_NS NS_PER_MS
#define START_PATIENCE_NS NS_PER_SEC
/* A pointer that changes even more often during one check causes further checks. */
#define MAX_ROUNDS 8

const struct mp_event path_check_event = { "bp-watch's paths" };

bool follow_is_needed(const struct watchpoints *set)
{
	return anchors_count(&set->anchors, ANCHOR_POINTER) ||
	       anchors_count(&set->anchors, ANCHOR_THREAD);
}

int follow_prepare(struct mp_node *node)
{
	struct bp_watch *watch = mp_state(node);
	struct watchpoints *set = &watch->watchpoints;
	const struct perf_event_attr attr = {
		.type = PERF_TYPE_BREAKPOINT,
		.bp_type = HW_BREAKPOINT_W,
		.bp_len = sizeof(u64),
		.sample_period = 1,
		.sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_ADDR | PERF_SAMPLE_REGS_USER |
			       PERF_SAMPLE_CALLCHAIN,
		.sample_regs_user = HIT_REGISTERS,
	};

	anchors_for_each(i, &set->anchors) {
		struct anchor *anchor = &set->anchors.items[i];
		int err;

		if (anchor->kind != ANCHOR_POINTER)
			continue;
		anchor->event.name = anchor->name;
		err = mp_open_event(node, &attr, &anchor->event);
		if (err)
			return err;
		mp_breakpoint_set_by_thread(node, &anchor->event);
	}
	watchpoints_for_each(watchpoint, set) {
		for (u32 i = 0; watchpoint->place.anchor && i < watchpoint->nr_pieces; i++)
			mp_breakpoint_set_by_thread(node, &watchpoint->pieces[i].event);
	}
	return 0;
}

static int open_breakpoints(struct mp_node *node, struct thread_watch *own, int tid)
{
	struct bp_watch *watch = mp_state(node);
	struct watchpoints *set = &watch->watchpoints;
	int err = 0;

	anchors_for_each(i, &set->anchors) {
		if (!err && set->anchors.items[i].kind == ANCHOR_POINTER)
			err = mp_breakpoint_open(node, &set->anchors.items[i].event, tid,
						 CAN_HOLD ? HOLD_SIGNAL : 0, &own->pointers[i]);
	}
	watchpoints_for_each(watchpoint, set) {
		for (u32 i = 0; !err && watchpoint->place.anchor && i < watchpoint->nr_pieces; i++)
			err = mp_breakpoint_open(node, &watchpoint->pieces[i].event, tid, 0,
						 &own->pieces[watchpoint->index][i]);
	}
	return err;
}

static void close_breakpoints(struct thread_watch *own)
{
	array_for_each(breakpoint, own->pointers)
		mp_breakpoint_close(breakpoint);
	array_for_each(pieces, own->pieces) {
		array_for_each(breakpoint, *pieces)
			mp_breakpoint_close(breakpoint);
	}
	array_for_each(slot, own->slots)
		copy_slot_close(slot);
}

/* Reads either the shared anchors or a thread's own. Returns whether any has changed. */
static bool evaluate(const struct anchors *anchors, u64 *values, int tid, bool is_per_thread)
{
	bool has_changed = false;

	anchors_for_each(i, anchors) {
		const struct anchor *anchor = &anchors->items[i];
		u64 before = values[i];

		if (anchor->kind != ANCHOR_THREAD && anchor->is_per_thread == is_per_thread)
			values[i] = anchor_evaluate(anchor, values, tid);
		has_changed |= values[i] != before;
	}
	return has_changed;
}

static const u64 *values_for(struct bp_watch *watch, const struct thread_watch *own, u32 anchor)
{
	return watch->watchpoints.anchors.items[anchor].is_per_thread ? own->values :
									watch->follower.values;
}

static int place_pointers(struct bp_watch *watch, struct thread_watch *own)
{
	const struct anchors *anchors = &watch->watchpoints.anchors;
	int err = 0;

	anchors_for_each(i, anchors) {
		u64 address = anchored_address(anchors->items[i].base, values_for(watch, own, i));

		if (address % sizeof(u64))
			address = 0;
		if (!err && address != own->pointer_addresses[i])
			err = mp_breakpoint_move(own->pointers[i], address, true);
		own->pointer_addresses[i] = address;
	}
	return err;
}

/* Adds what has changed to @check, for the watchpoints that it does not have yet. */
static int place_watchpoints(struct bp_watch *watch, struct thread_watch *own,
			     struct path_check *check)
{
	int err = 0;

	watchpoints_for_each(watchpoint, &watch->watchpoints) {
		u32 index = watchpoint->index;
		u64 address;

		if (err || !watchpoint->place.anchor)
			continue;
		address = watchpoint_locate(watchpoint,
					    values_for(watch, own, watchpoint->place.anchor));
		if (address == own->addresses[index])
			continue;
		if (check && !(check->changed >> index & 1)) {
			check->changed |= 1U << index;
			check->places[index].address = address;
			bp_watch_forget(watch, watchpoint, watch->follower.tracer.pid, address);
		}
		own->addresses[index] = address;
		err = bp_watch_move(watch, watchpoint, own->pieces[index], address);
	}
	return err;
}

/*
 * A pointer is read again once it is watched in its new place, or a write between the two would go
 * unnoticed. @own is the thread whose own pointers are read, or NULL.
 */
static int settle_pointers(struct bp_watch *watch, struct thread_watch *own, int tid,
			   bool reads_shared)
{
	const struct anchors *anchors = &watch->watchpoints.anchors;
	struct follower *follower = &watch->follower;
	struct traced_thread *thread;
	int err = 0;

	for (int round = 0; !err && round < MAX_ROUNDS; round++) {
		bool has_moved = reads_shared && evaluate(anchors, follower->values, tid, false);

		if (has_moved) {
			map_for_each(thread, &follower->tracer.threads)
				err = err || !thread->data ? err :
							     place_pointers(watch, thread->data);
		}
		has_moved |= own && evaluate(anchors, own->values, tid, true);
		err = err || !own ? err : place_pointers(watch, own);
		if (!has_moved && round)
			break;
	}
	return err;
}

static int queue_check(struct mp_node *node, struct path_check *check, int tid, u64 time_ns)
{
	struct bp_watch *watch = mp_state(node);
	int pid = watch->follower.tracer.pid;

	check->has_other_threads = watch->follower.tracer.threads.nr > 1;
	check->is_watched_by_others = copies_are_watching(&watch->follower.copies, tid);
	watchpoints_for_each(watchpoint, &watch->watchpoints) {
		typeof(*check->places) *place = &check->places[watchpoint->index];

		if (!(check->changed >> watchpoint->index & 1) ||
		    !memory_read(tid, place->address, watchpoint->size, &place->value))
			continue;
		check->known |= 1U << watchpoint->index;
		bp_watch_learn(watch, watchpoint, pid, place->address, place->value,
			       check->has_other_threads);
	}
	check->end_ns = now_ns();
	return mp_queue_record(
		node,
		&(struct mp_record){ .event = &path_check_event,
				     .time_ns = time_ns,
				     .cpu = -1,
				     .pid = pid,
				     .tid = tid,
				     .data = check,
				     .size = offsetof(struct path_check, places) +
					     watch->watchpoints.nr * sizeof(*check->places) });
}

/* Reads the pointers of one thread, and with @reads_shared the shared ones, and moves the watch. */
static int check_paths(struct mp_node *node, struct traced_thread *thread, struct path_check check,
		       bool reads_shared)
{
	struct bp_watch *watch = mp_state(node);
	struct follower *follower = &watch->follower;
	struct thread_watch *own = thread->data;
	int tid = thread->tracee.tid, err;
	struct traced_thread *other;
	u64 start_ns = now_ns();

	/* The memory of a process that is ending reads as null pointers. */
	if (!check.held_pc && !check.is_first && !proc_has_memory(tid))
		return 0;
	check.previous_ns = reads_shared ? follower->checked_ns : own->checked_ns;
	own->checked_ns = start_ns;
	if (reads_shared)
		follower->checked_ns = start_ns;
	err = settle_pointers(watch, own, tid, reads_shared);
	err = err ?: place_watchpoints(watch, own, &check);
	if (reads_shared && check.changed) {
		map_for_each(other, &follower->tracer.threads)
			err = err || !other->data ? err :
						    place_watchpoints(watch, other->data, NULL);
	}
	if (!err && (check.changed || check.is_first))
		err = copies_update(node, thread);
	return err || (!check.changed && check.is_first) ? err :
							   queue_check(node, &check, tid, start_ns);
}

static int add_thread(struct mp_node *node, struct traced_thread *thread, u64 thread_pointer)
{
	struct bp_watch *watch = mp_state(node);
	const struct anchors *anchors = &watch->watchpoints.anchors;
	struct thread_watch *own = calloc(1, sizeof(*own));
	bool is_first_thread = !watch->follower.checked_ns;
	int err;

	if (!own)
		return -ENOMEM;
	thread->data = own;
	copies_make_room(node);
	err = open_breakpoints(node, own, thread->tracee.tid);
	watch->follower.has_failed |= err;
	if (err == -EMFILE)
		return mp_error(
			EMFILE,
			"watching %zu threads takes more open files than the hard limit allows; raise it with 'ulimit -Hn', or watch fewer objects",
			watch->follower.tracer.threads.nr);
	/* The addresses that the other threads already watch are not reported as a change. */
	err = err ?: place_watchpoints(watch, own, NULL);
	anchors_for_each(i, anchors) {
		if (anchors->items[i].kind == ANCHOR_THREAD)
			own->values[i] = thread_pointer;
	}
	return err   ?:
		       check_paths(node, thread, (struct path_check){ .is_first = true },
				   is_first_thread);
}

static int on_stop(void *node, struct traced_thread *thread, bool is_held)
{
	struct bp_watch *watch = mp_state(node);
	u64 thread_pointer;

	/* Its thread-local data may be reused as soon as it has gone on. */
	if (thread->is_exiting)
		return copies_update(node, thread);
	if (thread->data) {
		struct path_check check = { .held_pc = thread->tracee.registers.TRACEE_PC };

		return is_held ? check_paths(node, thread, check, true) : 0;
	}
	/* A static program sets up its thread-local storage itself. */
	thread_pointer = traced_thread_pointer(thread);
	thread->stops_at_calls =
		!thread_pointer && anchors_count(&watch->watchpoints.anchors, ANCHOR_THREAD);
	return thread->stops_at_calls ? 0 : add_thread(node, thread, thread_pointer);
}

static void on_end(void *node, struct traced_thread *thread)
{
	if (node && thread->data)
		close_breakpoints(thread->data);
	free(take(thread->data));
}

static int on_child_signal(struct mp_node *node)
{
	struct bp_watch *watch = mp_state(node);
	eventfd_t count;

	eventfd_read(watch->follower.tracer.child_fd, &count);
	return tracer_serve(&watch->follower.tracer);
}

static int poll_pointers(struct mp_node *node)
{
	struct bp_watch *watch = mp_state(node);
	const struct anchors *anchors = &watch->watchpoints.anchors;
	struct follower *follower = &watch->follower;
	struct traced_thread *thread;
	bool has_read_shared = false;
	int err = 0;

	map_for_each(thread, &follower->tracer.threads) {
		struct thread_watch *own = thread->data;
		int tid = thread->tracee.tid;
		u64 values[MAX_ANCHORS];
		bool has_changed;

		if (err || !own)
			continue;
		has_changed =
			evaluate(anchors, memcpy(values, own->values, sizeof(values)), tid, true);
		if (!has_read_shared) {
			memcpy(values, follower->values, sizeof(values));
			has_read_shared = !evaluate(anchors, values, tid, false);
		}
		if (has_changed || !has_read_shared)
			err = check_paths(node, thread, (struct path_check){}, true);
	}
	return err;
}

int follow_catch_up(struct mp_node *node, const struct mp_record *write, bool is_per_thread)
{
	struct bp_watch *watch = mp_state(node);
	struct follower *follower = &watch->follower;
	struct traced_thread *thread = map_get(&follower->tracer.threads, write->tid);
	const struct thread_watch *own = thread ? thread->data : NULL;
	int err;

	if (follower->tracer.is_leaving || (is_per_thread && !own) ||
	    (is_per_thread ? own->checked_ns : follower->checked_ns) > write->time_ns ||
	    tracer_expects_hold(&follower->tracer, write->tid))
		return 0;
	err = tracer_serve(&follower->tracer);
	if (err || follower->tracer.is_leaving)
		return err;
	thread = map_get(&follower->tracer.threads, write->tid);
	own = thread ? thread->data : NULL;
	if (own && own->checked_ns > write->time_ns)
		return 0;
	err = own ? check_paths(node, thread, (struct path_check){}, true) : poll_pointers(node);
	return err ?: mp_set_timer(node, POLL_NS, poll_pointers);
}

static bool has_new_threads(const struct tracer *tracer)
{
	const struct traced_thread *thread;

	map_for_each(thread, &tracer->threads) {
		if (!thread->data && !thread->stops_at_calls && !thread->is_exiting)
			return true;
	}
	return false;
}

/* Only a stopped thread shows its thread pointer. PROGRAM stops as soon as it is released. */
static int add_first_threads(struct mp_node *node, bool needs_stops)
{
	struct bp_watch *watch = mp_state(node);
	struct tracer *tracer = &watch->follower.tracer;
	u64 deadline_ns = now_ns() + START_PATIENCE_NS;
	struct traced_thread *thread;
	int err = 0;

	if (!needs_stops) {
		map_for_each(thread, &tracer->threads)
			err = err ?: add_thread(node, thread, 0);
	}
	while (!err && !tracer->is_program && has_new_threads(tracer) && now_ns() < deadline_ns) {
		mp_wait(watch->follower.tracer.child_fd, 1);
		err = on_child_signal(node);
	}
	return err;
}

int follow_start(struct mp_node *node)
{
	struct bp_watch *watch = mp_state(node);
	const struct anchors *anchors = &watch->watchpoints.anchors;
	bool needs_stops = anchors_count(anchors, ANCHOR_THREAD);
	struct follower *follower = &watch->follower;
	int err;

	follower->tracer = (struct tracer){ on_stop, on_end, node, mp_count_sigchld() };
	if (follower->tracer.child_fd < 0)
		return follower->tracer.child_fd;
	if (mp_watch_fd(node, follower->tracer.child_fd, on_child_signal))
		return mp_error(
			EBUSY,
			"only one bp-watch of a run can follow pointers or thread-local variables; give all such paths to the same bp-watch");
	copies_init(&follower->copies, &watch->watchpoints);
	err = tracer_attach(&follower->tracer, mp_target(node), needs_stops);
	if (err) {
		error_context(
			err,
			"cannot attach to the target with ptrace, which a path through a pointer or a thread-local variable needs");
		return err;
	}
	err = add_first_threads(node, needs_stops);
	if (!err && !CAN_HOLD && anchors_count(anchors, ANCHOR_POINTER))
		err = mp_set_timer(node, POLL_NS, poll_pointers);
	return err;
}

void follow_stop(struct mp_node *node)
{
	struct bp_watch *watch = mp_state(node);
	struct traced_thread *thread;

	map_for_each(thread, &watch->follower.tracer.threads)
		on_end(node, thread);
	tracer_detach(&watch->follower.tracer);
}

void follow_fini(struct follower *follower)
{
	follower->tracer.context = NULL;
	tracer_detach(&follower->tracer);
	moves_fini(follower);
}
