/* SPDX-License-Identifier: GPL-2.0-only */
/* The calling thread's stack, by unwind tables whose rows are cached. */
#ifndef MEMPROF_PLUGINS_HEAP_UNWIND_H
#define MEMPROF_PLUGINS_HEAP_UNWIND_H

#include "plugins/heap/recorder.h"

struct frame {
	uintptr_t pc, sp, fp;
};

/* The registers that the present function will return with. */
#define CALLER_PC ((uintptr_t)__builtin_return_address(0))
#define CALLER_SP ((uintptr_t)__builtin_dwarf_cfa())
#define CALLER_FP (*(uintptr_t *)__builtin_frame_address(0))
#define CALLER_WORDS CALLER_PC, CALLER_SP, CALLER_FP
#define CALLER (&(struct frame){ CALLER_WORDS })

struct trace {
	uint64_t hash;
	unsigned int depth;
	bool cut;
};

static inline uint64_t hash_mix(uint64_t hash, uint64_t word)
{
	hash = (hash ^ word) * HEAP_HASH_MULTIPLIER;
	return hash ^ hash >> 29;
}

static inline void trace_add(struct trace *trace, uint64_t frame)
{
	trace->depth++;
	trace->hash = hash_mix(trace->hash, frame);
}

struct python_frame;

struct frame_visitor {
	void (*visit)(struct frame_visitor *visitor, uintptr_t return_address);
	/* If it is NULL, visit() gets the keys of Python's frames too. */
	void (*describe)(struct frame_visitor *visitor, uint64_t key,
			 const struct python_frame *frame);
};

struct native_visitor {
	bool (*visit)(struct native_visitor *visitor, uintptr_t pc, uintptr_t sp); /* false stops */
};

/* @memos is the calling thread's cache of recent walks, or NULL. */
void unwind(const struct frame *start, struct trace *trace, struct stack_memo *memos);
void unwind_and_visit(const struct frame *start, struct trace *trace,
		      struct frame_visitor *visitor);

/* Native frames alone, at any depth. Returns whether it has reached the outermost. */
bool unwind_natively(const struct frame *start, struct native_visitor *visitor);

/* For memory that should be there, but must not crash the program if it is not. */
bool unwind_can_read(uintptr_t address, size_t size);

#endif
