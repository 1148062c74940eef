// SPDX-License-Identifier: GPL-2.0-only
#include "core/lib/base/bisect.h"
#include "core/lib/base/format.h"
#include "core/lib/base/hash.h"
#include "core/lib/symbols/link.h"
#include "core/lib/symbols/own_frame.h"
#include "profilers/tools/analyze/blame.h"
#include "profilers/tools/analyze/blame_event.h"
#include "profilers/tools/analyze/code_binary.h"
#include "profilers/tools/analyze/code_map.h"

/* A process of a run without mappings. */
struct unmapped_process {
	u64 pid, bias;
	bool has_binarys_name, is_placed;
	struct map addresses; /* each is its own value */
};

struct run_scan {
	const struct recorded_run *run;
	struct code_map code;
	bool has_mappings, has_shortfall;
	struct map unmapped;
	u64 nr_events, nr_in_kernel, nr_unknown;
};

struct scan {
	struct blame *blame;
	const struct analysis_options *options;
	struct modules modules;
	struct code_binary binary;
	VEC(struct run_scan) runs;    /* by folder */
	struct run_scan *first, *end; /* the runs of the folder that is being read */
	struct run_scan *latest;      /* the run that the last line named, or NULL */
	bool has_events;
};

static void free_unmapped(void *value)
{
	struct unmapped_process *process = value;

	map_fini(&process->addresses, NULL);
	free(process);
}

static void scan_fini(struct scan *scan)
{
	vec_for_each(run, &scan->runs) {
		code_map_fini(&run->code);
		map_fini(&run->unmapped, free_unmapped);
	}
	vec_fini(&scan->runs);
	code_binary_fini(&scan->binary);
	modules_fini(&scan->modules);
}

static bool is_line_of(const struct scan *scan, const struct run_scan *run, const char *id)
{
	return !id || !*run->run->id ? scan->end - scan->first == 1 : !strcmp(run->run->id, id);
}

/* Sets scan->latest to the run of the line, or to NULL for a run that was not asked about. */
static int find_run(struct scan *scan, const struct jsonl_line *line)
{
	const char *id;
	int err = jsonl_get_string(line, "run_id", &id);

	if (err || (scan->latest && is_line_of(scan, scan->latest, id)))
		return err;
	scan->latest = NULL;
	for (struct run_scan *run = scan->first; run < scan->end; run++)
		if (is_line_of(scan, run, id))
			scan->latest = run;
	return 0;
}

static int take_mapping(void *context, const struct jsonl_line *line)
{
	struct scan *scan = context;
	int err = find_run(scan, line);

	if (err || !scan->latest)
		return err;
	scan->latest->has_mappings = true;
	return code_map_add(&scan->latest->code, line);
}

static const struct run_window *window_at(const struct recorded_run *run, u64 time_ns)
{
	const struct run_window *windows = run->windows.items;
	size_t next = bisect(i, run->windows.nr, windows[i].start_ns <= time_ns);

	return next && time_ns < windows[next - 1].end_ns ? &windows[next - 1] : NULL;
}

static int add_to_tally(struct scan *scan, const struct recorded_run *run, u64 window_id,
			const struct blame_event *event, struct site *site,
			const struct event_part *part)
{
	struct blame_ranking *ranking = blame_lookup(scan->blame, run, part->metric, window_id);
	struct tally *tally;

	if (!ranking)
		return 0;
	tally = map_ensure(&ranking->tallies, hash_word(hash_word(0, event->pid), (uintptr_t)site),
			   sizeof(*tally));
	if (tally && !tally->site)
		*tally = (struct tally){ event->pid,
					 intern_string(&scan->blame->texts, event->comm), site };
	if (!tally || !tally->comm)
		return -ENOMEM;
	tally->count += part->weight;
	tally->nr_events++;
	return 0;
}

static int remember_address(struct scan *scan, struct run_scan *run,
			    const struct blame_event *event)
{
	const size_t comm_size = 15;
	struct unmapped_process *process = map_ensure(&run->unmapped, event->pid, sizeof(*process));

	if (!process)
		return -ENOMEM;
	process->pid = event->pid;
	process->has_binarys_name |=
		!strncmp(event->comm, basename(scan->options->binary), comm_size);
	return event->ip ? map_put(&process->addresses, event->ip, (void *)event->ip) : 0;
}

static bool is_in_module(const struct site *site, const char *name)
{
	return strcmp(site->module->name, name) == 0;
}

/* An event in memset() or mmap() is blamed on the caller. Returns NULL only if out of memory. */
static struct site *site_to_blame(struct run_scan *run, const struct blame_event *event)
{
	struct site *site = code_map_find(&run->code, event->pid, event->time_ns, event->ip);
	struct site *call;

