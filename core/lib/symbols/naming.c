// SPDX-License-Identifier: GPL-2.0-only
#include <memprof/error.h>

#include "core/lib/symbols/demangle.h"
#include "core/lib/symbols/go_table.h"
#include "core/lib/symbols/lines.h"
#include "core/lib/symbols/naming.h"

#define JIT_RETRY_NS NS_PER_MS

const char *symbol_readable_name(struct interns *names, const char *name)
{
	auto_free char *demangled = name ? symbol_demangle(name, DEMANGLE_NAME) : NULL;
	const char *shown = demangled ?: name;
	auto_buf struct buf text = {};

	if (!name)
		return NULL;
	buf_put(&text, shown, demangled ? strlen(demangled) : strcspn(name, "@"));
	buf_puts(&text, ends_with(name, "@plt") ? "@plt" : "");
	return intern_string(names, buf_string(&text));
}

static const char *function_name(struct interns *names, const struct source_place *place)
{
	auto_buf struct buf name = {};

	lines_put_scopes(&name, place);
	if (!name.size || !place->function)
		return symbol_readable_name(names, place->function);
	buf_puts(&name, place->function);
	return intern_string(names, buf_string(&name));
}

static const char *source_path(struct interns *names, const struct source_place *place)
{
	auto_buf struct buf path = {};

	if (!place->file)
		return NULL;
	/* A reproducible build has a relative folder, which libdw has put in front already. */
	if (*place->file != '/' && place->folder && *place->folder == '/')
		buf_printf(&path, "%s/", place->folder);
	buf_puts(&path, place->file);
	return intern_string(names, buf_string(&path));
}

/*
 * Whether the linker has merged the function with identical ones. A library's usual aliases, such
 * as lseek64 and __libc_malloc, are not worth the search.
 */
static bool is_merged(struct mp_module *module, struct lines *lines, const struct symbol *symbol,
		      u64 address)
{
	struct interns *names = &module->owner->names;
	const char *alias = symbol_readable_name(names, symbol->alias);
	const char *name = alias ? symbol_readable_name(names, symbol->name) : NULL;

	if (!name || *alias == '_' || strstr(alias, name) || !lines_is_merged(lines, address))
		return false;
	if (!module->has_noted_merging)
		mp_note("the linker has merged identical functions of %s, such as %s and %s, so a frame may show either name; link with --icf=none to tell them apart",
			module->name, name, alias);
	module->has_noted_merging = true;
	return true;
}

/* @frames[0] comes with what is known without the file. Returns the number of frames. */
static size_t name_in_image(struct site *site, struct image *image, struct mp_frame *frames)
{
	struct source_place places[MAX_INLINE_DEPTH];
	struct interns *names = &site->module->owner->names;
	struct mp_frame frame = frames[0];
	const struct symbol *symbol;
	struct symbol unbiased;
	struct lines *lines;
	u64 address, bias;
	size_t count;

	if (!image_address_of(image, site->offset - site->is_return, &address))
		return 1;
	symbol = symbol_table_find(image_functions(image), address);
	lines = image_lines(image, &bias);
	if (symbol)
		unbiased =
			(struct symbol){ symbol->start - bias, symbol->end - bias, symbol->name };
	count = lines ? lines_find(lines, address - bias, symbol ? &unbiased : NULL, places) : 0;
	if (!count && image_go_table(image))
		count = go_table_find(image_go_table(image), address, places);
	if (!count)
		places[count++] = (struct source_place){};
	/*
	 * The symbol has the public name, where DWARF may have one such as __GI___libc_malloc. Of
	 * merged functions, the name must be that of the function whose lines are shown.
	 */
	if (symbol && !(places[count - 1].function && lines &&
			is_merged(site->module, lines, symbol, address - bias))) {
		places[count - 1].function = symbol->name;
		places[count - 1].unscoped = (Dwarf_Die){};
	}
	frame.offset = address + site->is_return - (symbol ? symbol->start : 0);

	for (size_t i = 0; i < count; i++) {
		frame.function = function_name(names, &places[i]);
		frame.file = source_path(names, &places[i]);
		frame.line = frame.file ? places[i].line : 0;
		frame.flags = i + 1 < count ? MP_FRAME_INLINED : 0;
		frames[i] = frame;
	}
	return count;
}

static void name_from_list(const struct site *site, struct mp_frame *frame)
{
	struct mp_module *module = site->module;
	u64 address = site->offset - site->is_return;
	const struct symbol *symbol;

	if (module->kind == MODULE_KERNEL) {
		symbol = kallsyms_find(address);
	} else {
		if (!symbol_table_find(&module->jit.symbols, address))
			jit_refresh(&module->jit, &module->owner->names);
		symbol = symbol_table_find(&module->jit.symbols, address);
	}
	if (!symbol)
		return;
	frame->function = symbol->name;
	frame->module = symbol->module ?: frame->module;
	frame->offset = site->offset - symbol->start;
}

/* Java lists its code only when it exits. Each look at the list takes several system calls. */
static void name_if_listed_since(struct site *site)
{
	struct jit *jit = &site->module->jit;

	if (symbol_table_find(&jit->symbols, site->offset - site->is_return) ||
	    now_ns() - jit->sought_ns > JIT_RETRY_NS)
		name_from_list(site, site->frames);
}

void site_name(struct site *site)
{
	struct mp_frame frames[MAX_INLINE_DEPTH];
	struct mp_module *module = site->module;
	struct image *image;
	size_t count = 1;

	if (site->frames) {
		if (site_needs_name(site))
			name_if_listed_since(site);
		return;
	}
	frames[0] = (struct mp_frame){ .module = module->name, .offset = site->offset };
	if (module->kind == MODULE_KERNEL || module->kind == MODULE_JIT)
		name_from_list(site, frames);
	else if ((image = module_image(module)))
		count = name_in_image(site, image, frames);

	site->frames = malloc(count * sizeof(*frames));
	if (site->frames) {
		memcpy(site->frames, frames, count * sizeof(*frames));
		site->nr_frames = count;
	}
}
