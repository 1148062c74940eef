// SPDX-License-Identifier: GPL-2.0-only
#include "profilers/heap/blocks.h"

int blocks_grow(struct blocks *blocks)
{
	struct blocks grown = { .nr = blocks->nr, .capacity = MAX(blocks->capacity * 2, 256) };

	grown.slots = calloc(grown.capacity, sizeof(*grown.slots));
	if (!grown.slots)
		return -ENOMEM;
	blocks_for_each(block, blocks)
	{
		*blocks_slot(&grown, block->address) = *block;
	}
	free(blocks->slots);
	*blocks = grown;
	return 0;
}

void blocks_remove(struct blocks *blocks, struct block *block)
{
	size_t mask = blocks->capacity - 1, gap = block - blocks->slots;

	/* The gap would hide those behind it that belong at or before it. */
	for (size_t i = (gap + 1) & mask; blocks->slots[i].site; i = (i + 1) & mask) {
		if (((i - blocks_home(blocks, blocks->slots[i].address)) & mask) >=
		    ((i - gap) & mask)) {
			blocks->slots[gap] = blocks->slots[i];
			gap = i;
		}
	}
	blocks->slots[gap].site = NULL;
	blocks->nr--;
}
