// SPDX-License-Identifier: GPL-2.0-only
/* The singly linked lists of glibc's free chunks: fast bins, and the bins of threads' caches. */
#include "profilers/snapshot/allocators/glibc.h"

#define FAST_BINS_OFFSET 16
#define NR_FAST_BINS 10
#define NR_SMALL_BINS 64
/* 2.42 adds bins for ranges of sizes to a cache, and counts a bin's room in place of its chunks. */
#define NR_BINS_WITH_LARGE 76
#define PROBED_LINKS 256
/* A new block keeps its link until the program writes to it, so a few of those mean nothing. */
#define MAX_STALE_LINKS 8

struct list {
	u64 head;
	u64 size;   /* of its chunks, or 0 if they differ */
	u64 offset; /* from where a link points to the block, which begins with the next link */
	bool is_mangled;
};

static u64 bin_size(size_t bin)
{
	return bin < NR_SMALL_BINS ? MIN_CHUNK + 16 * bin : 0;
}

static bool is_member(struct walker *walker, const struct list *list, u64 link)
{
	u64 block = link + list->offset, size = chunk_size_at(walker, block - CHUNK_HEADER);

	return !(link % 16) &&
	       (list->size ? size == list->size : size > bin_size(NR_SMALL_BINS - 1)) &&
	       walker_at(walker, block, 8);
}

static u64 next_link(struct walker *walker, const struct list *list, u64 link)
{
	u64 block = link + list->offset;

	return walker_word(walker, block) ^ (list->is_mangled ? block >> 12 : 0);
}

/* How many links make sense. A list that ends well counts as PROBED_LINKS. */
static unsigned int probe(struct walker *walker, const struct list *list)
{
	unsigned int count = 0;

	for (u64 link = list->head; link; link = next_link(walker, list, link)) {
		if (!walker_step(walker) || !is_member(walker, list, link) ||
		    ++count == PROBED_LINKS)
			return count;
	}
	return PROBED_LINKS;
}

/* Links are mangled from 2.32 on. Even the last one is, so a list makes sense in only one way. */
static bool choose_mangling(struct walker *walker, struct list *list)
{
	unsigned int mangled, plain;

	list->is_mangled = true;
	mangled = probe(walker, list);
	if (mangled == PROBED_LINKS)
		return true;
	list->is_mangled = false;
	plain = probe(walker, list);
	list->is_mangled = mangled >= plain;
	return plain == PROBED_LINKS;
}

/* Returns false if the chunk is on a list already, as after a double free(). */
static bool mark(struct glibc *glibc, u64 block)
{
	struct walker *walker = glibc->walker;
	const struct process_piece *piece;
	u8 **bits;
	u64 bit;

	if (!walker_at(walker, block, 8) || glibc_is_listed(glibc, block))
		return false;
	piece = walker->piece;
	bits = &glibc->listed[piece - walker->image->pieces.items];
	*bits = *bits ?: calloc((piece->end - piece->start) / MIN_CHUNK / 8 + 1, 1);
	if (!*bits) {
		walker_check(walker, -ENOMEM);
		return false;
	}
	bit = (block - piece->start) / MIN_CHUNK;
	(*bits)[bit / 8] |= 1 << bit % 8;
	return true;
}

/* Returns the length of the list, or -1 after a problem. */
static s64 follow(struct glibc *glibc, struct list *list, u64 place)
{
	struct walker *walker = glibc->walker;
	bool is_cache = !list->offset;
	s64 length = 0;

	choose_mangling(walker, list);
	for (u64 link = list->head; link; link = next_link(walker, list, link), length++) {
		struct reach_block *block = is_cache ? walker_find_block(walker, link) : NULL;

		if (!is_member(walker, list, link) || !mark(glibc, link + list->offset)) {
			walker_problem(
				walker, place, 0,
				"A list of glibc's free chunks stops at %#" PRIx64
				", since the next chunk %s, so the rest of the list counts as live",
				place, walker_why_unusable(walker, link));
			return -1;
		}
		if (block)
			walker_drop_block(walker, block, true, CHUNK_OVERHEAD);
		place = link + list->offset;
	}
	return length;
}

void glibc_mark_fast_bins(struct glibc *glibc, const struct glibc_arena *arena)
{
	for (size_t bin = 0; bin < NR_FAST_BINS; bin++) {
		u64 place = arena->address + FAST_BINS_OFFSET + 8 * bin;
		struct list list = { walker_word(glibc->walker, place), bin_size(bin),
				     CHUNK_HEADER };

		follow(glibc, &list, place);
	}
}

static bool has_fast_link(struct walker *walker, const struct reach_block *block, bool is_mangled)
{
	struct list list = { .size = block->size + CHUNK_OVERHEAD,
			     .offset = CHUNK_HEADER,
			     .is_mangled = is_mangled };

	return is_member(walker, &list, next_link(walker, &list, block->address - CHUNK_HEADER));
}

