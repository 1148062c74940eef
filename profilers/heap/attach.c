// SPDX-License-Identifier: GPL-2.0-only
/* Chooses the running processes to attach to, and follows them until the hooks are out again. */
#include "core/lib/base/error.h"
#include "core/lib/proc/descriptors.h"
#include "core/lib/proc/pidfd.h"
#include "core/lib/proc/procfs.h"
#include "profilers/heap/go_source.h"
#include "profilers/heap/install.h"
#include "profilers/heap/ring_code.h"
#include "profilers/heap/source.h"

#define SCAN_PERIOD_NS (500 * NS_PER_MS)
#define DESCRIPTORS_PER_PROCESS 4
#define SPARE_DESCRIPTORS 16

enum candidate_state {
	CANDIDATE_NEW,
	CANDIDATE_EXECUTED,
	/* The dynamic linker may be at work, and a process that ends soon is not worth a pause. */
	CANDIDATE_SEEN,
	CANDIDATE_TRIED,
};

struct candidate {
	int left_pid; /* its pid if an exited process has left it behind, or 0 */
	enum candidate_state state;
	bool is_listed;
	u64 child_faults; /* they rise when it has waited for a child */
};

struct attach {
	struct map candidates; /* by pid */
	u64 start_ticks, scan_due_ns;
	/* The inodes of the rings of exited processes. Their children still map these rings. */
	VEC(u64) left_rings;
};

int attach_open(struct heap_source *source)
{
	source->attach = calloc(1, sizeof(*source->attach));
	return source->attach ? 0 : -ENOMEM;
}

void attach_close(struct attach *attach)
{
	if (!attach)
		return;
	map_fini(&attach->candidates, free);
	vec_fini(&attach->left_rings);
	free(attach);
}

void attach_release_ring(struct ring_reader *ring)
{
	if (!ring->installation)
		return;
	if (installation_remove(ring->installation))
		error_clear();
	installation_fini(ring->installation);
	free(take(ring->installation));
}

static int install_recorder(struct heap_source *source, struct ring_reader *ring)
{
	struct installation *installation = ring->installation = calloc(1, sizeof(*installation));
	int err;

	if (!installation)
		return -ENOMEM;
	source_init_plan(source, &installation->plan, ring->pid);
	installation->plan.is_attached = installation->plan.indexes_frames = true;
	installation->wakeup = WAKEUP_CLOSED;
	installation->ring_fd = -1;
	/* Open the memory first, so that nothing is written to a program that is executed later. */
	installation->memory_fd = process_memory_open(ring->pid);
	if (installation->memory_fd < 0)
		return mp_error(
			-installation->memory_fd,
			"its memory cannot be opened: %m (memprof needs root, or the same user and sysctl kernel.yama.ptrace_scope=0)");
	err = hook_plan_find(&installation->plan);
	ring->has_unknown_malloc = installation->plan.out.has_unknown_malloc;
	/* Open the files before recording starts, since the ring would overflow meanwhile. */
	err = err ?: ring_code_read_mappings(ring);
	err = err ?: installation_add(installation, ring, source->sample_bytes);
	if (!err)
		source_note_python(source, &installation->plan);
	return err;
}

static bool has_executed(const struct ring_reader *ring)
{
	return ring->installation && process_memory_is_gone(ring->installation->memory_fd) &&
	       proc_has_memory(ring->pid);
}

static void note_exec(struct heap_source *source, int pid)
{
	struct candidate *candidate = map_get(&source->attach->candidates, pid);

	if (candidate)
		candidate->state = CANDIDATE_EXECUTED;
	if (source_is_new_reason(source, "exec"))
		mp_note("process %d executed another program; memprof attaches to a new program after about a second, and does not see what it allocates before that",
			pid);
}

/* The message of a failure is the reason. -ESTALE means that it has executed another program. */
static int attach_to(struct heap_source *source, int pid)
{
	int err = descriptors_reserve(DESCRIPTORS_PER_PROCESS + SPARE_DESCRIPTORS, "heap");
	auto_close int pidfd = err ? -1 : (int)syscall(SYS_pidfd_open, pid, 0);
	struct ring_reader *ring;

	if (pidfd < 0)
		return err ?: -errno;
	ring = source_add_ring(source, pid, &pidfd);
	if (!ring)
		return -ENOMEM;
	ring->go = go_process_open(pid);
	err = install_recorder(source, ring);
	if (err && has_executed(ring)) {
		source_drop_ring(source, ring);
		return -ESTALE;
	}
	if (err) {
		bool is_go = ring->go;
		char reason[512];

		copy_string(reason, error_message(err));
		source_drop_ring(source, ring);
		return is_go ? go_source_attach(source, pid, reason) : mp_error(-err, "%s", reason);
	}
	err = source_watch(source, ring->installation->wakeup.event_fd, WATCH_WAKEUP,
			   ring->installation->wakeup.event_fd);
	return err ?: source_begin_ring(source, ring, true);
}

