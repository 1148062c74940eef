// SPDX-License-Identifier: GPL-2.0-only
#include "core/base/hash.h"
#include "core/base/intern.h"

struct interned {
	size_t size;
	char data[];
};

const void *intern_bytes(struct interns *set, const void *data, size_t size)
{
	u64 key = hash_bytes(0, data, size);
	struct interned *item;

	/* Nothing is ever removed, so of two with one hash the later can take the next key. */
	for (; (item = map_get(&set->items, key)); key++) {
		if (item->size == size && memcmp(item->data, data, size) == 0)
			return item->data;
	}
	item = map_ensure(&set->items, key, sizeof(*item) + size + 1);
	if (!item)
		return NULL;
	item->size = size;
	set->size += size;
	return memcpy(item->data, data, size);
}

void interns_fini(struct interns *set)
{
	map_fini(&set->items, free);
}
