// SPDX-License-Identifier: GPL-2.0-only
#include <memprof/step.h>

#include "core/lib/base/error.h"
#include "profilers/usage/listing.h"
#include "profilers/usage/live.h"
#include "profilers/usage/records.h"
#include "profilers/usage/terminal.h"

/* A measurement is repeated only after so many times the CPU time that it took. */
#define LIST_COST_FACTOR 33
#define PARTS_COST_FACTOR 50

struct schedule {
	u64 due_ns, period_ns;
};

/* A process or a cgroup that the user has opened. */
struct opened {
	int pid;
	struct memcg memcg;
	enum listing_kind opened_from;
	struct sheet first, latest; /* growth counts from the first */
	bool has_first, is_gone;
	live_row_vec rows;
	struct schedule schedule;
};

struct live {
	struct mp_node *node;
	struct survey *survey;
	struct tracker *tracker;
	struct schedule schedule;
	struct listing listings[NR_LISTING_KINDS], *listing;
	struct opened cgroup, process;
	bool is_searching, has_quit;
};

int live_check_options(struct mp_node *node)
{
	int err = mp_refuse(node, "cold top filter exit-N format output",
			    "--live only draws on the terminal; leave out one of the two options");

	if (err)
		return err;
	if (mp_is_nested(node))
		return mp_usage_error("--live emits no records, so it cannot be nested");
	if (mp_program_pid(mp_target(node)->program))
		return mp_usage_error(
			"--live needs the terminal for itself; start the program elsewhere, and give it with -p");
	if (!isatty(STDIN_FILENO) || !isatty(STDOUT_FILENO))
		return mp_usage_error(
			"--live needs a terminal, and standard %s is not one; for a pipe or a file, give -i 1s in place of --live, and over ssh use 'ssh -t'",
			isatty(STDOUT_FILENO) ? "input" : "output");
	return 0;
}

/* NULL while a list of processes or cgroups is shown. */
static struct opened *shown_opened(struct live *live)
{
	return live->listing->kind == LISTING_PROCESS_PARTS ? &live->process :
	       live->listing->kind == LISTING_CGROUP_PARTS  ? &live->cgroup :
							      NULL;
}

static const struct sheet *sheet_of(const struct opened *opened)
{
	return opened->latest.summary.scope ? &opened->latest : &opened->first;
}

static void opened_fini(struct opened *opened)
{
	memcg_close(&opened->memcg);
	sheet_fini(&opened->first);
	sheet_fini(&opened->latest);
	vec_fini(&opened->rows);
	*opened = (struct opened){};
}

static int list_parts(struct opened *opened)
{
	int err = 0;

	opened->rows.nr = 0;
	vec_for_each(part, &sheet_of(opened)->parts) {
		struct live_row row = live_row_new(usage_part_key(part), part->pid);

		row.name = part->name;
		row.kind = part->kind;
		row.is_estimated = part->estimated;
		row.is_pss_estimated = part->sampled && part->shared_bytes;
		row.figures[LIVE_SIZE] = live_figure_of(part->bytes);
		row.figures[LIVE_PSS] = live_figure_of(part->pss_bytes);
		row.figures[LIVE_SWAP] = live_figure_of(part->swap_bytes);
		if ((u64)part->growth_bytes != MP_MISSING)
			row.figures[LIVE_GROWTH] = (double)part->growth_bytes;
		err = err ?: vec_push(&opened->rows, row);
	}
	return err;
}

static int measure_parts(struct live *live, struct opened *opened)
{
	struct sheet sheet, *kept = opened->has_first ? &opened->latest : &opened->first;
	int err;

	/* Mounts come and go, and the number of a device is used again. */
	devices_fini(&live->survey->devices);
	sheet_init(&sheet, opened->pid ? scope_process : scope_cgroup);
	err = opened->pid ? process_survey(live->survey, &sheet, opened->pid) :
			    group_survey(live->survey, &sheet, &opened->memcg, NULL);
	opened->is_gone = err == -ESRCH || err == -ENOENT ||
			  (!err && opened->has_first && sheet.key != opened->first.key);
	if (err || opened->is_gone) {
		sheet_fini(&sheet);
		return opened->is_gone ? 0 : err;
	}
	sheet_close(&sheet, opened->has_first ? &opened->first : NULL);
	sheet_fini(kept);
	*kept = sheet;
	opened->has_first = true;
	return sheet.has_failed ? -ENOMEM : list_parts(opened);
}

static void put_heading(struct live *live, struct buf *line)
{
	const struct live_row *machine = &live->tracker->machine;
	const struct opened *opened = shown_opened(live);

	if (opened && opened->has_first) {
		struct sheet sheet = *sheet_of(opened);

		sheet.summary.growth_bytes = (s64)MP_MISSING;
		summary_describe(line, &sheet);
	} else if (!opened) {
		buf_printf(line, "Machine: %s of %s used, %s in swap, stall %s",
			   LIVE_FORMAT(machine, LIVE_SIZE), LIVE_FORMAT(machine, LIVE_LIMIT),
			   LIVE_FORMAT(machine, LIVE_SWAP), LIVE_FORMAT(machine, LIVE_STALL));
	}
}

