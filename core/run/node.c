// SPDX-License-Identifier: GPL-2.0-only
#include <ctype.h>

#include "core/base/error.h"
#include "core/run/expressions.h"
#include "core/run/graph.h"
#include "core/run/input.h"
#include "core/run/nesting.h"
#include "core/recording/replay.h"
#include "core/run/run.h"
#include "core/capture/stacks.h"

int node_reject_operand(const struct mp_node *node, const char *word)
{
	if (node->profiler->flags & MP_STANDALONE)
		return mp_usage_error("%s does not take '%s'; see 'memprof %s --help'",
				      node->profiler->name, word, node->profiler->name);
	return mp_usage_error("%s does not take '%s'; did you mean '%s %s'?", node->profiler->name,
			      word,
			      isdigit((u8)*word) ? "-p" :
			      strchr(word, ':')	 ? "-e" :
						   "--",
			      word);
}

int node_refuse(const struct mp_node *node, const char *names, const char *reason)
{
	const struct mp_option *option = options_find_given(&node->line, names);

	if (!option)
		return 0;
	if (option->letter)
		return mp_usage_error("-%c (--%s) would have no effect, since %s; leave it out",
				      option->letter, option->name, reason);
	return mp_usage_error("--%s would have no effect, since %s; leave it out", option->name,
			      reason);
}

static int check_operands(const struct mp_node *node)
{
	const struct mp_profiler *profiler = node->profiler;
	const struct mp_strings *operands = &node->line.operands;

	if ((profiler->flags & (MP_STANDALONE | MP_RUNS_PROGRAM)) == MP_STANDALONE &&
	    node->line.program)
		return mp_usage_error("%s runs no program", profiler->name);
	if (operands->nr <= profiler->max_operands)
		return 0;
	return node_reject_operand(
		node,
		operands->items[profiler->flags & MP_STANDALONE ? profiler->max_operands : 0]);
}

int node_new(struct run *run, struct mp_node *parent, const struct mp_profiler *profiler,
	     char **argv, struct mp_node **out)
{
	struct mp_node *node;
	int err;

	node = calloc(1, sizeof(*node));
	if (node)
		node->state = calloc(1, profiler->state_size + 1);
	if (!node || !node->state || vec_push(&run->nodes, node)) {
		free(node ? node->state : NULL);
		free(node);
		return -ENOMEM;
	}
	node->profiler = profiler;
	node->run = run;
	node->parent = parent;
	node->settings = settings_defaults();
	node->line.command = profiler->name;
	node->line.sets[0] = (struct option_set){ profiler->options, node->state };
	if (!(profiler->flags & MP_STANDALONE))
		node->line.sets[1] = (struct option_set){ settings_options, &node->settings };
	*out = node;

	err = options_parse(&node->line, argv);
	node->interval_ns = node->settings.interval_ms * NS_PER_MS;
	if (node->line.wants_help)
		return 0;
	/* In "mem-window ls -l" the mistake is the missing "--", and not the unknown -l. */
	return check_operands(node) ?: err;
}

int node_setup(struct mp_node *node)
{
	const struct mp_profiler *profiler = node->profiler;
	int err = profiler->emits ? mp_declare(node, profiler->emits) : 0;

	if (node->run->replay && (profiler->flags & MP_LIVE_ONLY))
		return mp_usage_error("%s needs a live run, so it does not go with --input",
				      profiler->name);
	node->run->ordered |= node->settings.order || (profiler->flags & MP_ORDERED);
	err = err ?: stacks_read_options(node);
	err = err ?: node_call(node, setup);
	err = err ?: node_compile_filters(node);
	vec_for_each(event, &node->outputs) {
		if (!err && node->parent)
			err = nesting_connect(node, *event);
	}
	node->is_set_up = true;
	return err ?: graph_new(node);
}

