// SPDX-License-Identifier: GPL-2.0-only
/* pairs: which of every two variants of a program is faster, and by how much. */
#include <ctype.h>

#include "profilers/tools/dataset/files.h"
#include "profilers/tools/dataset/samples.h"
#include "profilers/tools/dataset/summary.h"

/* In the order of label_int. */
enum label {
	I_BETTER,
	TIE,
	J_BETTER,
	NR_LABELS
};

static const char *const label_names[] = { "i_better", "tie", "j_better" };

struct pairs {
	struct samples samples;
	struct table table;
	VEC(double) log_ratios;
	size_t nr_labelled[NR_LABELS], nr_programs;
};

static void pairs_fini(struct pairs *pairs)
{
	samples_fini(&pairs->samples);
	table_fini(&pairs->table);
	vec_fini(&pairs->log_ratios);
}

/* The level, if the variants are O0 to O9 alone; otherwise the place among them. */
static int rank_of(const struct samples *samples, const char *variant)
{
	bool are_levels = true;
	int place = 0;

	vec_for_each(name, &samples->variants) {
		are_levels &= **name == 'O' && isdigit((u8)(*name)[1]) && !(*name)[2];
		place += strverscmp(*name, variant) < 0;
	}
	return are_levels ? variant[1] - '0' : place;
}

static void add_pair(struct pairs *pairs, const struct sample *i, const struct sample *j,
		     double log_ratio)
{
	enum label label = log_ratio > TIE_THRESHOLD  ? I_BETTER :
			   log_ratio < -TIE_THRESHOLD ? J_BETTER :
							TIE;
	const struct samples *samples = &pairs->samples;

	table_add(&pairs->table, cell_text(i->program), cell_text(i->variant),
		  cell_text(j->variant), cell_text(i->run_id), cell_text(j->run_id),
		  cell_real(log_ratio), cell_text(label_names[label]), cell_count(label),
		  cell_signed(rank_of(samples, j->variant) - rank_of(samples, i->variant)));
	vec_for_each(column, &pairs->samples.features) {
		double x = i->values.items[*column], y = j->values.items[*column];

		table_add(&pairs->table, cell_real(x), cell_real(y), cell_real(x - y));
	}
	table_add(&pairs->table, cell_text(samples->columns.items[samples->cost]));
	pairs->nr_labelled[label]++;
	pairs->table.failed |= vec_push(&pairs->log_ratios, log_ratio) != 0;
}

static void fill(struct pairs *pairs, bool reverse)
{
	table_add_columns(&pairs->table, "program,variant_i,variant_j,run_id_i,run_id_j,log_ratio,"
					 "label_class,label_int,variant_rank_diff");
	vec_for_each(column, &pairs->samples.features) {
		const char *name = pairs->samples.columns.items[*column];

		table_add_column(&pairs->table, "xi_%s", name);
		table_add_column(&pairs->table, "xj_%s", name);
		table_add_column(&pairs->table, "diff_%s", name);
	}
	table_add_columns(&pairs->table, "cost_column");
	for (const struct sample *first, *end = NULL;
	     samples_next_program(&pairs->samples, &first, &end);) {
		pairs->nr_programs += end - first > 1;
		for (const struct sample *i = first; i < end; i++) {
			for (const struct sample *j = i + 1; j < end; j++) {
				double log_ratio = log(j->values.items[pairs->samples.cost] /
						       i->values.items[pairs->samples.cost]);

				add_pair(pairs, i, j, log_ratio);
				if (reverse)
					add_pair(pairs, j, i, -log_ratio);
			}
		}
	}
}

static void summarize(struct buf *summary, struct pairs *pairs)
{
	double *ratios = pairs->log_ratios.items;
	struct moments moments = series_moments(ratios, series_sort(ratios, pairs->log_ratios.nr));

	json_uint(summary, "n_pairs", pairs->log_ratios.nr);
	json_uint(summary, "n_programs", pairs->nr_programs);
	json_uint(summary, "feature_dim", pairs->samples.features.nr);
	json_uint(summary, "input_dim", 3 * pairs->samples.features.nr);
	summary_real(summary, "tie_threshold", TIE_THRESHOLD);
	json_string(summary, "cost_column", pairs->samples.columns.items[pairs->samples.cost]);
	json_begin_object(summary, "label_counts");
	for (int label = 0; label < NR_LABELS; label++)
		json_uint(summary, label_names[label], pairs->nr_labelled[label]);
	json_end(summary);
	json_begin_object(summary, "log_ratio_stats");
	summary_rounded(summary, "mean", moments.mean, 4);
	summary_rounded(summary, "std", moments.deviation, 4);
	summary_rounded(summary, "min", moments.least, 4);
	summary_rounded(summary, "max", moments.most, 4);
	summary_rounded(summary, "p25", series_quantile(ratios, moments.nr, 0.25), 4);
	summary_rounded(summary, "median", series_quantile(ratios, moments.nr, 0.5), 4);
	summary_rounded(summary, "p75", series_quantile(ratios, moments.nr, 0.75), 4);
	json_end(summary);
}

int dataset_pairs(struct dataset *dataset)
{
	auto_buf struct buf summary = {};
	guarded(pairs_fini) struct pairs pairs = {};
	int err = samples_read_with_cost(&pairs.samples, dataset);

	if (err)
		return err;
	fill(&pairs, !dataset->no_reverse);
	if (!pairs.nr_programs)
		return mp_error(ENODATA,
				"no program in '%s' has two variants; collect another variant",
				dataset->input);
	summarize(&summary, &pairs);
	buf_printf(&dataset->report,
		   "%zu pair%s of %zu program%s: %zu i_better, %zu j_better, %zu tie.\n",
		   pairs.log_ratios.nr, plural(pairs.log_ratios.nr), pairs.nr_programs,
		   plural(pairs.nr_programs), pairs.nr_labelled[I_BETTER],
		   pairs.nr_labelled[J_BETTER], pairs.nr_labelled[TIE]);
	return save_with_summary(&pairs.table, dataset->output, &summary, "_stats.json");
}
