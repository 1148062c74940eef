// SPDX-License-Identifier: GPL-2.0-only
#include "profilers/usage/listing.h"
#include "profilers/usage/terminal.h"

#define PROCESS_NAME_WIDTH 16
#define PATH_WIDTH 24

/* A column has an enum live_figure, or one of these. */
enum {
	TEXT_KIND = NR_LIVE_FIGURES,
	TEXT_NAME,
	TEXT_CGROUP
};

struct listing_column {
	const char *title;
	int content;
	int width; /* with room for the mark of the order; the last one shown takes the rest */
	int from_screen; /* a narrower screen leaves it out, unless the rows are sorted by it */
};

static const struct listing_column *const columns_of[NR_LISTING_KINDS] = {
	[LISTING_PROCESSES] =
		(const struct listing_column[]){
			{ "PID", LIVE_PID, 7 },
			{ "RSS", LIVE_SIZE, 6 },
			{ "ANON", LIVE_ANONYMOUS, 6, 87 },
			{ "SWAP", LIVE_SWAP, 6, 94 },
			{ "GROWTH", LIVE_GROWTH, 7, 40 },
			{ "GROWTH/s", LIVE_GROWTH_RATE, 9, 79 },
			{ "FAULTS/s", LIVE_FAULT_RATE, 9, 50 },
			{ "MAJOR/s", LIVE_MAJOR_RATE, 8, 69 },
			{ "CG-STALL", LIVE_STALL, 9, 60 },
			{ "NAME", TEXT_NAME, PROCESS_NAME_WIDTH },
			{ "CGROUP", TEXT_CGROUP, PATH_WIDTH, 118 },
			{},
		},
	[LISTING_CGROUPS] =
		(const struct listing_column[]){
			{ "CHARGE", LIVE_SIZE, 7 },
			{ "LIMIT", LIVE_LIMIT, 6, 50 },
			{ "ANON", LIVE_ANONYMOUS, 6, 108 },
			{ "CACHE", LIVE_FILE, 6, 116 },
			{ "SWAP", LIVE_SWAP, 6, 124 },
			{ "GROWTH", LIVE_GROWTH, 7, 40 },
			{ "GROWTH/s", LIVE_GROWTH_RATE, 9, 98 },
			{ "FAULTS/s", LIVE_FAULT_RATE, 9, 68 },
			{ "MAJOR/s", LIVE_MAJOR_RATE, 8, 78 },
			{ "STALL", LIVE_STALL, 6, 58 },
			{ "CGROUP", TEXT_NAME, PATH_WIDTH },
			{},
		},
	[LISTING_CGROUP_PARTS] =
		(const struct listing_column[]){
			{ "KIND", TEXT_KIND, 11 },
			{ "SIZE", LIVE_SIZE, 6 },
			{ "GROWTH", LIVE_GROWTH, 7, 50 },
			{ "PID", LIVE_PID, 7, 60 },
			{ "NAME", TEXT_NAME, PATH_WIDTH },
			{},
		},
	[LISTING_PROCESS_PARTS] =
		(const struct listing_column[]){
			{ "KIND", TEXT_KIND, 11 },
			{ "SIZE", LIVE_SIZE, 6 },
			{ "GROWTH", LIVE_GROWTH, 7, 50 },
			{ "PSS", LIVE_PSS, 6, 60 },
			{ "SWAP", LIVE_SWAP, 6, 68 },
			{ "NAME", TEXT_NAME, PATH_WIDTH },
			{},
		},
};

void listing_init(struct listing *listing, enum listing_kind kind, const live_row_vec *rows)
{
	*listing = (struct listing){ kind, rows };
	while (columns_of[kind][listing->sort_column].content != LIVE_SIZE)
		listing->sort_column++;
}

void listing_fini(struct listing *listing)
{
	vec_fini(&listing->shown);
}

