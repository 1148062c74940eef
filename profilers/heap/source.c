// SPDX-License-Identifier: GPL-2.0-only
#include <memprof/symbols.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>

#include "core/lib/base/hash.h"
#include "core/lib/proc/descriptors.h"
#include "core/lib/proc/pidfd.h"
#include "core/lib/proc/procfs.h"
#include "profilers/heap/go_profile.h"
#include "profilers/heap/go_source.h"
#include "profilers/heap/hooks/code_file.h"
#include "profilers/heap/requests.h"
#include "profilers/heap/source.h"

/* memprof makes one run at a time. */
static struct heap_source *shared_source;

void source_init_plan(struct heap_source *source, struct hook_plan *plan, int pid)
{
	plan->recorder = &source->recorder;
	plan->known_files = &source->known_files;
	plan->pid = pid;
}

struct hook_plan *source_new_plan(struct heap_source *source, int pid)
{
	struct hook_plan *plan = calloc(1, sizeof(*plan));

	if (plan)
		source_init_plan(source, plan, pid);
	return plan;
}

int source_watch(const struct heap_source *source, int fd, enum watch_kind kind, int detail)
{
	struct epoll_event event = { EPOLLIN, .data.u64 = (u64)kind << 32 | (u32)detail };

	return epoll_ctl(source->epoll_fd, EPOLL_CTL_ADD, fd, &event) ?
		       mp_error(errno, "cannot wait for the target: %m") :
		       0;
}

bool source_is_new_reason(struct heap_source *source, const char *reason)
{
	u64 key = hash_bytes(0, reason, strlen(reason));

	return !map_get(&source->noted_reasons, key) &&
	       !map_put(&source->noted_reasons, key, source);
}

void source_note_python(struct heap_source *source, const struct hook_plan *plan)
{
	const struct python_file *python = plan->python ? &plan->python->python : NULL;

	if (!python || *python->linked.tables || !source_is_new_reason(source, python->unsupported))
		return;
	if (*python->unsupported)
		mp_note("process %d runs %s, so its stacks have only native frames, and its small objects count as mappings; memprof reads the usual builds of Python 3.9 to 3.13",
			plan->pid, python->unsupported);
	else
		mp_note("memprof finds no pymalloc in the Python of process %d, so small objects may count as mappings; set PYTHONMALLOC=malloc",
			plan->pid);
}

static void note_unseen(struct heap_source *source, const char *comm, const char *reason)
{
	source->nr_unseen++;
	if (!source_is_new_reason(source, reason))
		return;
	mp_note("cannot see the heap of %s, so its figures are n/a: %s; %s", comm, reason,
		source->attach ?
			"use 'memprof page-faults -g' to see which code makes the process grow" :
			"name its allocator's functions with --alloc and --free");
}

void source_note_unseen(struct heap_source *source, int pid, const char *reason)
{
	struct proc_stat stat;

	note_unseen(source, proc_read_stat(&stat, pid, 0) ? "a process" : stat.comm, reason);
}

static void note_sandbox(struct heap_source *source, const struct heap_process *process)
{
	if (!process->ring->shared->has_sandboxed_children)
		return;
	source->nr_unseen++;
	if (source_is_new_reason(source, "sandbox"))
		mp_note("%s entered a seccomp sandbox that may block system calls that heap profiling needs, so the processes that it starts are not recorded; turn the sandbox off, or attach to them with -p",
			process->comm);
}

static void note_coarse_times(struct heap_source *source, const struct heap_process *process)
{
	const struct heap_ring *shared = process->ring->shared;

	if (process->heap->wants[REPORT_CHURN] &&
	    shared->avoids_calls > shared->nr_unchecked_loads &&
	    source_is_new_reason(source, "coarse times"))
		mp_note("%s has a seccomp filter, or code that could install one, so the recorder cannot read the clock; the lifetimes of --churn may be off by 0.2 ms, or more on a busy machine",
			process->comm);
}

static int end_process(struct heap_source *source, struct heap_process *process,
		       enum heap_ending ending, bool measures)
{
	const char *unseen = heap_process_why_unseen(process);
	struct heap_end end = { ending };
	int err = 0, report_err;

	note_sandbox(source, process);
	note_coarse_times(source, process);
	if (unseen)
		note_unseen(source, process->comm, unseen);
	if (source->preload && preload_has_lost_program(source->preload) &&
	    process->pid == mp_program_pid(source->target->program))
		end.how = HEAP_EXECUTED;
	else if (ending == HEAP_EXITED)
		end = heap_process_exit_cause(process);
	else if (measures && ending == HEAP_DETACHED)
		err = resident_measure(process);
	report_err = heap_process_end(process, now_ns(), end);
	return err ?: report_err;
}

