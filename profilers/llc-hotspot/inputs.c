// SPDX-License-Identifier: GPL-2.0-only
/* Opens the events of the method, or the most suitable events of a recording. */
#include "core/lib/base/format.h"
#include "core/lib/perf/cpus.h"
#include "core/lib/perf/pmu.h"
#include "profilers/llc-hotspot/llc_hotspot.h"

enum {
	/* Enough for the variables of most frames, and to get out of a library's functions. */
	STACK_COPY_SIZE = 2048,
	USUAL_CACHE_SIZE = 32 << 20,
};

#define CACHE_SIZE_FACT "last_level_cache_bytes"

static bool is_estimate(const struct perf_event_attr *attr)
{
	return method_of(attr) == METHOD_TIMER || event_skids(attr);
}

static int use_event(struct mp_node *node, const struct mp_event *event)
{
	const struct perf_event_attr *attr = mp_input_attr(node, event);
	struct llc *llc = mp_state(node);

	/* --sharing needs the stores, which mostly hit. */
	llc->hits.drops_near_hits |=
		starts_with(event->name, IBS_PMU) && !llc->sharing && llc->rows.view != VIEW_LEVEL;
	llc->is_estimate |= attr && is_estimate(attr);
	return attr ? map_put(&llc->used_events, (uintptr_t)event, (void *)attr) : 0;
}

static int open_live(struct mp_node *node)
{
	struct llc *llc = mp_state(node);
	struct method_request request = { .method = llc->method,
					  .frequency = llc->frequency,
					  .wants_stores = llc->sharing,
					  .wants_branches = llc->lbr,
					  .target = mp_target(node) };
	int err = llc->event ? mp_find_sampled_events(node, llc->event, &request.chosen) : 0;

	err = err ?: plan_make(&llc->plan, &request);
	vec_fini(&request.chosen);
	vec_for_each(planned, &llc->plan.events) {
		struct mp_kernel_event event = { planned->attr, &planned->event,
						 planned->cpus.nr ? &planned->cpus : NULL };

		planned->event = (struct mp_event){ planned->name, mp_sample_fields,
						    ARRAY_SIZE(mp_sample_fields) };
		event.attr.sample_type |= planned->attr.sample_period ? PERF_SAMPLE_CALLCHAIN : 0;
		if (is_estimate(&event.attr)) {
			event.attr.sample_type |= PERF_SAMPLE_STACK_USER;
			event.attr.sample_stack_user = STACK_COPY_SIZE;
		}
		err = err ?: mp_open_found(node, &event, planned->joins);
		if (!err && planned->on_cpus)
			err = mp_tune_input(node, &planned->event, MP_INPUT_ON_CPUS);
		err = err ?: use_event(node, &planned->event);
	}
	for (size_t i = 0; !err && i < llc->plan.notes.nr; i++)
		mp_note("%s", llc->plan.notes.items[i]);
	return err;
}

/* Recorded events of equal rank are summed, and the highest are chosen. Rank 0 is never used. */
static int rank_of(const struct mp_kernel_event *event, const struct perf_event_attr *first,
		   enum method wanted)
{
	const struct perf_event_attr *attr = &event->attr;
	enum method method = method_of(attr);
	u32 config = attr->config;

	if (attr->type == PERF_TYPE_TRACEPOINT || !(attr->sample_type & PERF_SAMPLE_IP) ||
	    (wanted != METHOD_BEST && method != wanted))
		return 0;
	if (method == METHOD_PRECISE)
		return 6;
	if (counter_has_event(event->event->name))
		return 5;
	if (attr->type == PERF_TYPE_HW_CACHE && (config & 0xff) == PERF_COUNT_HW_CACHE_LL &&
	    config >> 16 == PERF_COUNT_HW_CACHE_RESULT_MISS)
		return 5;
	if (attr->type == PERF_TYPE_HARDWARE && config == PERF_COUNT_HW_CACHE_MISSES)
		return 4;
	if (method == METHOD_TIMER)
		return attr->config == PERF_COUNT_SW_CPU_CLOCK ? 3 : 2;
	return attr->type == first->type && config == (u32)first->config;
}

