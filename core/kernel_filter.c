// SPDX-License-Identifier: GPL-2.0-only
#include <sys/ioctl.h>

#include "core/base/escape.h"
#include "core/procfs.h"
#include "core/run.h"

static void keep_in_user_space(struct expr_plan *plan, const char *why)
{
	free(take(plan->filter));
	vec_for_each(term, &plan->terms)
		term->why_user = term->why_user ?: why;
}

static int plan_ftrace(const struct expr *filter, struct expr_plan *plan)
{
	const struct expr_ftrace_options options = { proc_in_initial_pid_namespace(),
						     tracepoint_field_type };

	return filter ? expr_plan_ftrace(filter, &options, plan) : 0;
}

int kernel_filter_plan(struct source *source, const struct expr *output_filter)
{
	struct kernel_filter *filter = &source->kernel_filter;
	int err = plan_ftrace(source->filter, &filter->plan);

	err = err ?: plan_ftrace(output_filter, &filter->output_plan);
	if (source->node->run->root->settings.no_pushdown) {
		keep_in_user_space(&filter->plan, "--no-pushdown");
		keep_in_user_space(&filter->output_plan, "--no-pushdown");
	}
	if (source->exec || (source->filter && expr_has_effects(source->filter)))
		keep_in_user_space(&filter->output_plan,
				   "the event's own expression must see every record");
	return err;
}

static void put_ftrace(const struct kernel_filter *filter, struct buf *out)
{
	const char *own = filter->plan.filter, *common = filter->output_plan.filter;

	/* Each is a chain of &&, so they need no parentheses. */
	buf_printf(out, "%s%s%s", own ?: "", own && common ? " && " : "", common ?: "");
}

void kernel_filter_apply(struct source *source, int fd)
{
	struct kernel_filter *filter = &source->kernel_filter;
	auto_buf struct buf text = {};

	if (filter->refused || (!filter->plan.filter && !filter->output_plan.filter))
		return;
	put_ftrace(filter, &text);
	filter->refused = ioctl(fd, PERF_EVENT_IOC_SET_FILTER, buf_string(&text));
	if (filter->refused)
		mp_note("the kernel refused the filter of %s (%s), so all of it runs in user space",
			source->event->name, strerror(errno));
}

static void put_terms(struct buf *out, const struct expr_plan *plan)
{
	vec_for_each(term, &plan->terms) {
		buf_printf(out, "  %-12s", term->why_user ? "user space" : "kernel");
		escape_text(out, term->source.data, term->source.size);
		if (term->why_user)
			buf_printf(out, "    (%s)", term->why_user);
		buf_putc(out, '\n');
	}
}

void kernel_filter_explain(const struct source *source, struct buf *out)
{
	const struct kernel_filter *filter = &source->kernel_filter;
	auto_buf struct buf text = {};

	put_terms(out, &filter->plan);
	put_terms(out, &filter->output_plan);
	put_ftrace(filter, &text);
	if (text.size) {
		buf_printf(out, "  %-12s", "as ftrace");
		escape_text(out, text.data, text.size);
		buf_putc(out, '\n');
	}
}

int kernel_filter_explain_emitted(const struct expr *filter, struct buf *out)
{
	guarded(expr_plan_fini) struct expr_plan plan = {};
	int err = plan_ftrace(filter, &plan);

	put_terms(out, &plan);
	return err;
}

void kernel_filter_fini(struct kernel_filter *filter)
{
	expr_plan_fini(&filter->plan);
	expr_plan_fini(&filter->output_plan);
}
