// SPDX-License-Identifier: GPL-2.0-only
#include <elf.h>
#include <sys/eventfd.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>

#include <memprof/breakpoint.h>

#include "core/lib/base/error.h"
#include "core/lib/base/file.h"
#include "core/lib/proc/procfs.h"
#include "core/lib/symbols/registers.h"
#include "profilers/bp-watch/tracer.h"

#define OPTIONS (PTRACE_O_TRACECLONE | PTRACE_O_TRACEEXEC | PTRACE_O_TRACESYSGOOD)
#define CALL_STOP (SIGTRAP | 0x80)
/* A thread that waits for a disk does not stop. The end of memprof then detaches it. */
#define DETACH_PATIENCE_NS (2 * NS_PER_SEC)
#define POLL_US 200

static int add_thread(struct tracer *tracer, int tid)
{
	struct traced_thread *thread = map_ensure(&tracer->threads, tid, sizeof(*thread));

	if (!thread)
		return -ENOMEM;
	thread->tracee.tid = tid;
	/* Unlike /proc, this works when no more files can be opened. */
	thread->is_foreign = syscall(SYS_tgkill, tracer->pid, tid, 0) && errno == ESRCH;
	return 0;
}

static void remove_thread(struct tracer *tracer, struct traced_thread *thread)
{
	tracer->ended(tracer->context, thread);
	free(map_remove(&tracer->threads, thread->tracee.tid));
}

static bool is_traced(int tid)
{
	siginfo_t info;

	return !waitid(P_PID, tid, &info, WEXITED | WNOHANG | WNOWAIT | __WALL);
}

/* Adds the threads that the kernel has attached, and with @seizes attaches the others. */
static int add_unknown_threads(struct tracer *tracer, bool seizes)
{
	auto_ints int_vec tids = {};
	int err = 0;

	proc_list_threads(&tids, tracer->pid);
	vec_for_each(tid, &tids) {
		if (err || map_get(&tracer->threads, *tid) || (!seizes && *tid == tracer->pid))
			continue;
		if (is_traced(*tid) || (seizes && !ptrace(PTRACE_SEIZE, *tid, 0, tracer->options)))
			err = add_thread(tracer, *tid);
		else if (seizes)
			err = tracee_explain_refusal(tracer->pid, *tid, errno);
	}
	return err;
}

static void interrupt_threads(struct tracer *tracer)
{
	struct traced_thread *thread;

	map_for_each(thread, &tracer->threads)
		tracee_interrupt(tracer->pid, &thread->tracee);
}

static int seize_threads(struct tracer *tracer)
{
	int nr_quiet = 0, err = 0;

	/* Ctrl-Z must not keep the process waiting. */
	signal(SIGTSTP, SIG_IGN);
	/* A list of threads can skip one while others exit. */
	while (!err && nr_quiet < 2) {
		size_t nr = tracer->threads.nr;

		err = add_unknown_threads(tracer, true);
		nr_quiet += tracer->threads.nr == nr;
	}
	return err;
}

int tracer_attach(struct tracer *tracer, const struct mp_target *target, bool stops_threads)
{
	int err;

	tracer->pid = target->tasks.items[0].id.pid;
	tracer->options = OPTIONS | (stops_threads ? PTRACE_O_TRACEEXIT : 0);
	tracer->is_program = mp_program_pid(target->program);
	if (tracer->is_program && !mp_program_keep_traced(target->program, tracer->options))
		return mp_error(EBUSY, "another profiler of this run is tracing the program");
	err = tracer->is_program ? add_thread(tracer, tracer->pid) : seize_threads(tracer);
	if (!err && stops_threads)
		interrupt_threads(tracer);
	return err;
}

static bool has_hold_signal(struct buf *status, const char *key)
{
	const char *line = strstr(buf_string(status), key);

	return line && strtoull(line + strlen(key), NULL, 16) >> (HOLD_SIGNAL - 1) & 1;
}

bool tracer_expects_hold(const struct tracer *tracer, int tid)
{
	auto_buf struct buf status = {};

	return !file_read(&status, "/proc/%d/task/%d/status", tracer->pid, tid) &&
	       has_hold_signal(&status, "\nSigPnd:") && !has_hold_signal(&status, "\nSigBlk:");
}

/* The signal of a socket, or of kill(), has another code. */
static bool is_hold(int tid, int status)
{
	siginfo_t info;

	return status == HOLD_SIGNAL && !ptrace(PTRACE_GETSIGINFO, tid, 0, &info) &&
	       info.si_code >= POLL_IN && info.si_code <= POLL_HUP;
}

u64 traced_thread_pointer(const struct traced_thread *thread)
{
#ifdef __x86_64__
	return thread->tracee.registers.fs_base;
#else
	u64 pointer = 0;

	ptrace(PTRACE_GETREGSET, thread->tracee.tid, (long)NT_ARM_TLS,
	       &(struct iovec){ &pointer, sizeof(pointer) });
	return pointer;
#endif
}