	if (!site || event->link == MP_MISSING || !is_c_library(site->module->name) ||
	    !link_is_return(site))
		return site;
	call = code_map_find(&run->code, event->pid, event->time_ns, event->link - 1);
	if (call && (is_in_module(call, UNKNOWN_MODULE) || is_c_library(call->module->name)))
		return site;
	return call;
}

static int take_event(void *context, const struct jsonl_line *line)
{
	struct scan *scan = context;
	const struct analysis_options *options = scan->options;
	const struct run_window *window;
	struct blame_event event;
	struct site *site;
	int err = find_run(scan, line);
	struct run_scan *run = scan->latest;

	if (err || !run)
		return err;
	err = blame_event_read(&event, line, run->run);
	if (err || !event.nr_parts || (options->pid != MP_MISSING && event.pid != options->pid))
		return err;
	site = site_to_blame(run, &event);
	if (!site)
		return -ENOMEM;
	run->nr_events++;
	run->nr_in_kernel += is_in_module(site, KERNEL_MODULE);
	run->nr_unknown += is_in_module(site, UNKNOWN_MODULE);
	if (!run->has_mappings && options->binary)
		err = remember_address(scan, run, &event);

	window = window_at(run->run, event.time_ns);
	for (struct event_part *part = event.parts; part < event.parts + event.nr_parts; part++) {
		if (!err)
			err = add_to_tally(scan, run->run, BLAME_WHOLE_RUN, &event, site, part);
		if (!err && window)
			err = add_to_tally(scan, run->run, window->id, &event, site, part);
	}
	return err;
}

static int place_process(struct scan *scan, const struct run_scan *run,
			 struct unmapped_process *process)
{
	static const char *const causes[] = {
		[PLACEMENT_NO_ADDRESS] =
			"no sampled address is in a range where that program can be loaded",
		[PLACEMENT_NO_FIT] =
			"the sampled addresses do not fit that program's instructions, so the file may be another build",
		[PLACEMENT_AMBIGUOUS] =
			"the sampled addresses fit that program at several load addresses; record more samples, or link the program with -no-pie",
	};
	address_vec addresses = {};
	enum placement placement;
	void *address;

	if (vec_reserve(&addresses, process->addresses.nr))
		return -ENOMEM;
	map_for_each(address, &process->addresses)
		addresses.items[addresses.nr++] = (uintptr_t)address;
	placement = code_binary_place(&scan->binary, &addresses, &process->bias);
	process->is_placed = placement == PLACED;
	if (process->is_placed)
		blame_note(
			scan->blame,
			"%s: process %" PRIu64 " is assumed to be '%s' loaded at +0x%" PRIx64
			", the only load address that fits its %zu sampled address%s; without mappings.jsonl, the build cannot be checked and code in libraries cannot be named",
			run->run->label, process->pid, scan->options->binary, process->bias,
			addresses.nr, addresses.nr == 1 ? "" : "es");
	else
		blame_note(scan->blame,
			   "%s: --binary cannot be used to name the code of process %" PRIu64
			   ": %s",
			   run->run->label, process->pid, causes[placement]);
	vec_fini(&addresses);
	return 0;
}

static int place_processes(struct scan *scan, const struct run_scan *run)
{
	struct unmapped_process *process;
	bool has_tried = false;
	int err = 0;

	map_for_each(process, &run->unmapped) {
		if (!process->has_binarys_name && run->unmapped.nr > 1)
			continue;
		has_tried = true;
		err = err ?: place_process(scan, run, process);
	}
	if (run->unmapped.nr && !has_tried)
		blame_note(
			scan->blame,
			"%s: no process has the same name as '%s'; use --pid to say which process ran that program",
			run->run->label, scan->options->binary);
	return err;
}

static void note_limits(struct scan *scan, const struct run_scan *run)
{
	struct blame *blame = scan->blame;
	const char *label = run->run->label, *binary = scan->options->binary;

	if (!run->nr_events) {
		blame_note(
			blame,
			"%s: events.jsonl has no events of this %s, so no functions can be named",
			label, scan->options->pid == MP_MISSING ? "run" : "process");
		return;
	}
	if (!run->run->is_ours && run->nr_in_kernel)
		blame_note(
			blame,
			"%s: %" PRIu64 " of %" PRIu64
			" events have an address in the kernel (ebpf-mem-profiler records all faults and calls that way); to get addresses in the program, record with mem-window --emit-events",
			label, run->nr_in_kernel, run->nr_events);
	if (!run->has_mappings && !binary && run->nr_unknown)
		blame_note(
			blame,
			"%s: no mappings were recorded, so code is shown as addresses; give the program's file with --binary",
			label);
	if (run->has_mappings && run->nr_unknown > run->nr_events / 20)
		blame_note(
			blame,
			"%s: %" PRIu64 " of %" PRIu64
			" events are outside all recorded mappings, so their code is shown as addresses",
			label, run->nr_unknown, run->nr_events);
	if (run->has_mappings && binary && !run->code.has_used_binary)
		blame_note(
			blame,
			"%s: --binary is not used, because no mapped file has the build id of '%s'",
			label, binary);
}

