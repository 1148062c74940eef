/* SPDX-License-Identifier: GPL-2.0-only */
/* Who touches which bytes of a cache line, and whether the threads take it from each other. */
#ifndef MEMPROF_PROFILERS_LLC_HOTSPOT_SHARING_H
#define MEMPROF_PROFILERS_LLC_HOTSPOT_SHARING_H

#include "profilers/llc-hotspot/hit.h"

enum {
	MAX_SHARERS = 64
};

/* One thread's accesses to some bytes of the line, from one place. */
struct sharer {
	int tid;
	char comm[MP_COMM_SIZE];
	u8 offset, size;
	bool writes;
	u64 samples;
	struct place place;
	char *object, *field; /* the latter may be NULL */
};

struct sharers {
	struct sharer *items;
	size_t nr;
	u64 handovers;

	/* The latest sample */
	u64 time_ns;
	int tid;
	bool wrote;
};

/* Makes *@found if it is NULL. The hit must have its exact address. */
int sharers_add(struct sharers **found, const struct hit *hit);
void sharers_free(struct sharers *sharers);

/* By the samples' addresses and times alone. */
bool sharers_contend(const struct sharers *sharers);

/* Whether most samples are on bytes that another thread uses too, with one of the two writing. */
bool sharers_share_bytes(const struct sharers *sharers);

/* By offset and thread. */
void sharers_sort(struct sharers *sharers);

#endif
