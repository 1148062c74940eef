// SPDX-License-Identifier: GPL-2.0-only
#include "core/base/escape.h"
#include "core/explain.h"
#include "core/expressions.h"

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

static void put_source(struct buf *out, const struct source *source)
{
	auto_buf struct buf filter = {};

	buf_printf(out, "%s: type %u, config %#llx, ", source->event->name, source->attr.type,
		   (unsigned long long)source->attr.config);
	if (source->cpus.nr && source->cpus.items[0] < 0)
		buf_puts(out, "on any CPU\n");
	else
		buf_printf(out, "on %zu CPU%s\n", source->cpus.nr, plural(source->cpus.nr));
	put_terms(out, &source->plan);
	put_terms(out, &source->output_plan);
	source_put_kernel_filter(source, &filter);
	if (filter.size) {
		buf_printf(out, "  %-12s", "as ftrace");
		escape_text(out, filter.data, filter.size);
		buf_putc(out, '\n');
	}
}

static int put_output_filter(struct buf *out, const struct mp_node *node,
			     const struct mp_event *event)
{
	const struct expr *filter = map_get(&node->filters, (uintptr_t)event);
	guarded(expr_plan_fini) struct expr_plan plan = {};
	int err = filter ? expression_plan(node->run, filter, &plan) : 0;

	buf_printf(out, "%s: emitted by memprof\n", event->name);
	put_terms(out, &plan);
	return err;
}

int explain_run(struct run *run, struct buf *out)
{
	int err = 0;

	vec_for_each(source, &run->capture.sources.list)
		put_source(out, *source);
	vec_for_each(node, &run->nodes) {
		vec_for_each(event, &(*node)->outputs) {
			if (!err && !((*node)->profiler->flags & MP_FORWARDS))
				err = put_output_filter(out, *node, *event);
		}
	}
	return err;
}
