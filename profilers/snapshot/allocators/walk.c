// SPDX-License-Identifier: GPL-2.0-only
/* Runs the walk of each allocator, and answers questions about the result. */
#include "profilers/snapshot/allocators/walker.h"

#define MIN_STEPS 1000000
/* Memory is pinned if at least this part of it is free. */
#define PINNED_FRACTION 4

static bool is_anonymous(const struct reach_area *area)
{
	return !area->is_shared &&
	       (!*area->path || strcmp(area->path, "[heap]") == 0 ||
		starts_with(area->path, "[anon:") || starts_with(area->path, "/anon_hugepage"));
}

static void remove_dropped_blocks(struct walk *walk)
{
	size_t kept = 0;

	vec_for_each(block, &walk->blocks) {
		if (block->size)
			walk->blocks.items[kept++] = *block;
	}
	walk->blocks.nr = kept;
}

int walk_image(struct walk *walk, const struct process_image *image)
{
	static const struct process_piece no_piece;
	struct walker walker = { walk, image, &no_piece, .steps_left = MIN_STEPS };
	struct glibc_mapped mapped;
	bool has_jemalloc, has_glibc;

	vec_for_each(piece, &image->pieces)
		walker.steps_left += (piece->end - piece->start) / 2;
	vec_for_each(area, &image->memory.areas) {
		if (is_anonymous(area))
			walker_check(&walker,
				     range_set_add(&walker.unclaimed, area->start, area->end));
	}
	has_jemalloc = jemalloc_walk(&walker);
	has_glibc = glibc_walk(&walker, &mapped);
	/* Any data can look like a mapped chunk, so all memory with a sure owner is taken first. */
	pymalloc_walk(&walker);
	managed_heaps_find(&walker, MANAGED_BY_ADDRESS);
	if (has_glibc)
		glibc_walk_mapped(&walker, &mapped);
	pymalloc_walk(&walker);
	managed_heaps_find(&walker, MANAGED_BY_HEADERS);
	walk->unsupported = unsupported_allocator(&walker, has_jemalloc);
	if (!walker.steps_left)
		walker_problem(&walker, 0, 0, "The heap is too damaged to be read to its end");
	remove_dropped_blocks(walk);
	range_set_sort(&walk->unwalked);
	range_set_fini(&walker.unclaimed);
	return walker.err;
}

void walk_fini(struct walk *walk)
{
	vec_for_each(heap, &walk->managed_heaps)
		range_set_fini(&heap->ranges);
	vec_fini(&walk->managed_heaps);
	vec_fini(&walk->blocks);
	vec_fini(&walk->spans);
	vec_fini(&walk->arenas);
	vec_fini(&walk->problems);
	range_set_fini(&walk->own);
	range_set_fini(&walk->unwalked);
}

const struct walk_arena *walk_arena_at(const struct walk *walk, u64 address)
{
	const struct walk_span *spans = walk->spans.items;
	size_t index = bisect(i, walk->spans.nr, spans[i].end <= address);

	return index < walk->spans.nr && spans[index].start <= address ?
		       &walk->arenas.items[spans[index].arena] :
		       NULL;
}

const char *walk_allocator_name(enum walk_allocator allocator)
{
	static const char *const names[] = { "glibc", "jemalloc", "pymalloc" };

	return names[allocator];
}

const char *walk_release_call(enum walk_allocator allocator)
{
	static const char *const calls[] = { "malloc_trim()", "mallctl(\"arena.4096.purge\")",
					     NULL };

	return calls[allocator];
}

struct pin_search {
	const struct walk *walk;
	const struct process_image *image;
	int (*visit)(void *context, u32 block, u64 bytes);
	void *context;
	size_t next; /* the first block that ends after what has been searched */
};

static u64 block_end(const struct reach_block *block)
{
	return block->address + block->size;
}

/* The range can only be returned as a whole. */
static int visit_pins(struct pin_search *search, u64 start, u64 end, u64 header_size)
{
	const struct reach_block *blocks = search->walk->blocks.items;
	size_t first = search->next, last = first;
	u64 used = 0, resident, each;
	int result = 0;

	for (; last < search->walk->blocks.nr && blocks[last].address < end; last++)
		used += MIN(block_end(&blocks[last]), end) - MAX(blocks[last].address, start) +
			header_size;
	if (last == first)
		return 0;
	search->next = last - (block_end(&blocks[last - 1]) > end);
	resident = used < end - start ? walker_resident(search->image, start, end) : 0;
	if (resident <= used || resident - used < resident / PINNED_FRACTION)
		return 0;
	each = (resident - used) / (last - first);
	for (size_t i = first; !result && i < last; i++)
		result = search->visit(search->context, i, each);
	return result;
}

int walk_for_each_pin(const struct walk *walk, const struct process_image *image,
		      int (*visit)(void *context, u32 block, u64 bytes), void *context)
{
	struct pin_search search = { walk, image, visit, context };
	int result = 0;

	vec_for_each(span, &walk->spans) {
		const struct walk_arena *arena = &walk->arenas.items[span->arena];
		bool by_page = arena->allocator == WALK_GLIBC;

		for (u64 at = span->start, end;
		     !result && at < span->end && search.next < walk->blocks.nr; at = end) {
			const struct reach_block *block = &walk->blocks.items[search.next];

			if (block->address >= span->end)
				break;
			/* Only the first and the last page of a block can have free bytes. */
			if (by_page)
				at = MAX(at, (block->address < at ? block_end(block) - 1 :
								    block->address) &
						     -image->page_size);
			end = by_page ? MIN((at | (image->page_size - 1)) + 1, span->end) :
					span->end;
			result = visit_pins(&search, at, end, by_page ? 8 : 0);
		}
	}
	return result;
}
