// SPDX-License-Identifier: GPL-2.0-only
#include "core/lib/base/field.h"
#include "core/lib/proc/cgroup.h"
#include "profilers/task-state/initial_threads.h"
#include "profilers/task-state/tracker.h"

/* Reports a stretch, and begins the next. */
static int advance(struct tracker *tracker, struct stretch stretch, enum state next)
{
	struct thread *thread = stretch.thread;
	int err = 0;

	stretch.end_ns = MAX(stretch.end_ns, thread->since_ns);
	stretch.is_partial |= thread->is_partial;
	if (stretch.end_ns > thread->since_ns)
		err = tracker->report(tracker->node, &stretch);
	thread->state = next;
	thread->since_ns = stretch.end_ns;
	thread->is_partial = false;
	return err;
}

/* The stretch that @record ends, if it @fits the thread's state. If not, records are missing. */
static struct stretch ended_by(struct tracker *tracker, struct thread *thread,
			       const struct mp_record *record, bool fits)
{
	/* /proc may have shown a later state than the one that ends here. */
	bool is_doubtful = thread->is_partial && record->time_ns < tracker->listed_ns;

	tracker->nr_contradictions += !fits && !is_doubtful && thread->state != STATE_UNKNOWN;
	return (struct stretch){ thread, fits && !is_doubtful ? thread->state : STATE_UNKNOWN,
				 record->time_ns };
}

static int retire(struct tracker *tracker, struct stretch stretch)
{
	int err = advance(tracker, stretch, STATE_UNKNOWN);

	threads_retire(&tracker->threads, stretch.thread);
	return err;
}

/* The thread wrote this record itself, so it was running until then. */
static struct stretch run_ended_by(struct tracker *tracker, struct thread *thread,
				   const struct mp_record *record)
{
	return ended_by(tracker, thread, record, thread->state == STATE_RUNNING);
}

static int take_switch_in(struct tracker *tracker, struct thread *thread,
			  const struct mp_record *record)
{
	struct stretch stretch = ended_by(tracker, thread, record, thread->state != STATE_RUNNING);
	int err;

	/*
	 * Some kernels tell a thread's events only of a waker that has the events too. And a wakeup
	 * can overtake the switch-out of a thread that is on its way to sleep.
	 */
	stretch.includes_runnable =
		state_awaits_wakeup(stretch.state) || stretch.state == STATE_OFF_CPU;
	tracker->nr_unseen_wakeups += state_awaits_wakeup(stretch.state);
	if (stretch.state == STATE_RUNNABLE || thread->cpu < 0)
		thread->cpu = record->cpu;
	err = advance(tracker, stretch, STATE_RUNNING);
	thread->cpu = record->cpu;
	return err;
}

static struct birth *birth_of(struct tracker *tracker, int tid)
{
	return &tracker->births[(u32)tid % ARRAY_SIZE(tracker->births)];
}

static struct thread *add_thread(struct tracker *tracker, int pid, int tid, u64 time_ns)
{
	struct thread *thread = threads_add(&tracker->threads, pid, tid);
	struct birth *birth = birth_of(tracker, tid);

	if (!thread)
		return NULL;
	thread->since_ns = MAX(time_ns, tracker->start_ns);
	if (birth->tid == tid) {
		thread->state = STATE_RUNNABLE;
		thread->since_ns = birth->time_ns;
		birth->tid = 0;
	}
	return thread;
}

static void rename_thread(struct thread *thread, const char *comm)
{
	if (comm && strncmp(thread->comm, comm, MP_COMM_SIZE) != 0)
		copy_string(thread->comm, comm);
}

/* Gives the living thread of the target that wrote @record, or NULL. */
static int find_writer(struct tracker *tracker, const struct mp_record *record, struct thread **out)
{
	struct thread *thread = map_get(&tracker->threads.by_tid, record->tid);
	bool is_new = !thread || birth_of(tracker, record->tid)->tid == record->tid;

	*out = NULL;
	if (record->tid <= 0 || (!is_new && thread->has_exited))
		return 0;
	if (!mp_is_of_target(tracker->node, record)) {
		/* The process no longer has the name that --comm looks for. */
		return is_new ? 0 : retire(tracker, run_ended_by(tracker, thread, record));
	}
	if (is_new)
		thread = add_thread(tracker, record->pid, record->tid, record->time_ns);
	if (!thread)
		return -ENOMEM;
	rename_thread(thread, record->comm);
	*out = thread;
	return 0;
}

static struct thread *find_by_global_tid(const struct tracker *tracker, int tid)
{
	const struct threads *threads = &tracker->threads;
	struct thread *thread =
		map_get(tracker->has_global_ids ? &threads->by_tid : &threads->by_global_tid, tid);

	return thread && !thread->has_exited ? thread : NULL;
}

