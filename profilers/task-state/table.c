// SPDX-License-Identifier: GPL-2.0-only
#include <ctype.h>

#include "core/base/escape.h"
#include "core/output/cells.h"
#include "core/output/duration.h"
#include "profilers/task-state/table.h"

struct row {
	const struct thread *thread;
	const struct state_totals *totals;
	size_t position;
};

typedef VEC(struct row) row_vec;

/* The time for which it wanted to get on. */
static u64 busy_ns(const struct row *row)
{
	const u64 *ns = row->totals->ns;

	return ns[STATE_RUNNING] + ns[STATE_RUNNABLE] + ns[STATE_BLOCKED];
}

static int compare_rows(const void *left, const void *right)
{
	const struct row *a = left, *b = right;

	return COMPARE(busy_ns(b), busy_ns(a)) ?: COMPARE(a->position, b->position);
}

static int collect_rows(row_vec *rows, const struct state_table *table,
			const struct threads *threads)
{
	thread_list list = {};
	int err = threads_list(threads, true, &list);

	vec_for_each(thread, &list) {
		struct row row = { *thread,
				   table->of_whole_run ? &(*thread)->whole : &(*thread)->interval,
				   rows->nr };

		if (!err && state_totals_life_ns(row.totals))
			err = vec_push(rows, row);
	}
	vec_fini(&list);
	vec_sort(rows, compare_rows);
	return err;
}

/* A bit for each state that gets a column. */
static unsigned int choose_columns(const struct state_table *table, const struct state_totals *sum)
{
	enum state last_usual = table->splits_waits ? STATE_BLOCKED : STATE_RUNNABLE;
	unsigned int columns = 0;

	for (enum state i = 0; i < NR_STATES; i++)
		columns |= (unsigned int)(i <= last_usual || sum->ns[i]) << i;
	return columns;
}

static void put_duration(struct buf *cells, u64 ns)
{
	buf_putc(cells, '\t');
	if (ns)
		duration_put(cells, ns);
	else
		buf_putc(cells, '0');
}

static void put_states(struct buf *cells, unsigned int columns, const u64 ns[NR_STATES])
{
	for (int i = 0; i < NR_STATES; i++) {
		if (columns >> i & 1)
			put_duration(cells, ns[i]);
	}
}

static void put_totals(struct buf *cells, unsigned int columns, const struct state_totals *totals)
{
	put_states(cells, columns, totals->ns);
	put_duration(cells, state_totals_life_ns(totals));
	buf_printf(cells, "\t%" PRIu64 "\n", totals->runs);
}

static void put_sum(struct buf *cells, unsigned int columns, const struct state_totals *sum,
		    u64 count, const char *noun)
{
	buf_printf(cells, "(%" PRIu64 " %s%s)\t", count, noun, plural(count));
	put_totals(cells, columns, sum);
}

static void put_row(struct buf *cells, unsigned int columns, const struct row *row)
{
	const char *comm = row->thread->comm[0] ? row->thread->comm : "<...>";

	escape_text(cells, comm, strlen(comm));
	buf_printf(cells, "\t%d", row->thread->tid);
	put_totals(cells, columns, row->totals);
}

static void put_heading(struct buf *cells, unsigned int columns)
{
	size_t start = cells->size;

	buf_puts(cells, "thread\ttid");
	for (int i = 0; i < NR_STATES; i++) {
		if (columns >> i & 1)
			buf_printf(cells, "\t%s", state_names[i]);
	}
	buf_puts(cells, "\ttotal\truns\n");
	for (size_t i = start; i < cells->size; i++)
		cells->data[i] = (char)toupper(cells->data[i]);
}

int state_table_put(struct buf *out, const struct state_table *table, const struct threads *threads)
{
	struct state_totals others =
		table->of_whole_run ? threads->forgotten.whole : threads->forgotten.interval;
	u64 count = table->of_whole_run ? threads->forgotten.nr : threads->forgotten.nr_in_interval;
	struct state_totals sum = others;
	auto_buf struct buf cells = {};
	unsigned int columns;
	row_vec rows = {};
	int err = collect_rows(&rows, table, threads);

	vec_for_each(row, &rows) {
		state_totals_add(&sum, row->totals);
		if ((size_t)(row - rows.items) >= table->max_rows)
			state_totals_add(&others, row->totals);
	}
	count += rows.nr;
	rows.nr = MIN(rows.nr, table->max_rows);
	columns = choose_columns(table, &sum);

	put_heading(&cells, columns);
	vec_for_each(row, &rows)
		put_row(&cells, columns, row);
	if (count > rows.nr)
		put_sum(&cells, columns, &others, count - rows.nr, "other");
	if (count > 1)
		put_sum(&cells, columns, &sum, count, "thread");
	buf_puts(&cells, "(longest)\t");
	put_states(&cells, columns, table->longest_ns);
	buf_putc(&cells, '\n');
	if (count)
		cells_align(out, &cells, 1);
	else
		buf_puts(out, "  no threads\n");
	vec_fini(&rows);
	return err;
}
