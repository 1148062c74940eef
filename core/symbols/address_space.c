// SPDX-License-Identifier: GPL-2.0-only
#include "core/symbols/address_space.h"

bool mapping_is_anonymous(const struct mapping *mapping)
{
	/* The kernel backs shared and huge anonymous memory with files of its own. */
	return mapping->path[0] != '/' || starts_with(mapping->path, "//anon") ||
	       starts_with(mapping->path, "/dev/zero") || starts_with(mapping->path, "/SYSV") ||
	       starts_with(mapping->path, "/anon_hugepage");
}

/* The index of the first region that ends after @address. */
static size_t first_after(const struct address_space *space, u64 address)
{
	size_t low = 0, high = space->regions.nr;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (space->regions.items[middle].end <= address)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

int address_space_map(struct address_space *space, const struct mapping *mapping)
{
	size_t first = first_after(space, mapping->start), last = first, count = 0;
	struct region *regions, pieces[3];

	if (mapping->end <= mapping->start)
		return 0;
	if (vec_reserve(&space->regions, space->regions.nr + 2))
		return -ENOMEM;
	regions = space->regions.items;
	while (last < space->regions.nr && regions[last].start < mapping->end)
		last++;

	/* It replaces those that it overlaps, but for what sticks out at either end. */
	if (first < last && regions[first].start < mapping->start) {
		pieces[count] = regions[first];
		pieces[count++].end = mapping->start;
	}
	pieces[count++] = (struct region){ mapping->start, mapping->end,
					   mapping_is_anonymous(mapping), mapping->shared };
	if (first < last && regions[last - 1].end > mapping->end) {
		pieces[count] = regions[last - 1];
		pieces[count++].start = mapping->end;
	}
	memmove(regions + first + count, regions + last,
		(space->regions.nr - last) * sizeof(*regions));
	memcpy(regions + first, pieces, count * sizeof(*regions));
	space->regions.nr += count - (last - first);
	return 0;
}

int address_space_copy(struct address_space *to, const struct address_space *from)
{
	int err = 0;

	address_space_clear(to);
	vec_for_each(region, &from->regions)
		err = err ?: vec_push(&to->regions, *region);
	return err;
}

void address_space_clear(struct address_space *space)
{
	vec_fini(&space->regions);
}

const struct region *address_space_find(const struct address_space *space, u64 address)
{
	size_t index = first_after(space, address);

	if (index == space->regions.nr || space->regions.items[index].start > address)
		return NULL;
	return &space->regions.items[index];
}
