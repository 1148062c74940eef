// SPDX-License-Identifier: GPL-2.0-only
/* Recognizes Python's objects, and reads their classes. */
#include <ctype.h>

#include "core/lib/symbols/exports.h"
#include "profilers/snapshot/holders/python.h"

/* In PyTypeObject */
#define TYPE_ITEM_SIZE 40
#define TYPE_FLAGS 168
#define TYPE_WEAK_LIST_AT 208
#define TYPE_MEMBERS 240
#define TYPE_BASE 256
#define TYPE_DICT_AT 288

#define FLAG_MANAGED_WEAK_LIST (1U << 3)
#define FLAG_HEAP_TYPE (1U << 9)
#define FLAG_READY (1U << 12)
#define FLAG_COLLECTED (1U << 14)
#define FLAG_TYPE (1U << 31)

/* PyMemberDef */
#define MEMBER_SIZE 40
#define MEMBER_IS_OBJECT 16

#define STRING_COMPACT_ASCII 0x60
#define MAX_BASES 64
#define MAX_SLOTS 1024
#define MAX_METACLASSES 4

void python_open(struct search *search)
{
	vec_for_each(module, &search->image->modules) {
		struct image *file = module->is_program || python_is_named(module->path) ?
					     module_image(module->module) :
					     NULL;
		struct python_layout layout = python_identify(file ? image_elf(file) : NULL).layout;
		GElf_Sym symbol;

		if (!layout.minor)
			continue;
		search->python = calloc(1, sizeof(*search->python));
		if (!search_check(search, search->python ? 0 : -ENOMEM))
			return;
		search->python->layout = layout;
		if (elf_find_export(image_elf(file), "_PyRuntime", &symbol))
			search->python->runtime = module->bias + symbol.st_value;
		return;
	}
}

static void free_class(void *value)
{
	struct python_class *class = value;

	vec_fini(&class->slots);
	free(class);
}

void python_close(struct search *search)
{
	if (!search->python)
		return;
	map_fini(&search->python->classes, free_class);
	map_fini(&search->python->steps, free);
	vec_fini(&search->python->modules);
	free(take(search->python));
}

static bool is_name(const char *text)
{
	for (const char *at = text; *at; at++) {
		if (!isalnum((u8)*at) && !strchr("_.<>", *at))
			return false;
	}
	return *text && !isdigit((u8)*text);
}

bool python_read_name(struct search *search, u64 address, char name[PYTHON_MAX_IDENTIFIER])
{
	const struct python_class *class = python_class_of(search, address);

	return class && class->kind == PYTHON_STRING &&
	       (search_word(search, address + PYTHON_STRING_STATE) & STRING_COMPACT_ASCII) ==
		       STRING_COMPACT_ASCII &&
	       process_image_string(search->image, address + search->python->layout.ascii_size,
				    name, PYTHON_MAX_IDENTIFIER) &&
	       is_name(name);
}

static bool read_type_name(struct search *search, u64 type, char name[PYTHON_MAX_IDENTIFIER])
{
	return process_image_string(search->image, search_word(search, type + PYTHON_TYPE_NAME),
				    name, PYTHON_MAX_IDENTIFIER);
}

/* The type of a type leads to "type", which is its own. */
static bool is_type(struct search *search, u64 address)
{
	u64 type = address;

	for (int i = 0; i < MAX_METACLASSES && type && type % WORD == 0; i++) {
		u64 meta = search_word(search, type + PYTHON_OBJECT_TYPE);
		char name[PYTHON_MAX_IDENTIFIER];

		if (!meta || !(search_word(search, meta + TYPE_FLAGS) & FLAG_TYPE))
			return false;
		if (meta == type)
			return read_type_name(search, type, name) && strcmp(name, "type") == 0 &&
			       search_word(search, address + TYPE_FLAGS) & FLAG_READY;
		type = meta;
	}
	return false;
}

static void read_slots(struct search *search, struct python_class *class, u64 type)
{
	u64 member = search_word(search, type + TYPE_MEMBERS);
	char name[PYTHON_MAX_IDENTIFIER];

	for (int i = 0; member && i < MAX_SLOTS && search_word(search, member);
	     i++, member += MEMBER_SIZE) {
		struct python_slot slot = { search_word(search, member + 2 * WORD),
					    { .file = "" } };

		if ((u32)search_word(search, member + WORD) != MEMBER_IS_OBJECT ||
		    class->slots.nr == MAX_SLOTS ||
		    !process_image_string(search->image, search_word(search, member), name,
					  sizeof(name)))
			continue;
		slot.step.text = search_text(search, "%s.%s", class->name, name);
		search_check(search, vec_push(&class->slots, slot));
	}
}

