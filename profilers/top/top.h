/* SPDX-License-Identifier: GPL-2.0-only */
/* The state of top. */
#ifndef MEMPROF_PROFILERS_TOP_TOP_H
#define MEMPROF_PROFILERS_TOP_TOP_H

#include "core/run/consumer.h"
#include "core/key_table.h"

enum {
	MAX_COLUMNS = 32,
	/* With more events than this, they have no column each. */
	MAX_COUNT_COLUMNS = 8,
	NR_FIXED_FIELDS = 6,
};

/* In the order in which they decide the ranking. */
enum role {
	ROLE_BY,
	ROLE_ADD,
	ROLE_COUNT
};

struct column {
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
struct sums {
	char *comm;
	s32 pid;
	u32 measured, unmeasured; /* a bit for each column that has had such a value */
	u64 count;
	union sum columns[];
};

struct table {
	struct key_table keys;
	struct sums *overflow; /* of the keys that found it full */
};

/* The expressions of one input. */
struct feed {
	struct expr *key, *comm;
	struct term {
		struct expr *expr; /* NULL counts the records */
		size_t column;
	} terms[MAX_COLUMNS];
	size_t nr_terms;
	const struct term *weight; /* of its stacks in a flame graph; or NULL */
};

/* The payload of a record. */
struct row {
	const char *kind, *comm;
	u64 count, interval_ns, lost;
	union sum columns[MAX_COLUMNS];
	u64 key;
};

struct top {
	struct mp_strings selectors;
	const char *key_text;
	bool only_comm;
	u64 max_rows, max_keys;

	struct map feeds; /* by input event */
	struct column columns[MAX_COLUMNS];
	size_t nr_columns;
	bool by_thread, has_comm, has_samples;
	struct mp_field fields[NR_FIXED_FIELDS + MAX_COLUMNS]; /* the key is the first */
	struct mp_event event;

	struct table interval, total;
	u64 start_ns, end_ns, lost_before;
};

/* columns.c: makes the feeds, the columns and the event from the inputs' attributes. */
int top_read_attributes(struct mp_node *node);
void feed_free(void *value);

/* top.c */
void sums_add(const struct top *top, struct sums *sums, const struct sums *part);

/* report.c: emits and prints the rows of top->interval, or prints those of top->total. */
int top_report(struct mp_node *node, const struct table *table, u64 start_ns, u64 lost);

#endif
