// SPDX-License-Identifier: GPL-2.0-only
#include <dlfcn.h>

#include <memprof/error.h>

#include "core/lib/base/destination.h"
#include "core/lib/base/escape.h"
#include "core/lib/base/format.h"
#include "core/lib/base/library_path.h"
#include "core/lib/output/sink.h"
#include "profilers/tools/analyze/figures.h"

void sketch_fini(struct sketch *sketch)
{
	vec_fini(&sketch->panels);
	vec_fini(&sketch->points);
	interns_fini(&sketch->texts);
}

const char *sketch_text(struct sketch *sketch, const char *format, ...)
{
	auto_buf struct buf raw = {}, printable = {};
	const char *text;

	buf_put_arguments(&raw, format);
	escape_text(&printable, buf_string(&raw), raw.size);
	text = intern_string(&sketch->texts, buf_string(&printable));
	report_check_memory(sketch->report, !text || raw.failed || printable.failed);
	return text ?: "";
}

void sketch_panel(struct sketch *sketch, const char *caption, enum figure_unit unit,
		  double threshold)
{
	struct figure_panel panel = { .caption = caption, .unit = unit, .threshold = threshold };

	report_check_memory(sketch->report, vec_push(&sketch->panels, panel));
}

void sketch_add_point(struct sketch *sketch, const struct figure_point *point)
{
	if (!sketch->report->plugin || sketch->report->err)
		return;
	report_check_memory(sketch->report, vec_push(&sketch->points, *point));
	sketch->panels.items[sketch->panels.nr - 1].nr_points++;
}

static void append(void *buf, const void *data, size_t size)
{
	buf_put(buf, data, size);
}

static int render(struct sketch *sketch, const char *name, struct figure_output *output)
{
	const char *reason = sketch->report->plugin->draw(&sketch->figure, output);

	if (reason)
		return mp_error(EIO, "cannot draw %s: %s; use --figures none to skip the figures",
				name, reason);
	if (output->lacks_glyphs && !sketch->report->figures_note.size)
		buf_puts(
			&sketch->report->figures_note,
			"the figures show boxes for characters that no installed font has; "
			"install fonts-liberation2, and for Chinese, Japanese or Korean names fonts-noto-cjk");
	return 0;
}

/* The page always has the figure as SVG, whatever the format of its file. */
static int save(struct sketch *sketch, const char *name)
{
	const struct analysis_options *options = &sketch->report->analysis->options;
	auto_buf struct buf svg = {}, file = {};
	struct figure_output output = { FIGURE_SVG, append, &svg };
	enum figure_encoding encoding = strcmp(options->figures, "png") ? FIGURE_PDF : FIGURE_PNG;
	int err = render(sketch, name, &output);
	struct block *block;

	if (!err && !strcmp(options->figures, "svg"))
		buf_put(&file, svg.data, svg.size);
	else if (!err)
		err = render(sketch, name, &(struct figure_output){ encoding, append, &file });
	if (err || svg.failed || file.failed)
		return err ?: -ENOMEM;
	if (!sketch->is_file_only) {
		block = report_add_block(sketch->report, BLOCK_FIGURE);
		if (!block)
			return -ENOMEM;
		buf_puts(&block->text, sketch->figure.title);
		buf_puts(&block->name, name);
		buf_put(&block->svg, svg.data, svg.size);
		block->width_pt = output.width_pt;
		if (block->text.failed || block->name.failed || block->svg.failed)
			return -ENOMEM;
	}
	return sink_save(&file, "%s/figures/%s.%s", options->output, name, options->figures);
}

void sketch_draw(struct sketch *sketch, const char *name_format, ...)
{
	const struct figure_point *points = sketch->points.items;
	auto_buf struct buf name = {};

	if (sketch->report->err || !sketch->points.nr)
		return;
	vec_for_each(panel, &sketch->panels) {
		panel->points = points;
		points += panel->nr_points;
	}
	sketch->figure.panels = sketch->panels.items;
	sketch->figure.nr_panels = sketch->panels.nr;

	buf_put_arguments(&name, name_format);
	sketch->report->err = name.failed ? -ENOMEM : save(sketch, buf_string(&name));
}

#ifdef __SANITIZE_ADDRESS__
/* Fontconfig holds on to its caches by offsets, which the leak checker cannot follow. */
MP_API const char *__lsan_default_suppressions(void);
__attribute__((weak)) const char *__lsan_default_suppressions(void)
{
	return "leak:libfontconfig.so";
}

MP_API const char *__lsan_default_options(void);
const char *__lsan_default_options(void)
{
	return "print_suppressions=0";
}
#endif

/* The plugin is never unloaded, because GLib cannot unregister its types. */
static void load_plugin(struct report *report)
{
	const struct figures_plugin *plugin;
	auto_buf struct buf path = {};
	void *library;

	library_path_put(&path, "figures.so");
	library = dlopen(buf_string(&path), RTLD_NOW);
	plugin = library ? dlsym(library, FIGURES_SYMBOL) : NULL;
	if (!library)
		buf_printf(&report->figures_note,
			   "no figures were drawn (%s); they need memprof's figures.so, and cairo "
			   "and Pango (on Debian, libpangocairo-1.0-0)",
			   dlerror());
	else if (!plugin || plugin->version != FIGURES_VERSION)
		buf_printf(
			&report->figures_note,
			"no figures were drawn: %s does not belong to this memprof; install both from one build",
			buf_string(&path));
	else
		report->plugin = plugin;
}

int figures_prepare(struct report *report)
{
	const struct analysis_options *options = &report->analysis->options;
	const char *folder = TEXTF("%s/figures", options->output);
	int err;

	if (strcmp(options->figures, "none") != 0)
		load_plugin(report);
	if (!report->plugin)
		return 0;
	err = destination_make_folder(folder);
	return err ? mp_error(-err, "cannot create %s: %m", folder) : 0;
}
