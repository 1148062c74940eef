// SPDX-License-Identifier: GPL-2.0-only
#include "profilers/snapshot/holders/shape.h"

/* Damaged DWARF may describe a small type that has any number of members. */
#define MAX_VISITED 65536
#define MAX_DEPTH 64

struct flattening {
	struct search *search;
	struct shape *shape;
	struct buf members;
	size_t nr_visited;
};

/* Where in the type a slot is. */
struct place {
	u64 offset;
	struct type *outermost, *innermost; /* the program's own structures around it */
	Dwarf_Die *member;		    /* its innermost member of those */
	bool is_last;
	int depth;
};

/* What is left when the pointers, the arrays and the containers are taken away. */
static struct type *final_type(struct type *type)
{
	for (int depth = 0; depth < MAX_DEPTH; depth++) {
		const struct container *container = type_container(type);

		if (container)
			type = container->element;
		else if (type->kind == TYPE_POINTER || type->kind == TYPE_ARRAY)
			type = type_target(type);
		else
			break;
	}
	return type;
}

/* Each unit has its own copy of a type. Names are interned. */
static bool is_same(const struct type *a, const struct type *b)
{
	return b && *a->scoped_name && a->scoped_name == b->scoped_name;
}

/* Returns its index, which is past the end if memory has run out. */
static size_t add_slot(struct flattening *flat, enum slot_kind kind, struct type *type,
		       const struct place *place)
{
	struct search *search = flat->search;
	struct slot slot = { kind, .offset = place->offset, .type = type };

	if (kind <= SLOT_WORDS) {
		const char *text = NULL;

		slot.members = search_text(search, "%s", buf_string(&flat->members));
		if (place->member)
			text = search_text(search, "%s%s", type_name(place->outermost),
					   slot.members + strspn(slot.members, "[]"));
		slot.step = step_at(search, text, place->member);
	}
	if (kind <= SLOT_CONTAINER) {
		slot.is_link = is_same(final_type(type), place->outermost) ||
			       is_same(final_type(type), place->innermost);
		flat->shape->has_pointers = true;
	}
	return search_check(search, vec_push(&flat->shape->slots, slot)) ?
		       flat->shape->slots.nr - 1 :
		       SIZE_MAX;
}

static void flatten(struct flattening *flat, struct type *type, struct place place);

/* Returns the governing slot, or NULL if @inner has none for it to govern. */
static struct slot *add_governed(struct flattening *flat, enum slot_kind kind, struct type *type,
				 struct place place, struct type *inner, u64 inner_offset)
{
	size_t index = add_slot(flat, kind, type, &place);
	struct slot *slot;

	if (index == SIZE_MAX)
		return NULL;
	place.offset = inner_offset;
	place.is_last = false;
	flatten(flat, inner, place);
	slot = &flat->shape->slots.items[index];
	slot->nr_inner = flat->shape->slots.nr - index - 1;
	if (!slot->nr_inner)
		flat->shape->slots.nr = index;
	return slot->nr_inner ? slot : NULL;
}

static void flatten_array(struct flattening *flat, struct type *type, struct place place)
{
	struct type *element = type_target(type);
	bool is_flexible = place.is_last && place.offset && type->count <= 1;
	struct slot *slot;

	if (is_flexible) {
		flat->shape->is_flexible = true;
		flat->shape->least_size = place.offset;
	}
	if (element->kind == TYPE_NUMBER || !element->size) {
		size_t index = type->size >= WORD || is_flexible ?
				       add_slot(flat, SLOT_WORDS, type, &place) :
				       SIZE_MAX;

		if (index != SIZE_MAX)
			flat->shape->slots.items[index].is_flexible = is_flexible;
		return;
	}
	buf_puts(&flat->members, "[]");
	slot = add_governed(flat, SLOT_ARRAY, type, place, element, 0);
	if (slot)
		slot->is_flexible = is_flexible;
}

