// SPDX-License-Identifier: GPL-2.0-only
/* view: one HTML file, with the inputs attached. The page does the parsing. */
#include <fts.h>
#include <limits.h>
#include <sys/stat.h>

#include <memprof/profiler.h>

#include "core/lib/base/error.h"
#include "core/lib/base/recording_kind.h"
#include "core/lib/heap_file/heap_file.h"
#include "core/lib/output/page_name.h"
#include "core/lib/output/sink.h"
#include "core/lib/windows/runs.h"
#include "profilers/tools/view/attachment.h"
#include "profilers/tools/view/heap_summary.h"
#include "profilers/tools/view/log_filter.h"
#include "profilers/tools/view/report.h"

#define CHUNK_SIZE (1 << 20)
/* The page skips lines longer than 1 MiB. A far longer line shows that the file is not a log. */
#define MAX_LINE_MIB 64
#define MAX_UNPACKED_GIB 8

static const unsigned char empty_page[] = {
#include "profilers/tools/view/page.inc"
};

struct view {
	const char *output;
	bool shows_arguments;
	struct buf page;
	size_t nr_attached;
};

static void close_gzip(gzFile *file)
{
	if (*file)
		gzclose(*file);
}

static bool is_mem_window_file(const char *name)
{
	return starts_with(name, RUN_WINDOWS_FILE) || starts_with(name, RUN_METADATA_FILE);
}

/* The page has the same rule for a folder that is dropped on it. */
static bool is_wanted_in_folder(const char *name)
{
	return is_mem_window_file(name) || ends_with(name, ".log") || ends_with(name, ".log.gz") ||
	       (starts_with(name, "oom-") &&
		(ends_with(name, ".jsonl") || ends_with(name, ".txt")));
}

static bool has_mark(const char *text, size_t size)
{
	static const char *const marks[] = { "[KernelTrace]", "[MEM]", "\"run_id\"" };

	array_for_each(mark, marks) {
		if (memmem(text, size, *mark, strlen(*mark)))
			return true;
	}
	return false;
}

/* @nr_unended counts the bytes since the last end of a line. */
static int check_size(gzFile file, const char *chunk, size_t size, size_t *nr_unended)
{
	*nr_unended =
		memchr(chunk, '\n', size) || memchr(chunk, '\r', size) ? 0 : *nr_unended + size;
	if (*nr_unended >> 20 >= MAX_LINE_MIB)
		return mp_error(
			EFBIG,
			"the file has a line longer than %d MiB, so it is not a log; check that this is the right file",
			MAX_LINE_MIB);
	if (gztell(file) >> 30 >= MAX_UNPACKED_GIB)
		return mp_error(
			EFBIG,
			"the file is larger than %d GiB, which is too large for a page; split the file",
			MAX_UNPACKED_GIB);
	return 0;
}

/* With no @filter, all of the text goes in. */
static int attach_text(struct attachment *attachment, struct log_filter *filter, const char *text,
		       size_t size)
{
	if (!filter)
		return attachment_write(attachment, text, size);
	return log_filter_put(filter, text, size) ?:
		       attachment_write(attachment, filter->kept.data, filter->kept.size);
}

/* Returns 1 if the page can read the file, 0 if it cannot, or an error. */
static int copy_file(const struct view *view, struct attachment *attachment, const char *path)
{
	guarded(close_gzip) gzFile file = gzopen(path, "rbe");
	auto_free char *chunk = NULL;
	guarded(log_filter_fini) struct log_filter log = {};
	struct log_filter *filter = is_mem_window_file(basename(path)) ? NULL : &log;
	size_t nr_unended = 0;
	bool is_marked = false;
	int size, status;

	if (!file)
		return mp_error(errno, "%m");
	chunk = malloc(CHUNK_SIZE);
	if (!chunk)
		return -ENOMEM;
	while ((size = gzread(file, chunk, CHUNK_SIZE)) > 0) {
		int err;

		if (gztell(file) == size && heap_file_matches(chunk, size))
			return heap_summarize(path, view->shows_arguments, attachment) ?: 1;
		if (gztell(file) == size && memmem(chunk, MIN(size, 8), SNAPSHOT_MAGIC, 8))
			return report_attach_snapshot(path, attachment) ?: 1;
		if (gztell(file) == size && report_matches(chunk, size))
			return report_attach(file, chunk, size, view->shows_arguments, attachment) ?:
				       1;
		is_marked = is_marked || has_mark(chunk, size);
		/* The file is not text. A log has NULs only where a crash has left a hole. */
		if (!is_marked && gztell(file) == size && memchr(chunk, '\0', MIN(size, 4096)))
			return 0;
		err = check_size(file, chunk, size, &nr_unended) ?:
			      attach_text(attachment, filter, chunk, size);
		if (err)
			return err;
	}
	gzerror(file, &status);
	if (status == Z_ERRNO)
		return mp_error(errno, "%m");
	if (status) {
		mp_note("%s: the gzip data is truncated or damaged, so the rest of the file is missing from the page",
			path);
		attachment->is_cut = true;
		return 1;
	}
	return attach_text(attachment, filter, "", 0) ?: is_marked;
}

