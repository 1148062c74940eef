// SPDX-License-Identifier: GPL-2.0-only
#include <sys/mman.h>

#include "core/base/cursor.h"
#include "events/decode.h"

static const struct mp_field fork_fields[] = {
	MP_FIELD(struct task_change, parent_pid, MP_SIGNED, 0, NULL),
	MP_FIELD(struct task_change, parent_tid, MP_SIGNED, 0, NULL),
};

static const struct mp_field rename_fields[] = {
	MP_FIELD(struct task_change, name, MP_STRING, MP_FIELD_POINTER, NULL),
	MP_FIELD(struct task_change, exec, MP_BOOL, 0, NULL),
};

static const struct mp_field mmap_fields[] = {
	MP_FIELD(struct mapping, start, MP_UNSIGNED, MP_FIELD_HEX, NULL),
	MP_FIELD(struct mapping, end, MP_UNSIGNED, MP_FIELD_HEX, NULL),
	MP_FIELD(struct mapping, offset, MP_UNSIGNED, MP_FIELD_HEX, NULL),
	MP_FIELD(struct mapping, prot, MP_UNSIGNED, 0, NULL),
	MP_FIELD(struct mapping, shared, MP_BOOL, 0, NULL),
	MP_FIELD(struct mapping, path, MP_STRING, MP_FIELD_POINTER, NULL),
};

const struct mp_event task_fork_event = { "fork", fork_fields, ARRAY_SIZE(fork_fields) };
const struct mp_event task_exit_event = { "exit" };
const struct mp_event task_rename_event = { "rename", rename_fields, ARRAY_SIZE(rename_fields) };
const struct mp_event task_mmap_event = { "mmap", mmap_fields, ARRAY_SIZE(mmap_fields) };

static struct cursor body_of(const struct perf_event_header *header)
{
	return cursor_over(header + 1, header->size - MIN(header->size, sizeof(*header)));
}

/* The size of those of the 8-byte @parts that are present in @type. */
static size_t size_of_parts(u64 type, u64 parts)
{
	size_t size = 0;

	for (type &= parts; type; type &= type - 1)
		size += sizeof(u64);
	return size;
}

static u64 read_if(struct cursor *body, u64 present)
{
	return present ? cursor_u64(body) : 0;
}

static void read_task(struct cursor *body, struct mp_record *record)
{
	record->pid = (s32)cursor_u32(body);
	record->tid = (s32)cursor_u32(body);
}

/* The parts from the thread to the CPU, which samples and the trailers of other records share. */
static inline void read_context(struct cursor *body, u64 type, struct decoded *out)
{
	struct mp_record *record = &out->record;

	record->pid = record->tid = record->cpu = -1;
	if (type & PERF_SAMPLE_TID)
		read_task(body, record);
	record->time_ns = read_if(body, type & PERF_SAMPLE_TIME);
	record->addr = read_if(body, type & PERF_SAMPLE_ADDR);
	if (type & PERF_SAMPLE_ID)
		out->id = cursor_u64(body);
	out->stream_id = read_if(body, type & PERF_SAMPLE_STREAM_ID);
	if (type & PERF_SAMPLE_CPU) {
		record->cpu = (s32)cursor_u32(body);
		cursor_u32(body);
	}
}

/* Reads the end of a record that is not a sample, and takes it off @body. */
static void read_trailer(const struct perf_event_attr *attr, struct cursor *body,
			 struct decoded *out)
{
	const u64 parts = PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ID |
			  PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_CPU | PERF_SAMPLE_IDENTIFIER;
	u64 type = attr->sample_id_all ? attr->sample_type & parts : 0;
	size_t size = size_of_parts(type, parts);
	struct cursor trailer;

	if (size > body->left) {
		cursor_take(body, size);
		return;
	}
	body->left -= size;
	trailer = cursor_over(body->at + body->left, size);
	read_context(&trailer, type, out);
	if (type & PERF_SAMPLE_IDENTIFIER)
		out->id = cursor_u64(&trailer);
}

u64 decode_identifier(const struct perf_event_header *header)
{
	struct cursor body = body_of(header);

	if (header->type != PERF_RECORD_SAMPLE)
		cursor_take(&body, body.left - sizeof(u64));
	return cursor_u64(&body);
}

