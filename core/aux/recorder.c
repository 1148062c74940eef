// SPDX-License-Identifier: GPL-2.0-only
#include <fcntl.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "core/aux/recorder.h"
#include "core/aux/trace.h"
#include "core/lib/base/destination.h"
#include "core/lib/base/file.h"
#include "core/lib/perf/perf_open.h"
#include "core/lib/proc/procfs.h"
#include "core/lib/symbols/mapped_file.h"
#include "core/run/run.h"
#include "core/time/clock.h"

/* A CPU writes some hundreds of megabytes a second. */
#define PACKET_RING_BYTES (32 << 20)
#define MIN_PACKET_RING_BYTES (8 << 10)
#define ALL_RINGS_BYTES (1 << 30)
#define RECORD_RING_BYTES (256 << 10)

#define NEEDS_FILE \
	"--record needs a regular file, because memprof reads the trace back to decode it"

int mp_aux_recorder_new(struct mp_node *node, bool kernel, const char *filter,
			struct mp_aux_recorder **out)
{
	struct settings *settings = &node->run->root->settings;
	struct mp_aux_recorder *recorder = *out = malloc(sizeof(*recorder));
	int err;

	if (!recorder)
		return -ENOMEM;
	/* The run must not also write its samples to the file of --record. */
	*recorder = (struct mp_aux_recorder){ .node = node,
					      .ring_pages = settings->ring_pages,
					      .path = take(settings->record),
					      .folder = getenv("TMPDIR") ?: "/var/tmp",
					      .fd = -1,
					      .epoll_fd = epoll_create1(EPOLL_CLOEXEC) };
	if (recorder->epoll_fd < 0)
		return mp_error(errno, "cannot wait for the trace: %m");
	if (recorder->path && strcmp(recorder->path, "-") == 0)
		return mp_usage_error(NEEDS_FILE);
	err = pt_setup_init(&recorder->setup, kernel);
	recorder->setup.filter = filter;
	recorder->setup.info.is_snapshot = settings->overwrite;
	return err ?: mp_declare_file(node, "--record", recorder->path, MP_FILE_RECORDED);
}

int mp_aux_recorder_fd(const struct mp_aux_recorder *recorder)
{
	return recorder->epoll_fd;
}

static int create_file(struct mp_aux_recorder *recorder)
{
	struct stat status;

	recorder->fd = recorder->path ?
			       destination_create_recording(recorder->path, O_RDWR) :
			       open(recorder->folder, O_RDWR | O_TMPFILE | O_CLOEXEC, 0600);
	if (recorder->fd < 0 && recorder->path)
		return recorder->fd;
	if (recorder->fd < 0)
		return mp_error(errno, "cannot write the trace to %s: %m; choose another TMPDIR",
				recorder->folder);
	if (fstat(recorder->fd, &status) || !S_ISREG(status.st_mode))
		return mp_usage_error(NEEDS_FILE);
	return 0;
}

static int add_source(struct mp_aux_recorder *recorder, struct mp_node *node,
		      const struct mp_event *event, struct perf_event_attr *attr,
		      struct source **out)
{
	struct sources *sources = &recorder->sources;
	int err = sources_add(sources, mp_target(recorder->node),
			      &(struct source_request){ node, event, attr, .bpf_fd = -1 });

	if (err)
		return err;
	*out = sources->list.items[sources->list.nr - 1];
	/* Only the default clock can be had from the time stamp counter in the packets. */
	(*out)->attr.use_clockid = (*out)->attr.clockid = 0;
	*attr = (*out)->attr;
	return 0;
}

static int control_trace(const struct mp_aux_recorder *recorder, int cpu, unsigned long request,
			 const void *argument)
{
	vec_for_each(binding, &recorder->trace->bindings) {
		if ((cpu < 0 || (*binding)->cpu == cpu) && ioctl((*binding)->fd, request, argument))
			return -errno;
	}
	return 0;
}

