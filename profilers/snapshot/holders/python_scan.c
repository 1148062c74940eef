// SPDX-License-Identifier: GPL-2.0-only
/*
 * Offers what Python's objects refer to. Globals and attributes make steps. Lists, dictionaries and
 * other built-in objects make none, and the keys of a dictionary are never read as names.
 */
#include "profilers/snapshot/holders/python.h"

#define LIST_ITEMS 24
#define DICT_KEYS 32
#define DICT_VALUES 40
#define MODULE_DICT 16
#define WEAK_REFERENCE_CALLBACK 24
#define FLAG_INLINE_VALUES (1U << 2)
#define STRING_COMPACT 0x20

/* An object with more attributes than this is being used as a dictionary, whose keys are data. */
#define MAX_ATTRIBUTES 512
#define MAX_GLOBALS 16384

/* Whose attributes a dictionary has. */
struct owner {
	const char *name; /* of a class or a module; NULL if its keys are no names */
	const struct python_class *class;
	u32 path;
	bool is_module;
};

/* The entries of a PyDictKeysObject. Each ends in its key and its value. */
struct entries {
	u64 first_key, stride, count;
};

void python_offer(struct search *search, u64 place, u32 path, enum rank best)
{
	u64 object = search_word(search, place);
	u32 block = search_find(search, object);
	struct offer offer = { object, .path = path, .rank = best };

	if (block == REACH_NONE)
		return;
	if (!search->claims[block].is_claimed && search_word(search, object) != 1)
		offer.rank = MAX(best, RANK_SHARED);
	if (!search->claims[block].is_python)
		offer.rank = RANK_INTERIOR;
	search_offer(search, block, offer);
}

/*
 * With no layout to go by: a word of a built-in object, or of the memory that it has. @data says
 * how a block that is no object is offered. If it has the size @node_size, it is the next node of a
 * list.
 */
static void offer_word(struct search *search, u64 place, struct offer data, u64 node_size)
{
	u32 block;

	data.pointer = search_word(search, place);
	block = search_find(search, data.pointer);
	if (block == REACH_NONE)
		return;
	if (search->blocks[block].size == node_size)
		data.rank = RANK_LINK;
	if (search->claims[block].is_python)
		python_offer(search, place, data.path, RANK_POINTER);
	else
		search_offer(search, block, data);
}

/* The bytes from @address to the end of its block; or of its area, if it is in no block. */
static u64 room_at(struct search *search, u64 address)
{
	u32 block = search_find(search, address);
	const struct process_piece *piece;

	if (block != REACH_NONE)
		return search->blocks[block].address + search->blocks[block].size - address;
	piece = process_image_module_at(search->image, address) ?
			process_image_piece(search->image, address) :
			NULL;
	return piece ? piece->end - address : 0;
}

/* Returns the bytes that it has from @address on, or 0 if it is no block or has been taken. */
static u64 take_data(struct search *search, u64 address, u32 path, u32 type)
{
	u32 block = search_find(search, address);

	if (block == REACH_NONE || !search_take(search, block, path, type))
		return 0;
	search->claims[block].is_python = false;
	return room_at(search, address);
}

static struct entries read_entries(struct search *search, u64 keys)
{
	u64 sizes = search_word(search, keys + WORD), room = room_at(search, keys), start;
	struct entries entries = { .stride = 3 * WORD };

	if (search->python->layout.minor < 11) {
		start = 5 * WORD + sizes * (sizes <= UINT8_MAX ? 1 : sizes <= UINT16_MAX ? 2 : 4);
		entries.count = search_word(search, keys + 4 * WORD);
	} else {
		start = 4 * WORD + (UINT64_C(1) << (sizes >> 8 & 63));
		entries.count = search_word(search, keys + 3 * WORD);
		/* Where all keys are strings, their hashes are not stored. */
		if ((u8)(sizes >> 16))
			entries.stride = 2 * WORD;
	}
	entries.first_key = keys + start + entries.stride - 2 * WORD;
	if (start > room || entries.count > (room - start) / entries.stride)
		entries.count = 0;
	return entries;
}

