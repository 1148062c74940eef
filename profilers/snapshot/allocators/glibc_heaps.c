// SPDX-License-Identifier: GPL-2.0-only
/* Walks the chunks of glibc's arenas, and works out what malloc_trim() would return. */
#include <stddef.h>

#include "core/lib/proc/glibc_arena.h"
#include "profilers/snapshot/allocators/glibc.h"

#define ARENA_IS_NOT_CONTIGUOUS (UINT64_C(2) << 32) /* in its first word */
/* The chunks that end a heap, so that nothing is merged with what follows, have this size or 0. */
#define FENCE_SIZE 16
/* malloc_trim() keeps the page with the header and the four links of a free chunk. */
#define FREE_CHUNK_HEADER 48
/* So many chunks in a row do not make sense by chance. */
#define CERTAIN_CHUNKS 16
#define MAX_HEAP_ALIGNMENT (UINT64_C(64) << 30)

struct heap {
	struct glibc_arena *arena;
	u64 start, first_chunk, end, writable_end;
};

typedef VEC(struct heap) heap_vec;

static bool is_valid_head(const struct heap *heap, u64 chunk, u64 head)
{
	u64 size = head & ~CHUNK_FLAGS;
	u64 wrong = 8 | CHUNK_IS_MAPPED | (heap->arena->is_main ? CHUNK_NOT_MAIN : 0);

	/* The block reaches into the header of the next chunk, so that must be in the heap too. */
	return !(head & wrong) && size >= MIN_CHUNK && size < heap->end - chunk &&
	       heap->end - chunk - size >= CHUNK_HEADER;
}

/* The end of the fence that begins at @chunk, or 0 if none does. */
static u64 fence_end(struct walker *walker, const struct heap *heap, u64 chunk)
{
	u64 end = chunk;

	if (!heap->arena->is_main) {
		/* What was too small to be freed is a part of the fence. */
		end += walker_word(walker, chunk + 8) & ~(u64)CHUNK_PREVIOUS_IN_USE;
		return end - chunk <= MIN_CHUNK && end + FENCE_SIZE == heap->end &&
				       walker_word(walker, end + 8) == CHUNK_PREVIOUS_IN_USE ?
			       heap->end :
			       0;
	}
	while (end - chunk < 3 * FENCE_SIZE && heap->end - end >= FENCE_SIZE &&
	       chunk_size_at(walker, end) == FENCE_SIZE)
		end += FENCE_SIZE;
	return end - chunk >= 2 * FENCE_SIZE ? end : 0;
}

static bool begins_chunks(struct walker *walker, const struct heap *heap, u64 chunk)
{
	for (unsigned int i = 0; i < CERTAIN_CHUNKS; i++) {
		u64 head = walker_word(walker, chunk + 8), size = head & ~CHUNK_FLAGS;

		if (chunk == heap->arena->state->top || (i && fence_end(walker, heap, chunk)))
			return true;
		if (!walker_step(walker) || !is_valid_head(heap, chunk, head))
			return false;
		chunk += size;
		if (!(walker_word(walker, chunk + 8) & CHUNK_PREVIOUS_IN_USE) &&
		    walker_word(walker, chunk) != size)
			return false;
	}
	return true;
}

/* The first place from @start on at which a walk can go on, or the end of the heap. */
static u64 find_chunks(struct walker *walker, const struct heap *heap, u64 start)
{
	walker_scan(walker, chunk, start, heap->end, 16)
	{
		if (begins_chunks(walker, heap, chunk))
			return chunk;
	}
	return heap->end;
}

/* malloc_trim() merges the chunks of fast bins with their neighbours, and drops the whole pages. */
static void add_free_run(struct walker *walker, const struct heap *heap, u64 start, u64 end)
{
	u64 page_size = walker->image->page_size;

	walker_add_free(walker, heap->arena->index, start, end);
	if (end - start > page_size)
		walker_arena(walker, heap->arena->index)->releasable_bytes += walker_resident(
			walker->image, roundup(start + FREE_CHUNK_HEADER, page_size),
			end & -page_size);
}

