// SPDX-License-Identifier: GPL-2.0-only
/* Finds the blocks, chooses the roots, marks what they reach, and finds the holders. */
#include <memprof/profiler.h>

#include "core/lib/symbols/own_frame.h"
#include "profilers/snapshot/allocators/glibc.h"
#include "profilers/snapshot/analysis.h"
#include "profilers/snapshot/image/open.h"

/* What the graph and the holders may need, beyond the list of blocks. */
#define BYTES_PER_BLOCK 80
/* Of glibc's struct pthread. */
#define MAX_DESCRIPTION_SIZE 4096

/*
 * glibc keeps the stack of a thread that has ended, with the table of its thread-local data. On
 * x86-64 the pointer to that table is near the end of the @dead part, after a word that points to
 * itself.
 */
static int keep_thread_tables(const struct process_image *image, range_set *dead, range_set *live)
{
	auto_ranges range_set tables = {};
	int err = 0;

	vec_for_each(range, dead) {
		u64 lowest = range->end - MIN(range->end - range->start, MAX_DESCRIPTION_SIZE),
		    word;

		for (u64 at = roundup(lowest, 64); !err && at < range->end; at += 64) {
			if (process_image_word(image, at, &word) && word == at &&
			    process_image_word(image, at + 16, &word) && word == at)
				err = range_set_add(&tables, at + 8, at + 16);
		}
	}
	return err ?: range_set_subtract(dead, &tables) ?: range_set_add_all(live, &tables);
}

/*
 * All written memory is a root, such as a program's own mappings and a managed heap, but for the
 * allocators' memory and the unused parts of stacks. malloc() leaves addresses of its own in
 * @near_malloc.
 */
static int choose_roots(const struct heap_analysis *analysis, range_set *plain,
			range_set *near_malloc)
{
	const struct process_image *image = &analysis->image;
	const struct walk *walk = &analysis->walk;
	auto_ranges range_set excluded = {}, no_stacks = {};
	int err = range_set_add_all(&no_stacks, &walk->own);

	vec_for_each(heap, &walk->managed_heaps)
		err = err ?: range_set_add_all(&no_stacks, &heap->ranges);
	range_set_sort(&no_stacks);
	err = err   ?:
		      reach_find_stacks(&image->memory, &image->reach_threads, &no_stacks,
					near_malloc, &excluded);
	err = err ?: keep_thread_tables(image, &excluded, near_malloc);
	vec_for_each(module, &image->modules) {
		if (!err && is_glibc(module->path))
			err = range_set_add_all(near_malloc, &module->data);
	}
	vec_for_each(area, &image->memory.areas) {
		if (!err && area->may_have_pointers)
			err = range_set_add(plain, area->start, area->end);
	}
	err = err ?: range_set_add_all(&excluded, &walk->own);
	err = err ?: range_set_subtract(near_malloc, &excluded);
	err = err ?: range_set_add_all(&excluded, near_malloc);
	err = err ?: range_set_subtract(plain, &excluded);
	return err ?: range_set_add_all(plain, &walk->unwalked);
}

static int add_registers(struct heap_analysis *analysis)
{
	const reach_thread_vec *threads = &analysis->image.reach_threads;
	int err = 0;

	vec_for_each(thread, threads) {
		for (size_t i = 0; !err && i < thread->nr_registers; i++) {
			u64 value = thread->registers[i];
			u32 block = reach_find(analysis->graph, value + CHUNK_HEADER);

			/* malloc() and free() know their block by the address of its header. */
			if (analysis->walk.is_changing && block != REACH_NONE &&
			    analysis->walk.blocks.items[block].address == value + CHUNK_HEADER)
				value += CHUNK_HEADER;
			block = reach_find(analysis->graph, value);
			if (block != REACH_NONE &&
			    walk_is_pointer(value, &analysis->walk.blocks.items[block]))
				err = reach_add_root(analysis->graph, value,
						     PLACE_IN_REGISTER(thread - threads->items));
		}
	}
	return err;
}

