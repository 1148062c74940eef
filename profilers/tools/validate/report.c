// SPDX-License-Identifier: GPL-2.0-only
#include <sys/utsname.h>

#include "core/lib/base/escape.h"
#include "core/lib/base/file.h"
#include "core/lib/base/format.h"
#include "core/lib/output/sink.h"
#include "core/lib/tables/csv_reader.h"
#include "profilers/tools/validate/check.h"

#define RECOMMENDATIONS "methodology_recommendations"

static const struct section verdicts = { "verdicts", "Verdicts",
					 "check,verdict,finding,subject,backend,host,date" };
static const struct section recommendations = {
	RECOMMENDATIONS, "Recommended settings",
	"area,acceptance_rule,recommended_configuration,paper_wording"
};

/* Appends a row of @from to @table, matching their columns by name. */
static void copy_row(struct table *table, const struct table *from, size_t row)
{
	vec_for_each(name, &table->columns) {
		int column = table_column(from, *name);

		table_add(table, column < 0 ? cell_missing() : table_row(from, row)[column]);
	}
}

int report_save_section(const struct check *check, const struct section *section,
			const struct table *table, const char *notes, ...)
{
	auto_table struct table shown = {};
	auto_buf struct buf text = {};

	buf_printf(&text, "## %s\n\n", section->title);
	buf_put_arguments(&text, notes);
	buf_puts(&text, "\n\n");
	table_add_columns(&shown, section->shown);
	for (size_t row = 0; row < table_nr_rows(table); row++)
		copy_row(&shown, table, row);
	table_put_markdown(&text, &shown, SIZE_MAX);
	text.failed |= shown.failed;
	return table_save(table, TABLE_CSV, "%s/%s", check->folder, section->stem) ?:
		       sink_save(&text, "%s/%s.md", check->folder, section->stem);
}

/* Fills @table with the saved rows, among which @row takes the place of one with its first cell. */
static int merge_row(struct table *table, const char *folder, const struct section *section,
		     const struct cell *row)
{
	auto_csv_file struct csv_file saved = {};
	bool is_placed = false;
	const char *path = TEXTF("%s/%s.csv", folder, section->stem);
	int err;

	table_add_columns(table, section->shown);
	if (table->failed)
		return -ENOMEM;
	err = access(path, F_OK) ? 0 : csv_file_read(&saved, path, table->columns.items[0]);
	for (size_t i = 0; !err && i < table_nr_rows(&saved.table); i++) {
		const struct cell *cells = table_row(&saved.table, i);
		struct cell key = cells[table_column(&saved.table, table->columns.items[0])];
		bool is_replaced = key.kind == CELL_TEXT && strcmp(key.text, row->text) == 0;

		if (is_replaced)
			table_add_cells(table, row, table->columns.nr);
		else
			copy_row(table, &saved.table, i);
		is_placed |= is_replaced;
	}
	if (!is_placed)
		table_add_cells(table, row, table->columns.nr);
	return err;
}

int report_recommend(struct check *check, const char *area, const char *rule,
		     const char *configuration, const char *reason, ...)
{
	auto_table struct table table = {};
	auto_buf struct buf wording = {};
	int err;

	buf_put_arguments(&wording, reason);
	if (configuration)
		buf_printf(&check->advice, "%s\t%s\n", area, configuration);
	err = merge_row(&table, check->folder, &recommendations,
			(struct cell[]){ cell_text(area), cell_text(rule), cell_text(configuration),
					 cell_text(buf_string(&wording)) });
	if (err)
		return err;
	return report_save_section(
		check, &recommendations, &table,
		"The options in this table are options of `memprof mem-window`.");
}

/* The verdict of a check as it was saved, or -1. */
static int saved_verdict(const struct table *table, const char *name)
{
	for (size_t i = 0; i < table_nr_rows(table); i++) {
		const struct cell *row = table_row(table, i);

		if (row[0].kind != CELL_TEXT || strcmp(row[0].text, name) != 0)
			continue;
		for (int verdict = 0; row[1].kind == CELL_TEXT && verdict < NR_VERDICTS;
		     verdict++) {
			if (strcmp(row[1].text, verdict_name(verdict)) == 0)
				return verdict;
		}
		return VERDICT_UNMEASURED;
	}
	return -1;
}

