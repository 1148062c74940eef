// SPDX-License-Identifier: GPL-2.0-only
/* The paths that pointers are offered with, and the names in them. */
#include <dwarf.h>

#include "core/lib/base/format.h"
#include "profilers/snapshot/holders/search.h"

/* Beyond this many steps, blocks go to the holder before them. */
#define MAX_STEPS 200000
#define MAX_ROOTS_AND_STEPS 300000

const char *search_text(struct search *search, const char *format, ...)
{
	auto_buf struct buf text = {};
	const char *kept;

	buf_put_arguments(&text, format);
	kept = intern_string(&search->result->names, buf_string(&text));
	return search_check(search, kept && !text.failed ? 0 : -ENOMEM) ? kept : "";
}

u32 search_type(struct search *search, const char *name)
{
	struct holders *result = search->result;
	const char *kept = search_text(search, "%s", name);
	uintptr_t number = (uintptr_t)map_get(&search->type_by_name, (uintptr_t)kept);

	if (number)
		return number - 1;
	if (!search_check(search, vec_push(&result->types, kept)))
		return 0;
	search_check(search,
		     map_put(&search->type_by_name, (uintptr_t)kept, (void *)result->types.nr));
	return result->types.nr - 1;
}

/* dwarf_decl_file() refuses the file 0 of DWARF 5, which is clang's main file. */
static const char *declaring_file(Dwarf_Die *die)
{
	Dwarf_Attribute attribute;
	Dwarf_Files *files;
	Dwarf_Half version;
	Dwarf_Word number;
	Dwarf_Die unit;

	if (dwarf_formudata(dwarf_attr_integrate(die, DW_AT_decl_file, &attribute), &number) ||
	    !dwarf_cu_die(attribute.cu, &unit, &version, NULL, NULL, NULL, NULL, NULL) ||
	    (!number && version < 5) || dwarf_getsrcfiles(&unit, &files, NULL))
		return NULL;
	return dwarf_filesrc(files, number, NULL, NULL);
}

struct step step_at(struct search *search, const char *text, Dwarf_Die *die)
{
	const char *file = die && die->addr ? declaring_file(die) : NULL;
	int line;

	if (!file || dwarf_decl_line(die, &line))
		return (struct step){ text, "" };
	return (struct step){ text, search_text(search, "%s", file), line };
}

static u64 step_key(u32 parent, const char *text)
{
	return hash_word(parent, (uintptr_t)text);
}

static u32 find_path(struct search *search, u64 key)
{
	return (uintptr_t)map_get(&search->path_by_step, key) - 1;
}

/* With no memory for it, the first path is returned, which always exists. */
static u32 add_path(struct search *search, struct path path)
{
	return search_check(search, vec_push(&search->paths, path)) ? search->paths.nr - 1 : 0;
}

static u32 remember(struct search *search, u64 key, u32 path)
{
	search_check(search, map_put(&search->path_by_step, key, (void *)((uintptr_t)path + 1)));
	return path;
}

u32 path_root(struct search *search, enum holder_kind kind, const char *root, struct step step)
{
	u64 key = step_key(HOLDER_NONE, step.text);
	u32 path = find_path(search, key);

	if (path != HOLDER_NONE)
		return path;
	if (search->path_by_step.nr >= MAX_ROOTS_AND_STEPS)
		return 0;
	step.file = step.file ?: "";
	return remember(search, key,
			add_path(search, (struct path){ HOLDER_NONE, 1, kind, root, step }));
}

u32 path_child(struct search *search, u32 parent, const struct step *step, u64 source_size)
{
	u64 key = step_key(parent, step->text);
	u32 found = find_path(search, key);
	const struct path *above = &search->paths.items[parent];
	struct path path = {
		parent, above->depth + 1, above->kind, above->root, *step, source_size
	};

	if (found != HOLDER_NONE)
		return found;
	if (search->path_by_step.nr >= MAX_STEPS || search->is_guessing)
		return parent;
	for (u32 at = parent; at != HOLDER_NONE; at = search->paths.items[at].parent) {
		const struct path *earlier = &search->paths.items[at];

		if (earlier->step.text == step->text &&
		    (at == parent || earlier->source_size == source_size))
			return remember(search, key, at);
	}
	if (path.depth > HOLDER_MAX_DEPTH)
		return remember(search, key, parent);
	/* Rust does not say where members are declared. */
	if (!step->line) {
		path.step.file = above->step.file;
		path.step.line = above->step.line;
	}
	return remember(search, key, add_path(search, path));
}

u32 path_common_depth(const struct search *search, u32 a, u32 b)
{
	const struct path *paths = search->paths.items;

	while (a != b && a != HOLDER_NONE && b != HOLDER_NONE) {
		if (paths[a].depth >= paths[b].depth)
			a = paths[a].parent;
		else
			b = paths[b].parent;
	}
	return a == b && a != HOLDER_NONE ? paths[a].depth : 0;
}

void path_note_container(struct search *search, u32 index, u64 address, u64 size, u64 weight)
{
	struct path *path = &search->paths.items[index];

	if (weight > path->weight) {
		path->address = address;
		path->size = size;
		path->weight = weight;
	}
}

void path_note_object(struct search *search, u32 index, u64 address, u64 size, u64 weight)
{
	search->paths.items[index].nr_objects++;
	path_note_container(search, index, address, size, weight);
}
