// SPDX-License-Identifier: GPL-2.0-only
#include <ctype.h>
#include <math.h>

#include "core/command/options.h"
#include "core/lib/base/format.h"
#include "core/lib/base/suggest.h"
#include "core/lib/base/words.h"
#include "core/lib/output/duration.h"
#include "core/lib/output/units.h"

/* An option as it was typed. */
struct typed_option {
	char name[SUGGEST_MAX_LENGTH]; /* with its dashes */
	const struct mp_option *option;
	void *value;
};

/* perf-prof's options for all of its profilers. */
static const struct mp_hint common_hints[] = {
	{ "--sampling-limit --perfeval-cpus --perfeval-pids",
	  "to see how many events a run captures, use 'memprof stat' or --stats, and to capture fewer, use a filter or -N" },
	{ "--usage-self", "to see what memprof itself uses, run it under 'memprof mem-window'" },
	{ "-v --verbose", "--explain shows what a run opens, and where its filters run" },
	{},
};

static const char *find_advice(const struct mp_hint *hints, const char *name)
{
	for (; hints && hints->options; hints++) {
		if (has_word(hints->options, name))
			return hints->advice;
	}
	return NULL;
}

static int unknown_option(const struct command_line *line, const char *name)
{
	const char *advice = find_advice(line->hints, name) ?:
				     find_advice(line->sets[1].table ? common_hints : NULL, name);
	struct suggestion suggestion = { .typed = name + strspn(name, "-") };

	array_for_each(set, line->sets) {
		options_for_each(option, set->table) {
			suggest_offer(&suggestion, option->name);
			if (option->alias)
				suggest_offer(&suggestion, option->alias);
		}
	}
	advice = advice ?:
			  suggest_phrase(&suggestion, "--",
					 TEXTF("see 'memprof %s --help'", line->command));
	return mp_usage_error("%s has no option '%s'; %s", line->command, name, advice);
}

static bool matches(const struct mp_option *option, const char *name)
{
	if (name[1] != '-')
		return option->letter == name[1];
	return strcmp(option->name, name + 2) == 0 ||
	       (option->alias && strcmp(option->alias, name + 2) == 0);
}

