// SPDX-License-Identifier: GPL-2.0-only
/* The source around the hottest lines. */
#include <math.h>
#include <sys/stat.h>

#include <memprof/symbols.h>

#include "core/lib/base/escape.h"
#include "core/lib/base/file.h"
#include "core/lib/base/untrusted.h"
#include "core/lib/symbols/module.h"
#include "profilers/llc-hotspot/llc_hotspot.h"

enum {
	CONTEXT_LINES = 2,
	MAX_SOURCE_SIZE = 64 << 20,
	MAX_SHOWN_COLUMNS = 200,
	TAB_WIDTH = 8,
};

struct source_file {
	struct buf text;
	const char *at; /* the start of line @line */
	u64 line;
	const char *remark; /* for the heading, or NULL */
};

static void source_fini(struct source_file *source)
{
	buf_fini(&source->text);
}

static const char *why_unread(bool is_denied, uid_t reader)
{
	if (!is_denied || !reader || geteuid())
		return " (cannot be read)";
	if (reader == UNKNOWN_USER)
		return " (the program ended before its user was known, and others may not read it)";
	return " (the program's user may not read it)";
}

static bool source_open(struct source_file *source, struct mp_node *node,
			const struct llc_place *place)
{
	const char *root = mp_option_text(node, "symfs") ?: "";
	uid_t reader = modules_source_reader(mp_modules(node), place->module);
	auto_buf struct buf path = {};
	struct stat status, program;
	auto_close int fd = -1;

	if (!place->file)
		return false;
	buf_printf(&path, "%s%s", root, place->file);
	fd = open_regular_file_as(buf_string(&path), reader);
	if (fd < 0 || fstat(fd, &status) || status.st_size > MAX_SOURCE_SIZE ||
	    file_read_fd(&source->text, fd)) {
		source->remark = why_unread(fd < 0 && errno == EACCES, reader);
		return false;
	}
	source->at = buf_string(&source->text);
	source->line = 1;
	source->at += byte_order_mark_size(source->at);
	if (!*root && !stat(place->module, &program) && status.st_mtime > program.st_mtime)
		source->remark = " (changed since the program was built)";
	return true;
}

/* Lines must be asked for in order. A line beyond the end has no data. */
static struct mp_bytes source_line(struct source_file *source, u64 line)
{
	for (; *source->at && source->line < line; source->line++) {
		source->at = strchrnul(source->at, '\n');
		source->at += !!*source->at;
	}
	return (struct mp_bytes){ *source->at ? source->at : NULL, strcspn(source->at, "\r\n") };
}

void annotate_put_line(struct buf *out, struct mp_node *node, const struct llc_place *place)
{
	guarded(source_fini) struct source_file source = {};
	struct mp_bytes text = {};

	if (place->line && source_open(&source, node, place))
		text = source_line(&source, place->line);
	if (text.data)
		buf_put(out, text.data, text.size);
}

static void put_text(struct buf *out, struct mp_bytes text)
{
	const char *at = text.data, *end = at + MIN(text.size, MAX_SHOWN_COLUMNS), *tab;

	for (size_t column = 0; (tab = memchr(at, '\t', end - at)); at = tab + 1) {
		column += escape_text(out, at, tab - at);
		buf_fill(out, ' ', TAB_WIDTH - column % TAB_WIDTH);
		column += TAB_WIDTH - column % TAB_WIDTH;
	}
	escape_text(out, at, end - at);
}

static const struct llc_place *place_of(const struct llc_row *row)
{
	return ranking_top(&row->places);
}

struct source_cells {
	double share;
	bool estimated;
	u64 line;
	const char *text;
};

static const struct mp_column source_columns[] = {
	MP_COLUMN(struct source_cells, share, .unit = MP_UNIT_PERCENT, .decimals = 1, .missing = "",
		  .estimated = MP_ESTIMATED_BY(struct source_cells, estimated), .min_width = 7),
	MP_COLUMN(struct source_cells, line, .missing = "", .min_width = 6,
		  .flags = MP_COLUMN_HIDE_EMPTY),
	MP_COLUMN(struct source_cells, text),
};

/* Adds a line of source, with the share and the data of @row unless that is NULL. */
static void add_line(struct mp_report *report, struct mp_node *node, const struct llc_row *row,
		     u64 line, struct mp_bytes source)
{
	const struct llc *llc = mp_state(node);
	struct source_cells cells = { row ? share_of(llc, row->weight) : NAN, llc->is_estimate,
				      line };
	const char *object = NULL, *field = NULL;
	auto_buf struct buf text = {};

	put_text(&text, source);
	if (row)
		row_data(row, VIEW_LINE, &object, &field);
	if (field || object)
		buf_printf(&text, "    <- %s", field ?: object);
	if (row && llc->judges)
		buf_printf(&text, "%s(%s)", field || object ? " " : "    <- ",
			   verdict_phrase(row->verdict));
	cells.text = buf_string(&text);
	mp_report_summary(report, &(struct mp_record){ .size = sizeof(cells), .data = &cells },
			  NULL);
}

/* @rows are of one file, in the order of their lines. */
static void add_source(struct mp_report *report, struct mp_node *node, struct source_file *source,
		       const row_vec *rows)
{
	u64 line = 1;

	vec_for_each(row, rows) {
		u64 hot = place_of(*row)->line, last = hot + CONTEXT_LINES;

		if (!hot)
			continue;
		if (row + 1 < rows->items + rows->nr)
			last = MIN(last, place_of(row[1])->line - 1);
		if (hot > line + CONTEXT_LINES) {
			if (row > rows->items)
				mp_report_line(report, "%15s", "...");
			line = hot - CONTEXT_LINES;
		}
		for (line = MIN(line, hot); line <= last; line++) {
			struct mp_bytes text = source_line(source, line);

			if (text.data || line == hot)
				add_line(report, node, line == hot ? *row : NULL, line,
					 (struct mp_bytes){ text.data ?: "", text.size });
		}
	}
}

static int compare_lines(const void *left, const void *right)
{
	return COMPARE(place_of(*(struct llc_row *const *)left)->line,
		       place_of(*(struct llc_row *const *)right)->line);
}

static void add_file(struct mp_report *report, struct mp_node *node, row_vec *rows)
{
	const struct llc_place *place = place_of(rows->items[0]);
	guarded(source_fini) struct source_file source = {};
	bool is_read = source_open(&source, node, place);

	mp_report_table(report, &(struct mp_table){ source_columns, ARRAY_SIZE(source_columns) });
	mp_report_gap(report);
	mp_report_line(report, "%s%s", place->file ?: "Code with no line numbers (build with -g)",
		       source.remark ?: "");
	if (is_read) {
		vec_sort(rows, compare_lines);
		add_source(report, node, &source, rows);
		return;
	}
	vec_for_each(row, rows)
		add_line(report, node, *row, MP_MISSING,
			 (struct mp_bytes){ (*row)->name, strlen((*row)->name) });
}

/* The file with the hottest line comes first. */
int annotate_rows(struct mp_report *report, struct mp_node *node, row_vec *rows)
{
	while (rows->nr) {
		const char *file = place_of(rows->items[0])->file;
		row_vec same = {};
		size_t nr_left = 0;

		if (vec_reserve(&same, rows->nr))
			return -ENOMEM;
		vec_for_each(row, rows) {
			if (place_of(*row)->file == file)
				same.items[same.nr++] = *row;
			else
				rows->items[nr_left++] = *row;
		}
		rows->nr = nr_left;
		add_file(report, node, &same);
		vec_fini(&same);
	}
	return 0;
}