static const char *text_of(const struct live_row *row, int content)
{
	return (content == TEXT_KIND ? row->kind : content == TEXT_NAME ? row->name : row->cgroup) ?:
		       "n/a";
}

const char *live_format(char *text, const struct live_row *row, enum live_figure figure)
{
	double value = row->figures[figure];
	bool is_change = figure == LIVE_GROWTH || figure == LIVE_GROWTH_RATE;
	bool is_count = figure == LIVE_FAULT_RATE || figure == LIVE_MAJOR_RATE;
	bool is_estimated = (figure == LIVE_SIZE && row->is_estimated) ||
			    (figure == LIVE_PSS && row->is_pss_estimated);
	const char *sign = value < 0 ? "-" : is_change ? "+" : is_estimated ? "~" : "";

	if (isnan(value))
		return figure == LIVE_PID ? "" : "n/a";
	if (isinf(value))
		return "none";
	if (figure == LIVE_STALL)
		snprintf(text, MP_FORMAT_SIZE, "%.1f%%", 100 * MIN(value, 1));
	else if (figure == LIVE_PID || value == 0)
		snprintf(text, MP_FORMAT_SIZE, "%d", (int)value);
	else /* rounded up, so that a rare fault does not show as 0 */
		snprintf(text, MP_FORMAT_SIZE, "%s%.30s", sign,
			 MP_FORMAT(is_count ? MP_UNIT_SHORT_COUNT : MP_UNIT_BYTES,
				   (u64)ceil(fabs(value))));
	return text;
}

static bool matches(const struct live_row *row, const char *search)
{
	return !*search || strcasestr(row->name, search) || strcasestr(row->kind ?: "", search) ||
	       strcasestr(row->cgroup ?: "", search) ||
	       starts_with(LIVE_FORMAT(row, LIVE_PID), search);
}

/* Text and ids begin in ascending order, and amounts with the largest. */
static bool is_ascending(const struct listing *listing)
{
	int content = columns_of[listing->kind][listing->sort_column].content;

	return (content == LIVE_PID || content >= NR_LIVE_FIGURES) != listing->is_reversed;
}

static int compare_rows(const void *left, const void *right, void *context)
{
	const struct live_row *a = *(const struct live_row *const *)left;
	const struct live_row *b = *(const struct live_row *const *)right;
	const struct listing *listing = context;
	int content = columns_of[listing->kind][listing->sort_column].content, order;

	if (content >= NR_LIVE_FIGURES)
		order = strcmp(text_of(a, content), text_of(b, content));
	else if (isfinite(a->figures[content]) != isfinite(b->figures[content]))
		return isfinite(a->figures[content]) ? -1 : 1; /* in either order */
	else
		order = COMPARE(a->figures[content], b->figures[content]);
	order = is_ascending(listing) ? order : -order;
	order = order ?: COMPARE(b->figures[LIVE_SIZE], a->figures[LIVE_SIZE]);
	return order ?: COMPARE(a->pid, b->pid) ?: strcmp(a->name, b->name);
}

static void select_row(struct listing *listing, s64 index)
{
	listing->selected = MAX(MIN(index, (s64)listing->shown.nr - 1), 0);
	listing->selected_key = listing->shown.nr ? listing_selected(listing)->key : 0;
}

int listing_arrange(struct listing *listing)
{
	int err = 0;

	listing->shown.nr = 0;
	vec_for_each(row, listing->rows) {
		if (!err && matches(row, listing->search))
			err = vec_push(&listing->shown, row);
	}
	if (listing->shown.nr)
		qsort_r(listing->shown.items, listing->shown.nr, sizeof(void *), compare_rows,
			listing);
	for (size_t i = 0; i < listing->shown.nr; i++) {
		if (listing->shown.items[i]->key == listing->selected_key)
			listing->selected = i;
	}
	select_row(listing, (s64)listing->selected);
	return err;
}

const struct live_row *listing_selected(const struct listing *listing)
{
	return listing->shown.nr ? listing->shown.items[listing->selected] : NULL;
}

