/* SPDX-License-Identifier: GPL-2.0-only */
/* How a sheet is filled. An int result is 0 or a negative errno. */
#ifndef MEMPROF_PROFILERS_USAGE_SURVEY_H
#define MEMPROF_PROFILERS_USAGE_SURVEY_H

#include <memprof/option.h>
#include <memprof/target.h>

#include "core/lib/proc/cgroup_memory.h"
#include "core/lib/proc/referenced.h"
#include "profilers/usage/devices.h"
#include "profilers/usage/frames.h"
#include "profilers/usage/sheet.h"

enum cold_phase {
	COLD_OFF,
	COLD_MARKING, /* the window begins */
	COLD_WITHIN,  /* a shorter window ends, and the files are those found at the start */
	COLD_ENDING,
};

/* What all measurements of a run share. */
struct survey {
	bool is_brief, counts_zeros;
	struct mp_strings folders; /* of --search */
	u64 search_ns;
	struct frames frames;
	struct devices devices;
	enum cold_phase cold;
	struct referenced_clearer clearer;
	struct map
		uncleared; /* by pid: the struct referenced of each process that has such bytes */
};

/* A cgroup with those below it, or the machine. */
struct group {
	struct sheet *sheet;
	const struct sheet *at_start; /* of the window of --cold, or NULL */
	int_vec pids;
	struct map paths; /* of its cgroups, by their ids */
};

static inline bool group_is_machine(const struct group *group)
{
	return group->sheet->summary.scope == scope_machine;
}

/* process.c */

/* Reads the status file. Returns a thread through which the memory can be read, or 0. */
int process_read_status(struct buf *status, int pid);

/* Returns -ESRCH, with no message, for a process that has no memory. */
int process_survey(struct survey *survey, struct sheet *sheet, int pid);

/* Adds the sheet of a process to the summary of several. */
void family_add(struct sheet *family, const struct sheet *process);

/* processes.c */

/* Appends the processes of -p, --comm or PROGRAM. */
int processes_list_target(const struct mp_target *target, int_vec *pids);

/* Adds the anonymous memory of a group by process. */
int processes_survey(struct survey *survey, struct group *group);

/* search.c: adds the page cache and shared memory of a group by file. */
int files_survey(struct survey *survey, struct group *group);

/* cold.c */

/* Begins the window of --cold for a process. Returns -EACCES, with no message, if not allowed. */
int cold_begin(struct survey *survey, int pid);

/* Whether a window has ended, and enough of the process's bits were cleared at its start. */
bool cold_has_bits(const struct survey *survey, int pid);

/* Says why the cold bytes of a process are too few. Returns whether they are worth showing. */
bool cold_is_measured(const struct survey *survey, struct sheet *sheet, int pid);

/* Gives each part of a group its cold bytes. */
int cold_survey(struct survey *survey, struct group *group);

/* group.c */

void summary_read_limits(struct sheet *sheet, struct usage_summary *summary,
			 const struct memcg *memcg);

/* @memcg is the root cgroup for the machine, or NULL if there is none. -ENOENT if it is gone. */
int group_survey(struct survey *survey, struct sheet *sheet, const struct memcg *memcg,
		 const struct sheet *at_start);

/* machine.c: fills the summary, and adds the kernel's parts. *@swap_cache gets that figure. */
int machine_survey(const struct survey *survey, struct sheet *sheet, u64 *swap_cache);

#endif
