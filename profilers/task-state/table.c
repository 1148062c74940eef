// SPDX-License-Identifier: GPL-2.0-only
#include "core/base/escape.h"
#include "profilers/task-state/table.h"

static const char *const headings[NR_STATES] = { "RUNNING", "RUNNABLE", "SLEEPING", "BLOCKED",
						 "STOPPED", "OFF-CPU",	"UNKNOWN" };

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

static void put_ms(struct buf *out, u64 ns)
{
	buf_printf(out, " %11.3f", (double)ns / NS_PER_MS);
}

static void put_states(struct buf *out, unsigned int columns, const u64 ns[NR_STATES])
{
	for (int i = 0; i < NR_STATES; i++) {
		if (columns >> i & 1)
			put_ms(out, ns[i]);
	}
}

static void put_totals(struct buf *out, unsigned int columns, const struct state_totals *totals)
{
	put_states(out, columns, totals->ns);
	put_ms(out, state_totals_life_ns(totals));
	buf_printf(out, " %8" PRIu64 "\n", totals->runs);
}

static void put_sum(struct buf *out, unsigned int columns, const struct state_totals *sum,
		    u64 count, const char *noun)
{
	size_t start = out->size;

	buf_printf(out, "%" PRIu64 " %s%s", count, noun, plural(count));
	buf_pad(out, start, -24);
	put_totals(out, columns, sum);
}

static void put_heading(struct buf *out, unsigned int columns)
{
	buf_printf(out, "%-16s %7s", "THREAD", "TID");
	for (int i = 0; i < NR_STATES; i++) {
		if (columns >> i & 1)
			buf_printf(out, " %11s", headings[i]);
	}
	buf_printf(out, " %11s %8s\n", "TOTAL", "RUNS");
}

int state_table_put(struct buf *out, const struct state_table *table, const struct threads *threads)
{
	struct state_totals others =
		table->of_whole_run ? threads->forgotten.whole : threads->forgotten.interval;
	u64 count = table->of_whole_run ? threads->forgotten.nr : threads->forgotten.nr_in_interval;
	struct state_totals sum = others;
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

	put_heading(out, columns);
	vec_for_each(row, &rows) {
		escape_column(out, row->thread->comm[0] ? row->thread->comm : "<...>", -16);
		buf_printf(out, " %7d", row->thread->tid);
		put_totals(out, columns, row->totals);
	}
	if (count > rows.nr)
		put_sum(out, columns, &others, count - rows.nr, "other");
	if (count > 1)
		put_sum(out, columns, &sum, count, "thread");
	if (count) {
		buf_printf(out, "%-24s", "longest stretch");
		put_states(out, columns, table->longest_ns);
		buf_putc(out, '\n');
	}
	vec_fini(&rows);
	return err;
}
