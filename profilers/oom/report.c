// SPDX-License-Identifier: GPL-2.0-only
#include "core/lib/base/format.h"
#include "core/lib/base/row_fields.h"
#include "core/lib/base/wall_clock.h"
#include "core/lib/proc/cgroup_hierarchy.h"
#include "profilers/oom/report.h"

#define BYTES(value) MP_FORMAT(MP_UNIT_BYTES, value)
#define TIME(value) MP_FORMAT(MP_UNIT_NANOSECONDS, value)

#define BYTES_COLUMN(struct_, member, ...) \
	MP_COLUMN(struct struct_, member, .unit = MP_UNIT_BYTES, __VA_ARGS__)

enum {
	SHOWN_PARTS = 8,
	SHOWN_MOMENTS = 6,
	SHOWN_STALLS = 5,
};

static const struct mp_field kill_fields[] = {
	TEXT_FIELD(
		struct oom_kill, cgroup,
		"The cgroup that reached its limit. If the machine ran out of memory, the victim's cgroup"),
	TEXT_FIELD(struct oom_kill, victim_cgroup, "The victim's cgroup"),
	TEXT_FIELD(struct oom_kill, limit,
		   "The limit that was reached: memory, memory+swap (cgroup v1) or machine"),
	BYTES_FIELD(struct oom_kill, limit_bytes, "The cgroup's limit"),
	BYTES_FIELD(struct oom_kill, charged_bytes,
		    "The memory that counted against the limit at the kill"),
	BYTES_FIELD(
		struct oom_kill, rss_bytes,
		"The victim's resident memory: the sum of anon_bytes, file_bytes and shmem_bytes"),
	BYTES_FIELD(struct oom_kill, anon_bytes, "The victim's anonymous memory"),
	BYTES_FIELD(struct oom_kill, file_bytes, "The victim's mapped files"),
	BYTES_FIELD(struct oom_kill, shmem_bytes, "The victim's mapped shared memory"),
	BYTES_FIELD(struct oom_kill, swap_bytes, "The victim's memory in swap"),
	TEXT_FIELD(struct oom_kill, trigger_comm,
		   "The name of the thread that hit the limit. The record has that thread's stack"),
	COUNT_FIELD(struct oom_kill, trigger_pid,
		    "The process id of the thread that hit the limit"),
	TEXT_FIELD(struct oom_kill, snapshot,
		   "The state of the snapshot of the victim's memory: complete, partial or none"),
	TEXT_FIELD(struct oom_kill, snapshot_problem, "The reason why there is no snapshot"),
	BYTES_FIELD(struct oom_kill, copied_bytes, "How much of the victim's memory was copied"),
	BYTES_FIELD(struct oom_kill, wanted_bytes,
		    "How much memory a complete snapshot would have copied"),
	MP_FIELD(struct oom_kill, wall_ns, MP_UNSIGNED, 0,
		 "The time of the kill, in nanoseconds since 1970"),
};

const struct mp_event kill_event = { "oom-kill", kill_fields, ARRAY_SIZE(kill_fields) };

struct usage_row {
	u64 age_ns;
	const char *kind, *name;
	u64 pid, bytes;
	s64 growth_bytes;
	bool latest;
};

static const struct mp_field usage_fields[] = {
	TIME_FIELD(struct usage_row, age_ns,
		   "How long before the kill this part of the cgroup's memory was measured"),
	TEXT_FIELD(struct usage_row, kind, "The kind of memory, as in 'memprof usage'"),
	TEXT_FIELD(struct usage_row, name, "The name of the part, as in 'memprof usage'"),
	BYTES_FIELD(struct usage_row, bytes, "The size of the part"),
	MP_FIELD(
		struct usage_row, growth_bytes, MP_SIGNED, MP_FIELD_BYTES | MP_FIELD_OPTIONAL,
		"The growth since the oldest measurement. It is a lower bound if the part was not among the largest then"),
	MP_FIELD(struct usage_row, latest, MP_BOOL, 0,
		 "True for the last measurement before the kill"),
};

const struct mp_event kill_usage_event = { "oom-usage", usage_fields, ARRAY_SIZE(usage_fields) };

struct charge_row {
	u64 age_ns, bytes, anon_bytes, file_bytes, shmem_bytes, kernel_bytes, swap_bytes;
};

