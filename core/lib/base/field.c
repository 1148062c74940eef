// SPDX-License-Identifier: GPL-2.0-only
/* Reads the fields of a record, within its bounds. */
#include <math.h>

#include "core/lib/base/field.h"
#include "core/lib/base/words.h"

const struct mp_field *mp_event_field(const struct mp_event *event, const char *name)
{
	for (size_t i = 0; i < event->nr_fields; i++) {
		if (strcmp(event->fields[i].name, name) == 0)
			return &event->fields[i];
	}
	return NULL;
}

bool mp_field_missing(const struct mp_field *field, const struct mp_record *record)
{
	if (!field_fits(field, record))
		return true;
	if (!(field->flags & MP_FIELD_OPTIONAL))
		return false;
	if (field->type == MP_DOUBLE)
		return isnan(mp_field_double(field, record));
	if (field->flags & MP_FIELD_MAY_BE_NEGATIVE)
		return (s64)field_integer(field, record) == INT64_MIN;
	return field_integer(field, record) == (field->flags & MP_FIELD_POINTER ? 0 : MP_MISSING);
}

uint64_t mp_field_integer(const struct mp_field *field, const struct mp_record *record)
{
	return field_integer(field, record);
}

double mp_field_double(const struct mp_field *field, const struct mp_record *record)
{
	u64 bits = field_integer(field, record);
	double value;

	if (field->type != MP_DOUBLE)
		return field->type == MP_SIGNED ? (double)(s64)bits : (double)bits;
	memcpy(&value, &bits, sizeof(value));
	return value;
}

struct mp_bytes mp_field_bytes(const struct mp_field *field, const struct mp_record *record)
{
	static const struct mp_bytes empty = { "", 0 };
	u64 offset = field->offset, size = field->size;
	const char *start;

	if (!field_fits(field, record))
		return empty;
	if (field->flags & MP_FIELD_POINTER) {
		memcpy(&start, (const char *)record->data + offset, sizeof(start));
		return start ? (struct mp_bytes){ start, strlen(start) } : empty;
	}
	if (field->flags & MP_FIELD_DYNAMIC) {
		u32 location = field_integer(field, record);

		offset = (location & 0xffff) +
			 (field->flags & MP_FIELD_RELATIVE ? offset + size : 0);
		size = location >> 16;
		if (offset + size > record->size)
			return empty;
	} else if (!size) {
		/* A flexible array takes the rest of the payload. */
		size = record->size - offset;
	}
	start = (const char *)record->data + offset;
	return (struct mp_bytes){ start, field->type == MP_STRING ? strnlen(start, size) : size };
}

uint64_t mp_field_element(const struct mp_field *field, const struct mp_record *record,
			  uint64_t index)
{
	struct mp_bytes bytes = mp_field_bytes(field, record);
	size_t size = field_element_size(field);

	if (index >= bytes.size / size)
		return 0;
	return load_integer((const char *)bytes.data + index * size, size,
			    field->type == MP_SIGNED);
}

void field_add_known_unit(struct mp_field *field)
{
	if (field->type > MP_SIGNED || (field->flags & MP_FIELD_ARRAY))
		return;
	if (has_word("bytes bytes_req bytes_alloc nr_bytes size len length old_len new_len",
		     field->name))
		field->flags |= MP_FIELD_BYTES;
	else if (has_word("duration_ns latency_ns", field->name))
		field->flags |= MP_FIELD_NANOSECONDS;
	else if (has_word("addr address call_site new_addr old_addr uaddr vaddr", field->name))
		field->flags |= MP_FIELD_ADDRESS;
}
