// SPDX-License-Identifier: GPL-2.0-only
/* top's rows: their ranking, their records and their table. */
#include "core/base/escape.h"
#include "core/output/cells.h"
#include "core/output/units.h"
#include "events/field_text.h"
#include "profilers/top/top.h"

enum {
	DEFAULT_TEXT_ROWS = 20
};

struct report {
	struct mp_node *node;
	const struct top *top;
	bool is_total, prints;
	struct row row;
	struct mp_record record;
	struct buf cells;
	size_t nr_shown;
};

static const struct expr_value no_key = { .missing = true };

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
	const struct sums *of_a = (const void *)a->value, *of_b = (const void *)b->value;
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

static void fill_record(struct report *report, const char *kind, const struct expr_value *key,
			const struct sums *sums)
{
	const struct top *top = report->top;
	struct mp_record *record = &report->record;
	struct row *row = &report->row;
	bool is_thread = top->by_thread && !key->missing;

	row->kind = kind;
	row->comm = top->only_comm && !key->missing ? key->string.data : sums->comm;
	row->count = sums->count;
	for (size_t i = 0; i < top->nr_columns; i++) {
		row->columns[i] = sums->columns[i];
		/* As a double, that is a NaN. */
		if ((sums->unmeasured & ~sums->measured) >> i & 1 &&
		    top->columns[i].type != MP_SIGNED)
			row->columns[i].integer = MP_MISSING;
	}
	record->pid = is_thread ? sums->pid : -1;
	record->tid = is_thread ? (s32)key->integer : -1;
	record->comm = row->comm && strlen(row->comm) < MP_COMM_SIZE ? row->comm : NULL;
	consumer_set_payload(record, row, sizeof(*row), key);
}

static void put_sum(struct buf *cells, const struct mp_field *field, const struct mp_record *record)
{
	u64 value = mp_field_integer(field, record);
	bool is_negative = field->type == MP_SIGNED && (s64)value < 0;

	buf_putc(cells, '\t');
	if (mp_field_missing(field, record)) {
		buf_puts(cells, "n/a");
	} else if (field->type == MP_DOUBLE) {
		field_put_scalar(cells, field, record);
	} else {
		buf_puts(cells, is_negative ? "-" : "");
		units_put_exact(cells, is_negative ? -value : value);
	}
}

static void put_title(struct buf *cells, const char *text)
{
	escape_text(cells, text, strlen(text));
}

static void put_header(const struct top *top, struct buf *cells)
{
	put_title(cells, top->by_thread ? "TID" : top->only_comm ? "COMM" : top->fields[0].help);
	buf_puts(cells, top->has_samples ? "\tSAMPLES" : "\tCOUNT");
	for (size_t i = 0; i < top->nr_columns; i++) {
		buf_putc(cells, '\t');
		put_title(cells, top->columns[i].title);
	}
	buf_puts(cells, top->has_comm ? "\tCOMM\n" : "\n");
}

/* @label stands in place of a key. */
static void put_row(struct report *report, const char *label)
{
	const struct top *top = report->top;
	struct buf *cells = &report->cells;

	if (label)
		buf_puts(cells, label);
	else
		consumer_put_key(cells, &top->fields[0], &report->record);
	buf_putc(cells, '\t');
	units_put_exact(cells, report->row.count);
	for (size_t i = 0; i < top->nr_columns; i++)
		put_sum(cells, &top->fields[NR_FIXED_FIELDS + i], &report->record);
	buf_putc(cells, '\t');
	if (top->has_comm && !label)
		put_title(cells, report->row.comm ?: "<...>");
	buf_putc(cells, '\n');
}

static int show_record(struct report *report, const char *label)
{
	int taken = report->is_total ? consumer_keeps(report->node, &report->record) :
				       mp_emit(report->node, &report->record);

	report->nr_shown += taken > 0;
	if (taken > 0 && report->prints)
		put_row(report, label);
	return MIN(taken, 0);
}

static int show_rows(struct report *report, struct key_entry **ranking, size_t count)
{
	const struct top *top = report->top;
	u64 limit = top->max_rows ?: mp_prints_text(report->node) ? DEFAULT_TEXT_ROWS : UINT64_MAX;
	auto_free struct sums *rest = calloc(1, top->total.keys.value_size);
	size_t nr_rest = 0;
	char label[32];
	int err = 0;

	if (!rest)
		return -ENOMEM;
	for (size_t i = 0; !err && i < count; i++) {
		const struct sums *sums = (const void *)ranking[i]->value;

		fill_record(report, "key", &ranking[i]->key, sums);
		if (report->nr_shown < limit) {
			err = show_record(report, NULL);
		} else if (consumer_keeps(report->node, &report->record)) {
			sums_add(top, rest, sums);
			nr_rest++;
		}
	}
	if (err || !nr_rest)
		return err;
	snprintf(label, sizeof(label), "(%zu more)", nr_rest);
	fill_record(report, "rest", &no_key, rest);
	return show_record(report, label);
}

static int show_table(struct report *report, const struct table *table)
{
	auto_free struct key_entry **ranking = calloc(table->keys.nr + 1, sizeof(void *));
	size_t count = 0;
	int err;

	if (!ranking)
		return -ENOMEM;
	for (struct key_entry *entry = key_table_oldest(&table->keys); entry;
	     entry = key_table_next(entry))
		ranking[count++] = entry;
	qsort_r(ranking, count, sizeof(void *), compare_entries, (void *)report->top);
	err = show_rows(report, ranking, count);
	if (err || !table->overflow->count)
		return err;
	fill_record(report, "overflow", &no_key, table->overflow);
	return show_record(report, "(beyond --max-keys)");
}

static void report_fini(struct report *report)
{
	buf_fini(&report->cells);
}

int top_report(struct mp_node *node, const struct table *table, u64 start_ns, u64 lost)
{
	const struct top *top = mp_state(node);
	bool is_total = table == &top->total;
	guarded(report_fini) struct report report = {
		node,
		top,
		is_total,
		is_total || consumer_prints_interval(node, start_ns, top->end_ns,
						     !table->keys.nr && !lost),
		{ .interval_ns = top->end_ns - start_ns, .lost = lost },
		{ &top->event, top->end_ns, -1 },
	};
	auto_buf struct buf text = {};
	int err;

	put_header(top, &report.cells);
	err = show_table(&report, table);
	if (err || !report.prints)
		return err;
	consumer_put_heading(&text, is_total, start_ns, top->end_ns, lost);
	if (report.nr_shown)
		cells_align(&text, &report.cells,
			    (top->fields[0].type == MP_STRING) | UINT64_C(4) << top->nr_columns);
	else
		buf_puts(&text, table->keys.nr ? "  no row passes --filter\n" : "  no events\n");
	buf_puts(&text, is_total ? "" : "\n");
	return node_print(node, &text);
}
