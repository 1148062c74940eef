/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Stays attached to all threads of a process with ptrace, to meet each new thread before it runs,
 * and each thread that a breakpoint has signalled. It changes neither the code nor the debug
 * registers, so the process simply goes on if memprof dies.
 */
#ifndef MEMPROF_PROFILERS_BP_WATCH_TRACER_H
#define MEMPROF_PROFILERS_BP_WATCH_TRACER_H

#include <signal.h>

#include <memprof/target.h>

#include "core/lib/base/map.h"
#include "core/lib/proc/tracee.h"
#include "core/lib/proc/wait_restart.h"

/*
 * If memprof dies while the signal is on its way, the process gets it. SIGTRAP would then kill the
 * process, and SIGSTOP would leave it stopped. This one is ignored by default, and a handler must
 * expect it to be spurious. The price is that a thread can block it.
 */
#define HOLD_SIGNAL SIGURG

struct traced_thread {
	struct tracee_thread tracee;
	struct restarted_wait wait;
	bool stops_at_calls; /* the callback may set it */
	bool is_foreign;     /* a new process, which clone() has attached as if it were a thread */
	bool is_exiting;     /* this is its last stop, or that stop is over */
	void *data;	     /* belongs to the callbacks */
};

/* Set the first four members. The rest starts as zeros. */
struct tracer {
	/* The thread has stopped, because of HOLD_SIGNAL if @is_held. Its registers are read. */
	int (*stopped)(void *context, struct traced_thread *thread, bool is_held);
	/* The thread has exited, or has been let go. */
	void (*ended)(void *context, struct traced_thread *thread);
	void *context;
	int child_fd; /* of mp_count_sigchld(): call tracer_serve() when it is readable */

	int pid;
	long options; /* PTRACE_O_* */
	bool is_program, is_leaving;
	struct map threads; /* by id */
};

/* New threads always stop once. With @stops_threads, all threads stop now and when they exit. */
int tracer_attach(struct tracer *tracer, const struct mp_target *target, bool stops_threads);

/* Handles the stops and exits that there are, without waiting. After an exec, it detaches. */
int tracer_serve(struct tracer *tracer);

/* Whether the thread is about to stop for HOLD_SIGNAL. */
bool tracer_expects_hold(const struct tracer *tracer, int tid);

/* Of a stopped thread; 0 if it has none yet. */
u64 traced_thread_pointer(const struct traced_thread *thread);

/* Close or disable the breakpoints that send HOLD_SIGNAL first. This may be repeated. */
void tracer_detach(struct tracer *tracer);

#endif
