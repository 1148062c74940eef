/* SPDX-License-Identifier: GPL-2.0-only */
/* What is mapped where in a process, kept up to date from its ordered mmap records. */
#ifndef MEMPROF_CORE_SYMBOLS_ADDRESS_SPACE_H
#define MEMPROF_CORE_SYMBOLS_ADDRESS_SPACE_H

#include "core/base/vec.h"
#include "events/decode.h"

struct region {
	u64 start, end;
	bool anonymous, shared;
};

/* All zeros is an empty one. The kernel reports no munmap, so a region stays until it is replaced.
 */
struct address_space {
	VEC(struct region) regions; /* sorted, and disjoint */
};

int address_space_map(struct address_space *space, const struct mapping *mapping);
int address_space_copy(struct address_space *to, const struct address_space *from);
void address_space_clear(struct address_space *space);

/* The region is valid until the next change. */
const struct region *address_space_find(const struct address_space *space, u64 address);

/* Whether no file that has a name lies behind it. */
bool mapping_is_anonymous(const struct mapping *mapping);

#endif
