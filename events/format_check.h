/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * libtraceevent trusts a tracepoint's format: a hostile one makes its parser overflow the stack,
 * divide by zero or follow null pointers. So it is given only what a strict grammar accepts.
 */
#ifndef MEMPROF_EVENTS_FORMAT_CHECK_H
#define MEMPROF_EVENTS_FORMAT_CHECK_H

#include "core/base/buf.h"

/*
 * Appends to @out a format that is safe to parse. If only the print format is refused, that part is
 * left empty and *@printable is cleared. Returns 0, -EBADMSG or -ENOMEM.
 */
int format_check(const char *system, const char *text, size_t size, struct buf *out,
		 bool *printable);

#endif
