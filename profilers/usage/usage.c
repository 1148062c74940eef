// SPDX-License-Identifier: GPL-2.0-only
/* usage: where the memory of a process, a cgroup or the machine is now. */
#include <sys/stat.h>

#include "core/lib/base/error.h"
#include "core/lib/proc/cgroup_hierarchy.h"
#include "core/lib/proc/procfs.h"
#include "profilers/usage/live.h"
#include "profilers/usage/records.h"
#include "profilers/usage/survey.h"

#define TEXT_TOP 15
#define FAMILY_TEXT_TOP 3
#define RECORDS_TOP 1000

/* --cold measures after 1, 2, 4 and 8 of these steps. */
#define COLD_STEPS 8

typedef VEC(struct sheet) sheet_vec;

struct usage {
	struct survey survey;
	u64 top, cold_ns;
	bool is_live;

	VEC(struct memcg) cgroups; /* of the target; for the machine, the root if there is one */
	bool is_machine, is_processes;
	struct memcg of_process; /* the latest process's, since the next has mostly the same */
	sheet_vec previous;	 /* the latest report, or the start of the window of --cold */
	bool has_reported;

	u64 cold_start_ns, cold_steps;
	usage_window_vec windows;
};

static void sheets_fini(sheet_vec *sheets)
{
	vec_for_each(sheet, sheets)
		sheet_fini(sheet);
	vec_fini(sheets);
}

static const struct sheet *find_previous(const struct usage *usage, const char *scope, u64 key)
{
	vec_for_each(sheet, &usage->previous) {
		if (sheet->key == key && sheet->summary.scope == scope)
			return sheet;
	}
	return NULL;
}

/* Moves a sheet to the list, unless measuring it ended in @err. What is gone is no failure. */
static int keep_sheet(const struct usage *usage, sheet_vec *sheets, struct sheet *sheet, int err)
{
	if (!err) {
		sheet_close(sheet, usage->cold_ns ?
					   NULL :
					   find_previous(usage, sheet->summary.scope, sheet->key));
		err = sheet->has_failed ? -ENOMEM : vec_push(sheets, *sheet);
	}
	if (err)
		sheet_fini(sheet);
	return err == -ESRCH || err == -ENOENT ? 0 : err;
}

static void add_limits_of_process(struct usage *usage, struct sheet *sheet)
{
	auto_buf struct buf text = {};
	const char *path = cgroup_of_process(&text, sheet->pid, "memory");
	struct memcg *memcg = &usage->of_process;

	if (!path)
		return;
	if (!memcg->path || strcmp(memcg->path, path) != 0) {
		memcg_close(memcg);
		if (memcg_open_of_process(memcg, sheet->pid)) {
			memcg_close(memcg);
			error_clear();
			return;
		}
	}
	summary_read_limits(sheet, &sheet->summary, memcg);
}

static int measure_processes(struct mp_node *node, sheet_vec *sheets)
{
	struct usage *usage = mp_state(node);
	auto_ints int_vec pids = {};
	int err = processes_list_target(mp_target(node), &pids);
	struct sheet sheet;

	for (size_t i = 0; !err && i < pids.nr; i++) {
		sheet_init(&sheet, scope_process);
		err = process_survey(&usage->survey, &sheet, pids.items[i]);
		if (!err)
			add_limits_of_process(usage, &sheet);
		err = keep_sheet(usage, sheets, &sheet, err);
	}
	if (err || sheets->nr < 2)
		return err;
	sheet_init(&sheet, scope_family);
	vec_for_each(process, sheets)
		family_add(&sheet, process);
	return keep_sheet(usage, sheets, &sheet, 0);
}

static int measure_group(struct usage *usage, sheet_vec *sheets, const struct memcg *memcg)
{
	const char *scope = usage->is_machine ? scope_machine : scope_cgroup;
	const struct sheet *at_start = NULL;
	struct sheet sheet;

	if (usage->survey.cold > COLD_MARKING)
		at_start = find_previous(usage, scope, usage->is_machine ? 0 : memcg->id);
	sheet_init(&sheet, scope);
	return keep_sheet(usage, sheets, &sheet,
			  group_survey(&usage->survey, &sheet, memcg, at_start));
}

static int measure(struct mp_node *node, sheet_vec *sheets)
{
	struct usage *usage = mp_state(node);
	int err = 0;

	/* Mounts come and go, and the number of a device is used again. */
	devices_fini(&usage->survey.devices);
	if (usage->is_processes)
		return measure_processes(node, sheets);
	if (usage->is_machine)
		return measure_group(usage, sheets,
				     usage->cgroups.nr ? usage->cgroups.items : NULL);
	vec_for_each(memcg, &usage->cgroups)
		err = err ?: measure_group(usage, sheets, memcg);
	return err;
}

