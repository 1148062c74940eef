// SPDX-License-Identifier: GPL-2.0-only
/* collect: runs each job under mem-window, and lists the run in its variant's manifest. */
#include <ctype.h>
#include <signal.h>

#include "core/lib/base/escape.h"
#include "core/lib/base/format.h"
#include "core/lib/base/lock.h"
#include "core/lib/output/sink.h"
#include "profilers/tools/dataset/files.h"
#include "profilers/tools/dataset/jobs.h"
#include "profilers/tools/dataset/manifests.h"

#define LOG_FILE "mem-window.log"

struct collection {
	struct dataset *dataset;
	struct jobs jobs;
	struct manifests earlier;
	size_t nr_complete, nr_skipped, nr_outdated, nr_bad;
	bool has_shown_notes;
};

/* A run gets its name only once it has ended, so that a kill leaves none that looks whole. */
struct attempt {
	const struct job *job;
	struct buf scratch, folder;
	struct iterations iterations;
};

static void collection_fini(struct collection *collection)
{
	jobs_fini(&collection->jobs);
	manifests_fini(&collection->earlier);
}

static void remove_scratch(const struct attempt *attempt)
{
	if (attempt->scratch.size)
		destination_remove_folder(attempt->scratch.data);
}

/* Nothing is removed until the path is known to be safe to write to. */
static int make_scratch(const struct dataset *dataset, struct attempt *attempt)
{
	int err;

	buf_printf(&attempt->scratch, "%s/bcc/%s/.unfinished", dataset->input,
		   attempt->job->variant);
	err = destination_make_folder(buf_string(&attempt->scratch));
	if (err) {
		attempt->scratch.size = 0;
		return err;
	}
	remove_scratch(attempt);
	return destination_make_folder(attempt->scratch.data);
}

static void attempt_fini(struct attempt *attempt)
{
	remove_scratch(attempt);
	buf_fini(&attempt->scratch);
	buf_fini(&attempt->folder);
}

static int prepare(const struct dataset *dataset, struct attempt *attempt)
{
	const struct job *job = attempt->job;
	struct child_plan plan = { WORDS("/bin/sh", "-c", job->prepare), .folder = job->folder,
				   .errors = TEXTF("%s/" STDERR_FILE, attempt->scratch.data),
				   .stop_signal = SIGKILL };
	struct child child;
	int err = child_run(&child, &plan, dataset->timeout_ns);

	if (!err && !iterations_end(&attempt->iterations, &child))
		attempt->iterations.completed = 0;
	return err;
}

static int run_mem_window(struct child *child, const struct dataset *dataset,
			  const struct attempt *attempt, const char *log)
{
	auto_buf struct buf script = {};
	auto_free char *folder = realpath(attempt->scratch.data, NULL);
	auto_free const char **argv = NULL;

	/* The shell takes the loop's name, and what it executes gets its own. */
	buf_puts(&script, "printf " LOOP_NAME " >/proc/self/comm; cd ");
	put_shell_word(&script, attempt->job->folder, 0);
	buf_printf(&script, " || exit\n%s", attempt->job->command);
	argv = join_words(
		WORDS("memprof", "mem-window", "-o", folder,
		      SECONDS_OPTION("window", dataset->window_ns)),
		WORDS("--filter", ("comm != \"" LOOP_NAME "\"")),
		dataset->sample_rate ?
			WORDS(TEXTF("--sample-rate=%" PRIu64, dataset->sample_rate)) :
			NULL,
		dataset->emit_events ? WORDS("--emit-events") : NULL,
		dataset->lbr ? WORDS("--lbr") : NULL, dataset->per_tid ? WORDS("--per-tid") : NULL,
		WORDS("--", SELF, "dataset", "repeat",
		      SECONDS_OPTION("duration", dataset->duration_ns),
		      SECONDS_OPTION("timeout", dataset->timeout_ns), folder, buf_string(&script)));
	if (!folder || script.failed || !argv)
		return -ENOMEM;
	return child_run(child, &(struct child_plan){ argv, .is_memprof = true, .errors = log }, 0);
}

