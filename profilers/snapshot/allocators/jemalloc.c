// SPDX-License-Identifier: GPL-2.0-only
/* Finds jemalloc's radix tree in the static data of any module, and walks its extents. */
#include "profilers/snapshot/allocators/jemalloc.h"

#define MAX_ARENAS 4096
/* jemalloc keeps its own records in blocks that are aligned to this. */
#define BASE_ALIGNMENT (2 * MIB)
#define MAX_BASE_BLOCK (256 * MIB)

/* A short entry of a leaf has the size class above the record's address, and flags in its low bits.
 */
#define CLASS_SHIFT 48
#define ENTRY_RECORD ((UINT64_C(1) << CLASS_SHIFT) - 64)
#define RECORD_IS_SLAB (1 << 12)

enum {
	STATE_ACTIVE,
	STATE_DIRTY,
	STATE_MUZZY,
	STATE_RETAINED
};

/* A slab's record goes on with a bit for each block, which is set if the block is free. */
struct record {
	u64 bits, address, size, links[5];
};

struct extent {
	u64 start, size, record_address;
	u32 entry_class; /* in a long entry of 5.3, five bits of flags follow it */
	const struct record *record;
};

/* Built where addresses have 57 bits, the tree has a middle level, and entries of two words. */
static const struct shape {
	unsigned int page_shift;
	u64 root_slots, middle_slots, leaf_pages, entry_size;
} shapes[] = {
	{ 12, 1 << 18, 1, 1 << 18, 8 },
	{ 14, 1 << 17, 1, 1 << 17, 8 },
	{ 16, 1 << 16, 1, 1 << 16, 8 },
	{ 12, 1 << 15, 1 << 15, 1 << 15, 16 },
};

struct jemalloc {
	struct walker *walker;
	const struct shape *shape;
	struct jemalloc_build build;
	u64 page_size;
	u64 padding; /* a large block begins at a random place in an extra page, unless this is 0 */
	VEC(struct extent) extents;
	struct address_range last_base;
	u64 end; /* of the last extent */
	u64 nr_odd, first_odd;
	int arenas[MAX_ARENAS]; /* 1 + the index in walk->arenas */
};

static bool read_extent(struct jemalloc *jemalloc, u64 entry_address, struct extent *extent)
{
	struct walker *walker = jemalloc->walker;
	u64 entry = walker_word(walker, entry_address), mask = -jemalloc->page_size;
	const struct record *record =
		(const void *)walker_at(walker, entry & ENTRY_RECORD, sizeof(*record));
	u32 class = jemalloc->shape->entry_size == 8 ? entry >> CLASS_SHIFT :
						       walker_word(walker, entry_address + 8);

	if (record)
		*extent = (struct extent){ record->address & mask, record->size & mask,
					   entry & ENTRY_RECORD, class, record };
	return record && walker_is_unclaimed(walker, extent->start, extent->size);
}

/* The first word of a node that is not 0, or else 0. */
static u64 first_in_node(struct walker *walker, u64 node, u64 size)
{
	if (!node || node % 64 || !walker_is_unclaimed(walker, node, size))
		return 0;
	walker_scan(walker, at, node, node + size, 8)
	{
		if (walker_word(walker, at) || !walker_step(walker))
			return at;
	}
	return 0;
}

/* If @slot belongs to the root of a tree, returns the address of that root. */
static u64 root_of_slot(struct jemalloc *jemalloc, const struct process_module *module, u64 slot)
{
	const struct shape *shape = jemalloc->shape;
	struct walker *walker = jemalloc->walker;
	u64 leaf = walker_word(walker, slot), index = 0, entry, page, root;
	struct extent extent;

	if (shape->middle_slots > 1) {
		u64 at = first_in_node(walker, leaf, 8 * shape->middle_slots);

		index = (at - leaf) / 8 * shape->leaf_pages;
		leaf = walker_word(walker, at);
	}
	entry = first_in_node(walker, leaf, shape->entry_size * shape->leaf_pages);
	if (!entry || !read_extent(jemalloc, entry, &extent))
		return 0;
	index += (entry - leaf) / shape->entry_size;
	page = extent.start >> shape->page_shift;
	root = slot - 8 * (page / shape->leaf_pages / shape->middle_slots);
	return page % (shape->leaf_pages * shape->middle_slots) == index &&
			       module_holds(module, root) &&
			       module_holds(module, root + 8 * shape->root_slots - 1) ?
		       root :
		       0;
}

static u64 find_root(struct jemalloc *jemalloc, const struct process_module *module)
{
	array_for_each(shape, shapes) {
		jemalloc->shape = shape;
		jemalloc->build.page_shift = shape->page_shift;
		jemalloc->page_size = UINT64_C(1) << shape->page_shift;
		vec_for_each(range, &module->data) {
			if (range->end - range->start < 8 * shape->root_slots)
				continue;
			walker_scan(jemalloc->walker, slot, range->start, range->end, 8)
			{
				u64 root = root_of_slot(jemalloc, module, slot);

				if (root)
					return root;
			}
		}
	}
	return 0;
}

