// SPDX-License-Identifier: GPL-2.0-only
#include <ctype.h>
#include <sys/stat.h>

#include <memprof/error.h>

#include "core/lib/base/escape.h"
#include "core/lib/base/format.h"
#include "core/lib/base/words.h"
#include "core/lib/flame/formats.h"
#include "core/lib/output/draft.h"

enum slicing {
	SLICES_APPENDED,
	SLICES_SIDE_BY_SIDE,
	SLICES_IN_FILES,
};

static const struct format {
	const char *ending;
	enum tree_detail detail;
	enum slicing slicing;
	const char *slice_name; /* for printf(), with the milliseconds, and then for strftime() */
	int (*write)(const struct graph *graph, struct sink *sink);
} formats[] = {
	{ ".folded", TREE_BY_NAME, SLICES_APPENDED, "%%FT%%T.%03u", folded_write },
	{ ".svg", TREE_BY_FUNCTION, SLICES_SIDE_BY_SIDE, "%%T.%03u on %%F", svg_write },
	{ ".pb.gz", TREE_BY_LINE, SLICES_IN_FILES, "%%Y%%m%%dT%%H%%M%%S.%03uZ", pprof_write },
};

struct flame {
	struct graph graph;
	const struct format *format;
	struct buf path, title, quantity, unit, host, target;
	struct buf sample_type, period_type, period_unit;
	struct draft draft;
	u64 last_file_ms;
	bool has_stacks, has_failed;
};

static const struct format *format_by_ending(const char *path)
{
	size_t size = strlen(path);

	array_for_each(format, formats) {
		size_t ending = strlen(format->ending);

		if (size >= ending && strcasecmp(path + size - ending, format->ending) == 0)
			return format;
	}
	return NULL;
}

static bool is_stream(const char *path)
{
	struct stat status;

	return starts_with(path, "/dev/fd/") || strcmp(path, "/dev/stderr") == 0 ||
	       (stat(path, &status) == 0 && !S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode));
}

bool flame_is_stdout(const char *path)
{
	return !*path || has_word("- /dev/stdout /dev/fd/1", path);
}

/* As in perf-prof, no name is standard output, and a name with no ending gets ".folded". */
static int choose_format(struct flame *flame, const char *path)
{
	const struct format *format = format_by_ending(path);

	if (flame_is_stdout(path))
		path = "-";
	flame->format = format ?: formats;
	buf_puts(&flame->path, path);
	if (format || strcmp(path, "-") == 0 || is_stream(path))
		return 0;
	if (strchr(basename(path), '.') || !*basename(path))
		return mp_usage_error("--flame-graph: '%s' does not say which format to write; "
				      "end the name with .folded, .svg or .pb.gz",
				      path);
	buf_puts(&flame->path, flame->format->ending);
	return 0;
}

static const char *keep_text(struct buf *copy, const char *text)
{
	escape_text(copy, text, strlen(text));
	return buf_string(copy);
}

/* Pyroscope makes a metric's name of a type, and both it and Parca join types with colons. */
static const char *keep_type(struct buf *copy, const char *text)
{
	if (isdigit((u8)*text))
		buf_putc(copy, '_');
	for (; *text; text++)
		buf_putc(copy, isascii(*text) && isalnum(*text) ? *text : '_');
	return buf_string(copy);
}

static int flame_init(struct flame *flame, const struct flame_options *options)
{
	const char *sample_type = options->sample_type ?: options->quantity;
	int err = choose_format(flame, options->path);

	flame->graph.options = (struct flame_options){
		.path = buf_string(&flame->path),
		.title = keep_text(&flame->title, options->title ?: "Flame graph"),
		.quantity = keep_text(&flame->quantity, options->quantity),
		.unit = keep_text(&flame->unit, options->unit),
		.sliced = options->sliced,
		.is_differential = options->is_differential,
		.host = keep_text(&flame->host, options->host ?: ""),
		.target = keep_text(&flame->target, options->target ?: ""),
		.sample_type = keep_type(&flame->sample_type, sample_type),
		.period_type = keep_type(&flame->period_type, options->period_type ?: sample_type),
		.period = options->period,
		.period_unit = keep_text(&flame->period_unit,
					 options->period ? options->period_unit : options->unit),
	};
	if (flame->path.failed || flame->title.failed || flame->quantity.failed ||
	    flame->unit.failed || flame->host.failed || flame->target.failed ||
	    flame->sample_type.failed || flame->period_type.failed || flame->period_unit.failed)
		return -ENOMEM;
	if (!err && options->is_differential && flame->format->write == pprof_write)
		return mp_usage_error(
			"--flame-graph: a comparison is written as .svg or .folded; for pprof, write a .pb.gz of each side, and give the old file to 'pprof -diff_base'");
	return err ?: tree_init(&flame->graph.tree, flame->format->detail);
}

const char *flame_path(const struct flame *flame)
{
	return flame->graph.options.path;
}

int flame_new(const struct flame_options *options, struct flame **out)
{
	struct flame *flame = calloc(1, sizeof(*flame));
	int err;

	if (!flame)
		return -ENOMEM;
	draft_init(&flame->draft);
	err = flame_init(flame, options);
	if (err)
		flame_free(flame);
	else
		*out = flame;
	return err;
}

