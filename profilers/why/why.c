// SPDX-License-Identifier: GPL-2.0-only
/* why: from "it uses too much memory" to the cause. This file decides which step runs when. */
#include <memprof/page.h>

#include "core/lib/proc/procfs.h"
#include "profilers/why/why.h"

#define DEFAULT_DURATION_NS (10 * NS_PER_SEC)
/* A watch has three rounds, each of which ends in a full look. */
#define NR_ROUNDS 3
#define LOOKS_PER_ROUND 8
/* The other looks are full only if that takes less than this part of the time. */
#define LOOK_COST_SHARE 50
#define MAX_STEP_NS (2 * NS_PER_SEC)
#define MAX_START_NS (400 * NS_PER_MS)
#define MAX_SNAPSHOTS 4
#define MIN_SNAPSHOT_BYTES MIB
#define MIN_WATCHED_PRESSURE 0.02

static bool goes_on(const struct why *why)
{
	return !why->has_ended && !mp_stop_requested();
}

static void wait_until(struct why *why, u64 time_ns)
{
	for (u64 now; (now = now_ns()) < time_ns && !mp_stop_requested();) {
		if (why->program_pid && mp_program_has_exited(mp_target(why->node)->program))
			return;
		report_progress(why, TEXTF("watching (%" PRIu64 " s)",
					   (now - mp_start_ns(why->node)) / NS_PER_SEC));
		mp_wait(-1, (int)MIN(howmany(time_ns - now, NS_PER_MS), 1000));
	}
}

/* So far there are too few looks to tell growth from a swing. */
static bool may_grow(const struct member *member)
{
	const series *sizes = &member->account.total;

	return series_last(*sizes) > sizes->items->bytes + MIN_GROWTH_BYTES / (2 * NR_ROUNDS);
}

static bool wants_snapshot(const struct why *why, const struct member *member, bool is_last)
{
	const struct account *account = &member->account;

	if (series_last(account->sums[CAUSE_HEAP]) + series_last(account->sums[CAUSE_MAPPINGS]) <
	    MIN_SNAPSHOT_BYTES)
		return false;
	if (member->latest.summary && heaps_is_outdated(member, why->end_ns) &&
	    (is_last || why->duration_ns == UINT64_MAX))
		return true;
	if (is_last)
		return !member->latest.summary || may_grow(member);
	/* A PROGRAM may exit at any time, so it has further snapshots while they are cheap. */
	if (member->latest.summary)
		return why->program_pid && may_grow(member) &&
		       member->paused_ns < why->max_pause_ns / 8;
	return why->program_pid || may_grow(member);
}

/* The latest look must be a full one. */
static int take_snapshots(struct why *why, bool is_last)
{
	guarded(members_fini) member_vec ranked = {};
	int err = looks_rank_members(why, why->end_ns, &ranked);
	bool is_first = true;

	for (size_t i = 0; !err && i < MIN(ranked.nr, MAX_SNAPSHOTS) && goes_on(why); i++) {
		if (!why->max_pause_ns || !wants_snapshot(why, ranked.items[i], is_last))
			continue;
		/* Its parts must be as they are now, and the snapshot before this one took time. */
		err = take(is_first) ? 0 : looks_take(why, true);
		err = err ?: heaps_take(why, ranked.items[i]);
	}
	/* Else a share of a growing heap could be larger than the whole. */
	return err || is_first || !goes_on(why) ? err : looks_take(why, true);
}

static int sample_faults(struct why *why, u64 duration_ns)
{
	guarded(members_fini) member_vec ranked = {};
	int err = looks_rank_members(why, why->end_ns, &ranked);

	vec_for_each(member, &ranked) {
		if (!err && may_grow(*member))
			return sites_sample_faults(why, *member, duration_ns);
	}
	return err;
}

static int watch_stalls(struct why *why, u64 duration_ns)
{
	double pressure = rules_pressure(why);

	if (isnan(pressure) ? !rules_is_near_limit(why) : pressure < MIN_WATCHED_PRESSURE)
		return 0;
	if (!geteuid())
		return sites_watch_stalls(why, duration_ns);
	why_note(why, "Run memprof as root to see which threads wait for memory, and where.");
	return 0;
}

