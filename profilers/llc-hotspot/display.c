// SPDX-License-Identifier: GPL-2.0-only
/* Describes the ranking and the list of shared cache lines for the report. */
#include "core/lib/base/escape.h"
#include "core/lib/base/wall_clock.h"
#include "profilers/llc-hotspot/llc_hotspot.h"

enum {
	MAX_SHOWN_STACKS = 3,
	/* A stack other than the first is shown if it has this part of the row's weight. */
	MIN_STACK_PERCENT = 10,
	MIN_SHARING_SAMPLES = 100,
};

#define COLUMN(member, ...) MP_COLUMN(struct llc_payload, member, __VA_ARGS__)
#define ESTIMATE .estimated = MP_ESTIMATED_BY(struct llc_payload, estimated)
#define SHARE_COLUMN(member, ...) \
	COLUMN(member, .unit = MP_UNIT_PERCENT, .decimals = 1, ESTIMATE, __VA_ARGS__)

static void put_title(struct buf *out, struct llc *llc)
{
	if (llc->plan.method == METHOD_TIMER)
		buf_puts(out, "Estimated time at memory accesses, hits included (method: timer)");
	else
		buf_printf(out, "%s%s (method: %s)",
			   llc->plan.method == METHOD_PRECISE ? "Latency of " : "",
			   buf_string(&llc->plan.names), method_names[llc->plan.method]);
	if (llc->plan.method == METHOD_COUNTER && llc->is_estimate)
		buf_puts(out, ", with code and data estimated (the counter skids)");
}

void display_setup(struct llc *llc)
{
	static const char *const titles[NR_VIEWS] = { "FUNCTION", "LINE",	"MODULE",
						      "THREAD",	  "LEVEL",	"OBJECT",
						      "FIELD",	  "CACHE LINE", "PAGE" };
	/* Only the method precise has latencies and levels, so the others show no such columns. */
	const char *missing = llc->plan.method == METHOD_PRECISE ? NULL : "";
	enum view view = llc->rows.view;
	const struct mp_column columns[ARRAY_SIZE(llc->columns)] = {
		SHARE_COLUMN(miss_share, .title = "MISSES", .missing = "",
			     .flags = MP_COLUMN_HIDE_EMPTY),
		SHARE_COLUMN(share, .title = "SHARE"),
		COLUMN(samples, .title = "SAMPLES", .unit = MP_UNIT_COUNT),
		COLUMN(footprint, .title = "FOOTPRINT", .unit = MP_UNIT_BYTES, ESTIMATE,
		       .missing = "", .flags = MP_COLUMN_HIDE_EMPTY),
		COLUMN(latency, .title = "CYCLES", .unit = MP_UNIT_DECIMAL, .missing = missing,
		       .flags = MP_COLUMN_HIDE_EMPTY),
		COLUMN(level_text, .title = "LEVEL", .missing = view == VIEW_LEVEL ? "" : missing,
		       .flags = MP_COLUMN_HIDE_EMPTY),
		COLUMN(name, .title = titles[view]),
		COLUMN(code_text, .title = view == VIEW_LINE ? "FUNCTION" : "HOTTEST LINE"),
		COLUMN(data_text, .title = "HOTTEST DATA", .flags = MP_COLUMN_HIDE_EMPTY),
	};

	memcpy(llc->columns, columns, sizeof(columns));
	put_title(&llc->title, llc);
}

static void put_count(struct buf *out, u64 count, const char *what)
{
	if (count)
		buf_printf(out, "; %s %s", MP_FORMAT(MP_UNIT_COUNT, count), what);
}

static void put_sample_counts(struct buf *out, const struct llc *llc)
{
	const struct sample_counts *counts = &llc->hits.counts;
	bool is_timer = llc->plan.method == METHOD_TIMER;

	buf_printf(out, "%s sample%s%s", MP_FORMAT(MP_UNIT_COUNT, counts->samples),
		   plural(counts->samples), is_timer ? " of user time" : "");
	if (is_timer && counts->samples)
		buf_printf(out, ", %.1f%% of them at a memory access",
			   100 * share_of(llc, counts->hits));
	if (is_timer)
		put_count(out, counts->undecoded, "in code that cannot be read");
	put_count(out, counts->unresolved, "unresolved (no data address)");
	put_count(out, counts->approximate, "with an object but no exact address");
	put_count(out, counts->near_hits, "more that hit the L1 or L2 cache are left out");
}

