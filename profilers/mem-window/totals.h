/* SPDX-License-Identifier: GPL-2.0-only */
/* The sums over a whole run, in bounded memory. */
#ifndef MEMPROF_MEM_WINDOW_TOTALS_H
#define MEMPROF_MEM_WINDOW_TOTALS_H

#include "profilers/mem-window/window.h"

/* Set @keep; all else starts as zeros. */
struct totals {
	size_t keep;	   /* how many of the busiest that have exited are remembered; 0 for all */
	struct map living; /* by tid or pid */
	entry_vec exited;
	struct entry sum;
	bool lacks_hardware; /* some task ended without ever having counters */
	size_t count;	     /* of all that there have been */
};

int totals_add(struct totals *totals, const struct entry *entry);

/* Lists those that are remembered, the busiest first. @totals still owns them. */
int totals_list(const struct totals *totals, entry_vec *entries);

void totals_fini(struct totals *totals);

#endif
