// SPDX-License-Identifier: GPL-2.0-only
/* Puts a filter into a profiler's own BPF program, and keeps its plan for --explain. */
#include <fcntl.h>

#include "core/lib/proc/procfs.h"
#include "core/run/run.h"
#include "expr/bpf.h"

/* Gives the emptied plan of an event that the node has opened. */
static int find_plan(struct mp_node *node, const struct mp_event *event, struct expr_plan **plan)
{
	vec_for_each(source, &node->run->capture.sources.list) {
		if ((*source)->node != node || (*source)->event != event)
			continue;
		*plan = &(*source)->kernel_filter.plans[0];
		expr_plan_fini(*plan);
		return 0;
	}
	return mp_error(EINVAL, "%s has a filter for the event '%s', but did not open that event",
			node->profiler->name, event->name);
}

int mp_explain_user_filter(struct mp_node *node, const struct mp_event *event,
			   const struct mp_expr *filter, const char *reason)
{
	struct expr_plan *plan = NULL;

	return find_plan(node, event, &plan) ?: expr_plan_user_space(filter, reason, plan);
}

int mp_bpf_filter_samples(struct mp_node *node, const struct mp_event *event, int program_fd)
{
	vec_for_each(source, &node->run->capture.sources.list) {
		struct kernel_filter *filter = &(*source)->kernel_filter;
		int copy;

		if ((*source)->node != node || (*source)->event != event)
			continue;
		if (filter->program_fd || (*source)->filter || event->tracepoint)
			return mp_error(EINVAL, "%s cannot filter the samples of %s with BPF",
					node->profiler->name, event->name);
		copy = fcntl(program_fd, F_DUPFD_CLOEXEC, 1);
		if (copy < 0)
			return mp_error(errno, "cannot copy the descriptor of a BPF program: %m");
		filter->program_fd = copy;
		filter->is_required = true;
	}
	return 0;
}

int mp_bpf_append_filter(struct mp_node *node, const struct mp_event *event,
			 const struct mp_expr *filter, const struct mp_bpf_fields *fields,
			 struct mp_bpf_code *code)
{
	const struct expr_bpf bpf = { *fields, proc_in_initial_pid_namespace() };
	struct expr_plan *plan = NULL;
	int err;

	if (mp_option_given(node, "no-pushdown")) {
		code_alu_imm(code, BPF_MOV, BPF_REG_0, 1);
		return mp_explain_user_filter(node, event, filter, "--no-pushdown");
	}
	err = find_plan(node, event, &plan) ?: expr_plan_bpf(filter, &bpf, code, plan);
	return err || !plan ? err : expr_plan_is_all_in_kernel(plan);
}
