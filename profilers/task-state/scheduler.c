// SPDX-License-Identifier: GPL-2.0-only
#include "core/base/error.h"
#include "core/recording/replay.h"
#include "core/run/run.h"
#include "events/perf_open.h"
#include "profilers/task-state/scheduler.h"

enum {
	COMMON_FLAGS_OFFSET = 2,
	HARD_OR_SOFT_INTERRUPT = 0x08 | 0x10,
};

static const struct mp_event switch_event = { "context switches" };

static struct source *last_source(const struct mp_node *node)
{
	const struct sources *sources = &node->run->capture.sources;

	return sources->list.items[sources->list.nr - 1];
}

/* Leaves @event NULL if there is no such tracepoint to be had. */
static int open_tracepoint(struct mp_node *node, const char *name, const struct mp_event **event)
{
	struct run *run = node->run;
	kernel_event_vec events = {};
	struct kernel_event found = {};

	if (!(run->replay ? replay_find(run->replay, name, NULL, &events) :
			    catalog_find(run->catalog, name, &(struct probe_scope){}, &events)))
		found = events.items[0];
	vec_fini(&events);
	error_clear();
	if (!found.event || !found.event->tracepoint || mp_probe_event(node, &found.attr))
		return 0;
	*event = found.event;
	found.attr.sample_type |= PERF_SAMPLE_CALLCHAIN;
	return run->replay ? replay_bind_found(run->replay, node, &found, found.event) :
			     mp_open_event(node, &found.attr, found.event);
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
	last_source(node)->hears_others = mp_is_replay(node);
	err = find_field(scheduler->leaving, "prev_pid", &scheduler->prev_pid);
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
	last_source(node)->hears_others = true;
	last_source(node)->may_have_stack = false;
	return find_field(scheduler->waking, "pid", &scheduler->woken_pid);
}

static int open_switching(struct scheduler *scheduler, struct mp_node *node)
{
	struct replay *replay = node->run->replay;
	struct perf_event_attr attr = perf_dummy_attr();
	struct kernel_event found = {};
	int err;

	if (replay) {
		vec_for_each(at, &replay->recording->events) {
			if ((*at)->attr.context_switch && !found.event)
				found.event = &(*at)->event;
		}
		if (!found.event)
			return 0;
	}
	attr.context_switch = 1;
	scheduler->switching = &switch_event;
	err = replay ? replay_bind_found(replay, node, &found, &switch_event) :
		       mp_open_event(node, &attr, &switch_event);
	if (!err) {
		last_source(node)->wants_switches = true;
		last_source(node)->may_have_stack = false;
	}
	return err;
}

static int report_gaps(const struct scheduler *scheduler, const struct mp_node *node)
{
	const struct replay *replay = node->run->replay;

	if (!scheduler->leaving && !scheduler->switching)
		return mp_usage_error(
			"%s has no context switches; record with 'memprof task-state --record', or 'perf record --switch-events -e sched:sched_switch -e sched:sched_waking'",
			replay->name);
	if (replay && !scheduler->leaving)
		mp_note("%s lacks sched:sched_switch, so waits show as off-cpu", replay->name);
	else if (!scheduler->leaving && !perf_features()->open_err)
		mp_note("task-state cannot read the scheduler's tracepoints, which takes root, so waits show as off-cpu, with no stack or waker");
	return 0;
}

int scheduler_open(struct scheduler *scheduler, struct mp_node *node)
{
	int err = mp_is_replay(node) || perf_features()->kernel ? open_leaving(scheduler, node) : 0;

	if (!err && scheduler->leaving)
		err = open_waking(scheduler, node);
	err = err ?: open_switching(scheduler, node);
	err = err ?: node_watch_tasks(node, TASK_DETAIL_NAMES);
	return err ?: report_gaps(scheduler, node);
}

bool scheduler_in_interrupt(const struct mp_record *record)
{
	return record->size > COMMON_FLAGS_OFFSET &&
	       (((const u8 *)record->data)[COMMON_FLAGS_OFFSET] & HARD_OR_SOFT_INTERRUPT);
}
