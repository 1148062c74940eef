// SPDX-License-Identifier: GPL-2.0-only
/*
 * Finds the dominator of each block among the steps of its own path, and sums the paths up.
 *
 * A step dominates a block if every path to the block takes that step. A block with a rival path is
 * dominated by the steps that the two have in common, and so is all that it holds. Since paths have
 * few steps, one pass for each depth does what Lengauer and Tarjan's algorithm would, with a byte
 * for each block and no list of predecessors.
 */
#include "profilers/snapshot/holders/search.h"

struct sums {
	u64 own_bytes, own_count, bytes, count;
	u64 shared_bytes;
	u32 rival, type, index;
	u64 rival_bytes, type_bytes, type_count;
	u32 first_child, next_sibling;
	bool is_rival;
};

struct tally {
	u32 path, key;
	u64 bytes, count;
};

/* The blocks of each pair of a path and a key. Neighbours often have the same. */
struct tallies {
	struct map by_pair;
	struct tally *last;
};

static void tally(struct search *search, struct tallies *tallies, u32 path, u32 key, u64 bytes)
{
	struct tally *tally = tallies->last;

	if (!tally || tally->path != path || tally->key != key)
		tally = tallies->last =
			map_ensure(&tallies->by_pair, (u64)path << 32 | key, sizeof(*tally));
	if (search_check(search, tally ? 0 : -ENOMEM))
		*tally = (struct tally){ path, key, tally->bytes + bytes, tally->count + 1 };
}

static u32 depth_of(const struct search *search, u32 path)
{
	return search->paths.items[path].depth;
}

/* What @first holds is no better dominated than it is. A pointer back to its holder holds nothing.
 */
static void spread_sharing(struct search *search, u8 *depths, u32 first)
{
	const u32 *paths = search->result->block_holders;
	typeof(search->queues->blocks) *waiting = &search->queues->blocks;

	for (u32 block = first;; block = waiting->items[--waiting->nr]) {
		size_t count;
		const u32 *targets = reach_targets(search->input->graph, block, &count);

		for (size_t i = 0; i < count; i++) {
			u32 target = targets[i];

			if (depths[target] <= depths[first] ||
			    path_common_depth(search, paths[block], paths[target]) <
				    depth_of(search, paths[block]))
				continue;
			depths[target] = depths[first];
			search->claims[target].rival = search->claims[first].rival;
			search->claims[target].is_claimed = false;
			search_check(search, vec_push(waiting, target));
		}
		if (!waiting->nr)
			return;
	}
}

/* For each block, the number of the steps of its path that dominate it. */
static void find_dominators(struct search *search, u8 *depths)
{
	const u32 *paths = search->result->block_holders;
	u32 shared_depths = 0;

	for (u32 block = 0; block < search->input->nr_blocks; block++) {
		struct claim *claim = &search->claims[block];

		if (paths[block] == HOLDER_NONE)
			continue;
		depths[block] = depth_of(search, paths[block]);
		if (claim->rival == HOLDER_NONE)
			continue;
		if (path_common_depth(search, paths[block], claim->rival) == depths[block]) {
			claim->rival = HOLDER_NONE;
			continue;
		}
		depths[block] = path_common_depth(search, paths[block], claim->rival);
		shared_depths |= 1U << depths[block];
	}
	for (u32 depth = 0; depth < HOLDER_MAX_DEPTH; depth++) {
		for (u32 block = 0; shared_depths >> depth & 1 && block < search->input->nr_blocks;
		     block++) {
			if (depths[block] == depth && search->claims[block].is_claimed &&
			    search->claims[block].rival != HOLDER_NONE &&
			    paths[block] != HOLDER_NONE)
				spread_sharing(search, depths, block);
		}
	}
}

static void sum_blocks(struct search *search, const u8 *depths, struct sums *sums)
{
	struct holders *result = search->result;
	struct tallies types = {}, rivals = {};
	struct tally *sum;

	for (u32 block = 0; block < search->input->nr_blocks; block++) {
		u32 path = result->block_holders[block];
		u64 size = search->blocks[block].size;

		if (path == HOLDER_NONE)
			continue;
		tally(search, &types, path, result->block_types[block], size);
		if (depths[block] < depth_of(search, path))
			tally(search, &rivals, path,
			      search->claims[block].rival << 5 | depths[block], size);
	}
	map_for_each(sum, &types.by_pair) {
		struct sums *path = &sums[sum->path];

		path->own_bytes += sum->bytes;
		path->own_count += sum->count;
		if (sum->bytes > path->type_bytes || !path->type_count) {
			path->type = sum->key;
			path->type_bytes = sum->bytes;
			path->type_count = sum->count;
		}
	}
	map_for_each(sum, &rivals.by_pair) {
		for (u32 at = sum->path;
		     at != HOLDER_NONE && depth_of(search, at) > (sum->key & 31);
		     at = search->paths.items[at].parent) {
			sums[at].shared_bytes += sum->bytes;
			if (sum->bytes > sums[at].rival_bytes) {
				sums[at].rival = sum->key >> 5;
				sums[at].rival_bytes = sum->bytes;
			}
		}
	}
	map_fini(&types.by_pair, free);
	map_fini(&rivals.by_pair, free);
}

