// SPDX-License-Identifier: GPL-2.0-only
#include <stdio.h>

#include "plugins/figures/axis.h"

#define LEGEND_HEIGHT 11.0
#define CAPTION_HEIGHT 17.0
#define AXIS_HEIGHT 24.0
#define MAX_STACKED 4	/* more panels than this take both columns of the page */
#define MAX_COLUMNS 250 /* any more would be too thin to print */
#define MAX_LABELS 8

/* The points that share one place on the x axis. Their extremes are drawn, so no peak is lost. */
struct column {
	double low, high; /* of those that are not marked */
	double marked;	  /* the marked value that is furthest from 0, or NAN */
	double marked_x;
	bool has_value, has_gap;
};

/* How the x axis, which all panels share, is cut into columns. */
struct span {
	double first, per_column;
	int nr_columns;
	bool has_mark, has_threshold, has_gap;
};

struct plot {
	struct canvas *canvas;
	struct span span;
	struct axis x, y;
	struct column columns[MAX_COLUMNS];
};

static size_t panels_across(const struct figure *figure)
{
	return figure->nr_panels > MAX_STACKED ? 2 : 1;
}

static size_t panels_down(const struct figure *figure)
{
	return (figure->nr_panels + panels_across(figure) - 1) / panels_across(figure);
}

static double plot_height(const struct figure *figure)
{
	return figure->nr_panels == 1 ? 96 : 42;
}

static struct span span_of(const struct figure *figure)
{
	struct span span = { .first = INFINITY };
	double last = -INFINITY;

	for (size_t i = 0; i < figure->nr_panels; i++) {
		const struct figure_panel *panel = &figure->panels[i];

		span.has_threshold |= !isnan(panel->threshold);
		for (size_t n = 0; n < panel->nr_points; n++) {
			span.first = fmin(span.first, panel->points[n].x);
			last = fmax(last, panel->points[n].x);
			span.has_mark |= panel->points[n].is_marked;
			span.has_gap |= isnan(panel->points[n].value) != 0;
		}
	}
	if (last < span.first)
		span.first = last = 0;
	span.per_column = ceil((last - span.first + 1) / MAX_COLUMNS);
	span.nr_columns = MIN((int)((last - span.first) / span.per_column) + 1, MAX_COLUMNS);
	return span;
}

static bool has_legend(const struct span *span)
{
	return span->has_mark || span->has_threshold || span->has_gap;
}

static double measure(struct canvas *canvas, const struct figure *figure)
{
	struct span span = span_of(figure);

	canvas->width = panels_across(figure) > 1 ? PAGE_WIDTH : COLUMN_WIDTH;
	return has_legend(&span) * LEGEND_HEIGHT + AXIS_HEIGHT + (span.per_column > 1) * 9 +
	       (double)panels_down(figure) * (CAPTION_HEIGHT + plot_height(figure));
}

static void gather(struct plot *plot, const struct figure_panel *panel)
{
	for (int i = 0; i < plot->span.nr_columns; i++)
		plot->columns[i] = (struct column){ .marked = NAN };
	for (size_t i = 0; i < panel->nr_points; i++) {
		const struct figure_point *point = &panel->points[i];
		int index = (int)((point->x - plot->span.first) / plot->span.per_column);
		struct column *column = &plot->columns[MIN(index, plot->span.nr_columns - 1)];

		column->has_gap |= isnan(point->value) != 0;
		column->has_value |= !isnan(point->value);
		if (!point->is_marked) {
			column->low = fmin(column->low, point->value);
			column->high = fmax(column->high, point->value);
		} else if (!(fabs(column->marked) >= fabs(point->value))) {
			column->marked = point->value;
			column->marked_x = point->x;
		}
	}
}

/* A lone panel has room above its peaks for their x. */
static bool labels_peaks(const struct figure *figure)
{
	return figure->nr_panels == 1 && !figure->high;
}

static struct axis y_axis(const struct figure *figure, const struct figure_panel *panel, double top)
{
	struct axis axis = { .from = top + plot_height(figure), .to = top, .unit = panel->unit };
	double low = figure->low, high = fmax(figure->high, panel->threshold);

	for (size_t i = 0; i < panel->nr_points; i++) {
		low = fmin(low, panel->points[i].value);
		high = fmax(high, panel->points[i].value);
	}
	if (figure->high)
		axis_set_range(&axis, low, high, plot_height(figure) / 4.5);
	else if (labels_peaks(figure))
		axis_set_round_range(&axis, low, high * 1.09, 14);
	else
		axis_set_round_range(&axis, low, high, 11);
	return axis;
}

