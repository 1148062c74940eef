// SPDX-License-Identifier: GPL-2.0-only
#include "profilers/task-state/table.h"

struct ranked_thread {
	const struct thread *thread;
	const struct state_totals *totals;
	size_t position;
};

typedef VEC(struct ranked_thread) row_vec;

/* The time for which the thread had work to do. */
static u64 busy_ns(const struct ranked_thread *row)
{
	const u64 *ns = row->totals->ns;

	return ns[STATE_RUNNING] + ns[STATE_RUNNABLE] + ns[STATE_BLOCKED];
}

static int compare_rows(const void *left, const void *right)
{
	const struct ranked_thread *a = left, *b = right;

	return COMPARE(busy_ns(b), busy_ns(a)) ?: COMPARE(a->position, b->position);
}

static int collect_rows(row_vec *rows, const struct state_table *table,
			const struct threads *threads)
{
	thread_list list = {};
	int err = threads_list(threads, true, &list);

	vec_for_each(thread, &list) {
		struct ranked_thread row = { *thread,
					     table->of_whole_run ? &(*thread)->whole :
								   &(*thread)->interval,
					     rows->nr };

		if (!err && state_totals_life_ns(row.totals))
			err = vec_push(rows, row);
	}
	vec_fini(&list);
	vec_sort(rows, compare_rows);
	return err;
}

struct state_row {
	const char *thread;
	u64 tid, ns[NR_STATES], total_ns, runs;
};

#define STATE_FIELD(name, state, help)                                                       \
	{                                                                                    \
		name, help, offsetof(struct state_row, ns[state]), sizeof(u64), MP_UNSIGNED, \
			.flags = MP_FIELD_NANOSECONDS | MP_FIELD_OPTIONAL                    \
	}

static const struct mp_field row_fields[] = {
	STATE_FIELD("running_ns", STATE_RUNNING, "How long the thread had a CPU"),
	STATE_FIELD("runnable_ns", STATE_RUNNABLE, "How long the thread waited for a CPU"),
	STATE_FIELD("sleeping_ns", STATE_SLEEPING, "How long the thread slept"),
	STATE_FIELD("blocked_ns", STATE_BLOCKED, "How long the thread was blocked"),
	STATE_FIELD("stopped_ns", STATE_STOPPED, "How long the thread was stopped"),
	STATE_FIELD(
		"off_cpu_ns", STATE_OFF_CPU,
		"How long the thread was sleeping, blocked or stopped, if these states cannot be told apart"),
	STATE_FIELD("unknown_ns", STATE_UNKNOWN, "How long the thread's state was not known"),
	MP_FIELD(struct state_row, total_ns, MP_UNSIGNED, MP_FIELD_NANOSECONDS,
		 "The sum of the times in all states"),
	MP_FIELD(struct state_row, runs, MP_UNSIGNED, 0, "How often the thread got a CPU"),
};

const struct mp_event state_row_event = { "task-state-thread", row_fields, ARRAY_SIZE(row_fields) };

static struct mp_record describe(const struct state_table *table,
				 const struct ranked_thread *ranked, struct state_row *row)
{
	const struct thread *thread = ranked->thread;
	const char *comm = thread->comm[0] ? thread->comm : NULL;

	*row = (struct state_row){ comm ?: "<...>", thread->tid,
				   .total_ns = state_totals_life_ns(ranked->totals),
				   .runs = ranked->totals->runs };
	memcpy(row->ns, ranked->totals->ns, sizeof(row->ns));
	for (enum state i = STATE_SLEEPING; !table->splits_waits && i <= STATE_STOPPED; i++)
		row->ns[i] = row->ns[i] ?: MP_MISSING;
	return (struct mp_record){ &state_row_event, table->end_ns, -1,	 thread->pid,
				   thread->tid,	     sizeof(*row),  row, comm };
}

/* With --summary, --filter chooses among the threads. */
static void apply_filter(struct mp_node *node, const struct state_table *table, row_vec *rows)
{
	size_t nr_kept = 0;

	vec_for_each(ranked, rows) {
		struct state_row row;
		struct mp_record record = describe(table, ranked, &row);

		if (mp_filter_keeps(node, &record))
			rows->items[nr_kept++] = *ranked;
	}
	rows->nr = nr_kept;
}

static int add_thread(struct mp_report *report, const struct state_table *table,
		      const struct ranked_thread *ranked)
{
	struct state_row row;
	struct mp_record record = describe(table, ranked, &row);
	int result = table->emits_rows ? mp_report_row(report, &record, NULL) : 0;

	if (!table->emits_rows)
		mp_report_summary(report, &record, NULL);
	return MIN(result, 0);
}

