// SPDX-License-Identifier: GPL-2.0-only
/* Opens the sources on the target: on its threads, on its cgroups, or on the whole machine. */
#include <sys/ioctl.h>

#include "core/capture/source.h"
#include "core/lib/base/error.h"
#include "core/lib/perf/perf_open.h"
#include "core/lib/proc/cgroup.h"
#include "core/lib/proc/descriptors.h"

/* A thread is missed only if it descends from one missed in each round before. */
enum {
	MAX_ATTACH_ROUNDS = 4
};

/* The leader has just been bound to the same thread or cgroup, unless that has gone. */
static int leader_fd(const struct source *source, int cpu)
{
	const struct source *leader = source->leader;

	for (size_t i = leader ? leader->bindings.nr : 0; i--;) {
		if (leader->bindings.items[i]->cpu == cpu)
			return leader->bindings.items[i]->fd;
	}
	return -1;
}

static int set_observer(const struct source *source, int fd)
{
	array_for_each(program, source->observers) {
		if (!ioctl(fd, PERF_EVENT_IOC_SET_BPF, *program))
			return 0;
	}
	return mp_error(errno, "cannot attach a BPF program to the samples of %s: %m",
			source->event->name);
}

/*
 * A tracepoint runs each program for all its events, so one descriptor holds it. That one is not
 * inherited: on recent kernels, the end of an inherited copy takes the program off the tracepoint.
 */
static int attach_observer(const struct sources *sources, struct source *source,
			   const struct binding *binding, int where, unsigned long flags)
{
	struct perf_event_attr attr = { PERF_TYPE_TRACEPOINT, sizeof(attr), source->attr.config,
					.disabled = 1 };
	int fd;

	if (source->attr.type != PERF_TYPE_TRACEPOINT)
		return set_observer(source, binding->fd);
	vec_for_each(other, &sources->list) {
		if ((*other)->observer_holder_fd && (*other)->attr.config == attr.config)
			return 0;
	}
	fd = perf_open_in_group(&attr, where, binding->cpu, -1, flags);
	if (fd < 0)
		return fd == -ESRCH ? 0 :
				      perf_open_error(fd, source->event->name, flags ? -1 : where);
	source->observer_holder_fd = fd;
	return set_observer(source, fd);
}

/* @where is a thread, -1 for all of them, or with PERF_FLAG_PID_CGROUP a cgroup's descriptor. */
static int bind_source(struct sources *sources, struct source *source, int where, int cpu,
		       unsigned long flags)
{
	int fd = perf_open_in_group(&source->attr, where, cpu, leader_fd(source, cpu), flags);
	struct binding *binding;
	int err;

	/* A thread with inherited breakpoints may have no debug registers for a second set. */
	if (fd == -ESRCH || (fd == -ENOSPC && sources->overlap && !source->is_by_thread))
		return 0;
	if (fd < 0)
		return perf_open_error(fd, source->event->name, flags ? -1 : where);
	binding = malloc(sizeof(*binding));
	if (!binding || vec_push(&source->bindings, binding)) {
		free(binding);
		close(fd);
		return -ENOMEM;
	}
	*binding = (struct binding){ .source = source, .fd = fd, .cpu = cpu };
	err = kernel_filter_apply(source, fd);
	if (!err && *source->observers)
		err = attach_observer(sources, source, binding, where, flags);
	if (err)
		return err;
	if (source->bpf_fd >= 0 ? ioctl(fd, PERF_EVENT_IOC_SET_BPF, source->bpf_fd) :
				  ioctl(fd, PERF_EVENT_IOC_ID, &binding->id))
		return mp_error(errno, "cannot set up %s: %m", source->event->name);
	return source->bpf_fd >= 0 ? 0 : map_put(&sources->bindings, binding->id, binding);
}

int source_bind_thread(struct sources *sources, struct source *source, int tid)
{
	int err = 0;

	vec_for_each(cpu, &source->cpus)
		err = err ?: bind_source(sources, source, tid, *cpu, 0);
	return err;
}

