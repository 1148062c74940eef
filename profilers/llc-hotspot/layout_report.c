// SPDX-License-Identifier: GPL-2.0-only
/* --layout: a table for each of the hottest structures, and a record for each of its members. */
#include <math.h>

#include "core/lib/base/format.h"
#include "profilers/llc-hotspot/llc_hotspot.h"

enum {
	DEFAULT_STRUCTURES = 3,
	/* A member is hot if it has this part of its structure's weight, and so many samples. */
	HOT_PERCENT = 2,
	MIN_HOT_SAMPLES = 5,
	ALIGNED_PERCENT = 95,
	/* Unless --top or --filter is given, text leaves out smaller structures and folds members.
	 */
	MIN_SHOWN_PERCENT = 1,
	MAX_UNFOLDED_MEMBERS = 24,
	MIN_FOLDED_MEMBERS = 3,
	/* Accesses to other data than known members are mentioned if they have this part. */
	NOTABLE_PERCENT = 25,
};

struct member_row {
	const char *structure, *field, *type, *method, *verdict;
	u64 structure_size, offset, size, padding, cache_line, last_cache_line;
	u64 samples, total_samples;
	double share, miss_share, aligned_share;
	bool estimated;
	/* Columns that only text has. */
	const char *lines_text, *padding_text, *verdict_text;
	double shown_share;
	u64 shown_samples;
};

#define FIELD(member, type, flags, help) MP_FIELD(struct member_row, member, type, flags, help)
#define TEXT(member, help) FIELD(member, MP_STRING, MP_FIELD_POINTER, help)
#define NUMBER(member, help) FIELD(member, MP_UNSIGNED, MP_FIELD_OPTIONAL, help)
#define COLUMN(member, ...) MP_COLUMN(struct member_row, member, __VA_ARGS__)

static const struct mp_field fields[] = {
	TEXT(structure, "--layout: the name of the structure"),
	NUMBER(structure_size, "the size of the structure, in bytes"),
	TEXT(field, "the member, with the names of the nested structures that hold it"),
	TEXT(type, "the type of the member"),
	NUMBER(offset, "the offset of the member in the structure"),
	NUMBER(size, "the size of the member, in bytes"),
	NUMBER(padding, "the unused bytes after the member"),
	NUMBER(cache_line, "the cache line of the member's first byte, from the structure's start"),
	NUMBER(last_cache_line, "the cache line of the member's last byte"),
	NUMBER(samples, "the number of samples in the member"),
	FIELD(share, MP_DOUBLE, 0, "the share of user time, events or latency, from 0 to 1"),
	FIELD(verdict, MP_STRING, MP_FIELD_POINTER | MP_FIELD_OPTIONAL,
	      "miss, contended, cached or unknown (method timer)"),
	FIELD(miss_share, MP_DOUBLE, MP_FIELD_OPTIONAL,
	      "the share of user time at likely misses of the member (method timer)"),
	FIELD(aligned_share, MP_DOUBLE, MP_FIELD_OPTIONAL,
	      "the share of the structure's samples in which it was aligned to a cache line"),
	TEXT(method, "the sampling method: precise, counter or timer"),
	FIELD(estimated, MP_BOOL, 0,
	      "whether the samples come from the timer or an imprecise counter"),
	NUMBER(total_samples, "the number of all samples in the interval"),
};

const struct mp_event llc_layout_event = { "llc-layout", fields, ARRAY_SIZE(fields) };

static const struct mp_column columns[] = {
	COLUMN(shown_share, .title = "SHARE", .unit = MP_UNIT_PERCENT, .decimals = 1, .missing = "",
	       .estimated = MP_ESTIMATED_BY(struct member_row, estimated)),
	COLUMN(shown_samples, .title = "SAMPLES", .unit = MP_UNIT_COUNT, .missing = ""),
	COLUMN(verdict_text, .title = "VERDICT", .missing = "", .flags = MP_COLUMN_HIDE_EMPTY),
	COLUMN(lines_text, .title = "CACHE LINE"),
	COLUMN(offset, .title = "OFFSET"),
	COLUMN(size, .title = "SIZE"),
	COLUMN(padding_text, .title = "PADDING", .flags = MP_COLUMN_HIDE_EMPTY),
	COLUMN(field, .title = "FIELD"),
	COLUMN(type, .title = "TYPE", .drop_order = 1),
};

