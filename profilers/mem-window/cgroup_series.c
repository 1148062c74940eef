// SPDX-License-Identifier: GPL-2.0-only
#include "profilers/mem-window/cgroup_series.h"
#include "core/lib/base/error.h"
#include "profilers/mem-window/exposition.h"

/* However often clients ask, the kernel is asked no more often than this. */
#define MIN_PERIOD_NS NS_PER_SEC

struct figures {
	const struct memcg *top;
	char *path;
	u64 charge, limit, anonymous, page_cache, shmem, kernel, swap, inactive_file, kills;
	struct memcg_pressure pressure;
};

typedef VEC(struct figures) figures_vec;

#define AT(member) offsetof(struct figures, member)

/* The lines of one name stand together, and the first has the help. */
static const struct {
	const char *name, *label;
	size_t offset;
	const char *help;
} kinds[] = {
	{ "cgroup_charge_bytes", "", AT(charge), "The memory that a cgroup is charged for" },
	{ "cgroup_limit_bytes", "", AT(limit), "The lowest limit of a cgroup and its ancestors" },
	{ "cgroup_part_bytes", ",kind=\"anonymous\"", AT(anonymous),
	  "The memory that a cgroup is charged for, by kind" },
	{ "cgroup_part_bytes", ",kind=\"page-cache\"", AT(page_cache) },
	{ "cgroup_part_bytes", ",kind=\"shmem\"", AT(shmem) },
	{ "cgroup_part_bytes", ",kind=\"kernel\"", AT(kernel) },
	{ "cgroup_inactive_file_bytes", "", AT(inactive_file),
	  "Inactive page cache, which Kubernetes subtracts from the charge to get the working set" },
	{ "cgroup_swap_bytes", "", AT(swap), "The memory of a cgroup that is in swap" },
	{ "cgroup_stall_seconds_total", ",tasks=\"some\"", AT(pressure.some_ns),
	  "The time in which some or all tasks of a cgroup waited for memory" },
	{ "cgroup_stall_seconds_total", ",tasks=\"all\"", AT(pressure.full_ns) },
	{ "cgroup_oom_kills_total", "", AT(kills), "Processes that the OOM killer has killed" },
};

int cgroup_series_init(struct cgroup_series *series, const struct mp_target *target)
{
	struct memcg memcg;
	int err = 0;

	if (mp_target_is_everything(target) && memcg_open_top(&memcg) &&
	    vec_push(&series->tops, memcg)) {
		memcg_close(&memcg);
		return -ENOMEM;
	}
	vec_for_each(cgroup, &target->cgroups) {
		int failure = memcg_open(&memcg, cgroup->path);

		if (failure)
			mp_note("--prometheus cannot export one of the cgroups: %s",
				error_message(failure));
		else
			err = err ?: vec_push(&series->tops, memcg);
		if (failure || err)
			memcg_close(&memcg);
		error_clear();
	}
	return err;
}

void cgroup_series_fini(struct cgroup_series *series)
{
	vec_for_each(memcg, &series->tops)
		memcg_close(memcg);
	vec_fini(&series->tops);
	buf_fini(&series->text);
}

static void read_figures(struct figures *figures)
{
	size_t start = AT(charge);
	auto_memcg struct memcg memcg = {};
	struct memcg_limits limits;
	struct memcg_stat stat;

	memset((char *)figures + start, 0xff, sizeof(*figures) - start);
	if (memcg_open_below(&memcg, figures->top, figures->path) || memcg_read_stat(&memcg, &stat))
		return;
	memcg_read_pressure(&memcg, &figures->pressure);
	figures->kills = memcg_oom_kills(&memcg);
	/* The root has no charge. */
	if (memcg.is_root)
		return;
	memcg_read_limits(&memcg, &limits);
	figures->charge = memcg_charge(&memcg);
	figures->limit = limits.max_bytes;
	figures->anonymous = stat.anon;
	figures->page_cache = stat.file - MIN(stat.file, stat.shmem);
	figures->shmem = stat.shmem;
	figures->kernel = stat.kernel;
	if (!memcg.is_v1 && stat.kernel != MP_MISSING && stat.sock != MP_MISSING)
		figures->kernel += stat.sock;
	figures->swap = stat.swap;
	figures->inactive_file = stat.inactive_file;
}

static size_t depth_of(const char *path)
{
	size_t depth = 0;

	for (; *path; path++)
		depth += *path == '/';
	return depth;
}

static int by_depth(const void *left, const void *right)
{
	const struct figures *a = left, *b = right;

	return COMPARE(depth_of(a->path), depth_of(b->path)) ?: strcmp(a->path, b->path);
}

static int list_cgroups(const struct cgroup_series *series, figures_vec *all)
{
	int err = 0;

	vec_for_each(top, &series->tops) {
		auto_strings string_vec paths = {};

		memcg_list_tree(top, &paths);
		vec_for_each(path, &paths) {
			err = err ?: vec_push(all, (struct figures){ top, *path });
			*path = err ? *path : NULL;
		}
	}
	vec_sort(all, by_depth);
	return err;
}

static void put_figures(struct buf *out, const struct figures *all, size_t count)
{
	const char *help = NULL; /* until it has been written */

	array_for_each(kind, kinds) {
		help = kind->help ?: help;
		for (const struct figures *figures = all; figures < all + count; figures++) {
			u64 value = *(const u64 *)((const char *)figures + kind->offset);

			if (value == MP_MISSING)
				continue;
			if (help)
				put_header(out, kind->name,
					   ends_with(kind->name, "_total") ? "counter" : "gauge",
					   take(help));
			buf_printf(out, "memprof_%s{", kind->name);
			put_label(out, "cgroup", figures->path);
			buf_printf(out, "%s}", kind->label);
			if (strstr(kind->name, "_seconds"))
				put_seconds(out, value);
			else
				buf_printf(out, " %" PRIu64 "\n", value);
		}
	}
}

static void refresh(struct cgroup_series *series, size_t max_cgroups)
{
	figures_vec all = {};
	size_t count;

	series->text.size = 0;
	series->text.failed = list_cgroups(series, &all) != 0;
	count = MIN(all.nr, max_cgroups);
	for (size_t i = 0; i < count; i++)
		read_figures(&all.items[i]);
	if (count)
		put_figures(&series->text, all.items, count);
	put_header(&series->text, "cgroups_left_out", "gauge",
		   "Cgroups that have no series, because of --prometheus-names");
	buf_printf(&series->text, "memprof_cgroups_left_out %zu\n", all.nr - count);
	vec_for_each(figures, &all)
		free(figures->path);
	vec_fini(&all);
	series->read_ns = now_ns();
}

void cgroup_series_put(struct cgroup_series *series, struct buf *out, size_t max_cgroups)
{
	if (!series->tops.nr)
		return;
	if (!series->read_ns || now_ns() - series->read_ns >= MIN_PERIOD_NS)
		refresh(series, max_cgroups);
	buf_puts(out, buf_string(&series->text));
	out->failed |= series->text.failed;
}
