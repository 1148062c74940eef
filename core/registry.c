// SPDX-License-Identifier: GPL-2.0-only
#include "core/base/util.h"
#include "core/registry.h"

/* The linker marks the ends of the section. */
extern const struct mp_profiler *const first_profiler[] __asm__("__start_mp_profilers");
extern const struct mp_profiler *const end_of_profilers[] __asm__("__stop_mp_profilers");

const struct mp_profiler *registry_next(const struct mp_profiler *previous)
{
	const struct mp_profiler *next = NULL;

	for (const struct mp_profiler *const *at = first_profiler; at != end_of_profilers; at++) {
		if ((!previous || strcmp((*at)->name, previous->name) > 0) &&
		    (!next || strcmp((*at)->name, next->name) < 0))
			next = *at;
	}
	return next;
}

const struct mp_profiler *registry_find(const char *name)
{
	const struct mp_profiler *profiler = NULL;

	while ((profiler = registry_next(profiler))) {
		if (strcmp(profiler->name, name) == 0 ||
		    (profiler->alias && strcmp(profiler->alias, name) == 0))
			break;
	}
	return profiler;
}
