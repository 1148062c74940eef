/* SPDX-License-Identifier: GPL-2.0-only */
/* Tracepoints: their names, fields and print formats, from tracefs through libtraceevent. */
#ifndef MEMPROF_EVENTS_TRACEPOINT_H
#define MEMPROF_EVENTS_TRACEPOINT_H

#include <memprof/record.h>

#include "core/base/buf.h"
#include "core/base/vec.h"

struct tracepoints;

struct mp_tracepoint {
	struct mp_event event; /* named "system:name" */
	struct tep_event *format;
	struct print_format *print; /* NULL if libtraceevent cannot parse the print format */
	/* The kernel reports it both to the thread that causes it and to the one it concerns. */
	bool reported_twice;
};

/* Finds tracefs, and mounts it if it is not mounted. Returns 0 or an error with a message. */
int tracefs_find(const char **folder);

/* Appends, in sorted order, the "system:name" of each tracepoint that the glob matches. */
int tracepoints_match(const char *pattern, string_vec *names);

struct tracepoints *tracepoints_new(void);
void tracepoints_free(struct tracepoints *set);

/* Gives the tracepoint "system:name". The set owns it, and loads it from tracefs once. */
int tracepoints_get(struct tracepoints *set, const char *name, struct mp_tracepoint **out);

/* Adds a tracepoint from the text of its format file. */
int tracepoints_parse(struct tracepoints *set, const char *system, const char *text, size_t size,
		      struct mp_tracepoint **out);

/* The kernel function at an address, or NULL. */
const char *tracepoints_kernel_symbol(struct tracepoints *set, u64 address);

u64 tracepoint_id(const struct mp_tracepoint *tracepoint);

/* The C declaration of the field at @index, for help texts. */
const char *tracepoint_field_type(const struct mp_tracepoint *tracepoint, size_t index);

#endif
