// SPDX-License-Identifier: GPL-2.0-only
/* The parts of one process, and what several processes use together. */
#include "core/lib/base/file.h"
#include "profilers/usage/anonymous.h"
#include "profilers/usage/cached.h"

int process_read_status(struct buf *status, int pid)
{
	int tid;

	if (file_read(status, "/proc/%d/status", pid))
		return 0;
	if (proc_value(status, "VmRSS") != MP_MISSING)
		return pid;
	if (proc_value(status, "Threads") == 1)
		return 0;
	tid = proc_live_thread(pid);
	return file_read(status, "/proc/%d/status", tid) ||
			       proc_value(status, "VmRSS") == MP_MISSING ?
		       0 :
		       tid;
}

/* The share of an area that @bytes of its resident pages make up. */
static struct usage_part part_of(const struct areas *areas, const struct proc_area *area, u64 bytes,
				 bool has_cold)
{
	struct usage_part part = USAGE_PART(NULL, NULL, bytes);

	part.pss_bytes = scale_bytes(area->proportional, bytes, area->resident);
	part.shared_bytes = scale_bytes(area->shared, bytes, area->resident);
	part.huge_bytes = scale_bytes(area->transparent_huge, bytes, area->resident);
	part.reclaimable_bytes = part.swap_bytes = part.lazy_free_bytes = 0;
	part.sampled = area->resident && area_is_sampled(areas, area);
	if (has_cold)
		part.cold_bytes = scale_bytes(excess(area->resident, area->referenced), bytes,
					      area->resident);
	return part;
}

static u64 take_share(u64 *figure, u64 bytes, u64 total)
{
	u64 share = scale_bytes(*figure, bytes, total);

	*figure = *figure == MP_MISSING ? MP_MISSING : *figure - share;
	return share;
}

/* Takes @bytes out of @rest. The kernel gives the other figures only for the whole mapping. */
static struct usage_part split_part(struct usage_part *rest, u64 bytes, bool is_stack)
{
	struct usage_part part = *rest;
	u64 total = MAX(rest->bytes, 1), unusual = is_stack ? 0 : bytes;

	part.bytes = bytes;
	part.sampled = rest->sampled |= MIN(bytes, rest->bytes - bytes) > total / 16;
	part.cold_bytes = take_share(&rest->cold_bytes, bytes, total);
	part.pss_bytes = take_share(&rest->pss_bytes, bytes, total);
	part.shared_bytes = take_share(&rest->shared_bytes, bytes, total);
	part.swap_bytes = take_share(&rest->swap_bytes, unusual, total);
	part.huge_bytes = take_share(&rest->huge_bytes, bytes, total);
	part.lazy_free_bytes = take_share(&rest->lazy_free_bytes, unusual, total);
	part.reclaimable_bytes = take_share(&rest->reclaimable_bytes, unusual, total);
	rest->bytes -= bytes;
	return part;
}

static void add_anonymous(struct sheet *sheet, struct anonymous_namer *namer,
			  const struct proc_area *area, struct usage_part *rest)
{
	for (u64 start = area->mapping.start, end = area->mapping.end; start < end;) {
		struct anonymous_piece piece = anonymous_name(namer, area, start);
		struct usage_part part = *rest;
		u64 bytes;

		if (piece.end < end) {
			bytes = piece.end - start < end - piece.end ?
					MIN(anonymous_count(namer, start, piece.end), rest->bytes) :
					excess(rest->bytes, anonymous_count(namer, piece.end, end));
			part = split_part(rest, bytes, piece.kind == kind_stack);
		}
		if (namer->areas->survey->counts_zeros && part.huge_bytes != MP_MISSING)
			part.zero_bytes = anonymous_estimate_zeros(namer, start, piece.end, &part);
		part.kind = piece.kind;
		part.name = piece.name;
		part.category = piece.category;
		if (part.bytes || part.swap_bytes)
			sheet_add(sheet, &part);
		start = piece.end;
	}
}

