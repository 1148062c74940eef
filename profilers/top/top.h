/* SPDX-License-Identifier: GPL-2.0-only */
/* The state of top. */
#ifndef MEMPROF_PROFILERS_TOP_TOP_H
#define MEMPROF_PROFILERS_TOP_TOP_H

#include <memprof/profiler.h>

#include "core/lib/stats/key_table.h"

enum {
	MAX_KEYS_LIMIT = 1 << 24,
	MAX_COLUMNS = 32,
	/* With more events than this, the events do not get a count column each. */
	MAX_COUNT_COLUMNS = 8,
	NR_FIXED_FIELDS = 6,
};

/* In the order in which they decide the ranking. */
enum role {
	ROLE_BY,
	ROLE_ADD,
	ROLE_COUNT
};

struct top_column {
	enum role role;
	enum mp_type type;
	const char *title;
	const void *origin; /* the attribute, which all events of a glob share; or the event */
	char name[64];
};

union sum {
	u64 integer;
	double real;
};

/* What is known of one key. */
struct top_sums {
	char *comm;
	u64 named_ns; /* when it got that name */
	s32 pid;
	u32 measured, unmeasured; /* a bit for each column that has had such a value */
	u64 count;
	bool is_filtered; /* --filter has dropped the row, so the total leaves it out */
	union sum columns[];
};

struct top_table {
	struct key_table keys;
	struct top_sums *overflow; /* of the keys that found it full */
};

/* The expressions of one input. */
struct top_input {
	struct mp_expr *key, *comm;
	struct top_term {
		struct mp_expr *expr; /* NULL counts the records */
		size_t column;
	} terms[MAX_COLUMNS];
	size_t nr_terms;
	const struct top_term *weight; /* of its stacks in a flame graph; or NULL */
};

/* The payload of a record. */
struct top_row {
	const char *kind, *comm, *printed_key;
	const char *shown_comm; /* in text */
	u64 count, interval_ns, lost;
	union sum columns[MAX_COLUMNS];
	u64 key;
};

struct top {
	struct mp_strings selectors;
	const char *key_text;
	bool only_comm;
	u64 max_rows, max_keys;

	struct map inputs; /* by input event */
	struct top_column columns[MAX_COLUMNS];
	size_t nr_columns;
	bool by_thread, has_comm, has_samples;
	struct mp_key_printer *key_printer; /* or NULL */
	/* The key is the first, and printed_key the last. */
	struct mp_field fields[NR_FIXED_FIELDS + MAX_COLUMNS + 1];
	struct mp_event event;

	struct top_table interval, total;
	const char *graph_weight; /* the top-by= that weighs the flame graph, or NULL */
};

/* The fields that every row has. */
extern const struct mp_event top_fixed_event;

/* columns.c: makes the inputs, the columns and the event from the inputs' attributes. */
int top_read_attributes(struct mp_node *node);
void top_input_free(void *value);

/* top.c */
void top_sums_add(const struct top *top, struct top_sums *sums, const struct top_sums *part);

/* report.c: emits and prints the rows of top->interval, or prints those of top->total. */
int top_report(struct mp_node *node, const struct top_table *table, u64 start_ns);

#endif
