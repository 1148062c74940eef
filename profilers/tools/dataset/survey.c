// SPDX-License-Identifier: GPL-2.0-only
#include "core/lib/base/error.h"
#include "profilers/tools/dataset/files.h"
#include "profilers/tools/dataset/formulas.h"
#include "profilers/tools/dataset/manifests.h"
#include "profilers/tools/dataset/summary.h"
#include "profilers/tools/dataset/survey.h"

#define MIN_ACTIVE_RATIO 0.1

static const struct {
	const char *key, *words;
} flaws[NR_FLAWS] = {
	[FLAW_FEW_PIDS] = { "low_active_pid_count", "fewer processes than --min-active-pids" },
	[FLAW_NO_CYCLES] = { "nonpositive_cycles_per_iter",
			     "no more cycles than --min-cycles-per-iter" },
	[FLAW_FAILED] = { "failed", "the program failed" },
	[FLAW_TIMED_OUT] = { "timed_out", "the program hung" },
	[FLAW_NO_FILES] = { "missing_required_files", "its files are missing" },
	[FLAW_UNREADABLE] = { "unreadable", "its files are damaged" },
	[FLAW_MOSTLY_IDLE] = { "low_active_window_ratio", "over 90% of its rows are idle" },
	[FLAW_ESTIMATED] = { "estimated_metrics", "some counts are estimates" },
	[FLAW_LOST] = { "lost_records", "records were lost" },
};

static void judge(const struct samples *samples, struct sample *sample,
		  const struct dataset *dataset)
{
	const bool has[NR_FLAWS] = {
		[FLAW_FEW_PIDS] = sample_get(samples, sample, "active_pid_count") <
				  (double)dataset->min_active_pids,
		[FLAW_NO_CYCLES] = sample_get(samples, sample, CYCLES_COST) <=
				   (double)dataset->min_cycles_per_iter,
		[FLAW_MOSTLY_IDLE] = sample_active_ratio(samples, sample) < MIN_ACTIVE_RATIO,
		[FLAW_ESTIMATED] = sample_get(samples, sample, "estimated_metric_count") > 0,
		[FLAW_LOST] = sample_get(samples, sample, "lost_record_count") > 0,
	};

	for (int flaw = 0; flaw < NR_FLAWS; flaw++)
		sample->flaws |= has[flaw] << flaw;
}

static int by_line(const void *a, const void *b)
{
	return COMPARE(((const struct run_row *)a)->line, ((const struct run_row *)b)->line);
}

/* The count of iterations is that of the folder's last run. Its windows are not kept in step. */
static const struct recorded_run *choose_rows(struct run_list *list,
					      const struct iterations *iterations)
{
	struct recorded_run *run = &list->runs.items[list->runs.nr - 1];

	/* ebpf-mem-profiler cuts its phases from the rows as they were written. */
	if (!run->is_ours)
		vec_sort(&run->rows, by_line);
	if (iterations_are_unseen(iterations))
		run->rows.nr = 0;
	return run;
}

static int add_run(struct samples *samples, const struct entry *entry)
{
	struct sample *sample = samples_add(samples, entry->program, entry->variant);
	const struct recorded_run *run = &(struct recorded_run){ .id = "", .lost = MP_MISSING };
	struct iterations iterations = NO_ITERATIONS;
	auto_run_list struct run_list list = {};
	int err = 0;

	if (!sample)
		return -ENOMEM;
	if (entry_is_complete(entry))
		err = run_list_add_folder(&list, entry->folder, entry->program) ?:
			      iterations_read(&iterations, entry->folder);
	if (err == -ENOMEM)
		return err;
	iterations.ending = entry->ending ?: iterations.ending;
	if (err) {
		mp_note("%s", error_message(err));
		error_clear();
		sample->flaws = 1 << FLAW_UNREADABLE;
	} else if (iterations.ending != ENDED_OK) {
		sample->flaws =
			1 << (iterations.ending == ENDED_FAILED ? FLAW_FAILED : FLAW_TIMED_OUT);
	} else if (!entry->has_files) {
		sample->flaws = 1 << FLAW_NO_FILES;
	} else {
		run = choose_rows(&list, &iterations);
	}
	if (iterations.completed == MP_MISSING)
		iterations.completed = entry->completed;
	sample->run_id = *run->id ? intern_string(&samples->texts, run->id) : NULL;
	sample->output_dir = intern_string(&samples->texts, entry->folder);
	return formulas_apply(samples, sample, run, &iterations);
}

