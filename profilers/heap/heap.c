// SPDX-License-Identifier: GPL-2.0-only
/* heap: who allocated what, and why the resident set is as large as it is. */
#include "core/lib/base/error.h"
#include "core/lib/base/words.h"
#include "profilers/heap/compare.h"
#include "profilers/heap/heap.h"
#include "profilers/heap/runtime.h"

/* The rings must be read well within the time that records wait to be put in order. */
#define TICK_NS (10 * NS_PER_MS)
#define FLUSH_NS (200 * NS_PER_MS)
#define MIN_RSS_PERIOD_NS (50 * NS_PER_MS)
/* Measuring RSS blocks the target's mmap(), so it may take only 1/N of the time. */
#define RSS_TIME_SHARE 40
/* The same limit, for reports that need a measurement mainly when they are printed. */
#define RARE_RSS_TIME_SHARE 200
/* The peak RSS of this many processes is read at each tick, in case one is killed. */
#define MAX_POLLED_PROCESSES 8
#define MAX_SPAN_NS (NS_PER_SEC * 1000000000)

static int check_source(const struct heap *heap)
{
	const struct mp_target *target = mp_target(heap->node);

	if (heap->load && (mp_target_is_tasks(target) || heap->allocs.nr || heap->save ||
			   heap->sample_bytes || mp_interval_ns(heap->node)))
		return mp_usage_error(
			"--load reads a recording, so it takes no target; leave out the target, --alloc, --save, --sample and -i");
	if (heap->compare && !heap->load)
		return mp_usage_error(
			"--compare needs two recordings; write the new one with --save, and give --load NEW --compare OLD");
	if (!heap->compare && mp_option_given(heap->node, "fail-above"))
		return mp_usage_error(
			"--fail-above needs a recording to compare with; give --load NEW --compare OLD");
	if (!heap->allocs.nr != !heap->frees.nr)
		return mp_usage_error("--alloc and --free must be used together; give both");
	if (heap->sample_bytes && heap->allocs.nr)
		return mp_usage_error(
			"--sample cannot be used with --alloc, since the kernel reports every event; leave out --sample");
	if (heap->allocs.nr && heap->wants[REPORT_RSS])
		return mp_usage_error(
			"--rss explains the memory of malloc(), so it cannot be used with --alloc");
	if (!heap->allocs.nr && mp_option_given(heap->node, "frees min-age"))
		return mp_refuse(
			heap->node, "frees min-age",
			"it works only with --alloc and --free; give those two options, or use --churn or --growth instead");
	if (heap->allocs.nr || heap->load)
		return 0;
	if (mp_is_replay(heap->node))
		return mp_usage_error(
			"--input reads a perf.data file, and needs --alloc and --free; to read a recording that --save wrote, use --load");
	if (mp_option_given(heap->node, "record") && !mp_is_nested(heap->node))
		return mp_usage_error(
			"--record saves only the kernel's events; to record the heap, use --save");
	return 0;
}

/* Options that would be ignored, or would hide frees and so make blocks seem to leak. */
static int check_common_options(const struct heap *heap)
{
	const struct mp_node *node = heap->node;
	const struct mp_target *target = mp_target(node);
	bool uses_recorder = !heap->load && !heap->allocs.nr, needs_frees = heap->save;
	int err = 0;

	for (int report = 0; report < REPORT_ALLOCATIONS; report++)
		needs_frees |= heap->wants[report];
	if (heap->load)
		err = mp_refuse(
			node,
			"cpus cgroups comm inherit ptrace duration input record user-callchain",
			"--load reads a whole recording");
	if (!err && (heap->load || uses_recorder) && !mp_is_nested(node))
		err = mp_refuse(node, "mmap-pages watermark", "this run has no perf rings");
	if (!err && (heap->load || uses_recorder))
		err = mp_refuse(node, "no-user-callchain kernel-callchain",
				"the stacks of malloc() have only user frames");
	if (!err && (uses_recorder || needs_frees))
		err = mp_refuse(node, "cpus", "heap must see the frees on every CPU; leave out -C");
	if (!err && mp_target_is_threads(target) && !heap->allocs.nr)
		err = mp_usage_error(
			"heap must see the frees of every thread; give -p in place of -t");
	return err;
}

/* Whether the rows of a report have all the fields that --filter names. */
static bool suits_filter(struct mp_node *node, enum heap_report report)
{
	const char *filter = mp_option_text(node, "filter");
	struct mp_expr *expr = NULL;
	bool suits = !filter || !mp_expr_compile(node, filter, &heap_report_events[report],
						 MP_EXPR_FILTER, &expr);

	mp_expr_free(expr);
	error_clear();
	return suits;
}

