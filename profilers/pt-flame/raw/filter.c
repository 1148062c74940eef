// SPDX-License-Identifier: GPL-2.0-only
#include <ctype.h>
#include <gelf.h>
#include <sys/stat.h>

#include "core/lib/base/error.h"
#include "core/lib/symbols/image.h"
#include "core/lib/symbols/kallsyms.h"
#include "core/lib/symbols/naming.h"
#include "profilers/pt-flame/raw/decoder.h"

#define FORM \
	"write 'filter FUNCTION @ FILE', 'filter FIRST / LAST @ FILE', 'filter * @ FILE' or 'filter OFFSET / SIZE @ FILE'"

/* Where names are sought: a file, or with none the kernel. */
struct scope {
	char *path;
	struct image *image;
	u64 size;
	struct interns names;
};

static void scope_fini(struct scope *scope)
{
	free(scope->path);
	image_close(scope->image);
	interns_fini(&scope->names);
}

static int scope_open(struct scope *scope, const char *file)
{
	struct stat status;
	int fd;

	scope->path = realpath(file, NULL);
	if (!scope->path || stat(scope->path, &status))
		return mp_usage_error("cannot open %s: %s", file, strerror(errno));
	if (strpbrk(scope->path, " ,\n"))
		return mp_usage_error(
			"the kernel does not accept a path with a space or a comma; move %s",
			scope->path);
	scope->size = status.st_size;
	fd = open_regular_file(scope->path, 0);
	scope->image = fd < 0 ? NULL : image_open(fd, scope->path, NULL);
	return scope->image ? 0 : mp_usage_error("%s is not a program or a library", file);
}

static u64 offset_in_file(struct image *image, u64 address)
{
	GElf_Phdr segment;

	for (int i = 0; gelf_getphdr(image_elf(image), i, &segment); i++) {
		if (segment.p_type == PT_LOAD && address - segment.p_vaddr < segment.p_filesz)
			return address - segment.p_vaddr + segment.p_offset;
	}
	return address;
}

static int find_function(struct scope *scope, const char *name, u64 *start, u64 *end)
{
	const symbol_table *table = scope->image ? image_functions(scope->image) : NULL;
	const struct symbol *found = NULL;

	if (!scope->image)
		found = kallsyms_find(kallsyms_address_of(name));
	for (size_t i = 0; table && i < table->nr; i++) {
		const struct symbol *symbol = &table->items[i];

		if (strcmp(symbol->name, name) != 0 &&
		    strcmp(symbol_readable_name(&scope->names, symbol->name) ?: "", name) != 0)
			continue;
		if (found)
			return mp_usage_error(
				"%s has several functions called '%s'; give the offset and size, or the mangled name",
				scope->path, name);
		found = symbol;
	}
	if (!found)
		return mp_usage_error(
			"%s has no function '%s'%s", scope->path ?: "the kernel", name,
			scope->path ? "" : "; for a function of a program, add @ FILE");
	*start = scope->image ? offset_in_file(scope->image, found->start) : found->start;
	*end = *start + found->end - found->start;
	return 0;
}

static int parse_number(const char *text, u64 *value)
{
	char *rest;

	errno = 0;
	*value = strtoull(text, &rest, 0);
	return *rest || errno ? mp_usage_error("'%s' is not a number", text) : 0;
}

static int find_range(struct scope *scope, const char *first, const char *last, u64 *start,
		      u64 *end)
{
	u64 other = 0;
	int err;

	if (strcmp(first, "*") == 0 && scope->image && !last) {
		*end = scope->size;
		return 0;
	}
	err = isdigit((u8)*first) ? parse_number(first, start) :
				    find_function(scope, first, start, end);
	if (err || !last)
		return err;
	if (!isdigit((u8)*last))
		return find_function(scope, last, &other, end);
	err = parse_number(last, &other);
	*end = *start + other;
	return err;
}

static char *trim(char *text)
{
	size_t size = text ? strlen(text) : 0;

	while (size && isspace((u8)text[size - 1]))
		text[--size] = '\0';
	return text ? text + strspn(text, " \t\n") : NULL;
}

static int parse_filter(struct address_filters *filters, char *text)
{
	guarded(scope_fini) struct scope scope = {};
	char *last = strsep(&text, "@"), *file = trim(text);
	char *first = trim(strsep(&last, "/")), *action = strsep(&first, " \t");
	/* To the CPU, perf's "tracestop" is the kernel's "stop". It has no other kind. */
	bool stops = strcmp(action, "tracestop") == 0;
	u64 start = 0, end = 0;
	int err;

	if (!first || (!stops && strcmp(action, "filter") != 0))
		return mp_usage_error(FORM);
	err = file ? scope_open(&scope, file) : 0;
	err = err ?: find_range(&scope, trim(first), trim(last), &start, &end);
	if (err)
		return err;
	if (end <= start)
		return mp_usage_error("the range is empty; " FORM);
	buf_printf(&filters->text, "%s%s 0x%" PRIx64 "/0x%" PRIx64 "%s%s", filters->nr++ ? "," : "",
		   stops ? "stop" : "filter", start, end - start, file ? "@" : "",
		   scope.path ?: "");
	*(file ? &filters->has_files : &filters->has_kernel) = true;
	return 0;
}

int address_filters_parse(struct address_filters *filters, const struct mp_strings *typed)
{
	int err = 0;

	for (size_t i = 0; !err && i < typed->nr; i++) {
		auto_free char *copy = strdup(typed->items[i]);
		char *rest = copy;

		if (!copy)
			return -ENOMEM;
		while (!err && rest)
			err = parse_filter(filters, strsep(&rest, ","));
	}
	return err ? error_context(err, "--address-filter") : 0;
}
