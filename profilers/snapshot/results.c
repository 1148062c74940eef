// SPDX-License-Identifier: GPL-2.0-only
/* Sums an analysis up in the tables of a struct snapshot. */
#include <memprof/report.h>

#include "core/lib/base/format.h"
#include "profilers/snapshot/analysis.h"

enum leak_kind {
	LEAK_UNSEEN,
	LEAK_DIRECT,
	LEAK_INDIRECT,
};

struct results {
	const struct heap_analysis *analysis;
	struct snapshot *snapshot;
	struct map groups; /* of the table that is being made: a row's index + 1 */
	bool has_failed;
	u32 last_pin;
	struct snapshot_group *last_pin_row; /* or NULL */
};

static const char *keep(struct results *results, const char *text)
{
	text = intern_string(&results->snapshot->names, text ?: "");
	results->has_failed |= !text;
	return text ?: "";
}

/* Blocks of an unknown type are told apart by their size, to three bits if they are large. */
static u64 size_class(u64 size)
{
	return size <= 4096 ? size : size & -(UINT64_C(1) << (60 - __builtin_clzll(size)));
}

static u32 type_of(const struct heap_analysis *analysis, u32 block)
{
	return analysis->holders.block_types ? analysis->holders.block_types[block] : 0;
}

static u64 type_key(const struct heap_analysis *analysis, u32 block)
{
	u64 type = type_of(analysis, block);

	return type ? type << 1 | 1 : size_class(analysis->walk.blocks.items[block].size) << 1;
}

/* Adds a block to its row. Returns NULL if memory has run out. */
static struct snapshot_group *add_to_group(struct results *results, snapshot_group_vec *rows,
					   u32 index, enum leak_kind kind)
{
	static const char *const details[] = { "", "direct", "indirect" };
	const struct heap_analysis *analysis = results->analysis;
	const struct reach_block *block = &analysis->walk.blocks.items[index];
	u64 type = type_of(analysis, index);
	u64 key = type_key(analysis, index) << 2 | kind;
	uintptr_t number = (uintptr_t)map_get(&results->groups, key);
	struct snapshot_group *row = number ? &rows->items[number - 1] : vec_add(rows);

	if (!row || (!number && map_put(&results->groups, key, (void *)rows->nr)))
		return NULL;
	if (!number)
		*row = (struct snapshot_group){
			keep(results, type ? analysis->holders.types.items[type] : ""),
			details[kind], .block_size = block->size, .address = block->address
		};
	row->bytes += block->size;
	row->count++;
	if (row->block_size != block->size)
		row->block_size = MP_MISSING;
	return row;
}

static int by_bytes(const void *a, const void *b)
{
	const struct snapshot_group *left = a, *right = b;

	return COMPARE(right->pinned_bytes, left->pinned_bytes) ?:
		       COMPARE(right->bytes, left->bytes)	?:
		       COMPARE(left->address, right->address);
}

static void finish_groups(struct results *results, snapshot_group_vec *rows)
{
	vec_for_each(row, rows) {
		if (!*row->type && row->block_size != MP_MISSING)
			row->type = keep(results, TEXTF("[%" PRIu64 " bytes]", row->block_size));
		else if (!*row->type)
			row->type = keep(results,
					 TEXTF("[about %s]",
					       MP_FORMAT(MP_UNIT_BYTES, row->bytes / row->count)));
	}
	vec_sort(rows, by_bytes);
	map_fini(&results->groups, NULL);
}

/* As valgrind does it: a block is indirect if another leak holds it, but a cycle has a direct one.
 */
static int classify_leaks(const struct heap_analysis *analysis, u8 *kinds)
{
	VEC(u32) stack = {};
	int err = 0;

	for (u32 leader = 0; !err && leader < analysis->walk.blocks.nr; leader++) {
		if (kinds[leader] || reach_is_reachable(analysis->graph, leader))
			continue;
		kinds[leader] = LEAK_DIRECT;
		for (err = vec_push(&stack, leader); !err && stack.nr;) {
			size_t count;
			const u32 *targets =
				reach_targets(analysis->graph, stack.items[--stack.nr], &count);

			for (size_t i = 0; !err && i < count; i++) {
				if (targets[i] == leader ||
				    reach_is_reachable(analysis->graph, targets[i]))
					continue;
				if (!kinds[targets[i]])
					err = vec_push(&stack, targets[i]);
				kinds[targets[i]] = LEAK_INDIRECT;
			}
		}
	}
	vec_fini(&stack);
	return err;
}