static size_t choose_top(struct mp_node *node, const sheet_vec *sheets)
{
	const struct usage *usage = mp_state(node);

	if (usage->top)
		return usage->top;
	if (!mp_prints_text(node) || mp_filter_text(node))
		return RECORDS_TOP;
	return usage->is_processes && sheets->nr > 1 ? FAMILY_TEXT_TOP : TEXT_TOP;
}

static void suggest_inherit(struct mp_node *node, const sheet_vec *sheets)
{
	auto_ints int_vec children = {};

	if (sheets->nr != 1 || !sheets->items->pid || mp_target(node)->inherit ||
	    !mp_prints_text(node))
		return;
	proc_list_children(&children, sheets->items->pid);
	if (children.nr > ints_contain(&children, getpid()))
		mp_note("the process has children; add --inherit to see them too, and the memory that they share");
}

/* Reports the sheets, and keeps them as the previous ones. @start_ns is 0 for no interval. */
static int report_sheets(struct mp_node *node, sheet_vec *sheets, u64 start_ns, u64 time_ns)
{
	struct usage *usage = mp_state(node);
	MP_AUTO_REPORT struct mp_report *text = mp_report_new(node);
	struct usage_report report = { node, text, time_ns, choose_top(node, sheets),
				       &usage->windows };
	int err = 0;

	if (start_ns && sheets->nr) {
		if (usage->has_reported)
			mp_report_gap(text);
		mp_report_interval(text, start_ns, time_ns);
	}
	vec_for_each(sheet, sheets) {
		if (sheet != sheets->items)
			mp_report_gap(text);
		err = err ?: usage_report_sheet(&report, sheet);
	}
	err = err ?: mp_report_print(text);
	if (!err && !usage->has_reported)
		suggest_inherit(node, sheets);
	usage->has_reported |= sheets->nr > 0;
	sheets_fini(&usage->previous);
	usage->previous = *sheets;
	*sheets = (sheet_vec){};
	return err;
}

static int measure_and_report(struct mp_node *node, u64 start_ns, u64 time_ns)
{
	guarded(sheets_fini) sheet_vec sheets = {};
	const struct usage *usage = mp_state(node);
	int err = measure(node, &sheets);

	if (!err && !sheets.nr && !usage->is_processes) {
		mp_note("the cgroup has been removed");
		mp_done(node);
	}
	return err ?: report_sheets(node, &sheets, start_ns, time_ns);
}

static int measure_window(struct mp_node *node, bool is_last)
{
	guarded(sheets_fini) sheet_vec sheets = {};
	struct usage *usage = mp_state(node);
	u64 time_ns = now_ns();
	int err;

	usage->survey.cold = is_last ? COLD_ENDING : COLD_WITHIN;
	err = measure(node, &sheets);
	vec_for_each(sheet, &sheets) {
		const struct usage_summary *summary = &sheet->summary;

		if (!err && summary->cold_bytes != MP_MISSING)
			err = vec_push(&usage->windows,
				       (struct usage_window){
					       summary->scope, NULL, time_ns - usage->cold_start_ns,
					       excess(summary->bytes, summary->cold_bytes),
					       summary->cold_bytes, sheet->key });
	}
	return err || !is_last ? err : report_sheets(node, &sheets, 0, time_ns);
}

static int end_cold_step(struct mp_node *node)
{
	struct usage *usage = mp_state(node);
	u64 steps = (now_ns() - usage->cold_start_ns) / (usage->cold_ns / COLD_STEPS);

	if (steps >= COLD_STEPS) {
		mp_done(node);
		return mp_set_timer(node, 0, end_cold_step);
	}
	if (steps < MAX(2 * usage->cold_steps, 1))
		return 0;
	usage->cold_steps = UINT64_C(1) << (63 - __builtin_clzll(steps));
	return measure_window(node, false);
}

static int begin_cold(struct mp_node *node)
{
	struct usage *usage = mp_state(node);
	auto_ints int_vec pids = {};
	size_t nr_denied = 0;
	int err = 0;

	usage->survey.cold = COLD_MARKING;
	usage->survey.clearer.occasion = "up to 5 times under --cold";
	if (usage->is_processes)
		err = processes_list_target(mp_target(node), &pids);
	else
		err = measure(node, &usage->previous);
	vec_for_each(sheet, &usage->previous) {
		vec_for_each(part, &sheet->parts)
			err = err ?: part->pid ? vec_push(&pids, part->pid) : 0;
	}
	for (size_t i = 0; !err && i < pids.nr; i++) {
		err = cold_begin(&usage->survey, pids.items[i]);
		nr_denied += err == -EACCES;
		err = err == -EACCES ? 0 : err;
	}
	if (!err && usage->is_processes && nr_denied && nr_denied == pids.nr)
		return mp_error(
			EACCES,
			"--cold must read the mappings of process %d, and this user may not; run memprof as root",
			pids.items[0]);
	usage->cold_start_ns = now_ns();
	return err ?: mp_set_timer(node, usage->cold_ns / COLD_STEPS, end_cold_step);
}

