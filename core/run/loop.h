/* SPDX-License-Identifier: GPL-2.0-only */
/* The event loop. */
#ifndef MEMPROF_CORE_RUN_LOOP_H
#define MEMPROF_CORE_RUN_LOOP_H

#include "core/run/run.h"

/* Starts the nodes and the program, runs until something ends the run, and finishes the nodes. */
int loop_run(struct run *run);

#endif