static void add_area(struct sheet *sheet, struct anonymous_namer *namer,
		     const struct proc_area *area, bool has_cold)
{
	const struct areas *areas = namer->areas;
	const struct mp_mapping *mapping = &area->mapping;
	const char *name = FILE_NAME(mapping->path, mapping->inode);
	struct usage_part file = part_of(areas, area, area->resident - area->anonymous, has_cold);
	struct usage_part own = part_of(areas, area, area->anonymous, has_cold);
	bool is_copy = mapping->inode && strcmp(name, "/dev/zero") != 0;

	(mapping->shared ? &file : &own)->swap_bytes = area->swapped;
	own.reclaimable_bytes = own.lazy_free_bytes = area->lazy_free;
	own.kind = kind_copy;
	file.kind = area_device_kind(areas, area) == DEVICE_SHMEM ? kind_shmem : kind_file;
	file.name = own.name = name;
	file.reclaimable_bytes = file.kind == kind_file ? file.bytes : 0;
	if ((own.bytes || own.swap_bytes) && is_copy)
		sheet_add(sheet, &own);
	else if (own.bytes || own.swap_bytes)
		add_anonymous(sheet, namer, area, &own);
	if ((file.bytes || file.swap_bytes) && *name)
		sheet_add(sheet, &file);
	sheet_add_bytes(sheet, kind_hugetlb, name, area->huge_tlb, false);
}

struct unmapped_search {
	const struct areas *areas;
	struct sheet *sheet;
	struct map seen;
};

/* A file that has no name lives only as long as it is open, so it belongs to the process. */
static int add_unmapped(void *context, int path_fd, const char *path)
{
	guarded(cached_file_fini) struct cached_file file = { .is_shmem = true,
							      .deadline_ns = UINT64_MAX };
	struct unmapped_search *search = context;
	struct stat status;
	u64 mapped = 0;
	int err;

	if (!read_local_status(path_fd, &status) || !S_ISREG(status.st_mode) || status.st_nlink ||
	    devices_kind(&search->areas->survey->devices, status.st_dev) != DEVICE_SHMEM ||
	    map_get(&search->seen, hash_word(status.st_dev, status.st_ino)))
		return 0;
	err = map_put(&search->seen, hash_word(status.st_dev, status.st_ino), search);
	err = err ?: cached_file_read(&file, path_fd, &status);
	err = err ?: areas_count_mapped(search->areas, &status, &mapped);
	file.bytes = excess(file.bytes, mapped);
	sheet_add_bytes(search->sheet, kind_unmapped, FILE_NAME(path, status.st_ino), file.bytes,
			false);
	return err;
}

static int add_areas(struct sheet *sheet, const struct areas *areas, struct buf *status)
{
	bool has_cold = cold_is_measured(areas->survey, sheet, sheet->pid);
	u64 resident = 0, counted = proc_value(status, "VmRSS");
	struct unmapped_search search = { areas, sheet };
	struct anonymous_namer namer;
	int err = anonymous_namer_init(&namer, areas);

	vec_for_each(area, &areas->list) {
		add_area(sheet, &namer, area, has_cold);
		resident += area->resident;
	}
	anonymous_namer_fini(&namer);
	if (areas->is_from_pagemap && excess(counted, resident) > counted / 100)
		sheet_add_bytes(sheet, kind_unexplained,
				"freed meanwhile, or in inaccessible mappings", counted - resident,
				false);
	if (areas->is_from_pagemap && !areas->survey->frames.is_open)
		sheet_note(
			sheet,
			"PSS, huge pages and lazily freed pages are n/a. Only root can measure them in a process this large without blocking the process.");
	err = err ?: for_each_open_file(areas->tid, add_unmapped, &search);
	map_fini(&search.seen, NULL);
	return err;
}

static void add_counters(struct sheet *sheet, struct buf *status)
{
	sheet_add_category(sheet, kind_anonymous, "undivided", "all mappings",
			   proc_value(status, "RssAnon"), false);
	sheet_add_bytes(sheet, kind_file, "all files", proc_value(status, "RssFile"), true);
	sheet_add_bytes(sheet, kind_shmem, "all objects", proc_value(status, "RssShmem"), false);
	sheet_add_bytes(sheet, kind_hugetlb, "all mappings", proc_value(status, "HugetlbPages"),
			false);
}

