// SPDX-License-Identifier: GPL-2.0-only
/* snapshot: what holds the memory of a process that was never instrumented. */
#include <memprof/page.h>

#include "profilers/snapshot/snapshot.h"
#include "core/lib/base/error.h"
#include "profilers/snapshot/analysis.h"

#define DEFAULT_GROWTH_NS (10 * NS_PER_SEC)

static void taken_fini(struct taken_snapshot *taken)
{
	snapshot_fini(&taken->results);
	free(take(taken->objects));
}

static void taken_free(void *taken)
{
	taken_fini(taken);
	free(taken);
}

static bool is_offline(const struct snapshot_command *command)
{
	return command->core || command->load;
}

static int check_source(const struct snapshot_command *command)
{
	const struct mp_node *node = command->node;
	const struct mp_target *target = mp_target(node);
	int err = 0;

	if (command->core && command->load)
		return mp_usage_error(
			"give either --core or --load; to compare two saved snapshots, give --load NEW --compare OLD");
	if (is_offline(command) && mp_program_name(target->program))
		return mp_usage_error(
			"--core and --load read a file, so they take no PROGRAM; to name the program of a core file, give --exe");
	if (is_offline(command))
		err = mp_refuse(
			node,
			"pids tids comm cgroups inherit ptrace interval duration max-pause watch registers",
			"--core and --load read a file, not a running process");
	if (!err && command->load)
		err = mp_refuse(node, "save max-memory",
				"--load reads a snapshot that has already been taken and saved");
	if (!err && !command->core && mp_option_given(node, "exe symfs"))
		err = mp_usage_error(
			"--exe and --symfs apply only to a core file; give --core too");
	if (err || is_offline(command))
		return err;
	if (mp_target_is_threads(target))
		return mp_usage_error(
			"the threads of a process share their heap; give -p in place of -t");
	if (mp_program_name(target->program) && !mp_interval_ns(node))
		return mp_usage_error(
			"a PROGRAM has no heap when it starts; give an interval, such as -i 10s, or give -p PID");
	return 0;
}

static bool suits_filter(struct mp_node *node, enum snapshot_record kind)
{
	struct mp_expr *expr = NULL;
	bool suits = !mp_expr_compile(node, mp_filter_text(node), &snapshot_events[kind],
				      MP_EXPR_FILTER, &expr);

	mp_expr_free(expr);
	error_clear();
	return suits;
}

/* Keeps the kinds of record that have the filter's fields. If none has, the core says why. */
static void apply_filter(struct snapshot_command *command)
{
	bool suits[NR_SNAPSHOT_RECORDS] = {};

	for (int kind = 0; kind < RECORD_INSERTION; kind++)
		suits[kind] = command->wants[kind] && suits_filter(command->node, kind);
	suits[RECORD_INSERTION] = suits[RECORD_GROWTH] && command->wants[RECORD_INSERTION];
	if (memchr(suits, true, sizeof(suits)))
		memcpy(command->wants, suits, sizeof(suits));
}

static int choose_records(struct snapshot_command *command)
{
	struct mp_node *node = command->node;
	bool *wants = command->wants, has_filter = mp_filter_text(node),
	     is_root = !mp_is_nested(node);
	int err = 0;

	wants[RECORD_GROWTH] |= !!command->compare;
	if (wants[RECORD_GROWTH])
		err = mp_refuse(node, "holders types leaks free",
				"--growth and --compare print only the growth report");
	else
		err = mp_refuse(node, "watch", "it applies only to --growth and --compare");
	if (!memchr(wants, true, sizeof(command->wants))) {
		command->is_overview = !has_filter;
		memset(wants, true, RECORD_GROWTH);
	}
	if (!err && mp_has_graph(node) && !wants[RECORD_HOLDER] && !wants[RECORD_GROWTH])
		return mp_usage_error(
			"--flame-graph draws the holders or their growth; add --holders or --growth");
	wants[RECORD_SUMMARY] |= wants[RECORD_GROWTH] && is_root;
	wants[RECORD_PIN] = wants[RECORD_ARENA];
	wants[RECORD_PROBLEM] = is_root;
	wants[RECORD_COPY] = command->image.registers;
	wants[RECORD_REFUSAL] = is_root && !is_offline(command);
	wants[RECORD_INSERTION] =
		is_root && wants[RECORD_GROWTH] && command->watch_ns && !is_offline(command);
	if (has_filter)
		apply_filter(command);
	for (int kind = 0; !err && kind < NR_SNAPSHOT_RECORDS; kind++) {
		if (wants[kind])
			err = kind < RECORD_INSERTION ?
				      mp_declare(node, &snapshot_events[kind]) :
				      mp_declare_unfiltered(node, &snapshot_events[kind]);
	}
	if (wants[RECORD_INSERTION] || mp_wants_stacks(node))
		mp_declare_stacks(node);
	mp_set_graph_weight(node, "bytes", MP_FIELD_BYTES);
	mp_set_graph_type(node, wants[RECORD_GROWTH] ? "retained_growth_space" : "retained_space",
			  "space");
	return err;
}

