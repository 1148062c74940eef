// SPDX-License-Identifier: GPL-2.0-only
#include "profilers/usage/sheet.h"
#include "core/lib/base/format.h"

const char kind_heap[] = "heap", kind_stack[] = "stack", kind_anonymous[] = "anonymous",
	   kind_copy[] = "copy", kind_file[] = "file", kind_page_cache[] = "page-cache",
	   kind_shmem[] = "shmem", kind_unmapped[] = "unmapped", kind_hugetlb[] = "hugetlb",
	   kind_swap_cache[] = "swap-cache", kind_kernel[] = "kernel", kind_slab[] = "slab",
	   kind_unexplained[] = "unexplained";

const char scope_process[] = "process", scope_family[] = "family", scope_cgroup[] = "cgroup",
	   scope_machine[] = "machine";

/* The kernel's counters lag, so two of them may differ by this share without either being wrong. */
#define TOLERANCE 50

u64 scale_bytes(u64 figure, u64 numerator, u64 denominator)
{
	if (figure == MP_MISSING || numerator == denominator)
		return figure;
	return (u64)((unsigned __int128)figure * numerator / MAX(denominator, 1)) & ~UINT64_C(1023);
}

void usage_summary_init(struct usage_summary *summary, const char *scope)
{
	size_t start = offsetof(struct usage_summary, bytes);

	*summary = (struct usage_summary){ scope };
	memset((char *)summary + start, 0xff, offsetof(struct usage_summary, estimated) - start);
}

static u64 hash_text(u64 hash, const char *text)
{
	return text ? hash_bytes(hash, text, strlen(text)) : hash;
}

u64 usage_part_key(const struct usage_part *part)
{
	return hash_text(hash_text(hash_word((uintptr_t)part->kind, part->pid), part->name),
			 part->cgroup);
}

void usage_part_merge(struct usage_part *sum, const struct usage_part *part)
{
	sum->bytes += part->bytes;
	sum->growth_bytes = (s64)add_known(sum->growth_bytes, part->growth_bytes);
	sum->reclaimable_bytes = add_known(sum->reclaimable_bytes, part->reclaimable_bytes);
	sum->cold_bytes = add_known(sum->cold_bytes, part->cold_bytes);
	sum->pss_bytes = add_known(sum->pss_bytes, part->pss_bytes);
	sum->shared_bytes = add_known(sum->shared_bytes, part->shared_bytes);
	sum->swap_bytes = add_known(sum->swap_bytes, part->swap_bytes);
	sum->huge_bytes = add_known(sum->huge_bytes, part->huge_bytes);
	sum->lazy_free_bytes = add_known(sum->lazy_free_bytes, part->lazy_free_bytes);
	sum->zero_bytes = add_known(sum->zero_bytes, part->zero_bytes);
	sum->estimated |= part->estimated;
	sum->sampled |= part->sampled;
}

bool usage_part_is_anonymous(const struct usage_part *part)
{
	return part->kind == kind_heap || part->kind == kind_stack ||
	       part->kind == kind_anonymous || part->kind == kind_copy;
}

void sheet_init(struct sheet *sheet, const char *scope)
{
	*sheet = (struct sheet){};
	usage_summary_init(&sheet->summary, scope);
}

void sheet_fini(struct sheet *sheet)
{
	vec_fini(&sheet->parts);
	vec_fini(&sheet->cgroups);
	vec_fini(&sheet->marked);
	map_fini(&sheet->by_key, NULL);
	interns_fini(&sheet->strings);
	buf_fini(&sheet->unseen);
}

const char *sheet_keep(struct sheet *sheet, const char *text)
{
	const char *copy = intern_string(&sheet->strings, text);

	sheet->has_failed |= text && !copy;
	return text ? copy ?: "" : NULL;
}

struct usage_part *sheet_find(const struct sheet *sheet, u64 part_key)
{
	uintptr_t number = (uintptr_t)map_get(&sheet->by_key, part_key);

	return number ? &sheet->parts.items[number - 1] : NULL;
}