static void summarize(struct sheet *sheet, struct buf *status)
{
	struct usage_summary *summary = &sheet->summary;

	summary->bytes = sheet_sum(sheet, NULL);
	summary->file_bytes = sheet_sum(sheet, kind_file);
	summary->shmem_bytes = sheet_sum(sheet, kind_shmem) + sheet_sum(sheet, kind_unmapped);
	summary->kernel_bytes = sheet_sum(sheet, kind_kernel);
	summary->swap_bytes = proc_value(status, "VmSwap");
	summary->rss_bytes = sheet_sum(sheet, kind_unexplained);
	summary->anonymous_bytes = summary->reclaimable_bytes = 0;
	summary->pss_bytes = summary->shared_bytes = 0;
	summary->processes = 1;
	summary->threads = proc_value(status, "Threads");
	vec_for_each(part, &sheet->parts) {
		bool is_anonymous = usage_part_is_anonymous(part);

		if (!is_anonymous && part->kind != kind_file && part->kind != kind_shmem)
			continue;
		summary->anonymous_bytes += is_anonymous ? part->bytes : 0;
		summary->rss_bytes += part->bytes;
		summary->reclaimable_bytes += or_zero(part->reclaimable_bytes);
		summary->pss_bytes = add_known(summary->pss_bytes, part->pss_bytes);
		summary->shared_bytes = add_known(summary->shared_bytes, part->shared_bytes);
		summary->estimated |= part->sampled && part->shared_bytes;
	}
}

int process_survey(struct survey *survey, struct sheet *sheet, int pid)
{
	auto_buf struct buf status = {};
	auto_areas struct areas areas = { survey, process_read_status(&status, pid) };
	struct proc_stat stat;
	int err = 0;

	if (!areas.tid || proc_read_stat(&stat, pid, pid))
		return -ESRCH;
	sheet->pid = pid;
	sheet->key = hash_word(pid, stat.start_ticks);
	sheet->summary.name = sheet_keep(sheet, stat.comm);
	/* Bits that could not be cleared tell nothing, so the process is not kept waiting for them.
	 */
	areas.needs_referenced = cold_has_bits(survey, pid);
	if (!survey->is_brief)
		err = devices_learn(&survey->devices, areas.tid) ?: areas_read(&areas, &status);
	sheet->summary.hidden_processes = err == -EACCES || err == -EPERM;
	if (sheet->summary.hidden_processes)
		sheet_note(
			sheet,
			"This user may not read the mappings of the process. Run memprof as root to see them.");
	if (survey->is_brief || sheet->summary.hidden_processes) {
		add_counters(sheet, &status);
		err = 0;
	} else if (err != -ENOMEM) {
		/* The list is cut short if the process exits meanwhile. */
		err = err || !proc_has_memory(areas.tid) ? -ESRCH :
							   add_areas(sheet, &areas, &status);
	}
	sheet_add_category(sheet, kind_kernel, "page-tables", "page tables",
			   proc_value(&status, "VmPTE"), false);
	summarize(sheet, &status);
	return err;
}

void family_add(struct sheet *family, const struct sheet *process)
{
	const struct usage_summary *one = &process->summary;
	struct usage_summary *sum = &family->summary;

	if (sum->processes == MP_MISSING) {
		sum->processes = sum->hidden_processes = sum->rss_bytes = sum->pss_bytes = 0;
		sum->shared_bytes = sum->kernel_bytes = sum->anonymous_bytes = 0;
		sum->name = sheet_keep(family, one->name);
	}
	sum->processes++;
	sum->hidden_processes += one->hidden_processes;
	sum->rss_bytes += one->rss_bytes;
	sum->kernel_bytes += one->kernel_bytes;
	sum->pss_bytes = add_known(sum->pss_bytes, one->pss_bytes);
	/* A page that N processes share adds 1/N to the PSS of each, and so counts once. */
	vec_for_each(part, &process->parts) {
		if (!usage_part_is_anonymous(part))
			continue;
		sum->anonymous_bytes = add_known(sum->anonymous_bytes, part->pss_bytes);
		if (part->pss_bytes == MP_MISSING || sum->shared_bytes == MP_MISSING)
			sum->shared_bytes = MP_MISSING;
		else
			sum->shared_bytes +=
				excess(part->pss_bytes + part->shared_bytes, part->bytes);
	}
	sum->estimated |= one->estimated || one->pss_bytes == MP_MISSING;
	sum->bytes = (sum->pss_bytes == MP_MISSING ? sum->rss_bytes : sum->pss_bytes) +
		     sum->kernel_bytes;
	sum->explained_bytes = sum->bytes;
}
