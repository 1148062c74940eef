// SPDX-License-Identifier: GPL-2.0-only
#include "core/base/error.h"
#include "core/base/suggest.h"
#include "events/selector.h"
#include "events/tracepoint.h"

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

static int expand_pattern(const char *pattern, string_vec *names)
{
	size_t before = names->nr;
	int err = strchr(pattern, ':') ? tracepoints_match(pattern, names) : 0;

	return err || names->nr > before ? err : unknown_event(pattern);
}

int selector_expand(const char *selector, string_vec *names)
{
	auto_free char *copy = strdup(selector);
	char *rest, *pattern;
	int err = 0;

	if (!copy)
		return -ENOMEM;
	if (strchr(selector, '/'))
		return mp_usage_error(
			"'%s': an event takes no /filter/ or attributes; name it as system:name",
			selector);
	pattern = strtok_r(copy, ", \t\n", &rest);
	if (!pattern)
		return mp_usage_error(
			"-e is empty; name an event, such as -e syscalls:sys_enter_mmap");
	for (; pattern && !err; pattern = strtok_r(NULL, ", \t\n", &rest))
		err = expand_pattern(pattern, names);
	return err;
}
