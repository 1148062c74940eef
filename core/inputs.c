// SPDX-License-Identifier: GPL-2.0-only
/* Turns an event selector into a node's sources, each with its filter and attributes. */
#include <ctype.h>

#include "core/base/error.h"
#include "core/base/escape.h"
#include "core/base/suggest.h"
#include "core/expressions.h"
#include "core/run.h"
#include "events/cpus.h"
#include "events/selector.h"

/* The parts of a selection. What it does not have is NULL. */
struct attributes {
	const char *filter;
	const char *alias, *cpus, *exec, *stack, *max_stack;
};

static int set_attribute(struct attributes *attributes, char *text)
{
	const struct {
		const char *name, **value;
	} known[] = { { "alias", &attributes->alias },
		      { "cpus", &attributes->cpus },
		      { "exec", &attributes->exec },
		      { "stack", &attributes->stack },
		      { "max-stack", &attributes->max_stack } };
	struct suggestion suggestion = { .typed = strsep(&text, "=") };

	array_for_each(attribute, known) {
		if (strcmp(attribute->name, suggestion.typed) != 0) {
			suggest_offer(&suggestion, attribute->name);
			continue;
		}
		if (attribute->value == &attributes->stack) {
			attributes->stack = "";
			return text ? mp_usage_error(
					      "the attribute stack takes no value; max-stack= limits its depth") :
				      0;
		}
		*attribute->value = text;
		return text && *text ? 0 :
				       mp_usage_error("%s needs a value: %s=...", attribute->name,
						      attribute->name);
	}
	if (!isalpha((u8)*suggestion.typed))
		return mp_usage_error(
			"a slash ends a filter, so '%s' is taken for an attribute; put a division in parentheses",
			suggestion.typed);
	return mp_usage_error(
		"there is no attribute '%s'; %s", suggestion.typed,
		suggest_phrase(&suggestion, "",
			       "there are stack, max-stack=, alias=, cpus= and exec="));
}

static int read_attributes(struct attributes *attributes, const string_vec *parts, size_t first)
{
	int err = 0;

	for (size_t i = first; !err && i < parts->nr; i++) {
		if (*parts->items[i] && i == first)
			attributes->filter = parts->items[i];
		else if (*parts->items[i])
			err = set_attribute(attributes, parts->items[i]);
	}
	return err;
}

/* Two globs may select the same one. */
static bool is_open_as_is(const struct mp_node *node, const struct mp_event *event)
{
	vec_for_each(source, &node->run->capture.sources.list) {
		if ((*source)->node == node && (*source)->event == event && (*source)->is_plain)
			return true;
	}
	return false;
}

/* The same event under another name, which lasts as long as the node. */
static const struct mp_event *renamed(struct mp_node *node, const struct mp_event *event,
				      const char *alias)
{
	auto_buf struct buf name = {};
	struct mp_event *copy;

	escape_text(&name, alias, strlen(alias));
	copy = malloc(sizeof(*copy) + name.size + 1);
	if (!copy || vec_push(&node->renamed_events, copy)) {
		free(copy);
		return NULL;
	}
	*copy = *event;
	copy->name = memcpy(copy + 1, buf_string(&name), name.size + 1);
	return copy;
}

static void keep_cpus(struct source *source, const int_vec *wanted)
{
	size_t kept = 0;

	vec_for_each(cpu, &source->cpus) {
		if (ints_contain(wanted, *cpu))
			source->cpus.items[kept++] = *cpu;
	}
	source->cpus.nr = kept;
}

static int narrow_cpus(struct source *source, const char *list)
{
	auto_ints int_vec wanted = {};

	if (cpus_parse(&wanted, list))
		return mp_usage_error("cpus= takes CPUs such as 0-3,8, each once, not '%s'", list);
	keep_cpus(source, &wanted);
	return source->cpus.nr ? 0 :
				 mp_usage_error("none of cpus=%s is online and within -C", list);
}

static int read_max_stack(const char *text, u16 *max_frames)
{
	char *end;
	long depth = strtol(text, &end, 10);

	if (*end || depth < 1 || depth > MAX_STACK_DEPTH)
		return mp_usage_error("max-stack= takes a number of frames from 1 to %d, not '%s'",
				      MAX_STACK_DEPTH, text);
	*max_frames = depth;
	return 0;
}

