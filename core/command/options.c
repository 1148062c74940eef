// SPDX-License-Identifier: GPL-2.0-only
#include <ctype.h>

#include "core/base/error.h"
#include "core/base/suggest.h"
#include "core/base/words.h"
#include "core/command/options.h"
#include "core/output/duration.h"

/* An option as it was typed. */
struct typed_option {
	char name[SUGGEST_MAX_LENGTH]; /* with its dashes */
	const struct mp_option *option;
	void *value;
};

static bool matches(const struct mp_option *option, const char *name)
{
	if (name[1] != '-')
		return option->letter == name[1];
	return strcmp(option->name, name + 2) == 0 ||
	       (option->alias && strcmp(option->alias, name + 2) == 0);
}

static int unknown_option(const struct command_line *line, const char *name)
{
	struct suggestion suggestion = { .typed = name + strspn(name, "-") };
	char see_help[SUGGEST_MAX_LENGTH];

	array_for_each(set, line->sets) {
		for (const struct mp_option *option = set->table; option && option->name;
		     option++) {
			suggest_offer(&suggestion, option->name);
			if (option->alias)
				suggest_offer(&suggestion, option->alias);
		}
	}
	snprintf(see_help, sizeof(see_help), "see 'memprof %s --help'", line->command);
	return mp_usage_error("%s has no option '%s'; %s", line->command, name,
			      suggest_phrase(&suggestion, "--", see_help));
}

static const struct mp_option *find_in_set(const struct option_set *set, const char *name)
{
	for (const struct mp_option *option = set->table; option && option->name; option++) {
		if (matches(option, name))
			return option;
	}
	return NULL;
}

static bool find_option(const struct command_line *line, struct typed_option *typed)
{
	array_for_each(set, line->sets) {
		typed->option = find_in_set(set, typed->name);
		if (typed->option) {
			typed->value = (char *)set->values + typed->option->offset;
			return true;
		}
	}
	return false;
}

static int set_uint(const struct typed_option *typed, const char *text)
{
	const struct mp_option *option = typed->option;
	char *end;
	u64 value;

	errno = 0;
	value = strtoull(text, &end, 10);
	if (!isdigit((u8)*text) || *end || errno || value < option->min || value > option->max)
		return mp_usage_error(
			"%s takes %s, a whole number from %" PRIu64 " to %" PRIu64 ", not '%s'",
			typed->name, option->argument, option->min, option->max, text);
	*(u64 *)typed->value = value;
	return 0;
}

static int set_seconds(const struct typed_option *typed, const char *text)
{
	const struct mp_option *option = typed->option;
	u64 ns;

	if (!duration_scan(text, NS_PER_SEC, &ns) || ns < option->min || ns > option->max)
		return mp_usage_error(
			"%s takes seconds from %.10g to %.10g, such as 2 or 0.5, or a time in " DURATION_UNITS
			", not '%s'",
			typed->name, (double)option->min / 1e9, (double)option->max / 1e9, text);
	*(u64 *)typed->value = ns;
	return 0;
}

static int set_milliseconds(const struct typed_option *typed, const char *text)
{
	const struct mp_option *option = typed->option;
	u64 ns;

	if (!duration_scan(text, NS_PER_MS, &ns) || ns % NS_PER_MS ||
	    ns / NS_PER_MS < option->min || ns / NS_PER_MS > option->max)
		return mp_usage_error("%s takes whole milliseconds from %" PRIu64 " to %" PRIu64
				      ", such as 500, or a time such as 0.5s or 2min, not '%s'",
				      typed->name, option->min, option->max, text);
	*(u64 *)typed->value = ns / NS_PER_MS;
	return 0;
}

static int append(struct mp_strings *list, const char *text)
{
	const char **items = reallocarray(list->items, list->nr + 1, sizeof(*items));

	if (!items)
		return -ENOMEM;
	items[list->nr++] = text;
	list->items = items;
	return 0;
}

/* A second value would silently replace the first. */
static int note_given(struct command_line *line, const struct typed_option *typed, const char *text)
{
	vec_for_each(earlier, &line->given) {
		if (earlier->value != typed->value)
			continue;
		if (text && earlier->text && typed->option->type != MP_OPTION_LIST &&
		    strcmp(text, earlier->text) != 0)
			return mp_usage_error(
				"%s takes one value, and was given '%s' and '%s'; drop one",
				typed->name, earlier->text, text);
		if (earlier->option == typed->option)
			return 0;
	}
	return vec_push(&line->given, (struct given_option){ typed->option, typed->value, text });
}

static int set_flag(struct command_line *line, const struct typed_option *typed)
{
	*(bool *)typed->value = true;
	return note_given(line, typed, NULL);
}

