// SPDX-License-Identifier: GPL-2.0-only
/* The line of a finding that says which process is behind it. */
#include "profilers/tools/analyze/analysis.h"
#include "profilers/tools/analyze/report_shared.h"

/* The entities of one name, such as a server's workers. */
struct name_group {
	const struct share *largest;
	size_t nr;
	double fraction;
};

static int find_largest_name_group(struct name_group *best, const share_vec *shares)
{
	struct map by_name = {};
	int err = 0;

	vec_for_each(share, shares) {
		struct name_group *group =
			map_ensure(&by_name, (uintptr_t)share->comm, sizeof(*group));

		if (!group) {
			err = -ENOMEM;
			break;
		}
		group->largest = group->largest ?: share;
		group->nr += share->count > 0;
		group->fraction += share->fraction;
		if (group->fraction > best->fraction)
			*best = *group;
	}
	map_fini(&by_name, free);
	return err;
}

static void put_name_group(struct buf *out, const struct name_group *group, enum metric metric)
{
	const struct share *top = group->largest;
	const char *name = *top->comm ? top->comm : "(no name)";
	bool is_alone = group->nr == 1 || top->fraction > 0.5;

	buf_printf(out, "  %.0f%% %sby ", 100 * (is_alone ? top->fraction : group->fraction),
		   metric_is_level(metric) ? "of the peak " : "");
	if (is_alone)
		buf_printf(out, "%s (%s)", name, task_ids(top).text);
	else
		buf_printf(out, "%zu %s named %s (%.0f%% by %s)", group->nr,
			   top->tid == MP_MISSING ? "processes" : "threads", name,
			   100 * top->fraction, task_ids(top).text);
}

void finding_put_entity(struct buf *out, const struct run_window *window, enum metric metric)
{
	struct name_group best = {};
	share_vec shares = {};

	if (window_shares(&shares, window, metric) || find_largest_name_group(&best, &shares))
		out->failed = true;
	else if (best.nr)
		put_name_group(out, &best, metric);
	vec_fini(&shares);
}
