// SPDX-License-Identifier: GPL-2.0-only
#include <ctype.h>

#include "core/command/offer.h"
#include "core/run/input.h"
#include "core/run/nesting.h"
#include "core/run/run.h"

enum {
	MAX_NESTING_DEPTH = 32
};

/* Reads a word as a shell would, but expands nothing. */
static const char *read_word(const char *at, struct buf *word)
{
	for (char quote = 0; *at && (quote || !isspace((u8)*at)); at++) {
		if (quote ? *at == quote : *at == '"' || *at == '\'')
			quote = (char)(quote ? 0 : *at);
		else if (*at == '\\' && at[1] &&
			 (!quote || (quote == '"' && strchr("\"\\", at[1]))))
			buf_putc(word, *++at);
		else
			buf_putc(word, *at);
	}
	return at;
}

static int split_words(string_vec *words, const char *text)
{
	int err = 0;

	while (!err && *(text += strspn(text, " \t\r\n\f\v"))) {
		auto_buf struct buf word = {};

		text = read_word(text, &word);
		err = strings_addf(words, "%s", buf_string(&word));
	}
	return err;
}

static int check_options(const struct mp_node *child)
{
	const char *name = child->profiler->name;

	if (child->line.wants_help || child->line.wants_fields)
		return mp_usage_error("for the options and fields of %s, see 'memprof %s --help'",
				      name, name);
	if (child->line.program)
		return mp_usage_error("%s runs on its parent's target; put '-- PROGRAM' at the end",
				      name);
	vec_for_each(given, &child->line.given) {
		/* perf-prof's users ask for the children within task-state/.../. */
		if (given->value == &child->settings.inherit && child->run->target.inherit)
			continue;
		if (given->option->flags & OPTION_OF_RUN)
			return mp_usage_error(
				"--%s applies to the whole run, so it goes outside %s/.../%s",
				given->option->name, name,
				given->option->letter == 'C' ? "; or use the attribute cpus=" : "");
	}
	if (child->selected->cpus && (child->profiler->flags & MP_LIVE_ONLY))
		return mp_usage_error("%s cannot take cpus=; -C limits the whole run", name);
	return 0;
}

static int check_nestable(const struct mp_node *parent, const struct mp_profiler *profiler)
{
	int depth = 0;

	if (parent->run->is_set_up)
		return mp_error(
			EINVAL,
			"%s opens the profiler %s too late; open nested profilers in setup()",
			parent->profiler->name, profiler->name);
	for (; parent; parent = parent->parent)
		depth++;
	if (depth == MAX_NESTING_DEPTH)
		return mp_usage_error("profilers nest at most %d deep", MAX_NESTING_DEPTH);
	if (profiler->main)
		return mp_usage_error("%s measures nothing, so it cannot be a source of events",
				      profiler->name);
	return 0;
}

/* The fields of a profiler that takes -e depend on its events, so only its setup() knows them. */
static bool takes_events(const struct mp_profiler *profiler)
{
	options_for_each(option, profiler->options) {
		if (option->type == MP_OPTION_EVENTS)
			return true;
	}
	return false;
}

int nesting_open(struct mp_node *parent, const struct mp_profiler *profiler,
		 const struct attributes *attributes)
{
	const char *first = attributes->filter ?: "";
	/* The first part is a filter, unless it could be the profiler's options or operands. */
	bool is_filter = *first && *first != '-' && !profiler->max_operands;
	struct settings *outermost = &parent->run->root->settings;
	auto_strings string_vec words = {};
	struct mp_node *child = NULL;
	int err = check_nestable(parent, profiler);

	if (!err && parent->line.wants_fields && offer_event(profiler, 0) &&
	    (!*first || !takes_events(profiler)))
		return node_add_offered_events(parent, profiler);
	err = err ?: split_words(&words, is_filter ? "" : first);
	err = err ?: vec_push(&words, NULL);
	err = err ?: node_new(parent->run, parent, profiler, words.items, &child);
	if (!child)
		return err;
	child->words = words;
	words = (string_vec){};
	child->selected = attributes;
	if (is_filter)
		child->settings.filter = first;
	child->settings.call_graph |= attributes->stack || attributes->max_stack;
	outermost->ring_pages = MAX(outermost->ring_pages, child->settings.ring_pages);

	err = err ?: check_options(child);
	return err ?: node_setup(child);
}

/* The records have the profiler's name, unless their own names are needed to tell them apart. */
static const char *name_for_parent(const struct mp_node *child, const struct mp_event *event)
{
	vec_for_each(other, &child->outputs) {
		if (strcmp((*other)->name, event->name) != 0)
			return event->name;
	}
	return child->profiler->flags & MP_FORWARDS ? event->name : child->profiler->name;
}

int nesting_connect(struct mp_node *child, const struct mp_event *event)
{
	static const struct attributes none;
	struct input *input;
	int err = input_new(child->parent, event, name_for_parent(child, event),
			    child->selected ?: &none, &input);

	if (err)
		return err;
	input->child = child;
	return map_put(&child->parent_inputs, (uintptr_t)event, input);
}

bool nesting_takes_late_events(const struct mp_node *node)
{
	for (; node; node = node->parent) {
		if (!(node->profiler->flags & MP_FORWARDS) ||
		    (node->selected && node->selected->push))
			return false;
		/* The columns stand in the first line. */
		if (!node->parent && node->run->writer.format == FORMAT_CSV)
			return false;
	}
	return true;
}

int nesting_declare_late(struct mp_node *node, const struct mp_event *event)
{
	for (;; node = node->parent) {
		int err = mp_declare(node, event) ?: node_compile_filter(node, event);

		if (err || !node->parent)
			return err;
		err = nesting_connect(node, event);
		if (err)
			return err;
		event = &((struct input *)map_get(&node->parent_inputs, (uintptr_t)event))->event;
	}
}
