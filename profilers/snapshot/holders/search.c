// SPDX-License-Identifier: GPL-2.0-only
/* Takes the offers, claims blocks in the order of their ranks, and reads blocks with no type. */
#include "profilers/snapshot/holders/python.h"
#include "profilers/snapshot/holders/shape.h"

/* A larger block with no type is taken for an array, whose offsets mean nothing. */
#define MAX_UNTYPED_STRUCT 512
#define MAX_TABLE_STRIDE 64
#define MIN_POOL 8192
#define FEW_TARGETS 4
#define CACHE_LINE 64
/* So many blocks of a queue are prefetched together; and with the lists that they begin, so many.
 */
#define PREFETCHED_OFFERS 32
#define PREFETCHED_BLOCKS 256
#define CLAIMS_PER_CHECK (1 << 18)

static bool is_within(const struct reach_block *block, u64 pointer)
{
	return pointer - block->address < block->size;
}

static __always_inline void prefetch_block(const struct search *search, u32 block)
{
	reach_prefetch(search->input->graph, block);
	__builtin_prefetch(&search->claims[block]);
	__builtin_prefetch(&search->result->block_holders[block]);
}

/* Blocks that were allocated one after the other are often linked in that order. */
u32 search_find(struct search *search, u64 pointer)
{
	const struct reach_block *last = &search->blocks[search->last_block];
	const struct process_piece *piece = search->last_piece;
	u32 block;

	if (pointer < search->blocks->address)
		return REACH_NONE;
	if (is_within(last, pointer))
		return search->last_block;
	if (search->last_block + 1 < search->input->nr_blocks && is_within(last + 1, pointer))
		return ++search->last_block;
	if (search->last_block && is_within(last - 1, pointer))
		return --search->last_block;
	for (size_t i = 0; i < MIN(search->nr_near, FEW_TARGETS); i++) {
		if (is_within(&search->blocks[search->near[i]], pointer))
			return search->last_block = search->near[i];
	}
	/* In a list that is in no order, each of these would be a cache miss after the one before.
	 */
	if (piece && pointer - piece->start < piece->end - piece->start)
		__builtin_prefetch(piece->bytes + (pointer - piece->start));
	block = reach_find_near(search->input->graph, pointer);
	if (block != REACH_NONE)
		prefetch_block(search, block);
	block = reach_find(search->input->graph, pointer);
	if (block != REACH_NONE)
		search->last_block = block;
	return block;
}

static bool looks_like_node(const struct search *search, u32 block)
{
	size_t count;
	const u32 *targets = reach_targets(search->input->graph, block, &count);

	for (size_t i = 0; i < MIN(count, FEW_TARGETS); i++) {
		if (search->blocks[targets[i]].size == search->blocks[block].size)
			return true;
	}
	return false;
}

/* A list goes whole to the first path that reaches it, so its ends are offered before its middle.
 */
static enum rank adjusted_rank(const struct search *search, u32 block, const struct offer *offer)
{
	const struct claim *claim = &search->claims[block];
	enum rank rank = offer->rank;

	if (rank == RANK_STACK_WORD && !claim->nr_pointers)
		return RANK_SOLE_STACK_WORD;
	if (rank == RANK_SHARED && claim->nr_pointers <= 1 && !claim->is_python)
		return RANK_SOLE;
	if ((rank == RANK_TABLE || rank == RANK_POOL) && claim->nr_pointers <= 1 &&
	    claim->rank == NR_RANKS)
		return RANK_SOLE_WORD;
	if (rank != RANK_POINTER && rank != RANK_WORD)
		return rank;
	if (claim->is_python)
		return rank;
	if (claim->nr_pointers <= 1 && (rank == RANK_POINTER || claim->rank >= RANK_LOCAL))
		return rank == RANK_POINTER ? RANK_SOLE : RANK_SOLE_WORD;
	if (offer->pointer - search->blocks[block].address > MAX_HEADER)
		return RANK_INTERIOR;
	if (looks_like_node(search, block))
		return rank + (claim->nr_pointers == 2 ? 1 : 2);
	return rank;
}

