// SPDX-License-Identifier: GPL-2.0-only
#include <linux/membarrier.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

#include "core/capture/capture.h"
#include "core/capture/remaps.h"
#include "core/capture/shared_samples.h"
#include "core/lib/perf/perf_open.h"
#include "core/lib/proc/descriptors.h"

/* A ring holds 90 ms of a million events a second; the total is bounded on large machines. */
#define RING_BYTES (8 << 20)
#define MIN_RING_BYTES (512 << 10)
#define ALL_RINGS_BYTES (256 << 20)
/* For samples that carry some of the stack. It holds 4,000 with the 8 KiB for DWARF. */
#define STACK_RING_BYTES (32 << 20)
/* For task events alone. */
#define SIDE_RING_BYTES (128 << 10)

/*
 * Of a ring that has a reserve, at a time. The stream then reuses memory that it has touched, which
 * is several times faster than copying a whole backlog into new memory.
 */
#define PORTION_BYTES (4 << 20)

static size_t sample_rings_per_cpu(const struct capture *capture)
{
	size_t count = 0;

	vec_for_each(source, &capture->sources.list)
		count += (*source)->has_shared_samples;
	return MAX(count, 1);
}

static size_t default_ring_pages(const struct capture *capture, size_t nr_rings)
{
	size_t bytes = RING_BYTES;

	if (capture->nr_ring_sources == 0)
		return MAX(SIDE_RING_BYTES / (size_t)getpagesize(), 1);
	vec_for_each(source, &capture->sources.list) {
		if ((*source)->has_stack && (*source)->attr.sample_stack_user)
			bytes = STACK_RING_BYTES;
	}
	while (bytes > MIN_RING_BYTES && bytes * nr_rings > ALL_RINGS_BYTES)
		bytes /= 2;
	return bytes / getpagesize();
}

static bool needs_standby(const struct capture *capture, const struct mp_target *target)
{
	vec_for_each(source, &capture->sources.list) {
		if ((*source)->has_stack && (*source)->stack.user && (*source)->stack.is_dwarf)
			/* Were its own allocations traced, a page saved would yield two more. */
			return !target_may_include_memprof(target);
	}
	return false;
}

static void close_rings(struct capture *capture)
{
	vec_for_each(ring, &capture->rings)
		ring_close(ring);
	vec_fini(&capture->rings);
}

static int add_ring(struct capture *capture, struct ring ring, size_t pages, u64 watermark)
{
	return vec_push(&capture->rings, ring) ?:
		       ring_open(&capture->rings.items[capture->rings.nr - 1], pages, watermark);
}

/* Adds @ring, and one more for each source of shared samples after the first. */
static int add_sample_rings(struct capture *capture, struct ring ring, size_t pages, u64 watermark)
{
	int err = 0;

	vec_for_each(source, &capture->sources.list) {
		if (err || !(*source)->has_shared_samples)
			continue;
		ring.shared_source = *source;
		err = add_ring(capture, ring, pages, watermark);
		ring.has_only_shared_source = true;
		ring.has_task_events = false;
	}
	return ring.shared_source ? err : add_ring(capture, ring, pages, watermark);
}

static int try_rings(struct capture *capture, const struct mp_target *target,
		     const struct settings *settings, size_t pages)
{
	size_t side_pages = MIN(MAX(SIDE_RING_BYTES / (size_t)getpagesize(), 1), MAX(pages, 8));
	bool apart = settings->overwrite || capture->wakes_for_tasks;
	int err = 0;

	vec_for_each(cpu, &capture->task_source->cpus) {
		struct ring samples = { .cpu = *cpu,
					.backward = settings->overwrite,
					.has_samples = ints_contain(&target->cpus, *cpu),
					.has_task_events = !apart };
		struct ring side = { .cpu = *cpu, .has_task_events = true };

		if (!err && samples.has_samples)
			err = add_sample_rings(capture, samples, pages,
					       settings->watermark_percent);
		if (!err && (apart || !samples.has_samples))
			err = add_ring(capture, side, side_pages,
				       capture->wakes_for_tasks ? 0 : settings->watermark_percent);
	}
	if (err)
		close_rings(capture);
	return err;
}