static void put_overall(struct buf *out, const struct table *table)
{
	static const char *const names[] = { "overhead", "stability", "sensitivity", "microbench" };
	auto_buf struct buf gaps = {};
	int worst = VERDICT_UNMEASURED;

	array_for_each(name, names) {
		int verdict = saved_verdict(table, *name);

		worst = MAX(worst, verdict);
		if (verdict <= VERDICT_UNMEASURED)
			buf_printf(&gaps, " The %s check %s.", *name,
				   verdict < 0 ? "has not been run" : "measured nothing");
	}
	if (gaps.size && worst <= VERDICT_PASS)
		buf_printf(out, "**Verdict: incomplete.**%s\n\n", buf_string(&gaps));
	else
		buf_printf(out, "**Verdict: %s**, the worst of the checks below.%s\n\n",
			   verdict_name(worst), buf_string(&gaps));
	buf_puts(
		out,
		"Each figure has a 95% confidence interval, a target and an acceptable limit. The verdict is\n"
		"*pass* if the whole interval meets the target, *caution* if the whole interval lies between\n"
		"the target and the limit, and *fail* if the whole interval is beyond the limit. Otherwise the\n"
		"verdict is *inconclusive*. A figure marked *n/a* was not measured, and no verdict covers it.\n\n");
}

static void put_limits(struct buf *out, const struct abilities *abilities)
{
	if (!abilities->notes.nr)
		return;
	buf_puts(
		out,
		"\n## What cannot be measured here\n\nmem-window printed these notes during the latest check:\n\n");
	vec_for_each(note, &abilities->notes) {
		buf_puts(out, "- ");
		escape_markdown(out, *note, strlen(*note));
		buf_putc(out, '\n');
	}
}

static void put_saved(struct buf *out, const char *folder, const char *const *stems)
{
	auto_buf struct buf text = {};

	for (; *stems; stems++) {
		if (!file_read(&text, "%s/%s.md", folder, *stems))
			buf_printf(out, "\n%s", buf_string(&text));
	}
}

static int write_report(const struct check *check, const struct table *table)
{
	auto_buf struct buf out = {};

	buf_puts(&out, "# Can memprof's numbers be trusted here?\n\n");
	put_overall(&out, table);
	table_put_markdown(&out, table, SIZE_MAX);
	put_saved(&out, check->folder, WORDS(RECOMMENDATIONS));
	put_limits(&out, check->abilities);
	put_saved(&out, check->folder,
		  WORDS("overhead_summary", "overhead_settings_summary", "stability_summary",
			"sensitivity_window_summary", "sensitivity_samplerate_summary",
			"sensitivity_probe_summary", "microbench_summary"));
	return sink_save(&out, "%s/" REPORT_NAME, check->folder);
}

static void describe_subject(struct buf *out, const struct check *check)
{
	if (check->is_built_in) {
		buf_puts(out, "built-in");
	} else if (!check->subject.program) {
		buf_printf(out, "process %s", check->subject.value);
	} else {
		buf_puts(out, "program");
		for (const char *const *word = check->subject.program; *word; word++)
			buf_printf(out, " %s", *word);
	}
}

int report_conclude(struct check *check, const char *name)
{
	auto_table struct table table = {};
	auto_buf struct buf subject = {};
	struct utsname system = {};
	time_t now = time(NULL);
	char date[32];
	int err;

	describe_subject(&subject, check);
	uname(&system);
	strftime(date, sizeof(date), "%FT%TZ", gmtime(&now));
	err = merge_row(&table, check->folder, &verdicts,
			(struct cell[]){
				cell_text(name), cell_text(verdict_name(check->verdict)),
				cell_text(buf_string(&check->finding)),
				cell_text(buf_string(&subject)),
				cell_text(check->abilities->idle.backend),
				cell_text(TEXTF("Linux %s on %s", system.release, system.nodename)),
				cell_text(date) });
	err = err ?: table_save(&table, TABLE_CSV, "%s/%s", check->folder, verdicts.stem);
	return err ?: write_report(check, &table);
}