void sheet_add(struct sheet *sheet, const struct usage_part *part)
{
	u64 key = usage_part_key(part);
	struct usage_part *same = sheet_find(sheet, key), copy = *part;

	if (same) {
		usage_part_merge(same, part);
		return;
	}
	copy.name = sheet_keep(sheet, part->name);
	copy.cgroup = sheet_keep(sheet, part->cgroup);
	if (vec_push(&sheet->parts, copy) || map_put(&sheet->by_key, key, (void *)sheet->parts.nr))
		sheet->has_failed = true;
}

void sheet_add_category(struct sheet *sheet, const char *kind, const char *category,
			const char *name, u64 bytes, bool is_reclaimable)
{
	struct usage_part part = USAGE_PART(kind, name, bytes);

	part.category = category;
	if (is_reclaimable)
		part.reclaimable_bytes = bytes;
	if (or_zero(bytes))
		sheet_add(sheet, &part);
}

void sheet_add_bytes(struct sheet *sheet, const char *kind, const char *name, u64 bytes,
		     bool is_reclaimable)
{
	sheet_add_category(sheet, kind, NULL, name, bytes, is_reclaimable);
}

u64 sheet_sum(const struct sheet *sheet, const char *kind)
{
	u64 sum = 0;

	vec_for_each(part, &sheet->parts)
		sum += !kind || part->kind == kind ? part->bytes : 0;
	return sum;
}

u64 sheet_fit(struct sheet *sheet, const char *kind, u64 total)
{
	u64 sum = sheet_sum(sheet, kind);

	if (sum <= total)
		return total - sum;
	vec_for_each(part, &sheet->parts) {
		if (kind && part->kind != kind)
			continue;
		part->bytes = scale_bytes(part->bytes, total, sum);
		part->reclaimable_bytes = scale_bytes(part->reclaimable_bytes, total, sum);
		part->cold_bytes = scale_bytes(part->cold_bytes, total, sum);
		part->estimated |= sum - total > total / TOLERANCE;
	}
	return 0;
}

void sheet_note(struct sheet *sheet, const char *format, ...)
{
	buf_put_arguments(&sheet->unseen, format);
	buf_putc(&sheet->unseen, '\n');
}

static void compare(struct sheet *sheet, const struct sheet *previous)
{
	vec_for_each(part, &previous->parts) {
		struct usage_part gone = USAGE_PART(part->kind, part->name, 0);

		gone.cgroup = part->cgroup;
		gone.pid = part->pid;
		gone.category = part->category;
		if (part->bytes && !sheet_find(sheet, usage_part_key(part)))
			sheet_add(sheet, &gone);
	}
	vec_for_each(part, &sheet->parts) {
		const struct usage_part *before = sheet_find(previous, usage_part_key(part));

		part->growth_bytes = (s64)(part->bytes - (before ? before->bytes : 0));
	}
	vec_for_each(cgroup, &sheet->cgroups) {
		cgroup->growth_bytes = (s64)cgroup->bytes;
		vec_for_each(before, &previous->cgroups) {
			if (strcmp(before->cgroup, cgroup->cgroup) == 0)
				cgroup->growth_bytes -= (s64)before->bytes;
		}
	}
	sheet->summary.growth_bytes = (s64)(sheet->summary.bytes - previous->summary.bytes);
}

void sheet_close(struct sheet *sheet, const struct sheet *previous)
{
	struct usage_summary *summary = &sheet->summary;
	char *line;

	if (summary->scope != scope_family)
		summary->explained_bytes =
			sheet_sum(sheet, NULL) - sheet_sum(sheet, kind_unexplained);
	vec_for_each(part, &sheet->parts) {
		if (part->cold_bytes != MP_MISSING)
			summary->cold_bytes = or_zero(summary->cold_bytes) + part->cold_bytes;
	}
	if (sheet->unseen.size) {
		auto_buf struct buf text = {};

		buf_put(&text, sheet->unseen.data, sheet->unseen.size - 1);
		for (line = (char *)buf_string(&text); (line = strchr(line, '\n'));)
			*line = ' ';
		summary->unseen = sheet_keep(sheet, buf_string(&text));
	}
	if (previous)
		compare(sheet, previous);
}
