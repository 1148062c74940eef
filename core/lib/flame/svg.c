// SPDX-License-Identifier: GPL-2.0-only
/*
 * The file holds the graph twice: as a still picture of the frames that are wide enough to see, and
 * as data with every frame, from which viewer/ draws in the picture's place.
 */
#include <math.h>
#include <unistr.h>

#include "core/lib/base/wall_clock.h"
#include "core/lib/flame/formats.h"
#include "core/lib/flame/palette.h"
#include "core/lib/output/json.h"
#include "core/lib/output/units.h"

enum {
	MARGIN = 16,
	HEADER_HEIGHT = 92,
	ROW_HEIGHT = 20,
	/* The picture's limits. */
	NARROWEST_FRACTION = 600,
	MOST_BOXES = 5000,
	LONGEST_NAME = 300,
	LETTER_WIDTH = 7,
};

#define NEUTRAL_COLOR 0xdde2e8
#define GROWN_COLOR 0xf0604d
#define SHRUNK_COLOR 0x4f9bea

static const char script[] = {
#include "core/lib/flame/viewer.inc"
	0
};

struct svg {
	const struct graph *graph;
	const struct tree *tree;
	struct sink *sink;
	struct buf *out, text;
	u64 narrowest;
	u32 depth;
	struct palette palette;
	/* Numbered in the order of the sorted tree, which is the same in every run. */
	struct intern_table frames, strings;
};

static void svg_fini(struct svg *svg)
{
	buf_fini(&svg->text);
	intern_table_fini(&svg->frames);
	intern_table_fini(&svg->strings);
}

/* @text is printable UTF-8 already. */
static void put_xml(struct buf *out, const char *text)
{
	while (*text) {
		size_t plain = strcspn(text, "&<>");

		buf_put(out, text, plain);
		text += plain;
		if (*text)
			buf_printf(out, "&#%d;", *text++);
	}
}

/* The square root makes a change of a few percent visible. */
static u32 color_of_change(struct flame_change change)
{
	u32 full = change.new > change.old ? GROWN_COLOR : SHRUNK_COLOR, color = 0;
	double strength =
		sqrt(1 - (double)MIN(change.old, change.new) / MAX(change.old, change.new));

	for (int shift = 0; shift < 24; shift += 8) {
		double from = NEUTRAL_COLOR >> shift & 0xff, to = full >> shift & 0xff;

		color |= (u32)(from + (to - from) * strength) << shift;
	}
	return color;
}

static bool is_differential(const struct svg *svg)
{
	return svg->graph->options.is_differential;
}

static double percent(const struct svg *svg, u64 weight)
{
	return 100.0 * weight / tree_total(svg->tree);
}

static void put_weight(struct svg *svg, u64 weight)
{
	const struct flame_options *options = &svg->graph->options;
	const char *noun = strcmp(options->unit, "count") == 0 ? options->quantity : options->unit;

	units_put_exact(svg->out, weight);
	buf_putc(svg->out, ' ');
	put_xml(svg->out, noun);
	if (weight == 1 && ends_with(noun, "s"))
		svg->out->size--;
}

static void put_change(struct svg *svg, struct flame_change change)
{
	const char *about = svg->graph->is_estimated ? "~" : "";

	buf_printf(svg->out, "%s%s", about,
		   change.new > change.old ? "+" :
		   change.new < change.old ? "-" :
					     "");
	put_weight(svg, MAX(change.old, change.new) - MIN(change.old, change.new));
	if (change.old)
		buf_printf(svg->out, " (%+.1f%%)", 100.0 * change.new / change.old - 100);
	buf_printf(svg->out, ", from %s", about);
	units_put_exact(svg->out, change.old);
	buf_printf(svg->out, " to %s", about);
	units_put_exact(svg->out, change.new);
}

static void put_short_name(struct svg *svg, const char *name)
{
	size_t size = strnlen(name, LONGEST_NAME);
	const u8 *split = u8_check((const u8 *)name, size);

	svg->text.size = 0;
	buf_put(&svg->text, name, split ? (size_t)(split - (const u8 *)name) : size);
	if (name[size])
		buf_puts(&svg->text, "…");
	put_xml(svg->out, buf_string(&svg->text));
}

struct box {
	const char *name;
	const struct tree_node *node; /* NULL if it is not one frame */
	u64 start, weight;
	u32 depth;
	const struct tree_change *change; /* in a differential graph, unless it is narrow frames */
};