u64 decode_time(const struct perf_event_attr *attr, const struct perf_event_header *header)
{
	struct cursor body = body_of(header);

	if (unlikely(header->type != PERF_RECORD_SAMPLE)) {
		struct decoded decoded = {};

		read_trailer(attr, &body, &decoded);
		return decoded.record.time_ns;
	}
	cursor_take(&body,
		    size_of_parts(attr->sample_type,
				  PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP | PERF_SAMPLE_TID));
	return read_if(&body, attr->sample_type & PERF_SAMPLE_TIME);
}

int decode_sample(const struct perf_event_attr *attr, const struct perf_event_header *header,
		  struct decoded *out)
{
	struct mp_record *record = &out->record;
	struct cursor body = body_of(header);
	u64 type = attr->sample_type;

	record->in_kernel =
		(header->misc & PERF_RECORD_MISC_CPUMODE_MASK) == PERF_RECORD_MISC_KERNEL;
	out->id = read_if(&body, type & PERF_SAMPLE_IDENTIFIER);
	record->ip = read_if(&body, type & PERF_SAMPLE_IP);
	read_context(&body, type, out);
	record->period = type & PERF_SAMPLE_PERIOD ? cursor_u64(&body) : attr->sample_period;

	record->size = type & PERF_SAMPLE_RAW ? cursor_u32(&body) : 0;
	record->data = cursor_take(&body, record->size);

	record->nr_branches = 0;
	record->branches = NULL;
	if (type & PERF_SAMPLE_BRANCH_STACK) {
		u64 count = cursor_u64(&body);

		read_if(&body, attr->branch_sample_type & PERF_SAMPLE_BRANCH_HW_INDEX);
		record->nr_branches = count;
		record->branches = cursor_array(&body, count, sizeof(struct mp_branch));
		body.overrun |= (uintptr_t)record->branches % sizeof(u64) != 0;
	}
	return body.overrun ? -EBADMSG : 0;
}

static void read_mapping(struct cursor *body, u16 misc, struct mapping *mapping)
{
	mapping->start = cursor_u64(body);
	mapping->end = mapping->start + cursor_u64(body);
	mapping->offset = cursor_u64(body);
	if (misc & PERF_RECORD_MISC_MMAP_BUILD_ID) {
		u8 size = cursor_u32(body) & 0xff;

		mapping->build_id_size = MIN(size, BUILD_ID_MAX_SIZE);
		cursor_copy(body, mapping->build_id, BUILD_ID_MAX_SIZE);
	} else {
		mapping->major = cursor_u32(body);
		mapping->minor = cursor_u32(body);
		mapping->inode = cursor_u64(body);
		cursor_u64(body); /* the inode's generation */
	}
	mapping->prot = cursor_u32(body);
	mapping->shared = cursor_u32(body) & MAP_SHARED;
	mapping->path = cursor_string(body);
}

int decode_sideband(const struct perf_event_attr *attr, const struct perf_event_header *header,
		    struct decoded *out)
{
	struct mp_record *record = &out->record;
	struct cursor body = body_of(header);

	memset(out, 0, sizeof(*out));
	read_trailer(attr, &body, out);
	record->data = &out->change;
	record->size = sizeof(out->change);

	switch (header->type) {
	case PERF_RECORD_FORK:
	case PERF_RECORD_EXIT:
		record->event =
			header->type == PERF_RECORD_FORK ? &task_fork_event : &task_exit_event;
		record->pid = (s32)cursor_u32(&body);
		out->change.parent_pid = (s32)cursor_u32(&body);
		record->tid = (s32)cursor_u32(&body);
		out->change.parent_tid = (s32)cursor_u32(&body);
		break;
	case PERF_RECORD_COMM:
		record->event = &task_rename_event;
		read_task(&body, record);
		out->change.name = cursor_string(&body);
		out->change.exec = header->misc & PERF_RECORD_MISC_COMM_EXEC;
		break;
	case PERF_RECORD_MMAP2:
		record->event = &task_mmap_event;
		record->size = sizeof(out->mapping);
		read_task(&body, record);
		read_mapping(&body, header->misc, &out->mapping);
		break;
	case PERF_RECORD_LOST:
		cursor_u64(&body); /* the id, which the trailer has too */
		out->lost = cursor_u64(&body);
		break;
	case PERF_RECORD_LOST_SAMPLES:
		out->lost = cursor_u64(&body);
		break;
	default:
		break;
	}
	return body.overrun ? -EBADMSG : 0;
}
