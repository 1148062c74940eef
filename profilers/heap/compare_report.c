// SPDX-License-Identifier: GPL-2.0-only
/* The rows of a comparison: by call site, for each program, and for the whole recordings. */
#include "profilers/heap/compare.h"
#include "profilers/heap/heap.h"

struct change_row {
	const char *report, *pool;
	u64 old_bytes, new_bytes;
	s64 change_bytes;
	double percent;
	u64 old_count, new_count;
	s64 change_count;
	bool estimated;
	u64 error_bytes;
	const char *verdict, *match, *stack_of, *gate;
	/* Only text shows these. */
	bool is_old_estimated, is_new_estimated;
	double ratio;
	const char *remark;
};

#define NUMBER(name, type, flags, help) MP_FIELD(struct change_row, name, type, flags, help)
#define TEXT(name, help) \
	MP_FIELD(struct change_row, name, MP_STRING, MP_FIELD_POINTER | MP_FIELD_OPTIONAL, help)

static const struct mp_field change_fields[] = {
	TEXT(report, "The report that is compared: peak, leaks, growth, churn or allocations"),
	POOL_FIELD(struct change_row),
	NUMBER(old_bytes, MP_UNSIGNED, 0, "The bytes in the old recording, which --compare names"),
	NUMBER(new_bytes, MP_UNSIGNED, 0, "The bytes in the new recording, which --load names"),
	NUMBER(change_bytes, MP_SIGNED, 0, "new_bytes minus old_bytes"),
	NUMBER(percent, MP_DOUBLE, MP_FIELD_OPTIONAL,
	       "change_bytes as a percentage of old_bytes; missing for a rise from 0"),
	NUMBER(old_count, MP_UNSIGNED, 0, "The old number of blocks or mappings"),
	NUMBER(new_count, MP_UNSIGNED, 0, "The new number of blocks or mappings"),
	NUMBER(change_count, MP_SIGNED, 0, "new_count minus old_count"),
	NUMBER(estimated, MP_BOOL, 0, "Whether --sample made the figures estimates"),
	NUMBER(error_bytes, MP_UNSIGNED, MP_FIELD_OPTIONAL,
	       "For an estimate: half the width of the change's 95% confidence interval"),
	TEXT(verdict,
	     "How the bytes changed: rose, fell, same, or unclear if the change is within error_bytes"),
	TEXT(match,
	     "How the call site was matched: same, similar (some frames differ), new or gone"),
	TEXT(stack_of, "The recording that the call site's stack is taken from: old or new"),
	TEXT(gate, "For the total, the result of --fail-above: passed, rose or undecided"),
};

const struct mp_event heap_change_events[NR_CHANGE_EVENTS] = {
	[CHANGE_OF_SITE] = { "heap-change", change_fields, ARRAY_SIZE(change_fields) },
	[CHANGE_OF_PROGRAM] = { "heap-change-program", change_fields, ARRAY_SIZE(change_fields) },
	[CHANGE_OF_ALL] = { "heap-change-total", change_fields, ARRAY_SIZE(change_fields) },
};

static const char *const report_names[NR_REPORTS] = {
	[REPORT_PEAK] = "peak",
	[REPORT_LEAKS] = "leaks",
	[REPORT_GROWTH] = "growth",
	[REPORT_CHURN] = "churn",
	[REPORT_ALLOCATIONS] = "allocations",
};

const char *compare_subject(enum heap_report report, enum heap_pool pool)
{
	static const char *const subjects[NR_REPORTS][NR_REPORTED_POOLS] = {
		[REPORT_PEAK] = { "the peak of the heap", "the peak of the mappings",
				  "the peak of the Go heap" },
		[REPORT_LEAKS] = { "the bytes not freed", "the bytes not unmapped",
				   "the Go bytes not freed" },
		[REPORT_GROWTH] = { "the growth of the heap", "the growth of the mappings",
				    "the growth of the Go heap" },
		[REPORT_CHURN] = { "the short-lived bytes", "the short-lived mappings" },
		[REPORT_ALLOCATIONS] = { "the bytes allocated", "the bytes mapped",
					 "the Go bytes allocated" },
	};

	return subjects[report][pool];
}

static u64 distance(u64 a, u64 b)
{
	return MAX(a, b) - MIN(a, b);
}