static int snapshot_setup(struct mp_node *node)
{
	struct snapshot_command *command = mp_state(node);
	int err;

	command->node = node;
	mp_offer_page(node);
	if (command->wants[RECORD_GROWTH] && !command->compare && is_offline(command))
		return mp_usage_error(
			"--growth needs two snapshots; give the earlier one with --compare OLD_FILE");
	if (command->wants[RECORD_GROWTH] && !command->compare && !mp_interval_ns(node))
		mp_set_interval_ns(node, DEFAULT_GROWTH_NS);
	err = check_source(command) ?: choose_records(command);
	err = err ?: mp_declare_file(node, "--core", command->core, MP_FILE_READ);
	err = err ?: mp_declare_file(node, "--load", command->load, MP_FILE_READ);
	err = err ?: mp_declare_file(node, "--compare", command->compare, MP_FILE_READ);
	err = err ?: mp_declare_file(node, "--save", command->save, MP_FILE_RECORDED);
	if (!err && command->compare)
		err = snapshot_file_read(command->compare, &command->compared.results);
	if (is_offline(command))
		mp_set_offline(node);
	return err;
}

/* Emits a record about the copy itself, when there are no results yet. */
static int emit_early(const struct snapshot_command *command, const struct process_image *image,
		      enum snapshot_record kind, struct mp_record record)
{
	record.pid = record.tid = image->pid;
	record.comm = image->name;
	return command->wants[kind] ? mp_emit_total(command->node, &record) : 0;
}

/* The tracer that has stopped the process may resume it when this record arrives. */
static int emit_copy(const struct snapshot_command *command, const struct process_image *image,
		     const struct taken_snapshot *taken)
{
	u64 bytes = reach_bytes_within(&image->memory.written, 0, UINT64_MAX);
	struct copy_row row = { bytes, bytes + reach_bytes_within(&image->unread, 0, UINT64_MAX),
				image->pause_ns };

	return emit_early(command, image, RECORD_COPY,
			  snapshot_record(taken, RECORD_COPY, &row, sizeof(row)));
}

/* The snapshot has failed already, so a failure to write this record adds nothing. */
static void emit_refusal(const struct snapshot_command *command, const struct process_image *image,
			 const struct taken_snapshot *taken)
{
	struct refusal_row row = { image->pause_ns, image->needed_pause_ns };

	emit_early(command, image, RECORD_REFUSAL,
		   snapshot_record(taken, RECORD_REFUSAL, &row, sizeof(row)));
}

static void note_missing_program(const struct process_image *image)
{
	vec_for_each(module, &image->modules) {
		if (module->is_program && !module_image(module->module))
			mp_note("%s is missing or is a different build, so its variables have no names%s",
				module->path,
				image->is_core ? "; give --exe FILE or --symfs DIR" : "");
	}
}

static bool needs_names(const struct snapshot_command *command)
{
	const bool *wants = command->wants;

	return command->save || wants[RECORD_HOLDER] || wants[RECORD_TYPE] || wants[RECORD_LEAK] ||
	       wants[RECORD_PIN] || wants[RECORD_GROWTH];
}

