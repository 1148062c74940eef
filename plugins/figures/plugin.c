// SPDX-License-Identifier: GPL-2.0-only
#include <cairo-pdf.h>
#include <cairo-svg.h>
#include <png.h>

#include "plugins/figures/canvas.h"

#define DOTS_PER_INCH 300.0
#define DOTS_PER_POINT (DOTS_PER_INCH / 72)

static cairo_status_t write_bytes(void *closure, const unsigned char *data, unsigned int size)
{
	struct figure_output *output = closure;

	output->write(output->context, data, size);
	return CAIRO_STATUS_SUCCESS;
}

static void write_png_bytes(png_structp png, png_bytep data, size_t size)
{
	write_bytes(png_get_io_ptr(png), data, (unsigned int)size);
}

static void flush_nothing(png_structp png)
{
}

static void encode_png(png_structp png, png_infop info, cairo_surface_t *surface)
{
	png_uint_32 per_metre = (png_uint_32)lround(DOTS_PER_INCH / 0.0254);
	const unsigned char *row = cairo_image_surface_get_data(surface);
	int height = cairo_image_surface_get_height(surface);

	png_set_IHDR(png, info, cairo_image_surface_get_width(surface), height, 8,
		     PNG_COLOR_TYPE_RGB, PNG_INTERLACE_NONE, PNG_COMPRESSION_TYPE_DEFAULT,
		     PNG_FILTER_TYPE_DEFAULT);
	png_set_pHYs(png, info, per_metre, per_metre, PNG_RESOLUTION_METER);
	png_set_filter(png, 0, PNG_FILTER_NONE);
	png_set_compression_level(png, 2);
	png_write_info(png, info);
	png_set_bgr(png);
	png_set_filler(png, 0, PNG_FILLER_AFTER);
	for (int y = 0; y < height; y++, row += cairo_image_surface_get_stride(surface))
		png_write_row(png, row);
	png_write_end(png, NULL);
}

/* cairo's own writer is several times slower, and leaves out the resolution. */
static cairo_status_t write_png(cairo_surface_t *surface, struct figure_output *output)
{
	png_structp png = png_create_write_struct(PNG_LIBPNG_VER_STRING, NULL, NULL, NULL);
	png_infop info = png_create_info_struct(png);
	volatile cairo_status_t status = CAIRO_STATUS_NO_MEMORY;

	cairo_surface_flush(surface);
	if (info && !setjmp(png_jmpbuf(png))) {
		png_set_write_fn(png, output, write_png_bytes, flush_nothing);
		encode_png(png, info, surface);
		status = CAIRO_STATUS_SUCCESS;
	}
	png_destroy_write_struct(&png, &info);
	return status;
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
	surface =
		cairo_image_surface_create(CAIRO_FORMAT_RGB24, (int)lround(width * DOTS_PER_POINT),
					   (int)lround(height * DOTS_PER_POINT));
	cairo_surface_set_device_scale(surface, DOTS_PER_POINT, DOTS_PER_POINT);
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
		status = write_png(surface, output);
	cairo_surface_finish(surface);
	status = status ?: cairo_surface_status(surface);
	cairo_surface_destroy(surface);
	return status ? cairo_status_to_string(status) : NULL;
}

__attribute__((visibility("default")))
const struct figures_plugin mp_figures = { FIGURES_VERSION, draw };
