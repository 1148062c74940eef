// SPDX-License-Identifier: GPL-2.0-only
#include "core/lib/base/error.h"
#include "core/lib/perf/perf_open.h"
#include "profilers/task-state/scheduler.h"

enum {
	COMMON_FLAGS_OFFSET = 2,
	HARD_OR_SOFT_INTERRUPT = 0x08 | 0x10,
};

/*
 * The lowest four bits of prev_state have always meant the same. Before Linux 4.14 several could be
 * set, and an idle kernel thread had NO_LOAD beside UNINTERRUPTIBLE. The mark of a preemption has
 * moved often.
 */
enum {
	INTERRUPTIBLE = 0x1,
	UNINTERRUPTIBLE = 0x2,
	STOPPED_OR_TRACED = 0xc,
	DEAD_OR_ZOMBIE = 0x30,
	PARKED_OR_IDLE = 0xc0,
	NO_LOAD = 0x400,
};

/* Leaves @event NULL if there is no such tracepoint to be had. */
static int open_tracepoint(struct mp_node *node, const char *name, const struct mp_event **event)
{
	struct mp_kernel_events events = {};
	struct mp_kernel_event found = {};

	if (!mp_find_events(node, name, &events))
		found = events.items[0];
	free(events.items);
	error_clear();
	if (!found.event || !found.event->tracepoint || mp_probe_event(node, &found.attr))
		return 0;
	*event = found.event;
	found.attr.sample_type |= PERF_SAMPLE_CALLCHAIN;
	return mp_open_found(node, &found, false);
}

static int find_field(const struct mp_event *event, const char *name, const struct mp_field **field)
{
	*field = mp_event_field(event, name);
	return *field ? 0 : mp_error(ENODATA, "%s lacks the field %s", event->name, name);
}

static int open_leaving(struct scheduler *scheduler, struct mp_node *node)
{
	int err = open_tracepoint(node, "sched:sched_switch", &scheduler->leaving);

	if (err || !scheduler->leaving)
		return err;
	if (mp_is_replay(node))
		err = mp_tune_input(node, scheduler->leaving, MP_INPUT_OTHER_TASKS);
	err = err ?: find_field(scheduler->leaving, "prev_pid", &scheduler->prev_pid);
	err = err ?: find_field(scheduler->leaving, "prev_state", &scheduler->prev_state);
	return err ?: find_field(scheduler->leaving, "next_pid", &scheduler->next_pid);
}

/* sched_wakeup may fire on the woken thread's CPU, where the waker is not known. */
static int open_waking(struct scheduler *scheduler, struct mp_node *node)
{
	int err = open_tracepoint(node, "sched:sched_waking", &scheduler->waking);

	if (!err && !scheduler->waking)
		err = open_tracepoint(node, "sched:sched_wakeup", &scheduler->waking);
	if (err || !scheduler->waking)
		return err;
	err = mp_tune_input(node, scheduler->waking, MP_INPUT_OTHER_TASKS | MP_INPUT_NO_STACKS);
	return err ?: find_field(scheduler->waking, "pid", &scheduler->woken_pid);
}

static int report_gaps(const struct scheduler *scheduler, const struct mp_node *node)
{
	const char *recording = mp_recording_name(node);

	if (!scheduler->leaving && !scheduler->has_switches)
		return mp_usage_error(
			"%s has no context switches; record with 'memprof task-state --record', or 'perf record --switch-events -e sched:sched_switch -e sched:sched_waking'",
			recording);
	if (recording && !scheduler->leaving)
		mp_note("%s lacks sched:sched_switch, so waits show as off-cpu", recording);
	else if (!scheduler->leaving && !perf_features()->open_err)
		mp_note("task-state cannot read the scheduler's tracepoints, which needs root, so waits show as off-cpu, with no stack or waker");
	return 0;
}

int scheduler_open(struct scheduler *scheduler, struct mp_node *node)
{
	int err = mp_is_replay(node) || perf_features()->kernel ? open_leaving(scheduler, node) : 0;

	if (!err && scheduler->leaving)
		err = open_waking(scheduler, node);
	if (err)
		return err;
	err = mp_watch_switches(node);
	scheduler->has_switches = !err;
	if (err == -ENOENT && mp_is_replay(node))
		err = 0;
	err = err ?: mp_watch_tasks(node, MP_WATCH_NAMES);
	return err ?: report_gaps(scheduler, node);
}

bool scheduler_in_interrupt(const struct mp_record *record)
{
	return record->size > COMMON_FLAGS_OFFSET &&
	       (((const u8 *)record->data)[COMMON_FLAGS_OFFSET] & HARD_OR_SOFT_INTERRUPT);
}

enum state state_from_bits(u64 bits)
{
	if (bits & UNINTERRUPTIBLE)
		return bits & NO_LOAD ? STATE_SLEEPING : STATE_BLOCKED;
	if (bits & STOPPED_OR_TRACED)
		return STATE_STOPPED;
	if (bits & (INTERRUPTIBLE | PARKED_OR_IDLE))
		return STATE_SLEEPING;
	return bits & DEAD_OR_ZOMBIE ? STATE_UNKNOWN : STATE_RUNNABLE;
}
