/* SPDX-License-Identifier: GPL-2.0-only */
/* Keeps one copy of each string or block of bytes, so that equal ones have equal addresses. */
#ifndef MEMPROF_CORE_BASE_INTERN_H
#define MEMPROF_CORE_BASE_INTERN_H

#include "core/base/map.h"

/* All zeros is an empty one. */
struct interns {
	struct map items;
	size_t size; /* of them all */
};

/* The copy is 8-byte aligned and followed by a NUL. NULL means that memory has run out. */
const void *intern_bytes(struct interns *set, const void *data, size_t size);

/* NULL gives NULL. */
static inline const char *intern_string(struct interns *set, const char *text)
{
	return text ? intern_bytes(set, text, strlen(text)) : NULL;
}

void interns_fini(struct interns *set);

#endif
