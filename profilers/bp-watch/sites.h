/* SPDX-License-Identifier: GPL-2.0-only */
/* The summary: each accessing instruction, with its hits and threads. */
#ifndef MEMPROF_PROFILERS_BP_WATCH_SITES_H
#define MEMPROF_PROFILERS_BP_WATCH_SITES_H

#include "profilers/bp-watch/hit.h"

/* All zeros is an empty one. */
struct sites {
	struct map rows;
};

extern const struct mp_event site_event;

int sites_add(struct sites *sites, const struct place *place, const struct stack_entry *entry,
	      const struct mp_frame *frame, int tid);

/* The busiest first: as a table if the node prints text, and as records if it @emits. */
int sites_report(struct sites *sites, struct mp_node *node, bool emits, u64 time_ns);

void sites_clear(struct sites *sites);

#endif
