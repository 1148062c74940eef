// SPDX-License-Identifier: GPL-2.0-only
#include <math.h>

#include "core/lib/base/wall_clock.h"
#include "profilers/mem-window/table.h"

/* A row, and the cells that only the text has. */
struct table_row {
	struct window_row row;
	s32 pid, tid;
	const char *comm, *exit_mark;
	double break_change, ipc, least_coverage;
	bool is_estimate[NR_METRICS], is_ipc_estimate;
};

#define CELL(...) MP_COLUMN(struct table_row, __VA_ARGS__)

/* A column is shown if its metric is measured. Without a field of its own, it shows that metric. */
static const struct metric_column {
	const char *group, *title;
	enum metric metric;
	u8 drop_order;
	struct mp_column format;
} metric_columns[] = {
	{ "faults", "minor", METRIC_MINOR_FAULTS },
	{ "faults", "major", METRIC_MAJOR_FAULTS },
	{ "faults", "anon", METRIC_ANON_FAULTS, 4 },
	{ "faults", "file", METRIC_FILE_FAULTS, 2 },
	{ "faults", "write", METRIC_WRITE_FAULTS, 5 },
	{ "mmap", "calls", METRIC_MMAP_CALLS, 2 },
	{ "mmap", "bytes", METRIC_MMAP_BYTES },
	{ "munmap", "bytes", METRIC_MUNMAP_BYTES, 1 },
	{ "brk", "change", METRIC_BRK_GROWTH_BYTES, 1,
	  CELL(break_change, .unit = MP_UNIT_BYTES, .flags = MP_COLUMN_PLUS) },
	{ "resident", "total", METRIC_RSS_BYTES },
	{ "resident", "anon", METRIC_RSS_ANON_BYTES, 1 },
	{ "resident", "file", METRIC_RSS_FILE_BYTES, 3 },
	{ "resident", "shmem", METRIC_RSS_SHMEM_BYTES, 4 },
	{ "resident", "peak", METRIC_RSS_PEAK_BYTES, 3 },
	{ "resident", "used", METRIC_WSS_BYTES },
	{ NULL, "swap", METRIC_SWAP_BYTES, 4 },
	{ "misses", "LLC", METRIC_LLC_MISSES },
	{ "misses", "LLC-ld", METRIC_LLC_LOAD_MISSES },
	{ "misses", "dTLB", METRIC_DTLB_MISSES, 1 },
	{ "misses", "iTLB", METRIC_ITLB_LOAD_MISSES, 5 },
	{ "CPU", "cycles", METRIC_CYCLES, 1 },
	{ "CPU", "IPC", METRIC_INSTRUCTIONS, 2,
	  CELL(ipc, .unit = MP_UNIT_DECIMAL, .decimals = 2,
	       .estimated = MP_ESTIMATED_BY(struct table_row, is_ipc_estimate)) },
	{ "CPU", "cover", METRIC_CYCLES, 3, CELL(least_coverage, .unit = MP_UNIT_PERCENT) },
};

static struct mp_column describe(const struct metric_column *source)
{
	struct mp_column column = source->format;

	if (!column.field.name) {
		column.field = metric_fields[source->metric];
		column.unit = metric_is_bytes(source->metric) ? MP_UNIT_BYTES : MP_UNIT_SHORT_COUNT;
		column.estimated = MP_ESTIMATED_BY(struct table_row, is_estimate) + source->metric;
	}
	column.group = source->group;
	column.title = source->title;
	column.drop_order = source->drop_order;
	/* Fixed widths line up the tables of all windows. Minor faults never need room for "~". */
	column.min_width = source->metric == METRIC_MINOR_FAULTS ? 5 : 6;
	return column;
}

static void begin_table(struct window_table *table)
{
	const struct mem_window *state = mp_state(table->node);
	struct window_entry idle = { .tally.has_hardware = true,
				     .memory.wss_bytes = state->options.wss ? 0 : MP_MISSING };
	struct mp_column *next = table->columns;
	struct window_row measured;

	*next++ = (struct mp_column)CELL(pid, .title = "PID", .min_width = 7);
	if (state->windows.per_thread)
		*next++ = (struct mp_column)CELL(tid, .title = "TID", .min_width = 7);
	*next++ = (struct mp_column)CELL(comm, .title = "COMMAND", .missing = "<...>",
					 .min_width = MP_COMM_SIZE - 1);
	*next++ = (struct mp_column)CELL(exit_mark, .min_width = 1);
	row_from_entry(&measured, &idle, &table->measured);
	array_for_each(source, metric_columns) {
		/* A hypervisor may hide the event for stores. */
		bool is_spare = source->metric == METRIC_LLC_LOAD_MISSES &&
				row_value(&measured, METRIC_LLC_MISSES) != MP_MISSING;

		if (row_value(&measured, source->metric) != MP_MISSING && !is_spare)
			*next++ = describe(source);
	}
	table->nr_columns = next - table->columns;
	mp_report_table(table->report,
			&(struct mp_table){ table->columns, table->nr_columns, .gap = 1 });
}

void window_table_init(struct window_table *table, struct mp_node *node)
{
	const struct mem_window *state = mp_state(node);

	*table = (struct window_table){ node, trusted_metrics(state), mp_report_new(node),
					mp_report_new(node) };
	/* A table for each window would fill the journal of a service. */
	if (mp_prints_text(node) && (!state->exporter || isatty(STDOUT_FILENO)))
		begin_table(table);
}

void window_table_fini(struct window_table *table)
{
	mp_report_free(table->report);
	mp_report_free(table->unshown);
}

