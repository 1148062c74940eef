// SPDX-License-Identifier: GPL-2.0-only
#include <limits.h>

#include "core/lib/base/error.h"
#include "core/lib/base/map.h"
#include "core/lib/perf/cpus.h"
#include "core/lib/proc/procfs.h"
#include "core/target/names.h"
#include "core/target/target.h"

static int parse_ids(int_vec *ids, const struct mp_strings *lists, char letter)
{
	static const char separators[] = ", \t\n"; /* so that "$(pgrep NAME)" works */

	for (size_t i = 0; i < lists->nr; i++) {
		const char *at = lists->items[i] + strspn(lists->items[i], separators);

		do {
			char *end;
			long id = strtol(at, &end, 10);

			if (id <= 0 || id > INT_MAX || !strchr(separators, *end))
				return mp_usage_error(
					"-%c takes ids such as 123,456, not '%s'; to choose processes by name, use --comm",
					letter, lists->items[i]);
			if (ints_add(ids, (int)id))
				return -ENOMEM;
			at = end + strspn(end, separators);
		} while (*at);
	}
	return 0;
}

static int add_task(struct mp_target *target, int id, bool is_thread, const int_vec *within)
{
	const char *kind = is_thread ? "thread" : "process";
	struct mp_named_task task = { { proc_process_of(id), is_thread ? id : 0 } };
	struct proc_stat stat;

	if (task.id.pid <= 0 || proc_read_stat(&stat, task.id.pid, id))
		return mp_error(ESRCH, "there is no %s %d%s; 'ps -e%s' lists the ids", kind, id,
				proc_in_initial_pid_namespace() ? "" : " in this PID namespace",
				is_thread ? "L" : "");
	if (!is_thread && task.id.pid != id)
		return mp_usage_error(
			"%d is a thread of process %d; did you mean '-p %d' or '-t %d'?", id,
			task.id.pid, task.id.pid, id);
	if (within->nr && !ints_contain(within, task.id.pid))
		return mp_usage_error(
			"thread %d belongs to process %d, which is not in the list given to -p", id,
			task.id.pid);
	if (proc_stat_has_ended(&stat, is_thread))
		return mp_error(ESRCH, "%s %d (%s) has already exited", kind, id, stat.comm);
	if (stat.kernel_thread)
		mp_note("%d (%s) is a kernel thread, which has no memory of its own", id,
			stat.comm);
	task.start_ticks = stat.start_ticks;
	return vec_push(&target->tasks, task);
}

static int add_tasks(struct mp_target *target, const struct settings *settings)
{
	auto_ints int_vec pids = {}, tids = {};
	int err = parse_ids(&pids, &settings->pids, 'p') ?: parse_ids(&tids, &settings->tids, 't');

	/* Together, -t chooses among the threads of -p. */
	vec_for_each(id, tids.nr ? &tids : &pids)
		err = err ?: add_task(target, *id, tids.nr, &pids);
	return err;
}

static int bad_cpus(const char *list)
{
	return mp_usage_error("-C takes a list of CPUs without repeats, such as 0-3,8, not '%s'",
			      list);
}

static int choose_cpus(struct mp_target *target, const char *list)
{
	auto_ints int_vec online = {};
	int err = cpus_online(list ? &online : &target->cpus);

	if (err || !list)
		return err;
	if (cpus_parse(&target->cpus, list))
		return bad_cpus(list);
	vec_for_each(cpu, &target->cpus) {
		if (!ints_contain(&online, *cpu))
			return mp_usage_error(
				"CPU %d is not online; /sys/devices/system/cpu/online lists the online CPUs",
				*cpu);
	}
	target->some_cpus = target->cpus.nr < online.nr;
	return 0;
}

static int check_combination(const struct settings *settings, char **program)
{
	const char *by_id = settings->pids.nr ? "-p" : settings->tids.nr ? "-t" : NULL;
	const char *by_kind = settings->comm ? "--comm" : settings->cgroups.nr ? "--cgroups" : NULL;

	if ((by_id && by_kind) || (program && (by_id || by_kind)))
		return mp_usage_error("%s and %s both choose the target; give only one of them%s",
				      by_id ?: by_kind, program ? "'-- PROGRAM'" : by_kind,
				      program ? " (to limit the time, use --duration)" : "");
	if (settings->comm && !*settings->comm)
		return mp_usage_error("--comm needs the name of a process");
	return 0;
}

/* The ids and CPUs of a recording are not checked against this machine. */
static int init_recorded(struct mp_target *target, const struct settings *settings, char **program)
{
	auto_ints int_vec ids = {};
	bool by_thread = settings->tids.nr;
	int err = parse_ids(&ids, by_thread ? &settings->tids : &settings->pids,
			    by_thread ? 't' : 'p');

	if (program || settings->cgroups.nr)
		return mp_usage_error("%s needs a live run, so it cannot be used with --input",
				      program ? "'-- PROGRAM'" : "--cgroups");
	vec_for_each(id, &ids)
		if (!err)
			err = vec_push(&target->tasks,
				       (struct mp_named_task){
					       { by_thread ? 0 : *id, by_thread ? *id : 0 } });
	if (!err && settings->cpus && cpus_parse(&target->cpus, settings->cpus))
		return bad_cpus(settings->cpus);
	target->some_cpus = settings->cpus;
	target->is_recorded = true;
	return err;
}

bool target_may_include_memprof(const struct mp_target *target)
{
	auto_ints int_vec pids = {};

	/* With --inherit it is among the descendants of its shell. */
	return !mp_target_is_tasks(target) || mp_target_list_processes(target, &pids) ||
	       ints_contain(&pids, getpid());
}

