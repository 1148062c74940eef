// SPDX-License-Identifier: GPL-2.0-only
#include "core/command/help.h"
#include "core/command/options.h"
#include "core/command/registry.h"
#include "core/command/settings.h"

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

void help_put_profiler(struct buf *out, const struct mp_profiler *profiler)
{
	buf_printf(out, "Usage: memprof %s %s\n\n%s.\n", profiler->name,
		   profiler->usage ?: "[options] [-- PROGRAM ARGS]", profiler->summary);
	if (profiler->help)
		buf_printf(out, "\n%s", profiler->help);
	if (profiler->options) {
		buf_puts(out, "\nOptions:\n");
		options_put_help(out, profiler->options);
	}
	if (!(profiler->flags & MP_STANDALONE)) {
		buf_puts(out, "\nCommon options (with no target, all processes are measured):\n");
		options_put_help(out, settings_options);
	}
	if (!profiler->emits)
		return;
	buf_puts(out, "\nFields:\n");
	for (size_t i = 0; i < profiler->emits->nr_fields; i++) {
		const struct mp_field *field = &profiler->emits->fields[i];

		buf_printf(out, "  %-29s %s\n", field->name, field->help ?: "");
	}
}