static void note_rival(struct search *search, u32 block, u32 path)
{
	struct claim *claim = &search->claims[block];
	u32 holder = search->result->block_holders[block];

	if (path != holder && path != claim->rival && claim->rank != RANK_OWNER &&
	    !search->is_guessing &&
	    (claim->rival == HOLDER_NONE ||
	     path_common_depth(search, holder, path) <
		     path_common_depth(search, holder, claim->rival)))
		claim->rival = path;
}

static void set_path(struct search *search, u32 block, u32 path, enum rank rank)
{
	struct claim *claim = &search->claims[block];
	u32 earlier = search->result->block_holders[block];
	bool was_holder = claim->rank < RANK_LOCAL;

	search->result->block_holders[block] = path;
	claim->rank = rank;
	/* An owner frees the block, whatever else points to it. */
	if (rank == RANK_OWNER)
		claim->rival = HOLDER_NONE;
	else if (was_holder)
		note_rival(search, block, earlier);
}

void search_offer(struct search *search, u32 block, struct offer offer)
{
	struct claim *claim = &search->claims[block];
	u64 offset = offer.pointer - search->blocks[block].address;
	bool is_better;

	/* The graph has the last word on what is a pointer. */
	if (!claim->is_reachable && !search->is_guessing)
		return;
	/* The links of Python's collector point at a header before the object. */
	if (claim->is_python && offset != claim->offset)
		return;
	/* The interpreter's free lists and caches point to objects that they do not hold. */
	if (claim->is_python && offer.rank >= RANK_TABLE && offer.rank != RANK_LOCAL)
		offer.rank = MAX(offer.rank, RANK_UNNAMED);
	if (claim->is_claimed) {
		if (offer.rank < RANK_LOCAL)
			note_rival(search, block, offer.path);
		return;
	}
	/* Python's own debug information describes its data, but not who holds it. */
	if (offer.extent == EXTENT_PYTHON_DATA && offer.rank < claim->rank)
		claim->shape = 0;
	/* A type that does not fit is wrong, or the pointer dangles. */
	if (offer.shape && (offset > UINT32_MAX ||
			    offer.shape->least_size > search->blocks[block].size - offset)) {
		offer.shape = NULL;
		offer.rank = MAX(offer.rank, RANK_WORD);
	}
	offer.rank = adjusted_rank(search, block, &offer);
	is_better = offer.rank < claim->rank;
	if (offer.shape && !claim->is_python &&
	    (is_better || (!claim->shape && claim->extent != EXTENT_PYTHON_DATA)) &&
	    (offer.rank < RANK_WEAK || is_better)) {
		claim->shape = offer.shape->number;
		claim->offset = offset;
		claim->extent = offer.extent;
	} else if (is_better && !claim->shape) {
		claim->extent = offer.extent;
	}
	if (!is_better) {
		if (offer.rank < RANK_LOCAL)
			note_rival(search, block, offer.path);
		return;
	}
	if (offer.type && !claim->has_vtable && !claim->is_python)
		search->result->block_types[block] = offer.type;
	set_path(search, block, offer.path, offer.rank);
	search_check(search, vec_push(&search->queues[offer.rank].blocks, block));
}

static void mark_claimed(struct search *search, u32 block)
{
	search->claims[block].is_claimed = true;
	search->nr_reachable_left -= search->claims[block].is_reachable;
	if (++search->nr_claimed % CLAIMS_PER_CHECK == 0)
		search_check(search, search->input->check_interrupt());
}

bool search_take(struct search *search, u32 block, u32 path, u32 type)
{
	struct claim *claim = &search->claims[block];

	if (claim->is_claimed || search->err || (!claim->is_reachable && !search->is_guessing))
		return false;
	set_path(search, block, path, RANK_OWNER);
	claim->shape = 0;
	search->result->block_types[block] = type;
	mark_claimed(search, block);
	return true;
}

void search_offer_words(struct search *search, u64 start, u64 end, struct offer offer)
{
	u32 previous = REACH_NONE;

	search_for_each(at, search, roundup(start, WORD), WORD, end) {
		u32 block;

		offer.pointer = search_word(search, at);
		block = search_find(search, offer.pointer);
		if (block == REACH_NONE || block == previous)
			continue;
		previous = block;
		if (!search->paths.items[offer.path].nr_objects)
			path_note_object(search, offer.path, at, WORD, 1);
		search_offer(search, block, offer);
	}
}