bool mp_target_names_process(const struct mp_target *target, int pid)
{
	vec_for_each(task, &target->tasks) {
		if (task->id.pid == pid || task->id.tid)
			return true;
	}
	return false;
}

bool mp_target_has_sample(const struct mp_target *target, const struct mp_record *sample)
{
	bool has_thread = !mp_target_is_threads(target);

	vec_for_each(task, &target->tasks)
		has_thread |= task->id.tid == sample->tid;
	return has_thread && (!target->some_cpus || ints_contain(&target->cpus, sample->cpu));
}

int target_init(struct mp_target *target, const struct settings *settings, char **program)
{
	int err = check_combination(settings, program);

	target->program = calloc(1, sizeof(*target->program));
	if (!target->program)
		return -ENOMEM;
	target->comm_list = settings->comm ?: "";
	copy_string(target->comm, target->comm_list);
	if (!err && settings->comm) {
		target->names = calloc(1, sizeof(*target->names));
		err = target->names ? names_compile(target->names, settings->comm) : -ENOMEM;
	}
	target->inherit = settings->inherit || program;
	if (settings->input)
		return err ?: init_recorded(target, settings, program);
	err = err ?: proc_check();
	err = err ?: add_tasks(target, settings) ?: choose_cpus(target, settings->cpus);
	if (!err && settings->cgroups.nr)
		err = cgroups_open(&target->cgroups, &settings->cgroups);
	if (err || !program)
		return err;
	return program_fork(target->program, program) ?:
		       vec_push(&target->tasks, (struct mp_named_task){ { target->program->pid } });
}

void target_fini(struct mp_target *target)
{
	if (target->program)
		program_fini(target->program);
	free(target->program);
	free(target->names);
	vec_fini(&target->tasks);
	ints_fini(&target->cpus);
	cgroups_close(&target->cgroups);
	*target = (struct mp_target){};
}

struct relative {
	int pid, parent_pid;
	bool chosen;
};

static bool is_named(const struct mp_target *target, int pid, const struct proc_stat *stat)
{
	vec_for_each(task, &target->tasks) {
		if (task->id.pid == pid)
			return !task->id.tid;
	}
	return !mp_target_is_tasks(target) && mp_target_has_name(target, stat->comm);
}

static bool has_chosen_ancestor(const struct map *family, const struct relative *relative)
{
	/* /proc is not read at one instant, so the parents could form a ring. */
	for (size_t steps = 0; relative && steps < family->nr; steps++) {
		relative = map_get(family, relative->parent_pid);
		if (relative && relative->chosen)
			return true;
	}
	return false;
}

static int scan_processes(const struct mp_target *target, int_vec *pids)
{
	auto_ints int_vec all = {};
	struct relative *relative;
	struct map family = {};
	struct proc_stat stat;
	int err = proc_list_processes(&all);

	vec_for_each(pid, &all) {
		if (err || proc_read_stat(&stat, *pid, *pid))
			continue;
		relative = map_ensure(&family, *pid, sizeof(*relative));
		if (relative)
			*relative = (struct relative){ *pid, stat.parent_pid,
						       is_named(target, *pid, &stat) };
		else
			err = -ENOMEM;
	}
	map_for_each(relative, &family) {
		if (!err &&
		    (relative->chosen ||
		     (target->inherit && has_chosen_ancestor(&family, relative))) &&
		    (!target->cgroups.nr ||
		     cgroups_contain_process(&target->cgroups, relative->pid)))
			err = vec_push(pids, relative->pid);
	}
	map_fini(&family, free);
	return err;
}

int mp_target_list_processes(const struct mp_target *target, int_vec *pids)
{
	bool held = target->program->pid && target->program->channel >= 0;
	int err = 0;

	if (!mp_target_is_tasks(target) ||
	    (target->inherit && !held && !mp_target_is_threads(target)))
		return scan_processes(target, pids);
	vec_for_each(task, &target->tasks)
		err = err ?: ints_add(pids, task->id.pid);
	return err;
}

int mp_target_list_threads(const struct mp_target *target, struct mp_threads *threads)
{
	auto_ints int_vec pids = {};
	int err = 0;

	if (mp_target_is_threads(target)) {
		vec_for_each(task, &target->tasks)
			err = err ?: vec_push(threads, task->id);
		return err;
	}
	err = mp_target_list_processes(target, &pids);
	vec_for_each(pid, &pids) {
		auto_ints int_vec tids = {};

		if (proc_list_threads(&tids, *pid) == -ENOMEM)
			return -ENOMEM;
		vec_for_each(tid, &tids)
			err = err ?: vec_push(threads, (struct mp_thread_id){ *pid, *tid });
	}
	return err;
}

void target_note_if_empty(const struct mp_target *target)
{
	auto_ints int_vec pids = {};

	if (target->comm[0] && !mp_target_list_processes(target, &pids) && !pids.nr)
		mp_note("no process is named '%s' now; waiting for such a process to start",
			target->comm_list);
}

static bool task_has_ended(const struct mp_named_task *task)
{
	struct proc_stat stat;
	int err = proc_read_stat(&stat, task->id.pid, task->id.tid ?: task->id.pid);
	bool may_be_replaced;

	if (err)
		return err == -ENOENT || err == -ESRCH;
	/* A thread that calls execve() kills the main thread, and then takes its place. */
	may_be_replaced = task->id.tid == task->id.pid && stat.was_killed;
	return stat.start_ticks != task->start_ticks ||
	       proc_stat_has_ended(&stat, task->id.tid && !may_be_replaced);
}

bool target_has_ended(const struct mp_target *target)
{
	if (target->program->pid)
		return mp_program_has_exited(target->program);
	vec_for_each(task, &target->tasks) {
		if (!task_has_ended(task))
			return false;
	}
	return mp_target_is_tasks(target);
}
