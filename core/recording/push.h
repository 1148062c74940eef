/* SPDX-License-Identifier: GPL-2.0-only */
/* push=: sends an input's records, each complete with its names, to whoever pulls them. */
#ifndef MEMPROF_CORE_RECORDING_PUSH_H
#define MEMPROF_CORE_RECORDING_PUSH_H

#include <memprof/profiler.h>

struct pusher;
struct run;

/* Inputs with the same address share a pusher, which the run owns. It opens nothing yet. */
int pushers_add(struct run *run, const char *address, const struct mp_event *event,
		struct pusher **out);

int pushers_open(struct run *run);

/* Writes what it can. In a replay, which has time, it waits for a peer and for room. */
int pushers_work(struct run *run);

/* Waits a little for slow peers, and says what they missed. */
int pushers_close(struct run *run);
void pushers_free(struct run *run);

/* Whether the pipe of push=- has been closed. */
bool pushers_have_no_reader(const struct run *run);

/* The records that some peer, or the lack of one, has missed. */
uint64_t pushers_dropped(const struct run *run);

int pusher_fd(const struct pusher *pusher);
int pusher_send(struct pusher *pusher, struct mp_node *node, const struct mp_record *record);

#endif
