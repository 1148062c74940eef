// SPDX-License-Identifier: GPL-2.0-only
/*
 * "hoard MODE MIB [ARGUMENT] [MODE ...]" holds that much memory in each way, says "ready", and
 * waits for a line. Then it takes up the modes after the word "then", if there are any.
 */
#include <fcntl.h>
#include <malloc.h>
#include <pthread.h>
#include <sys/shm.h>
#include <sys/stat.h>

#include "tests/workloads/common.h"

#define MIB (1L << 20)
#define ANONYMOUS (MAP_PRIVATE | MAP_ANONYMOUS)
#define NR_THREADS 4

static char block[MIB];
static void *volatile kept;
static pthread_barrier_t barrier;
static char **words;

static char *touched(long size, int flags, int fd)
{
	char *base = map_pages(size / PAGE, flags, fd);

	touch_pages(base, size / PAGE);
	return base;
}

static int filled(int fd, long size)
{
	for (; size > 0; size -= MIB) {
		if (write(fd, block, MIB) != MIB)
			err(1, "write");
	}
	return fd;
}

static int new_file(long size)
{
	int fd = filled(open(*words++, O_RDWR | O_CREAT, 0666), size);

	fsync(fd);
	return fd;
}

static void start_thread(void *(*work)(void *), void *argument)
{
	pthread_t thread;

	if (pthread_create(&thread, NULL, work, argument))
		errx(1, "pthread_create");
}

static void anonymous(long size)
{
	touched(size, ANONYMOUS | MAP_NORESERVE, -1);
}

static void small_blocks(long size)
{
	for (; size > 0; size -= 1024) {
		kept = malloc(1016);
		*(volatile char *)kept = 1;
	}
}

static void large_blocks(long size)
{
	for (; size > 0; size -= 4 * MIB) {
		kept = malloc(4 * MIB - 32);
		touch_pages(kept, 4 * MIB / PAGE);
	}
}

static void *fill_arena(void *size)
{
	small_blocks((long)size);
	pthread_barrier_wait(&barrier);
	pause();
	return NULL;
}

static void *fill_stack(void *size)
{
	char *frame = __builtin_alloca((long)size);

	touch_pages(frame, (long)size / PAGE);
	pthread_barrier_wait(&barrier);
	pause();
	return NULL;
}

static void in_threads(void *(*work)(void *), long size)
{
	pthread_barrier_init(&barrier, NULL, NR_THREADS + 1);
	for (int i = 0; i < NR_THREADS; i++)
		start_thread(work, (void *)(size / NR_THREADS));
	pthread_barrier_wait(&barrier);
}

static void arenas(long size)
{
	in_threads(fill_arena, size);
}

static void stacks(long size)
{
	in_threads(fill_stack, size);
}

static void huge(long size)
{
	volatile char *base = map_pages(size / PAGE, ANONYMOUS, -1);

	madvise((void *)base, size, MADV_HUGEPAGE);
	for (long at = 0; at < size; at += MIB)
		base[at] = 1;
}

static void lazy_free(long size)
{
	madvise(touched(size, ANONYMOUS, -1), size, MADV_FREE);
}

static void swapped(long size)
{
	madvise(touched(size, ANONYMOUS, -1), size, MADV_PAGEOUT);
}

static void read_pages(const volatile char *base, long size)
{
	for (long at = 0; at < size; at += PAGE)
		(void)base[at];
}

static void zeros(long size)
{
	read_pages(map_pages(size / PAGE, ANONYMOUS, -1), size);
}

static void mapped(long size)
{
	read_pages(map_pages(size / PAGE, MAP_SHARED, new_file(size)), size);
}

static void copied(long size)
{
	touched(size, MAP_PRIVATE, new_file(size));
}

static void closed(long size)
{
	close(new_file(size));
}

static void deleted(long size)
{
	new_file(size);
	unlink(words[-1]);
}

/* Takes a file out of the page cache from this offset on. */
static void evicted(long offset)
{
	posix_fadvise(open(*words++, O_RDONLY), offset, 0, POSIX_FADV_DONTNEED);
}

/* Reads the start of a file, and nothing ahead. */
static void reread(long size)
{
	int fd = open(*words++, O_RDONLY);

	posix_fadvise(fd, 0, 0, POSIX_FADV_RANDOM);
	for (; size > 0; size -= PAGE) {
		if (read(fd, block, PAGE) != PAGE)
			err(1, "read");
	}
	close(fd);
}

/* Prints which pages of a file are cached. */
static void pages(long unused)
{
	int fd = open(*words++, O_RDONLY);
	long size = lseek(fd, 0, SEEK_END);

	if (mincore(mmap(NULL, size, PROT_READ, MAP_SHARED, fd, 0), size, (unsigned char *)block))
		err(1, "mincore");
	for (long page = 0; page < size / PAGE; page++)
		putchar('0' + (block[page] & 1));
	putchar('\n');
}

/* Runs the rest of the words, since busybox's setpriv cannot change the user. */
static void as_nobody(long unused)
{
	if (setgid(65534) || setuid(65534) || execvp(*words, words))
		err(1, "%s", *words);
}

static void memfd(long size)
{
	touched(size, MAP_SHARED, filled(memfd_create("ring", 0), size));
}

