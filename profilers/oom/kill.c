// SPDX-License-Identifier: GPL-2.0-only
/* From the record of a kill to its report, by way of the snapshot. */
#include <memprof/step.h>

#include "core/lib/base/error.h"
#include "core/lib/base/file.h"
#include "core/lib/base/format.h"
#include "core/lib/base/wall_clock.h"
#include "core/lib/proc/cgroup_hierarchy.h"
#include "core/lib/proc/procfs.h"
#include "profilers/oom/oom.h"
#include "profilers/oom/report.h"

/* Until then, what the other processes hold is taken to be what they held at the kill. */
#define RECENT_NS (3 * NS_PER_SEC)

struct explanation {
	struct oom_kill kill;
	struct mp_record record;
	struct buf cgroup, victim_cgroup;
	struct watched_cgroup *watched; /* or NULL */
	struct tracer *holder;		/* or NULL */
	bool is_later_victim;		/* an earlier victim of the same OOM was reported */
	bool is_reported;
};

static int take_usage(struct mp_node *node, const struct mp_record *record)
{
	struct oom *oom = mp_state(node);
	const struct usage_part *freed = oom->freed_part;
	struct usage_part part;

	/* While a victim frees its memory, the rest of that belongs to no process. */
	if (usage_part_read(&part, record) &&
	    !(freed && (part.pid == freed->pid || strcmp(part.kind, "unexplained") == 0)))
		usage_sample_add(&oom->usage, &part);
	return 0;
}

int oom_sample_usage(struct mp_node *node, struct watched_cgroup *cgroup, u64 time_ns,
		     const struct usage_part *freed)
{
	const char *const words[] = { "usage", "--brief", "--cgroups", cgroup->memcg.path, NULL };
	struct oom *oom = mp_state(node);
	int err;

	oom->usage = (struct usage_sample){ time_ns };
	oom->freed_part = freed;
	if (freed)
		usage_sample_add(&oom->usage, freed);
	cgroup->sampled_ns = time_ns;
	cgroup->sampled_needed_bytes = cgroup->needed_bytes;
	err = mp_run_step(node, &(struct mp_step){ words, .record = take_usage });
	if (!err)
		return history_add_usage(&cgroup->history, &oom->usage, oom->span_ns);
	/* A cgroup may be removed at any time. */
	if (!oom->has_noted_usage && memcg_charge(&cgroup->memcg) != MP_MISSING) {
		mp_note("reports will not show what the cgroup %s held: %s", cgroup->memcg.path,
			error_message(err));
		oom->has_noted_usage = true;
	}
	error_clear();
	return 0;
}

static const char *join_names(struct buf *path, const struct oom_victim *victim, u32 first)
{
	for (u32 i = MIN(victim->nr_names, NR_CGROUP_NAMES); i > first; i--)
		buf_printf(path, "/%.*s", CGROUP_NAME_SIZE, victim->names[i - 1]);
	return path->size ? buf_string(path) : "/";
}

bool oom_victim_has_chosen_path(const struct oom_victim *victim, const struct mp_cgroups *chosen)
{
	auto_buf struct buf text = {};
	const char *path = join_names(&text, victim, 0);

	/* In a cgroup namespace, the kernel's own path is not the one that the user knows. */
	if (!proc_in_initial_cgroup_namespace())
		return false;
	vec_for_each(cgroup, chosen) {
		if (cgroup_is_within(path, cgroup->path))
			return true;
	}
	return false;
}

static u64 bytes_of(s64 pages)
{
	/* Each CPU or thread keeps back a part of a count, so the rest can be negative. */
	return MAX(pages, 0) * getpagesize();
}

static void describe(struct explanation *explanation, const struct mp_record *sample,
		     const struct oom_victim *victim)
{
	struct oom_kill *kill = &explanation->kill;

	*kill = (struct oom_kill){
		.victim_cgroup = join_names(&explanation->victim_cgroup, victim, 0),
		.limit = "machine",
		.limit_bytes = MP_MISSING,
		.charged_bytes = MP_MISSING,
		.anon_bytes = bytes_of(victim->pages[VICTIM_ANON]),
		.file_bytes = bytes_of(victim->pages[VICTIM_FILE]),
		.shmem_bytes = bytes_of(victim->pages[VICTIM_SHMEM]),
		.swap_bytes = bytes_of(victim->pages[VICTIM_SWAP]),
		.trigger_comm = sample->comm,
		.trigger_pid = sample->pid > 0 ? (u64)sample->pid : MP_MISSING,
		.snapshot = "none",
		.copied_bytes = MP_MISSING,
		.wanted_bytes = MP_MISSING,
		.wall_ns = wall_time_ns(sample->time_ns),
	};
	kill->rss_bytes = kill->anon_bytes + kill->file_bytes + kill->shmem_bytes;
	kill->cgroup = kill->victim_cgroup;
	if (victim->is_at_cgroup_limit) {
		kill->cgroup = join_names(&explanation->cgroup, victim, victim->limit_name);
		kill->limit = victim->limit_has_swap ? "memory+swap" : "memory";
		kill->limit_bytes = bytes_of((s64)victim->limit_pages);
		kill->charged_bytes = bytes_of((s64)victim->charged_pages);
	}
	explanation->record = (struct mp_record){
		&kill_event,	  sample->time_ns, sample->cpu, (int)victim->pid,
		(int)victim->pid, sizeof(*kill),   kill,	victim->comm
	};
}