static void read_bases(struct search *search, struct python_class *class)
{
	static const struct {
		const char *name;
		enum python_kind kind;
	} built_in[] = {
		{ "int", PYTHON_LEAF },
		{ "float", PYTHON_LEAF },
		{ "bytes", PYTHON_LEAF },
		{ "str", PYTHON_STRING },
		{ "tuple", PYTHON_TUPLE },
		{ "list", PYTHON_LIST },
		{ "dict", PYTHON_DICT },
		{ "set", PYTHON_SET },
		{ "type", PYTHON_TYPE },
		{ "module", PYTHON_MODULE_OBJECT },
		{ "code", PYTHON_CODE },
		{ "weakref", PYTHON_WEAK_REFERENCE },
		{ "weakproxy", PYTHON_WEAK_REFERENCE },
		{ "weakcallableproxy", PYTHON_WEAK_REFERENCE },
		{ "weakref.ReferenceType", PYTHON_WEAK_REFERENCE },
		{ "weakref.ProxyType", PYTHON_WEAK_REFERENCE },
		{ "weakref.CallableProxyType", PYTHON_WEAK_REFERENCE },
	};
	char name[PYTHON_MAX_IDENTIFIER];
	u64 type = class->address;

	for (int i = 0; type && i < MAX_BASES; i++, type = search_word(search, type + TYPE_BASE)) {
		if (search_word(search, type + TYPE_FLAGS) & FLAG_HEAP_TYPE) {
			read_slots(search, class, type);
			continue;
		}
		for (size_t j = 0; j < ARRAY_SIZE(built_in); j++) {
			if (read_type_name(search, type, name) && !strcmp(name, built_in[j].name))
				class->kind = built_in[j].kind;
		}
	}
}

static void read_class(struct search *search, struct python_class *class, u64 type)
{
	u8 minor = search->python->layout.minor;
	u64 shared_keys_at = minor == 9 ? 864 : minor < 12 ? 872 : 880;
	char name[PYTHON_MAX_IDENTIFIER];

	*class = (struct python_class){
		.address = type,
		.name = search_text(search, "%s", read_type_name(search, type, name) ? name : "?"),
		.flags = search_word(search, type + TYPE_FLAGS),
		.basic_size = search_word(search, type + PYTHON_TYPE_SIZE),
		.item_size = search_word(search, type + TYPE_ITEM_SIZE),
		.dict_at = (s64)search_word(search, type + TYPE_DICT_AT),
		.weak_list_at = (s64)search_word(search, type + TYPE_WEAK_LIST_AT),
	};
	if (minor < 11)
		class->flags &= ~(u64)0xff;
	if (class->flags & FLAG_COLLECTED)
		class->header_size += 2 * WORD;
	if (class->flags & (FLAG_MANAGED_DICT | FLAG_MANAGED_WEAK_LIST))
		class->header_size += 2 * WORD;
	if (class->flags & FLAG_MANAGED_DICT)
		class->dict_at = -3 * (s64)WORD;
	else if (class->dict_at < 0)
		class->dict_at = 0;
	if (class->flags & FLAG_HEAP_TYPE)
		class->shared_keys = search_word(search, type + shared_keys_at);
	read_bases(search, class);
	class->type = search_type(search, class->name);
	class->data_type = search_type(search, search_text(search, "%s data", class->name));
}

struct python_class *python_class_of(struct search *search, u64 address)
{
	u64 type = search_word(search, address + PYTHON_OBJECT_TYPE);
	struct python_class *class = map_get(&search->python->classes, type);

	if (class || !is_type(search, type))
		return class;
	class = map_ensure(&search->python->classes, type, sizeof(*class));
	if (search_check(search, class ? 0 : -ENOMEM))
		read_class(search, class, type);
	return class;
}

/* An object on a free list has no references, and an array has a pointer in place of their count.
 */
static bool has_references(struct search *search, u64 address)
{
	u64 count = search_word(search, address);

	return count && count >> 32 == 0;
}

bool python_recognize(struct search *search, u32 block)
{
	const struct reach_block *range = &search->blocks[block];

	for (u64 offset = 0; offset <= 4 * WORD && offset + 2 * WORD <= range->size;
	     offset += 2 * WORD) {
		u64 address = range->address + offset;
		const struct python_class *class =
			has_references(search, address) ? python_class_of(search, address) : NULL;

		if (!class || class->header_size != offset)
			continue;
		search->claims[block].is_python = true;
		search->claims[block].offset = offset;
		search->result->block_types[block] = class->type;
		if (class->kind == PYTHON_MODULE_OBJECT)
			search_check(search, vec_push(&search->python->modules, block));
		return true;
	}
	return false;
}
