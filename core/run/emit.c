// SPDX-License-Identifier: GPL-2.0-only
/* The path of an emitted record: --filter, -N, the flame graph, and the parent or the writer. */
#include "core/run/input.h"
#include "core/run/run.h"

bool mp_prints_text(const struct mp_node *node)
{
	return !node->parent && node->run->writer.format == FORMAT_TEXT &&
	       (node->settings.output || !node->run->stdout_user);
}

bool mp_prints_records(const struct mp_node *node)
{
	return mp_prints_text(node) && node->run->writes_records;
}

int run_write(struct run *run, const struct mp_record *record)
{
	struct mp_frames frames;
	int err;

	if (!run->writes_records)
		return 0;
	if (!record->stack || run->hides_stacks)
		return writer_put(&run->writer, record, NULL);
	err = mp_stack_frames(run->root, record->stack, &frames);
	return err ?: writer_put(&run->writer, record, &frames);
}

int mp_print_record(struct mp_node *node, const struct mp_record *record)
{
	return mp_prints_text(node) ? run_write(node->run, record) : 0;
}

int mp_print(struct mp_node *node, const char *text, size_t size)
{
	struct sink *sink = &node->run->writer.sink;

	if (!mp_prints_text(node) || !size)
		return 0;
	buf_put(&sink->buf, text, size);
	return sink_flush_if_full(sink);
}

void mp_buffer_output(struct mp_node *node)
{
	node->run->buffers_output = true;
}

static inline const struct input *parent_input(struct mp_node *node, const struct mp_event *event)
{
	if (unlikely(event != node->last_event || !node->last_input)) {
		node->last_event = event;
		node->last_input = map_get(&node->parent_inputs, (uintptr_t)event);
	}
	return node->last_input;
}

static int pass_upward(struct mp_node *node, const struct mp_record *record)
{
	const struct input *input = parent_input(node, record->event);
	struct mp_record renamed = *record;

	if (unlikely(!input))
		return mp_error(EINVAL, "%s emits '%s', which it did not declare",
				node->profiler->name, record->event->name);
	/* A ranking of call sites has no use for heap's frees, say. */
	if (unlikely(input->call_site_key) && !record->stack &&
	    mp_expr_evaluate(input->call_site_key, record).missing)
		return 0;
	renamed.event = &input->event;
	return input_deliver(input, &renamed);
}

static inline int pass_on(struct mp_node *node, const struct mp_record *record)
{
	if (node->parent)
		return pass_upward(node, record);
	if (unlikely(node->run->step)) {
		int err = step_pass_record(node->run, record);

		if (err || !mp_prints_text(node))
			return err;
	}
	if ((node->profiler->flags & MP_OWN_TEXT) && mp_prints_text(node))
		return 0;
	return run_write(node->run, record);
}

int mp_emit_total(struct mp_node *node, const struct mp_record *record)
{
	return pass_on(node, record);
}

int mp_emit(struct mp_node *node, const struct mp_record *record)
{
	struct mp_expr *filter = map_get(&node->filters, (uintptr_t)record->event);
	u64 limit = node->settings.max_records;
	int err = 0;

	if (unlikely(limit && node->emitted == limit))
		return 0;
	if (filter && !mp_expr_matches(filter, record)) {
		mp_count_filtered(node);
		return 0;
	}
	if (unlikely(++node->emitted == limit))
		mp_done(node);
	if (node->graph)
		err = mp_add_to_graph(node, record);
	err = err ?: pass_on(node, record);
	/* The loop no longer flushes the output during finish(), which may emit a whole trace. */
	if (!err && unlikely(node->done))
		err = sink_flush_if_full(&node->run->writer.sink);
	return err ?: 1;
}

void mp_count_filtered(struct mp_node *node)
{
	node->run->stream.filtered++;
}

bool mp_filter_keeps(struct mp_node *node, const struct mp_record *record)
{
	struct mp_expr *filter = map_get(&node->filters, (uintptr_t)record->event);
	bool keeps;

	if (!filter)
		return true;
	node->run->mutes_effects = true;
	keeps = mp_expr_matches(filter, record);
	node->run->mutes_effects = false;
	return keeps;
}

int node_emit_row(struct mp_node *node, const struct mp_record *record)
{
	if (!node->settings.max_records || node->emitted < node->settings.max_records)
		return mp_emit(node, record);
	return mp_filter_keeps(node, record) ? MP_ROW_PAST_LIMIT : MP_ROW_FILTERED;
}
