// SPDX-License-Identifier: GPL-2.0-only
#include <elf.h>
#include <fcntl.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>

#include "core/lib/base/error.h"
#include "core/lib/base/file.h"
#include "core/lib/base/format.h"
#include "core/lib/base/map.h"
#include "core/lib/base/thread.h"
#include "core/lib/proc/procfs.h"
#include "core/lib/proc/tracee.h"

/* The threads that have stopped wait this long for the last one. */
#define STOP_PATIENCE_NS (500 * NS_PER_MS)
#define POLL_NS 20000
#define MAX_SETTLING_ROUNDS 64
#define MAX_SETTLING_NS (20 * NS_PER_MS)
/* How much of a stack is searched for the frames of signal handlers. */
#define SEARCHED_STACK_BYTES 65536
#define ERESTARTNOHAND 514

int process_memory_open(int pid)
{
	struct proc_stat stat;
	int fd;

	if (!proc_read_stat(&stat, pid, 0) && stat.state == 'Z')
		pid = proc_live_thread(pid);
	fd = open(TEXTF("/proc/%d/mem", pid), O_RDWR | O_CLOEXEC);
	return fd < 0 ? -errno : fd;
}

bool process_memory_read(int memory_fd, u64 address, void *data, size_t size)
{
	return pread(memory_fd, data, size, (off_t)address) == (ssize_t)size;
}

bool process_memory_write(int memory_fd, u64 address, const void *data, size_t size)
{
	return pwrite(memory_fd, data, size, (off_t)address) == (ssize_t)size;
}

/* An address that is not mapped gives an error, and memory that has gone gives 0. */
bool process_memory_is_gone(int memory_fd)
{
	char byte;

	return pread(memory_fd, &byte, 1, 0) == 0;
}

int tracee_set_registers(int tid, const struct user_regs_struct *registers)
{
	struct iovec room = { (void *)registers, sizeof(*registers) };

	return ptrace(PTRACE_SETREGSET, tid, (long)NT_PRSTATUS, &room) ? -errno : 0;
}

/* Once a tracer has collected a stop for a signal, its death would discard the signal. */
int tracee_await_stop(int tid, u64 deadline_ns)
{
	for (;;) {
		siginfo_t info = {};

		if (waitid(P_PID, tid, &info, WEXITED | WSTOPPED | WNOHANG | WNOWAIT | __WALL))
			return -ESRCH;
		if (info.si_pid)
			return info.si_code == CLD_TRAPPED ? info.si_status : -ESRCH;
		if (now_ns() > deadline_ns)
			return mp_error(
				ETIMEDOUT,
				"its thread %d does not stop: it is frozen, or waits for a disk or a child",
				tid);
		nanosleep(&(struct timespec){ 0, POLL_NS }, NULL);
	}
}

int tracee_run_to_call(int tid, u64 deadline_ns)
{
	for (int status = 0;;) {
		/* A signal is passed on. A stop takes effect when the thread is detached. */
		if (ptrace(PTRACE_SYSCALL, tid, 0, (long)(status >> 8 ? 0 : status)))
			return -errno;
		status = tracee_await_stop(tid, deadline_ns);
		if (status < 0 || status == (SIGTRAP | 0x80))
			return MIN(status, 0);
	}
}

int tracee_await_interrupt(int tid, u64 deadline_ns)
{
	for (;;) {
		int status = tracee_await_stop(tid, deadline_ns);

		if (status < 0 || status >> 8 == PTRACE_EVENT_STOP)
			return MIN(status, 0);
		/* Any stop cancels the request. A signal is passed on. */
		if (ptrace(PTRACE_INTERRUPT, tid, 0, 0) ||
		    ptrace(PTRACE_CONT, tid, 0, (long)(status == (SIGTRAP | 0x80) ? 0 : status)))
			return -ESRCH;
	}
}

/*
 * A stop makes some calls, such as epoll_wait(), fail with EINTR although no handler runs. They
 * have done nothing, and are restarted.
 */
#ifdef __x86_64__
static void note_blocked_call(int pid, struct tracee_thread *thread)
{
}