static int apply_attributes(struct source *source, const struct attributes *attributes)
{
	struct run *run = source->node->run;
	int err = attributes->cpus ? narrow_cpus(source, attributes->cpus) : 0;

	source->has_stack = attributes->stack || attributes->max_stack;
	source->node->chooses_stacks |= attributes->stack != NULL;
	if (!err && attributes->max_stack)
		err = read_max_stack(attributes->max_stack, &source->stack.max_frames);
	if (!err && attributes->filter)
		err = expression_compile(run, attributes->filter, source->event, EXPR_FILTER,
					 &source->filter);
	if (!err && attributes->exec)
		err = expression_compile(run, attributes->exec, source->event, EXPR_VALUE,
					 &source->exec);
	return err;
}

static int open_kernel_event(struct mp_node *node, const struct kernel_event *found,
			     const struct attributes *attributes)
{
	const struct sources *sources = &node->run->capture.sources;
	const struct mp_event *event =
		attributes->alias ? renamed(node, found->event, attributes->alias) : found->event;
	bool is_plain = !attributes->filter && !attributes->cpus && !attributes->exec &&
			!attributes->stack && !attributes->max_stack;
	struct perf_event_attr attr = found->attr;
	size_t first = sources->list.nr;
	int err;

	if (!event)
		return -ENOMEM;
	if (is_plain && is_open_as_is(node, event))
		return 0;
	attr.sample_type |= PERF_SAMPLE_CALLCHAIN;
	err = mp_open_event(node, &attr, event);
	for (size_t i = first; !err && i < sources->list.nr; i++) {
		sources->list.items[i]->is_plain = is_plain;
		if (found->cpus)
			keep_cpus(sources->list.items[i], found->cpus);
		err = apply_attributes(sources->list.items[i], attributes);
	}
	return err;
}

static int find_events(struct run *run, const char *name, kernel_event_vec *events)
{
	auto_ints int_vec pids = {};
	const struct probe_scope scope = { &pids, run->target.program.name };
	int err = 0;

	if (target_is_tasks(&run->target) && !scope.program)
		err = target_list_processes(&run->target, &pids);
	return err ?: catalog_find(run->catalog, name, &scope, events);
}

static int open_selection(struct mp_node *node, const struct selection *selection)
{
	bool has_terms = selection->parts.nr && catalog_is_pmu(selection->name);
	struct attributes attributes = {};
	kernel_event_vec events = {};
	int err = read_attributes(&attributes, &selection->parts, has_terms);

	if (!err && has_terms)
		err = catalog_find_in_pmu(node->run->catalog, selection->name,
					  selection->parts.items[0], &events);
	else if (!err)
		err = find_events(node->run, selection->name, &events);
	vec_for_each(event, &events)
		err = err ?: open_kernel_event(node, event, &attributes);
	vec_fini(&events);
	return err;
}

int mp_open_selector(struct mp_node *node, const char *text)
{
	guarded(selector_fini) struct selector selector = {};
	int err = selector_parse(&selector, text);

	vec_for_each(selection, &selector.selections)
		err = err ?: open_selection(node, selection);
	return err;
}

static int compile_output_filter(struct mp_node *node, const struct mp_event *event)
{
	struct expr *filter = NULL;
	int err = expression_compile(node->run, node->settings.filter, event, EXPR_FILTER, &filter);

	err = err ?: map_put(&node->filters, (uintptr_t)event, filter);
	if (err)
		expr_free(filter);
	return err;
}

int node_compile_filters(struct mp_node *node)
{
	bool forwards = node->profiler->flags & MP_FORWARDS;
	int err = 0;

	vec_for_each(event, &node->outputs) {
		if (!err && node->settings.filter)
			err = compile_output_filter(node, *event);
	}
	vec_for_each(source, &node->run->capture.sources.list) {
		if (!err && (*source)->node == node)
			err = kernel_filter_plan(
				*source,
				forwards ? map_get(&node->filters, (uintptr_t)(*source)->event) :
					   NULL);
	}
	return err;
}
