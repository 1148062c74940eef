/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef MEMPROF_CORE_LIB_PROC_INNER_ID_H
#define MEMPROF_CORE_LIB_PROC_INNER_ID_H

/* The id that a thread has in its own PID namespace. Returns @tid if that cannot be read. */
int proc_inner_id(int pid, int tid);

#endif
