// SPDX-License-Identifier: GPL-2.0-only
/* dataset: from programs built in several ways to tables for training a model. */
#include <memprof/profiler.h>

#include "core/lib/base/suggest.h"
#include "core/lib/output/sink.h"
#include "profilers/tools/dataset/dataset.h"
#include "profilers/tools/dataset/files.h"

#define DAY_NS (86400 * NS_PER_SEC)
#define AT(member) offsetof(struct dataset, member)

static const struct mp_option dataset_options[] = {
	{ "output", 'o', MP_OPTION_STRING, AT(output), "PATH",
	  "Write the results to this folder; for pairs and anchors, to this CSV file",
	  .completion = MP_COMPLETE_FILE },
	{ "variants", 0, MP_OPTION_LIST, AT(variant_lists), "NAME,...",
	  "Use only these variants. For anchors, the first variant is the baseline, and the default is O0,O2,O3",
	  .alias = "variant", .flags = MP_OPTION_COMMAS },
	{ "manifest-prefix", 0, MP_OPTION_STRING, AT(prefix), "PREFIX",
	  "Use the manifests named PREFIX_VARIANT.jsonl (default: " RAW_PREFIX
	  "; features prefers " FROZEN_PREFIX " if such manifests exist)",
	  .alias = "input-prefix" },
	{ "programs", 0, MP_OPTION_STRING, AT(list), "LIST.csv",
	  "Run the commands in this CSV file, which has the columns program, variant and command",
	  .completion = MP_COMPLETE_FILE },
	{ "suite", 0, MP_OPTION_LIST, AT(suites), "VARIANT=DIR",
	  "Run the .test files in a build of llvm-test-suite", .completion = MP_COMPLETE_FOLDER },
	{ "only", 0, MP_OPTION_LIST, AT(only), "PROGRAM",
	  "Run only this program. The option may be repeated" },
	{ "duration", 0, MP_OPTION_SECONDS, AT(duration_ns), "SECONDS",
	  "Repeat each program for this long", NS_PER_MS, DAY_NS, .default_value = "60" },
	{ "timeout", 0, MP_OPTION_SECONDS, AT(timeout_ns), "SECONDS",
	  "Treat a program as hung if one iteration takes longer than this", NS_PER_MS, DAY_NS,
	  .default_value = "600" },
	{ "window", 0, MP_OPTION_SECONDS, AT(window_ns), "SECONDS", "Set the length of a window",
	  10 * NS_PER_MS, DAY_NS, .default_value = "1" },
	{ "sample-rate", 0, MP_OPTION_UINT, AT(sample_rate), "PERIOD",
	  "Take one sample for every PERIOD cache misses, TLB misses or branches (default: 10007)",
	  1, UINT32_MAX },
	{ "emit-events", 0, MP_OPTION_FLAG, AT(emit_events), NULL,
	  "Also save individual events in each run's events.jsonl" },
	{ "lbr", 0, MP_OPTION_FLAG, AT(lbr), NULL,
	  "Also save samples of the branch stack. This implies --emit-events" },
	{ "per-tid", 0, MP_OPTION_FLAG, AT(per_tid), NULL,
	  "Record a row for each thread, instead of each process" },
	{ "overwrite", 0, MP_OPTION_FLAG, AT(overwrite), NULL,
	  "Also run the programs that already have a complete run. The older runs are kept" },
	{ "dry-run", 'n', MP_OPTION_FLAG, AT(dry_run), NULL,
	  "Print the commands without running them" },
	{ "output-prefix", 0, MP_OPTION_STRING, AT(output_prefix), "PREFIX",
	  "Name the frozen manifests PREFIX_VARIANT.jsonl", .default_value = FROZEN_PREFIX },
	{ "expected-program-count", 0, MP_OPTION_UINT, AT(expected_programs), "COUNT",
	  "Fail unless exactly this many programs are kept", 1, UINT32_MAX },
	{ "min-active-pids", 0, MP_OPTION_UINT, AT(min_active_pids), "COUNT",
	  "Treat a run as bad if it has fewer active processes than this", 1, UINT32_MAX,
	  .default_value = "5" },
	{ "min-cycles-per-iter", 0, MP_OPTION_UINT, AT(min_cycles_per_iter), "CYCLES",
	  "Treat a run as bad unless an iteration takes more cycles than this", 0, INT64_MAX,
	  .default_value = "0" },
	{ "cost", 0, MP_OPTION_STRING, AT(cost), "COLUMN",
	  "Compare variants by this column (default: cycles_per_iter, or cpu_ns_per_iter if cycles are missing)" },
	{ "no-reverse", 0, MP_OPTION_FLAG, AT(no_reverse), NULL,
	  "Write each pair of variants once, instead of once in each order" },
	{}
};

#define FILTER_OPTIONS "output variants manifest-prefix min-active-pids min-cycles-per-iter"

static const struct mp_verb verbs[] = {
	{ "collect", "Measure each variant of each program, or resume an interrupted collection",
	  "ROOT [options]",
	  "variants manifest-prefix programs suite only duration timeout window sample-rate "
	  "emit-events lbr per-tid overwrite dry-run" },
	{ "freeze", "Select the newest complete runs of the programs that have all variants",
	  "ROOT [options]", "variants manifest-prefix output-prefix expected-program-count" },
	{ "features", "Write tables of raw and scaled features, with one row for each run",
	  "ROOT -o DIR [options]", FILTER_OPTIONS },
	{ "pairs", "Label the faster variant in each pair of a program's variants",
	  "FEATURES.csv -o FILE [options]", "output variants cost no-reverse" },
	{ "anchors", "Score each variant against a baseline variant",
	  "FEATURES.csv -o FILE [options]", "output variants cost" },
	{ "audit", "List missing variants and bad runs", "ROOT|FEATURES.csv [options]",
	  FILTER_OPTIONS },
	{}
};