static const struct step *attribute_step(struct search *search, const struct owner *owner, u64 key)
{
	struct step *step =
		map_ensure(&search->python->steps,
			   hash_word(hash_word(0, (uintptr_t)owner->name), key), sizeof(*step));
	char name[PYTHON_MAX_IDENTIFIER];

	if (search_check(search, step ? 0 : -ENOMEM) && !step->text)
		*step = (struct step){ search_text(search, "%s.%s", owner->name,
						   python_read_name(search, key, name) ? name :
											 "?"),
				       "" };
	return step;
}

static void offer_member(struct search *search, const struct owner *owner, const struct step *step,
			 u64 place)
{
	u64 object = search_word(search, place);
	u32 block = search_find(search, object), path = owner->path;

	if (block == REACH_NONE || !step)
		return;
	if (owner->is_module)
		path = path_root(search, HOLDER_PYTHON_MODULE, step->text, *step);
	else if (!owner->class ||
		 search_word(search, object + PYTHON_OBJECT_TYPE) != owner->class->address)
		path = path_child(search, path, step, 0);
	if (path != owner->path)
		path_note_object(search, path, place, WORD, 1);
	python_offer(search, place, path, RANK_SOLE);
}

/* The values lie in the entries, or if the keys are shared, one after the other at @values. */
static void scan_entries(struct search *search, const struct owner *owner, struct entries entries,
			 u64 values)
{
	bool has_names =
		owner->name && entries.count <= (owner->is_module ? MAX_GLOBALS : MAX_ATTRIBUTES);

	for (u64 i = 0; i < entries.count; i++) {
		u64 key_at = entries.first_key + i * entries.stride;
		u64 value_at = values ? values + i * WORD : key_at + WORD;

		/* A name is in many dictionaries, and belongs to none of them more than to another.
		 */
		if (!values)
			python_offer(search, key_at, owner->path,
				     has_names ? RANK_LOCAL : RANK_SOLE);
		if (!has_names)
			python_offer(search, value_at, owner->path, RANK_SOLE);
		else if (search_find(search, search_word(search, value_at)) != REACH_NONE)
			offer_member(search, owner,
				     attribute_step(search, owner, search_word(search, key_at)),
				     value_at);
	}
}

static void scan_values(struct search *search, const struct owner *owner, u64 keys, u64 values,
			u64 room)
{
	struct entries entries = read_entries(search, keys);

	/* From 3.13 on, they follow a word whose first byte is their capacity. */
	if (search->python->layout.minor >= 13 && room >= WORD) {
		entries.count = MIN(entries.count, (u8)search_word(search, values));
		values += WORD;
		room -= WORD;
	}
	entries.count = MIN(entries.count, room / WORD);
	scan_entries(search, owner, entries, values);
}

static u32 data_type_of(struct search *search, const struct owner *owner, u64 dict)
{
	const struct python_class *class = owner->class ?: python_class_of(search, dict);

	return class ? class->data_type : 0;
}

static void scan_dict(struct search *search, const struct owner *owner, u64 dict)
{
	u64 keys = search_word(search, dict + DICT_KEYS);
	u64 values = search_word(search, dict + DICT_VALUES);
	u32 type = data_type_of(search, owner, dict), block = search_find(search, values);

	/* The values may lie within the object whose attributes they are. */
	if (block != REACH_NONE && !search->claims[block].is_python)
		scan_values(search, owner, keys, values,
			    take_data(search, values, owner->path, type));
	else if (!values && take_data(search, keys, owner->path, type))
		scan_entries(search, owner, read_entries(search, keys), 0);
}

static bool take_dict(struct search *search, u64 dict, u32 path)
{
	u32 block = search_find(search, dict);
	const struct python_class *class = block != REACH_NONE && search->claims[block].is_python ?
						   python_class_of(search, dict) :
						   NULL;

	return class && class->kind == PYTHON_DICT && search_take(search, block, path, class->type);
}

