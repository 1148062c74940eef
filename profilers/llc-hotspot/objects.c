// SPDX-License-Identifier: GPL-2.0-only
#include <memprof/symbols.h>

#include "core/lib/base/hash.h"
#include "core/lib/symbols/address_space.h"
#include "core/lib/symbols/instruction.h"
#include "core/lib/symbols/variables.h"
#include "profilers/llc-hotspot/objects.h"

enum {
	MAX_REMEMBERED = 1 << 16,
	MAX_GUARD_SIZE = 1 << 20,
	/* What lies further above any stack pointer is a mapping that the kernel merged with it. */
	STACK_HEADROOM = 1 << 16,
	/* How many mappings may lie between a module's code and its data. */
	MAX_MODULE_REGIONS = 16,
};

struct thread_stack {
	int tid;
	u64 end;
};

void objects_fini(struct objects *objects)
{
	map_fini(&objects->stacks, free);
	map_fini(&objects->first_starts, NULL);
	allocations_fini(&objects->allocations);
	buf_fini(&objects->name);
	field_names_fini(&objects->field_names);
}

static const struct address_space *space_of(struct mp_node *node, const struct mp_record *sample)
{
	static const struct address_space empty;

	return mp_address_space(node, sample->pid) ?: &empty;
}

/* The guard tells a thread's stack from a heap in which coroutines have theirs. */
static bool has_guard(const struct address_space *space, const struct mp_region *region)
{
	const struct mp_region *below = address_space_find(space, region->start - 1);

	return below && below->anonymous && below->end - below->start <= MAX_GUARD_SIZE;
}

int objects_note_stack(struct objects *objects, struct mp_node *node,
		       const struct mp_record *sample)
{
	const struct address_space *space = space_of(node, sample);
	const struct mp_region *region = NULL;
	struct thread_stack *stack;
	u64 pointer;

	if (sample->tid != sample->pid && register_value(&sample->registers, DWARF_SP, &pointer))
		region = address_space_find(space, pointer);
	if (!region || !region->anonymous || !has_guard(space, region))
		return 0;
	if (objects->stacks.nr == MAX_REMEMBERED)
		map_fini(&objects->stacks, free);
	stack = map_ensure(&objects->stacks, hash_word(region->start, sample->pid), sizeof(*stack));
	if (!stack)
		return -ENOMEM;
	if (stack->tid != sample->tid || stack->end < pointer + STACK_HEADROOM)
		*stack = (struct thread_stack){ sample->tid, pointer + STACK_HEADROOM };
	return 0;
}

/* The thread whose stack has the address, or 0. */
static int stack_owner(const struct objects *objects, struct mp_node *node, int pid,
		       const struct mp_region *region, u64 address)
{
	const struct thread_stack *stack = map_get(&objects->stacks, hash_word(region->start, pid));

	if (region->path && strcmp(region->path, "[stack]") == 0)
		return pid;
	return stack && address < stack->end && !mp_thread_has_exited(node, stack->tid) ?
		       stack->tid :
		       0;
}

/* Whether the address is in the module whose code is the nearest in that direction. */
static bool find_in_module(struct objects *objects, const struct address_space *space,
			   const struct mp_region *region, int direction, u64 address,
			   struct llc_object *object)
{
	size_t index = region - space->regions.items;
	const struct variables *variables;
	const struct variable *variable;
	struct image *image;
	struct type_walk walk;
	u64 bias, linked;

	for (int i = 0; !region->module || region->anonymous; i++) {
		index += direction;
		if (i == MAX_MODULE_REGIONS || index >= space->regions.nr)
			return false;
		region = &space->regions.items[index];
	}
	image = module_image(region->module);
	if (!image || !image_bias(image, region->start, region->offset, &bias) ||
	    !image_covers(image, address - bias))
		return false;
	linked = address - bias;
	object->module = region->module->name;
	variables = image_typed_variables(image);
	variable = variables ? variables_at(variables, linked) : NULL;
	if (!variable) {
		buf_printf(&objects->name, "[data of %s]", basename(object->module));
		object->offset = linked;
		return true;
	}
	buf_puts(&objects->name, variable->name);
	object->offset = linked - variable->address;
	object->size = variable->size;
	walk = (struct type_walk){ &objects->field_names, region->module };
	if (type_walk_start(&walk, variable, (s64)object->offset))
		object_set_field(object, type_walk_field(&walk));
	return true;
}