/* malloc_consolidate() empties a whole bin at once, and then only it knows where the list is. */
void glibc_check_merging(struct glibc *glibc, const struct glibc_arena *arena)
{
	struct walker *walker = glibc->walker;
	const struct reach_block *blocks = walker->walk->blocks.items;
	size_t nr_blocks = walker->walk->blocks.nr;
	u64 count = 0, bytes = 0;

	vec_for_each(span, &walker->walk->spans) {
		if (span->arena != (u32)arena->index)
			continue;
		for (size_t at = bisect(i, nr_blocks, blocks[i].address < span->start);
		     at < nr_blocks && blocks[at].address < span->end; at++) {
			if (!blocks[at].size || blocks[at].size > bin_size(NR_FAST_BINS - 1) ||
			    (!has_fast_link(walker, &blocks[at], true) &&
			     !has_fast_link(walker, &blocks[at], false)))
				continue;
			count++;
			bytes += blocks[at].size;
		}
	}
	if (count > MAX_STALE_LINKS)
		walker_problem(
			walker, arena->address, bytes,
			"A thread was merging the free chunks of glibc's %s, so up to %" PRIu64
			" of those chunks count as live, and may seem leaked",
			walker_arena(walker, arena->index)->name, count);
}

/* A cache has a 16-bit count for each bin, and then a pointer for each. */
static size_t nr_cache_bins(u64 chunk_size)
{
	static const size_t counts[] = { NR_SMALL_BINS, NR_BINS_WITH_LARGE };

	array_for_each(count, counts) {
		u64 size = roundup(*count * (sizeof(u16) + sizeof(u64)) + CHUNK_OVERHEAD, 16);

		/* A chunk is not split if the rest would be too small. */
		if (chunk_size - size < MIN_CHUNK)
			return *count;
	}
	return 0;
}

bool glibc_is_cache_size(u64 chunk_size)
{
	return nr_cache_bins(chunk_size);
}

struct cache {
	size_t nr_bins;
	const u16 *counts;
	const u64 *heads;
};

static s64 cached_count(const struct glibc *glibc, const struct cache *cache, size_t bin)
{
	return cache->nr_bins == NR_SMALL_BINS ? cache->counts[bin] :
						 (s64)glibc->cache_limit - cache->counts[bin];
}

/*
 * A cache is known by its contents, so that those of the threads that fork() left behind are found
 * too. Its thread may have stopped between changing a bin's list and changing its count.
 */
static bool is_cache(struct glibc *glibc, const struct glibc_candidate *candidate,
		     const struct cache *cache)
{
	bool is_certain =
		candidate->is_first || (cache->nr_bins != NR_SMALL_BINS && glibc->cache_limit);
	struct walker *walker = glibc->walker;
	unsigned int nr_odd = 0;

	for (size_t bin = 0; bin < cache->nr_bins; bin++) {
		struct list list = { cache->heads[bin], bin_size(bin) };
		s64 count = cached_count(glibc, cache, bin);

		nr_odd += !count != !list.head;
		if (nr_odd > 1 || (!list.head && count > 1) ||
		    (list.head && !is_member(walker, &list, list.head)))
			return false;
		/* Where links are not mangled, each chunk also points to its cache. */
		if (list.head && !is_certain && choose_mangling(walker, &list))
			is_certain = list.is_mangled ||
				     walker_word(walker, list.head + 8) == candidate->address;
	}
	return is_certain;
}

void glibc_drop_caches(struct glibc *glibc)
{
	struct walker *walker = glibc->walker;

	vec_for_each(candidate, &glibc->candidates) {
		u64 size = chunk_size_at(walker, candidate->address - CHUNK_HEADER);
		const u64 *words = walker_at(walker, candidate->address, size - CHUNK_OVERHEAD);
		struct cache cache = { nr_cache_bins(size), (const u16 *)words };
		struct reach_block *block;

		if (!words)
			continue;
		cache.heads = words + cache.nr_bins * sizeof(u16) / sizeof(u64);
		if (!is_cache(glibc, candidate, &cache))
			continue;
		block = walker_find_block(walker, candidate->address);
		if (!block)
			continue;
		walker_drop_block(walker, block, false, 0);
		for (size_t bin = 0; bin < cache.nr_bins; bin++) {
			struct list list = { cache.heads[bin], bin_size(bin) };
			s64 length = follow(glibc, &list, candidate->address);

			if (length >= 0 && llabs(length - cached_count(glibc, &cache, bin)) > 1)
				walker_problem(walker, candidate->address, 0,
					       "The thread cache at %#" PRIx64
					       " has a count that does not match its free chunks",
					       candidate->address);
		}
	}
}
