// SPDX-License-Identifier: GPL-2.0-only
#include <sys/utsname.h>

#include "core/lib/base/wall_clock.h"
#include "core/lib/flame/flame.h"
#include "core/run/graph.h"
#include "core/run/graph_type.h"
#include "core/run/input.h"
#include "core/run/run.h"

struct graph {
	struct flame *flame;
	struct stack_set stacks;
	bool is_weighted, is_differential, is_closed;
	u64 slice_start_ns;
	u64 lost_before; /* the present slice */
};

/* A source may have said what its samples mean, such as that they are estimates. */
static const char *title_of(const struct mp_node *node, const struct mp_event *event)
{
	const struct input *input = map_get(&node->inputs_by_event, (uintptr_t)event);

	if (input && input->child && input->child->graph_title)
		return input->child->graph_title;
	return event->name;
}

static void put_title(struct buf *out, const struct mp_node *node)
{
	const size_t shown = 3;

	if (node->graph_title) {
		buf_puts(out, node->graph_title);
		return;
	}
	for (size_t i = 0; i < MIN(node->outputs.nr, shown); i++)
		buf_printf(out, "%s%s", i ? ", " : "", title_of(node, node->outputs.items[i]));
	if (node->outputs.nr > shown)
		buf_printf(out, " and %zu more", node->outputs.nr - shown);
}

static void put_target(struct buf *out, const struct mp_target *target)
{
	if (target->program->name || target->comm[0]) {
		buf_puts(out, target->program->name ? basename(target->program->name) :
						      target->comm_list);
	} else if (mp_target_is_tasks(target)) {
		buf_puts(out, mp_target_is_threads(target) ? "tid" : "pid");
		vec_for_each(task, &target->tasks)
			buf_printf(out, "%c%d", task == target->tasks.items ? ' ' : ',',
				   task->id.tid ?: task->id.pid);
	} else {
		vec_for_each(cgroup, &target->cgroups)
			buf_printf(out, "%s%s", out->size ? "," : "", cgroup->path);
		buf_puts(out, out->size ? "" : "all");
	}
}

int graph_claim_stdout(struct mp_node *node)
{
	const struct mp_node *root = node->run->root;
	const char *output = root->settings.output;

	if (!node->settings.flame_graph || !flame_is_stdout(node->settings.flame_graph))
		return 0;
	if (output ? flame_is_stdout(output) : mp_option_given(root, "format"))
		return mp_usage_error(
			"--flame-graph - and the other results both need standard output; give -o FILE");
	return run_claim_stdout(node->run, "--flame-graph -");
}

int graph_new(struct mp_node *node)
{
	const struct mp_field *weight = graph_weight_of(node);
	struct flame_options options = { .path = node->settings.flame_graph,
					 .quantity = "samples",
					 .unit = "count",
					 .sliced = node->settings.interval_ms };
	auto_buf struct buf title = {}, target = {};
	guarded(graph_type_fini) struct graph_type type = {};
	const struct run *run = node->run;
	struct utsname machine;

	if (!options.path)
		return 0;
	node->graph = calloc(1, sizeof(*node->graph));
	if (!node->graph)
		return -ENOMEM;
	node->graph->stacks.ignores_addresses = true;
	node->graph->is_weighted = weight;
	if (weight && (weight->flags & MP_FIELD_NANOSECONDS)) {
		options.quantity = "time";
		options.unit = "nanoseconds";
	} else if (weight) {
		options.quantity = weight->name;
		options.unit = weight->flags & MP_FIELD_BYTES ? "bytes" : "count";
	}
	graph_type_init(&type, node);
	options.sample_type = buf_string(&type.name);
	if (type.name.failed)
		return -ENOMEM;
	options.period_type = type.period_name;
	options.period = type.period;
	options.period_unit = type.is_time ? "nanoseconds" : "count";
	put_title(&title, node);
	options.is_differential = node->graph->is_differential = node->graph_sides[0];
	if (options.is_differential)
		buf_printf(&title, ", from %s to %s", node->graph_sides[0], node->graph_sides[1]);
	options.title = buf_string(&title);
	put_target(&target, &run->target);
	options.target = buf_string(&target);
	uname(&machine);
	options.host = run->replay ? run->replay->recording->host : machine.nodename;
	return flame_new(&options, &node->graph->flame) ?:
		       mp_declare_file(node, "--flame-graph", flame_path(node->graph->flame),
				       MP_FILE_WRITTEN);
}

