/* SPDX-License-Identifier: GPL-2.0-only */
/* Keeps a seccomp filter from killing the process for a system call of the recorder's. */
#ifndef MEMPROF_PLUGINS_HEAP_SANDBOX_H
#define MEMPROF_PLUGINS_HEAP_SANDBOX_H

#include "plugins/heap/recorder.h"

/* Adds 1 to the ring's avoids_calls. Call it before such a filter can go in. */
void sandbox_avoid_calls(void);

/* The same, and then waits until the other threads have finished their calls of the recorder. */
void sandbox_expect_filter(void);

/* Before a fork, an exec or new hooks: disables the config if a filter has gone in unseen. */
void sandbox_check_filters(void);

/* Whether the process is known to have no filter of its own, so that any system call is safe. */
bool sandbox_is_absent(void);

#endif
