// SPDX-License-Identifier: GPL-2.0-only
#include <sys/ioctl.h>

#include "core/capture/source.h"
#include "core/lib/base/error.h"
#include "core/lib/perf/cpus.h"
#include "core/lib/perf/perf_open.h"
#include "core/lib/perf/pmu.h"
#include "events/tracepoints/tracepoint.h"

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
