// SPDX-License-Identifier: GPL-2.0-only
/* Functions and static probes whose arguments and results are known. */
#include <pthread.h>
#include <sys/wait.h>

#include "tests/workloads/common.h"

/* Keeps the compiler from cloning a function, or passing its arguments in another way. */
#ifdef __clang__
#define PROBED VISIBLE
#else
#define PROBED __attribute__((noipa, used))
#endif

/* The note of <sys/sdt.h>, with operands chosen here so that each form is sure to occur. */
#define STATIC_PROBE(name, operands, ...)                                      \
	__asm__ volatile("1: nop\n"                                            \
			 ".pushsection .note.stapsdt, \"\", \"note\"\n"        \
			 ".balign 4\n"                                         \
			 ".4byte 8, 3f - 2f, 3\n"                              \
			 ".asciz \"stapsdt\"\n"                                \
			 "2: .8byte 1b, 0, semaphore\n"                        \
			 ".asciz \"probed\", \"" name "\", \"" operands "\"\n" \
			 "3: .balign 4\n"                                      \
			 ".popsection" ::__VA_ARGS__                           \
			 : "memory")

volatile unsigned short semaphore __attribute__((section(".probes")));
long global = 77;

static PROBED long sum(long a, long b, long c, long d, long e, long f, long g, long h, long i)
{
	return a + b + c + d + e + f + g + h + i;
}

struct pair {
	long first;
	const char *second;
};

static PROBED int greet(const char *name, const struct pair *pair)
{
	return -(int)strlen(name) - (int)pair->first;
}

static void calls(long count, char **arguments)
{
	for (long i = 0; i < count; i++)
		sum(i, 2, 3, 4, 5, 6, 7, 8, 9);
	greet("world", &(struct pair){ 10, "inner" });
}

/* Only while a tracer has raised the semaphore. The two sites differ in their first operand. */
static void statics(long count, char **arguments)
{
	for (long i = 0; i < count && semaphore; i++) {
		volatile long local = 100 + i;
		int negative = (int)-i;

		STATIC_PROBE("tick", "-4@%0 -8@%1 -4@%2 8@%3 -8@%4", "r"(negative), "m"(local),
			     "n"(-5), "r"("text"), "m"(global));
	}
	STATIC_PROBE("tick", "-8@%0 -8@%1 -4@%2 8@%3 -8@%4", "r"(1L << 40), "r"(0L), "n"(6),
		     "r"("last"), "r"(0L));
}

static void *call_in_thread(void *count)
{
	calls(*(long *)count, NULL);
	return NULL;
}

/* Returns twice, once in each process. */
static PROBED int divide(void)
{
	int pid = fork();

	if (pid < 0)
		err(1, "fork");
	return pid;
}

/* The calls, in each of three threads and one child. */
static void family(long count, char **arguments)
{
	pthread_t threads[3];
	int status;

	for (int i = 0; i < 3; i++)
		pthread_create(&threads[i], NULL, call_in_thread, &count);
	for (int i = 0; i < 3; i++)
		pthread_join(threads[i], NULL);
	if (!divide()) {
		calls(count, NULL);
		_exit(0);
	}
	if (wait(&status) < 0 || status)
		errx(1, "the child failed");
}

static void gated(long count, char **arguments)
{
	await_test();
	family(count, NULL);
	await_test();
	calls(count, NULL);
}

static void writes(long count, char **arguments)
{
	volatile long *word = mmap((void *)0x10000000, PAGE, PROT_READ | PROT_WRITE,
				   MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED | MAP_POPULATE, -1, 0);

	for (long i = 0; i < count; i++)
		*word = i;
}

int main(int argc, char **argv)
{
	static const struct mode modes[] = { { "calls", calls },   { "statics", statics },
					     { "family", family }, { "gated", gated },
					     { "writes", writes }, {} };

	return run_mode(modes, argc, argv);
}
