/* SPDX-License-Identifier: GPL-2.0-only */
/* A table whose columns are as wide as their cells. */
#ifndef MEMPROF_CORE_OUTPUT_CELLS_H
#define MEMPROF_CORE_OUTPUT_CELLS_H

#include "core/base/buf.h"

enum {
	CELLS_MAX_COLUMNS = 64
};

/*
 * @cells has lines of escaped text, with tabs between the cells. @left has a bit for each column
 * that is aligned to the left.
 */
void cells_align(struct buf *out, struct buf *cells, u64 left);

#endif