static void scan_attributes(struct search *search, const struct owner *owner, u64 object)
{
	const struct python_class *class = owner->class;
	u64 dict = class->dict_at ? search_word(search, object + class->dict_at) : 0, values = 0;
	u8 minor = search->python->layout.minor;

	if (class->flags & FLAG_MANAGED_DICT && minor == 11)
		values = search_word(search, object - 4 * WORD);
	else if (class->flags & FLAG_MANAGED_DICT && minor == 12 && dict & 1)
		values = dict + 1;
	if (values)
		scan_values(search, owner, class->shared_keys, values,
			    take_data(search, values, owner->path, class->data_type));
	else if (take_dict(search, dict, owner->path))
		scan_dict(search, owner, dict);
	/* The fourth byte of inline values says whether they are still in use. */
	values = object + 2 * WORD;
	if (minor >= 13 && class->flags & FLAG_INLINE_VALUES &&
	    (u8)(search_word(search, values) >> 24))
		scan_values(search, owner, class->shared_keys, values, room_at(search, values));
}

static void scan_type(struct search *search, u64 type, u32 path, s64 dict_at)
{
	u64 dict = search_word(search, type + dict_at);
	char name[PYTHON_MAX_IDENTIFIER];

	if (process_image_string(search->image, search_word(search, type + PYTHON_TYPE_NAME), name,
				 sizeof(name)) &&
	    take_dict(search, dict, path))
		scan_dict(search, &(struct owner){ search_text(search, "%s", name), .path = path },
			  dict);
}

static void offer_items(struct search *search, u64 items, u64 count, u32 path)
{
	for (u64 i = 0; i < count; i++)
		python_offer(search, items + i * WORD, path, RANK_SOLE);
}

/* Returns the offset in @object of the words that its built-in type does not account for. */
static u64 scan_built_in(struct search *search, const struct python_class *class, u64 object,
			 u64 room, u32 path)
{
	u64 length = search_word(search, object + PYTHON_OBJECT_LENGTH), items;

	/* The count of references is left out, since it changes without any insertion. */
	if (class->kind == PYTHON_LIST || class->kind == PYTHON_DICT || class->kind == PYTHON_SET)
		path_note_container(search, path, object + PYTHON_OBJECT_LENGTH, 2 * WORD, length);

	switch (class->kind) {
	case PYTHON_STRING:
		if (search_word(search, object + PYTHON_STRING_STATE) & STRING_COMPACT)
			return room;
		return PYTHON_STRING_STATE + WORD;
	case PYTHON_LEAF:
		return room;
	case PYTHON_TUPLE:
		offer_items(search, object + TUPLE_ITEMS, MIN(length, room / WORD), path);
		return room;
	case PYTHON_LIST:
		items = search_word(search, object + LIST_ITEMS);
		room = take_data(search, items, path, class->data_type);
		offer_items(search, items, MIN(length, room / WORD), path);
		return LIST_ITEMS + 2 * WORD;
	case PYTHON_DICT:
		scan_dict(search, &(struct owner){ .path = path }, object);
		return DICT_VALUES + WORD;
	case PYTHON_WEAK_REFERENCE:
		python_offer(search, object + WEAK_REFERENCE_CALLBACK, path, RANK_SOLE);
		return WEAK_REFERENCE_CALLBACK + 4 * WORD;
	case PYTHON_TYPE:
		scan_type(search, object, path, class->dict_at);
		return 2 * WORD;
	default:
		return 2 * WORD;
	}
}

static bool is_known_word(const struct python_class *class, u64 offset)
{
	vec_for_each(slot, &class->slots) {
		if (slot->offset == offset)
			return true;
	}
	return (s64)offset == class->weak_list_at;
}

