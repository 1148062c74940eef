/* SPDX-License-Identifier: GPL-2.0-only */
/* Keeps the files of a run from destroying each other. */
#ifndef MEMPROF_CORE_RUN_OVERLAPS_H
#define MEMPROF_CORE_RUN_OVERLAPS_H

struct run;

/* A usage error if a file that it writes is also read, or written by another option. */
int overlaps_check(const struct run *run);

#endif