static void put_verdicts(struct buf *out, const struct llc *llc)
{
	const struct judgement *all = &llc->rows.judgement;
	double percent = 100 * share_of(llc, 1);
	double unknown = ((double)llc->hits.counts.hits - all->missed - all->cached) * percent;

	buf_printf(out, "With a last-level cache of %s%s, likely misses take ~%.1f%% of user time",
		   MP_FORMAT(MP_UNIT_BYTES, llc->misses.cache_size),
		   llc->guesses_cache_size ? " (assumed; see --cache-size)" : "",
		   all->missed * percent);
	buf_printf(out, ", and hits ~%.1f%%", all->cached * percent);
	if (unknown >= 0.05)
		buf_printf(out, "; ~%.1f%% is unknown", unknown);
}

static void put_dropped_rows(struct buf *out, const struct llc *llc)
{
	buf_printf(
		out,
		"The table was full (%s rows), so the rows with the smallest shares were dropped, with %s samples. The counts are lower bounds",
		MP_FORMAT(MP_UNIT_COUNT, MAX_ROWS),
		MP_FORMAT(MP_UNIT_COUNT, llc->rows.dropped_samples));
}

/* Why the samples cannot show that no cache line is contended, or NULL if they can. */
static const char *sharing_doubt(const struct llc *llc)
{
	const struct sample_counts *counts = &llc->hits.counts;
	u64 usable = counts->located;

	/* Time that is spent at no access is not lost to sharing either. */
	if (llc->plan.method == METHOD_TIMER)
		usable += counts->samples - counts->hits - counts->undecoded;
	if (usable >= MIN_SHARING_SAMPLES && usable >= counts->samples / 2)
		return NULL;
	if (counts->samples < MIN_SHARING_SAMPLES || usable >= counts->samples / 2)
		return "Too few samples to tell whether a cache line is contended; sample a busy target for longer, or raise -F";
	return "Too few samples have an address to tell whether a cache line is contended; --by line shows the code of the samples that have none";
}

void display_note(const struct llc *llc, const struct row_counts *rows)
{
	auto_buf struct buf text = {};

	escape_text(&text, llc->title.data, llc->title.size);
	buf_puts(&text, ": ");
	put_sample_counts(&text, llc);
	if (llc->judges && llc->hits.counts.hits) {
		buf_puts(&text, ". ");
		put_verdicts(&text, llc);
	}
	if (llc->rows.dropped_samples) {
		buf_puts(&text, ". ");
		put_dropped_rows(&text, llc);
	}
	if (llc->sharing && !rows->found && sharing_doubt(llc))
		buf_printf(&text, ". %s", sharing_doubt(llc));
	mp_note("%s", buf_string(&text));
}

void display_heading(struct mp_report *report, struct mp_node *node, u64 start_ns, u64 end_ns)
{
	auto_buf struct buf time = {}, counts = {}, verdicts = {}, dropped = {};
	struct llc *llc = mp_state(node);

	if (llc->nr_reports)
		mp_report_gap(report);
	if (mp_interval_ns(node))
		wall_time_put(&time, wall_time_ns(end_ns), "%T  ");
	mp_report_line(report, "%s%s over %.3f s", buf_string(&time), buf_string(&llc->title),
		       (double)(end_ns - start_ns) / 1e9);
	put_sample_counts(&counts, llc);
	mp_report_line(report, "%s", buf_string(&counts));
	if (llc->judges && llc->hits.counts.hits) {
		put_verdicts(&verdicts, llc);
		mp_report_line(report, "%s", buf_string(&verdicts));
	}
	llc->section = VERDICT_CONTENDED;
	if (llc->rows.dropped_samples) {
		put_dropped_rows(&dropped, llc);
		mp_report_line(report, "%s", buf_string(&dropped));
	}
	if (!llc->sharing && !llc->annotate)
		mp_report_table(report,
				&(struct mp_table){ llc->columns, ARRAY_SIZE(llc->columns) });
}

