// SPDX-License-Identifier: GPL-2.0-only
#include <sys/stat.h>

#include "core/aux/intel_pt.h"
#include "core/aux/sideband.h"
#include "core/aux/trace.h"
#include "core/lib/base/bisect.h"
#include "core/lib/base/error.h"
#include "core/run/run.h"

#define PSB "\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82"

enum {
	PSB_SIZE = sizeof(PSB) - 1,
	/* From a PSB on, this much has a time in it, and so occurs only once. */
	UNIQUE_SIZE = 96,
	MAX_SNAPSHOT_SIZE = 1 << 30,
};

struct listed_block {
	struct aux_block block;
	u64 file_offset;
};

struct extent {
	u64 at; /* in its segment */
	u64 file_offset, size;
};

struct indexed_segment {
	struct mp_aux_segment public;
	VEC(struct extent) extents;
};

struct recorded_ring {
	int cpu, tid;
	VEC(struct indexed_segment) segments;

	/* As the file lists them. */
	VEC(struct listed_block) blocks;
	VEC(u64) losses;
};

struct mp_aux_trace {
	struct mp_aux_info public;
	int fd;
	const char *name;
	struct perf_reader *reader;
	const struct recording *recording;
	struct intel_pt_info info;
	u64 config; /* of the event */
	VEC(struct recorded_ring *) rings;
	struct map rings_by_owner;
	struct sideband sideband;
};

size_t mp_aux_find_sync(const void *packets, size_t size, size_t from)
{
	const char *bytes = packets;
	const char *at = from < size ? memmem(bytes + from, size - from, PSB, PSB_SIZE) : NULL;
	size_t found = at ? (size_t)(at - bytes) : size, limit = found + PSB_SIZE;

	/* The payload of the packet before it may end in the same pattern. */
	while (found < limit && found + PSB_SIZE + 2 <= size &&
	       memcmp(bytes + found + PSB_SIZE, PSB, 2) == 0)
		found += 2;
	return found;
}

static int read_exactly(int fd, u64 offset, u64 size, struct buf *out)
{
	if (!buf_reserve(out, size))
		return -ENOMEM;
	if (pread(fd, out->data + out->size, size, (off_t)offset) != (ssize_t)size)
		return -EIO;
	out->size += size;
	return 0;
}

int mp_aux_read(const struct mp_aux_trace *trace, const struct mp_aux_segment *segment, u64 at,
		size_t size, void *bytes)
{
	const struct indexed_segment *indexed = (const void *)segment;
	const struct extent *extent = indexed->extents.items;

	extent += bisect(i, indexed->extents.nr, extent[i].at + extent[i].size <= at);
	if (size && (at >= segment->size || size > segment->size - at))
		return -EIO;
	for (size_t done = 0, part; done < size; done += part, at += part, extent++) {
		part = MIN(size - done, extent->at + extent->size - at);
		if (pread(trace->fd, (char *)bytes + done, part,
			  (off_t)(extent->file_offset + at - extent->at)) != (ssize_t)part)
			return -EIO;
	}
	return 0;
}

static struct recorded_ring *ring_of(struct mp_aux_trace *trace, int cpu, int tid)
{
	u64 owner = trace->info.is_per_cpu ? cpu : tid;
	struct recorded_ring *ring = map_get(&trace->rings_by_owner, owner);

	if (ring)
		return ring;
	ring = map_ensure(&trace->rings_by_owner, owner, sizeof(*ring));
	if (!ring || vec_push(&trace->rings, ring))
		return NULL;
	ring->cpu = trace->info.is_per_cpu ? cpu : -1;
	ring->tid = tid;
	return ring;
}