static u64 last_line_of(const struct layout_member *member)
{
	return (member->offset + MAX(member->size, 1) - 1) / CACHE_LINE_SIZE;
}

static bool is_brief(const struct mp_node *node)
{
	return mp_prints_text(node) && !mp_option_given(node, "top filter");
}

static enum verdict verdict_of(const struct tally *tally)
{
	return judgement_verdict(&tally->judgement, tally->samples);
}

/* A row may have several members' samples, if their structures have the same name. */
static void take_verdicts(const struct llc *llc, struct struct_layout *layout)
{
	vec_for_each(member, &layout->members) {
		const struct llc_row *row =
			member->tally.samples ? map_get(&llc->rows.by_key, member->row_key) : NULL;
		double part;

		if (!row)
			continue;
		part = (double)member->tally.samples / (double)row->samples;
		member->tally.judgement =
			(struct judgement){ .missed = row->judgement.missed * part,
					    .contended = row->judgement.contended * part,
					    .cached = row->judgement.cached * part };
		judgement_add(&layout->tally.judgement, &member->tally.judgement);
	}
}

/* With @is_folded, @member stands for several members, and only text has its row. */
static int add_row(struct mp_report *report, const struct llc *llc,
		   const struct struct_layout *layout, const struct layout_member *member,
		   bool is_folded, u64 time_ns)
{
	struct member_row row = {
		.structure = layout->name,
		.field = member->name,
		.type = member->type,
		.method = method_names[llc->plan.method],
		.structure_size = layout->size,
		.offset = member->offset,
		.size = member->size ?: MP_MISSING,
		.padding = member->padding,
		.cache_line = member->offset / CACHE_LINE_SIZE,
		.last_cache_line = last_line_of(member),
		.samples = member->tally.samples,
		.total_samples = llc->hits.counts.samples,
		.share = share_of(llc, member->tally.weight),
		.miss_share = NAN,
		.aligned_share = layout->nr_placed ?
					 (double)layout->nr_aligned / (double)layout->nr_placed :
					 NAN,
		.estimated = llc->is_estimate,
		.shown_samples = member->tally.samples ?: MP_MISSING,
	};
	const struct mp_record record = {
		&llc_layout_event, time_ns, -1, -1, -1, sizeof(row), &row
	};
	auto_buf struct buf lines = {}, padding = {};

	buf_put_decimal(&lines, row.cache_line, 0);
	if (row.last_cache_line > row.cache_line)
		buf_printf(&lines, "-%" PRIu64, row.last_cache_line);
	if (row.padding == MP_MISSING)
		buf_puts(&padding, "n/a");
	else if (row.padding)
		buf_printf(&padding, "+%" PRIu64, row.padding);
	row.lines_text = buf_string(&lines);
	row.padding_text = buf_string(&padding);
	if (llc->judges && row.samples) {
		row.verdict = verdict_name(verdict_of(&member->tally));
		row.verdict_text = verdict_phrase(verdict_of(&member->tally));
		if (verdict_of(&member->tally) != VERDICT_UNKNOWN)
			row.miss_share = member->tally.judgement.missed * share_of(llc, 1);
	}
	row.shown_share = row.samples ? row.share : NAN;
	if (!is_folded)
		return mp_report_row(report, &record, NULL);
	mp_report_summary(report, &record, NULL);
	return 0;
}

/* The number of members from the index @first on that have no samples. */
static size_t count_unsampled(const struct struct_layout *layout, size_t first)
{
	size_t end = first;

	while (end < layout->members.nr && !layout->members.items[end].tally.samples)
		end++;
	return end - first;
}

static int add_folded_row(struct mp_report *report, const struct llc *llc,
			  const struct struct_layout *layout, size_t first, size_t count)
{
	const struct layout_member *members = layout->members.items + first;
	struct layout_member folded = { TEXTF("(%zu fields with no samples)", count), "",
					members->offset };

	for (size_t i = 0; i < count; i++)
		folded.size = MAX(folded.size, members[i].offset + members[i].size - folded.offset);
	folded.padding = members[count - 1].padding;
	return add_row(report, llc, layout, &folded, true, 0);
}