/*
 * The top chunk, with the free chunks from @start on. malloc_trim() shrinks only that of the main
 * arena, and only if it ends at the program break. Returns its end.
 */
static u64 add_top(struct walker *walker, const struct heap *heap, u64 start, bool ends_heap)
{
	const struct process_image *image = walker->image;
	struct glibc_arena *arena = heap->arena;
	u64 top = arena->state->top, size = chunk_size_at(walker, top), end = top + size;
	const struct reach_area *area;

	arena->has_top = true;
	if (size < MIN_CHUNK || size > heap->end - top || (ends_heap && end != heap->end)) {
		/* An OOM victim often stops at the page fault for the header of the new top chunk.
		 */
		if (!arena->is_changing || !ends_heap)
			walker_problem(walker, top, 0,
				       "The size of the top chunk at %#" PRIx64
				       " in glibc's %s %s, so the free bytes may be wrong",
				       top, walker_arena(walker, arena->index)->name,
				       walker_why_unusable(walker, top + 8));
		end = ends_heap ? heap->end : top + CHUNK_HEADER;
	}
	walker_add_free(walker, arena->index, start, end);
	area = reach_area_at(&image->memory, end - 1);
	if (arena->is_main && end - start > MIN_CHUNK && area && area->end == end &&
	    (strcmp(area->path, "[heap]") == 0 || (image->is_core && ends_heap)))
		walker_arena(walker, arena->index)->releasable_bytes += walker_resident(
			image, end - ((end - start - MIN_CHUNK - 1) & -image->page_size), end);
	return end;
}

static void add_live_chunk(struct glibc *glibc, const struct heap *heap, u64 chunk, u64 size)
{
	struct walker *walker = glibc->walker;

	walker_add_block(walker, heap->arena->index, chunk + CHUNK_HEADER, size - CHUNK_OVERHEAD);
	if (size > 512 && glibc_is_cache_size(size)) {
		bool is_first = chunk == heap->first_chunk &&
				(heap->arena->is_main ? heap->start == glibc->first_break :
							heap->arena->address - heap->start < MIB);

		walker_check(walker,
			     vec_push(&glibc->candidates,
				      (struct glibc_candidate){ chunk + CHUNK_HEADER, is_first }));
	}
}

/*
 * Walks to the top chunk, a fence or a header that makes no sense, and returns its address.
 * *@free_start is where the free chunks before it begin.
 */
static u64 walk_chunks(struct glibc *glibc, const struct heap *heap, u64 chunk, u64 *free_start)
{
	struct walker *walker = glibc->walker;
	struct glibc_arena *arena = heap->arena;
	u64 top = arena->state->top, head = walker_word(walker, chunk + 8);

	*free_start = chunk;
	while (chunk != top && is_valid_head(heap, chunk, head) && !walker->err) {
		u64 size = head & ~CHUNK_FLAGS, next = chunk + size;
		const u64 *links = walker_at(walker, chunk + CHUNK_HEADER, 16);
		bool is_free = links && glibc_is_listed(glibc, chunk + CHUNK_HEADER);

		if ((chunk < top && next > top) ||
		    (heap->end - next == FENCE_SIZE && fence_end(walker, heap, chunk)))
			break;
		head = walker_word(walker, next + 8);
		if (!(head & CHUNK_PREVIOUS_IN_USE) && walker_word(walker, next) == size && links) {
			is_free = true;
			arena->forward_sum += links[0];
			arena->back_sum += links[1];
			arena->address_sum += chunk;
		} else if (!(head & CHUNK_PREVIOUS_IN_USE)) {
			/* The two headers contradict each other. */
			head = 0;
		}
		if (!is_free) {
			if (*free_start != chunk)
				add_free_run(walker, heap, *free_start, chunk);
			add_live_chunk(glibc, heap, chunk, size);
			*free_start = next;
		}
		chunk = next;
	}
	return chunk;
}

