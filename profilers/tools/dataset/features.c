// SPDX-License-Identifier: GPL-2.0-only
/* features: a row for each good run, as measured and as z-scores. */
#include "core/lib/base/format.h"
#include "profilers/tools/dataset/files.h"
#include "profilers/tools/dataset/formulas.h"
#include "profilers/tools/dataset/summary.h"
#include "profilers/tools/dataset/survey.h"

#define NR_EXAMPLES 10
#define SCALED_STEM "run_features_zscore"

static int save_rows(const struct samples *samples, const char *folder, const char *name)
{
	auto_table struct table table = {};

	table_add_columns(&table, "run_id,program,variant");
	vec_for_each(column, &samples->columns)
		table_add_column(&table, "%s", *column);
	table_add_columns(&table, "output_dir");
	vec_for_each(sample, &samples->rows) {
		if (!sample_is_kept(sample))
			continue;
		table_add(&table, cell_text(sample->run_id), cell_text(sample->program),
			  cell_text(sample->variant));
		for (size_t i = 0; i < samples->columns.nr; i++)
			table_add(&table,
				  column_cell(samples->columns.items[i], sample->values.items[i]));
		table_add(&table, cell_text(sample->output_dir));
	}
	return table_save(&table, TABLE_CSV, "%s/%s", folder, name);
}

static void scale_column(struct samples *samples, size_t column, double *values, struct buf *scaler)
{
	bool is_skewed = feature_is_skewed(samples->columns.items[column]);
	struct moments moments;
	double deviation;

	for (size_t i = 0; i < samples->rows.nr; i++) {
		const struct sample *sample = &samples->rows.items[i];
		double value = sample_is_kept(sample) ? sample->values.items[column] : NAN;

		values[i] = is_skewed ? log1p(value < 0 ? 0 : value) : value;
	}
	moments = series_moments(values, samples->rows.nr);
	deviation = population_deviation(&moments);
	for (size_t i = 0; i < samples->rows.nr; i++)
		samples->rows.items[i].values.items[column] =
			deviation > 1e-12 || isnan(values[i]) ?
				(values[i] - moments.mean) / deviation :
				0;
	json_escaped_key(scaler, samples->columns.items[column]);
	json_begin(scaler);
	json_string(scaler, "transform", is_skewed ? "log1p_zscore" : "zscore");
	summary_real(scaler, "mean", moments.mean);
	summary_real(scaler, "std", deviation);
	json_uint(scaler, "n", moments.nr);
	json_end(scaler);
}

static int save_scaled(struct samples *samples, const char *folder)
{
	auto_buf struct buf scaler = {};
	auto_free double *values = calloc(samples->rows.nr + 1, sizeof(*values));

	if (!values)
		return -ENOMEM;
	for (size_t i = 0; i < samples->columns.nr; i++) {
		if (column_is_feature(samples->columns.items[i]))
			scale_column(samples, i, values, &scaler);
	}
	return save_rows(samples, folder, SCALED_STEM) ?:
		       summary_save(&scaler, TEXTF("%s/feature_scaler.json", folder));
}

/* Returns the number of runs that are kept. */
static size_t note_flaws(const struct samples *samples)
{
	size_t nr_kept = 0, nr_estimated = 0;

	vec_for_each(sample, &samples->rows) {
		auto_buf struct buf why = {};

		nr_kept += sample_is_kept(sample);
		nr_estimated += sample_is_kept(sample) && sample->flaws >> FLAW_ESTIMATED;
		survey_put_flaws(&why, sample);
		if (!sample_is_kept(sample))
			mp_note("%s %s is left out: %s", sample->program, sample->variant,
				buf_string(&why));
	}
	if (nr_estimated)
		mp_note("the counts of %zu run%s are estimates, or are too low because records were lost; 'dataset audit' lists these runs",
			nr_estimated, plural(nr_estimated));
	return nr_kept;
}

static void report_coverage(struct dataset *dataset, const struct samples *samples, size_t nr_kept)
{
	size_t nr_features = 0, nr_measured = 0;

	for (size_t i = 0; i < samples->columns.nr; i++) {
		bool is_measured = false;

		if (!column_is_feature(samples->columns.items[i]))
			continue;
		vec_for_each(sample, &samples->rows)
			is_measured |= sample_is_kept(sample) && !isnan(sample->values.items[i]);
		nr_features++;
		nr_measured += is_measured;
	}
	buf_printf(&dataset->report, "Kept %zu of the %zu runs in %s", nr_kept, samples->rows.nr,
		   dataset->input);
	if (dataset->prefix)
		buf_printf(&dataset->report, "/%s_*.jsonl", dataset->prefix);
	buf_printf(&dataset->report, ".\nWrote %zu features to %s", nr_features, dataset->output);
	if (nr_measured < nr_features)
		buf_printf(&dataset->report,
			   "; %zu are empty, since their counters were not measured",
			   nr_features - nr_measured);
	buf_puts(&dataset->report, ".\n");
}

int dataset_features(struct dataset *dataset)
{
	auto_buf struct buf summary = {};
	auto_samples struct samples samples = {};
	bool has_runs = is_folder(dataset->input);
	size_t nr_kept;
	int err;

	if (has_runs && !dataset->prefix)
		dataset->prefix = has_manifests(dataset->input, FROZEN_PREFIX "_") ? FROZEN_PREFIX :
										     RAW_PREFIX;
	err = check_not_input(TEXTF("%s/" SCALED_STEM ".csv", dataset->output), dataset->input);
	err = err ?: survey_take(&samples, dataset);
	if (err)
		return err;
	if (!samples.rows.nr)
		return mp_error(
			ENODATA,
			"the manifests %s/%s_*.jsonl list no runs; run 'dataset collect' first",
			dataset->input, dataset->prefix);
	if (!samples_have_cost(&samples))
		mp_note("'%s' has no column " CYCLES_COST " or " TIME_COST
			", so a cost column with another name is scaled like a feature; to keep its values, give the column one of these names",
			dataset->input);
	nr_kept = note_flaws(&samples);
	if (!nr_kept)
		return mp_error(
			ENODATA,
			"no run is good enough to keep; fix the problems listed above. If runs have too few processes, collect for longer or lower --min-active-pids");
	report_coverage(dataset, &samples, nr_kept);
	survey_summarize(&summary, &samples, dataset, "examples", NR_EXAMPLES);
	err = destination_make_folder(dataset->output);
	/* A table is only scaled: it may be the very file that this would replace. */
	if (!err && has_runs)
		err = save_rows(&samples, dataset->output, "run_features") ?:
			      summary_save(&summary, TEXTF("%s/run_feature_filter_summary.json",
							   dataset->output));
	return err ?: save_scaled(&samples, dataset->output);
}
