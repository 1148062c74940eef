// SPDX-License-Identifier: GPL-2.0-only
/* A summary in sentences. */
#include "profilers/usage/records.h"

#define BYTES(value) MP_FORMAT(MP_UNIT_BYTES, (value))

static double percent(u64 part, u64 whole)
{
	return whole ? 100.0 * (double)part / (double)whole : 100;
}

void summary_describe(struct buf *line, const struct sheet *sheet)
{
	const struct usage_summary *summary = &sheet->summary;

	if (summary->scope == scope_process)
		buf_printf(line, "Process %d (%s): %s in memory", sheet->pid, summary->name,
			   BYTES(summary->bytes));
	else if (summary->scope == scope_family)
		buf_printf(line, "All %" PRIu64 " processes: %s%s in memory", summary->processes,
			   summary->pss_bytes == MP_MISSING ? "at most " :
			   summary->estimated		    ? "~" :
							      "",
			   BYTES(summary->bytes));
	else if (summary->scope == scope_cgroup)
		buf_printf(line, "Cgroup %s: %s charged", summary->name, BYTES(summary->bytes));
	else
		buf_printf(line, "Machine %s: %s in use", summary->name, BYTES(summary->bytes));
	if (!sheet->pid && summary->limit_bytes != MP_MISSING)
		buf_printf(line, ", %.0f%% of %s%s", percent(summary->bytes, summary->limit_bytes),
			   summary->scope == scope_cgroup ? "the limit of " : "",
			   BYTES(summary->limit_bytes));
	else if (summary->scope == scope_cgroup)
		buf_puts(line, ", with no limit");
	if (!summary->growth_bytes)
		buf_puts(line, ", as before");
	else if ((u64)summary->growth_bytes != MP_MISSING)
		buf_printf(line, ", %s %s than before", BYTES(llabs(summary->growth_bytes)),
			   summary->growth_bytes > 0 ? "more" : "less");
}

void summary_put_heading(struct mp_report *report, const struct sheet *sheet)
{
	auto_buf struct buf line = {};

	summary_describe(&line, sheet);
	mp_report_line(report, "%s", buf_string(&line));
}

static void put_limit(struct mp_report *report, const struct usage_summary *summary)
{
	if (summary->limit_cgroup && (summary->scope == scope_process ||
				      strcmp(summary->limit_cgroup, summary->cgroup) != 0))
		mp_report_line(report, "The cgroup %s has a limit of %s, and room for %s more.",
			       summary->limit_cgroup, BYTES(summary->limit_bytes),
			       BYTES(summary->headroom_bytes));
	if (summary->high_bytes != MP_MISSING)
		mp_report_line(report, "The kernel slows the cgroup down above %s (memory.high).",
			       BYTES(summary->high_bytes));
}

static void put_process(struct mp_report *report, const struct sheet *sheet)
{
	const struct usage_summary *summary = &sheet->summary;
	u64 lazy_free = 0, huge = 0, unmapped = sheet_sum(sheet, kind_unmapped);

	vec_for_each(part, &sheet->parts) {
		lazy_free += or_zero(part->lazy_free_bytes);
		huge += usage_part_is_anonymous(part) ? or_zero(part->huge_bytes) : 0;
	}
	mp_report_line(report, "RSS %s, PSS %s%s, swap %s.", BYTES(summary->rss_bytes),
		       summary->estimated ? "~" : "",
		       summary->pss_bytes == MP_MISSING ? "n/a" : BYTES(summary->pss_bytes),
		       BYTES(or_zero(summary->swap_bytes)));
	if (unmapped > summary->bytes / 10)
		mp_report_line(
			report,
			"'unmapped' is shared memory that is open but not mapped. The RSS does not include it.");
	if (lazy_free > summary->bytes / 10)
		mp_report_line(
			report,
			"Lazily freed pages stay in the RSS until the kernel needs them for something else.");
	if (huge > summary->bytes / 10)
		mp_report_line(
			report,
			"A huge page counts in full, even if the program uses only a small part of it.");
	if (sheet_sum(sheet, kind_copy) > summary->bytes / 4)
		mp_report_line(
			report,
			"'copy' is anonymous memory: the pages of a private file mapping that the process has written to.");
	if (sheet_sum(sheet, kind_heap) > summary->bytes / 2)
		mp_report_line(
			report,
			"The heap includes free blocks. 'memprof snapshot -p %d' shows how much of it is in use.",
			sheet->pid);
}

static void put_family(struct mp_report *report, const struct usage_summary *summary)
{
	if (summary->pss_bytes == MP_MISSING) {
		mp_report_line(
			report,
			"This total is the sum of their RSS, so it counts shared pages more than once.");
		return;
	}
	mp_report_line(
		report,
		"Their RSS adds up to %s, because each process counts the shared pages again.",
		BYTES(summary->rss_bytes));
	mp_report_line(report,
		       "They have %s of anonymous memory, and still share %s of it since a fork.",
		       BYTES(summary->anonymous_bytes), BYTES(summary->shared_bytes));
}

static void put_group(struct mp_report *report, const struct usage_summary *summary)
{
	mp_report_line(
		report,
		"The named parts explain %.1f%%. The kernel can reclaim %s, of which %s is dirty.",
		percent(summary->explained_bytes, summary->bytes),
		BYTES(MIN(summary->reclaimable_bytes, summary->bytes)),
		BYTES(or_zero(summary->dirty_bytes)));
	if (summary->scope == scope_cgroup)
		mp_report_line(
			report,
			"Kubernetes and docker stats show %s, which is the charge minus the inactive page cache.",
			BYTES(summary->kubernetes_bytes));
	if (or_zero(summary->swap_bytes))
		mp_report_line(report, "Another %s is in swap.", BYTES(summary->swap_bytes));
	if (or_zero(summary->stall_ns))
		mp_report_line(report, "So far, processes have waited %s for memory.",
			       MP_FORMAT(MP_UNIT_NANOSECONDS, summary->stall_ns));
	if (or_zero(summary->oom_kills))
		mp_report_line(report, "So far, there %s been %" PRIu64 " OOM kill%s.",
			       summary->oom_kills == 1 ? "has" : "have", summary->oom_kills,
			       plural(summary->oom_kills));
}

static void put_cold(struct mp_report *report, const struct sheet *sheet)
{
	const struct usage_summary *summary = &sheet->summary;
	u64 needs_swap = 0;

	vec_for_each(part, &sheet->parts)
		needs_swap += excess(or_zero(part->cold_bytes), or_zero(part->reclaimable_bytes));
	if (!needs_swap)
		return;
	mp_report_line(report, "The kernel cannot reclaim %s of the cold memory without swap.",
		       BYTES(needs_swap));
	if (summary->scope == scope_cgroup && !sheet->was_reclaimed)
		mp_report_line(report,
			       "That memory and the working set would fit in a limit of %s.",
			       BYTES(excess(summary->bytes, summary->cold_bytes) + needs_swap));
}

void summary_put_facts(struct mp_report *report, const struct sheet *sheet)
{
	const struct usage_summary *summary = &sheet->summary;
	const char *unseen = sheet->unseen.data;

	if (summary->scope == scope_family) {
		put_family(report, summary);
		return;
	}
	mp_report_gap(report);
	put_cold(report, sheet);
	if (summary->scope == scope_process)
		put_process(report, sheet);
	else
		put_group(report, summary);
	put_limit(report, summary);
	for (size_t at = 0, start = 0; at < sheet->unseen.size; at++) {
		if (unseen[at] == '\n') {
			mp_report_line(report, "%.*s", (int)(at - start), unseen + start);
			start = at + 1;
		}
	}
}
