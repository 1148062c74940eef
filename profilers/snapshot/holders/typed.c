// SPDX-License-Identifier: GPL-2.0-only
/* Offers the pointers of objects whose types are known, and walks their containers. */
#include "profilers/snapshot/holders/shape.h"

/* Containers within containers are walked at once to this depth, and else later. */
#define MAX_WALK_DEPTH 8
/* A block may be this much larger than what was asked for, with old contents there. */
#define MAX_SLACK 16
#define MIN_BLOCK 24
#define CHECKED_ELEMENTS 8

struct scan {
	struct search *search;
	u32 path;			/* of the object, unless it is a variable */
	struct root_variable *variable; /* or NULL */
	u64 end;			/* of its block, if a flexible array reaches to there */
	const struct slot *last_slot;	/* of a variable, whose paths are slow to find */
	u32 last_path;
};

/* The addresses within a variable that has only a value are offsets in that value. */
static u64 read_word(struct scan *scan, u64 address)
{
	const struct root_variable *variable = scan->variable;
	u64 word = 0;

	if (!variable || !variable->bytes || address >= variable->type->size)
		return search_word(scan->search, address);
	memcpy(&word, variable->bytes + address, MIN(WORD, variable->type->size - address));
	return word;
}

static bool makes_step(const struct scan *scan, const struct slot *slot)
{
	return scan->variable || (slot->step.text && !slot->is_link);
}

static u32 path_of(struct scan *scan, const struct slot *slot)
{
	struct root_variable *variable = scan->variable;
	struct search *search = scan->search;
	struct step step = slot->step;

	if (!variable)
		return makes_step(scan, slot) ? path_child(search, scan->path, &step, 0) :
						scan->path;
	if (slot != scan->last_slot) {
		if (!step.line)
			step = step_at(search, NULL, &variable->die);
		step.text = search_text(search, "%s%s%s", variable->prefix, variable->name,
					slot->members);
		scan->last_slot = slot;
		scan->last_path = path_root(search, variable->kind,
					    search_text(search, "%s", variable->name), step);
	}
	return scan->last_path;
}

static u64 object_address(const struct scan *scan, u64 address)
{
	return scan->variable && scan->variable->bytes ? 0 : address;
}

/* For the pointer of @slot that lies at @address. */
static void offer_slot(struct scan *scan, const struct slot *slot, u64 address, struct offer offer)
{
	struct search *search = scan->search;
	u32 block = search_find(search, offer.pointer);

	if (block == REACH_NONE)
		return;
	offer.path = path_of(scan, slot);
	if (offer.rank == RANK_WEAK) {
		if (search->claims[block].is_claimed)
			return;
		offer.path = path_child(search, offer.path, &search->weak_step, 0);
	}
	if (makes_step(scan, slot))
		path_note_object(search, offer.path, object_address(scan, address),
				 slot->kind == SLOT_CONTAINER ? slot->type->size : WORD,
				 search->blocks[block].size);
	if (search->claims[block].is_python)
		offer.rank = MAX(offer.rank, RANK_WORD);
	if (scan->variable && scan->variable->kind == HOLDER_STACK && offer.rank >= RANK_WORD)
		offer.rank = MAX(offer.rank, RANK_STACK_WORD);
	else if (scan->variable && scan->variable->kind == HOLDER_STACK &&
		 offer.rank != RANK_OWNER && search->claims[block].nr_pointers)
		/* Pointers on stacks were not counted, so this one is not the only one. */
		offer.rank = scan->variable->is_transient ? RANK_LOCAL : RANK_LIST_END;
	search_offer(search, block, offer);
}

static void scan_pointer(struct scan *scan, struct slot *slot, u64 address)
{
	struct offer offer = { read_word(scan, address), .rank = RANK_POINTER };

	if (!offer.pointer)
		return;
	offer.shape = slot->target =
		slot->target ?: shape_of(scan->search, type_target(slot->type));
	if (!offer.shape)
		offer.rank = RANK_WORD;
	else if (slot->is_link && !scan->variable)
		offer.rank = RANK_LINK;
	offer_slot(scan, slot, address, offer);
}

static void scan_words(struct scan *scan, const struct slot *slot, u64 address, u64 size)
{
	search_for_each(at, scan->search, roundup(address, WORD), WORD, address + size)
		offer_slot(scan, slot, at,
			   (struct offer){ read_word(scan, at), .rank = RANK_WORD });
}

