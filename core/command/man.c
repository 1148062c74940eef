// SPDX-License-Identifier: GPL-2.0-only
/* Man pages, made from the descriptors. */
#include "core/command/help.h"
#include "core/command/registry.h"
#include "core/command/settings.h"
#include "core/lib/base/destination.h"
#include "core/lib/output/sink.h"

/* Left alone, roff would act on these, or print look-alikes that a shell does not take. */
static void put_escaped(struct buf *out, const char *text, size_t size)
{
	static const char special[] = "\\-'`^~\"";
	static const char *const names[] = { "\\e",   "\\-",   "\\(aq", "\\(ga",
					     "\\(ha", "\\(ti", "\\(dq" };

	for (size_t i = 0; i < size; i++) {
		const char *found = strchr(special, text[i]);

		if (text[i] == '.' && (!i || text[i - 1] == '\n'))
			buf_puts(out, "\\&");
		if (found)
			buf_puts(out, names[found - special]);
		else
			buf_putc(out, text[i]);
	}
}

/* Appends @roff, in which each % stands for one more argument: a plain text, or NULL for none. */
static void put(struct buf *out, const char *roff, ...)
{
	va_list args;

	va_start(args, roff);
	for (; *roff; roff++) {
		const char *text = *roff == '%' ? va_arg(args, const char *) : NULL;

		if (text)
			put_escaped(out, text, strlen(text));
		else if (*roff != '%')
			buf_putc(out, *roff);
	}
	va_end(args);
}

/* Lines are neither justified nor hyphenated, which would break up the names of options. */
static void put_title(struct buf *out, const char *command, const char *summary)
{
	const char *dash = command ? "-" : NULL;

	put(out, ".TH \"memprof%%\" 1 \"\" \"memprof " MEMPROF_VERSION "\" \"memprof manual\"\n",
	    dash, command);
	put(out, ".ds AD l\n.nr HY 0\n.ad l\n.nh\n.SH NAME\nmemprof%% \\- %\n", dash, command,
	    summary);
}

/* An empty line ends a paragraph, indented lines stay as they are, and the rest is filled. */
static void put_paragraphs(struct buf *out, const char *text)
{
	bool is_verbatim = false, has_text = false, has_ended = false;

	for (size_t size; *text; text += size + !!text[size]) {
		bool is_indented = *text == ' ';

		size = strcspn(text, "\n");
		if (is_verbatim && !is_indented)
			buf_puts(out, ".EE\n");
		if (size && has_text && has_ended)
			buf_puts(out, ".PP\n");
		if (!is_verbatim && is_indented)
			buf_puts(out, ".EX\n");
		is_verbatim = is_indented;
		has_ended = !size;
		has_text |= size > 0;
		put_escaped(out, text, size);
		if (size)
			buf_putc(out, '\n');
	}
	if (is_verbatim)
		buf_puts(out, ".EE\n");
}

static void put_options(struct buf *out, const char *heading, const struct offer *offer,
			const struct mp_option *table)
{
	if (offer_seek(offer, table))
		buf_puts(out, heading);
	offer_for_each(option, offer, table) {
		auto_buf struct buf help = {};

		buf_puts(out, ".TP\n");
		if (option->letter)
			put(out, "\\fB\\-%\\fR, ", (char[]){ option->letter, '\0' });
		put(out, "\\fB\\-\\-%\\fR", option->name);
		if (option->alias)
			put(out, ", \\fB\\-\\-%\\fR", option->alias);
		if (option->argument)
			put(out, option->type == MP_OPTION_OPTIONAL ? "[=\\fI%\\fR]" : " \\fI%\\fR",
			    option->argument);
		offer_put_option_help(&help, option);
		put(out, "\n%\n", buf_string(&help));
	}
}

static void put_verb(struct buf *out, const struct offer *offer)
{
	const char *before = "Options: ";

	put(out, ".TP\n\\fB%\\fR %\n%%\n", offer->verb->name, offer_usage(offer),
	    offer->verb->summary, summary_ending(offer->verb->summary));
	if (!offer->verb->options || !offer_seek(offer, offer->profiler->options))
		return;
	offer_for_each(option, offer, offer->profiler->options) {
		put(out, "%\\fB\\-\\-%\\fR", before, option->name);
		before = ", ";
	}
	buf_puts(out, ".\n");
}

static void put_fields(struct buf *out, const struct mp_profiler *profiler)
{
	const struct mp_event *event;

	if (offer_event(profiler, 0))
		buf_puts(out, ".SH FIELDS\n");
	for (size_t index = 0; (event = offer_event(profiler, index));) {
		auto_buf struct buf names = {};

		index = offer_put_event_names(&names, profiler, index);
		if (names.size)
			put(out, ".SS %\n", buf_string(&names));
		for (size_t i = 0; i < event->nr_fields; i++)
			put(out, ".TP\n\\fB%\\fR\n\\&%\n", event->fields[i].name,
			    event->fields[i].help);
	}
}

