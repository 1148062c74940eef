// SPDX-License-Identifier: GPL-2.0-only
#include <sys/ioctl.h>

#include "core/capture/source.h"
#include "core/lib/base/error.h"
#include "core/lib/perf/cpus.h"
#include "core/lib/perf/perf_open.h"
#include "core/lib/perf/pmu.h"
#include "core/lib/proc/cgroup.h"
#include "core/lib/proc/descriptors.h"
#include "events/tracepoints/tracepoint.h"

/* A thread is missed only if it descends from one missed in each round before. */
enum {
	MAX_ATTACH_ROUNDS = 4
};

static void adapt_to_target(struct perf_event_attr *attr, const struct mp_target *target)
{
	const struct perf_features *features = perf_features();

	attr->exclude_kernel |= !features->kernel;
	attr->exclude_hv |= !features->kernel;
	attr->inherit = mp_target_is_tasks(target) && !is_bpf_output(attr);
	attr->inherit_thread = attr->inherit && !target->inherit && features->inherit_thread;
}

static void adapt_to_rings(struct perf_event_attr *attr, const struct source_request *request)
{
	const struct mp_tracepoint *tracepoint = request->event->tracepoint;

	attr->sample_type |=
		PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_CPU;
	if (tracepoint && tracepoint->reported_twice && attr->inherit)
		attr->sample_type |= PERF_SAMPLE_STREAM_ID;
	attr->sample_id_all = 1;
	attr->use_clockid = 1;
	attr->clockid = CLOCK_MONOTONIC;
	attr->write_backward = request->overwrite;
	attr->read_format = perf_features()->lost_count ? PERF_FORMAT_LOST : 0;
}

static int add_for_pmu(struct sources *sources, const struct mp_target *target,
		       const struct source_request *request, const struct core_pmu *pmu)
{
	struct source *source = calloc(1, sizeof(*source));

	if (!source || vec_push(&sources->list, source)) {
		free(source);
		return -ENOMEM;
	}
	source->node = request->node;
	source->event = request->event;
	source->bpf_fd = request->bpf_fd;
	source->attr = core_pmu_event(pmu, request->attr);
	source->may_have_stack = source->attr.sample_type & PERF_SAMPLE_CALLCHAIN;
	source->attr.sample_type &= ~(u64)PERF_SAMPLE_CALLCHAIN;
	adapt_to_target(&source->attr, target);

	if (source->bpf_fd < 0)
		adapt_to_rings(&source->attr, request);
	source->layout = layout_of(&source->attr);

	/* Only a ring forces an inherited event to be opened for each CPU. */
	if (source->bpf_fd >= 0 && mp_target_is_tasks(target) && !target->some_cpus)
		return vec_push(&source->cpus, -1);
	/* A thread may be named, and map its code, on a CPU that -C leaves out. */
	if (!request->node)
		return cpus_online(&source->cpus);
	vec_for_each(cpu, &target->cpus) {
		if (core_pmu_has_cpu(pmu, *cpu) && vec_push(&source->cpus, *cpu))
			return -ENOMEM;
	}
	return 0;
}

static int pmus_for(core_pmu_vec *pmus, const struct perf_event_attr *attr)
{
	return pmu_event_is_generic(attr) ? core_pmus_read(pmus, PMU_SYSFS) :
					    vec_push(pmus, (struct core_pmu){});
}

int sources_add(struct sources *sources, const struct mp_target *target,
		const struct source_request *request)
{
	guarded(core_pmus_fini) core_pmu_vec pmus = {};
	int err = pmus_for(&pmus, request->attr);

	vec_for_each(pmu, &pmus)
		err = err ?: add_for_pmu(sources, target, request, pmu);
	return err;
}

/* A thread of the target that lives, or else memprof itself; -1 for all threads. */
static int thread_to_probe(const struct mp_target *target)
{
	struct perf_event_attr dummy = perf_dummy_attr();

	vec_for_each(task, &target->tasks) {
		int tid = task->id.tid ?: task->id.pid;

		if (perf_probe(&dummy, tid, -1) != -ESRCH)
			return tid;
	}
	return mp_target_is_tasks(target) ? 0 : -1;
}

