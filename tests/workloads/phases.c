// SPDX-License-Identifier: GPL-2.0-only
/* For "make demo": a program whose use of memory changes every half second. */
#include <fcntl.h>
#include <sys/stat.h>

#include "tests/workloads/common.h"

enum {
	STEPS = 25,
	CACHE_PAGES = 2000,
	NODES = 8000
};

static char *caches[STEPS];
static void *volatile last_node;

static void fill_cache(int step)
{
	caches[step] = map_pages(CACHE_PAGES, MAP_PRIVATE | MAP_ANONYMOUS, -1);
	touch_pages(caches[step], CACHE_PAGES);
}

static void grow_heap(int step)
{
	for (int i = 0; i < NODES; i++) {
		void **node = calloc(1, 200);

		if (node) {
			*node = last_node;
			last_node = node;
		}
	}
}

static void map_file(int step)
{
	int fd = open("/proc/self/exe", O_RDONLY);

	for (int i = 0; i < 400; i++) {
		volatile char *page = mmap(NULL, PAGE, PROT_READ, MAP_PRIVATE, fd, 0);

		if (page != MAP_FAILED)
			(void)*page;
	}
	close(fd);
}

static void churn_buffers(int step)
{
	for (int i = 0; i < 40; i++)
		fault_pages(64);
}

static void drop_cache(int step)
{
	munmap(caches[step], CACHE_PAGES * PAGE);
}

int main(void)
{
	static void (*const phases[])(int) = { fill_cache, grow_heap, map_file, churn_buffers,
					       drop_cache };
	double due = seconds_now();

	for (size_t phase = 0; phase < sizeof(phases) / sizeof(*phases); phase++) {
		for (int step = 0; step < STEPS; step++) {
			double left;

			phases[phase](step);
			due += 0.498 / STEPS;
			left = due - seconds_now();
			if (left > 0)
				usleep((useconds_t)(left * 1e6));
		}
	}
	return 0;
}