static u32 untyped_path(struct search *search, u32 block, u64 offset)
{
	u32 type = search->result->block_types[block], path = search->result->block_holders[block];
	bool has_class = search->claims[block].has_vtable;
	u64 size = search->blocks[block].size;
	const struct step *step;

	if (size > MAX_UNTYPED_STRUCT && (!has_class || offset > 8 * MAX_UNTYPED_STRUCT))
		offset = UINT32_MAX;
	step = offset_step(search, has_class ? type : 0, offset);
	return step ? path_child(search, path, step, has_class ? 0 : size) : path;
}

/* As far as sizes and vtables tell, whether both are nodes of one list or tree. */
static bool is_link(const struct search *search, u32 block, u32 target)
{
	const struct claim *from = &search->claims[block], *to = &search->claims[target];
	const u32 *types = search->result->block_types;

	return search->blocks[target].size == search->blocks[block].size && !to->is_python &&
	       from->has_vtable == to->has_vtable &&
	       (!to->has_vtable || types[target] == types[block]);
}

void search_scan_untyped(struct search *search, u32 block, u64 start, u64 end, enum rank rank)
{
	const struct reach_block *source = &search->blocks[block];
	u32 previous = REACH_NONE;
	size_t count;

	if (start >= end || !reach_targets(search->input->graph, block, &count))
		return;
	if (rank == RANK_WORD && source->size > MAX_UNTYPED_STRUCT &&
	    count >= source->size / MAX_TABLE_STRIDE)
		rank = RANK_TABLE;
	else if (rank == RANK_WORD && source->size > MIN_POOL)
		rank = RANK_POOL;
	search_for_each(at, search, roundup(start, WORD), WORD, end) {
		struct offer offer = { search_word(search, at), .rank = rank,
				       .path = search->result->block_holders[block] };
		u32 target = search_find(search, offer.pointer);

		if (target == REACH_NONE || target == block || target == previous)
			continue;
		previous = target;
		if (rank != RANK_BUFFER && is_link(search, block, target)) {
			offer.rank = RANK_LINK;
		} else {
			offer.path = untyped_path(search, block, at - source->address);
			path_note_object(search, offer.path, at, WORD, search->blocks[target].size);
		}
		search_offer(search, target, offer);
	}
}

static __always_inline void prefetch_contents(const struct search *search, u32 block)
{
	const struct reach_block *range = &search->blocks[block];
	const u8 *bytes = process_image_at(search->image, range->address, range->size);
	size_t count;

	__builtin_prefetch(reach_targets(search->input->graph, block, &count));
	if (bytes && count) {
		__builtin_prefetch(bytes);
		__builtin_prefetch(bytes + MIN(range->size - 1, CACHE_LINE));
		__builtin_prefetch(bytes + MIN(range->size - 1, 2 * CACHE_LINE));
	}
}

static void scan_block(struct search *search, u32 block)
{
	const struct claim *claim = &search->claims[block];
	const struct reach_block *range = &search->blocks[block];

	prefetch_contents(search, block);
	search->near = reach_targets(search->input->graph, block, &search->nr_near);
	for (size_t i = 0; i < MIN(search->nr_near, FEW_TARGETS); i++)
		prefetch_block(search, search->near[i]);
	if (claim->is_python || claim->extent == EXTENT_PYTHON_DATA)
		python_scan_block(search, block);
	else if (claim->shape || claim->has_vtable)
		typed_scan_block(search, block);
	else if (claim->extent != EXTENT_DEAD)
		search_scan_untyped(search, block, range->address, range->address + range->size,
				    RANK_WORD);
}

/*
 * In a hash table each block costs several cache misses, one after the other. This visits the next
 * blocks of a queue in step, so that their misses overlap. If @follows_links, it goes on along
 * their lists, which are claimed before the rest of the queue.
 */