static int measure(struct collection *collection, struct attempt *attempt)
{
	const char *log = TEXTF("%s/" LOG_FILE, attempt->scratch.data);
	struct child child = {};
	int err = run_mem_window(&child, collection->dataset, attempt, log);

	err = err ?: iterations_read(&attempt->iterations, attempt->scratch.data);
	if (err)
		return err;
	if (child.status || attempt->iterations.completed == MP_MISSING) {
		child_relay_notes(log);
		return mp_error(
			EIO,
			"mem-window ended with status %d while measuring %s %s; fix the error above, and run 'dataset collect' again",
			child.status, attempt->job->program, attempt->job->variant);
	}
	/* What this machine cannot measure is the same for every run. */
	if (collection->has_shown_notes)
		return 0;
	child_relay_notes(log);
	if (iterations_are_unseen(&attempt->iterations))
		mp_note("most iterations are too short to be seen in /proc, so these runs will have CPU time but no features; to get features, collect as root");
	collection->has_shown_notes = true;
	return 0;
}

static int name_run(const struct dataset *dataset, struct attempt *attempt, time_t start)
{
	const struct job *job = attempt->job;
	struct buf *folder = &attempt->folder;

	for (;; start++) {
		char stamp[32];
		struct tm time;

		strftime(stamp, sizeof(stamp), "_%Y%m%d_%H%M%S", localtime_r(&start, &time));
		folder->size = 0;
		buf_printf(folder, "%s/bcc/%s/", dataset->input, job->variant);
		for (const char *at = job->program; *at && at < job->program + 200; at++)
			buf_putc(folder,
				 isalnum((u8)*at) || (at > job->program && strchr(".+-", *at)) ?
					 *at :
					 '_');
		buf_puts(folder, stamp);
		if (rename(attempt->scratch.data, buf_string(folder)) == 0)
			return 0;
		if (errno != EEXIST && errno != ENOTEMPTY)
			return mp_error(errno, "cannot create '%s': %m", folder->data);
	}
}

static int list_run(const struct dataset *dataset, const struct attempt *attempt)
{
	const struct iterations *iterations = &attempt->iterations;
	const struct job *job = attempt->job;
	auto_table struct table record = {};
	char comm[16];

	copy_string(comm, basename(job->binary ?: ""));
	table_add_columns(
		&record, "program,variant,binary,test_file,run_cmd,target_comm,output_dir,"
			 "window_sec,duration_sec,sample_rate,completion_count,status,exit_status");
	table_add(&record, cell_text(job->program), cell_text(job->variant), cell_text(job->binary),
		  cell_text(job->test_file), cell_text(job->command),
		  cell_text(*comm ? comm : NULL), cell_text(attempt->folder.data),
		  cell_real((double)dataset->window_ns / 1e9),
		  cell_real((double)dataset->duration_ns / 1e9),
		  cell_count(iterations->sample_rate), cell_count(iterations->completed),
		  cell_text(ending_names[iterations->ending]), cell_count(iterations->exit_status));
	return table_append(&record, "%s/%s_%s.jsonl", dataset->input, dataset->prefix,
			    job->variant);
}

static void put_outcome(struct buf *out, const struct dataset *dataset,
			const struct attempt *attempt)
{
	const struct iterations *iterations = &attempt->iterations;
	u64 count = iterations->completed;

	if (iterations->ending == ENDED_OK) {
		buf_printf(
			out, "%" PRIu64 " iteration%s, %.2f ms of CPU time each%s\n", count,
			plural(count), (double)iterations->cpu_ns / 1e6 / (double)count,
			count < dataset->min_active_pids ?
				" (with so few iterations, 'dataset features' may need a lower --min-active-pids)" :
				"");
		return;
	}
	if (iterations->ending == ENDED_FAILED)
		buf_printf(out, "failed with status %" PRIu64, iterations->exit_status);
	else
		buf_puts(out, "timed out (the program hung, or needs a longer --timeout)");
	buf_printf(out, " after %" PRIu64 " iteration%s; see ", count, plural(count));
	escape_column(out, attempt->folder.data, 0);
	buf_puts(out, "/" STDERR_FILE "\n");
}

