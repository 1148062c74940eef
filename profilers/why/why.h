/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * why measures nothing itself. It runs other profilers as steps, and reads their records: usage in
 * looks.c, snapshot in heaps.c, and page-faults and stalls in sites.c. rules.c and heaps.c turn
 * those into findings, wording.c gives each its sentences, and report.c shows them.
 *
 * A "look" is one run of usage. A brief look reads only the totals, and a full look also reads the
 * mappings. A "part" is one row of usage, and a "member" is one process of the target.
 */
#ifndef MEMPROF_PROFILERS_WHY_WHY_H
#define MEMPROF_PROFILERS_WHY_WHY_H

#include <math.h>

#include <memprof/profiler.h>
#include <memprof/step.h>

#include "core/lib/base/format.h"
#include "core/lib/base/intern.h"
#include "core/lib/base/named_field.h"
#include "profilers/why/series.h"

#define MIB (UINT64_C(1) << 20)
#define BYTES(value) MP_FORMAT(MP_UNIT_BYTES, (u64)(value))
#define WORDS(...) ((const char *const[]){ __VA_ARGS__, NULL })

enum cause {
	/* Each part of usage has one of these. The first five are a process's anonymous memory. */
	CAUSE_HEAP,
	CAUSE_MAPPINGS,
	CAUSE_STACKS,
	CAUSE_HUGE_PAGES,
	CAUSE_ANONYMOUS,
	CAUSE_FILE,
	CAUSE_SHMEM,
	CAUSE_PAGE_CACHE,
	CAUSE_KERNEL,
	NR_PART_CAUSES,

	CAUSE_LEAK = NR_PART_CAUSES,
	CAUSE_RETAINED,
	CAUSE_FRAGMENTATION,
	CAUSE_MANAGED_HEAP,
	CAUSE_STALLS,
	CAUSE_PROCESSES,
	CAUSE_PEAK,
	CAUSE_NONE,
	NR_CAUSES,
};

typedef VEC(struct mp_record *) record_vec; /* owns the copies */

struct why_part {
	enum cause cause;
	const char *name, *category; /* as usage gives them */
	series sizes;
};

/* The memory of a process or of the whole target, over time. Sizes include what is in swap. */
struct account {
	series total;  /* at each look */
	series detail; /* the same at each full look. Only those looks have parts */
	series sums[NR_PART_CAUSES];
	struct map parts;
};

struct why_snapshot {
	record_vec records;
	const struct mp_record *summary; /* or NULL if there is no snapshot */
	u64 look_ns;			 /* of the full look just before it */
	const char *name;		 /* that the process had then */
};

/* The faults or the stalls that had one stack. */
struct why_site {
	const struct mp_stack *stack;
	const char *kind; /* of a stall */
	u64 count, repeats, duration_ns;
};

typedef VEC(struct why_site) site_vec;

/* A process of the target. Its account has only its anonymous memory. */
struct member {
	int pid;
	const char *name;
	struct account account;
	u64 seen_ns, threads, huge_bytes, swap_bytes;
	bool runs_python;
	/* Its part of its anonymous memory, with each page divided among those who share it. */
	double own_share;

	struct why_snapshot earlier, latest;
	u64 paused_ns;
	const char *refusal; /* why a snapshot failed */
	u64 needed_pause_ns; /* if the pause limit was too low, a limit that should do; else 0 */
	site_vec faults;
	u64 nr_faults;
};

/* The --max-pause to suggest, or 0. It is doubled, since why gives a snapshot only a share. */
static inline u64 member_pause_seconds(const struct member *member)
{
	return 2 * member->needed_pause_ns / NS_PER_SEC;
}

typedef VEC(struct member *) member_vec;

static inline void members_fini(member_vec *members)
{
	vec_fini(members);
}

/* records.c describes the fields of these three. */
struct why_evidence {
	u64 finding;
	const char *kind, *name, *file;
	u64 line, bytes, count, duration_ns;
	double bytes_per_second, share;
	const struct mp_stack *stack;
	const char *category; /* of a part */
};

struct finding {
	u64 rank;
	const char *cause_name, *text, *subject, *evidence, *advice, *command;
	u64 bytes, explained_bytes, gain_bytes;
	double bytes_per_second;
	bool estimated, problem;

	enum cause cause;
	const char *category;  /* of the part that is the subject, or "" */
	struct member *member; /* or NULL for the whole target */
	u64 nr_processes;      /* that have the same finding */
	u64 count;	       /* of blocks, or of processes at the start */
	double share;	       /* of the time that was stalled */
	double score;
	VEC(struct why_evidence) rows;
};

struct why_summary {
	const char *name, *text, *unseen;
	u64 bytes, explained_bytes, limit_bytes, watched_ns, pause_ns, problems;
	double bytes_per_second, seconds_to_limit;
};

struct why {
	u64 max_pause_ns, top;
	bool only_explains;

