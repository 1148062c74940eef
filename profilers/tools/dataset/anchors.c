// SPDX-License-Identifier: GPL-2.0-only
/* anchors: how much faster than its baseline each variant of a program is. */
#include "profilers/tools/dataset/files.h"
#include "profilers/tools/dataset/formulas.h"
#include "profilers/tools/dataset/summary.h"

/* A run of so many processes is as trustworthy as any. */
#define AMPLE_PIDS 64

static const char *const facts[] = { "total_cycles", "active_pid_count", "window_count",
				     "active_window_count" };

struct anchors {
	struct samples samples;
	struct table table;
	VEC(double) scores, qualities;
	size_t nr_programs, nr_without_baseline;
};

static void anchors_fini(struct anchors *anchors)
{
	samples_fini(&anchors->samples);
	table_fini(&anchors->table);
	vec_fini(&anchors->scores);
	vec_fini(&anchors->qualities);
}

static void add_anchor(struct anchors *anchors, const struct sample *sample,
		       const struct sample *baseline)
{
	const struct samples *samples = &anchors->samples;
	double cost = sample->values.items[samples->cost];
	double score = cell_rounded(log(baseline->values.items[samples->cost] / cost), 6).real;
	double nr_pids = sample_get(samples, sample, "active_pid_count");
	double active = sample_active_ratio(samples, sample);
	double quality = log1p(nr_pids > AMPLE_PIDS ? AMPLE_PIDS : nr_pids) / log1p(AMPLE_PIDS) *
			 sqrt(active > 1 ? 1 : active);

	table_add(&anchors->table, cell_text(sample->program), cell_text(sample->variant),
		  cost >= 1000 ? cell_rounded(cost, 1) : cell_real(cost));
	array_for_each(name, facts)
		table_add(&anchors->table, column_cell(*name, sample_get(samples, sample, *name)));
	table_add(&anchors->table, cell_rounded(active, 6), cell_rounded(quality, 6),
		  cell_real(score), cell_text(sample == baseline ? "baseline" : "reference"));
	vec_for_each(column, &samples->features)
		table_add(&anchors->table, cell_real(sample->values.items[*column]));
	anchors->table.failed |=
		vec_push(&anchors->scores, score) || vec_push(&anchors->qualities, quality);
}

static void fill(struct anchors *anchors, const string_vec *variants)
{
	const struct samples *samples = &anchors->samples;

	table_add_columns(&anchors->table, "program,variant");
	table_add_column(&anchors->table, "%s", samples->columns.items[samples->cost]);
	array_for_each(name, facts)
		table_add_columns(&anchors->table, *name);
	table_add_columns(&anchors->table,
			  "active_window_ratio,anchor_quality,score_gt,anchor_role");
	vec_for_each(column, &samples->features)
		table_add_column(&anchors->table, "%s", samples->columns.items[*column]);
	for (const struct sample *first, *end = NULL;
	     samples_next_program(samples, &first, &end);) {
		const struct sample *baseline = sample_of_variant(first, end, variants->items[0]);

		++*(baseline ? &anchors->nr_programs : &anchors->nr_without_baseline);
		vec_for_each(variant, variants) {
			const struct sample *sample = sample_of_variant(first, end, *variant);

			if (baseline && sample)
				add_anchor(anchors, sample, baseline);
		}
	}
}

static void count_by_variant(struct buf *summary, const struct anchors *anchors,
			     struct dataset *dataset)
{
	json_begin_array(summary, "anchor_variants");
	vec_for_each(variant, &dataset->variants)
		json_string(summary, NULL, *variant);
	json_end_array(summary);
	json_begin_object(summary, "anchors_by_variant");
	buf_printf(&dataset->report, "%zu anchor%s of %zu program%s", anchors->scores.nr,
		   plural(anchors->scores.nr), anchors->nr_programs, plural(anchors->nr_programs));
	vec_for_each(variant, &dataset->variants) {
		size_t count = 0;

		for (size_t row = 0; row < table_nr_rows(&anchors->table); row++)
			count += strcmp(table_row(&anchors->table, row)[1].text, *variant) == 0;
		json_escaped_key(summary, *variant);
		json_uint(summary, NULL, count);
		buf_printf(&dataset->report, "%s %zu %s",
			   variant == dataset->variants.items ? ":" : ",", count, *variant);
	}
	json_end(summary);
	buf_puts(&dataset->report, ".\n");
	if (anchors->nr_without_baseline)
		buf_printf(&dataset->report, "Left out %zu program%s without %s.\n",
			   anchors->nr_without_baseline, plural(anchors->nr_without_baseline),
			   dataset->variants.items[0]);
}

static void summarize(struct buf *summary, struct anchors *anchors, struct dataset *dataset)
{
	double *scores = anchors->scores.items;
	struct moments score = series_moments(scores, series_sort(scores, anchors->scores.nr));
	struct moments quality = series_moments(anchors->qualities.items, anchors->qualities.nr);

	json_string(summary, "baseline_variant", dataset->variants.items[0]);
	count_by_variant(summary, anchors, dataset);
	json_uint(summary, "n_programs", anchors->nr_programs);
	json_uint(summary, "n_anchors", anchors->scores.nr);
	json_string(summary, "cost_column", anchors->samples.columns.items[anchors->samples.cost]);
	summary_rounded(summary, "anchor_quality_mean", quality.mean, 4);
	summary_rounded(summary, "anchor_quality_min", quality.least, 4);
	summary_rounded(summary, "anchor_quality_max", quality.most, 4);
	summary_rounded(summary, "score_min", score.least, 4);
	summary_rounded(summary, "score_max", score.most, 4);
	summary_rounded(summary, "score_p5", series_quantile(scores, score.nr, 0.05), 4);
	summary_rounded(summary, "score_p95", series_quantile(scores, score.nr, 0.95), 4);
	summary_rounded(summary, "score_mean", score.mean, 4);
	summary_rounded(summary, "score_std", population_deviation(&score), 4);
}

int dataset_anchors(struct dataset *dataset)
{
	static const char *const usual[] = { "O0", "O2", "O3" };
	auto_buf struct buf summary = {};
	guarded(anchors_fini) struct anchors anchors = {};
	int err = samples_read_with_cost(&anchors.samples, dataset);

	if (err)
		return err;
	array_for_each(variant, usual) {
		if (!dataset->variant_lists.nr && strings_addf(&dataset->variants, "%s", *variant))
			return -ENOMEM;
	}
	fill(&anchors, &dataset->variants);
	if (!anchors.nr_programs)
		return mp_error(
			ENODATA,
			"no program in '%s' has the baseline variant %s; give --variants BASELINE,OTHER,...",
			dataset->input, dataset->variants.items[0]);
	summarize(&summary, &anchors, dataset);
	return save_with_summary(&anchors.table, dataset->output, &summary, ".stats.json");
}