static void choose_default_reports(struct heap *heap)
{
	static const char *const names[] = { "--summary", "--rss", "--peak" };
	bool *wants = heap->wants, has_graph = mp_has_graph(heap->node);
	auto_buf struct buf left_out = {};

	for (int report = REPORT_SUMMARY; report <= REPORT_PEAK; report++) {
		if (report == REPORT_RSS && (heap->allocs.nr || has_graph))
			continue;
		wants[report] = suits_filter(heap->node, report);
		if (!wants[report])
			words_add(&left_out, names[report]);
	}
	/* The core then shows what is wrong with the filter. */
	if (!wants[REPORT_PEAK] && (has_graph || !heap_wants_reports(heap)))
		wants[REPORT_PEAK] = true;
	else if (left_out.size)
		mp_note("these default reports lack a field that --filter names, and are left out: %s",
			buf_string(&left_out));
}

static int choose_reports(struct heap *heap)
{
	struct mp_node *node = heap->node;
	bool *wants = heap->wants, has_graph = mp_has_graph(node);
	bool has_span = mp_option_given(node, "from to"),
	     has_filter = mp_option_given(node, "filter");
	int nr_by_site = 0, err = 0;

	wants[REPORT_GROWTH] |= has_span;
	wants[REPORT_LEAKS] |= mp_option_given(node, "min-age");
	wants[REPORT_CHURN] |= mp_option_given(node, "lifetime");
	if (!mp_option_given(node, "to"))
		heap->to_ns = 2 * MAX_SPAN_NS;
	if (heap->to_ns <= heap->from_ns)
		return mp_usage_error("--to must be later than --from");
	if (wants[REPORT_GROWTH] && has_span == !!mp_interval_ns(node))
		return mp_usage_error(
			"--growth compares two moments; give either -i MS, or --from SECONDS, --to SECONDS or both");
	if (heap->compare)
		return compare_setup(heap);
	if (!heap->events && !heap_wants_reports(heap)) {
		heap->events = mp_is_nested(node);
		if (!heap->events)
			choose_default_reports(heap);
	}
	if (!heap->events || heap->load || heap->allocs.nr || heap->sample_bytes)
		err = mp_refuse(
			node, "free-stacks hold-new-stacks",
			"it works only with --events on a live process; give --events, and leave out --load, --alloc and --sample");
	for (int report = 0; !err && report < NR_REPORTS; report++) {
		nr_by_site += wants[report] && report > REPORT_RSS;
		err = wants[report] ? mp_declare(node, &heap_report_events[report]) : 0;
	}
	if (has_graph && nr_by_site + heap->events != 1)
		return mp_usage_error(
			"--flame-graph draws one report; choose one of --peak, --leaks, --growth, --churn, --frees, --allocations and --failures");
	if (!err && wants[REPORT_RSS])
		err = mp_declare(node, &heap_rss_sample_event);
	if (!err && heap->leaks.suppressions && !has_graph)
		err = mp_declare(node, &heap_suppression_event);
	/* The fields of failures would not suit a filter or a flame graph of another report. */
	heap->reports_failures =
		heap_wants_reports(heap) && !mp_is_nested(node) && !has_filter && !has_graph;
	if (!err && heap->reports_failures)
		err = mp_declare(node, &heap_report_events[REPORT_FAILURES]);
	heap_set_graph_type(heap);
	if (nr_by_site || heap->reports_failures || mp_wants_stacks(node))
		mp_declare_stacks(node);
	return err || !heap->events ? err : mp_declare(node, &heap_block_event);
}

static int measure_all_rss(struct heap *heap)
{
	bool is_rare = !heap->wants[REPORT_RSS] && !heap->wants[REPORT_PEAK] && !heap->save;
	struct heap_process *process;
	u64 cpu_ns;
	int err = 0;

	/* Reading symbols is slow only once, and does not block the target. */
	map_for_each(process, &heap->processes)
		runtime_find_heap(process);
	cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
	map_for_each(process, &heap->processes)
		err = err ?: resident_measure(process);
	cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_ns;
	heap->rss_due_ns =
		now_ns() +
		MAX(MIN_RSS_PERIOD_NS, cpu_ns * (is_rare ? RARE_RSS_TIME_SHARE : RSS_TIME_SHARE));
	return err;
}

/* With many processes, each is polled less often. */
static void poll_peaks(struct heap *heap)
{
	u64 period = howmany(heap->processes.nr, MAX_POLLED_PROCESSES), turn = heap->nr_ticks++;
	struct heap_process *process;

	map_for_each(process, &heap->processes) {
		if (turn++ % period == 0)
			resident_poll(process);
	}
}

