// SPDX-License-Identifier: GPL-2.0-only
/*
 * Preloaded into memprof, it stands in for the PMU of type 77. The events are the kernel's dummies,
 * so rings and sideband are real; the AUX area is fed from the file "packets". It logs what it was
 * asked to "pmu.log", and creates "fed" when all packets are in the ring.
 */
#include <dlfcn.h>
#include <fcntl.h>
#include <linux/perf_event.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#define REAL(name) ((typeof(&(name)))dlsym(RTLD_NEXT, #name))

static bool is_trace[4096], overwrites;
static struct perf_event_mmap_page *control;
static char *area;
static FILE *packets, *calls;

__attribute__((constructor)) static void begin(void)
{
	unsetenv("LD_PRELOAD");
	packets = fopen("packets", "re");
	calls = fopen("pmu.log", "we");
	setlinebuf(calls);
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */
long syscall(long number, ...)
{
	struct perf_event_attr attr = {};
	bool is_fake = false;
	long words[6], result;
	va_list arguments;

	va_start(arguments, number);
	for (int i = 0; i < 6; i++)
		words[i] = va_arg(arguments, long);
	va_end(arguments);
	if (number == SYS_perf_event_open) {
		attr = *(struct perf_event_attr *)words[0];
		is_fake = attr.type == 77;
	}
	if (is_fake) {
		fprintf(calls, "open config=%#llx exclude_kernel=%d use_clockid=%d\n", attr.config,
			attr.exclude_kernel, attr.use_clockid);
		attr.type = PERF_TYPE_SOFTWARE;
		attr.config = PERF_COUNT_SW_DUMMY;
		words[0] = (long)&attr;
	}
	result = REAL(syscall)(number, words[0], words[1], words[2], words[3], words[4], words[5]);
	if (number == SYS_perf_event_open && result >= 0 && result < (long)sizeof(is_trace))
		is_trace[result] = is_fake;
	return result;
}

int ioctl(int fd, unsigned long request, ...)
{
	va_list arguments;
	char *argument;

	va_start(arguments, request);
	argument = va_arg(arguments, char *);
	va_end(arguments);
	if (request == PERF_EVENT_IOC_ENABLE || request == PERF_EVENT_IOC_DISABLE)
		fprintf(calls, "%s\n", request == PERF_EVENT_IOC_ENABLE ? "enable" : "disable");
	if (request != PERF_EVENT_IOC_SET_FILTER)
		return REAL(ioctl)(fd, request, argument);
	fprintf(calls, "%s\n", argument);
	return 0;
}

void *mmap(void *address, size_t size, int prot, int flags, int fd, off_t offset)
{
	void *memory;

	if (fd < 0 || fd >= (int)sizeof(is_trace) || !is_trace[fd] || !(flags & MAP_SHARED))
		return REAL(mmap)(address, size, prot, flags, fd, offset);
	if (offset) {
		overwrites = !(prot & PROT_WRITE);
		return area = REAL(mmap)(NULL, size, PROT_READ | PROT_WRITE,
					 MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	}
	memory = REAL(mmap)(address, size, prot, flags, fd, offset);
	if (memory != MAP_FAILED) {
		/* So slow a clock puts the packets after all that the kernel reports. */
		control = memory;
		control->cap_user_time_zero = 1;
		control->time_shift = 0;
		control->time_mult = 1 << 28;
		control->time_zero = 0;
	}
	return memory;
}

/* The file has blocks of whole packets, each after its size. One is fed at a time. */
static void feed(void)
{
	unsigned short size;

	if (!packets || (!overwrites && control->aux_head != control->aux_tail))
		return;
	if (fread(&size, sizeof(size), 1, packets) != 1) {
		fclose(packets);
		packets = NULL;
		close(creat("fed", 0666));
		return;
	}
	while (size--)
		area[control->aux_head++ % control->aux_size] = (char)getc(packets);
	if (overwrites)
		control->aux_head %= control->aux_size;
}

int epoll_wait(int fd, struct epoll_event *events, int count, int timeout)
{
	if (area && !timeout)
		feed();
	return REAL(epoll_wait)(fd, events, count, timeout);
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