static double y_labels_width(struct canvas *canvas, const struct figure *figure)
{
	double width = 0;

	for (size_t i = 0; i < figure->nr_panels; i++) {
		struct axis axis = y_axis(figure, &figure->panels[i], 0);

		for (int n = 0; n < axis_nr_ticks(&axis); n++)
			width = fmax(width, canvas_measure(canvas, FONT_BODY,
							   axis_tick_label(&axis, n).text));
	}
	return width;
}

static struct axis x_axis(struct plot *plot, double left, double right)
{
	struct axis axis = { .from = left, .to = right };
	double low = plot->span.first - 0.5;
	double high = low + plot->span.per_column * plot->span.nr_columns;
	/* A few points do not swell to fill the width. */
	double pad = fmax(0, (8 - (high - low)) / 2) + (high - low) * 0.005;
	double label = canvas_measure(plot->canvas, FONT_BODY, number_whole(ceil(high)).text);

	axis_set_range(&axis, low - pad, high + pad, fmax(label + 8, 17));
	return axis;
}

static double column_edge(const struct plot *plot, int index)
{
	return axis_place(&plot->x, plot->span.first - 0.5 + index * plot->span.per_column);
}

static void draw_column(const struct plot *plot, int index, double low, double high,
			enum colour colour)
{
	double left = column_edge(plot, index), width = column_edge(plot, index + 1) - left;
	double top = axis_place(&plot->y, high);
	/* Thin columns overlap, or a viewer would show seams between them. */
	double inset = width > 2 ? width * 0.1 : -0.1;

	canvas_box(plot->canvas, left + inset, top, width - 2 * inset,
		   axis_place(&plot->y, low) - top, colour);
}

static void hatch(struct canvas *canvas, double x, double y, double width, double height)
{
	cairo_save(canvas->cairo);
	cairo_rectangle(canvas->cairo, x, y, width, height);
	cairo_clip(canvas->cairo);
	canvas_box(canvas, x, y, width, height, 0xf2f2f2);
	for (int offset = 0; offset < width + height; offset += 3)
		canvas_line(canvas, x + offset, y, x + offset - height, y + height, 0xb0b0b0);
	cairo_restore(canvas->cairo);
}

static void draw_gaps(const struct plot *plot)
{
	for (int i = 0, start = 0; i <= plot->span.nr_columns; i++) {
		if (i < plot->span.nr_columns && plot->columns[i].has_gap &&
		    !plot->columns[i].has_value)
			continue;
		if (start < i)
			hatch(plot->canvas, column_edge(plot, start), plot->y.to,
			      column_edge(plot, i) - column_edge(plot, start),
			      plot->y.from - plot->y.to);
		start = i + 1;
	}
}

static void draw_dashes(struct canvas *canvas, double left, double right, double y)
{
	cairo_set_dash(canvas->cairo, (double[]){ 3, 1.5 }, 2, 0);
	canvas_line(canvas, left, y, right, y, INK);
	cairo_set_dash(canvas->cairo, NULL, 0, 0);
}

/* Writes a marked column's x above it, unless that would touch a taller column or another label. */
static void label_peak(const struct plot *plot, int index, bool *covered)
{
	const struct column *column = &plot->columns[index];
	struct number label = number_whole(column->marked_x);
	double half = canvas_measure(plot->canvas, FONT_SMALL, label.text) / 2;
	double x = CLAMP((column_edge(plot, index) + column_edge(plot, index + 1)) / 2,
			 plot->x.from + half + 1, plot->x.to - half);
	double y = axis_place(&plot->y, column->marked) - 4;
	int first = index, last = index;

	while (first > 0 && column_edge(plot, first) > x - half - 1)
		first--;
	while (last + 1 < plot->span.nr_columns && column_edge(plot, last + 1) < x + half + 1)
		last++;
	for (int i = first; i <= last; i++)
		if (covered[i] ||
		    fmax(plot->columns[i].high, plot->columns[i].marked) > column->marked)
			return;
	for (int i = first; i <= last; i++)
		covered[i] = true;
	canvas_box(plot->canvas, x - half, y - 3, 2 * half, 6, PAPER);
	canvas_text(plot->canvas, x, y, label.text, FONT_SMALL, MARKED_FILL, 0.5);
}

static void label_peaks(const struct plot *plot)
{
	bool covered[MAX_COLUMNS] = {}, tried[MAX_COLUMNS] = {};

	for (int n = 0; n < MAX_LABELS; n++) {
		int best = -1;

		for (int i = 0; i < plot->span.nr_columns; i++)
			if (!tried[i] &&
			    plot->columns[i].marked > (best < 0 ? 0 : plot->columns[best].marked))
				best = i;
		if (best < 0)
			return;
		tried[best] = true;
		label_peak(plot, best, covered);
	}
}

