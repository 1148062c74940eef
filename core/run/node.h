/* SPDX-License-Identifier: GPL-2.0-only */
/* An instance of a profiler, and what built-in profilers may use beyond <memprof/profiler.h>. */
#ifndef MEMPROF_CORE_RUN_NODE_H
#define MEMPROF_CORE_RUN_NODE_H

#include <memprof/profiler.h>

#include "core/command/attributes.h"
#include "core/command/options.h"
#include "core/command/settings.h"
#include "core/capture/stream.h"

typedef VEC(const struct mp_event *) event_vec;

struct mp_node {
	const struct mp_profiler *profiler;
	struct run *run;
	struct mp_node *parent;
	void *state;

	struct settings settings;
	struct command_line line;
	event_vec inputs, outputs;
	VEC(struct attributes *) attributes; /* of each of its selections */
	struct map inputs_by_event;	     /* a struct input for each that a selector gave it */
	bool has_own_input;		     /* beside that from its children */
	struct map filters;		     /* --filter, compiled for each of the outputs */

	/* Of a child */
	const struct attributes *selected; /* NULL for one that no selector named */
	string_vec words;		   /* of its options */
	struct map parent_inputs;	   /* what each of its outputs is to its parent */

	struct stack_options stacks;
	bool reads_no_names; /* of code, in its children's fields */
	bool chooses_stacks; /* some of its inputs have the attribute "stack" */
	struct graph *graph;
	const char *graph_title;
	const char *graph_weight; /* what it gives to graph_add(), if not its records' weight */

	bool reads_no_counters; /* in this run, although its profiler has a measure() */
	u64 interval_ns;
	u64 interval_start_ns;
	u64 interval_due_ns; /* when the present one is to end */
	u64 measured_ns;     /* the end of one that awaits its last records, or 0 */

	u64 end_ns; /* of its last interval, once that is known */

	u64 emitted, lost;
	bool is_set_up, done, finished;
};

/*
 * Adds a node to the run, which owns it, and parses its options. A child is added, and then set up,
 * from within its parent's setup().
 */
int node_new(struct run *run, struct mp_node *parent, const struct mp_profiler *profiler,
	     char **argv, struct mp_node **out);
int node_setup(struct mp_node *node);
int node_compile_filters(struct mp_node *node);
int node_compile_filter(struct mp_node *node, const struct mp_event *event);
int node_add_input(struct mp_node *node, const struct mp_event *event);
void node_free(struct mp_node *node);

/* Calls a callback that the profiler may have left out. */
#define node_call(node, callback, ...) \
	((node)->profiler->callback ? (node)->profiler->callback((node), ##__VA_ARGS__) : 0)

static inline int node_receive(struct mp_node *node, const struct mp_record *record)
{
	return unlikely(node->done) ? 0 : node_call(node, record, record);
}

const struct target *node_target(const struct mp_node *node);

/* mp_print() of a buffer. */
int node_print(struct mp_node *node, const struct buf *text);

enum emission {
	EMISSION_FILTERED,
	EMISSION_TAKEN,
	EMISSION_PAST_LIMIT, /* of -N. It passes --filter, so it belongs in totals */
};

/* mp_emit() for a row that is also summed. Returns an enum emission, or an error. */
int node_emit_row(struct mp_node *node, const struct mp_record *record);

/* For a root with MP_OWN_TEXT: the usual line of a record, among its own text. */
int node_write(struct mp_node *node, const struct mp_record *record);

/* The usage error for a word on the command line that means nothing to the node. */
int node_reject_operand(const struct mp_node *node, const char *word);

/* A usage error if one of the options @names, as "cpus order", was given: @reason makes it useless.
 */
int node_refuse(const struct mp_node *node, const char *names, const char *reason);

/* Runs a BPF program of the perf_event type on each occurrence of an event in the target. */
int node_open_bpf_event(struct mp_node *node, const struct perf_event_attr *attr,
			const struct mp_event *event, int program_fd);

struct kernel_event;

/* mp_open_event() on the event's own CPUs. With @joins, the one opened before leads its group. */
int node_open_kernel_event(struct mp_node *node, const struct kernel_event *event, bool joins);

/* Adds the task events of events/decode.h to the node's input. */
int node_watch_tasks(struct mp_node *node, enum task_detail detail);

/* Whether, as of the record that is being delivered, all threads of a process have exited. */
bool node_process_has_exited(const struct mp_node *node, int pid);

/* The mapping in which the address of a sample lies, or NULL. Needs TASK_DETAIL_DATA. */
const struct region *node_find_region(struct mp_node *node, const struct mp_record *sample);

#endif