static bool is_alive(struct scan *scan, const struct container *pointer, u64 control)
{
	u64 count = search_word(scan->search, control + (pointer->element_at ? 0 : WORD));

	/* libc++ stores one less than the number of owners. */
	return pointer->is_libcxx ? (s64)count >= 0 : (s32)count > 0;
}

static void scan_smart_pointer(struct scan *scan, struct slot *slot,
			       const struct container *pointer, u64 address)
{
	struct search *search = scan->search;
	u64 start = read_word(scan, address + pointer->pointer_at), control = 0;
	struct offer offer = { start + pointer->element_at,
			       .extent = pointer->is_array ? EXTENT_ARRAY : EXTENT_ONE,
			       .rank = pointer->kind == CONTAINER_UNIQUE ? RANK_OWNER :
									   RANK_SHARED };

	if (pointer->control_at != CONTAINER_ABSENT)
		control = read_word(scan, address + pointer->control_at);
	if (!start && !control)
		return;
	offer.shape = slot->target = slot->target ?: shape_of(search, pointer->element);
	if (pointer->vtable_at != CONTAINER_ABSENT)
		offer.shape = shape_of_trait_object(search,
						    read_word(scan, address + pointer->vtable_at));
	if (pointer->kind == CONTAINER_WEAK) {
		offer.rank = RANK_WEAK;
		if (!is_alive(scan, pointer, control))
			offer.extent = EXTENT_DEAD;
	}
	if (control && search_find(search, control) != search_find(search, offer.pointer)) {
		offer_slot(scan, slot, address,
			   (struct offer){ control, .extent = EXTENT_DEAD, .rank = offer.rank });
		if (offer.extent == EXTENT_DEAD)
			return;
	}
	offer_slot(scan, slot, address, offer);
}

struct walk {
	struct scan *scan;	 /* of the object that has the container */
	const struct slot *slot; /* or NULL, if the path is known */
	struct shape *shape;
	u32 path;
	u64 bytes;
	struct shape *last_values;
};

static u64 walk_read(void *context, u64 address)
{
	struct walk *walk = context;

	return read_word(walk->scan, address);
}

static bool walk_storage(void *context, u64 address, u64 size, enum container_storage role)
{
	struct walk *walk = context;
	struct search *search = walk->scan->search;
	u32 block = search_find(search, address);
	u64 offset;

	if (block == REACH_NONE)
		return false;
	if (walk->slot)
		walk->path = path_of(walk->scan, take(walk->slot));
	offset = address - search->blocks[block].address;
	/* It has an allocator of its own, or it is being changed, or it is not there any more. */
	if (offset >= MAX_SLACK || size > search->blocks[block].size - offset) {
		search_offer(search, block,
			     (struct offer){ address, .rank = RANK_INTERIOR, .path = walk->path });
		return false;
	}
	if (!search_take(search, block, walk->path,
			 shape_name(search, walk->shape, (enum shape_name)role)))
		return false;
	search->claims[block].is_python = false;
	walk->bytes += search->blocks[block].size;
	return true;
}

static void scan_objects(struct scan *scan, struct shape *shape, u64 address, u64 count);

static void walk_values(void *context, struct type *type, u64 address, u64 count)
{
	struct walk *walk = context;
	struct scan scan = { walk->scan->search, walk->path };

	if (type->size < WORD)
		return;
	if (!walk->last_values || walk->last_values->type != type)
		walk->last_values = shape_of(scan.search, type);
	if (walk->last_values)
		scan_objects(&scan, walk->last_values, address, count);
}

static void walk_container(struct walk *walk, u64 address)
{
	const struct container_visitor visitor = { walk_read, walk_storage, walk_values, walk };
	struct search *search = walk->scan->search;
	struct type *type = walk->shape->type;

	search->walk_depth++;
	container_walk(type_container(type), address, &visitor);
	search->walk_depth--;
	if (walk->bytes)
		path_note_container(search, walk->path, object_address(walk->scan, address),
				    type->size, walk->bytes);
}

void typed_walk(struct search *search, struct deferred_walk deferred)
{
	struct walk walk = { &(struct scan){ search }, NULL, deferred.shape, deferred.path };

	walk_container(&walk, deferred.address);
}

