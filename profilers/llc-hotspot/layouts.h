/* SPDX-License-Identifier: GPL-2.0-only */
/* --layout: the members of the sampled structures, and the samples of each. */
#ifndef MEMPROF_PROFILERS_LLC_HOTSPOT_LAYOUTS_H
#define MEMPROF_PROFILERS_LLC_HOTSPOT_LAYOUTS_H

#include "core/lib/types/types.h"
#include "profilers/llc-hotspot/verdict.h"

struct tally {
	u64 samples, weight;
	struct judgement judgement; /* with the timer, once the interval has ended */
};

/* A base class or a nested structure is replaced by its members. */
struct layout_member {
	const char *name, *type;
	u64 offset, size;
	u64 padding; /* the unused bytes after it, or MP_MISSING */
	bool is_array, is_bit_field;
	struct tally tally;
	u64 row_key; /* of its row in the view by field, which gets the verdicts */
};

/* A copy of what DWARF says, which lasts when the image is closed. */
struct struct_layout {
	const char *name;
	u64 size;
	VEC(struct layout_member) members; /* by offset */
	struct tally tally;
	/* The samples that show where the structure starts, and how many of them are aligned. */
	u64 nr_placed, nr_aligned;
};

/* All zeros is an empty set. */
struct layouts {
	struct map by_type;
	struct map by_content; /* each compilation unit has its own copy of a type */
	struct interns names;
};

void layouts_fini(struct layouts *layouts);

/* @module tells the type from those of other files. NULL means that memory has run out. */
struct struct_layout *layouts_get(struct layouts *layouts, const void *module, struct type *type,
				  const char *name);

/* Counts a sample at @offset of the structure. @address is the sample's, or 0 if it is unknown. */
void layout_count(struct struct_layout *layout, u64 offset, u64 weight, u64 address, u64 row_key);

/* Sets all counts to 0. */
void layouts_reset(struct layouts *layouts);

#endif