static int run_round(struct why *why, size_t round, u64 length_ns)
{
	u64 start_ns = now_ns(), step_ns = MIN(length_ns / 2, MAX_STEP_NS);
	int err = round == 1 ? sample_faults(why, step_ns) :
		  round == 2 ? watch_stalls(why, step_ns) :
			       0;

	for (u64 i = 1; !err && i <= LOOKS_PER_ROUND && goes_on(why); i++) {
		u64 due_ns = start_ns + i * (length_ns / LOOKS_PER_ROUND);
		bool is_early_program = why->program_pid && !round && (i == 2 || i == 4);
		bool is_needed = i == LOOKS_PER_ROUND || is_early_program;

		if (now_ns() > due_ns && !is_needed)
			continue;
		wait_until(why, due_ns);
		err = looks_take(why, is_needed || mp_stop_requested() ||
					      LOOK_COST_SHARE * why->full_look_cost_ns <
						      now_ns() - why->end_ns);
		if (!err && is_early_program)
			err = take_snapshots(why, false);
	}
	return err;
}

static int watch(struct why *why)
{
	bool has_limit = why->duration_ns != UINT64_MAX;
	u64 length_ns = (has_limit ? why->duration_ns : DEFAULT_DURATION_NS) / NR_ROUNDS;
	int err;

	if (why->program_pid)
		wait_until(why, now_ns() + MIN(length_ns / LOOKS_PER_ROUND, MAX_START_NS));
	report_progress(why, NULL);
	err = looks_show(why) ?: looks_take(why, true);
	for (size_t round = 0; !err && goes_on(why) && (round < NR_ROUNDS || !has_limit); round++) {
		bool is_last = has_limit && round == NR_ROUNDS - 1;

		/* Without a limit the rounds get longer, so that the accounts stay small. */
		err = run_round(why, round, MAX(length_ns, round * length_ns / NR_ROUNDS));
		if (!err && (is_last || !round || !has_limit || why->program_pid))
			err = take_snapshots(why, is_last || (!has_limit && !round));
	}
	return err;
}

static int announce(struct why *why)
{
	const struct mp_target *target = mp_target(why->node);
	const char *duration = mp_option_text(why->node, "duration") ?:
				       TEXTF("%" PRIu64, DEFAULT_DURATION_NS / NS_PER_SEC);
	auto_buf struct buf plan = {};
	char *unit;

	buf_printf(&plan, "Watching %s ",
		   why->cgroup ? TEXTF("the cgroup %s", target->cgroups.items->path) :
		   why->program_pid ?
				 TEXTF("%s and its children", mp_program_name(target->program)) :
		   target->tasks.nr ? TEXTF("process %s and its children", why_living_pids(why)) :
				      TEXTF("the processes named %s", target->comm_list));
	if (strtod(duration, &unit) > 0)
		buf_printf(&plan, "for %s%s.", duration, *unit ? "" : "s");
	else
		buf_puts(&plan, "until the target ends, or until you press Ctrl-C.");
	buf_puts(
		&plan,
		" If memory grows, page faults are sampled. If threads wait for memory, their stalls are traced.");
	if (why->max_pause_ns)
		buf_printf(
			&plan,
			" Heap snapshots may pause up to %d processes, each for at most %s in total. No code is loaded into the target.",
			MAX_SNAPSHOTS, MP_FORMAT(MP_UNIT_NANOSECONDS, why->max_pause_ns));
	else
		buf_puts(&plan, " No process is paused, and no code is loaded into the target.");
	if (!mp_prints_text(why->node) || mp_option_given(why->node, "output")) {
		mp_note("%s", buf_string(&plan));
		return 0;
	}
	buf_puts(&plan, " The table shows the memory at the start.");
	return report_paragraph(why, buf_string(&plan));
}

static int check_target(struct why *why, const struct mp_target *target)
{
	if (mp_target_is_threads(target))
		return mp_usage_error(
			"the threads of a process share their memory; give -p in place of -t");
	if (target->cgroups.nr > 1)
		return mp_usage_error(
			"why examines one cgroup, and --cgroups names %zu; give one of these cgroups, or their parent",
			target->cgroups.nr);
	if (target->cgroups.nr) {
		const char *path = target->cgroups.items->path;

		/* A comma would divide the path in two. */
		why->cgroup =
			strchr(path, ',') ? mp_option_text(why->node, "cgroups") ?: path : path;
	}
	why->program_pid = mp_program_pid(target->program);
	return 0;
}

