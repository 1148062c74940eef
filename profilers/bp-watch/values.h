/* SPDX-License-Identifier: GPL-2.0-only */
/* What the watched memory holds, as far as user space can tell without BPF. */
#ifndef MEMPROF_PROFILERS_BP_WATCH_VALUES_H
#define MEMPROF_PROFILERS_BP_WATCH_VALUES_H

#include "profilers/bp-watch/access.h"
#include "profilers/bp-watch/shared.h"

/* What earlier hits have shown. All zeros is an empty history. */
struct value_history {
	struct map contents; /* by process and watchpoint */
	struct map accesses; /* the latest, by CPU and watchpoint */
	u64 gap_ns;	     /* hits up to then may have been missed */
	u64 lost, nr_gaps;   /* as of the previous hit */
	bool is_overwritten; /* with --overwrite, any hit may be missing */
};

/* What is known of the bytes around one hit. */
struct hit_values {
	u64 value, old;
	const char *from; /* NULL if there is no value */
	bool has_old;
	bool is_later;
	/* Shown after each value, or NULL. "last seen" means that the kernel may have written. */
	const char *value_caveat, *old_caveat;
};

/* Reads 1 to 8 bytes. */
bool memory_read(int pid, u64 address, u32 size, u64 *bytes);

/* Stores bytes that were read from memory, as the old value of a first hit after @time_ns. */
int history_learn(struct value_history *history, const struct watchpoint *watchpoint, int pid,
		  u64 bytes, u64 time_ns);
/* @pid may be a thread's id too, for its thread-local variables. */
void history_forget_process(struct value_history *history, const struct watchpoints *set, int pid);

/* Returns 1 if another debug register has reported this access, 0 if not, or an error. */
int history_is_duplicate(struct value_history *history, const struct watch_piece *piece,
			 const struct mp_record *sample);

/* For a hit that was deduced from another watchpoint's sample, so that its own is a duplicate. */
int history_expect_duplicate(struct value_history *history, const struct watchpoint *watchpoint,
			     const struct mp_record *sample);

int values_infer(struct hit_values *values, struct value_history *history, struct mp_node *node,
		 const struct watchpoint *watchpoint, const struct hit_access *access,
		 const struct mp_record *sample);

/* The values of a hit that the BPF program reported. */
struct hit_values values_of_trap(const struct trap *trap, const struct watchpoint *watchpoint,
				 const struct hit_access *access, bool is_contested);

void history_fini(struct value_history *history);

#endif
