// SPDX-License-Identifier: GPL-2.0-only
#include <stddef.h>
#include <sys/stat.h>

#include "core/lib/base/error.h"
#include "core/lib/base/file.h"
#include "core/lib/base/format.h"
#include "core/lib/proc/cgroup_hierarchy.h"
#include "core/lib/proc/cgroup_memory.h"

/* v1 writes "no limit" as the largest number of whole pages. */
#define V1_NO_LIMIT (UINT64_C(1) << 62)

static bool has_file(const char *folder, const char *name)
{
	return !access(TEXTF("%s/%s", folder, name), F_OK);
}

/* Fills in the rest, once the path, the folder and the version are known. */
static int examine(struct memcg *memcg)
{
	struct stat status;

	if (!memcg->path || !memcg->folder || stat(memcg->folder, &status))
		return -ENOENT;
	memcg->id = status.st_ino;
	memcg->is_root = memcg->is_v1 ? has_file(memcg->folder, "release_agent") :
					!has_file(memcg->folder, "cgroup.events");
	if (!has_file(memcg->folder, "memory.stat"))
		return -EOPNOTSUPP;
	if (memcg->is_root)
		memcg->pressure_file = strdup("/proc/pressure/memory");
	else if (!memcg->is_v1)
		memcg->pressure_file = strdup(TEXTF("%s/memory.pressure", memcg->folder));
	return 0;
}

/* Beside v1, systemd keeps the same cgroups in a v2 hierarchy that has no controllers. */
static void find_pressure_in_v2(struct memcg *memcg)
{
	struct cgroup_hierarchy unified;
	auto_free char *folder = NULL;

	if (cgroup_hierarchy_find(&unified, "none"))
		folder = cgroup_hierarchy_folder(&unified, memcg->path);
	if (folder && has_file(folder, "memory.pressure"))
		memcg->pressure_file = strdup(TEXTF("%s/memory.pressure", folder));
}

static int open_path(struct memcg *memcg, const char *path, bool may_climb)
{
	struct cgroup_hierarchy hierarchy;
	char *slash;
	int err;

	*memcg = (struct memcg){};
	if (!cgroup_hierarchy_find(&hierarchy, "memory"))
		return mp_error(
			ENOENT,
			"no cgroup file system with the memory controller is mounted; run 'mount -t cgroup2 none /sys/fs/cgroup'");
	memcg->is_v1 = hierarchy.is_v1;
	memcg->mount_size = strlen(hierarchy.folder);
	memcg->path = strdup(path);
	memcg->folder = cgroup_hierarchy_folder(&hierarchy, path);
	while ((err = examine(memcg)) == -EOPNOTSUPP && may_climb &&
	       strlen(memcg->folder) > memcg->mount_size) {
		*strrchr(memcg->folder, '/') = '\0';
		slash = strrchr(memcg->path, '/');
		slash[slash == memcg->path] = '\0';
	}
	if (err == -ENOENT)
		return mp_error(ENOENT,
				"the cgroup %s is not in the memory controller's hierarchy, %s",
				path, hierarchy.folder);
	if (err)
		return mp_error(
			-err,
			"the memory controller is not enabled for the cgroup %s; write +memory to cgroup.subtree_control in each cgroup above it, or choose a parent cgroup that has the controller",
			path);
	if (!memcg->pressure_file)
		find_pressure_in_v2(memcg);
	return 0;
}

int memcg_open(struct memcg *memcg, const char *path)
{
	return open_path(memcg, path, false);
}

int memcg_open_of_process(struct memcg *memcg, int pid)
{
	auto_buf struct buf text = {};
	const char *path = cgroup_of_process(&text, pid, "memory");

	*memcg = (struct memcg){};
	if (!path)
		return mp_error(ENOENT, "cannot find the memory cgroup of process %d", pid);
	return open_path(memcg, path, true);
}

bool memcg_open_top(struct memcg *memcg)
{
	struct cgroup_hierarchy hierarchy;

	*memcg = (struct memcg){};
	if (cgroup_hierarchy_find(&hierarchy, "memory") && !memcg_open(memcg, hierarchy.top))
		return true;
	memcg_close(memcg);
	error_clear();
	return false;
}

/* The folder of a path in the tree of @memcg. */
#define FOLDER_BELOW(memcg, below)     \
	TEXTF("%s%s", (memcg)->folder, \
	      (below) + ((memcg)->path[1] || !(below)[1] ? strlen((memcg)->path) : 0))

int memcg_open_below(struct memcg *memcg, const struct memcg *ancestor, const char *path)
{
	*memcg = (struct memcg){
		.path = strdup(path),
		.folder = strdup(FOLDER_BELOW(ancestor, path)),
		.mount_size = ancestor->mount_size,
		.is_v1 = ancestor->is_v1,
	};
	return examine(memcg);
}

