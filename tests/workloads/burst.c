// SPDX-License-Identifier: GPL-2.0-only
/* A steady trickle of faults, and one burst of COUNT from the place that the mode names. */
#include <sys/wait.h>

#include "tests/workloads/common.h"

static VISIBLE void fill_table(long pages)
{
	volatile char *base = map_pages(pages, MAP_PRIVATE | MAP_ANONYMOUS, -1);

	for (long page = 0; page < pages; page++)
		base[page * PAGE] = 1; /* the burst */
}

static void trickle(int steps)
{
	for (int i = 0; i < steps; i++) {
		fault_pages(5);
		usleep(20000);
	}
}

static void once(long pages, char **arguments)
{
	trickle(35);
	fill_table(pages);
	trickle(25);
}

static void at_once(long pages, char **arguments)
{
	fill_table(pages);
}

static void clear(long pages, char **arguments)
{
	char *base = map_pages(pages, MAP_PRIVATE | MAP_ANONYMOUS, -1);

	memset(base, 1, pages * PAGE); /* the clearing */
	munmap(base, pages * PAGE);
	/* So that neither is a tail call. */
	asm volatile("" : : "r"(base) : "memory");
}

/* malloc() has a frame, and touches a new page for each block's header. */
static void allocate(long pages, char **arguments)
{
	for (long page = 0; page < pages; page++)
		asm volatile("" : : "r"(malloc(PAGE)));
}

/* The child has a burst, and then becomes the program in the arguments. */
static void child(long pages, char **arguments)
{
	if (!fork()) {
		fill_table(pages);
		execv(arguments[0], arguments);
		err(1, "%s", arguments[0]);
	}
	wait(NULL);
}

int main(int argc, char **argv)
{
	static const struct mode modes[] = {
		{ "once", once },	  { "now", at_once }, { "clear", clear },
		{ "allocate", allocate }, { "child", child }, {},
	};

	return run_mode(modes, argc, argv);
}