/* Of the process @pid, or of the core if @pid is 0. */
static int take_snapshot(struct snapshot_command *command, int pid, struct taken_snapshot *taken)
{
	guarded(heap_analysis_fini) struct heap_analysis analysis = {};
	struct progress progress = {};
	int err, save_err = 0;

	progress_start(&progress, pid ? "copying the memory" : "reading the core");
	err = pid ? process_image_copy(&analysis.image, pid, &command->image) :
		    process_image_open_core(&analysis.image, command->core, &command->image);
	taken->time_ns = now_ns();
	taken->results.summary.wall_ns = pid ? clock_ns(CLOCK_REALTIME) : MP_MISSING;
	if (analysis.image.needed_pause_ns)
		emit_refusal(command, &analysis.image, taken);
	err = err ?: emit_copy(command, &analysis.image, taken);
	err = err ?: heap_analysis_run(&analysis, command->image.max_bytes, &progress);
	if (!err && needs_names(command))
		err = heap_analysis_name(&analysis, &progress);
	err = err ?: heap_analysis_results(&analysis, &taken->results);
	if (!err && command->wants[RECORD_INSERTION])
		err = growth_copy_objects(taken, &analysis);
	progress.stage = "saving the snapshot";
	if (!err && command->save)
		save_err = heap_analysis_save(&analysis, &taken->results, command->save);
	progress_stop(&progress);
	/* The pause has been paid for, so the report is still printed. */
	mp_note_failure(command->node, save_err);
	if (!err && analysis.walk.is_changing)
		mp_note("a thread was inside malloc() or free(), so a few blocks may be counted wrongly");
	if (!err && !command->nr_rounds && needs_names(command))
		note_missing_program(&analysis.image);
	return err;
}

static int report(struct snapshot_command *command, const struct taken_snapshot *earlier,
		  const struct taken_snapshot *taken)
{
	if (!command->wants[RECORD_GROWTH])
		return report_snapshot(command, taken);
	if (command->compare)
		earlier = &command->compared;
	return earlier ? report_growth(command, earlier, taken) : 0;
}

static int snapshot_process(struct snapshot_command *command, int pid)
{
	struct taken_snapshot *earlier = map_remove(&command->earlier, pid);
	struct taken_snapshot *taken = calloc(1, sizeof(*taken));
	int err = taken ? take_snapshot(command, pid, taken) : -ENOMEM;

	err = err ?: report(command, earlier, taken);
	if (earlier)
		taken_free(earlier);
	if (!err && command->wants[RECORD_GROWTH] && !map_put(&command->earlier, pid, taken))
		return 0;
	if (taken)
		taken_free(taken);
	return err;
}

static int list_processes(const struct snapshot_command *command, int_vec *pids)
{
	const struct mp_target *target = mp_target(command->node);

	/* A process that is being killed is not listed. */
	if (command->image.registers && target->tasks.nr)
		return vec_push(pids, target->tasks.items->id.pid);
	return mp_target_list_processes(target, pids);
}

static int snapshot_processes(struct snapshot_command *command)
{
	auto_ints int_vec pids = {};
	int err = list_processes(command, &pids);

	if (!err && pids.nr > 1 && (command->save || command->compare))
		return mp_usage_error(
			"--save and --compare work on one process, and the target has %zu; give -p PID",
			pids.nr);
	for (size_t i = 0; !err && i < pids.nr && !mp_stop_requested(); i++) {
		err = pids.items[i] == getpid() ? 0 : snapshot_process(command, pids.items[i]);
		if (err == -ESRCH && (command->nr_rounds || pids.nr > 1)) {
			error_clear();
			err = 0;
		} else if (err && pids.nr > 1) {
			mp_note_failure(command->node, err);
			err = 0;
		}
	}
	command->nr_rounds++;
	/* Each update takes longer than the last, so they become rarer. */
	if (!err && mp_interval_ns(command->node) &&
	    !(command->nr_rounds & (command->nr_rounds - 1)))
		mp_update_page(command->node);
	return err;
}

