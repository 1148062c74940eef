// SPDX-License-Identifier: GPL-2.0-only
/* Programs whose work would be lost if memprof ended them. */
#include <signal.h>

#include "tests/workloads/common.h"

static void *volatile sink;
static volatile sig_atomic_t nr_signals;

static void count_signal(int number)
{
	nr_signals++;
}

static VISIBLE void leak_in_shutdown(void)
{
	sink = malloc(777);
}

/*
 * Holds so many MiB until SIGINT or SIGHUP. It then takes its time to free them, says how many
 * signals came, and exits with 7.
 */
static void serves(long mebibytes, char **arguments)
{
	char *cache = sink = malloc(mebibytes << 20);

	signal(SIGINT, count_signal);
	signal(SIGHUP, count_signal);
	dprintf(STDOUT_FILENO, "ready\n");
	while (!nr_signals)
		usleep(1000);
	for (double start = seconds_now(); seconds_now() < start + 0.5;)
		usleep(1000);
	leak_in_shutdown();
	free(cache);
	dprintf(STDOUT_FILENO, "saved after %d\n", nr_signals);
	exit(7);
}

/* As a REPL does, it survives Ctrl-C, and exits with 7 when it has read a line. */
static void prompts(long count, char **arguments)
{
	signal(SIGINT, count_signal);
	leak_in_shutdown();
	await_test();
	exit(7);
}

/* Faults and allocates until the file that it is given exists, and then says "finished". */
static void works(long pages, char **arguments)
{
	do {
		fault_pages(pages);
		free(sink = malloc(100));
		usleep(1000);
	} while (access(*arguments, F_OK));
	dprintf(STDOUT_FILENO, "finished\n");
}

/* Keeps so many blocks, and then says "finished". */
static void hoards(long count, char **arguments)
{
	for (long i = 0; i < count; i++)
		sink = malloc(8); /* NOLINT(clang-analyzer-unix.Malloc) */
	dprintf(STDOUT_FILENO, "finished\n");
}

int main(int argc, char **argv)
{
	static const struct mode modes[] = {
		{ "serves", serves },
		{ "prompts", prompts },
		{ "works", works },
		{ "hoards", hoards },
		{},
	};

	return run_mode(modes, argc, argv);
}
