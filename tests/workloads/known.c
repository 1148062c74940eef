// SPDX-License-Identifier: GPL-2.0-only
/* Events whose addresses and times are known beforehand. */
#include <setjmp.h>
#include <signal.h>

#include "tests/workloads/common.h"

#define BASE ((char *)0x200000000)

/* One write fault on each page from BASE on. */
static void pages(long count, char **arguments)
{
	if (mmap(BASE, count * PAGE, PROT_READ | PROT_WRITE,
		 MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0) != BASE)
		err(1, "mmap");
	madvise(BASE, count * PAGE, MADV_NOHUGEPAGE);
	touch_pages(BASE, count);
}

static sigjmp_buf recovery;

static void recover(int number)
{
	siglongjmp(recovery, 1);
}

/* Faults at address 0, each after one elsewhere. */
static void null(long count, char **arguments)
{
	char *volatile nowhere = NULL;

	signal(SIGSEGV, recover);
	for (volatile long i = 0; i < count; i++) {
		fault_pages(1);
		if (!sigsetjmp(recovery, 1))
			*nowhere = 1; /* NOLINT(clang-analyzer-core.NullDereference) */
	}
}

static unsigned long read_counter(void)
{
#ifdef __x86_64__
	__builtin_ia32_lfence();
	return __builtin_ia32_rdtsc();
#else
	unsigned long value;

	asm volatile("isb; mrs %0, cntvct_el0" : "=r"(value));
	return value;
#endif
}

/* Prints the processor's counter before and after each mark. */
static void ticks(long count, char **arguments)
{
	for (long i = 0; i < count; i++) {
		unsigned long before = read_counter();

		mark(i);
		printf("%lu %lu\n", before, read_counter());
		usleep(10000);
	}
}

int main(int argc, char **argv)
{
	static const struct mode modes[] = {
		{ "pages", pages },
		{ "null", null },
		{ "ticks", ticks },
		{},
	};

	return run_mode(modes, argc, argv);
}
