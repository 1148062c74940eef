// SPDX-License-Identifier: GPL-2.0-only
#include <signal.h>
#include <stdatomic.h>
#include <sys/eventfd.h>

#include <memprof/error.h>

#include "core/base/util.h"
#include "core/run/signals.h"

/* Signals belong to the process, so this state cannot live in an instance. */
static int wakeup_fd = -1;
static _Atomic u64 stop_asked_ns;
static _Atomic bool dump_asked;
static int pause_fds[32];
static _Atomic size_t nr_pause_fds;

static void on_signal(int number)
{
	int saved_errno = errno;

	if (number == SIGUSR1) {
		dump_asked = true;
	} else if (number != SIGCHLD && !stop_asked_ns) {
		stop_asked_ns = now_ns();
	} else if (number != SIGCHLD && now_ns() - stop_asked_ns > NS_PER_SEC) {
		/* Not at once: timeout(1) and sudo send one signal twice. */
		signal(number, SIG_DFL);
		raise(number);
	}
	eventfd_write(wakeup_fd, 1);
	errno = saved_errno;
}

int signals_catch(void)
{
	static const int caught[] = { SIGINT, SIGTERM, SIGHUP, SIGUSR1, SIGCHLD };
	const struct sigaction action = { .sa_handler = on_signal,
					  .sa_flags = SA_RESTART | SA_NOCLDSTOP };
	struct sigaction before;

	if (wakeup_fd >= 0)
		return 0;
	wakeup_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (wakeup_fd < 0)
		return mp_error(errno, "cannot create an eventfd: %m");
	array_for_each(number, caught) {
		sigaction(*number, &action, &before);
		if (*number == SIGHUP && before.sa_handler == SIG_IGN) /* nohup */
			sigaction(SIGHUP, &before, NULL);
	}
	/* Failed writes are reported, and end the run in good order. */
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
	return 0;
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

bool signals_want_stop(void)
{
	return stop_asked_ns;
}

bool signals_take_dump(void)
{
	return atomic_exchange(&dump_asked, false);
}

static void on_pause(int number)
{
	int saved_errno = errno;

	for (size_t i = 0; i < nr_pause_fds; i++)
		eventfd_write(pause_fds[i], 1);
	errno = saved_errno;
}

int signals_count_pauses(void)
{
	const struct sigaction action = { .sa_handler = on_pause, .sa_flags = SA_RESTART };
	int fd;

	if (nr_pause_fds == ARRAY_SIZE(pause_fds))
		return mp_usage_error("at most %zu profilers of a run can be paused",
				      ARRAY_SIZE(pause_fds));
	fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (fd < 0)
		return mp_error(errno, "cannot create an eventfd: %m");
	pause_fds[nr_pause_fds] = fd;
	nr_pause_fds++;
	sigaction(SIGUSR2, &action, NULL);
	return fd;
}