static int tick(struct mp_node *node)
{
	struct heap *heap = mp_state(node);
	u64 now = now_ns();
	int err = heap->source ? source_poll(node) : 0;

	if (!err && heap->source)
		err = source_check(heap->source);
	poll_peaks(heap);
	if (!err && now >= heap->rss_due_ns)
		err = measure_all_rss(heap);
	if (!err && now >= heap->flush_due_ns) {
		heap->flush_due_ns = now + FLUSH_NS;
		err = heap_save_flush(heap);
	}
	return err;
}

static int heap_setup(struct mp_node *node)
{
	struct heap *heap = mp_state(node);
	int err;

	heap->node = node;
	err = check_source(heap);
	err = err ?: mp_declare_file(node, "--load", heap->load, MP_FILE_READ);
	err = err ?: mp_declare_file(node, "--save", heap->save, MP_FILE_RECORDED);
	err = err ?: leaks_setup(heap);
	err = err ?: choose_reports(heap);
	err = err ?: check_common_options(heap);
	err = err ?: wrappers_init(&heap->wrappers);
	if (heap->load)
		mp_set_offline(node);
	if (err || heap->load)
		return err;
	err = heap->allocs.nr ? heap_probes_open(heap) : source_open(heap);
	return err || mp_is_replay(node) ? err : mp_set_timer(node, TICK_NS, tick);
}

static int heap_start(struct mp_node *node, u64 time_ns)
{
	struct heap *heap = mp_state(node);
	int err = heap->save ? heap_writer_open(heap->save, &heap->writer) : 0;

	heap->start_ns = time_ns;
	heap->logs_blocks = heap->save || heap->events;
	return err || !heap->source ? err : source_start(heap->source);
}

static int heap_record(struct mp_node *node, const struct mp_record *record)
{
	if (record->event == &heap_block_event)
		return heap_emit_block_record(node, record);
	return heap_probes_record(((struct heap *)mp_state(node))->probes, record);
}

static int heap_measure(struct mp_node *node, u64 time_ns)
{
	struct heap *heap = mp_state(node);

	return heap->source ? source_poll(node) : 0;
}

/* An interval shows the present RSS, and the final report must still show the peak. */
static int report_interval(struct heap_process *process)
{
	struct resident *resident = &process->resident;
	struct resident_sample largest = resident->largest;
	int err;

	resident_poll(process);
	resident->largest = (struct resident_sample){};
	resident->peak = (struct heap_peak){};
	resident->is_of_interval = true;
	err = resident_measure(process) ?: heap_report_process(process);
	resident->is_of_interval = false;
	resident->peak.bytes = resident->highest_bytes;
	if (largest.total > resident->largest.total)
		resident->largest = largest;
	return err;
}

static int heap_interval(struct mp_node *node, u64 start_ns, u64 end_ns)
{
	struct heap *heap = mp_state(node);
	struct heap_process *process;
	int err = 0;

	if (end_ns >= mp_end_ns(node))
		return 0;
	map_for_each(process, &heap->processes) {
		heap_advance(process, end_ns);
		err = err ?: report_interval(process);
		vec_for_each(site, &process->sites)
			(*site)->at_from = (*site)->live;
		footprint_mark_time(process, true);
	}
	return err ?: heap_print_reports(heap);
}

/* A --growth of each interval shows the interval so far. */
static int heap_dump(struct mp_node *node)
{
	struct heap *heap = mp_state(node);
	struct heap_process *process;
	int err = heap->source ? source_poll(node) : 0;

	heap->dump_ns = mp_is_replay(node) ? 0 : now_ns();
	map_for_each(process, &heap->processes) {
		/* The kernel's records of this moment have not arrived yet. */
		if (heap->source)
			heap_advance(process, now_ns());
		resident_poll(process);
		err = err ?: resident_measure(process);
		err = err ?: heap_report_process(process);
	}
	return err ?: heap_print_reports(heap);
}

static int heap_finish(struct mp_node *node)
{
	struct heap *heap = mp_state(node);
	int err;

	if (heap->compare)
		return compare_run(heap);
	err = heap->load ? heap_load(heap, heap->load, &heap->leaks.is_partial) : 0;
	if (err)
		return err;
	if (heap->source)
		source_finish(heap);
	mp_note_failure(node,
			heap_end_all_processes(heap, mp_interval_start_ns(node), HEAP_DETACHED));
	if (!mp_has_failed(node) && heap->allocs.nr && !heap->nr_allocating)
		mp_note("no allocation was seen; check that the --alloc events occur, and that their ptr= names the block's address");
	if (heap->nr_unreported_failures && !mp_is_nested(node))
		mp_note("%" PRIu64 " allocation%s failed; --failures shows where",
			heap->nr_unreported_failures, plural(heap->nr_unreported_failures));
	wrappers_note_unused(&heap->wrappers);
	/* Returning this error would lose the reports and the flame graph too. */
	mp_note_failure(node, heap_save_finish(heap));
	err = heap_print_reports(heap);
	if (!err)
		mp_note_failure(node, leaks_verdict(heap));
	return err;
}