int sources_probe(const struct mp_target *target, const struct perf_event_attr *attr)
{
	guarded(core_pmus_fini) core_pmu_vec pmus = {};
	int err = pmus_for(&pmus, attr), tid = thread_to_probe(target);

	vec_for_each(pmu, &pmus) {
		struct perf_event_attr adapted = core_pmu_event(pmu, attr);
		const int_vec *cpus = pmu->type ? &pmu->cpus : &target->cpus;

		adapt_to_target(&adapted, target);
		err = err ?: perf_probe(&adapted, tid, cpus->items[0]);
	}
	return err;
}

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
	if (!err && sources->list.nr)
		err = cgroups_check_perf_events(&target->cgroups);
	if (err == -ENOENT && has_only_bpf_outputs(sources)) {
		error_clear();
		return bind_all(sources, -1, 0);
	}
	vec_for_each(cgroup, &target->cgroups)
		err = err ?: bind_all(sources, cgroup->fd, PERF_FLAG_PID_CGROUP);
	return err || target->cgroups.nr ? err : bind_all(sources, -1, 0);
}

void sources_fini(struct sources *sources)
{
	vec_for_each(source, &sources->list) {
		vec_for_each(binding, &(*source)->bindings) {
			close_fd(&(*binding)->fd);
			free(*binding);
		}
		vec_fini(&(*source)->bindings);
		if ((*source)->observer_holder_fd)
			close((*source)->observer_holder_fd);
		ints_fini(&(*source)->cpus);
		free((*source)->echoes);
		kernel_filter_fini(&(*source)->kernel_filter);
		mp_expr_free((*source)->filter);
		free(*source);
	}
	vec_fini(&sources->list);
	map_fini(&sources->bindings, NULL);
}

void source_keep_cpus(struct source *source, const int_vec *wanted)
{
	size_t kept = 0;

	vec_for_each(cpu, &source->cpus) {
		if (ints_contain(wanted, *cpu))
			source->cpus.items[kept++] = *cpu;
	}
	source->cpus.nr = kept;
}

bool source_widen(struct source *source)
{
	struct perf_event_attr dummy = perf_dummy_attr();

	if (source->recorded || perf_probe(&dummy, -1, source->cpus.items[0]))
		return false;
	source->attr.inherit = source->attr.inherit_thread = 0;
	source->is_machine_wide = source->hears_others = true;
	return true;
}

int source_narrow_cpus(struct source *source, const char *list)
{
	auto_ints int_vec wanted = {};

	if (cpus_parse(source->recorded ? &source->cpus : &wanted, list))
		return mp_usage_error(
			"cpus= takes a list of CPUs without repeats, such as 0-3,8, not '%s'",
			list);
	if (!source->recorded)
		source_keep_cpus(source, &wanted);
	if (source->cpus.nr)
		return 0;
	return mp_usage_error(
		"no CPU in cpus=%s is both online and selected by -C; choose other CPUs", list);
}

void source_disable(struct source *source)
{
	vec_for_each(binding, &source->bindings) {
		if ((*binding)->fd >= 0)
			ioctl((*binding)->fd, PERF_EVENT_IOC_DISABLE, 0);
	}
}

static u64 binding_read_lost(const struct binding *binding)
{
	struct {
		u64 count, lost;
	} values;

	if (binding->fd < 0 || read(binding->fd, &values, sizeof(values)) != sizeof(values))
		return 0;
	return values.lost;
}

void binding_close(struct binding *binding)
{
	binding->source->closed_lost += binding_read_lost(binding);
	close_fd(&binding->fd);
}

u64 source_read_lost(const struct source *source)
{
	u64 lost = source->closed_lost;

	vec_for_each(binding, &source->bindings)
		lost += binding_read_lost(*binding);
	return lost;
}