static int add_leaks(struct results *results)
{
	struct snapshot *snapshot = results->snapshot;
	size_t nr_blocks = results->analysis->walk.blocks.nr;
	auto_free u8 *kinds = calloc(nr_blocks + 1, 1);
	int err = kinds ? classify_leaks(results->analysis, kinds) : -ENOMEM;

	for (u32 i = 0; !err && i < nr_blocks; i++) {
		if (kinds[i] && !add_to_group(results, &snapshot->leaks, i, kinds[i]))
			err = -ENOMEM;
	}
	finish_groups(results, &snapshot->leaks);
	vec_for_each(leak, &snapshot->leaks) {
		snapshot->summary.leaked_bytes += leak->bytes;
		snapshot->summary.leaked_count += leak->count;
	}
	return err;
}

static int add_pin(void *context, u32 block, u64 bytes)
{
	struct results *results = context;

	/* A block can pin both its first and its last page, and counts once. */
	if (!results->last_pin_row || block != results->last_pin)
		results->last_pin_row =
			add_to_group(results, &results->snapshot->pins, block, LEAK_UNSEEN);
	if (!results->last_pin_row)
		return -ENOMEM;
	results->last_pin = block;
	results->last_pin_row->pinned_bytes += bytes;
	return 0;
}

static int add_types_and_pins(struct results *results)
{
	const struct heap_analysis *analysis = results->analysis;
	struct snapshot *snapshot = results->snapshot;
	int err = 0;

	for (u32 i = 0; !err && i < analysis->walk.blocks.nr; i++)
		err = add_to_group(results, &snapshot->types, i, LEAK_UNSEEN) ? 0 : -ENOMEM;
	finish_groups(results, &snapshot->types);
	err = err ?: walk_for_each_pin(&analysis->walk, &analysis->image, add_pin, results);
	finish_groups(results, &snapshot->pins);
	return err;
}

static int add_holders(struct results *results)
{
	static const char *const kinds[] = { [HOLDER_GLOBAL] = "global",
					     [HOLDER_STACK] = "stack",
					     [HOLDER_THREAD_LOCAL] = "thread-local",
					     [HOLDER_PYTHON_MODULE] = "python",
					     [HOLDER_OTHER] = "other" };
	struct snapshot *snapshot = results->snapshot;

	_Static_assert(HOLDER_MAX_DEPTH < SNAPSHOT_MAX_DEPTH, "a file must hold every path");
	vec_for_each(from, &results->analysis->holders.tree) {
		struct snapshot_holder row = {
			.root = keep(results, from->root),
			.step = keep(results, from->step),
			.type = keep(results, from->type),
			.file = keep(results, from->file),
			.kind = kinds[from->kind],
			.line = from->line,
			.bytes = from->bytes,
			.count = from->count,
			.own_bytes = from->own_bytes,
			.own_count = from->own_count,
			.type_count = from->type_count,
			.shared_bytes = from->shared_bytes,
			.shared_with =
				from->shared_with == HOLDER_NONE ? MP_MISSING : from->shared_with,
			.address = from->address,
			.size = from->size,
			.nr_objects = from->nr_objects,
		};

		if (from->parent != HOLDER_NONE)
			row.depth = snapshot->holders.items[from->parent].depth + 1;
		if (vec_push(&snapshot->holders, row))
			return -ENOMEM;
	}
	return 0;
}

static int add_arenas(struct results *results)
{
	const struct process_image *image = &results->analysis->image;
	const struct walk *walk = &results->analysis->walk;
	struct snapshot *snapshot = results->snapshot;
	struct snapshot_summary *summary = &snapshot->summary;
	auto_buf struct buf allocators = {};
	u64 most_releasable = 0;
	int err = 0;

	vec_for_each(range, &walk->own)
		summary->heap_bytes +=
			reach_bytes_within(&image->resident, range->start, range->end) +
			reach_bytes_within(&image->swapped, range->start, range->end);
	summary->release_call = "";
	vec_for_each(arena, &walk->arenas) {
		const char *name = walk_allocator_name(arena->allocator);
		const char *call = walk_release_call(arena->allocator);

		if (!strstr(buf_string(&allocators), name))
			buf_printf(&allocators, "%s%s", allocators.size ? ", " : "", name);
		if (call &&
		    (!*summary->release_call || arena->releasable_bytes > most_releasable)) {
			summary->release_call = call;
			most_releasable = arena->releasable_bytes;
		}
		summary->free_bytes += arena->free_bytes;
		summary->resident_free_bytes += arena->resident_bytes;
		summary->releasable_bytes += arena->releasable_bytes;
		err = err   ?:
			      vec_push(&snapshot->arenas,
				       (struct snapshot_arena){
					       name, keep(results, arena->name), arena->live_bytes,
					       arena->live_count, arena->free_bytes,
					       arena->cached_bytes, arena->resident_bytes,
					       arena->releasable_bytes });
	}
	summary->allocator = keep(results, buf_string(&allocators));
	vec_for_each(heap, &walk->managed_heaps)
		err = err   ?:
			      vec_push(&snapshot->managed_heaps,
				       (struct snapshot_group){ keep(results, heap->runtime),
								keep(results, heap->advice),
								heap->ranges.nr ?
									heap->resident_bytes :
									MP_MISSING });
	return err;
}

