// SPDX-License-Identifier: GPL-2.0-only
/*
 * Whether mem-window counts what workloads are known to do. Each runs twice, the first time with a
 * count of 0, so that the difference leaves out the start and end of the program.
 */
#include "core/lib/base/file.h"
#include "core/lib/base/format.h"
#include "profilers/tools/validate/check.h"
#include "profilers/tools/validate/workloads.h"

#define NR_PAGES 8192
#define NR_CALLS 4096
#define NR_LOADS 8000000

/* The least that a count must rise by, where only its direction is known. */
#define LEAST_FACTOR 2

#define NO_MISSES "--no-llc", "--no-dtlb", "--no-itlb"

struct expectation {
	enum metric metric;
	int each; /* for each of the count; in pages for bytes. Or NONE or RISES */
};

enum {
	NONE = -1,
	RISES = -2
};

struct benchmark {
	const char *name, *workload;
	u64 count;
	double tolerance_pct;
	const char *const *options;
	const char *baseline;		 /* another workload with the same count, or NULL */
	struct expectation expected[11]; /* up to one whose @each is 0 */
};

/* clang-format off */
#define FAULTS(mapping, not_mapping, sharing, not_sharing, writes) {                    \
	{ METRIC_MINOR_FAULTS, 1 }, { METRIC_WRITE_FAULTS, writes },                    \
	{ METRIC_##mapping##_FAULTS, 1 }, { METRIC_##not_mapping##_FAULTS, NONE },      \
	{ METRIC_##sharing##_FAULTS, 1 }, { METRIC_##not_sharing##_FAULTS, NONE } }
/* clang-format on */

static const struct benchmark benchmarks[] = {
	{ "high_page_fault", "anon_write", NR_PAGES, 1,
	  .expected = FAULTS(ANON, FILE, PRIVATE, SHARED, 1) },
	{ "anon_read", "anon_read", NR_PAGES, 1,
	  .expected = FAULTS(ANON, FILE, PRIVATE, SHARED, NONE) },
	{ "anon_shared", "anon_shared", NR_PAGES, 1,
	  .expected = FAULTS(ANON, FILE, SHARED, PRIVATE, 1) },
	{ "file_private", "file_private", NR_PAGES, 1,
	  .expected = FAULTS(FILE, ANON, PRIVATE, SHARED, 1) },
	{ "file_shared", "file_shared", NR_PAGES, 1,
	  .expected = FAULTS(FILE, ANON, SHARED, PRIVATE, 1) },
	{ "major_faults", "major", 512, 1, .expected = { { METRIC_MAJOR_FAULTS, 1 } } },
	{ "instruction_faults", "fetch", NR_CALLS, 1,
	  .expected = { { METRIC_INSTRUCTION_FAULTS, 1 } } },
	{ "calls", "calls", NR_CALLS, 1,
	  .expected = { { METRIC_MMAP_CALLS, 1 },
			{ METRIC_MMAP_BYTES, MAPPED_PAGES },
			{ METRIC_MUNMAP_CALLS, 1 },
			{ METRIC_MUNMAP_BYTES, REMAPPED_PAGES },
			{ METRIC_MPROTECT_CALLS, 1 },
			{ METRIC_MPROTECT_BYTES, PROTECTED_PAGES },
			{ METRIC_MREMAP_CALLS, 1 },
			{ METRIC_MREMAP_BYTES, REMAPPED_PAGES },
			{ METRIC_MADVISE_CALLS, 1 },
			{ METRIC_MADVISE_BYTES, ADVISED_PAGES } } },
	{ "brk", "brk", NR_CALLS, 1,
	  .expected = { { METRIC_BRK_CALLS, 2 },
			{ METRIC_BRK_GROWTH_BYTES, BREAK_PAGES },
			{ METRIC_BRK_SHRINK_BYTES, BREAK_PAGES } } },
	{ "resident", "resident", NR_PAGES, 5, WORDS("-i", "20"),
	  .expected = { { METRIC_RSS_BYTES, 1 },
			{ METRIC_RSS_ANON_BYTES, 1 },
			{ METRIC_RSS_FILE_BYTES, NONE } } },
	{ "spin", "spin", 200000000, 5, WORDS(NO_MISSES),
	  .expected = { { METRIC_INSTRUCTIONS, INSTRUCTIONS_IN_SPIN }, { METRIC_CYCLES, RISES } } },
	{ "high_llc_miss", "far", NR_LOADS, 0, WORDS("--no-dtlb", "--no-itlb"), "near",
	  .expected = { { METRIC_LLC_LOAD_MISSES, RISES }, { METRIC_LLC_MISSES, RISES } } },
	{ "high_dtlb_miss", "far", NR_LOADS, 0, WORDS("--no-llc", "--no-itlb"), "near",
	  .expected = { { METRIC_DTLB_LOAD_MISSES, RISES }, { METRIC_DTLB_MISSES, RISES } } },
};

struct outcome {
	struct trial baseline, loaded;
	bool has_run;
	struct buf obstacle;
};

struct results {
	struct table table;
	size_t nr[NR_VERDICTS];
	u64 failed; /* a bit for each metric */
};

static int run_workload(const struct check *check, const struct benchmark *benchmark,
			bool is_baseline, struct outcome *outcome)
{
	const char *name =
		is_baseline && benchmark->baseline ? benchmark->baseline : benchmark->workload;
	const char *folder = TEXTF("%s/microbench/%s/%s", check->folder, benchmark->name,
				   is_baseline ? "baseline" : "loaded");
	const char *count =
		TEXTF("%" PRIu64, is_baseline && !benchmark->baseline ? 0 : benchmark->count);
	const char *obstacle = TEXTF(WORKLOAD_OBSTACLE_PATH, folder);
	int err;

	unlink(obstacle);
	err = trial_run(is_baseline ? &outcome->baseline : &outcome->loaded,
			&(struct subject){ WORKLOAD(name, count, "-o", folder) },
			benchmark->options, folder);
	if (!err && !file_read(&outcome->obstacle, "%s", obstacle))
		outcome->has_run = false;
	return err;
}

/* A difference can be below 0. */
static struct cell cell_whole(double value)
{
	if (isnan(value))
		return cell_missing();
	return value < 0 ? cell_signed((s64)value) : cell_count((u64)value);
}

static enum verdict add_row(struct table *table, const struct benchmark *benchmark,
			    const struct expectation *expectation, struct outcome *outcome)
{
	enum metric metric = expectation->metric;
	double before = outcome->has_run ? outcome->baseline.totals[metric] : NAN;
	double after = outcome->has_run ? outcome->loaded.totals[metric] : NAN;
	double unit = (double)benchmark->count * (metric_is_bytes(metric) ? getpagesize() : 1);
	double expected = NAN, error_pct = NAN, tolerance_pct = NAN;
	const char *note = NULL;
	enum verdict verdict;

	if (expectation->each == RISES) {
		verdict = after > LEAST_FACTOR * before ? VERDICT_PASS : VERDICT_FAIL;
		note = "must be more than twice the baseline";
	} else {
		expected = unit * MAX(expectation->each, 0);
		error_pct = 100 * (after - before - expected) / fmax(expected, unit);
		tolerance_pct = benchmark->tolerance_pct;
		verdict = fabs(error_pct) <= tolerance_pct ? VERDICT_PASS : VERDICT_FAIL;
	}
	if (isnan(after - before)) {
		verdict = VERDICT_UNMEASURED;
		note = outcome->obstacle.size ? buf_string(&outcome->obstacle) :
						"cannot be measured here";
	} else if (outcome->loaded.lost || outcome->baseline.lost) {
		note = "mem-window reported lost records";
	}
	table_add(table, cell_text(benchmark->name), cell_text(metric_name(metric)),
		  cell_whole(expected), cell_whole(after - before), cell_rounded(error_pct, 2),
		  cell_real(tolerance_pct), cell_text(verdict_name(verdict)), cell_whole(before),
		  cell_whole(after), cell_text(note ?: ""));
	return verdict;
}

static int run_benchmark(struct check *check, const struct benchmark *benchmark,
			 struct results *results)
{
	struct outcome outcome = {};
	int err = 0;

	/* Any user can read the RSS of a running process, even if the idle run ended too soon. */
	for (const struct expectation *item = benchmark->expected; item->each; item++)
		outcome.has_run |=
			check_can_measure(check, item->metric) || metric_is_level(item->metric);
	if (outcome.has_run)
		err = run_workload(check, benchmark, true, &outcome);
	if (!err && outcome.has_run)
		err = run_workload(check, benchmark, false, &outcome);
	for (const struct expectation *item = benchmark->expected; item->each; item++) {
		enum verdict verdict = add_row(&results->table, benchmark, item, &outcome);

		results->nr[verdict]++;
		results->failed |= (u64)(verdict == VERDICT_FAIL) << item->metric;
		check->verdict = MAX(check->verdict, verdict);
	}
	buf_fini(&outcome.obstacle);
	return err;
}

static int conclude(struct check *check, const struct results *results)
{
	static const struct section section = {
		"microbench_summary", "Microbenchmarks",
		"benchmark,metric,expected,measured,error_pct,tolerance_pct,verdict,baseline_total,note"
	};
	const size_t *nr = results->nr;
	auto_buf struct buf distrust = {};
	int err;

	for (enum metric metric = 0; metric < NR_METRICS; metric++) {
		if (results->failed >> metric & 1)
			buf_printf(&distrust, "%s%s", distrust.size ? ", " : "do not rely on ",
				   metric_name(metric));
	}
	buf_printf(
		&check->finding,
		"%zu of %zu known counts were measured correctly; %zu more cannot be measured here",
		nr[VERDICT_PASS], nr[VERDICT_PASS] + nr[VERDICT_FAIL], nr[VERDICT_UNMEASURED]);
	err = report_save_section(
		check, &section, &results->table,
		"`measured` is a workload's count minus the count of its baseline. The baseline is the same\n"
		"program with nothing to do or, for cache and TLB misses, with all its loads in one page. Where\n"
		"0 is expected, the error is a percentage of the number of pages that the workload touched.");
	if (err)
		return err;
	return report_recommend(
		check, "metrics", "known counts: within 1%, or 5% for RSS and instructions",
		distrust.size ? buf_string(&distrust) : NULL, "%s.", buf_string(&check->finding));
}

int check_microbench(struct check *check)
{
	struct results results = {};
	int err = 0;

	table_add_columns(&results.table,
			  "benchmark,metric,expected,measured,error_pct,tolerance_pct,"
			  "verdict,baseline_total,loaded_total,note");
	array_for_each(benchmark, benchmarks)
		err = err ?: run_benchmark(check, benchmark, &results);
	err = err ?: conclude(check, &results);
	table_fini(&results.table);
	return err;
}
