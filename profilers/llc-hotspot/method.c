// SPDX-License-Identifier: GPL-2.0-only
#include "core/lib/base/words.h"
#include "core/lib/base/file.h"
#include "core/lib/perf/generic.h"
#include "core/lib/perf/perf_open.h"
#include "core/lib/perf/pmu_terms.h"
#include "core/lib/symbols/registers.h"
#include "profilers/llc-hotspot/planner.h"

/* Intel's events for retired memory accesses, which have Data_LA in its lists. */
enum {
	MEM_TRANS_RETIRED = 0xcd,
	MEM_INST_RETIRED = 0xd0,
	MEM_LOAD_MISC_RETIRED = 0xd4,
};

const char *const method_names[] = { "precise", "counter", "timer", "best" };

void plan_fini(struct llc_plan *plan)
{
	vec_for_each(event, &plan->events)
		ints_fini(&event->cpus);
	vec_fini(&plan->events);
	buf_fini(&plan->names);
	strings_fini(&plan->notes);
}

void names_add(struct buf *list, const char *name)
{
	size_t size = strlen(name);

	for (const char *at = buf_string(list); size && (at = strstr(at, name)); at++) {
		if ((at == list->data || at[-1] == ' ') && (!at[size] || at[size] == ','))
			return;
	}
	if (size)
		words_add(list, name);
}

enum method method_of(const struct perf_event_attr *attr)
{
	if (attr->type == PERF_TYPE_SOFTWARE)
		return perf_event_is_clock(attr) ? METHOD_TIMER : METHOD_COUNTER;
	if (pmu_event_is_generic(attr) || !(attr->sample_type & PERF_SAMPLE_WEIGHT_TYPE))
		return METHOD_COUNTER;
	return attr->sample_type & PERF_SAMPLE_DATA_SRC ? METHOD_PRECISE : METHOD_COUNTER;
}

bool event_names_access(const struct perf_event_attr *attr)
{
	u8 event = attr->config;

	return IS_X86 && attr->precise_ip && attr->type >= PERF_TYPE_RAW &&
	       attr->type != PERF_TYPE_BREAKPOINT &&
	       (event == MEM_TRANS_RETIRED ||
		(event >= MEM_INST_RETIRED && event <= MEM_LOAD_MISC_RETIRED));
}

bool event_skids(const struct perf_event_attr *attr)
{
	return method_of(attr) == METHOD_COUNTER && attr->sample_period &&
	       !event_names_access(attr) && attr->type != PERF_TYPE_SOFTWARE &&
	       attr->type != PERF_TYPE_BREAKPOINT;
}

static int timer_plan(struct planner *planner)
{
	struct candidate clock = { "cpu-clock" };
	int added;

	generic_event_find(clock.name, &clock.attr);
	added = planner_try(planner, &clock);
	return MIN(added, 0);
}

static bool is_denial(int refusal)
{
	return refusal == -EACCES || refusal == -EPERM || refusal == -ENOSYS;
}

static const char *reason_of(const struct planner *planner)
{
	if (!pmu_exists(PMU_SYSFS, planner->pmus.items->name))
		return "this machine has no hardware counters, like most VMs";
	if (planner->reason)
		return planner->reason;
	return planner->request->wants_branches ?
		       "the kernel does not record branches with that event" :
		       "the kernel refuses the event";
}

static int refuse(const struct planner *planner, const char *what)
{
	if (is_denial(planner->refusal))
		return perf_open_error(planner->refusal, what,
				       mp_target_is_tasks(planner->request->target) ? 0 : -1);
	if (planner->request->wants_branches)
		return mp_error(
			ENODEV,
			"this machine cannot record branches while it samples %s; leave out --lbr",
			what);
	return mp_error(ENODEV, "cannot sample %s, because %s; --method timer needs no hardware",
			what, reason_of(planner));
}

static const struct core_pmu *pmu_of(const struct planner *planner,
				     const struct perf_event_attr *attr)
{
	vec_for_each(pmu, &planner->pmus) {
		if (file_read_number(-1, PMU_SYSFS "/%s/type", pmu->name) == attr->type)
			return pmu;
	}
	return NULL;
}

static int add_chosen(struct planner *planner, const struct mp_kernel_event *found)
{
	const char *name = found->event->name;
	struct candidate chosen = { name, found->attr, .pmu = pmu_of(planner, &found->attr),
				    .cpus = found->cpus };
	struct perf_event_attr *attr = &chosen.attr;
	bool is_ibs = starts_with(name, IBS_PMU);
	enum method method;
	int added;

	/* From Ice Lake on any event opens as precise, but the others would name the wrong code. */
	attr->precise_ip = EXACT_PRECISION;
	if (!event_names_access(attr))
		attr->precise_ip = MIN((int)found->attr.precise_ip, EXACT_PRECISION);
	if (strstr(name, "mem-loads") || is_ibs)
		attr->sample_type |= PRECISE_PARTS;
	method = method_of(attr);
	if (planner->plan->events.nr && method != planner->plan->method)
		return mp_usage_error(
			"%s and %s measure different things; give --event one of them",
			buf_string(&planner->plan->names), name);
	if (planner->request->method != METHOD_BEST && planner->request->method != method)
		return mp_usage_error("--event %s is sampled by the method %s; leave out --method",
				      name, method_names[method]);
	planner->plan->method = method;
	chosen.needs_leader = method == METHOD_PRECISE && !is_ibs;
	chosen.least_precision = chosen.needs_leader;
	added = is_ibs ? precise_try_ibs(planner, chosen) : planner_try(planner, &chosen);
	return added ? MIN(added, 0) : refuse(planner, name);
}

/* Takes the first method that works, from the one that was asked for, and says why not a better. */
static int add_best_method(struct planner *planner)
{
	static const struct {
		int (*add_events)(struct planner *planner);
		const char *samples, *instead;
	} methods[] = {
		[METHOD_PRECISE] = { precise_plan, "loads with their latency" },
		[METHOD_COUNTER] = { counter_plan, "cache misses", "samples a counter of misses" },
		[METHOD_TIMER] = { timer_plan, "cpu-clock",
				   "estimates misses from the time and addresses of accesses" },
	};
	bool is_forced = planner->request->method != METHOD_BEST;
	struct llc_plan *plan = planner->plan;
	const char *reason = NULL;

	for (plan->method = is_forced ? planner->request->method : METHOD_PRECISE;;
	     plan->method++) {
		int err = methods[plan->method].add_events(planner);

		if (err || (plan->events.nr && !reason))
			return err;
		if (plan->events.nr)
			return planner_note(
				planner,
				"llc-hotspot %s (method: %s); it cannot sample %s, because %s",
				methods[plan->method].instead, method_names[plan->method],
				methods[plan->method - 1].samples, reason);
		if (is_forced || plan->method == METHOD_TIMER)
			return refuse(planner, methods[plan->method].samples);
		reason = reason_of(planner);
		planner->reason = NULL;
		planner->refusal = 0;
	}
}

int plan_make(struct llc_plan *plan, const struct method_request *request)
{
	struct planner planner = { plan, request };
	int err;

	if (request->frequency > (u64)perf_max_hz())
		return mp_usage_error(
			"-F is at most %ld on this machine; lower it, or raise sysctl kernel.perf_event_max_sample_rate",
			perf_max_hz());
	err = core_pmus_read(&planner.pmus, PMU_SYSFS);
	vec_for_each(event, &request->chosen)
		err = err ?: add_chosen(&planner, event);
	if (!err && !request->chosen.nr)
		err = add_best_method(&planner);
	core_pmus_fini(&planner.pmus);
	return err;
}
