// SPDX-License-Identifier: GPL-2.0-only
#include <fcntl.h>
#include <sched.h>
#include <sys/stat.h>

#include "core/lib/perf/perf_open.h"
#include "core/lib/proc/cgroup.h"
#include "core/lib/proc/cgroup_hierarchy.h"
#include "core/lib/proc/cgroup_name.h"

struct lookup {
	struct tree {
		struct cgroup_hierarchy hierarchy;
		string_vec paths;
	} perf, memory;
	string_vec chosen;
};

static void lookup_fini(struct lookup *lookup)
{
	strings_fini(&lookup->perf.paths);
	strings_fini(&lookup->memory.paths);
	strings_fini(&lookup->chosen);
}

static int read_tree(struct tree *tree)
{
	const struct cgroup_hierarchy *hierarchy = &tree->hierarchy;
	int err = 0;

	if (hierarchy->folder[0] && !tree->paths.nr)
		err = cgroup_list_tree(&tree->paths, hierarchy->folder, hierarchy->top);
	return err ? mp_error(-err, "cannot read %s: %m", hierarchy->folder) : 0;
}

/* Whether @name is a cgroup's path as it stands, so that no tree need be read. */
static bool is_exact_path(const struct tree *tree, const char *name)
{
	auto_free char *folder = cgroup_hierarchy_folder(&tree->hierarchy, name);
	char resolved[PATH_MAX];
	struct stat status;

	return folder && realpath(folder, resolved) && strcmp(resolved, folder) == 0 &&
	       !stat(folder, &status) && S_ISDIR(status.st_mode);
}

static int select_of_process(struct lookup *lookup, const char *number)
{
	auto_buf struct buf memory_text = {}, perf_text = {};
	const char *path, *perf_path;
	char *end;
	long pid = strtol(number, &end, 10);

	if (pid <= 0 || pid > INT_MAX || *end)
		return mp_usage_error("'pid:' takes the id of a process, as in pid:1234, not '%s'",
				      number);
	path = cgroup_of_process(&memory_text, (int)pid, "memory");
	perf_path = cgroup_of_process(&perf_text, (int)pid, "perf_event");
	if (perf_path && (!path || strcmp(path, "/") == 0))
		path = perf_path;
	if (!path)
		return mp_error(ESRCH, "there is no process %ld; 'ps -e' lists the ids", pid);
	if (starts_with(path, "/.."))
		return mp_error(
			ENOENT,
			"the cgroup of process %ld is outside this cgroup namespace; run memprof on the host",
			pid);
	return strings_addf(&lookup->chosen, "%s", path);
}

static int select_in_tree(string_vec *chosen, const struct tree *tree, const char *name)
{
	const struct cgroup_hierarchy *hierarchy = &tree->hierarchy;
	auto_buf struct buf path = {};
	char resolved[PATH_MAX];

	if (*name == '/' && hierarchy->folder[0] && realpath(name, resolved) &&
	    cgroup_is_within(resolved, hierarchy->folder)) {
		name = resolved + strlen(hierarchy->folder);
		buf_puts(&path, hierarchy->top);
	} else if (hierarchy->folder[0] && cgroup_is_within(name, hierarchy->folder)) {
		name += strlen(hierarchy->folder);
		buf_puts(&path, hierarchy->top);
	}
	buf_puts(&path, name);
	while (path.size && path.data[path.size - 1] == '/')
		path.size--;
	name = buf_string(&path);
	return cgroup_name_select(chosen, &tree->paths, name + strspn(name, "/"));
}

static int select_cgroups(struct lookup *lookup, const char *name)
{
	const struct tree *perf = &lookup->perf, *memory = &lookup->memory;
	size_t before = lookup->chosen.nr;
	int err;

	if (!*name)
		return mp_usage_error(
			"--cgroups was given an empty name; for the root cgroup, give '/'");
	if (starts_with(name, "pid:"))
		return select_of_process(lookup, name + strlen("pid:"));
	if (is_exact_path(perf, name) || is_exact_path(memory, name))
		return strings_addf(&lookup->chosen, "%s", name);
	err = read_tree(&lookup->perf) ?: select_in_tree(&lookup->chosen, perf, name);
	if (!err && lookup->chosen.nr == before)
		err = read_tree(&lookup->memory) ?: select_in_tree(&lookup->chosen, memory, name);
	if (err || lookup->chosen.nr > before)
		return err;
	return cgroup_name_refuse(memory->paths.nr > perf->paths.nr ? &memory->paths : &perf->paths,
				  name + strspn(name, "/"));
}