static int lock_error(int err, size_t size)
{
	return mp_error(
		-err,
		"cannot lock %zu KiB for each CPU's trace: %m; lower -m, or raise 'ulimit -l' or sysctl kernel.perf_event_mlock_kb",
		size / 1024);
}

static int give_ring(struct mp_aux_recorder *recorder, const struct binding *binding)
{
	/* On edges, since the event of a thread that has exited is readable for ever. */
	struct epoll_event event = { .events = EPOLLIN | EPOLLET };
	struct trace_ring *ring;
	int err;

	vec_for_each(other, &recorder->rings) {
		if (other->records.cpu != binding->cpu)
			continue;
		if (ioctl(binding->fd, PERF_EVENT_IOC_SET_OUTPUT, other->records.fd))
			return mp_error(errno, "cannot connect %s to the ring buffer of CPU %d: %m",
					binding->source->event->name, binding->cpu);
		return 0;
	}
	ring = vec_add(&recorder->rings);
	if (!ring)
		return -ENOMEM;
	ring->records = (struct ring){ binding->fd, binding->cpu, .size = RECORD_RING_BYTES };
	err = ring_map(&ring->records);
	if (err)
		return lock_error(err, RECORD_RING_BYTES);
	ring->has_trace = binding->source == recorder->trace;
	if (epoll_ctl(recorder->epoll_fd, EPOLL_CTL_ADD, binding->fd, &event))
		return mp_error(errno, "cannot wait for the trace: %m");
	return 0;
}

static int try_packet_rings(struct mp_aux_recorder *recorder, size_t size)
{
	int err = 0;

	vec_for_each(ring, &recorder->rings)
		aux_ring_unmap(&ring->packets);
	vec_for_each(ring, &recorder->rings) {
		if (!err && ring->has_trace)
			err = aux_ring_map(&ring->packets, ring->records.fd, ring->records.control,
					   size, recorder->setup.info.is_snapshot);
	}
	return err;
}

static int open_rings(struct mp_aux_recorder *recorder)
{
	size_t size = recorder->ring_pages ? MIN_PACKET_RING_BYTES : PACKET_RING_BYTES;
	int err = 0;

	vec_for_each(source, &recorder->sources.list) {
		vec_for_each(binding, &(*source)->bindings)
			err = err ?: give_ring(recorder, *binding);
	}
	if (err || !recorder->rings.nr)
		return err ?: mp_error(ESRCH, "the target ended before it could be traced");
	while (size < recorder->ring_pages * getpagesize())
		size *= 2;
	while (!recorder->ring_pages && size * recorder->trace->cpus.nr > ALL_RINGS_BYTES)
		size /= 2;
	while ((err = try_packet_rings(recorder, size)) && (err == -EPERM || err == -ENOMEM) &&
	       size > MIN_PACKET_RING_BYTES && !recorder->ring_pages)
		size /= 2;
	return err ? lock_error(err, size) : 0;
}

static int read_clock(struct intel_pt_info *info, const volatile struct perf_event_mmap_page *page)
{
	u32 sequence;

	do {
		sequence = page->lock;
		info->time_shift = page->time_shift;
		info->time_mult = page->time_mult;
		info->time_zero = page->time_zero;
		info->has_time_zero = page->cap_user_time_zero;
	} while (page->lock != sequence);
	if (info->has_time_zero)
		return 0;
	return mp_error(
		ENOTSUP,
		"this kernel's clock is not the TSC, so a trace would have no times; take samples instead");
}

struct task_writer {
	struct buf *out;
	struct origin origin;
	struct mp_thread_id thread;
};

static int write_mapping(void *context, const struct mp_mapping *found)
{
	const struct task_writer *writer = context;
	struct mp_mapping mapping = *found;

	if (mapping.prot & PROT_EXEC) {
		mapping_complete_build_id(&mapping, writer->thread.tid);
		perf_write_mapping(writer->out, &writer->origin, writer->thread.pid,
				   writer->thread.tid, &mapping);
	}
	return 0;
}

