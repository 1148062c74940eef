/* SPDX-License-Identifier: GPL-2.0-only */
/* --exclude-user and --exclude-kernel, for the profilers that sample in both modes. */
#ifndef MEMPROF_CORE_RUN_MODES_H
#define MEMPROF_CORE_RUN_MODES_H

#include <memprof/profiler.h>

struct modes {
	bool exclude_user, exclude_kernel;
};

/* Refuses a choice that leaves nothing, and says so if the kernel is hidden from this user. */
int modes_check(const struct modes *modes, const struct mp_node *node);

/* A live event leaves a mode out by itself, but a recording may hold both. */
static inline bool modes_exclude(const struct modes *modes, const struct mp_record *sample)
{
	return sample->in_kernel ? modes->exclude_kernel : modes->exclude_user;
}

#endif