static int attach_file(struct view *view, const char *path)
{
	guarded(attachment_fini) struct attachment attachment = {};
	int result = recording_refuse_other_kinds(path, RECORDING_HEAP | RECORDING_SNAPSHOT);

	if (result)
		return result;
	result = copy_file(view, &attachment, path);
	if (result < 0)
		return error_context(result, path);
	if (!result) {
		mp_note("%s was skipped: it is not a heap recording or a snapshot, and has no GE trace lines and no records of mem-window, why or oom; why and oom must be run with --format json",
			path);
		return 0;
	}
	view->nr_attached += !attachment.is_cut || attachment.deflater.total_in;
	return attachment_put(&attachment, basename(path), &view->page);
}

static int compare_names(const FTSENT **a, const FTSENT **b)
{
	return strcmp((*a)->fts_name, (*b)->fts_name);
}

static int attach_tree(struct view *view, const char *path)
{
	char *const roots[] = { (char *)path, NULL };
	FTS *tree = fts_open(roots, FTS_LOGICAL | FTS_NOCHDIR, compare_names);
	const FTSENT *entry;
	int err = 0;

	if (!tree)
		return mp_error(errno, "cannot read '%s': %m", path);
	while (!err && (entry = fts_read(tree))) {
		if (entry->fts_errno)
			err = mp_error(entry->fts_errno, "cannot read '%s': %m", entry->fts_path);
		else if (!S_ISDIR(entry->fts_statp->st_mode) &&
			 (!entry->fts_level || is_wanted_in_folder(entry->fts_name)))
			err = attach_file(view, entry->fts_path);
	}
	fts_close(tree);
	return err;
}

static int check_output(const char *path)
{
	struct stat status;

	if (!path && isatty(STDOUT_FILENO))
		return mp_usage_error("name the page to write, as in '-o viewer.html'");
	/* "-o plog-*.log" must not destroy the first of the logs. */
	if (path && !is_page_name(path) && !stat(path, &status) && S_ISREG(status.st_mode) &&
	    status.st_size)
		return mp_usage_error(
			"'%s' exists and would be overwritten; give -o a name that ends in .html",
			path);
	return 0;
}

static int view_main(const struct mp_command *command)
{
	const struct mp_strings *inputs = &command->operands;
	struct view *view = command->state;
	int err = check_output(view->output);

	buf_put(&view->page, empty_page, sizeof(empty_page));
	for (size_t i = 0; !err && i < inputs->nr; i++)
		err = attach_tree(view, inputs->items[i]);
	if (!err && inputs->nr && !view->nr_attached)
		err = mp_error(
			ENODATA,
			"there is nothing to show; give a heap recording, a saved snapshot, the JSON Lines of why or oom, a folder that mem-window wrote, "
			"or GE logs in UTF-8, written with ASCEND_GLOBAL_LOG_LEVEL=1");
	err = err ?: sink_save_as(&view->page, view->output ?: "-", SINK_PAGE);
	buf_fini(&view->page);
	return err;
}

static const struct mp_option view_options[] = {
	{ "output", 'o', MP_OPTION_STRING, offsetof(struct view, output), "FILE",
	  "Write the HTML page to FILE instead of standard output",
	  .completion = MP_COMPLETE_FILE },
	{ "show-arguments", 0, MP_OPTION_FLAG, offsetof(struct view, shows_arguments), NULL,
	  "Include each program's arguments in the page; they may contain passwords" },
	{}
};

static const struct mp_help view_help = {
	.topic = MP_TOPIC_RESULTS,
	.operands = MP_COMPLETE_FILE,
	.examples =
		"  memprof heap --save run.heap -- PROGRAM && memprof view run.heap -o run.html\n"
		"  memprof snapshot -p PID --save db.snapshot && memprof view db.snapshot -o db.html\n"
		"  memprof view /var/log/oom -o kills.html\n"
		"  memprof view plog-*.log -o pools.html\n"
		"  memprof mem-window -o run -- PROGRAM && memprof view run -o run.html\n"
		"  memprof view -o viewer.html\n",
	.replaces = "heaptrack_gui",
};

static const struct mp_profiler view_profiler = {
	.version = MP_INTERFACE_VERSION,
	.name = "view",
	.summary = "Make an HTML page from recordings, snapshots, reports or GE logs",
	.usage = "[FILE|DIR]... -o PAGE.html",
	.help = "The page is a single HTML file, which needs no server and makes no network requests.\n"
		"GE logs are the logs of Ascend's Graph Engine. With no input, view writes an empty\n"
		"viewer: open it in a browser, and drop GE logs or mem-window folders on it.\n",
	.options = view_options,
	.max_operands = UINT_MAX,
	.state_size = sizeof(struct view),
	.main = view_main,
	.more_help = &view_help,
};
MP_REGISTER(view_profiler);
