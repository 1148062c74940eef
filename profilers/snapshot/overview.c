// SPDX-License-Identifier: GPL-2.0-only
/* The default text: a line for each of the largest holders, for free memory and for leaks. */
#include <ctype.h>

#include "core/lib/base/format.h"
#include "profilers/snapshot/snapshot.h"

/* What has less than this part of the heap gets no line. */
#define SHOWN_SHARE 100
#define MAX_LEAK_LINES 3
#define MIN_PINNED_BYTES (1 << 20)

struct overview_line {
	u64 bytes;
	const char *path, *type, *source;
	const struct snapshot_holder *holder;
	u64 count;
	const struct snapshot_holder *largest; /* by its own bytes, among those that it sums */
};

typedef VEC(struct overview_line) line_vec;

/*
 * A holder is shown in place of the holders above it if it has much of their bytes. Returns the
 * sum of what has no line at or below the next holder, and moves @next past its subtree.
 */
static struct overview_line choose_lines(line_vec *lines, const struct snapshot_holder **next,
					 const struct snapshot_holder *end, u64 least)
{
	const struct snapshot_holder *holder = (*next)++;
	struct overview_line rest = { holder->own_bytes, .holder = holder,
				      .count = holder->own_count, .largest = holder };

	while (*next < end && (*next)->depth > holder->depth) {
		struct overview_line below =
			choose_lines(lines, next, end, MAX(least, holder->bytes / 4));

		rest.bytes += below.bytes;
		rest.count += below.count;
		if (below.bytes && below.largest->own_bytes > rest.largest->own_bytes)
			rest.largest = below.largest;
	}
	return rest.bytes < least || vec_push(lines, rest) ? rest : (struct overview_line){};
}

/* Blocks with no type have their size for a name, as in "[64 bytes]". */
static void describe_blocks(struct buf *text, const struct overview_line *line)
{
	const struct snapshot_holder *largest = line->largest;
	const char *type = largest->type;
	bool is_mixed = largest->own_bytes < line->bytes - line->bytes / 4 ||
			largest->type_count < largest->own_count - largest->own_count / 4;
	u64 count = is_mixed || !*type ? line->count : largest->type_count;

	buf_puts(text, MP_FORMAT(MP_UNIT_SHORT_COUNT, count));
	if (!*type || (*type == '[' && is_mixed))
		buf_printf(text, " block%s", plural(count));
	else if (*type == '[' && isdigit((u8)type[1]))
		buf_printf(text, " block%s of %.*s", plural(count), (int)strcspn(type + 1, "]"),
			   type + 1);
	else
		buf_printf(text, is_mixed ? " blocks: %s and others" : " %s", type);
}

static int by_bytes(const void *a, const void *b)
{
	const struct overview_line *left = a, *right = b;

	return COMPARE(right->bytes, left->bytes) ?: COMPARE(left->holder, right->holder);
}

static void add_line(struct mp_report *report, u64 bytes, const char *text)
{
	mp_report_line(report, "  %6s  %s", MP_FORMAT(MP_UNIT_BYTES, bytes), text);
}

static void add_holder(struct mp_report *report, const struct snapshot *snapshot,
		       struct overview_line line)
{
	guarded(holder_path_fini) struct holder_path path = {}, other = {};
	const struct snapshot_holder *holder = line.holder;
	auto_buf struct buf type = {};

	holder_path_find(&path, holder);
	line.path = holder_path_text(&path);
	line.source = SOURCE_LINE(holder->file, holder->line);
	describe_blocks(&type, &line);
	line.type = buf_string(&type);
	mp_report_summary(report, &(struct mp_record){ .data = &line, .size = sizeof(line) }, NULL);
	if (holder->shared_with == MP_MISSING || holder->shared_bytes <= holder->bytes / 2)
		return;
	holder_path_find(&other, &snapshot->holders.items[holder->shared_with]);
	mp_report_line(report, "          also held by %s", holder_path_text(&other));
}

