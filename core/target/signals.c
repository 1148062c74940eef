// SPDX-License-Identifier: GPL-2.0-only
#include <poll.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/eventfd.h>
#include <sys/time.h>

#include <memprof/breakpoint.h>
#include <memprof/error.h>

#include "core/target/signals.h"

/* timeout(1) and sudo send one signal twice, so a repetition counts only after this time. */
#define REPEAT_NS NS_PER_SEC
/* How far apart memprof and the witness may get a signal that was sent to both. */
#define WITNESS_NS (150 * NS_PER_MS)

/* Signals belong to the process, so this state cannot live in an instance. */
static int wakeup_fd = -1, child_fd = -1;
static _Atomic u64 stop_asked_ns;
static _Atomic bool dump_asked;
static int pause_fds[32];
static _Atomic size_t nr_pause_fds;

static _Atomic(const struct mp_program *) running_program;
static _Atomic bool only_waits;
static _Atomic u64 left_to_program_ns[NSIG];
static _Atomic int sent_alone;
/* Unlike left_to_program_ns, this includes SIGQUIT, which also kills the reader of a pipe. */
static _Atomic bool has_reached_program;
static bool program_was_interrupted;
/* The signal for which the witness is being waited for, and when it came. */
static _Atomic int undecided;
static u64 undecided_ns;

static void ask_for_stop(int number)
{
	if (!stop_asked_ns) {
		stop_asked_ns = now_ns();
	} else if (now_ns() - stop_asked_ns > REPEAT_NS) {
		signal(number, SIG_DFL);
		raise(number);
	}
}

static void take_own_signal(int number)
{
	ask_for_stop(number);
	sent_alone = number;
}

static void take_group_signal(const struct mp_program *program, int number)
{
	int group = getpgid(program->pid);

	/* Without memprof it would have led the group that the signal was sent to. */
	if (group > 0 && group != getpgrp())
		kill(group == program->pid ? -group : program->pid, number);
	has_reached_program = true;
	/* Programs use SIGQUIT as they like: Java prints its threads. */
	if (only_waits || number == SIGQUIT)
		return;
	if (!left_to_program_ns[number])
		left_to_program_ns[number] = now_ns();
	else if (now_ns() - left_to_program_ns[number] >= REPEAT_NS)
		ask_for_stop(number);
}

static void ask_witness(void)
{
	const struct mp_program *program = running_program;

	if (program && program->pid &&
	    witness_has_seen(&program->witness, undecided, undecided_ns - WITNESS_NS))
		take_group_signal(program, undecided);
	else
		take_own_signal(undecided);
	undecided = 0;
}

static void take_ending_signal(int number, bool is_from_terminal)
{
	const struct itimerval delay = { .it_value.tv_usec = WITNESS_NS / NS_PER_US };
	const struct mp_program *program = running_program;

	if (!program || !program->pid || mp_program_has_exited(program)) {
		take_own_signal(number);
	} else if (is_from_terminal) {
		take_group_signal(program, number);
	} else if (!undecided) {
		undecided = number;
		undecided_ns = now_ns();
		setitimer(ITIMER_REAL, &delay, NULL);
	}
}

static void on_signal(int number, siginfo_t *info, void *context)
{
	int saved_errno = errno;

	if (number == SIGUSR1) {
		dump_asked = true;
	} else if (number == SIGUSR2) {
		for (size_t i = 0; i < nr_pause_fds; i++)
			eventfd_write(pause_fds[i], 1);
	} else if (number == SIGALRM) {
		if (undecided)
			ask_witness();
	} else if (number == SIGCHLD) {
		eventfd_write(child_fd, 1);
	} else {
		/* The kernel's SIGHUP goes to the leader of the session alone. */
		take_ending_signal(number, info->si_code == SI_KERNEL && number != SIGHUP);
	}
	eventfd_write(wakeup_fd, 1);
	errno = saved_errno;
}

static void catch_signal(int number)
{
	struct sigaction before,
		action = { .sa_sigaction = on_signal, .sa_flags = SA_SIGINFO | SA_RESTART };

	if (child_fd < 0)
		action.sa_flags |= SA_NOCLDSTOP;
	sigfillset(&action.sa_mask);
	sigaction(number, &action, &before);
	if (number == SIGHUP && before.sa_handler == SIG_IGN) /* nohup */
		sigaction(SIGHUP, &before, NULL);
}

int signals_prepare(void)
{
	if (wakeup_fd >= 0)
		return 0;
	wakeup_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (wakeup_fd < 0)
		return mp_error(errno, "cannot create an eventfd: %m");
	catch_signal(SIGUSR1);
	catch_signal(SIGUSR2);
	/* Failed writes are reported, and end the run in good order. */
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
	return 0;
}

int mp_catch_signals(void)
{
	static const int caught[] = { SIGINT, SIGTERM, SIGHUP, SIGCHLD };
	int err = signals_prepare();

	array_for_each(number, caught) {
		if (!err)
			catch_signal(*number);
	}
	return err;
}

void signals_leave_to_program(const struct mp_program *program)
{
	sigset_t alarm;

	running_program = program;
	catch_signal(SIGQUIT);
	catch_signal(SIGALRM);
	sigemptyset(&alarm);
	sigaddset(&alarm, SIGALRM);
	pthread_sigmask(SIG_UNBLOCK, &alarm, NULL);
}

void mp_take_signals_from_program(void)
{
	running_program = NULL;
}

void signals_await_program(void)
{
	only_waits = true;
	if (!sent_alone)
		stop_asked_ns = 0;
}

int signals_fd(void)
{
	return wakeup_fd;
}

void signals_acknowledge(void)
{
	eventfd_t count;

	eventfd_read(wakeup_fd, &count);
}

void mp_wait(int fd, int timeout_ms)
{
	struct pollfd fds[] = { { .fd = fd, .events = POLLIN },
				{ .fd = signals_fd(), .events = POLLIN } };

	poll(fds, ARRAY_SIZE(fds), timeout_ms);
	signals_acknowledge();
}

bool mp_stop_requested(void)
{
	return stop_asked_ns;
}

int signals_sent_to_memprof_alone(void)
{
	return sent_alone;
}

bool signals_have_reached_program(void)
{
	return undecided || has_reached_program;
}

void signals_note_program_was_interrupted(void)
{
	program_was_interrupted = true;
}

void signals_pass_on_interrupt(void)
{
	if (!program_was_interrupted)
		return;
	signal(SIGINT, SIG_DFL);
	raise(SIGINT);
}

u64 signals_interrupt_ns(void)
{
	return left_to_program_ns[SIGINT];
}

bool signals_take_dump(void)
{
	return atomic_exchange(&dump_asked, false);
}

int mp_count_sigchld(void)
{
	sigset_t child;

	if (child_fd < 0)
		child_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (child_fd < 0)
		return mp_error(errno, "cannot create an eventfd: %m");
	catch_signal(SIGCHLD);
	sigemptyset(&child);
	sigaddset(&child, SIGCHLD);
	pthread_sigmask(SIG_UNBLOCK, &child, NULL);
	return child_fd;
}

int mp_count_sigusr2(void)
{
	int fd;

	if (nr_pause_fds == ARRAY_SIZE(pause_fds))
		return mp_usage_error("at most %zu profilers in one run can be paused with SIGUSR2",
				      ARRAY_SIZE(pause_fds));
	fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (fd < 0)
		return mp_error(errno, "cannot create an eventfd: %m");
	pause_fds[nr_pause_fds] = fd;
	nr_pause_fds++;
	return fd;
}
