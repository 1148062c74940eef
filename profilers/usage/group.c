// SPDX-License-Identifier: GPL-2.0-only
/* The parts of a cgroup's charge, or of all that the machine uses. */
#include <sys/sysinfo.h>

#include "core/lib/proc/procfs.h"
#include "profilers/usage/survey.h"

#define MAX_LAG_PER_CPU (1 << 20)

void summary_read_limits(struct sheet *sheet, struct usage_summary *summary,
			 const struct memcg *memcg)
{
	struct memcg_pressure pressure;
	struct memcg_limits limits;

	memcg_read_pressure(memcg, &pressure);
	summary->stall_ns = pressure.some_ns;
	memcg_read_limits(memcg, &limits);
	summary->cgroup = sheet_keep(sheet, memcg->path);
	summary->limit_bytes = limits.max_bytes;
	summary->high_bytes = limits.high_bytes;
	summary->headroom_bytes = limits.headroom_bytes;
	if (limits.max_bytes != MP_MISSING)
		summary->limit_cgroup =
			sheet_keep(sheet, TEXTF("%.*s", limits.owner_size, memcg->path));
}

static void read_trouble(struct usage_summary *summary, const struct memcg *memcg)
{
	struct memcg_pressure pressure;

	memcg_read_pressure(memcg, &pressure);
	summary->stall_ns = pressure.some_ns;
	summary->oom_kills = memcg_oom_kills(memcg);
}

static int read_cgroup(struct sheet *sheet, struct usage_summary *summary, struct memcg_stat *stat,
		       const struct memcg *memcg)
{
	int err = memcg_read_stat(memcg, stat);

	summary->bytes = memcg_charge(memcg);
	if (err || summary->bytes == MP_MISSING)
		return err == -ENOMEM ? err : -ENOENT;
	summary_read_limits(sheet, summary, memcg);
	summary->oom_kills = memcg_oom_kills(memcg);
	summary->name = summary->cgroup;
	summary->anonymous_bytes = or_zero(stat->anon);
	summary->shmem_bytes = or_zero(stat->shmem);
	summary->file_bytes = excess(or_zero(stat->file), summary->shmem_bytes);
	summary->kernel_bytes = add_known(stat->kernel, memcg->is_v1 ? 0 : or_zero(stat->sock));
	summary->swap_bytes = stat->swap;
	summary->dirty_bytes = add_known(stat->file_dirty, stat->file_writeback);
	/* The lists of file pages have the lazily freed pages too, and no locked ones. */
	summary->reclaimable_bytes = or_zero(stat->active_file) + or_zero(stat->inactive_file) +
				     or_zero(stat->slab_reclaimable);
	summary->kubernetes_bytes = excess(summary->bytes, or_zero(stat->inactive_file));
	summary->docker_bytes = summary->kubernetes_bytes ?: summary->bytes;
	return 0;
}

static void add_kernel_parts(struct sheet *sheet, const struct memcg_stat *stat)
{
	sheet_add_category(sheet, kind_kernel, "reclaimable-slab",
			   "reclaimable slab (dentries, inodes)", stat->slab_reclaimable, true);
	sheet_add_bytes(sheet, kind_kernel, "unreclaimable slab", stat->slab_unreclaimable, false);
	sheet_add_category(sheet, kind_kernel, "page-tables", "page tables", stat->pagetables,
			   false);
	sheet_add_bytes(sheet, kind_kernel, "stacks", stat->kernel_stack, false);
	sheet_add_bytes(sheet, kind_kernel, "per-CPU data", stat->percpu, false);
	sheet_add_bytes(sheet, kind_kernel, "vmalloc", stat->vmalloc, false);
	sheet_add_bytes(sheet, kind_kernel, "zswap", stat->zswap, false);
	sheet_add_category(sheet, kind_kernel, "pipes", "pipe buffers and other pages",
			   sheet_fit(sheet, kind_kernel, or_zero(stat->kernel)), false);
	sheet_add_category(sheet, kind_kernel, "sockets", "socket buffers", stat->sock, false);
	sheet_add_bytes(sheet, kind_hugetlb, "all mappings", stat->hugetlb, false);
}

/* Learns the ids of the cgroups, and sums up those below if @has_summaries. */
static int read_tree(struct group *group, const struct memcg *memcg, bool has_summaries)
{
	auto_strings string_vec paths = {};
	struct sheet *sheet = group->sheet;
	int err = memcg_list_tree(memcg, &paths);

	vec_for_each(path, &paths) {
		auto_memcg struct memcg below = {};
		struct usage_summary summary;
		struct memcg_stat stat;

		if (err || memcg_open_below(&below, memcg, *path))
			continue;
		err = map_put(&group->paths, below.id, (void *)sheet_keep(sheet, *path));
		usage_summary_init(&summary, scope_cgroup);
		if (!err && has_summaries && path != paths.items &&
		    !read_cgroup(sheet, &summary, &stat, &below) && summary.bytes)
			err = vec_push(&sheet->cgroups, summary);
	}
	return err;
}