static void scan_container(struct scan *scan, struct slot *slot, u64 address)
{
	const struct container *container = type_container(slot->type);
	struct search *search = scan->search;

	if (container->kind < CONTAINER_ARRAY)
		return scan_smart_pointer(scan, slot, container, address);
	if (container->is_borrowed)
		return offer_slot(scan, slot, address,
				  (struct offer){ read_word(scan, address + container->pointer_at),
						  shape_of(search, container->element),
						  EXTENT_ARRAY, RANK_INTERIOR });
	slot->target = slot->target ?: shape_of(search, slot->type);
	if (!slot->target)
		return;
	if (search->walk_depth < MAX_WALK_DEPTH) {
		struct walk walk = { scan, slot, slot->target };

		walk_container(&walk, address);
		if (walk.bytes && makes_step(scan, slot))
			path_note_object(search, walk.path, 0, 0, 0);
		/* The compiler may have kept only a part of a variable. */
		if (!walk.bytes && scan->variable && scan->variable->bytes)
			scan_words(scan, slot, address, slot->type->size);
	} else {
		search_check(search, vec_push(&search->deferred_walks,
					      (struct deferred_walk){ slot->target, address,
								      path_of(scan, slot) }));
	}
}

static void scan_slots(struct scan *scan, struct slot *slot, size_t count, u64 base)
{
	for (const struct slot *end = slot + count; slot < end; slot += 1 + slot->nr_inner) {
		u64 at = base + slot->offset, size = slot->type->size, stride;

		if (slot->is_flexible && scan->end > at)
			size = scan->end - at;
		switch (slot->kind) {
		case SLOT_POINTER:
			scan_pointer(scan, slot, at);
			break;
		case SLOT_CONTAINER:
			scan_container(scan, slot, at);
			break;
		case SLOT_WORDS:
			scan_words(scan, slot, at, size);
			break;
		case SLOT_ARRAY:
			stride = type_target(slot->type)->size;
			search_for_each(element, scan->search, at, stride, at + size)
				scan_slots(scan, slot + 1, slot->nr_inner, element);
			break;
		case SLOT_VARIANT:
			if (type_variant(slot->type, read_word(scan, at + slot->type->tag_at)) ==
			    slot->variant)
				scan_slots(scan, slot + 1, slot->nr_inner, at);
			break;
		case SLOT_OPTIONAL:
			if ((u8)read_word(scan, at + type_container(slot->type)->count_at))
				scan_slots(scan, slot + 1, slot->nr_inner, at);
			break;
		}
	}
}

static void scan_objects(struct scan *scan, struct shape *shape, u64 address, u64 count)
{
	u64 size = shape->type->size;

	if (!shape->slots.nr)
		return;
	if (count > CHECKED_ELEMENTS) {
		u32 block = search_find(scan->search, address);

		if (block != REACH_NONE && !scan->search->claims[block].has_pointers)
			return;
	}
	search_for_each(at, scan->search, address, size, address + count * size)
		scan_slots(scan, shape->slots.items, shape->slots.nr, at);
}

void typed_scan_variable(struct search *search, struct root_variable *variable)
{
	struct shape *shape = shape_of(search, variable->type);

	if (shape)
		scan_objects(&(struct scan){ search, .variable = variable }, shape,
			     variable->address, 1);
}

bool typed_is_plausible(struct search *search, const struct shape *shape, u64 address)
{
	for (size_t i = 0; i < shape->slots.nr; i += 1 + shape->slots.items[i].nr_inner) {
		const struct slot *slot = &shape->slots.items[i];
		const struct container *container = type_container(slot->type);
		u64 at = address + slot->offset, word;

		if (slot->kind == SLOT_CONTAINER && !container->is_libcxx &&
		    starts_with(container->name, "std::"))
			at += container->pointer_at;
		else if (slot->kind != SLOT_POINTER)
			continue;
		word = search_word(search, at);
		if (word && !reach_area_at(&search->image->memory, word))
			return false;
	}
	return true;
}