static void add_title(struct mp_report *report, const struct llc *llc,
		      const struct struct_layout *layout)
{
	u64 padding = 0;
	bool is_known = true;

	vec_for_each(member, &layout->members) {
		is_known &= member->padding != MP_MISSING;
		padding += member->padding == MP_MISSING ? 0 : member->padding;
	}
	mp_report_title(report, "%s", "");
	mp_report_title(report, "%s: %s%.1f%%, %s sample%s; %s bytes, of which %s%s are padding",
			layout->name, llc->is_estimate ? "~" : "",
			100 * share_of(llc, layout->tally.weight),
			MP_FORMAT(MP_UNIT_COUNT, layout->tally.samples),
			plural(layout->tally.samples), MP_FORMAT(MP_UNIT_COUNT, layout->size),
			is_known ? "" : "at least ", MP_FORMAT(MP_UNIT_COUNT, padding));
}

static void add_advice(struct mp_report *report, const struct struct_layout *layout)
{
	u64 size = 0, nr_lines = 0, next_line = 0, needed;

	vec_for_each(member, &layout->members) {
		if (member->tally.weight * 100 < layout->tally.weight * HOT_PERCENT ||
		    member->tally.samples < MIN_HOT_SAMPLES)
			continue;
		size += member->size;
		nr_lines +=
			last_line_of(member) + 1 - MAX(next_line, member->offset / CACHE_LINE_SIZE);
		next_line = last_line_of(member) + 1;
	}
	needed = howmany(size, CACHE_LINE_SIZE);
	if (size && needed < nr_lines)
		mp_report_line(report,
			       "  The hot fields take %" PRIu64 " bytes in %" PRIu64
			       " cache lines. Side by side, they would fit in %" PRIu64 ".",
			       size, nr_lines, needed);
	if (layout->size >= CACHE_LINE_SIZE &&
	    layout->nr_aligned * 100 < layout->nr_placed * ALIGNED_PERCENT)
		mp_report_line(
			report,
			"  CACHE LINE assumes that the structure is aligned to a cache line. It was aligned in %.0f%% of the samples.",
			100.0 * (double)layout->nr_aligned / (double)layout->nr_placed);
}

/* Returns whether any row of the structure passed the filter, or an error. */
static int add_structure(struct mp_report *report, struct mp_node *node,
			 const struct struct_layout *layout, u64 time_ns)
{
	bool folds = is_brief(node) && layout->members.nr > MAX_UNFOLDED_MEMBERS;
	const struct llc *llc = mp_state(node);
	bool is_shown = false;

	mp_report_table(report, &(struct mp_table){ columns, ARRAY_SIZE(columns), .indent = 2 });
	for (size_t i = 0; i < layout->members.nr; i++) {
		size_t count = folds ? count_unsampled(layout, i) : 0;
		int result;

		if (count >= MIN_FOLDED_MEMBERS) {
			result = add_folded_row(report, llc, layout, i, count);
			i += count - 1;
		} else {
			result = add_row(report, llc, layout, &layout->members.items[i], false,
					 time_ns);
		}
		if (result < 0)
			return result;
		is_shown |= result == MP_ROW_TAKEN;
	}
	if (is_shown) {
		add_title(report, llc, layout);
		/* Reordering gains nothing while the lines are cached, and adds to contention. */
		if (verdict_of(&layout->tally) == VERDICT_MISS ||
		    verdict_of(&layout->tally) == VERDICT_UNKNOWN)
			add_advice(report, layout);
	}
	return is_shown;
}

/* Likely misses come first, and cached data last. */
static int compare_layouts(const void *left, const void *right)
{
	const struct struct_layout *a = *(struct struct_layout *const *)left,
				   *b = *(struct struct_layout *const *)right;
	int order = COMPARE(MAX(verdict_of(&a->tally), VERDICT_MISS),
			    MAX(verdict_of(&b->tally), VERDICT_MISS));

	if (!order && verdict_of(&a->tally) <= VERDICT_MISS)
		order = COMPARE(b->tally.judgement.missed, a->tally.judgement.missed);
	return order ?: COMPARE(b->tally.weight, a->tally.weight) ?: strcmp(a->name, b->name);
}

