/* SPDX-License-Identifier: GPL-2.0-only */
/* The state of one bp-watch. */
#ifndef MEMPROF_PROFILERS_BP_WATCH_BP_WATCH_H
#define MEMPROF_PROFILERS_BP_WATCH_BP_WATCH_H

#include <memprof/breakpoint.h>

#include "profilers/bp-watch/block.h"
#include "profilers/bp-watch/caller.h"
#include "profilers/bp-watch/follow.h"
#include "profilers/bp-watch/kernel.h"
#include "profilers/bp-watch/values.h"

struct bp_watch {
	bool shows_registers, only_summary, stops;
	const char *filter;
	u64 max_hits;

	struct watchpoints watchpoints;
	struct watch_kernel kernel;
	struct value_history history;
	struct instructions instructions;
	struct map sites; /* the rows of the summary */
	stack_entry_vec stack;
	struct caller_cache callers;
	struct hit_printer printer;
	struct buf label; /* of a record that is not a hit */
	/* The sites whose use after free has been shown with its stacks. */
	struct map explained_uses;
	struct follower follower;
	struct blocks blocks;

	int preview_pid; /* of the copy of PROGRAM in which setup() found the operands, or 0 */
	u64 nr_hits;
	int pause_fd;
	bool is_paused, is_over;

	bool outlasts_exec;  /* the kernel cannot remove a breakpoint at an exec */
	struct map executed; /* on such a kernel, the pids that have called exec */

	/* The process that --stop has stopped */
	int stopped_pid;
	bool is_descendant; /* of PROGRAM, so the end of the run would not end it */
	u64 start_ticks;
	u64 deadline_ns; /* when to stop waiting for a descendant */
};

/* What is known of one hit, or of one change of a watch that moves. */
struct hit_finding {
	struct watchpoint *watchpoint;
	struct mp_record sample;
	struct hit_access access;
	struct hit_values values;
	bool has_stopped;

	/* Of a change; see the fields of the same names. */
	const char *action, *unwatched;
	u64 gap_ns;
};

/* report.c: shows a finding. */
int bp_watch_show(struct mp_node *node, const struct hit_finding *finding);
/* Turns a sample of a breakpoint, or a record of the BPF program, into a hit. */
int bp_watch_report(struct mp_node *node, const struct mp_record *sample);

void bp_watch_arm(struct mp_node *node, bool armed);

/* Moves the breakpoints of a watchpoint's pieces. At address 0 they watch nothing. */
int bp_watch_move(const struct bp_watch *watch, const struct watchpoint *watchpoint,
		  const struct mp_breakpoint *pieces, u64 address);

/* Tell the BPF program, if there is one, what is at an address: before and after a move to it. */
void bp_watch_forget(struct bp_watch *watch, const struct watchpoint *watchpoint, int pid,
		     u64 address);
void bp_watch_learn(struct bp_watch *watch, const struct watchpoint *watchpoint, int pid,
		    u64 address, u64 bytes, bool is_running);

/* exec.c */
bool exec_keeps_breakpoints(const struct mp_node *node);
/* Whether to ask the kernel to remove the breakpoints of @watchpoint at an exec. */
bool exec_removes(struct mp_node *node, const struct watchpoint *watchpoint);
/* Takes a task event. */
int exec_follow(struct mp_node *node, const struct mp_record *record);
/* Whether a sample comes from a breakpoint that a newer kernel would not have had there. */
bool exec_is_stale(struct mp_node *node, const struct watchpoint *watchpoint,
		   const struct mp_record *sample);

/* filter.c: accepts the enumerators of @set, and fractions that are rounded as for a float. */
int filter_compile(struct watchpoint *watchpoint, const struct watchpoints *set,
		   struct mp_node *node, const char *text);

/* sites.c */
extern const struct mp_event site_event;

struct hit_frames {
	const struct mp_frame *own, *caller; /* @caller may be NULL */
	const char *remark;		     /* or NULL */
};

const char *site_format(struct buf *out, const struct hit_place *place,
			const struct hit_frames *frames);
/* Counts a hit, and sets the label of @place, which lasts until the table is emptied. */
int sites_add(struct map *sites, struct hit_place *place, const struct hit_frames *frames, int tid);
/* Shows the table, busiest site first, and empties it. Only --summary emits its rows. */
int sites_report(struct mp_node *node, u64 start_ns, u64 end_ns);
void sites_clear(struct map *sites);

/* stop.c: stops the process of a hit, unless the kernel @has_stopped it, and says what to do. */
void stop_at_hit(struct mp_node *node, const struct mp_record *sample, bool has_stopped);
/* At the end of the run. A stopped descendant ends now if PROGRAM is about to be ended. */
void stop_finish(struct mp_node *node);
/* Once all output is written: waits for the descendant, and ends it at Ctrl-C or the deadline. */
void stop_fini(struct bp_watch *watch);

#endif
