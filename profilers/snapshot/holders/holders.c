// SPDX-License-Identifier: GPL-2.0-only
/* The phases of the search for holders. search.h says how it works. */
#include "core/lib/base/huge_pages.h"
#include "profilers/snapshot/holders/python.h"
#include "profilers/snapshot/holders/shape.h"

static void count_pointer(struct claim *claim)
{
	claim->nr_pointers += claim->nr_pointers < UINT8_MAX;
}

/* A lost block's pointers say nothing of who holds a reachable one. */
static void count_pointers(struct search *search)
{
	const struct reach_graph *graph = search->input->graph;
	size_t count;
	const struct reach_root *roots = reach_roots(graph, &count);

	for (size_t i = 0; i < count; i++) {
		if (process_image_module_at(search->image, roots[i].place))
			count_pointer(&search->claims[roots[i].block]);
	}
	for (u32 block = 0; block < search->input->nr_blocks; block++) {
		const u32 *targets = reach_targets(graph, block, &count);
		bool is_reachable = reach_is_reachable(graph, block);

		search->claims[block].has_pointers = count;
		search->claims[block].is_reachable = is_reachable;
		search->nr_reachable_left += is_reachable;
		for (size_t i = 0; i < count; i++) {
			if (is_reachable || !reach_is_reachable(graph, targets[i]))
				count_pointer(&search->claims[targets[i]]);
		}
	}
}

/* Some blocks say themselves what they are. */
static void recognize_objects(struct search *search)
{
	for (u32 block = 0; block < search->input->nr_blocks; block++) {
		const struct reach_block *range = &search->blocks[block];
		const struct object_class *class;
		u64 first = range->size < WORD ? 0 : search_word(search, range->address);

		search->claims[block] = (struct claim){ .rival = HOLDER_NONE, .rank = NR_RANKS };
		if (search->python && python_recognize(search, block))
			continue;
		class = first ? class_of_vtable(search, first) : NULL;
		if (class) {
			search->claims[block].has_vtable = true;
			search->result->block_types[block] = class->type;
		}
	}
}

static void search_init(struct search *search)
{
	const char *others = search_text(search, "[other roots]");

	search->stale_step = (struct step){ search_text(search, "[stale pointer]"), "" };
	search->weak_step = (struct step){ search_text(search, "[weak pointer]"), "" };
	path_root(search, HOLDER_OTHER, others, (struct step){ others });
	for (int is_program = 1; is_program >= 0; is_program--) {
		vec_for_each(module, &search->image->modules) {
			struct image *file = module_image(module->module);

			if (file && module->is_program == is_program)
				search_check(search,
					     type_index_add_image(&search->types.index, file));
		}
	}
	python_open(search);
}

static void search_fini(struct search *search)
{
	array_for_each(queue, search->queues)
		vec_fini(&queue->blocks);
	free(search->claims);
	vec_fini(&search->paths);
	vec_fini(&search->deferred_walks);
	map_fini(&search->path_by_step, NULL);
	map_fini(&search->type_by_name, NULL);
	map_fini(&search->class_by_vtable, free);
	python_close(search);
	shapes_fini(search);
	types_fini(&search->types);
}

/* A container claims its blocks as soon as it is read, so what is surer to be in use comes first.
 */
static void search_all(struct search *search)
{
	recognize_objects(search);
	count_pointers(search);
	if (search->python) {
		python_offer_modules(search);
		python_offer_frames(search);
	}
	globals_offer_typed(search);
	globals_offer_thread_locals(search);
	search_run(search, RANK_SOLE);
	stacks_offer(search);
	globals_offer_untyped(search);
	search_run(search, RANK_BUFFER);
	search_claim_rest(search);
	guess_types(search);
	search_check(search, search->types.failed || search->types.index.failed ? -ENOMEM : 0);
	tree_build(search);
}

int holders_find(const struct holders_input *input, struct holders *holders)
{
	struct search search = { input, input->image, input->blocks, holders };

	holders->block_types = calloc_huge(input->nr_blocks + 1, sizeof(*holders->block_types));
	holders->block_holders = calloc_huge(input->nr_blocks + 1, sizeof(*holders->block_holders));
	search.claims = calloc_huge(input->nr_blocks + 1, sizeof(*search.claims));
	search_check(&search,
		     holders->block_types && holders->block_holders && search.claims ? 0 : -ENOMEM);
	search_type(&search, "");
	search_init(&search);
	if (!search.err && input->nr_blocks)
		search_all(&search);
	search_fini(&search);
	return search.err;
}

void holders_fini(struct holders *holders)
{
	vec_fini(&holders->tree);
	vec_fini(&holders->types);
	free(take(holders->block_types));
	free(take(holders->block_holders));
	interns_fini(&holders->names);
}
