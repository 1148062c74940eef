// SPDX-License-Identifier: GPL-2.0-only
#include <limits.h>
#include <sys/mman.h>
#include <sys/utsname.h>

#include "events/perf_data/event_format.h"
#include "events/perf_data/format.h"
#include "events/perf_data/tracing_data.h"
#include "events/perf_data/writer.h"

enum {
	MAX_NAME_SIZE = 1024
};

static void put_u64(struct buf *out, u64 value)
{
	buf_put(out, &value, sizeof(value));
}

static void put_pair(struct buf *out, u32 first, u32 second)
{
	buf_put(out, ((u32[]){ first, second }), sizeof(u64));
}

static void pad(struct buf *out, size_t start)
{
	buf_fill(out, 0, (start - out->size) % sizeof(u64));
}

void perf_put_string(struct buf *out, const char *text, size_t limit)
{
	buf_put(out, text, strnlen(text, limit));
	buf_putc(out, '\0');
}

size_t perf_begin_record(struct buf *out, u32 type, u16 misc)
{
	struct perf_event_header header = { type, misc };
	size_t start = out->size;

	buf_put(out, &header, sizeof(header));
	return start;
}

void perf_end_record(struct buf *out, size_t start)
{
	u16 size;

	pad(out, start);
	size = out->size - start;
	if (!out->failed)
		memcpy(out->data + start + offsetof(struct perf_event_header, size), &size,
		       sizeof(size));
}

size_t perf_begin_note(struct buf *out, u64 kind)
{
	size_t start = perf_begin_record(out, RECORD_NOTE, 0);

	buf_put(out, NOTE_MAGIC, sizeof(NOTE_MAGIC));
	put_u64(out, kind);
	return start;
}

void perf_write_fact(struct buf *out, const char *key, const char *value)
{
	size_t start = perf_begin_note(out, NOTE_FACT);

	perf_put_string(out, key, MAX_NAME_SIZE);
	perf_put_string(out, value, RECORD_MAX_SIZE - 2 * MAX_NAME_SIZE);
	perf_end_record(out, start);
}

void perf_write_round(struct buf *out)
{
	perf_end_record(out, perf_begin_record(out, RECORD_FINISHED_ROUND, 0));
}

static void write_text_feature(struct buf *out, u64 feature, const char *text)
{
	size_t start = perf_begin_record(out, RECORD_FEATURE, 0);

	put_u64(out, feature);
	buf_put(out, &(u32){ strlen(text) + 1 }, sizeof(u32));
	perf_put_string(out, text, MAX_NAME_SIZE);
	perf_end_record(out, start);
}

static void write_host(struct buf *out)
{
	struct utsname host;
	size_t start;

	uname(&host);
	write_text_feature(out, FEATURE_HOSTNAME, host.nodename);
	write_text_feature(out, FEATURE_OSRELEASE, host.release);
	write_text_feature(out, FEATURE_ARCH, host.machine);

	start = perf_begin_record(out, RECORD_FEATURE, 0);
	put_u64(out, FEATURE_CLOCK_DATA);
	put_pair(out, 1, CLOCK_MONOTONIC);
	put_u64(out, clock_ns(CLOCK_REALTIME));
	put_u64(out, now_ns());
	perf_end_record(out, start);
}

void perf_write_event_name(struct buf *out, const struct written_event *event)
{
	size_t start = perf_begin_record(out, RECORD_EVENT_UPDATE, 0);

	put_u64(out, EVENT_UPDATE_NAME);
	put_u64(out, event->ids[0]);
	perf_put_string(out, event->event->name, MAX_NAME_SIZE);
	perf_end_record(out, start);
}

static void write_event(struct buf *out, const struct written_event *event)
{
	size_t start = perf_begin_record(out, RECORD_ATTR, 0);
	struct perf_event_attr attr = *event->attr;

	attr.size = sizeof(attr);
	/* A probe from a PMU of its own too, since only a tracepoint's format is looked up. */
	if (event->event->tracepoint) {
		attr.type = PERF_TYPE_TRACEPOINT;
		attr.config = tracepoint_id(event->event->tracepoint);
		attr.config1 = attr.config2 = 0;
	}
	buf_put(out, &attr, sizeof(attr));
	buf_put(out, event->ids, event->nr_ids * sizeof(u64));
	perf_end_record(out, start);

	perf_write_event_name(out, event);
}

/* A tracepoint that prints as name=value here is to do so on replay. */
static void write_plain_note(struct buf *out, const struct written_event *written)
{
	const struct mp_tracepoint *tracepoint = written->event->tracepoint;
	size_t start;

	if (!tracepoint || tracepoint->print)
		return;
	start = perf_begin_note(out, NOTE_PLAIN);
	put_u64(out, written->ids[0]);
	for (size_t i = 0; i < MIN(tracepoint->event.nr_fields, MAX_FIELDS); i++)
		buf_putc(out, tracepoint->event.fields[i].flags & MP_FIELD_HEX ? 1 : 0);
	perf_end_record(out, start);
}

static bool repeats_tracepoint(const struct written_event *events, size_t index)
{
	for (size_t i = 0; i < index; i++) {
		if (events[i].event->tracepoint == events[index].event->tracepoint)
			return true;
	}
	return false;
}

