// SPDX-License-Identifier: GPL-2.0-only
/* top's rows: their ranking, their records and their table. */
#include "profilers/top/top.h"

enum {
	DEFAULT_TEXT_ROWS = 20
};

struct top_ranking {
	struct mp_node *node;
	const struct top *top;
	struct mp_report *report;
	bool is_total;
	struct top_row row;
	struct mp_record record;
	size_t nr_shown;
};

static const struct mp_value no_key = { .missing = true };

static int compare_sums(enum mp_type type, union sum a, union sum b)
{
	if (type == MP_DOUBLE)
		return COMPARE(a.real, b.real);
	return type == MP_SIGNED ? COMPARE((s64)a.integer, (s64)b.integer) :
				   COMPARE(a.integer, b.integer);
}

static int compare_entries(const void *first, const void *second, void *context)
{
	const struct key_entry *a = *(struct key_entry *const *)first;
	const struct key_entry *b = *(struct key_entry *const *)second;
	const struct top_sums *of_a = (const void *)a->value, *of_b = (const void *)b->value;
	const struct top *top = context;
	int order = 0;

	for (enum role role = ROLE_BY; role < ROLE_COUNT; role++) {
		for (size_t i = 0; !order && i < top->nr_columns; i++) {
			if (top->columns[i].role == role)
				order = compare_sums(top->columns[i].type, of_b->columns[i],
						     of_a->columns[i]);
		}
	}
	order = order ?: COMPARE(of_b->count, of_a->count);
	return order ?: key_compare(&a->key, &b->key);
}

static void fill_record(struct top_ranking *ranking, const char *kind, const struct mp_value *key,
			const struct top_sums *sums)
{
	const struct top *top = ranking->top;
	struct mp_record *record = &ranking->record;
	struct top_row *row = &ranking->row;
	bool is_thread = top->by_thread && !key->missing;

	row->kind = kind;
	row->printed_key = mp_key_print(top->key_printer, key);
	row->comm = top->only_comm && !key->missing ? key->string.data : sums->comm;
	row->shown_comm = key == &no_key ? "" : row->comm ?: "<...>";
	row->count = sums->count;
	for (size_t i = 0; i < top->nr_columns; i++) {
		row->columns[i] = sums->columns[i];
		/* As a double, MP_MISSING is a NaN. */
		if ((sums->unmeasured & ~sums->measured) >> i & 1)
			row->columns[i].integer =
				top->columns[i].type == MP_SIGNED ? (u64)INT64_MIN : MP_MISSING;
	}
	record->pid = is_thread ? sums->pid : -1;
	record->tid = is_thread ? (s32)key->integer : -1;
	record->comm = row->comm && strlen(row->comm) < MP_COMM_SIZE ? row->comm : NULL;
	key_set_payload(record, row, sizeof(*row), key);
}

/* Returns the number of columns. */
static size_t describe_columns(const struct top *top, struct mp_column *columns)
{
	size_t nr = 0;

	columns[nr++] = (struct mp_column){
		.field = top->fields[top->key_printer ? top->event.nr_fields - 1 : 0],
		.title = top->by_thread ? "TID" :
			 top->only_comm ? "COMM" :
					  top->fields[0].help,
	};
	columns[nr++] = (struct mp_column)MP_COLUMN(struct top_row, count,
						    .title = top->has_samples ? "SAMPLES" : "COUNT",
						    .unit = MP_UNIT_COUNT);
	for (size_t i = 0; i < top->nr_columns; i++)
		columns[nr++] = (struct mp_column){ .field = top->fields[NR_FIXED_FIELDS + i],
						    .title = top->columns[i].title,
						    .unit = MP_UNIT_COUNT };
	if (top->has_comm)
		columns[nr++] =
			(struct mp_column)MP_COLUMN(struct top_row, shown_comm, .title = "COMM");
	return nr;
}

