/* SPDX-License-Identifier: GPL-2.0-only */
/* What a process uses its anonymous mappings for. */
#ifndef MEMPROF_PROFILERS_USAGE_ANONYMOUS_H
#define MEMPROF_PROFILERS_USAGE_ANONYMOUS_H

#include "profilers/usage/areas.h"

struct anonymous_namer {
	const struct areas *areas;
	const struct known_allocator *rest; /* describes the mappings that are not recognized */
	int pagemap_fd, memory_fd;
	unsigned int reads_left;
	VEC(u64) stack_tops; /* of the threads */
};

/* The kernel merges neighbouring mappings, so one area may have several uses. */
struct anonymous_piece {
	u64 end;
	const char *kind, *name, *category;
};

/* Call anonymous_namer_fini() even if this fails. */
int anonymous_namer_init(struct anonymous_namer *namer, const struct areas *areas);
void anonymous_namer_fini(struct anonymous_namer *namer);

/* The piece of one of the areas that begins at @start. */
struct anonymous_piece anonymous_name(struct anonymous_namer *namer, const struct proc_area *area,
				      u64 start);

/* How much of a range is resident. */
u64 anonymous_count(const struct anonymous_namer *namer, u64 start, u64 end);

/* How much of the huge pages of @part, which lies in that range, has only zeros. */
u64 anonymous_estimate_zeros(struct anonymous_namer *namer, u64 start, u64 end,
			     const struct usage_part *part);

#endif
