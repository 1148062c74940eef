// SPDX-License-Identifier: GPL-2.0-only
/*
 * CPython's allocator for objects of up to 512 bytes. Each interpreter has a table of its arenas in
 * a block from malloc(). An arena is a mapping of 64 pools, and a pool has blocks of one size.
 */
#include "profilers/snapshot/allocators/walker.h"

#define POOLS_IN_ARENA 64
#define MIN_ARENAS 16 /* the table doubles from this size */
#define SIZE_STEP 16
#define NR_SIZES 32
/* Pools have the larger size from 3.10 on. */
#define SMALL_POOL (4 * KIB)
#define LARGE_POOL (16 * KIB)

struct table_entry {
	u64 address, first_unused_pool; /* the address is 0 if the entry is unused */
	u32 nr_free_pools, nr_pools;
	u64 links[3];
};

struct pool {
	u32 nr_live, padding;
	u64 first_free, links[2];
	u32 arena_index, size_index, unused_offset, max_offset;
};

struct arena {
	u64 start, first_pool, first_unused_pool, pool_size;
};

typedef VEC(struct arena) arena_vec;

static u64 block_size(const struct pool *pool)
{
	return (pool->size_index + UINT64_C(1)) * SIZE_STEP;
}

static const struct pool *pool_at(struct walker *walker, u64 address, u64 pool_size)
{
	const struct pool *pool = (const void *)walker_at(walker, address, sizeof(*pool));

	return pool && pool->size_index < NR_SIZES &&
			       pool->max_offset + block_size(pool) == pool_size &&
			       pool->unused_offset >= sizeof(*pool) &&
			       pool->unused_offset <= pool_size ?
		       pool :
		       NULL;
}

/* An arena that is not aligned loses one pool. */
static bool has_pool_count(const struct table_entry *entry)
{
	return (entry->nr_pools == POOLS_IN_ARENA || entry->nr_pools == POOLS_IN_ARENA - 1) &&
	       entry->nr_free_pools <= entry->nr_pools;
}

static bool read_arena(struct walker *walker, const struct table_entry *entry, u32 index,
		       struct arena *arena)
{
	for (u64 size = SMALL_POOL; has_pool_count(entry) && size <= LARGE_POOL; size *= 4) {
		u64 first = roundup(entry->address, size);
		const struct pool *pool = pool_at(walker, first, size);

		*arena = (struct arena){ entry->address, first, entry->first_unused_pool, size };
		if (pool && pool->arena_index == index && !(entry->first_unused_pool % size) &&
		    entry->first_unused_pool >= first &&
		    entry->first_unused_pool - entry->address <= POOLS_IN_ARENA * size &&
		    walker_is_unclaimed(walker, entry->address, POOLS_IN_ARENA * size))
			return true;
	}
	return false;
}

/* Appends the arenas, if @block is a table of them. */
static void read_table(struct walker *walker, const struct reach_block *block, arena_vec *arenas)
{
	const struct table_entry *entry =
		(const void *)walker_at(walker, block->address, sizeof(*entry));
	u64 count = MIN_ARENAS, nr_bad = 0, first_bad = 0;
	size_t nr_before = arenas->nr;
	struct arena arena;

	if (!entry || !has_pool_count(entry))
		return;
	while (2 * count * sizeof(*entry) <= block->size)
		count *= 2;
	for (u32 i = 0; i < count && walker_step(walker); i++) {
		u64 at = block->address + i * sizeof(*entry);

		entry = (const void *)walker_at(walker, at, sizeof(*entry));
		if (entry && !entry->address)
			continue;
		if (entry && read_arena(walker, entry, i, &arena))
			walker_check(walker, vec_push(arenas, arena));
		else if (!nr_bad++)
			first_bad = entry ? entry->address : at;
	}
	if (nr_bad && arenas->nr > nr_before)
		walker_problem(
			walker, first_bad, nr_bad * POOLS_IN_ARENA * arenas->items->pool_size,
			"%" PRIu64
			" of pymalloc's arenas could not be walked: the first, at %#" PRIx64 ", %s",
			nr_bad, first_bad, walker_why_unusable(walker, first_bad));
}

/* Returns false unless the pool's list of free blocks agrees with its count of live ones. */
static bool walk_pool(struct walker *walker, int index, u64 address, u64 pool_size)
{
	const struct pool *pool = pool_at(walker, address, pool_size);
	u64 first = address + sizeof(*pool), free_start = first, size, count, nr_free = 0, link = 0;
	bool is_free[LARGE_POOL / SIZE_STEP] = {};

	if (!pool) {
		walker_check(walker,
			     range_set_add(&walker->walk->unwalked, address, address + pool_size));
		return false;
	}
	size = block_size(pool);
	count = pool->nr_live ? (pool->unused_offset - sizeof(*pool)) / size : 0;
	for (link = count ? pool->first_free : 0; link; link = walker_word(walker, link)) {
		u64 i = (link - first) / size;

		if (i >= count || (link - first) % size || is_free[i])
			break;
		is_free[i] = true;
		nr_free++;
	}
	for (u64 i = 0; i < count && walker_step(walker); i++) {
		if (is_free[i])
			continue;
		walker_add_free(walker, index, free_start, first + i * size);
		walker_add_block(walker, index, first + i * size, size);
		free_start = first + (i + 1) * size;
	}
	walker_add_free(walker, index, free_start, address + pool_size);
	return !link && count - nr_free == pool->nr_live;
}

static int by_start(const void *a, const void *b)
{
	return COMPARE(((const struct arena *)a)->start, ((const struct arena *)b)->start);
}

void pymalloc_walk(struct walker *walker)
{
	u64 end = 0, nr_bad = 0, first_bad = 0;
	arena_vec arenas = {};
	int index;

	vec_for_each(block, &walker->walk->blocks) {
		if (block->size >= MIN_ARENAS * sizeof(struct table_entry))
			read_table(walker, block, &arenas);
	}
	vec_sort(&arenas, by_start);
	index = arenas.nr ? walker_add_arena(walker, WALK_PYMALLOC, "small objects") : -1;
	vec_for_each(arena, &arenas) {
		if (index < 0 || arena->start < end)
			continue;
		end = arena->start + POOLS_IN_ARENA * arena->pool_size;
		walker_add_span(walker, index, arena->start, end);
		for (u64 at = arena->first_pool; at < arena->first_unused_pool;
		     at += arena->pool_size) {
			if (!walk_pool(walker, index, at, arena->pool_size) && !nr_bad++)
				first_bad = at;
		}
		walker_add_free(walker, index, arena->first_unused_pool, end);
	}
	vec_fini(&arenas);
	walker_merge(walker);
	if (nr_bad)
		walker_problem(
			walker, first_bad, nr_bad * LARGE_POOL,
			"%" PRIu64
			" of pymalloc's pools may be counted wrongly: the first, at %#" PRIx64
			", %s",
			nr_bad, first_bad, walker_why_unusable(walker, first_bad));
}