static bool can_have_heap(int pid, struct proc_stat *stat)
{
	return pid != getpid() && !proc_read_stat(stat, pid, 0) && !stat->kernel_thread &&
	       !proc_stat_has_ended(stat, false);
}

static int refuse(int err, int pid, const char *comm)
{
	return mp_error(
		-err,
		"cannot attach to %s (pid %d): %s; use 'memprof page-faults -g -p %d' to see which code makes the process grow",
		comm, pid, error_message(err), pid);
}

/* Returns an error only if @is_required. */
static int try_process(struct heap_source *source, int pid, bool is_required)
{
	struct proc_stat stat;
	int err = can_have_heap(pid, &stat) ? attach_to(source, pid) : 0;

	if (err == -ESTALE) {
		note_exec(source, pid);
		err = 0;
	}
	if (err && is_required)
		return refuse(err, pid, stat.comm);
	if (err && !proc_has_ended(pid, 0))
		source_note_unseen(source, pid, error_message(err));
	error_clear();
	return 0;
}

static bool is_unlisted(const void *candidate)
{
	return !((const struct candidate *)candidate)->is_listed;
}

/* The id that -p gave may have passed to another process. */
static bool is_reused_pid(const struct mp_target *target, int pid)
{
	struct proc_stat stat;

	vec_for_each(task, &target->tasks) {
		if (task->id.pid == pid)
			return proc_read_stat(&stat, pid, 0) ||
			       stat.start_ticks != task->start_ticks;
	}
	return false;
}

static void note_new_process(struct heap_source *source)
{
	if (source_is_new_reason(source, "new process"))
		mp_note("the target has started new processes; memprof attaches to each after about a second, so it misses their earlier allocations, and any process that ends sooner");
}

/* A child may come and go between two scans. */
static void check_ended_children(struct heap_source *source, int pid, struct candidate *candidate)
{
	const struct mp_target *target = source->target;
	struct proc_stat stat;

	if (!candidate || (!target->inherit && mp_target_is_tasks(target)) ||
	    proc_read_stat(&stat, pid, 0))
		return;
	if (candidate->state == CANDIDATE_TRIED &&
	    stat.child_minor_faults > candidate->child_faults)
		note_new_process(source);
	candidate->child_faults = stat.child_minor_faults;
}

static int is_left_ring(void *context, const struct mp_mapping *mapping)
{
	const struct attach *attach = context;

	vec_for_each(inode, &attach->left_rings) {
		if (mapping->inode == *inode && starts_with(mapping->path, "/memfd:" SHARED_NAME))
			return 1;
	}
	return 0;
}

/* Appends what exited processes have forked during the run, such as a daemon. */
static int list_left_processes(struct heap_source *source, int_vec *pids)
{
	struct attach *attach = source->attach;
	struct candidate *candidate;
	struct proc_stat stat;
	bool is_found = false;
	int err = 0;

	/* One may fork again and exit just after /proc has been listed. */
	for (int i = 0; !err && !is_found && attach->left_rings.nr && i < 2; i++) {
		auto_ints int_vec all = {};

		err = proc_list_processes(&all);
		vec_for_each(pid, &all) {
			if (!can_have_heap(*pid, &stat) || stat.start_ticks < attach->start_ticks ||
			    proc_for_each_mapping(*pid, is_left_ring, attach) != 1)
				continue;
			candidate = map_ensure(&attach->candidates, *pid, sizeof(*candidate));
			if (!candidate)
				return -ENOMEM;
			is_found |= candidate->state != CANDIDATE_TRIED;
			candidate->left_pid = *pid;
			if (source_is_new_reason(source, "daemon"))
				mp_note("the run goes on with process %d, which the target started before it exited; press Ctrl-C to end the run",
					*pid);
		}
	}
	if (!is_found)
		attach->left_rings.nr = 0;
	map_for_each(candidate, &attach->candidates) {
		if (!err && candidate->left_pid && can_have_heap(candidate->left_pid, &stat))
			err = ints_add(pids, candidate->left_pid);
	}
	return err;
}

