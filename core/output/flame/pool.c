// SPDX-License-Identifier: GPL-2.0-only
#include <stddef.h>

#include "core/output/flame/pool.h"

struct entry {
	u32 number, size;
	u64 data[];
};

static u64 mix(u64 hash, u64 word)
{
	hash = (hash ^ word) * UINT64_C(0x9e3779b97f4a7c15);
	return hash ^ hash >> 32;
}

static u64 hash_bytes(const u8 *data, size_t size)
{
	u64 hash = mix(0, size), word;

	for (; size >= sizeof(word); size -= sizeof(word), data += sizeof(word)) {
		memcpy(&word, data, sizeof(word));
		hash = mix(hash, word);
	}
	for (word = 0; size; size--)
		word = word << 8 | *data++;
	return mix(hash, word);
}

const void *pool_add(struct pool *pool, const void *data, size_t size)
{
	u64 key = hash_bytes(data, size);
	struct entry *entry;

	for (; (entry = map_get(&pool->by_hash, key)); key++) {
		if (entry->size == size && memcmp(entry->data, data, size) == 0)
			return entry->data;
	}
	if (vec_reserve(&pool->copies, pool->copies.nr + 1))
		return NULL;
	entry = map_ensure(&pool->by_hash, key, sizeof(*entry) + size + 1);
	if (!entry)
		return NULL;
	entry->number = pool->copies.nr;
	entry->size = size;
	return pool->copies.items[pool->copies.nr++] = memcpy(entry->data, data, size);
}

u32 pool_number(const void *copy)
{
	return ((const struct entry *)((const char *)copy - offsetof(struct entry, data)))->number;
}

void pool_fini(struct pool *pool)
{
	map_fini(&pool->by_hash, free);
	vec_fini(&pool->copies);
}
