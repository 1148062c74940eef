// SPDX-License-Identifier: GPL-2.0-only
#include <elf.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <poll.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>

#include "core/lib/base/file.h"
#include "core/lib/base/map.h"
#include "core/lib/proc/procfs.h"
#include "core/lib/proc/wait_restart.h"
#include "core/lib/reach/roots.h"
#include "profilers/oom/shared.h"
#include "profilers/oom/tracer.h"

enum {
	SCAN_MS = 250,	 /* how soon a new thread is seized */
	GATHER_MS = 200, /* how long the victim's other threads, or the verdict, may take */
	HOLD_MS = 3000,	 /* the OOM reaper takes the memory after 2 s anyway */
	HOLD_STEP_MS = 10,
	HELD_FD = 3,
	REGISTERS_FD,
};

#define ANY_CHANGE (WEXITED | WSTOPPED | WNOHANG | __WALL)

/* Only the tracer's process has it, and its handler of SIGCHLD needs it. */
static struct {
	struct tracee held;
	struct map waits; /* by thread */
	const volatile u32 *verdicts;
	sigset_t all, all_but_child;
	bool has_waited_for_verdict;
} own;

/* While a victim is held, the kernel chooses no other, even if the whole machine runs out. */
static void exit_if_machine_is_short(void)
{
	auto_buf struct buf text = {};
	u64 reserve;

	file_read(&text, "/proc/meminfo");
	reserve = MIN((u64)sysconf(_SC_PHYS_PAGES) * getpagesize() / 16, UINT64_C(256) << 20);
	if (proc_value(&text, "MemAvailable") < reserve)
		_exit(ENOMEM);
}

static bool is_victim(void)
{
	for (int ms = 0; verdict_of(own.verdicts, own.held.pid) == VERDICT_PENDING &&
			 !own.has_waited_for_verdict;
	     ms++) {
		own.has_waited_for_verdict = ms == GATHER_MS;
		usleep(1000);
	}
	return verdict_of(own.verdicts, own.held.pid) == VERDICT_CGROUP_LIMIT;
}

static bool read_registers(struct tracee_thread *thread)
{
	struct iovec room = { &thread->registers, sizeof(thread->registers) };

	if (ptrace(PTRACE_GETREGSET, thread->tid, (long)NT_PRSTATUS, &room))
		return false;
	return room.iov_len == sizeof(thread->registers);
}

static void resume(int tid, int status)
{
	struct restarted_wait *wait = map_ensure(&own.waits, tid, sizeof(*wait));
	long signal = status >> 8 || status == (SIGTRAP | 0x80) ? 0 : status;
	bool follows;

	if (!wait)
		_exit(ENOMEM);
	follows = restarted_wait_take_stop(wait, own.held.pid, tid, status);
	ptrace(follows ? PTRACE_SYSCALL : PTRACE_CONT, tid, 0, signal);
}

static void take_exit_stop(int tid)
{
	struct tracee_thread thread = { tid };
	siginfo_t info;

	if (!is_victim()) {
		ptrace(PTRACE_CONT, tid, 0, 0);
		return;
	}
	waitid(P_PID, tid, &info, ANY_CHANGE);
	if (!read_registers(&thread))
		_exit(ENOEXEC);
	if (vec_push(&own.held.threads, thread))
		_exit(ENOMEM);
}

/*
 * A stop stays unreported, since only then does the kernel deliver its signal if the tracer dies.
 * SIGCHLD is blocked except in a few bare system calls, so this handler may call anything.
 */
static void serve_stops(int number)
{
	int saved_errno = errno;
	siginfo_t info;

	while (!waitid(P_ALL, 0, &info, ANY_CHANGE | WNOWAIT) && info.si_pid) {
		int tid = info.si_pid, event = info.si_status >> 8;
		long signal = info.si_status & 0xff;

		if (info.si_code != CLD_TRAPPED && info.si_code != CLD_STOPPED) {
			waitid(P_PID, tid, &info, ANY_CHANGE);
			free(map_remove(&own.waits, tid));
		} else if (event == PTRACE_EVENT_EXIT) {
			take_exit_stop(tid);
		} else if (event == PTRACE_EVENT_STOP && signal != SIGTRAP) {
			ptrace(PTRACE_LISTEN, tid, 0, 0);
		} else {
			resume(tid, info.si_status);
		}
	}
	errno = saved_errno;
}

static void serve_for(int ms)
{
	ppoll(NULL, 0, &(struct timespec){ .tv_nsec = ms * (long)NS_PER_MS }, &own.all_but_child);
}

/* An execve() makes this wait until the other threads have exited, so their stops must be served.
 */
static int seize(int tid)
{
	int errnum;

	sigprocmask(SIG_SETMASK, &own.all_but_child, NULL);
	errnum = ptrace(PTRACE_SEIZE, tid, 0, (long)(PTRACE_O_TRACEEXIT | PTRACE_O_TRACESYSGOOD)) ?
			 errno :
			 0;
	sigprocmask(SIG_SETMASK, &own.all, NULL);
	return errnum;
}

/* Returns how many threads are seized. New threads and children are not followed, so never wait. */
static size_t scan_threads(bool seizes)
{
	auto_ints int_vec tids = {};
	int errnum = ESRCH;
	size_t nr = 0;
	siginfo_t info;

	proc_list_threads(&tids, own.held.pid);
	vec_for_each(tid, &tids) {
		if (!waitid(P_PID, *tid, &info, ANY_CHANGE | WNOWAIT) ||
		    (seizes && !(errnum = seize(*tid))))
			nr++;
	}
	if (!nr)
		_exit(errnum);
	return nr;
}

