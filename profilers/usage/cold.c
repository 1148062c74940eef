// SPDX-License-Identifier: GPL-2.0-only
/* --cold: which memory went unused. Whatever cannot be watched counts as used. */
#include <memprof/report.h>

#include "core/lib/proc/referenced.h"
#include "profilers/usage/survey.h"

int cold_begin(struct survey *survey, int pid)
{
	auto_buf struct buf status = {};
	int tid = process_read_status(&status, pid);
	struct referenced referenced, *kept;
	int err = tid ? referenced_clear(&survey->clearer, &referenced, pid, tid) : -ESRCH;

	if (err == -EACCES || err == -EPERM)
		return -EACCES;
	if (err)
		return err == -ENOMEM ? err : 0;
	if (referenced.uncleared_bytes <= referenced.resident_bytes / 100)
		return 0;
	kept = map_ensure(&survey->uncleared, pid, sizeof(*kept));
	if (!kept)
		return -ENOMEM;
	*kept = referenced;
	return 0;
}

bool cold_has_bits(const struct survey *survey, int pid)
{
	const struct referenced *referenced = map_get(&survey->uncleared, pid);

	return survey->cold > COLD_MARKING &&
	       (!referenced || referenced->uncleared_bytes < referenced->resident_bytes / 10 * 9);
}

bool cold_is_measured(const struct survey *survey, struct sheet *sheet, int pid)
{
	const struct referenced *referenced = map_get(&survey->uncleared, pid);

	if (survey->cold > COLD_MARKING && referenced)
		sheet_note(sheet, "%s of process %d could not be watched, and counts as used: %s.",
			   MP_FORMAT(MP_UNIT_BYTES, referenced->uncleared_bytes), pid,
			   referenced->why_uncleared);
	return cold_has_bits(survey, pid);
}

static void add_cold(struct usage_part *part, u64 bytes)
{
	part->cold_bytes = MIN(or_zero(part->cold_bytes) + bytes, part->bytes);
}

/*
 * Sums the files that processes map. A page that any of them uses is not cold, so the PSS of all
 * goes to @bytes, and all that each uses goes to @reclaimable_bytes.
 */
static void add_mapped(struct sheet *mapped, const struct usage_part *part, const char *cgroup)
{
	struct usage_part file = USAGE_PART(part->kind == kind_file ? kind_page_cache : kind_shmem,
					    part->name, part->pss_bytes);

	file.cgroup = cgroup;
	file.reclaimable_bytes = part->bytes - or_zero(part->cold_bytes);
	sheet_add(mapped, &file);
}

static int watch_process(struct survey *survey, struct group *group, struct usage_part *row,
			 struct sheet *mapped)
{
	auto_sheet struct sheet process;
	u64 used = 0;
	int err;

	sheet_init(&process, scope_process);
	err = process_survey(survey, &process, row->pid);
	if (err || process.summary.hidden_processes ||
	    !cold_is_measured(survey, group->sheet, row->pid))
		return err == -ENOMEM ? err : 0;
	vec_for_each(part, &process.parts) {
		if (usage_part_is_anonymous(part))
			used += part->bytes - or_zero(part->cold_bytes);
		else if (part->kind == kind_file || part->kind == kind_shmem)
			add_mapped(mapped, part, row->cgroup);
	}
	add_cold(row, excess(MIN(row->bytes, process.summary.anonymous_bytes), used));
	return 0;
}

/* read() and write() set KPF_REFERENCED. The use of a mapped page shows only in page tables. */
static bool stayed_unused(u64 flags)
{
	return flags >> KPF_LRU & 1 &&
	       !(flags & (1 << KPF_REFERENCED | 1 << KPF_ACTIVE | 1 << KPF_MMAP));
}

/* Cgroup v1 does not count stalls, so there only a full cgroup tells. */
static bool was_reclaimed(const struct usage_summary *now, const struct usage_summary *at_start)
{
	if (now->stall_ns != MP_MISSING)
		return now->stall_ns > at_start->stall_ns;
	return now->limit_bytes != MP_MISSING && now->headroom_bytes < now->limit_bytes / 16;
}

int cold_survey(struct survey *survey, struct group *group)
{
	struct sheet *sheet = group->sheet;
	auto_sheet struct sheet mapped;
	struct usage_part *part;
	int err = 0;

	sheet_init(&mapped, scope_family);
	vec_for_each(row, &sheet->parts) {
		if (!err && row->pid)
			err = watch_process(survey, group, row, &mapped);
	}
	sheet->was_reclaimed = was_reclaimed(&sheet->summary, &group->at_start->summary);
	if (sheet->was_reclaimed)
		sheet_note(
			sheet,
			"Memory was short during the watch. The kernel's reclaim makes used memory look cold, so the working set may be larger. Measure again with more room.");
	if (sheet->summary.hidden_processes)
		sheet_note(
			sheet,
			"Only root can watch the processes of other users, so all their memory counts as used.");
	vec_for_each(file, &mapped.parts) {
		part = sheet_find(sheet, usage_part_key(file));
		if (part)
			add_cold(part, excess(file->bytes, file->reclaimable_bytes));
	}
	vec_for_each(page, &group->at_start->marked) {
		u64 flags = frames_read(&survey->frames, FRAME_FLAGS, page->frame);

		part = sheet_find(sheet, page->part_key);
		if (part) {
			add_cold(part, stayed_unused(flags) ? page->bytes : 0);
			part->sampled = true;
		}
	}
	return err ?: mapped.has_failed ? -ENOMEM : 0;
}
