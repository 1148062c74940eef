/* SPDX-License-Identifier: GPL-2.0-only */
/* Traces the target with Intel PT, into a perf.data. */
#ifndef MEMPROF_PROFILERS_PT_FLAME_RAW_TRACER_H
#define MEMPROF_PROFILERS_PT_FLAME_RAW_TRACER_H

#include "core/capture/ring.h"
#include "core/capture/source.h"
#include "profilers/pt-flame/raw/aux_ring.h"
#include "profilers/pt-flame/raw/setup.h"

/* One CPU's. The first event there owns the ring, and the others write to it. */
struct trace_ring {
	struct ring records; /* its descriptor is the event's */
	struct aux_ring packets;
	bool has_trace;
	bool was_full; /* so that the kernel has disabled the trace */
};

/* Fill in the first four; all else starts as zeros. */
struct tracer {
	struct pt_setup setup;
	struct mp_node *node;
	u64 ring_pages; /* 0 for the default */
	int fd;		/* of the recording, which is borrowed */

	struct sources sources;
	struct source *trace, *sideband;
	VEC(struct trace_ring) rings;
	struct buf out;
};

/* Opens the events, and writes what precedes the trace. A PROGRAM is traced from its exec on. */
int tracer_start(struct tracer *tracer);

/* These fail only if the recording cannot be written, and leave no message. */
int tracer_drain(struct tracer *tracer);
int tracer_snapshot(struct tracer *tracer);
int tracer_stop(struct tracer *tracer);

void tracer_fini(struct tracer *tracer);

#endif
