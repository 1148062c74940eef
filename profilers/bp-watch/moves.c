// SPDX-License-Identifier: GPL-2.0-only
/* Shows each move of a watch, with the write that caused it, and the time that went unwatched. */
#include "profilers/bp-watch/bp_watch.h"

/* The writes to pointers since the latest check. */
struct assignment {
	u64 first_ns;
	u32 pointers;	 /* a bit for each anchor that was written */
	bool is_several; /* it took more than one instruction */

	/* Of the latest */
	struct mp_record *sample;
	u64 registers[NR_HIT_REGISTERS];
	struct hit_access access;
};

static void free_assignment(void *value)
{
	struct assignment *assignment = value;

	if (assignment)
		free(assignment->sample);
	free(assignment);
}

static u64 user_pc(const struct assignment *assignment)
{
	u64 pc = 0;

	register_value(&assignment->sample->registers, DWARF_PC, &pc);
	return pc;
}

int moves_take_write(struct mp_node *node, u32 anchor, const struct mp_record *sample)
{
	struct bp_watch *watch = mp_state(node);
	bool is_per_thread = watch->watchpoints.anchors.items[anchor].is_per_thread;
	struct assignment *assignment = map_ensure(
		&watch->follower.assignments, is_per_thread ? sample->tid : 0, sizeof(*assignment));
	const struct watchpoint pointer = { .access = HW_BREAKPOINT_W,
					    .address = sample->addr,
					    .size = sizeof(u64) };
	struct mp_record *copy = assignment ? mp_record_copy(sample) : NULL;
	size_t size = sample->registers.mask ? sizeof(assignment->registers) : 0;
	int err;

	if (!copy)
		return -ENOMEM;
	/* One store can write two pointers, and a "rep" or the kernel can write one in parts. */
	if (assignment->sample)
		assignment->is_several |=
			assignment->sample->tid != sample->tid ||
			assignment->sample->ip != sample->ip ||
			(!sample->in_kernel && (assignment->pointers >> anchor & 1));
	else
		assignment->first_ns = sample->time_ns;
	assignment->pointers |= 1U << anchor;
	free(assignment->sample);
	assignment->sample = copy;
	if (size)
		copy->registers = (struct mp_registers){
			HIT_REGISTERS, memcpy(assignment->registers, sample->registers.values, size)
		};
	err = access_find(&assignment->access, node, &watch->instructions, &pointer, sample);
	return err ?: follow_catch_up(node, sample, is_per_thread);
}

static void count_gap(struct follower *follower, const struct hit_finding *move, bool was_held)
{
	follower->nr_moves++;
	follower->nr_gaps += !!move->unwatched;
	follower->nr_unheld += move->unwatched && !was_held;
	follower->gap_ns += move->gap_ns;
}

static int show_move(struct mp_node *node, struct watchpoint *watchpoint,
		     const struct mp_record *record, bool *is_counted)
{
	struct bp_watch *watch = mp_state(node);
	const struct anchor *anchor = &watch->watchpoints.anchors.items[watchpoint->place.anchor];
	const struct assignment *assignment =
		map_get(&watch->follower.assignments, anchor->is_per_thread ? record->tid : 0);
	const struct path_check *check = record->data;
	struct hit_finding move = { watchpoint, *record, .action = "move" };
	bool has_changed = check->changed >> watchpoint->index & 1, was_held = false;
	u64 since_ns = check->previous_ns;

	if (assignment && (assignment->pointers & anchor->pointers)) {
		was_held = !assignment->is_several && assignment->sample->tid == record->tid &&
			   user_pc(assignment) == check->held_pc;
		since_ns = assignment->first_ns;
		move.sample = *assignment->sample;
		move.sample.time_ns = record->time_ns;
		move.access = assignment->access;
		/* The path may have led elsewhere and back. */
		has_changed |= assignment->is_several;
	}
	if (!has_changed)
		return 0;
	watchpoint->address = check->places[watchpoint->index].address;
	if (check->known >> watchpoint->index & 1)
		move.values = (struct hit_values){ check->places[watchpoint->index].value,
						   .from = "memory" };
	if (!was_held)
		move.unwatched = anchor->is_per_thread ? "this thread" : "all threads";
	else if (watchpoint->address && check->has_other_threads &&
		 (!anchor->is_per_thread || check->is_watched_by_others))
		move.unwatched = "other threads";
	move.gap_ns = move.unwatched ? check->end_ns - since_ns : 0;
	if (!*is_counted)
		count_gap(&watch->follower, &move, was_held);
	*is_counted = true;
	return bp_watch_show(node, &move);
}

int moves_take_check(struct mp_node *node, const struct mp_record *record)
{
	const struct path_check *check = record->data;
	struct bp_watch *watch = mp_state(node);
	bool is_counted = false;
	int err = 0;

	watchpoints_for_each(watchpoint, &watch->watchpoints) {
		const typeof(*check->places) *place = &check->places[watchpoint->index];

		if (!watchpoint->place.anchor)
			continue;
		watchpoint->owner_tid = record->tid;
		if (!err && !watch->kernel.bpf && (check->known >> watchpoint->index & 1)) {
			watchpoint->address = place->address;
			err = history_learn(&watch->history, watchpoint, record->pid, place->value,
					    check->end_ns);
		}
		if (!err && !check->is_first && !watch->is_paused && !watch->is_over)
			err = show_move(node, watchpoint, record, &is_counted);
	}
	if (!check->is_first) {
		free_assignment(map_remove(&watch->follower.assignments, 0));
		free_assignment(map_remove(&watch->follower.assignments, record->tid));
	}
	return err;
}

void moves_note_gaps(const struct follower *follower, bool was_cut_short)
{
	const struct assignment *assignment;

	if (follower->nr_unheld)
		mp_note("accesses may be missing: in %" PRIu64 " of %" PRIu64
			" move%s, the thread that assigned the pointer kept running, %s; the gaps add up to %s",
			follower->nr_unheld, follower->nr_moves, plural(follower->nr_moves),
			IS_X86 ? "as it does if it blocks SIGURG or races with another thread" :
				 "as it always does on arm64",
			MP_FORMAT(MP_UNIT_NANOSECONDS, follower->gap_ns));
	else if (follower->nr_gaps)
		mp_note("in %" PRIu64 " of %" PRIu64
			" move%s, only the thread that assigned the pointer was held; other threads went unwatched for %s in all",
			follower->nr_gaps, follower->nr_moves, plural(follower->nr_moves),
			MP_FORMAT(MP_UNIT_NANOSECONDS, follower->gap_ns));
	map_for_each(assignment, &follower->assignments) {
		if (!assignment->sample || was_cut_short)
			continue;
		mp_note("thread %d assigned a pointer on the path, and the watch could not follow before the thread or the run ended, so later accesses may be missing",
			assignment->sample->tid);
		break;
	}
}

void moves_fini(struct follower *follower)
{
	map_fini(&follower->assignments, free_assignment);
}