static int open_rings(struct capture *capture, const struct mp_target *target,
		      const struct settings *settings)
{
	size_t sample_rings = sample_rings_per_cpu(capture);
	size_t wanted = default_ring_pages(capture, target->cpus.nr * sample_rings), pages = wanted;
	size_t rings_per_cpu = sample_rings + (settings->overwrite || capture->wakes_for_tasks);
	int err = descriptors_reserve(capture->task_source->cpus.nr * rings_per_cpu,
				      "opening a ring buffer for each CPU");

	if (err || perf_features()->open_err)
		return err ?: perf_open_error(perf_features()->open_err, "perf events", 0);
	if (settings->ring_pages) {
		for (pages = 1; pages < settings->ring_pages;)
			pages *= 2;
	}
	/* An ordinary user may lock only so much, and other tracers draw on the same allowance. */
	while ((err = try_rings(capture, target, settings, pages)) &&
	       (err == -EPERM || err == -ENOMEM) && pages > 1 && !settings->ring_pages)
		pages /= 2;

	if (err == -EPERM || err == -ENOMEM)
		return mp_error(
			-err,
			"cannot lock %zu KiB of memory for each CPU's ring buffer: %m; lower -m, or raise 'ulimit -l' or sysctl kernel.perf_event_mlock_kb",
			pages * getpagesize() / 1024);
	capture->rings_reduced = pages < wanted && !settings->ring_pages;
	return err ? perf_open_error(err, "a ring buffer", 0) : 0;
}

static bool writes_to(const struct source *source, const struct ring *ring)
{
	if (!source->node)
		return ring->has_task_events;
	if (source->has_shared_samples)
		return ring->shared_source == source;
	return ring->has_samples && !ring->has_only_shared_source;
}

int capture_route(struct capture *capture, const struct source *source, size_t first)
{
	for (size_t i = first; i < source->bindings.nr; i++) {
		const struct binding *binding = source->bindings.items[i];

		vec_for_each(ring, &capture->rings) {
			if (ring->cpu == binding->cpu && writes_to(source, ring) &&
			    ioctl(binding->fd, PERF_EVENT_IOC_SET_OUTPUT, ring->fd))
				return mp_error(
					errno, "cannot connect %s to the ring buffer of CPU %d: %m",
					source->event->name, ring->cpu);
		}
	}
	return 0;
}

static int add_task_source(struct capture *capture, struct stream *stream)
{
	static const struct mp_event event = { .name = "task events" };
	struct perf_event_attr attr = perf_dummy_attr();
	int err;

	attr.task = attr.comm = attr.comm_exec = 1;
	attr.mmap = attr.mmap2 = stream->detail >= MP_WATCH_CODE;
	attr.mmap_data = stream->detail >= MP_WATCH_DATA;
	attr.build_id = attr.mmap2 && perf_features()->build_id;
	err = sources_add(&capture->sources, stream->target,
			  &(struct source_request){ .event = &event, .attr = &attr, .bpf_fd = -1 });
	if (err)
		return err;
	capture->task_source = capture->sources.list.items[capture->sources.list.nr - 1];
	if (attr.mmap_data && stream->watchers.nr)
		err = remaps_add_sources(&capture->sources, stream->target);
	stream->traces_remaps =
		capture->sources.list.items[capture->sources.list.nr - 1] != capture->task_source;
	return err;
}

int capture_open(struct capture *capture, struct stream *stream, const struct settings *settings,
		 size_t other_lanes)
{
	int err;

	vec_for_each(source, &capture->sources.list)
		capture->nr_ring_sources += (*source)->bpf_fd < 0 && !(*source)->only_counts;
	if (!capture->nr_ring_sources && !stream->watchers.nr)
		return sources_attach(&capture->sources, stream->target) ?:
			       stream_open(stream, other_lanes, false);

	/* A file in a container can be opened only while a process of it lives. */
	capture->wakes_for_tasks = stream->names_addresses && stream->detail == MP_WATCH_CODE;
	stream->tasks.has_old_samples = settings->overwrite;
	shared_samples_mark(&capture->sources);
	err = add_task_source(capture, stream);
	/* Rings first, so that the count of descriptors that the attach asks for is complete. */
	err = err ?: open_rings(capture, stream->target, settings);
	err = err ?: sources_attach(&capture->sources, stream->target);
	/* After the attach: with threads, each growth of the descriptor table waits for RCU. */
	if (!err && needs_standby(capture, stream->target))
		err = standby_new(&capture->standby, capture->rings.items, capture->rings.nr);
	if (err)
		return err;
	return stream_open(stream, capture->rings.nr + other_lanes, capture->sources.overlap);
}

int capture_learn_tasks(struct capture *capture, struct stream *stream)
{
	int err = 0;

	if (!capture->task_source)
		return 0;
	/* Changes are reported before /proc is read, so that none falls between the two. */
	vec_for_each(source, &capture->sources.list) {
		if (!err && !(*source)->node)
			err = capture_route(capture, *source, 0);
	}
	return err ?: stream_learn_tasks(stream);
}

