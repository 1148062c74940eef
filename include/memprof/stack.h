/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Call stacks. A record's stack is unwound when it is delivered, and named only when its frames are
 * asked for. A stack that was kept can be named after its process has gone.
 */
#ifndef MEMPROF_STACK_H
#define MEMPROF_STACK_H

#include <memprof/record.h>

struct mp_node;

enum mp_frame_flags {
	MP_FRAME_KERNEL = 1 << 0,
	/* It was inlined into the frame that follows, and has that frame's address. */
	MP_FRAME_INLINED = 1 << 1,
	/* An interpreter's frame, which has no address. */
	MP_FRAME_SCRIPT = 1 << 2,
};

/* What is not known is NULL or 0. The strings last as long as the run, and may hold any bytes. */
struct mp_frame {
	uint64_t address;
	const char *function; /* demangled */
	const char *module;   /* a path, or a name such as [kernel] or [vdso] */
	uint64_t offset;      /* into the function; without one, the address within the module */
	const char *file;
	uint32_t line;
	uint32_t flags; /* enum mp_frame_flags */
};

/* Innermost first. The array is valid until the next call that gives one. */
struct mp_frames {
	const struct mp_frame *items;
	size_t nr;
	bool cut; /* callers are missing */
};

MP_API int mp_stack_frames(struct mp_node *node, const struct mp_stack *stack,
			   struct mp_frames *frames);

/* A copy that lasts as long as the run, or NULL without memory. Equal stacks share one copy. */
MP_API const struct mp_stack *mp_stack_keep(struct mp_node *node, const struct mp_stack *stack);

/*
 * For setup(): whether -g or another option asks for stacks. The samples of each event that was
 * opened with PERF_SAMPLE_CALLCHAIN then carry them; otherwise that bit is dropped.
 */
MP_API bool mp_wants_stacks(const struct mp_node *node);

/* Adds a record's stack to the node's --flame-graph, as mp_emit() does, without emitting it. */
MP_API int mp_add_to_graph(struct mp_node *node, const struct mp_record *record);

/* For setup(): in place of the names of the events. @title must last. */
MP_API void mp_set_graph_title(struct mp_node *node, const char *title);

/* For setup(): the node will call mp_stack_at(), so the target's mappings must be followed. */
MP_API void mp_need_symbols(struct mp_node *node);

/*
 * A stack of the one instruction at @address, in the process of the sample that is being delivered.
 * It is borrowed like the sample. NULL means that memory has run out.
 */
MP_API const struct mp_stack *mp_stack_at(struct mp_node *node, const struct mp_record *sample,
					  uint64_t address);

#endif
