// SPDX-License-Identifier: GPL-2.0-only
/* From the @FILE of a probe to the files that the target has, or will have, in memory. */
#include <ctype.h>
#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <linux/openat2.h>
#include <sys/syscall.h>

#include "core/lib/base/error.h"
#include "core/lib/base/file.h"
#include "core/lib/base/format.h"
#include "core/lib/base/untrusted.h"
#include "core/lib/proc/program_path.h"
#include "events/probes/probe.h"

#define DELETED " (deleted)"

/* The first file that a search opens. */
struct hit {
	int fd;
	char path[PATH_MAX];
};

static void hit_fini(struct hit *hit)
{
	close_fd(&hit->fd);
}

static bool try_path(struct hit *hit, const char *path)
{
	hit->fd = open_regular_file(path, 0);
	copy_string(hit->path, path);
	return hit->fd >= 0;
}

/* Folders also hold linker scripts, and libraries for other machines. */
static bool try_library(struct hit *hit, const char *path)
{
	if (try_path(hit, path) && !binary_is_native(hit->fd))
		close_fd(&hit->fd);
	return hit->fd >= 0;
}

/*
 * c, libc, libc.so and libc.so.6 are all names for libc.so.6, and the first two for libc-2.31.so.
 */
static bool is_library_called(const char *path, const char *name)
{
	const char *file = basename(path), *rest;

	if (!strstr(file, ".so"))
		return false;
	if (!starts_with(file, name) && starts_with(file, "lib"))
		file += strlen("lib");
	if (!starts_with(file, name))
		return false;
	rest = file + strlen(name);
	return !*rest || starts_with(rest, ".so") || (*rest == '-' && isdigit((u8)rest[1])) ||
	       (*rest == '.' && strstr(name, ".so"));
}

/* Before glibc 2.34, libc.so.6 was a link to libc-2.N.so, and mappings show the latter. */
static bool is_any_version_of(const char *path, const char *name)
{
	char stem[NAME_MAX + 1];

	copy_string(stem, name);
	*(strstr(stem, ".so") ?: stem + strlen(stem)) = '\0';
	return is_library_called(path, stem);
}

static bool is_file_called(const char *path, const char *name)
{
	return strcmp(strchr(name, '/') ? path : basename(path), name) == 0;
}

/* As the process would open it, so that its container's links stay within its container. */
static bool try_in_root(struct hit *hit, int pid, const char *path)
{
	struct open_how how = { .flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_IN_ROOT };
	auto_close int root = open(TEXTF("/proc/%d/root", pid), O_PATH | O_CLOEXEC);
	auto_close int handle = (int)syscall(SYS_openat2, root, path, &how, sizeof(how));

	if (handle < 0 && errno == ENOSYS)
		handle = openat(root, path + 1, O_PATH | O_CLOEXEC);
	hit->fd = reopen_regular_file(handle);
	copy_string(hit->path, path);
	return hit->fd >= 0;
}

/* map_files leads to the very file in memory, even if it has since been replaced. */
static bool try_mappings(struct hit *hit, int pid, const char *name,
			 bool (*matches)(const char *path, const char *name))
{
	guarded(globfree) glob_t links = {};
	char path[PATH_MAX];

	glob(TEXTF("/proc/%d/map_files/*", pid), GLOB_NOSORT, NULL, &links);
	for (size_t i = 0; i < links.gl_pathc; i++) {
		ssize_t size = readlink(links.gl_pathv[i], path, sizeof(path) - 1);
		bool deleted;

		path[MAX(size, 0)] = '\0';
		deleted = ends_with(path, DELETED);
		if (deleted)
			path[size - strlen(DELETED)] = '\0';
		if (matches(path, name) && (try_path(hit, links.gl_pathv[i]) ||
					    (!deleted && try_in_root(hit, pid, path)))) {
			copy_string(hit->path, path);
			return true;
		}
	}
	return false;
}

static bool try_process(struct hit *hit, int pid, const char *name)
{
	const char *link = TEXTF("/proc/%d/exe", pid);
	char real[PATH_MAX];

	if (!name) {
		if (try_path(hit, link) && realpath(link, real))
			copy_string(hit->path, real);
		return hit->fd >= 0;
	}
	if (!strchr(name, '/'))
		return try_mappings(hit, pid, name, is_library_called) ||
		       try_mappings(hit, pid, name, is_any_version_of) ||
		       try_mappings(hit, pid, name, is_file_called);
	return try_mappings(hit, pid, name, is_file_called) ||
	       (realpath(name, real) && try_mappings(hit, pid, real, is_file_called)) ||
	       (*name == '/' && try_in_root(hit, pid, name));
}

static bool try_folder(struct hit *hit, const char *folder, const char *name)
{
	guarded(globfree) glob_t files = {};

	glob(TEXTF("%s/*.so*", folder), 0, NULL, &files);
	for (size_t i = 0; i < files.gl_pathc; i++) {
		if (is_library_called(files.gl_pathv[i], name) &&
		    try_library(hit, files.gl_pathv[i]))
			return true;
	}
	return false;
}

