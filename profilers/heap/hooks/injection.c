// SPDX-License-Identifier: GPL-2.0-only
#include "profilers/heap/hooks/injection.h"

#include "core/lib/base/error.h"

s64 inject(struct injector *injector, const char *name, struct seccomp_data call)
{
	s64 result;

	call.instruction_pointer = injector->stub;
	result = injector->check ? injector->check(injector, &call) : 0;
	if (result)
		return result;
	result = injector_call(injector, &call);
	/* From mmap(), this is the limit on locked memory, and another try would not help. */
	if (result == -EAGAIN)
		result = -ENOMEM;
	return result < 0 && result != -ESRCH && result != -ETIMEDOUT ?
		       mp_error((int)-result, "%s() failed in the process: %m", name) :
		       result;
}

s64 inject_recorder(struct injector *injector, const struct recorder_file *recorder, u64 more_bytes)
{
	s64 base = INJECT(injector, mmap, 0, recorder->size + more_bytes, EXECUTABLE, ANONYMOUS,
			  NO_FD);
	s64 data = base < 0 ? base :
			      INJECT(injector, mmap, base + recorder->data_start,
				     recorder->size - recorder->data_start, WRITABLE,
				     ANONYMOUS | MAP_FIXED, NO_FD);

	if (data < 0)
		return data;
	return recorder_file_copy_to(recorder, injector->tracee->memory_fd, base) ?
		       base :
		       mp_error(EIO, "memprof cannot write to its memory");
}

int copy_descriptor(int pid, int tid, int number)
{
	auto_close int pidfd = (int)syscall(SYS_pidfd_open, pid, 0);
	int fd = (int)syscall(SYS_pidfd_getfd, pidfd, number, 0);
	char path[48];

	/* That needs the main thread, which may have exited. */
	snprintf(path, sizeof(path), "/proc/%d/fd/%d", tid, number);
	return fd < 0 ? open(path, O_RDWR | O_CLOEXEC) : fd;
}