static struct change_row row_of(const struct heap_comparison *comparison,
				const struct amounts *amounts, enum heap_report report,
				enum heap_pool pool)
{
	struct block_sum old = amounts->sums[SIDE_OLD], new = amounts->sums[SIDE_NEW];
	double error = ERRORS_OF_95_PERCENT * compare_standard_error(comparison, amounts, pool, 1);
	struct change_row row = {
		.report = report_names[report],
		.pool = heap_pool_names[pool],
		.old_bytes = old.bytes,
		.new_bytes = new.bytes,
		.change_bytes = (s64)(new.bytes - old.bytes),
		.old_count = block_sum_count(old),
		.new_count = block_sum_count(new),
		.change_count = (s64)(block_sum_count(new) - block_sum_count(old)),
		.estimated = error > 0,
		.error_bytes = error > 0 ? (u64)ceil(error) : MP_MISSING,
		.is_old_estimated = pool == HEAP_GO ||
				    (error > 0 && comparison->recordings[SIDE_OLD].sample_bytes),
		.is_new_estimated = pool == HEAP_GO ||
				    (error > 0 && comparison->recordings[SIDE_NEW].sample_bytes),
		.verdict = new.bytes > old.bytes ? "rose" :
			   new.bytes < old.bytes ? "fell" :
						   "same",
	};

	row.ratio = old.bytes ? (double)row.change_bytes / (double)old.bytes : new.bytes ? NAN : 0;
	row.percent = 100 * row.ratio;
	if (row.estimated && distance(old.bytes, new.bytes) <= row.error_bytes) {
		row.verdict = "unclear";
		row.remark = "within the error";
	}
	return row;
}

static struct mp_record record_of(const struct heap_comparison *comparison, enum change_event event,
				  const struct compared_program *program,
				  const struct change_row *row)
{
	return (struct mp_record){ &heap_change_events[event],
				   comparison->time_ns,
				   .cpu = -1,
				   .pid = -1,
				   .tid = -1,
				   .size = sizeof(*row),
				   .data = row,
				   .comm = program ? program->name : NULL };
}

static struct mp_record site_record(const struct heap_comparison *comparison,
				    const struct site_change *change, struct change_row *row)
{
	const struct compared_stack *shown = change->shown;
	struct mp_record record = record_of(comparison, CHANGE_OF_SITE, shown->program, row);
	const char *remark = NULL;

	*row = row_of(comparison, &change->amounts, shown->report, shown->pool);
	row->stack_of = shown->side == SIDE_OLD ? "old" : "new";
	row->match = change->is_similar ? "similar" : "same";
	if (!amounts_has(&change->amounts, SIDE_OLD))
		remark = row->match = "new";
	else if (!amounts_has(&change->amounts, SIDE_NEW))
		remark = row->match = "gone";
	else if (shown->side == SIDE_OLD)
		remark = "at this line of the old build";
	else if (change->is_similar)
		remark = "matched although some frames differ";
	row->remark = row->remark ?: remark;
	record.stack = shown->stack;
	return record;
}

static bool has_changed(const struct change_row *row)
{
	return row->change_bytes || row->change_count;
}

void compare_sum(struct heap_comparison *comparison)
{
	vec_for_each(change, &comparison->changes) {
		const struct compared_stack *shown = change->shown;
		struct change_total *totals[] = {
			&shown->program->totals[shown->report][shown->pool],
			&comparison->totals[shown->report][shown->pool]
		};
		struct change_row row;
		struct mp_record record = site_record(comparison, change, &row);

		if (!mp_filter_keeps(comparison->heap->node, &record))
			continue;
		array_for_each(total, totals) {
			amounts_add(&(*total)->amounts, &change->amounts);
			(*total)->nr_sites++;
			(*total)->nr_changed += has_changed(&row);
		}
		shown->program->nr_kept++;
		shown->program->rank += distance(row.old_bytes, row.new_bytes);
	}
}

#define CHANGE_COLUMN(member, ...) MP_COLUMN(struct change_row, member, __VA_ARGS__)
#define COUNT_COLUMN(member, flag, ...)              \
	CHANGE_COLUMN(member, .unit = MP_UNIT_COUNT, \
		      .estimated = MP_ESTIMATED_BY(struct change_row, flag), __VA_ARGS__)
#define ERROR_COLUMN \
	CHANGE_COLUMN(error_bytes, .unit = MP_UNIT_COUNT, .before = "+/- ", .missing = "")
#define REMARK_COLUMN CHANGE_COLUMN(remark, .before = "[", .after = "]", .missing = "")

