// SPDX-License-Identifier: GPL-2.0-only
/* The records of one snapshot, and its tables. */
#include "core/lib/base/format.h"
#include "profilers/snapshot/snapshot.h"

/* As text, a holder that has less than this part of the heap is left out of the tree. */
#define SHOWN_SHARE 200

/* Emits a record, and shows it if the text has room. Returns whether it was shown, or an error. */
static int add_row(const struct snapshot_command *command, struct mp_report *report,
		   const struct mp_record *record, bool has_room)
{
	int result = mp_emit(command->node, record);

	if (result > 0 && has_room && !command->is_overview)
		mp_report_summary(report, record, NULL);
	return result > 0 ? has_room : result;
}

static void begin_table(const struct snapshot_command *command, struct mp_report *report,
			const char *title, const struct mp_column *columns, size_t nr_columns)
{
	if (command->is_overview)
		return;
	mp_report_gap(report);
	mp_report_line(report, "%s", title);
	mp_report_table(report, &(struct mp_table){ columns, nr_columns, .indent = 2 });
}

struct shown_holder {
	struct holder_row row;
	const char *label, *source;
};

#define BYTES_COLUMN(type, member, name) \
	MP_COLUMN(type, member, .title = (name), .unit = MP_UNIT_BYTES)
#define COUNT_COLUMN(type, member, name) \
	MP_COLUMN(type, member, .title = (name), .unit = MP_UNIT_COUNT)

static int report_holders(const struct snapshot_command *command, struct mp_report *report,
			  const struct taken_snapshot *taken)
{
	static const struct mp_column columns[] = {
		BYTES_COLUMN(struct shown_holder, row.holder.bytes, "RETAINED"),
		COUNT_COLUMN(struct shown_holder, row.holder.count, "BLOCKS"),
		BYTES_COLUMN(struct shown_holder, row.holder.own_bytes, "OWN"),
		MP_COLUMN(struct shown_holder, label, .title = "HOLDER"),
		MP_COLUMN(struct shown_holder, row.holder.type, .title = "TYPE",
			  .flags = MP_COLUMN_HIDE_EMPTY, .drop_order = 1),
		MP_COLUMN(struct shown_holder, source, .title = "DECLARED AT",
			  .flags = MP_COLUMN_HIDE_EMPTY, .drop_order = 2),
	};
	guarded(holder_path_fini) struct holder_path path = {}, other = {};
	bool has_filter = mp_filter_text(command->node);
	u64 nr_roots = 0, least = taken->results.summary.live_bytes / SHOWN_SHARE;
	int result = 0;

	begin_table(command, report, "Holders", columns, ARRAY_SIZE(columns));
	vec_for_each(holder, &taken->results.holders) {
		struct shown_holder shown = { { *holder },
					      .source = SOURCE_LINE(holder->file, holder->line) };
		struct mp_record record =
			snapshot_record(taken, RECORD_HOLDER, &shown, sizeof(shown));
		const char *indented = TEXTF("%*s%s%s", (int)(holder->depth - !!holder->depth) * 2,
					     "", holder->depth ? "-> " : "", holder->step);

		/* It is there only for another holder to refer to. */
		if (!holder->bytes)
			continue;
		holder_path_advance(&path, holder);
		shown.row.path = holder_path_text(&path);
		shown.row.also_held_by = "";
		if (holder->shared_with != MP_MISSING) {
			holder_path_find(&other,
					 &taken->results.holders.items[holder->shared_with]);
			shown.row.also_held_by = holder_path_text(&other);
		}
		shown.label = has_filter ? shown.row.path : indented;
		nr_roots += !holder->depth;
		result = holder_path_stack(&path, command->node, &record.stack);
		result = result ?:
				  add_row(command, report, &record,
					  has_filter || (nr_roots <= command->top &&
							 (!holder->depth || holder->bytes > least)));
		if (result < 0)
			return result;
	}
	return 0;
}

static int report_groups(const struct snapshot_command *command, struct mp_report *report,
			 const struct taken_snapshot *taken, enum snapshot_record kind,
			 const snapshot_group_vec *rows, const char *title)
{
	static const struct mp_column columns[] = {
		BYTES_COLUMN(struct snapshot_group, pinned_bytes, "PINNED"),
		BYTES_COLUMN(struct snapshot_group, bytes, "BYTES"),
		COUNT_COLUMN(struct snapshot_group, count, "BLOCKS"),
		MP_COLUMN(struct snapshot_group, detail, .title = "KIND",
			  .flags = MP_COLUMN_HIDE_EMPTY),
		MP_COLUMN(struct snapshot_group, type, .title = "TYPE"),
	};
	size_t first = kind != RECORD_PIN;
	u64 nr_shown = 0;

	if (!command->wants[kind] || !rows->nr)
		return 0;
	begin_table(command, report, title, columns + first, ARRAY_SIZE(columns) - first);
	vec_for_each(row, rows) {
		struct mp_record record = snapshot_record(taken, kind, row, sizeof(*row));
		int result = add_row(command, report, &record, nr_shown < command->top);

		if (result < 0)
			return result;
		nr_shown += result;
	}
	if (!command->is_overview && nr_shown == command->top && rows->nr > nr_shown)
		mp_report_line(report, "  --top %zu shows the rest", rows->nr);
	return 0;
}