static int bind_all(struct sources *sources, int where, unsigned long flags)
{
	int err = 0;

	vec_for_each(source, &sources->list) {
		bool is_outlet = is_bpf_output(&(*source)->attr) || (*source)->is_machine_wide ||
				 (flags == PERF_FLAG_PID_CGROUP && (*source)->hears_others);

		if ((*source)->is_replaced || (*source)->is_by_thread ||
		    (is_outlet && (*source)->bindings.nr))
			continue;
		vec_for_each(cpu, &(*source)->cpus)
			if (!err)
				err = bind_source(sources, *source, is_outlet ? -1 : where, *cpu,
						  is_outlet ? 0 : flags);
	}
	return err;
}

static int reserve_descriptors(const struct sources *sources, size_t count, const char *what)
{
	size_t each = 0, once = 0;
	char purpose[64];

	vec_for_each(source, &sources->list) {
		if (!(*source)->is_replaced)
			*(is_bpf_output(&(*source)->attr) ? &once : &each) += (*source)->cpus.nr;
	}
	snprintf(purpose, sizeof(purpose), "measuring %zu %s%s", count, what, plural(count));
	return descriptors_reserve(count * each + once, purpose);
}

/* Returns the number of threads that were new, or an error. */
static int attach_new_threads(struct sources *sources, const struct mp_target *target,
			      struct map *attached)
{
	auto_ints int_vec fresh = {};
	struct mp_threads threads = {};
	int err = mp_target_list_threads(target, &threads);

	vec_for_each(thread, &threads) {
		if (!err && !map_get(attached, thread->tid))
			err = vec_push(&fresh, thread->tid) ?:
				      map_put(attached, thread->tid, attached);
	}
	vec_fini(&threads);
	sources->overlap |= fresh.nr && attached->nr > fresh.nr;
	if (!err && fresh.nr)
		err = reserve_descriptors(sources, fresh.nr, "thread");
	vec_for_each(tid, &fresh)
		err = err ?: bind_all(sources, *tid, 0);
	return err ?: (int)fresh.nr;
}

static int attach_threads(struct sources *sources, const struct mp_target *target)
{
	struct map attached = {};
	int found = 1;

	/* A thread born meanwhile may not have inherited the events, so it gets its own. */
	for (int round = 0; found > 0 && round < MAX_ATTACH_ROUNDS; round++)
		found = attach_new_threads(sources, target, &attached);
	map_fini(&attached, NULL);
	return MIN(found, 0);
}

bool sources_reach_unwanted_children(const struct mp_target *target)
{
	return mp_target_is_tasks(target) && !target->inherit && !target->is_recorded &&
	       !perf_features()->inherit_thread && !perf_features()->open_err;
}

/* BPF programs choose their cgroups themselves, so only the task events would follow a cgroup. */
static bool has_only_bpf_outputs(const struct sources *sources)
{
	bool has_output = false;

	vec_for_each(source, &sources->list) {
		if ((*source)->node && !is_bpf_output(&(*source)->attr))
			return false;
		has_output |= !!(*source)->node;
	}
	return has_output;
}

int sources_attach(struct sources *sources, const struct mp_target *target)
{
	bool has_counters = false;
	int err;

	if (!sources->list.nr)
		return 0;
	/*
	 * Other events start enabled. Enabling them later races with fork(), which can leave a new
	 * thread with a disabled copy.
	 */
	vec_for_each(source, &sources->list) {
		(*source)->attr.disabled = (*source)->attr.enable_on_exec =
			mp_program_awaits_exec(target->program) && !(*source)->is_machine_wide;
		has_counters |= (*source)->only_counts;
	}
	if (mp_target_is_tasks(target)) {
		if (has_counters && sources_reach_unwanted_children(target))
			mp_note("the counts of hardware events and clocks include new child processes, because a kernel before Linux 5.13 cannot follow only the new threads");
		return attach_threads(sources, target);
	}
	err = reserve_descriptors(sources, MAX(target->cgroups.nr, 1),
				  target->cgroups.nr ? "cgroup" : "machine");
	err = err ?: cgroups_check_perf_events(&target->cgroups);
	if (err == -ENOENT && has_only_bpf_outputs(sources)) {
		error_clear();
		return bind_all(sources, -1, 0);
	}
	vec_for_each(cgroup, &target->cgroups)
		err = err ?: bind_all(sources, cgroup->fd, PERF_FLAG_PID_CGROUP);
	return err || target->cgroups.nr ? err : bind_all(sources, -1, 0);
}
