// SPDX-License-Identifier: GPL-2.0-only
#include <ctype.h>
#include <dirent.h>
#include <dlfcn.h>

#include "core/command/registry.h"
#include "core/lib/base/error.h"
#include "core/lib/base/format.h"
#include "core/lib/base/library_path.h"
#include "core/lib/base/vec.h"

/* The linker marks the ends of the section, if anything has been put in it. */
extern const struct mp_profiler *const first_profiler[] __asm__("__start_mp_profilers")
	__attribute__((weak));
extern const struct mp_profiler *const end_of_profilers[] __asm__("__stop_mp_profilers")
	__attribute__((weak));

#define KNOWN_FLAGS                                                                   \
	(MP_ORDERED | MP_OWN_TEXT | MP_FORWARDS | MP_LIVE_ONLY | MP_EXTENDS_SAMPLES | \
	 MP_RUNS_PROGRAM | MP_REPEATS_VERBS | MP_NEEDS_TARGET)

static VEC(const struct mp_profiler *) added;

/* Plugins come first, so that one can stand in for a built-in profiler. */
static const struct mp_profiler *profiler_at(size_t index)
{
	if (index < added.nr)
		return added.items[index];
	index -= added.nr;
	return first_profiler + index < end_of_profilers ? first_profiler[index] : NULL;
}

static bool is_built_in(const struct mp_profiler *profiler)
{
	vec_for_each(plugin, &added) {
		if (*plugin == profiler)
			return false;
	}
	return true;
}

const struct mp_profiler *registry_next(const struct mp_profiler *previous)
{
	const struct mp_profiler *next = NULL, *profiler;

	for (size_t i = 0; (profiler = profiler_at(i)); i++) {
		if ((!previous || strcmp(profiler->name, previous->name) > 0) &&
		    (!next || strcmp(profiler->name, next->name) < 0))
			next = profiler;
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

static bool is_plain_name(const char *name)
{
	return name && isalpha((u8)*name) && !strpbrk(name, ":/,@*?[(\"' \t\n");
}

int registry_add(const struct mp_profiler *profiler, const char *origin, bool may_replace)
{
	const struct mp_profiler *rival;

	if (profiler->version != MP_INTERFACE_VERSION)
		return mp_error(
			ENOEXEC,
			"%s was built for version %u of the profiler interface, not %u; rebuild it against this memprof's headers",
			origin, profiler->version, MP_INTERFACE_VERSION);
	if (!is_plain_name(profiler->name) || !profiler->summary)
		return mp_error(ENOEXEC,
				"the profiler in %s needs a summary, and a name that is one word",
				origin);
	if (profiler->flags & ~KNOWN_FLAGS)
		return mp_error(
			ENOEXEC,
			"%s uses a descriptor flag that this memprof does not have; see changelog.md in the manual, and rebuild the plugin",
			origin);
	rival = registry_find(profiler->name);
	if (rival == profiler)
		return 0;
	if (rival && may_replace && is_built_in(rival) &&
	    strcmp(rival->name, profiler->name) == 0) {
		mp_note("%s replaces the built-in %s", origin, profiler->name);
		return vec_push(&added, profiler);
	}
	if (rival || (profiler->alias && registry_find(profiler->alias)))
		return mp_error(
			EEXIST,
			"%s defines '%s', but there is a command of that name; rename the plugin's profiler",
			origin, rival ? profiler->name : profiler->alias);
	return vec_push(&added, profiler);
}

static int load(const char *name, bool is_named)
{
	/* Without a slash, dlopen() would search the system's libraries. */
	const char *path = TEXTF("%s%s", strchr(name, '/') ? "" : "./", name);
	void *library = dlopen(path, RTLD_NOW);
	const struct mp_profiler *const *exported, *profiler;
	auto_buf struct buf reason = {};

	if (!library) {
		buf_puts(&reason, dlerror());
		/* A plugin for another version may need missing symbols. Report its version. */
		library = dlopen(path, RTLD_LAZY);
	}
	exported = library ? dlsym(library, "mp_plugin") : NULL;
	profiler = exported ? *exported : NULL;
	if (reason.size && !(profiler && profiler->version != MP_INTERFACE_VERSION))
		return mp_error(ENOEXEC, "cannot load the plugin %s", buf_string(&reason));
	if (!profiler)
		return mp_error(ENOEXEC, "%s is not a memprof plugin: it lacks MP_REGISTER()",
				name);
	return registry_add(profiler, name, is_named);
}

int plugins_load_named(char **argv)
{
	char **kept = argv;
	int err = 0;

	for (; !err && *argv && strcmp(*argv, "--") != 0; argv++) {
		if (starts_with(*argv, "--plugin="))
			err = load(*argv + strlen("--plugin="), true);
		else if (strcmp(*argv, "--plugin") != 0)
			*kept++ = *argv;
		else if (argv[1] && !starts_with(argv[1], "--"))
			err = load(*++argv, true);
		else
			err = mp_usage_error("--plugin needs a value: --plugin FILE.so");
	}
	while ((*kept++ = *argv++))
		;
	return err;
}

static int is_plugin(const struct dirent *entry)
{
	return *entry->d_name != '.' && ends_with(entry->d_name, ".so");
}

void plugins_load_installed(void)
{
	auto_free struct dirent **entries = NULL;
	auto_buf struct buf path = {};
	int nr;

	library_path_put(&path, "plugins/");
	nr = scandir(buf_string(&path), &entries, is_plugin, alphasort);
	for (int i = 0; i < nr; i++) {
		int err = load(TEXTF("%s%s", path.data, entries[i]->d_name), false);

		free(entries[i]);
		if (err)
			mp_note("%s", error_message(err));
		error_clear();
	}
}
