// SPDX-License-Identifier: GPL-2.0-only
#include <ctype.h>

#include "core/base/error.h"
#include "core/base/suggest.h"
#include "events/selector.h"
#include "events/tracepoint.h"

#define BLANKS " \t\r\n"

static int unknown_event(const char *pattern)
{
	struct suggestion suggestion = { .typed = pattern };
	auto_strings string_vec all = {};

	if (tracepoints_match("*:*", &all) == 0) {
		vec_for_each(name, &all)
			suggest_offer(&suggestion, *name);
	}
	return mp_usage_error(
		"no event matches '%s'; %s", pattern,
		suggest_phrase(&suggestion, "",
			       "events are tracepoints, and 'memprof list' shows them all"));
}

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

static int set_attribute(struct selection *selection, char *text)
{
	const struct {
		const char *name, **value;
	} attributes[] = { { "alias", &selection->alias },
			   { "cpus", &selection->cpus },
			   { "exec", &selection->exec } };
	struct suggestion suggestion = { .typed = strsep(&text, "=") };

	array_for_each(attribute, attributes) {
		if (strcmp(attribute->name, suggestion.typed) != 0) {
			suggest_offer(&suggestion, attribute->name);
			continue;
		}
		*attribute->value = text;
		return text && *text ? 0 :
				       mp_usage_error("%s needs a value: %s=...", attribute->name,
						      attribute->name);
	}
	if (!isalpha((u8)*suggestion.typed))
		return mp_usage_error(
			"a slash ends a filter, so '%s' is taken for an attribute; put a division in parentheses",
			suggestion.typed);
	return mp_usage_error("there is no attribute '%s'; %s", suggestion.typed,
			      suggest_phrase(&suggestion, "", "there are alias=, cpus= and exec="));
}

/* Reads what follows the first slash, up to the comma or the end after the last. */
static int parse_parts(struct selection *selection, char **at)
{
	int err = 0;

	for (bool first = true; !err; first = false) {
		char *part = *at + strspn(*at, BLANKS), *end;

		if (!*part || *part == ',') {
			*at = part;
			break;
		}
		end = end_of_part(part);
		*at = end + !!*end;
		*end = '\0';
		if (*part && first)
			selection->filter = part;
		else if (*part)
			err = set_attribute(selection, part);
	}
	return err;
}

static int parse_selection(struct selection *selection, char **at)
{
	char *pattern = *at, *end = pattern + strcspn(pattern, ",/" BLANKS);
	char *next = end + strspn(end, BLANKS);
	bool has_parts = *next == '/';
	int err = 0;

	*at = next + (has_parts || *next == ',');
	*end = '\0';
	if (strchr(pattern, ':'))
		err = tracepoints_match(pattern, &selection->names);
	if (!err && !selection->names.nr)
		err = unknown_event(pattern);
	return err || !has_parts ? err : parse_parts(selection, at);
}

int selector_parse(struct selector *selector, const char *text)
{
	char *at = selector->text = strdup(text);
	int err = at ? 0 : -ENOMEM;

	while (!err && *(at += strspn(at, "," BLANKS))) {
		struct selection *selection = vec_add(&selector->selections);

		err = selection ? parse_selection(selection, &at) : -ENOMEM;
	}
	if (!err && !selector->selections.nr)
		return mp_usage_error(
			"-e is empty; name an event, such as -e syscalls:sys_enter_mmap");
	return err;
}

void selector_fini(struct selector *selector)
{
	vec_for_each(selection, &selector->selections)
		strings_fini(&selection->names);
	vec_fini(&selector->selections);
	free(selector->text);
}
