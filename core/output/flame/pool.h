/* SPDX-License-Identifier: GPL-2.0-only */
/* Keeps one copy of each distinct string of bytes, and numbers them. All zeros is an empty pool. */
#ifndef MEMPROF_CORE_OUTPUT_FLAME_POOL_H
#define MEMPROF_CORE_OUTPUT_FLAME_POOL_H

#include "core/base/map.h"
#include "core/base/vec.h"

struct pool {
	struct map by_hash;
	VEC(const void *) copies; /* by number */
};

/* Returns the copy, which is aligned, has a NUL after it and never moves; or NULL. */
const void *pool_add(struct pool *pool, const void *data, size_t size);

/* Copies are numbered from 0, in the order of their arrival. */
u32 pool_number(const void *copy);

void pool_fini(struct pool *pool);

#endif
