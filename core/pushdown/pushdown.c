// SPDX-License-Identifier: GPL-2.0-only
/* The taps of a run, from its start to its end. */
#include "core/pushdown/outlet.h"
#include "core/pushdown/tap.h"
#include "core/pushdown/user_strings.h"

static bool runs_for(const struct tap *tap, const struct mp_node *node)
{
	return tap->hook && !tap->is_collected && (!node || tap->source->node == node);
}

int pushdown_start(struct pushdown *pushdown, u64 start_ns,
		   u64 (*end_ns_of)(const struct mp_node *))
{
	int err = follower_start(&pushdown->follower, pushdown->stream->target);

	pushdown->start_ns = start_ns;
	vec_for_each(tap, &pushdown->taps)
		err = err ?: (*tap)->hook ? outlet_connect((*tap)->outlet, (*tap)->outlets_fd) : 0;
	err = err ?: user_strings_start(pushdown->strings);
	vec_for_each(hook, &pushdown->hooks)
		err = err ?: hook_start(*hook);
	vec_for_each(tap, &pushdown->taps) {
		if (!err && (*tap)->hook)
			tap_start(*tap, end_ns_of((*tap)->source->node));
	}
	return err;
}

void pushdown_stop(struct pushdown *pushdown, const struct mp_node *node)
{
	pushdown_count_lost(pushdown);
	vec_for_each(tap, &pushdown->taps) {
		if (runs_for(*tap, node))
			tap_stop(*tap);
	}
}

/*
 * The kernel does not say which of a program's taps the skipped events were for. A skipped fork
 * affects all taps.
 */
static void add_missed(struct pushdown *pushdown, const struct hook *hook, u64 count)
{
	const struct mp_node *told = NULL;

	vec_for_each(at, &pushdown->taps) {
		struct tap *tap = *at;

		if (!runs_for(tap, NULL) || (tap->hook != hook && hook->kind != HOOK_RAW) ||
		    !tap_cpu(tap, tap->source->cpus.items[0])->stop_ns)
			continue;
		if (tap->job == &pairs_job)
			pairing_doubt(tap->pairing);
		if (tap->source->node == told)
			continue;
		told = tap->source->node;
		pushdown->nr_missed += count;
		mp_add_lost(tap->source->node, count);
	}
}

void pushdown_count_lost(struct pushdown *pushdown)
{
	user_strings_count_lost(pushdown->strings);
	vec_for_each(hook, &pushdown->hooks) {
		u64 count = hook_take_missed(*hook);

		if (count)
			add_missed(pushdown, *hook, count);
	}
}

void pushdown_measure(struct pushdown *pushdown, const struct mp_node *node)
{
	vec_for_each(tap, &pushdown->taps) {
		if (runs_for(*tap, node) && (*tap)->job == &groups_job)
			groups_measure(*tap);
	}
}

int pushdown_collect(struct pushdown *pushdown, const struct mp_node *node, u64 end_ns,
		     bool is_last)
{
	bool has_collected = false;
	int err = 0;

	vec_for_each(tap, &pushdown->taps) {
		if (err || !runs_for(*tap, node) || !(*tap)->job)
			continue;
		if (!has_collected)
			pushdown_count_lost(pushdown);
		has_collected = true;
		err = tap_collect(*tap, end_ns, is_last);
	}
	vec_for_each(pairing, &pushdown->pairings)
		err = err ?: has_collected ? pairing_report(*pairing, node) : 0;
	return err;
}
