// SPDX-License-Identifier: GPL-2.0-only
/*
 * Keeps the host's libraries out of the portable archive's memprof. They were built for another C
 * library, and could crash it. The dynamic loader asks this module about each path that it is about
 * to try: see rtld-audit(7). The module imports nothing, or the loader would load a second libc.
 */
#include <link.h>
#include <stdbool.h>
#include <stddef.h>

#pragma GCC visibility push(default)

static const char *last_slash(const char *path)
{
	const char *slash = NULL;

	for (; *path; path++) {
		if (*path == '/')
			slash = path;
	}
	return slash;
}

static bool is_libc(const struct link_map *object)
{
	const char *name = last_slash(object->l_name), *expected = "/libc.so.";

	while (name && *expected && *name++ == *expected)
		expected++;
	return !*expected;
}

unsigned int la_version(unsigned int version)
{
	return LAV_CURRENT;
}

/* @cookie is the object that asks for @name. Returning NULL skips the path. */
char *la_objsearch(const char *name, uintptr_t *cookie, unsigned int flag)
{
	/* The system's folders are the last resort for any name, such as libdw's libdebuginfod. */
	if (flag == LA_SER_DEFAULT)
		return NULL;
	/* libc names the host's character set converters by their full paths. */
	if (flag == LA_SER_ORIG && last_slash(name) && is_libc((const struct link_map *)*cookie))
		return NULL;
	return (char *)name;
}