static int add_cgroup(struct mp_cgroups *cgroups, const struct lookup *lookup, char **path)
{
	auto_free char *folder = cgroup_hierarchy_folder(&lookup->perf.hierarchy, *path);
	struct mp_cgroup *cgroup;
	struct stat status;

	vec_for_each(earlier, cgroups) {
		if (cgroup_is_within(*path, earlier->path))
			return 0;
	}
	cgroup = vec_add(cgroups);
	if (!cgroup)
		return -ENOMEM;
	cgroup->path = take(*path);
	cgroup->fd = folder ? open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
	if (cgroup->fd < 0 && (!folder || errno == ENOENT))
		return 0;
	if (cgroup->fd < 0 || fstat(cgroup->fd, &status))
		return mp_error(errno, "cannot open the cgroup %s: %m", folder);
	cgroup->id = status.st_ino;
	return 0;
}

int cgroups_open(struct mp_cgroups *cgroups, const struct mp_strings *lists)
{
	guarded(lookup_fini) struct lookup lookup = {};
	bool has_perf = cgroup_hierarchy_find(&lookup.perf.hierarchy, "perf_event");
	int err = 0;

	if (!cgroup_hierarchy_find(&lookup.memory.hierarchy, "memory") && !has_perf)
		return mp_error(
			ENOENT,
			"--cgroups needs a cgroup file system; run 'mount -t cgroup2 none /sys/fs/cgroup'");
	for (size_t i = 0; !err && i < lists->nr; i++) {
		auto_free char *list = strdup(lists->items[i]);
		char *rest = list, *name;

		err = list ? 0 : -ENOMEM;
		while (!err && (name = strsep(&rest, ",")))
			err = select_cgroups(&lookup, name);
	}
	/* Sorting puts each cgroup before those below it, which would be counted twice. */
	strings_sort(&lookup.chosen);
	vec_for_each(path, &lookup.chosen)
		err = err ?: add_cgroup(cgroups, &lookup, path);
	return err;
}

void cgroups_close(struct mp_cgroups *cgroups)
{
	vec_for_each(cgroup, cgroups) {
		close_fd(&cgroup->fd);
		free(cgroup->path);
	}
	vec_fini(cgroups);
}

int cgroups_check_perf_events(const struct mp_cgroups *cgroups)
{
	vec_for_each(cgroup, cgroups) {
		struct perf_event_attr dummy = perf_dummy_attr();
		struct cgroup_hierarchy hierarchy;
		auto_close int probe = -1;

		if (cgroup->fd < 0)
			return mp_error(
				ENOENT,
				"perf events cannot follow the cgroup %s, which is not in cgroup v1's perf_event hierarchy; give its processes with -p and --inherit",
				cgroup->path);
		/* In v2, enabling any controller also enables perf_event. */
		probe = perf_open(&dummy, cgroup->fd, sched_getcpu(), PERF_FLAG_PID_CGROUP);
		if (probe == -ENOENT && cgroup_hierarchy_find(&hierarchy, "perf_event"))
			return mp_error(
				ENOENT,
				"the cgroup %s is not yet enabled for perf events; run 'echo +pids >%s/cgroup.subtree_control'",
				cgroup->path, hierarchy.folder);
	}
	return 0;
}

bool cgroups_contain_process(const struct mp_cgroups *cgroups, int pid)
{
	auto_buf struct buf text = {};
	const char *path = NULL, *known = NULL;

	vec_for_each(cgroup, cgroups) {
		const char *controller = cgroup->fd < 0 ? "memory" : "perf_event";

		if (controller != known)
			path = cgroup_of_process(&text, pid, controller);
		known = controller;
		if (path && cgroup_is_within(path, cgroup->path))
			return true;
	}
	return false;
}
