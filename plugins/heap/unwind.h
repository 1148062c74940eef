/* SPDX-License-Identifier: GPL-2.0-only */
/* The calling thread's stack, by unwind tables whose rows are cached. */
#ifndef MEMPROF_PLUGINS_HEAP_UNWIND_H
#define MEMPROF_PLUGINS_HEAP_UNWIND_H

#include "plugins/heap/interposer.h"

struct frame {
	uintptr_t pc, sp, fp;
};

/* The registers that the present function will return with. */
#define CALLER                                                    \
	(&(struct frame){ (uintptr_t)__builtin_return_address(0), \
			  (uintptr_t)__builtin_dwarf_cfa(),       \
			  *(uintptr_t *)__builtin_frame_address(0) })

struct trace {
	uint64_t hash;
	unsigned int depth;
	bool cut;
	uint64_t frames[HEAP_MAX_DEPTH]; /* return addresses */
};

void unwind(const struct frame *start, struct trace *trace);

#endif