/* @label stands in place of a key. Returns an enum mp_row_result, or an error. */
static int show_record(struct top_ranking *ranking, const char *label)
{
	int result = MP_ROW_TAKEN;

	/* The total sums only rows that have passed --filter. */
	if (ranking->is_total)
		mp_report_summary(ranking->report, &ranking->record, label);
	else
		result = mp_report_row(ranking->report, &ranking->record, label);
	ranking->nr_shown += result == MP_ROW_TAKEN;
	return result;
}

static int show_rows(struct top_ranking *ranking, struct key_entry **entries, size_t count)
{
	const struct top *top = ranking->top;
	u64 limit = top->max_rows ?: mp_prints_text(ranking->node) ? DEFAULT_TEXT_ROWS : UINT64_MAX;
	auto_free struct top_sums *rest = calloc(1, top->total.keys.value_size);
	size_t nr_rest = 0;
	char label[32];
	int result = 0;

	if (!rest)
		return -ENOMEM;
	for (size_t i = 0; result >= 0 && i < count; i++) {
		struct top_sums *sums = (void *)entries[i]->value;

		fill_record(ranking, "key", &entries[i]->key, sums);
		if (ranking->nr_shown < limit) {
			result = show_record(ranking, NULL);
			sums->is_filtered = result == MP_ROW_FILTERED;
		} else if (ranking->is_total || mp_filter_keeps(ranking->node, &ranking->record)) {
			top_sums_add(top, rest, sums);
			nr_rest++;
		} else {
			sums->is_filtered = true;
		}
	}
	if (result < 0 || !nr_rest)
		return MIN(result, 0);
	snprintf(label, sizeof(label), "(%zu more)", nr_rest);
	fill_record(ranking, "rest", &no_key, rest);
	result = show_record(ranking, label);
	if (result == MP_ROW_FILTERED)
		mp_report_line(ranking->report, "  and %zu more; --top shows them", nr_rest);
	return MIN(result, 0);
}

static int show_table(struct top_ranking *ranking, const struct top_table *table)
{
	auto_free struct key_entry **entries = calloc(table->keys.nr + 1, sizeof(void *));
	size_t count = 0;
	int err;

	if (!entries)
		return -ENOMEM;
	for (struct key_entry *entry = key_table_oldest(&table->keys); entry;
	     entry = key_table_next(entry))
		entries[count++] = entry;
	qsort_r(entries, count, sizeof(void *), compare_entries, (void *)ranking->top);
	err = show_rows(ranking, entries, count);
	if (err || !table->overflow->count)
		return err;
	fill_record(ranking, "overflow", &no_key, table->overflow);
	err = show_record(ranking, "(beyond --max-keys)");
	table->overflow->is_filtered = err == MP_ROW_FILTERED;
	return MIN(err, 0);
}

int top_report(struct mp_node *node, const struct top_table *table, u64 start_ns)
{
	const struct top *top = mp_state(node);
	bool is_total = table == &top->total;
	u64 end_ns = mp_interval_start_ns(node); /* the end of the latest interval */
	u64 lost = is_total ? mp_lost(node) : mp_interval_lost(node);
	MP_AUTO_REPORT struct mp_report *report = mp_report_new(node);
	struct top_ranking ranking = {
		.node = node,
		.top = top,
		.report = report,
		.is_total = is_total,
		.row = { .interval_ns = end_ns - start_ns, .lost = lost },
		.record = { .event = &top->event, .time_ns = end_ns, .cpu = -1 },
	};
	struct mp_column columns[MAX_COLUMNS + 3];
	int err;

	if (is_total)
		mp_report_total(report, end_ns);
	else
		mp_report_interval(report, start_ns, end_ns);
	mp_report_table(report,
			&(struct mp_table){ columns, describe_columns(top, columns), .indent = 2 });
	err = show_table(&ranking, table);
	if (err ||
	    !(is_total || mp_prints_interval(node, start_ns, end_ns, !table->keys.nr && !lost)))
		return err;
	if (!ranking.nr_shown)
		mp_report_line(report, mp_option_given(node, "filter") ?
					       "  no row passes --filter" :
					       "  no events");
	if (!is_total)
		mp_report_gap(report);
	return mp_report_print(report);
}