static bool restart_call(struct user_regs_struct *now, const struct user_regs_struct *before)
{
	if ((s64)now->orig_rax < 0 || (s64)now->rax != -EINTR || now->orig_rax == SYS_close)
		return false;
	now->rax = -ERESTARTNOHAND;
	return true;
}
#else
/* The result overwrites the first argument, which ptrace does not show. */
static void note_blocked_call(int pid, struct tracee_thread *thread)
{
	struct user_regs_struct *registers = &thread->registers;
	auto_buf struct buf text = {};
	char *at;

	file_read(&text, "/proc/%d/task/%d/syscall", pid, thread->tid);
	registers->regs[8] = strtoull(buf_string(&text), &at, 10);
	for (int i = 0; i < 6; i++)
		registers->regs[i] = strtoull(at, &at, 16);
	registers->sp = strtoull(at, &at, 16);
	registers->pc = strtoull(at, &at, 16);
}

static bool restart_call(struct user_regs_struct *now, const struct user_regs_struct *before)
{
	u64 number = now->regs[8];

	if ((s64)now->regs[0] != -EINTR || number != before->regs[8] || now->pc != before->pc ||
	    now->sp != before->sp ||
	    memcmp(now->regs + 1, before->regs + 1, 5 * sizeof(u64)) != 0 ||
	    (number != SYS_epoll_pwait && number != SYS_epoll_pwait2 &&
	     number != SYS_rt_sigtimedwait))
		return false;
	now->regs[0] = before->regs[0];
	now->pc -= 4;
	return true;
}
#endif

int tracee_interrupt(int pid, struct tracee_thread *thread)
{
	note_blocked_call(pid, thread);
	return ptrace(PTRACE_INTERRUPT, thread->tid, 0, 0) ? -errno : 0;
}

int tracee_restart_call(struct tracee_thread *thread)
{
	struct user_regs_struct before = thread->registers;
	struct iovec room = { &thread->registers, sizeof(thread->registers) };

	if (ptrace(PTRACE_GETREGSET, thread->tid, (long)NT_PRSTATUS, &room))
		return -ESRCH;
	if (room.iov_len != sizeof(thread->registers))
		return mp_error(ENOEXEC, "it is not a 64-bit program");
	return restart_call(&thread->registers, &before) ?
		       tracee_set_registers(thread->tid, &thread->registers) :
		       0;
}

int tracee_explain_refusal(int pid, int tid, int errnum)
{
	auto_buf struct buf status = {};
	u64 tracer;

	if (errnum == ESRCH || proc_has_ended(pid, tid) ||
	    file_read(&status, "/proc/%d/task/%d/status", pid, tid))
		return 0;
	tracer = proc_value(&status, "TracerPid");
	if (tracer && tracer != MP_MISSING)
		return mp_error(EBUSY, "process %" PRIu64 " is tracing it already", tracer);
	return mp_error(
		errnum,
		"ptrace: %m (ptrace needs root, or the same user and sysctl kernel.yama.ptrace_scope=0)");
}

static int interrupt_new_threads(struct tracee *tracee, struct map *seen)
{
	auto_ints int_vec tids = {};
	int err = proc_list_threads(&tids, tracee->pid) ? -ESRCH : 0;
	size_t first = tracee->threads.nr;

	/* Seizing stops nothing, so a thread that is refused leaves the others untouched. */
	for (size_t i = 0; !err && i < tids.nr; i++) {
		int tid = tids.items[i];

		if (map_get(seen, tid))
			continue;
		err = map_put(seen, tid, tracee);
		if (!err && ptrace(PTRACE_SEIZE, tid, 0, (long)PTRACE_O_TRACESYSGOOD))
			err = tracee_explain_refusal(tracee->pid, tid, errno);
		else if (!err)
			err = vec_push(&tracee->threads, (struct tracee_thread){ tid });
	}
	for (size_t i = first; !err && i < tracee->threads.nr; i++)
		tracee_interrupt(tracee->pid, &tracee->threads.items[i]);
	return err;
}

/* A thread stops only once it runs, which on a busy machine and at a low priority takes long. */
static int await_thread(const struct tracee *tracee, int tid, u64 deadline_ns)
{
	int err = tracee_await_interrupt(tid, deadline_ns);
	struct proc_stat stat;

	while (err == -ETIMEDOUT && !proc_read_stat(&stat, tracee->pid, tid) &&
	       (stat.state == 'R' || stat.state == 't')) {
		error_clear();
		if (now_ns() > tracee->deadline_ns)
			return mp_error(
				ETIMEDOUT,
				"its thread %d does not stop in time, because it is waiting for a CPU",
				tid);
		nanosleep(&(struct timespec){ 0, NS_PER_MS }, NULL);
		err = tracee_await_interrupt(tid, 0);
	}
	return err;
}