static int add_block(struct mp_aux_trace *trace, const struct perf_item *item, u64 file_size)
{
	struct cursor body =
		cursor_over(item->header + 1, item->header->size - sizeof(*item->header));
	struct listed_block listed = { .file_offset = item->aux.offset };
	struct recorded_ring *ring;

	cursor_copy(&body, &listed.block, sizeof(listed.block));
	if (body.overrun || listed.file_offset >= file_size)
		return 0;
	listed.block.size = MIN(listed.block.size, file_size - listed.file_offset);
	ring = ring_of(trace, listed.block.cpu, listed.block.tid);
	return ring ? vec_push(&ring->blocks, listed) : -ENOMEM;
}

static int add_loss(struct mp_aux_trace *trace, const struct perf_item *item)
{
	struct cursor body =
		cursor_over(item->header + 1, item->header->size - sizeof(*item->header));
	struct decoded decoded;
	struct recorded_ring *ring;
	u64 end = cursor_u64(&body);

	end += cursor_u64(&body);
	if (decode_sideband(&item->event->layout, item->header, &decoded))
		return 0;
	if (item->header->type == PERF_RECORD_LOST) {
		trace->public.lost_records += decoded.lost;
		return 0;
	}
	if (!(cursor_u64(&body) & PERF_AUX_FLAG_TRUNCATED))
		return 0;
	ring = ring_of(trace, decoded.record.cpu, decoded.record.tid);
	return ring ? vec_push(&ring->losses, end) : -ENOMEM;
}

static int add_item(struct mp_aux_trace *trace, const struct perf_item *item, u64 file_size)
{
	const struct perf_event_header *header = item->header;

	switch (header->type) {
	case RECORD_AUXTRACE_INFO:
		perf_read_intel_pt_info(cursor_over(header + 1, header->size - sizeof(*header)),
					&trace->info);
		return 0;
	case RECORD_AUXTRACE:
		return add_block(trace, item, file_size);
	case PERF_RECORD_AUX:
	case PERF_RECORD_LOST:
		return add_loss(trace, item);
	default:
		return item->event ? sideband_add(&trace->sideband, item) : 0;
	}
}

static struct indexed_segment *last_segment(const struct recorded_ring *ring)
{
	return ring->segments.nr ? &ring->segments.items[ring->segments.nr - 1] : NULL;
}

static int append(struct recorded_ring *ring, const struct listed_block *listed, u64 from, u64 to)
{
	struct indexed_segment *segment = last_segment(ring);

	if (from >= to)
		return 0;
	if (!ring->segments.nr || segment->public.ends_in_loss) {
		segment = vec_add(&ring->segments);
		if (!segment)
			return -ENOMEM;
		segment->public = (struct mp_aux_segment){ ring->cpu, ring->tid };
	}
	segment->public.reference_tsc = listed->block.reference;
	segment->public.size += to - from;
	return vec_push(&segment->extents,
			(struct extent){ segment->public.size - (to - from),
					 listed->file_offset + from, to - from });
}

static void end_in_loss(struct recorded_ring *ring)
{
	if (ring->segments.nr)
		last_segment(ring)->public.ends_in_loss = true;
}

static int join_blocks(struct recorded_ring *ring)
{
	size_t loss = 0;
	int err = 0;

	for (size_t i = 0; !err && i < ring->blocks.nr; i++) {
		const struct listed_block *listed = &ring->blocks.items[i];
		u64 offset = listed->block.offset, size = listed->block.size, from = 0;
		u64 distance = i + 1 < ring->blocks.nr ? listed[1].block.offset - offset : size;
		bool is_joined = distance <= size && size - distance < sizeof(u64);

		/* The padding may fall into the middle of a packet. */
		if (is_joined)
			size = distance;
		for (; !err && loss < ring->losses.nr && ring->losses.items[loss] <= offset + size;
		     loss++) {
			u64 to = MAX(ring->losses.items[loss], offset + from) - offset;

			err = append(ring, listed, from, to);
			end_in_loss(ring);
			from = to;
		}
		err = err ?: append(ring, listed, from, size);
		if (!is_joined)
			end_in_loss(ring);
	}
	return err;
}

