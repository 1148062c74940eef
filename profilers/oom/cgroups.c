// SPDX-License-Identifier: GPL-2.0-only
#include <sys/stat.h>

#include "core/lib/base/error.h"
#include "core/lib/base/file.h"
#include "core/lib/base/missing.h"
#include "core/lib/proc/cgroup_hierarchy.h"
#include "core/lib/proc/procfs.h"
#include "profilers/oom/cgroups.h"

/* The record of a kill may be read long after its cgroup was removed. */
#define KEEP_NS (60 * NS_PER_SEC)
/* A cgroup is near its limit too if it would reach it within this time, at its present rate. */
#define FORESIGHT_SECONDS 2
/* About the most that page faults can take. A cgroup with much room is read less often. */
#define FASTEST_BYTES_PER_NS 4
/* v1 writes "no limit" as the largest number of whole pages. */
#define NO_LIMIT (UINT64_C(1) << 62)

static void free_cgroup(struct watched_cgroup *cgroup)
{
	memcg_close(&cgroup->memcg);
	memory_history_fini(&cgroup->history);
	free(cgroup);
}

static u64 key_of(const char *path)
{
	return hash_bytes(0, path, strlen(path));
}

/* Leaves *@out NULL if the cgroup has gone, or has no memory controller. */
static int find_or_add(struct watched_cgroups *cgroups, const char *path,
		       struct watched_cgroup **out)
{
	struct watched_cgroup *cgroup = map_get(&cgroups->by_path, key_of(path));
	struct stat status;

	/* A service that restarts gets a new cgroup of the same name. */
	*out = cgroup;
	if (cgroup && (cgroup->found_ns == cgroups->scanned_ns ||
		       (!stat(cgroup->memcg.folder, &status) && status.st_ino == cgroup->memcg.id)))
		return 0;
	*out = NULL;
	cgroup = calloc(1, sizeof(*cgroup));
	if (!cgroup)
		return -ENOMEM;
	if (memcg_open(&cgroup->memcg, path)) {
		error_clear();
		free_cgroup(cgroup);
		return 0;
	}
	if (vec_push(&cgroups->all, cgroup)) {
		free_cgroup(cgroup);
		return -ENOMEM;
	}
	*out = cgroup;
	cgroups->has_new = true;
	return map_put(&cgroups->by_path, key_of(path), cgroup);
}

/* Finds the cgroup at @path, and its ancestors. */
static int climb(struct watched_cgroups *cgroups, const char *path, const char *own_path)
{
	char at[PATH_MAX], *slash;

	copy_string(at, path);
	for (; (slash = strrchr(at, '/')); slash[slash == at] = '\0') {
		struct watched_cgroup *cgroup;
		int err = find_or_add(cgroups, at, &cgroup);

		if (err || (cgroup && cgroup->found_ns == cgroups->scanned_ns))
			return err;
		if (cgroup) {
			u64 limit = file_read_number(-1, "%s/%s", cgroup->memcg.folder,
						     cgroup->memcg.is_v1 ? "memory.limit_in_bytes" :
									   "memory.max");

			cgroup->limit_bytes = limit < NO_LIMIT ? limit : MP_MISSING;
			cgroup->holds_memprof = own_path && cgroup_is_within(own_path, at);
			cgroup->found_ns = cgroups->scanned_ns;
		}
		if (!at[1])
			break;
	}
	return 0;
}

static int climb_from_tree(struct watched_cgroups *cgroups, const char *top, const char *own_path)
{
	auto_strings string_vec paths = {};
	struct watched_cgroup *cgroup = NULL;
	int err = climb(cgroups, top, own_path) ?: find_or_add(cgroups, top, &cgroup);

	if (err || !cgroup)
		return err;
	cgroup->is_named = !cgroup->memcg.is_root;
	if (memcg_list_tree(&cgroup->memcg, &paths) == -ENOMEM)
		return -ENOMEM;
	vec_for_each(path, &paths)
		err = err ?: climb(cgroups, *path, own_path);
	return err;
}

static void forget_old(struct watched_cgroups *cgroups)
{
	size_t nr_kept = 0;

	vec_for_each(cgroup, &cgroups->all) {
		u64 key = key_of((*cgroup)->memcg.path);

		if ((*cgroup)->found_ns + KEEP_NS > cgroups->scanned_ns) {
			cgroups->all.items[nr_kept++] = *cgroup;
			continue;
		}
		if (map_get(&cgroups->by_path, key) == *cgroup)
			map_remove(&cgroups->by_path, key);
		free_cgroup(*cgroup);
	}
	cgroups->all.nr = nr_kept;
}

int watched_cgroups_scan(struct watched_cgroups *cgroups, const struct mp_target *target,
			 const int_vec *pids)
{
	auto_buf struct buf own_text = {}, text = {};
	const char *own_path = cgroup_of_process(&own_text, getpid(), "memory");
	int err = 0;

	cgroups->scanned_ns = now_ns();
	cgroups->has_new = false;
	vec_for_each(pid, pids) {
		const char *path = cgroup_of_process(&text, *pid, "memory");

		if (!err && path)
			err = climb(cgroups, path, own_path);
	}
	vec_for_each(cgroup, &target->cgroups)
		err = err ?: climb_from_tree(cgroups, cgroup->path, own_path);
	if (!mp_target_is_tasks(target) && !target->cgroups.nr)
		err = climb_from_tree(cgroups, "/", own_path);
	forget_old(cgroups);
	return err;
}