static int mark(struct heap_analysis *analysis)
{
	const struct reach_memory *memory = &analysis->image.memory;
	auto_ranges range_set plain = {}, near_malloc = {};
	int err = reach_graph_new(analysis->walk.blocks.items, analysis->walk.blocks.nr,
				  &analysis->graph);

	err = err ?: reach_read_blocks(analysis->graph, memory);
	err = err ?: choose_roots(analysis, &plain, &near_malloc);
	err = err ?: reach_read_roots(analysis->graph, memory, &plain, NULL);
	err = err ?: reach_read_roots(analysis->graph, memory, &near_malloc, walk_is_pointer);
	err = err ?: add_registers(analysis);
	return err ?: reach_mark(analysis->graph);
}

static int check_interrupt(void)
{
	return mp_stop_requested() ? mp_error(EINTR, "the snapshot was interrupted") : 0;
}

static int check_room(const struct heap_analysis *analysis, u64 max_bytes)
{
	u64 needed = analysis->walk.blocks.nr * BYTES_PER_BLOCK;
	u64 used = analysis->image.is_core ?
			   0 :
			   reach_bytes_within(&analysis->image.memory.written, 0, UINT64_MAX);

	if (max_bytes ? used + needed <= max_bytes : needed <= available_memory())
		return 0;
	return mp_error(
		ENOMEM,
		"the analysis of %s blocks may need %s more memory, which is over the limit; give --max-memory %" PRIu64
		"M to allow that",
		MP_FORMAT(MP_UNIT_COUNT, analysis->walk.blocks.nr),
		MP_FORMAT(MP_UNIT_BYTES, needed), ((used + needed) / 8 * 9 >> 20) + 1);
}

static int refuse_missing_state(const struct process_image *image)
{
	return mp_error(
		ENODATA, "no heap was found in the %s of %s that could be read, and %s %s",
		MP_FORMAT(MP_UNIT_BYTES, reach_bytes_within(&image->memory.written, 0, UINT64_MAX)),
		image->name,
		MP_FORMAT(MP_UNIT_BYTES, reach_bytes_within(&image->unread, 0, UINT64_MAX)),
		image->is_core ?
			"is missing: the core was cut short, for example by ulimit -c or systemd's ProcessSizeMax=" :
		image->swapped.nr ? "is in swap, which snapshot does not read" :
				    "is missing: the copy was cut short");
}

int heap_analysis_run(struct heap_analysis *analysis, u64 max_bytes, struct progress *progress)
{
	struct walk *walk = &analysis->walk;
	int err;

	progress->stage = "finding the blocks";
	err = walk_image(walk, &analysis->image);
	if (!err && !walk->blocks.nr && !walk->managed_heaps.nr && analysis->image.unread.nr)
		return refuse_missing_state(&analysis->image);
	if (!err && walk->unsupported && !walk->blocks.nr && !walk->managed_heaps.nr)
		return mp_error(
			ENOTSUP,
			"%s uses %s, which snapshot does not support; 'memprof heap -p PID' shows what the process allocates from now on",
			analysis->image.name, walk->unsupported);
	err = err ?: check_room(analysis, max_bytes);
	err = err ?: check_interrupt();
	progress->stage = "following the pointers";
	return err ?: mark(analysis);
}

int heap_analysis_name(struct heap_analysis *analysis, struct progress *progress)
{
	const struct walk *walk = &analysis->walk;

	progress->stage = "finding the holders";
	return holders_find(&(struct holders_input){ &analysis->image, walk->blocks.items,
						     walk->blocks.nr, analysis->graph,
						     check_interrupt },
			    &analysis->holders);
}

void heap_analysis_fini(struct heap_analysis *analysis)
{
	holders_fini(&analysis->holders);
	reach_graph_free(take(analysis->graph));
	walk_fini(&analysis->walk);
	process_image_fini(&analysis->image);
}
