/* SPDX-License-Identifier: GPL-2.0-only */
/* Tells a program on a tracepoint, which runs for the whole machine, who belongs to the target. */
#ifndef MEMPROF_CORE_PUSHDOWN_FOLLOWER_H
#define MEMPROF_CORE_PUSHDOWN_FOLLOWER_H

#include <memprof/target.h>

#include "core/pushdown/hook.h"

/* All zeros is a closed one. */
struct follower {
	struct shared_array marks; /* a byte for each process id, or with -t each thread id */
	int cgroups_fd;
};

/* Why it cannot follow this target as perf events do, or NULL. */
const char *follower_obstacle(const struct mp_target *target);

/* Adds the programs that follow forks and execs. Fails with a negative errno and no message. */
int follower_open(struct follower *follower, const struct mp_target *target, hook_vec *hooks);

/* Marks the tasks that exist, once those programs are attached and the tasks have their events. */
int follower_start(struct follower *follower, const struct mp_target *target);

/* Appends code for the tracepoint @event that jumps to @others unless the thread is the target's.
 */
void follower_put_test(const struct follower *follower, const struct mp_target *target,
		       const char *event, struct mp_bpf_code *code, code_jumps *others);

/* R0 = the id of the running thread or of its process; and the 32 bits at @offset in its task. */
void follower_put_id(struct mp_bpf_code *code, bool of_process);
void follower_put_task_member(struct mp_bpf_code *code, int offset);

/* R0 = the running thread's perf context: 0 without perf events, as late in its exit. */
void follower_put_perf_context(struct mp_bpf_code *code);

void follower_close(struct follower *follower);

#endif
