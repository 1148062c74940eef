// SPDX-License-Identifier: GPL-2.0-only
/* Turns a selector into a node's inputs: kernel or recorded events, profilers, and peers. */
#include "core/command/registry.h"
#include "core/run/input.h"
#include "core/run/nesting.h"
#include "core/run/pull.h"
#include "core/run/run.h"
#include "events/sampled.h"
#include "events/selector.h"

/* Two globs may select the same event. Only the sources from index @first on are checked. */
static bool is_open_as_is(const struct mp_node *node, const struct mp_kernel_event *found,
			  size_t first)
{
	const struct sources *sources = &node->run->capture.sources;

	for (size_t i = first; i < sources->list.nr; i++) {
		const struct source *source = sources->list.items[i];

		if (source->node == node && source->input &&
		    source->input->original == found->event &&
		    (u32)source->attr.config == (u32)found->attr.config &&
		    attributes_are_empty(source->input->attributes))
			return true;
	}
	return false;
}

static int apply_attributes(struct source *source, const struct input *input)
{
	const struct attributes *attributes = input->attributes;
	int err = attributes->cpus ? source_narrow_cpus(source, attributes->cpus) : 0;

	source->input = input;
	source->exec = input->exec;
	source->has_stack = attributes->stack || attributes->max_stack;
	source->stack.max_frames = attributes->max_stack;
	if (!err && attributes->filter)
		err = mp_expr_compile(source->node, attributes->filter, source->event,
				      MP_EXPR_FILTER, &source->filter);
	return err;
}

static int open_event(struct mp_node *node, const struct mp_kernel_event *found,
		      const struct attributes *attributes)
{
	const struct sources *sources = &node->run->capture.sources;
	struct mp_kernel_event with_stacks = *found;
	size_t first = sources->list.nr;
	struct input *input;
	int err = input_new(node, found->event, found->event->name, attributes, &input);

	with_stacks.attr.sample_type |= PERF_SAMPLE_CALLCHAIN;
	err = err ?: node_open_found(node, &with_stacks, &input->event);
	for (size_t i = first; !err && i < sources->list.nr; i++)
		err = apply_attributes(sources->list.items[i], input);
	return err;
}

static bool has_pmu_terms(const struct run *run, const struct selection *selection)
{
	return selection->parts.nr && !run->replay &&
	       catalog_takes_terms(selection->name, selection->parts.items[0]);
}

static int find_events(struct run *run, const struct selection *selection, const char *alias,
		       struct mp_kernel_events *events)
{
	auto_ints int_vec pids = {};
	auto_strings string_vec profilers = {};
	const struct probe_scope scope = { &pids, run->target.program->name, &profilers };
	int err = 0;

	if (run->replay)
		return replay_find(run->replay, selection->name, alias, events);
	if (has_pmu_terms(run, selection))
		return catalog_find_in_pmu(run->catalog, selection->name, selection->parts.items[0],
					   events);
	if (mp_target_is_tasks(&run->target) && !scope.program)
		err = mp_target_list_processes(&run->target, &pids);
	for (const struct mp_profiler *at = NULL; !err && (at = registry_next(at));)
		err = strings_addf(&profilers, "%s", at->name);
	return err ?: catalog_find(run->catalog, selection->name, &scope, events);
}

static int open_selection(struct mp_node *node, const struct selection *selection, size_t first)
{
	struct run *run = node->run;
	const struct mp_profiler *profiler = registry_find(selection->name);
	bool has_terms = has_pmu_terms(run, selection);
	struct attributes *attributes = calloc(1, sizeof(*attributes));
	struct mp_kernel_events events = {};
	int err;

	if (!attributes || vec_push(&node->attributes, attributes)) {
		free(attributes);
		return -ENOMEM;
	}
	attributes->name = strdup(selection->name);
	if (!attributes->name)
		return -ENOMEM;
	err = attributes_read(attributes,
			      has_terms ? selection->parts.items + 1 : selection->parts.items,
			      selection->parts.nr - has_terms, node->profiler);
	if (err)
		return err;
	node->chooses_stacks |= attributes->stack;
	if (attributes->pull)
		return nesting_open(node, &pull_profiler, attributes);
	if (profiler && !has_terms &&
	    !(run->replay && replay_has_emitted(run->replay, selection->name)))
		return nesting_open(node, profiler, attributes);

	err = find_events(run, selection, attributes->alias, &events);
	vec_for_each(event, &events) {
		if (!err &&
		    !(attributes_are_empty(attributes) && is_open_as_is(node, event, first)))
			err = open_event(node, event, attributes);
	}
	vec_fini(&events);
	return err;
}