void display_footer(struct mp_report *report, struct mp_node *node, const struct row_counts *rows)
{
	const struct llc *llc = mp_state(node);
	size_t rest = rows->past_top + rows->past_limit;

	if (llc->sharing && !rows->found)
		mp_report_line(report, "%s.", sharing_doubt(llc) ?: "No cache line is contended");
	else if (rows->found && !rows->shown && !rest)
		mp_report_line(report, "No row matches --filter.");
	if (rest)
		mp_report_line(report, "(%s more row%s; raise %s to see more)",
			       MP_FORMAT(MP_UNIT_COUNT, rest), plural(rest),
			       rows->past_limit ? "-N" : "--top");
}

/* How much of the row a detail stands for, unless that is nearly all. */
static void put_part(struct buf *out, const struct llc_row *row, const struct ranking *ranking)
{
	double percent = 100.0 * (double)ranking->items->weight / (double)row->weight;

	if (out->size && percent < 95)
		buf_printf(out, " (%.0f%%)", percent);
}

static void put_code(struct buf *out, enum view view, const struct llc_row *row)
{
	const struct llc_place *place = ranking_top(&row->places);

	if (view == VIEW_LINE) {
		place_put_function(out, place);
		place_put_callee(out, place);
		if (place->callee)
			put_part(out, row, &row->places);
		return;
	}
	if (!ranking_is_clear(&row->places)) {
		buf_puts(out, "(none stands out)");
		return;
	}
	if (view != VIEW_FUNCTION && place->function && place->file) {
		place_put_function(out, place);
		buf_putc(out, ' ');
	}
	place_put_line(out, place);
	place_put_callee(out, place);
	put_part(out, row, &row->places);
}

static void put_data(struct buf *out, enum view view, const struct llc_row *row)
{
	const char *object, *field;

	row_data(row, view, &object, &field);
	if (view == VIEW_OBJECT || (view == VIEW_FIELD && !field))
		object = NULL;
	if (view == VIEW_FIELD)
		field = NULL;
	buf_printf(out, "%s%s%s", field ?: "", field && object ? " in " : "", object ?: "");
	put_part(out, row, &row->data);
}

static void add_branches_and_stacks(struct mp_report *report, struct mp_node *node,
				    const struct llc_row *row)
{
	size_t nr_stacks = mp_option_given(node, "call-graph") ? row->stacks.nr : 0;
	auto_buf struct buf branches = {};

	row_put_branches(&branches, row, "\n");
	for (char *rest = (char *)buf_string(&branches); branches.size && rest;)
		mp_report_line(report, "        branch %s", strsep(&rest, "\n"));
	for (size_t i = 0; i < MIN(nr_stacks, MAX_SHOWN_STACKS); i++) {
		const struct ranking_item *item = &row->stacks.items[i];
		double percent = 100.0 * (double)item->weight / (double)row->weight;
		struct mp_stack stack = row_stack(item->key);

		if (i && percent < MIN_STACK_PERCENT)
			break;
		mp_report_line(report,
			       "      %s%.0f%% of this row:", item->inherited ? "at least " : "",
			       percent);
		mp_report_stack(report, &stack, MP_TABLE_STACKS);
	}
}

struct sharer_cells {
	u64 offset, size, samples;
	const char *access, *thread, *data, *function, *line;
};

static void add_sharer(struct mp_report *report, const struct sharer *sharer)
{
	auto_buf struct buf thread = {}, function = {}, line = {};
	struct sharer_cells cells = { sharer->offset, sharer->size ?: MP_MISSING, sharer->samples,
				      sharer->writes ? "write" : "read",
				      .data = sharer->field ?: sharer->object };

	buf_printf(&thread, "%s/%d", sharer->comm, sharer->tid);
	place_put_function(&function, &sharer->place);
	place_put_line(&line, &sharer->place);
	cells.thread = buf_string(&thread);
	cells.function = buf_string(&function);
	cells.line = buf_string(&line);
	mp_report_summary(report, &(struct mp_record){ .size = sizeof(cells), .data = &cells },
			  NULL);
}