static int add_total(struct heap_comparison *comparison, struct mp_report *text,
		     const struct compared_program *program, enum heap_report report,
		     enum heap_pool pool)
{
	static const char *const gate_names[NR_GATE_VERDICTS] = {
		[GATE_PASSES] = "passed", [GATE_ROSE] = "rose", [GATE_LACKS_DATA] = "undecided"
	};
	static const struct mp_column columns[] = {
		CHANGE_COLUMN(report),
		COUNT_COLUMN(change_bytes, estimated, .flags = MP_COLUMN_PLUS, .noun = "byte"),
		ERROR_COLUMN,
		CHANGE_COLUMN(ratio, .unit = MP_UNIT_PERCENT, .decimals = 1,
			      .flags = MP_COLUMN_PLUS, .before = "(", .after = ")", .missing = "",
			      .estimated = MP_ESTIMATED_BY(struct change_row, estimated)),
		COUNT_COLUMN(old_bytes, is_old_estimated, .before = "from "),
		COUNT_COLUMN(new_bytes, is_new_estimated, .before = "to "),
		REMARK_COLUMN,
	};
	struct mp_node *node = comparison->heap->node;
	const struct change_total *total =
		program ? &program->totals[report][pool] : &comparison->totals[report][pool];
	struct change_row row = row_of(comparison, &total->amounts, report, pool);
	struct mp_record record =
		record_of(comparison, program ? CHANGE_OF_PROGRAM : CHANGE_OF_ALL, program, &row);
	const char *gap;
	char label[80];

	if (!program && mp_option_given(node, "fail-above"))
		row.gate = gate_names[compare_judge(comparison, report, pool, &gap)];
	snprintf(label, sizeof(label), "Change in %s%s:", compare_subject(report, pool),
		 mp_option_given(node, "filter") ? " after --filter" : "");
	mp_report_table(text,
			&(struct mp_table){ columns, ARRAY_SIZE(columns), MP_TABLE_SENTENCES });
	mp_report_summary(text, &record, label);
	mp_report_table(text, &(struct mp_table){});
	return mp_emit_total(node, &record);
}

static int add_to_graph(struct heap_comparison *comparison, const struct site_change *change)
{
	const struct compared_program *program = change->shown->program;
	const char *name = change->shown->side == SIDE_OLD ? program->old_name : NULL;
	struct mp_frames frames;

	if (!mp_has_graph(comparison->heap->node))
		return 0;
	return compare_stable_frames(comparison, change->shown->stack, name ?: program->name, &frames) ?:
		       mp_add_change_to_graph(comparison->heap->node, program->name, &frames,
					      change->amounts.sums[SIDE_OLD].bytes,
					      change->amounts.sums[SIDE_NEW].bytes);
}

/* Adds the rows of one report on one pool. They begin at *@next, which is moved past them. */
static int add_sites(struct heap_comparison *comparison, struct mp_report *text,
		     const struct compared_program *program, enum heap_report report,
		     enum heap_pool pool, size_t *next)
{
	const struct mp_column columns[] = {
		COUNT_COLUMN(change_bytes, estimated, .flags = MP_COLUMN_PLUS, .noun = "byte"),
		ERROR_COLUMN,
		COUNT_COLUMN(change_count, estimated, .flags = MP_COLUMN_PLUS, .before = "and ",
			     .noun = pool == HEAP_MAPPINGS ? "mapping" : "block", .after = ","),
		COUNT_COLUMN(old_bytes, is_old_estimated, .before = "from "),
		COUNT_COLUMN(new_bytes, is_new_estimated, .before = "to ", .noun = "byte"),
		REMARK_COLUMN,
	};
	const struct change_total *total = &program->totals[report][pool];
	struct heap *heap = comparison->heap;
	size_t nr_shown = 0, nr_same = total->nr_sites - total->nr_changed;
	int result = 0;

	mp_report_table(text, &(struct mp_table){ columns, ARRAY_SIZE(columns),
						  heap_table_flags(heap), .indent = 2 });
	for (; result >= 0 && *next < comparison->changes.nr; ++*next) {
		const struct site_change *change = &comparison->changes.items[*next];
		const struct compared_stack *shown = change->shown;
		struct change_row row;
		struct mp_record record = site_record(comparison, change, &row);
		struct mp_report *shown_in =
			has_changed(&row) && nr_shown < heap->top ? text : NULL;

		if (shown->program != program || shown->report != report || shown->pool != pool)
			break;
		result = heap_add_row(heap->node, shown_in, &record);
		if (result != MP_ROW_TAKEN)
			continue;
		if (shown_in && !nr_shown++)
			heap_note_if_stripped(heap, record.stack);
		result = add_to_graph(comparison, change);
	}
	mp_report_table(text, &(struct mp_table){});
	heap_add_omitted_rows(heap, nr_shown, total->nr_changed, text);
	if (nr_same)
		mp_report_line(text, "  %zu call site%s did not change", nr_same, plural(nr_same));
	return MIN(result, 0);
}