static int report_arenas(const struct snapshot_command *command, struct mp_report *report,
			 const struct taken_snapshot *taken)
{
	static const struct mp_column columns[] = {
		MP_COLUMN(struct snapshot_arena, allocator, .title = "ALLOCATOR", .drop_order = 1),
		MP_COLUMN(struct snapshot_arena, arena, .title = "ARENA"),
		BYTES_COLUMN(struct snapshot_arena, live_bytes, "LIVE"),
		BYTES_COLUMN(struct snapshot_arena, free_bytes, "FREE"),
		BYTES_COLUMN(struct snapshot_arena, resident_bytes, "RESIDENT"),
		BYTES_COLUMN(struct snapshot_arena, releasable_bytes, "RELEASABLE"),
	};
	int result = 0;

	begin_table(command, report, "Free memory", columns, ARRAY_SIZE(columns));
	vec_for_each(row, &taken->results.arenas) {
		struct mp_record record = snapshot_record(taken, RECORD_ARENA, row, sizeof(*row));

		result = result < 0 ? result : add_row(command, report, &record, true);
	}
	return MIN(result, 0);
}

/* With --filter, a kind is wanted only if it has the filter's fields. */
static int emit_total(const struct snapshot_command *command, const struct taken_snapshot *taken,
		      enum snapshot_record kind, const void *row, size_t size)
{
	struct mp_record record = snapshot_record(taken, kind, row, size);
	int result = 0;

	if (command->wants[kind])
		result = mp_filter_text(command->node) ? mp_emit(command->node, &record) :
							 mp_emit_total(command->node, &record);
	return MIN(result, 0);
}

int report_summary(struct snapshot_command *command, struct mp_report *report,
		   const struct taken_snapshot *taken)
{
	const struct snapshot_summary *summary = &taken->results.summary;
	int err = emit_total(command, taken, RECORD_SUMMARY, summary, sizeof(*summary));

	if (command->has_printed)
		mp_report_gap(report);
	command->has_printed = true;
	mp_report_line(report, "%s (%" PRIu64 "): %s in %s block%s%s%s", summary->program,
		       summary->pid, MP_FORMAT(MP_UNIT_BYTES, summary->live_bytes),
		       MP_FORMAT(MP_UNIT_SHORT_COUNT, summary->live_count),
		       plural(summary->live_count), summary->problems ? " (partial)" : "",
		       summary->pause_ns == MP_MISSING ?
			       "" :
			       TEXTF("; paused for %s",
				     MP_FORMAT(MP_UNIT_NANOSECONDS, summary->pause_ns)));
	vec_for_each(problem, &taken->results.problems) {
		if (mp_prints_text(command->node))
			mp_report_line(report, "  Partial: %s", problem->text);
		else
			mp_note("the snapshot is partial: %s", problem->text);
		err = err ?: emit_total(command, taken, RECORD_PROBLEM, problem, sizeof(*problem));
	}
	vec_for_each(heap, &taken->results.managed_heaps)
		err = err ?: emit_total(command, taken, RECORD_MANAGED, heap, sizeof(*heap));
	return err;
}

int report_snapshot(struct snapshot_command *command, const struct taken_snapshot *taken)
{
	MP_AUTO_REPORT struct mp_report *report = mp_report_new(command->node);
	const struct snapshot *snapshot = &taken->results;
	int err = report_summary(command, report, taken);

	if (command->is_overview)
		report_overview(command, report, snapshot);
	if (!err && command->wants[RECORD_HOLDER])
		err = report_holders(command, report, taken);
	err = err ?: report_groups(command, report, taken, RECORD_TYPE, &snapshot->types, "Types");
	err = err   ?:
		      report_groups(command, report, taken, RECORD_LEAK, &snapshot->leaks,
				    TEXTF("Leaks: %s in %s unreachable block%s, by probable type",
					  MP_FORMAT(MP_UNIT_BYTES, snapshot->summary.leaked_bytes),
					  MP_FORMAT(MP_UNIT_COUNT, snapshot->summary.leaked_count),
					  plural(snapshot->summary.leaked_count)));
	if (command->wants[RECORD_LEAK] && !command->is_overview &&
	    !snapshot->summary.leaked_count) {
		mp_report_gap(report);
		mp_report_line(report, "Leaks: every block is reachable");
	}
	if (!err && command->wants[RECORD_ARENA])
		err = report_arenas(command, report, taken);
	err = err   ?:
		      report_groups(command, report, taken, RECORD_PIN, &snapshot->pins,
				    "Live blocks that keep free memory from being returned");
	return err ?: mp_report_print(report);
}