static __always_inline void prefetch_queue(const struct search *search, const u32 *queued,
					   size_t nr, bool follows_links)
{
	u32 blocks[PREFETCHED_BLOCKS];

	memcpy(blocks, queued, nr * sizeof(*blocks));
	for (size_t i = 0; i < nr; i++)
		prefetch_block(search, blocks[i]);
	for (size_t first = 0, end = nr; first < end; first = end, end = nr) {
		size_t count;

		for (size_t i = first; i < end; i++)
			prefetch_contents(search, blocks[i]);
		for (size_t i = first; i < end; i++) {
			const u32 *targets = reach_targets(search->input->graph, blocks[i], &count);

			for (size_t j = 0; j < MIN(count, FEW_TARGETS); j++)
				prefetch_block(search, targets[j]);
		}
		for (size_t i = first; follows_links && i < end; i++) {
			const u32 *targets = reach_targets(search->input->graph, blocks[i], &count);

			if (count && nr < PREFETCHED_BLOCKS && !search->claims[blocks[i]].shape &&
			    !search->claims[*targets].is_claimed &&
			    search->blocks[*targets].size == search->blocks[blocks[i]].size)
				blocks[nr++] = *targets;
		}
	}
}

static u32 next_block(struct search *search, enum rank worst)
{
	for (enum rank rank = 0; rank <= worst; rank++) {
		typeof(*search->queues) *queue = &search->queues[rank];

		while (queue->next < queue->blocks.nr) {
			u32 block = queue->blocks.items[queue->next++];

			if (queue->next >= queue->prefetched &&
			    queue->blocks.nr - queue->next >= PREFETCHED_OFFERS) {
				prefetch_queue(search, queue->blocks.items + queue->next,
					       PREFETCHED_OFFERS, rank > RANK_LINK);
				queue->prefetched = queue->next + PREFETCHED_OFFERS;
			}
			if (queue->next == queue->blocks.nr)
				queue->next = queue->prefetched = queue->blocks.nr = 0;
			if (!search->claims[block].is_claimed)
				return block;
		}
	}
	return REACH_NONE;
}

static void offer_stale_targets(struct search *search, u32 block)
{
	size_t count;
	const u32 *targets = reach_targets(search->input->graph, block, &count);

	for (size_t i = 0; i < count; i++) {
		u32 path = search->result->block_holders[block];

		if (search->claims[targets[i]].rank != NR_RANKS)
			continue;
		if (search->claims[block].is_python && search->claims[targets[i]].is_python)
			path = python_garbage_path(search);
		else if (search->claims[block].rank != RANK_STALE)
			path = path_child(search, path, &search->stale_step, 0);
		set_path(search, targets[i], path, RANK_STALE);
		search_check(search, vec_push(&search->queues[RANK_STALE].blocks, targets[i]));
	}
}

void search_run(struct search *search, enum rank worst)
{
	while (!search->err) {
		u32 block;

		if (search->deferred_walks.nr) {
			typed_walk(search,
				   search->deferred_walks.items[--search->deferred_walks.nr]);
			continue;
		}
		block = next_block(search, worst);
		if (block == REACH_NONE)
			break;
		mark_claimed(search, block);
		scan_block(search, block);
	}
}

void search_claim_rest(struct search *search)
{
	typeof(*search->queues) *queue = &search->queues[RANK_STALE];
	size_t nr_roots;
	const struct reach_root *roots = reach_roots(search->input->graph, &nr_roots);

	if (!search->nr_reachable_left)
		return;
	for (u32 block = 0; block < search->input->nr_blocks; block++) {
		if (search->claims[block].is_claimed)
			offer_stale_targets(search, block);
	}
	for (size_t i = 0; i < nr_roots; i++) {
		u32 block = roots[i].block;

		if (search->claims[block].rank != NR_RANKS)
			continue;
		set_path(search, block,
			 search->claims[block].is_python ?
				 python_garbage_path(search) :
				 globals_stale_path(search, roots[i].place),
			 RANK_STALE);
		search_check(search, vec_push(&queue->blocks, block));
	}
	for (u32 block; !search->err && (block = next_block(search, RANK_STALE)) != REACH_NONE;) {
		mark_claimed(search, block);
		offer_stale_targets(search, block);
	}
}
