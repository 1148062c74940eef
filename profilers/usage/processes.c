// SPDX-License-Identifier: GPL-2.0-only
/* The processes of a target, and the anonymous memory of a cgroup or the machine by process. */
#include "core/lib/proc/cgroup_hierarchy.h"
#include "profilers/usage/areas.h"

/* The kernel's counters lag by some pages on each CPU. */
#define COUNTER_SLACK(bytes) ((bytes) / 50 + (512 << 10))

static int by_number(const void *a, const void *b)
{
	return COMPARE(*(const int *)a, *(const int *)b);
}

/* Following the children costs less than the core's search through all of /proc. */
int processes_list_target(const struct mp_target *target, int_vec *pids)
{
	int err = 0;

	if (!mp_target_is_tasks(target)) {
		err = mp_target_list_processes(target, pids);
		vec_sort(pids, by_number);
		return err;
	}
	vec_for_each(task, &target->tasks)
		err = err ?: ints_add(pids, task->id.pid);
	for (size_t i = 0; !err && target->inherit && i < pids->nr; i++) {
		auto_ints int_vec children = {};

		proc_list_children(&children, pids->items[i]);
		vec_for_each(child, &children)
			err = err ?: *child == getpid() ? 0 : ints_add(pids, *child);
	}
	return err;
}

/* The first line is "Name:\t", with a newline or a backslash in the name escaped. */
static const char *name_in(struct buf *status, char name[4 * MP_COMM_SIZE])
{
	const char *start = buf_string(status) + strlen("Name:\t");

	snprintf(name, 4 * MP_COMM_SIZE, "%.*s", (int)strcspn(start, "\n"), start);
	return name;
}

static void add_process(struct group *group, int pid, u64 *page_tables)
{
	auto_buf struct buf status = {}, cgroups = {};
	struct sheet *sheet = group->sheet;
	char name[4 * MP_COMM_SIZE];
	struct usage_part part;

	if (!process_read_status(&status, pid))
		return;
	part = USAGE_PART(kind_anonymous, name_in(&status, name),
			  or_zero(proc_value(&status, "RssAnon")));
	part.pid = pid;
	part.swap_bytes = proc_value(&status, "VmSwap");
	if (group->paths.nr > 1)
		part.cgroup = cgroup_of_process(&cgroups, pid, "memory");
	*page_tables += or_zero(proc_value(&status, "VmPTE"));
	sheet->summary.processes++;
	sheet->summary.hidden_processes += proc_is_foreign(pid);
	sheet_add(sheet, &part);
}

/* Counts a shared page once in all, and for root leaves out what another cgroup is charged for. */
static int count_own_share(struct survey *survey, const struct group *group,
			   struct usage_part *part)
{
	bool knows_owners = survey->frames.is_open && !group_is_machine(group);
	auto_buf struct buf status = {};
	auto_areas struct areas areas = { survey, process_read_status(&status, part->pid),
					  knows_owners ? &group->paths : NULL };
	int err = areas.tid ? devices_learn(&survey->devices, areas.tid) : -ESRCH;
	bool is_sampled = false;
	u64 bytes = 0;

	err = err ?: areas_read(&areas, &status);
	vec_for_each(area, &areas.list) {
		if (area->anonymous)
			bytes = add_known(bytes, scale_bytes(area->proportional, area->anonymous,
							     area->resident));
		is_sampled |= area_is_sampled(&areas, area);
	}
	if (err || bytes == MP_MISSING)
		return err == -ENOMEM ? err : 0;
	part->estimated = is_sampled && excess(part->bytes, bytes) > part->bytes / 50;
	part->bytes = bytes & ~UINT64_C(1023);
	return 0;
}

int processes_survey(struct survey *survey, struct group *group)
{
	struct sheet *sheet = group->sheet;
	u64 total = sheet->summary.anonymous_bytes, page_tables = 0;
	int err = 0;

	sheet->summary.processes = sheet->summary.hidden_processes = 0;
	vec_for_each(pid, &group->pids)
		add_process(group, *pid, &page_tables);
	if (!survey->is_brief && sheet_sum(sheet, kind_anonymous) > total + COUNTER_SLACK(total)) {
		vec_for_each(part, &sheet->parts) {
			if (!err && part->pid)
				err = count_own_share(survey, group, part);
		}
	}
	/* cgroup v1 gives only the total of kernel memory. */
	if (!sheet_sum(sheet, kind_kernel) && or_zero(sheet->summary.kernel_bytes)) {
		page_tables = MIN(page_tables, sheet->summary.kernel_bytes);
		sheet_add_category(sheet, kind_kernel, "page-tables", "page tables", page_tables,
				   false);
		sheet_add_category(sheet, kind_kernel, "slab",
				   "slab (dentries, inodes) and the rest",
				   sheet->summary.kernel_bytes - page_tables, false);
	}
	return err;
}