static void put_source(struct svg *svg, const struct tree_node *node)
{
	const struct tree_frame *frame = tree_frame(svg->tree, node);

	if (*frame->file) {
		buf_putc(svg->out, '\n');
		put_short_name(svg, frame->file);
		if (frame->line)
			buf_printf(svg->out, ":%u", frame->line);
		if (node->line_total < node->total)
			buf_puts(svg->out, " and other lines");
	}
	if (*frame->module) {
		buf_putc(svg->out, '\n');
		put_short_name(svg, frame->module);
	}
}

static void put_calls(struct svg *svg, const struct tree_node *node)
{
	buf_putc(svg->out, '\n');
	units_put_exact(svg->out, node->calls);
	buf_printf(svg->out, " call%s, mean ", plural(node->calls));
	put_weight(svg, (node->total + node->calls / 2) / node->calls);
}

/* Each box is a picture of its own, which clips the name to whatever width the window gives. */
static void put_box(struct svg *svg, const struct box *box)
{
	u32 color = box->node ? palette_color(&svg->palette, tree_frame(svg->tree, box->node)) :
				NEUTRAL_COLOR;
	double width = percent(svg, box->weight);
	struct buf *out = svg->out;

	buf_printf(out, "<svg x=\"%.3f%%\" y=\"%u\" width=\"%.3f%%\" height=\"%d\"><title>",
		   percent(svg, box->start), box->depth * ROW_HEIGHT, width, ROW_HEIGHT);
	put_short_name(svg, box->name);
	buf_putc(out, '\n');
	if (box->change) {
		put_change(svg, box->change->total);
		color = color_of_change(box->change->total);
	} else if (!is_differential(svg)) {
		put_weight(svg, box->weight);
		buf_printf(out, ", %.2f%%", width);
	}
	if (box->node && box->node->calls)
		put_calls(svg, box->node);
	if (box->node)
		put_source(svg, box->node);
	buf_printf(out, "</title><rect width=\"100%%\" height=\"%d\" rx=\"2\" fill=\"#%06x\"/>",
		   ROW_HEIGHT, color);
	if (width >= 2) {
		buf_puts(out, "<text x=\"5\" y=\"14\">");
		put_short_name(svg, box->name);
		buf_puts(out, "</text>");
	}
	buf_puts(out, "</svg>\n");
}

/*
 * Draws the narrow siblings from @entry on as one box, without their callees. Returns the entry
 * that follows them.
 */
static const struct call_entry *put_narrow_run(struct svg *svg, const struct call_entry *entry,
					       struct box *box)
{
	size_t count = 1;
	char name[64];

	while (++entry < tree_end(svg->tree) && entry->depth >= box->depth) {
		const struct tree_node *node = entry->node;

		if (node->total >= svg->narrowest)
			break;
		if (entry->depth == box->depth) {
			box->weight += node->total;
			count++;
		}
	}
	snprintf(name, sizeof(name), "%zu narrow frame%s", count, plural(count));
	put_box(svg, &(struct box){ name, NULL, box->start, box->weight, box->depth });
	return entry;
}

static int put_boxes(struct svg *svg)
{
	auto_free u64 *starts = calloc(svg->depth + 2, sizeof(*starts)); /* by depth */
	const struct call_entry *entry = svg->tree->sorted.items + 1;
	int err = 0;

	if (!starts)
		return -ENOMEM;
	put_box(svg, &(struct box){ .name = "all",
				    .weight = tree_total(svg->tree),
				    .change = svg->tree->changes.items });
	while (entry < tree_end(svg->tree) && !err) {
		const struct tree_node *node = entry->node;
		struct box box = { tree_frame(svg->tree, node)->name, node, starts[entry->depth],
				   node->total, entry->depth };

		if (node->total >= svg->narrowest) {
			box.change = is_differential(svg) ? tree_change(svg->tree, node) : NULL;
			put_box(svg, &box);
			starts[box.depth + 1] = box.start;
			entry++;
		} else {
			entry = put_narrow_run(svg, entry, &box);
		}
		starts[box.depth] += box.weight;
		err = sink_flush_if_full(svg->sink);
	}
	return err;
}

