// SPDX-License-Identifier: GPL-2.0-only
#include <dwarf.h>

#include <memprof/error.h>

#include "core/lib/base/map.h"
#include "core/lib/symbols/line_table.h"
#include "core/lib/symbols/lines.h"
#include "core/lib/symbols/section.h"

enum {
	MAX_ORIGINS = 16
};

/* What is read from a compilation unit when an address first falls in it. */
struct unit {
	Dwarf_Die die;
	struct line_table table;
	code_ranges functions;
	const char *missing_dwo;
	bool is_unreadable; /* libdw cannot parse all of its entries */
};

/*
 * libdw finds a unit through .debug_aranges, which clang leaves out, and scans it at each lookup.
 */
struct lines {
	struct split_dwarf *split;
	struct cursor line_section;
	u64 code_start;
	code_ranges unit_ranges;
	struct map units;
	struct line_table all_sequences; /* read by lines_is_merged() */
	bool has_supplement, has_noted_dwo, has_noted_unreadable;
};

/* All that describes the code at one address. */
struct match {
	struct unit *unit;
	Dwarf_Die *function; /* or NULL */
};

static void add_ranges(const struct lines *lines, Dwarf_Die *die, code_ranges *ranges)
{
	struct code_range range = { .die = *die };
	Dwarf_Addr base;

	for (ptrdiff_t at = 0; (at = dwarf_ranges(die, at, &base, &range.start, &range.end)) > 0;) {
		if (range.start >= lines->code_start && range.start < range.end &&
		    vec_push(ranges, range))
			return;
	}
}

struct lines *lines_new(Dwarf *dwarf, struct split_dwarf *split)
{
	struct lines *lines = calloc(1, sizeof(*lines));
	Dwarf_CU *unit = NULL;
	Dwarf_Die die;

	if (!lines)
		return NULL;
	lines->split = split;
	lines->has_supplement = section_contents(dwarf_getelf(dwarf), ".debug_sup").left;
	lines->line_section = section_contents(dwarf_getelf(dwarf), ".debug_line");
	lines->code_start = section_code_start(dwarf_getelf(dwarf));
	while (dwarf_get_units(dwarf, unit, &unit, NULL, NULL, &die, NULL) == 0)
		add_ranges(lines, &die, &lines->unit_ranges);
	code_ranges_sort(&lines->unit_ranges);
	return lines;
}

static void free_unit(void *value)
{
	struct unit *unit = value;

	line_table_fini(&unit->table);
	vec_fini(&unit->functions);
	free(unit);
}

void lines_free(struct lines *lines)
{
	if (!lines)
		return;
	vec_fini(&lines->unit_ranges);
	map_fini(&lines->units, free_unit);
	line_table_fini(&lines->all_sequences);
	free(lines);
}

/*
 * Lambdas and the methods of local classes lie within other functions, or within types. Returns
 * false if an entry cannot be parsed.
 */
static bool index_functions(const struct lines *lines, Dwarf_Die *parent, code_ranges *functions,
			    int depth)
{
	Dwarf_Die die;
	int status = depth == MAX_INLINE_DEPTH ? 1 : dwarf_child(parent, &die);

	for (; status == 0; status = dwarf_siblingof(&die, &die)) {
		int tag = dwarf_tag(&die);

		if (tag == DW_TAG_subprogram)
			add_ranges(lines, &die, functions);
		if (tag != DW_TAG_inlined_subroutine && dwarf_haschildren(&die) &&
		    !index_functions(lines, &die, functions, depth + 1))
			return false;
	}
	return status > 0;
}

static struct unit *read_unit(struct lines *lines, Dwarf_Die *die)
{
	struct unit *unit = map_get(&lines->units, (uintptr_t)die->addr);
	struct cursor section = lines->line_section;
	Dwarf_Attribute attribute;
	Dwarf_Word offset;
	Dwarf_Die root;

	if (unit)
		return unit;
	unit = map_ensure(&lines->units, (uintptr_t)die->addr, sizeof(*unit));
	if (!unit)
		return NULL;
	unit->die = *die;
	if (!dwarf_formudata(dwarf_attr(die, DW_AT_stmt_list, &attribute), &offset) &&
	    cursor_take(&section, offset))
		line_table_read(&unit->table, &section, lines->code_start);
	code_ranges_sort(&unit->table.sequences);
	root = split_dwarf_unit(lines->split, die);
	unit->missing_dwo = split_dwarf_file_name(&root);
	unit->is_unreadable = !index_functions(lines, &root, &unit->functions, 0);
	code_ranges_sort(&unit->functions);
	return unit;
}

