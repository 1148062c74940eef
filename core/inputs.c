// SPDX-License-Identifier: GPL-2.0-only
/* Turns an event selector into a node's sources, each with its filter and attributes. */
#include "core/base/error.h"
#include "core/base/escape.h"
#include "core/expressions.h"
#include "core/run.h"
#include "events/cpus.h"
#include "events/selector.h"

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

static int narrow_cpus(struct source *source, const char *list)
{
	auto_ints int_vec wanted = {};
	size_t kept = 0;

	if (cpus_parse(&wanted, list))
		return mp_usage_error("cpus= takes CPUs such as 0-3,8, each once, not '%s'", list);
	vec_for_each(cpu, &source->cpus) {
		if (ints_contain(&wanted, *cpu))
			source->cpus.items[kept++] = *cpu;
	}
	source->cpus.nr = kept;
	return kept ? 0 : mp_usage_error("none of cpus=%s is online and within -C", list);
}

static int apply_selection(struct source *source, const struct selection *selection)
{
	struct run *run = source->node->run;
	int err = selection->cpus ? narrow_cpus(source, selection->cpus) : 0;

	source->is_plain = !selection->filter && !selection->cpus && !selection->exec;
	if (!err && selection->filter) {
		err = expression_compile(run, selection->filter, source->event, EXPR_FILTER,
					 &source->filter);
		err = err ?: expression_plan(run, source->filter, &source->plan);
	}
	if (!err && selection->exec)
		err = expression_compile(run, selection->exec, source->event, EXPR_VALUE,
					 &source->exec);
	return err;
}

static int open_tracepoint(struct mp_node *node, const char *name,
			   const struct selection *selection)
{
	/* Without the period, an event that carries a weight gives a sample for each unit of it. */
	struct perf_event_attr attr = {
		.type = PERF_TYPE_TRACEPOINT,
		.sample_period = 1,
		.sample_type = PERF_SAMPLE_PERIOD | PERF_SAMPLE_RAW,
	};
	const struct sources *sources = &node->run->capture.sources;
	struct mp_tracepoint *tracepoint;
	const struct mp_event *event;
	int err = tracepoints_get(node->run->tracepoints, name, &tracepoint);

	if (err)
		return err;
	event = selection->alias ? renamed(node, &tracepoint->event, selection->alias) :
				   &tracepoint->event;
	if (!event)
		return -ENOMEM;
	if (!selection->filter && !selection->cpus && !selection->exec &&
	    is_open_as_is(node, event))
		return 0;
	attr.config = tracepoint_id(tracepoint);
	return mp_open_event(node, &attr, event) ?:
		       apply_selection(sources->list.items[sources->list.nr - 1], selection);
}

int mp_open_selector(struct mp_node *node, const char *text)
{
	guarded(selector_fini) struct selector selector = {};
	int err = selector_parse(&selector, text);

	vec_for_each(selection, &selector.selections) {
		vec_for_each(name, &selection->names)
			err = err ?: open_tracepoint(node, *name, selection);
	}
	return err;
}

static int push_output_filter(struct mp_node *node, struct source *source)
{
	const struct expr *filter = map_get(&node->filters, (uintptr_t)source->event);
	int err = filter ? expression_plan(node->run, filter, &source->output_plan) : 0;

	if (source->exec || (source->filter && expr_has_effects(source->filter)))
		expression_keep_in_user_space(&source->output_plan,
					      "the event's own expression must see every record");
	return err;
}

int node_compile_filter(struct mp_node *node)
{
	int err = 0;

	if (!node->settings.filter)
		return 0;
	vec_for_each(event, &node->outputs) {
		struct expr *filter = NULL;

		err = expression_compile(node->run, node->settings.filter, *event, EXPR_FILTER,
					 &filter);
		err = err ?: map_put(&node->filters, (uintptr_t)*event, filter);
		if (err) {
			expr_free(filter);
			return err;
		}
	}
	vec_for_each(source, &node->run->capture.sources.list) {
		if (!err && (*source)->node == node && (node->profiler->flags & MP_FORWARDS))
			err = push_output_filter(node, *source);
	}
	return err;
}