static void sum_paths(struct search *search, struct sums *sums)
{
	for (u32 i = search->paths.nr; i--;) {
		u32 parent = search->paths.items[i].parent;

		sums[i].bytes += sums[i].own_bytes;
		sums[i].count += sums[i].own_count;
		if (parent != HOLDER_NONE) {
			sums[parent].bytes += sums[i].bytes;
			sums[parent].count += sums[i].count;
		}
		/* A path that has no blocks is kept if it is to be named as another holder. */
		if (sums[i].shared_bytes > sums[i].bytes / 2) {
			for (u32 at = sums[i].rival; at != HOLDER_NONE;
			     at = search->paths.items[at].parent)
				sums[at].is_rival = true;
		}
	}
}

struct ordering {
	const struct search *search;
	const struct sums *sums;
};

static int smallest_first(const void *left, const void *right, void *context)
{
	const struct ordering *ordering = context;
	const struct path *paths = ordering->search->paths.items;
	u32 a = *(const u32 *)left, b = *(const u32 *)right;

	return COMPARE(ordering->sums[a].bytes, ordering->sums[b].bytes) ?:
		       strcmp(paths[b].step.text, paths[a].step.text);
}

/* Appends the path at @first and its siblings, each with all below it. */
static void add_holders(struct search *search, struct sums *sums, u32 first, u32 parent)
{
	struct holders *result = search->result;

	for (u32 i = first; i != HOLDER_NONE && !search->err; i = sums[i].next_sibling) {
		const struct path *path = &search->paths.items[i];
		struct sums *sum = &sums[i];
		struct holder holder = {
			.parent = parent,
			.kind = path->kind,
			.root = path->root,
			.step = path->step.text,
			.type = result->types.items[sum->type],
			.file = path->step.file,
			.line = path->step.line,
			.bytes = sum->bytes,
			.count = sum->count,
			.own_bytes = sum->own_bytes,
			.own_count = sum->own_count,
			.type_count = sum->type_count,
			.shared_bytes = sum->shared_bytes,
			.shared_with = sum->shared_bytes ? sum->rival : HOLDER_NONE,
			.address = path->address,
			.size = path->size,
			.nr_objects = path->nr_objects,
		};

		sum->index = result->tree.nr;
		search_check(search, vec_push(&result->tree, holder));
		add_holders(search, sums, sum->first_child, sum->index);
	}
}

static void make_tree(struct search *search, struct sums *sums, u32 *order)
{
	struct holders *result = search->result;
	u32 first = HOLDER_NONE, count = 0;

	for (u32 i = 0; i < search->paths.nr; i++) {
		sums[i].first_child = sums[i].index = HOLDER_NONE;
		if (sums[i].count || sums[i].is_rival)
			order[count++] = i;
	}
	qsort_r(order, count, sizeof(*order), smallest_first, &(struct ordering){ search, sums });
	for (u32 i = 0; i < count; i++) {
		u32 parent = search->paths.items[order[i]].parent;
		u32 *head = parent == HOLDER_NONE ? &first : &sums[parent].first_child;

		sums[order[i]].next_sibling = *head;
		*head = order[i];
	}
	add_holders(search, sums, first, HOLDER_NONE);
	vec_for_each(holder, &result->tree) {
		if (holder->shared_with != HOLDER_NONE)
			holder->shared_with = sums[holder->shared_with].index;
	}
	for (u32 block = 0; block < search->input->nr_blocks; block++) {
		if (result->block_holders[block] != HOLDER_NONE)
			result->block_holders[block] = sums[result->block_holders[block]].index;
	}
}

void tree_build(struct search *search)
{
	auto_free u8 *depths = calloc(search->input->nr_blocks + 1, sizeof(*depths));
	auto_free struct sums *sums = calloc(search->paths.nr, sizeof(*sums));
	auto_free u32 *order = calloc(search->paths.nr, sizeof(*order));

	if (!search_check(search, depths && sums && order ? search->err : -ENOMEM))
		return;
	find_dominators(search, depths);
	sum_blocks(search, depths, sums);
	sum_paths(search, sums);
	make_tree(search, sums, order);
}
