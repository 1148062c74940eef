/* SPDX-License-Identifier: GPL-2.0-only */
/* The symbols that matter to the recorder. */
#ifndef MEMPROF_PROFILERS_HEAP_HOOKS_ENTRY_POINTS_H
#define MEMPROF_PROFILERS_HEAP_HOOKS_ENTRY_POINTS_H

#include "core/lib/base/util.h"

/* A name such as mi_new() counts only in a file that has a marker of the same family. */
enum entry_family {
	FAMILY_STANDARD,
	FAMILY_JEMALLOC,
	FAMILY_TCMALLOC,
	FAMILY_MIMALLOC,
	FAMILY_OPERATORS, /* the C++ runtime's own call malloc(), so these need another family */
	FAMILY_MAPPINGS,
	FAMILY_LIBC,
	FAMILY_DLCLOSE,
	FAMILY_DEBUG_STATE,
	FAMILY_LINKER,
	FAMILY_SANITIZER,
	FAMILY_RECORDER,
};

enum entry_flags {
	ENTRY_MARKER = 1 << 0,
	ENTRY_OPTIONAL = 1 << 1, /* the figures are right without its hook */
	ENTRY_IF_PRELOADED = 1 << 2,
	ENTRY_SIX_ARGUMENTS = 1 << 3,
};

/* What the recorder calls or reads. */
enum entry_helper {
	HELPER_NONE,
	HELPER_FIND_OBJECT,
	HELPER_CLOCK_GETTIME,
	HELPER_ERRNO_LOCATION,
	HELPER_IS_SINGLE_THREADED,
	HELPER_MAIN_ARENA,
	HELPER_PTHREAD_CREATE,
	NR_HELPERS,
};

struct entry_point {
	const char *name;
	const char *handler; /* its name in the recorder, or NULL if it is not hooked */
	enum entry_family family;
	unsigned int flags;
	/* What the handler calls. A function that throws is replaced by its nothrow form. */
	const char *twin;
	enum entry_helper helper;
};

extern const struct entry_point entry_points[];
extern const size_t nr_entry_points;

#endif
