// SPDX-License-Identifier: GPL-2.0-only
#include "core/base/words.h"
#include "core/command/offer.h"
#include "core/command/settings.h"

bool offer_repeats_verbs(const struct mp_profiler *profiler)
{
	const char *usage = profiler->usage ?: "";

	return memmem(usage, strcspn(usage, " "), "...", 3);
}

struct offer offer_for(const struct mp_profiler *profiler, const struct mp_strings *operands)
{
	if (operands->nr > 1 && offer_repeats_verbs(profiler))
		return (struct offer){ profiler };
	verbs_for_each(verb, profiler) {
		if (operands->nr && strcmp(verb->name, operands->items[0]) == 0)
			return (struct offer){ profiler, verb };
	}
	return (struct offer){ profiler };
}

const char *offer_usage(const struct offer *offer)
{
	if (offer->verb)
		return offer->verb->usage ?: "[options]";
	if (offer->profiler->usage)
		return offer->profiler->usage;
	return offer->profiler->flags & MP_STANDALONE ? "[options]" : "[options] [-- PROGRAM ARGS]";
}

bool offer_takes_program(const struct offer *offer)
{
	u32 flags = offer->profiler->flags;

	return !(flags & MP_STANDALONE) ||
	       ((flags & MP_RUNS_PROGRAM) && strstr(offer_usage(offer), "PROGRAM"));
}

static const struct mp_option *find(const struct mp_option *table, const char *name)
{
	for (const struct mp_option *option = table; option && option->name; option++) {
		if (strcmp(option->name, name) == 0)
			return option;
	}
	return NULL;
}

static bool is_offered(const struct offer *offer, const struct mp_option *option)
{
	const struct mp_profiler *profiler = offer->profiler;

	if (find(settings_options, option->name) != option)
		return !offer->verb || !offer->verb->options ||
		       has_word(offer->verb->options, option->name);
	if ((profiler->flags & MP_LIVE_ONLY) && has_word("input symfs", option->name))
		return false;
	return !(profiler->flags & MP_STANDALONE) && !has_word(profiler->refuses, option->name) &&
	       !find(profiler->options, option->name);
}

const struct mp_option *offer_seek(const struct offer *offer, const struct mp_option *option)
{
	for (; option && option->name; option++) {
		if (is_offered(offer, option))
			return option;
	}
	return NULL;
}
