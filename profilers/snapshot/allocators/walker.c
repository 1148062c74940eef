// SPDX-License-Identifier: GPL-2.0-only
#include <elf.h>
#include <stdarg.h>

#include "profilers/snapshot/allocators/walker.h"

#define MAX_PROBLEMS 8

#define X86_SYSCALL 0x050f
#define ARM64_SYSCALL 0xd4000001

bool walker_next_copied(struct walker *walker, u64 *address, u64 end, u64 alignment)
{
	const struct process_piece *pieces = walker->image->pieces.items;
	size_t count = walker->image->pieces.nr, next;

	for (;;) {
		u64 at = (*address + alignment - 1) & -alignment;

		if (at < *address || at >= end)
			return false;
		*address = at;
		if (walker_at(walker, at, 8))
			return true;
		next = bisect(i, count, pieces[i].start <= at);
		if (next == count)
			return false;
		*address = pieces[next].start;
	}
}

u64 walker_unclaimed_end(const struct walker *walker, u64 address)
{
	const range_set *set = &walker->unclaimed;
	size_t i = range_set_first_after(set, address);

	return i < set->nr && set->items[i].start <= address ? set->items[i].end : address;
}

u64 walker_resident(const struct process_image *image, u64 start, u64 end)
{
	if (start >= end)
		return 0;
	return reach_bytes_within(&image->resident, start, end) +
	       reach_bytes_within(&image->swapped, start, end);
}

int walker_add_arena(struct walker *walker, enum walk_allocator allocator, const char *format, ...)
{
	struct walk_arena *arena = vec_add(&walker->walk->arenas);
	va_list arguments;

	if (!arena) {
		walker_check(walker, -ENOMEM);
		return -1;
	}
	arena->allocator = allocator;
	va_start(arguments, format);
	vsnprintf(arena->name, sizeof(arena->name), format, arguments);
	va_end(arguments);
	return (int)walker->walk->arenas.nr - 1;
}

void walker_add_own(struct walker *walker, u64 start, u64 end)
{
	walker_check(walker, range_set_add(&walker->walk->own, start, end));
}

void walker_add_span(struct walker *walker, int arena, u64 start, u64 end)
{
	if (start >= end)
		return;
	walker_add_own(walker, start, end);
	walker_check(walker,
		     vec_push(&walker->walk->spans, (struct walk_span){ start, end, arena }));
}

void walker_add_free(struct walker *walker, int arena, u64 start, u64 end)
{
	if (start >= end)
		return;
	walker_arena(walker, arena)->free_bytes += end - start;
	walker_arena(walker, arena)->resident_bytes += walker_resident(walker->image, start, end);
}

static void merge_blocks(struct walker *walker)
{
	struct reach_block *blocks = walker->walk->blocks.items;
	size_t old = walker->nr_merged, added = walker->walk->blocks.nr - old;
	auto_free struct reach_block *copy = NULL;

	walker->nr_merged += added;
	if (!old || !added || blocks[old - 1].address < blocks[old].address)
		return;
	copy = malloc(added * sizeof(*copy));
	if (!copy) {
		walker_check(walker, -ENOMEM);
		return;
	}
	memcpy(copy, blocks + old, added * sizeof(*copy));
	for (size_t to = old + added; added;) {
		bool takes_old = old && blocks[old - 1].address > copy[added - 1].address;

		blocks[--to] = takes_old ? blocks[--old] : copy[--added];
	}
}

static int by_start(const void *a, const void *b)
{
	return COMPARE(((const struct walk_span *)a)->start, ((const struct walk_span *)b)->start);
}

void walker_merge(struct walker *walker)
{
	merge_blocks(walker);
	vec_sort(&walker->walk->spans, by_start);
	walker_check(walker, range_set_subtract(&walker->unclaimed, &walker->walk->own));
}

struct reach_block *walker_block_holding(struct walker *walker, u64 address)
{
	struct reach_block *blocks = walker->walk->blocks.items;
	size_t after = bisect(i, walker->nr_merged, blocks[i].address <= address);

	return after && address - blocks[after - 1].address < blocks[after - 1].size ?
		       &blocks[after - 1] :
		       NULL;
}

struct reach_block *walker_find_block(struct walker *walker, u64 address)
{
	struct reach_block *block = walker_block_holding(walker, address);

	return block && block->address == address ? block : NULL;
}

void walker_drop_block(struct walker *walker, struct reach_block *block, bool is_cached,
		       u64 header_size)
{
	const struct walk_arena *found = walk_arena_at(walker->walk, block->address);
	struct walk_arena *arena;
	int index;

	if (!found)
		return;
	index = (int)(found - walker->walk->arenas.items);
	arena = walker_arena(walker, index);
	arena->live_bytes -= block->size;
	arena->live_count--;
	if (is_cached) {
		arena->cached_bytes += header_size + block->size;
		walker_add_free(walker, index, block->address - header_size,
				block->address + block->size);
	}
	block->size = 0;
}

void walker_problem(struct walker *walker, u64 address, u64 missed_bytes, const char *format, ...)
{
	struct walk_problem problem = { address, missed_bytes };
	va_list arguments;

	if (walker->walk->nr_problems++ >= MAX_PROBLEMS)
		return;
	va_start(arguments, format);
	vsnprintf(problem.text, sizeof(problem.text), format, arguments);
	va_end(arguments);
	walker_check(walker, vec_push(&walker->walk->problems, problem));
}

const char *walker_why_unusable(const struct walker *walker, u64 address)
{
	if (range_set_overlaps(&walker->image->swapped, address, address + 1))
		return "is swapped out";
	if (range_set_overlaps(&walker->image->unread, address, address + 1))
		return "was not copied";
	return "is damaged or was being changed";
}

/* A call that will be restarted leaves the program counter at the instruction, or after it. */
bool walker_is_in_syscall(const struct walker *walker, const struct process_thread *thread)
{
	const struct reach_memory *memory = &walker->image->memory;
	bool is_x86 = walker->image->machine == EM_X86_64;
	size_t size = is_x86 ? 2 : 4;

	for (size_t back = 0; back <= size; back += size) {
		u32 instruction = 0;

		if (memory->read(memory, thread->pc - back, &instruction, size) > 0 &&
		    instruction == (is_x86 ? X86_SYSCALL : ARM64_SYSCALL))
			return true;
	}
	return false;
}
