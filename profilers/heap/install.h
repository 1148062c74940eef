/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Puts the recorder and its hooks into a running process, and takes the hooks out again. After each
 * step the process can run on, and a later attach can go on from there. The recorder stays mapped,
 * since a thread may be inside it at any time.
 */
#ifndef MEMPROF_PROFILERS_HEAP_INSTALL_H
#define MEMPROF_PROFILERS_HEAP_INSTALL_H

#include "profilers/heap/hooks/hook_plan.h"
#include "profilers/heap/ring.h"
#include "profilers/heap/wakeup.h"

struct installation {
	struct hook_plan plan;
	struct wakeup wakeup;
	int memory_fd, ring_fd;
	u64 base; /* of the recorder, or 0 */
	bool has_hooks;
};

/*
 * Call it after hook_plan_find(), with a @ring that has no memory yet. The message of a failure is
 * a reason, as for a plan. Call installation_remove() even then.
 */
int installation_add(struct installation *installation, struct ring_reader *ring, u64 sample_bytes);

/* Adds the hooks of a plan from hook_plan_find_late(). Without hooks, there is no pause. */
int installation_add_late(struct installation *installation, struct ring_reader *ring,
			  struct hook_plan *plan);

/* The recorder's enum session_state, or -1 once the process has ended or executed a program. */
int installation_state(const struct installation *installation);

/* Stops the recording, and restores the code of the process. */
int installation_remove(struct installation *installation);

/* For a child that has inherited the hooks. It does nothing to any other process. */
int installation_remove_from_child(const struct installation *installation, int pid);

void installation_fini(struct installation *installation);

#endif
