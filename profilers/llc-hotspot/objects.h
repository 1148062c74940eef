/* SPDX-License-Identifier: GPL-2.0-only */
/* From a data address to the object that has it: a variable, a stack, a block or a mapping. */
#ifndef MEMPROF_PROFILERS_LLC_HOTSPOT_OBJECTS_H
#define MEMPROF_PROFILERS_LLC_HOTSPOT_OBJECTS_H

#include "profilers/llc-hotspot/allocations.h"

/* What is not known is NULL or 0. The strings are valid until the next one is found. */
struct object {
	const char *name, *field;
	const char *module; /* of a variable */
	u64 offset, size;
	/* Together, the same in all processes that share the byte. */
	u64 space, position;
};

/* All zeros is an empty one. */
struct objects {
	struct map stacks;	 /* by process and mapping */
	struct map first_starts; /* of anonymous mappings, by process and by either of their ends */
	struct allocations allocations;
	u64 maps_read_ns;
	struct buf name, field;
};

void objects_fini(struct objects *objects);

/* Learns from a sample's stack pointer where its thread's stack is. */
int objects_note_stack(struct objects *objects, struct mp_node *node,
		       const struct mp_record *sample);

/* One that nothing is known to be mapped at has no name. @is_sure lets it ask /proc again. */
struct object objects_find(struct objects *objects, struct mp_node *node,
			   const struct mp_record *sample, u64 address, bool is_sure);

#endif
