// SPDX-License-Identifier: GPL-2.0-only
/* mem-window: what each process or thread does to memory, window by window. */
#include "core/lib/proc/procfs.h"
#include "profilers/mem-window/table.h"

static int check_options(struct mp_node *node, struct window_options *options)
{
	if (!mp_interval_ns(node))
		mp_set_interval_ns(node, options->window_ns);
	if (mp_option_given(node, "window") && options->window_ns != mp_interval_ns(node))
		return mp_usage_error(
			"-i and --window both set the length of a window; give one of them");
	if ((options->emit_events || options->lbr) && !options->folder)
		return mp_usage_error("%s writes events.jsonl, so it needs a folder; add -o DIR",
				      options->lbr ? "--lbr" : "--emit-events");
	if (options->folder && strcmp(options->folder, "-") == 0)
		return mp_usage_error(
			"mem-window's -o names a folder; to write the rows to standard output, use --format json");
	if (mp_refuse(
		    node, "overwrite",
		    "that option drops old events, but mem-window must count all events; leave it out"))
		return -EINVAL;
	/* The files must keep pace even while the terminal is stopped. */
	if (options->folder)
		mp_buffer_output(node);
	options->emit_events |= options->lbr;
	return 0;
}

static int open_exporter(struct mp_node *node, struct mem_window *state)
{
	const struct exporter_options *options = &state->options.prometheus;

	if (!options->address && mp_option_given(node, "prometheus-names prometheus-expiry"))
		return mp_usage_error("--prometheus-%s needs --prometheus [ADDR:]PORT too",
				      mp_option_given(node, "prometheus-names") ? "names" :
										  "expiry");
	if (!options->address)
		return 0;
	if (state->windows.per_thread)
		return mp_usage_error(
			"--prometheus sums whole processes by name; leave out --per-tid and -t");
	/* Otherwise a name's resident memory would vanish whenever its processes are idle. */
	state->resident.lists_idle = true;
	return exporter_open(&state->exporter, options, mp_target(node));
}

static int window_setup(struct mp_node *node)
{
	struct mem_window *state = mp_state(node);
	const struct window_options *options = &state->options;
	const struct mp_target *target = mp_target(node);
	int err = check_options(node, &state->options);

	state->windows.per_thread = options->per_tid || mp_target_is_threads(target);
	err = err ?: open_exporter(node, state);
	if (!err && options->wss)
		err = resident_enable_working_set(&state->resident);
	if (!err && options->folder)
		err = files_open(&state->files, options->folder, options->emit_events) ?:
			      files_declare(state->files, node);
	if (err)
		return err;
	state->scan = (struct task_scan){ target, &state->windows };
	state->samples = (struct window_samples){ node, &state->windows,
						  options->emit_events ? state->files : NULL };
	state->counters = (struct task_counters){ &state->hardware, &state->windows };
	state->totals.keep = options->top;
	return methods_choose(node, state);
}

static int window_start(struct mp_node *node, u64 time_ns)
{
	struct mem_window *state = mp_state(node);
	const struct mp_target *target = mp_target(node);
	int err = state->kernel ? kernel_start(state->kernel) : task_scan_start(&state->scan);

	if (!err && state->counts_on_tasks)
		err = task_counters_start(&state->counters, target);
	err = err ?: resident_start(&state->resident, target);
	if (!err && state->exporter)
		err = exporter_start(state->exporter, state->backend);
	return err || !state->files ? err : files_begin(state->files, node, time_ns);
}

/* Without BPF, these records are all that is known of a task that lives less than a window. */
static int follow_task(struct mp_node *node, const struct mp_record *record)
{
	struct mem_window *state = mp_state(node);
	struct mp_thread_id id = { record->pid, record->tid };
	struct window_entry *entry;

	if (record->tid <= 0 || record->event == &mp_mmap_event)
		return 0;
	entry = windows_entry(&state->windows, id.pid, id.tid, record->time_ns);
	if (!entry)
		return -ENOMEM;
	if (record->comm && (state->windows.per_thread || id.tid == id.pid))
		copy_string(entry->comm, record->comm);

	if (record->event == &mp_fork_event) {
		int err = task_scan_add(&state->scan, id);

		return err || !state->counts_on_tasks ? err :
							task_counters_add(&state->counters, id);
	}
	if (record->event != &mp_exit_event ||
	    !(state->windows.per_thread || mp_process_has_exited(node, id.pid)))
		return 0;
	/* The exec of a set-id program is reported as an exit too. */
	if (proc_is_foreign(id.pid) && mp_program_pid(state->scan.target->program))
		return 0;
	task_scan_note_exit(&state->scan, id);
	entry->exited = true;
	entry->listed |= !mp_target_is_everything(state->scan.target);
	return task_counters_exit(&state->counters, id, record->time_ns);
}

static int window_record(struct mp_node *node, const struct mp_record *record)
{
	struct mem_window *state = mp_state(node);
	int err = 0;

	if (!mp_is_task_event(record->event))
		return samples_take(&state->samples, record);
	if (state->options.emit_events)
		err = files_put_task_event(state->files, record);
	return err || state->kernel ? err : follow_task(node, record);
}