static int write_present_tasks(struct mp_aux_recorder *recorder)
{
	const struct mp_target *target = mp_target(recorder->node);
	struct task_writer writer = { &recorder->out,
				      { &recorder->sideband->layout, SIDEBAND_ID } };
	struct mp_threads threads = {};
	struct proc_stat stat;
	int err = mp_program_awaits_exec(target->program) ?
			  0 :
			  mp_target_list_threads(target, &threads);

	if (!recorder->setup.trace.exclude_kernel)
		perf_write_kernel(writer.out, &writer.origin);
	vec_for_each(thread, &threads) {
		bool is_new_process = thread->pid != writer.thread.pid;

		if (proc_read_stat(&stat, thread->pid, thread->tid))
			continue;
		writer.thread = *thread;
		perf_write_comm(writer.out, &writer.origin, thread->pid, thread->tid, stat.comm);
		if (is_new_process)
			proc_for_each_mapping(thread->pid, write_mapping, &writer);
	}
	vec_fini(&threads);
	return err;
}

static int flush(struct mp_aux_recorder *recorder)
{
	struct buf *out = &recorder->out;
	int err = out->failed ? -ENOMEM : file_write_all(recorder->fd, out->data, out->size);

	out->size = 0;
	return err;
}

int mp_aux_recorder_start(struct mp_aux_recorder *recorder)
{
	const struct mp_target *target = mp_target(recorder->node);
	struct pt_setup *setup = &recorder->setup;
	int err = create_file(recorder);

	setup->sideband.build_id = perf_features()->build_id;
	setup->info.switches = mp_target_is_tasks(target) ? SWITCHES_OF_TASKS : SWITCHES_OF_CPUS;
	if (!err)
		err = add_source(recorder, recorder->node, &pt_trace_event, &setup->trace,
				 &recorder->trace);
	if (!err)
		err = add_source(recorder, NULL, &pt_sideband_event, &setup->sideband,
				 &recorder->sideband);
	err = err ?: sources_attach(&recorder->sources, target);
	if (err)
		return err;
	/* A trace that starts without its AUX area stays stopped. */
	control_trace(recorder, -1, PERF_EVENT_IOC_DISABLE, NULL);
	if (*setup->filter)
		err = control_trace(recorder, -1, PERF_EVENT_IOC_SET_FILTER, setup->filter);
	if (err)
		return mp_error(-err, "the kernel refuses the address filter '%s': %m",
				setup->filter);
	err = open_rings(recorder);
	err = err ?: read_clock(&setup->info, recorder->rings.items[0].records.control);
	pt_setup_write(setup, &recorder->out);
	err = err ?: write_present_tasks(recorder);
	if (err || mp_program_awaits_exec(target->program))
		return err;
	err = control_trace(recorder, -1, PERF_EVENT_IOC_ENABLE, NULL);
	return err ? mp_error(-err, "cannot start the trace: %m") : 0;
}

struct ring_visit {
	struct mp_aux_recorder *recorder;
	struct trace_ring *ring;
};

static int put_record(void *context, const struct perf_event_header *record)
{
	const struct ring_visit *visit = context;
	struct cursor body = cursor_over(record + 1, record->size - sizeof(*record));
	bool is_aux = record->type == PERF_RECORD_AUX;

	cursor_take(&body, 2 * sizeof(u64));
	/* A lost record may have been the one that reported a full ring. */
	visit->ring->was_full |= record->type == PERF_RECORD_LOST ||
				 (is_aux && (cursor_u64(&body) & PERF_AUX_FLAG_TRUNCATED));
	perf_write_record_as(&visit->recorder->out, record,
			     is_aux || record->type == PERF_RECORD_ITRACE_START ? TRACE_ID :
										  SIDEBAND_ID);
	return 0;
}