static int report_first(struct mp_node *node)
{
	int err = mp_set_timer(node, 0, report_first) ?: measure_and_report(node, 0, now_ns());

	if (!mp_interval_ns(node))
		mp_done(node);
	return err;
}

static int show_live(struct mp_node *node)
{
	struct usage *usage = mp_state(node);
	guarded(tracker_fini) struct tracker tracker = { mp_target(node), usage->cgroups.items,
							 usage->cgroups.nr, usage->is_machine,
							 usage->is_processes };
	int err = live_run(node, &usage->survey, &tracker);

	mp_done(node);
	return err;
}

static int usage_start(struct mp_node *node, u64 time_ns)
{
	const struct usage *usage = mp_state(node);

	if (usage->is_live)
		return show_live(node);
	if (usage->cold_ns)
		return begin_cold(node);
	/* PROGRAM is still a copy of memprof. */
	if (mp_program_pid(mp_target(node)->program))
		return 0;
	/* A parent starts after its sources. */
	return mp_is_nested(node) ? mp_set_timer(node, NS_PER_US, report_first) :
				    report_first(node);
}

static int usage_interval(struct mp_node *node, u64 start_ns, u64 end_ns)
{
	const struct usage *usage = mp_state(node);
	u64 interval_ns = mp_interval_ns(node);

	/* A last interval that has hardly begun would only repeat the one before. */
	if (!interval_ns || usage->is_live ||
	    (usage->has_reported && end_ns >= mp_end_ns(node) &&
	     end_ns - start_ns < interval_ns / 4))
		return 0;
	return measure_and_report(node, start_ns, end_ns);
}

static int usage_finish(struct mp_node *node)
{
	const struct usage *usage = mp_state(node);
	int err = usage->cold_start_ns ? measure_window(node, true) : 0;

	if (err || usage->has_reported || usage->is_live || mp_is_nested(node) ||
	    !usage->is_processes)
		return err;
	if (!mp_program_pid(mp_target(node)->program))
		return mp_error(
			ESRCH,
			"the target has no process with memory of its own: its processes have exited, or are kernel threads");
	mp_note("%s ended before the first report; give a shorter -i, or use 'memprof heap --rss'",
		mp_program_name(mp_target(node)->program));
	return 0;
}

static int open_cgroups(struct usage *usage, const struct mp_target *target)
{
	struct memcg *memcg;
	int err = 0;

	vec_for_each(cgroup, &target->cgroups) {
		memcg = err ? NULL : vec_add(&usage->cgroups);
		err = err ?: memcg ? memcg_open(memcg, cgroup->path) : -ENOMEM;
		usage->is_machine |= !err && memcg->is_root;
	}
	if (target->cgroups.nr)
		return err;
	usage->is_machine = true;
	memcg = vec_add(&usage->cgroups);
	if (memcg && !memcg_open_top(memcg))
		usage->cgroups.nr = 0;
	return memcg ? 0 : -ENOMEM;
}

static int check_options(struct mp_node *node)
{
	const struct usage *usage = mp_state(node);
	const struct mp_strings *folders = &usage->survey.folders;
	struct stat status;
	int err = 0;

	if (usage->cold_ns && mp_program_pid(mp_target(node)->program))
		return mp_usage_error(
			"--cold cannot start a program; start the program first, and give it with -p");
	if (usage->cold_ns)
		err = mp_refuse(
			node, "interval brief",
			"--cold reads every mapping and reports once; leave out one of the two options");
	if (!err && (usage->is_processes || usage->survey.is_brief))
		err = mp_refuse(
			node, "search search-time",
			"usage searches for cached files only for a cgroup or the machine, and not with --brief");
	if (!err && (!usage->is_processes || usage->survey.is_brief))
		err = mp_refuse(
			node, "zeros",
			"it reads the mappings of processes; give -p, and leave out --brief");
	for (size_t i = 0; !err && i < folders->nr; i++) {
		if (stat(folders->items[i], &status) || !S_ISDIR(status.st_mode))
			err = mp_usage_error("--search takes a folder, and '%s' is not a folder",
					     folders->items[i]);
	}
	return err;
}