static u64 skip_damage(struct walker *walker, const struct heap *heap, u64 chunk)
{
	u64 next = find_chunks(walker, heap, chunk + MIN_CHUNK);

	heap->arena->is_damaged = true;
	walker_problem(walker, chunk, next - chunk,
		       "The walk of glibc's %s stopped at %#" PRIx64
		       ", where the header of a chunk %s, and left out %" PRIu64 " bytes",
		       walker_arena(walker, heap->arena->index)->name, chunk,
		       walker_why_unusable(walker, chunk + 8), next - chunk);
	walker_check(walker, range_set_add(&walker->walk->unwalked, chunk + 8, next));
	return next;
}

/*
 * If @is_exact, the chunks reach to the end of the heap, although the program may have taken memory
 * between them with sbrk(). Otherwise they end at the first fence or top chunk. Returns their end.
 */
static u64 walk_heap(struct glibc *glibc, const struct heap *heap, bool is_exact)
{
	struct walker *walker = glibc->walker;
	struct glibc_arena *arena = heap->arena;
	u64 start = heap->start, at = heap->first_chunk, free_start;

	while (at < heap->end && !walker->err) {
		u64 chunk = walk_chunks(glibc, heap, at, &free_start);

		if (chunk == arena->state->top) {
			at = add_top(walker, heap, free_start, is_exact);
			break;
		}
		add_free_run(walker, heap, free_start, chunk);
		at = fence_end(walker, heap, chunk);
		if (!at) {
			at = skip_damage(walker, heap, chunk);
			continue;
		}
		if (!is_exact || at == heap->end)
			break;
		walker_add_span(walker, arena->index, start, at);
		start = at = find_chunks(walker, heap, at);
	}
	at = MIN(at, heap->end);
	walker_add_span(walker, arena->index, start, at);
	walker_add_own(walker, at, heap->writable_end);
	arena->walked_bytes += at - heap->start;
	return at;
}

/* When brk() fails, the main arena goes on in mappings, of which it keeps no list. */
static void walk_scattered_heaps(struct glibc *glibc)
{
	struct walker *walker = glibc->walker;
	struct glibc_arena *arena = glibc->arenas.items;

	vec_for_each(range, &walker->unclaimed) {
		walker_scan(walker, at, range->start, range->end, walker->image->page_size)
		{
			struct heap heap = { arena, at, at, range->end };

			if (arena->walked_bytes < arena->state->system_bytes &&
			    !walker_word(walker, at) &&
			    walker_word(walker, at + 8) & CHUNK_PREVIOUS_IN_USE &&
			    begins_chunks(walker, &heap, at)) {
				u64 end = walk_heap(glibc, &heap, false);

				at = MAX(at, end - 1);
			}
		}
	}
	walker_merge(walker);
}

static void walk_main_arena(struct glibc *glibc)
{
	struct walker *walker = glibc->walker;
	struct glibc_arena *arena = glibc->arenas.items;
	u64 start = glibc->first_break, size = arena->state->system_bytes;
	struct heap heap = { arena, start, roundup(start, 16),
			     walker_unclaimed_end(walker, start) };
	bool is_exact = !(walker_word(walker, arena->address) & ARENA_IS_NOT_CONTIGUOUS) &&
			walker_is_unclaimed(walker, start, size);

	if (is_exact)
		heap.end = start + size;
	if (heap.first_chunk < heap.end)
		walk_heap(glibc, &heap, is_exact);
	walker_merge(walker);
	if (!is_exact)
		walk_scattered_heaps(glibc);
}

static const struct arena_header *heap_header_at(struct walker *walker,
						 const struct glibc_arena *arena, u64 address)
{
	const struct arena_header *header =
		(const void *)walker_at(walker, address, sizeof(*header));

	return header && !(address % MIB) && header->arena == arena->address &&
			       header->size >= 4 * KIB && !(header->size % 16) &&
			       header->size <= header->writable_size &&
			       walker_is_unclaimed(walker, address, header->writable_size) ?
		       header :
		       NULL;
}