static const struct mp_field charge_fields[] = {
	TIME_FIELD(struct charge_row, age_ns,
		   "How long before the kill the cgroup's charge was read"),
	BYTES_FIELD(struct charge_row, bytes,
		    "The cgroup's charge: all memory that counts against its limit"),
	BYTES_FIELD(struct charge_row, anon_bytes, "The cgroup's anonymous memory"),
	BYTES_FIELD(struct charge_row, file_bytes, "The cgroup's page cache"),
	BYTES_FIELD(struct charge_row, shmem_bytes, "The cgroup's tmpfs files and shared memory"),
	BYTES_FIELD(struct charge_row, kernel_bytes, "The cgroup's kernel memory"),
	BYTES_FIELD(struct charge_row, swap_bytes,
		    "The cgroup's memory in swap, which is not included in bytes"),
};

const struct mp_event kill_charge_event = { "oom-charge", charge_fields,
					    ARRAY_SIZE(charge_fields) };

struct stall_row {
	u64 age_ns;
	const char *kind;
	u64 count, duration_ns;
	const char *thread;
	u64 tid;
};

static const struct mp_field stall_fields[] = {
	TIME_FIELD(
		struct stall_row, age_ns,
		"How long before the kill the first of these stalls ended. The others ended within the next second"),
	TEXT_FIELD(struct stall_row, kind, "The kind of stall, as in 'memprof stalls'"),
	MP_FIELD(struct stall_row, count, MP_UNSIGNED, 0,
		 "The number of the thread's stalls of this kind"),
	TIME_FIELD(struct stall_row, duration_ns, "The total time of these stalls"),
};

const struct mp_event kill_stalls_event = { "oom-stalls", stall_fields, ARRAY_SIZE(stall_fields) };

static const struct mp_column usage_columns[] = {
	BYTES_COLUMN(usage_row, bytes, .title = "SIZE"),
	{ MP_FIELD(struct usage_row, growth_bytes, MP_SIGNED, MP_FIELD_OPTIONAL, NULL),
	  .title = "GROWTH", .missing = "", .unit = MP_UNIT_BYTES,
	  .flags = MP_COLUMN_PLUS | MP_COLUMN_HIDE_EMPTY },
	MP_COLUMN(struct usage_row, kind, .title = "KIND"),
	MP_COLUMN(struct usage_row, name, .title = "NAME", .missing = ""),
	MP_COLUMN(struct usage_row, pid, .title = "PID", .missing = ""),
};

static const struct mp_column charge_columns[] = {
	MP_COLUMN(struct charge_row, age_ns, .title = "BEFORE", .unit = MP_UNIT_NANOSECONDS),
	BYTES_COLUMN(charge_row, bytes, .title = "CHARGE"),
	BYTES_COLUMN(charge_row, anon_bytes, .title = "ANON"),
	BYTES_COLUMN(charge_row, file_bytes, .title = "CACHE"),
	BYTES_COLUMN(charge_row, shmem_bytes, .title = "SHMEM"),
	BYTES_COLUMN(charge_row, kernel_bytes, .title = "KERNEL"),
	BYTES_COLUMN(charge_row, swap_bytes, .title = "SWAP"),
};

static const struct mp_column stall_columns[] = {
	MP_COLUMN(struct stall_row, duration_ns, .title = "TIME", .unit = MP_UNIT_NANOSECONDS),
	MP_COLUMN(struct stall_row, count, .title = "STALLS", .unit = MP_UNIT_COUNT),
	MP_COLUMN(struct stall_row, kind, .title = "KIND"),
	MP_COLUMN(struct stall_row, thread, .title = "THREAD"),
	MP_COLUMN(struct stall_row, tid, .title = "TID"),
};

struct reporter {
	struct mp_node *node;
	struct mp_report *text;
	const struct mp_record *record;
	const struct oom_kill *kill;
};

#define ROW(reporter, event_, row)                                                           \
	((struct mp_record){ (event_), (reporter)->record->time_ns, -1, -1, -1, sizeof(row), \
			     &(row) })

#define BEGIN_TABLE(reporter, columns)    \
	mp_report_table((reporter)->text, \
			&(struct mp_table){ columns, ARRAY_SIZE(columns), .indent = 4 })

static u64 age_of(const struct reporter *reporter, u64 time_ns)
{
	return reporter->record->time_ns - MIN(reporter->record->time_ns, time_ns);
}

static void end_section(const struct reporter *reporter)
{
	mp_report_table(reporter->text, &(struct mp_table){});
	mp_report_gap(reporter->text);
}

