// SPDX-License-Identifier: GPL-2.0-only
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <memprof/error.h>

#include "core/target/witness.h"

#define NAME "signal-witness"
#define SHARED_SIZE (NSIG * sizeof(u64))

/* Or "pkill memprof" and "pkill -f memprof" would look like signals to the whole group. */
static void change_name(char **argv)
{
	char *line = program_invocation_name;
	size_t size;

	while (argv[1])
		argv++;
	size = *argv + strlen(*argv) - line;
	memset(line, 0, size);
	snprintf(line, size, NAME);
	prctl(PR_SET_NAME, NAME);
}

static void __attribute__((noreturn))
watch_signals(const struct witness *witness, const sigset_t *all, int parent)
{
	if (prctl(PR_SET_PDEATHSIG, SIGKILL) || getppid() != parent)
		_exit(0);
	closefrom(0);
	for (;;) {
		int number = sigwaitinfo(all, NULL);

		if (number > 0)
			witness->seen_ns[number] = now_ns();
	}
}

int witness_start(struct witness *witness, char **argv)
{
	void *shared =
		mmap(NULL, SHARED_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	int errnum, parent = getpid();
	sigset_t all, before;

	if (shared == MAP_FAILED)
		return -ENOMEM;
	witness->seen_ns = shared;
	sigfillset(&all);
	sigprocmask(SIG_SETMASK, &all, &before);
	witness->pid = fork();
	errnum = errno;
	if (!witness->pid) {
		change_name(argv);
		watch_signals(witness, &all, parent);
	}
	sigprocmask(SIG_SETMASK, &before, NULL);
	return witness->pid < 0 ?
		       mp_error(errnum, "cannot start a process: %m; raise 'ulimit -u'") :
		       0;
}

void witness_stop(struct witness *witness)
{
	if (witness->pid > 0) {
		kill(witness->pid, SIGKILL);
		TEMP_FAILURE_RETRY(waitpid(witness->pid, NULL, 0));
	}
	if (witness->seen_ns)
		munmap(take(witness->seen_ns), SHARED_SIZE);
	witness->pid = 0;
}