static void heap_destroy(struct mp_node *node)
{
	struct heap *heap = mp_state(node);

	map_fini(&heap->processes, heap_process_free);
	leaks_close(heap);
	source_close(heap);
	heap_probes_close(heap->probes);
	heap_writer_free(heap->writer);
	heap_free_reports(heap);
	wrappers_fini(&heap->wrappers);
}

#define AT(member) offsetof(struct heap, member)
#define REPORT(name, report, help)                                     \
	{                                                              \
		name, 0, MP_OPTION_FLAG, AT(wants[report]), NULL, help \
	}

static const struct mp_option heap_options[] = {
	REPORT("summary", REPORT_SUMMARY, "Show each process's allocations, peak and live bytes"),
	REPORT("rss", REPORT_RSS, "Show what the resident set consists of"),
	REPORT("peak", REPORT_PEAK,
	       "Show where the memory that was live at the peak was allocated"),
	REPORT("leaks", REPORT_LEAKS,
	       "Show where memory that was never freed was allocated. Lost blocks, to which no pointer is left, come first"),
	{ "min-age", 0, MP_OPTION_NANOSECONDS, AT(min_age_ns), "TIME",
	  "With --alloc: make --leaks ignore blocks that are younger than TIME, such as 60s. A number without a unit is nanoseconds",
	  .alias = "than" },
	{ "suppressions", 0, MP_OPTION_LIST, AT(leaks.suppression_files), "FILE",
	  "Make --leaks ignore the stacks that match a leak:PATTERN line of this file, as in LeakSanitizer",
	  .completion = MP_COMPLETE_FILE },
	{ "fail-on-leak", 0, MP_OPTION_FLAG, AT(leaks.fails_run), NULL,
	  "Exit with status 1 if --leaks finds a lost block, or cannot check a process" },
	REPORT("growth", REPORT_GROWTH,
	       "Show the call sites that grew in each interval of -i, or between --from and --to"),
	{ "from", 0, MP_OPTION_SECONDS, AT(from_ns), "SECONDS",
	  "Measure --growth from this time in the run (default: the start)", 0, MAX_SPAN_NS },
	{ "to", 0, MP_OPTION_SECONDS, AT(to_ns), "SECONDS",
	  "Measure --growth up to this time (default: the end)", 0, MAX_SPAN_NS },
	REPORT("churn", REPORT_CHURN, "Show where short-lived blocks were allocated"),
	{ "lifetime", 0, MP_OPTION_NANOSECONDS, AT(lifetime_ns), "TIME",
	  "For --churn, count the blocks that are freed within this time, such as 50us. A number without a unit is nanoseconds",
	  0, UINT64_MAX, .default_value = "1ms" },
	REPORT("frees", REPORT_FREES,
	       "With --alloc: show where blocks were freed, and where those blocks had been allocated"),
	REPORT("allocations", REPORT_ALLOCATIONS, "Show the call sites of all allocations"),
	REPORT("failures", REPORT_FAILURES,
	       "Show where allocations failed; other reports also show failures if there are any"),
	{ "events", 0, MP_OPTION_FLAG, AT(events), NULL,
	  "Show each allocation and free. This is the default when heap is nested" },
	{ "free-stacks", 0, MP_OPTION_FLAG, AT(free_stacks), NULL,
	  "With --events and -g: also show the stack of each free" },
	{ "hold-new-stacks", 0, MP_OPTION_FLAG, AT(holds_new_stacks), NULL,
	  "With --events: the first time that a stack allocates, pause its thread until the record has been handled. Records are then not sorted with other events" },
	{ "top", 0, MP_OPTION_UINT, AT(top), "ROWS",
	  "Show this many call sites in each text report. Text shows the same number of processes, but at least 10. JSON and CSV have all rows",
	  1, UINT32_MAX, .default_value = "10" },
	{ "full-stacks", 0, MP_OPTION_FLAG, AT(full_stacks), NULL,
	  "Show every frame in text output, with full names and paths. By default, library frames are folded and template names are shortened" },
	{ "wrappers", 0, MP_OPTION_LIST, AT(wrappers.options), "FUNCTION,...",
	  "Charge what these functions allocate to their callers. Patterns such as 'z*alloc' work too",
	  .flags = MP_OPTION_COMMAS },
	{ "sample", 0, MP_OPTION_SIZE, AT(sample_bytes), "BYTES",
	  "Record about one allocation for every BYTES allocated, such as 512K. This costs far less, and the figures become estimates",
	  1, 1 << 30 },
	{ "save", 0, MP_OPTION_STRING, AT(save), "FILE",
	  "Write a recording, for 'memprof view' or --load", .completion = MP_COMPLETE_FILE },
	{ "load", 0, MP_OPTION_STRING, AT(load), "FILE", "Report on a recording that --save wrote",
	  .completion = MP_COMPLETE_FILE, .flags = MP_OPTION_NEEDS_NO_TARGET },
	{ "compare", 0, MP_OPTION_STRING, AT(compare), "OLD_FILE",
	  "With --load: show how each call site has changed since the recording OLD_FILE, which may come from another build. The default report is --peak",
	  .completion = MP_COMPLETE_FILE },
	{ "fail-above", 0, MP_OPTION_REAL, AT(fail_above), "PERCENT",
	  "With --compare: exit with status 1 if a report's bytes rose by more than this percentage, or if the recordings are too incomplete to decide" },
	{ "alloc", 0, MP_OPTION_LIST, AT(allocs), "EVENT,...",
	  "Treat these events as allocations. Name their fields with ptr=, size= and, for a realloc, old=",
	  .completion = MP_COMPLETE_EVENT, .flags = MP_OPTION_COMMAS | MP_OPTION_NEEDS_NO_TARGET },
	{ "free", 0, MP_OPTION_LIST, AT(frees), "EVENT,...",
	  "Treat these events as frees. Name the address with ptr=",
	  .completion = MP_COMPLETE_EVENT, .flags = MP_OPTION_COMMAS },
	{},
};