static void put_command(struct buf *out, const struct mp_profiler *profiler)
{
	const char *examples = offer_help(profiler)->examples;
	const struct offer offer = { profiler };

	put_title(out, profiler->name, profiler->summary);
	put(out, ".SH SYNOPSIS\n\\fBmemprof %\\fR %\n", profiler->name, offer_usage(&offer));
	put(out, ".SH DESCRIPTION\n%%\n", profiler->summary, summary_ending(profiler->summary));
	if (profiler->help) {
		buf_puts(out, ".PP\n");
		put_paragraphs(out, profiler->help);
	}
	if (profiler->verbs)
		buf_puts(out, ".SH VERBS\n");
	verbs_for_each(verb, profiler)
		put_verb(out, &(struct offer){ profiler, verb });
	put_options(out, ".SH OPTIONS\n", &offer, profiler->options);
	put_options(out,
		    profiler->flags & MP_NEEDS_TARGET ?
			    ".SH COMMON OPTIONS\n" :
			    ".SH COMMON OPTIONS\nWith no target, all processes are measured.\n",
		    &offer, settings_options);
	put_fields(out, profiler);
	if (examples) {
		buf_puts(out, ".SH EXAMPLES\n");
		put_paragraphs(out, examples);
	}
	buf_puts(out, ".SH SEE ALSO\n.BR memprof (1),\nwhich says where the full manual is.\n");
}

static const char overview_start[] =
	".SH SYNOPSIS\n"
	"\\fBmemprof\\fR \\fICOMMAND\\fR [options] [\\fB\\-\\-\\fR \\fIPROGRAM ARGS\\fR]\n"
	".SH DESCRIPTION\n"
	"memprof shows what a process does to memory and which line is to blame: live, cheaply,\n"
	"and also on machines that have no hardware counters.\n"
	"It measures a PROGRAM that it starts, the processes of \\fB\\-p\\fR, or the whole machine.\n"
	".PP\n"
	"Results go to standard output, and notes to standard error.\n"
	"Ctrl\\-C prints the results so far.\n"
	"Some features need root. \\fBmemprof doctor\\fR shows which features you can use, and how to enable the others.\n"
	".SH COMMANDS\n";

static const char overview_end[] =
	".SH OPTIONS\n"
	"Each command's page lists the options of that command. These options work with every command:\n"
	".TP\n\\fB\\-h\\fR, \\fB\\-\\-help\\fR\nList the commands, or a command's options\n"
	".TP\n\\fB\\-\\-plugin\\fR \\fIFILE.so\\fR\nAdd the command that this plugin defines\n"
	".PP\nThese options are given without a command:\n"
	".TP\n\\fB\\-\\-version\\fR\nPrint the version\n"
	".TP\n\\fB\\-\\-man\\fR \\fIFOLDER\\fR\nWrite the man pages of all commands, including the commands of plugins\n"
	".SH EXIT STATUS\n"
	"The status is 2 for a mistake in the command line, and 1 for a failure.\n"
	"Otherwise it is the exit status of PROGRAM, or 0 if there is no PROGRAM.\n"
	".SH FILES\n"
	"These files are beside the program's \\fIbin\\fR folder, as in \\fI/usr\\fR or \\fI/usr/local\\fR.\n"
	".TP\n.I share/doc/memprof/README.md\nThe full manual begins here\n"
	".TP\n.I lib/memprof/plugins/*.so\nPlugins that are always loaded\n"
	".SH SEE ALSO\n"
	".BR perf (1),\n.BR perf_event_open (2)\n";

static void put_overview(struct buf *out)
{
	const struct mp_profiler *profiler = NULL;

	put_title(out, NULL, "Show what a process does to memory");
	buf_puts(out, overview_start);
	while ((profiler = registry_next(profiler)))
		put(out, ".TP\n\\fB%\\fR\n%; see \\fBmemprof\\-%\\fR(1)\n", profiler->name,
		    profiler->summary, profiler->name);
	buf_puts(out, overview_end);
}

int man_save_pages(const char *folder)
{
	const struct mp_profiler *profiler = NULL;
	auto_buf struct buf page = {};
	int err = destination_make_folder(folder);

	if (err)
		return err;
	put_overview(&page);
	err = sink_save(&page, "%s/memprof.1", folder);
	while (!err && (profiler = registry_next(profiler))) {
		put_command(&page, profiler);
		err = sink_save(&page, "%s/memprof-%s.1", folder, profiler->name);
	}
	return err;
}