int mp_open_selector(struct mp_node *node, const char *text)
{
	guarded(selector_fini) struct selector selector = {};
	/* To a profiler that joins events, each -e is a step of its own. */
	size_t first = node->profiler->flags & MP_FORWARDS ? 0 : node->run->capture.sources.list.nr;
	int err = selector_parse(&selector, text);

	vec_for_each(selection, &selector.selections)
		err = err ?: open_selection(node, selection, first);
	return err;
}

int mp_open_selectors(struct mp_node *node, const struct mp_strings *selectors, const char *example)
{
	int err = 0;

	if (!selectors->nr && mp_is_replay(node))
		return mp_open_selector(node, "*");
	if (!selectors->nr)
		return mp_usage_error(
			"%s needs events, such as %s; 'memprof list' shows all events",
			node->profiler->name, example);
	vec_for_each(selector, selectors)
		err = err ?: mp_open_selector(node, *selector);
	return err;
}

int mp_find_events(struct mp_node *node, const char *text, struct mp_kernel_events *events)
{
	guarded(selector_fini) struct selector selector = {};
	int err = selector_parse(&selector, text);

	vec_for_each(selection, &selector.selections) {
		if (!err && selection->parts.nr > has_pmu_terms(node->run, selection) &&
		    !mp_is_replay(node))
			err = mp_usage_error(
				"%s takes only the name of an event, with no filter or attributes, and not '%s'",
				node->profiler->name, text);
		err = err ?: find_events(node->run, selection, NULL, events);
	}
	return err;
}

int mp_find_sampled_events(struct mp_node *node, const char *text, struct mp_kernel_events *events)
{
	guarded(selector_fini) struct selector selector = {};
	int err;

	if (mp_is_replay(node))
		return replay_find(node->run->replay, text, NULL, events);
	err = selector_parse(&selector, text);
	vec_for_each(selection, &selector.selections) {
		const char *terms = selection->parts.nr ? selection->parts.items[0] : NULL;

		if (!err && (!sampled_may_be(selection->name) || selection->parts.nr > 1))
			err = mp_usage_error(
				"%s takes a hardware or software event with no filter, such as dTLB-load-misses, not '%s'; see 'memprof list'",
				node->profiler->name, text);
		err = err   ?:
			      catalog_find_in_pmu(node->run->catalog, selection->name, terms,
						  events);
	}
	return err;
}

int node_compile_filter(struct mp_node *node, const struct mp_event *event)
{
	struct mp_expr *filter = NULL;
	int err;

	if (!node->settings.filter || map_get(&node->unfiltered, (uintptr_t)event))
		return 0;
	err = mp_expr_compile(node, node->settings.filter, event, MP_EXPR_FILTER, &filter);
	err = err ?: map_put(&node->filters, (uintptr_t)event, filter);
	if (err)
		mp_expr_free(filter);
	return err;
}

const struct mp_expr *node_output_filter(const struct mp_node *node, const struct source *source)
{
	if (node->profiler->flags & MP_FORWARDS)
		return map_get(&node->filters, (uintptr_t)source->event);
	if (node->profiler->flags & MP_EXTENDS_SAMPLES)
		return map_get(&node->filters, (uintptr_t)node->profiler->emits);
	return NULL;
}

int node_complete_sources(struct mp_node *node)
{
	const struct sources *sources = &node->run->capture.sources;
	int err = 0;

	vec_for_each(source, &sources->list) {
		if ((*source)->node != node)
			continue;
		for (const struct mp_node *at = node; !err && at; at = at->parent) {
			if (at->selected && at->selected->cpus)
				err = source_narrow_cpus(*source, at->selected->cpus);
		}
		if (!err && !node->run->replay)
			err = kernel_filter_plan(sources, *source,
						 node_output_filter(node, *source));
	}
	return err;
}
