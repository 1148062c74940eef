// SPDX-License-Identifier: GPL-2.0-only
/* Turns a selector into a node's inputs: kernel or recorded events, profilers, and peers. */
#include "core/run/expressions.h"
#include "core/run/input.h"
#include "core/run/nesting.h"
#include "core/recording/pull.h"
#include "core/command/registry.h"
#include "core/recording/replay.h"
#include "core/run/run.h"
#include "events/selector.h"

/* Two globs may select the same one. @first is the first source that counts. */
static bool is_open_as_is(const struct mp_node *node, const struct kernel_event *found,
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
		err = expression_compile(source->node->run, attributes->filter, source->event,
					 EXPR_FILTER, &source->filter);
	return err;
}

static int open_event(struct mp_node *node, const struct kernel_event *found,
		      const struct attributes *attributes)
{
	struct run *run = node->run;
	const struct sources *sources = &run->capture.sources;
	struct perf_event_attr attr = found->attr;
	size_t first = sources->list.nr;
	struct input *input;
	int err = input_new(node, found->event, found->event->name, attributes, &input);

	attr.sample_type |= PERF_SAMPLE_CALLCHAIN;
	if (!err && run->replay)
		err = replay_bind_found(run->replay, node, found, &input->event);
	else if (!err)
		err = mp_open_event(node, &attr, &input->event);
	for (size_t i = first; !err && i < sources->list.nr; i++) {
		if (found->cpus)
			source_keep_cpus(sources->list.items[i], found->cpus);
		err = apply_attributes(sources->list.items[i], input);
	}
	return err;
}

int node_open_kernel_event(struct mp_node *node, const struct kernel_event *event, bool joins)
{
	const struct sources *sources = &node->run->capture.sources;
	size_t first = sources->list.nr;
	int err = mp_open_event(node, &event->attr, event->event);

	for (size_t i = first; !err && i < sources->list.nr; i++) {
		if (event->cpus)
			source_keep_cpus(sources->list.items[i], event->cpus);
		if (joins)
			sources->list.items[i]->leader = sources->list.items[first - 1];
	}
	return err;
}

static int find_events(struct run *run, const struct selection *selection, bool has_terms,
		       const struct attributes *attributes, kernel_event_vec *events)
{
	auto_ints int_vec pids = {};
	auto_strings string_vec profilers = {};
	const struct probe_scope scope = { &pids, run->target.program.name, &profilers };
	int err = 0;

	if (run->replay)
		return replay_find(run->replay, selection->name, attributes->alias, events);
	if (has_terms)
		return catalog_find_in_pmu(run->catalog, selection->name, selection->parts.items[0],
					   events);
	if (target_is_tasks(&run->target) && !scope.program)
		err = target_list_processes(&run->target, &pids);
	for (const struct mp_profiler *at = NULL; !err && (at = registry_next(at));)
		err = strings_addf(&profilers, "%s", at->name);
	return err ?: catalog_find(run->catalog, selection->name, &scope, events);
}

static int open_selection(struct mp_node *node, const struct selection *selection, size_t first)
{
	struct run *run = node->run;
	const struct mp_profiler *profiler = registry_find(selection->name);
	bool has_terms = selection->parts.nr && !run->replay &&
			 catalog_takes_terms(selection->name, selection->parts.items[0]);
	struct attributes *attributes = calloc(1, sizeof(*attributes));
	kernel_event_vec events = {};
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

	err = find_events(run, selection, has_terms, attributes, &events);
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

int node_compile_filter(struct mp_node *node, const struct mp_event *event)
{
	struct expr *filter = NULL;
	int err;

	if (!node->settings.filter)
		return 0;
	err = expression_compile(node->run, node->settings.filter, event, EXPR_FILTER, &filter);
	err = err ?: map_put(&node->filters, (uintptr_t)event, filter);
	if (err)
		expr_free(filter);
	return err;
}

/* The node's --filter, if what it drops from the output may be dropped from this input. */
static const struct expr *output_filter(const struct mp_node *node, const struct source *source)
{
	if (node->profiler->flags & MP_FORWARDS)
		return map_get(&node->filters, (uintptr_t)source->event);
	if (node->profiler->flags & MP_EXTENDS_SAMPLES)
		return map_get(&node->filters, (uintptr_t)node->profiler->emits);
	return NULL;
}

int node_compile_filters(struct mp_node *node)
{
	int err = 0;

	vec_for_each(event, &node->outputs)
		err = err ?: node_compile_filter(node, *event);
	vec_for_each(source, &node->run->capture.sources.list) {
		if (!err && (*source)->node == node && !node->run->replay)
			err = kernel_filter_plan(*source, output_filter(node, *source));
	}
	return err;
}