static int take_switch(struct tracker *tracker, const struct mp_record *record)
{
	const struct mp_task_switch *change = record->data;
	struct thread *thread;
	int err;

	/* sched_switch has just said the same, and more. */
	if (change->out && tracker->scheduler.leaving)
		return 0;
	err = find_writer(tracker, record, &thread);
	if (err || !thread)
		return err;
	if (!change->out)
		return take_switch_in(tracker, thread, record);
	thread->cpu = record->cpu;
	return advance(tracker, run_ended_by(tracker, thread, record),
		       change->preempted ? STATE_RUNNABLE : STATE_OFF_CPU);
}

/*
 * For a recording without switch records. This finds every switch-in only if the recording covers
 * the whole machine.
 */
static int take_next_pid(struct tracker *tracker, const struct mp_record *record)
{
	int tid = (int)field_integer(tracker->scheduler.next_pid, record);
	const struct birth *birth = birth_of(tracker, tid);
	struct thread *thread = find_by_global_tid(tracker, tid);

	if (tid > 0 && birth->tid == tid && tracker->has_global_ids) {
		thread = add_thread(tracker, birth->pid, tid, record->time_ns);
		if (!thread)
			return -ENOMEM;
	}
	return thread ? take_switch_in(tracker, thread, record) : 0;
}

static int take_leaving(struct tracker *tracker, const struct mp_record *record)
{
	const struct scheduler *scheduler = &tracker->scheduler;
	int global_tid = (int)field_integer(scheduler->prev_pid, record);
	enum state next = state_from_bits(field_integer(scheduler->prev_state, record));
	struct thread *thread;
	int err = find_writer(tracker, record, &thread);

	if (!err && thread) {
		tracker->has_global_ids &= global_tid == record->tid;
		if (!tracker->has_global_ids && thread->global_tid != global_tid)
			err = threads_set_global_tid(&tracker->threads, thread, global_tid);
		thread->cpu = record->cpu;
		err = err ?: advance(tracker, run_ended_by(tracker, thread, record), next);
		err = err ?: thread_keep_stack(thread, record->stack);
	}
	return err || scheduler->has_switches ? err : take_next_pid(tracker, record);
}

static int take_waking(struct tracker *tracker, const struct mp_record *record)
{
	int tid = (int)field_integer(tracker->scheduler.woken_pid, record);
	struct thread *thread = find_by_global_tid(tracker, tid);
	struct stretch stretch;

	/* A thread that was preempted on its way to sleep can be woken too. */
	if (!thread || !state_awaits_wakeup(thread->state))
		return 0;
	stretch = ended_by(tracker, thread, record, true);
	stretch.waker = record;
	tracker->nr_wakeups++;
	return advance(tracker, stretch, STATE_RUNNABLE);
}

/* perf lists the threads that are there at the start, in records that have no time. */
static int take_listed(struct tracker *tracker, const struct mp_record *record)
{
	struct thread *thread;
	int err = find_writer(tracker, record, &thread);

	if (thread)
		thread->is_partial = true;
	return err;
}

static int take_fork(struct tracker *tracker, const struct mp_record *record)
{
	struct thread *earlier = map_get(&tracker->threads.by_tid, record->tid);
	bool lives = earlier && !earlier->has_exited;

	/* Reported twice, or already seen in /proc. */
	if (record->time_ns < tracker->start_ns || (lives && earlier->pid == record->pid))
		return 0;
	*birth_of(tracker, record->tid) =
		(struct birth){ record->pid, record->tid, record->time_ns };
	return lives ? retire(tracker, ended_by(tracker, earlier, record, false)) : 0;
}

/* When another thread calls execve(), the main thread exits, and the caller takes its id. */
static int replace_main_thread(struct tracker *tracker, const struct mp_record *record)
{
	thread_list living = {};
	int err = threads_list(&tracker->threads, false, &living);

	vec_for_each(thread, &living) {
		if (!err && (*thread)->pid == record->pid)
			err = retire(tracker, run_ended_by(tracker, *thread, record));
	}
	vec_fini(&living);
	map_remove(&tracker->threads.by_tid, record->tid);
	return err;
}

static int take_rename(struct tracker *tracker, const struct mp_record *record)
{
	const struct mp_task_change *change = record->data;
	struct thread *thread = map_get(&tracker->threads.by_tid, record->tid);
	int err = 0;

	/* Any thread can rename another, but only one that runs can call execve(). */
	if (!change->exec) {
		if (thread && !thread->has_exited)
			rename_thread(thread, record->comm);
		return 0;
	}
	if (thread && thread->has_exited)
		err = replace_main_thread(tracker, record);
	err = err ?: find_writer(tracker, record, &thread);
	if (err || !thread || thread->state == STATE_RUNNING)
		return err;
	thread->cpu = record->cpu;
	return advance(tracker, run_ended_by(tracker, thread, record), STATE_RUNNING);
}