static void __attribute__((noreturn)) hold_victim(void)
{
	u64 start_ns = now_ns();
	reach_thread_vec threads = {};

	while (own.held.threads.nr < scan_threads(false) &&
	       now_ns() - start_ns < GATHER_MS * NS_PER_MS)
		serve_for(HOLD_STEP_MS);
	if (reach_read_threads(&own.held, &threads) ||
	    file_write_all(REGISTERS_FD, threads.items, threads.nr * sizeof(*threads.items)) ||
	    file_write_all(HELD_FD, "", 1))
		_exit(EIO);
	while (now_ns() - start_ns < HOLD_MS * NS_PER_MS) {
		exit_if_machine_is_short();
		serve_for(HOLD_STEP_MS);
	}
	_exit(ETIME);
}

/* Under a tracer without it, the process could not run a set-user-ID program. */
static bool may_trace_anything(void)
{
	struct __user_cap_header_struct header = { _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3];

	return !syscall(SYS_capget, &header, sets) &&
	       (sets[0].effective & CAP_TO_MASK(CAP_SYS_PTRACE));
}

static void keep_only(int held_fd, int registers_fd)
{
	held_fd = fcntl(held_fd, F_DUPFD, REGISTERS_FD + 1);
	registers_fd = fcntl(registers_fd, F_DUPFD, REGISTERS_FD + 1);
	if (dup2(held_fd, HELD_FD) < 0 || dup2(registers_fd, REGISTERS_FD) < 0)
		_exit(errno);
	syscall(SYS_close_range, 0, HELD_FD - 1, 0);
	syscall(SYS_close_range, REGISTERS_FD + 1, ~0U, 0);
}

static void __attribute__((noreturn)) trace(int pid, int parent, const volatile u32 *verdicts)
{
	u64 scanned_ns = 0;

	own.held.pid = pid;
	own.verdicts = verdicts;
	sigfillset(&own.all);
	own.all_but_child = own.all;
	sigdelset(&own.all_but_child, SIGCHLD);
	sigaction(SIGCHLD, &(struct sigaction){ .sa_handler = serve_stops, .sa_mask = own.all },
		  NULL);
	/* Ctrl-Z must not reach it. */
	setsid();
	prctl(PR_SET_NAME, "memprof-tracer");
	if (prctl(PR_SET_PDEATHSIG, SIGKILL) || getppid() != parent)
		_exit(ESRCH);
	if (!may_trace_anything())
		_exit(EACCES);
	while (!own.held.threads.nr) {
		siginfo_t info;

		if (now_ns() - scanned_ns >= SCAN_MS * NS_PER_MS ||
		    waitid(P_ALL, 0, &info, ANY_CHANGE | WNOWAIT)) {
			exit_if_machine_is_short();
			scan_threads(true);
			scanned_ns = now_ns();
		}
		if (!own.held.threads.nr)
			serve_for(SCAN_MS);
	}
	hold_victim();
}

void tracer_start(struct tracer *tracer, int pid, const volatile u32 *verdicts)
{
	int ends[2] = { -1, -1 }, parent = getpid(), child = -1;
	sigset_t all, before;

	*tracer = (struct tracer){ pid, .started_ns = now_ns(), .wanted_ns = now_ns() };
	tracer->registers_fd = memfd_create("registers", MFD_CLOEXEC);
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	if (tracer->registers_fd >= 0 && !pipe2(ends, O_CLOEXEC))
		child = fork();
	if (!child) {
		keep_only(ends[1], tracer->registers_fd);
		trace(pid, parent, verdicts);
	}
	tracer->errnum = child < 0 ? errno : 0;
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	tracer->own_pid = MAX(child, 0);
	tracer->held_fd = ends[0];
	close_fd(&ends[1]);
}

static void reap(struct tracer *tracer, int options)
{
	int status;

	if (!tracer->own_pid || !TEMP_FAILURE_RETRY(waitpid(tracer->own_pid, &status, options)))
		return;
	tracer->own_pid = 0;
	tracer->errnum = WIFEXITED(status) ? WEXITSTATUS(status) : ECANCELED;
}

/* PTRACE_DETACH would need each thread to be stopped first, but the death of the tracer does not.
 */
void tracer_stop(struct tracer *tracer)
{
	if (tracer->own_pid)
		kill(tracer->own_pid, SIGKILL);
	reap(tracer, 0);
	close_fd(&tracer->held_fd);
	close_fd(&tracer->registers_fd);
}

bool tracer_is_running(struct tracer *tracer)
{
	reap(tracer, WNOHANG);
	return tracer->own_pid;
}

bool tracer_await_victim(struct tracer *tracer)
{
	struct pollfd held = { tracer->held_fd, POLLIN };

	if (!tracer_is_running(tracer))
		return false;
	if (TEMP_FAILURE_RETRY(poll(&held, 1, 2000)) == 1 && held.revents == POLLIN)
		return true;
	if (held.revents)
		reap(tracer, 0);
	else
		tracer->errnum = ETIME;
	return false;
}

const char *tracer_failure(const struct tracer *tracer)
{
	switch (tracer->errnum) {
	case EPERM:
		return "memprof could not attach, because a debugger had attached to the victim or the system forbids ptrace";
	case EACCES:
		return "memprof needs root or CAP_SYS_PTRACE to attach to the victim";
	case ENOMEM:
		return "the machine was short of memory, and holding the process would have delayed its OOM killer";
	case ENOEXEC:
		return "the victim is not a 64-bit program";
	case ETIME:
		return "the kernel freed the victim's memory before memprof could read it";
	case ESRCH:
		return "the victim was killed before memprof could attach to it";
	case ECANCELED:
		return "memprof detached to take the snapshot of another victim, or the process memprof-tracer was killed";
	default:
		return strerror(tracer->errnum);
	}
}
