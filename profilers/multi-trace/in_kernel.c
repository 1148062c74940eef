// SPDX-License-Identifier: GPL-2.0-only
/* Takes the pairs and figures of multi-trace from the kernel. */
#include <memprof/summary.h>

#include "profilers/multi-trace/multi_trace.h"

static int add_figures(struct mp_node *node, size_t step, const struct mp_pair_figures *figures)
{
	struct hop *hop = &((struct multi_trace *)mp_state(node))->hops[step];

	for (size_t i = 0; i < ARRAY_SIZE(figures->latencies); i++) {
		const struct mp_latencies *from = &figures->latencies[i];
		struct histogram part = { from->count, from->min_ns, from->max_ns, from->sum_ns };

		memcpy(part.buckets, from->buckets, sizeof(part.buckets));
		histogram_merge(&hop->interval.latencies[i], &part);
	}
	hop->interval.unmatched_starts += figures->unmatched_starts;
	hop->interval.unmatched_ends += figures->unmatched_ends;
	hop->nr_in_kernel = figures->waiting;
	return 0;
}

static int take_slow_pair(struct mp_node *node, size_t step, const struct mp_value *key,
			  const struct mp_record *start, const struct mp_record *end,
			  bool spans_loss)
{
	const struct pair pair = {
		.start = start, .end = end, .key = *key, .spans_loss = spans_loss
	};
	struct multi_trace *state = mp_state(node);

	histogram_add(&state->hops[step].interval.latencies[spans_loss],
		      end->time_ns - start->time_ns);
	state->interval_has_slow_pair = true;
	return multi_trace_show_pair(node, &pair, NULL);
}

static const char *obstacle_for(struct mp_node *node)
{
	const struct multi_trace *state = mp_state(node);

	for (size_t i = 0; i < mp_nr_inputs(node); i++) {
		const struct step_input *input = step_input_of(state, mp_input(node, i));

		if (input->role || input->is_untraced)
			return "role= and untraced work in user space";
	}
	if (state->detail.text || state->per_key || state->is_cycle)
		return "--detail, --perins and --cycle work in user space";
	if (state->shows_pairs && mp_option_given(node, "exit-N"))
		return "with -N, the totals must stop at the last pair that is shown";
	if (state->shows_pairs && !state->than_ns)
		return "every pair is shown";
	return NULL;
}

int multi_trace_offer_to_kernel(struct mp_node *node)
{
	const struct multi_trace *state = mp_state(node);
	auto_free struct mp_paired_input *inputs = calloc(mp_nr_inputs(node), sizeof(*inputs));
	struct mp_pairing pairing = { .inputs = inputs,
				      .max_waiting = state->max_keys,
				      .add = add_figures,
				      .slow = state->shows_pairs ? take_slow_pair : NULL,
				      .slow_ns = state->than_ns,
				      .take_over = multi_trace_start_pair,
				      .obstacle = obstacle_for(node) };

	if (!inputs)
		return -ENOMEM;
	for (size_t i = 0; i < mp_nr_inputs(node); i++) {
		const struct mp_event *event = mp_input(node, i);
		const struct step_input *input = step_input_of(state, event);

		if (!input->is_untraced)
			inputs[pairing.nr_inputs++] =
				(struct mp_paired_input){ event, input->key, input->step };
	}
	return mp_pair_inputs(node, &pairing);
}
