// SPDX-License-Identifier: GPL-2.0-only
/* The holders that grew between two snapshots. */
#include "profilers/snapshot/growth.h"
#include "core/lib/base/format.h"

/* Only the largest groups of leaks are compared. */
#define MAX_COMPARED_LEAKS 100
/* A holder is watched only if it grew by more than this part of the new leaks. */
#define WATCHED_SHARE 100

static int match_holders(struct comparison *comparison)
{
	guarded(holder_path_fini) struct holder_path path = {};
	guarded(interns_fini) struct interns paths = {};
	static const struct snapshot_holder none;
	struct change *change = comparison->changes;
	struct map by_path = {};
	int err = 0;

	vec_for_each(old, &comparison->earlier->results.holders) {
		const char *key;

		holder_path_advance(&path, old);
		key = intern_string(&paths, holder_path_text(&path));
		err = err ?: key ? map_put(&by_path, (uintptr_t)key, old) : -ENOMEM;
	}
	vec_for_each(new, &comparison->later->results.holders) {
		const struct snapshot_holder *old;

		holder_path_advance(&path, new);
		change->old = map_get(&by_path,
				      (uintptr_t)intern_string(&paths, holder_path_text(&path)));
		change->new = new;
		old = change->old ?: &none;
		change->bytes = (s64)(new->bytes - old->bytes);
		change->count = (s64)(new->count - old->count);
		change++->own_bytes = (s64)(new->own_bytes - old->own_bytes);
	}
	map_fini(&by_path, NULL);
	return err;
}

/* A holder is not to blame for growth that only moved to it from another holder of its root. */
static s64 blame(const struct change *change)
{
	return MIN(change->own_bytes, change->bytes);
}

static int by_blame(const void *a, const void *b)
{
	const struct change *left = a, *right = b;

	return COMPARE(blame(right), blame(left)) ?: COMPARE(left->new, right->new);
}

struct shown_growth {
	struct growth_row row;
	const char *source;
};

static int report_changes(const struct comparison *comparison, struct mp_report *report,
			  const struct change *ranked)
{
	static const struct mp_column columns[] = {
		MP_COLUMN(struct shown_growth, row.own_bytes, .title = "GROWTH",
			  .unit = MP_UNIT_BYTES, .flags = MP_COLUMN_PLUS),
		MP_COLUMN(struct shown_growth, row.total_bytes, .title = "RETAINED",
			  .unit = MP_UNIT_BYTES),
		MP_COLUMN(struct shown_growth, row.path, .title = "HOLDER"),
		MP_COLUMN(struct shown_growth, row.type, .title = "TYPE",
			  .flags = MP_COLUMN_HIDE_EMPTY, .drop_order = 1),
		MP_COLUMN(struct shown_growth, source, .title = "DECLARED AT",
			  .flags = MP_COLUMN_HIDE_EMPTY, .drop_order = 2),
	};
	const struct snapshot_command *command = comparison->command;
	guarded(holder_path_fini) struct holder_path path = {};
	u64 nr_shown = 0;

	mp_report_table(report, &(struct mp_table){ columns, ARRAY_SIZE(columns), .indent = 2 });
	for (size_t i = 0; i < comparison->later->results.holders.nr; i++) {
		const struct change *change = &ranked[i];
		const struct snapshot_holder *new = change->new;
		struct shown_growth shown = { { new->root, NULL, new->type, new->file, new->line,
						new->depth, change->bytes, change->count,
						MAX(blame(change), 0), new->bytes, new->count },
					      SOURCE_LINE(new->file, new->line) };
		struct mp_record record =
			snapshot_record(comparison->later, RECORD_GROWTH, &shown, sizeof(shown));
		int result;

		if (change->bytes <= 0)
			continue;
		holder_path_find(&path, new);
		shown.row.path = holder_path_text(&path);
		result = holder_path_stack(&path, command->node, &record.stack);
		result = result ?: mp_emit(command->node, &record);
		if (result < 0)
			return result;
		if (result && blame(change) > 0 && nr_shown++ < command->top)
			mp_report_summary(report, &record, NULL);
	}
	if (!nr_shown)
		mp_report_line(report, "  No holder grew");
	return 0;
}