static void unmapped(long size)
{
	filled(memfd_create("spool", 0), size);
}

/* Maps the first quarter of a memfd twice. */
static void mirrored(long size)
{
	int fd = filled(memfd_create("two\nlines", 0), size);

	touched(size / 4, MAP_SHARED, fd);
	touched(size / 4, MAP_SHARED, fd);
}

/* Between two guards, as a runtime's heap may be. */
static void fenced(long size)
{
	char *base = mmap(NULL, size + 2 * PAGE, PROT_NONE, ANONYMOUS, -1, 0);

	mprotect(base + PAGE, size, PROT_READ | PROT_WRITE);
	touch_pages(base + PAGE, size / PAGE);
}

static void shared(long size)
{
	touched(size, MAP_SHARED | MAP_ANONYMOUS, -1);
}

static void segment(long size)
{
	int id = shmget(IPC_PRIVATE, size, 0600);

	touch_pages(shmat(id, NULL, 0), size / PAGE);
	shmctl(id, IPC_RMID, NULL);
}

/* A lookup of a name that is not there leaves a dentry of 192 bytes, and 8 for its charge. */
static void dentries(long size)
{
	int folder = open(*words++, O_RDONLY);
	char name[32];

	for (long i = 0; i < size / 200; i++) {
		snprintf(name, sizeof(name), "%ld", i);
		if (!faccessat(folder, name, F_OK, 0))
			errx(1, "%s exists", name);
	}
}

/* Three workers that each write to this much, and share all that came before. */
static void workers(long size)
{
	int ends[2];

	if (pipe(ends))
		err(1, "pipe");
	for (int i = 0; i < 3; i++) {
		if (!fork()) {
			anonymous(size);
			close(ends[1]);
			/* Until the test ends. */
			_exit(pause());
		}
	}
	close(ends[1]);
	if (read(ends[0], block, 1))
		errx(1, "a worker failed");
}

static struct {
	char *base;
	long size;
	int fd;
	_Atomic long nr_rounds;
} in_use;

static void *keep_using(void *unused)
{
	for (;; usleep(20000)) {
		in_use.nr_rounds++;
		if (in_use.base)
			touch_pages(in_use.base, in_use.size / PAGE);
		for (long at = 0; in_use.fd && at < in_use.size; at += PAGE) {
			if (pread(in_use.fd, block, 1, at) != 1)
				err(1, "read");
		}
	}
}

/* Four times as much, of which it goes on using the first quarter. */
static void hot(long size)
{
	in_use.base = touched(4 * size, ANONYMOUS, -1);
	in_use.size = size;
	start_thread(keep_using, NULL);
}

/* The same with a file that it reads. It must follow "hot" of the same size. */
static void hot_file(long size)
{
	in_use.fd = new_file(4 * size);
}

/* Waits until the thread of "hot" has used all its memory twice more. */
static void rounds(long unused)
{
	for (long last = in_use.nr_rounds + 3; in_use.nr_rounds < last;)
		usleep(10000);
}

static _Atomic double longest_wait;

static void *time_mmap(void *unused)
{
	for (;; usleep(100)) {
		double start = seconds_now(), took;

		fault_pages(1);
		took = seconds_now() - start;
		if (took > longest_wait)
			longest_wait = took;
	}
	return NULL;
}

/* Maps and unmaps a page without end, and answers each line with the longest time since the last.
 */
static void waits(long unused)
{
	start_thread(time_mmap, NULL);
	do {
		dprintf(STDOUT_FILENO, "%f\n", longest_wait);
		longest_wait = 0;
	} while (getchar() != EOF);
	exit(0);
}

static void then(long unused)
{
	await_test();
}

static const struct {
	const char *name;
	void (*hold)(long size);
} modes[] = {
	{ "anonymous", anonymous },
	{ "small", small_blocks },
	{ "large", large_blocks },
	{ "arenas", arenas },
	{ "stacks", stacks },
	{ "huge", huge },
	{ "lazy", lazy_free },
	{ "swapped", swapped },
	{ "zeros", zeros },
	{ "mapped", mapped },
	{ "copied", copied },
	{ "closed", closed },
	{ "deleted", deleted },
	{ "memfd", memfd },
	{ "unmapped", unmapped },
	{ "mirrored", mirrored },
	{ "fenced", fenced },
	{ "shared", shared },
	{ "segment", segment },
	{ "dentries", dentries },
	{ "workers", workers },
	{ "hot", hot },
	{ "hot-file", hot_file },
	{ "waits", waits },
	{ "evicted", evicted },
	{ "reread", reread },
	{ "pages", pages },
	{ "as-nobody", as_nobody },
	{ "rounds", rounds },
	{ "then", then },
	{},
};

int main(int argc, char **argv)
{
	for (words = argv + 1; *words;) {
		const char *name = *words++;
		int i = 0;

		while (modes[i].name && strcmp(modes[i].name, name) != 0)
			i++;
		if (!modes[i].name || (modes[i].hold != then && !*words))
			errx(2, "usage: MODE MIB [ARGUMENT] [MODE ...]");
		modes[i].hold(modes[i].hold == then ? 0 : strtol(*words++, NULL, 10) * MIB);
	}
	await_test();
	return 0;
}