static struct watched_cgroup *find_watched(const struct oom *oom, const struct oom_victim *victim,
					   const char *path)
{
	struct watched_cgroup *found = NULL;

	vec_for_each(cgroup, &oom->cgroups.all) {
		if (victim->is_at_cgroup_limit ? (*cgroup)->memcg.id == victim->limit_id :
						 strcmp((*cgroup)->memcg.path, path) == 0)
			found = *cgroup;
	}
	return found;
}

/* The OOM reaper leaves no trace in the pages that it takes, so the victim's size must tell. */
static bool is_reaped(const struct explanation *explanation)
{
	u64 before = explanation->kill.anon_bytes, left;
	auto_buf struct buf text = {};

	file_read(&text, "/proc/%d/status", proc_live_thread(explanation->record.pid));
	left = proc_value(&text, "RssAnon");
	return left == MP_MISSING || left < before - before / 16;
}

/* Sets the holder, or returns why there is none. */
static const char *find_holder(struct oom *oom, struct explanation *explanation)
{
	struct tracer *tracer = arming_find(&oom->arming, explanation->record.pid);

	if (oom->no_snapshot)
		return "--no-snapshot was given";
	if (explanation->kill.limit_bytes == MP_MISSING)
		return "the whole machine ran out of memory, and a snapshot would have delayed its recovery";
	if (tracer && tracer_await_victim(tracer)) {
		if (is_reaped(explanation)) {
			tracer_stop(tracer);
			tracer->errnum = ETIME;
			return tracer_failure(tracer);
		}
		explanation->holder = tracer;
		return NULL;
	}
	if (tracer && !explanation->is_later_victim)
		return tracer_failure(tracer);
	if (explanation->watched && explanation->watched->holds_memprof)
		return "memprof runs in the same cgroup, which has no room for a copy; run memprof outside that cgroup";
	if (explanation->is_later_victim)
		return "the victim was killed together with a larger process";
	if (!oom->arm_percent)
		return "the victim started, or became the largest process, too late for memprof to attach to it";
	return "the victim grew too fast for memprof to attach before the kill; with a lower --arm-at, memprof attaches sooner";
}

/* Any later measurement would miss the victim, so this one replaces those. */
static int sample_usage_at_kill(struct mp_node *node, struct explanation *explanation)
{
	const struct mp_record *kill = &explanation->record;
	struct usage_part victim = { "anonymous", .pid = kill->pid,
				     .bytes = explanation->kill.anon_bytes };
	struct memory_history *history = &explanation->watched->history;
	bool is_intact = explanation->holder && !is_reaped(explanation);

	if (now_ns() - kill->time_ns > RECENT_NS)
		return 0;
	while (history->usages.nr &&
	       history->usages.items[history->usages.nr - 1].time_ns >= kill->time_ns)
		history->usages.nr--;
	copy_string(victim.name, kill->comm);
	return oom_sample_usage(node, explanation->watched, kill->time_ns,
				is_intact ? NULL : &victim);
}

/* The analysis of a snapshot may take long, so the victim goes first. */
static int report(struct mp_node *node)
{
	struct oom *oom = mp_state(node);
	struct explanation *explanation = oom->explanation;
	bool is_whole = !explanation->is_later_victim || explanation->holder;
	int err = is_whole && explanation->watched ? sample_usage_at_kill(node, explanation) : 0;

	if (explanation->holder)
		tracer_stop(explanation->holder);
	explanation->is_reported = true;
	if (err)
		return err;
	if (!is_whole)
		explanation->record.stack = NULL;
	return kill_report(node, &explanation->record,
			   is_whole && explanation->watched ? &explanation->watched->history : NULL,
			   is_whole ? &oom->stalls : NULL);
}

