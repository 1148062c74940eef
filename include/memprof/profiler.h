/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The profiler interface.
 *
 * A profiler is a constant descriptor. A run is a tree of nodes, each an instance of a profiler
 * with its own state. Records enter at the leaves; what a node emits goes to its parent, and from
 * the root to the writer. All callbacks run on one thread, and return 0 or an error (see error.h)
 * that ends the run.
 */
#ifndef MEMPROF_PROFILER_H
#define MEMPROF_PROFILER_H

#include <linux/perf_event.h>

#include <memprof/error.h>
#include <memprof/option.h>
#include <memprof/record.h>
#include <memprof/stack.h>

#define MP_INTERFACE_VERSION 1

struct mp_node;

enum mp_profiler_flags {
	/* Needs its input in time order, with or without --order. */
	MP_ORDERED = 1 << 0,
	/* Writes its own text with mp_print(), in place of a line for each record. */
	MP_OWN_TEXT = 1 << 1,
	/* -o names a folder that it fills itself; its records still go to standard output. */
	MP_OUTPUT_FOLDER = 1 << 2,
	/* Has no target and takes no common options: setup() is the whole command. */
	MP_STANDALONE = 1 << 3,
	/*
	 * Emits its input unchanged, and does nothing else with it, so --filter can run in the
	 * kernel.
	 */
	MP_FORWARDS = 1 << 4,
	/* Reads the present machine, so that --input cannot drive it. */
	MP_LIVE_ONLY = 1 << 5,
	/*
	 * Emits a record for each sample, whose payload begins with the sample's struct mp_sample.
	 */
	MP_EXTENDS_SAMPLES = 1 << 6,
	/* With MP_STANDALONE: accepts "-- PROGRAM", which it runs itself. */
	MP_RUNS_PROGRAM = 1 << 7,
};

/* What a command's first operand may be, for its help and completion. setup() acts on it. */
struct mp_verb {
	const char *name;
	const char *summary; /* one line */
	const char *usage;   /* what follows the verb on the command line, or NULL */
	/* The long names of the command's options that go with it, as "top seed"; NULL for all. */
	const char *options;
	void *reserved[4];
};

/* For the descriptor's @refuses. */
#define MP_STACK_OPTIONS                                                                    \
	"call-graph user-callchain no-user-callchain kernel-callchain no-kernel-callchain " \
	"python-callchain flame-graph"

struct mp_profiler {
	uint32_t version; /* MP_INTERFACE_VERSION */
	uint32_t flags;	  /* enum mp_profiler_flags */
	const char *name;
	const char *alias;   /* may be NULL */
	const char *summary; /* one line */
	const char *usage;   /* what follows the name on the command line */
	const char *help;    /* paragraphs and examples */
	const struct mp_option *options;
	unsigned int max_operands;    /* words that are not options: see mp_operands() */
	size_t state_size;	      /* zeroed, then filled from the options */
	const struct mp_event *emits; /* NULL if it depends on the options: see mp_declare() */

	/* Opens events and declares output. The target is known, and not yet measured. */
	int (*setup)(struct mp_node *node);
	/* Measurement begins at @time_ns. A PROGRAM is released right after. */
	int (*start)(struct mp_node *node, uint64_t time_ns);
	/* A record from one of its events or child nodes. */
	int (*record)(struct mp_node *node, const struct mp_record *record);
	/*
	 * An interval ends now, so this is the moment to read counters. Records from before
	 * @time_ns may still follow. Each call is followed by one of interval().
	 */
	int (*measure)(struct mp_node *node, uint64_t time_ns);
	/* All records up to @end_ns have been delivered. The last interval may be short. */
	int (*interval)(struct mp_node *node, uint64_t start_ns, uint64_t end_ns);
	/* The input has ended, and the children have finished: emit what is left. */
	int (*finish)(struct mp_node *node);
	/* Releases what the state owns. Also called when setup() failed, or never ran. */
	void (*destroy)(struct mp_node *node);