/* @attached is a value within the option's own word. Without one, the next word is taken. */
static int set_option(struct command_line *line, const struct typed_option *typed,
		      const char *attached, char ***next)
{
	const char *text = attached;
	int err;

	if (typed->option->type == MP_OPTION_FLAG)
		return attached ? mp_usage_error("%s takes no value", typed->name) :
				  set_flag(line, typed);
	if (!text && typed->option->type == MP_OPTION_OPTIONAL)
		text = "";
	if (!text && **next && !starts_with(**next, "--"))
		text = *(*next)++;
	if (!text)
		return mp_usage_error("%s needs a value: %s %s", typed->name, typed->name,
				      typed->option->argument);
	err = note_given(line, typed, text);
	if (err)
		return err;

	switch (typed->option->type) {
	case MP_OPTION_UINT:
		return set_uint(typed, text);
	case MP_OPTION_SECONDS:
		return set_seconds(typed, text);
	case MP_OPTION_MILLISECONDS:
		return set_milliseconds(typed, text);
	case MP_OPTION_LIST:
		return append(typed->value, text);
	default:
		*(const char **)typed->value = text;
		return 0;
	}
}

static int parse_long(struct command_line *line, const char *word, char ***next)
{
	const char *equals = strchrnul(word, '=');
	struct typed_option typed;

	snprintf(typed.name, sizeof(typed.name), "%.*s", (int)(equals - word), word);
	if (!find_option(line, &typed))
		return unknown_option(line, typed.name);
	return set_option(line, &typed, *equals ? equals + 1 : NULL, next);
}

static int parse_letters(struct command_line *line, const char *word, char ***next)
{
	struct typed_option typed;

	/* "-pid 1" means --pid, and not -p with the value "id". */
	snprintf(typed.name, sizeof(typed.name), "-%s", word);
	if (find_option(line, &typed))
		return unknown_option(line, word);

	for (const char *letter = word + 1; *letter; letter++) {
		snprintf(typed.name, sizeof(typed.name), "-%c", *letter);
		if (!find_option(line, &typed))
			return unknown_option(line, word);
		if (typed.option->type != MP_OPTION_FLAG)
			return set_option(line, &typed, letter[1] ? letter + 1 : NULL, next);
		if (set_flag(line, &typed))
			return -ENOMEM;
	}
	return 0;
}

int options_parse(struct command_line *line, char **argv)
{
	int err = 0;

	while (!err && *argv) {
		const char *word = *argv++;

		if (strcmp(word, "--") == 0) {
			line->program = argv;
			return *argv ? 0 : mp_usage_error("a program must follow '--'");
		}
		if (strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0)
			line->wants_help = true;
		else if (starts_with(word, "--"))
			err = parse_long(line, word, &argv);
		else if (word[0] == '-' && word[1])
			err = parse_letters(line, word, &argv);
		else
			err = append(&line->operands, word);
	}
	return err;
}

void options_fini(struct command_line *line)
{
	array_for_each(set, line->sets) {
		for (const struct mp_option *option = set->table; option && option->name;
		     option++) {
			if (option->type == MP_OPTION_LIST)
				free(((struct mp_strings *)((char *)set->values + option->offset))
					     ->items);
		}
	}
	free(line->operands.items);
	vec_fini(&line->given);
}

bool option_is_given(const struct mp_option *option, const void *values)
{
	const void *value = (const char *)values + option->offset;

	switch (option->type) {
	case MP_OPTION_FLAG:
		return *(const bool *)value;
	case MP_OPTION_LIST:
		return ((const struct mp_strings *)value)->nr;
	case MP_OPTION_UINT:
	case MP_OPTION_SECONDS:
	case MP_OPTION_MILLISECONDS:
		return *(const u64 *)value;
	default:
		return *(const char *const *)value;
	}
}

const struct mp_option *options_find_given(const struct command_line *line, const char *names)
{
	vec_for_each(given, &line->given) {
		if (has_word(names, given->option->name))
			return given->option;
	}
	return NULL;
}

const struct mp_option *options_find(const struct command_line *line, const char *word)
{
	char name[SUGGEST_MAX_LENGTH];

	snprintf(name, sizeof(name), "%.*s", (int)strcspn(word, "="), word);
	return find_in_set(&line->sets[0], name) ?: find_in_set(&line->sets[1], name);
}

/* The option in @word that takes the next word as its value, or NULL. */
static const struct mp_option *find_awaiting(const struct command_line *line, const char *word)
{
	const struct mp_option *option = NULL;

	if (word[1] == '-') {
		option = strchr(word, '=') ? NULL : options_find(line, word);
	} else {
		for (const char *letter = word + 1; *letter; letter++) {
			if (option && option->type != MP_OPTION_FLAG)
				return NULL;
			option = options_find(line, (char[]){ '-', *letter, '\0' });
		}
	}
	if (option && (option->type == MP_OPTION_FLAG || option->type == MP_OPTION_OPTIONAL))
		return NULL;
	return option;
}

const struct mp_option *options_skim(struct command_line *line, char **argv)
{
	const struct mp_option *awaiting = NULL;

	for (; *argv; argv++) {
		if (awaiting && !starts_with(*argv, "--"))
			awaiting = NULL;
		else if ((*argv)[0] == '-' && (*argv)[1])
			awaiting = find_awaiting(line, *argv);
		else
			append(&line->operands, *argv);
	}
	return awaiting;
}
