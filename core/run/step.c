// SPDX-License-Identifier: GPL-2.0-only
/* A step is a second run, whose root gives its records and its text to a node of the first. */
#include <memprof/step.h>

#include "core/command/offer.h"
#include "core/command/registry.h"
#include "core/lib/base/error.h"
#include "core/run/run.h"

static int find_profiler(const struct mp_node *node, const char *name,
			 const struct mp_profiler **out)
{
	*out = registry_find(name);
	if (*out && !(*out)->main)
		return 0;
	return mp_error(EINVAL, "%s runs '%s' as a step, but that is not a profiler",
			node->profiler->name, name);
}

int mp_declare_step(struct mp_node *node, const char *name)
{
	const struct mp_profiler *profiler;
	int err = find_profiler(node, name, &profiler);

	for (size_t i = 0; !err && offer_event(profiler, i); i++)
		err = mp_declare_unfiltered(node, offer_event(profiler, i));
	return err;
}

char *const *mp_program_words(const struct mp_node *node)
{
	return node->run->root->line.program;
}

/* The step's own stack refers to modules that go away with the step. */
static int adopt_stack(const struct run *run, struct mp_record *record)
{
	struct mp_frames frames;
	int err = mp_stack_frames(run->root, record->stack, &frames);

	if (err)
		return err;
	record->stack = mp_stack_from_frames(run->caller, &frames);
	return record->stack ? 0 : -ENOMEM;
}

int step_pass_record(struct run *run, const struct mp_record *record)
{
	const struct mp_step *step = run->step;
	struct mp_record adopted = *record;
	int result = record->stack ? adopt_stack(run, &adopted) : 0;

	if (!result && (step->flags & MP_STEP_SHOWN) && !mp_prints_text(run->caller) &&
	    node_declares(run->caller, record->event))
		result = mp_emit_total(run->caller, &adopted);
	if (!result && step->record && !run->has_given_enough)
		result = step->record(run->caller, &adopted);
	if (result == MP_STEP_ENOUGH) {
		run->has_given_enough = true;
		mp_done(run->root);
	}
	return MIN(result, 0);
}

static int execute(struct run *run, struct mp_node *caller, const struct mp_step *step)
{
	bool prints_text = (step->flags & MP_STEP_SHOWN) && mp_prints_text(caller);
	auto_buf struct buf failure = {};
	int result;

	if (run->root->line.program || mp_option_given(run->root, "output format"))
		return mp_error(EINVAL, "a step of %s must not have a PROGRAM, -o or --format",
				caller->profiler->name);
	run->caller = caller;
	run->step = step;
	run->ending.first_failure = &failure;
	run->root->settings.format = prints_text ? FORMAT_TEXT : FORMAT_JSON;
	sink_chain(&run->writer.sink, &caller->run->writer.sink);

	/* The step may take long, and the user should see what the node has printed. */
	result = sink_flush(&caller->run->writer.sink) ?: run_execute(run);
	mp_add_lost(caller, run->root->lost);
	run->ending.first_failure = NULL;
	return result > 0 ? mp_error(EIO, "%s", buf_string(&failure)) : result;
}

int mp_run_step(struct mp_node *node, const struct mp_step *step)
{
	auto_strings string_vec words = {};
	const struct mp_profiler *profiler;
	int err = find_profiler(node, step->words[0], &profiler);
	bool is_quiet = step->flags & MP_STEP_QUIET, was_muted;
	struct run *run;

	for (size_t i = 1; !err && step->words[i]; i++)
		err = strings_addf(&words, "%s", step->words[i]);
	err = err ?: vec_push(&words, NULL);
	if (err)
		return err;
	run = malloc(sizeof(*run));
	if (!run)
		return -ENOMEM;
	was_muted = is_quiet && error_mute_notes(true);
	err = run_init(run, profiler, words.items) ?: execute(run, node, step);
	run_fini(run);
	if (is_quiet)
		error_mute_notes(was_muted);
	free(run);
	return err;
}