static int snapshot_start(struct mp_node *node, u64 time_ns)
{
	struct snapshot_command *command = mp_state(node);

	if (is_offline(command) || mp_program_name(mp_target(node)->program))
		return 0;
	if (mp_interval_ns(node))
		return snapshot_processes(command);
	/* With --duration, the snapshot is taken at its end. */
	if (mp_deadline_ns(node) == UINT64_MAX)
		mp_done(node);
	return 0;
}

static int snapshot_interval(struct mp_node *node, u64 start_ns, u64 end_ns)
{
	struct snapshot_command *command = mp_state(node);
	int err;

	if (is_offline(command) || !mp_interval_ns(node) || mp_is_done(node) || mp_stop_requested())
		return 0;
	/* If a snapshot took longer than an interval, the next one is left out. */
	if (end_ns < command->rested_ns && end_ns < mp_end_ns(node))
		return 0;
	err = snapshot_processes(command);
	command->rested_ns = now_ns();
	if (command->wants[RECORD_GROWTH] && command->nr_rounds > 1 &&
	    mp_deadline_ns(node) == UINT64_MAX)
		mp_done(node);
	return err;
}

static int snapshot_finish(struct mp_node *node)
{
	struct snapshot_command *command = mp_state(node);
	guarded(taken_fini) struct taken_snapshot taken = { .time_ns = now_ns() };
	int err = 0;

	if (is_offline(command)) {
		err = command->load ? snapshot_file_read(command->load, &taken.results) :
				      take_snapshot(command, 0, &taken);
		return err ?: report(command, NULL, &taken);
	}
	if (!mp_interval_ns(node))
		err = snapshot_processes(command);
	if (err || command->has_printed || mp_has_failed(node))
		return err;
	return mp_error(ESRCH, "%s before %s",
			mp_stop_requested() ? "the run was interrupted" : "the target ended",
			command->earlier.nr ? "the second snapshot" : "a snapshot was taken");
}

static void snapshot_destroy(struct mp_node *node)
{
	struct snapshot_command *command = mp_state(node);

	map_fini(&command->earlier, taken_free);
	taken_fini(&command->compared);
	vec_fini(&command->insertions);
}

#define AT(member) offsetof(struct snapshot_command, member)
#define REPORT(name, kind, help)                                     \
	{                                                            \
		name, 0, MP_OPTION_FLAG, AT(wants[kind]), NULL, help \
	}

static const struct mp_option snapshot_options[] = {
	REPORT("summary", RECORD_SUMMARY, "Show only the totals"),
	REPORT("holders", RECORD_HOLDER,
	       "Show the tree of variables and members that hold the memory"),
	REPORT("types", RECORD_TYPE, "Show the bytes and blocks of each type"),
	REPORT("leaks", RECORD_LEAK, "Show the leaks: blocks that no pointer leads to"),
	REPORT("free", RECORD_ARENA,
	       "Show the free memory of each arena, and the live blocks that keep it from being returned"),
	REPORT("growth", RECORD_GROWTH,
	       "Take two snapshots, -i apart (default: 10s). Show the variables that grew, and the code that adds to them"),
	{ "watch", 0, MP_OPTION_SECONDS, AT(watch_ns), "SECONDS",
	  "With --growth, watch this long for the code that adds to a variable. With 0, no watchpoint is set",
	  .default_value = "5s" },
	{ "top", 0, MP_OPTION_UINT, AT(top), "ROWS",
	  "Show this many rows of each report as text. JSON and CSV have all rows", 1, UINT32_MAX,
	  .default_value = "10" },
	{ "max-pause", 0, MP_OPTION_SECONDS, AT(image.max_pause_ns), "SECONDS",
	  "Refuse a snapshot that would pause the process for longer than this, such as 500ms", 1,
	  UINT64_MAX / 64, .default_value = "2s" },
	{ "max-memory", 0, MP_OPTION_SIZE, AT(image.max_bytes), "BYTES",
	  "Refuse a snapshot that needs more memory than this (default: 7/8 of the available memory)",
	  1, UINT64_MAX / 2 },
	{ "core", 0, MP_OPTION_STRING, AT(core), "FILE",
	  "Read a core file, which may be compressed with xz or zstd",
	  .completion = MP_COMPLETE_FILE, .flags = MP_OPTION_NEEDS_NO_TARGET },
	{ "exe", 0, MP_OPTION_STRING, AT(image.program), "FILE",
	  "With --core, read the program from this file, if it has moved",
	  .completion = MP_COMPLETE_FILE },
	{ "symfs", 0, MP_OPTION_STRING, AT(image.symfs), "DIR",
	  "With --core, look for the program and its libraries under this directory",
	  .completion = MP_COMPLETE_FOLDER },
	{ "save", 0, MP_OPTION_STRING, AT(save), "FILE",
	  "Save the snapshot to this file. The file has names and sizes, but none of the program's data",
	  .completion = MP_COMPLETE_FILE },
	{ "load", 0, MP_OPTION_STRING, AT(load), "FILE", "Report on a snapshot that --save wrote",
	  .completion = MP_COMPLETE_FILE, .flags = MP_OPTION_NEEDS_NO_TARGET },
	{ "compare", 0, MP_OPTION_STRING, AT(compare), "OLD_FILE",
	  "Show the growth since this saved snapshot", .completion = MP_COMPLETE_FILE },
	{ "registers", 0, MP_OPTION_STRING, AT(image.registers), "FILE",
	  "Used by 'memprof oom': read the threads' registers from this file, because another tracer has stopped the process" },
	{},
};