static void add_heading(const struct reporter *reporter)
{
	const struct mp_record *record = reporter->record;
	const struct oom_kill *kill = reporter->kill;
	auto_buf struct buf time = {};

	wall_time_put(&time, wall_time_ns(record->time_ns), "%F %T");
	mp_report_line(reporter->text, "%s  %s (pid %d) was OOM-killed with %s resident%s%s%s",
		       buf_string(&time), record->comm, record->pid, BYTES(kill->rss_bytes),
		       kill->swap_bytes ? " and " : "",
		       kill->swap_bytes ? BYTES(kill->swap_bytes) : "",
		       kill->swap_bytes ? " in swap" : "");
	if (kill->limit_bytes == MP_MISSING)
		mp_report_line(reporter->text,
			       "  The machine ran out of memory. The victim was in the cgroup %s.",
			       kill->cgroup);
	else
		mp_report_line(reporter->text, "  The cgroup %s reached its %s limit of %s.",
			       kill->cgroup, kill->limit, BYTES(kill->limit_bytes));
	if (strcmp(kill->cgroup, kill->victim_cgroup) != 0)
		mp_report_line(reporter->text, "  The victim was in %s.", kill->victim_cgroup);
	mp_report_gap(reporter->text);
	if (!record->stack)
		return;
	mp_report_line(
		reporter->text,
		"  The last allocation, which may not be the cause, was made by %s (pid %s) at",
		kill->trigger_comm ?: "<...>", MP_FORMAT(MP_UNIT_NONE, kill->trigger_pid));
	mp_report_stack(reporter->text, record->stack, MP_TABLE_BRIEF_STACKS);
	mp_report_gap(reporter->text);
}

static s64 growth_of(const struct usage_part *part, const struct usage_sample *oldest)
{
	for (size_t i = 0; i < oldest->nr_parts; i++) {
		const struct usage_part *old = &oldest->parts[i];

		if (old->pid == part->pid && strcmp(old->kind, part->kind) == 0 &&
		    (part->pid > 0 || strcmp(old->name, part->name) == 0))
			return (s64)(part->bytes - old->bytes);
	}
	return (s64)(part->bytes -
		     (oldest->is_cut ? MIN(part->bytes, oldest->parts[MAX_USAGE_PARTS - 1].bytes) :
				       0));
}

static int add_usage(const struct reporter *reporter, const struct memory_history *history)
{
	const struct usage_sample *oldest = history->usages.items, *latest = NULL;
	u64 age_ns;
	int err = 0;

	vec_for_each(sample, &history->usages)
		latest = sample->time_ns <= reporter->record->time_ns ? sample : latest;
	if (!latest || !latest->nr_parts)
		return 0;
	age_ns = age_of(reporter, latest->time_ns);
	mp_report_line(reporter->text, "  What the cgroup held %s the kill%s:",
		       age_ns ? TEXTF("%s before", TIME(age_ns)) : "at",
		       latest == oldest ? "" :
					  TEXTF(", and the growth in the %s before that",
						TIME(latest->time_ns - oldest->time_ns)));
	BEGIN_TABLE(reporter, usage_columns);
	for (const struct usage_sample *sample = oldest; sample <= latest; sample++) {
		for (size_t i = 0; !err && i < sample->nr_parts; i++) {
			const struct usage_part *part = &sample->parts[i];
			struct usage_row row = { age_of(reporter, sample->time_ns),
						 part->kind,
						 *part->name ? part->name : NULL,
						 part->pid > 0 ? (u64)part->pid : MP_MISSING,
						 part->bytes,
						 sample == oldest ? (s64)MP_MISSING :
								    growth_of(part, oldest),
						 sample == latest };
			struct mp_record record = ROW(reporter, &kill_usage_event, row);

			record.pid = record.tid = part->pid;
			err = mp_emit_total(reporter->node, &record);
			if (row.latest && i < SHOWN_PARTS && part->bytes >= latest->bytes / 200)
				mp_report_summary(reporter->text, &record, NULL);
		}
	}
	end_section(reporter);
	return err;
}

