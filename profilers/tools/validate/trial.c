// SPDX-License-Identifier: GPL-2.0-only
#include <fcntl.h>
#include <math.h>

#include "core/lib/base/destination.h"
#include "core/lib/base/error.h"
#include "core/lib/base/escape.h"
#include "core/lib/base/file.h"
#include "core/lib/base/format.h"
#include "core/lib/windows/runs.h"
#include "profilers/tools/validate/trial.h"

static void remove_files(const char *folder, const char *const *names)
{
	auto_close int fd = open(folder, O_PATH | O_CLOEXEC);

	for (; fd >= 0 && *names; names++)
		unlinkat(fd, *names, 0);
}

void trial_drop_events(const char *folder)
{
	remove_files(folder, WORDS(RUN_EVENTS_FILE, RUN_MAPPINGS_FILE));
}

void trial_remove_later(const char *group, size_t last)
{
	for (;;) {
		const char *folder = TEXTF("%s/run_%03zu", group, ++last);

		if (access(folder, F_OK) || destination_make_folder(folder))
			break;
		remove_files(folder, WORDS(RUN_METADATA_FILE, RUN_WINDOWS_FILE, "log"));
		if (rmdir(folder))
			break;
	}
	error_clear();
}

static int run_failure(int status, const char *log)
{
	auto_buf struct buf text = {};
	auto_buf struct buf quote = {};
	const char *line;

	if (!file_read(&text, "%s", log) && text.size) {
		text.size -= text.data[text.size - 1] == '\n';
		line = memrchr(text.data, '\n', text.size);
		line = line ? line + 1 : text.data;
		buf_puts(&quote, "  ");
		escape_text(&quote, line, MIN((size_t)(text.data + text.size - line), 500));
		buf_putc(&quote, '\n');
	}
	mp_error(ECHILD, "a run ended with status %d, but every run must succeed; see '%s'", status,
		 log);
	error_illustrate(buf_string(&quote));
	return -ECHILD;
}

int trial_run_memprof(const char *const *argv, const char *folder)
{
	const char *log = TEXTF("%s/log", folder);
	const struct child_plan plan = { argv, .is_memprof = true, .errors = log };
	struct child child = {};
	int err = destination_make_folder(folder);
	auto_close int fd = -1;

	if (err)
		return err;
	fd = destination_create(log, O_WRONLY | O_CREAT | O_TRUNC, 0666);
	if (fd < 0)
		return fd;
	err = child_run(&child, &plan, 0);
	return err || !child.status ? err : run_failure(child.status, log);
}

static int read_totals(struct trial *trial, const char *folder)
{
	auto_run_list struct run_list list = {};
	const struct recorded_run *run;
	int err = run_list_add_folder(&list, folder, "");

	if (err)
		return err;
	run = list.runs.items;
	if (!list.runs.nr || !run->windows.nr)
		return mp_error(
			ESRCH,
			"the run in '%s' found no process to measure; check that the target process is running",
			folder);
	for (enum metric metric = 0; metric < NR_METRICS; metric++) {
		u64 total = run_total(run, metric);

		trial->totals[metric] = total == MP_MISSING ? NAN : (double)total;
	}
	trial->seconds = (double)(run->windows.items[run->windows.nr - 1].end_ns -
				  run->windows.items[0].start_ns) /
			 NS_PER_SEC;
	trial->lost = run->lost == MP_MISSING ? 0 : run->lost;
	copy_string(trial->backend, run->backend);
	return 0;
}

void trial_note_loss(const struct trial *trial, const char *folder)
{
	if (trial->lost)
		mp_note("the run in '%s' lost %" PRIu64
			" record%s, so its counts are too low, which may change the verdict",
			folder, trial->lost, plural(trial->lost));
}

int trial_run(struct trial *trial, const struct subject *subject, const char *const *options,
	      const char *folder)
{
	auto_free const char **argv = NULL;
	int err = destination_make_folder(folder);

	if (err)
		return err;

	argv = join_words(WORDS("memprof", "mem-window", "-o", folder), options,
			  subject->duration_ns ?
				  WORDS(SECONDS_OPTION("duration", subject->duration_ns)) :
				  NULL,
			  subject->program ? WORDS("--") : WORDS(subject->option, subject->value),
			  subject->program);
	if (!argv)
		return -ENOMEM;
	remove_files(folder, WORDS(RUN_METADATA_FILE, RUN_WINDOWS_FILE));
	trial_drop_events(folder);
	return trial_run_memprof(argv, folder) ?: read_totals(trial, folder);
}