static int write_packets(struct mp_aux_recorder *recorder, const struct trace_ring *ring,
			 const struct aux_span *span)
{
	struct aux_block block = { .size = aux_span_size(span),
				   .offset = span->offset,
				   .reference = cpu_counter(),
				   .ring = ring - recorder->rings.items,
				   .tid = -1,
				   .cpu = ring->records.cpu };
	size_t padding;
	int err;

	if (!block.size)
		return 0;
	padding = perf_write_aux_block(&recorder->out, block);
	err = flush(recorder);
	array_for_each(part, span->parts)
		err = err ?: file_write_all(recorder->fd, part->data, part->size);
	buf_fill(&recorder->out, 0, padding);
	return err;
}

static int drain_ring(struct mp_aux_recorder *recorder, struct trace_ring *ring)
{
	int err = ring_drain(&ring->records, put_record, &(struct ring_visit){ recorder, ring });
	struct aux_span span;

	if (err || !ring->has_trace || recorder->setup.info.is_snapshot)
		return err;
	span = aux_ring_peek(&ring->packets);
	err = write_packets(recorder, ring, &span);
	aux_ring_release(&ring->packets, &span);
	return err;
}

static int check_written(struct mp_aux_recorder *recorder, int err)
{
	if (!err)
		return 0;
	recorder->has_failed = true;
	return mp_error(
		-err,
		"cannot write the trace to %s: %m; the trace ends here. Use a shorter --duration, --overwrite, or another %s",
		recorder->path ?: recorder->folder, recorder->path ? "path" : "TMPDIR");
}

int mp_aux_recorder_drain(struct mp_aux_recorder *recorder)
{
	struct epoll_event events[256];
	int err = 0;

	epoll_wait(recorder->epoll_fd, events, ARRAY_SIZE(events), 0);
	if (recorder->has_failed)
		return 0;
	vec_for_each(ring, &recorder->rings) {
		err = err ?: drain_ring(recorder, ring);
		if (ring->was_full)
			control_trace(recorder, ring->records.cpu, PERF_EVENT_IOC_ENABLE, NULL);
		ring->was_full = false;
	}
	return check_written(recorder, err ?: flush(recorder));
}

static int write_all(struct mp_aux_recorder *recorder)
{
	int err = 0;

	/* The CPU flushes its packets, and the kernel reports the head, when the trace stops. */
	control_trace(recorder, -1, PERF_EVENT_IOC_DISABLE, NULL);
	vec_for_each(ring, &recorder->rings) {
		struct aux_span span = {};

		if (ring->has_trace && recorder->setup.info.is_snapshot)
			span = aux_ring_snapshot(&ring->packets);
		err = err ?: drain_ring(recorder, ring);
		err = err ?: write_packets(recorder, ring, &span);
	}
	return err ?: flush(recorder);
}

int mp_aux_recorder_snapshot(struct mp_aux_recorder *recorder)
{
	int err;

	if (recorder->has_failed || !recorder->setup.info.is_snapshot)
		return 0;
	err = write_all(recorder);
	control_trace(recorder, -1, PERF_EVENT_IOC_ENABLE, NULL);
	return check_written(recorder, err);
}

static void close_events(struct mp_aux_recorder *recorder)
{
	vec_for_each(ring, &recorder->rings) {
		aux_ring_unmap(&ring->packets);
		ring->records.fd = -1;
		ring_close(&ring->records);
	}
	vec_fini(&recorder->rings);
	sources_fini(&recorder->sources);
	buf_fini(&recorder->out);
}

int mp_aux_recorder_stop(struct mp_aux_recorder *recorder)
{
	int err = 0;

	if (!recorder->has_failed)
		err = write_all(recorder) ?:
					    perf_end_trace_file(recorder->fd, recorder->setup.cpuid);
	close_events(recorder);
	return check_written(recorder, err);
}

int mp_aux_recorder_open(struct mp_aux_recorder *recorder, struct mp_aux_trace **trace)
{
	return trace_open(&(struct trace_file){ recorder->fd, recorder->path ?: "the trace",
						.is_live = true },
			  trace);
}

void mp_aux_recorder_free(struct mp_aux_recorder *recorder)
{
	if (!recorder)
		return;
	close_events(recorder);
	close_fd(&recorder->fd);
	close_fd(&recorder->epoll_fd);
	free(recorder);
}
