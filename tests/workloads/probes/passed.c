// SPDX-License-Identifier: GPL-2.0-only
/* C frames that an exception, a coroutine, a thread's exit and a backtrace pass; odd returns. */
#include <execinfo.h>
#include <pthread.h>
#include <stdio.h>

#define PROBED __attribute__((noinline, weak))

int thrown_through(void);
int step(void);
int exits(void);
int depth(void);
int choose(int which);
int dispatch(int (*function)(int), int which);

/* From passing.cc, a library, so that nothing here shows what they do. */
void throw_one(void);
int catches(int (*function)(void));
void coroutine_start(int (*function)(void));
void coroutine_switch(void);

static volatile int steps, zero;

PROBED int thrown_through(void)
{
	throw_one();
	return zero;
}

PROBED int step(void)
{
	coroutine_switch();
	return ++steps;
}

static int coroutine(void)
{
	while (printf("coroutine %d\n", step()))
		;
	return 0;
}

PROBED int exits(void)
{
	if (!zero)
		pthread_exit(NULL);
	return zero;
}

static void clean_up(void *unused)
{
	puts("cleaned up");
}

static void *thread(void *unused)
{
	pthread_cleanup_push(clean_up, NULL);
	exits();
	pthread_cleanup_pop(0);
	return NULL;
}

PROBED int depth(void)
{
	void *frames[20];

	return backtrace(frames, 20) + zero;
}

static __attribute__((noinline, cold)) void rare(void)
{
	zero = 0;
}

/* It has no frame at its table's jump, which is the only way into its cold part. */
PROBED int choose(int which)
{
	switch (which) {
	case 0:
		return zero + 10;
	case 1:
		return zero * 3 + 11;
	case 2:
		return zero * 5 + 12;
	case 3:
		rare();
		return zero + 13;
	case 4:
		return zero * 7 + 14;
	default:
		__builtin_unreachable();
	}
}

PROBED int dispatch(int (*function)(int), int which)
{
	return function(which);
}

int main(void)
{
	pthread_t other;

	printf("caught %d\n", catches(thrown_through));
	coroutine_start(coroutine);
	for (int i = 0; i < 2; i++)
		printf("main %d\n", step());
	pthread_create(&other, NULL, thread, NULL);
	pthread_join(other, NULL);
	printf("depth %d\n", depth());
	for (int i = 0; i < 5; i++)
		dispatch(choose, i);
	return 0;
}