static int add_files(struct survey *survey, struct group *group)
{
	struct sheet *sheet = group->sheet;

	if (survey->is_brief) {
		sheet_add_bytes(sheet, kind_page_cache, "all files", sheet->summary.file_bytes,
				true);
		sheet_add_bytes(sheet, kind_shmem, "all objects", sheet->summary.shmem_bytes,
				false);
		return 0;
	}
	if (survey->cold != COLD_WITHIN || !group->at_start)
		return files_survey(survey, group);
	vec_for_each(part, &group->at_start->parts) {
		if (part->kind == kind_page_cache || part->kind == kind_shmem)
			sheet_add(sheet, part);
	}
	return 0;
}

/*
 * memory.stat lags behind the charge. So if more of a kind was found than it says, *@total rises by
 * what *@spare allows. Returns how much of *@total was not found.
 */
static u64 fit_kind(struct sheet *sheet, const char *kind, u64 *total, u64 *spare)
{
	u64 late = MIN(excess(sheet_sum(sheet, kind), *total), *spare);

	*total += late;
	*spare -= late;
	return sheet_fit(sheet, kind, *total);
}

/* Makes the parts add up to the total. */
static void add_remainders(struct sheet *sheet, u64 swap_cache)
{
	struct usage_summary *summary = &sheet->summary;
	u64 counted = summary->anonymous_bytes + summary->file_bytes + summary->shmem_bytes +
		      or_zero(summary->kernel_bytes);
	u64 spare = MIN(excess(summary->bytes, counted), (u64)get_nprocs() * MAX_LAG_PER_CPU);
	u64 shmem = fit_kind(sheet, kind_shmem, &summary->shmem_bytes, &spare);
	u64 cache = fit_kind(sheet, kind_page_cache, &summary->file_bytes, &spare);
	u64 anonymous = fit_kind(sheet, kind_anonymous, &summary->anonymous_bytes, &spare);

	sheet_add_bytes(sheet, kind_unexplained, "anonymous memory that no listed process counts",
			anonymous, false);
	sheet_add_category(sheet, kind_unexplained, "page-cache",
			   "page cache of files that were not found", cache, true);
	sheet_add_category(sheet, kind_unexplained, "shmem", "shared memory that was not found",
			   shmem, false);
	/* A page in the swap cache that is still mapped is anonymous memory too. */
	sheet_add_bytes(sheet, kind_swap_cache, "pages that are in swap as well",
			MIN(or_zero(swap_cache), sheet_fit(sheet, NULL, summary->bytes)), true);
	sheet_add_bytes(sheet, kind_unexplained,
			summary->scope == scope_machine ?
				"drivers, and what else no counter shows" :
				"charged in advance, or in no counter",
			summary->bytes - sheet_sum(sheet, NULL), false);
}

static int read_totals(struct survey *survey, struct group *group, const struct memcg *memcg,
		       u64 *swap_cache)
{
	struct sheet *sheet = group->sheet;
	struct memcg_stat stat;
	int err;

	if (!memcg || group_is_machine(group)) {
		read_trouble(&sheet->summary,
			     &(struct memcg){ .is_root = true,
					      .pressure_file = "/proc/pressure/memory" });
		return machine_survey(survey, sheet, swap_cache) ?:
								   proc_list_processes(&group->pids);
	}
	sheet->key = memcg->id;
	err = read_cgroup(sheet, &sheet->summary, &stat, memcg);
	if (err)
		return err;
	*swap_cache = stat.swapcached;
	if (*swap_cache == MP_MISSING)
		*swap_cache = excess(or_zero(stat.active_anon) + or_zero(stat.inactive_anon),
				     or_zero(stat.anon) + or_zero(stat.shmem));
	if (!memcg->is_v1)
		add_kernel_parts(sheet, &stat);
	return memcg_list_processes(memcg, &group->pids);
}

int group_survey(struct survey *survey, struct sheet *sheet, const struct memcg *memcg,
		 const struct sheet *at_start)
{
	struct group group = { sheet, at_start };
	u64 swap_cache = 0;
	int err =
		memcg ? read_tree(&group, memcg, !survey->is_brief || group_is_machine(&group)) : 0;

	err = err ?: read_totals(survey, &group, memcg, &swap_cache);
	err = err ?: processes_survey(survey, &group) ?: add_files(survey, &group);
	/* A process that was found gone may have been killed since the totals were read. */
	if (memcg && !group_is_machine(&group))
		sheet->summary.oom_kills = memcg_oom_kills(memcg);
	if (!err)
		add_remainders(sheet, swap_cache);
	if (!err && at_start)
		err = cold_survey(survey, &group);
	ints_fini(&group.pids);
	map_fini(&group.paths, NULL);
	return err;
}