static void add_holders(const struct snapshot_command *command, struct mp_report *report,
			const struct snapshot *snapshot)
{
	static const struct mp_column columns[] = {
		MP_COLUMN(struct overview_line, bytes, .unit = MP_UNIT_BYTES, .min_width = 6),
		MP_COLUMN(struct overview_line, path),
		MP_COLUMN(struct overview_line, type, .drop_order = 1),
		MP_COLUMN(struct overview_line, source, .flags = MP_COLUMN_HIDE_EMPTY,
			  .drop_order = 2),
	};
	const struct snapshot_summary *summary = &snapshot->summary;
	const struct snapshot_holder *next = snapshot->holders.items;
	u64 held = 0, shown = 0;
	line_vec lines = {};

	while (next && next < snapshot->holders.items + snapshot->holders.nr) {
		held += next->bytes;
		choose_lines(&lines, &next, snapshot->holders.items + snapshot->holders.nr,
			     MAX(summary->live_bytes / SHOWN_SHARE, 1));
	}
	vec_sort(&lines, by_bytes);
	mp_report_table(report, &(struct mp_table){ columns, ARRAY_SIZE(columns), .indent = 2 });
	for (size_t i = 0; i < MIN(lines.nr, command->top); i++) {
		add_holder(report, snapshot, lines.items[i]);
		shown += lines.items[i].bytes;
	}
	vec_fini(&lines);
	if (held > shown)
		add_line(report, held - shown, "in other holders; --holders shows the tree");
	if (summary->leaked_bytes == MP_MISSING && summary->live_bytes > held)
		add_line(report, summary->live_bytes - held,
			 "with no holder in the part of the memory that was read");
}

static void add_free_memory(struct mp_report *report, const struct snapshot *snapshot)
{
	const struct snapshot_summary *summary = &snapshot->summary;
	const struct snapshot_group *pin = snapshot->pins.items;
	auto_buf struct buf text = {};

	buf_puts(&text, "free");
	if (*summary->release_call)
		buf_printf(&text, ", and %s would return %s of it", summary->release_call,
			   summary->releasable_bytes ?
				   MP_FORMAT(MP_UNIT_BYTES, summary->releasable_bytes) :
				   "none");
	if (snapshot->pins.nr &&
	    pin->pinned_bytes > MAX(summary->resident_free_bytes / 4, MIN_PINNED_BYTES))
		buf_printf(&text, "; %s block%s of %s pin%s %s",
			   MP_FORMAT(MP_UNIT_COUNT, pin->count), plural(pin->count), pin->type,
			   pin->count == 1 ? "s" : "", MP_FORMAT(MP_UNIT_BYTES, pin->pinned_bytes));
	if (summary->resident_free_bytes)
		add_line(report, summary->resident_free_bytes, buf_string(&text));
}

void describe_leak(struct buf *text, const struct snapshot_group *leak)
{
	buf_printf(text, "unreachable: %s block%s", MP_FORMAT(MP_UNIT_COUNT, leak->count),
		   plural(leak->count));
	if (leak->block_size != MP_MISSING)
		buf_printf(text, " of %s bytes", MP_FORMAT(MP_UNIT_COUNT, leak->block_size));
	else if (*leak->type == '[' && leak->count)
		buf_printf(text, " of about %s",
			   MP_FORMAT(MP_UNIT_BYTES, leak->bytes / leak->count));
	if (*leak->type != '[')
		buf_printf(text, ", probably %s", leak->type);
	if (strcmp(leak->detail, "indirect") == 0)
		buf_puts(text, ", held by other leaks");
}

static void add_leaks(struct mp_report *report, const struct snapshot *snapshot)
{
	u64 rest = snapshot->summary.leaked_bytes;

	for (size_t i = 0; i < MIN(snapshot->leaks.nr, MAX_LEAK_LINES); i++) {
		const struct snapshot_group *leak = &snapshot->leaks.items[i];
		auto_buf struct buf text = {};

		describe_leak(&text, leak);
		add_line(report, leak->bytes, buf_string(&text));
		rest -= leak->bytes;
	}
	if (snapshot->leaks.nr > MAX_LEAK_LINES)
		add_line(report, rest, "unreachable in other blocks; --leaks lists them");
}

void report_overview(const struct snapshot_command *command, struct mp_report *report,
		     const struct snapshot *snapshot)
{
	add_holders(command, report, snapshot);
	add_free_memory(report, snapshot);
	add_leaks(report, snapshot);
	vec_for_each(heap, &snapshot->managed_heaps) {
		add_line(report, heap->bytes,
			 TEXTF("in the garbage-collected %s heap, which is not counted above",
			       heap->type));
		mp_report_line(report, "          %s", heap->detail);
	}
}