static int usage_setup(struct mp_node *node)
{
	const struct mp_target *target = mp_target(node);
	struct usage *usage = mp_state(node);
	int err;

	usage->is_processes = mp_target_is_tasks(target) || target->comm[0];
	err = usage->is_live ? live_check_options(node) : 0;
	err = err ?: check_options(node);
	if (!err && !usage->is_processes)
		err = open_cgroups(usage, target);
	if (!usage->survey.is_brief)
		frames_open(&usage->survey.frames);
	if (!mp_interval_ns(node) && !usage->cold_ns &&
	    (mp_program_pid(target->program) || mp_option_given(node, "duration")) &&
	    (!mp_is_nested(node) || mp_program_pid(target->program)))
		mp_set_interval_ns(node, NS_PER_SEC);
	err = err ?: mp_declare_unfiltered(node, &usage_summary_event);
	if (!err && !usage->is_processes)
		err = mp_declare_unfiltered(node, &usage_cgroup_event);
	return err || !usage->cold_ns ? err : mp_declare_unfiltered(node, &usage_window_event);
}

static void usage_destroy(struct mp_node *node)
{
	struct usage *usage = mp_state(node);

	frames_close(&usage->survey.frames);
	devices_fini(&usage->survey.devices);
	map_fini(&usage->survey.uncleared, free);
	referenced_clearer_fini(&usage->survey.clearer);
	vec_for_each(memcg, &usage->cgroups)
		memcg_close(memcg);
	vec_fini(&usage->cgroups);
	memcg_close(&usage->of_process);
	sheets_fini(&usage->previous);
	vec_fini(&usage->windows);
}

#define AT(member) offsetof(struct usage, member)

static const struct mp_option usage_options[] = {
	{ "live", 0, MP_OPTION_FLAG, AT(is_live), NULL,
	  "Show an interactive list of processes and cgroups, like htop" },
	{ "cold", 0, MP_OPTION_SECONDS, AT(cold_ns), "SECONDS",
	  "Watch for this long, then show the working set and the memory that was not used",
	  .min = NS_PER_MS },
	{ "brief", 0, MP_OPTION_FLAG, AT(survey.is_brief), NULL,
	  "Read only the kernel's counters. This is faster, but does not name mappings or files" },
	{ "zeros", 0, MP_OPTION_FLAG, AT(survey.counts_zeros), NULL,
	  "Estimate how much of a process's transparent huge pages contains only zeros" },
	{ "top", 0, MP_OPTION_UINT, AT(top), "ROWS",
	  "List this many parts, and sum the rest by kind (default: 15 in text, 1000 in JSON and CSV)",
	  .min = 1 },
	{ "search", 0, MP_OPTION_LIST, AT(survey.folders), "DIR",
	  "Search this folder for cached files first, even if that reads file names from disk",
	  .completion = MP_COMPLETE_FOLDER },
	{ "search-time", 0, MP_OPTION_SECONDS, AT(survey.search_ns), "SECONDS",
	  "Stop the search for cached files after this long", .default_value = "2s" },
	{},
};

static const struct mp_help usage_help = {
	.topic = MP_TOPIC_USAGE,
	.examples = "  memprof usage -p PID\n"
		    "  memprof usage -p PID --inherit\n"
		    "  memprof usage --cgroups db.service -i 5s\n"
		    "  memprof usage --cgroups pid:PID --cold 60s\n"
		    "  memprof usage --live\n"
		    "  memprof usage\n",
	.events = (const struct mp_event *const[]){ &usage_summary_event, &usage_cgroup_event,
						    &usage_window_event, NULL },
	.replaces = "pmap smem free slabtop fincore vmtouch htop",
};

static const struct mp_profiler usage_profiler = {
	.version = MP_INTERFACE_VERSION,
	.flags = MP_OWN_TEXT | MP_LIVE_ONLY,
	.name = "usage",
	.summary = "Show where the memory of a process, a container or the machine is now",
	.usage = "[options] [-- PROGRAM ARGS]",
	.help = "usage splits the memory of a process by mapping. It splits the memory of a cgroup by\n"
		"process, cached file and kind of kernel memory. Without a target, it shows the whole\n"
		"machine. It answers at once and stops no process. With -i, it keeps running and shows\n"
		"what changed.\n",
	.options = usage_options,
	.state_size = sizeof(struct usage),
	.emits = &usage_event,
	.setup = usage_setup,
	.start = usage_start,
	.interval = usage_interval,
	.finish = usage_finish,
	.destroy = usage_destroy,
	.refuses = MP_STACK_OPTIONS " tids cpus record overwrite mmap-pages watermark order",
	.more_help = &usage_help,
};
MP_REGISTER(usage_profiler);