/* If the snapshot in @later began before the segment ended, cuts that short, and sets @from. */
static bool cut_overlap(struct indexed_segment *segment, const struct buf *earlier,
			const struct buf *later, u64 *from)
{
	size_t psb = mp_aux_find_sync(later->data, later->size, 0);
	struct extent *last = &segment->extents.items[segment->extents.nr - 1];
	const char *found = NULL;

	if (psb + UNIQUE_SIZE <= later->size)
		found = memmem(earlier->data, earlier->size, later->data + psb, UNIQUE_SIZE);
	if (!found)
		return false;
	last->size = found - earlier->data;
	segment->public.size = last->at + last->size;
	*from = psb;
	return true;
}

static int join_snapshots(struct mp_aux_trace *trace, struct recorded_ring *ring)
{
	auto_buf struct buf earlier = {}, later = {};
	int err = 0;

	vec_for_each(listed, &ring->blocks) {
		struct indexed_segment *segment = last_segment(ring);
		bool continues = false;
		u64 from = 0;

		if (segment) {
			struct extent *last = &segment->extents.items[segment->extents.nr - 1];

			earlier.size = later.size = 0;
			continues =
				!read_exactly(trace->fd, last->file_offset,
					      MIN(last->size, MAX_SNAPSHOT_SIZE), &earlier) &&
				!read_exactly(trace->fd, listed->file_offset,
					      MIN(listed->block.size, MAX_SNAPSHOT_SIZE), &later) &&
				cut_overlap(segment, &earlier, &later, &from);
		}
		if (!continues)
			end_in_loss(ring);
		err = err ?: append(ring, listed, from, listed->block.size);
	}
	return err;
}

static int check_setup(struct mp_aux_trace *trace)
{
	const struct intel_pt_info *info = &trace->info;

	vec_for_each(event, &trace->recording->events) {
		if ((*event)->attr.type == info->pmu_type)
			trace->config = (*event)->attr.config;
	}
	if (!info->tsc_bit)
		return mp_error(
			ENODATA,
			"%s has no Intel PT; record a trace with 'perf record -e intel_pt/cyc/u'",
			trace->name);
	if (!(trace->config & info->tsc_bit) || !info->time_mult || info->time_shift >= 64)
		return mp_error(
			ENODATA,
			"the trace in %s has no times; record it with 'perf record -e intel_pt/cyc/u', on a kernel whose clock is the TSC",
			trace->name);
	if (info->is_per_cpu && info->switches == SWITCHES_TRACEPOINT)
		return mp_error(
			ENOTSUP,
			"%s is from before Linux 4.3, and has no switch records; read the text of 'perf script --itrace=b --ns -F+addr,+flags'",
			trace->name);
	if (!(trace->config & info->cyc_bit))
		mp_note("%s has no cycle counts, so short calls have rough times; record with intel_pt/cyc/ for exact times",
			trace->name);
	return 0;
}

static void describe(struct mp_aux_trace *trace, const struct trace_file *file)
{
	const struct intel_pt_info *info = &trace->info;
	struct stream *stream = &trace->sideband.stream;
	struct mp_aux_info *out = &trace->public;

	stream->names_addresses = true;
	if (!file->is_live)
		stream_use_recording(stream, trace->recording, file->symfs);
	out->nr_rings = trace->rings.nr;
	out->is_snapshot = info->is_snapshot;
	out->cpuid = trace->recording->cpuid ?: "";
	out->time_zero = info->time_zero;
	out->time_mult = info->time_mult;
	out->time_shift = info->time_shift;
	out->tsc_ticks = info->tsc_ticks;
	out->crystal_ticks = info->crystal_ticks;
	out->max_nonturbo_ratio = info->max_nonturbo_ratio;
	if (info->mtc_period_bits)
		out->mtc_period = (trace->config & info->mtc_period_bits) >>
				  __builtin_ctzll(info->mtc_period_bits);
}