static const struct mp_event *const help_events[] = {
	&snapshot_events[RECORD_SUMMARY],
	&snapshot_events[RECORD_HOLDER],
	&snapshot_events[RECORD_TYPE],
	&snapshot_events[RECORD_LEAK],
	&snapshot_events[RECORD_ARENA],
	&snapshot_events[RECORD_PIN],
	&snapshot_events[RECORD_MANAGED],
	&snapshot_events[RECORD_GROWTH],
	&snapshot_events[RECORD_INSERTION],
	&snapshot_events[RECORD_PROBLEM],
	&snapshot_events[RECORD_COPY],
	&snapshot_events[RECORD_REFUSAL],
	NULL,
};

static const struct mp_help snapshot_help = {
	.events = help_events,
	.topic = MP_TOPIC_USAGE,
	.examples = "  memprof snapshot -p PID\n"
		    "  memprof snapshot -p PID --holders --flame-graph holders.svg\n"
		    "  memprof snapshot -p PID -o holders.html\n"
		    "  memprof snapshot -p PID --growth -i 30s\n"
		    "  memprof snapshot --core core.1234 --leaks\n"
		    "  memprof snapshot --load today.snapshot --compare monday.snapshot\n",
	.replaces = "chap goref heapdump",
};

static const struct mp_profiler snapshot_profiler = {
	.version = MP_INTERFACE_VERSION,
	.flags = MP_OWN_TEXT | MP_NEEDS_TARGET | MP_LIVE_ONLY,
	.name = "snapshot",
	.summary = "Show which variables hold the heap of a running process or a core file",
	.usage = "[options] -p PID | --core FILE | --load FILE",
	.help = "snapshot reads the heap of a process that was started without any profiler. It shows the\n"
		"variables that hold the memory, the leaked blocks, and the free memory that the allocator\n"
		"keeps. The process is paused while its memory is copied, and is never written to. By\n"
		"default, text output is an overview, and JSON and CSV have all reports. With -i, a\n"
		"snapshot is taken after each interval.\n",
	.options = snapshot_options,
	.state_size = sizeof(struct snapshot_command),
	.setup = snapshot_setup,
	.start = snapshot_start,
	.interval = snapshot_interval,
	.finish = snapshot_finish,
	.destroy = snapshot_destroy,
	.refuses =
		"cpus mmap-pages watermark overwrite record input user-callchain no-user-callchain "
		"kernel-callchain no-kernel-callchain python-callchain",
	.more_help = &snapshot_help,
};
MP_REGISTER(snapshot_profiler);
