// SPDX-License-Identifier: GPL-2.0-only
#include "core/base/error.h"
#include "events/selector.h"

#define BLANKS " \t\r\n"

/* The slash that ends a part, or the end of the text. Quotes and brackets hide a slash. */
static char *end_of_part(char *at)
{
	char quote = 0;

	for (int depth = 0; *at && (quote || depth || *at != '/'); at++) {
		if (quote && *at == '\\' && at[1])
			at++;
		else if (quote || *at == '"' || *at == '\'')
			quote = (char)(!quote ? *at : *at == quote ? 0 : quote);
		else if (*at == '(' || *at == '[')
			depth++;
		else if (depth && (*at == ')' || *at == ']'))
			depth--;
	}
	return at;
}

/* Reads what follows the first slash, up to the comma or the end after the last. */
static int parse_parts(struct selection *selection, char **at)
{
	while (*(*at += strspn(*at, BLANKS)) && **at != ',') {
		char *end = end_of_part(*at);

		if (strings_addf(&selection->parts, "%.*s", (int)(end - *at), *at))
			return -ENOMEM;
		*at = end + !!*end;
	}
	return 0;
}

int selector_parse(struct selector *selector, const char *text)
{
	char *at = (char *)text;

	while (*(at += strspn(at, "," BLANKS))) {
		struct selection *selection = vec_add(&selector->selections);
		size_t size = strcspn(at, ",/" BLANKS);

		if (selection)
			selection->name = strndup(at, size);
		if (!selection || !selection->name)
			return -ENOMEM;
		at += size + strspn(at + size, BLANKS);
		if (*at == '/' && (at++, parse_parts(selection, &at)))
			return -ENOMEM;
	}
	if (!selector->selections.nr)
		return mp_usage_error(
			"-e is empty; name an event, such as -e syscalls:sys_enter_mmap");
	return 0;
}

void selector_fini(struct selector *selector)
{
	vec_for_each(selection, &selector->selections) {
		free(selection->name);
		strings_fini(&selection->parts);
	}
	vec_fini(&selector->selections);
}
