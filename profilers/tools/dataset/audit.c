// SPDX-License-Identifier: GPL-2.0-only
/* audit: the variants that are missing, and the runs that are bad or doubtful. */
#include "core/lib/base/format.h"
#include "core/lib/base/words.h"
#include "core/lib/output/sink.h"
#include "profilers/tools/dataset/files.h"
#include "profilers/tools/dataset/summary.h"
#include "profilers/tools/dataset/survey.h"

#define MAX_SHOWN 20

struct audit {
	struct samples samples; /* by program */
	struct table bad, doubtful, gaps;
	size_t nr_programs;
};

static void audit_fini(struct audit *audit)
{
	samples_fini(&audit->samples);
	table_fini(&audit->bad);
	table_fini(&audit->doubtful);
	table_fini(&audit->gaps);
}

static void list_flaws(struct audit *audit, struct buf *summary)
{
	auto_buf struct buf idle = {}, others = {};
	size_t nr_idle = 0, nr_kept = 0;

	table_add_columns(&audit->bad, "program,variant,why,folder");
	table_add_columns(&audit->doubtful, "program,variant,why,folder");
	vec_for_each(sample, &audit->samples.rows) {
		bool is_kept = sample_is_kept(sample),
		     is_idle = sample->flaws >> FLAW_MOSTLY_IDLE & 1;
		auto_buf struct buf why = {};

		nr_kept += is_kept;
		nr_idle += is_kept && is_idle;
		if (!sample->flaws)
			continue;
		survey_put_flaws(&why, sample);
		table_add(is_kept ? &audit->doubtful : &audit->bad, cell_text(sample->program),
			  cell_text(sample->variant), cell_text(buf_string(&why)),
			  cell_text(sample->output_dir));
		if (is_kept)
			survey_list_run(is_idle ? &idle : &others, &audit->samples, sample);
	}
	json_begin_object(summary, "strict_time_filter");
	json_array(summary, "filtered_runs", &idle);
	json_uint(summary, "n_input_filtered", nr_idle);
	json_uint(summary, "n_input_ok", nr_kept - nr_idle);
	json_end(summary);
	json_array(summary, "inexact_runs", &others);
}

/* Lists a program if it lacks a good run of some variant. */
static void list_gap(struct audit *audit, const struct sample *first, const struct sample *end,
		     struct buf *gaps)
{
	auto_buf struct buf present = {}, missing = {}, names = {};

	vec_for_each(variant, &audit->samples.variants) {
		const struct sample *sample = sample_of_variant(first, end, *variant);
		bool is_present = sample && sample_is_kept(sample);

		json_string(is_present ? &present : &missing, NULL, *variant);
		if (!is_present)
			words_add(&names, *variant);
	}
	if (!missing.size)
		return;
	json_begin_object(gaps, NULL);
	json_string(gaps, "program", first->program);
	json_array(gaps, "present_variants", &present);
	json_array(gaps, "missing_variants", &missing);
	json_end(gaps);
	table_add(&audit->gaps, cell_text(first->program), cell_text(buf_string(&names)));
}

static void list_gaps(struct audit *audit, struct buf *summary)
{
	table_add_columns(&audit->gaps, "program,missing");
	json_begin_object(summary, "coverage_gaps");
	json_begin_array(summary, "incomplete_programs");
	for (const struct sample *first, *end = NULL;
	     samples_next_program(&audit->samples, &first, &end); audit->nr_programs++)
		list_gap(audit, first, end, summary);
	json_end_array(summary);
	json_uint(summary, "n_programs", audit->nr_programs);
	json_uint(summary, "n_complete_programs", audit->nr_programs - table_nr_rows(&audit->gaps));
	json_uint(summary, "n_incomplete_programs", table_nr_rows(&audit->gaps));
	json_end(summary);
}

static void put_section(struct buf *out, bool is_markdown, const char *title,
			const struct table *table)
{
	if (!table_nr_rows(table))
		return;
	buf_printf(out, is_markdown ? "\n## %s (%zu)\n\n" : "\n%s (%zu):\n", title,
		   table_nr_rows(table));
	if (is_markdown)
		table_put_markdown(out, table, SIZE_MAX);
	else
		table_put_text(out, table, MAX_SHOWN);
	if (!is_markdown && table_nr_rows(table) > MAX_SHOWN)
		buf_printf(out, "  and %zu more; use -o DIR to write the full list\n",
			   table_nr_rows(table) - MAX_SHOWN);
}

static void put_report(struct buf *out, const struct audit *audit, bool is_markdown)
{
	const struct samples *samples = &audit->samples;

	buf_printf(
		out,
		"Good runs: %zu of %zu. Programs with a good run of every variant: %zu of %zu.\n",
		samples->rows.nr - table_nr_rows(&audit->bad), samples->rows.nr,
		audit->nr_programs - table_nr_rows(&audit->gaps), audit->nr_programs);
	put_section(out, is_markdown, "Programs that lack a good run", &audit->gaps);
	put_section(out, is_markdown, "Bad runs, which 'dataset features' leaves out", &audit->bad);
	put_section(out, is_markdown, "Doubtful runs, which 'dataset features' keeps",
		    &audit->doubtful);
}

int dataset_audit(struct dataset *dataset)
{
	auto_buf struct buf summary = {};
	guarded(audit_fini) struct audit audit = {};
	auto_buf struct buf markdown = {};
	int err;

	/* Freezing hides the gaps. */
	if (is_folder(dataset->input) && !dataset->prefix)
		dataset->prefix = !has_manifests(dataset->input, RAW_PREFIX "_") &&
						  has_manifests(dataset->input, FROZEN_PREFIX "_") ?
					  FROZEN_PREFIX :
					  RAW_PREFIX;
	err = survey_take(&audit.samples, dataset);
	vec_for_each(variant, &dataset->variants)
		err = err ?: samples_add_variant(&audit.samples, *variant);
	if (err)
		return err;
	samples_sort(&audit.samples);
	json_begin_object(&summary, "semantic_filter");
	survey_summarize(&summary, &audit.samples, dataset, "filtered_runs", SIZE_MAX);
	json_end(&summary);
	list_flaws(&audit, &summary);
	list_gaps(&audit, &summary);
	put_report(&dataset->report, &audit, false);
	if (!dataset->output)
		return 0;
	buf_puts(&markdown, "# Data quality audit\n\n");
	put_report(&markdown, &audit, true);
	err = destination_make_folder(dataset->output);
	err = err ?: sink_save(&markdown, "%s/data_quality_audit.md", dataset->output);
	return err ?: summary_save(&summary, TEXTF("%s/data_quality_audit.json", dataset->output));
}
