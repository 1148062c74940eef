/* SPDX-License-Identifier: GPL-2.0-only */
/* What the profilers share that sum up any events: their inputs, keys and headings. */
#ifndef MEMPROF_CORE_RUN_CONSUMER_H
#define MEMPROF_CORE_RUN_CONSUMER_H

#include "core/run/node.h"
#include "expr/expr.h"

enum {
	DEFAULT_INTERVAL_MS = 1000,
	DEFAULT_MAX_KEYS = 65536,
	MOST_KEYS = 1 << 24,
};

/* Opens all of -e, or without it all of a recording. @example is for the message. */
int consumer_open(struct mp_node *node, const struct mp_strings *selectors, const char *example);

/* Says so if -g would only cost time. @options are those that show stacks. */
void consumer_note_unused_stacks(const struct mp_node *node, const char *options);

/* Whether each of an input's records stands for `period` events, also through a profiler. */
bool consumer_input_is_sampled(const struct mp_node *node, const struct mp_event *event);

/* Compiles an attribute's value. Quotes around all of it only hide its slashes. */
int consumer_compile(struct mp_node *node, const struct mp_event *event, const char *text,
		     struct expr **out);

/*
 * Compiles an input's key, and makes @field, which is zeroed at first, that of all keys so far. It
 * is given no offset. Its help is the first one's text.
 */
int consumer_compile_key(struct mp_node *node, const struct mp_event *event, const char *text,
			 struct mp_field *field, struct expr **out);

/*
 * Sets the payload of a record whose last member is the 64 bits of a key, which is cut off if it is
 * missing, since any number can be a key. @key is an entry's, or NULL.
 */
void consumer_set_payload(struct mp_record *record, void *payload, size_t size,
			  const struct expr_value *key);

/* Appends the key of such a record, safe for a terminal. */
void consumer_put_key(struct buf *out, const struct mp_field *field,
		      const struct mp_record *record);

/* Whether --filter lets a row through, for one that is printed without being emitted. */
bool consumer_keeps(const struct mp_node *node, const struct mp_record *record);

/* Whether to print an interval: not if it is the only one, or the last and empty. */
bool consumer_prints_interval(const struct mp_node *node, u64 start_ns, u64 end_ns, bool is_empty);

/* A line with the time, the length and the loss, of an interval or of the whole run. */
void consumer_put_heading(struct buf *out, bool is_total, u64 start_ns, u64 end_ns, u64 lost);

#endif