static int run_job(struct collection *collection, const struct job *job)
{
	guarded(attempt_fini) struct attempt attempt = { job, .iterations = NO_ITERATIONS };
	const struct dataset *dataset = collection->dataset;
	time_t start = time(NULL);
	auto_buf struct buf line = {};
	int err = make_scratch(dataset, &attempt);

	if (!err && job->prepare)
		err = prepare(dataset, &attempt);
	if (!err && attempt.iterations.ending == ENDED_OK)
		err = measure(collection, &attempt);
	err = err ?: name_run(dataset, &attempt, start);
	err = err ?: list_run(dataset, &attempt);
	if (err)
		return err;
	buf_printf(&line, "[%zu/%zu] ", job - collection->jobs.all.items + 1,
		   collection->jobs.all.nr);
	put_run_name(&line, job->program, job->variant);
	put_outcome(&line, dataset, &attempt);
	++*(attempt.iterations.ending == ENDED_OK ? &collection->nr_complete : &collection->nr_bad);
	return sink_print(&line);
}

static int take_job(struct collection *collection, const struct job *job)
{
	const struct entry *earlier =
		manifests_find(&collection->earlier, job->program, job->variant);
	struct dataset *dataset = collection->dataset;

	if (!dataset->overwrite && earlier && entry_is_complete(earlier)) {
		collection->nr_skipped++;
		if (earlier->command && strcmp(earlier->command, job->command) != 0 &&
		    !collection->nr_outdated++)
			mp_note("the existing run of %s %s is kept, although it was recorded with a different command (other runs may differ too); to replace it, use --overwrite with --only",
				job->program, job->variant);
		return 0;
	}
	if (!dataset->dry_run)
		return run_job(collection, job);
	put_run_name(&dataset->report, job->program, job->variant);
	escape_column(&dataset->report, job->command, 0);
	buf_putc(&dataset->report, '\n');
	return 0;
}

int dataset_collect(struct dataset *dataset)
{
	guarded(collection_fini) struct collection collection = { dataset };
	auto_close int lock = -1;
	int err;

	dataset->prefix = dataset->prefix ?: RAW_PREFIX;
	err = jobs_find(&collection.jobs, dataset);
	if (!err && !dataset->dry_run) {
		lock = lock_folder(dataset->input, "collect");
		err = MIN(lock, 0);
	}
	err = err ?: manifests_read(&collection.earlier, dataset);
	vec_for_each(job, &collection.jobs.all)
		err = err ?: take_job(&collection, job);
	if (collection.nr_complete && has_manifests(dataset->input, FROZEN_PREFIX "_"))
		mp_note("'dataset features' reads the frozen manifests, which do not list the new runs; run 'dataset freeze' again");
	if (err == -EINTR)
		return mp_error(
			EINTR, "interrupted; the finished runs are kept, and the same command %s",
			dataset->overwrite ? "starts over, because of --overwrite" : "resumes");
	if (!err && collection.nr_bad)
		return mp_error(
			EIO,
			"%zu of %zu runs failed or hung; the other runs are kept, and the same command retries the failed runs",
			collection.nr_bad, collection.nr_bad + collection.nr_complete);
	if (!dataset->dry_run)
		buf_printf(&dataset->report, "Collected %zu run%s.\n", collection.nr_complete,
			   plural(collection.nr_complete));
	if (collection.nr_skipped)
		buf_printf(
			&dataset->report,
			"Skipped %zu that already had a complete run; use --overwrite to run them again.\n",
			collection.nr_skipped);
	return err;
}
