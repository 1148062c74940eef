// SPDX-License-Identifier: GPL-2.0-only
/*
 * The chunks that glibc has mapped one by one. It keeps no list of them, and the kernel merges
 * neighbouring mappings, so each page that nothing else owns is tested for a header. The first word
 * of such a chunk has its distance from the start of its mapping.
 */
#include "profilers/snapshot/allocators/glibc.h"

/* From 2.43 on, in the first word */
#define HAS_HUGE_PAGES UINT64_C(1)

/* M_MMAP_THRESHOLD, unless the program has lowered it */
#define USUAL_THRESHOLD (128 * KIB)

struct mapped_chunk {
	u64 chunk, usable_size, end, start;
};

typedef VEC(struct mapped_chunk) mapped_chunk_vec;

/* From 2.43 on, the chunk ends 16 bytes before its mapping, and its block uses 8 of those. */
static bool read_chunk(struct walker *walker, u64 start, u64 chunk, struct mapped_chunk *out)
{
	u64 head = walker_word(walker, chunk + 8), size = head & ~CHUNK_FLAGS;
	u64 rest = -(chunk + size) % walker->image->page_size;

	if ((head & CHUNK_FLAGS) != CHUNK_IS_MAPPED || size < MIN_CHUNK || size >> 48 ||
	    (walker_word(walker, chunk) & ~HAS_HUGE_PAGES) != chunk - start ||
	    (rest && rest != CHUNK_HEADER))
		return false;
	*out = (struct mapped_chunk){ chunk, size - CHUNK_HEADER + rest / 2, chunk + size + rest,
				      start };
	return true;
}

/*
 * memalign() writes a second header before the aligned block, and nothing between the two. From
 * then on realloc() changes only the second.
 */
static void find_aligned_chunk(struct walker *walker, u64 start, struct mapped_chunk *found)
{
	u64 page_size = walker->image->page_size;

	for (u64 offset = MIN_CHUNK; offset < page_size; offset *= 2) {
		if (read_chunk(walker, start, start + offset - CHUNK_HEADER, found))
			return;
	}
	walker_scan(walker, page, start, found->end, page_size)
	{
		u64 chunk = page + page_size - CHUNK_HEADER;

		if (!walker_step(walker) || read_chunk(walker, start, chunk, found) ||
		    walker_word(walker, chunk))
			return;
	}
}

/* Finds all that look like chunks of at most @max_size bytes, in order. False ones may overlap. */
static void find_candidates(struct walker *walker, u64 max_size, mapped_chunk_vec *candidates)
{
	u64 covered_end = 0;

	vec_for_each(range, &walker->unclaimed) {
		walker_scan(walker, at, range->start, range->end, walker->image->page_size)
		{
			struct mapped_chunk found;

			if (!read_chunk(walker, at, at, &found))
				continue;
			find_aligned_chunk(walker, at, &found);
			if (found.end > range->end || found.end - at > max_size)
				continue;
			walker_check(walker, vec_push(candidates, found));
			/* choose_chunks() always takes such a chunk, so its pages need no test. */
			if (at >= covered_end && found.end - at >= USUAL_THRESHOLD)
				at = found.end - 1;
			covered_end = MAX(covered_end, found.end);
		}
	}
}

/* Replaces @chunks with the candidates of at least @min_size bytes that do not overlap. */
static void choose_chunks(struct walker *walker, const mapped_chunk_vec *candidates, u64 min_size,
			  mapped_chunk_vec *chunks)
{
	u64 end = 0;

	chunks->nr = 0;
	vec_for_each(chunk, candidates) {
		if (chunk->start < end || chunk->end - chunk->start < min_size)
			continue;
		walker_check(walker, vec_push(chunks, *chunk));
		end = chunk->end;
	}
}

static u64 sum_mappings(const mapped_chunk_vec *chunks)
{
	u64 bytes = 0;

	vec_for_each(chunk, chunks)
		bytes += chunk->end - chunk->start;
	return bytes;
}

static void add_chunks(struct walker *walker, const mapped_chunk_vec *chunks)
{
	int arena = chunks->nr ? walker_add_arena(walker, WALK_GLIBC, "mapped chunks") : -1;

	if (arena < 0)
		return;
	vec_for_each(found, chunks) {
		walker_add_block(walker, arena, found->chunk + CHUNK_HEADER, found->usable_size);
		walker_add_span(walker, arena, found->chunk + CHUNK_HEADER, found->end);
		walker_add_own(walker, found->start, found->end);
	}
	walker_merge(walker);
}

/* Drops the chunk that has just @excess bytes, unless there is none or more than one. */
static bool drop_excess(mapped_chunk_vec *chunks, u64 excess)
{
	struct mapped_chunk *found = NULL;

	vec_for_each(chunk, chunks) {
		if (chunk->end - chunk->start != excess)
			continue;
		if (found)
			return false;
		found = chunk;
	}
	if (found)
		memmove(found, found + 1, (chunks->items + --chunks->nr - found) * sizeof(*found));
	return found;
}

/* Whether @chunks agree with what glibc has counted. One false chunk may be dropped for that. */
static bool reconcile(mapped_chunk_vec *chunks, const struct glibc_mapped *expected)
{
	u64 bytes = sum_mappings(chunks);

	if (expected->has_bytes)
		return bytes == expected->bytes || drop_excess(chunks, bytes - expected->bytes);
	return expected->has_count && chunks->nr == expected->count;
}

static void report_mismatch(struct walker *walker, const mapped_chunk_vec *chunks,
			    const struct glibc_mapped *expected)
{
	u64 bytes = sum_mappings(chunks);

	if (expected->has_bytes)
		walker_problem(walker, 0, MAX(bytes, expected->bytes) - MIN(bytes, expected->bytes),
			       "glibc has counted %" PRIu64
			       " bytes of mapped chunks, but the walk found %" PRIu64,
			       expected->bytes, bytes);
	else if (expected->has_count)
		walker_problem(walker, 0, 0,
			       "glibc has counted %" PRIu64
			       " mapped chunks, but the walk found %zu",
			       expected->count, chunks->nr);
}

void glibc_walk_mapped(struct walker *walker, const struct glibc_mapped *expected)
{
	mapped_chunk_vec candidates = {}, chunks = {};

	/* Where glibc has counted none, a header can only be the program's own data. */
	if (expected->has_bytes ? !expected->bytes : expected->has_count && !expected->count)
		return;
	find_candidates(walker, expected->has_bytes ? expected->bytes : UINT64_MAX, &candidates);
	/*
	 * Two numbers in a program's own mapping can pass for a header, mostly of a small chunk. So
	 * small chunks are taken only if the large ones do not explain glibc's count.
	 */
	choose_chunks(walker, &candidates, USUAL_THRESHOLD, &chunks);
	if (!reconcile(&chunks, expected)) {
		choose_chunks(walker, &candidates, 0, &chunks);
		if (!reconcile(&chunks, expected))
			report_mismatch(walker, &chunks, expected);
	}
	add_chunks(walker, &chunks);
	vec_fini(&chunks);
	vec_fini(&candidates);
}