static int check_recorded(const struct llc *llc, const char *name,
			  const struct perf_event_attr *attr)
{
	const u64 address_parts = PERF_SAMPLE_ADDR | PERF_SAMPLE_REGS_USER;

	if (llc->lbr && !(attr->sample_type & PERF_SAMPLE_BRANCH_STACK))
		return mp_error(
			ENODATA,
			"%s was recorded without branches; record with 'perf record -b', or leave out --lbr",
			name);
	if (llc->rows.view >= VIEW_OBJECT && llc->rows.view != VIEW_FIELD &&
	    !(attr->sample_type & address_parts))
		return mp_error(
			ENODATA,
			"%s was recorded with neither data addresses nor registers, so it can only be shown by function, line, module, thread or field; for other views, record with 'perf record -d --user-regs'",
			name);
	return 0;
}

static int use_recorded(struct mp_node *node, const struct mp_kernel_event *found)
{
	struct llc *llc = mp_state(node);
	int err = check_recorded(llc, found->event->name, &found->attr);

	llc->plan.method = method_of(&found->attr);
	names_add(&llc->plan.names, found->event->name);
	err = err ?: mp_open_found(node, found, false);
	return err ?: use_event(node, found->event);
}

static bool is_hardware_trace(const char *name)
{
	return starts_with(name, "intel_pt") || starts_with(name, "intel_bts") ||
	       starts_with(name, "cs_etm") || starts_with(name, "arm_spe");
}

#define TRACE_MESSAGE "%s is a hardware trace, which has no samples that llc-hotspot can read; "

/* Takes out the events that never have samples. */
static int keep_sampled(struct mp_kernel_events *events)
{
	const char *trace = NULL;
	size_t kept = 0;

	vec_for_each(event, events) {
		if (is_hardware_trace(event->event->name))
			trace = event->event->name;
		else if (event->attr.type != PERF_TYPE_SOFTWARE ||
			 event->attr.config != PERF_COUNT_SW_DUMMY)
			events->items[kept++] = *event;
	}
	events->nr = kept;
	if (trace && !kept)
		return mp_error(
			ENODATA,
			TRACE_MESSAGE
			"record with 'llc-hotspot --record FILE', or give Intel PT to 'memprof pt-flame'",
			trace);
	if (trace)
		mp_note(TRACE_MESSAGE
			"the other events are used, and 'memprof pt-flame' reads Intel PT",
			trace);
	return 0;
}

static int open_recorded(struct mp_node *node)
{
	const struct llc *llc = mp_state(node);
	struct mp_kernel_events found = {};
	int err = mp_refuse(node, "freq",
			    "the sampling rate of a recording cannot be changed; leave out -F");
	int best = 0;

	err = err ?: mp_find_sampled_events(node, llc->event ?: "*", &found);
	err = err ?: keep_sampled(&found);
	vec_for_each(event, &found)
		best = MAX(best, rank_of(event, &found.items->attr, llc->method));
	if (!err && !best)
		err = mp_error(
			ENODATA,
			"the recording has no samples for the method %s; record with 'llc-hotspot --record FILE' or 'perf mem record'",
			llc->method == METHOD_BEST ? "precise, counter or timer" :
						     method_names[llc->method]);
	vec_for_each(event, &found) {
		if (!err && rank_of(event, &found.items->attr, llc->method) == best)
			err = use_recorded(node, event);
	}
	vec_fini(&found);
	return err;
}

int inputs_open(struct mp_node *node)
{
	const struct llc *llc = mp_state(node);
	int err = mp_is_replay(node) ? open_recorded(node) : open_live(node);

	if (err || llc->rows.view != VIEW_LEVEL || llc->plan.method == METHOD_PRECISE)
		return err;
	return mp_error(
		ENODATA,
		"--by level needs the method precise or a file from 'perf mem record', and this run uses the method %s; use --by object or --by line",
		method_names[llc->plan.method]);
}

int inputs_find_cache_size(struct mp_node *node, u64 time_ns)
{
	const char *recorded = mp_recorded_fact(node, CACHE_SIZE_FACT);
	struct llc *llc = mp_state(node);
	u64 *size = &llc->misses.cache_size;

	if (!*size && recorded)
		*size = strtoull(recorded, NULL, 10);
	llc->guesses_cache_size = !*size && (mp_is_replay(node) || !cpus_cache_size());
	*size = *size ?: cpus_cache_size() ?: USUAL_CACHE_SIZE;
	if (llc->plan.method == METHOD_TIMER && !llc->guesses_cache_size)
		mp_save_fact(node, CACHE_SIZE_FACT, TEXTF("%" PRIu64, *size));
	return 0;
}
