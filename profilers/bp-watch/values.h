/* SPDX-License-Identifier: GPL-2.0-only */
/* What the watched memory holds, as far as user space can tell without BPF. */
#ifndef MEMPROF_PROFILERS_BP_WATCH_VALUES_H
#define MEMPROF_PROFILERS_BP_WATCH_VALUES_H

#include "profilers/bp-watch/access.h"
#include "profilers/bp-watch/shared.h"

/* All zeros is one that knows nothing. */
struct history {
	struct map contents; /* by process and watchpoint */
	struct map accesses; /* the latest, by CPU and watchpoint */
	u64 gap_ns;	     /* hits up to then may have been missed */
	u64 lost;
};

/* What is known of the bytes around one hit. */
struct values {
	u64 value, old;
	const char *from; /* NULL if there is no value */
	bool has_old;
	bool is_later;
	/* It rests on earlier hits, and the kernel may have written since. */
	bool value_is_recalled, old_is_recalled;
};

bool memory_read(int pid, const struct watchpoint *watchpoint, u64 *bytes);

/* What was read from memory is good for a first hit that comes after @time_ns. */
int history_learn(struct history *history, struct content_key key, u64 bytes, u64 time_ns);
void history_forget_process(struct history *history, const struct watchpoints *set, int pid);

/* 1 if it is only another debug register's report of the latest access, 0 if not, or an error. */
int history_is_echo(struct history *history, const struct piece *piece,
		    const struct mp_record *sample);

/* For a hit that was deduced from the sample of another watchpoint: its own would be an echo. */
int history_expect_echo(struct history *history, const struct watchpoint *watchpoint,
			const struct mp_record *sample);

int values_infer(struct values *values, struct history *history, struct mp_node *node,
		 const struct watchpoint *watchpoint, const struct access *access,
		 const struct mp_record *sample);

/* With BPF. */
struct values values_of_trap(const struct trap *trap, const struct watchpoint *watchpoint,
			     const struct access *access, bool is_contested);

void history_fini(struct history *history);

#endif