static int read_folder(struct scan *scan)
{
	const char *events = TEXTF("%s/" RUN_EVENTS_FILE, scan->first->run->folder);
	const char *mappings = TEXTF("%s/" RUN_MAPPINGS_FILE, scan->first->run->folder);
	int err = 0;

	if (access(events, F_OK))
		return 0;
	scan->has_events = true;
	if (!access(mappings, F_OK))
		err = jsonl_read(mappings, take_mapping, scan);
	for (struct run_scan *run = scan->first; run < scan->end; run++)
		err = err ?: code_map_finish(&run->code);
	err = err ?: jsonl_read(events, take_event, scan);
	for (struct run_scan *run = scan->first; !err && run < scan->end; run++) {
		err = place_processes(scan, run);
		note_limits(scan, run);
		code_map_fini(&run->code);
	}
	return err;
}

static int compare_runs(const void *left, const void *right)
{
	const struct recorded_run *a = ((const struct run_scan *)left)->run;
	const struct recorded_run *b = ((const struct run_scan *)right)->run;

	return a == b ? 0 : strcmp(a->folder, b->folder) ?: COMPARE(a, b);
}

static int list_runs(struct scan *scan)
{
	struct map seen = {};
	int err = 0;

	vec_for_each(ranking, &scan->blame->rankings) {
		struct code_map code = { &scan->modules,
					 scan->binary.module ? &scan->binary.mapping : NULL,
					 ranking->run->start_ts_iso };

		if (map_get(&seen, (uintptr_t)ranking->run))
			continue;
		err = err ?: map_put(&seen, (uintptr_t)ranking->run, ranking);
		err = err ?: vec_push(&scan->runs, (struct run_scan){ ranking->run, code });
	}
	map_fini(&seen, NULL);
	vec_sort(&scan->runs, compare_runs);
	return err;
}

static void move_into_binary(struct scan *scan, const struct run_scan *run, struct map *tallies)
{
	struct tally *tally;

	map_for_each(tally, tallies) {
		const struct unmapped_process *process = map_get(&run->unmapped, tally->pid);

		if (process && process->is_placed && is_in_module(tally->site, UNKNOWN_MODULE))
			tally->site =
				code_binary_site(&scan->binary, process->bias, tally->site->offset) ?:
					tally->site;
	}
}

/* Losses that no one counted show as a gap between the events and the windows. */
static bool note_shortfall(struct blame *blame, const struct blame_ranking *ranking)
{
	const struct recorded_run *run = ranking->run;
	u64 counted;

	if (ranking->window_id != BLAME_WHOLE_RUN || ranking->is_estimate || !ranking->total)
		return false;
	counted = run_total(run, ranking->metric);
	if (counted == MP_MISSING || ranking->total >= counted - counted / 20)
		return false;
	blame_note(blame,
		   "%s: events.jsonl has only %" PRIu64 " of the %" PRIu64
		   " %s, so each function's share is a share of the recorded events only",
		   run->label, ranking->total, counted, metric_name(ranking->metric));
	return true;
}

static int rank(struct scan *scan, struct blame_ranking *ranking)
{
	struct run_scan *run = bsearch(&(struct run_scan){ ranking->run }, scan->runs.items,
				       scan->runs.nr, sizeof(*run), compare_runs);
	int err;

	move_into_binary(scan, run, &ranking->tallies);
	err = blame_rank(scan->blame, ranking);
	run->has_shortfall = run->has_shortfall || note_shortfall(scan->blame, ranking);
	return err;
}

int blame_scan(struct blame *blame)
{
	guarded(scan_fini) struct scan scan = { blame, blame->options };
	const char *binary = blame->options->binary;
	int err = 0;

	if (binary)
		err = code_binary_open(&scan.binary, &scan.modules, binary);
	err = err ?: list_runs(&scan);
	for (size_t next = 0; !err && next < scan.runs.nr;) {
		scan.first = &scan.runs.items[next];
		while (next < scan.runs.nr &&
		       strcmp(scan.runs.items[next].run->folder, scan.first->run->folder) == 0)
			next++;
		scan.end = scan.runs.items + next;
		scan.latest = NULL;
		err = read_folder(&scan);
	}
	for (size_t i = 0; !err && scan.runs.items && i < blame->rankings.nr; i++)
		err = rank(&scan, &blame->rankings.items[i]);
	if (!err && binary && !scan.has_events)
		blame_note(
			blame,
			"--binary is not used, because no events of the chosen metrics were recorded; record with --emit-events");
	return err;
}