static bool try_folders(struct hit *hit, const char *list, const char *origin, const char *name)
{
	auto_free char *copy = strdup(list ?: "");
	char *rest = copy, *folder, expanded[PATH_MAX];

	while ((folder = strsep(&rest, ":"))) {
		bool relative = starts_with(folder, "$ORIGIN") || starts_with(folder, "${ORIGIN}");

		snprintf(expanded, sizeof(expanded), "%s%s", relative ? origin : "",
			 relative ? strchrnul(folder, '/') : folder);
		if (*expanded && try_folder(hit, expanded, name))
			return true;
	}
	return false;
}

/* Every version of the loader's cache ends in the libraries' paths, as C strings. */
static bool try_loader_cache(struct hit *hit, const char *name)
{
	auto_buf struct buf cache = {};
	const char *at;

	if (file_read(&cache, "/etc/ld.so.cache"))
		return false;
	for (at = buf_string(&cache); at < cache.data + cache.size; at += strlen(at) + 1) {
		if (*at == '/' && is_library_called(at, name) && try_library(hit, at))
			return true;
	}
	return false;
}

static bool try_program(struct hit *hit, const char *name)
{
	auto_buf struct buf path = {};

	return (!program_find(&path, name) && try_path(hit, buf_string(&path))) ||
	       try_path(hit, name);
}

/* In the loader's order. A program is also asked for the version that it needs. */
static bool try_libraries(struct hit *hit, binary_vec *cache, const char *program, const char *name)
{
	guarded(hit_fini) struct hit own = { -1 };
	const char *rpath = NULL, *runpath = NULL, *needed, *origin = "";
	struct binary *binary;
	char real[PATH_MAX];

	if (program && try_program(&own, program) && binary_is_native(own.fd) &&
	    realpath(own.path, real) && !binary_get(cache, own.fd, own.path, &binary)) {
		*strrchr(real, '/') = '\0';
		origin = *real ? real : "/";
		rpath = binary_dynamic_string(binary, DT_RPATH, 0);
		runpath = binary_dynamic_string(binary, DT_RUNPATH, 0);
		for (size_t i = 0; (needed = binary_dynamic_string(binary, DT_NEEDED, i)); i++)
			name = is_library_called(needed, name) ? basename(needed) : name;
	}
	return try_folders(hit, rpath, origin, name) ||
	       try_folders(hit, getenv("LD_LIBRARY_PATH"), origin, name) ||
	       try_folders(hit, runpath, origin, name) || try_loader_cache(hit, name) ||
	       try_folders(hit, "/lib64:/usr/lib64:/lib:/usr/lib", origin, name);
}

static bool try_name(struct hit *hit, binary_vec *cache, const char *program, int pid,
		     const char *name)
{
	if (pid && try_process(hit, pid, name))
		return true;
	if (!name)
		return program && try_program(hit, program);
	if (strchr(name, '/'))
		return try_path(hit, name);
	return try_libraries(hit, cache, program, name) ||
	       try_program(hit, program && is_file_called(program, name) ? program : name);
}

static int not_found(const char *name, int pid)
{
	if (!name && pid)
		return mp_error(errno, "cannot read the program of process %d: %m", pid);
	if (!name)
		return mp_usage_error(
			"name the program or library to probe, as in @\"/usr/bin/app\" or @c");
	if (strchr(name, '/'))
		return mp_error(errno, "cannot read %s: %m; check the path", name);
	return mp_usage_error("there is no library or program '%s'; give its path, as in @\"./%s\"",
			      name, name);
}

static int locate_for(binary_vec *cache, const char *program, int pid, const char *name,
		      binary_vec *found)
{
	guarded(hit_fini) struct hit hit = { -1 };
	bool moved = false;
	struct binary *binary;
	int err;

	if (!try_name(&hit, cache, program, pid, name)) {
		err = not_found(name, pid);
		/* Distributions keep the same library in different folders. */
		moved = err == -ENOENT && name && *name == '/' && strstr(basename(name), ".so") &&
			try_name(&hit, cache, program, pid, basename(name));
		if (!moved)
			return err;
		error_clear();
	}
	err = binary_get(cache, hit.fd, hit.path, &binary);
	if (err)
		return err;
	vec_for_each(known, found) {
		if (*known == binary)
			return 0;
	}
	if (moved)
		mp_note("there is no %s; using %s", name, hit.path);
	return vec_push(found, binary);
}

int locate_files(binary_vec *cache, const struct probe_scope *scope, const char *name,
		 binary_vec *found)
{
	int err = 0;

	if (!scope->pids || !scope->pids->nr)
		return locate_for(cache, scope->program, 0, name, found);
	vec_for_each(pid, scope->pids)
		err = err ?: locate_for(cache, NULL, *pid, name, found);
	return err;
}
