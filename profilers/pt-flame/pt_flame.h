/* SPDX-License-Identifier: GPL-2.0-only */
/* What the commands pt-flame and pt_flame share: an input, the engine, and the outputs. */
#ifndef MEMPROF_PROFILERS_PT_FLAME_PT_FLAME_H
#define MEMPROF_PROFILERS_PT_FLAME_PT_FLAME_H

#include "profilers/pt-flame/engine.h"

#define MAX_JOBS 1024
#define MAX_SNAPSHOTS 100000
#define MAX_SNAPSHOT_NS (NS_PER_SEC * 24 * 3600)

struct pt_flame {
	struct pt_job job; /* first: see input.h */
	struct engine engine;
	const struct pt_input *input;

	/* Options. The job and the engine have more */
	const char *graph_path, *perfetto_path, *last_stacks_path;
	bool wants_summary;

	bool emits_spans, chose_graph;
	struct flame *flame;
	struct map totals; /* of --summary, by function */
	call_list calls;   /* the finished tree */
};

extern const struct mp_event span_event, summary_event;

/* The node's state must begin with a struct pt_flame, and job.files must be set. */
int pt_flame_prepare(struct mp_node *node);
int pt_flame_start(struct mp_node *node, u64 time_ns);
int pt_flame_record(struct mp_node *node, const struct mp_record *record);
int pt_flame_dump(struct mp_node *node);
int pt_flame_finish(struct mp_node *node);
void pt_flame_destroy(struct mp_node *node);

/* summary.c */
int summary_add_latency(struct pt_flame *pt, const struct function *function, u64 latency_ns);
int summary_report(struct pt_flame *pt);
void summary_fini(struct pt_flame *pt);

#endif
