/* SPDX-License-Identifier: GPL-2.0-only */
/* What a run measures: chosen tasks (-p, -t, PROGRAM), or what runs on the CPUs. */
#ifndef MEMPROF_CORE_TARGET_TARGET_H
#define MEMPROF_CORE_TARGET_TARGET_H

#include <memprof/record.h>

#include "core/target/cgroup.h"
#include "core/target/program.h"
#include "core/command/settings.h"

struct thread_id {
	int pid, tid;
};

typedef VEC(struct thread_id) thread_vec;

struct named_task {
	struct thread_id id; /* the tid is 0 for a whole process */
	u64 start_ticks;
};

struct target {
	VEC(struct named_task) tasks; /* empty for a target that is not made of tasks */
	struct program program;
	bool inherit;	  /* child processes belong to it */
	bool is_recorded; /* it chooses among the samples of a recording */

	int_vec cpus;	/* those that are measured */
	bool some_cpus; /* -C leaves some out */
	cgroup_vec cgroups;
	char comm[MP_COMM_SIZE];
};

/* Checks the options against this machine, and forks @program if it is not NULL. */
int target_init(struct target *target, const struct settings *settings, char **program);
void target_fini(struct target *target);

static inline bool target_is_tasks(const struct target *target)
{
	return target->tasks.nr;
}

/* Whether it was chosen by -t. */
static inline bool target_is_threads(const struct target *target)
{
	return target->tasks.nr && target->tasks.items[0].id.tid;
}

/* Whether it is every process that happens to run, most of which will be idle. */
static inline bool target_is_everything(const struct target *target)
{
	return !target->tasks.nr && !target->cgroups.nr && !target->comm[0];
}

/* Whether what memprof itself does may be among its events. */
bool target_may_include_memprof(const struct target *target);

/* Whether -p or -t names the process, and whether a recorded sample is within -t and -C. */
bool target_names_process(const struct target *target, int pid);
bool target_has_sample(const struct target *target, const struct mp_record *sample);

/* Append its present processes or threads, as /proc shows them. -C is not considered. */
int target_list_processes(const struct target *target, int_vec *pids);
int target_list_threads(const struct target *target, thread_vec *threads);

/* Says so if no process has the name of --comm, which may be a slip. */
void target_note_if_empty(const struct target *target);

/* Whether all the tasks that it names have ended. */
bool target_has_ended(const struct target *target);

#endif
