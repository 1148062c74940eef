// SPDX-License-Identifier: GPL-2.0-only
#include <cairo-pdf.h>
#include <cairo-svg.h>

#include "plugins/figures/canvas.h"

#define PNG_SCALE (300.0 / 72) /* 300 dots an inch */

static cairo_status_t write_bytes(void *closure, const unsigned char *data, unsigned int size)
{
	struct figure_output *output = closure;

	output->write(output->context, data, size);
	return CAIRO_STATUS_SUCCESS;
}

static cairo_surface_t *create_surface(struct figure_output *output)
{
	double width = output->width_pt, height = output->height_pt;
	cairo_surface_t *surface;

	if (output->encoding == FIGURE_PDF)
		return cairo_pdf_surface_create_for_stream(write_bytes, output, width, height);
	if (output->encoding == FIGURE_SVG) {
		surface = cairo_svg_surface_create_for_stream(write_bytes, output, width, height);
		cairo_svg_surface_set_document_unit(surface, CAIRO_SVG_UNIT_PT);
		return surface;
	}
	surface = cairo_image_surface_create(CAIRO_FORMAT_RGB24, (int)lround(width * PNG_SCALE),
					     (int)lround(height * PNG_SCALE));
	cairo_surface_set_device_scale(surface, PNG_SCALE, PNG_SCALE);
	return surface;
}

/* Returns where it ends. */
static double put_heading(struct canvas *canvas, const struct figure *figure)
{
	double y = MARGIN + canvas_paragraph(canvas, MARGIN, figure->title, FONT_TITLE, INK);

	return y + canvas_paragraph(canvas, y, figure->subtitle, FONT_SMALL, MUTED);
}

static const char *draw(const struct figure *figure, struct figure_output *output)
{
	static const struct chart *const charts[] = {
		[FIGURE_SERIES] = &series_chart,
		[FIGURE_BARS] = &bar_chart,
		[FIGURE_HEAT_MAP] = &heat_map_chart,
	};
	const struct chart *chart = charts[figure->kind];
	cairo_surface_t *surface;
	cairo_status_t status;
	struct canvas canvas;
	double height;

	canvas_init(&canvas);
	height = chart->measure(&canvas, figure);
	output->height_pt = ceil(put_heading(&canvas, figure) + height + 1);
	output->width_pt = ceil(canvas.width);

	surface = create_surface(output);
	canvas.cairo = cairo_create(surface);
	canvas_box(&canvas, 0, 0, output->width_pt + 1, output->height_pt + 1, PAPER);
	chart->draw(&canvas, figure, put_heading(&canvas, figure));
	output->lacks_glyphs = canvas.lacks_glyphs;
	status = cairo_status(canvas.cairo);
	cairo_destroy(canvas.cairo);
	canvas_fini(&canvas);

	if (!status && output->encoding == FIGURE_PNG)
		status = cairo_surface_write_to_png_stream(surface, write_bytes, output);
	cairo_surface_finish(surface);
	status = status ?: cairo_surface_status(surface);
	cairo_surface_destroy(surface);
	return status ? cairo_status_to_string(status) : NULL;
}

__attribute__((visibility("default")))
const struct figures_plugin mp_figures = { FIGURES_VERSION, draw };