static int window_measure(struct mp_node *node, u64 time_ns)
{
	struct mem_window *state = mp_state(node);
	int err = state->kernel ? kernel_collect(state->kernel) : task_scan_collect(&state->scan);

	err = err ?: task_counters_collect(&state->counters);
	err = err ?: resident_collect(&state->resident, &state->windows.open);
	windows_turn(&state->windows, time_ns);
	return err;
}

/* Returns an enum mp_row_result, or an error. */
static int emit_row(struct mp_node *node, struct window_table *table,
		    const struct window_entry *entry, u64 start_ns, u64 end_ns)
{
	struct mem_window *state = mp_state(node);
	struct window_row row = { .window_id = state->window_id,
				  .start_ns = start_ns,
				  .end_ns = end_ns };
	struct mp_record record = {
		.event = &window_event,
		.time_ns = end_ns,
		.cpu = -1,
		.pid = entry->pid,
		.tid = entry->tid < 0 ? entry->pid : entry->tid,
		.comm = entry->comm[0] ? entry->comm : NULL,
		.data = &row,
		.size = sizeof(row),
	};
	int result, err;

	row_from_entry(&row, entry, &table->measured);
	result = table_emit_row(table, &record);
	if (result < 0)
		return result;
	err = result == MP_ROW_FILTERED ? totals_skip(&state->totals, entry) :
					  totals_add(&state->totals, entry);
	if (!err && result == MP_ROW_TAKEN && state->files)
		err = files_put_row(state->files, &record, entry->tid >= 0);
	return err ?: result;
}

/* /proc has no peak for a process that has exited, but the kernel gives it to the parent. */
static void take_final_peak(struct window_entry *entry, const struct mp_program *program)
{
	struct mp_program_outcome outcome;

	if (!entry->exited || entry->pid != mp_program_pid(program) ||
	    !mp_program_read_outcome(program, &outcome) || outcome.peak_bytes == MP_MISSING ||
	    outcome.has_waited_for_children)
		return;
	if (figures_compare(outcome.peak_bytes, entry->memory.rss_peak_bytes) > 0)
		entry->memory.rss_peak_bytes = outcome.peak_bytes;
	entry->memory.peak_is_final = entry->listed = true;
}

/* Lists the closing window's rows, the busiest first. */
static int list_rows(struct mem_window *state, entry_vec *entries)
{
	struct window_entry *entry;
	int err = 0;

	map_for_each(entry, &state->windows.closing) {
		take_final_peak(entry, state->scan.target->program);
		hardware_observe(&state->hardware, &entry->tally);
		/* An idle task has no row, but its exit still ends its total. */
		if (entry_has_row(entry))
			err = err ?: vec_push(entries, entry);
		else
			err = err ?: totals_add(&state->totals, entry);
	}
	vec_sort(entries, entries_compare);
	return err;
}

static int window_interval(struct mp_node *node, u64 start_ns, u64 end_ns)
{
	guarded(entries_fini) entry_vec entries = {};
	struct mem_window *state = mp_state(node);
	int err = list_rows(state, &entries);
	guarded(window_table_fini) struct window_table table;
	size_t nr_kept = 0;

	window_table_init(&table, node);
	for (size_t i = 0; !err && i < entries.nr; i++) {
		int result = emit_row(node, &table, entries.items[i], start_ns, end_ns);

		if (result > MP_ROW_FILTERED)
			entries.items[nr_kept++] = entries.items[i];
		err = MIN(result, 0);
	}
	entries.nr = nr_kept;
	if (!err && state->exporter)
		err = exporter_add_window(state->exporter, &entries, &table.measured, start_ns,
					  end_ns, mp_lost(node));
	err = err ?: table_print_window(&table, start_ns, end_ns);
	windows_retire(&state->windows);
	state->window_id++;
	return err || !state->files ? err : files_flush(state->files);
}

static int window_finish(struct mp_node *node)
{
	struct mem_window *state = mp_state(node);
	int err = mp_prints_text(node) ? table_print_totals(node) : 0;

	hardware_explain_results(&state->hardware);
	samples_explain_results(&state->samples, &state->totals.sum.tally,
				state->options.sample_period);
	return err || !state->files ? err : files_end(state->files, node);
}

static void window_destroy(struct mp_node *node)
{
	struct mem_window *state = mp_state(node);

	exporter_free(state->exporter);
	kernel_free(state->kernel);
	cpu_counters_fini(&state->cpu_counters);
	task_scan_fini(&state->scan);
	task_counters_fini(&state->counters);
	hardware_fini(&state->hardware);
	resident_fini(&state->resident);
	windows_fini(&state->windows);
	totals_fini(&state->totals);
	files_free(state->files);
}

/* The same limit as that of -i. */
#define MAX_TIME_NS ((UINT64_C(24) * 3600 * 1000) * NS_PER_MS)

#define AT(member) offsetof(struct mem_window, options.member)

