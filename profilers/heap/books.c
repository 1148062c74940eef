// SPDX-License-Identifier: GPL-2.0-only
#include <search.h>

#include "profilers/heap/heap.h"

void books_free(struct books *books)
{
	if (!books)
		return;
	vec_for_each(site, &books->sites)
		free(*site);
	vec_fini(&books->sites);
	stack_set_clear(&books->stacks);
	tdestroy(books->mappings, free);
	free(books->blocks.slots);
	free(books->command);
	close_fd(&books->pidfd);
	free(books);
}

struct call_site *books_site(struct books *books, const struct mp_stack *stack, enum heap_pool pool)
{
	struct kept_stack *kept = stack_set_add(&books->stacks, stack, pool_names[pool]);
	struct call_site *site;

	if (!kept || kept->weight)
		return kept ? books->sites.items[kept->weight - 1] : NULL;
	site = calloc(1, sizeof(*site));
	if (!site || vec_push(&books->sites, site)) {
		free(site);
		return NULL;
	}
	kept->weight = books->sites.nr;
	site->stack = &kept->stack;
	site->pool = pool;
	return site;
}

static noinline void pass_marks(struct books *books)
{
	const struct heap *heap = books->heap;
	u64 to_ns = heap->to_ns ? heap->start_ns + heap->to_ns : UINT64_MAX;

	vec_for_each(site, &books->sites) {
		if (books->mark_ns != to_ns)
			(*site)->at_from = (*site)->live;
		(*site)->at_to = (*site)->live;
	}
	books->mark_ns = books->time_ns < to_ns ? to_ns : UINT64_MAX;
}

static inline void advance(struct books *books, u64 time_ns)
{
	books->time_ns = MAX(books->time_ns, time_ns);
	if (unlikely(books->time_ns >= books->mark_ns))
		pass_marks(books);
}

void books_advance(struct books *books, u64 time_ns)
{
	advance(books, time_ns);
}

static inline void tally_add(struct tally *sum, struct tally part)
{
	sum->bytes += part.bytes;
	sum->count += part.count;
}

/* A site's share of the peak is noted only when it next changes, so a new peak costs nothing. */
static inline void change_live(struct books *books, struct call_site *site, struct tally change)
{
	struct pool *pool = &books->pools[site->pool];

	if (site->nr_peaks != pool->nr_peaks) {
		site->at_peak = site->live;
		site->nr_peaks = pool->nr_peaks;
	}
	tally_add(&site->live, change);
	tally_add(&pool->live, change);
	if (pool->live.bytes > pool->peak.bytes) {
		pool->peak = pool->live;
		pool->peak_ns = books->time_ns;
		pool->nr_peaks++;
	}
}

static __always_inline int credit(struct books *books, const struct block *block, u32 tid,
				  bool is_remainder)
{
	struct call_site *site = block->site;
	struct tally weight = books_weigh(books, site->pool, block->size);

	change_live(books, site, weight);
	if (!is_remainder) {
		tally_add(&site->allocated, weight);
		tally_add(&books->pools[site->pool].allocated, weight);
	}
	return books->heap->journal.is_kept ? journal_allocation(books, block, tid, is_remainder) :
					      0;
}

static __always_inline int debit(struct books *books, const struct block *block, u32 tid)
{
	struct call_site *site = block->site;
	struct tally weight = books_weigh(books, site->pool, block->size);

	change_live(books, site, (struct tally){ -weight.bytes, -weight.count });
	if (site->pool == HEAP_BLOCKS &&
	    books->time_ns - block->time_ns <= books->heap->lifetime_ns)
		tally_add(&site->short_lived, weight);
	return books->heap->journal.is_kept ? journal_free(books, block, tid) : 0;
}

int books_allocate(struct books *books, struct moment moment, struct call_site *site, u64 address,
		   u64 size)
{
	struct block *block, added;
	int err = 0;

	advance(books, moment.time_ns);
	if (blocks_reserve(&books->blocks))
		return -ENOMEM;
	block = blocks_slot(&books->blocks, address);
	if (unlikely(block->site))
		err = debit(books, block, moment.tid);
	else
		books->blocks.nr++;
	added = (struct block){ address, size, books->time_ns, site };
	*block = added;
	return err ?: credit(books, &added, moment.tid, false);
}

int books_release(struct books *books, struct moment moment, u64 address)
{
	struct block *block = blocks_find(&books->blocks, address);
	int err;

	advance(books, moment.time_ns);
	if (unlikely(!block))
		return journal_free(books, &(struct block){ address }, moment.tid);
	err = debit(books, block, moment.tid);
	blocks_remove(&books->blocks, block);
	return err;
}

/* Those that overlap are equal. */
static int compare_mappings(const void *first, const void *second)
{
	const struct block *a = first, *b = second;

	return (a->address >= b->address + b->size) - (b->address >= a->address + a->size);
}

static int add_mapping(struct books *books, struct block mapping, u32 tid, bool is_remainder)
{
	struct block *copy = malloc(sizeof(*copy));

	if (copy)
		*copy = mapping;
	if (!copy || !tsearch(copy, &books->mappings, compare_mappings)) {
		free(copy);
		return -ENOMEM;
	}
	return credit(books, copy, tid, is_remainder);
}

int books_unmap(struct books *books, struct moment moment, u64 address, u64 size)
{
	struct block range = { address, MIN(size ?: 1, UINT64_MAX - address) }, **found;
	u64 end = address + range.size;
	int err = 0;

	advance(books, moment.time_ns);
	while (!err && range.size && (found = tfind(&range, &books->mappings, compare_mappings))) {
		auto_free struct block *old = *found;
		struct block head = *old, tail = *old;

		tdelete(old, &books->mappings, compare_mappings);
		err = debit(books, old, moment.tid);
		head.size = address - old->address;
		tail.address = end;
		tail.size = old->address + old->size - end;
		if (!err && size && old->address < address)
			err = add_mapping(books, head, moment.tid, true);
		if (!err && size && old->address + old->size > end)
			err = add_mapping(books, tail, moment.tid, true);
	}
	return err;
}

int books_map(struct books *books, struct moment moment, struct call_site *site, u64 address,
	      u64 size, bool is_remainder)
{
	if (address + size <= address)
		return 0;
	return books_unmap(books, moment, address, size) ?:
		       add_mapping(books, (struct block){ address, size, books->time_ns, site },
				   moment.tid, is_remainder);
}

int books_count_failure(struct books *books, struct moment moment, struct call_site *site, u64 size)
{
	advance(books, moment.time_ns);
	books->nr_failures++;
	site->failed.bytes = MAX(site->failed.bytes, size);
	site->failed.count += ONE_BLOCK;
	return journal_failure(books, site, size);
}

struct walk {
	void (*visit)(void *context, const struct block *mapping);
	void *context;
};

static void visit_node(const void *node, VISIT turn, void *context)
{
	const struct walk *walk = context;

	if (turn == postorder || turn == leaf)
		walk->visit(walk->context, *(const struct block *const *)node);
}

void books_for_each_mapping(const struct books *books,
			    void (*visit)(void *context, const struct block *mapping),
			    void *context)
{
	twalk_r(books->mappings, visit_node, &(struct walk){ visit, context });
}
