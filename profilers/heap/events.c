// SPDX-License-Identifier: GPL-2.0-only
/* --events: emits a record for each allocation and free. */
#include "profilers/heap/heap.h"

struct block_row {
	const char *action, *pool;
	u64 address, size, bytes, lifetime_ns;
	bool held;
};

static const struct mp_field block_fields[] = {
	MP_FIELD(struct block_row, action, MP_STRING, MP_FIELD_POINTER, "\"alloc\" or \"free\""),
	POOL_FIELD(struct block_row),
	MP_FIELD(struct block_row, address, MP_UNSIGNED, MP_FIELD_HEX, "The start of the block"),
	MP_FIELD(struct block_row, size, MP_UNSIGNED, MP_FIELD_OPTIONAL | MP_FIELD_BYTES,
		 "The size of the block; missing if it was allocated before the run"),
	MP_FIELD(
		struct block_row, bytes, MP_UNSIGNED, MP_FIELD_OPTIONAL | MP_FIELD_BYTES,
		"The size of the block. With --sample, the estimated bytes of all the blocks that this sample represents"),
	MP_FIELD(struct block_row, lifetime_ns, MP_UNSIGNED, MP_FIELD_OPTIONAL,
		 "For a free, the time since the block was allocated"),
	MP_FIELD(struct block_row, held, MP_BOOL, 0,
		 "With --hold-new-stacks: the thread waits until this record has been handled"),
};

const struct mp_event heap_block_event = { "heap", block_fields, ARRAY_SIZE(block_fields),
					   .weight = &block_fields[4] };

int heap_emit_block_record(struct mp_node *node, const struct mp_record *record)
{
	int taken = mp_emit(node, record);

	return taken > 0 && !mp_has_graph(node) ? mp_print_record(node, record) : MIN(taken, 0);
}

static const struct mp_stack *lasting_stack(struct heap *heap, struct call_site *site)
{
	struct mp_stack stack = *site->stack;

	if (!site->lasting_stack && !wrappers_hide(heap, &stack))
		site->lasting_stack = mp_stack_keep(heap->node, &stack);
	return site->lasting_stack;
}

int heap_emit_block(struct heap_process *process, const struct heap_item *item,
		    const struct allocation *block)
{
	struct mp_node *node = process->heap->node;
	struct call_site *site = block->owner;
	bool is_free = item->type == HEAP_FREE;
	struct block_row row = { is_free ? "free" : "alloc",
				 heap_pool_names[item->block.pool],
				 block->address,
				 MP_MISSING,
				 MP_MISSING,
				 MP_MISSING,
				 !is_free && process->heap->is_thread_held };
	struct mp_record record = heap_record_of(process, &heap_block_event, &row, sizeof(row));
	struct mp_stack free_stack;

	record.tid = (s32)item->block.tid;
	if (site) {
		row.size = block->size;
		row.bytes = heap_weigh(process, site->pool, block->size).bytes;
		if (is_free) {
			row.lifetime_ns = process->time_ns - block->time_ns;
		} else if (mp_needs_stacks(node)) {
			record.stack = lasting_stack(process->heap, site);
		}
	}
	if (is_free && process->heap->free_stack) {
		free_stack = *process->heap->free_stack;
		record.stack = wrappers_hide(process->heap, &free_stack) ? NULL : &free_stack;
		if (record.stack && process->ring)
			record.stack = mp_stack_keep(node, record.stack);
	}
	/* The recorder's records must still be put in order with the other records of the run. */
	return process->ring && !process->heap->holds_new_stacks ?
		       mp_queue_record(node, &record) :
		       heap_emit_block_record(node, &record);
}
