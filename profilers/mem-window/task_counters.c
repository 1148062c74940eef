// SPDX-License-Identifier: GPL-2.0-only
#include "core/lib/base/error.h"
#include "core/lib/base/file.h"
#include "core/lib/perf/perf_open.h"
#include "core/lib/proc/descriptors.h"
#include "core/lib/proc/procfs.h"
#include "profilers/mem-window/task_counters.h"

enum {
	MAX_ATTEMPTS = 5
};

/* One group of events on one thread. */
struct thread_group {
	const struct event_group *events;
	struct counter_group counters;
};

struct thread_counters {
	VEC(struct thread_group) groups;
	struct mp_reading previous[NR_HARDWARE_COUNTS];
};

/* The counters of a process, or of one thread. */
struct counter_set {
	struct mp_thread_id id;
	VEC(struct thread_counters) threads;
	u64 missed_ns; /* run time before the counters were opened, until it is reported */
	bool ended;
};

static void close_threads(struct counter_set *set)
{
	vec_for_each(thread, &set->threads) {
		vec_for_each(group, &thread->groups)
			counter_group_close(&group->counters);
		vec_fini(&thread->groups);
	}
	vec_fini(&set->threads);
}

static void free_set(void *set)
{
	close_threads(set);
	free(set);
}

/* Before Linux 5.13, counters that new threads inherit would also count child processes. */
static bool counts_each_thread(const struct task_counters *counters)
{
	return counters->windows->per_thread || !perf_features()->inherit_thread;
}

static int key_of(const struct task_counters *counters, struct mp_thread_id id)
{
	return counts_each_thread(counters) ? id.tid : id.pid;
}

size_t task_counters_per_thread(const struct task_counters *counters)
{
	size_t nr = 0;

	vec_for_each(group, &counters->hardware->groups)
		nr += group->nr;
	return nr;
}

static int open_group(const struct task_counters *counters, struct thread_counters *thread,
		      const struct event_group *events, int tid, bool from_exec)
{
	struct perf_event_attr attrs[MAX_GROUP_SIZE];
	struct thread_group group = { events };
	int err = vec_reserve(&thread->groups, thread->groups.nr + 1);

	for (size_t i = 0; i < events->nr; i++) {
		attrs[i] = events->events[i].attr;
		attrs[i].inherit = attrs[i].inherit_thread = !counts_each_thread(counters);
		attrs[i].disabled = attrs[i].enable_on_exec = from_exec;
	}
	err = err ?: counter_group_open(&group.counters, attrs, events->nr, tid);
	return err ?: vec_push(&thread->groups, group);
}

static int open_threads(const struct task_counters *counters, struct counter_set *set,
			const int_vec *tids, bool from_exec)
{
	int err = descriptors_reserve(tids->nr * task_counters_per_thread(counters),
				      "counting each thread");

	for (size_t i = 0; !err && i < tids->nr; i++) {
		struct thread_counters *thread = vec_add(&set->threads);

		if (!thread)
			return -ENOMEM;
		vec_for_each(events, &counters->hardware->groups)
			err = err   ?:
				      open_group(counters, thread, events, tids->items[i],
						 from_exec);
		if (!thread->groups.nr) {
			vec_fini(&thread->groups);
			set->threads.nr--;
		}
		if (err == -ESRCH)
			err = 0;
		else if (err && err != -ENOMEM)
			err = perf_open_error(err, "hardware counters", tids->items[i]);
	}
	return err;
}

static int list_members(const struct task_counters *counters, struct mp_thread_id id, int_vec *tids)
{
	int err = counts_each_thread(counters) ? vec_push(tids, id.tid) :
						 proc_list_threads(tids, id.pid);

	return err == -ENOMEM ? err : 0;
}

static bool has_new_member(const int_vec *now, const int_vec *before)
{
	vec_for_each(tid, now) {
		if (!ints_contain(before, *tid))
			return true;
	}
	return false;
}

enum moment {
	AT_ATTACH,
	AT_EXEC,
	AFTER_BIRTH
};

static int open_set(const struct task_counters *counters, struct counter_set *set,
		    enum moment moment)
{
	for (int attempt = 1;; attempt++) {
		auto_ints int_vec tids = {}, after = {};
		int err = list_members(counters, set->id, &tids);

		set->missed_ns = 0;
		for (size_t i = 0; moment == AFTER_BIRTH && i < tids.nr; i++)
			set->missed_ns += file_read_number(0, "/proc/%d/schedstat", tids.items[i]);
		err = err ?: open_threads(counters, set, &tids, moment == AT_EXEC);
		err = err ?: list_members(counters, set->id, &after);
		/* A thread that was born meanwhile may or may not have inherited the counters. */
		if (err || attempt == MAX_ATTEMPTS || !has_new_member(&after, &tids))
			return err;
		close_threads(set);
	}
}

