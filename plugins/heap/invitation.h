/* SPDX-License-Identifier: GPL-2.0-only */
/* What memprof has left in the environment. A child of fork() keeps it, and needs no environment.
 */
#ifndef MEMPROF_PLUGINS_HEAP_INVITATION_H
#define MEMPROF_PLUGINS_HEAP_INVITATION_H

#include "plugins/heap/interposer.h"

struct invitation {
	uint64_t version, name, secret, uid, sample_bytes;
	uint64_t nr_filters; /* of seccomp, that are known to let the interposer work */
};

/* NULL if there is none, or if a sandbox might not let this process connect. */
const struct invitation *invitation_get(void);

/* For this process's children, and the programs that they become. */
void invitation_withdraw(void);

/* Tells the programs that it will start that one more filter is harmless. */
void invitation_trust_filter(void);

#endif
