// SPDX-License-Identifier: GPL-2.0-only
#include <sys/mman.h>

#include "core/lib/base/bisect.h"
#include "core/lib/symbols/address_space.h"
#include "core/lib/symbols/remapped.h"

enum {
	MAX_PAST_REGIONS = 1024,
	MAX_RECENT_REGIONS = 16,
};

bool mapping_is_anonymous(const struct mp_mapping *mapping)
{
	/* The kernel backs shared and huge anonymous memory with files of its own. */
	return mapping->path[0] != '/' || starts_with(mapping->path, "//anon") ||
	       starts_with(mapping->path, "/dev/zero") || starts_with(mapping->path, "/SYSV") ||
	       starts_with(mapping->path, "/anon_hugepage");
}

bool mapping_is_jit_memory(const struct mp_mapping *mapping)
{
	/* Some JITs write their code through a second mapping of a file in memory. */
	if (starts_with(mapping->path, "/memfd:"))
		return !mapping->build_id_size;
	return mapping_is_anonymous(mapping) && !starts_with(mapping->path, "[v");
}

/* The index of the first region that ends after @address. */
static size_t first_after(const struct address_space *space, u64 address)
{
	return bisect(i, space->regions.nr, space->regions.items[i].end <= address);
}

static void remember(struct address_space *space, const struct mp_region *region, u64 time_ns)
{
	if (!region->module)
		return;
	if (space->past.nr == MAX_PAST_REGIONS && !space->keeps_history) {
		space->past.nr /= 2;
		memcpy(space->past.items, space->past.items + space->past.nr,
		       space->past.nr * sizeof(*space->past.items));
	}
	(void)vec_push(&space->past, (struct past_region){ *region, time_ns });
}

int address_space_map(struct address_space *space, const struct mp_region *region, u64 time_ns)
{
	size_t first = first_after(space, region->start), last = first, count = 0;
	struct mp_region *regions, pieces[3];

	if (region->end <= region->start)
		return 0;
	if (vec_reserve(&space->regions, space->regions.nr + 2))
		return -ENOMEM;
	regions = space->regions.items;
	while (last < space->regions.nr && regions[last].start < region->end)
		remember(space, &regions[last++], time_ns);
	/* A past region with no module says that the rest of the range was empty until now. */
	if (space->keeps_history &&
	    vec_push(&space->past, (struct past_region){ { region->start, region->end }, time_ns }))
		return -ENOMEM;

	/* Overlapped regions are replaced, except for their parts outside the new region. */
	if (first < last && regions[first].start < region->start) {
		pieces[count] = regions[first];
		pieces[count++].end = region->start;
	}
	pieces[count++] = *region;
	if (first < last && regions[last - 1].end > region->end) {
		pieces[count] = regions[last - 1];
		pieces[count].offset += region->end - pieces[count].start;
		pieces[count++].start = region->end;
	}
	memmove(regions + first + count, regions + last,
		(space->regions.nr - last) * sizeof(*regions));
	memcpy(regions + first, pieces, count * sizeof(*regions));
	space->regions.nr += count - (last - first);
	return 0;
}

static struct mp_module *module_of(struct address_space *space, struct modules *modules,
				   const struct new_mapping *added)
{
	if (!mapping_is_jit_memory(added->mapping))
		return modules_for_mapping(modules, added->mapping, added->origin);
	if (!space->jit)
		space->jit = modules_new_jit(modules, added->pid, added->origin);
	return space->jit;
}

/* Narrows @part to what lies within @range, and returns whether that is any code of a file. */
static bool clip_file_code(struct mp_region *part, const struct mp_region *range)
{
	u64 start = MAX(part->start, range->start);

	part->offset += start - part->start;
	part->start = start;
	part->end = MIN(part->end, range->end);
	return part->start < part->end && part->module && part->module->kind == MODULE_FILE;
}

/*
 * Anonymous code in place of the program's is a copy of it. A library may have been unloaded to
 * make room for a JIT, which no record tells, so there the bytes are compared.
 */
