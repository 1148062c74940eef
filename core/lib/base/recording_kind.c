// SPDX-License-Identifier: GPL-2.0-only
#include <memprof/error.h>

#include "core/lib/base/recording_kind.h"
#include "core/lib/base/untrusted.h"

enum recording_kind recording_kind_of(const char *path)
{
	auto_close int fd = open_regular_file(path, 0);
	char start[sizeof(PERF_DATA_MAGIC)] = "";

	if (fd < 0 || read(fd, start, sizeof(start) - 1) < 0)
		return RECORDING_NONE;
	if (strcmp(start, PERF_DATA_MAGIC) == 0)
		return RECORDING_PERF_DATA;
	if (strcmp(start, SNAPSHOT_MAGIC) == 0)
		return RECORDING_SNAPSHOT;
	return strcmp(start, HEAP_MAGIC) == 0 ? RECORDING_HEAP : RECORDING_NONE;
}

int recording_refuse_other_kinds(const char *path, unsigned int accepted)
{
	switch (recording_kind_of(path) & ~accepted) {
	case RECORDING_PERF_DATA:
		return mp_error(
			EBADMSG,
			"%s is a perf.data recording; read it with 'memprof trace --input %s', or give --input to another profiler",
			path, path);
	case RECORDING_HEAP:
		return mp_error(
			EBADMSG,
			"%s is a heap recording; read it with 'memprof heap --load %s' or 'memprof view %s'",
			path, path, path);
	case RECORDING_SNAPSHOT:
		return mp_error(
			EBADMSG,
			"%s is a saved snapshot; read it with 'memprof snapshot --load %s' or 'memprof view %s'",
			path, path, path);
	default:
		return 0;
	}
}