static void note_odd(struct jemalloc *jemalloc, u64 address)
{
	if (!jemalloc->nr_odd++)
		jemalloc->first_odd = address;
}

/* Records point to blocks, so they must be no roots. A block of them begins with its size. */
static void own_records(struct jemalloc *jemalloc, u64 address, u64 size)
{
	struct walker *walker = jemalloc->walker;

	if (address >= jemalloc->last_base.start && address < jemalloc->last_base.end)
		return;
	for (u64 at = address & -BASE_ALIGNMENT;
	     address - at < MAX_BASE_BLOCK && walker_step(walker); at -= BASE_ALIGNMENT) {
		u64 base_size = walker_word(walker, at), unused = walker_word(walker, at + 24);

		if (!(base_size % BASE_ALIGNMENT) && base_size > address - at &&
		    unused - at <= base_size && walker_is_unclaimed(walker, at, base_size)) {
			address = at;
			size = base_size;
			break;
		}
	}
	jemalloc->last_base = (struct address_range){ address, address + size };
	walker_add_own(walker, address, address + size);
}

/* A leaf has the first and the last page of each extent, and all pages of a slab. */
static void list_leaf(struct jemalloc *jemalloc, u64 leaf, u64 number)
{
	const struct shape *shape = jemalloc->shape;
	u64 size = shape->entry_size * shape->leaf_pages;
	struct walker *walker = jemalloc->walker;

	own_records(jemalloc, leaf, size);
	if (range_set_overlaps(&walker->image->unread, leaf, leaf + size))
		note_odd(jemalloc, leaf);
	walker_scan(walker, at, leaf, leaf + size, shape->entry_size)
	{
		u64 page = (number * shape->leaf_pages + (at - leaf) / shape->entry_size)
			   << shape->page_shift;
		u64 record = walker_word(walker, at) & ENTRY_RECORD;
		struct extent extent;

		if (!walker_step(walker))
			return;
		if (!record || page < jemalloc->end)
			continue;
		if (!read_extent(jemalloc, at, &extent) || extent.start != page) {
			note_odd(jemalloc, record);
			continue;
		}
		own_records(jemalloc, record, sizeof(struct record));
		walker_check(walker, vec_push(&jemalloc->extents, extent));
		jemalloc->end = page + extent.size;
	}
}

static void list_extents(struct jemalloc *jemalloc, u64 root)
{
	u64 middle_slots = jemalloc->shape->middle_slots;
	struct walker *walker = jemalloc->walker;

	walker_scan(walker, slot, root, root + 8 * jemalloc->shape->root_slots, 8)
	{
		u64 node = middle_slots > 1 ? walker_word(walker, slot) : slot;

		if (!node)
			continue;
		walker_scan(walker, at, node, node + 8 * middle_slots, 8)
		{
			u64 leaf = walker_word(walker, at);

			if (!walker_step(walker))
				return;
			if (leaf)
				list_leaf(jemalloc, leaf,
					  (slot - root) / 8 * middle_slots + (at - node) / 8);
		}
	}
}

static unsigned int state_of(const struct jemalloc *jemalloc, const struct extent *extent)
{
	return jemalloc->build.is_5_3 ? extent->record->bits >> 17 & 7 :
					extent->record->bits >> 16 & 3;
}

/* The size class has 8 bits, and the number of a slab's free blocks follows it. */
static u64 class_bits(const struct jemalloc *jemalloc, const struct extent *extent)
{
	return extent->record->bits >> (jemalloc->build.is_5_3 ? 20 : 18);
}

/* The size of the blocks of an active extent, or 0 if its record makes no sense. */
static u64 block_size(const struct jemalloc *jemalloc, const struct extent *extent)
{
	bool has_flags = jemalloc->build.is_5_3 && jemalloc->shape->entry_size > 8;
	u8 class = class_bits(jemalloc, extent);
	u64 size = jemalloc_class_size(&jemalloc->build, class), page_size = jemalloc->page_size;

	if (state_of(jemalloc, extent) != STATE_ACTIVE ||
	    class != extent->entry_class >> (has_flags ? 5 : 0) || !size)
		return 0;
	/* A slab has the fewest pages that leave no rest. */
	if (extent->record->bits & RECORD_IS_SLAB)
		return size < 4 * page_size && extent->size == size / MIN(size & -size, page_size) *
								       page_size ?
			       size :
			       0;
	/* From 5.3.1 on, a large block is rounded up to pages only. */
	if (extent->size <= page_size || extent->size > size + page_size ||
	    extent->size < size - size / 5)
		return 0;
	return MIN(size,
		   extent->size - MAX(jemalloc->padding, extent->record->address - extent->start));
}

