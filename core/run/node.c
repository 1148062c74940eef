// SPDX-License-Identifier: GPL-2.0-only
#include "core/run/graph.h"
#include "core/run/input.h"
#include "core/run/nesting.h"
#include "core/run/run.h"

int node_new(struct run *run, struct mp_node *parent, const struct mp_profiler *profiler,
	     char **argv, struct mp_node **out)
{
	auto_free void *state = calloc(1, profiler->state_size + 1);
	struct mp_node *node = malloc(sizeof(*node));
	int err;

	if (!state || !node || vec_push(&run->nodes, node)) {
		free(node);
		return -ENOMEM;
	}
	*node = (struct mp_node){ profiler, run, parent, take(state), .end_ns = UINT64_MAX };
	*out = node;

	err = command_parse(&node->line, profiler, node->state, &node->settings, argv);
	node->interval_ns = node->settings.interval_ms * NS_PER_MS;
	return err;
}

int node_setup(struct mp_node *node)
{
	const struct mp_profiler *profiler = node->profiler;
	int err = profiler->emits ? mp_declare(node, profiler->emits) : 0;

	if (node->run->replay && (profiler->flags & MP_LIVE_ONLY))
		return mp_usage_error("%s needs a live run, so it cannot be used with --input",
				      profiler->name);
	node->run->ordered |= node->settings.order || (profiler->flags & MP_ORDERED);
	err = err ?: node_check_target(node);
	err = err ?: stacks_read_options(node);
	err = err ?: graph_claim_stdout(node);
	err = err ?: node_call(node, setup);
	vec_for_each(event, &node->outputs) {
		err = err ?: node_compile_filter(node, *event);
		if (!err && node->parent)
			err = nesting_connect(node, *event);
	}
	node->is_set_up = true;
	return err ?: graph_new(node);
}

static void free_filter(void *filter)
{
	mp_expr_free(filter);
}

void node_free(struct mp_node *node)
{
	if (node->profiler->destroy)
		node->profiler->destroy(node);
	graph_free(node->graph);
	options_fini(&node->line);
	map_fini(&node->filters, free_filter);
	map_fini(&node->inputs_by_event, input_free);
	map_fini(&node->unfiltered, NULL);
	map_fini(&node->parent_inputs, NULL);
	vec_for_each(attributes, &node->attributes) {
		attributes_fini(*attributes);
		free(*attributes);
	}
	vec_fini(&node->attributes);
	strings_fini(&node->words);
	vec_fini(&node->inputs);
	vec_fini(&node->outputs);
	free(node->state);
	free(node);
}

void *mp_state(struct mp_node *node)
{
	return node->state;
}

bool mp_is_nested(const struct mp_node *node)
{
	return node->parent;
}

static bool has_event(const event_vec *events, const struct mp_event *event)
{
	vec_for_each(known, events) {
		if (*known == event)
			return true;
	}
	return false;
}

static int add_event(event_vec *events, const struct mp_event *event)
{
	return has_event(events, event) ? 0 : vec_push(events, event);
}

bool node_declares(const struct mp_node *node, const struct mp_event *event)
{
	return has_event(&node->outputs, event);
}

int node_add_input(struct mp_node *node, const struct mp_event *event)
{
	return add_event(&node->inputs, event);
}

int mp_declare(struct mp_node *node, const struct mp_event *event)
{
	return add_event(&node->outputs, event);
}

int mp_declare_unfiltered(struct mp_node *node, const struct mp_event *event)
{
	return mp_declare(node, event) ?: map_put(&node->unfiltered, (uintptr_t)event, node);
}

const struct mp_event *mp_input(const struct mp_node *node, size_t index)
{
	return index < node->inputs.nr ? node->inputs.items[index] : NULL;
}

size_t mp_nr_inputs(const struct mp_node *node)
{
	return node->inputs.nr;
}

void mp_done(struct mp_node *node)
{
	node->done = true;
}

bool mp_is_done(const struct mp_node *node)
{
	return node->done;
}

bool mp_is_wanted(const struct mp_node *node)
{
	if (node->settings.max_records && node->emitted == node->settings.max_records)
		return false;
	for (const struct mp_node *above = node->parent; above; above = above->parent) {
		if (above->done)
			return false;
	}
	return !run_has_no_reader(node->run);
}

void mp_note_failure(struct mp_node *node, int err)
{
	ending_note_failure(&node->run->ending, err);
}

bool mp_has_failed(const struct mp_node *node)
{
	return node->run->ending.has_failed;
}
