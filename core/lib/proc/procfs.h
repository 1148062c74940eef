/* SPDX-License-Identifier: GPL-2.0-only */
/* What /proc says about processes. Failures leave no message: a process may be gone at any time. */
#ifndef MEMPROF_CORE_LIB_PROC_PROCFS_H
#define MEMPROF_CORE_LIB_PROC_PROCFS_H

#include <memprof/target.h>

#include "core/lib/base/buf.h"
#include "core/lib/base/vec.h"

struct proc_stat {
	char comm[MP_COMM_SIZE];
	char state;
	int parent_pid, nr_threads;
	bool kernel_thread;
	bool was_killed; /* by a signal, or by another thread's exit() or execve() */
	u64 start_ticks; /* tells apart the users of one id */
	u64 minor_faults, major_faults;
	int wait_status; /* of a zombie; 0 too if the process may not be traced */
	u64 child_minor_faults, child_major_faults; /* of the children that it has waited for */
	u64 heap_start; /* the first program break; 0 if the process may not be traced */
};

/* Fails with a message if /proc is missing, or is that of another PID namespace. */
int proc_check(void);

bool proc_in_initial_pid_namespace(void);
bool proc_in_initial_cgroup_namespace(void);

/* These append. */
int proc_list_processes(int_vec *pids);
int proc_list_threads(int_vec *tids, int pid);
int proc_list_children(int_vec *pids, int pid);

/* Of the thread @tid, or of the whole process if @tid is 0. */
int proc_read_stat(struct proc_stat *stat, int pid, int tid);
int proc_parse_stat(struct proc_stat *stat, const char *text);

/* A zombie has ended too, but a process only once all of its threads have. */
bool proc_stat_has_ended(const struct proc_stat *stat, bool of_thread);
bool proc_has_ended(int pid, int tid);

/* An exec replaces the memory of a process, and an exit only takes it away. */
bool proc_has_memory(int pid);

/* An entry of its auxiliary vector, such as AT_ENTRY, or 0. */
u64 proc_auxiliary_value(int pid, u64 type);

/* Once the main thread has exited, the memory of a process can be reached only through another. */
int proc_live_thread(int pid);

/* Whether it runs as another user or group than memprof, and memprof is not root. */
bool proc_is_foreign(int pid);

/* The present, on the clock of start_ticks. */
u64 proc_ticks_now(void);

/* The process that a thread belongs to, or a negative errno. */
int proc_process_of(int tid);

/* The number after "\n@key:" in a file such as status, or MP_MISSING. kB become bytes. */
u64 proc_value(struct buf *text, const char *key);

/* Calls @visit, until it fails, for each mapping of a process. A process that is gone has none. */
int proc_for_each_mapping(int pid, int (*visit)(void *context, const struct mp_mapping *mapping),
			  void *context);

/* One entry of smaps. Sizes are in bytes, and @path is "" for anonymous memory that has no name. */
struct proc_area {
	struct mp_mapping mapping;
	u64 resident, anonymous, shared, swapped, huge_tlb;
	u64 proportional, referenced, lazy_free, transparent_huge;
	bool reserves_no_swap, is_device;
};

/* The same from smaps, except that it fails if that cannot be read. */
int proc_for_each_area(int tid, int (*visit)(void *context, const struct proc_area *area),
		       void *context);

size_t proc_count_own_descriptors(void);

#endif
