/* SPDX-License-Identifier: GPL-2.0-only */
/* Adds a profiler's own fields to a record that it passes on. */
#ifndef MEMPROF_CORE_LIB_BASE_PAYLOAD_H
#define MEMPROF_CORE_LIB_BASE_PAYLOAD_H

#include <memprof/record.h>

#include "core/lib/base/buf.h"

/*
 * Replaces the contents of @out with @header, followed by the payload of @record. Each field of the
 * record is then valid at its old offset plus @header_size. Returns 0 or -ENOMEM.
 */
int payload_with_header(struct buf *out, const void *header, size_t header_size,
			const struct mp_record *record);

#endif
