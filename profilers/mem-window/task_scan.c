// SPDX-License-Identifier: GPL-2.0-only
#include "core/lib/proc/procfs.h"
#include "profilers/mem-window/task_scan.h"

#define MAX_READ_ATTEMPTS 5

struct scanned_task {
	struct mp_thread_id id;
	int parent_pid;
	bool known, gone, hidden, exit_noted;
	u64 start_ticks;
	struct fault_totals reported;
	struct proc_stat stat; /* of the present collection */
};

int task_scan_add(struct task_scan *scan, struct mp_thread_id id)
{
	struct scanned_task *task =
		map_ensure(&scan->tasks, windows_key(scan->windows, id.pid, id.tid), sizeof(*task));

	if (!task)
		return -ENOMEM;
	task->id = id;
	return 0;
}

void task_scan_note_exit(struct task_scan *scan, struct mp_thread_id id)
{
	struct scanned_task *task =
		map_get(&scan->tasks, windows_key(scan->windows, id.pid, id.tid));

	if (task)
		task->exit_noted = true;
}

static int add_present(struct task_scan *scan)
{
	auto_ints int_vec pids = {};
	struct mp_threads threads = {};
	int err = scan->windows->per_thread ? mp_target_list_threads(scan->target, &threads) :
					      mp_target_list_processes(scan->target, &pids);

	vec_for_each(id, &threads)
		err = err ?: task_scan_add(scan, *id);
	vec_for_each(pid, &pids)
		err = err ?: task_scan_add(scan, (struct mp_thread_id){ *pid, *pid });
	vec_fini(&threads);
	return err;
}

/* A child that lives less than a window is never seen, but its parent inherits its counts. */
static bool counts_children(const struct task_scan *scan)
{
	return scan->count_faults && scan->target->inherit && !scan->windows->per_thread;
}

static struct fault_totals faults_of(const struct task_scan *scan, const struct proc_stat *stat)
{
	bool children = counts_children(scan);

	return (struct fault_totals){
		stat->minor_faults + (children ? stat->child_minor_faults : 0),
		stat->major_faults + (children ? stat->child_major_faults : 0)
	};
}

static void read_task(const struct task_scan *scan, struct scanned_task *task)
{
	const struct proc_stat *stat = &task->stat;

	task->gone = proc_read_stat(&task->stat, task->id.pid,
				    scan->windows->per_thread ? task->id.tid : 0) ||
		     stat->kernel_thread || (task->known && stat->start_ticks != task->start_ticks);
	/* A process that has changed its name has left the target. */
	task->gone |= !scan->target->inherit && !scan->windows->per_thread &&
		      !mp_target_has_name(scan->target, stat->comm);
	if (task->gone)
		return;
	/* Faults from before the run do not count. */
	if (!task->known && (!scan->start_ticks || stat->start_ticks < scan->start_ticks))
		task->reported = faults_of(scan, stat);
	task->known = true;
	task->start_ticks = stat->start_ticks;
	task->parent_pid = stat->parent_pid;
}

/* What has been reported of a child must not be reported again when its parent inherits it. */
static void credit_ancestor(const struct task_scan *scan, const struct scanned_task *task)
{
	struct scanned_task *ancestor = map_get(&scan->tasks, task->parent_pid);

	for (size_t steps = 0; ancestor && ancestor->gone && steps < scan->tasks.nr; steps++)
		ancestor = map_get(&scan->tasks, ancestor->parent_pid);
	if (ancestor && !ancestor->gone) {
		ancestor->reported.minor += task->reported.minor;
		ancestor->reported.major += task->reported.major;
	}
}

static u64 advance(__u64 *reported, u64 now)
{
	u64 increase = now - MIN(*reported, now);

	*reported = now;
	return increase;
}

static bool is_hidden(struct task_scan *scan, const struct scanned_task *task)
{
	if (scan->count_faults || !mp_program_pid(scan->target->program) ||
	    !proc_is_foreign(task->id.pid))
		return false;
	if (!scan->noted_hidden)
		mp_note("%s (%d) is a set-user-ID or set-group-ID program, so only its fault totals are measured; run as root",
			task->stat.comm, task->id.pid);
	scan->noted_hidden = true;
	return true;
}

static int report_task(struct task_scan *scan, struct scanned_task *task)
{
	struct window_entry *entry =
		windows_entry(scan->windows, task->id.pid, task->id.tid, WINDOW_NOW);
	bool ended = task->gone || proc_stat_has_ended(&task->stat, scan->windows->per_thread);
	struct fault_totals now = faults_of(scan, &task->stat);

	if (!entry)
		return -ENOMEM;
	task->hidden |= !task->gone && is_hidden(scan, task);
	/* With perf events, the exit record alone decides the window of an exit. */
	entry->exited |= ended && (scan->count_faults || task->hidden);
	if (task->gone)
		return 0;
	copy_string(entry->comm, task->stat.comm);
	/* A zombie may stay for long, and needs a row only for its last faults. */
	entry->listed |= !mp_target_is_everything(scan->target) && !ended;
	now.minor = advance(&task->reported.minor, now.minor);
	now.major = advance(&task->reported.major, now.major);
	entry->tally.hidden = task->hidden;
	if (scan->count_faults || entry->tally.hidden) {
		entry->tally.counts[MINOR_FAULTS] = now.minor;
		entry->tally.counts[MAJOR_FAULTS] = now.major;
	}
	return 0;
}

static bool is_gone(const void *task)
{
	return ((const struct scanned_task *)task)->gone;
}

/* Returns whether a task has been reaped since it was last read, or is being reaped. */
static bool read_tasks(const struct task_scan *scan)
{
	bool has_changed = false;
	struct scanned_task *task;

	map_for_each(task, &scan->tasks) {
		if (task->gone)
			continue;
		read_task(scan, task);
		has_changed |= task->gone || task->stat.state == 'X';
	}
	return has_changed;
}

static bool has_lost_task(const struct task_scan *scan)
{
	const struct scanned_task *task;
	struct proc_stat stat;

	map_for_each(task, &scan->tasks) {
		if (!task->gone && (proc_read_stat(&stat, task->id.pid, 0) || stat.state == 'X'))
			return true;
	}
	return false;
}

static int refresh(struct task_scan *scan)
{
	int err = add_present(scan);
	struct scanned_task *task;

	/* A child that is reaped between its own reading and its parent's would count twice. */
	for (int attempt = 0; attempt < MAX_READ_ATTEMPTS; attempt++) {
		bool has_changed = read_tasks(scan);

		if (!counts_children(scan) || (!has_changed && !has_lost_task(scan)))
			break;
	}
	map_for_each(task, &scan->tasks) {
		if (task->gone && counts_children(scan))
			credit_ancestor(scan, task);
	}
	return err;
}

int task_scan_start(struct task_scan *scan)
{
	int err = refresh(scan);

	map_sweep(&scan->tasks, is_gone, free);
	scan->start_ticks = proc_ticks_now();
	return err;
}

int task_scan_collect(struct task_scan *scan)
{
	int err = refresh(scan);
	struct scanned_task *task;

	map_for_each(task, &scan->tasks) {
		if (!err && !task->exit_noted)
			err = report_task(scan, task);
	}
	map_sweep(&scan->tasks, is_gone, free);
	return err;
}

void task_scan_fini(struct task_scan *scan)
{
	map_fini(&scan->tasks, free);
}
