// SPDX-License-Identifier: GPL-2.0-only
#include <sys/timerfd.h>
#include <sys/wait.h>

#include "core/lib/base/error.h"
#include "core/lib/proc/pidfd.h"
#include "core/lib/proc/procfs.h"
#include "profilers/heap/go_source.h"

/* How often a program that has just started is searched for a thread to trace. */
#define THREAD_POLL_NS 250000
#define THREAD_PATIENCE_NS (100 * NS_PER_MS)
/* The search for new programs may take only one part in this many of the time. */
#define SEARCH_TIME_SHARE 100
#define MAX_SEARCHED 4096

struct go_source {
	int timer_fd;
	bool is_timer_set;
	u64 search_due_ns;
	struct map unrecorded; /* by pid: the names of the children of Go that have had no ring */
};

int go_source_add_instance(struct heap_source *source, const struct heap *heap)
{
	struct go_source *go;

	if (source->go || !heap_reports_or_saves(heap))
		return 0;
	go = source->go = calloc(1, sizeof(*go));
	if (!go)
		return -ENOMEM;
	go->timer_fd = -1;
	if (!source->preload)
		return 0;
	go->timer_fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
	return go->timer_fd < 0 ? mp_error(errno, "cannot wait for the target: %m") :
				  source_watch(source, go->timer_fd, WATCH_WAKEUP, go->timer_fd);
}

void go_source_close(struct go_source *go)
{
	if (!go)
		return;
	close_fd(&go->timer_fd);
	map_fini(&go->unrecorded, free);
	free(go);
}

static void set_timer(struct go_source *go, bool is_set)
{
	struct timespec period = { 0, is_set ? THREAD_POLL_NS : 0 };

	if (is_set != go->is_timer_set)
		timerfd_settime(go->timer_fd, 0, &(struct itimerspec){ period, period }, NULL);
	go->is_timer_set = is_set;
}

void go_source_start_process(struct heap_source *source, struct ring_reader *ring)
{
	if (source->go)
		free(map_remove(&source->go->unrecorded, ring->pid));
	/* A process that has sent its handshake waits for the answer. */
	if (source->go && ring->go)
		go_process_start(ring->go, source->preload && (!ring->lacks_recorder ||
							       source->holds_program));
	if (ring->go && source->attach)
		ring->go->flags |= GO_HAS_PAST;
	if (source->go && ring->go && source->preload)
		set_timer(source->go, true);
}

/* Returns 1 if it is a Go program. */
static int follow(struct heap_source *source, int pid)
{
	auto_close int pidfd = (int)syscall(SYS_pidfd_open, pid, 0), memory_fd = -1;
	struct ring_reader *ring = pidfd < 0 ? NULL : source_add_ring(source, pid, &pidfd);
	int err;

	if (!ring)
		return 0;
	ring->lacks_recorder = true;
	ring->go = go_process_open(pid);
	err = ring->go ? ring_reader_open(ring, 1, 0, &memory_fd) : 0;
	if (err || !ring->go) {
		source_drop_ring(source, ring);
		return err;
	}
	if (source->preload)
		preload_expect_no_handshake(source, pid);
	return source_begin_ring(source, ring, true) ?: 1;
}

int go_source_start(struct heap_source *source)
{
	int result = source->go ? follow(source, mp_program_pid(source->target->program)) : 0;

	source->holds_program = false;
	return MIN(result, 0);
}

int go_source_attach(struct heap_source *source, int pid, const char *reason)
{
	const struct ring_reader *ring;
	int result;

	error_clear();
	result = source->go ? follow(source, pid) : 0;
	if (result <= 0)
		return result ?: mp_error(ENOTSUP, "%s", reason);
	ring = map_get(&source->rings, pid);
	if (ring->go->addresses.has_c_code && source_is_new_reason(source, reason))
		mp_note("only the Go heap of process %d is shown, and what its C code allocates is n/a: %s",
			pid, reason);
	return 0;
}

static int measure_exit(struct ring_reader *ring)
{
	struct proc_stat stat;
	int err = 0;

	if (!proc_read_stat(&stat, ring->pid, 0) && stat.child_minor_faults &&
	    source_is_new_reason(ring->source, "Go's children"))
		mp_note("%s has started other programs; memprof must poll for the children of a Go program, so the heap is n/a for any static child that ended within some tens of milliseconds",
			stat.comm);
	ring_for_each_process(process, ring) {
		(*process)->has_called_exit |= WIFEXITED(ring->go->exit_status);
		err = err ?: resident_measure(*process);
	}
	go_process_release(ring->go);
	return err;
}

