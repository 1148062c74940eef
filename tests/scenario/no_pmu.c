// SPDX-License-Identifier: GPL-2.0-only
/* With this library in LD_PRELOAD, a program sees a machine that has no hardware counters. */
#include <dlfcn.h>
#include <errno.h>
#include <linux/perf_event.h>
#include <stdarg.h>
#include <sys/syscall.h>

long syscall(long number, ...);

long syscall(long number, ...)
{
	typeof(&syscall) real = dlsym(RTLD_NEXT, "syscall");
	const struct perf_event_attr *attr;
	long rest[5];
	va_list list;

	va_start(list, number);
	attr = va_arg(list, const struct perf_event_attr *);
	for (int i = 0; i < 5; i++)
		rest[i] = va_arg(list, long);
	va_end(list);
	if (number == SYS_perf_event_open && attr->type != PERF_TYPE_SOFTWARE &&
	    attr->type != PERF_TYPE_TRACEPOINT) {
		errno = ENOENT;
		return -1;
	}
	return real(number, attr, rest[0], rest[1], rest[2], rest[3], rest[4]);
}
