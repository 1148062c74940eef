// SPDX-License-Identifier: GPL-2.0-only
#include "core/base/escape.h"
#include "core/output/cells.h"

/* A longer cell shifts its own line, and not the whole table. */
enum {
	MAX_WIDTH = 72
};

static size_t width_of(struct buf *scratch, const char *cell, size_t size)
{
	scratch->size = 0;
	return escape_text(scratch, cell, size);
}

static void measure(const char *at, size_t widths[CELLS_MAX_COLUMNS], struct buf *scratch)
{
	for (size_t column = 0, size; *at; at += size + !!at[size]) {
		size_t width;

		size = strcspn(at, "\t\n");
		width = width_of(scratch, at, size);
		widths[column] = MAX(widths[column], MIN(width, MAX_WIDTH));
		column = at[size] == '\t' ? MIN(column + 1, CELLS_MAX_COLUMNS - 1) : 0;
	}
}

void cells_align(struct buf *out, struct buf *cells, u64 left)
{
	size_t widths[CELLS_MAX_COLUMNS] = {}, owed = 0;
	const char *at = buf_string(cells);
	auto_buf struct buf scratch = {};

	measure(at, widths, &scratch);
	out->failed |= cells->failed;
	for (size_t column = 0, size; *at; at += size + !!at[size]) {
		size_t width, spare;
		bool is_left = left >> column & 1;

		size = strcspn(at, "\t\n");
		width = width_of(&scratch, at, size);
		spare = widths[column] - MIN(width, widths[column]);
		/* Spaces are written only before text, so that no line ends in them. */
		owed += 2 + (is_left ? 0 : spare);
		if (size) {
			buf_fill(out, ' ', owed);
			buf_put(out, at, size);
			owed = 0;
		}
		owed += is_left ? spare : 0;
		column = MIN(column + 1, CELLS_MAX_COLUMNS - 1);
		if (at[size] != '\t') {
			buf_putc(out, '\n');
			column = owed = 0;
		}
	}
}
