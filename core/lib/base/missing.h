/* SPDX-License-Identifier: GPL-2.0-only */
/* Arithmetic on figures that may be MP_MISSING. */
#ifndef MEMPROF_CORE_LIB_BASE_MISSING_H
#define MEMPROF_CORE_LIB_BASE_MISSING_H

#include <memprof/record.h>

#include "core/lib/base/util.h"

/* The sum is missing if either figure is missing. */
static inline u64 add_known(u64 a, u64 b)
{
	return a == MP_MISSING || b == MP_MISSING ? MP_MISSING : a + b;
}

static inline u64 or_zero(u64 figure)
{
	return figure == MP_MISSING ? 0 : figure;
}

#endif