/* The threads that exited long ago share a record, which has no thread id. */
static int emit_forgotten(struct mp_node *node, const struct state_table *table,
			  const struct state_totals *totals)
{
	static const struct thread nobody = { .pid = -1, .tid = -1 };
	struct state_row row;
	struct mp_record record = describe(table, &(struct ranked_thread){ &nobody, totals }, &row);
	int taken = mp_emit(node, &record);

	return MIN(taken, 0);
}

/* Returns the number of columns. */
static size_t describe_columns(struct mp_column *columns, const struct state_table *table,
			       const struct state_totals *sum)
{
	static const char *const titles[NR_STATES] = { "RUNNING", "RUNNABLE", "SLEEPING", "BLOCKED",
						       "STOPPED", "OFF-CPU",  "UNKNOWN" };
	enum state last_usual = table->splits_waits ? STATE_BLOCKED : STATE_RUNNABLE;
	size_t nr = 0;

	columns[nr++] = (struct mp_column)MP_COLUMN(struct state_row, thread, .title = "THREAD");
	columns[nr++] =
		(struct mp_column)MP_COLUMN(struct state_row, tid, .title = "TID", .missing = "");
	for (enum state i = 0; i < NR_STATES; i++) {
		if (i > last_usual && !sum->ns[i])
			continue;
		columns[nr] = (struct mp_column)MP_COLUMN(
			struct state_row, ns[0], .title = titles[i], .unit = MP_UNIT_NANOSECONDS);
		columns[nr++].field.offset += i * sizeof(u64);
	}
	columns[nr++] = (struct mp_column)MP_COLUMN(struct state_row, total_ns, .title = "TOTAL",
						    .unit = MP_UNIT_NANOSECONDS, .missing = "",
						    .drop_order = 1);
	columns[nr++] = (struct mp_column)MP_COLUMN(struct state_row, runs, .title = "RUNS",
						    .missing = "", .drop_order = 2);
	return nr;
}

static void add_row(struct mp_report *report, struct state_row row, const u64 ns[NR_STATES])
{
	memcpy(row.ns, ns, sizeof(row.ns));
	mp_report_summary(report, &(struct mp_record){ .data = &row, .size = sizeof(row) }, NULL);
}

static void add_sum(struct mp_report *report, const struct state_totals *sum, u64 count,
		    const char *noun)
{
	char label[48];

	snprintf(label, sizeof(label), "(%" PRIu64 " %s%s)", count, noun, plural(count));
	add_row(report,
		(struct state_row){ .thread = label,
				    .tid = MP_MISSING,
				    .total_ns = state_totals_life_ns(sum),
				    .runs = sum->runs },
		sum->ns);
}

int state_table_print(struct mp_node *node, struct mp_report *report,
		      const struct state_table *table, const struct threads *threads)
{
	struct state_totals others =
		table->of_whole_run ? threads->forgotten.whole : threads->forgotten.interval;
	u64 count = table->of_whole_run ? threads->forgotten.nr : threads->forgotten.nr_in_interval;
	struct state_totals sum = others;
	struct mp_column columns[NR_STATES + 4];
	row_vec rows = {};
	int err = collect_rows(&rows, table, threads);

	apply_filter(node, table, &rows);
	if (!err && count && table->emits_rows && !mp_prints_text(node))
		err = emit_forgotten(node, table, &others);
	vec_for_each(row, &rows) {
		state_totals_add(&sum, row->totals);
		if ((size_t)(row - rows.items) >= table->max_rows)
			state_totals_add(&others, row->totals);
	}
	count += rows.nr;
	rows.nr = MIN(rows.nr, table->max_rows);
	mp_report_table(report, &(struct mp_table){ columns, describe_columns(columns, table, &sum),
						    .indent = 2 });
	vec_for_each(row, &rows)
		err = err ?: add_thread(report, table, row);
	if (count > rows.nr)
		add_sum(report, &others, count - rows.nr, "other");
	if (count > 1)
		add_sum(report, &sum, count, "thread");
	if (count)
		add_row(report,
			(struct state_row){ .thread = "(longest)",
					    .tid = MP_MISSING,
					    .total_ns = MP_MISSING,
					    .runs = MP_MISSING },
			table->longest_ns);
	else
		mp_report_line(report, "  no threads");
	if (!table->of_whole_run)
		mp_report_gap(report);
	vec_fini(&rows);
	return mp_report_print(report) ?: err;
}