static void flatten_members(struct flattening *flat, struct type *type, struct place place)
{
	size_t size = flat->members.size;

	if (!type->is_library) {
		place.outermost = place.outermost ?: type;
		place.innermost = type;
	}
	vec_for_each(member, &type->members) {
		struct place inner = place;

		inner.is_last &= member == &type->members.items[type->members.nr - 1];
		if (member->name && starts_with(member->name, "_vptr"))
			continue;
		/* Rust calls the members of a tuple "__0". */
		if (member->name && !type->is_library) {
			bool is_number = starts_with(member->name, "__") &&
					 strchr("0123456789", member->name[2]);

			buf_printf(&flat->members, ".%s", member->name + 2 * is_number);
			inner.member = &member->die;
		}
		if (member->is_variant) {
			struct slot *slot = add_governed(flat, SLOT_VARIANT, type, inner,
							 member->type, member->offset);

			if (slot)
				slot->variant = member;
		} else {
			inner.offset += member->offset;
			flatten(flat, member->type, inner);
		}
		flat->members.size = size;
	}
}

/* As in MaybeUninit, a union may only be there to leave its one member uninitialized. */
static bool has_one_member(const struct type *type)
{
	size_t count = 0;

	vec_for_each(member, &type->members)
		count += member->type->size >= WORD;
	return type->is_library && count == 1;
}

static void flatten(struct flattening *flat, struct type *type, struct place place)
{
	const struct container *container = type_container(type);

	if (++flat->nr_visited > MAX_VISITED || ++place.depth > MAX_DEPTH)
		return;
	if (container && container->kind != CONTAINER_INLINE)
		add_slot(flat, SLOT_CONTAINER, type, &place);
	else if (container && container->count_at != CONTAINER_ABSENT)
		add_governed(flat, SLOT_OPTIONAL, type, place, container->element,
			     container->element_at);
	else if (type->kind == TYPE_POINTER && type_target(type)->kind != TYPE_FUNCTION)
		add_slot(flat, SLOT_POINTER, type, &place);
	else if (type->kind == TYPE_ARRAY)
		flatten_array(flat, type, place);
	else if (type->kind == TYPE_STRUCT || (type->kind == TYPE_UNION && has_one_member(type)))
		flatten_members(flat, type, place);
	else if (type->kind != TYPE_POINTER && type->size >= WORD)
		add_slot(flat, SLOT_WORDS, type, &place);
}

struct shape *shape_of(struct search *search, struct type *type)
{
	struct flattening flat = { search, map_get(&search->shape_by_type, (uintptr_t)type) };

	if (flat.shape || !type->size || type->kind <= TYPE_FUNCTION)
		return flat.shape;
	flat.shape = calloc(1, sizeof(*flat.shape));
	if (!search_check(search, flat.shape ? vec_push(&search->shapes, flat.shape) : -ENOMEM)) {
		free(flat.shape);
		return NULL;
	}
	*flat.shape = (struct shape){ search->shapes.nr, type, type->size };
	search_check(search, map_put(&search->shape_by_type, (uintptr_t)type, flat.shape));
	flatten(&flat, type, (struct place){ .is_last = true });
	buf_fini(&flat.members);
	return flat.shape;
}

void shapes_fini(struct search *search)
{
	vec_for_each(shape, &search->shapes) {
		vec_fini(&(*shape)->slots);
		free(*shape);
	}
	vec_fini(&search->shapes);
	map_fini(&search->shape_by_type, NULL);
	map_fini(&search->offset_steps, free);
}

u32 shape_name(struct search *search, struct shape *shape, enum shape_name form)
{
	static const char *const suffixes[] = { "", " node", " table", "[]", "" };

	if (!shape->names[form])
		shape->names[form] =
			search_type(search, search_text(search, "%s%s%s",
							form == NAME_AROUND ? "block with " : "",
							type_name(shape->type), suffixes[form]));
	return shape->names[form];
}

const struct step *offset_step(struct search *search, u32 type, u32 offset)
{
	struct step *step =
		map_ensure(&search->offset_steps, (u64)type << 32 | offset, sizeof(*step));
	const char *name = search->result->types.items[type];

	if (!search_check(search, step ? 0 : -ENOMEM) || step->text)
		return step;
	step->text = offset == UINT32_MAX ? search_text(search, "%s[]", name) :
					    search_text(search, "%s+%u", name, offset);
	step->file = "";
	return step;
}