static void free_ring(void *ring)
{
	attach_release_ring(ring);
	ring_reader_free(ring);
}

void source_drop_ring(struct heap_source *source, struct ring_reader *ring)
{
	free_ring(map_remove(&source->rings, ring->pid));
}

int source_end_ring(struct heap_source *source, struct ring_reader *ring, enum heap_ending ending,
		    const struct heap *only)
{
	bool is_last = !only || !source->nr_running, is_used = false;
	int read_err, err;

	if (ring->installation && is_last)
		attach_stop_recording(source, ring);
	err = read_err =
		ring_reader_drain(ring, ending != HEAP_DETACHED || (ring->installation && is_last));
	if (read_err && ending != HEAP_DETACHED)
		ring_reader_discard(ring);
	for (size_t i = 0; i < ring->nr_processes; i++) {
		if (ring->processes[i] && (!only || ring->processes[i]->heap == only)) {
			int end_err = end_process(source, ring->processes[i], ending, !read_err);

			ring->processes[i] = NULL;
			err = err ?: end_err;
		}
		is_used |= !!ring->processes[i];
	}
	if (!is_used && source->preload)
		preload_note_end(source->preload, ring, ending == HEAP_DETACHED);
	if (!is_used)
		source_drop_ring(source, ring);
	return err;
}

struct ring_reader *source_add_ring(struct heap_source *source, int pid, int *pidfd)
{
	struct ring_reader *ring =
		map_ensure(&source->rings, pid,
			   sizeof(*ring) + source->instances.nr * sizeof(struct heap_process *));

	if (ring)
		*ring = (struct ring_reader){ pid,
					      take_fd(pidfd),
					      .source = source,
					      .ticks = &source->ticks,
					      .modules = source->modules,
					      .nr_processes = source->instances.nr };
	return ring;
}

int source_begin_ring(struct heap_source *source, struct ring_reader *ring, bool has_older_blocks)
{
	struct heap_item begin = { HEAP_PROCESS, 0, now_ns(),
				   .begin = { ring->pid, 0, source->sample_bytes } };

	go_source_start_process(source, ring);
	for (size_t i = 0; i < ring->nr_processes; i++) {
		struct heap *heap = source->instances.items[i];
		struct heap_process *process = NULL;
		int err = heap ? heap_process_begin(heap, &begin, &process) : 0;

		if (err)
			return err;
		if (!process)
			continue;
		ring->processes[i] = process;
		process->ring = ring;
		process->pidfd = ring->pidfd;
		process->has_older_blocks = has_older_blocks;
		resident_begin(process, source->attach);
		if (heap->logs_blocks)
			ring_reader_translate_tids(ring);
		err = go_profile_begin(process);
		if (err)
			return err;
	}
	/* Growth counts from here. This reads the ring, so every instance must have its process. */
	ring_for_each_process(process, ring) {
		int err = source->attach ? resident_measure(*process) : 0;

		if (err)
			return err;
	}
	return source_watch(source, ring->pidfd, WATCH_PROCESS, ring->pid);
}

static int serve_event(struct heap_source *source, enum watch_kind kind, int detail)
{
	struct ring_reader *ring = map_get(&source->rings, detail);
	eventfd_t count;

	if (kind == WATCH_WAKEUP)
		eventfd_read(detail, &count);
	else if (kind != WATCH_PROCESS)
		return preload_serve(source, kind, detail);
	else if (ring && pidfd_has_exited(ring->pidfd))
		return source_end_ring(source, ring, HEAP_EXITED, NULL);
	return 0;
}

int source_poll(struct mp_node *node)
{
	struct heap_source *source = ((struct heap *)mp_state(node))->source;
	struct epoll_event events[64];
	int err = 0, count = epoll_wait(source->epoll_fd, events, ARRAY_SIZE(events), 0);
	struct ring_reader *ring;

	/* The end of a process closes the descriptor of its wakeups, so those are read first. */
	for (int pass = 0; pass < 2; pass++) {
		for (int i = 0; !err && i < count; i++) {
			enum watch_kind kind = events[i].data.u64 >> 32;

			if ((kind != WATCH_WAKEUP) == pass)
				err = serve_event(source, kind, (int)events[i].data.u64);
		}
	}
	if (!err && source->preload)
		err = preload_serve_requests(source);
	err = err ?: go_source_poll(source);
	map_for_each(ring, &source->rings) {
		err = err ?: ring_reader_drain(ring, false);
		err = err || !ring->installation ? err : late_libraries_check(ring);
	}
	return err;
}