static bool lacks_thread(const struct go_process *go)
{
	return !go->traced_tid && !go->is_untraceable && !process_memory_is_gone(go->memory_fd);
}

/*
 * Naming the recorder's first stacks takes so long that a short program could exit meanwhile. So
 * until a thread is traced, the program is paused whenever its ring is read.
 */
static int await_thread(struct ring_reader *ring)
{
	u64 waited_ns = 0;
	int err = 0;

	ring->go->was_awaited = true;
	while (!err && lacks_thread(ring->go) && waited_ns < THREAD_PATIENCE_NS) {
		ring_reader_pause(ring, true);
		err = ring_reader_drain(ring, false);
		ring_reader_pause(ring, false);
		nanosleep(&(struct timespec){ 0, THREAD_POLL_NS }, NULL);
		waited_ns += THREAD_POLL_NS;
		go_process_watch_exit(ring->go);
	}
	return err;
}

int go_source_poll(struct heap_source *source)
{
	bool awaits_thread = false;
	struct ring_reader *ring;
	int err = 0;

	if (!source->go || !source->preload)
		return 0;
	map_for_each(ring, &source->rings) {
		if (!ring->go)
			continue;
		go_process_watch_exit(ring->go);
		if (!ring->lacks_recorder && !ring->go->was_awaited)
			err = await_thread(ring) ?: err;
		if (ring->go->is_exiting)
			err = measure_exit(ring) ?: err;
		else
			awaits_thread |= lacks_thread(ring->go);
	}
	set_timer(source->go, awaits_thread);
	return err;
}

static int remember_unrecorded(struct heap_source *source, int pid, const struct proc_stat *stat)
{
	const struct ring_reader *parent = map_get(&source->rings, stat->parent_pid);
	char *name;

	if (!parent || !parent->go || proc_stat_has_ended(stat, false))
		return 0;
	name = map_ensure(&source->go->unrecorded, pid, MP_COMM_SIZE);
	if (name)
		memcpy(name, stat->comm, MP_COMM_SIZE);
	return name ? 0 : -ENOMEM;
}

void go_source_note_missed(struct heap_source *source)
{
	const char *name;

	if (!source->go)
		return;
	map_for_each(name, &source->go->unrecorded) {
		source->nr_unseen++;
		if (source_is_new_reason(source, name))
			mp_note("cannot see the heap of %s, so its figures are n/a: a Go program started it, and it is static or lacks LD_PRELOAD; have Go start it through 'env', or attach with -p",
				name);
	}
}

/* By the time that Go has started a thread, a recorder would have sent its handshake. */
static int consider(struct heap_source *source, int pid)
{
	struct ring_reader *ring = map_get(&source->rings, pid);
	struct go_process *go;
	struct proc_stat stat;
	int err = 0;

	if (ring) {
		ring_for_each_process(process, ring) {
			if (ring->go ? !process_memory_is_gone(ring->go->memory_fd) :
				       heap_process_runs_same_program(*process))
				return 0;
		}
	}
	if (proc_read_stat(&stat, pid, 0))
		return 0;
	go = stat.nr_threads > 1 ? go_process_open(pid) : NULL;
	if (!go)
		return ring ? 0 : remember_unrecorded(source, pid, &stat);
	go_process_free(go);
	if (ring)
		err = source_end_ring(source, ring, HEAP_EXECUTED, NULL);
	err = err ?: follow(source, pid);
	return MIN(err, 0);
}

int go_source_check(struct heap_source *source)
{
	u64 cpu_ns;
	auto_ints int_vec pids = {};
	const struct ring_reader *ring;
	bool has_go = false;
	int err;

	if (!source->go || now_ns() < source->go->search_due_ns)
		return 0;
	/* The recorder does not see Go start a program. */
	map_for_each(ring, &source->rings)
		has_go |= !!ring->go;
	if (!has_go && !preload_misses_program(source))
		return 0;
	cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
	err = ints_add(&pids, mp_program_pid(source->target->program));
	map_for_each(ring, &source->rings)
		err = err ?: ints_add(&pids, ring->pid);
	for (size_t i = 0; i < pids.nr && pids.nr < MAX_SEARCHED; i++) {
		auto_ints int_vec children = {};

		proc_list_children(&children, pids.items[i]);
		vec_for_each(child, &children)
			ints_add(&pids, *child);
	}
	source->go->search_due_ns =
		now_ns() + (clock_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_ns) * SEARCH_TIME_SHARE;
	vec_for_each(pid, &pids)
		err = err ?: consider(source, *pid);
	return err;
}