static void put_state(struct live *live, struct buf *line)
{
	static const char *const nouns[] = { "Processes", "Cgroups", "Parts", "Parts" };
	const struct opened *opened = shown_opened(live);
	const struct listing *listing = live->listing;

	buf_printf(line, "%s: %zu", nouns[listing->kind], listing->shown.nr);
	if (*listing->search)
		buf_printf(line, " of %zu match '%s'", listing->rows->nr, listing->search);
	if (opened && opened->is_gone)
		buf_printf(line, ". The %s; these are its last figures",
			   opened->pid ? "process has ended" : "cgroup has been removed");
	else
		buf_printf(line, ", measured every %s",
			   MP_FORMAT(MP_UNIT_NANOSECONDS,
				     (opened ? &opened->schedule : &live->schedule)->period_ns));
}

static void put_keys(struct live *live, struct buf *line)
{
	enum listing_kind kind = live->listing->kind;

	if (live->is_searching) {
		buf_printf(line, "Search: %s_   (Enter keeps it, Esc clears it)",
			   live->listing->search);
		return;
	}
	buf_printf(line, "q quit  %sw why  / search  < > sort  r reverse  %s",
		   kind == LISTING_PROCESS_PARTS ? "" : "Enter open  ",
		   *live->listing->search    ? "Esc show all" :
		   kind == LISTING_PROCESSES ? "Tab cgroups" :
		   kind == LISTING_CGROUPS   ? "Tab processes" :
					       "Esc back");
}

static void draw(struct live *live)
{
	auto_buf struct buf heading = {}, state = {}, keys = {};
	const struct opened *opened = shown_opened(live);
	const char *unseen = opened ? sheet_of(opened)->summary.unseen : NULL;
	int width, height, nr_note_lines = 0;

	put_heading(live, &heading);
	put_state(live, &state);
	put_keys(live, &keys);
	terminal_begin(&width, &height);
	if (unseen)
		nr_note_lines = MIN(howmany((int)strlen(unseen), MAX(width, 1)), height / 4);
	terminal_put(0, 0, width, TERMINAL_BOLD, buf_string(&heading));
	terminal_put(1, 0, width, 0, buf_string(&state));
	listing_draw(live->listing, 2, width, height - 4 - nr_note_lines);
	for (int i = 0; i < nr_note_lines; i++)
		terminal_put(height - 1 - nr_note_lines + i, 0, width, 0,
			     TEXTF("%.*s", width, unseen + (size_t)i * width));
	terminal_put(height - 1, 0, width, TERMINAL_REVERSE, buf_string(&keys));
	terminal_show();
}

static void plan(struct schedule *schedule, u64 interval_ns, u64 start_cpu_ns, u64 cost_factor)
{
	u64 least_ns = (clock_ns(CLOCK_THREAD_CPUTIME_ID) - start_cpu_ns) * cost_factor;

	schedule->period_ns = MAX(howmany(least_ns, interval_ns), 1) * interval_ns;
	schedule->due_ns = now_ns() + schedule->period_ns;
}

/* Measures what is due. Returns 1 if anything was, and sets *@next_ns. */
static int measure(struct live *live, u64 *next_ns)
{
	bool has_interval = mp_option_given(live->node, "interval") && mp_interval_ns(live->node);
	u64 interval_ns = has_interval ? mp_interval_ns(live->node) : NS_PER_SEC, cpu_ns;
	struct opened *opened = shown_opened(live);
	int result = 0;

	if (now_ns() >= live->schedule.due_ns) {
		cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
		result = tracker_update(live->tracker) ?: 1;
		/* The first round reads more than the others, and has no rates yet. */
		plan(&live->schedule, interval_ns, cpu_ns,
		     has_interval || live->tracker->round == 1 ? 0 : LIST_COST_FACTOR);
	}
	*next_ns = live->schedule.due_ns;
	if (result < 0 || !opened || opened->is_gone)
		return result;
	if (now_ns() >= opened->schedule.due_ns) {
		cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
		result = measure_parts(live, opened) ?: 1;
		plan(&opened->schedule, interval_ns, cpu_ns, PARTS_COST_FACTOR);
	}
	*next_ns = MIN(*next_ns, opened->schedule.due_ns);
	return result;
}