static bool is_row_of_member(const struct layouts *layouts, const struct llc_row *row)
{
	const struct struct_layout *layout;

	map_for_each(layout, &layouts->by_content) {
		vec_for_each(member, &layout->members) {
			if (member->tally.samples && member->row_key == row->key)
				return true;
		}
	}
	return false;
}

/* Without this, a structure with a few samples would look like the answer. */
static void add_other_data(struct mp_report *report, const struct llc *llc)
{
	const struct layouts *layouts = &llc->hits.objects.field_names.layouts;
	const struct llc_row *row, *largest = NULL;
	const char *mark = llc->is_estimate ? "~" : "";
	const struct struct_layout *layout;
	const struct llc_place *place;
	u64 all = 0, known = 0;

	map_for_each(layout, &layouts->by_content)
		known += layout->tally.weight;
	map_for_each(row, &llc->rows.by_key) {
		all += row->weight;
		if ((!largest || row->weight > largest->weight) && !is_row_of_member(layouts, row))
			largest = row;
	}
	if (!largest || known * 100 > all * (100 - NOTABLE_PERCENT))
		return;
	mp_report_line(
		report,
		"Fields of known structures have a share of %s%.1f%%, and other data has %s%.1f%%; --by field lists both",
		mark, 100 * share_of(llc, known), mark, 100 * share_of(llc, all - known));
	mp_report_line(report, "The largest part of the other data is %s, with %s%.1f%%",
		       largest->name, mark, 100 * share_of(llc, largest->weight));
	place = ranking_top(&largest->places);
	if (place->module && !place->file)
		mp_report_line(
			report,
			"%s has no debug information; build it with -g, or install its debug symbols",
			basename(place->module));
}

static int add_structures(struct mp_report *report, struct mp_node *node, u64 time_ns)
{
	const struct llc *llc = mp_state(node);
	size_t top = mp_prints_text(node) ? DEFAULT_STRUCTURES : MAX_ROWS, shown = 0, nr_left = 0;
	VEC(struct struct_layout *) list = {};
	struct struct_layout *layout;
	int result = 0;

	if (mp_option_given(node, "top"))
		top = llc->top;
	map_for_each(layout, &llc->hits.objects.field_names.layouts.by_content) {
		take_verdicts(llc, layout);
		if (!result && layout->tally.samples)
			result = vec_push(&list, layout);
	}
	vec_sort(&list, compare_layouts);
	add_other_data(report, llc);
	for (size_t i = 0; result >= 0 && i < list.nr; i++) {
		layout = list.items[i];
		if (shown == top || (is_brief(node) && 100 * share_of(llc, layout->tally.weight) <
							       MIN_SHOWN_PERCENT)) {
			nr_left++;
			continue;
		}
		result = add_structure(report, node, layout, time_ns);
		shown += result > 0;
	}
	if (!list.nr)
		mp_report_line(report, "No sample is in a field of a known structure.");
	else if (!shown && nr_left)
		mp_report_line(
			report,
			"No structure has a share of %d%% or more; --top lists the smaller ones.",
			MIN_SHOWN_PERCENT);
	else if (!shown)
		mp_report_line(report, "No row matches --filter.");
	else if (nr_left)
		mp_report_line(report, "(%zu more structure%s; raise --top to see more)", nr_left,
			       plural(nr_left));
	vec_fini(&list);
	return MIN(result, 0);
}

int report_layouts(struct mp_node *node, u64 start_ns, u64 end_ns)
{
	MP_AUTO_REPORT struct mp_report *report = mp_report_new(node);
	struct llc *llc = mp_state(node);
	int err;

	display_heading(report, node, start_ns, end_ns);
	err = report ? add_structures(report, node, end_ns) : -ENOMEM;
	if (!err && !mp_prints_text(node) && !llc->nr_reports)
		display_note(llc, &(struct row_counts){});
	layouts_reset(&llc->hits.objects.field_names.layouts);
	return err ?: mp_report_print(report);
}