static const struct mp_option window_options[] = {
	{ "output", 'o', MP_OPTION_STRING, AT(folder), "DIR",
	  "Also append the rows to JSON Lines files in this folder, for 'memprof analyze' and 'memprof view'",
	  .completion = MP_COMPLETE_FOLDER },
	{ "window", 0, MP_OPTION_SECONDS, AT(window_ns), "SECONDS",
	  "Set the length of a window. -i does the same in milliseconds", NS_PER_MS, MAX_TIME_NS,
	  .default_value = "1" },
	{ "per-tid", 0, MP_OPTION_FLAG, AT(per_tid), NULL,
	  "Print a row for each thread instead of each process. -t implies this option" },
	{ "wss", 0, MP_OPTION_FLAG, AT(wss), NULL,
	  "Also measure the working set: the resident memory that is used in each window. This clears the pages' referenced bits" },
	{ "top", 0, MP_OPTION_UINT, AT(top), "ROWS",
	  "Show this many rows in each table. Files, JSON and CSV always have all rows", 1,
	  INT32_MAX, .default_value = "20" },
	{ "prometheus", 0, MP_OPTION_STRING, AT(prometheus.address), "[ADDR:]PORT",
	  "Serve /metrics to Prometheus, summed by process name. Without ADDR, listen on loopback" },
	{ "prometheus-names", 0, MP_OPTION_UINT, AT(prometheus.max_names), "COUNT",
	  "Export at most this many process names, and this many cgroups. All further names are summed into one",
	  1, 10000, .default_value = "500" },
	{ "prometheus-expiry", 0, MP_OPTION_SECONDS, AT(prometheus.expiry_ns), "SECONDS",
	  "Keep exporting a process name for this long after its last process has exited",
	  NS_PER_MS, MAX_TIME_NS, .default_value = "600" },
	{ "emit-events", 0, MP_OPTION_FLAG, AT(emit_events), NULL,
	  "With -o, also save each page fault and memory call, samples of cache and TLB misses, and the mappings with their build ids" },
	{ "lbr", 0, MP_OPTION_FLAG, AT(lbr), NULL,
	  "With -o, also save samples of the branch stack. This implies --emit-events" },
	{ "sample-rate", 0, MP_OPTION_UINT, AT(sample_period), "PERIOD",
	  "With --emit-events, take one sample for every PERIOD cache misses, TLB misses or branches",
	  1, INT64_MAX, .default_value = "10007" },
	{ "no-llc", 0, MP_OPTION_FLAG, AT(no_llc), NULL, "Do not count last-level cache events" },
	{ "no-dtlb", 0, MP_OPTION_FLAG, AT(no_dtlb), NULL, "Do not count data TLB events" },
	{ "no-itlb", 0, MP_OPTION_FLAG, AT(no_itlb), NULL, "Do not count instruction TLB events" },
	{ "no-fault", 0, MP_OPTION_FLAG, AT(no_fault), NULL, "Do not count page faults" },
	{ "no-fault-classification", 0, MP_OPTION_FLAG, AT(no_classification), NULL,
	  "Count page faults only as minor or major, and not by mapping or access" },
	{ "no-mm-syscalls", 0, MP_OPTION_FLAG, AT(no_calls), NULL,
	  "Do not count the memory system calls: mmap, munmap, mprotect, mremap, madvise and brk" },
	{ "call-method", 0, MP_OPTION_CHOICE, AT(call_method), "METHOD",
	  "Count memory calls with fexit, kprobes or tracepoints; auto takes the first method that works. Tracepoints slow every system call of the machine",
	  .choices = "auto fexit kprobes tracepoints", .default_value = "auto" },
	{},
};

static const struct mp_help mem_window_help = {
	.topic = MP_TOPIC_USAGE,
	.examples = "  memprof mem-window -p PID -i 1000\n"
		    "  memprof mem-window -o run1 -- PROGRAM\n"
		    "  memprof mem-window --comm redis-server --per-tid --wss\n"
		    "  memprof mem-window --prometheus 9477\n",
	.replaces = "llcstat tlbstat",
};

static const struct mp_profiler window_profiler = {
	.version = MP_INTERFACE_VERSION,
	.flags = MP_OWN_TEXT | MP_LIVE_ONLY,
	.name = "mem-window",
	.summary = "Faults, memory calls, RSS and cache misses of each process, window by window",
	.usage = "[options] [-- PROGRAM ARGS]",
	.help = "mem-window divides time into windows of equal length. It prints a table for each window,\n"
		"with a row for each process, and then the totals of the run. Unlike in other commands, -o\n"
		"names a folder, and the tables are still printed.\n",
	.options = window_options,
	.refuses = "overwrite record " MP_STACK_OPTIONS,
	.state_size = sizeof(struct mem_window),
	.emits = &window_event,
	.setup = window_setup,
	.start = window_start,
	.record = window_record,
	.measure = window_measure,
	.interval = window_interval,
	.finish = window_finish,
	.destroy = window_destroy,
	.more_help = &mem_window_help,
};
MP_REGISTER(window_profiler);
