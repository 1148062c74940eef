// SPDX-License-Identifier: GPL-2.0-only
/* freeze: manifests with one complete run of each variant of the same programs. */
#include "core/lib/base/format.h"
#include "core/lib/output/sink.h"
#include "core/lib/windows/runs.h"
#include "profilers/tools/dataset/files.h"
#include "profilers/tools/dataset/manifests.h"
#include "profilers/tools/dataset/summary.h"

/* The first variant that has no complete run of the program, or NULL. */
static const char *find_gap(const struct manifests *manifests, const char *program)
{
	vec_for_each(variant, &manifests->variants) {
		const struct entry *entry = manifests_find(manifests, program, *variant);

		if (!entry || !entry_is_complete(entry))
			return *variant;
	}
	return NULL;
}

static bool is_kept(const struct manifests *manifests, const struct entry *entry)
{
	return entry->is_chosen && !find_gap(manifests, entry->program);
}

static int freeze_variant(const struct dataset *dataset, const struct manifests *manifests,
			  const char *variant, struct buf *counts)
{
	size_t nr_records = 0, nr_valid = 0, nr_kept = 0, nr_without_files = 0, nr_bad = 0;
	const char *path = TEXTF("%s/%s_%s.jsonl", dataset->input, dataset->output_prefix, variant);
	auto_buf struct buf lines = {};

	vec_for_each(entry, &manifests->entries) {
		if (entry->variant != variant)
			continue;
		nr_records++;
		nr_valid += entry_is_complete(entry);
		nr_bad += entry->ending != ENDED_OK;
		nr_without_files += entry->ending == ENDED_OK && !entry->has_files;
		if (is_kept(manifests, entry)) {
			buf_printf(&lines, "%s\n", entry->json);
			nr_kept++;
		}
	}
	json_escaped_key(counts, variant);
	json_begin(counts);
	json_uint(counts, "manifest_records", nr_records);
	json_uint(counts, "valid_candidates", nr_valid);
	json_uint(counts, "selected_records", nr_kept);
	json_uint(counts, "dropped_records", nr_valid - nr_kept);
	/* Keys of ebpf-mem-profiler's format. Neither cause drops a run here. */
	json_uint(counts, "missing_output_dir", 0);
	json_uint(counts, "invalid_timestamp", 0);
	json_uint(counts, "missing_required_files", nr_without_files);
	json_uint(counts, "failed_runs", nr_bad);
	json_string(counts, "output_manifest", path);
	json_end(counts);
	return sink_save(&lines, "%s", path);
}

static size_t count_shared(struct dataset *dataset, const struct manifests *manifests,
			   struct buf *dropped)
{
	guarded(interns_fini) struct interns seen = {};
	size_t nr_shared = 0;

	vec_for_each(entry, &manifests->entries) {
		size_t nr_seen = seen.items.nr;
		const char *gap;

		intern_string(&seen, entry->program);
		if (seen.items.nr == nr_seen)
			continue;
		gap = find_gap(manifests, entry->program);
		nr_shared += !gap;
		if (gap) {
			json_string(dropped, NULL, entry->program);
			put_run_name(&dataset->report, entry->program, gap);
			buf_puts(&dataset->report, "no complete run, so the program is left out\n");
		}
	}
	return nr_shared;
}

static void describe(struct buf *summary, const struct dataset *dataset)
{
	json_string(summary, "data_root", dataset->input);
	json_string(summary, "input_prefix", dataset->prefix);
	json_string(summary, "output_prefix", dataset->output_prefix);
	json_string(summary, "selection_rule", "latest_complete_output_dir_per_program_variant");
	json_begin_array(summary, "required_files");
	json_string(summary, NULL, RUN_METADATA_FILE);
	json_string(summary, NULL, RUN_WINDOWS_FILE);
	json_end_array(summary);
	json_optional(summary, "expected_program_count", dataset->expected_programs ?: MP_MISSING);
}

static int note_stale_manifests(const struct dataset *dataset, const struct manifests *manifests,
				const char *start)
{
	auto_strings string_vec variants = {};
	int err = list_variants(&variants, dataset->input, basename(start), ".jsonl");

	vec_for_each(variant, &variants) {
		if (!strings_contain(&manifests->variants, *variant))
			mp_note("%s%s.jsonl is from an earlier freeze; remove the file, or 'dataset features' will read it too",
				start, *variant);
	}
	return err;
}

int dataset_freeze(struct dataset *dataset)
{
	auto_buf struct buf summary = {};
	auto_manifests struct manifests manifests = {};
	const char *start = TEXTF("%s/%s_", dataset->input, dataset->output_prefix);
	auto_buf struct buf dropped = {};
	size_t nr_shared;
	int err;

	dataset->prefix = dataset->prefix ?: RAW_PREFIX;
	if (strcmp(dataset->output_prefix, dataset->prefix) == 0 ||
	    strcmp(dataset->output_prefix, RAW_PREFIX) == 0)
		return mp_usage_error(
			"freezing would replace the manifests %s_*.jsonl; give another --output-prefix",
			dataset->output_prefix);
	err = manifests_require(&manifests, dataset);
	if (err)
		return err;
	describe(&summary, dataset);
	nr_shared = count_shared(dataset, &manifests, &dropped);
	json_array(&summary, "dropped_programs", &dropped);
	if (dataset->expected_programs && nr_shared != dataset->expected_programs)
		return mp_error(
			EINVAL,
			"the number of programs with a complete run of every variant is %zu, not %" PRIu64
			", so nothing was frozen; 'dataset audit' shows the missing runs",
			nr_shared, dataset->expected_programs);
	if (!nr_shared)
		return mp_error(
			ENODATA,
			"no program has a complete run of every variant; run 'dataset audit' to see the missing runs, or choose fewer variants with --variants");

	json_begin_object(&summary, "variants");
	vec_for_each(variant, &manifests.variants)
		err = err ?: freeze_variant(dataset, &manifests, *variant, &summary);
	json_end(&summary);
	json_uint(&summary, "shared_program_count", nr_shared);
	buf_printf(&dataset->report, "Froze %zu program%s in %zu variant%s: %s*.jsonl\n", nr_shared,
		   plural(nr_shared), manifests.variants.nr, plural(manifests.variants.nr), start);
	err = err ?: note_stale_manifests(dataset, &manifests, start);
	return err ?: summary_save(&summary, TEXTF("%ssummary.json", start));
}