static const struct mp_option *find_in_set(const struct option_set *set, const char *name)
{
	options_for_each(option, set->table) {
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

static u64 max_of(const struct mp_option *option)
{
	return option->max ?: UINT64_MAX;
}

static int set_uint(const struct typed_option *typed, const char *text)
{
	const struct mp_option *option = typed->option;
	char *end;
	u64 value;

	errno = 0;
	value = strtoull(text, &end, 10);
	if (!isdigit((u8)*text) || *end || errno || value < option->min || value > max_of(option))
		return mp_usage_error(
			"%s takes %s, a whole number from %" PRIu64 " to %" PRIu64 ", not '%s'",
			typed->name, option->argument, option->min, max_of(option), text);
	*(u64 *)typed->value = value;
	return 0;
}

static int set_seconds(const struct typed_option *typed, const char *text)
{
	const struct mp_option *option = typed->option;
	u64 ns;

	if (!duration_scan(text, NS_PER_SEC, &ns) || ns < option->min || ns > max_of(option))
		return mp_usage_error(
			"%s takes seconds from %.10g to %.10g, such as 2 or 0.5, or a time in " DURATION_UNITS
			", not '%s'",
			typed->name, (double)option->min / 1e9, (double)max_of(option) / 1e9, text);
	*(u64 *)typed->value = ns;
	return 0;
}

static int set_milliseconds(const struct typed_option *typed, const char *text)
{
	const struct mp_option *option = typed->option;
	u64 ns;

	if (!duration_scan(text, NS_PER_MS, &ns) || ns % NS_PER_MS ||
	    ns / NS_PER_MS < option->min || ns / NS_PER_MS > max_of(option))
		return mp_usage_error("%s takes whole milliseconds from %" PRIu64 " to %" PRIu64
				      ", such as 500, or a time such as 0.5s or 2min, not '%s'",
				      typed->name, option->min, max_of(option), text);
	*(u64 *)typed->value = ns / NS_PER_MS;
	return 0;
}

static int set_nanoseconds(const struct typed_option *typed, const char *text)
{
	const struct mp_option *option = typed->option;
	auto_buf struct buf range = {};
	u64 *ns = typed->value;

	if (duration_scan(text, 1, ns) && *ns >= option->min && *ns <= max_of(option))
		return 0;
	if (option->max) {
		buf_puts(&range, " from ");
		duration_put(&range, option->min);
		buf_puts(&range, " to ");
		duration_put(&range, option->max);
	}
	return mp_usage_error("%s takes a time%s in " DURATION_UNITS
			      ", such as 100us or 1.5ms, not '%s'",
			      typed->name, buf_string(&range), text);
}

static int set_size(const struct typed_option *typed, const char *text)
{
	const struct mp_option *option = typed->option;
	u64 *bytes = typed->value, max = MIN(max_of(option), INT64_MAX);
	auto_buf struct buf range = {};

	if (units_scan_bytes(text, bytes) && *bytes >= option->min && *bytes <= max)
		return 0;
	units_put_bytes(&range, option->min);
	buf_puts(&range, " to ");
	units_put_bytes(&range, max);
	return mp_usage_error("%s takes a size from %s, such as 512K, not '%s'", typed->name,
			      buf_string(&range), text);
}

static int set_real(const struct typed_option *typed, const char *text)
{
	const struct mp_option *option = typed->option;
	double *real = typed->value;
	char *end;

	*real = strtod(text, &end);
	if (end > text && (!*end || strcmp(end, "%") == 0) && isfinite(*real) &&
	    *real >= (double)option->min && (!option->max || *real <= (double)option->max))
		return 0;
	if (option->max)
		return mp_usage_error("%s takes a number from %" PRIu64 " to %" PRIu64 ", not '%s'",
				      typed->name, option->min, option->max, text);
	return mp_usage_error("%s takes a number of %" PRIu64 " or more, such as 2.5, not '%s'",
			      typed->name, option->min, text);
}

/* Returns the index of the last item among the choices, or an error. */
static int check_choices(const struct typed_option *typed, const char *text)
{
	const struct mp_option *option = typed->option;
	auto_free char *items = strdup(text);
	int index = items ? 0 : -ENOMEM;

	if (!option->choices || (option->flags & MP_OPTION_OPEN_CHOICES) ||
	    (option->type == MP_OPTION_OPTIONAL && !*text))
		return 0;
	for (char *rest = items; index >= 0 && rest;) {
		bool is_list = option->flags & MP_OPTION_COMMAS;
		const char *item = strsep(&rest, is_list ? ", " : "");

		if (*item || !is_list || !text[strspn(text, ", ")])
			index = words_choose(typed->name, item, option->choices);
	}
	return index;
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

static bool is_repeatable(const struct mp_option *option)
{
	return option->type == MP_OPTION_LIST || option->type == MP_OPTION_EVENTS;
}

static int set_value(const struct typed_option *typed, const char *text)
{
	int choice = check_choices(typed, text);

	if (choice < 0)
		return choice;
	switch (typed->option->type) {
	case MP_OPTION_UINT:
		return set_uint(typed, text);
	case MP_OPTION_SECONDS:
		return set_seconds(typed, text);
	case MP_OPTION_MILLISECONDS:
		return set_milliseconds(typed, text);
	case MP_OPTION_NANOSECONDS:
		return set_nanoseconds(typed, text);
	case MP_OPTION_SIZE:
		return set_size(typed, text);
	case MP_OPTION_REAL:
		return set_real(typed, text);
	case MP_OPTION_CHOICE:
		*(unsigned int *)typed->value = choice;
		return 0;
	case MP_OPTION_LIST:
	case MP_OPTION_EVENTS:
		return append(typed->value, text);
	default:
		*(const char **)typed->value = text;
		return 0;
	}
}

/* A second value would silently replace the first. */
static int note_given(struct command_line *line, const struct typed_option *typed, const char *text)
{
	vec_for_each(earlier, &line->given) {
		if (earlier->value != typed->value)
			continue;
		if (text && earlier->text && !is_repeatable(typed->option) &&
		    strcmp(text, earlier->text) != 0)
			return mp_usage_error(
				"%s takes one value, and was given '%s' and '%s'; give only one of them",
				typed->name, earlier->text, text);
		if (earlier->option == typed->option)
			return 0;
	}
	return vec_push(&line->given, (struct given_option){ typed->option, typed->value, text });
}

/* @attached is a value within the option's own word. Without one, the next word is taken. */
static int set_option(struct command_line *line, const struct typed_option *typed,
		      const char *attached, char ***next)
{
	const char *text = attached;

	if (typed->option->type == MP_OPTION_FLAG) {
		*(bool *)typed->value = true;
		return attached ? mp_usage_error("%s takes no value", typed->name) :
				  note_given(line, typed, NULL);
	}
	if (!text && typed->option->type == MP_OPTION_OPTIONAL)
		text = "";
	if (!text && **next && !starts_with(**next, "--"))
		text = *(*next)++;
	if (!text)
		return mp_usage_error("%s needs a value: %s %s", typed->name, typed->name,
				      typed->option->argument);
	return note_given(line, typed, text) ?: set_value(typed, text);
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
		if (set_option(line, &typed, NULL, next))
			return -ENOMEM;
	}
	return 0;
}

static int set_defaults(const struct command_line *line, const struct option_set *set)
{
	int err = 0;

	options_for_each(option, set->table) {
		struct typed_option typed = { .option = option,
					      .value = (char *)set->values + option->offset };
		bool is_given = false;

		vec_for_each(given, &line->given)
			is_given |= given->value == typed.value;
		snprintf(typed.name, sizeof(typed.name), "the default of --%s", option->name);
		if (!err && option->default_value && !is_given)
			err = set_value(&typed, option->default_value);
	}
	return err;
}

int options_parse(struct command_line *line, char **argv)
{
	int err = 0;

	while (!err && *argv) {
		const char *word = *argv++;

		if (strcmp(word, "--") == 0) {
			line->program = argv;
			err = *argv ? 0 : mp_usage_error("a program must follow '--'");
			break;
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
	array_for_each(set, line->sets)
		err = err ?: set_defaults(line, set);
	return err;
}

void options_fini(struct command_line *line)
{
	array_for_each(set, line->sets) {
		options_for_each(option, set->table) {
			struct mp_strings *list = (void *)((char *)set->values + option->offset);

			if (is_repeatable(option))
				free(list->items);
		}
	}
	free(line->operands.items);
	vec_fini(&line->given);
}

const struct given_option *options_find_given(const struct command_line *line, const char *names)
{
	vec_for_each(given, &line->given) {
		if (has_word(names, given->option->name))
			return given;
	}
	return NULL;
}

const struct mp_option *options_find(const struct command_line *line, const char *word)
{
	const char *name = TEXTF("%.*s", (int)strcspn(word, "="), word);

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