void listing_rewind(struct listing *listing)
{
	listing->selected = listing->selected_key = 0;
}

static void sort_by_neighbour(struct listing *listing, int step)
{
	int nr = 1;

	while (columns_of[listing->kind][nr].title)
		nr++;
	listing->sort_column = (listing->sort_column + step + nr) % nr;
	listing->is_reversed = false;
	listing_rewind(listing);
}

void listing_take_key(struct listing *listing, int key)
{
	s64 at = (s64)listing->selected;

	if (key == TERMINAL_UP || key == 'k')
		select_row(listing, at - 1);
	else if (key == TERMINAL_DOWN || key == 'j')
		select_row(listing, at + 1);
	else if (key == TERMINAL_PAGE_UP || key == TERMINAL_PAGE_DOWN)
		select_row(listing,
			   key == TERMINAL_PAGE_UP ? at - listing->height : at + listing->height);
	else if (key == TERMINAL_HOME || key == TERMINAL_END)
		select_row(listing, key == TERMINAL_HOME ? 0 : INT64_MAX);
	else if (key == '<' || key == TERMINAL_LEFT)
		sort_by_neighbour(listing, -1);
	else if (key == '>' || key == TERMINAL_RIGHT)
		sort_by_neighbour(listing, 1);
	if (key == 'r') {
		listing->is_reversed = !listing->is_reversed;
		listing_rewind(listing);
	}
}

static bool is_shown(const struct listing *listing, const struct listing_column *column)
{
	return column->title && (listing->width >= column->from_screen ||
				 column == &columns_of[listing->kind][listing->sort_column]);
}

/* Without a @row, it draws the titles. */
static void draw_line(const struct listing *listing, int y, const struct live_row *row,
		      unsigned int style)
{
	const struct listing_column *columns = columns_of[listing->kind];
	int x = 0;

	terminal_put(y, 0, listing->width, style, "");
	for (const struct listing_column *column = columns; column->title; column++) {
		bool is_text = column->content >= NR_LIVE_FIGURES;
		bool is_sorted = column == &columns[listing->sort_column];
		unsigned int flags = style | (is_text ? 0 : TERMINAL_TO_RIGHT);
		int width = column->width;

		if (!is_shown(listing, column))
			continue;
		x += column->content == TEXT_NAME;
		if (column->content >= TEXT_NAME && !is_shown(listing, column + 1))
			width = listing->width - x;
		if (!row)
			terminal_put(y, x, width, flags | (is_sorted ? TERMINAL_BOLD : 0),
				     TEXTF("%s%s", column->title,
					   !is_sorted		 ? "" :
					   is_ascending(listing) ? "^" :
								   "v"));
		else if (is_text)
			terminal_put(y, x, width,
				     flags | (*text_of(row, column->content) == '/' ?
						      TERMINAL_KEEP_END :
						      0),
				     text_of(row, column->content));
		else
			terminal_put(y, x, width, flags, LIVE_FORMAT(row, column->content));
		x += width + 1;
	}
}

void listing_draw(struct listing *listing, int y, int width, int height)
{
	size_t nr_lines = MAX(height, 1), nr = listing->shown.nr;

	listing->width = width;
	listing->height = (int)nr_lines;
	listing->top = MIN(MIN(listing->top, listing->selected), excess(nr, nr_lines));
	listing->top = MAX(listing->top, excess(listing->selected + 1, nr_lines));
	draw_line(listing, y++, NULL, TERMINAL_REVERSE);
	for (size_t i = listing->top; i < MIN(nr, listing->top + nr_lines); i++)
		draw_line(listing, y++, listing->shown.items[i],
			  i == listing->selected ? TERMINAL_REVERSE | TERMINAL_BOLD : 0);
	if (!nr)
		terminal_put(y, 0, width, 0,
			     listing->rows->nr ? "Nothing matches the search." :
						 "The list is empty.");
}
