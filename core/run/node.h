/* SPDX-License-Identifier: GPL-2.0-only */
/* An instance of a profiler. Profilers see it only through <memprof/profiler.h>. */
#ifndef MEMPROF_CORE_RUN_NODE_H
#define MEMPROF_CORE_RUN_NODE_H

#include <memprof/profiler.h>

#include "core/capture/stream.h"
#include "core/command/attributes.h"
#include "core/command/command.h"

typedef VEC(const struct mp_event *) event_vec;

struct mp_node {
	const struct mp_profiler *profiler;
	struct run *run;
	struct mp_node *parent;
	void *state;

	struct settings settings;
	struct command_line line;
	event_vec inputs, outputs;
	struct map unfiltered;		     /* the outputs to which --filter does not apply */
	VEC(struct attributes *) attributes; /* of each of its selections */
	struct map inputs_by_event; /* a struct input for each event that a selector named */
	bool has_own_input;	    /* beside the records of its children */
	struct map filters;	    /* --filter, compiled for each of the outputs */

	/* Of a child */
	const struct attributes *selected; /* NULL if no selector named it */
	string_vec words;		   /* of its options */
	struct map parent_inputs;	   /* the parent's struct input for each of the outputs */
	/* The latest lookup in @parent_inputs. Most records are of the same event as the last. */
	const struct mp_event *last_event;
	const struct input *last_input;

	struct stack_options stacks;
	bool chooses_stacks; /* only some of its inputs have stacks */
	bool needs_stacks;   /* an expression reads the call sites of what it emits */
	bool emits_no_stacks;
	struct graph *graph;
	const char *graph_title;
	const char *graph_sides[2];   /* the old and the new, if the graph is differential */
	struct mp_field graph_weight; /* from mp_set_graph_weight(); its name is NULL without one */
	const char *sample_type, *period_type; /* from mp_set_graph_type(), or NULL */
	const struct mp_event *graph_input;    /* from mp_set_graph_input(), or NULL */

	bool reads_no_counters; /* in this run, although its profiler has a measure() */
	u64 interval_ns;
	u64 interval_start_ns;
	u64 interval_due_ns; /* when the present interval is to end */
	u64 measured_ns;     /* the end of an interval that awaits its last records, or 0 */
	u64 end_ns;	     /* of its last interval, or UINT64_MAX until that is known */

	u64 emitted, lost, lost_before_interval;
	bool is_set_up, done, finished;
};

/*
 * Adds a node to the run, which owns it, and parses its options. A child is added, and then set up,
 * from within its parent's setup().
 */
int node_new(struct run *run, struct mp_node *parent, const struct mp_profiler *profiler,
	     char **argv, struct mp_node **out);
int node_setup(struct mp_node *node);
void node_free(struct mp_node *node);

/* Calls a callback that the profiler may have left out. */
#define node_call(node, callback, ...) \
	((node)->profiler->callback ? (node)->profiler->callback((node), ##__VA_ARGS__) : 0)

static inline int node_receive(struct mp_node *node, const struct mp_record *record)
{
	return unlikely(node->done) ? 0 : node_call(node, record, record);
}

int node_add_input(struct mp_node *node, const struct mp_event *event);

/* Whether @event is one of the outputs of the node. */
bool node_declares(const struct mp_node *node, const struct mp_event *event);

/* kernel_events.c: mp_open_found(), but the records are of the kind @event. */
int node_open_found(struct mp_node *node, const struct mp_kernel_event *found,
		    const struct mp_event *event);

/* inputs.c */

int node_compile_filter(struct mp_node *node, const struct mp_event *event);

/* The node's --filter, if what it drops from the output may be dropped from this input. */
const struct mp_expr *node_output_filter(const struct mp_node *node, const struct source *source);

/* Once all events are open: applies cpus=, and plans what the kernel runs of the filters. */
int node_complete_sources(struct mp_node *node);

/* node_options.c: refuses the common options that the run would ignore. After all setups. */
int node_check_options(const struct mp_node *node);
/* Before setup(): enforces MP_NEEDS_TARGET. */
int node_check_target(const struct mp_node *node);

/* emit.c: mp_emit(), but it returns an enum mp_row_result, or an error. */
int node_emit_row(struct mp_node *node, const struct mp_record *record);

/* describe.c: for the word "help", appends the fields of the root's events. It calls no setup(). */
int node_describe_events(struct mp_node *root, struct buf *out);

/* For "help", since most profilers could not be set up without a target and options. */
int node_add_offered_events(struct mp_node *node, const struct mp_profiler *profiler);

#endif