bool watched_cgroup_is_active(const struct watched_cgroups *cgroups,
			      const struct watched_cgroup *cgroup)
{
	return cgroup->found_ns == cgroups->scanned_ns &&
	       (cgroup->is_named || cgroup->limit_bytes != MP_MISSING);
}

/* With swappiness 0, a cgroup at its limit does not swap. */
static u64 usable_swap(const struct memcg *memcg, u64 used_bytes)
{
	auto_buf struct buf text = {};
	struct memcg_limits limits;
	u64 free_bytes;

	file_read(&text, "/proc/meminfo");
	free_bytes = or_zero(proc_value(&text, "SwapFree"));
	if (!free_bytes ||
	    !(memcg->is_v1 ? file_read_number(1, "%s/memory.swappiness", memcg->folder) :
			     file_read_number(1, "/proc/sys/vm/swappiness")))
		return used_bytes;
	memcg_read_limits(memcg, &limits);
	return MIN(limits.swap_bytes, used_bytes + free_bytes);
}

/* Page cache fills most cgroups to their limit, so the charge alone says nothing. */
static int check(struct watched_cgroups *cgroups, struct watched_cgroup *cgroup, u64 now,
		 size_t nr_active)
{
	const struct charge_sample *last =
		cgroup->history.charges.nr ?
			&cgroup->history.charges.items[cgroup->history.charges.nr - 1] :
			NULL;
	bool is_second_over = !last || now - last->time_ns >= NS_PER_SEC;
	u64 charge = memcg_charge(&cgroup->memcg), before = cgroup->needed_bytes, droppable, room,
	    wait_ns;
	double growth = 0;
	struct memcg_stat stat;

	if (!is_second_over && charge == cgroup->charge_bytes &&
	    charge < cgroup->limit_bytes / 8 * 7)
		goto schedule;
	cgroup->is_near = false;
	if (charge == MP_MISSING || memcg_read_stat(&cgroup->memcg, &stat))
		return 0;
	droppable = or_zero(stat.active_file) + or_zero(stat.inactive_file) +
		    or_zero(stat.slab_reclaimable);
	cgroup->charge_bytes = charge;
	cgroup->needed_bytes = charge - MIN(charge, droppable) + or_zero(stat.swap);
	if (cgroup->limit_bytes == MP_MISSING)
		cgroup->capacity_bytes = NO_LIMIT;
	else if (is_second_over || cgroup->capacity_bytes == NO_LIMIT)
		cgroup->capacity_bytes =
			cgroup->limit_bytes + usable_swap(&cgroup->memcg, or_zero(stat.swap));
	if (last && cgroup->needed_bytes > before)
		growth = (double)(cgroup->needed_bytes - before) * 1e9 /
			 (double)(now - cgroup->checked_ns);
	cgroup->is_near = cgroup->limit_bytes != MP_MISSING &&
			  ((double)cgroup->needed_bytes >=
				   cgroups->near_share * (double)cgroup->capacity_bytes ||
			   (double)cgroup->needed_bytes + FORESIGHT_SECONDS * growth >=
				   (double)cgroup->capacity_bytes);
	if (is_second_over ||
	    MAX(charge, last->bytes) - MIN(charge, last->bytes) > cgroup->limit_bytes / 32) {
		struct charge_sample sample = { now,	    charge,
						stat.anon,  stat.file - or_zero(stat.shmem),
						stat.shmem, stat.kernel,
						stat.swap };

		if (history_add_charge(&cgroup->history, &sample, cgroups->span_ns))
			return -ENOMEM;
	}
schedule:
	room = cgroup->capacity_bytes - MIN(cgroup->capacity_bytes, cgroup->needed_bytes);
	wait_ns = MAX(room / FASTEST_BYTES_PER_NS, (60 + 20 * nr_active) * NS_PER_MS);
	cgroup->due_ns = now + (growth * 60 > (double)room ? 0 : MIN(wait_ns, NS_PER_SEC));
	cgroup->checked_ns = now;
	return 0;
}

int watched_cgroups_check(struct watched_cgroups *cgroups, u64 now)
{
	size_t nr_active = 0;
	int err = 0;

	vec_for_each(cgroup, &cgroups->all)
		nr_active += watched_cgroup_is_active(cgroups, *cgroup);
	vec_for_each(cgroup, &cgroups->all) {
		if (!watched_cgroup_is_active(cgroups, *cgroup))
			(*cgroup)->is_near = false;
		else if (!err && now >= (*cgroup)->due_ns)
			err = check(cgroups, *cgroup, now, nr_active);
	}
	return err;
}

void watched_cgroups_fini(struct watched_cgroups *cgroups)
{
	vec_for_each(cgroup, &cgroups->all)
		free_cgroup(*cgroup);
	vec_fini(&cgroups->all);
	map_fini(&cgroups->by_path, NULL);
}
