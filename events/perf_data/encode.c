// SPDX-License-Identifier: GPL-2.0-only
#include "core/lib/base/field.h"
#include "events/perf_data/encoded.h"
#include "events/perf_data/event_format.h"
#include "events/perf_data/format.h"
#include "events/perf_data/writer.h"

enum {
	FIRST_MADE_UP_ID = 60000, /* of a tracepoint: 16 bits, and far above the kernel's */
	MAX_TEXT_SIZE = 4096,	  /* in a frame, and of a field's name or help */
};

static const struct perf_event_attr encoded_attr = {
	.type = PERF_TYPE_TRACEPOINT,
	.sample_period = 1,
	.sample_type = PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP | PERF_SAMPLE_TID |
		       PERF_SAMPLE_TIME | PERF_SAMPLE_ADDR | PERF_SAMPLE_CPU | PERF_SAMPLE_PERIOD |
		       PERF_SAMPLE_RAW | PERF_SAMPLE_WEIGHT | PERF_SAMPLE_DATA_SRC,
	.sample_id_all = 1,
	.use_clockid = 1,
	.clockid = CLOCK_MONOTONIC,
};

/* The parts of such a sample that precede its raw data. */
struct sample_start {
	u64 id, ip;
	s32 pid, tid;
	u64 time_ns, addr;
	s32 cpu, unused;
	u64 period;
};

int perf_encoder_add(struct perf_encoder *encoder, const struct mp_event *event)
{
	u64 *id;

	if (event->nr_fields > MAX_FIELDS)
		return mp_error(E2BIG, "%s has more than %d fields", event->name, MAX_FIELDS);
	id = map_ensure(&encoder->ids, (uintptr_t)event, sizeof(*id));
	if (!id || (!*id && vec_push(&encoder->events, event)))
		return -ENOMEM;
	*id = *id ?: encoder->events.nr;
	return 0;
}

void perf_encoder_fini(struct perf_encoder *encoder)
{
	vec_fini(&encoder->events);
	map_fini(&encoder->ids, free);
}

static void write_notes(struct buf *out, const struct mp_event *event, u64 id)
{
	struct event_note note = { id, event->tracepoint != NULL,
				   event->weight ? (s32)(event->weight - event->fields) : -1 };
	size_t start = perf_begin_note(out, NOTE_EVENT);

	buf_put(out, &note, sizeof(note));
	perf_end_record(out, start);
	for (size_t i = 0; !event->tracepoint && i < event->nr_fields; i++) {
		const struct mp_field *field = &event->fields[i];
		struct field_note body = { id,		field->offset,	     field->size,
					   field->type, field->element_size, field->flags };

		start = perf_begin_note(out, NOTE_FIELD);
		buf_put(out, &body, sizeof(body));
		perf_put_string(out, field->name, MAX_TEXT_SIZE);
		perf_put_string(out, field->help ?: "", MAX_TEXT_SIZE);
		perf_end_record(out, start);
	}
}

int perf_encode_header(struct perf_encoder *encoder, struct buf *out)
{
	size_t count = encoder->events.nr;
	auto_free struct written_event *events = calloc(count + 1, sizeof(*events));
	auto_free struct perf_event_attr *attrs = calloc(count + 1, sizeof(*attrs));
	auto_strings string_vec formats = {};
	int err = events && attrs ? 0 : -ENOMEM;

	for (size_t i = 0; !err && i < count; i++) {
		const struct mp_event *event = encoder->events.items[i];

		attrs[i] = encoded_attr;
		attrs[i].config = FIRST_MADE_UP_ID + i + 1;
		events[i] = (struct written_event){ &attrs[i], event,
						    map_get(&encoder->ids, (uintptr_t)event), 1 };
		if (event->tracepoint)
			continue;
		err = format_make_up(&formats, event, attrs[i].config);
		events[i].format = err ? NULL : formats.items[formats.nr - 1];
	}
	err = err ?: perf_write_header(out, events, count);
	for (size_t i = 0; !err && i < count; i++)
		write_notes(out, encoder->events.items[i], i + 1);
	memset(encoder->names, 0, sizeof(encoder->names));
	return out->failed ? -ENOMEM : err;
}

void perf_encode_lost(struct perf_encoder *encoder, struct buf *out, u64 count)
{
	struct layout layout = layout_of(&encoded_attr);

	perf_write_lost(out, &(struct origin){ &layout, 1, now_ns() }, count);
	/* Names may have been lost with them. */
	memset(encoder->names, 0, sizeof(encoder->names));
}

static void tell_name(struct perf_encoder *encoder, struct buf *out, const struct mp_record *record,
		      u64 id)
{
	struct told_name *told = &encoder->names[(u32)record->tid % ARRAY_SIZE(encoder->names)];
	struct layout layout;

	if (!record->comm ||
	    (told->tid == record->tid && strncmp(told->comm, record->comm, MP_COMM_SIZE - 1) == 0))
		return;
	told->tid = record->tid;
	copy_string(told->comm, record->comm);
	layout = layout_of(&encoded_attr);
	perf_write_comm(out, &(struct origin){ &layout, id, record->time_ns }, record->pid,
			record->tid, record->comm);
}

