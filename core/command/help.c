// SPDX-License-Identifier: GPL-2.0-only
#include "core/command/help.h"
#include "core/command/registry.h"
#include "core/command/settings.h"

enum {
	HELP_COLUMN = 32,
	HELP_WIDTH = 100
};

void help_put_overview(struct buf *out)
{
	const struct mp_profiler *profiler = NULL;

	buf_puts(out, "memprof shows what a process does to memory.\n\n"
		      "Usage: memprof COMMAND [options] [-- PROGRAM ARGS]\n\n"
		      "Commands:\n");
	while ((profiler = registry_next(profiler)))
		buf_printf(out, "  %-14s%s\n", profiler->name, profiler->summary);
	buf_puts(out, "\n'memprof COMMAND --help' gives a command's options and examples.\n"
		      "'--plugin FILE.so' adds a command.\n");
}

/* The second column of the line that began at @start. */
static void put_description(struct buf *out, size_t start, const char *text)
{
	if (out->size - start >= HELP_COLUMN) {
		buf_putc(out, '\n');
		start = out->size;
	}
	buf_pad(out, start, -HELP_COLUMN);
	while (strlen(text) > HELP_WIDTH - HELP_COLUMN) {
		const char *space = memrchr(text, ' ', HELP_WIDTH - HELP_COLUMN + 1);

		if (!space)
			break;
		buf_printf(out, "%.*s\n%*s", (int)(space - text), text, HELP_COLUMN, "");
		text = space + 1;
	}
	buf_printf(out, "%s\n", text);
}

static void put_entry(struct buf *out, const char *name, const char *text)
{
	size_t start = out->size;

	buf_printf(out, "  %s", name);
	put_description(out, start, text ?: "");
}

static void put_options(struct buf *out, const char *heading, const struct offer *offer,
			const struct mp_option *table)
{
	if (offer_seek(offer, table))
		buf_printf(out, "\n%s:\n", heading);
	offer_for_each(option, offer, table) {
		auto_buf struct buf help = {};
		size_t start = out->size;

		if (option->letter)
			buf_printf(out, "  -%c, --%s", option->letter, option->name);
		else
			buf_printf(out, "      --%s", option->name);
		if (option->argument)
			buf_printf(out, option->type == MP_OPTION_OPTIONAL ? "[=%s]" : " %s",
				   option->argument);
		buf_puts(&help, option->help ?: "");
		if (option->alias)
			buf_printf(&help, " (also --%s)", option->alias);
		put_description(out, start, buf_string(&help));
	}
}

static void put_introduction(struct buf *out, const struct offer *offer)
{
	const struct mp_profiler *profiler = offer->profiler;

	if (offer->verb) {
		buf_printf(out, "Usage: memprof %s %s %s\n\n%s%s\n", profiler->name,
			   offer->verb->name, offer_usage(offer), offer->verb->summary,
			   summary_ending(offer->verb->summary));
		if (profiler->help)
			buf_printf(out, "'memprof %s --help' tells what its verbs share.\n",
				   profiler->name);
		return;
	}
	buf_printf(out, "Usage: memprof %s %s\n\n%s%s\n", profiler->name, offer_usage(offer),
		   profiler->summary, summary_ending(profiler->summary));
	if (profiler->verbs)
		buf_printf(out, "\nVerbs ('memprof %s VERB --help' gives one's options):\n",
			   profiler->name);
	verbs_for_each(verb, profiler)
		put_entry(out, verb->name, verb->summary);
	if (profiler->help)
		buf_printf(out, "\n%s", profiler->help);
}

void help_put_command(struct buf *out, const struct offer *offer)
{
	const struct mp_event *emits = offer->profiler->emits;

	put_introduction(out, offer);
	put_options(out, "Options", offer, offer->profiler->options);
	put_options(out, "Common options (with no target, all processes are measured)", offer,
		    settings_options);
	if (emits)
		buf_puts(out, "\nFields:\n");
	for (size_t i = 0; emits && i < emits->nr_fields; i++)
		put_entry(out, emits->fields[i].name, emits->fields[i].help);
}
