/* SPDX-License-Identifier: GPL-2.0-only */
/* One command's run: its tree of nodes, its target, and the way from input to output. */
#ifndef MEMPROF_CORE_RUN_RUN_H
#define MEMPROF_CORE_RUN_RUN_H

#include "core/capture/capture.h"
#include "core/run/ending.h"
#include "core/run/node.h"
#include "core/run/overlaps.h"
#include "core/output/writer.h"
#include "core/target/hotplug.h"
#include "events/catalog.h"

struct watch {
	struct mp_node *node;
	int fd;
	int (*ready)(struct mp_node *node);
};

struct run {
	struct mp_node *root;
	VEC(struct mp_node *) nodes; /* each parent before its children */
	VEC(struct watch) watches;
	VEC(struct pusher *) pushers;
	VEC(struct pull *) pulls;
	file_use_vec files;
	bool ordered, has_stacks;
	bool is_offline;	 /* a node reads files by itself, in its finish() */
	const char *loss_cause;	 /* in place of the remedy, if a node has rings of its own */
	const char *stdout_user; /* the option that sends a stream there, or NULL */

	struct target target;
	struct tracepoints *tracepoints;
	struct catalog *catalog;
	cpu_stays cpu_stays;
	struct replay *replay; /* with --input */
	struct capture capture;
	struct stream stream;
	struct writer writer;
	struct ending ending;

	/* Behind <memprof/stack.h> */
	struct stack_set kept_stacks;
	frame_vec frames;
	u64 nr_named_stacks, nr_cut_stacks;
	struct mp_stack lone_stack;
	struct stack_entry lone_entry;

	u64 start_ns, end_ns;
	u64 written_loss; /* the part of the root's loss that the results show */
	u64 nr_dumps;	  /* that SIGUSR1 has asked for, for a node with rings of its own */
	int effect_err;	  /* of an expression's system(), which has no way to return it */
};

/* Parses the root's options. run_fini() is due even if this fails. */
int run_init(struct run *run, const struct mp_profiler *profiler, char **argv);

/* Returns the exit status, or an error. */
int run_execute(struct run *run);

void run_fini(struct run *run);

/* Takes standard output for a stream, away from the results and from a PROGRAM. */
int run_claim_stdout(struct run *run, const char *option);

/* Whether the pipe that it writes to has been closed. */
bool run_has_no_reader(const struct run *run);

#endif
