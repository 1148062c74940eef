/* SPDX-License-Identifier: GPL-2.0-only */
/* Reads the heap profile that the Go runtime keeps, and makes records of what has changed in it. */
#ifndef MEMPROF_PROFILERS_HEAP_GO_PROFILE_H
#define MEMPROF_PROFILERS_HEAP_GO_PROFILE_H

#include "profilers/heap/process.h"

/* These do nothing unless the process is a Go program. go_profile_read() never pauses it. */
int go_profile_begin(struct heap_process *process);
int go_profile_read(struct heap_process *process);

void go_reading_free(struct go_reading *reading);

#endif
