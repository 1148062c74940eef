// SPDX-License-Identifier: GPL-2.0-only
/* validate: the command line, the choice of checks and subjects, and the exit status. */
#include <ctype.h>

#include <memprof/profiler.h>

#include "core/lib/base/format.h"
#include "core/lib/base/lock.h"
#include "core/lib/base/suggest.h"
#include "core/lib/base/words.h"
#include "core/lib/output/sink.h"
#include "core/lib/output/text_table.h"
#include "profilers/tools/validate/check.h"
#include "profilers/tools/validate/timer.h"
#include "profilers/tools/validate/workloads.h"

#define DEFAULT_DURATION_NS (2 * NS_PER_SEC)

enum subjects {
	ONLY_BUILT_IN,
	WHOLE_PROGRAMS,
	ANY_SUBJECT,
};

static const struct kind {
	const char *name;
	int (*run)(struct check *check);
	enum subjects takes;
	const char *const *built_in;
	size_t rounds, built_in_rounds;
} kinds[] = {
	{ "microbench", check_microbench, ONLY_BUILT_IN, WORDS(SELF) },
	{ "stability", check_stability, ANY_SUBJECT, WORKLOAD("paced", "300"), 10, 10 },
	{ "sensitivity", check_sensitivity, ANY_SUBJECT, WORKLOAD("paced", "300"), 5, 3 },
	{ "overhead", check_overhead, WHOLE_PROGRAMS, WORKLOAD("mixed", "300"), 10, 60 },
};

struct validate {
	const char *folder, *pids, *comm, *windows, *sample_rates;
	u64 rounds, duration_ns;
	bool is_strict;

	struct subject subject; /* the user's, if any */
	bool is_chosen[ARRAY_SIZE(kinds)];
	struct abilities abilities;
	struct buf advice, unmet;
};

static bool has_subject(const struct validate *validate)
{
	return validate->subject.program || validate->subject.option;
}

static bool takes_subject(const struct kind *kind, const struct validate *validate)
{
	return has_subject(validate) &&
	       kind->takes >= (validate->subject.duration_ns ? ANY_SUBJECT : WHOLE_PROGRAMS);
}

static int choose_subject(struct validate *validate, char **program)
{
	struct subject *subject = &validate->subject;

	if (!!program + !!validate->pids + !!validate->comm > 1)
		return mp_usage_error("give only one of -p, --comm and '-- PROGRAM'");
	*subject = (struct subject){ (const char *const *)program,
				     .duration_ns = validate->duration_ns };
	if (validate->pids || validate->comm) {
		subject->option = validate->pids ? "-p" : "--comm";
		subject->value = validate->pids ?: validate->comm;
		subject->duration_ns = subject->duration_ns ?: DEFAULT_DURATION_NS;
	}
	if (validate->duration_ns && !has_subject(validate))
		return mp_usage_error(
			"--duration needs -p, --comm or '-- PROGRAM'; the built-in workloads have a fixed length");
	return 0;
}

static int choose_check(struct validate *validate, const char *name)
{
	struct suggestion suggestion = { .typed = name };

	array_for_each(kind, kinds) {
		suggest_offer(&suggestion, kind->name);
		if (strcmp(kind->name, name) != 0)
			continue;
		validate->is_chosen[kind - kinds] = true;
		if (!has_subject(validate) || takes_subject(kind, validate))
			return 0;
		if (kind->takes == ONLY_BUILT_IN)
			return mp_usage_error(
				"%s runs only its own workloads, whose counts are known; leave out -p, --comm and PROGRAM",
				name);
		return mp_usage_error(
			"%s times a program from start to end; give '-- PROGRAM', without --duration",
			name);
	}
	return mp_usage_error(
		"there is no check '%s'; %s", name,
		suggest_phrase(
			&suggestion, "",
			"choose overhead, stability, sensitivity or microbench, and put '--' before a program"));
}

/*
 * mem-window itself says what it can measure, and why not the rest. Counters take turns, so where
 * there are any the run must last until each has had one, or it would seem to be missing.
 */
static int learn_abilities(struct abilities *abilities, const char *root)
{
	const char *log = TEXTF("%s/idle/log", root);
	int err = trial_run(
		&abilities->idle,
		&(struct subject){ WORKLOAD("mixed", timer_has_counters() ? "300" : "0") }, NULL,
		TEXTF("%s/idle", root));

	if (!err)
		child_relay_notes(log);
	return err ?: child_read_notes(&abilities->notes, log);
}

