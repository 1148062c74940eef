// SPDX-License-Identifier: GPL-2.0-only
/* Resident sets that change quickly. Each mode prints the kernel's peak, in bytes, as it ends. */
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <sys/resource.h>

#include "tests/workloads/common.h"

#define NR_ARENAS 8
#define BLOCK_SIZE 1000

/* NOLINTBEGIN(clang-analyzer-unix.Malloc) */
static void *volatile sink;
static pthread_barrier_t all_done;

static void print_peak(void)
{
	FILE *status = fopen("/proc/self/status", "re");
	char line[256];

	while (status && fgets(line, sizeof(line), status)) {
		if (strncmp(line, "VmHWM:", 6) == 0)
			dprintf(STDOUT_FILENO, "%ld\n", strtol(line + 6, NULL, 10) * 1024);
	}
}

/* The newest block stays, and keeps the arena from shrinking. */
static void *fill_arena(void *mebibytes)
{
	void **newest = NULL;

	for (long i = 0; i < ((long)mebibytes << 20) / BLOCK_SIZE; i++) {
		void **block = memset(malloc(BLOCK_SIZE), 1, BLOCK_SIZE);

		*block = newest;
		newest = block;
	}
	sink = newest;
	for (void **block = newest ? *newest : NULL, **older; block; block = older) {
		older = *block;
		free(block);
	}
	pthread_barrier_wait(&all_done);
	return NULL;
}

/* Eight threads grow an arena each, at the same time, by so many MiB. */
static void arenas(long mebibytes, char **arguments)
{
	pthread_t threads[NR_ARENAS];

	pthread_barrier_init(&all_done, NULL, NR_ARENAS);
	for (int i = 0; i < NR_ARENAS; i++)
		pthread_create(&threads[i], NULL, fill_arena, (void *)mebibytes);
	for (int i = 0; i < NR_ARENAS; i++)
		pthread_join(threads[i], NULL);
	print_peak();
}

/* It frees nothing, so the allocator keeps next to nothing at any moment. */
static void grows(long mebibytes, char **arguments)
{
	for (long i = 0; i < mebibytes * 256; i++)
		sink = memset(malloc(PAGE), 1, PAGE);
	print_peak();
}

/* The peak is in a mapping that is gone at once, and that no call of malloc() comes near. */
static void spikes(long mebibytes, char **arguments)
{
	long size = mebibytes << 20;

	syscall(SYS_munmap,
		syscall(SYS_mmap, 0L, size, PROT_READ | PROT_WRITE,
			MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0L),
		size);
	print_peak();
	if (*arguments && strcmp(*arguments, "killed") == 0)
		raise(SIGKILL);
	if (*arguments && strcmp(*arguments, "_exit") == 0)
		_exit(0);
}

/* So many MiB of a memfd, or with "anonymous" of a shared mapping with no file. */
static void shares(long mebibytes, char **arguments)
{
	int fd = strcmp(*arguments, "anonymous") == 0 ? -1 : memfd_create("shared", 0);
	long pages = (mebibytes << 20) / PAGE;

	if (fd >= 0 && ftruncate(fd, pages * PAGE))
		err(1, "ftruncate");
	touch_pages(map_pages(pages, MAP_SHARED | (fd < 0 ? MAP_ANONYMOUS : 0), fd), pages);
	print_peak();
}

static VISIBLE void ask_for_block(size_t size)
{
	sink = malloc(size);
}

static VISIBLE void ask_for_mapping(size_t size)
{
	sink = mmap(NULL, size, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

static VISIBLE void exhaust(void)
{
	while ((sink = malloc(100)))
		;
}

/* Under a limit of so many MiB, two large blocks, a large mapping and at last a small block fail.
 */
static void fails(long mebibytes, char **arguments)
{
	setrlimit(RLIMIT_AS, &(struct rlimit){ mebibytes << 20, mebibytes << 20 });
	for (volatile size_t i = 1; i <= 2; i++)
		ask_for_block(i << 30);
	ask_for_mapping((size_t)3 << 30);
	exhaust();
	_exit(0);
}
/* NOLINTEND(clang-analyzer-unix.Malloc) */

int main(int argc, char **argv)
{
	static const struct mode modes[] = {
		{ "arenas", arenas }, { "grows", grows }, { "spikes", spikes },
		{ "shares", shares }, { "fails", fails }, {},
	};

	return run_mode(modes, argc, argv);
}