static int why_setup(struct mp_node *node)
{
	static const struct mp_event *const details[] = { &why_evidence_event, &why_sample_event,
							  &why_summary_event };
	struct why *why = mp_state(node);
	int err;

	why->node = node;
	mp_offer_page(node);
	why->emits_evidence = !mp_filter_text(node) && !mp_option_given(node, "exit-N");
	err = check_target(why, mp_target(node));
	if (!err && why->only_explains) {
		mp_done(node);
		return announce(why);
	}
	if (err || !why->emits_evidence)
		return err;
	array_for_each(event, details)
		err = err ?: mp_declare_unfiltered(node, *event);
	mp_declare_stacks(node);
	return err ?: mp_declare_step(node, "usage") ?: mp_declare_step(node, "snapshot");
}

/* The run itself reads nothing, so it ends at once, and the steps run in finish(). */
static int why_start(struct mp_node *node, u64 time_ns)
{
	struct why *why = mp_state(node);
	u64 end_ns = MIN(mp_end_ns(node), mp_deadline_ns(node));

	if (end_ns != UINT64_MAX)
		why->duration_ns = end_ns - time_ns;
	else
		why->duration_ns =
			mp_option_given(node, "duration") ? UINT64_MAX : DEFAULT_DURATION_NS;
	mp_done(node);
	return announce(why);
}

static int why_finish(struct mp_node *node)
{
	struct why *why = mp_state(node);
	int err = watch(why);

	report_progress(why, NULL);
	if (!err && !why->summary && !why->program_pid)
		return mp_error(ESRCH, "the target ended before it could be measured");
	return err ?: rules_judge(why) ?: report_findings(why);
}

static void why_destroy(struct mp_node *node)
{
	struct why *why = mp_state(node);

	looks_fini(why);
	vec_for_each(finding, &why->findings)
		vec_fini(&finding->rows);
	vec_fini(&why->findings);
	vec_fini(&why->stalls);
	records_fini(&why->received);
	buf_fini(&why->unseen);
	interns_fini(&why->texts);
}

static const struct mp_option why_options[] = {
	{ "max-pause", 0, MP_OPTION_SECONDS, offsetof(struct why, max_pause_ns), "SECONDS",
	  "Limit the total time for which heap snapshots pause each process. With 0, no snapshot is taken",
	  0, 3600 * NS_PER_SEC, .default_value = "500ms" },
	{ "top", 0, MP_OPTION_UINT, offsetof(struct why, top), "ROWS",
	  "Show at most this many findings", 1, INT32_MAX, .default_value = "5" },
	{ "explain", 0, MP_OPTION_FLAG, offsetof(struct why, only_explains), NULL,
	  "Print what why would do to the target, and exit" },
	{},
};

static const struct mp_help why_help = {
	.topic = MP_TOPIC_USAGE,
	.examples = "  memprof why -p PID\n"
		    "  memprof why -p PID -o report.html\n"
		    "  memprof why --cgroups /system.slice/db.service --duration 60\n"
		    "  memprof why -- PROGRAM\n",
	.events = (const struct mp_event *const[]){ &why_evidence_event, &why_sample_event,
						    &why_summary_event, NULL },
};

static const struct mp_profiler why_profiler = {
	.version = MP_INTERFACE_VERSION,
	.flags = MP_OWN_TEXT | MP_LIVE_ONLY | MP_NEEDS_TARGET,
	.name = "why",
	.summary = "Find out why a process or a container uses so much memory",
	.usage = "[options] -p PID | --cgroups CGROUP | -- PROGRAM ARGS",
	.help = "Start here if something uses too much memory. why prints the current memory usage, and\n"
		"watches the target for 10 seconds or for --duration. It then prints a few findings. Each\n"
		"finding has a cause, the evidence, and what to do. Child processes are included. why may\n"
		"pause a process briefly, but loads no code into it. JSON and CSV output also has the\n"
		"records of usage and snapshot on which the findings are based.\n",
	.options = why_options,
	.state_size = sizeof(struct why),
	.emits = &finding_event,
	.setup = why_setup,
	.start = why_start,
	.finish = why_finish,
	.destroy = why_destroy,
	.refuses = MP_STACK_OPTIONS
	" cpus interval overwrite mmap-pages watermark order record input symfs",
	.more_help = &why_help,
};
MP_REGISTER(why_profiler);