static int write_formats(struct buf *out, const struct written_event *events, size_t count)
{
	auto_free struct format_text *formats = calloc(count, sizeof(*formats));
	auto_buf struct buf data = {};
	auto_strings string_vec texts = {};
	const char *strings = "";
	size_t nr = 0, start;

	for (size_t i = 0; formats && i < count; i++) {
		const struct mp_tracepoint *tracepoint = events[i].event->tracepoint;

		if (events[i].format) {
			formats[nr++] = (struct format_text){ "memprof", events[i].format };
		} else if (tracepoint && !repeats_tracepoint(events, i)) {
			if (format_complete(&texts, tracepoint))
				return -ENOMEM;
			formats[nr++] = (struct format_text){ tracepoint_system(tracepoint),
							      texts.items[texts.nr - 1] };
			strings = *strings ? strings : tracepoints_strings(tracepoint->set);
		}
	}
	if (!nr)
		return formats ? 0 : -ENOMEM;
	tracing_data_write(&data, formats, nr, strings);
	pad(&data, 0);
	if (data.failed)
		return -ENOMEM;
	start = perf_begin_record(out, RECORD_TRACING_DATA, 0);
	put_pair(out, data.size, 0);
	perf_end_record(out, start);
	buf_put(out, data.data, data.size);
	return 0;
}

int perf_write_header(struct buf *out, const struct written_event *events, size_t count)
{
	int err;

	if (!count || count > MAX_EVENTS)
		return mp_error(E2BIG, "a recording holds from 1 to %d events, not %zu", MAX_EVENTS,
				count);
	buf_puts(out, PERF_DATA_MAGIC);
	put_u64(out, PIPE_HEADER_SIZE);
	perf_write_fact(out, FORMAT_VERSION_KEY, FORMAT_VERSION);
	for (size_t i = 0; i < count; i++) {
		if (!events[i].nr_ids || events[i].nr_ids > MAX_WRITTEN_IDS)
			return mp_error(E2BIG, "a recording holds from 1 to %d ids of %s, not %zu",
					MAX_WRITTEN_IDS, events[i].event->name, events[i].nr_ids);
		write_event(out, &events[i]);
	}
	write_host(out);
	err = write_formats(out, events, count);
	for (size_t i = 0; i < count; i++)
		write_plain_note(out, &events[i]);
	return out->failed ? -ENOMEM : err;
}

void perf_write_build_id(struct buf *out, const char *path, const u8 *id, size_t size)
{
	u16 mode = strcmp(path, KERNEL_PATH) == 0 ? PERF_RECORD_MISC_KERNEL : PERF_RECORD_MISC_USER;
	size_t start = perf_begin_record(out, RECORD_BUILD_ID, mode | BUILD_ID_HAS_SIZE);
	struct build_id_body body = { .pid = -1, .size = MIN(size, sizeof(body.id)) };

	memcpy(body.id, id, body.size);
	buf_put(out, &body, sizeof(body));
	perf_put_string(out, path, PATH_MAX - 1);
	perf_end_record(out, start);
}

void perf_write_record_as(struct buf *out, const struct perf_event_header *record, u64 id)
{
	size_t at =
		record->type == PERF_RECORD_SAMPLE ? sizeof(*record) : record->size - sizeof(id);

	at += out->size;
	buf_put(out, record, record->size);
	if (!out->failed && record->size >= sizeof(*record) + sizeof(id))
		memcpy(out->data + at, &id, sizeof(id));
}

static void end_with_trailer(struct buf *out, size_t start, const struct origin *origin, int pid,
			     int tid)
{
	u64 type = origin->layout->trailer_type;

	pad(out, start);
	if (type & PERF_SAMPLE_TID)
		put_pair(out, pid, tid);
	if (type & PERF_SAMPLE_TIME)
		put_u64(out, origin->time_ns);
	if (type & PERF_SAMPLE_ID)
		put_u64(out, origin->id);
	if (type & PERF_SAMPLE_STREAM_ID)
		put_u64(out, origin->id);
	if (type & PERF_SAMPLE_CPU)
		put_u64(out, 0);
	if (type & PERF_SAMPLE_IDENTIFIER)
		put_u64(out, origin->id);
	perf_end_record(out, start);
}

void perf_write_comm(struct buf *out, const struct origin *origin, int pid, int tid,
		     const char *comm)
{
	size_t start = perf_begin_record(out, PERF_RECORD_COMM, 0);

	put_pair(out, pid, tid);
	perf_put_string(out, comm, MP_COMM_SIZE - 1);
	end_with_trailer(out, start, origin, pid, tid);
}

void perf_write_mapping(struct buf *out, const struct origin *origin, int pid, int tid,
			const struct mp_mapping *mapping)
{
	u16 misc = (pid < 0 ? PERF_RECORD_MISC_KERNEL : PERF_RECORD_MISC_USER) |
		   (mapping->prot & PROT_EXEC ? 0 : PERF_RECORD_MISC_MMAP_DATA) |
		   (mapping->build_id_size ? PERF_RECORD_MISC_MMAP_BUILD_ID : 0);
	size_t start = perf_begin_record(out, PERF_RECORD_MMAP2, misc);

	put_pair(out, pid, tid);
	put_u64(out, mapping->start);
	put_u64(out, mapping->end - mapping->start);
	put_u64(out, mapping->offset);
	if (mapping->build_id_size) {
		buf_put(out, &(u32){ mapping->build_id_size }, sizeof(u32));
		buf_put(out, mapping->build_id, sizeof(mapping->build_id));
	} else {
		put_pair(out, mapping->major, mapping->minor);
		put_u64(out, mapping->inode);
		put_u64(out, 0); /* the inode's generation */
	}
	put_pair(out, mapping->prot, mapping->shared ? MAP_SHARED : MAP_PRIVATE);
	perf_put_string(out, mapping->path && *mapping->path ? mapping->path : "//anon",
			PATH_MAX - 1);
	end_with_trailer(out, start, origin, pid, tid);
}

void perf_write_lost(struct buf *out, const struct origin *origin, u64 count)
{
	size_t start = perf_begin_record(out, PERF_RECORD_LOST, 0);

	put_u64(out, origin->id);
	put_u64(out, count);
	end_with_trailer(out, start, origin, -1, -1);
}