static bool has_string(const struct mp_field *field, const struct mp_record *record)
{
	return field->flags & MP_FIELD_POINTER && field_integer(field, record);
}

static size_t fields_size(const struct mp_record *record)
{
	const struct mp_event *event = record->event;
	size_t size = record->size;

	for (size_t i = 0; !event->tracepoint && i < event->nr_fields; i++) {
		if (has_string(&event->fields[i], record))
			size += mp_field_bytes(&event->fields[i], record).size + 1;
	}
	return size;
}

/* Field by field, so that what else the structure holds stays here. @out has room for it all. */
static void put_own_fields(struct buf *out, const struct mp_record *record, u64 id)
{
	size_t raw = out->size;
	char *payload = out->data + raw + COMMON_SIZE;

	buf_put(out, ((u32[]){ FIRST_MADE_UP_ID + id, record->tid }), COMMON_SIZE);
	buf_fill(out, 0, record->size);
	for (size_t i = 0; i < record->event->nr_fields; i++) {
		const struct mp_field *field = &record->event->fields[i];
		struct mp_bytes value = mp_field_bytes(field, record);
		size_t offset = (uintptr_t)value.data - (uintptr_t)record->data;

		if (has_string(field, record)) {
			u32 location = (value.size + 1) << 16 | (out->size - raw);

			memcpy(payload + field->offset, &location, sizeof(location));
			buf_put(out, value.data, value.size + 1);
		} else if (field->flags & MP_FIELD_POINTER && field_fits(field, record)) {
			memcpy(payload + field->offset, &(u32){ NULL_LOCATION }, sizeof(u32));
		} else if (value.size) {
			memcpy(payload + offset, value.data, value.size);
		}
		if (field->flags & MP_FIELD_DYNAMIC && field_fits(field, record))
			memcpy(payload + field->offset, (const char *)record->data + field->offset,
			       field->size);
	}
}

static void put_frames(struct buf *out, size_t limit, const struct mp_frames *frames,
		       struct encoded_tail *tail)
{
	tail->flags |= TAIL_HAS_STACK | (frames->cut ? TAIL_STACK_CUT : 0);
	for (; tail->nr_frames < frames->nr; tail->nr_frames++) {
		const struct mp_frame *frame = &frames->items[tail->nr_frames];
		struct encoded_frame fixed = { frame->address, frame->offset, frame->line,
					       frame->flags };
		size_t start = out->size;

		buf_put(out, &fixed, sizeof(fixed));
		perf_put_string(out, frame->function ?: "", MAX_TEXT_SIZE);
		perf_put_string(out, frame->module ?: "", MAX_TEXT_SIZE);
		perf_put_string(out, frame->file ?: "", MAX_TEXT_SIZE);
		if (out->size > limit) {
			out->size = start;
			tail->flags |= TAIL_STACK_CUT;
			return;
		}
	}
}

static void put_raw(struct buf *out, const struct mp_record *record, const struct mp_frames *frames,
		    u64 id)
{
	struct encoded_tail tail = { .payload_size = record->size };
	size_t start = out->size, raw = start + sizeof(u32);
	u32 size;

	buf_fill(out, 0, sizeof(size));
	if (record->event->tracepoint)
		buf_put(out, record->data, record->size);
	else
		put_own_fields(out, record, id);
	tail.frames_at = out->size - raw;
	if (frames)
		put_frames(out, raw + MAX_ENCODED_SIZE, frames, &tail);
	if (record->comm) {
		tail.flags |= TAIL_HAS_COMM;
		memcpy(tail.comm, record->comm, strnlen(record->comm, MP_COMM_SIZE - 1));
	}
	buf_fill(out, 0, (start - out->size - sizeof(tail)) % sizeof(u64));
	buf_put(out, &tail, sizeof(tail));
	size = out->size - raw;
	memcpy(out->data + start, &size, sizeof(size));
}

int perf_encode(struct perf_encoder *encoder, struct buf *out, const struct mp_record *record,
		const struct mp_frames *frames)
{
	const u64 *id = map_get(&encoder->ids, (uintptr_t)record->event);
	u16 misc = (record->in_kernel ? PERF_RECORD_MISC_KERNEL : PERF_RECORD_MISC_USER) |
		   (record->exact_ip ? PERF_RECORD_MISC_EXACT_IP : 0);
	struct sample_start fixed = { .ip = record->ip,
				      .pid = record->pid,
				      .tid = record->tid,
				      .time_ns = record->time_ns,
				      .addr = record->addr,
				      .cpu = record->cpu,
				      .period = record->period ?: 1 };
	size_t start;

	if (!id)
		return -ENOENT;
	if (fields_size(record) > MAX_ENCODED_SIZE)
		return -EMSGSIZE;
	if (!buf_reserve(out, UINT16_MAX))
		return -ENOMEM;
	fixed.id = *id;
	tell_name(encoder, out, record, *id);
	start = perf_begin_record(out, PERF_RECORD_SAMPLE, misc);
	buf_put(out, &fixed, sizeof(fixed));
	put_raw(out, record, frames, *id);
	buf_put(out, ((u64[]){ record->weight, record->data_source }), 2 * sizeof(u64));
	perf_end_record(out, start);
	return out->failed ? -ENOMEM : 0;
}
