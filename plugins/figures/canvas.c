// SPDX-License-Identifier: GPL-2.0-only
#include <string.h>

#include "plugins/figures/canvas.h"

/* Far more than a line can show. Shaping a name of 64 KB would take seconds. */
#define MAX_TEXT_SIZE 1024

void canvas_init(struct canvas *canvas)
{
	static const char *const fonts[NR_FONTS] = { "Bold 8.5px", "7.5px", "6.5px" };
	PangoContext *context = pango_font_map_create_context(pango_cairo_font_map_get_default());
	cairo_font_options_t *options = cairo_font_options_create();

	/* Without hints, a text has the same size in every format. */
	cairo_font_options_set_hint_style(options, CAIRO_HINT_STYLE_NONE);
	cairo_font_options_set_hint_metrics(options, CAIRO_HINT_METRICS_OFF);
	cairo_font_options_set_antialias(options, CAIRO_ANTIALIAS_GRAY);
	pango_cairo_context_set_font_options(context, options);
	cairo_font_options_destroy(options);
	pango_context_set_round_glyph_positions(context, false);
	pango_context_set_base_dir(context, PANGO_DIRECTION_LTR);

	*canvas = (struct canvas){ .width = COLUMN_WIDTH };
	for (int i = 0; i < NR_FONTS; i++) {
		PangoFontDescription *font = pango_font_description_from_string(fonts[i]);

		pango_font_description_set_family_static(font, "Liberation Sans,sans-serif");
		canvas->layouts[i] = pango_layout_new(context);
		pango_layout_set_font_description(canvas->layouts[i], font);
		pango_layout_set_auto_dir(canvas->layouts[i], false);
		pango_layout_set_wrap(canvas->layouts[i], PANGO_WRAP_WORD_CHAR);
		pango_layout_set_ellipsize(canvas->layouts[i], PANGO_ELLIPSIZE_MIDDLE);
		pango_font_description_free(font);
	}
	g_object_unref(context);
}

void canvas_fini(struct canvas *canvas)
{
	for (int i = 0; i < NR_FONTS; i++)
		g_object_unref(canvas->layouts[i]);
}

/* Pango leaves out the middle of a long text too. */
static char *shortened(const char *text)
{
	size_t size = strlen(text), half = MAX_TEXT_SIZE / 2;

	if (size <= MAX_TEXT_SIZE)
		return g_strdup(text);
	return g_strdup_printf("%.*s%s", (int)half, text, text + size - half);
}

static PangoLayout *lay_out(struct canvas *canvas, enum font font, const char *text, double width,
			    int max_lines)
{
	g_autofree char *cut = shortened(text);
	g_autofree char *valid = g_utf8_make_valid(cut, -1);
	PangoLayout *layout = canvas->layouts[font];

	pango_layout_set_width(layout, width > 0 ? pango_units_from_double(width) : -1);
	pango_layout_set_height(layout, -max_lines);
	pango_layout_set_text(layout, valid, -1);
	return layout;
}

static double width_of(PangoLayout *layout)
{
	int width;

	pango_layout_get_size(layout, &width, NULL);
	return pango_units_to_double(width);
}

double canvas_measure(struct canvas *canvas, enum font font, const char *text)
{
	return text ? width_of(lay_out(canvas, font, text, 0, 1)) : 0;
}

static void set_colour(struct canvas *canvas, unsigned int colour)
{
	cairo_set_source_rgb(canvas->cairo, (colour >> 16) / 255.0, (colour >> 8 & 255) / 255.0,
			     (colour & 255) / 255.0);
}

static void show(struct canvas *canvas, PangoLayout *layout, double x, double y, enum colour colour)
{
	set_colour(canvas, colour ?: INK);
	cairo_move_to(canvas->cairo, x, y);
	pango_cairo_show_layout(canvas->cairo, layout);
	cairo_new_path(canvas->cairo);
	canvas->lacks_glyphs |= pango_layout_get_unknown_glyphs_count(layout) > 0;
}

double canvas_put_text(struct canvas *canvas, double x, double y, const char *text,
		       const struct text_style *style)
{
	PangoLayout *layout = lay_out(canvas, style->font, text ?: "", style->max_width, 1);
	int size = pango_font_description_get_size(pango_layout_get_font_description(layout));
	/* From the baseline, since a fallback font changes the line's height. */
	double middle = (pango_layout_get_baseline(layout) - 0.35 * size) / PANGO_SCALE;
	double width = width_of(layout);

	cairo_save(canvas->cairo);
	cairo_translate(canvas->cairo, x, y);
	if (style->is_upright)
		cairo_rotate(canvas->cairo, -M_PI / 2);
	show(canvas, layout, -style->anchor * width, -middle, style->colour);
	cairo_restore(canvas->cairo);
	return width;
}

double canvas_paragraph(struct canvas *canvas, double top, const char *text, enum font font,
			enum colour colour)
{
	PangoLayout *layout;
	int height;

	if (!text)
		return 0;
	layout = lay_out(canvas, font, text, canvas->width - 2 * MARGIN, 3);
	if (canvas->cairo)
		show(canvas, layout, MARGIN, top, colour);
	pango_layout_get_size(layout, NULL, &height);
	return pango_units_to_double(height) + 1;
}

void canvas_box(struct canvas *canvas, double x, double y, double width, double height,
		unsigned int colour)
{
	set_colour(canvas, colour);
	cairo_rectangle(canvas->cairo, x, y, width, height);
	cairo_fill(canvas->cairo);
}

void canvas_line(struct canvas *canvas, double x1, double y1, double x2, double y2,
		 enum colour colour)
{
	set_colour(canvas, colour);
	cairo_set_line_width(canvas->cairo, 0.5);
	cairo_move_to(canvas->cairo, x1, y1);
	cairo_line_to(canvas->cairo, x2, y2);
	cairo_stroke(canvas->cairo);
}
