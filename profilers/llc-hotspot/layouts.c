// SPDX-License-Identifier: GPL-2.0-only
#include <dwarf.h>

#include <memprof/record.h>

#include "core/lib/base/bisect.h"
#include "core/lib/base/buf.h"
#include "profilers/llc-hotspot/hit.h"
#include "profilers/llc-hotspot/layouts.h"

enum {
	/* After this many nested structures, each further one is listed as a single member. */
	MAX_NESTED_MEMBERS = 1024
};

struct builder {
	struct interns *names;
	struct struct_layout *layout;
	struct buf prefix;
	size_t nr_nested;
	bool has_virtual_base, failed;
};

static void free_layout(void *value)
{
	struct struct_layout *layout = value;

	if (layout)
		vec_fini(&layout->members);
	free(layout);
}

void layouts_fini(struct layouts *layouts)
{
	map_fini(&layouts->by_type, NULL);
	map_fini(&layouts->by_content, free_layout);
	interns_fini(&layouts->names);
}

static const char *keep(struct builder *builder, const char *text)
{
	const char *kept = intern_string(builder->names, text);

	builder->failed |= !kept;
	return kept ?: "";
}

static void add_member(struct builder *builder, const struct type_member *member, u64 start)
{
	struct struct_layout *layout = builder->layout;
	struct layout_member *last =
		layout->members.nr ? &layout->members.items[layout->members.nr - 1] : NULL;
	struct layout_member added = { .offset = start + member->offset,
				       .size = member->bit_field_size ?: member->type->size,
				       .is_array = member->type->kind == TYPE_ARRAY,
				       .is_bit_field = member->bit_field_size };
	auto_buf struct buf name = {};

	/* An access cannot tell apart the bit fields that share a byte. */
	if (last && last->is_bit_field && added.is_bit_field &&
	    added.offset - last->offset < last->size) {
		buf_printf(&name, "%s|%s", last->name, member->name);
		last->name = keep(builder, buf_string(&name));
		last->size = added.offset + added.size - last->offset;
		return;
	}
	buf_printf(&name, "%s%s", buf_string(&builder->prefix),
		   member->name				    ?:
			   member->type->kind == TYPE_UNION ? "(union)" :
							      "(base class)");
	added.name = keep(builder, buf_string(&name));
	name.size = 0;
	if (added.is_array && member->type->count)
		buf_printf(&name, "%s[%" PRIu64 "]", type_name(type_target(member->type)),
			   member->type->count);
	else if (member->type->kind == TYPE_UNION && !member->type->name)
		buf_puts(&name, "union");
	else
		buf_puts(&name, added.is_bit_field ? "bit field" : type_name(member->type));
	added.type = keep(builder, buf_string(&name));
	/* The size of a type that the DWARF only declares is not known, and nor is its padding. */
	if (member->type->kind == TYPE_OPAQUE)
		added.padding = MP_MISSING;
	if (added.size || added.is_array || added.padding)
		builder->failed |= vec_push(&layout->members, added);
}

static bool has_virtual_base(struct type *type)
{
	Dwarf_Die die;

	for (bool more = !dwarf_child(&type->die, &die); more;
	     more = !dwarf_siblingof(&die, &die)) {
		if (dwarf_tag(&die) == DW_TAG_inheritance && dwarf_hasattr(&die, DW_AT_virtuality))
			return true;
	}
	return false;
}

/* True for a structure whose members the user can reorder, and for an empty base class. */
static bool is_listed_in_parts(const struct type_member *member)
{
	const struct type *type = member->type;

	if (type->kind != TYPE_STRUCT)
		return false;
	if (!member->name && type->size == 1)
		return true;
	return !type->is_library && !strchr("&*", *type->scoped_name ?: '-') &&
	       !(type->members.nr && type->members.items->is_variant);
}

