/* SPDX-License-Identifier: GPL-2.0-only */
/* Finds a process's runtime, its managed heap, and the flags that it lacks for named stacks. */
#ifndef MEMPROF_PROFILERS_HEAP_RUNTIME_H
#define MEMPROF_PROFILERS_HEAP_RUNTIME_H

#include "profilers/heap/hotspot.h"
#include "profilers/heap/process.h"

/* All zeros is a process with none. */
struct runtime {
	enum heap_runtime kind;
	struct mp_region code; /* of libjvm.so, or of node */
	struct hotspot java;
	bool names_interpreted_frames; /* node has the flag for that */
	bool has_perf_map_flag;
};

/* Call this when the ring's process has new code. */
void runtime_identify(struct ring_reader *ring);
/* Call this before a measurement, to find the managed heap. */
void runtime_find_heap(struct heap_process *process);

static inline bool runtime_has_in_heap(const struct runtime *runtime, u64 address)
{
	return address >= runtime->java.heap_start && address < runtime->java.heap_end;
}

/* For a frame with no unwind table: whether its frame pointer surely leads to its caller. */
bool runtime_keeps_frame_pointer(struct ring_reader *ring, const struct stack_entry *frame);

/* Reads what a JIT has added to its perf map. */
void runtime_read_perf_map(const struct heap_process *process);
/* Says what the runtime needs for whole stacks with names. Each advice is given once. */
void runtime_note_missing_flags(const struct heap_process *process);

#endif
