// SPDX-License-Identifier: GPL-2.0-only
#include <fnmatch.h>

#include "core/lib/base/file.h"
#include "core/lib/base/map.h"
#include "core/lib/base/vec.h"
#include "core/lib/tables/text_file.h"
#include "profilers/heap/suppressions.h"

#define MAX_SUPPRESSIONS 100000
#define BLANKS " \t\r\n"

struct suppression {
	char *pattern, *glob;
	/* Without the pattern's parameters, which memprof's names lack; or NULL if it has none. */
	char *function_glob;
};

struct suppressions {
	VEC(struct suppression) items;
	struct map results; /* the number plus 1, by the address of a name */
	struct place place;
};

/* A pattern matches anywhere, unless it begins with ^ or has a $. Only * is special besides. */
static char *glob_of(const char *pattern, size_t size, bool is_anchored)
{
	auto_buf struct buf glob = {};

	if (*pattern != '^')
		buf_putc(&glob, '*');
	for (size_t i = *pattern == '^'; i < size; i++) {
		if (strchr("?[\\", pattern[i]))
			buf_putc(&glob, '\\');
		buf_putc(&glob, pattern[i]);
	}
	if (!is_anchored)
		buf_putc(&glob, '*');
	return glob.failed ? NULL : strdup(buf_string(&glob));
}

/* Where the parameters begin, or 0. They follow a name, and no further part of a name follows. */
static size_t find_parameters(const char *pattern, size_t size)
{
	size_t found = 0, depth = 0;

	for (size_t i = 0; i < size; i++) {
		if (pattern[i] == '(' && !depth++)
			found = i && !strchr("*^: ", pattern[i - 1]) ? i : 0;
		else if (pattern[i] == ')' && depth)
			depth--;
		else if (pattern[i] == ':' && !depth)
			found = 0;
	}
	return found;
}

static int add_suppression(struct suppressions *set, const char *pattern)
{
	size_t size = strcspn(pattern, "$"), parameters = find_parameters(pattern, size);
	struct suppression *added = vec_add(&set->items);

	if (!added)
		return -ENOMEM;
	added->pattern = strdup(pattern);
	added->glob = glob_of(pattern, size, pattern[size]);
	added->function_glob = parameters ? glob_of(pattern, parameters, true) : NULL;
	return added->pattern && added->glob && (added->function_glob || !parameters) ? 0 : -ENOMEM;
}

/* A # within a word is no comment: lambdas have one in their names. */
static char *trim(char *text)
{
	char *end = text += strspn(text, BLANKS);

	while (*end && (*end != '#' || (end > text && !strchr(BLANKS, end[-1]))))
		end++;
	while (end > text && strchr(BLANKS, end[-1]))
		end--;
	*end = '\0';
	return text;
}

static int read_line(void *context, char *line, size_t size)
{
	struct suppressions *set = context;
	char *pattern;

	if (strlen(line) < size)
		return place_error(
			&set->place,
			"this line has a NUL byte, so the file is not UTF-8 text; save the file in UTF-8");
	pattern = trim(line + byte_order_mark_size(line));
	if (!*pattern)
		return 0;
	line = trim(strsep(&pattern, ":"));
	if (!pattern || strcasecmp(line, "leak") != 0)
		return place_error(
			&set->place,
			"'%.60s' does not begin a suppression; write leak:PATTERN, as for LeakSanitizer",
			line);
	pattern = trim(pattern);
	if (!*pattern)
		return place_error(&set->place,
				   "the pattern is missing; name a function, a file or a library");
	if (strstr(pattern, "\xc2\xa0") || strchr("\"'", *pattern))
		return place_error(
			&set->place,
			"no name would match, since the pattern has a no-break space or is quoted; remove those characters");
	if (set->items.nr == MAX_SUPPRESSIONS)
		return place_error(
			&set->place,
			"there are more than %d suppressions; combine similar patterns with *",
			MAX_SUPPRESSIONS);
	return add_suppression(set, pattern);
}

int suppressions_read(struct suppressions **set, const char *path)
{
	*set = *set ?: calloc(1, sizeof(**set));
	if (!*set)
		return -ENOMEM;
	(*set)->place = (struct place){ path };
	return text_file_for_each_line(&(*set)->place, read_line, *set);
}

void suppressions_free(struct suppressions *set)
{
	if (!set)
		return;
	vec_for_each(item, &set->items) {
		free(item->pattern);
		free(item->glob);
		free(item->function_glob);
	}
	vec_fini(&set->items);
	map_fini(&set->results, NULL);
	free(set);
}

size_t suppressions_count(const struct suppressions *set)
{
	return set->items.nr;
}

const char *suppressions_pattern(const struct suppressions *set, size_t number)
{
	return set->items.items[number - 1].pattern;
}

static int match_name(struct suppressions *set, const char *name)
{
	uintptr_t known = (uintptr_t)map_get(&set->results, (uintptr_t)name), number = 0;

	if (known || !name || !*name)
		return known ? (int)known - 1 : 0;
	for (size_t i = 0; !number && i < set->items.nr; i++) {
		const struct suppression *item = &set->items.items[i];

		if (!fnmatch(item->glob, name, 0) ||
		    (item->function_glob && !fnmatch(item->function_glob, name, 0)))
			number = i + 1;
	}
	return map_put(&set->results, (uintptr_t)name, (void *)(number + 1)) ?: (int)number;
}

int suppressions_match(struct suppressions *set, const struct mp_frames *frames)
{
	int result = 0;

	for (size_t i = 0; !result && i < frames->nr; i++) {
		result = match_name(set, frames->items[i].module ?: "<unknown module>");
		result = result ?: match_name(set, frames->items[i].function);
		result = result ?: match_name(set, frames->items[i].file);
	}
	return result;
}