static void add_problem(struct results *results, const char *text, u64 address, u64 missed_bytes)
{
	struct snapshot_problem row = { keep(results, text), address ?: MP_MISSING,
					missed_bytes ?: MP_MISSING };

	results->has_failed |= vec_push(&results->snapshot->problems, row);
}

static void add_problems(struct results *results)
{
	const struct process_image *image = &results->analysis->image;
	const struct walk *walk = &results->analysis->walk;
	struct snapshot_summary *summary = &results->snapshot->summary;
	u64 swapped = reach_bytes_within(&image->swapped, 0, UINT64_MAX);
	u64 lost = summary->unread_bytes - swapped;

	if (swapped)
		add_problem(results,
			    TEXTF("%s is in swap and was not read, so leaks cannot be detected",
				  MP_FORMAT(MP_UNIT_BYTES, swapped)),
			    0, swapped);
	if (lost)
		add_problem(
			results,
			TEXTF("the %s was cut short, with %s read and %s missing, so leaks cannot be detected",
			      image->is_core ? "core" : "copy",
			      MP_FORMAT(MP_UNIT_BYTES, summary->copied_bytes),
			      MP_FORMAT(MP_UNIT_BYTES, lost)),
			0, lost);
	if (walk->unsupported)
		add_problem(
			results,
			TEXTF("the program uses %s, whose blocks are left out; 'memprof heap -p PID' shows what the process allocates from now on",
			      walk->unsupported),
			0, 0);
	if (image->skipped_shared_bytes && summary->leaked_count)
		add_problem(
			results,
			TEXTF("%s of shared memory was not searched for pointers, so some unreachable blocks may be in use",
			      MP_FORMAT(MP_UNIT_BYTES, image->skipped_shared_bytes)),
			0, 0);
	summary->problems = results->snapshot->problems.nr + walk->nr_problems;
	vec_for_each(problem, &walk->problems)
		add_problem(results, problem->text, problem->address, problem->missed_bytes);
}

int heap_analysis_results(const struct heap_analysis *analysis, struct snapshot *snapshot)
{
	const struct process_image *image = &analysis->image;
	struct snapshot_summary *summary = &snapshot->summary;
	struct results results = { analysis, snapshot };
	int err = add_holders(&results) ?: add_types_and_pins(&results) ?: add_arenas(&results);

	summary->program = keep(&results, image->name);
	summary->pid = (u32)image->pid;
	summary->pause_ns = image->pause_ns;
	summary->copied_bytes = reach_bytes_within(&image->memory.written, 0, UINT64_MAX);
	summary->unread_bytes = reach_bytes_within(&image->unread, 0, UINT64_MAX);
	summary->live_count = analysis->walk.blocks.nr;
	vec_for_each(type, &snapshot->types)
		summary->live_bytes += type->bytes;
	/* A page that was not read may have the only pointer to any block. */
	if (summary->unread_bytes)
		summary->leaked_bytes = summary->leaked_count = MP_MISSING;
	else
		err = err ?: add_leaks(&results);
	add_problems(&results);
	return err ?: results.has_failed ? -ENOMEM : 0;
}

struct saving {
	const struct heap_analysis *analysis;
	struct map rows; /* by type_key(): its row + 1 */
};

static void get_block(void *context, size_t index, struct snapshot_block *block)
{
	const struct saving *saving = context;
	const struct heap_analysis *analysis = saving->analysis;
	u32 holder = analysis->holders.block_holders[index];
	const struct reach_root *root;

	reach_holder(analysis->graph, index, &root);
	block->address = analysis->walk.blocks.items[index].address;
	block->size = analysis->walk.blocks.items[index].size;
	block->holder = holder == HOLDER_NONE ? MP_MISSING : holder;
	block->type = (uintptr_t)map_get(&saving->rows, type_key(analysis, index)) - 1;
	block->is_root = root;
	block->targets = reach_targets(analysis->graph, index, &block->nr_targets);
}

int heap_analysis_save(const struct heap_analysis *analysis, const struct snapshot *snapshot,
		       const char *path)
{
	struct saving saving = { analysis };
	int err = 0;

	for (size_t i = 0; !err && i < snapshot->types.nr; i++) {
		u32 block = reach_find(analysis->graph, snapshot->types.items[i].address);

		err = map_put(&saving.rows, type_key(analysis, block), (void *)(i + 1));
	}
	err = err   ?:
		      snapshot_file_write(path, snapshot, analysis->walk.blocks.nr, get_block,
					  &saving);
	map_fini(&saving.rows, NULL);
	return err;
}