/* The kernel merges neighbours. A mapping that grows at one end must keep its name. */
static u64 first_start(struct map *known, int pid, const struct mp_region *region)
{
	const u64 keys[] = { hash_word(region->start, pid), hash_word(region->end - 1, pid) };
	u64 start = region->start;

	array_for_each(key, keys) {
		u64 earlier = (uintptr_t)map_get(known, *key);

		if (earlier >= region->start && earlier < region->end)
			start = earlier;
	}
	if (known->nr >= MAX_REMEMBERED)
		map_fini(known, NULL);
	array_for_each(key, keys)
		(void)map_put(known, *key, (void *)(start ?: 1));
	return start;
}

static void name_mapping(struct objects *objects, int pid, const struct mp_region *region,
			 u64 address, struct llc_object *object)
{
	struct buf *name = &objects->name;

	object->offset = address - region->start + (region->anonymous ? 0 : region->offset);
	object->size = region->end - region->start;
	if (region->path && (!region->anonymous || *region->path == '['))
		buf_puts(name, region->path);
	else
		buf_printf(name, "[anonymous %#" PRIx64 "]",
			   objects->shows_addresses ?
				   region->start :
				   first_start(&objects->first_starts, pid, region));
}

static void name_block(struct objects *objects, struct mp_node *node,
		       const struct allocation *block, u64 address, struct llc_object *object)
{
	buf_puts(&objects->name, allocation_name(&objects->allocations, node, block) ?: "[heap]");
	object->offset = address - block->address;
	object->size = block->size;
}

static const struct mp_region *find_region(struct objects *objects, struct mp_node *node,
					   const struct mp_record *sample, u64 address,
					   bool is_sure)
{
	const struct mp_region *region = address_space_find(space_of(node, sample), address);
	struct mp_record moved = *sample;

	moved.addr = address;
	/* Moved memory may have taken a file's place. */
	if (region && !region->anonymous && is_sure)
		return mp_find_region(node, &moved);
	/* Reading the mappings holds up the target, and some recovered addresses are wrong. */
	if (region || !is_sure || sample->time_ns < objects->maps_read_ns + NS_PER_SEC)
		return region;
	objects->maps_read_ns = sample->time_ns;
	return mp_find_region(node, &moved);
}

/* System V segments number their inodes apart from other anonymous memory; the path tells which. */
static u64 identity_of(const struct mp_region *region)
{
	u64 path = region->anonymous || !region->inode ? (uintptr_t)region->path : 0;

	return hash_word(hash_word(path, region->device), region->inode);
}

struct llc_object objects_find(struct objects *objects, struct mp_node *node,
			       const struct mp_record *sample, u64 address, bool is_sure)
{
	const struct address_space *space = space_of(node, sample);
	struct llc_object object = { .space = sample->pid, .position = address };
	const struct allocation *block;
	const struct mp_region *region;
	int tid;

	if (address_is_in_kernel(address))
		return (struct llc_object){ sample->in_kernel ? "[kernel data]" : NULL,
					    .position = address };
	/* The mapping of a block that realloc() has moved may be unknown, or an earlier one. */
	block = allocations_find(&objects->allocations, sample->pid, address);
	region = find_region(objects, node, sample, address, is_sure && !block);
	if (!region && !block)
		return object;
	if (region && region->shared) {
		object.space = identity_of(region);
		object.position = address - region->start + region->offset;
	}
	objects->name.size = 0;
	tid = region ? stack_owner(objects, node, sample->pid, region, address) : 0;
	if (tid)
		buf_printf(&objects->name, "[stack of %d]", tid);
	else if (block)
		name_block(objects, node, block, address, &object);
	else if (!find_in_module(objects, space, region, -1, address, &object) &&
		 !find_in_module(objects, space, region, 1, address, &object))
		name_mapping(objects, sample->pid, region, address, &object);
	object.name = buf_string(&objects->name);
	return object;
}