static void add_program_heading(struct mp_report *text, const struct compared_program *program)
{
	u32 old = program->sides[SIDE_OLD].nr_processes,
	    new = program->sides[SIDE_NEW].nr_processes;
	auto_buf struct buf line = {};

	buf_puts(&line, program->name);
	if (program->old_name)
		buf_printf(&line, ", compared with %s", program->old_name);
	if (!old != !new)
		buf_printf(&line, ": only in the %s recording", old ? "old" : "new");
	else if (old > 1 || new > 1)
		buf_printf(&line, ": the sum of %u old and of %u new processes", old, new);
	mp_report_gap(text);
	mp_report_line(text, "%s", buf_string(&line));
}

static int add_program(struct heap_comparison *comparison, struct mp_report *text,
		       const struct compared_program *program, size_t *next)
{
	int err = 0;

	if (program->nr_kept)
		add_program_heading(text, program);
	for (int report = 0; report < NR_REPORTS; report++) {
		for (int pool = 0; pool < NR_REPORTED_POOLS; pool++) {
			if (!err && program->totals[report][pool].nr_sites) {
				mp_report_gap(text);
				err = add_total(comparison, text, program, report, pool);
			}
			err = err ?: add_sites(comparison, text, program, report, pool, next);
		}
	}
	return err;
}

static int by_rank(const void *first, const void *second)
{
	const struct compared_program *a = *(void *const *)first, *b = *(void *const *)second;

	return COMPARE(b->rank, a->rank) ?: strcmp(a->name, b->name);
}

/* The cost of churn is the number of calls. */
static u64 size_of_change(const struct site_change *change)
{
	const struct block_sum *sums = change->amounts.sums;

	return change->shown->report == REPORT_CHURN ?
		       distance(sums[SIDE_OLD].count, sums[SIDE_NEW].count) :
		       distance(sums[SIDE_OLD].bytes, sums[SIDE_NEW].bytes);
}

static int by_change(const void *first, const void *second)
{
	const struct site_change *a = first, *b = second;
	int order = by_rank(&a->shown->program, &b->shown->program);

	order = order ?: COMPARE(a->shown->report, b->shown->report);
	order = order ?: COMPARE(a->shown->pool, b->shown->pool);
	order = order ?: COMPARE(size_of_change(b), size_of_change(a));
	return order ?: COMPARE(b->shown->number, a->shown->number);
}

static bool is_sampled(const struct compared_recording *recording)
{
	return recording->sample_bytes || recording->go_sample_bytes;
}

static void add_heading(const struct heap_comparison *comparison, struct mp_report *text)
{
	const struct compared_recording *recordings = comparison->recordings;

	mp_report_line(text, "From %s to %s", recordings[SIDE_OLD].path, recordings[SIDE_NEW].path);
	if (is_sampled(&recordings[SIDE_OLD]) || is_sampled(&recordings[SIDE_NEW])) {
		mp_report_line(
			text,
			"Figures with ~ are estimates from samples, and +/- gives a 95%% interval.");
		mp_mark_graph_estimated(comparison->heap->node);
	}
}

int compare_report(struct heap_comparison *comparison)
{
	MP_AUTO_REPORT struct mp_report *text = mp_report_new(comparison->heap->node);
	size_t next = 0, nr_programs = 0, most = heap_most_processes(comparison->heap);
	int err = text ? 0 : -ENOMEM;

	vec_sort(&comparison->programs, by_rank);
	vec_sort(&comparison->changes, by_change);
	add_heading(comparison, text);
	vec_for_each(program, &comparison->programs) {
		nr_programs += (*program)->nr_kept > 0;
		err = err   ?:
			      add_program(comparison, nr_programs <= most ? text : NULL, *program,
					  &next);
	}
	if (nr_programs > most)
		mp_report_line(text, "and %zu more programs with smaller changes; --top shows them",
			       nr_programs - most);
	if (nr_programs != 1) {
		mp_report_gap(text);
		mp_report_line(text, nr_programs ? "All programs" :
						   "No call site has any bytes to compare.");
	}
	for (int report = 0; report < NR_REPORTS; report++) {
		for (int pool = 0; pool < NR_REPORTED_POOLS; pool++) {
			bool is_repeated =
				nr_programs == 1 && comparison->totals[report][pool].nr_sites;

			if (!err && compare_has_total(comparison, report, pool))
				err = add_total(comparison, is_repeated ? NULL : text, NULL, report,
						pool);
		}
	}
	return err ?: mp_report_print(text);
}