static int take_exit(struct tracker *tracker, const struct mp_record *record)
{
	struct thread *thread;
	int err = find_writer(tracker, record, &thread);

	if (err || !thread)
		return err;
	thread->cpu = record->cpu;
	return retire(tracker, run_ended_by(tracker, thread, record));
}

/* Any thread may have changed its state in the records that were lost. */
static void forget_states(struct tracker *tracker)
{
	struct thread *thread;

	map_for_each(thread, &tracker->threads.by_tid)
		thread->state = STATE_UNKNOWN;
	array_for_each(birth, tracker->births) {
		thread = birth->tid ? map_get(&tracker->threads.by_tid, birth->tid) : NULL;
		if (thread && thread->has_exited)
			map_remove(&tracker->threads.by_tid, birth->tid);
		birth->tid = 0;
	}
}

int tracker_take(struct tracker *tracker, const struct mp_record *record)
{
	const struct scheduler *scheduler = &tracker->scheduler;
	const struct mp_event *event = record->event;
	u64 nr_gaps = mp_nr_gaps(tracker->node);

	if (unlikely(tracker->nr_gaps != nr_gaps))
		forget_states(tracker);
	tracker->nr_gaps = nr_gaps;
	tracker->latest_ns = MAX(tracker->latest_ns, record->time_ns);

	if (event == &mp_switch_event)
		return take_switch(tracker, record);
	if (event == scheduler->leaving)
		return take_leaving(tracker, record);
	if (event == scheduler->waking)
		return take_waking(tracker, record);
	if (event == &mp_rename_event && !record->time_ns && !tracker->listed_ns)
		return take_listed(tracker, record);
	if (event == &mp_fork_event)
		return take_fork(tracker, record);
	if (event == &mp_rename_event)
		return take_rename(tracker, record);
	return event == &mp_exit_event ? take_exit(tracker, record) : 0;
}

/* With --input, -p, -t and --comm may choose among the threads that were there. */
static bool is_chosen(const struct mp_target *target, const struct initial_thread *listed)
{
	struct mp_record record = { .pid = listed->id.pid, .tid = listed->id.tid };

	if (!target->is_recorded)
		return true;
	/* The other threads of the process are added when they run. */
	if (target->comm[0])
		return record.tid == record.pid && mp_target_has_name(target, listed->comm);
	return !target->tasks.nr || (mp_target_names_process(target, record.pid) &&
				     mp_target_has_sample(target, &record));
}

static int add_initial_thread(struct tracker *tracker, const struct initial_thread *listed)
{
	struct thread *thread;

	if (map_get(&tracker->threads.by_tid, listed->id.tid) ||
	    !is_chosen(mp_target(tracker->node), listed))
		return 0;
	thread = add_thread(tracker, listed->id.pid, listed->id.tid, tracker->start_ns);
	if (!thread)
		return -ENOMEM;
	rename_thread(thread, listed->comm);
	thread->state = listed->state;
	if (state_awaits_wakeup(thread->state) && !tracker->scheduler.leaving)
		thread->state = STATE_OFF_CPU;
	thread->is_partial = true;
	return 0;
}

int tracker_start(struct tracker *tracker, u64 time_ns)
{
	struct initial_threads initial = {};
	int err = initial_threads_read(&initial, tracker->node);

	tracker->start_ns = tracker->latest_ns = time_ns;
	tracker->listed_ns = initial.taken_ns;
	tracker->has_global_ids = initial.has_global_ids;
	vec_for_each(listed, &initial.threads)
		err = err ?: add_initial_thread(tracker, listed);
	vec_fini(&initial.threads);
	return err;
}

struct stretch tracker_peek(const struct tracker *tracker, struct thread *thread, u64 time_ns)
{
	const struct scheduler *scheduler = &tracker->scheduler;
	const struct mp_cgroups *cgroups = &mp_target(tracker->node)->cgroups;
	struct stretch stretch = { thread, thread->state, MAX(time_ns, thread->since_ns), true };

	/* A recording that has missed some switch-ins may have missed this thread's. */
	if (!scheduler->has_switches && tracker->nr_contradictions &&
	    !state_awaits_wakeup(stretch.state))
		stretch.state = STATE_UNKNOWN;
	/* The kernel tells nothing of a thread from the moment that it leaves the cgroups. */
	if (cgroups->nr && !cgroups_contain_process(cgroups, thread->tid))
		stretch.state = STATE_UNKNOWN;
	return stretch;
}

int tracker_finish(struct tracker *tracker, u64 time_ns)
{
	thread_list living = {};
	int err = threads_list(&tracker->threads, false, &living);

	/* The kernel does not mark a loss that lasts until the end. */
	if (mp_lost(tracker->node))
		forget_states(tracker);
	vec_for_each(thread, &living)
		if (!err)
			err = advance(tracker, tracker_peek(tracker, *thread, time_ns),
				      STATE_UNKNOWN);
	vec_fini(&living);
	return err;
}
