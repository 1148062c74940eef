/* SPDX-License-Identifier: GPL-2.0-only */
/* The state of oom, which watches in oom.c and explains a kill in kill.c. */
#ifndef MEMPROF_PROFILERS_OOM_OOM_H
#define MEMPROF_PROFILERS_OOM_OOM_H

#include "profilers/oom/arming.h"
#include "profilers/oom/shared.h"

struct oom {
	double arm_percent;
	u64 span_ns;
	bool no_snapshot;
	const char *folder;

	struct oom_bpf *bpf;
	int_vec pids; /* the living processes of a target of tasks */
	struct watched_cgroups cgroups;
	stall_history stalls;
	struct arming arming;

	u64 scan_cost_ns; /* in CPU time, as is the next */
	u64 usage_cost_ns, usage_run_ns;
	bool has_new_program, has_noted_usage;

	/* For the callbacks of steps, which get only the node. */
	struct usage_sample usage;
	const struct usage_part *freed_part;
	struct explanation *explanation;

	u64 nr_kills;
	u64 last_kill_ns, last_limit_id;
	int last_trigger_tid;
};

/*
 * Runs usage on a cgroup, and adds the result to its history under @time_ns. @freed is NULL, or the
 * memory that a victim had at that time, and has freed since.
 */
int oom_sample_usage(struct mp_node *node, struct watched_cgroup *cgroup, u64 time_ns,
		     const struct usage_part *freed);

/* Whether the path of the victim's cgroup is within one of the @chosen cgroups. */
bool oom_victim_has_chosen_path(const struct oom_victim *victim, const struct mp_cgroups *chosen);

/* Reports a kill. @sample is the record of the thread that hit the limit. */
int oom_explain_kill(struct mp_node *node, const struct mp_record *sample,
		     const struct oom_victim *victim);

#endif