void node_free(struct mp_node *node)
{
	if (node->profiler->destroy)
		node->profiler->destroy(node);
	graph_free(node->graph);
	options_fini(&node->line);
	map_fini(&node->filters, expression_release);
	map_fini(&node->inputs_by_event, input_free);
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

const struct mp_strings *mp_operands(const struct mp_node *node)
{
	return &node->line.operands;
}

const struct target *node_target(const struct mp_node *node)
{
	return &node->run->target;
}

static int add_event(event_vec *events, const struct mp_event *event)
{
	vec_for_each(known, events) {
		if (*known == event)
			return 0;
	}
	return vec_push(events, event);
}

int node_add_input(struct mp_node *node, const struct mp_event *event)
{
	return add_event(&node->inputs, event);
}

bool mp_is_replay(const struct mp_node *node)
{
	return node->run->replay;
}

static int add_source(struct mp_node *node, const struct perf_event_attr *attr,
		      const struct mp_event *event, int bpf_fd)
{
	struct run *run = node->run;

	node->has_own_input = true;
	if (run->replay)
		return replay_bind(run->replay, node, attr, event);
	return sources_add(&run->capture.sources, &run->target,
			   &(struct source_request){ node, event, attr, bpf_fd,
						     run->root->settings.overwrite });
}

int mp_open_event(struct mp_node *node, const struct perf_event_attr *attr,
		  const struct mp_event *event)
{
	return add_event(&node->inputs, event) ?: add_source(node, attr, event, -1);
}

int node_open_bpf_event(struct mp_node *node, const struct perf_event_attr *attr,
			const struct mp_event *event, int program_fd)
{
	return add_source(node, attr, event, program_fd);
}

int mp_probe_event(struct mp_node *node, const struct perf_event_attr *attr)
{
	struct run *run = node->run;

	return run->replay ? replay_probe(run->replay, attr) : sources_probe(&run->target, attr);
}

int node_watch_tasks(struct mp_node *node, enum task_detail detail)
{
	struct stream *stream = &node->run->stream;

	/* A mapping must be known before the samples that fall in it. */
	node->run->ordered = true;
	stream->detail = MAX(stream->detail, detail);
	vec_for_each(watcher, &stream->watchers) {
		if (*watcher == node)
			return 0;
	}
	return vec_push(&stream->watchers, node);
}

bool node_process_has_exited(const struct mp_node *node, int pid)
{
	const struct process *process = map_get(&node->run->stream.tasks.processes, pid);

	return !process || !process->nr_living;
}

const struct region *node_find_region(struct mp_node *node, const struct mp_record *sample)
{
	struct stream *stream = &node->run->stream;
	struct task *task = tasks_get(&stream->tasks, sample->pid, sample->tid);

	return task ? stream_find_region(stream, task, sample->addr) : NULL;
}

int mp_watch_fd(struct mp_node *node, int fd, int (*ready)(struct mp_node *node))
{
	node->has_own_input = true;
	return vec_push(&node->run->watches, (struct watch){ node, fd, ready });
}

const struct mp_event *mp_input(const struct mp_node *node, size_t index)
{
	return index < node->inputs.nr ? node->inputs.items[index] : NULL;
}

uint64_t mp_interval_ns(const struct mp_node *node)
{
	return node->interval_ns;
}

void mp_set_interval_ns(struct mp_node *node, uint64_t interval_ns)
{
	node->interval_ns = interval_ns;
}

int mp_declare(struct mp_node *node, const struct mp_event *event)
{
	return add_event(&node->outputs, event);
}

int node_write(struct mp_node *node, const struct mp_record *record)
{
	const struct settings *settings = &node->settings;
	struct mp_frames frames;
	int err;

	/* Whoever asks for a graph wants lines too only if they say where or how. */
	if (!settings->output && (node->run->stdout_user || (node->graph && !settings->format)))
		return 0;
	if (!record->stack)
		return writer_put(&node->run->writer, record, NULL);
	err = mp_stack_frames(node, record->stack, &frames);
	return err ?: writer_put(&node->run->writer, record, &frames);
}

static int write_record(struct mp_node *node, const struct mp_record *record)
{
	if ((node->profiler->flags & MP_OWN_TEXT) && mp_prints_text(node))
		return 0;
	return node_write(node, record);
}

static int pass_upward(struct mp_node *node, const struct mp_record *record)
{
	const struct input *input = map_get(&node->parent_inputs, (uintptr_t)record->event);
	struct mp_record renamed = *record;

	if (unlikely(!input))
		return mp_error(EINVAL, "%s emits '%s', which it did not declare",
				node->profiler->name, record->event->name);
	renamed.event = &input->event;
	return input_deliver(input, &renamed);
}

int mp_emit(struct mp_node *node, const struct mp_record *record)
{
	struct expr *filter = map_get(&node->filters, (uintptr_t)record->event);
	u64 limit = node->settings.max_records;
	int err = 0;

	if (unlikely(limit && node->emitted == limit))
		return 0;
	if (filter && !expr_matches(filter, record)) {
		node->run->stream.filtered++;
		return 0;
	}
	if (unlikely(++node->emitted == limit))
		mp_done(node);
	if (node->graph)
		err = mp_add_to_graph(node, record);
	if (!err)
		err = node->parent ? pass_upward(node, record) : write_record(node, record);
	return err ?: 1;
}

int node_emit_row(struct mp_node *node, const struct mp_record *record)
{
	struct expr *filter = map_get(&node->filters, (uintptr_t)record->event);

	if (!node->settings.max_records || node->emitted < node->settings.max_records)
		return mp_emit(node, record);
	return !filter || expr_matches(filter, record) ? EMISSION_PAST_LIMIT : EMISSION_FILTERED;
}

bool mp_prints_text(const struct mp_node *node)
{
	return !node->parent && node->run->writer.format == FORMAT_TEXT &&
	       (node->settings.output || !node->run->stdout_user);
}

int mp_print(struct mp_node *node, const char *text, size_t size)
{
	struct sink *sink = &node->run->writer.sink;

	if (!mp_prints_text(node) || !size)
		return 0;
	buf_put(&sink->buf, text, size);
	return sink_flush_if_full(sink);
}

int node_print(struct mp_node *node, const struct buf *text)
{
	return text->failed ? -ENOMEM : mp_print(node, text->data, text->size);
}

void mp_add_lost(struct mp_node *node, uint64_t count)
{
	for (; node; node = node->parent)
		node->lost += count;
}

uint64_t mp_lost(const struct mp_node *node)
{
	return node->lost;
}

void mp_done(struct mp_node *node)
{
	node->done = true;
}