void flame_free(struct flame *flame)
{
	if (!flame)
		return;
	draft_fini(&flame->draft);
	tree_fini(&flame->graph.tree);
	buf_fini(&flame->path);
	buf_fini(&flame->title);
	buf_fini(&flame->quantity);
	buf_fini(&flame->unit);
	buf_fini(&flame->host);
	buf_fini(&flame->target);
	buf_fini(&flame->sample_type);
	buf_fini(&flame->period_type);
	buf_fini(&flame->period_unit);
	free(flame);
}

static bool is_sliced(const struct flame *flame, enum slicing slicing)
{
	return flame->graph.options.sliced && flame->format->slicing == slicing;
}

int flame_open(struct flame *flame)
{
	int err = draft_check(&flame->draft, flame->graph.options.path);

	if (is_sliced(flame, SLICES_IN_FILES))
		draft_fini(&flame->draft);
	return err;
}

int flame_add(struct flame *flame, const char *root, const struct mp_frames *frames, u64 weight)
{
	bool in_slice = flame->graph.options.sliced && !is_sliced(flame, SLICES_IN_FILES);

	flame->has_stacks |= weight > 0;
	return tree_add(&flame->graph.tree, in_slice, root, frames, weight);
}

int flame_add_change(struct flame *flame, const char *root, const struct mp_frames *frames,
		     struct flame_change change)
{
	flame->has_stacks |= change.old || change.new;
	return tree_add_change(&flame->graph.tree, root, frames, change);
}

void flame_mark_estimated(struct flame *flame)
{
	flame->graph.is_estimated = true;
}

int flame_add_lost(struct flame *flame, u64 count, bool are_counted)
{
	const char *name = TEXTF(LOST_FRAME, count, plural(count));

	flame->graph.lost += count;
	flame->graph.has_lost_frame = are_counted;
	return are_counted ? flame_add(flame, name, &(struct mp_frames){}, count) : 0;
}

int flame_add_call(struct flame *flame, u32 *at, const struct flame_call *call)
{
	flame->has_stacks |= call->total > 0;
	return tree_add_call(&flame->graph.tree, at, call);
}

/* Writes the tree, and begins a new one. */
static int write_graph(struct flame *flame, const char *path)
{
	struct graph *graph = &flame->graph;
	int err;

	/* The failure has been reported, and the file keeps the slices that were whole. */
	if (flame->has_failed)
		return 0;
	err = tree_sort(&graph->tree);
	err = err ?: draft_begin(&flame->draft, path);
	err = err ?: flame->format->write(graph, &flame->draft.sink);
	err = err ?: draft_commit(&flame->draft);
	flame->has_failed = err;
	if (err)
		draft_fini(&flame->draft);
	graph->lost = 0;
	tree_fini(&graph->tree);
	return tree_init(&graph->tree, flame->format->detail) ?: err;
}

static void put_slice_name(struct buf *out, const struct format *format, u64 start_ms)
{
	time_t seconds = start_ms / 1000;
	char pattern[32], text[64];
	struct tm parts = {};

	/* Local time repeats an hour each autumn, and files would be overwritten. */
	(format->slicing == SLICES_IN_FILES ? gmtime_r : localtime_r)(&seconds, &parts);
	snprintf(pattern, sizeof(pattern), format->slice_name, (unsigned int)(start_ms % 1000));
	buf_put(out, text, strftime(text, sizeof(text), pattern, &parts));
}

static int write_slice_file(struct flame *flame)
{
	size_t stem = flame->path.size - strlen(flame->format->ending);
	auto_buf struct buf path = {};
	int err;

	flame->last_file_ms = MAX(flame->graph.start_ns / NS_PER_MS, flame->last_file_ms + 1);
	buf_printf(&path, "%.*s.", (int)stem, flame->path.data);
	put_slice_name(&path, flame->format, flame->last_file_ms);
	buf_puts(&path, flame->path.data + stem);
	err = path.failed ? -ENOMEM : write_graph(flame, buf_string(&path));
	return err ?: draft_close(&flame->draft);
}

int flame_end_slice(struct flame *flame, u64 start_ns, u64 end_ns)
{
	struct graph *graph = &flame->graph;
	auto_buf struct buf name = {};
	int err;

	if (!graph->end_ns || is_sliced(flame, SLICES_IN_FILES))
		graph->start_ns = start_ns;
	graph->end_ns = MAX(end_ns, graph->start_ns);
	if (!graph->options.sliced || !tree_total(&graph->tree))
		return 0;
	if (is_sliced(flame, SLICES_IN_FILES))
		return write_slice_file(flame);
	put_slice_name(&name, flame->format, start_ns / NS_PER_MS);
	err = tree_end_slice(&graph->tree, buf_string(&name));
	if (!err && is_sliced(flame, SLICES_APPENDED))
		err = write_graph(flame, graph->options.path);
	return err;
}

int flame_close(struct flame *flame)
{
	const char *path = flame->graph.options.path;
	int err;

	if (is_sliced(flame, SLICES_IN_FILES)) {
		if (!flame->has_stacks)
			mp_note("no stacks were collected, so no slice of '%s' was written", path);
		return 0;
	}
	err = write_graph(flame, path);
	err = err ?: draft_close(&flame->draft);
	if (!err && !flame->has_stacks)
		mp_note("no stacks were collected, so the flame graph '%s' is empty", path);
	return err;
}
