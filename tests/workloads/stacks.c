// SPDX-License-Identifier: GPL-2.0-only
/* Workloads whose stacks are known. Each mark is made by a chain of calls that its mode names. */
#include <pthread.h>
#include <signal.h>
#include <sys/resource.h>

#include "tests/workloads/common.h"

/* Keeps the call before it from becoming a jump. */
#define NOT_LAST() asm volatile("" ::: "memory")

static __always_inline void inlined(long number)
{
	mark(number);
}

static VISIBLE void inner(long number)
{
	inlined(number);
	NOT_LAST();
}

/* Its frame is larger than the part of the stack that comes with -g. */
static VISIBLE void wide(long number)
{
	volatile char room[2000];

	room[0] = 0;
	inner(number + room[0]);
	NOT_LAST();
}

static VISIBLE void outer(long count, char **arguments)
{
	for (long number = 0; number < count; number++)
		(*arguments ? wide : inner)(number);
	NOT_LAST();
}

static VISIBLE void recurse(long depth, char **arguments)
{
	if (depth > 1)
		recurse(depth - 1, arguments);
	else
		inner(0);
	NOT_LAST();
}

static VISIBLE void on_signal(int number)
{
	inner(0);
	NOT_LAST();
}

static VISIBLE void interrupted(long count, char **arguments)
{
	signal(SIGUSR1, on_signal);
	syscall(SYS_kill, getpid(), SIGUSR1);
	NOT_LAST();
}

static VISIBLE void *thread_body(void *unused)
{
	inner(0);
	NOT_LAST();
	return NULL;
}

static void threaded(long count, char **arguments)
{
	pthread_t thread;

	pthread_create(&thread, NULL, thread_body, NULL);
	pthread_join(thread, NULL);
}

/* The vDSO has no way to read this clock but to ask the kernel. */
static VISIBLE void through_vdso(long count, char **arguments)
{
	struct timespec now;

	clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &now);
	NOT_LAST();
}

/* Code that keeps a frame pointer, and calls its second argument with its first. */
#ifdef __x86_64__
static const unsigned char trampoline[] = { 0x55, 0x48, 0x89, 0xe5, 0xff, 0xd6, 0x5d, 0xc3 };
#else
static const unsigned int trampoline[] = { 0xa9bf7bfd, 0x910003fd, 0xd63f0020, 0xa8c17bfd,
					   0xd65f03c0 };
#endif

/* Lists the same code under each of the names in turn, as a JIT does that reuses its memory. */
static VISIBLE void jit(long count, char **names)
{
	char *code = mmap(NULL, PAGE, PROT_READ | PROT_WRITE | PROT_EXEC,
			  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	char path[64];
	FILE *list;

	memcpy(code, trampoline, sizeof(trampoline));
	__builtin___clear_cache(code, code + sizeof(trampoline));
	snprintf(path, sizeof(path), "/tmp/perf-%d.map", getpid());
	list = fopen(path, "w");
	for (; list && *names; names++) {
		fprintf(list, "%lx %zx %s\n", (unsigned long)code, sizeof(trampoline), *names);
		fflush(list);
		((void (*)(long, void (*)(long)))code)(0, inner);
		await_test();
		usleep(30000);
	}
	unlink(path);
}

static VISIBLE void gated(long count, char **arguments)
{
	await_test();
	outer(count, arguments);
	await_test();
}

int main(int argc, char **argv)
{
	static const struct mode modes[] = {
		{ "outer", outer },	   { "recurse", recurse },
		{ "signal", interrupted }, { "thread", threaded },
		{ "vdso", through_vdso },  { "jit", jit },
		{ "gated", gated },	   {},
	};
	int status = run_mode(modes, argc, argv);

	NOT_LAST();
	return status;
}