void memcg_close(struct memcg *memcg)
{
	free(memcg->path);
	free(memcg->folder);
	free(memcg->pressure_file);
	*memcg = (struct memcg){};
}

int memcg_read_file(const struct memcg *memcg, struct buf *text, const char *name)
{
	return file_read(text, "%s/%s", memcg->folder, name);
}

/* The number in a file of the cgroup whose folder is the first @size bytes of that of @memcg. */
static u64 read_number_at(const struct memcg *memcg, size_t size, const char *name)
{
	u64 number = file_read_number(-1, "%.*s/%s", (int)size, memcg->folder, name);

	return number < V1_NO_LIMIT ? number : MP_MISSING;
}

static u64 read_number(const struct memcg *memcg, const char *name)
{
	return read_number_at(memcg, strlen(memcg->folder), name);
}

static const char *charge_file(const struct memcg *memcg)
{
	return memcg->is_v1 ? "memory.usage_in_bytes" : "memory.current";
}

u64 memcg_charge(const struct memcg *memcg)
{
	return read_number(memcg, charge_file(memcg));
}

/* The number in the line "@key NUMBER". */
static u64 keyed_value(const char *text, const char *key)
{
	size_t size = strlen(key);

	for (const char *at = text; (at = strstr(at, key)); at += size) {
		if ((at == text || at[-1] == '\n') && at[size] == ' ')
			return strtoull(at + size, NULL, 10);
	}
	return MP_MISSING;
}

static u64 minus(u64 a, u64 b)
{
	return a == MP_MISSING || b == MP_MISSING ? MP_MISSING : a - MIN(a, b);
}

static void apply_max(struct memcg_limits *limits, u64 max, u64 charge, int owner_size)
{
	limits->headroom_bytes = MIN(limits->headroom_bytes, minus(max, charge));
	if (max < limits->max_bytes) {
		limits->max_bytes = max;
		limits->owner_size = MAX(owner_size, 1);
	}
}

static void apply_limits_at(const struct memcg *memcg, size_t size, struct memcg_limits *limits)
{
	u64 max =
		read_number_at(memcg, size, memcg->is_v1 ? "memory.limit_in_bytes" : "memory.max");
	u64 high = MP_MISSING, swap = MP_MISSING;

	if (max != MP_MISSING)
		apply_max(limits, max, read_number_at(memcg, size, charge_file(memcg)),
			  (int)(strlen(memcg->path) - (strlen(memcg->folder) - size)));
	if (!memcg->is_v1) {
		high = read_number_at(memcg, size, "memory.high");
		swap = read_number_at(memcg, size, "memory.swap.max");
	} else if (max != MP_MISSING) {
		swap = minus(read_number_at(memcg, size, "memory.memsw.limit_in_bytes"), max);
	}
	limits->high_bytes = MIN(limits->high_bytes, high);
	limits->swap_bytes = MIN(limits->swap_bytes, swap);
}

void memcg_read_limits(const struct memcg *memcg, struct memcg_limits *limits)
{
	size_t size = strlen(memcg->folder);
	auto_buf struct buf text = {};
	u64 hidden;

	*limits = (struct memcg_limits){ MP_MISSING, MP_MISSING, MP_MISSING, MP_MISSING };
	apply_limits_at(memcg, size, limits);
	while (size > memcg->mount_size) {
		size = (const char *)memrchr(memcg->folder, '/', size) - memcg->folder;
		apply_limits_at(memcg, size, limits);
	}
	/* v1 also tells of the ancestors that a container's mount hides. */
	if (!memcg->is_v1 || has_file(TEXTF("%.*s", (int)size, memcg->folder), "release_agent") ||
	    memcg_read_file(memcg, &text, "memory.stat"))
		return;
	hidden = keyed_value(buf_string(&text), "hierarchical_memory_limit");
	if (hidden < V1_NO_LIMIT)
		apply_max(limits, hidden, memcg_charge(memcg), 0);
}

/* A missing figure counts as 0, unless both are missing. */
static u64 plus(u64 a, u64 b)
{
	return a == MP_MISSING ? b : b == MP_MISSING ? a : a + b;
}

#define KEY(member, v2, v1)                                 \
	{                                                   \
		offsetof(struct memcg_stat, member), v2, v1 \
	}
#define SAME_KEY(member) KEY(member, #member, "total_" #member)

