// SPDX-License-Identifier: GPL-2.0-only
#include <dirent.h>
#include <dlfcn.h>
#include <libgen.h>

#include "core/base/buf.h"
#include "core/base/error.h"
#include "core/command/plugins.h"
#include "core/command/registry.h"

static const struct mp_profiler *descriptor_in(void *library)
{
	const struct mp_profiler *const *exported = dlsym(library, "mp_plugin");

	return exported ? *exported : NULL;
}

static int load(const char *name)
{
	auto_buf struct buf path = {}, reason = {};
	const struct mp_profiler *profiler;
	void *library;

	/* Without a slash, dlopen() would search the system's libraries. */
	buf_printf(&path, "%s%s", strchr(name, '/') ? "" : "./", name);
	library = dlopen(buf_string(&path), RTLD_NOW);
	if (!library) {
		buf_puts(&reason, dlerror());
		/* One for another version may call what this one lacks; the version says more. */
		library = dlopen(buf_string(&path), RTLD_LAZY);
	}
	profiler = library ? descriptor_in(library) : NULL;
	if (reason.size && !(profiler && profiler->version != MP_INTERFACE_VERSION))
		return mp_error(ENOEXEC, "cannot load the plugin %s", buf_string(&reason));
	if (!profiler)
		return mp_error(ENOEXEC, "%s is no plugin of memprof's: it lacks MP_REGISTER()",
				name);
	return registry_add(profiler, name);
}

int plugins_load_named(char **argv)
{
	char **kept = argv;
	int err = 0;

	for (; !err && *argv && strcmp(*argv, "--") != 0; argv++) {
		if (starts_with(*argv, "--plugin="))
			err = load(*argv + strlen("--plugin="));
		else if (strcmp(*argv, "--plugin") != 0)
			*kept++ = *argv;
		else if (argv[1] && !starts_with(argv[1], "--"))
			err = load(*++argv);
		else
			err = mp_usage_error("--plugin needs a value: --plugin FILE.so");
	}
	while ((*kept++ = *argv++))
		;
	return err;
}

void plugins_put_path(struct buf *out, const char *name)
{
	char program[PATH_MAX] = "";
	/*
	 * Unlike realpath(), this still finds the folder once an upgrade has replaced the program.
	 */
	bool is_known = readlink("/proc/self/exe", program, sizeof(program) - 1) > 0;
	const char *folder = is_known ? dirname(program) : "/usr/bin";

	if (ends_with(folder, "/bin"))
		buf_printf(out, "%.*s", (int)(strlen(folder) - strlen("/bin")), folder);
	else
		buf_puts(out, folder);
	buf_printf(out, "/lib/memprof/%s", name);
}

static int is_plugin(const struct dirent *entry)
{
	return *entry->d_name != '.' && ends_with(entry->d_name, ".so");
}

void plugins_load_installed(void)
{
	auto_free struct dirent **entries = NULL;
	auto_buf struct buf path = {};
	size_t folder_size;
	int nr;

	plugins_put_path(&path, "plugins/");
	folder_size = path.size;
	nr = scandir(buf_string(&path), &entries, is_plugin, alphasort);
	for (int i = 0; i < nr; i++) {
		int err;

		path.size = folder_size;
		buf_puts(&path, entries[i]->d_name);
		free(entries[i]);
		err = load(buf_string(&path));

		if (err)
			mp_note("%s", error_message(err));
		error_clear();
	}
}
