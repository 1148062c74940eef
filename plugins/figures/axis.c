// SPDX-License-Identifier: GPL-2.0-only
#include <stdio.h>
#include <string.h>

#include "plugins/figures/axis.h"

#define MINUS "\u2212"

/* The power of 1000, or for bytes of 1024, in which to tell a value. */
static double scale_of(double value, enum figure_unit unit, const char **suffix)
{
	static const char *const decimal[] = { "", "k", "M", "G", "T", "P", "E" };
	static const char *const binary[] = {
		" B", " KiB", " MiB", " GiB", " TiB", " PiB", " EiB"
	};
	double scale = 1;
	size_t power = 0;

	for (; fabs(value) / scale >= 999.5 && power < G_N_ELEMENTS(decimal) - 1; power++)
		scale *= unit == FIGURE_BYTES ? 1024 : 1000;
	*suffix = unit == FIGURE_BYTES ? binary[power] : decimal[power];
	return scale;
}

static struct number format(double value, enum figure_unit unit, double magnitude, int digits)
{
	const char *suffix;
	double scale = scale_of(magnitude, unit, &suffix);
	struct number number;

	snprintf(number.text, sizeof(number.text), "%s%.*g%s", value < 0 ? MINUS : "", digits,
		 fabs(value) / scale, value ? suffix : "");
	return number;
}

struct number number_rounded(double value, enum figure_unit unit)
{
	return isnan(value) ? (struct number){ "n/a" } : format(value, unit, value, 3);
}

struct number number_whole(double value)
{
	struct number number = { MINUS };
	char digits[21], *out = number.text + (value < 0 ? strlen(MINUS) : 0);

	snprintf(digits, sizeof(digits), "%.0f", fabs(value));
	for (size_t i = 0, size = strlen(digits); i < size; i++) {
		if (i && size > 4 && (size - i) % 3 == 0)
			*out++ = ',';
		*out++ = digits[i];
	}
	*out = '\0';
	return number;
}

void axis_set_range(struct axis *axis, double low, double high, double spacing)
{
	double scale, least, decade;
	const char *suffix;

	axis->low = low;
	axis->high = high > low ? high : low + fmax(1, fabs(low) * 1e-9);
	axis->magnitude = fmax(fabs(low), fabs(axis->high));
	scale = scale_of(axis->magnitude, axis->unit, &suffix);
	least = (axis->high - low) / scale / fmax(1, fabs(axis->to - axis->from) / spacing);
	decade = pow(10, floor(log10(least)));
	least /= decade;
	axis->step = scale * decade * (least <= 1 ? 1 : least <= 2 ? 2 : least <= 5 ? 5 : 10);
	if (axis->unit != FIGURE_REAL)
		axis->step = fmax(axis->step, 1);
}

/* How far a quotient may stray from a whole number through rounding alone. */
#define SLACK 1e-9

void axis_set_round_range(struct axis *axis, double low, double high, double spacing)
{
	axis_set_range(axis, low, high, spacing);
	axis->low = floor(axis->low / axis->step + SLACK) * axis->step;
	axis->high = ceil(axis->high / axis->step - SLACK) * axis->step;
	/* 1M and not 1000k; but steps that are round in KiB are not so in MiB. */
	if (axis->unit != FIGURE_BYTES)
		axis->magnitude = fmax(axis->magnitude, axis->high);
}

static double first_tick(const struct axis *axis)
{
	return ceil(axis->low / axis->step - SLACK);
}

int axis_nr_ticks(const struct axis *axis)
{
	return (int)(floor(axis->high / axis->step + SLACK) - first_tick(axis)) + 1;
}

double axis_tick(const struct axis *axis, int index)
{
	return (first_tick(axis) + index) * axis->step;
}

struct number axis_tick_label(const struct axis *axis, int index)
{
	return format(axis_tick(axis, index), axis->unit, axis->magnitude, 6);
}

void axis_draw_tick(struct canvas *canvas, double x, double y, const char *label)
{
	canvas_line(canvas, x, y, x, y + TICK_LENGTH, INK);
	if (label && x + canvas_measure(canvas, FONT_BODY, label) / 2 < canvas->width)
		canvas_text(canvas, x, y + TICK_LENGTH + 5, label, FONT_BODY, .anchor = 0.5);
}
