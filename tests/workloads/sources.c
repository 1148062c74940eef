// SPDX-License-Identifier: GPL-2.0-only
/* Known answers for page-faults, profile and task-state. "gated" as a last word awaits the test. */
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "common.h"

#define HEAP_START_PAGES 8

static void pass_gate(char **arguments)
{
	if (*arguments)
		await_test();
}

static void say_range(const char *name, const void *base)
{
	dprintf(STDERR_FILENO, "%s %lu\n", name, (unsigned long)base);
}

static VISIBLE void touch_stack(long pages)
{
	volatile char *base = __builtin_alloca((pages + 64) * PAGE);

	/* Well below all that is in use, and downward, so that each fault grows the stack. */
	for (long page = pages - 1; page >= 0; page--)
		base[page * PAGE] = 1;
	say_range("stack", (const void *)base);
}

static void touch_heap(const char *name, long pages)
{
	char *base = sbrk(pages * PAGE);

	touch_pages(base, pages);
	say_range(name, base);
}

/* Its first 4 pages are left out. The disk has to be read for the others, if there is a disk. */
static void touch_file(long pages)
{
	int fd = open("pages", O_RDWR | O_CREAT, 0600);
	static const char page[PAGE] = { 1 };
	char *base;

	for (long i = 0; i < pages + 4; i++) {
		if (write(fd, page, PAGE) != PAGE)
			err(1, "pages");
	}
	fsync(fd);
	posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED);
	base = mmap(NULL, pages * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE, fd, 4 * PAGE);
	madvise(base, pages * PAGE, MADV_RANDOM);
	touch_pages(base, pages);
	say_range("file", base);
}

/* @pages faults in each kind of mapping. The major ones, by the kernel's count, are said too. */
static void places(long pages, char **arguments)
{
	char *base;
	struct rusage before, after;

	pass_gate(arguments);
	touch_heap("first-heap", HEAP_START_PAGES);
	touch_heap("heap", pages);
	touch_stack(pages);
	getrusage(RUSAGE_SELF, &before);
	touch_file(pages);
	getrusage(RUSAGE_SELF, &after);
	dprintf(STDERR_FILENO, "major %ld\n", after.ru_majflt - before.ru_majflt);
	base = map_pages(pages, MAP_PRIVATE | MAP_ANONYMOUS, -1);
	touch_pages(base, pages);
	say_range("anonymous", base);
}

/* Faults in a mapping that has moved, of which the kernel gives no record; then it waits. */
static void moved(long pages, char **arguments)
{
	char *base = map_pages(1, MAP_PRIVATE | MAP_ANONYMOUS, -1);

	base = mremap(base, PAGE, pages * PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, (void *)0x200000000);
	touch_pages(base, pages);
	await_test();
}