static void draw_plot(struct plot *plot, const struct figure_panel *panel)
{
	struct canvas *canvas = plot->canvas;
	const struct axis *x = &plot->x, *y = &plot->y;

	gather(plot, panel);
	for (int i = 0; i < axis_nr_ticks(y); i++) {
		double at = axis_place(y, axis_tick(y, i));

		canvas_line(canvas, x->from, at, x->to, at, GRID);
		canvas_text(canvas, x->from - 3, at, axis_tick_label(y, i).text, FONT_BODY, INK, 1);
	}
	draw_gaps(plot);
	for (int i = 0; i < plot->span.nr_columns; i++)
		if (!isnan(plot->columns[i].marked))
			draw_column(plot, i, 0, plot->columns[i].marked, MARKED_FILL);
	/* In front, or a long series with a marked point in each column would seem all marked. */
	for (int i = 0; i < plot->span.nr_columns; i++)
		if (plot->columns[i].high > plot->columns[i].low)
			draw_column(plot, i, plot->columns[i].low, plot->columns[i].high,
				    PLAIN_FILL);
	if (panel->threshold >= y->low)
		draw_dashes(canvas, x->from, x->to, axis_place(y, panel->threshold));
	if (y->low < 0)
		canvas_line(canvas, x->from, axis_place(y, 0), x->to, axis_place(y, 0), MUTED);
	canvas_line(canvas, x->from, y->from, x->to, y->from, INK);
}

/* Only the lowest panel has labels, which @caption stands for. */
static void draw_x_axis(const struct plot *plot, const char *caption)
{
	const struct axis *x = &plot->x;
	double end = plot->span.first + plot->span.per_column * plot->span.nr_columns;
	double middle = (x->from + x->to) / 2;
	char note[80];

	for (int i = 0; i < axis_nr_ticks(x); i++) {
		double tick = axis_tick(x, i);

		if (tick >= plot->span.first && tick < end)
			axis_draw_tick(plot->canvas, axis_place(x, tick), plot->y.from,
				       caption ? number_whole(tick).text : NULL);
	}
	if (!caption)
		return;
	canvas_text(plot->canvas, middle, plot->y.from + 18, caption, FONT_BODY, INK, 0.5,
		    x->to - x->from);
	snprintf(note, sizeof(note), "Each column is the peak of %s values.",
		 number_whole(plot->span.per_column).text);
	if (plot->span.per_column > 1)
		canvas_text(plot->canvas, middle, plot->y.from + 27, note, FONT_SMALL, MUTED, 0.5);
}

static double draw_key(struct canvas *canvas, double x, double y, const char *caption)
{
	return x + 8 +
	       canvas_text(canvas, x, y, caption, FONT_SMALL,
			   .max_width = canvas->width - MARGIN - x);
}

static void draw_legend(const struct plot *plot, const struct figure *figure, double y)
{
	struct canvas *canvas = plot->canvas;
	double x = MARGIN;

	if (plot->span.has_mark) {
		canvas_box(canvas, x, y - 3, 6, 6, MARKED_FILL);
		x = draw_key(canvas, x + 9, y, figure->mark_caption);
	}
	if (plot->span.has_gap) {
		hatch(canvas, x, y - 3, 6, 6);
		x = draw_key(canvas, x + 9, y, "not measured");
	}
	if (plot->span.has_threshold) {
		draw_dashes(canvas, x, x + 12, y);
		draw_key(canvas, x + 15, y, figure->threshold_caption);
	}
}

static void draw(struct canvas *canvas, const struct figure *figure, double top)
{
	struct plot plot = { .canvas = canvas, .span = span_of(figure) };
	double indent = y_labels_width(canvas, figure) + 3;
	size_t across = panels_across(figure);

	draw_legend(&plot, figure, top + LEGEND_HEIGHT / 2 + 1);
	top += has_legend(&plot.span) * LEGEND_HEIGHT;
	for (size_t i = 0; i < figure->nr_panels; i++) {
		const struct figure_panel *panel = &figure->panels[i];
		size_t row = i % panels_down(figure), side = i / panels_down(figure);
		double left = MARGIN + (double)side * (PAGE_WIDTH - COLUMN_WIDTH - 8);
		double right = left + COLUMN_WIDTH - 2 * MARGIN - 4 + (across > 1) * 8;
		double y = top + (double)row * (CAPTION_HEIGHT + plot_height(figure));
		bool is_lowest = row + 1 == panels_down(figure) || i + 1 == figure->nr_panels;

		plot.x = x_axis(&plot, left + indent, right);
		plot.y = y_axis(figure, panel, y + CAPTION_HEIGHT);
		canvas_text(canvas, plot.x.from, y + CAPTION_HEIGHT - 6, panel->caption, FONT_BODY,
			    .max_width = right - plot.x.from);
		draw_plot(&plot, panel);
		if (labels_peaks(figure))
			label_peaks(&plot);
		draw_x_axis(&plot, is_lowest ? figure->x_caption ?: "" : NULL);
	}
}

const struct chart series_chart = { measure, draw };