static struct check plan_check(struct validate *validate, const struct kind *kind)
{
	bool is_built_in = !takes_subject(kind, validate);

	return (struct check){
		.folder = validate->folder,
		.abilities = &validate->abilities,
		.subject = is_built_in ? (struct subject){ kind->built_in } : validate->subject,
		.is_built_in = is_built_in,
		.rounds = validate->rounds ?: (is_built_in ? kind->built_in_rounds : kind->rounds),
		.windows = validate->windows,
		.sample_rates = validate->sample_rates,
	};
}

static void check_fini(struct check *check)
{
	buf_fini(&check->finding);
	buf_fini(&check->advice);
}

/* Each row is printed when its check ends, so the columns have fixed widths. */
static const struct text_table verdict_table = {
	.columns = { { .is_left = true, .min_width = 11 },
		     { .is_left = true, .min_width = 12 },
		     { .is_left = true } },
	.nr_columns = 3,
	.gap = 2,
};

static const struct text_table advice_table = {
	.columns = { { .is_left = true }, { .is_left = true } },
	.nr_columns = 2,
	.indent = 2,
	.gap = 2,
};

static int run_check(struct validate *validate, const struct kind *kind)
{
	guarded(check_fini) struct check check = plan_check(validate, kind);
	auto_buf struct buf cells = {}, line = {};
	int err = kind->run(&check) ?: report_conclude(&check, kind->name);

	if (err)
		return err;
	if (check.verdict == VERDICT_FAIL || check.verdict == VERDICT_UNMEASURED ||
	    (validate->is_strict && check.verdict != VERDICT_PASS))
		words_add(&validate->unmet, kind->name);
	buf_puts(&validate->advice, buf_string(&check.advice));
	buf_printf(&cells, "%s\t%s\t%s%s\n", kind->name, verdict_name(check.verdict),
		   buf_string(&check.finding),
		   check.is_built_in && has_subject(validate) ? " (built-in workload)" : "");
	text_table_put(&line, &verdict_table, &cells);
	return sink_print(&line);
}

static int conclude(struct validate *validate)
{
	auto_buf struct buf text = {};
	int err;

	if (validate->advice.size)
		buf_puts(&text, "\nRecommended:\n");
	text_table_put(&text, &advice_table, &validate->advice);
	buf_printf(&text, "\nReport: %s/" REPORT_NAME "\n", validate->folder);
	err = sink_print(&text);
	if (!err && validate->unmet.size)
		return mp_error(ERANGE, "these checks did not pass: %s",
				buf_string(&validate->unmet));
	return err;
}

static int run_checks(const struct mp_command *command)
{
	const struct mp_strings *names = &command->operands;
	struct validate *validate = command->state;
	const struct check any = plan_check(validate, kinds);
	int err = choose_subject(validate, command->program) ?: sensitivity_check_lists(&any);
	bool has_sensitivity = !names->nr;
	auto_close int lock = -1;

	for (size_t i = 0; !err && i < names->nr; i++) {
		err = choose_check(validate, names->items[i]);
		has_sensitivity |= strcmp(names->items[i], "sensitivity") == 0;
	}
	if (err)
		return err;
	/* The core checks a verb's options only when the command line has a single verb. */
	if (!has_sensitivity && mp_command_option_given(command, "windows sample-rates"))
		return mp_usage_error(
			"--windows and --sample-rates apply only to the check 'sensitivity'; add that check, or leave out these options");
	if (!*validate->folder)
		return mp_usage_error("-o needs the name of a folder");
	lock = lock_folder(validate->folder, "validate");
	err = lock < 0 ? lock : learn_abilities(&validate->abilities, validate->folder);
	array_for_each(kind, kinds) {
		if (!err && (!names->nr || validate->is_chosen[kind - kinds]))
			err = run_check(validate, kind);
	}
	return err ?: conclude(validate);
}

/* The checks run this program again, with the internal verbs "workload" and "timer". */
static int validate_main(const struct mp_command *command)
{
	int result;
	const struct mp_strings *words = &command->operands;
	struct validate *validate = command->state;
	const char *folder = mp_command_option_given(command, "output") ? validate->folder : NULL;

	if (words->nr == 3 && strcmp(words->items[0], "workload") == 0 &&
	    isdigit((u8)*words->items[2]))
		return workload_run(words->items[1], strtoull(words->items[2], NULL, 10), folder);
	if (words->nr == 1 && strcmp(words->items[0], "timer") == 0 && command->program && folder)
		return timer_run((const char *const *)command->program, folder);
	result = run_checks(command);
	strings_fini(&validate->abilities.notes);
	buf_fini(&validate->advice);
	buf_fini(&validate->unmet);
	return result;
}

