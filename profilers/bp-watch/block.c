// SPDX-License-Identifier: GPL-2.0-only
#include <memprof/breakpoint.h>

#include "core/lib/base/words.h"
#include "core/lib/perf/perf_open.h"
#include "core/lib/proc/procfs.h"
#include "core/lib/symbols/naming.h"
#include "core/lib/symbols/own_frame.h"
#include "profilers/bp-watch/bp_watch.h"

const struct mp_event block_change_event = { "bp-watch's blocks" };

struct block_change {
	u32 anchor;
	const char *action;
	struct block_life life;
	u64 gap_ns;
};

int blocks_setup(struct mp_node *node)
{
	struct bp_watch *watch = mp_state(node);
	struct blocks *blocks = &watch->blocks;
	size_t index = mp_nr_inputs(node);
	int err = mp_open_selector(node, "heap/-g --free-stacks --hold-new-stacks/");

	if (err)
		return err;
	blocks->event = mp_input(node, index);
	blocks->action = mp_event_field(blocks->event, "action");
	blocks->address = mp_event_field(blocks->event, "address");
	blocks->size = mp_event_field(blocks->event, "size");
	blocks->held = mp_event_field(blocks->event, "held");
	return 0;
}

static bool has_line(const struct mp_frames *frames, const struct anchor *anchor)
{
	for (size_t i = 0; i < frames->nr; i++) {
		const char *file = frames->items[i].file;
		size_t folders = file ? strlen(file) - strlen(anchor->name) : 0;

		if (file && frames->items[i].line == anchor->base.offset &&
		    ends_with(file, anchor->name) && (!folders || file[folders - 1] == '/'))
			return true;
	}
	return false;
}

/* Returns a bit for each anchor whose line the stack has, or an error. */
static s64 find_lines(struct bp_watch *watch, const struct mp_stack *stack)
{
	const struct anchors *anchors = &watch->watchpoints.anchors;
	struct blocks *blocks = &watch->blocks;
	struct mp_frames frames;
	u32 found = 0;

	if (!stack || map_get(&blocks->other_stacks, (uintptr_t)stack))
		return 0;
	if (stack_expand(stack, &blocks->frames, &frames))
		return -ENOMEM;
	anchors_for_each(i, anchors)
		found |= (u32)has_line(&frames, &anchors->items[i]) << i;
	return found ? (s64)found : map_put(&blocks->other_stacks, (uintptr_t)stack, blocks);
}

/* Whether the bytes at @offset of the block have all that is watched in it, or else any of it. */
static bool covers(const struct watchpoints *set, u32 anchor, s64 offset, u64 size, bool wants_all)
{
	watchpoints_for_each(watchpoint, set) {
		s64 start = (s64)watchpoint->place.offset - offset, end = start + watchpoint->size;

		if (watchpoint->place.anchor != anchor)
			continue;
		if (wants_all ? start >= (s64)size : start < (s64)size && end > 0)
			return !wants_all;
	}
	return wants_all;
}

static int queue_change(struct mp_node *node, u32 anchor, const char *action,
			const struct mp_record *call, u64 gap_ns)
{
	struct bp_watch *watch = mp_state(node);
	const struct block_change change = { anchor, action, watch->blocks.items[anchor].now,
					     gap_ns };
	struct mp_record record = *call;

	record.event = &block_change_event;
	record.data = &change;
	record.size = sizeof(change);
	return mp_queue_record(node, &record);
}

/*
 * A new thread copies the breakpoints while it holds the lock of its creator's events. Opening an
 * event on the creator takes that lock too, and so waits until the copies can be reached.
 */
static void await_clones(int pid)
{
	const struct perf_event_attr attr = perf_dummy_attr();
	auto_ints int_vec tids = {};

	proc_list_threads(&tids, pid);
	vec_for_each(tid, &tids)
		perf_probe(&attr, *tid, -1);
}