static int add_set(struct task_counters *counters, struct mp_thread_id id, enum moment moment)
{
	int key = key_of(counters, id), err;
	struct counter_set *set;

	if (map_get(&counters->sets, key))
		return 0;
	set = map_ensure(&counters->sets, key, sizeof(*set));
	if (!set)
		return -ENOMEM;
	set->id = id;
	err = open_set(counters, set, moment);
	if (err || !set->threads.nr)
		free_set(map_remove(&counters->sets, key));
	if (!err || err == -ENOMEM)
		return err;

	/* All other metrics still work. */
	if (!counters->warned)
		mp_note("hardware counts are n/a for task %d: %s", key, error_message(err));
	counters->warned = true;
	error_clear();
	return 0;
}

int task_counters_start(struct task_counters *counters, const struct mp_target *target)
{
	enum moment moment = mp_program_awaits_exec(target->program) ? AT_EXEC : AT_ATTACH;
	struct mp_threads threads = {};
	int err = mp_target_list_threads(target, &threads), tried = 0;

	if (counts_each_thread(counters) && !counters->windows->per_thread)
		mp_note("hardware counts leave out threads that end within a few milliseconds; "
			"to count those threads, run as root or use Linux 5.13 or later");
	vec_for_each(id, &threads) {
		if (!err && key_of(counters, *id) != tried)
			err = add_set(counters, *id, moment);
		tried = key_of(counters, *id);
	}
	vec_fini(&threads);
	return err;
}

int task_counters_add(struct task_counters *counters, struct mp_thread_id id)
{
	/* A process's new threads have inherited its counters. */
	return counts_each_thread(counters) || id.tid == id.pid ?
		       add_set(counters, id, AFTER_BIRTH) :
		       0;
}

static void collect_thread(struct thread_counters *thread, struct window_tally *tally)
{
	struct mp_reading joined[NR_HARDWARE_COUNTS] = {}, parts[MAX_GROUP_SIZE];

	vec_for_each(group, &thread->groups) {
		if (counter_group_read(&group->counters, parts))
			return;
		for (size_t i = 0; i < group->events->nr; i++)
			reading_join_pmu(&joined[group->events->first + i], &parts[i]);
	}
	for (int i = 0; i < NR_HARDWARE_COUNTS; i++) {
		reading_add_since(&tally->hardware[i], &joined[i], &thread->previous[i]);
		thread->previous[i] = joined[i];
	}
}

static int collect_set(const struct task_counters *counters, struct counter_set *set, u64 time_ns)
{
	struct window_entry *entry =
		windows_entry(counters->windows, set->id.pid, set->id.tid, time_ns);

	if (!entry)
		return -ENOMEM;
	vec_for_each(thread, &set->threads)
		collect_thread(thread, &entry->tally);
	for (int i = 0; i < NR_HARDWARE_COUNTS; i++) {
		if (counters->hardware->available >> i & 1)
			entry->tally.hardware[i].enabled_ns += set->missed_ns;
	}
	set->missed_ns = 0;
	entry->tally.has_hardware = true;
	return 0;
}

static bool is_marked_ended(const void *set)
{
	return ((const struct counter_set *)set)->ended;
}

/* A process has exited whose threads each have their own set. */
static int end_all_threads(struct task_counters *counters, int pid, u64 time_ns)
{
	struct counter_set *set;
	int err = 0;

	map_for_each(set, &counters->sets) {
		set->ended = set->id.pid == pid;
		if (set->ended)
			err = err ?: collect_set(counters, set, time_ns);
	}
	map_sweep(&counters->sets, is_marked_ended, free_set);
	return err;
}

int task_counters_exit(struct task_counters *counters, struct mp_thread_id id, u64 time_ns)
{
	int key = key_of(counters, id), err;
	struct counter_set *set = map_get(&counters->sets, key);

	if (counts_each_thread(counters) && !counters->windows->per_thread)
		return end_all_threads(counters, id.pid, time_ns);
	if (!set)
		return 0;
	err = collect_set(counters, set, time_ns);
	free_set(map_remove(&counters->sets, key));
	return err;
}

int task_counters_collect(struct task_counters *counters)
{
	struct counter_set *set;
	int err = 0;

	map_for_each(set, &counters->sets) {
		set->ended =
			proc_has_ended(set->id.pid, counts_each_thread(counters) ? set->id.tid : 0);
		err = err ?: collect_set(counters, set, WINDOW_NOW);
	}
	map_sweep(&counters->sets, is_marked_ended, free_set);
	return err;
}

void task_counters_fini(struct task_counters *counters)
{
	map_fini(&counters->sets, free_set);
}