static void resume(struct tracer *tracer, struct traced_thread *thread, int status, bool is_held)
{
	long signal = is_held || status >> 8 || status == CALL_STOP ? 0 : status;
	bool is_group_stop = status >> 8 == PTRACE_EVENT_STOP && (status & 0xff) != SIGTRAP;
	int tid = thread->tracee.tid;

	if (thread->is_foreign ||
	    (tracer->is_leaving && (is_group_stop || !tracer_expects_hold(tracer, tid)))) {
		/* A thread that has been killed meanwhile must still be reaped. */
		if (!ptrace(PTRACE_DETACH, tid, 0, signal))
			remove_thread(tracer, thread);
	} else if (is_group_stop) {
		ptrace(PTRACE_LISTEN, tid, 0, 0);
	} else {
		bool stops_at_calls = thread->stops_at_calls || thread->wait.deadline_ns;

		ptrace(stops_at_calls ? PTRACE_SYSCALL : PTRACE_CONT, tid, 0, signal);
	}
}

/* The kernel restarts a call only on its way to a signal, and that comes after a call's stop. */
static bool read_registers(struct tracer *tracer, struct traced_thread *thread, int status)
{
	struct tracee_thread *tracee = &thread->tracee;

	restarted_wait_take_stop(&thread->wait, tracer->pid, tracee->tid, status);
	if (IS_X86 && status == CALL_STOP ?
		    ptrace(PTRACE_GETREGSET, tracee->tid, (long)NT_PRSTATUS,
			   &(struct iovec){ &tracee->registers, sizeof(tracee->registers) }) :
		    tracee_restart_call(tracee))
		return false;
	return true;
}

static int serve_stop(struct tracer *tracer, struct traced_thread *thread, int status)
{
	int tid = thread->tracee.tid, err = 0;
	bool is_held = is_hold(tid, status);
	unsigned long child;

	thread->is_exiting = status >> 8 == PTRACE_EVENT_EXIT;
	if (status >> 8 == PTRACE_EVENT_EXEC) {
		/* An exec may change the thread's id. ptrace then fails until waitid() is called.
		 */
		waitid(P_PID, tid, &(siginfo_t){}, WSTOPPED | WNOHANG | __WALL);
		tracer->is_leaving = true;
	} else if (!thread->is_exiting && !read_registers(tracer, thread, status)) {
		error_clear();
	} else if (!tracer->is_leaving && !thread->is_foreign) {
		err = tracer->stopped(tracer->context, thread, is_held);
	}
	if (status >> 8 == PTRACE_EVENT_CLONE && !ptrace(PTRACE_GETEVENTMSG, tid, 0, &child))
		err = add_thread(tracer, (int)child) ?: err;
	resume(tracer, thread, status, is_held);
	return err;
}

/* Returns 1 if threads may have come or gone, 0 if not, or an error. */
static int serve_thread(struct tracer *tracer, struct traced_thread *thread)
{
	const int flags = WEXITED | WNOHANG | __WALL;
	int tid = thread->tracee.tid;
	siginfo_t info = {};

	/* Once a tracer has collected a stop for a signal, its death would discard the signal. */
	if (!waitid(P_PID, tid, &info, flags | WNOWAIT) && !info.si_pid)
		return 0;
	if (info.si_code == CLD_TRAPPED)
		return serve_stop(tracer, thread, info.si_status) ?:
			       info.si_status >> 8 == PTRACE_EVENT_CLONE ||
				       info.si_status >> 8 == PTRACE_EVENT_EXEC;
	if (!tracer->is_program || tid != tracer->pid)
		waitid(P_PID, tid, &info, flags);
	remove_thread(tracer, thread);
	return 1;
}

/* A failure must not leave the other threads stopped. */
static int serve_threads(struct tracer *tracer)
{
	auto_ints int_vec tids = {};
	struct traced_thread *thread;
	bool has_changed = false;
	int err = 0;

	map_for_each(thread, &tracer->threads)
		err = vec_push(&tids, thread->tracee.tid) ?: err;
	vec_for_each(tid, &tids) {
		int result = serve_thread(tracer, map_get(&tracer->threads, *tid));

		err = err ?: MIN(result, 0);
		has_changed |= result > 0;
	}
	if (!has_changed)
		return err;
	/* A new thread may have stopped before it was known, and sends no second SIGCHLD. */
	eventfd_write(tracer->child_fd, 1);
	/* A thread that is killed within clone() never reports the thread that it has made. */
	return add_unknown_threads(tracer, false) ?: err;
}

int tracer_serve(struct tracer *tracer)
{
	int err = serve_threads(tracer);

	if (tracer->is_leaving)
		tracer_detach(tracer);
	return err;
}

/* A main thread that has exited before the others cannot be detached, and need not be. */
static bool has_live_threads(const struct tracer *tracer)
{
	return tracer->threads.nr > 1 ||
	       (tracer->threads.nr && !(map_get(&tracer->threads, tracer->pid) &&
					proc_has_ended(tracer->pid, tracer->pid)));
}

void tracer_detach(struct tracer *tracer)
{
	u64 deadline_ns = now_ns() + DETACH_PATIENCE_NS;
	struct traced_thread *thread;

	tracer->is_leaving = true;
	interrupt_threads(tracer);
	while (tracer->threads.nr && !serve_threads(tracer) && has_live_threads(tracer) &&
	       (tracer->is_program || now_ns() < deadline_ns))
		usleep(POLL_US);
	map_for_each(thread, &tracer->threads)
		tracer->ended(tracer->context, thread);
	map_fini(&tracer->threads, free);
}