	/* The names of the attributes that its selectors may have, up to a NULL; or NULL. */
	const char *const *attributes;
	const struct mp_verb *verbs; /* up to one that has no name; or NULL */
	/*
	 * The long names of the common options that it has no use for, as "interval overwrite"; or
	 * NULL. Help and completion leave them out, and they are refused after setup(), which may
	 * give a better reason first.
	 */
	const char *refuses;
	void *reserved[8]; /* zeros, so that a later version can add members */
};

/* Makes a descriptor a command, and a source for others. A plugin has one. */
#ifdef MEMPROF_BUILT_IN
#define MP_REGISTER(descriptor)                                           \
	static const struct mp_profiler *const mp_registered_##descriptor \
		__attribute__((used, section("mp_profilers"))) = &(descriptor)
#else
#define MP_REGISTER(descriptor) MP_API const struct mp_profiler *const mp_plugin = &(descriptor)
#endif

MP_API void *mp_state(struct mp_node *node);
MP_API const struct mp_strings *mp_operands(const struct mp_node *node);

/* For setup(): input. */

/* Opens all that an event selector, as given to -e, names. */
MP_API int mp_open_selector(struct mp_node *node, const char *selector);

/*
 * Samples a kernel event on the target. The core adds what concerns targets, rings and clocks to
 * @attr. The records are of the kind @event, and their payload is the sample's raw data, or without
 * PERF_SAMPLE_RAW a struct mp_sample.
 */
MP_API int mp_open_event(struct mp_node *node, const struct perf_event_attr *attr,
			 const struct mp_event *event);

/* Returns 0 if this machine and user can open the event, or else the kernel's negative errno. */
MP_API int mp_probe_event(struct mp_node *node, const struct perf_event_attr *attr);

/* Calls @ready whenever @fd is readable, until the node ends. The caller still owns @fd. */
MP_API int mp_watch_fd(struct mp_node *node, int fd, int (*ready)(struct mp_node *node));

/* The kinds of record that its events and children will give it; NULL after the last. */
MP_API const struct mp_event *mp_input(const struct mp_node *node, size_t index);

/* The value of an input's name=, for a name among the descriptor's attributes; or NULL. */
MP_API const char *mp_input_attribute(const struct mp_node *node, const struct mp_event *event,
				      const char *name);

/* How an input was sampled; NULL for one that comes from a profiler or a peer. */
MP_API const struct perf_event_attr *mp_input_attr(const struct mp_node *node,
						   const struct mp_event *event);

/*
 * Whether the run reads a recording. Events are then sought among the recorded ones, by name or by
 * type and config, and the selector "*" gives them all.
 */
MP_API bool mp_is_replay(const struct mp_node *node);

/* The length of an interval: that of -i, or 0 for none. */
MP_API uint64_t mp_interval_ns(const struct mp_node *node);
MP_API void mp_set_interval_ns(struct mp_node *node, uint64_t interval_ns);

/* For setup(): announces a kind of record that the node will emit, beyond the descriptor's. */
MP_API int mp_declare(struct mp_node *node, const struct mp_event *event);

/* Output. */

/* Hands a record upward. Returns 1 if it was taken, 0 if not (--filter, -N), or an error. */
MP_API int mp_emit(struct mp_node *node, const struct mp_record *record);

/* Whether the node is the root of a run that writes text. Only then does mp_print() write. */
MP_API bool mp_prints_text(const struct mp_node *node);
MP_API int mp_print(struct mp_node *node, const char *text, size_t size);

/* Counts records that were lost on their way to the node. Its ancestors count them too. */
MP_API void mp_add_lost(struct mp_node *node, uint64_t count);
MP_API uint64_t mp_lost(const struct mp_node *node);

/* The node wants no more input. The loop finishes it, and its children, between batches. */
MP_API void mp_done(struct mp_node *node);

#endif