static int place_watchpoint(struct mp_node *node, struct watchpoint *watchpoint, int pid,
			    u64 block_address)
{
	struct bp_watch *watch = mp_state(node);
	struct mp_breakpoint pieces[MAX_PIECES];
	u64 values[MAX_ANCHORS], bytes;
	int err;

	values[watchpoint->place.anchor] = block_address;
	watchpoint->address = watchpoint_locate(watchpoint, values);
	for (u32 i = 0; i < watchpoint->nr_pieces; i++)
		pieces[i] = mp_breakpoint_of_target(node, &watchpoint->pieces[i].event);
	err = bp_watch_move(watch, watchpoint, pieces, watchpoint->address);
	/* A thread that is created during a move may copy the old address, or a disabled state. */
	await_clones(pid);
	err = err ?: bp_watch_move(watch, watchpoint, pieces, watchpoint->address);
	await_clones(pid);
	if (!watch->is_paused)
		bp_watch_arm(node, true);
	if (err || !memory_read(pid, watchpoint->address, watchpoint->size, &bytes))
		return err;
	bp_watch_learn(watch, watchpoint, pid, watchpoint->address, bytes, false);
	return history_learn(&watch->history, watchpoint, pid, bytes, now_ns());
}

static struct block_call call_of(const struct mp_record *record)
{
	return (struct block_call){ record->tid, record->time_ns, record->stack };
}

static int adopt(struct mp_node *node, u32 anchor, const struct mp_record *call)
{
	struct bp_watch *watch = mp_state(node);
	struct blocks *blocks = &watch->blocks;
	struct watched_block *block = &blocks->items[anchor];
	u64 size = mp_field_integer(blocks->size, call);
	int err = 0;

	if (!covers(&watch->watchpoints, anchor, 0, size, true)) {
		block->nr_too_small++;
		return 0;
	}
	block->pid = call->pid;
	block->address = mp_field_integer(blocks->address, call);
	block->now = (struct block_life){ BLOCK_LIVE, size, call_of(call) };
	watchpoints_for_each(watchpoint, &watch->watchpoints) {
		if (!err && watchpoint->place.anchor == anchor)
			err = place_watchpoint(node, watchpoint, block->pid, block->address);
	}
	return err   ?:
		       queue_change(
			       node, anchor, "alloc", call,
			       mp_field_integer(blocks->held, call) ? 0 : now_ns() - call->time_ns);
}

/* A realloc() that leaves the block in place gives a free, and then an allocation of one stack. */
static bool is_resizing(const struct watched_block *block, const struct mp_record *call, s64 offset)
{
	return !offset && call->tid == block->now.free.tid && call->stack == block->now.free.stack;
}

static int follow_block(struct mp_node *node, u32 anchor, const struct mp_record *call,
			bool is_free)
{
	struct bp_watch *watch = mp_state(node);
	struct watched_block *block = &watch->blocks.items[anchor];
	u64 size = mp_field_integer(watch->blocks.size, call);
	s64 offset = (s64)(mp_field_integer(watch->blocks.address, call) - block->address);
	struct block_life *life = &block->now;

	if (call->pid != block->pid)
		return 0;
	if (is_free && life->state == BLOCK_LIVE && !offset) {
		life->state = BLOCK_FREED;
		life->free = call_of(call);
		return queue_change(node, anchor, "free", call, 0);
	}
	if (is_free || life->state != BLOCK_FREED ||
	    !covers(&watch->watchpoints, anchor, offset, size, false))
		return 0;
	if (is_resizing(block, call, offset)) {
		life->state = BLOCK_LIVE;
		life->size = size;
		block->resized_free_ns = life->free.time_ns;
		return queue_change(node, anchor, "realloc", call, 0);
	}
	life->state = BLOCK_REUSED;
	return queue_change(node, anchor, "reuse", call, 0);
}

int blocks_take_call(struct mp_node *node, const struct mp_record *record)
{
	struct bp_watch *watch = mp_state(node);
	struct mp_bytes action = mp_field_bytes(watch->blocks.action, record);
	bool is_free = action.size == strlen("free") && !memcmp(action.data, "free", action.size);
	int err = 0;

	anchors_for_each(i, &watch->watchpoints.anchors) {
		s64 lines;

		if (watch->blocks.items[i].now.state != BLOCK_AWAITED) {
			err = err ?: follow_block(node, i, record, is_free);
		} else if (!err && !is_free && !watch->is_over) {
			lines = find_lines(watch, record->stack);
			err = lines < 0 ? (int)lines : lines >> i & 1 ? adopt(node, i, record) : 0;
		}
	}
	return err;
}

