/* SPDX-License-Identifier: GPL-2.0-only */
/* Hits, summed by function, line, object and so on, in a table of bounded size. */
#ifndef MEMPROF_PROFILERS_LLC_HOTSPOT_ROWS_H
#define MEMPROF_PROFILERS_LLC_HOTSPOT_ROWS_H

#include "profilers/llc-hotspot/hit.h"
#include "profilers/llc-hotspot/ranking.h"

enum {
	MAX_ROWS = 16384,
	MAX_SHOWN_BRANCHES = 8,
};

enum view {
	VIEW_FUNCTION,
	VIEW_LINE,
	VIEW_MODULE,
	VIEW_THREAD,
	VIEW_OBJECT,
	VIEW_FIELD,
	VIEW_CACHELINE,
	VIEW_PAGE,
	NR_VIEWS
};

extern const char *const view_names[NR_VIEWS];

struct row {
	u64 key;
	int pid, tid; /* -1 if it has several */
	char comm[MP_COMM_SIZE];
	u64 address; /* of a cache line or a page; else MP_MISSING */
	u64 samples, weight;
	u64 approximate, unresolved, hitm;
	u64 latency_sum, nr_latencies;

	struct ranking places;	 /* of struct place */
	struct ranking data;	 /* an object's name and a field's, each with its NUL */
	struct ranking levels;	 /* strings */
	struct ranking stacks;	 /* a struct mp_stack with no entries, and then those */
	struct ranking branches; /* a struct place for each end of each, the oldest first */
	struct sharers *sharers;
	char name[];
};

typedef VEC(struct row *) row_vec;

/* Set @view and @keeps_branches; all else starts as zeros. */
struct rows {
	enum view view;
	bool keeps_branches;
	struct map by_key;
	u64 dropped_samples; /* those of the light rows that made room for others */
	struct buf scratch;
};

/* Gives the row that it went to. */
int rows_add(struct rows *rows, struct mp_node *node, const struct hit *hit, struct row **found);

/* Appends all, the heaviest first. */
int rows_list(const struct rows *rows, row_vec *list);

/* Empties it. */
void rows_clear(struct rows *rows);

/* Its heaviest place; or if none stands out, what its hits have in common. */
struct place row_place(const struct row *row, enum view view);

/* The same for its object, and the field in that. Either may be NULL. */
void row_data(const struct row *row, enum view view, const char **object, const char **field);

/* The mean, in cycles; or NaN. */
double row_latency(const struct row *row);

/* Appends the branches that most often led to it, as "from -> to", the latest last. */
void row_put_branches(struct buf *out, const struct row *row, const char *separator);

/* The stack behind a key of row->stacks. */
struct mp_stack row_stack(const void *key);

#endif
