// SPDX-License-Identifier: GPL-2.0-only
#include <stdio.h>

#include "plugins/figures/axis.h"

#define GAP 3.0
#define MAX_CELL 26.0
#define CELL_FOR_DIGITS 15.5
#define MAX_LABEL 110.0
#define CAPTION_HEIGHT 11.0
#define SCALE_HEIGHT 34.0
#define SCALE_WIDTH 110.0
#define SCALE_STEPS 20

struct grid {
	size_t nr_columns;
	double left, cell_width, cell_height;
	double labels_height; /* of the columns' */
	bool has_upright_labels;
};

/* Also sets the canvas's width: one column of the page, if the cells' digits fit there. */
static struct grid grid_of(struct canvas *canvas, const struct figure *figure)
{
	struct grid grid = { .nr_columns = figure->nr_panels ? figure->panels->nr_points : 0 };
	double widest = 0, columns = fmax(1, (double)grid.nr_columns);

	for (size_t i = 0; i < figure->nr_panels; i++)
		widest = fmax(widest, canvas_measure(canvas, FONT_BODY, figure->panels[i].caption));
	grid.left = MARGIN + fmin(ceil(widest) + 1, MAX_LABEL) + GAP;
	canvas->width =
		CLAMP(grid.left + columns * CELL_FOR_DIGITS + MARGIN, COLUMN_WIDTH, PAGE_WIDTH);
	if (canvas->width > COLUMN_WIDTH)
		canvas->width = fmin(grid.left + columns * 20 + MARGIN, PAGE_WIDTH);
	grid.cell_width = fmin((canvas->width - MARGIN - grid.left) / columns, MAX_CELL);
	grid.cell_height = CLAMP(grid.cell_width, 9, 15);

	widest = 0;
	for (size_t i = 0; i < grid.nr_columns; i++)
		widest = fmax(widest,
			      canvas_measure(canvas, FONT_BODY, figure->panels->points[i].label));
	grid.has_upright_labels = widest > grid.cell_width - 2;
	grid.labels_height =
		GAP + (grid.has_upright_labels ? fmin(ceil(widest) + 1, MAX_LABEL) : 8);
	return grid;
}

static double measure(struct canvas *canvas, const struct figure *figure)
{
	struct grid grid = grid_of(canvas, figure);

	return GAP + grid.cell_height * (double)figure->nr_panels + grid.labels_height +
	       (figure->x_caption ? CAPTION_HEIGHT : 0) + SCALE_HEIGHT;
}

/* From -1 to 1. */
static double strength_of(const struct figure *figure, double value)
{
	return CLAMP(value / fmax(-figure->low, figure->high), -1, 1);
}

/* Blue below 0 and orange above, and the darker the further from it. */
static unsigned int shade(double strength)
{
	static const unsigned int stops[] = { 0x0b4a85, 0x7fb2d9, 0xf7f7f7, 0xf5a964, 0x993300 };
	double at = 2 * (strength + 1);
	int stop = MIN((int)at, 3);
	unsigned int colour = 0;

	for (int shift = 0; shift < 24; shift += 8) {
		double from = stops[stop] >> shift & 255, to = stops[stop + 1] >> shift & 255;

		colour |= (unsigned int)lround(from + (to - from) * (at - stop)) << shift;
	}
	return colour;
}

/* In grey only the text tells the sign, so a cell too small for digits still has a minus. */
static struct number cell_text(const struct figure *figure, double value, bool has_room)
{
	bool is_fraction = figure->high <= 1;
	double rounded = is_fraction ? round(value * 100) / 100 : round(value * 10) / 10;
	const char *sign = rounded < 0 ? "\u2212" : "";
	struct number number;

	if (isnan(value))
		return has_room ? (struct number){ "n/a" } : (struct number){ "\u00d7" };
	if (!has_room)
		snprintf(number.text, sizeof(number.text), "%s", sign);
	else if (is_fraction && fabs(rounded) < 1)
		snprintf(number.text, sizeof(number.text), "%s.%02.0f", sign, fabs(rounded) * 100);
	else
		snprintf(number.text, sizeof(number.text), "%s%.*f", sign,
			 !is_fraction && fabs(rounded) < 10, fabs(rounded));
	return number;
}

static void draw_row(struct canvas *canvas, const struct figure *figure, const struct grid *grid,
		     const struct figure_panel *row, double top)
{
	double middle = top + grid->cell_height / 2;

	canvas_text(canvas, grid->left - GAP, middle, row->caption, FONT_BODY, INK, 1,
		    grid->left - GAP - MARGIN);
	for (size_t i = 0; i < MIN(row->nr_points, grid->nr_columns); i++) {
		double value = row->points[i].value, x = grid->left + grid->cell_width * (double)i;
		double strength = isnan(value) ? 0 : strength_of(figure, value);

		if (!isnan(value))
			canvas_box(canvas, x + 0.3, top + 0.3, grid->cell_width - 0.6,
				   grid->cell_height - 0.6, shade(strength));
		canvas_text(canvas, x + grid->cell_width / 2, middle,
			    cell_text(figure, value, grid->cell_width >= CELL_FOR_DIGITS).text,
			    FONT_SMALL,
			    fabs(strength) > 0.72 ? PAPER :
			    isnan(value)	  ? MUTED :
						    INK,
			    0.5);
	}
}

static void draw_scale(struct canvas *canvas, const struct figure *figure, double left, double top)
{
	struct axis axis = { .from = left, .to = left + SCALE_WIDTH, .unit = FIGURE_REAL };
	double step = (figure->high - figure->low) / SCALE_STEPS;

	axis_set_range(&axis, figure->low, figure->high, 22);
	for (int i = 0; i < SCALE_STEPS; i++)
		canvas_box(canvas, axis_place(&axis, figure->low + i * step), top,
			   SCALE_WIDTH / SCALE_STEPS + 0.1, 5,
			   shade(strength_of(figure, figure->low + (i + 0.5) * step)));
	for (int i = 0; i < axis_nr_ticks(&axis); i++)
		axis_draw_tick(canvas, axis_place(&axis, axis_tick(&axis, i)), top + 5,
			       axis_tick_label(&axis, i).text);
	canvas_text(canvas, left + SCALE_WIDTH / 2, top + 22, figure->scale_caption, FONT_BODY, INK,
		    0.5, SCALE_WIDTH + 10);
}

static void draw(struct canvas *canvas, const struct figure *figure, double top)
{
	struct grid grid = grid_of(canvas, figure);
	double middle = grid.left + grid.cell_width * (double)grid.nr_columns / 2, y = top + GAP;

	for (size_t i = 0; i < figure->nr_panels; i++) {
		draw_row(canvas, figure, &grid, &figure->panels[i], y);
		y += grid.cell_height;
	}
	for (size_t i = 0; i < grid.nr_columns; i++) {
		double x = grid.left + grid.cell_width * ((double)i + 0.5);
		const char *label = figure->panels->points[i].label;

		if (grid.has_upright_labels)
			canvas_text(canvas, x, y + GAP, label, FONT_BODY, INK, 1, MAX_LABEL, true);
		else
			canvas_text(canvas, x, y + GAP + 3, label, FONT_BODY, INK, 0.5);
	}
	y += grid.labels_height;
	if (figure->x_caption) {
		canvas_text(canvas, middle, y + CAPTION_HEIGHT / 2, figure->x_caption, FONT_BODY,
			    INK, 0.5);
		y += CAPTION_HEIGHT;
	}
	draw_scale(canvas, figure, fmax(middle - SCALE_WIDTH / 2, 10), y + 6);
}

const struct chart heat_map_chart = { measure, draw };