/* A leak has no holder, so its type is all that leads to the code. */
static void add_leaks(const struct comparison *comparison, struct mp_report *report)
{
	const struct snapshot *earlier = &comparison->earlier->results;
	const snapshot_group_vec *leaks = &comparison->later->results.leaks;
	u64 nr_shown = 0;

	if (earlier->summary.leaked_bytes == MP_MISSING)
		return;
	for (size_t i = 0; i < MIN(leaks->nr, MAX_COMPARED_LEAKS); i++) {
		struct snapshot_group more = leaks->items[i];
		auto_buf struct buf text = {};

		vec_for_each(old, &earlier->leaks) {
			if (strcmp(old->type, more.type) != 0 ||
			    strcmp(old->detail, more.detail) != 0)
				continue;
			more.bytes -= MIN(more.bytes, old->bytes);
			more.count -= MIN(more.count, old->count);
		}
		if (!more.bytes || !more.count || nr_shown++ >= comparison->command->top)
			continue;
		describe_leak(&text, &more);
		mp_report_line(report, "  %6s  %s",
			       TEXTF("+%s", MP_FORMAT(MP_UNIT_BYTES, more.bytes)),
			       buf_string(&text));
	}
	if (nr_shown)
		mp_report_line(
			report,
			"  'memprof heap --leaks -p PID' shows where such blocks are allocated");
}

static const char *signed_bytes(char *text, u64 after, u64 before)
{
	return textf_into(
		text, "%c%s", after < before ? '-' : '+',
		MP_FORMAT(MP_UNIT_BYTES, after < before ? before - after : after - before));
}

static void add_totals(struct mp_report *report, const struct snapshot_summary *old,
		       const struct snapshot_summary *new)
{
	char live[PATH_MAX + 1], unused[PATH_MAX + 1], leaked[PATH_MAX + 1] = "n/a";

	if (old->leaked_bytes != MP_MISSING && new->leaked_bytes != MP_MISSING)
		signed_bytes(leaked, new->leaked_bytes, old->leaked_bytes);
	mp_report_line(report, "Growth%s: %s in live blocks (%s unreachable), %s in free memory",
		       new->wall_ns != MP_MISSING && old->wall_ns < new->wall_ns ?
			       TEXTF(" in %s",
				     MP_FORMAT(MP_UNIT_NANOSECONDS, new->wall_ns - old->wall_ns)) :
			       "",
		       signed_bytes(live, new->live_bytes, old->live_bytes), leaked,
		       signed_bytes(unused, new->resident_free_bytes, old->resident_free_bytes));
	if (old->problems)
		mp_note("the earlier snapshot is partial, so the growth may be too large");
}

/* While a program leaks, a stale word may hold one of the new blocks, and seem to grow. */
static bool is_worth_watching(const struct comparison *comparison, const struct change *leader)
{
	u64 before = comparison->earlier->results.summary.leaked_bytes;
	u64 after = comparison->later->results.summary.leaked_bytes;
	u64 leaked = before < after && after != MP_MISSING ? after - before : 0;

	return blame(leader) > (s64)(leaked / WATCHED_SHARE);
}

int report_growth(struct snapshot_command *command, const struct taken_snapshot *earlier,
		  const struct taken_snapshot *later)
{
	MP_AUTO_REPORT struct mp_report *report = mp_report_new(command->node);
	size_t count = later->results.holders.nr;
	auto_free struct change *changes = calloc(2 * count + 1, sizeof(*changes));
	struct comparison comparison = { command, earlier, later, changes };
	struct change *ranked = changes + count;
	int err = changes ? match_holders(&comparison) : -ENOMEM;

	if (err)
		return err;
	memcpy(ranked, changes, count * sizeof(*changes));
	qsort(ranked, count, sizeof(*ranked), by_blame);
	err = report_summary(command, report, later);
	add_totals(report, &earlier->results.summary, &later->results.summary);
	err = err ?: report_changes(&comparison, report, ranked);
	add_leaks(&comparison, report);
	err = err ?: mp_report_print(report);
	if (!err && command->wants[RECORD_INSERTION] && later->objects &&
	    is_worth_watching(&comparison, ranked) && !mp_stop_requested())
		err = growth_watch_leader(&comparison, report, ranked->new);
	return err ?: mp_report_print(report);
}