int capture_start(struct capture *capture)
{
	int err = 0;

	vec_for_each(source, &capture->sources.list) {
		if (!err && source_has_samples(*source))
			err = capture_route(capture, *source, 0);
	}
	return err;
}

void capture_stop(struct capture *capture, const struct mp_node *node)
{
	vec_for_each(source, &capture->sources.list) {
		if (!node || (*source)->node == node)
			source_disable(*source);
	}
}

struct reader {
	struct capture *capture;
	struct stream *stream;
	size_t lane;
	struct binding *binding; /* of the previous record */
	u64 *read_ns;
	size_t portion_bytes; /* so far */
};

/* A thread that has an event twice gets the same shared sample twice, with one id and one time. */
static bool repeats_shared_sample(const struct reader *reader, struct ring *ring,
				  const struct perf_event_header *record)
{
	u64 previous_ns = ring->shared_sample_ns;

	if (!reader->stream->overlap || reader->binding->source != ring->shared_source)
		return false;
	ring->shared_sample_ns = decode_time(&ring->shared_source->layout, record);
	return ring->shared_sample_ns == previous_ns;
}

static int queue_record(void *context, const struct perf_event_header *record)
{
	struct reader *reader = context;
	struct ring *ring = &reader->capture->rings.items[reader->lane];
	u64 id = decode_identifier(record);
	const struct layout *layout;

	if (!reader->binding || reader->binding->id != id)
		reader->binding = map_get(&reader->capture->sources.bindings, id);
	if (ring->shared_source && record->type == PERF_RECORD_SAMPLE) {
		reader->binding = shared_sample_binding(ring, reader->binding);
		if (repeats_shared_sample(reader, ring, record))
			return 0;
	}
	if (unlikely(!reader->binding))
		return mp_error(EBADMSG,
				"a ring buffer holds a record with the unknown event id %" PRIu64,
				id);
	layout = &reader->binding->source->layout;
	if (unlikely(record->type == PERF_RECORD_MMAP2))
		stream_open_early(reader->stream, layout, record);
	return order_push(&reader->stream->order, reader->lane, decode_time(layout, record), record,
			  reader->binding);
}

static void *find_room(void *context, size_t size)
{
	const struct reader *reader = context;

	return order_room(&reader->stream->order, size);
}

/* Returns 1 once the portion is complete. */
static int queue_portion(void *context, const struct perf_event_header *record)
{
	struct reader *reader = context;
	int err = queue_record(reader, record);

	reader->portion_bytes += record->size;
	if (err || !reader->read_ns || reader->portion_bytes < PORTION_BYTES)
		return err;
	*reader->read_ns =
		MIN(*reader->read_ns, decode_time(&reader->binding->source->layout, record));
	return 1;
}

static int read_rings(struct capture *capture, struct stream *stream, bool backward, u64 *read_ns)
{
	struct reader reader = { capture, stream, .read_ns = read_ns };
	int err = 0;

	vec_for_each(ring, &capture->rings) {
		reader.lane = ring - capture->rings.items;
		reader.portion_bytes = 0;
		if (err < 0 || ring->backward != backward)
			continue;
		if (ring->reserve)
			err = reserve_drain(ring->reserve, find_room, queue_portion, &reader);
		else
			err = (backward ? ring_dump : ring_drain)(ring, queue_record, &reader);
	}
	return MIN(err, 0);
}

int capture_drain(struct capture *capture, struct stream *stream, u64 *read_ns)
{
	return read_rings(capture, stream, false, read_ns);
}

static void pause_backward_rings(struct capture *capture, bool paused)
{
	vec_for_each(ring, &capture->rings) {
		if (ring->backward)
			ioctl(ring->fd, PERF_EVENT_IOC_PAUSE_OUTPUT, (unsigned long)paused);
	}
}

int capture_dump(struct capture *capture, struct stream *stream)
{
	int err;

	pause_backward_rings(capture, true);
	/* An RCU grace period, after which no record is half written over the oldest ones. */
	syscall(SYS_membarrier, MEMBARRIER_CMD_GLOBAL, 0, 0);
	err = read_rings(capture, stream, true, NULL);
	pause_backward_rings(capture, false);
	return err;
}

void capture_count_lost(struct capture *capture, struct stream *stream)
{
	vec_for_each(at, &capture->sources.list) {
		struct source *source = *at;
		u64 lost =
			source->attr.read_format & PERF_FORMAT_LOST ? source_read_lost(source) : 0;

		if (lost > source->lost) {
			stream_add_lost(stream, source, lost - source->lost);
			source->lost = lost;
		}
	}
}

void capture_fini(struct capture *capture)
{
	sources_fini(&capture->sources);
	standby_free(take(capture->standby));
	close_rings(capture);
}