static bool find_copied_code(const struct address_space *space, const struct mp_region *added,
			     int tid, struct mp_region *copied)
{
	*copied = space->program;
	if (clip_file_code(copied, added))
		return true;
	for (size_t i = 1; tid && i <= MIN(space->past.nr, MAX_RECENT_REGIONS); i++) {
		struct image *image;

		*copied = space->past.items[space->past.nr - i].region;
		image = clip_file_code(copied, added) ? module_image(copied->module) : NULL;
		if (image && remapped_code_matches(tid, copied->start, image_elf(image),
						   copied->offset, copied->end - copied->start))
			return true;
	}
	return false;
}

static int map_jit_memory(struct address_space *space, const struct mp_region *region,
			  const struct new_mapping *added)
{
	int err = address_space_map(space, region, added->time_ns);
	struct mp_region copied;

	if (err || !find_copied_code(space, region, added->origin->tid, &copied))
		return err;
	copied.anonymous = region->anonymous;
	return address_space_map(space, &copied, added->time_ns);
}

int address_space_add(struct address_space *space, struct modules *modules,
		      const struct new_mapping *added)
{
	const struct mp_mapping *mapping = added->mapping;
	struct mp_region region = { .start = mapping->start,
				    .end = mapping->end,
				    .offset = mapping->offset,
				    .device = (u64)mapping->major << 32 | mapping->minor,
				    .inode = mapping->inode,
				    .anonymous = mapping_is_anonymous(mapping),
				    .shared = mapping->shared };

	if (modules && added->keeps_path)
		region.path = intern_string(&modules->names, mapping->path);
	if (modules && (mapping->prot & PROT_EXEC)) {
		region.module = module_of(space, modules, added);
		if (!region.module)
			return -ENOMEM;
		if (region.module->kind == MODULE_JIT) {
			region.offset = region.start;
			return map_jit_memory(space, &region, added);
		}
		if (!space->program.module)
			space->program = region;
	}
	return address_space_map(space, &region, added->time_ns);
}

int address_space_copy(struct address_space *to, const struct address_space *from)
{
	int err = 0;

	address_space_clear(to);
	to->program = from->program;
	vec_for_each(region, &from->regions)
		err = err ?: vec_push(&to->regions, *region);
	return err;
}

void address_space_unmap_all(struct address_space *space, u64 time_ns)
{
	vec_for_each(region, &space->regions)
		remember(space, region, time_ns);
	vec_fini(&space->regions);
	space->program = (struct mp_region){};
	space->jit = NULL;
}

void address_space_clear(struct address_space *space)
{
	vec_fini(&space->regions);
	vec_fini(&space->past);
	space->program = (struct mp_region){};
	space->jit = NULL;
}

const struct mp_region *address_space_find(const struct address_space *space, u64 address)
{
	size_t index = first_after(space, address);

	if (index == space->regions.nr || space->regions.items[index].start > address)
		return NULL;
	return &space->regions.items[index];
}

const struct mp_region *address_space_find_at(const struct address_space *space, u64 address,
					      u64 time_ns)
{
	const struct mp_region *found = NULL;

	for (size_t i = space->past.nr; i && space->past.items[i - 1].until_ns > time_ns; i--) {
		const struct mp_region *region = &space->past.items[i - 1].region;

		if (region->start <= address && address < region->end)
			found = region;
	}
	return found ?: address_space_find(space, address);
}

const struct mp_region *address_space_find_span(const struct address_space *space, u64 address,
						u64 time_ns, struct time_span *span)
{
	const struct mp_region *found = address_space_find(space, address);

	for (size_t i = space->past.nr; i--;) {
		const struct past_region *past = &space->past.items[i];

		if (address < past->region.start || address >= past->region.end)
			continue;
		if (past->until_ns <= time_ns) {
			span->from_ns = MAX(span->from_ns, past->until_ns);
			break;
		}
		span->until_ns = MIN(span->until_ns, past->until_ns);
		found = &past->region;
	}
	return found && found->module ? found : NULL;
}