static int read_runs(struct samples *samples, const struct dataset *dataset)
{
	auto_manifests struct manifests manifests = {};
	int err = manifests_require(&manifests, dataset);

	vec_for_each(variant, &manifests.variants)
		err = err ?: samples_add_variant(samples, *variant);
	vec_for_each(entry, &manifests.entries) {
		if (!err && entry->is_chosen)
			err = add_run(samples, entry);
	}
	return err;
}

int survey_take(struct samples *samples, const struct dataset *dataset)
{
	int err = is_folder(dataset->input) ? read_runs(samples, dataset) :
					      samples_read(samples, dataset);

	vec_for_each(sample, &samples->rows) {
		if (!err && !sample->flaws)
			judge(samples, sample, dataset);
	}
	return err;
}

void survey_put_flaws(struct buf *out, const struct sample *sample)
{
	for (unsigned int left = sample->flaws; left; left &= left - 1)
		buf_printf(out, "%s%s", left == sample->flaws ? "" : ", ",
			   flaws[__builtin_ctz(left)].words);
}

void survey_list_run(struct buf *out, const struct samples *samples, const struct sample *sample)
{
	static const char *const figures[] = { "completion_count", "active_pid_count",
					       "window_count",	   "active_window_count",
					       CYCLES_COST,	   TIME_COST,
					       "wall_time_sec" };
	bool was_read = !(sample->flaws & ((1 << FLAW_MOSTLY_IDLE) - (1 << FLAW_FAILED)));

	json_begin_object(out, NULL);
	json_string(out, "program", sample->program);
	json_string(out, "variant", sample->variant);
	json_string(out, "run_id", sample->run_id);
	array_for_each(name, figures)
		summary_rounded(
			out, *name,
			was_read || name == figures ? sample_get(samples, sample, *name) : NAN, 6);
	summary_rounded(out, "active_window_ratio", sample_active_ratio(samples, sample), 6);
	json_string(out, "output_dir", sample->output_dir);
	json_begin_array(out, "reasons");
	for (unsigned int left = sample->flaws; left; left &= left - 1)
		json_string(out, NULL, flaws[__builtin_ctz(left)].key);
	json_end_array(out);
	json_end(out);
}

/* Of one variant, or of all if it is NULL. */
static void put_counts(struct buf *counts, const struct samples *samples, const char *variant)
{
	size_t nr_seen = 0, nr_kept = 0;

	vec_for_each(sample, &samples->rows) {
		if (variant && strcmp(sample->variant, variant) != 0)
			continue;
		nr_seen++;
		nr_kept += sample_is_kept(sample);
	}
	json_uint(counts, variant ? "seen" : "n_seen", nr_seen);
	json_uint(counts, variant ? "kept" : "n_kept", nr_kept);
	json_uint(counts, variant ? "filtered" : "n_filtered", nr_seen - nr_kept);
}

void survey_summarize(struct buf *summary, const struct samples *samples,
		      const struct dataset *dataset, const char *list_key, size_t max_listed)
{
	json_string(summary, "manifest_prefix", dataset->prefix);
	json_uint(summary, "min_active_pids", dataset->min_active_pids);
	json_uint(summary, "min_cycles_per_iter", dataset->min_cycles_per_iter);
	put_counts(summary, samples, NULL);
	json_begin_object(summary, "reasons");
	for (int flaw = 0; flaw < FLAW_MOSTLY_IDLE; flaw++) {
		size_t count = 0;

		vec_for_each(sample, &samples->rows)
			count += sample->flaws >> flaw & 1;
		json_uint(summary, flaws[flaw].key, count);
	}
	json_end(summary);
	json_begin_object(summary, "by_variant");
	vec_for_each(variant, &samples->variants) {
		json_escaped_key(summary, *variant);
		json_begin(summary);
		put_counts(summary, samples, *variant);
		json_end(summary);
	}
	json_end(summary);
	json_begin_array(summary, list_key);
	vec_for_each(sample, &samples->rows) {
		if (!sample_is_kept(sample) && max_listed) {
			survey_list_run(summary, samples, sample);
			max_listed--;
		}
	}
	json_end_array(summary);
}
