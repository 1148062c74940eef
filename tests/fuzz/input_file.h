/* SPDX-License-Identifier: GPL-2.0-only */
/* Puts a fuzzer's input where what reads files can open it. */
#ifndef MEMPROF_TESTS_FUZZ_INPUT_FILE_H
#define MEMPROF_TESTS_FUZZ_INPUT_FILE_H

#include <sys/mman.h>

#include "core/base/util.h"

static inline const char *input_file(const u8 *data, size_t size)
{
	static char path[32];
	static int fd;

	if (!*path) {
		fd = memfd_create("input", 0);
		snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	}
	if (ftruncate(fd, 0) || pwrite(fd, data, size, 0) < 0)
		abort();
	return path;
}

#endif
