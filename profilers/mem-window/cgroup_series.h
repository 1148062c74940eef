/* SPDX-License-Identifier: GPL-2.0-only */
/* The exporter's series by cgroup. They are the kernel's own counters, read for each scrape. */
#ifndef MEMPROF_PROFILERS_MEM_WINDOW_CGROUP_SERIES_H
#define MEMPROF_PROFILERS_MEM_WINDOW_CGROUP_SERIES_H

#include <memprof/target.h>

#include "core/lib/base/buf.h"
#include "core/lib/proc/cgroup_memory.h"

struct cgroup_series {
	/* The cgroups of --cgroups, or the root. A target of processes has none. */
	VEC(struct memcg)
	tops;
	struct buf text;
	u64 read_ns;
};

/* Call cgroup_series_fini() even if this fails. */
int cgroup_series_init(struct cgroup_series *series, const struct mp_target *target);
void cgroup_series_fini(struct cgroup_series *series);

/* Appends the series of the highest @max_cgroups cgroups in the trees. */
void cgroup_series_put(struct cgroup_series *series, struct buf *out, size_t max_cgroups);

#endif
