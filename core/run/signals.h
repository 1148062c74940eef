/* SPDX-License-Identifier: GPL-2.0-only */
/* Signals, as requests that the loop takes up between batches. */
#ifndef MEMPROF_CORE_RUN_SIGNALS_H
#define MEMPROF_CORE_RUN_SIGNALS_H

#include <stdbool.h>

/*
 * SIGINT, SIGTERM and SIGHUP ask for the end of the run. One that comes a second or more after the
 * first has its usual effect, in case the output is blocked.
 */
int signals_catch(void);

/* Readable after any signal, until signals_acknowledge(). */
int signals_fd(void);
void signals_acknowledge(void);

bool signals_want_stop(void);

/* Whether SIGUSR1 has come since the last call. */
bool signals_take_dump(void);

/* Returns a new eventfd that counts SIGUSR2, or an error. It stays open until memprof ends. */
int signals_count_pauses(void);

#endif