static double real_value(const struct window_row *row, enum metric metric)
{
	return row_value(row, metric) == MP_MISSING ? NAN : (double)row_value(row, metric);
}

/* Fills in the cells that are computed from the row. */
static void complete_cells(struct table_row *cells)
{
	const struct window_row *row = &cells->row;
	double cycles = real_value(row, METRIC_CYCLES), least = NAN;

	for (int metric = 0; metric < NR_METRICS; metric++)
		cells->is_estimate[metric] = row_is_estimate(row, metric);
	array_for_each(coverage, row->coverage)
		least = fmin(least, *coverage);
	cells->exit_mark = row->exited ? "*" : "";
	cells->break_change =
		real_value(row, METRIC_BRK_GROWTH_BYTES) - real_value(row, METRIC_BRK_SHRINK_BYTES);
	cells->ipc = cycles > 0 ? real_value(row, METRIC_INSTRUCTIONS) / cycles : NAN;
	cells->is_ipc_estimate =
		cells->is_estimate[METRIC_CYCLES] || cells->is_estimate[METRIC_INSTRUCTIONS];
	/* Rounded down, so that 100% means exact. */
	cells->least_coverage = floor(least * 100) / 100;
}

static void note_marks(struct mem_window *state, const struct table_row *cells)
{
	state->has_exits |= cells->row.exited;
	array_for_each(is_estimate, cells->is_estimate)
		state->has_estimates |= *is_estimate;
}

static int show_row(struct window_table *table, struct mp_record record)
{
	struct table_row cells = { *(const struct window_row *)record.data, record.pid, record.tid,
				   record.comm };
	int result;

	complete_cells(&cells);
	record.data = &cells;
	record.size = sizeof(cells);
	result = mp_report_row(table->report, &record, NULL);
	if (result == MP_ROW_TAKEN)
		note_marks(mp_state(table->node), &cells);
	return result;
}

int table_emit_row(struct window_table *table, const struct mp_record *record)
{
	struct mem_window *state = mp_state(table->node);
	int result = table->nr_columns && table->nr_taken < state->options.top ?
			     show_row(table, *record) :
			     mp_report_row(table->unshown, record, NULL);

	table->nr_taken += result == MP_ROW_TAKEN;
	state->has_rows_past_limit |= result == MP_ROW_PAST_LIMIT;
	return result;
}

static void end_table(struct window_table *table, size_t nr_rows)
{
	const struct mem_window *state = mp_state(table->node);

	if (nr_rows > state->options.top)
		mp_report_line(table->report, "        and %" PRIu64 " more (--top shows more)",
			       nr_rows - state->options.top);
	mp_report_table(table->report, &(struct mp_table){});
	mp_report_gap(table->report);
}

int table_print_window(struct window_table *table, u64 start_ns, u64 end_ns)
{
	const struct mem_window *state = mp_state(table->node);
	/* Such as the moment between the target's exit and the end of the run. */
	bool is_short = state->window_id && end_ns - start_ns < mp_interval_ns(table->node) / 2;
	const char *why_empty = mp_option_given(table->node, "filter") ?
					": no row passes --filter" :
					": no process had any activity";
	auto_buf struct buf time = {};

	if (!table->nr_columns || (!table->nr_taken && (is_short || state->has_rows_past_limit)))
		return 0;
	wall_time_put(&time, wall_time_ns(end_ns), "%T");
	mp_report_title(table->report, "%s  window %" PRIu64 ", %.3f s%s", buf_string(&time),
			state->window_id, (double)(end_ns - start_ns) / 1e9,
			table->nr_taken ? "" : why_empty);
	end_table(table, table->nr_taken);
	return mp_report_print(table->report);
}

static int add_task_totals(struct window_table *table, struct mem_window *state)
{
	guarded(entries_fini) entry_vec entries = {};
	int err = totals_list(&state->totals, &entries);

	begin_table(table);
	for (size_t i = 0; i < MIN(entries.nr, state->options.top); i++) {
		const struct window_entry *entry = entries.items[i];
		struct table_row cells = { .pid = entry->pid,
					   .tid = entry->tid,
					   .comm = entry->comm[0] ? entry->comm : NULL };

		row_from_entry(&cells.row, entry, &table->measured);
		complete_cells(&cells);
		note_marks(state, &cells);
		mp_report_summary(table->report,
				  &(struct mp_record){ .data = &cells, .size = sizeof(cells) },
				  NULL);
	}
	end_table(table, state->totals.count);
	return err;
}

int table_print_totals(struct mp_node *node)
{
	static const char *const nouns[2][2] = { { "process", "processes" },
						 { "thread", "threads" } };
	struct mem_window *state = mp_state(node);
	guarded(window_table_fini) struct window_table table = { node, trusted_metrics(state),
								 mp_report_new(node) };
	size_t count = state->totals.count;
	int err = 0;

	mp_report_line(table.report, "Total of %zu %s over %.3f s", count,
		       nouns[state->windows.per_thread][count != 1],
		       (double)(mp_interval_start_ns(node) - mp_start_ns(node)) / 1e9);
	/* After one complete window, this table would only repeat that window's. */
	if (count && (state->window_id > 1 || state->has_rows_past_limit))
		err = add_task_totals(&table, state);
	summary_add(table.report, node);
	if (state->has_exits || state->has_estimates)
		mp_report_line(table.report, "(%s%s%s)", state->has_exits ? "* exited" : "",
			       state->has_exits && state->has_estimates ? ", " : "",
			       state->has_estimates ? "~ estimate" : "");
	return err ?: mp_report_print(table.report);
}
