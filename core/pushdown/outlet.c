// SPDX-License-Identifier: GPL-2.0-only
#include <bpf/bpf.h>

#include "core/pushdown/outlet.h"

int outlet_add(struct pushdown *pushdown, struct mp_node *node, struct relay *relay,
	       struct source **out)
{
	static const struct mp_event event = { "the records that BPF sends" };
	const struct perf_event_attr attr = { .type = PERF_TYPE_SOFTWARE,
					      .config = PERF_COUNT_SW_BPF_OUTPUT,
					      .sample_period = 1,
					      .sample_type = PERF_SAMPLE_RAW };
	struct sources *sources = pushdown->sources;
	int err = sources_add(sources, pushdown->stream->target,
			      &(struct source_request){ node, &event, &attr, -1 });

	if (err)
		return err;
	*out = sources->list.items[sources->list.nr - 1];
	/*
	 * The event does not wait for an exec, and the BPF program has already chosen the threads.
	 */
	(*out)->is_machine_wide = (*out)->hears_others = true;
	(*out)->relay = relay;
	return 0;
}

int outlet_connect(const struct source *outlet, int map_fd)
{
	vec_for_each(binding, &outlet->bindings) {
		if (bpf_map_update_elem(map_fd, &(*binding)->cpu, &(*binding)->fd, BPF_ANY))
			return mp_error(errno, "cannot connect BPF to the ring of CPU %d: %m",
					(*binding)->cpu);
	}
	return 0;
}

void outlet_put_send(struct mp_bpf_code *code, int map_fd)
{
	code_alu(code, BPF_MOV, BPF_REG_1, HOOK_CONTEXT);
	code_map(code, BPF_REG_2, map_fd);
	code_constant(code, BPF_REG_3, BPF_F_CURRENT_CPU);
	code_call(code, BPF_FUNC_perf_event_output);
}
