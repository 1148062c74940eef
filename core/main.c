// SPDX-License-Identifier: GPL-2.0-only
/* Picks the command, runs it, and turns the outcome into an exit status. */
#include <bpf/libbpf.h>
#include <fcntl.h>

#include "core/command/command.h"
#include "core/command/help.h"
#include "core/command/registry.h"
#include "core/lib/base/error.h"
#include "core/lib/base/suggest.h"
#include "core/lib/base/words.h"
#include "core/lib/output/sink.h"
#include "core/run/run.h"
#include "core/target/signals.h"

static int unknown_command(const char *name)
{
	struct suggestion suggestion = { .typed = name };
	const struct mp_profiler *profiler = NULL;

	while ((profiler = registry_next(profiler))) {
		if (has_word(offer_help(profiler)->replaces, name))
			return mp_usage_error(
				"there is no command '%s'; 'memprof %s' does that job, and 'memprof %s --help' shows how",
				name, profiler->name, profiler->name);
		suggest_offer(&suggestion, profiler->name);
	}
	return mp_usage_error("there is no command '%s'; %s", name,
			      suggest_phrase(&suggestion, "", "'memprof --help' lists them"));
}

/* Returns the exit status or an error, as do the next two. */
static int run_command(struct buf *text, const char *name, char **argv)
{
	const struct mp_profiler *profiler = registry_find(name);
	struct run run;
	int result;

	if (!profiler)
		return unknown_command(name);
	if (profiler->main)
		return command_run_tool(profiler, argv, text);
	result = run_init(&run, profiler, argv);
	if (!result && run.root->line.wants_help)
		help_put_command(text, profiler, &run.root->line.operands);
	else if (!result)
		result = run_execute(&run);
	run_fini(&run);
	return result;
}

static int dispatch(struct buf *text, char **argv)
{
	const char *word = argv[0] ?: "--help";

	if (strcmp(word, "help") == 0 && argv[1])
		return run_command(text, argv[1], (char *[]){ "--help", argv[2], NULL });
	if (strcmp(word, "--man") == 0)
		return argv[1] && *argv[1] != '-' && !argv[2] ?
			       man_save_pages(argv[1]) :
			       mp_usage_error(
				       "--man takes the folder to write the pages in: --man FOLDER");
	if (strcmp(word, "help") == 0 || strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0)
		help_put_overview(text);
	else if (strcmp(word, "--version") == 0)
		buf_puts(text, "memprof " MEMPROF_VERSION "\n");
	else
		return run_command(text, word, argv + 1);
	return argv[0] ? 0 : 2;
}

static int obey(struct buf *text, const char *name, char **argv)
{
	/* When memprof is called as pt_flame, it runs only that command. */
	bool is_command = strcmp(name, "pt_flame") == 0;
	int err;

	if (argv[0] && strcmp(argv[0], "--complete") == 0) {
		complete_put_answer(text, is_command ? registry_find(name) : NULL, argv + 1);
		return 0;
	}
	err = plugins_load_named(argv);
	if (err)
		return err;
	plugins_load_installed();
	return is_command ? run_command(text, name, argv) : dispatch(text, argv);
}

static int run_main(const char *name, char **argv)
{
	struct sink out;
	int result, err;

	/* With a standard stream closed, the first ring or file would take its place. */
	for (int fd = 0; fd <= STDERR_FILENO; fd++) {
		if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) < 0)
			return -errno;
	}
	sink_init(&out);
	result = obey(&out.buf, name, argv);
	err = sink_close(&out);
	return err ?: result;
}

int main(int argc, char **argv)
{
	int result;

	/* What needs BPF says itself that it did not load, or goes another way. */
	if (!getenv("MEMPROF_DEBUG_BPF"))
		libbpf_set_print(NULL);
	result = run_main(argc > 0 ? basename(argv[0]) : "", argv + (argc > 0));
	signals_pass_on_interrupt();
	return result < 0 ? error_report(result) : result;
}
