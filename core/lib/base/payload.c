// SPDX-License-Identifier: GPL-2.0-only
#include "core/lib/base/field.h"
#include "core/lib/base/payload.h"

int payload_with_header(struct buf *out, const void *header, size_t header_size,
			const struct mp_record *record)
{
	out->size = 0;
	buf_put(out, header, header_size);
	if (record->size)
		buf_put(out, record->data, record->size);
	if (out->failed)
		return -ENOMEM;
	/* A dynamic field holds the offset of its value, and that value has moved too. */
	for (size_t i = 0; i < record->event->nr_fields; i++) {
		const struct mp_field *field = &record->event->fields[i];
		u32 location;

		if ((field->flags & (MP_FIELD_DYNAMIC | MP_FIELD_RELATIVE)) != MP_FIELD_DYNAMIC ||
		    field->size != sizeof(location) || !field_fits(field, record))
			continue;
		location = field_integer(field, record) + header_size;
		memcpy(out->data + header_size + field->offset, &location, sizeof(location));
	}
	return 0;
}