int blocks_take_change(struct mp_node *node, const struct mp_record *record)
{
	const struct block_change *change = record->data;
	struct bp_watch *watch = mp_state(node);
	struct watched_block *block = &watch->blocks.items[change->anchor];
	struct hit_finding finding = { .sample = *record,
				       .action = change->action,
				       .unwatched = change->gap_ns ? "all threads" : NULL,
				       .gap_ns = change->gap_ns };

	if (change->life.state == BLOCK_FREED &&
	    change->life.free.time_ns <= block->resized_free_ns)
		return 0;
	block->at_hit = change->life;
	if (change->gap_ns)
		mp_note("accesses may be missing: the block was watched only %s after its allocation, since its thread was not held",
			MP_FORMAT(MP_UNIT_NANOSECONDS, change->gap_ns));
	if (record->stack && record->stack->nr)
		finding.access = (struct hit_access){ record->stack->entries[0], .is_exact = true };
	watchpoints_for_each(watchpoint, &watch->watchpoints) {
		finding.watchpoint = watchpoint;
		if (watchpoint->place.anchor == change->anchor && !watch->is_over)
			return bp_watch_show(node, &finding);
	}
	return 0;
}

const struct watched_block *block_of(struct mp_node *node, const struct watchpoint *watchpoint)
{
	const struct bp_watch *watch = mp_state(node);

	return watchpoint->is_in_block ? &watch->blocks.items[watchpoint->place.anchor] : NULL;
}

bool block_is_foreign(struct mp_node *node, const struct watchpoint *watchpoint, int pid)
{
	struct bp_watch *watch = mp_state(node);
	struct watched_block *block = &watch->blocks.items[watchpoint->place.anchor];

	if (!watchpoint->is_in_block || pid == block->pid)
		return false;
	if (!block->has_noted_others)
		mp_note("only process %d, which allocated the block, is watched; accesses by process %d to its own memory at that address are left out",
			block->pid, pid);
	block->has_noted_others = true;
	return true;
}

/*
 * heap's recorder is on the stack of each call to an allocator. In a process that it was attached
 * to, the recorder lies in no file.
 */
bool stack_is_in_allocator(const struct mp_stack *stack)
{
	static const char functions[] =
		"free cfree malloc calloc realloc __libc_free __libc_malloc __libc_calloc "
		"__libc_realloc __GI___libc_free __GI___libc_malloc __GI___libc_realloc "
		"_int_free _int_malloc _int_realloc malloc_consolidate";

	for (size_t i = stack ? stack->nr_kernel : 0; stack && i < stack->nr; i++) {
		struct site *site = stack->entries[i].site;

		if (!site || !site->module || site->module->kind == MODULE_JIT)
			return i > stack->nr_kernel && stack->entries[i - 1].site &&
			       site_is_library(stack->entries[i - 1].site);
		site_name(site);
		if (ends_with(site->module->name, "/memprof/heap.so") ||
		    (site->frames &&
		     has_word(functions, site->frames[site->nr_frames - 1].function ?: "?")))
			return true;
	}
	return false;
}

void blocks_note_awaited(struct mp_node *node)
{
	const struct bp_watch *watch = mp_state(node);

	anchors_for_each(i, &watch->watchpoints.anchors) {
		const struct anchor *anchor = &watch->watchpoints.anchors.items[i];
		const struct watched_block *block = &watch->blocks.items[i];

		if (anchor->kind != ANCHOR_BLOCK || block->now.state != BLOCK_AWAITED)
			continue;
		if (block->nr_too_small)
			mp_note("nothing was watched: each block that %s:%" PRIu64
				" allocated was too small to contain the watched bytes; check the offset or the type",
				anchor->name, anchor->base.offset);
		else
			mp_note("nothing was watched: no block was allocated at %s:%" PRIu64
				"; 'memprof heap --allocations' lists the lines that allocate",
				anchor->name, anchor->base.offset);
	}
}

void blocks_fini(struct blocks *blocks)
{
	map_fini(&blocks->other_stacks, NULL);
	vec_fini(&blocks->frames);
}
