/* SPDX-License-Identifier: GPL-2.0-only */
/* Round ticks, and numbers as a reader wants them. */
#ifndef MEMPROF_PLUGINS_FIGURES_AXIS_H
#define MEMPROF_PLUGINS_FIGURES_AXIS_H

#include "plugins/figures/canvas.h"

struct number {
	char text[32];
};

/* To three significant digits: 12.3k, 4.56 MiB, 0.987, n/a. */
struct number number_rounded(double value, enum figure_unit unit);

/* 12,345 */
struct number number_whole(double value);

struct axis {
	double low, high; /* the values at its ends */
	double from, to;  /* where those ends are on the canvas */
	double step;
	double magnitude; /* the value that chooses the labels' suffix */
	enum figure_unit unit;
};

/* Ticks from @low to @high, at least @spacing points apart. Set @from, @to and @unit first. */
void axis_set_range(struct axis *axis, double low, double high, double spacing);

/* The same, but the axis grows to end on ticks. */
void axis_set_round_range(struct axis *axis, double low, double high, double spacing);

int axis_nr_ticks(const struct axis *axis);
double axis_tick(const struct axis *axis, int index);
struct number axis_tick_label(const struct axis *axis, int index);

static inline double axis_place(const struct axis *axis, double value)
{
	return axis->from +
	       (axis->to - axis->from) * (value - axis->low) / (axis->high - axis->low);
}

/* A tick below a horizontal axis at @y, with its label if it has one and that fits the canvas. */
void axis_draw_tick(struct canvas *canvas, double x, double y, const char *label);

#endif