/* Those from @first on have been interrupted. Each gets its turn, even after a failure. */
static int await_new_threads(struct tracee *tracee, size_t first, u64 deadline_ns)
{
	size_t nr = first;
	int first_err = 0;

	for (size_t i = first; i < tracee->threads.nr; i++) {
		struct tracee_thread *thread = &tracee->threads.items[i];
		int err = await_thread(tracee, thread->tid, deadline_ns) ?:
				  tracee_restart_call(thread);

		if (!err)
			tracee->threads.items[nr++] = *thread;
		else if (err != -ESRCH)
			first_err = err;
	}
	tracee->threads.nr = nr;
	return first_err;
}

/* A list of threads can skip one while others exit, so the kernel's count must agree. */
static bool has_all_threads(const struct tracee *tracee)
{
	auto_ints int_vec tids = {};
	struct proc_stat stat;

	return !proc_read_stat(&stat, tracee->pid, 0) && !proc_list_threads(&tids, tracee->pid) &&
	       tids.nr == (size_t)stat.nr_threads;
}

static int stop_threads(struct tracee *tracee)
{
	u64 deadline_ns = now_ns() + STOP_PATIENCE_NS;
	struct map seen = {};
	size_t nr_seen;
	int err = 0;

	vec_for_each(thread, &tracee->threads)
		err = err ?: map_put(&seen, thread->tid, tracee);
	do {
		size_t first = tracee->threads.nr;

		nr_seen = seen.nr;
		err = err ?: interrupt_new_threads(tracee, &seen);
		err = err ?: await_new_threads(tracee, first, deadline_ns);
		if (!err && now_ns() > MAX(deadline_ns, tracee->deadline_ns) + STOP_PATIENCE_NS)
			err = mp_error(ETIMEDOUT,
				       "it starts threads faster than they can be stopped");
	} while (!err && (seen.nr != nr_seen || (tracee->threads.nr && !has_all_threads(tracee))));
	map_fini(&seen, NULL);
	return err || tracee->threads.nr ? err : -ESRCH;
}

/* Returns the index of the first thread that runs now. They are moved to the end. */
static size_t resume_busy_threads(struct tracee *tracee,
				  bool (*is_busy)(void *, const struct tracee_thread *),
				  void *context)
{
	struct tracee_thread *threads = tracee->threads.items;
	size_t first = tracee->threads.nr;

	for (size_t i = first; i--;) {
		struct tracee_thread thread = threads[i];

		/* A process that SIGSTOP has stopped reports that signal, and must not run. */
		if (!is_busy(context, &thread) ||
		    tracee_await_stop(thread.tid, 0) != (PTRACE_EVENT_STOP << 8 | SIGTRAP) ||
		    ptrace(PTRACE_CONT, thread.tid, 0, 0))
			continue;
		threads[i] = threads[--first];
		threads[first] = thread;
	}
	return first;
}

/* Single steps would be exact, but their trap would kill the process if memprof died. */
int tracee_settle(struct tracee *tracee,
		  bool (*is_busy)(void *context, const struct tracee_thread *thread), void *context)
{
	u64 start_ns = now_ns(), end_ns = MIN(start_ns + MAX_SETTLING_NS, tracee->deadline_ns);
	int round = 0, err = 0;

	for (; !err && round < MAX_SETTLING_ROUNDS && now_ns() < end_ns; round++) {
		size_t first = resume_busy_threads(tracee, is_busy, context);

		if (first == tracee->threads.nr)
			break;
		nanosleep(&(struct timespec){ 0, POLL_NS * (1 + round / 4) }, NULL);
		for (size_t i = first; i < tracee->threads.nr; i++)
			tracee_interrupt(tracee->pid, &tracee->threads.items[i]);
		err = await_new_threads(tracee, first, now_ns() + STOP_PATIENCE_NS);
	}
	/* They may have started other threads. */
	return err || !round ? err : stop_threads(tracee);
}

struct pause {
	struct tracee tracee;
	int (*work)(struct tracee *tracee, void *context);
	void *context;
	int err;
	char message[512];
};

