/* SPDX-License-Identifier: GPL-2.0-only */
/* The cgroups of --cgroups, in the hierarchy that perf events use: v1's perf_event, or v2. */
#ifndef MEMPROF_CORE_TARGET_CGROUP_H
#define MEMPROF_CORE_TARGET_CGROUP_H

#include <memprof/option.h>

#include "core/base/vec.h"

struct cgroup {
	char *path; /* within the hierarchy, as in /proc/PID/cgroup */
	int fd;
	u64 id;
};

typedef VEC(struct cgroup) cgroup_vec;

/* Opens what the comma-separated @lists name. A cgroup below another of them is left out. */
int cgroups_open(cgroup_vec *cgroups, const struct mp_strings *lists);
void cgroups_close(cgroup_vec *cgroups);

bool cgroups_contain_process(const cgroup_vec *cgroups, int pid);

#endif