/* Chooses the narrowest frame that the picture draws, and finds how deep that makes it. */
static void plan_picture(struct svg *svg)
{
	const struct tree *tree = svg->tree;
	size_t boxes = SIZE_MAX;

	for (u64 fraction = NARROWEST_FRACTION; boxes > MOST_BOXES && fraction > 8; fraction /= 2) {
		svg->narrowest = tree_total(tree) / fraction + 1;
		boxes = 0;
		svg->depth = 1;
		tree_for_each(entry, tree) {
			const struct tree_node *node = entry->node;

			if (node->total >= svg->narrowest) {
				svg->depth = MAX(svg->depth, entry->depth + 1);
				boxes++;
			}
		}
	}
}

static void put_summary(struct svg *svg)
{
	const struct graph *graph = svg->graph;

	if (tree_total(svg->tree) && is_differential(svg)) {
		buf_puts(svg->out, "<tspan id=\"change\">");
		put_change(svg, svg->tree->changes.items->total);
		buf_printf(svg->out,
			   ".%s A stack is as wide as the larger of its two sides.</tspan>",
			   graph->is_estimated ? " These are estimates from samples." : "");
		return;
	}
	if (tree_total(svg->tree))
		put_weight(svg, tree_total(svg->tree));
	else
		buf_puts(svg->out, "No stacks were collected");
	buf_puts(svg->out, "<tspan id=\"period\">");
	/* A graph of a saved result has no duration, and its start is only the time of drawing. */
	if (graph->end_ns > graph->start_ns) {
		buf_printf(svg->out, " in %.3f s", (graph->end_ns - graph->start_ns) / 1e9);
		if (graph->start_ns >= NS_PER_SEC)
			wall_time_put(svg->out, graph->start_ns, ", from %F %T %z");
	}
	if (tree_total(svg->tree) && strcmp(graph->options.sample_type, "peak_space") == 0)
		buf_puts(svg->out, ". The peaks of each process's heap and mappings are added up.");
	buf_puts(svg->out, "</tspan>");
}

static void put_legend(struct svg *svg)
{
	static const struct swatch changes[] = { { "grew", GROWN_COLOR },
						 { "same", NEUTRAL_COLOR },
						 { "shrank", SHRUNK_COLOR } };
	const struct swatch *swatches = is_differential(svg) ? changes : svg->palette.legend;
	size_t nr = is_differential(svg) ? ARRAY_SIZE(changes) : svg->palette.nr_swatches;
	size_t x = MARGIN;

	buf_puts(svg->out, "<g id=\"legend\">");
	for (const struct swatch *swatch = swatches; swatch < swatches + nr; swatch++) {
		buf_printf(
			svg->out,
			"<rect x=\"%zu\" y=\"66\" width=\"12\" height=\"12\" rx=\"2\" fill=\"#%06x\"/>"
			"<text x=\"%zu\" y=\"76\">",
			x, swatch->color, x + 17);
		put_short_name(svg, swatch->name);
		buf_puts(svg->out, "</text>");
		x += 32 + LETTER_WIDTH * svg->text.size;
	}
	buf_puts(svg->out, "</g>\n");
}

static int put_picture(struct svg *svg)
{
	struct buf *out = svg->out;
	auto_buf struct buf heading = {};
	int err = palette_init(&svg->palette, svg->tree);

	graph_put_heading(&heading, svg->graph);
	if (err || heading.failed)
		return -ENOMEM;
	plan_picture(svg);
	buf_printf(
		out,
		"<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"
		"<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"100%%\" height=\"%u\">\n<title>",
		HEADER_HEIGHT + (svg->depth + 2) * ROW_HEIGHT);
	put_xml(out, buf_string(&heading));
	buf_printf(
		out,
		"</title>\n<style>#boxes rect { stroke: #fff }</style>\n"
		"<g id=\"picture\" font-family=\"sans-serif\" font-size=\"12\" fill=\"#1c2430\">\n"
		"<rect width=\"100%%\" height=\"100%%\" fill=\"#fff\"/>\n"
		"<text id=\"title\" x=\"%d\" y=\"30\" font-size=\"17\" font-weight=\"bold\">",
		MARGIN);
	put_xml(out, buf_string(&heading));
	if (svg->graph->lost) {
		buf_puts(out, "<tspan id=\"lost\" dx=\"16\" font-size=\"13\" fill=\"#c0282d\"> (");
		graph_put_loss(out, svg->graph);
		buf_puts(out, ")</tspan>");
	}
	buf_printf(out, "</text>\n<text x=\"%d\" y=\"51\">", MARGIN);
	put_summary(svg);
	buf_puts(out, "</text>\n");
	put_legend(svg);
	buf_printf(out, "<svg id=\"boxes\" x=\"1%%\" y=\"%d\" width=\"98%%\">\n", HEADER_HEIGHT);
	if (tree_total(svg->tree))
		err = put_boxes(svg);
	buf_puts(out, "</svg>\n</g>\n");
	return err;
}

