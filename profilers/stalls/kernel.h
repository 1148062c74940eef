/* SPDX-License-Identifier: GPL-2.0-only */
/* Runs the BPF programs of stalls, and tells the kind of a stall. */
#ifndef MEMPROF_PROFILERS_STALLS_KERNEL_H
#define MEMPROF_PROFILERS_STALLS_KERNEL_H

#include <memprof/profiler.h>

#include "core/lib/base/buf.h"
#include "core/lib/base/map.h"
#include "profilers/stalls/shared.h"

enum stall_method {
	STALL_METHOD_AUTO,
	STALL_METHOD_KPROBES,
	STALL_METHOD_TRACEPOINTS,
};

struct stall_kernel {
	struct stalls_bpf *bpf;
	struct map kinds; /* the rule for each caller, by the caller's address */
	u64 nr_dropped;
};

/* The payloads are a struct stall_start and a struct stall_mark. */
extern const struct mp_event stall_start_event, stall_end_event;

int stall_kernel_open(struct stall_kernel *kernel, struct mp_node *node, enum stall_method method);
int stall_kernel_start(struct stall_kernel *kernel, struct mp_node *node);
/* After the start: fills @found with an array of struct earlier_stall. */
int stall_kernel_find_earlier(struct stall_kernel *kernel, struct buf *found);
void stall_kernel_renew_cgroups(struct stall_kernel *kernel, struct mp_node *node);
void stall_kernel_fini(struct stall_kernel *kernel);

/* Adds the stalls that found no room in the kernel to the node's loss. */
void stall_kernel_count_lost(struct stall_kernel *kernel, struct mp_node *node);

/* Returns the kind that the callers of a start suggest, or an error. */
int stall_kernel_guess_kind(struct stall_kernel *kernel, struct mp_node *node,
			    const struct mp_record *record, const struct stall_start *start);

/* The same for a stall that began before the run. @record names its thread. */
int stall_kernel_guess_earlier_kind(struct stall_kernel *kernel, struct mp_node *node,
				    const struct mp_record *record,
				    const struct earlier_stall *stall);

/* The kind, from that guess and from what a tracepoint has told. */
enum stall_kind stall_kind_of(enum stall_kind guess, enum stall_kind told);

#endif
