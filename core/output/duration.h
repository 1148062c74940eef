/* SPDX-License-Identifier: GPL-2.0-only */
/* Lengths of time as people read and type them. */
#ifndef MEMPROF_CORE_OUTPUT_DURATION_H
#define MEMPROF_CORE_OUTPUT_DURATION_H

#include "core/base/buf.h"

/* 999ns, 12.3us, 4.56ms, 7.89s */
void duration_put(struct buf *out, u64 duration_ns);

/* A number and a unit, which is ns if there is none. A mistake is a usage error of @option. */
int duration_parse(const char *option, const char *text, u64 *duration_ns);

#endif
