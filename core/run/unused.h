/* SPDX-License-Identifier: GPL-2.0-only */
/* Refuses the common options that a run would ignore. */
#ifndef MEMPROF_CORE_RUN_UNUSED_H
#define MEMPROF_CORE_RUN_UNUSED_H

struct run;

/* After all setups, which may give a better reason. */
int unused_options_check(const struct run *run);

#endif