int trace_open(const struct trace_file *file, struct mp_aux_trace **out)
{
	struct mp_aux_trace *trace = *out = malloc(sizeof(*trace));
	struct perf_item item;
	struct stat status;
	int err;

	if (!trace)
		return -ENOMEM;
	*trace = (struct mp_aux_trace){ .fd = file->fd, .name = file->name };
	if (fstat(trace->fd, &status) || lseek(trace->fd, 0, SEEK_SET))
		return mp_error(errno, "cannot read %s: %m", trace->name);
	trace->reader = perf_reader_new(trace->fd, trace->name);
	err = trace->reader ? perf_reader_start(trace->reader) : -ENOMEM;
	if (err)
		return err;
	trace->recording = perf_reader_recording(trace->reader);
	while (!err && perf_reader_next(trace->reader, &item) > 0)
		err = add_item(trace, &item, status.st_size);
	error_clear();
	err = err ?: check_setup(trace);
	describe(trace, file);
	vec_for_each(ring, &trace->rings) {
		if (!err)
			err = trace->info.is_snapshot ? join_snapshots(trace, *ring) :
							join_blocks(*ring);
		vec_for_each(segment, &(*ring)->segments)
			trace->public.size += segment->public.size;
	}
	return err ?: sideband_complete(&trace->sideband);
}

bool mp_aux_is_recorded(const struct mp_node *node)
{
	const struct replay *replay = node->run->replay;

	for (size_t i = 0; replay && i < replay->recording->events.nr; i++) {
		if (starts_with(replay->recording->events.items[i]->event.name, PT_PMU))
			return true;
	}
	return false;
}

int mp_aux_open(struct mp_node *node, struct mp_aux_trace **trace)
{
	const struct run *run = node->run;
	struct trace_file file = { run->replay->fd, run->replay->name, run->root->settings.symfs };
	off_t position = lseek(file.fd, 0, SEEK_CUR);
	int err;

	*trace = NULL;
	if (position < 0)
		return mp_usage_error(
			"an Intel PT trace cannot come through a pipe, because the decoder must seek in it; save the trace to a file first");
	if (run->root->settings.duration_ns)
		return mp_usage_error(
			"--duration cannot shorten a recorded Intel PT trace; leave it out");
	err = trace_open(&file, trace);
	lseek(file.fd, position, SEEK_SET);
	return err;
}

const struct mp_aux_info *mp_aux_info(const struct mp_aux_trace *trace)
{
	return &trace->public;
}

const struct mp_aux_segment *mp_aux_segment(const struct mp_aux_trace *trace, size_t ring,
					    size_t index)
{
	const struct recorded_ring *recorded = trace->rings.items[ring];

	return index < recorded->segments.nr ? &recorded->segments.items[index].public : NULL;
}

struct mp_thread_id mp_aux_running_thread(const struct mp_aux_trace *trace,
					  const struct mp_aux_segment *segment, u64 time_ns)
{
	return segment->cpu < 0 ? sideband_thread(&trace->sideband, segment->tid) :
				  sideband_thread_on(&trace->sideband, segment->cpu, time_ns);
}

const char *mp_aux_thread_name(const struct mp_aux_trace *trace, int tid, u64 time_ns)
{
	return sideband_name(&trace->sideband, tid, time_ns);
}

const struct address_space *mp_aux_address_space(const struct mp_aux_trace *trace, int pid,
						 u64 time_ns)
{
	return sideband_space(&trace->sideband, pid, time_ns);
}

struct modules *mp_aux_modules(struct mp_aux_trace *trace)
{
	return &trace->sideband.stream.unwinder.modules;
}

static void free_ring(void *value)
{
	struct recorded_ring *ring = value;

	vec_for_each(segment, &ring->segments)
		vec_fini(&segment->extents);
	vec_fini(&ring->segments);
	vec_fini(&ring->blocks);
	vec_fini(&ring->losses);
	free(ring);
}

void mp_aux_close(struct mp_aux_trace *trace)
{
	if (!trace)
		return;
	sideband_fini(&trace->sideband);
	map_fini(&trace->rings_by_owner, free_ring);
	vec_fini(&trace->rings);
	perf_reader_free(trace->reader);
	free(trace);
}