static int scan(struct heap_source *source, bool is_first)
{
	struct attach *attach = source->attach;
	auto_ints int_vec pids = {};
	int err = mp_target_list_processes(source->target, &pids);
	struct candidate *candidate;

	err = err ?: list_left_processes(source, &pids);
	map_for_each(candidate, &attach->candidates)
		candidate->is_listed = false;
	for (size_t i = 0; !err && i < pids.nr && !mp_stop_requested(); i++) {
		candidate = map_ensure(&attach->candidates, pids.items[i], sizeof(*candidate));
		if (!candidate)
			return -ENOMEM;
		candidate->is_listed = true;
		check_ended_children(source, pids.items[i], candidate);
		if (candidate->state == CANDIDATE_NEW && !is_first &&
		    !map_get(&source->rings, pids.items[i]))
			note_new_process(source);
		if (candidate->state < CANDIDATE_SEEN && !is_first) {
			candidate->state = CANDIDATE_SEEN;
		} else if (candidate->state != CANDIDATE_TRIED) {
			candidate->state = CANDIDATE_TRIED;
			if (!map_get(&source->rings, pids.items[i]) &&
			    !is_reused_pid(source->target, pids.items[i]))
				err = try_process(source, pids.items[i], is_first && pids.nr == 1);
		}
	}
	map_sweep(&attach->candidates, is_unlisted, free);
	attach->scan_due_ns = now_ns() + SCAN_PERIOD_NS;
	return err;
}

/* The parent of a server's workers allocates nothing, which would look like a clean result. */
static void note_children(struct heap_source *source, int pid, const int_vec *children)
{
	struct proc_stat stat;

	if (source->target->inherit || !mp_target_is_tasks(source->target))
		return;
	vec_for_each(child, children) {
		if (!map_get(&source->attach->candidates, *child) && can_have_heap(*child, &stat) &&
		    source_is_new_reason(source, "children"))
			mp_note("the children of process %d, such as %s (pid %d), are not recorded; add --inherit to record them",
				pid, stat.comm, *child);
	}
}

int attach_start(struct heap_source *source)
{
	int err;

	source->attach->start_ticks = proc_ticks_now();
	err = scan(source, true);
	/* A listing may read all of /proc. Other processes are checked when the run ends. */
	if (!err && source->rings.nr == 1) {
		auto_ints int_vec children = {};
		struct ring_reader *ring;

		map_for_each(ring, &source->rings) {
			proc_list_children(&children, ring->pid);
			note_children(source, ring->pid, &children);
		}
	}
	if (err || source->rings.nr || !source->nr_unseen)
		return err;
	return mp_error(
		EPERM,
		"cannot attach to any process of the target; use 'memprof page-faults -g' to see which code makes the target grow");
}

int attach_check(struct heap_source *source)
{
	struct ring_reader *ring;

	if (!source->attach->scan_due_ns)
		return 0;
	map_for_each(ring, &source->rings) {
		int pid = ring->pid,
		    state = ring->installation ? installation_state(ring->installation) :
			    !process_memory_is_gone(ring->go->memory_fd) ? SESSION_OPEN :
									   -1;

		if (state == SESSION_OPEN || (state < 0 && !proc_has_memory(pid)))
			continue;
		if (state < 0)
			note_exec(source, pid);
		return source_end_ring(source, ring, state < 0 ? HEAP_EXECUTED : HEAP_DETACHED,
				       NULL);
	}
	return now_ns() < source->attach->scan_due_ns ? 0 : scan(source, false);
}

bool attach_has_processes(struct heap_source *source)
{
	const struct candidate *candidate;

	map_for_each(candidate, &source->attach->candidates) {
		if (candidate->state == CANDIDATE_EXECUTED || candidate->state == CANDIDATE_SEEN)
			return true;
	}
	return source->rings.nr || source->attach->left_rings.nr;
}

static void note_left_hooks(int err, int pid)
{
	if (err)
		mp_note("the hooks in process %d are turned off, but cannot be removed now: %s; the next attach removes them",
			pid, error_message(err));
	error_clear();
}

void attach_stop_recording(struct heap_source *source, struct ring_reader *ring)
{
	struct attach *attach = source->attach;
	auto_ints int_vec children = {};
	struct stat status;

	if (!ring->installation->has_hooks)
		return;
	check_ended_children(source, ring->pid, map_get(&attach->candidates, ring->pid));
	if (pidfd_has_exited(ring->pidfd) && mp_target_is_tasks(source->target) &&
	    !fstat(ring->installation->ring_fd, &status) &&
	    !vec_push(&attach->left_rings, status.st_ino))
		attach->scan_due_ns = 1;
	note_left_hooks(installation_remove(ring->installation), ring->pid);
	proc_list_children(&children, ring->pid);
	note_children(source, ring->pid, &children);
	vec_for_each(child, &children)
		note_left_hooks(installation_remove_from_child(ring->installation, *child), *child);
}