static void add_sharers(struct mp_report *report, const struct sharers *sharers)
{
	static const struct mp_column columns[] = {
		MP_COLUMN(struct sharer_cells, offset, .title = "OFFSET"),
		MP_COLUMN(struct sharer_cells, size, .title = "BYTES"),
		MP_COLUMN(struct sharer_cells, samples, .title = "SAMPLES", .unit = MP_UNIT_COUNT),
		MP_COLUMN(struct sharer_cells, access, .title = "ACCESS"),
		MP_COLUMN(struct sharer_cells, thread, .title = "THREAD"),
		MP_COLUMN(struct sharer_cells, data, .title = "DATA"),
		MP_COLUMN(struct sharer_cells, function, .title = "FUNCTION", .drop_order = 1),
		MP_COLUMN(struct sharer_cells, line, .title = "LINE"),
	};

	mp_report_table(report, &(struct mp_table){ columns, ARRAY_SIZE(columns), .indent = 2 });
	for (size_t i = 0; i < sharers->nr; i++)
		add_sharer(report, &sharers->items[i]);
	if (!sharers_kind(sharers))
		mp_report_line(
			report,
			"  (the kind is unknown until a writer and another thread are both sampled)");
	if (sharers->nr == MAX_SHARERS)
		mp_report_line(report, "  (only the first %d rows are kept)", MAX_SHARERS);
}

/* A shared cache line is a sentence, followed by a table of the accesses to it. */
static int add_shared_line(struct mp_report *report, const struct llc_row *row,
			   const struct mp_record *record)
{
	static const struct mp_column columns[] = {
		COLUMN(kind, .after = " sharing in", .missing = "unknown kind of sharing in"),
		COLUMN(data_text, .after = ","),
		COLUMN(code_text, .before = "cache line ", .after = ":"),
		SHARE_COLUMN(share, .after = ","),
		COLUMN(samples, .unit = MP_UNIT_COUNT, .noun = "sample"),
		COLUMN(hitm, .unit = MP_UNIT_COUNT, .before = "(", .after = " HITM)",
		       .missing = ""),
	};
	int result;

	mp_report_table(report,
			&(struct mp_table){ columns, ARRAY_SIZE(columns), MP_TABLE_SENTENCES });
	result = mp_report_row(report, record, NULL);
	if (result == MP_ROW_TAKEN) {
		mp_report_title(report, "%s", "");
		add_sharers(report, &row->sharers);
	}
	return result;
}

/* Each verdict has a table of its own. */
static int add_ranked_row(struct mp_report *report, struct llc *llc, const struct llc_row *row,
			  const struct mp_record *record)
{
	static const char *const titles[] = {
		[VERDICT_MISS] = "Likely cache misses:",
		[VERDICT_UNKNOWN] = "Too few addresses to tell misses from hits:",
		[VERDICT_CACHED] = "Time on data that is likely cached:",
	};
	enum verdict section = MAX(row->verdict, VERDICT_MISS);
	bool is_first = llc->judges && section != llc->section;
	size_t hidden = section != VERDICT_MISS; /* the column of misses */
	int result;

	if (is_first)
		mp_report_table(report, &(struct mp_table){ llc->columns + hidden,
							    ARRAY_SIZE(llc->columns) - hidden });
	result = mp_report_row(report, record, NULL);
	if (is_first && result == MP_ROW_TAKEN) {
		mp_report_title(report, "%s", "");
		mp_report_title(report, "%s", titles[section]);
		llc->section = section;
	}
	return result;
}

int display_row(struct mp_report *report, struct mp_node *node, const struct llc_row *row,
		const struct mp_record *record, struct llc_payload *payload)
{
	struct llc *llc = mp_state(node);
	auto_buf struct buf code = {}, data = {};
	int result;

	/* With --annotate, annotate_rows() shows the rows later, in the order of the source. */
	if (!mp_prints_text(node) || llc->annotate)
		return mp_report_row(report, record, NULL);
	if (llc->sharing) {
		payload->code_text = row->name;
		payload->data_text = ranking_top(&row->data);
		result = add_shared_line(report, row, record);
	} else {
		put_code(&code, llc->rows.view, row);
		put_data(&data, llc->rows.view, row);
		if (row->verdict == VERDICT_CONTENDED)
			buf_printf(&data, "%s(contended; see --sharing)", data.size ? " " : "");
		payload->level_text = llc->rows.view == VIEW_LEVEL ? NULL : payload->level;
		payload->code_text = buf_string(&code);
		payload->data_text = buf_string(&data);
		result = add_ranked_row(report, llc, row, record);
	}
	if (result == MP_ROW_TAKEN)
		add_branches_and_stacks(report, node, row);
	return result;
}
