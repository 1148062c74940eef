// SPDX-License-Identifier: GPL-2.0-only
#include "profilers/usage/records.h"

#define MAX_TEXT_CGROUPS 20

/* A part, and the cells that text leaves empty where they would only say 0 or repeat the size. */
struct part_row {
	struct usage_part part;
	double share;
	u64 pid, pss_bytes, swap_bytes, huge_bytes, lazy_free_bytes, zero_bytes;
	const char *cgroup;
	bool is_pss_sampled, has_zeros;
};

#define OPTIONAL(struct_, member, title_, ...)                              \
	MP_COLUMN(struct struct_, member, .title = (title_), .missing = "", \
		  .flags = MP_COLUMN_HIDE_EMPTY, __VA_ARGS__)
#define IF_SAMPLED \
	.unit = MP_UNIT_BYTES, .estimated = MP_ESTIMATED_BY(struct part_row, part.sampled)
#define GROWTH(struct_, member)                                                                 \
	{                                                                                       \
		MP_FIELD(struct struct_, member, MP_SIGNED, MP_FIELD_OPTIONAL, NULL), "GROWTH", \
			.missing = "", .unit = MP_UNIT_BYTES,                                   \
			.flags = MP_COLUMN_HIDE_EMPTY | MP_COLUMN_PLUS                          \
	}

static const struct mp_column part_columns[] = {
	MP_COLUMN(struct part_row, part.kind, .title = "KIND"),
	MP_COLUMN(struct part_row, part.bytes, .title = "SIZE", .unit = MP_UNIT_BYTES,
		  .estimated = MP_ESTIMATED_BY(struct part_row, part.estimated)),
	MP_COLUMN(struct part_row, share, .title = "SHARE", .unit = MP_UNIT_PERCENT, .decimals = 1,
		  .drop_order = 1),
	GROWTH(part_row, part.growth_bytes),
	OPTIONAL(part_row, part.cold_bytes, "COLD", IF_SAMPLED),
	OPTIONAL(part_row, pss_bytes, "PSS", .unit = MP_UNIT_BYTES,
		 .estimated = MP_ESTIMATED_BY(struct part_row, is_pss_sampled)),
	OPTIONAL(part_row, huge_bytes, "HUGE", IF_SAMPLED),
	OPTIONAL(part_row, zero_bytes, "ZEROS", .unit = MP_UNIT_BYTES,
		 .estimated = MP_ESTIMATED_BY(struct part_row, has_zeros)),
	OPTIONAL(part_row, lazy_free_bytes, "LAZY-FREE", IF_SAMPLED),
	OPTIONAL(part_row, swap_bytes, "SWAP", .unit = MP_UNIT_BYTES),
	OPTIONAL(part_row, pid, "PID"),
	MP_COLUMN(struct part_row, part.name, .title = "NAME"),
	OPTIONAL(part_row, cgroup, "CGROUP", .drop_order = 2),
};

#define CGROUP_BYTES(member, title_, drop) \
	OPTIONAL(usage_summary, member, title_, .unit = MP_UNIT_BYTES, .drop_order = (drop))

static const struct mp_column cgroup_columns[] = {
	CGROUP_BYTES(bytes, "CHARGE", 0),
	GROWTH(usage_summary, growth_bytes),
	CGROUP_BYTES(limit_bytes, "LIMIT", 0),
	CGROUP_BYTES(anonymous_bytes, "ANONYMOUS", 1),
	CGROUP_BYTES(file_bytes, "PAGE-CACHE", 2),
	CGROUP_BYTES(shmem_bytes, "SHMEM", 3),
	CGROUP_BYTES(kernel_bytes, "KERNEL", 4),
	MP_COLUMN(struct usage_summary, cgroup, .title = "CGROUP"),
};

static const struct mp_column window_columns[] = {
	MP_COLUMN(struct usage_window, window_ns, .title = "WINDOW", .unit = MP_UNIT_NANOSECONDS),
	MP_COLUMN(struct usage_window, bytes, .title = "WORKING SET", .unit = MP_UNIT_BYTES),
	MP_COLUMN(struct usage_window, cold_bytes, .title = "COLD", .unit = MP_UNIT_BYTES),
};

#define TABLE(columns) (&(struct mp_table){ (columns), ARRAY_SIZE(columns), .indent = 2 })

static struct mp_record record_of(const struct usage_report *report, const struct sheet *sheet,
				  const struct mp_event *event, const void *data, size_t size)
{
	return (struct mp_record){ .event = event,
				   .time_ns = report->time_ns,
				   .cpu = -1,
				   .pid = sheet->pid ?: -1,
				   .tid = sheet->pid ?: -1,
				   .comm = sheet->pid ? sheet->summary.name : NULL,
				   .data = data,
				   .size = size };
}

/* What the parts add up to is not emitted if only some of them are. */
static int emit_total(const struct usage_report *report, const struct mp_record *record)
{
	if (mp_filter_text(report->node) || !mp_is_wanted(report->node))
		return 0;
	return mp_emit_total(report->node, record);
}

static u64 change_of(s64 growth)
{
	return (u64)growth == MP_MISSING ? 0 : llabs(growth);
}

static u64 weight_of(const struct usage_part *part)
{
	return MAX(part->bytes, or_zero(part->swap_bytes));
}

static int by_change_and_size(const void *left, const void *right)
{
	const struct usage_part *a = left, *b = right;
	int order = COMPARE(change_of(b->growth_bytes), change_of(a->growth_bytes));

	order = order ?: COMPARE(weight_of(b), weight_of(a));
	return order ?: strcmp(a->name, b->name);
}