static void add_members(struct builder *builder, struct type *type, u64 start)
{
	const size_t size = builder->prefix.size;

	builder->has_virtual_base |= has_virtual_base(type);
	vec_for_each(member, &type->members) {
		if (!is_listed_in_parts(member) || ++builder->nr_nested > MAX_NESTED_MEMBERS) {
			add_member(builder, member, start);
			continue;
		}
		if (member->name)
			buf_printf(&builder->prefix, "%s.", member->name);
		add_members(builder, member->type, start + member->offset);
		builder->prefix.size = size;
	}
	vec_for_each(member, &type->bit_fields)
		add_member(builder, member, start);
}

static int compare_offsets(const void *left, const void *right)
{
	const struct layout_member *a = left, *b = right;

	return COMPARE(a->offset, b->offset) ?: COMPARE(a->size, b->size);
}

/* Returns a hash of the layout. Virtual bases follow the members, at a place that DWARF lacks. */
static u64 find_padding(struct struct_layout *layout, bool has_virtual_base)
{
	u64 end = 0, hash = hash_word((uintptr_t)layout->name, layout->size);

	vec_sort(&layout->members, compare_offsets);
	vec_for_each(member, &layout->members) {
		bool is_last = member + 1 == layout->members.items + layout->members.nr;
		u64 next = is_last ? layout->size : member[1].offset;

		end = MAX(end, member->offset + member->size);
		if (is_last && has_virtual_base)
			member->padding = MP_MISSING;
		member->padding = member->padding ?: next - MIN(next, end);
		hash = hash_word(hash_word(hash, (uintptr_t)member->name), member->offset);
	}
	return hash;
}

static struct struct_layout *make_layout(struct layouts *layouts, struct type *type,
					 const char *name)
{
	struct struct_layout *layout = calloc(1, sizeof(*layout)), *known;
	struct builder builder = { &layouts->names, layout };
	u64 key;

	if (!layout)
		return NULL;
	*layout = (struct struct_layout){ keep(&builder, name), type->size };
	add_members(&builder, type, 0);
	buf_fini(&builder.prefix);
	key = find_padding(layout, builder.has_virtual_base);
	known = map_get(&layouts->by_content, key);
	if (!known && !builder.failed && !map_put(&layouts->by_content, key, layout))
		return layout;
	free_layout(layout);
	return known;
}

struct struct_layout *layouts_get(struct layouts *layouts, const void *module, struct type *type,
				  const char *name)
{
	/* Split DWARF has the same offsets in each of its files. */
	u64 key = hash_bytes(hash_word((uintptr_t)module, dwarf_dieoffset(&type->die)), name,
			     strlen(name));
	struct struct_layout *layout = map_get(&layouts->by_type, key);

	if (layout)
		return layout;
	layout = make_layout(layouts, type, name);
	return layout && !map_put(&layouts->by_type, key, layout) ? layout : NULL;
}

static void tally_add(struct tally *tally, u64 weight)
{
	tally->samples++;
	tally->weight += weight;
}

void layout_count(struct struct_layout *layout, u64 offset, u64 weight, u64 address, u64 row_key)
{
	size_t after = bisect(i, layout->members.nr, layout->members.items[i].offset <= offset);
	struct layout_member *member = after ? &layout->members.items[after - 1] : NULL;

	if (!member)
		return;
	tally_add(&layout->tally, weight);
	tally_add(&member->tally, weight);
	member->row_key = row_key;
	/* In an array, the offset may lack the index. */
	if (!address || member->is_array)
		return;
	layout->nr_placed++;
	layout->nr_aligned += (address - offset) % CACHE_LINE_SIZE == 0;
}

void layouts_reset(struct layouts *layouts)
{
	struct struct_layout *layout;

	map_for_each(layout, &layouts->by_content) {
		layout->tally = (struct tally){};
		layout->nr_placed = layout->nr_aligned = 0;
		vec_for_each(member, &layout->members)
			member->tally = (struct tally){};
	}
}