static const struct {
	size_t offset;
	const char *v2, *v1;
} stat_keys[] = {
	KEY(anon, "anon", "total_rss"),
	KEY(anon_thp, "anon_thp", "total_rss_huge"),
	KEY(file, "file", "total_cache"),
	KEY(file_mapped, "file_mapped", "total_mapped_file"),
	KEY(file_dirty, "file_dirty", "total_dirty"),
	KEY(file_writeback, "file_writeback", "total_writeback"),
	KEY(faults, "pgfault", "total_pgfault"),
	KEY(major_faults, "pgmajfault", "total_pgmajfault"),
	KEY(refaults, "workingset_refault_file", "total_workingset_refault_file"),
	SAME_KEY(shmem),
	SAME_KEY(active_anon),
	SAME_KEY(inactive_anon),
	SAME_KEY(active_file),
	SAME_KEY(inactive_file),
	SAME_KEY(unevictable),
	SAME_KEY(swapcached),
	SAME_KEY(kernel),
	SAME_KEY(kernel_stack),
	SAME_KEY(pagetables),
	SAME_KEY(percpu),
	SAME_KEY(vmalloc),
	SAME_KEY(slab_reclaimable),
	SAME_KEY(slab_unreclaimable),
	SAME_KEY(zswap),
	SAME_KEY(sock),
	SAME_KEY(hugetlb),
	SAME_KEY(swap),
};

int memcg_read_stat(const struct memcg *memcg, struct memcg_stat *stat)
{
	auto_buf struct buf text = {};
	int err = memcg_read_file(memcg, &text, "memory.stat");
	const char *lines = err ? "" : buf_string(&text);

	array_for_each(key, stat_keys)
		*(u64 *)((char *)stat + key->offset) =
			keyed_value(lines, memcg->is_v1 ? key->v1 : key->v2);
	if (memcg->is_v1) {
		stat->kernel = read_number(memcg, "memory.kmem.usage_in_bytes");
		stat->sock = read_number(memcg, "memory.kmem.tcp.usage_in_bytes");
		return err;
	}
	stat->swap = read_number(memcg, "memory.swap.current");
	stat->refaults = plus(stat->refaults, keyed_value(lines, "workingset_refault_anon"));
	/* The total came with Linux 5.18. */
	if (stat->kernel == MP_MISSING)
		stat->kernel = plus(plus(plus(stat->kernel_stack, stat->pagetables), stat->percpu),
				    plus(stat->slab_reclaimable, stat->slab_unreclaimable));
	return err;
}

int memcg_list_tree(const struct memcg *memcg, string_vec *paths)
{
	struct stat status;

	/* Each folder below adds a link, and most cgroups have none. */
	if (!stat(memcg->folder, &status) && status.st_nlink == 2)
		return strings_addf(paths, "%s", memcg->path);
	return cgroup_list_tree(paths, memcg->folder, memcg->path);
}

static u64 read_kills(const char *folder, const char *name)
{
	auto_buf struct buf text = {};

	if (file_read(&text, "%s/%s", folder, name))
		return MP_MISSING;
	return keyed_value(buf_string(&text), "oom_kill");
}

u64 memcg_oom_kills(const struct memcg *memcg)
{
	auto_strings string_vec paths = {};
	u64 kills = MP_MISSING;

	if (memcg->is_root)
		return read_kills("/proc", "vmstat");
	if (!memcg->is_v1)
		return read_kills(memcg->folder, "memory.events");
	memcg_list_tree(memcg, &paths);
	vec_for_each(path, &paths)
		kills = plus(kills, read_kills(FOLDER_BELOW(memcg, *path), "memory.oom_control"));
	return kills;
}

static u64 pressure_total(const char *text, const char *kind)
{
	const char *line = strstr(text, kind), *total = line ? strstr(line, "total=") : NULL;

	return total ? strtoull(total + strlen("total="), NULL, 10) * NS_PER_US : MP_MISSING;
}

void memcg_read_pressure(const struct memcg *memcg, struct memcg_pressure *pressure)
{
	auto_buf struct buf text = {};

	if (memcg->pressure_file)
		file_read(&text, "%s", memcg->pressure_file);
	pressure->some_ns = pressure_total(buf_string(&text), "some");
	pressure->full_ns = pressure_total(buf_string(&text), "full");
}

int memcg_list_processes(const struct memcg *memcg, int_vec *pids)
{
	auto_strings string_vec paths = {};
	auto_buf struct buf text = {};
	int err = memcg_list_tree(memcg, &paths);

	vec_for_each(path, &paths) {
		char *line, *rest = NULL;

		if (!file_read(&text, "%s/cgroup.procs", FOLDER_BELOW(memcg, *path)))
			rest = (char *)buf_string(&text);
		while (!err && (line = strsep(&rest, "\n"))) {
			/* A process of another PID namespace is listed as 0. */
			int pid = (int)strtol(line, NULL, 10);

			if (pid)
				err = vec_push(pids, pid);
		}
	}
	return err;
}