/* A thread that has not stopped cannot be detached, except by the end of its tracer. */
static void *run_paused(void *context)
{
	struct pause *pause = context;

	prctl(PR_SET_TIMERSLACK, 1000);
	pause->err = stop_threads(&pause->tracee) ?: pause->work(&pause->tracee, pause->context);
	vec_for_each(thread, &pause->tracee.threads)
		ptrace(PTRACE_DETACH, thread->tid, 0, 0);
	if (pause->err)
		copy_string(pause->message, error_message(pause->err));
	error_clear();
	return NULL;
}

int tracee_pause_by(int pid, int memory_fd, u64 deadline_ns,
		    int (*work)(struct tracee *tracee, void *context), void *context)
{
	struct pause pause = { { pid, memory_fd, .deadline_ns = deadline_ns }, work, context };
	sigset_t all, before;
	pthread_t thread;
	int errnum;

	/* Ctrl-Z must not keep the process waiting. */
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	errnum = thread_start(&thread, run_paused, &pause);
	if (!errnum)
		pthread_join(thread, NULL);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	vec_fini(&pause.tracee.threads);
	if (errnum)
		return mp_error(errnum, "cannot start a thread: %m");
	return pause.err ? mp_error(-pause.err, "%s", pause.message) : 0;
}

int tracee_pause(int pid, int memory_fd, int (*work)(struct tracee *tracee, void *context),
		 void *context)
{
	return tracee_pause_by(pid, memory_fd, now_ns() + STOP_PATIENCE_NS, work, context);
}

int tracee_for_each_filter(const struct tracee *tracee, int tid,
			   int (*visit)(void *context, const struct sock_fprog *filter),
			   void *context)
{
	struct sock_filter steps[BPF_MAXINSNS];
	auto_buf struct buf status = {};
	int err = file_read(&status, "/proc/%d/task/%d/status", tracee->pid, tid);
	u64 mode = proc_value(&status, "Seccomp");

	if (err || mode == SECCOMP_MODE_DISABLED || mode == MP_MISSING)
		return err;
	if (mode != SECCOMP_MODE_FILTER)
		return mp_error(EPERM, "it is in seccomp's strict mode");
	for (long index = 0; !err; index++) {
		long length = ptrace(PTRACE_SECCOMP_GET_FILTER, tid, index, steps);

		if (length < 0 && errno == ENOENT && index)
			break;
		if (length < 0)
			return mp_error(
				EPERM,
				"it has a seccomp filter, which only root can read, and only from outside any sandbox");
		err = visit(context, &(struct sock_fprog){ length, steps });
	}
	return err;
}

static u64 moved_address(u64 address, const struct code_move *moves, size_t nr_moves)
{
	for (size_t i = 0; i < nr_moves; i++) {
		if (moves[i].from == address)
			return moves[i].to;
	}
	return 0;
}

/* The kernel's frame holds the address of the interrupted instruction, after the stack pointer. */
static void move_signal_frames(const struct tracee *tracee, const struct tracee_thread *thread,
			       const struct code_move *moves, size_t nr_moves)
{
	u64 words[SEARCHED_STACK_BYTES / 8], start = thread->registers.TRACEE_SP & ~UINT64_C(7);
	u64 lowest = UINT64_MAX, highest = 0;
	/* Unlike /proc/PID/mem, this stops at the guard of the next stack. */
	ssize_t size = process_vm_readv(thread->tid, &(struct iovec){ words, sizeof(words) }, 1,
					&(struct iovec){ (void *)start, sizeof(words) }, 1, 0);

	for (size_t i = 0; i < nr_moves; i++) {
		lowest = MIN(lowest, moves[i].from);
		highest = MAX(highest, moves[i].from);
	}
	for (ssize_t i = 1; i < size / 8; i++) {
		u64 to = words[i] >= lowest && words[i] <= highest && words[i - 1] % 8 == 0 ?
				 moved_address(words[i], moves, nr_moves) :
				 0;

		if (to)
			process_memory_write(tracee->memory_fd, start + 8 * i, &to, sizeof(to));
	}
}

int tracee_move_threads(struct tracee *tracee, const struct code_move *moves, size_t nr_moves)
{
	int err = 0;

	for (size_t i = 0; !err && nr_moves && i < tracee->threads.nr; i++) {
		struct tracee_thread *thread = &tracee->threads.items[i];
		u64 to = moved_address(thread->registers.TRACEE_PC, moves, nr_moves);

		move_signal_frames(tracee, thread, moves, nr_moves);
		if (to) {
			thread->registers.TRACEE_PC = to;
			err = tracee_set_registers(thread->tid, &thread->registers);
		}
	}
	return err;
}
