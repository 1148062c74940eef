/* SPDX-License-Identifier: GPL-2.0-only */
/* What the workloads share. Each is a program of modes whose true profile is known. */
#ifndef MEMPROF_TESTS_WORKLOADS_COMMON_H
#define MEMPROF_TESTS_WORKLOADS_COMMON_H

#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

/* Keeps a function in stacks and symbol tables, under its own name. */
#define VISIBLE __attribute__((noinline, used))

#define PAGE 4096L

struct mode {
	const char *name;
	void (*run)(long count, char **arguments);
};

static inline double seconds_now(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

/* A system call that nothing else makes: an lseek on no file, with @number as its offset. */
static inline void mark(long number)
{
	/* NOLINTNEXTLINE(bugprone-signal-handler): a bare system call is safe there. */
	syscall(SYS_lseek, -1L, number, 0L);
}

/* Says "ready", and waits for a line: the test attaches in between. */
static inline void await_test(void)
{
	char c = 0;

	if (write(STDOUT_FILENO, "ready\n", 6) != 6)
		err(1, "write");
	while (c != '\n' && read(STDIN_FILENO, &c, 1) == 1)
		;
}

static inline char *map_pages(long pages, int flags, int fd)
{
	char *base = mmap(NULL, pages * PAGE, PROT_READ | PROT_WRITE, flags, fd, 0);

	if (base == MAP_FAILED)
		err(1, "mmap");
	madvise(base, pages * PAGE, MADV_NOHUGEPAGE);
	return base;
}

static VISIBLE void touch_pages(volatile char *base, long pages)
{
	for (long page = 0; page < pages; page++)
		base[page * PAGE] = 1;
}

/* Exactly @pages anonymous write faults, one mmap and one munmap. */
static inline void fault_pages(long pages)
{
	char *base = map_pages(pages, MAP_PRIVATE | MAP_ANONYMOUS, -1);

	touch_pages(base, pages);
	munmap(base, pages * PAGE);
}

/* "PROGRAM MODE COUNT ARGUMENTS". The time of one operation goes to standard error. */
static inline int run_mode(const struct mode *modes, int argc, char **argv)
{
	for (; argc >= 3 && modes->name; modes++) {
		if (strcmp(modes->name, argv[1]) == 0) {
			long count = strtol(argv[2], NULL, 10);
			double start = seconds_now();

			modes->run(count, argv + 3);
			fprintf(stderr, "workload: %.3f ns/op\n",
				(seconds_now() - start) * 1e9 / (double)(count ?: 1));
			return 0;
		}
	}
	errx(2, "usage: MODE COUNT [ARGUMENTS]");
}

#endif
