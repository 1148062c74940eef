// SPDX-License-Identifier: GPL-2.0-only
/*
 * Finds the call sites that both recordings have. Stacks with equal keys are one call site. A tail
 * call, or inlining in a build without debug information, takes frames out of a stack. So a call
 * site that only one recording has may then join one whose key is the same but for missing frames.
 */
#include "core/lib/base/call_tree.h"
#include "profilers/heap/compare.h"

#define MOST_MISSING_FRAMES 6
/* The search for one call site may visit this many nodes, which keeps the whole job linear. */
#define SEARCH_BUDGET 2048
/* A call site joins another only if the other has at least 1/N of its bytes unmatched. */
#define LEAST_EXPLAINED_PART 4

struct key_node {
	struct call_node links;
	struct site_change *change; /* whose key ends here, or NULL */
};

struct search {
	const struct site_change *lone;
	enum compare_side side; /* the one that has @lone */
	size_t budget;
};

static int by_report(const struct compared_stack *a, const struct compared_stack *b)
{
	return COMPARE((uintptr_t)a->program, (uintptr_t)b->program) ?:
		       COMPARE(a->report, b->report)		     ?:
								       COMPARE(a->pool, b->pool);
}

static int by_site(const struct compared_stack *a, const struct compared_stack *b)
{
	return by_report(a, b) ?: COMPARE(intern_number(a->key), intern_number(b->key));
}

static int by_sum(const struct compared_stack *a, const struct compared_stack *b)
{
	return COMPARE(b->sum.bytes, a->sum.bytes) ?: COMPARE(b->sum.count, a->sum.count);
}

static int by_site_and_sum(const void *first, const void *second)
{
	const struct compared_stack *a = first, *b = second;

	return by_site(a, b) ?: by_sum(a, b) ?: COMPARE(a->number, b->number);
}

/*
 * A function may allocate on several lines. An old and a new stack with equal sums have not
 * changed, so the stack to show is the heaviest of the others, and if possible a new one.
 */
static const struct compared_stack *stack_to_show(const struct compared_stack *first,
						  const struct compared_stack *end)
{
	const struct compared_stack *old = NULL, *unchanged = NULL;

	for (const struct compared_stack *run = first, *at = first; run < end; run = at) {
		int surplus = 0;

		for (; at < end && !by_sum(run, at); at++)
			surplus += at->side == SIDE_NEW ? 1 : -1;
		/* The old stacks arrived first. */
		if (surplus > 0)
			return at - 1;
		if (surplus < 0)
			old = old ?: run;
		else
			unchanged = unchanged ?: at - 1;
	}
	return old ?: unchanged;
}

static int join_equal_keys(struct heap_comparison *comparison)
{
	const struct compared_stack *at = comparison->stacks.items;

	for (size_t left = comparison->stacks.nr; left;) {
		struct site_change *change = vec_add(&comparison->changes);
		const struct compared_stack *first = at;

		if (!change)
			return -ENOMEM;
		for (; left && !by_site(first, at); at++, left--) {
			block_sum_add(&change->amounts.sums[at->side], at->sum);
			change->amounts.variances[at->side] += at->variance;
		}
		change->shown = stack_to_show(first, at);
	}
	return 0;
}

static bool can_join(const struct search *search, const struct site_change *change)
{
	u64 own = change->amounts.sums[search->side].bytes;
	u64 other = change->amounts.sums[!search->side].bytes;

	return !change->is_merged && other > own &&
	       other - own >= search->lone->amounts.sums[search->side].bytes / LEAST_EXPLAINED_PART;
}

/*
 * Follows the @left innermost names of the lone key down from @node, and leaves out @missing of
 * them. That number also limits the depth of the recursion.
 */
static struct site_change *search_from(struct search *search, struct key_node *node, size_t left,
				       size_t missing)
{
	const char *const *names = search->lone->shown->key->names;

	while (node && left && search->budget) {
		struct site_change *found;

		search->budget--;
		left--;
		found = missing ? search_from(search, node, left, missing - 1) : NULL;
		if (found)
			return found;
		node = (struct key_node *)*call_tree_slot(&node->links, names[left]);
	}
	return node && !left && node->change && can_join(search, node->change) ? node->change :
										 NULL;
}

static void join_if_similar(struct key_node *root, struct site_change *lone)
{
	struct search search = { lone, amounts_has(&lone->amounts, SIDE_NEW), SEARCH_BUDGET };
	struct site_change *best = NULL;

	if (amounts_has(&lone->amounts, !search.side))
		return;
	for (size_t missing = 1; !best && missing <= MOST_MISSING_FRAMES; missing++)
		best = search_from(&search, root, lone->shown->key->nr, missing);
	if (!best)
		return;
	if (search.side == SIDE_NEW &&
	    (best->shown->side == SIDE_OLD || lone->shown->sum.bytes > best->shown->sum.bytes))
		best->shown = lone->shown;
	amounts_add(&best->amounts, &lone->amounts);
	best->is_similar = lone->is_merged = true;
}

static int by_weight(const void *first, const void *second)
{
	const struct site_change *a = first, *b = second;

	return by_report(a->shown, b->shown)	  ?:
		       by_sum(a->shown, b->shown) ?:
						    COMPARE(a->shown->number, b->shown->number);
}

/* The changes are those of one report on one pool of one program. */
static int join_similar_keys(struct site_change *first, struct site_change *end)
{
	struct key_node *root = call_tree_new_node(NULL, sizeof(*root)), *node = root;

	for (struct site_change *change = first; node && change < end; change++) {
		const struct site_key *key = change->shown->key;

		node = root;
		for (size_t i = key->nr; node && i--;)
			node = call_tree_callee(&node->links, key->names[i], sizeof(*node));
		if (node && key->nr)
			node->change = change;
	}
	for (struct site_change *change = first; node && change < end; change++)
		join_if_similar(root, change);
	call_tree_free((struct call_node *)root);
	return node ? 0 : -ENOMEM;
}

int compare_match(struct heap_comparison *comparison)
{
	struct site_change *changes;
	size_t nr_kept = 0;
	int err;

	vec_sort(&comparison->stacks, by_site_and_sum);
	err = join_equal_keys(comparison);
	if (err)
		return err;
	vec_sort(&comparison->changes, by_weight);
	changes = comparison->changes.items;
	for (size_t first = 0, end = 0; !err && first < comparison->changes.nr; first = end) {
		while (end < comparison->changes.nr &&
		       !by_report(changes[first].shown, changes[end].shown))
			end++;
		err = join_similar_keys(changes + first, changes + end);
	}
	vec_for_each(change, &comparison->changes) {
		if (!change->is_merged)
			changes[nr_kept++] = *change;
	}
	comparison->changes.nr = nr_kept;
	return err;
}
