/* SPDX-License-Identifier: GPL-2.0-only */
/* Hooks the BPF program to the memory calls, by the method that costs the machine least. */
#ifndef MEMPROF_MEM_WINDOW_CALL_HOOKS_H
#define MEMPROF_MEM_WINDOW_CALL_HOOKS_H

#include <memprof/profiler.h>

#include "core/lib/base/vec.h"

/* In the order in which they are tried, which is that of --call-method. */
enum call_method {
	CALLS_AUTO,
	CALLS_BY_FEXIT,
	CALLS_BY_KPROBES,
	CALLS_BY_TRACEPOINTS,
	NR_CALL_METHODS
};

struct call_hooks {
	struct mp_node *node;
	bool wanted; /* otherwise nothing is hooked */
	enum call_method choice;

	enum call_method method;       /* the one that is attached */
	int failures[NR_CALL_METHODS]; /* why the others are not, as negative errnos */
	/* Descriptors: of BPF links, of perf events, and of the perf events of tracefs's probes. */
	int_vec links, events, defined_events;
	u64 missed;
	bool noted_missed;
};

struct count_bpf;

/* Finds out which methods this kernel lacks. Nothing is attached yet. */
void call_hooks_init(struct call_hooks *hooks, struct mp_node *node, bool wanted,
		     enum call_method choice);

/* Call this before @bpf is loaded. */
void call_hooks_choose_programs(const struct call_hooks *hooks, struct count_bpf *bpf);

/* After a load that failed with @err: returns whether to try again, without the fexit programs. */
bool call_hooks_give_up_fexit(struct call_hooks *hooks, int err);

/* The hooks then run for all processes. Fails with a message. */
int call_hooks_attach(struct call_hooks *hooks, const struct count_bpf *bpf);

/* Says why a method was passed over, if that slows other system calls or other tracers caused it.
 */
void call_hooks_note_cost(const struct call_hooks *hooks);

/*
 * Finds the calls that the hooks have missed since the last time. If @report, they count as lost,
 * and hooks that have been turned off are replaced by the next method. Fails if there is none.
 */
int call_hooks_count_missed(struct call_hooks *hooks, const struct count_bpf *bpf, bool report);

void call_hooks_fini(struct call_hooks *hooks);

#endif
