/* SPDX-License-Identifier: GPL-2.0-only */
/* Short forms of MP_FIELD() for the usual members of a row. Each such value may be missing. */
#ifndef MEMPROF_CORE_LIB_BASE_ROW_FIELDS_H
#define MEMPROF_CORE_LIB_BASE_ROW_FIELDS_H

#include <memprof/record.h>

/* @row is the type of the payload, such as `struct finding`. */
#define TEXT_FIELD(row, member, help) \
	MP_FIELD(row, member, MP_STRING, MP_FIELD_OPTIONAL | MP_FIELD_POINTER, help)
#define COUNT_FIELD(row, member, help) MP_FIELD(row, member, MP_UNSIGNED, MP_FIELD_OPTIONAL, help)
#define BYTES_FIELD(row, member, help) \
	MP_FIELD(row, member, MP_UNSIGNED, MP_FIELD_OPTIONAL | MP_FIELD_BYTES, help)
#define TIME_FIELD(row, member, help) \
	MP_FIELD(row, member, MP_UNSIGNED, MP_FIELD_OPTIONAL | MP_FIELD_NANOSECONDS, help)
#define REAL_FIELD(row, member, help) MP_FIELD(row, member, MP_DOUBLE, MP_FIELD_OPTIONAL, help)

#endif
