/* SPDX-License-Identifier: GPL-2.0-only */
/* Text, lines and boxes, in points from the top left corner. */
#ifndef MEMPROF_PLUGINS_FIGURES_CANVAS_H
#define MEMPROF_PLUGINS_FIGURES_CANVAS_H

#include <math.h>
#include <pango/pangocairo.h>

#include "plugins/figures/interface.h"

/* One column and both columns of a two-column paper. */
#define COLUMN_WIDTH 240.0
#define PAGE_WIDTH 504.0
#define MARGIN 3.0
#define TICK_LENGTH 2.5

/* The two fills differ in lightness as well as in hue, so that they stay apart in grey. */
enum colour {
	INK = 0x1a1a1a,
	MUTED = 0x595959,
	GRID = 0xdddddd,
	PAPER = 0xffffff,
	PLAIN_FILL = 0x8fbcdf,
	MARKED_FILL = 0xb33c00,
};

enum font {
	FONT_TITLE,
	FONT_BODY,
	FONT_SMALL,
	NR_FONTS,
};

struct canvas {
	cairo_t *cairo; /* NULL while the figure is being measured */
	PangoLayout *layouts[NR_FONTS];
	double width;
	bool lacks_glyphs;
};

/* A line of text. Its middle is at y, and @anchor of its length, from 0 to 1, lies before x. */
struct text_style {
	enum font font;
	enum colour colour; /* 0 for INK */
	double anchor;
	double max_width; /* beyond it, an ellipsis takes the middle's place; or 0 */
	bool is_upright;  /* it reads from bottom to top, and is centred on x */
};

void canvas_init(struct canvas *canvas);
void canvas_fini(struct canvas *canvas);

double canvas_measure(struct canvas *canvas, enum font font, const char *text);

/* Returns the width that it took. */
double canvas_put_text(struct canvas *canvas, double x, double y, const char *text,
		       const struct text_style *style);
#define canvas_text(canvas, x, y, text, ...) \
	canvas_put_text(canvas, x, y, text, &(struct text_style){ __VA_ARGS__ })

/* Wraps between the margins, below @top. Returns its height, also while measuring. */
double canvas_paragraph(struct canvas *canvas, double top, const char *text, enum font font,
			enum colour colour);

void canvas_box(struct canvas *canvas, double x, double y, double width, double height,
		unsigned int colour);
void canvas_line(struct canvas *canvas, double x1, double y1, double x2, double y2,
		 enum colour colour);

/* A kind of figure. It fills the canvas below @top. */
struct chart {
	/* Sets the canvas's width, and returns the height that it needs. */
	double (*measure)(struct canvas *canvas, const struct figure *figure);
	void (*draw)(struct canvas *canvas, const struct figure *figure, double top);
};

extern const struct chart series_chart, bar_chart, heat_map_chart;

#endif
