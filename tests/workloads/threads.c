// SPDX-License-Identifier: GPL-2.0-only
/* Workloads of many threads. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/prctl.h>

#include "tests/workloads/common.h"

enum {
	MAX_THREADS = 4096,
	SMALL_STACK = 256 * 1024
};

static pthread_t threads[MAX_THREADS];
static int nr_threads;
static pthread_barrier_t gate;
static long things;

static pthread_t spawn(void *(*body)(void *), void *argument)
{
	pthread_attr_t attributes;
	pthread_t thread;

	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, SMALL_STACK);
	if (pthread_create(&thread, &attributes, body, argument))
		errx(1, "cannot create a thread");
	pthread_attr_destroy(&attributes);
	return thread;
}

static void spawn_many(long count, void *(*body)(void *))
{
	while (count-- && nr_threads < MAX_THREADS)
		threads[nr_threads++] = spawn(body, NULL);
}

static void join_all(void)
{
	while (nr_threads)
		pthread_join(threads[--nr_threads], NULL);
}

/* So many marks, mmap calls and faults. */
static void *do_things(void *name)
{
	if (name)
		prctl(PR_SET_NAME, name);
	for (long number = 0; number < things; number++) {
		mark(number);
		fault_pages(1);
	}
	return NULL;
}

static void *do_things_after_gate(void *unused)
{
	pthread_barrier_wait(&gate);
	return do_things(NULL);
}

static void open_gate_for(long count)
{
	pthread_barrier_init(&gate, NULL, count + 1);
	spawn_many(count, do_things_after_gate);
	await_test();
	pthread_barrier_wait(&gate);
}

/* Four threads from before the attach, and four from after. */
static void before_and_after(long count, char **arguments)
{
	things = count;
	open_gate_for(4);
	spawn_many(4, do_things);
	join_all();
}

/* So many threads from before the attach, which do one thing each. */
static void many(long count, char **arguments)
{
	things = 1;
	open_gate_for(count);
	join_all();
}

/* So many short threads, one after the other, with a pause before, midway and after. */
static void churn(long count, char **arguments)
{
	things = 1;
	for (long i = 0; i < count; i++) {
		if (i == 0 || i == count / 2)
			await_test();
		pthread_join(spawn(do_things, NULL), NULL);
	}
	await_test();
}

static atomic_bool attached;

static void *do_things_once_attached(void *unused)
{
	while (!attached)
		usleep(20000);
	return do_things(NULL);
}

static void *keep_spawning(void *unused)
{
	while (!attached && nr_threads < MAX_THREADS) {
		spawn_many(1, do_things_once_attached);
		usleep(1000);
	}
	return NULL;
}

/* Threads are born all through the attach. Prints how many there were. */
static void race(long count, char **arguments)
{
	pthread_t spawner = spawn(keep_spawning, NULL);

	things = count;
	usleep(200000);
	await_test();
	attached = true;
	pthread_join(spawner, NULL);
	printf("%d\n", nr_threads);
	join_all();
}

/* A thread for each argument, with that name. */
static void named(long count, char **arguments)
{
	things = count;
	for (; *arguments; arguments++)
		pthread_join(spawn(do_things, *arguments), NULL);
}

static int pipes[2];

static void *answer(void *unused)
{
	char c;

	prctl(PR_SET_NAME, "sleeper");
	while (read(pipes[0], &c, 1) == 1)
		;
	return NULL;
}

/* Wakes a sleeping thread so many times. */
static void wake(long count, char **arguments)
{
	if (pipe(pipes))
		err(1, "pipe");
	spawn_many(1, answer);
	while (count-- && usleep(3000) == 0 && write(pipes[1], "", 1) == 1)
		;
	usleep(3000);
	_exit(0);
}

int main(int argc, char **argv)
{
	static const struct mode modes[] = {
		{ "before-and-after", before_and_after },
		{ "many", many },
		{ "churn", churn },
		{ "race", race },
		{ "named", named },
		{ "wake", wake },
		{},
	};

	return run_mode(modes, argc, argv);
}
