/* SPDX-License-Identifier: GPL-2.0-only */
/* The three ways to sample memory accesses, and the events that each opens. */
#ifndef MEMPROF_PROFILERS_LLC_HOTSPOT_METHOD_H
#define MEMPROF_PROFILERS_LLC_HOTSPOT_METHOD_H

#include "events/sampled.h"

enum method {
	METHOD_PRECISE,
	METHOD_COUNTER,
	METHOD_TIMER,
	METHOD_BEST,
};

extern const char *const method_names[METHOD_BEST + 1];

struct method_request {
	enum method method;
	const char *event; /* --event, or NULL */
	u64 frequency;	   /* or 0 for the method's default */
	bool wants_stores, wants_branches;

	const char *sysfs;
	/*
	 * Returns 0 if the event opens, on @cpu unless that is -1; else the kernel's negative
	 * errno.
	 */
	int (*probe)(void *context, const struct perf_event_attr *attr, int cpu);
	void *context;
};

struct planned_event {
	char name[128];
	struct mp_event event; /* its opener's to fill in */
	struct perf_event_attr attr;
	int_vec cpus; /* none for all */
	bool joins;   /* the one before it leads its group */
};

/* All zeros is an empty one. */
struct plan {
	enum method method;
	VEC(struct planned_event) events;
	struct buf names; /* of the events, for people */
};

int plan_make(struct plan *plan, const struct method_request *request);
void plan_fini(struct plan *plan);

/* Unless it is there already. */
void plan_add_name(struct plan *plan, const char *name);

/* The method that an event's samples serve. */
enum method method_of(const struct perf_event_attr *attr);

#endif