static void open_selected(struct live *live)
{
	const struct live_row *row = listing_selected(live->listing);
	const struct memcg *memcg = NULL;
	enum listing_kind kind;
	struct opened *opened;
	int width, height;

	if (row && live->listing->kind == LISTING_CGROUPS)
		memcg = tracker_find_cgroup(live->tracker, row->key);
	if (!row || (!row->pid && !memcg))
		return;
	kind = memcg ? LISTING_CGROUP_PARTS : LISTING_PROCESS_PARTS;
	opened = memcg ? &live->cgroup : &live->process;
	opened_fini(opened);
	opened->pid = row->pid;
	opened->opened_from = live->listing->kind;
	if (memcg && memcg_open(&opened->memcg, memcg->path)) {
		error_clear();
		opened->is_gone = true;
	}
	/* The search for a cgroup's files may take seconds. */
	terminal_begin(&width, &height);
	terminal_put(0, 0, width, TERMINAL_BOLD, TEXTF("Measuring %s", row->name));
	terminal_show();
	live->listing = &live->listings[kind];
	listing_fini(live->listing);
	listing_init(live->listing, kind, &opened->rows);
}

/* Its report goes to the ordinary screen, where it can be scrolled and stays after the view. */
static void run_why(struct live *live)
{
	const struct live_row *row = listing_selected(live->listing);
	const struct opened *opened = shown_opened(live);
	int pid = row && row->pid ? row->pid : opened ? opened->pid : 0, err;
	const char *cgroup = opened ? opened->memcg.path : row ? row->name : NULL;
	char *subject = pid ? TEXTF("%d", pid) : TEXTF("%s", cgroup ?: "");
	const char *words[] = { "why", pid ? "-p" : "--cgroups", subject, NULL };

	if (!*subject || (opened && opened->is_gone))
		return;
	/* A comma would divide the path in two, so the path becomes a regular expression. */
	for (char *comma = subject; (comma = strchr(comma, ','));)
		*comma = '.';
	terminal_leave();
	err = mp_run_step(live->node, &(struct mp_step){ words, MP_STEP_SHOWN });
	if (err)
		error_report(err);
	error_clear();
	terminal_await_enter("Press Enter to return to the live view.");
	terminal_enter();
}

static void edit_search(struct live *live, int key)
{
	struct listing *listing = live->listing;
	size_t size = strlen(listing->search);

	live->is_searching &= key != '\n' && key != TERMINAL_ESCAPE;
	if (key == TERMINAL_ESCAPE) {
		*listing->search = '\0';
	} else if (key == TERMINAL_BACKSPACE) {
		/* The later bytes of a UTF-8 character go with its first. */
		while (size && (listing->search[--size] & 0xc0) == 0x80)
			;
		listing->search[size] = '\0';
	} else if (key > UCHAR_MAX) {
		listing_take_key(listing, key);
	} else if (key >= ' ' && size + 1 < sizeof(listing->search)) {
		listing->search[size] = (char)key;
		listing->search[size + 1] = '\0';
		listing_rewind(listing);
	}
}

static void take_key(struct live *live, int key)
{
	const struct opened *opened = shown_opened(live);

	if (live->is_searching || (key == TERMINAL_ESCAPE && *live->listing->search))
		edit_search(live, key);
	else if (key == '/')
		live->is_searching = true;
	else if (key == 'q')
		live->has_quit = true;
	else if (key == '\n')
		open_selected(live);
	else if (key == 'w')
		run_why(live);
	else if (opened && (key == TERMINAL_ESCAPE || key == TERMINAL_BACKSPACE))
		live->listing = &live->listings[opened->opened_from];
	else if (!opened && key == '\t')
		live->listing =
			&live->listings[live->listing->kind == LISTING_CGROUPS ? LISTING_PROCESSES :
										 LISTING_CGROUPS];
	else
		listing_take_key(live->listing, key);
}

static int interact(struct live *live)
{
	u64 deadline_ns = mp_deadline_ns(live->node), next_ns;
	int key = TERMINAL_NO_KEY;

	while (!live->has_quit && terminal_is_wanted() && now_ns() < deadline_ns) {
		int result = measure(live, &next_ns);

		if (result < 0 || live->tracker->has_ended)
			return MIN(result, 0);
		if (result || key != TERMINAL_NO_KEY) {
			result = listing_arrange(live->listing);
			if (result)
				return result;
			draw(live);
		}
		key = terminal_read_key(excess(MIN(next_ns, deadline_ns), now_ns()));
		if (key != TERMINAL_NO_KEY)
			take_key(live, key);
	}
	return 0;
}

int live_run(struct mp_node *node, struct survey *survey, struct tracker *tracker)
{
	struct live live = { node, survey, tracker };
	const live_row_vec *rows[] = { &tracker->process_rows, &tracker->cgroup_rows,
				       &live.cgroup.rows, &live.process.rows };
	int err;

	for (int kind = 0; kind < NR_LISTING_KINDS; kind++)
		listing_init(&live.listings[kind], kind, rows[kind]);
	live.listing =
		&live.listings[tracker->is_processes || tracker->is_machine ? LISTING_PROCESSES :
									      LISTING_CGROUPS];
	err = terminal_open() ?: interact(&live);
	terminal_close();
	if (!err && tracker->has_ended)
		mp_note(tracker->is_processes ? "the target has ended" :
						"the cgroup has been removed");
	array_for_each(listing, live.listings)
		listing_fini(listing);
	opened_fini(&live.cgroup);
	opened_fini(&live.process);
	return err;
}