static double cpu_seconds(void)
{
	struct timespec now;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

/*
 * The most that one step of burn() counts for. While a hypervisor holds the CPU, the thread's clock
 * may run, but no sample is taken. So the modes whose samples are counted lower this limit.
 */
static double longest_step_s = 1e9;

static __always_inline void burn(long ms)
{
	for (double left = (double)ms / 1e3, before = cpu_seconds(), step; left > 0;
	     before += step) {
		for (volatile int i = 0; i < 50000; i++)
			;
		step = cpu_seconds() - before;
		left -= step < longest_step_s ? step : longest_step_s;
	}
}

static VISIBLE void hot(long ms)
{
	burn(3 * ms);
}

static VISIBLE void cold(long ms)
{
	burn(ms);
}

/* hot() takes three times @ms of the CPU, and cold() once. */
static void shares(long ms, char **arguments)
{
	longest_step_s = 2e-3;
	pass_gate(arguments);
	hot(ms);
	cold(ms);
}

static VISIBLE int nap(long ms)
{
	return usleep(ms * 1000) + 1;
}

static int nap_30(void *unused)
{
	return nap(30);
}

/* A parent waits for a child of vfork() as it would for a disk. */
static VISIBLE void block(void)
{
	static char stack[1 << 16] __attribute__((aligned(16)));

	if (clone(nap_30, stack + sizeof(stack), CLONE_VM | CLONE_VFORK | SIGCHLD, NULL) < 0)
		err(1, "clone");
}

static void *idle(void *unused)
{
	for (;;)
		pause();
	return NULL;
}

static pthread_t spawn(void *(*run)(void *), void *argument, const char *name)
{
	pthread_t thread;

	if (pthread_create(&thread, NULL, run, argument))
		errx(1, "pthread_create");
	pthread_setname_np(thread, name);
	return thread;
}

/* Each round runs for 10 ms, sleeps for 20 and is blocked for 30. "idler" sleeps throughout. */
static void rounds(long count, char **arguments)
{
	longest_step_s = 2e-3;
	spawn(idle, NULL, "idler");
	pass_gate(arguments);
	while (count--) {
		cold(10);
		nap(20);
		block();
	}
}

static void *outlive(void *main_thread)
{
	pthread_join((pthread_t)main_thread, NULL);
	nap(50);
	hot(20);
	return NULL;
}

/* The only other thread sleeps until the main thread has exited, and then runs. */
static void orphan(long unused, char **arguments)
{
	spawn(outlive, (void *)pthread_self(), "orphan");
	nap(100);
	pass_gate(arguments);
	pthread_exit(NULL);
}

static void *rival(void *ms)
{
	cold(*(long *)ms);
	return NULL;
}

/* Two threads need @ms each of one CPU. */
static void rivals(long ms, char **arguments)
{
	pthread_t threads[2];
	cpu_set_t one;

	CPU_ZERO(&one);
	CPU_SET(sched_getcpu(), &one);
	sched_setaffinity(0, sizeof(one), &one);
	for (int i = 0; i < 2; i++)
		threads[i] = spawn(rival, &ms, "rival");
	for (int i = 0; i < 2; i++)
		pthread_join(threads[i], NULL);
}

static int there[2], back[2];
static _Atomic int echo_tid;

static void *echo(void *unused)
{
	char c;

	echo_tid = gettid();
	while (read(there[0], &c, 1) == 1 && write(back[1], &c, 1) == 1)
		;
	return NULL;
}

static int echo_sleeps(void)
{
	char text[64];
	int fd;

	snprintf(text, sizeof(text), "/proc/self/task/%d/stat", echo_tid);
	fd = open(text, O_RDONLY);
	memset(text, 0, sizeof(text));
	if (fd < 0 || read(fd, text, sizeof(text) - 1) < 0)
		err(1, "the state of echo");
	close(fd);
	return !!strstr(text, ") S ");
}

/* On a busy machine, "echo" could otherwise spend the whole pause waiting for a CPU. */
static int nap_beside_echo(long ms)
{
	while (!echo_tid || !echo_sleeps())
		sched_yield();
	return nap(ms);
}

/* Wakes the thread "echo" @count times, each after a pause of arguments[0] ms. */
static void volley(long count, char **arguments)
{
	long ms = strtol(arguments[0], NULL, 10);
	pthread_t thread;
	char c = 0;

	if (pipe(there) || pipe(back))
		err(1, "pipe");
	thread = spawn(echo, NULL, "echo");
	pass_gate(arguments + 1);
	while (count-- && (!ms || nap_beside_echo(ms)) && write(there[1], &c, 1) == 1 &&
	       read(back[0], &c, 1) == 1)
		;
	close(there[1]);
	pthread_join(thread, NULL);
}

int main(int argc, char **argv)
{
	static const struct mode modes[] = {
		{ "places", places }, { "moved", moved },
		{ "shares", shares }, { "rounds", rounds },
		{ "orphan", orphan }, { "rivals", rivals },
		{ "volley", volley }, {},
	};

	return run_mode(modes, argc, argv);
}
