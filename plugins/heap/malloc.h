/* SPDX-License-Identifier: GPL-2.0-only */
/* The bodies of the allocating functions, which operator new shares. */
#ifndef MEMPROF_PLUGINS_HEAP_MALLOC_H
#define MEMPROF_PLUGINS_HEAP_MALLOC_H

#include "plugins/heap/record.h"
#include "plugins/heap/sampler.h"

/* Macros, since the stack begins at the caller of the function that they stand in. */
#define UNLESS_FAILED(size, call) ((call) ?: record_skipped_failure((size), CALLER))
#define ALLOCATE(size, call)                                                   \
	(likely(sampler_skips(size)) || !enter() ? UNLESS_FAILED(size, call) : \
						   leave_with_block((call), (size), CALLER))

void record_and_free(void *block);

static inline void release(void *block)
{
	if (likely(sampler_ignores(block)))
		next.free(block);
	else
		record_and_free(block);
}

#endif