/* Moves @die to the entry that it is an instance or a definition of, if there is one. */
static bool follow_origin(Dwarf_Die *die)
{
	Dwarf_Attribute link;

	if (!dwarf_attr(die, DW_AT_abstract_origin, &link) &&
	    !dwarf_attr(die, DW_AT_specification, &link))
		return false;
	/* libdw follows the standard form into the wrong file. GNU's older form means the same. */
	if (link.form == DW_FORM_ref_sup4)
		link.form = DW_FORM_GNU_ref_alt;
	return link.form != DW_FORM_ref_sup8 && dwarf_formref_die(&link, die);
}

static Dwarf_Attribute *inherited(Dwarf_Die die, unsigned int name, Dwarf_Attribute *attribute)
{
	for (int i = 0; !dwarf_attr(&die, name, attribute); i++) {
		if (i == MAX_ORIGINS || !follow_origin(&die))
			return NULL;
	}
	return attribute;
}

static const char *string_of(const Dwarf_Die *die, unsigned int name)
{
	Dwarf_Attribute attribute;

	return dwarf_formstring(inherited(*die, name, &attribute));
}

/* DWARF 2 and 3 have only the second attribute. */
static const char *mangled_name(const Dwarf_Die *die)
{
	return string_of(die, DW_AT_linkage_name) ?: string_of(die, DW_AT_MIPS_linkage_name);
}

static int likeness(const struct code_range *function, const struct symbol *symbol)
{
	const char *name = mangled_name(&function->die) ?: string_of(&function->die, DW_AT_name);

	return (name && strcmp(name, symbol->name) == 0) + (function->start == symbol->start) +
	       (function->end == symbol->end);
}

/* gold leaves a discarded function at its offset in its section, where real code may be. */
static Dwarf_Die *find_function(const struct unit *unit, u64 address, const struct symbol *symbol)
{
	struct overlaps found;
	size_t best = 0;

	code_ranges_find(&unit->functions, address, &found);
	for (size_t i = 1; symbol && i < found.nr; i++) {
		if (likeness(found.items[i], symbol) > likeness(found.items[best], symbol))
			best = i;
	}
	return found.nr ? &found.items[best]->die : NULL;
}

static struct match find_match(struct lines *lines, u64 address, const struct symbol *symbol)
{
	struct overlaps units, sequences;
	struct match match = {};

	code_ranges_find(&lines->unit_ranges, address, &units);
	for (size_t i = units.nr; !match.function && i--;) {
		struct unit *unit = read_unit(lines, &units.items[i]->die);

		if (!unit)
			break;
		/* Only the line table tells for certain which code was discarded. */
		code_ranges_find(&unit->table.sequences, address, &sequences);
		if (sequences.nr)
			match = (struct match){ unit, find_function(unit, address, symbol) };
	}
	return match;
}

static const char *file_name(struct unit *unit, u64 number)
{
	Dwarf_Files *files;

	return dwarf_getsrcfiles(&unit->die, &files, NULL) ?
		       NULL :
		       dwarf_filesrc(files, number, NULL, NULL);
}

/* Merged functions have a sequence each. A function's own starts at its declaration, or soon after.
 */
static const struct line_row *find_row(const struct match *match, u64 address)
{
	const struct line_table *table = &match->unit->table;
	const struct code_range *best = NULL;
	struct overlaps found;
	u32 least = UINT32_MAX;
	Dwarf_Attribute attribute;
	Dwarf_Word declared = 0;

	code_ranges_find(&table->sequences, address, &found);
	if (found.nr > 1 && match->function)
		dwarf_formudata(inherited(*match->function, DW_AT_decl_line, &attribute),
				&declared);
	for (size_t i = 0; i < found.nr; i++) {
		u32 distance = table->rows.items[found.items[i]->first_row].line - declared;

		if (distance <= least) {
			least = distance;
			best = found.items[i];
		}
	}
	return best ? line_table_row(table, best, address) : NULL;
}

/* Moves @scope to the function that was inlined into it at the address, if there is one. */
static bool enter_inlined(Dwarf_Die *scope, u64 address)
{
	Dwarf_Die die;
	int status = dwarf_child(scope, &die);

	while (status == 0) {
		int tag = dwarf_tag(&die);

		if (tag == DW_TAG_subprogram || dwarf_haspc(&die, address) <= 0) {
			status = dwarf_siblingof(&die, &die);
		} else if (tag == DW_TAG_inlined_subroutine) {
			*scope = die;
			return true;
		} else {
			status = dwarf_child(&die, &die);
		}
	}
	return false;
}