/* The first record says that the copy is done. */
static int take_snapshot_record(struct mp_node *node, const struct mp_record *record)
{
	const struct oom *oom = mp_state(node);
	struct oom_kill *kill = &oom->explanation->kill;
	int err = 0;

	if (!oom->explanation->is_reported) {
		kill->copied_bytes = record_number(record, "bytes");
		kill->wanted_bytes = record_number(record, "wanted_bytes");
		if (is_reaped(oom->explanation))
			kill->wanted_bytes = MAX(kill->wanted_bytes, kill->anon_bytes);
		kill->snapshot = kill->copied_bytes < kill->wanted_bytes ? "partial" : "complete";
		err = report(node);
	}
	return err || mp_prints_text(node) ? err : mp_emit_total(node, record);
}

static int snapshot_and_report(struct mp_node *node)
{
	struct oom *oom = mp_state(node);
	struct explanation *explanation = oom->explanation;
	const char *const words[] = { "snapshot",
				      "-p",
				      TEXTF("%d", explanation->record.pid),
				      "--registers",
				      TEXTF("/proc/self/fd/%d", explanation->holder->registers_fd),
				      NULL };
	/* Records are passed on by hand, since the kill's own must come first. */
	const struct mp_step step = { words, mp_prints_text(node) ? MP_STEP_SHOWN : 0,
				      take_snapshot_record };
	auto_buf struct buf problem = {};
	int err;

	arming_release_others(&oom->arming, explanation->record.pid);
	err = mp_run_step(node, &step);
	tracer_stop(explanation->holder);
	buf_puts(&problem, err ? error_message(err) : "snapshot gave no result");
	error_clear();
	if (!explanation->is_reported) {
		explanation->kill.snapshot_problem = buf_string(&problem);
		return report(node);
	}
	if (err && mp_prints_text(node)) {
		MP_AUTO_REPORT struct mp_report *text = mp_report_new(node);

		mp_report_line(text, "  The snapshot failed: %s.", buf_string(&problem));
		err = mp_report_print(text);
		return err ?: mp_print(node, "\n", 1);
	}
	if (err)
		mp_note("the snapshot of process %d failed: %s", explanation->record.pid,
			buf_string(&problem));
	return mp_print(node, "\n", 1);
}

/* The name of a process may hold any bytes, so the file has only the time and the id. */
static int write_report(struct mp_node *node, const struct explanation *explanation)
{
	const struct oom *oom = mp_state(node);
	int (*write)(struct mp_node *) = explanation->holder ? snapshot_and_report : report;
	auto_buf struct buf time = {};

	if (!oom->folder)
		return write(node);
	wall_time_put(&time, wall_time_ns(explanation->record.time_ns), "%Y%m%d-%H%M%S");
	return mp_copy_output(node, write,
			      TEXTF("%s/oom-%s-%d.%s", oom->folder, buf_string(&time),
				    explanation->record.pid,
				    mp_prints_text(node) ? "txt" : "jsonl"));
}

int oom_explain_kill(struct mp_node *node, const struct mp_record *sample,
		     const struct oom_victim *victim)
{
	struct oom *oom = mp_state(node);
	struct explanation explanation = {};
	int err = 0;

	describe(&explanation, sample, victim);
	explanation.record.stack = sample->stack ? mp_stack_keep(node, sample->stack) : NULL;
	explanation.watched = find_watched(oom, victim, explanation.kill.cgroup);
	/* In a cgroup namespace, the kernel's own path is not the one that the user knows. */
	if (explanation.watched && victim->is_at_cgroup_limit) {
		explanation.kill.cgroup = explanation.watched->memcg.path;
		if (!victim->limit_name)
			explanation.kill.victim_cgroup = explanation.kill.cgroup;
	}
	explanation.is_later_victim = sample->tid == oom->last_trigger_tid &&
				      victim->limit_id == oom->last_limit_id &&
				      sample->time_ns - oom->last_kill_ns < NS_PER_SEC / 10;
	oom->last_trigger_tid = sample->tid;
	oom->last_limit_id = victim->limit_id;
	oom->last_kill_ns = sample->time_ns;
	oom->nr_kills++;
	if (mp_is_wanted(node) && mp_filter_keeps(node, &explanation.record)) {
		explanation.kill.snapshot_problem = find_holder(oom, &explanation);
		oom->explanation = &explanation;
		err = write_report(node, &explanation);
		oom->explanation = NULL;
	}
	buf_fini(&explanation.cgroup);
	buf_fini(&explanation.victim_cgroup);
	return err;
}