static const struct mp_event *const heap_events[] = {
	&heap_block_event,
	&heap_report_events[REPORT_SUMMARY],
	&heap_report_events[REPORT_RSS],
	&heap_rss_sample_event,
	&heap_report_events[REPORT_PEAK],
	&heap_report_events[REPORT_LEAKS],
	&heap_suppression_event,
	&heap_report_events[REPORT_GROWTH],
	&heap_report_events[REPORT_CHURN],
	&heap_report_events[REPORT_FREES],
	&heap_report_events[REPORT_ALLOCATIONS],
	&heap_report_events[REPORT_FAILURES],
	&heap_change_events[CHANGE_OF_SITE],
	&heap_change_events[CHANGE_OF_PROGRAM],
	&heap_change_events[CHANGE_OF_ALL],
	NULL,
};

static const struct mp_help heap_help = {
	.events = heap_events,
	.topic = MP_TOPIC_USAGE,
	.examples =
		"  memprof heap --leaks -- PROGRAM\n"
		"  memprof heap --sample 512K --growth -i 60s -p PID\n"
		"  memprof heap --save run.heap --flame-graph peak.svg -- PROGRAM\n"
		"  memprof heap --leaks -p PID --duration 10\n"
		"  memprof heap --load new.heap --compare old.heap --fail-above 5\n"
		"  memprof heap --alloc 'kmem:kmalloc//ptr=ptr/size=bytes_alloc/' --free 'kmem:kfree//ptr=ptr/'\n",
	.replaces = "kmemleak kmemprof memleak leaks heaptrack heaptrack_print",
};

static const struct mp_profiler heap_profiler = {
	.version = MP_INTERFACE_VERSION,
	.flags = MP_OWN_TEXT | MP_NEEDS_TARGET,
	.name = "heap",
	.summary = "Show who allocated the heap, what leaked, and why RSS is so large",
	.usage = "[options] [-- PROGRAM ARGS]",
	.help = "heap records each malloc(), free() and mmap() with its stack. Start a program with\n"
		"'-- PROGRAM', or attach with -p, --comm or --cgroups. The reports are printed when the\n"
		"run ends, and on SIGUSR1. The default reports are --summary, --rss and --peak.\n"
		"Measuring the kernel or all processes needs --alloc and --free.\n",
	.options = heap_options,
	.state_size = sizeof(struct heap),
	.setup = heap_setup,
	.start = heap_start,
	.record = heap_record,
	.measure = heap_measure,
	.interval = heap_interval,
	.dump = heap_dump,
	.finish = heap_finish,
	.destroy = heap_destroy,
	.attributes = heap_probe_attributes,
	.refuses = "overwrite",
	.more_help = &heap_help,
};
MP_REGISTER(heap_profiler);