/* The number of the file is from the line table of the program, also in a .dwo. */
static void read_call_site(struct unit *unit, Dwarf_Die *inlined, struct source_place *place)
{
	Dwarf_Word file, line = 0;
	Dwarf_Attribute attribute;

	place->file = dwarf_formudata(dwarf_attr(inlined, DW_AT_call_file, &attribute), &file) ?
			      NULL :
			      file_name(unit, file);
	dwarf_formudata(dwarf_attr(inlined, DW_AT_call_line, &attribute), &line);
	place->line = (int)line;
}

Dwarf_Die *lines_function(struct lines *lines, u64 address)
{
	return lines->has_supplement ? NULL : find_match(lines, address, NULL).function;
}

bool lines_is_merged(struct lines *lines, u64 address)
{
	struct line_table *all = &lines->all_sequences;
	struct overlaps found;

	/* lld keeps nothing of a merged function but its sequence, which can be in any unit. */
	if (!all->omits_rows) {
		all->omits_rows = true;
		for (struct cursor section = lines->line_section; section.left;)
			line_table_read(all, &section, lines->code_start);
		code_ranges_sort(&all->sequences);
	}
	code_ranges_find(&all->sequences, address, &found);
	return found.nr > 1;
}

static void note_missing_dwo(struct lines *lines, const struct unit *unit)
{
	if (!lines->has_noted_dwo)
		mp_note("%s has no lines or inlined functions for some code, because its split DWARF is missing or is from another build; restore %s, or put the package at %s.dwp",
			lines->split->path, unit->missing_dwo, lines->split->path);
	lines->has_noted_dwo = true;
}

static void note_unreadable(struct lines *lines)
{
	if (!lines->has_noted_unreadable)
		mp_note("%s has no lines or inlined functions for some code, because libdw cannot read its DWARF, as happens with clang's -minimize-addr-in-v5=Form; build it with plain -g",
			lines->split->path);
	lines->has_noted_unreadable = true;
}

size_t lines_find(struct lines *lines, u64 address, const struct symbol *symbol,
		  struct source_place places[MAX_INLINE_DEPTH])
{
	struct match match = find_match(lines, address, symbol);
	const struct line_row *row = match.unit ? find_row(&match, address) : NULL;
	Dwarf_Die scopes[MAX_INLINE_DEPTH];
	struct source_place place = {};
	size_t depth;

	if (!row)
		return 0;
	/* The line could be that of any function that was inlined here. */
	if (!match.function && match.unit->missing_dwo) {
		note_missing_dwo(lines, match.unit);
		return 0;
	}
	if (match.unit->is_unreadable) {
		note_unreadable(lines);
		return 0;
	}
	place.folder = string_of(&match.unit->die, DW_AT_comp_dir);
	place.file = file_name(match.unit, row->file);
	place.line = (int)row->line;
	places[0] = place;
	if (!match.function)
		return 1;

	scopes[0] = *match.function;
	for (depth = 1; depth < MAX_INLINE_DEPTH; depth++) {
		scopes[depth] = scopes[depth - 1];
		if (!enter_inlined(&scopes[depth], address))
			break;
	}
	for (size_t i = 0; i < depth; i++) {
		Dwarf_Die *scope = &scopes[depth - 1 - i];

		place.function = mangled_name(scope);
		place.unscoped = place.function ? (Dwarf_Die){} : *scope;
		place.function = place.function ?: string_of(scope, DW_AT_name);
		places[i] = place;
		read_call_site(match.unit, scope, &place);
	}
	return depth;
}

void lines_put_scopes(struct buf *out, const struct source_place *place)
{
	Dwarf_Die declaration = place->unscoped, unit;
	auto_free Dwarf_Die *scopes = NULL;
	int language;

	if (!declaration.addr)
		return;
	language = dwarf_srclang(dwarf_diecu(&declaration, &unit, NULL, NULL));
	/* After LTO the origin's unit has the language, and after dwz it has none. */
	for (int i = 0; i < MAX_ORIGINS && follow_origin(&declaration); i++) {
		if (dwarf_srclang(dwarf_diecu(&declaration, &unit, NULL, NULL)) > 0)
			language = dwarf_srclang(&unit);
	}
	/* The search is slow, and only g++ leaves names of internal linkage unmangled. */
	if (language != DW_LANG_C_plus_plus && language != DW_LANG_C_plus_plus_11 &&
	    language != DW_LANG_C_plus_plus_14)
		return;
	for (int i = dwarf_getscopes_die(&declaration, &scopes); i-- > 1;) {
		int tag = dwarf_tag(&scopes[i]);

		if (tag == DW_TAG_namespace)
			buf_printf(out,
				   "%s::", dwarf_diename(&scopes[i]) ?: "(anonymous namespace)");
		else if (tag == DW_TAG_class_type || tag == DW_TAG_structure_type)
			buf_printf(out, "%s::", dwarf_diename(&scopes[i]) ?: "{unnamed}");
	}
}