int source_check(struct heap_source *source)
{
	if (source->attach)
		return attach_check(source);
	preload_check_program(source);
	return go_source_check(source);
}

static bool has_daemon(struct mp_node *node)
{
	struct heap_source *source = ((struct heap *)mp_state(node))->source;

	return source->attach ? attach_has_processes(source) : preload_has_processes(source);
}

void source_finish(struct heap *heap)
{
	struct heap_source *source = heap->source;
	bool is_last = !--source->nr_running;

	for (u32 number = 0; heap->processes.nr; number++) {
		struct heap_process *process = map_get(&heap->processes, number);
		bool has_exited = process && pidfd_has_exited(process->pidfd);

		if (process)
			mp_note_failure(heap->node,
					source_end_ring(source, process->ring,
							has_exited ? HEAP_EXITED : HEAP_DETACHED,
							has_exited ? NULL : heap));
	}
	vec_for_each(instance, &source->instances) {
		if (*instance == heap)
			*instance = NULL;
	}
	go_source_note_missed(source);
	if (source->preload && preload_has_missed(source))
		mp_note_failure(heap->node, leaks_note_missed(heap));
	if (!is_last || !source->preload)
		return;
	preload_disconnect(source->preload);
	if (!mp_has_failed(heap->node))
		preload_note_missed(source, heap);
}

static const char *loss_advice(const struct heap_source *source)
{
	if (source->attach)
		return source->sample_bytes ?
			       "an attached process does not wait for memprof; raise --sample" :
			       "an attached process does not wait for memprof; use --sample 512K";
	return source->sample_bytes ?
		       "too many sampled blocks were live, or a thread stalled; raise --sample" :
		       "a thread stalled for two seconds inside malloc(), free() or a similar call";
}

static int init_source(struct heap_source *source, const struct heap *heap)
{
	int err;

	*source = (struct heap_source){ .target = mp_target(heap->node),
					.modules = mp_modules(heap->node),
					.sample_bytes = heap->sample_bytes,
					.epoll_fd = epoll_create1(EPOLL_CLOEXEC) };
	if (source->epoll_fd < 0)
		return mp_error(errno, "cannot wait for the target: %m");
	ticks_init(&source->ticks);
	err = descriptors_reserve(10, "heap") ?: recorder_file_open(&source->recorder);
	err = err					      ?:
		      mp_program_pid(source->target->program) ? preload_open(source) :
								attach_open(source);
	mp_set_loss_advice(heap->node, loss_advice(source));
	return err;
}

int source_open(struct heap *heap)
{
	struct heap_source *source = shared_source ?: calloc(1, sizeof(*source));
	int err;

	if (!source)
		return -ENOMEM;
	err = shared_source ? 0 : init_source(source, heap);
	heap->source = shared_source = source;
	heap->source_fd = -1;
	source->nr_references++;
	source->nr_running++;
	if (!err && heap->sample_bytes != source->sample_bytes)
		return mp_usage_error(
			"all heap instances of a run share one recorder in the target; give them the same --sample, or none");
	err = err ?: vec_push(&source->instances, heap);
	if (err)
		return err;
	err = go_source_add_instance(source, heap);
	if (err)
		return err;
	if (!mp_is_nested(heap->node))
		mp_outlast_program(heap->node, has_daemon);
	/* Any instance may finish first, so each watches its own copy of the descriptor. */
	heap->source_fd = fcntl(source->epoll_fd, F_DUPFD_CLOEXEC, 0);
	return heap->source_fd < 0 ? mp_error(errno, "cannot wait for the target: %m") :
				     mp_watch_fd(heap->node, heap->source_fd, source_poll);
}

int source_start(struct heap_source *source)
{
	if (++source->nr_started < source->instances.nr)
		return 0;
	if (source->attach)
		return attach_start(source);
	if (!source->holds_program)
		return 0;
	request_load_program(source);
	return go_source_start(source);
}

void source_close(struct heap *heap)
{
	struct heap_source *source = heap->source;

	if (!source)
		return;
	close_fd(&heap->source_fd);
	if (--source->nr_references)
		return;
	preload_close(source->preload);
	map_fini(&source->rings, free_ring);
	attach_close(source->attach);
	go_source_close(source->go);
	map_fini(&source->known_files, code_file_free);
	map_fini(&source->noted_reasons, NULL);
	recorder_file_close(&source->recorder);
	close_fd(&source->epoll_fd);
	vec_fini(&source->instances);
	free(take(shared_source));
}