/* Takes the choices under which most records make sense. Returns false if few do. */
static bool choose_build(struct jemalloc *jemalloc)
{
	struct jemalloc_build *build = &jemalloc->build, best = *build;
	size_t most = 0, best_wrong = 0;

	for (unsigned int choice = 0; choice < 4; choice++) {
		size_t right = 0, wrong = 0;

		build->is_5_3 = !(choice & 1);
		build->quantum = choice & 2 ? 8 : 16;
		vec_for_each(extent, &jemalloc->extents) {
			if (state_of(jemalloc, extent) == STATE_ACTIVE)
				++*(block_size(jemalloc, extent) ? &right : &wrong);
		}
		if (right > most) {
			most = right;
			best_wrong = wrong;
			best = *build;
		}
	}
	*build = best;
	vec_for_each(extent, &jemalloc->extents) {
		if (extent->record->address != extent->start)
			jemalloc->padding = jemalloc->page_size;
	}
	return most > 2 * best_wrong;
}

static bool add_slab(struct jemalloc *jemalloc, const struct extent *extent, int arena, u64 size)
{
	struct walker *walker = jemalloc->walker;
	u64 count = extent->size / size, nr_free = 0, free_start = extent->start;
	const u64 *bits = walker_at(walker, extent->record_address + sizeof(struct record),
				    howmany(count, 64) * 8);

	for (u64 i = 0, at = extent->start; bits && i < count && walker_step(walker);
	     i++, at += size) {
		if (bits[i / 64] >> i % 64 & 1) {
			nr_free++;
			continue;
		}
		walker_add_free(walker, arena, free_start, at);
		walker_add_block(walker, arena, at, size);
		free_start = at + size;
	}
	if (bits)
		walker_add_free(walker, arena, free_start, extent->start + extent->size);
	return bits && nr_free == (class_bits(jemalloc, extent) >> 8) % (jemalloc->page_size / 4);
}

static void add_extent(struct jemalloc *jemalloc, const struct extent *extent)
{
	unsigned int number = extent->record->bits % MAX_ARENAS, state = state_of(jemalloc, extent);
	u64 size = block_size(jemalloc, extent), end = extent->start + extent->size;
	struct walker *walker = jemalloc->walker;
	int arena = jemalloc->arenas[number] - 1;

	if (arena < 0)
		arena = walker_add_arena(walker, WALK_JEMALLOC, "arena %u", number);
	if (arena < 0)
		return;
	jemalloc->arenas[number] = arena + 1;
	walker_add_own(walker, extent->start, end);
	if (state == STATE_DIRTY || state == STATE_MUZZY) {
		walker_add_free(walker, arena, extent->start, end);
		walker_arena(walker, arena)->releasable_bytes +=
			walker_resident(walker->image, extent->start, end);
	} else if (size && extent->record->bits & RECORD_IS_SLAB) {
		walker_add_span(walker, arena, extent->start, end);
		if (!add_slab(jemalloc, extent, arena, size))
			note_odd(jemalloc, extent->record_address);
	} else if (size) {
		walker_add_span(walker, arena, extent->record->address,
				extent->record->address + size);
		walker_add_block(walker, arena, extent->record->address, size);
	} else if (state != STATE_RETAINED) {
		note_odd(jemalloc, extent->record_address);
		walker_check(walker, range_set_add(&walker->walk->unwalked, extent->start, end));
	}
}

static bool walk_tree(struct jemalloc *jemalloc, u64 root)
{
	struct walker *walker = jemalloc->walker;

	list_extents(jemalloc, root);
	if (!choose_build(jemalloc))
		return false;
	vec_for_each(extent, &jemalloc->extents)
		add_extent(jemalloc, extent);
	walker_merge(walker);
	jemalloc_drop_caches(walker, &jemalloc->build);
	if (jemalloc->nr_odd)
		walker_problem(walker, jemalloc->first_odd, 0,
			       "%" PRIu64
			       " of jemalloc's records could not be used: the first, at %#" PRIx64
			       ", %s",
			       jemalloc->nr_odd, jemalloc->first_odd,
			       walker_why_unusable(walker, jemalloc->first_odd));
	return true;
}

/* Where jemalloc is a part of the program, its code cannot be told from the program's. */
static void note_busy_threads(struct walker *walker, const struct process_module *module)
{
	vec_for_each(thread, &walker->image->threads) {
		if (!module->is_program && module_holds(module, thread->pc) &&
		    !walker_is_in_syscall(walker, thread))
			walker->walk->is_changing = true;
	}
}

bool jemalloc_walk(struct walker *walker)
{
	bool is_found = false;

	vec_for_each(module, &walker->image->modules) {
		struct jemalloc jemalloc = { walker };
		u64 root = find_root(&jemalloc, module);

		if (root && walk_tree(&jemalloc, root)) {
			is_found = true;
			note_busy_threads(walker, module);
		}
		vec_fini(&jemalloc.extents);
	}
	return is_found;
}