static void put_reference(struct buf *json, struct intern_table *numbered, const void *pointer)
{
	const void *copy = intern_table_add(numbered, &pointer, sizeof(pointer));

	if (copy)
		json_uint(json, NULL, intern_number(copy));
	else
		json->failed = true;
}

static void begin_array_on_new_line(struct buf *json, const char *key)
{
	json_break_line(json);
	json_begin_array(json, key);
}

static void put_nodes(struct svg *svg, struct buf *json)
{
	begin_array_on_new_line(json, "nodes");
	tree_for_each(entry, svg->tree) {
		const struct tree_node *node = entry->node;

		json_uint(json, NULL, entry->depth);
		put_reference(json, &svg->frames, tree_frame(svg->tree, node));
		json_uint(json, NULL, node->self);
		json_uint(json, NULL, node->total - node->line_total);
	}
	json_end_array(json);
}

static void put_other_lines(struct svg *svg, struct buf *json)
{
	tree_line_vec lines = {};

	if (tree_list_other_lines(svg->tree, &lines))
		json->failed = true;
	begin_array_on_new_line(json, "lines");
	vec_for_each(line, &lines) {
		json_uint(json, NULL, line->position);
		put_reference(json, &svg->frames, line->frame);
		json_uint(json, NULL, line->weight);
	}
	json_end_array(json);
	vec_fini(&lines);
}

static void put_call_counts(struct svg *svg, struct buf *json)
{
	begin_array_on_new_line(json, "calls");
	vec_for_each(entry, &svg->tree->sorted)
		json_uint(json, NULL, ((const struct tree_node *)entry->node)->calls);
	json_end_array(json);
}

static void put_changes(struct svg *svg, struct buf *json)
{
	json_boolean(json, "estimated", svg->graph->is_estimated);
	begin_array_on_new_line(json, "changes");
	vec_for_each(entry, &svg->tree->sorted) {
		struct flame_change change = tree_change(svg->tree, entry->node)->total;

		json_uint(json, NULL, change.old);
		json_uint(json, NULL, change.new);
		json_uint(json, NULL, color_of_change(change));
	}
	json_end_array(json);
}

static void put_frames(struct svg *svg, struct buf *json)
{
	begin_array_on_new_line(json, "frames");
	vec_for_each(copy, &svg->frames.copies) {
		const struct tree_frame *frame = *(const struct tree_frame *const *)*copy;

		json_begin_array(json, NULL);
		put_reference(json, &svg->strings, frame->name);
		put_reference(json, &svg->strings, frame->module);
		put_reference(json, &svg->strings, frame->file);
		json_uint(json, NULL, frame->line);
		put_reference(json, &svg->strings, frame_kind_name(frame->kind));
		json_uint(json, NULL, palette_color(&svg->palette, frame));
		json_end_array(json);
	}
	json_end_array(json);
}

/* The Data type of viewer/main.js describes this JSON. */
static void put_data(struct svg *svg)
{
	struct buf *json = &svg->text;

	json->size = 0;
	json_begin(json);
	json_string(json, "quantity", svg->graph->options.quantity);
	json_string(json, "unit", svg->graph->options.unit);
	put_nodes(svg, json);
	put_other_lines(svg, json);
	if (svg->tree->has_calls)
		put_call_counts(svg, json);
	if (is_differential(svg))
		put_changes(svg, json);
	put_frames(svg, json);
	begin_array_on_new_line(json, "strings");
	vec_for_each(copy, &svg->strings.copies)
		json_string(json, NULL, *(const char *const *)*copy);
	json_end_array(json);
	json_end(json);
	put_xml(svg->out, buf_string(json));
}

int svg_write(const struct graph *graph, struct sink *sink)
{
	guarded(svg_fini) struct svg svg = { graph, &graph->tree, sink, &sink->buf };
	int err = put_picture(&svg);

	if (!err && tree_total(svg.tree)) {
		buf_puts(svg.out, "<metadata id=\"data\">");
		put_data(&svg);
		buf_puts(svg.out, "</metadata>\n<script>");
		put_xml(svg.out, script);
		buf_puts(svg.out, "</script>\n");
	}
	buf_puts(svg.out, "</svg>\n");
	return svg.text.failed ? -ENOMEM : err;
}
