/* SPDX-License-Identifier: GPL-2.0-only */
/* Keeps a record beyond its callback. */
#ifndef MEMPROF_CORE_CAPTURE_RECORD_COPY_H
#define MEMPROF_CORE_CAPTURE_RECORD_COPY_H

#include <memprof/record.h>

/*
 * One block for free(), with the payload, its strings, the name and the stack, but no branches or
 * registers. NULL means that memory has run out.
 */
struct mp_record *record_copy(const struct mp_record *record);

#endif
