// SPDX-License-Identifier: GPL-2.0-only
/* Chooses how each metric is measured. */
#include "core/lib/base/error.h"
#include "core/lib/perf/perf_open.h"
#include "profilers/mem-window/mem_window.h"

/* Beyond this, a counter on each thread costs more than one on each CPU. */
enum {
	MAX_TASK_COUNTERS = 2048
};

static u32 wanted_hardware(const struct window_options *options)
{
	return BITS(CYCLES, INSTRUCTIONS) | (options->no_llc ? 0 : LLC_COUNTS) |
	       (options->no_dtlb ? 0 : DTLB_COUNTS) | (options->no_itlb ? 0 : ITLB_COUNTS);
}

static u32 wanted_counts(const struct window_options *options)
{
	u32 faults = FAULT_COUNTS | (options->no_classification ? 0 : CLASS_COUNTS);

	return 1U << SAMPLES | (options->no_fault ? 0 : faults) |
	       (options->no_calls ? 0 : CALL_COUNTS);
}

/* Counters that new threads inherit are exact, as long as a row is a process that is there now. */
static bool inheritance_suffices(const struct mem_window *state, const struct mp_target *target)
{
	struct mp_threads threads = {};
	bool few;

	if (!mp_target_is_tasks(target) || target->inherit || target->some_cpus ||
	    state->windows.per_thread || !perf_features()->inherit_thread)
		return false;
	few = !mp_target_list_threads(target, &threads) &&
	      threads.nr * task_counters_per_thread(&state->counters) <= MAX_TASK_COUNTERS;
	vec_fini(&threads);
	return few;
}

static int drain_kernel(struct mp_node *node)
{
	return kernel_drain(((struct mem_window *)mp_state(node))->kernel);
}

static int load_kernel(struct mp_node *node, struct mem_window *state, bool lacks_perf)
{
	u32 wanted = wanted_counts(&state->options) &
		     ~(lacks_perf && !HAS_TRAP_TRACEPOINTS ? CLASS_COUNTS : 0);
	bool on_tasks = state->hardware.available && inheritance_suffices(state, mp_target(node));
	struct kernel_request request = {
		.node = node,
		.windows = &state->windows,
		.faults = wanted & FAULT_COUNTS,
		.classify = wanted & CLASS_COUNTS,
		.calls = wanted & CALL_COUNTS,
		.call_method = state->options.call_method,
		.lacks_perf = lacks_perf,
		.hardware = state->hardware.available && !on_tasks ? &state->hardware : NULL,
		.event_files = state->samples.event_files,
	};
	int err = kernel_load(&state->kernel, &request);

	if (err)
		return err;
	state->backend = "bpf";
	state->counts_on_tasks = on_tasks;
	state->measured = (struct measured_metrics){ wanted, state->hardware.available };
	return 0;
}

static int use_samples(struct mp_node *node, struct mem_window *state)
{
	const struct mp_target *target = mp_target(node);
	u32 wanted = wanted_counts(&state->options);

	state->backend = "perf_samples";
	state->samples.classify = wanted & CLASS_COUNTS;
	state->counts_on_tasks =
		state->hardware.available && mp_target_is_tasks(target) && !target->some_cpus;
	state->measured.counts = wanted & ~CALL_COUNTS & ~(1U << WRITE_FAULTS);
	state->measured.hardware = state->counts_on_tasks ? state->hardware.available : 0;
	return wanted & FAULT_COUNTS ? samples_open_faults(&state->samples) :
				       mp_watch_tasks(node, MP_WATCH_NAMES);
}

/* One line on what is missing without BPF. @why_not is the reason. */
static void explain_samples(const struct mem_window *state, int bpf_err, const char *why_not)
{
	u32 wanted = wanted_counts(&state->options);
	auto_buf struct buf gains = {};

	if (wanted & CALL_COUNTS)
		buf_puts(&gains, "memory calls, ");
	if (wanted & CLASS_COUNTS)
		buf_puts(&gains, "write faults, ");
	if (!perf_features()->kernel)
		buf_puts(&gains, "faults within system calls, ");
	if (state->hardware.available)
		buf_puts(&gains, state->counts_on_tasks ?
					 "complete hardware counts of short-lived tasks, " :
					 "hardware counts, ");
	if (bpf_err == -EPERM)
		mp_note("running as root would also measure %sand would slow the target less",
			buf_string(&gains));
	else
		mp_note("%s; with BPF, memprof would also measure %sand would slow the target less",
			why_not, buf_string(&gains));
}

static int use_proc(struct mp_node *node, struct mem_window *state, int perf_err)
{
	const struct mp_target *target = mp_target(node);
	int pid = mp_target_is_tasks(target) ? target->tasks.items[0].id.pid : -1;

	perf_open_error(perf_err, "perf events", pid);
	if (target->some_cpus || state->options.emit_events)
		return error_context(perf_err, target->some_cpus ? "-C" : "--emit-events");
	mp_note("only fault totals and RSS are measured, from /proc%s: %s",
		state->windows.per_thread || !mp_target_is_tasks(target) ?
			", and tasks that live for less than a window are missed" :
			"",
		error_message(perf_err));
	error_clear();
	state->backend = "procfs";
	state->scan.count_faults = true;
	state->measured.counts = wanted_counts(&state->options) & FAULT_COUNTS;
	return 0;
}

/* At perf_event_paranoid=3, Debian refuses perf events even to CAP_PERFMON, but not BPF. */
static int do_without_perf(struct mp_node *node, struct mem_window *state, int perf_err)
{
	state->hardware.available = 0;
	if (state->options.emit_events || load_kernel(node, state, true)) {
		error_clear();
		return use_proc(node, state, perf_err);
	}
	perf_open_error(perf_err, "perf events", 0);
	mp_note("hardware counts%s are n/a: %s",
		wanted_counts(&state->options) & ~state->measured.counts ?
			" and the classes of faults" :
			"",
		error_message(perf_err));
	error_clear();
	return kernel_attach(state->kernel, drain_kernel);
}

static int open_event_samples(struct mp_node *node, struct mem_window *state)
{
	const struct window_options *options = &state->options;
	int err = mp_watch_tasks(node, MP_WATCH_CODE) ?:
			  samples_open_misses(&state->samples, &state->hardware,
					      options->sample_period);

	if (err || !options->lbr)
		return err;
	err = samples_open_branches(&state->samples, options->sample_period);
	if (!err)
		state->measured.counts |= BRANCH_COUNTS;
	else if (err != -ENOMEM)
		mp_note("lbr_samples: n/a, since this machine cannot record branch stacks");
	return err == -ENOMEM ? err : 0;
}

int methods_choose(struct mp_node *node, struct mem_window *state)
{
	struct perf_event_attr dummy = perf_dummy_attr();
	int perf_err = mp_probe_event(node, &dummy);
	int err = hardware_probe(&state->hardware, wanted_hardware(&state->options));

	if (err || perf_err)
		return err ?: do_without_perf(node, state, perf_err);
	err = load_kernel(node, state, false);
	if (!err) {
		err = kernel_attach(state->kernel, drain_kernel);
	} else if (err != -ENOMEM && err != -EMFILE) {
		auto_free char *why_not = strdup(error_message(err));
		int bpf_err = err;

		error_clear();
		err = why_not ? use_samples(node, state) : -ENOMEM;
		if (!err)
			explain_samples(state, bpf_err, why_not);
	}
	if (err)
		return err;
	hardware_explain(&state->hardware);
	return state->options.emit_events ? open_event_samples(node, state) : 0;
}