/* A pointer of C may be to an array, or to the header of something larger. */
static u64 count_objects(struct search *search, const struct claim *claim,
			 const struct shape *shape, u64 address, u64 room)
{
	u64 size = shape->type->size, count = room / size;

	if (claim->extent == EXTENT_ARRAY ||
	    (claim->extent == EXTENT_UNKNOWN && shape->type->kind != TYPE_STRUCT &&
	     claim->offset <= MAX_HEADER))
		return count;
	if (claim->extent != EXTENT_UNKNOWN || shape->is_flexible || claim->offset > MAX_HEADER ||
	    count < 2 || room <= MIN_BLOCK)
		return 1;
	for (u64 i = 1; i < MIN(count, CHECKED_ELEMENTS); i++) {
		if (!typed_is_plausible(search, shape, address + i * size))
			return 1;
	}
	return count;
}

/*
 * Programs in C allocate several structures in one block. Scans those after the object at @start
 * that it points to, and returns whether there are any.
 */
static bool scan_companions(struct scan *scan, struct shape *shape, u64 start, u64 end)
{
	bool found = false;

	for (size_t i = 0; i < shape->slots.nr; i += 1 + shape->slots.items[i].nr_inner) {
		struct slot *slot = &shape->slots.items[i];
		u64 pointer = slot->kind == SLOT_POINTER && !slot->is_link ?
				      read_word(scan, start + slot->offset) :
				      0;
		struct shape *target;

		if (pointer < start + shape->type->size || pointer >= end)
			continue;
		found = true;
		target = shape_of(scan->search, type_target(slot->type));
		if (target && target->type->size <= end - pointer)
			scan_objects(&(struct scan){ scan->search, path_of(scan, slot) }, target,
				     pointer, 1);
	}
	return found;
}

/* The vtable knows better than a pointer to a base class does. */
static void take_class(struct search *search, u32 block)
{
	const struct reach_block *range = &search->blocks[block];
	const struct object_class *class =
		class_of_vtable(search, search_word(search, range->address));
	struct claim *claim = &search->claims[block];

	if (!class || !class->shape || class->offset + class->shape->type->size > range->size)
		return;
	if (claim->extent != EXTENT_DEAD && claim->extent != EXTENT_ARRAY &&
	    (class->offset || 2 * class->shape->type->size > range->size))
		claim->extent = EXTENT_ONE;
	claim->shape = class->shape->number;
	claim->offset = class->offset;
}

void typed_scan_block(struct search *search, u32 block)
{
	const struct reach_block *range = &search->blocks[block];
	struct scan scan = { search, search->result->block_holders[block] };
	u64 end = range->address + range->size, start, count;
	struct claim *claim = &search->claims[block];
	enum shape_name form = NAME_PLAIN;
	bool has_companions;
	struct shape *shape;

	if (claim->has_vtable)
		take_class(search, block);
	if (!claim->shape) {
		if (claim->extent != EXTENT_DEAD)
			search_scan_untyped(search, block, range->address, end, RANK_WORD);
		return;
	}
	shape = search->shapes.items[claim->shape - 1];
	start = range->address + claim->offset;
	has_companions = claim->extent == EXTENT_UNKNOWN &&
			 start + shape->type->size + MAX_SLACK <= end &&
			 scan_companions(&scan, shape, start, end);
	count = has_companions ? 1 : count_objects(search, claim, shape, start, end - start);
	if (count > 1 || shape->type->kind == TYPE_NUMBER)
		form = NAME_ARRAY;
	else if (claim->offset > MAX_HEADER)
		form = NAME_AROUND;
	if (!claim->has_vtable)
		search->result->block_types[block] = shape_name(search, shape, form);
	if (claim->extent == EXTENT_DEAD || !search->claims[block].has_pointers)
		return;
	/* A pointer to bytes says nothing of what they are. */
	if (!shape->has_pointers && claim->extent == EXTENT_UNKNOWN &&
	    (count > 1 || shape->type->kind == TYPE_NUMBER))
		return search_scan_untyped(search, block, range->address, end,
					   shape->type->kind == TYPE_NUMBER ? RANK_BUFFER :
									      RANK_WORD);
	scan.end = count == 1 ? end : 0;
	scan_objects(&scan, shape, start, count);
	search_scan_untyped(search, block, range->address, start, RANK_WORD);
	start += count * shape->type->size;
	if (!shape->is_flexible && start + MAX_SLACK <= end)
		search_scan_untyped(search, block, start, end,
				    has_companions ? RANK_POOL : RANK_WORD);
}
