/* SPDX-License-Identifier: GPL-2.0-only */
/* A kernel event that a node asked for, and the descriptors through which it is open. */
#ifndef MEMPROF_CORE_CAPTURE_SOURCE_H
#define MEMPROF_CORE_CAPTURE_SOURCE_H

#include <memprof/profiler.h>

#include "core/capture/kernel_filter.h"
#include "core/lib/base/map.h"
#include "core/lib/symbols/unwind.h"
#include "core/target/target.h"
#include "events/decode.h"

/* One descriptor: the event on one thread or cgroup, and one CPU. */
struct binding {
	struct source *source;
	int fd, cpu;
	u64 id; /* in its records, and in those of the threads that inherit it */
	/* For records that are not the stream's to decode, such as a peer's; else NULL. */
	int (*deliver)(struct binding *binding, const struct perf_event_header *header);
};

/* The records of one source that stand for those of another, whose BPF program has sent them. */
struct relay {
	const struct source *source; /* the other one; or the same, if the records are no events */
	/* Leaves the record as the other source would have given it, or returns -EBADMSG. */
	int (*unwrap)(struct relay *relay, struct mp_record *record);
	/* Takes the place of the stream's receive(). */
	int (*receive)(struct relay *relay, const struct mp_record *record);
};

struct source {
	struct mp_node *node; /* NULL for the core's own sources of task events */
	const struct mp_event *event;
	struct perf_event_attr attr;
	struct layout layout;
	int_vec cpus; /* those of the target on which it exists */
	int bpf_fd; /* a program that consumes it in the kernel, so that it needs no ring; or -1 */
	VEC(struct binding *) bindings;
	struct binding unknown_binding; /* for the shared samples that have another event's id */
	u64 lost;			/* so far reported to the node */
	u64 closed_lost;		/* by the descriptors that binding_close() has closed */
	struct echo *echoes; /* for each lane, of an event that the kernel reports twice */

	const struct recorded_event *recorded; /* with --input */
	bool wants_switches; /* with --input: PERF_RECORD_SWITCH, in place of the samples */
	u64 recorded_id;     /* with --record */

	bool only_counts;	     /* it takes no samples, and so needs no ring */
	const struct source *leader; /* of its group: an earlier source on the same CPUs; or NULL */

	/* What others do to the target, such as waking it, counts too. Its node picks that out. */
	bool hears_others;
	bool is_machine_wide; /* it is open for all processes, whatever the target is */
	bool is_by_thread;    /* its node opens it with source_bind_thread() */
	bool is_replaced;     /* by a BPF program that relays its records, so it is never opened */
	bool has_shared_samples; /* see shared_samples.h */

	bool may_have_stack; /* its profiler has a use for one */
	bool has_stack;
	struct stack_options stack;
	/* BPF programs to run before each sample, of which the kernel takes one type; or zeros. */
	int observers[3];
	int observer_holder_fd; /* for a tracepoint; or 0 */

	struct relay *relay; /* or NULL */

	/* From its selector, or NULL. It owns the filter. */
	const struct input *input;
	struct mp_expr *filter, *exec;
	bool filter_needs_stack; /* so it runs only once the sample is unwound */
	struct kernel_filter kernel_filter;
};

/* Whether it writes samples for a node into the rings. */
static inline bool source_has_samples(const struct source *source)
{
	return source->node && source->bpf_fd < 0 && !source->only_counts;
}

static inline bool source_has_user_stacks(const struct source *source)
{
	return source->has_stack && source->stack.user;
}

/* A BPF program can write only to an event that is open for the whole CPU. It chooses the tasks. */
static inline bool is_bpf_output(const struct perf_event_attr *attr)
{
	return attr->type == PERF_TYPE_SOFTWARE && attr->config == PERF_COUNT_SW_BPF_OUTPUT;
}

struct sources {
	VEC(struct source *) list;
	struct map bindings; /* by id */
	/* Some threads were born during the attach, and may have both inherited and own events. */
	bool overlap;
};

struct source_request {
	struct mp_node *node;
	const struct mp_event *event;
	const struct perf_event_attr *attr;
	int bpf_fd;
	bool overwrite;
};

/* Completes the attributes for the target. A generic event is added once for each kind of core. */
int sources_add(struct sources *sources, const struct mp_target *target,
		const struct source_request *request);

int sources_probe(const struct mp_target *target, const struct perf_event_attr *attr);

/* Before Linux 5.13, events that follow new threads also follow child processes, wanted or not. */
bool sources_reach_unwanted_children(const struct mp_target *target);

/* Opens them all. They write nothing until they are given a ring. */
int sources_attach(struct sources *sources, const struct mp_target *target);

/* Appends the bindings of one thread. A thread that has exited gets none. */
int source_bind_thread(struct sources *sources, struct source *source, int tid);
/* The binding itself stays, for its records that are still on their way. */
void binding_close(struct binding *binding);

void sources_fini(struct sources *sources);

void source_keep_cpus(struct source *source, const int_vec *wanted);

/* Lets it hear all processes. Returns false if that is not allowed, or it is from a recording. */
bool source_widen(struct source *source);

/* For cpus=. */
int source_narrow_cpus(struct source *source, const char *list);

void source_disable(struct source *source);

/* The kernel's own count of lost records, which is exact. Needs PERF_FORMAT_LOST. */
u64 source_read_lost(const struct source *source);

#endif