/* Text has the first and the last, and a few whose ages fall evenly between them. */
static int add_charges(const struct reporter *reporter, const struct memory_history *history)
{
	const struct charge_sample *samples = history->charges.items;
	size_t nr = history->charges.nr;
	u64 next_ns = 0;
	int err = 0;

	while (nr && samples[nr - 1].time_ns > reporter->record->time_ns)
		nr--;
	if (!nr)
		return 0;
	mp_report_line(reporter->text, "  The cgroup's memory before the kill:");
	BEGIN_TABLE(reporter, charge_columns);
	for (const struct charge_sample *at = samples; !err && at < samples + nr; at++) {
		struct charge_row row = { age_of(reporter, at->time_ns),
					  at->bytes,
					  at->anon_bytes,
					  at->file_bytes,
					  at->shmem_bytes,
					  at->kernel_bytes,
					  at->swap_bytes };

		err = mp_emit_total(reporter->node, &ROW(reporter, &kill_charge_event, row));
		if (at->time_ns < next_ns && at + 1 < samples + nr)
			continue;
		mp_report_summary(reporter->text, &ROW(reporter, &kill_charge_event, row), NULL);
		next_ns = at->time_ns + MIN(row.age_ns / 2,
					    age_of(reporter, samples->time_ns) / SHOWN_MOMENTS * 2);
		next_ns = MAX(next_ns, at->time_ns + age_of(reporter, samples->time_ns) / 32);
	}
	end_section(reporter);
	return err;
}

typedef VEC(struct stall_row) stall_row_vec;

static int add_to_totals(stall_row_vec *totals, const struct stall_row *row)
{
	vec_for_each(total, totals) {
		if (total->tid == row->tid && strcmp(total->kind, row->kind) == 0) {
			total->count += row->count;
			total->duration_ns += row->duration_ns;
			return 0;
		}
	}
	return vec_push(totals, *row);
}

static int compare_stalls(const void *left, const void *right)
{
	return COMPARE(((const struct stall_row *)right)->duration_ns,
		       ((const struct stall_row *)left)->duration_ns);
}

static int add_stalls(const struct reporter *reporter, const stall_history *history)
{
	stall_row_vec totals = {};
	int err = 0;

	vec_for_each(stall, history) {
		struct stall_row row = { age_of(reporter, stall->time_ns),
					 stall->kind,
					 stall->count,
					 stall->duration_ns,
					 stall->comm,
					 stall->tid };
		struct mp_record record = ROW(reporter, &kill_stalls_event, row);

		if (err ||
		    (stall->pid != reporter->record->pid &&
		     reporter->kill->limit_bytes != MP_MISSING &&
		     !(stall->cgroup && cgroup_is_within(stall->cgroup, reporter->kill->cgroup))))
			continue;
		record.pid = stall->pid;
		record.tid = stall->tid;
		record.comm = *stall->comm ? stall->comm : NULL;
		err = mp_emit_total(reporter->node, &record) ?: add_to_totals(&totals, &row);
	}
	if (!totals.nr)
		return err;
	mp_report_line(reporter->text, "  Threads that waited for memory in the last %s:",
		       TIME(totals.items->age_ns));
	BEGIN_TABLE(reporter, stall_columns);
	vec_sort(&totals, compare_stalls);
	for (size_t i = 0; i < MIN(totals.nr, SHOWN_STALLS); i++)
		mp_report_summary(reporter->text,
				  &ROW(reporter, &kill_stalls_event, totals.items[i]), NULL);
	end_section(reporter);
	vec_fini(&totals);
	return err;
}

int kill_report(struct mp_node *node, const struct mp_record *record,
		const struct memory_history *memory, const stall_history *stalls)
{
	MP_AUTO_REPORT struct mp_report *text = mp_report_new(node);
	const struct oom_kill *kill = record->data;
	const struct reporter reporter = { node, text, record, kill };
	int taken = mp_emit(node, record), err = 0;

	if (taken <= 0)
		return taken;
	add_heading(&reporter);
	if (memory)
		err = add_usage(&reporter, memory) ?: add_charges(&reporter, memory);
	if (!err && stalls)
		err = add_stalls(&reporter, stalls);
	if (kill->snapshot_problem)
		mp_report_line(text, "  There is no snapshot: %s.", kill->snapshot_problem);
	else if (kill->copied_bytes < kill->wanted_bytes)
		mp_report_line(
			text,
			"  The victim's memory at the kill, of which only %s of %s could be read:",
			BYTES(kill->copied_bytes), BYTES(kill->wanted_bytes));
	else
		mp_report_line(text, "  The victim's memory at the kill:");
	mp_report_gap(text);
	return err ?: mp_report_print(text);
}
