// SPDX-License-Identifier: GPL-2.0-only
/* A server whose processes and threads come and go for ever, while its own memory stays flat. */
#include <dlfcn.h>
#include <pthread.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "tests/workloads/common.h"

volatile long jobs_done;

static VISIBLE void *job(void *number)
{
	volatile long *blocks[8];
	char name[16];

	snprintf(name, sizeof(name), "job-%ld", (long)number % 16);
	prctl(PR_SET_NAME, name);
	for (int i = 0; i < 8; i++) {
		blocks[i] = calloc(512, sizeof(long));
		for (int j = 0; blocks[i] && j < 20000; j++)
			blocks[i][j * 8 % 512] += j;
	}
	fault_pages(4);
	usleep(1000);
	for (int i = 0; i < 8; i++)
		free((void *)blocks[i]);
	jobs_done++;
	return NULL;
}

static void run_thread(long number)
{
	pthread_t thread;

	if (pthread_create(&thread, NULL, job, (void *)number) || pthread_join(thread, NULL))
		errx(1, "cannot start a thread");
}

static void once(long number, char **arguments)
{
	job((void *)number);
}

/* Each way to end: by exit(), after an exec, with no exit handlers, and by a signal. */
static void live_briefly(long number)
{
	if (number % 4 == 1)
		execl("/proc/self/exe", "churn", "once", "1", NULL);
	run_thread(number);
	if (number % 4 == 2)
		_exit(0);
	if (number % 4 == 3)
		raise(SIGKILL);
	exit(0);
}

static void run_process(long number)
{
	pid_t child = fork();

	if (child == 0) {
		close(STDERR_FILENO);
		live_briefly(number);
	}
	if (child < 0 || waitpid(child, NULL, 0) < 0)
		err(1, "fork");
}

/* "rounds PER_SECOND": each has a thread and a process, and some load a library. */
static void rounds(long per_second, char **arguments)
{
	for (long round = 0;; round++) {
		double start = seconds_now(), rest;
		void *library = round % 8 ? NULL : dlopen("libm.so.6", RTLD_NOW);

		run_thread(round);
		run_process(round);
		if (library)
			dlclose(library);
		rest = start + 1.0 / (double)per_second - seconds_now();
		if (rest > 0)
			usleep((useconds_t)(rest * 1e6));
	}
}

int main(int argc, char **argv)
{
	static const struct mode modes[] = { { "rounds", rounds }, { "once", once }, {} };

	return run_mode(modes, argc, argv);
}