static void scan_object(struct search *search, u32 block)
{
	const struct reach_block *range = &search->blocks[block];
	u64 object = range->address + search->claims[block].offset;
	u64 room = range->size - search->claims[block].offset, end, offset;
	struct python_class *class = python_class_of(search, object);
	struct owner owner = { .class = class, .path = search->result->block_holders[block] };
	struct offer data;

	if (!class)
		return;
	owner.name = class->name;
	offset = scan_built_in(search, class, object, room, owner.path);
	scan_attributes(search, &owner, object);
	vec_for_each(slot, &class->slots) {
		if (slot->offset < room)
			offer_member(search, &owner, &slot->step, object + slot->offset);
	}
	data = (struct offer){ .rank = RANK_LIST_END,
			       .path = owner.path,
			       .type = class->data_type };
	/* Before 3.11, a code object keeps the frame of its last call, with its old contents. */
	data.extent = class->kind == PYTHON_CODE ? EXTENT_DEAD : EXTENT_PYTHON_DATA;
	/* A frame, a generator and a type have items that their length may not count. */
	end = class->item_size ? room : MIN(room, class->basic_size);
	for (; offset + WORD <= end; offset += WORD) {
		if (!is_known_word(class, offset))
			offer_word(search, object + offset, data, 0);
	}
	if (!class->is_offered)
		python_offer(search, object + PYTHON_OBJECT_TYPE, owner.path, RANK_LOCAL);
	class->is_offered = true;
}

void python_scan_block(struct search *search, u32 block)
{
	const struct reach_block *range = &search->blocks[block];
	struct offer data = { .extent = EXTENT_PYTHON_DATA,
			      .rank = RANK_LIST_MIDDLE,
			      .path = search->result->block_holders[block],
			      .type = search->result->block_types[block] };

	if (!search->claims[block].has_pointers)
		return;
	if (search->claims[block].is_python)
		return scan_object(search, block);
	search_for_each(at, search, range->address, WORD, range->address + range->size)
		offer_word(search, at, data, range->size);
}

/* NULL if it has none. The name is among the first entries. */
static const char *module_name(struct search *search, u64 dict)
{
	struct entries entries = read_entries(search, search_word(search, dict + DICT_KEYS));
	char name[PYTHON_MAX_IDENTIFIER];

	for (u64 i = 0; i < MIN(entries.count, 16); i++) {
		u64 key_at = entries.first_key + i * entries.stride;

		if (python_read_name(search, search_word(search, key_at), name) &&
		    strcmp(name, "__name__") == 0 &&
		    python_read_name(search, search_word(search, key_at + WORD), name))
			return search_text(search, "%s", name);
	}
	return NULL;
}

struct module_globals {
	struct owner owner;
	u64 dict;
};

/* Every function refers to its module's globals, so those are claimed before anything else. */
void python_offer_modules(struct search *search)
{
	VEC(struct module_globals) modules = {};

	vec_for_each(block, &search->python->modules) {
		u64 module = search->blocks[*block].address + search->claims[*block].offset;
		u64 dict = search_word(search, module + MODULE_DICT);
		struct owner owner = { module_name(search, dict), .is_module = true };

		if (!owner.name || !reach_is_reachable(search->input->graph, *block))
			continue;
		owner.path = path_root(search, HOLDER_PYTHON_MODULE, owner.name,
				       (struct step){ owner.name });
		search_offer(search, *block,
			     (struct offer){ module, .rank = RANK_OWNER, .path = owner.path });
		if (take_dict(search, dict, owner.path))
			search_check(search,
				     vec_push(&modules, (struct module_globals){ owner, dict }));
	}
	/* What the main module shares with another, it has usually imported from there. */
	for (int is_main = 0; is_main <= 1; is_main++) {
		vec_for_each(module, &modules) {
			if ((strcmp(module->owner.name, "__main__") == 0) == is_main)
				scan_dict(search, &module->owner, module->dict);
		}
	}
	vec_fini(&modules);
}

u32 python_garbage_path(struct search *search)
{
	if (!search->python->garbage_path) {
		const char *name = search_text(search, "[Python objects with no holder]");

		search->python->garbage_path =
			path_root(search, HOLDER_OTHER, name, (struct step){ name });
	}
	return search->python->garbage_path;
}