#define AT(member) offsetof(struct validate, member)

static const struct mp_option validate_options[] = {
	{ "output", 'o', MP_OPTION_STRING, AT(folder), "DIR",
	  "Write the report, the tables and the recorded runs into this folder",
	  .default_value = "memprof-validation", .completion = MP_COMPLETE_FOLDER },
	{ "pid", 'p', MP_OPTION_STRING, AT(pids), "PID,...",
	  "Run the stability and sensitivity checks on these running processes", .alias = "pids",
	  .completion = MP_COMPLETE_PID, .flags = MP_OPTION_COMMAS },
	{ "comm", 0, MP_OPTION_STRING, AT(comm), "NAME,...",
	  "Run the stability and sensitivity checks on the running processes with these names or globs",
	  .completion = MP_COMPLETE_PROCESS_NAME, .flags = MP_OPTION_COMMAS },
	{ "duration", 0, MP_OPTION_SECONDS, AT(duration_ns), "SECONDS",
	  "End each run after this time, and compare rates instead of totals (default: 2 with -p or --comm)",
	  NS_PER_MS, 86400 * NS_PER_SEC },
	{ "repeat", 0, MP_OPTION_UINT, AT(rounds), "ROUNDS",
	  "Run each check for this many rounds. More rounds give narrower confidence intervals", 3,
	  MAX_ROUNDS },
	{ "windows", 0, MP_OPTION_STRING, AT(windows), "SECONDS,...",
	  "Compare these window lengths with mem-window's default of 1 s",
	  .default_value = "0.01,0.1,0.5,2,5", .flags = MP_OPTION_COMMAS },
	{ "sample-rates", 0, MP_OPTION_STRING, AT(sample_rates), "PERIOD,...",
	  "Compare these sample periods with mem-window's default of 10007",
	  .default_value = "2003,50021", .flags = MP_OPTION_COMMAS },
	{ "strict", 0, MP_OPTION_FLAG, AT(is_strict), NULL,
	  "Also exit with status 1 if a verdict is 'caution' or 'inconclusive'" },
	{}
};

static const struct mp_verb validate_verbs[] = {
	{ "microbench", "Check that workloads with known counts are measured to within 1%",
	  "[options]", "output strict" },
	{ "stability", "Check that repeated runs agree (coefficient of variation under 10%)",
	  "[options] [-- PROGRAM ARGS]", "output pid comm duration repeat strict",
	  MP_RUNS_PROGRAM },
	{ "sensitivity",
	  "Check that the window length, sample rate and probes change counts by under 10%",
	  "[options] [-- PROGRAM ARGS]", NULL, MP_RUNS_PROGRAM },
	{ "overhead", "Check that mem-window slows a program down by at most 5%",
	  "[options] [-- PROGRAM ARGS]", "output repeat strict", MP_RUNS_PROGRAM },
	{}
};

static const struct mp_help validate_help = {
	.topic = MP_TOPIC_CHECKS,
	.examples = "  memprof validate\n"
		    "  memprof validate overhead --repeat 30 -- gcc -O2 -c big.c\n"
		    "  memprof validate stability sensitivity -p PID --duration 5\n",
};

static const struct mp_profiler validate_profiler = {
	.version = MP_INTERFACE_VERSION,
	.flags = MP_RUNS_PROGRAM | MP_REPEATS_VERBS,
	.name = "validate",
	.summary = "Check whether mem-window's numbers can be trusted on this machine",
	.usage = "[CHECK]... [options] [-- PROGRAM ARGS]",
	.help = "With no CHECK, validate runs all four checks on built-in workloads, which takes about a\n"
		"minute. Checks that write to the same folder are combined in one report. The exit status is\n"
		"1 if a check fails or cannot measure anything. PROGRAM is run dozens of times, with no\n"
		"standard input, and must exit with status 0 each time.\n",
	.options = validate_options,
	.verbs = validate_verbs,
	.max_operands = ARRAY_SIZE(kinds),
	.state_size = sizeof(struct validate),
	.main = validate_main,
	.more_help = &validate_help,
};
MP_REGISTER(validate_profiler);
