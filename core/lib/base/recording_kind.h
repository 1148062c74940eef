/* SPDX-License-Identifier: GPL-2.0-only */
/* Tells the kinds of recording apart, so that a message can name the command that reads a file. */
#ifndef MEMPROF_CORE_LIB_BASE_RECORDING_KIND_H
#define MEMPROF_CORE_LIB_BASE_RECORDING_KIND_H

#include "core/lib/base/util.h"

#define PERF_DATA_MAGIC "PERFILE2"
#define SNAPSHOT_MAGIC "\x89MPSNAP\n"
#define HEAP_MAGIC "\x89MPHEAP\n"

enum recording_kind {
	RECORDING_NONE = 0,
	RECORDING_PERF_DATA = 1 << 0,
	RECORDING_HEAP = 1 << 1,
	RECORDING_SNAPSHOT = 1 << 2,
};

/* Reads the signature of a regular file. Anything else, such as a pipe, is not read. */
enum recording_kind recording_kind_of(const char *path);

/*
 * If @path is a recording whose kind is not in the mask @accepted, returns an error that names the
 * command that reads it. Returns 0 for any other file.
 */
int recording_refuse_other_kinds(const char *path, unsigned int accepted);

#endif
