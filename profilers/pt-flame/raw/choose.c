// SPDX-License-Identifier: GPL-2.0-only
/* Chooses Intel PT where it is available, and otherwise samples. */
#include <memprof/aux.h>

#include "core/lib/base/error.h"
#include "core/lib/perf/perf_open.h"
#include "profilers/pt-flame/input.h"

#define ESTIMATED "the graph is estimated from sampled stacks and off-CPU time, with no call counts"

#ifdef HAVE_LIBIPT
static const struct pt_input *const intel_pt = &intel_pt_input;
#else
static const struct pt_input *const intel_pt;
#endif

static bool recording_has_stacks(struct mp_node *node)
{
	struct mp_kernel_events events = {};
	bool has_stacks = false;

	if (mp_find_events(node, "*", &events))
		error_clear();
	vec_for_each(event, &events)
		has_stacks |= !!(event->attr.sample_type & PERF_SAMPLE_CALLCHAIN);
	vec_fini(&events);
	return has_stacks;
}

static int choose_recorded(struct pt_job *job, const struct pt_input **input)
{
	struct mp_node *node = job->node;
	const char *name = mp_recording_name(node);
	int err = mp_refuse(node, "address-filter", "it needs a live run; leave it out");

	if (err)
		return err;
	if (job->method == METHOD_AUTO && !mp_aux_is_recorded(node) && recording_has_stacks(node)) {
		mp_note("%s has no Intel PT, so " ESTIMATED, name);
		return 0;
	}
	if (!intel_pt)
		return mp_error(
			ENOTSUP,
			"Intel PT is decoded only on x86-64; read %s there, or give pt-flame the text of 'perf script --itrace=b --ns -F+addr,+flags'",
			name);
	*input = intel_pt;
	return mp_refuse(
		node, "duration",
		"it does not shorten a recorded trace; --limit COUNT replays only the first branches");
}

static int choose_live(struct pt_job *job, const struct pt_input **input)
{
	int err = intel_pt ? mp_aux_probe(job->kernel) : -ENODEV;
	const char *obstacle =
		err == -ENODEV ? "this CPU has no Intel PT" : "the kernel refuses Intel PT";

	/* A user who may not trace may not sample either, and opening the trace will say so. */
	if (!err || err == -EACCES || err == -EPERM)
		*input = intel_pt;
	else if (job->method == METHOD_PT)
		return mp_error(ENODEV,
				"%s; without --method pt, the graph is estimated from samples",
				obstacle);
	else
		mp_note("%s, so " ESTIMATED, obstacle);
	return 0;
}

int pt_choose_input(struct pt_job *job, const struct pt_input **input)
{
	bool is_replay = mp_is_replay(job->node);

	if (!is_replay && job->kernel && !perf_features()->kernel)
		return mp_error(EACCES,
				"--kernel needs root, or sysctl kernel.perf_event_paranoid=1");
	*input = &sampled_input;
	if (job->method != METHOD_SAMPLED)
		return is_replay ? choose_recorded(job, input) : choose_live(job, input);
	if (mp_aux_is_recorded(job->node))
		return mp_usage_error(
			"%s holds Intel PT, and not samples; leave out --method sampled",
			mp_recording_name(job->node));
	mp_note(ESTIMATED);
	return 0;
}