/* In the order of the verbs. */
static const struct action {
	int (*run)(struct dataset *dataset);
	bool needs_output;
	bool writes_one_file; /* -o names a file, and not a folder */
} actions[] = {
	{ dataset_collect },
	{ dataset_freeze },
	{ dataset_features, .needs_output = true },
	{ dataset_pairs, .needs_output = true, .writes_one_file = true },
	{ dataset_anchors, .needs_output = true, .writes_one_file = true },
	{ dataset_audit },
};

/* Returns the index of the verb, or an error. */
static int find_verb(const char *name)
{
	static const char choices[] = "give collect, freeze, features, pairs, anchors or audit";
	struct suggestion suggestion = { .typed = name };

	if (!name)
		return mp_usage_error("dataset needs a verb; %s", choices);
	for (int i = 0; verbs[i].name; i++) {
		if (strcmp(verbs[i].name, name) == 0)
			return i;
		suggest_offer(&suggestion, verbs[i].name);
	}
	return mp_usage_error("dataset has no verb '%s'; %s", name,
			      suggest_phrase(&suggestion, "", choices));
}

static int check_options(const struct dataset *dataset, const struct mp_verb *verb,
			 const struct action *action)
{
	if (dataset->command)
		return mp_usage_error("dataset does not take '%s'; see 'memprof dataset --help'",
				      dataset->command);
	if (!dataset->input || !*dataset->input)
		return mp_usage_error("the input is missing; usage: memprof dataset %s %s",
				      verb->name, verb->usage);
	if (action->needs_output && !(dataset->output && *dataset->output))
		return mp_usage_error("-o is missing; usage: memprof dataset %s %s", verb->name,
				      verb->usage);
	if (dataset->output && !action->writes_one_file &&
	    (!*dataset->output || strcmp(dataset->output, "-") == 0))
		return mp_usage_error("dataset %s writes several files; give -o a folder",
				      verb->name);
	if (strchr(dataset->prefix ?: "", '/') || strchr(dataset->output_prefix, '/'))
		return mp_usage_error(
			"the manifests must be directly in ROOT; give a prefix without '/'");
	return 0;
}

bool dataset_wants_variant(const struct dataset *dataset, const char *variant)
{
	return !dataset->variants.nr || strings_contain(&dataset->variants, variant);
}

static int split_variants(struct dataset *dataset)
{
	vec_for_each(list, &dataset->variant_lists) {
		for (const char *at = *list; *(at += strspn(at, ", ")); at += strcspn(at, ", ")) {
			auto_free char *name = strndup(at, strcspn(at, ", "));

			if (!name)
				return -ENOMEM;
			if (strings_contain(&dataset->variants, name))
				return mp_usage_error("--variants names %s twice", name);
			if (strings_addf(&dataset->variants, "%s", name))
				return -ENOMEM;
		}
	}
	if (dataset->variant_lists.nr && !dataset->variants.nr)
		return mp_usage_error("--variants takes names, such as O0,O2");
	return 0;
}

static int run_verb(const struct mp_command *command)
{
	const struct mp_strings *words = &command->operands;
	const char *name = words->nr ? words->items[0] : NULL;
	struct dataset *dataset = command->state;
	int err, index;

	dataset->input = words->nr > 1 ? words->items[1] : NULL;
	dataset->command = words->nr > 2 ? words->items[2] : NULL;
	/* collect makes mem-window run "dataset repeat FOLDER COMMAND". The help does not list it.
	 */
	if (name && strcmp(name, "repeat") == 0)
		return dataset_repeat(dataset);
	index = find_verb(name);
	if (index < 0)
		return index;
	err = check_options(dataset, &verbs[index], &actions[index]);
	err = err ?: split_variants(dataset);
	err = err ?: actions[index].run(dataset);
	/* The table went to standard output, so the summary must not follow it. */
	if (dataset->output && strcmp(dataset->output, "-") == 0)
		return err;
	return err ?: sink_print(&dataset->report);
}

static int dataset_main(const struct mp_command *command)
{
	struct dataset *dataset = command->state;
	int err = run_verb(command);

	strings_fini(&dataset->variants);
	buf_fini(&dataset->report);
	return err;
}

static const struct mp_help dataset_help = {
	.topic = MP_TOPIC_RESULTS,
	.operands = MP_COMPLETE_FILE,
	.examples =
		"  memprof dataset collect data --programs list.csv --duration 10\n"
		"  memprof dataset collect data --suite O0=build-O0 --suite O3=build-O3\n"
		"  memprof dataset freeze data && memprof dataset features data -o train_set\n"
		"  memprof dataset pairs train_set/run_features_zscore.csv -o train_set/pairs.csv\n",
};

static const struct mp_profiler dataset_profiler = {
	.version = MP_INTERFACE_VERSION,
	.name = "dataset",
	.summary = "Measure several builds of each program, and make tables for machine learning",
	.usage = "VERB ROOT|FEATURES.csv [options]",
	.help = "A variant is one way to build a program, such as O0 or O2. ROOT is the folder that holds\n"
		"the runs and the manifests, which list the runs. The usual order is collect, freeze,\n"
		"features, and then pairs or anchors. The files have the same formats as ebpf-mem-profiler's.\n"
		"On a machine without hardware counters, CPU time is used instead of cycles.\n",
	.options = dataset_options,
	.verbs = verbs,
	.max_operands = 3,
	.state_size = sizeof(struct dataset),
	.main = dataset_main,
	.more_help = &dataset_help,
};
MP_REGISTER(dataset_profiler);
