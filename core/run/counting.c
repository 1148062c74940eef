// SPDX-License-Identifier: GPL-2.0-only
/* Has the kernel count an input in place of sampling it. */
#include "core/lib/perf/counter.h"
#include "core/run/input.h"
#include "core/run/run.h"

/* These events need no hardware counter, so they are never multiplexed. */
static bool is_always_on(const struct source *source)
{
	return source->event->tracepoint || source->attr.type == PERF_TYPE_SOFTWARE ||
	       source->attr.type == PERF_TYPE_BREAKPOINT;
}

static bool needs_samples(const struct source *source)
{
	const struct run *run = source->node->run;
	const struct mp_tracepoint *tracepoint = source->event->tracepoint;

	/* The kernel counts a wakeup for both threads, and sums the nanoseconds of sched_stat_*. */
	if (tracepoint && tracepoint->reported_twice &&
	    (source->attr.inherit || starts_with(tracepoint->event.name, "sched:sched_stat_")))
		return true;
	/* Samples tell the children apart. They are exact only for events that come one by one. */
	if (sources_reach_unwanted_children(&run->target) && !source->attr.freq &&
	    source->attr.sample_period == 1)
		return true;
	return run->replay || run->root->settings.record || run->target.comm[0] ||
	       source->node->settings.flame_graph || source->filter || source->exec ||
	       source->input->pusher;
}

static void count_source(struct source *source, bool on_any_cpu)
{
	struct perf_event_attr *attr = &source->attr;

	attr->sample_period = attr->freq = attr->precise_ip = 0;
	attr->read_format = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING;
	source->may_have_stack = source->has_stack = false;
	source->only_counts = true;
	if (on_any_cpu && source->cpus.nr) {
		source->cpus.items[0] = -1;
		source->cpus.nr = 1;
	}
}

bool mp_count_input(struct mp_node *node, const struct mp_event *event)
{
	const struct sources *sources = &node->run->capture.sources;
	const struct mp_target *target = mp_target(node);
	bool is_tasks = mp_target_is_tasks(target), is_narrowed = target->some_cpus;
	const struct source *last = NULL;
	size_t nr_cpus = 0;

	vec_for_each(source, &sources->list) {
		if ((*source)->event == event) {
			last = *source;
			nr_cpus += last->cpus.nr;
		}
	}
	for (const struct mp_node *at = node; at; at = at->parent)
		is_narrowed |= at->selected && at->selected->cpus;
	is_narrowed |= nr_cpus < target->cpus.nr;
	/* A thread's time on other CPUs would look like time without a register. */
	if (!last || needs_samples(last) || (is_tasks && is_narrowed && !is_always_on(last)))
		return false;
	vec_for_each(source, &sources->list) {
		if ((*source)->event == event)
			count_source(*source, is_tasks && !is_narrowed);
	}
	return true;
}

static int read_source(const struct source *source, struct mp_reading *sum)
{
	vec_for_each(binding, &source->bindings) {
		struct mp_reading part;

		if (read((*binding)->fd, &part, sizeof(part)) != sizeof(part))
			return mp_error(errno, "cannot read the count of %s: %m",
					source->event->name);
		if (is_always_on(source))
			part.enabled_ns = part.running_ns;
		reading_add(sum, &part);
	}
	return 0;
}

int mp_read_count(const struct mp_node *node, const struct mp_event *event, struct mp_reading *sum)
{
	int err = 0;

	*sum = (struct mp_reading){};
	vec_for_each(source, &node->run->capture.sources.list) {
		struct mp_reading part = {};

		if (err || (*source)->event != event)
			continue;
		err = read_source(*source, &part);
		(mp_target_is_tasks(mp_target(node)) ? reading_join_pmu : reading_add)(sum, &part);
	}
	return err;
}

void mp_set_no_counters(struct mp_node *node)
{
	node->reads_no_counters = true;
}

bool mp_may_count_twice(const struct mp_node *node)
{
	return node->run->capture.sources.overlap;
}
