// SPDX-License-Identifier: GPL-2.0-only
#include <dlfcn.h>
#include <glob.h>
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
	auto_free char *program = realpath("/proc/self/exe", NULL);
	char *folder = program ? dirname(program) : "/usr/bin";

	if (ends_with(folder, "/bin"))
		buf_printf(out, "%.*s", (int)(strlen(folder) - strlen("/bin")), folder);
	else
		buf_puts(out, folder);
	buf_printf(out, "/lib/memprof/%s", name);
}

void plugins_load_installed(void)
{
	guarded(globfree) glob_t found = {};
	auto_buf struct buf pattern = {};

	plugins_put_path(&pattern, "plugins/*.so");
	glob(buf_string(&pattern), 0, NULL, &found);
	for (size_t i = 0; i < found.gl_pathc; i++) {
		int err = load(found.gl_pathv[i]);

		if (err)
			mp_note("%s", error_message(err));
		error_clear();
	}
}
