// SPDX-License-Identifier: GPL-2.0-only
#include <linux/sched.h>

#include "core/lib/base/words.h"
#include "core/lib/perf/cpus.h"
#include "core/lib/symbols/registers.h"
#include "profilers/profile/conditions.h"
#include "profilers/profile/kernel_options.h"

#include "profilers/profile/conditions.skel.h"

#define OPTION_NAMES "prio sched-policy nr-running-min nr-running-max irqs-disabled"

static int read_priorities(struct sample_conditions *conditions, const char *text)
{
	auto_ints int_vec priorities = {};

	/* It is written as a list of CPUs is. */
	if (cpus_parse(&priorities, text) || priorities.items[priorities.nr - 1] >= NR_PRIORITIES)
		return mp_usage_error(
			"--prio takes the kernel's priorities from 0 to 139, without repeats, such as 0-99,120, not '%s'",
			text);
	vec_for_each(priority, &priorities)
		conditions->priorities[*priority] = 1;
	conditions->by_priority = true;
	return 0;
}

static int read_policies(struct sample_conditions *conditions, const char *text)
{
	auto_free char *copy = strdup(text);

	for (char *rest = copy; rest;) {
		const char *name = strsep(&rest, ",");
		int policy = *name - '0';

		if (!has_word("0 1 2 3 5 6 7", name)) {
			policy = words_choose("--sched-policy", name, POLICY_NAMES);
			policy += policy > SCHED_BATCH;
		}
		if (policy < 0)
			return policy;
		conditions->policies |= 1U << policy;
	}
	return copy ? 0 : -ENOMEM;
}

static int read_irqs(struct sample_conditions *conditions, const char *text, bool is_clock)
{
	conditions->by_irqs = true;
	conditions->irqs_disabled = *text != '0';
	if (!IS_X86)
		return mp_usage_error("--irqs-disabled works only on x86; leave it out");
	if (conditions->irqs_disabled && is_clock)
		return mp_usage_error(
			"--irqs-disabled needs a cycle counter, since cpu-clock cannot interrupt code that has disabled interrupts; use a machine with a PMU, without --cpu-clock");
	return 0;
}

static int read_options(struct sample_conditions *conditions, const struct kernel_options *options,
			const struct mp_node *node, bool is_clock)
{
	int err = options->priorities ? read_priorities(conditions, options->priorities) : 0;

	if (!err && options->policies)
		err = read_policies(conditions, options->policies);
	if (!err && options->irqs_disabled)
		err = read_irqs(conditions, options->irqs_disabled, is_clock);
	conditions->by_running = mp_option_given(node, "nr-running-min nr-running-max");
	conditions->min_running = options->min_running;
	conditions->max_running =
		mp_option_given(node, "nr-running-max") ? options->max_running : UINT64_MAX;
	if (!err && conditions->min_running > conditions->max_running)
		return mp_usage_error("--nr-running-min is above --nr-running-max; swap them");
	return err;
}

static int load(struct conditions_bpf *bpf, const struct mp_node *node)
{
	int err = conditions_bpf__load(bpf);

	if (err == -EPERM)
		return mp_refuse(
			node, OPTION_NAMES,
			"it needs BPF; run memprof as root, or with CAP_BPF and CAP_PERFMON");
	if (err)
		return mp_error(
			-err,
			"the kernel refuses profile's BPF filter: %m; it needs a kernel with BTF%s",
			bpf->rodata->conditions.by_running ? " and CONFIG_FAIR_GROUP_SCHED" : "");
	return 0;
}

int kernel_options_apply(const struct kernel_options *options, struct mp_node *node,
			 const struct mp_event *event, bool is_clock)
{
	struct conditions_bpf *bpf;
	int err;

	if (mp_is_replay(node))
		return mp_refuse(
			node, OPTION_NAMES,
			"a recording lacks the data that this option tests; give the option when you record, with --record");
	if (!mp_option_given(node, OPTION_NAMES))
		return 0;
	bpf = conditions_bpf__open();
	if (!bpf)
		return -ENOMEM;
	err = read_options((void *)&bpf->rodata->conditions, options, node, is_clock);
	err = err ?: load(bpf, node);
	err = err ?: mp_bpf_filter_samples(node, event, bpf_program__fd(bpf->progs.keep_sample));
	conditions_bpf__destroy(bpf);
	return err;
}