/* Keeps the first @top parts, and sums the others by kind. */
static int fold(struct sheet *folded, const struct sheet *sheet, size_t top)
{
	usage_part_vec sorted = {};
	struct map counts = {};
	int err = 0;

	vec_for_each(part, &sheet->parts)
		err = err ?: vec_push(&sorted, *part);
	vec_sort(&sorted, by_change_and_size);
	for (size_t i = top; !err && i < sorted.nr; i++) {
		u64 *count = map_ensure(&counts, (uintptr_t)sorted.items[i].kind, sizeof(*count));

		if (count)
			++*count;
		err = count ? 0 : -ENOMEM;
	}
	for (size_t i = 0; !err && i < sorted.nr; i++) {
		struct usage_part *part = &sorted.items[i];
		const u64 *count = i < top ? NULL : map_get(&counts, (uintptr_t)part->kind);
		char name[32];

		if (count && *count > 1 && part->kind != kind_unexplained) {
			snprintf(name, sizeof(name), "(%" PRIu64 " more)", *count);
			part->name = name;
			part->cgroup = NULL;
			part->category = NULL;
			part->pid = 0;
		}
		sheet_add(folded, part);
	}
	vec_fini(&sorted);
	map_fini(&counts, free);
	return err ?: folded->has_failed ? -ENOMEM : 0;
}

static int put_part(const struct usage_report *report, const struct sheet *sheet,
		    const struct usage_part *part)
{
	struct part_row row = {
		*part,
		(double)part->bytes / (double)MAX(sheet->summary.bytes, 1),
		part->pid ? (u64)part->pid : MP_MISSING,
		part->pss_bytes,
		part->swap_bytes ?: MP_MISSING,
		part->huge_bytes ?: MP_MISSING,
		part->lazy_free_bytes ?: MP_MISSING,
		part->zero_bytes ?: MP_MISSING,
		part->cgroup,
		part->sampled && part->shared_bytes,
		part->zero_bytes != 0,
	};
	struct mp_record record = record_of(report, sheet, &usage_event, &row, sizeof(row));

	row.part.cgroup = part->cgroup ?: sheet->pid ? NULL : sheet->summary.cgroup;
	if (part->pid) {
		record.pid = record.tid = part->pid;
		record.comm = part->name;
	}
	/* After the first report, text shows only what has changed. */
	if (!part->growth_bytes)
		return MIN(mp_emit(report->node, &record), 0);
	return mp_report_row(report->report, &record, NULL);
}

static int put_parts(const struct usage_report *report, const struct sheet *sheet)
{
	auto_sheet struct sheet folded;
	int result;

	sheet_init(&folded, sheet->summary.scope);
	result = fold(&folded, sheet, report->top);
	mp_report_table(report->report, TABLE(part_columns));
	vec_for_each(part, &folded.parts)
		result = result < 0 ? result : put_part(report, sheet, part);
	return MIN(result, 0);
}

static int by_change_and_charge(const void *left, const void *right)
{
	const struct usage_summary *a = left, *b = right;
	int order = COMPARE(change_of(b->growth_bytes), change_of(a->growth_bytes));

	order = order ?: COMPARE(b->bytes, a->bytes);
	return order ?: strcmp(a->cgroup, b->cgroup);
}

static int put_cgroups(const struct usage_report *report, const struct sheet *sheet)
{
	size_t nr_listed = 0;
	int err = 0;

	vec_sort(&sheet->cgroups, by_change_and_charge);
	vec_for_each(cgroup, &sheet->cgroups) {
		struct mp_record record =
			record_of(report, sheet, &usage_cgroup_event, cgroup, sizeof(*cgroup));

		err = err ?: emit_total(report, &record);
		if (!cgroup->growth_bytes || nr_listed++ >= MAX(report->top, MAX_TEXT_CGROUPS))
			continue;
		if (nr_listed == 1) {
			mp_report_gap(report->report);
			mp_report_table(report->report, TABLE(cgroup_columns));
		}
		mp_report_summary(report->report, &record, NULL);
	}
	if (nr_listed > MAX(report->top, MAX_TEXT_CGROUPS))
		mp_report_line(report->report, "  (%zu more; --top shows them)",
			       nr_listed - MAX(report->top, MAX_TEXT_CGROUPS));
	return err;
}

static int put_windows(const struct usage_report *report, const struct sheet *sheet)
{
	bool has_table = false;
	int err = 0;

	vec_for_each(kept, report->windows) {
		struct usage_window window = *kept;
		struct mp_record record =
			record_of(report, sheet, &usage_window_event, &window, sizeof(window));

		if (err || window.sheet_key != sheet->key || window.scope != sheet->summary.scope)
			continue;
		if (!has_table) {
			mp_report_gap(report->report);
			mp_report_table(report->report, TABLE(window_columns));
		}
		has_table = true;
		window.name = sheet->summary.name;
		mp_report_summary(report->report, &record, NULL);
		err = emit_total(report, &record);
	}
	return err;
}

int usage_report_sheet(const struct usage_report *report, const struct sheet *sheet)
{
	struct mp_record record = record_of(report, sheet, &usage_summary_event, &sheet->summary,
					    sizeof(sheet->summary));
	int err;

	if (mp_prints_text(report->node))
		summary_put_heading(report->report, sheet);
	err = put_parts(report, sheet) ?: put_cgroups(report, sheet) ?: put_windows(report, sheet);
	if (mp_prints_text(report->node) && (u64)sheet->summary.growth_bytes == MP_MISSING)
		summary_put_facts(report->report, sheet);
	return err ?: emit_total(report, &record);
}