void graph_free(struct graph *graph)
{
	if (!graph)
		return;
	flame_free(graph->flame);
	stack_set_clear(&graph->stacks);
	free(graph);
}

int graph_open(struct mp_node *node)
{
	return node->graph ? flame_open(node->graph->flame) : 0;
}

bool mp_has_graph(const struct mp_node *node)
{
	return node->settings.flame_graph;
}

void mp_set_graph_weight(struct mp_node *node, const char *name, uint32_t unit)
{
	node->graph_weight = (struct mp_field){ .name = name, .flags = unit };
}

void mp_set_graph_title(struct mp_node *node, const char *title)
{
	node->graph_title = title;
}

void mp_set_graph_sides(struct mp_node *node, const char *old_name, const char *new_name)
{
	node->graph_sides[0] = old_name;
	node->graph_sides[1] = new_name;
}

int mp_add_change_to_graph(struct mp_node *node, const char *root, const struct mp_frames *frames,
			   u64 old_weight, u64 new_weight)
{
	return node->graph ? flame_add_change(node->graph->flame, root, frames,
					      (struct flame_change){ old_weight, new_weight }) :
			     0;
}

void mp_mark_graph_estimated(struct mp_node *node)
{
	if (node->graph)
		flame_mark_estimated(node->graph->flame);
}

int mp_add_weight_to_graph(struct mp_node *node, const struct mp_record *record, u64 weight)
{
	struct kept_stack *kept;

	if (!node->graph || !record->stack || node->graph->is_differential)
		return 0;
	kept = stack_set_add(&node->graph->stacks, record->stack, record->comm ?: "<...>");
	if (!kept)
		return -ENOMEM;
	kept->weight += weight;
	return 0;
}

int mp_add_to_graph(struct mp_node *node, const struct mp_record *record)
{
	const struct mp_field *weight = record->event->weight;
	bool is_weighted = node->graph && node->graph->is_weighted && weight;

	return mp_add_weight_to_graph(node, record,
				      is_weighted ? mp_field_integer(weight, record) : 1);
}

static int add_stack(struct mp_node *node, const struct kept_stack *kept)
{
	struct run *run = node->run;
	struct mp_frames frames;
	int err = stack_expand(&kept->stack, &run->frames, &frames);

	if (err)
		return err;
	/* The note about cut stacks goes by their share of the graph, and not by their number. */
	run->nr_named_stacks += kept->weight;
	run->nr_cut_stacks += frames.cut ? kept->weight : 0;
	return flame_add(node->graph->flame, kept->label, &frames, kept->weight);
}

static int end_slice(struct mp_node *node, u64 end_ns)
{
	struct graph *graph = node->graph;
	u64 start_ns = graph->slice_start_ns ?: node->run->start_ns;
	struct kept_stack *kept;
	int err = 0;

	map_for_each(kept, &graph->stacks.stacks)
		err = err ?: add_stack(node, kept);
	if (!err)
		err = flame_add_lost(graph->flame, node->lost - graph->lost_before,
				     !graph->is_weighted);
	graph->lost_before = node->lost;
	stack_set_clear(&graph->stacks);
	graph->slice_start_ns = end_ns;
	return err ?: flame_end_slice(graph->flame, wall_time_ns(start_ns), wall_time_ns(end_ns));
}

int graph_end_interval(struct mp_node *node, u64 end_ns)
{
	return node->graph && node->settings.interval_ms ? end_slice(node, end_ns) : 0;
}

int graph_close(struct mp_node *node, u64 end_ns)
{
	struct graph *graph = node->graph;
	int err = 0;

	if (!graph || graph->is_closed)
		return 0;
	graph->is_closed = true;
	if (graph->stacks.stacks.nr || !graph->slice_start_ns || node->lost > graph->lost_before)
		err = end_slice(node, end_ns);
	return err ?: flame_close(graph->flame);
}