	struct mp_node *node;
	u64 duration_ns;      /* UINT64_MAX for no limit */
	bool emits_evidence;  /* and not only findings */
	const char *cgroup;   /* the value of --cgroups that names it, or NULL for processes */
	int program_pid;      /* or 0 */
	struct interns texts; /* all that the structures point to */
	bool has_failed;      /* memory ran out */
	bool shows_progress;  /* the line is on the terminal now */
	record_vec received;  /* from the latest step */

	struct account whole;
	series unreclaimable, stall_ns, nr_processes;
	struct mp_record *summary; /* usage's latest of the cgroup, or of the first process */
	struct map members;	   /* by pid */
	u64 full_look_cost_ns;
	bool has_ended, was_oom_killed;
	u64 end_ns; /* the findings describe the full look of this time */

	site_vec stalls;
	u64 stalls_watched_ns; /* 0 unless the step has run */
	struct buf unseen;

	VEC(struct finding) findings;
	struct why_evidence spare_row; /* takes the place of a new row once memory has run out */
};

/* steps.c */

/* Runs a step, and leaves its records in why->received. */
int why_step(struct why *why, const char *const *words, uint32_t flags);
void records_fini(record_vec *records);

/* The processes of -p or PROGRAM that have not ended, as a value for -p. */
const char *why_living_pids(struct why *why);

/* The text lasts as long as the run. */
const char *why_text(struct why *why, const char *format, ...) MP_PRINTF(2, 3);
/* Says, once, what was not possible. */
void why_note(struct why *why, const char *format, ...) MP_PRINTF(2, 3);

static inline u64 excess_of(u64 a, u64 b)
{
	return a - MIN(a, b);
}

/* looks.c */

/* Shows the usage of the cgroup, or of the largest process. */
int looks_show(struct why *why);
/* Measures the target. A full look names its parts. Sets why->has_ended if it is gone. */
int looks_take(struct why *why, bool is_full);
/* The processes that were there at @time_ns, by their size and growth. The caller frees them. */
int looks_rank_members(const struct why *why, u64 time_ns, member_vec *ranked);
void looks_fini(struct why *why);

/* heaps.c */

/* Takes a snapshot, if the process may still be paused for long enough. */
int heaps_take(struct why *why, struct member *member);
/* How much anonymous memory the process had at its latest snapshot. */
u64 heaps_size_at_snapshot(const struct member *member);
/* Whether that snapshot is of another program than the process at @time_ns, or of another size. */
bool heaps_is_outdated(const struct member *member, u64 time_ns);
/* Drops the snapshots that do not describe the process at the end. */
void heaps_drop_outdated(const struct why *why, struct member *member, bool grows);
/* Adds the findings of its heap and its other mappings, which together grow at @whole_rate. */
void heaps_judge(struct why *why, struct member *member, double whole_rate);
void heaps_fini(struct member *member);

/* sites.c */
int sites_sample_faults(struct why *why, struct member *member, u64 duration_ns);
int sites_watch_stalls(struct why *why, u64 duration_ns);
void sites_add_faults(struct why *why, struct finding *finding);
void sites_add_stalls(struct why *why, struct finding *finding);

/* rules.c */

/* The share of the watch in which a process of the cgroup waited for memory, or NaN. */
double rules_pressure(const struct why *why);
bool rules_is_near_limit(const struct why *why);

/* These return a finding and a row that last until the next one is added. */
struct finding *finding_add(struct why *why, struct member *member, enum cause cause, u64 bytes,
			    double rate);
struct why_evidence *finding_add_row(struct why *why, struct finding *finding, const char *kind,
				     const char *name, u64 bytes);
/* Adds the finding of @bytes in the parts of one cause, with those parts as its evidence. */
struct finding *finding_add_parts(struct why *why, struct member *member, enum cause cause,
				  u64 bytes, double rate);
/* Fills why->findings with all that are worth showing, the most important first. */
int rules_judge(struct why *why);

/* command.c */

/* Whether the target will have ended by the time that the findings are read. */
bool command_target_is_gone(const struct why *why);
/*
 * A command line for @member, or for the whole target if that is NULL. It runs @running on a target
 * that lives on, and @rerun on a PROGRAM that must be started again. It is NULL if neither is
 * possible.
 */
const char *command_suggest(struct why *why, const struct member *member, const char *running,
			    const char *rerun);

/* wording.c */
void wording_describe(struct why *why, struct finding *finding);

/* report.c */
int report_paragraph(struct why *why, const char *text);
/* On a terminal, says what is being done now. NULL takes that line away. */
void report_progress(struct why *why, const char *stage);
int report_findings(struct why *why);

/* records.c */
struct why_sample {
	u64 bytes, anonymous_bytes, file_bytes, shmem_bytes, kernel_bytes, swap_bytes, limit_bytes;
};

extern const struct mp_event finding_event, why_evidence_event, why_sample_event, why_summary_event;

/* Emits a record that is no finding, if those are wanted. */
int why_emit(struct why *why, const struct mp_record *record);

#endif
