// SPDX-License-Identifier: GPL-2.0-only
/* The totals of the machine, and the kernel's own memory. */
#include <sys/utsname.h>

#include "core/lib/base/file.h"
#include "core/lib/proc/procfs.h"
#include "profilers/usage/survey.h"

/* "name active objects size per_slab pages_per_slab : tunables a b c : slabdata active slabs" */
static void add_slab_cache(struct sheet *sheet, char *line)
{
	char *slabs = strstr(line, "slabdata"), *name = strsep(&line, " ");
	u64 pages_per_slab = 0, nr_slabs = 0;

	if (!slabs || !line || *name == '#')
		return;
	for (int i = 0; i < 5; i++)
		pages_per_slab = strtoull(line, &line, 10);
	slabs += strlen("slabdata");
	for (int i = 0; i < 2; i++)
		nr_slabs = strtoull(slabs, &slabs, 10);
	if (nr_slabs)
		sheet_add_bytes(sheet, kind_slab, name, nr_slabs * pages_per_slab * getpagesize(),
				file_read_number(0, "/sys/kernel/slab/%s/reclaim_account", name));
}

static void add_slab(const struct survey *survey, struct sheet *sheet, struct buf *meminfo)
{
	auto_buf struct buf text = {};
	char *rest, *line;

	if (survey->is_brief || file_read(&text, "/proc/slabinfo")) {
		sheet_add_category(sheet, kind_slab, "reclaimable-slab", "reclaimable caches",
				   proc_value(meminfo, "SReclaimable"), true);
		sheet_add_bytes(sheet, kind_slab, "unreclaimable caches",
				proc_value(meminfo, "SUnreclaim"), false);
		if (!survey->is_brief)
			sheet_note(sheet, "Only root can list the slab caches.");
		return;
	}
	for (rest = (char *)buf_string(&text); (line = strsep(&rest, "\n"));)
		add_slab_cache(sheet, line);
	sheet_add_bytes(sheet, kind_slab, "large allocations",
			sheet_fit(sheet, kind_slab, or_zero(proc_value(meminfo, "Slab"))), false);
}

/* The sum of the numbers of pages that follow each @label in a file. */
static u64 sum_pages(const char *path, const char *label)
{
	auto_buf struct buf text = {};
	u64 pages = 0;

	file_read(&text, "%s", path);
	for (char *at = (char *)buf_string(&text); (at = strstr(at, label));)
		pages += strtoull(at + strlen(label), &at, 10);
	return pages * getpagesize();
}

static void add_kernel_parts(struct sheet *sheet, struct buf *meminfo)
{
	u64 stacks = or_zero(proc_value(meminfo, "KernelStack"));

	sheet_add_category(sheet, kind_kernel, "page-tables", "page tables",
			   proc_value(meminfo, "PageTables"), false);
	sheet_add_bytes(sheet, kind_kernel, "page tables of guests and devices",
			proc_value(meminfo, "SecPageTables"), false);
	sheet_add_bytes(sheet, kind_kernel, "stacks", stacks, false);
	/* The stacks come from vmalloc(). */
	sheet_add_bytes(sheet, kind_kernel, "vmalloc",
			excess(or_zero(proc_value(meminfo, "VmallocUsed")), stacks), false);
	sheet_add_bytes(sheet, kind_kernel, "per-CPU data", proc_value(meminfo, "Percpu"), false);
	sheet_add_bytes(sheet, kind_kernel, "zswap and zram",
			sum_pages("/proc/vmstat", "nr_zspages "), false);
	sheet_add_category(sheet, kind_kernel, "sockets", "socket buffers",
			   sum_pages("/proc/net/sockstat", " mem "), false);
	sheet_add_bytes(sheet, kind_kernel, "free pages that each CPU keeps",
			sum_pages("/proc/zoneinfo", " count:"), true);
}

int machine_survey(const struct survey *survey, struct sheet *sheet, u64 *swap_cache)
{
	struct usage_summary *summary = &sheet->summary;
	auto_buf struct buf text = {}, meminfo = {};
	int err = file_read(&text, "/proc/meminfo");
	struct utsname system;
	u64 free_bytes;

	if (err)
		return mp_error(-err, "cannot read /proc/meminfo: %m");
	buf_printf(&meminfo, "\n%s", buf_string(&text));
	free_bytes = or_zero(proc_value(&meminfo, "MemFree"));
	summary->name = sheet_keep(sheet, uname(&system) ? "" : system.nodename);
	summary->limit_bytes = proc_value(&meminfo, "MemTotal");
	summary->bytes = excess(or_zero(summary->limit_bytes), free_bytes);
	summary->headroom_bytes = free_bytes;
	summary->anonymous_bytes = or_zero(proc_value(&meminfo, "AnonPages"));
	summary->shmem_bytes = or_zero(proc_value(&meminfo, "Shmem"));
	summary->file_bytes =
		excess(or_zero(proc_value(&meminfo, "Cached")), summary->shmem_bytes) +
		or_zero(proc_value(&meminfo, "Buffers"));
	summary->swap_bytes = proc_value(&meminfo, "SwapTotal") - proc_value(&meminfo, "SwapFree");
	summary->reclaimable_bytes = or_zero(proc_value(&meminfo, "Active(file)")) +
				     or_zero(proc_value(&meminfo, "Inactive(file)")) +
				     or_zero(proc_value(&meminfo, "SReclaimable"));
	summary->dirty_bytes =
		add_known(proc_value(&meminfo, "Dirty"), proc_value(&meminfo, "Writeback"));
	*swap_cache = proc_value(&meminfo, "SwapCached");
	add_slab(survey, sheet, &meminfo);
	add_kernel_parts(sheet, &meminfo);
	summary->kernel_bytes = sheet_sum(sheet, NULL);
	sheet_add_bytes(sheet, kind_hugetlb, "the pool, used or not",
			proc_value(&meminfo, "Hugetlb"), false);
	return 0;
}