/* The top chunk is in the newest heap. With huge pages, heaps are aligned to four of those. */
static u64 newest_heap(struct walker *walker, const struct glibc_arena *arena)
{
	u64 top = arena->state->top;

	for (u64 alignment = MAX_HEAP_ALIGNMENT; alignment >= MIB; alignment /= 2) {
		const struct arena_header *header = heap_header_at(walker, arena, top & -alignment);

		if (header && top % alignment < header->size)
			return top & -alignment;
	}
	return top & -USUAL_HEAP_ALIGNMENT;
}

static void list_heaps(struct glibc *glibc, struct glibc_arena *arena, heap_vec *heaps)
{
	struct walker *walker = glibc->walker;
	u64 header_size = arena->address % MIB, lap_start = 0;

	for (u64 at = newest_heap(walker, arena), count = 0; at && walker_step(walker); count++) {
		const struct arena_header *header = heap_header_at(walker, arena, at);
		u64 first = at + header_size;

		if (!header || at == lap_start || heaps->nr > walker->image->pieces.nr + MIB)
			return;
		if (first == arena->address)
			first += glibc->state_offset + sizeof(struct glibc_state);
		walker_check(walker, vec_push(heaps, (struct heap){ arena, at, roundup(first, 16),
								    at + header->size,
								    at + header->writable_size }));
		lap_start = powerof2(count) ? at : lap_start;
		at = header->previous_piece;
	}
}

static int by_start(const void *a, const void *b)
{
	return COMPARE(((const struct heap *)a)->start, ((const struct heap *)b)->start);
}

static void walk_other_arenas(struct glibc *glibc)
{
	heap_vec heaps = {};
	u64 end = 0;

	vec_for_each(arena, &glibc->arenas) {
		if (!arena->is_main)
			list_heaps(glibc, arena, &heaps);
	}
	vec_sort(&heaps, by_start);
	vec_for_each(heap, &heaps) {
		if (heap->start < end || heap->first_chunk >= heap->end)
			continue;
		walk_heap(glibc, heap, true);
		end = heap->writable_end;
	}
	vec_fini(&heaps);
	walker_merge(glibc->walker);
}

/* Compares what the walk has seen with the arena's own records. */
static void check_arena(struct glibc *glibc, struct glibc_arena *arena)
{
	const struct glibc_state *state = arena->state;
	struct walker *walker = glibc->walker;
	const char *name = walker_arena(walker, arena->index)->name;
	u64 bin = arena->address + glibc->state_offset + offsetof(struct glibc_state, bins);

	array_for_each(links, state->bins) {
		arena->forward_sum += links->forward;
		arena->back_sum += links->back;
		arena->address_sum += bin - CHUNK_HEADER;
		bin += sizeof(*links);
	}
	if (arena->walked_bytes != state->system_bytes)
		walker_problem(walker, arena->address,
			       MAX(arena->walked_bytes, state->system_bytes) -
				       MIN(arena->walked_bytes, state->system_bytes),
			       "glibc's %s at %#" PRIx64 " has counted %" PRIu64
			       " bytes of heap, but the walk found %" PRIu64,
			       name, arena->address, state->system_bytes, arena->walked_bytes);
	else if (!arena->is_damaged && !arena->is_changing && state->system_bytes &&
		 (!arena->has_top || arena->forward_sum != arena->address_sum ||
		  arena->back_sum != arena->address_sum))
		walker_problem(walker, arena->address, 0,
			       "The lists of free chunks in glibc's %s at %#" PRIx64
			       " do not match its heap: they are damaged or were being changed",
			       name, arena->address);
}

void glibc_walk_heaps(struct glibc *glibc)
{
	walk_main_arena(glibc);
	walk_other_arenas(glibc);
	vec_for_each(arena, &glibc->arenas)
		check_arena(glibc, arena);
}
