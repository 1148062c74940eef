// SPDX-License-Identifier: GPL-2.0-only
/* multi-trace: the latency from one event to another with the same key. */
#include "profilers/multi-trace/multi_trace.h"

static void release_start(void *start)
{
	free(((struct start *)start)->record);
}

static int multi_trace_setup(struct mp_node *node)
{
	struct multi_trace *state = mp_state(node);
	int err;

	state->shows_pairs = mp_option_given(node, "than only-than");
	err = detail_setup(node) ?: steps_open(node);
	if (err)
		return err;
	if (!state->shows_pairs)
		mp_note_unused_stacks(node, "--than or --flame-graph");
	state->hops = calloc(state->names.nr, sizeof(*state->hops));
	if (!state->hops)
		return -ENOMEM;
	for (; state->nr_hops + !state->is_cycle < state->names.nr; state->nr_hops++) {
		struct hop *hop = &state->hops[state->nr_hops];

		hop->from = state->names.items[state->nr_hops];
		hop->to = state->names.items[(state->nr_hops + 1) % state->names.nr];
		key_table_init(&hop->starts, state->max_keys, sizeof(struct start), release_start);
		per_key_init(&hop->keys, state->max_keys);
	}
	err = multi_trace_declare(node) ?: multi_trace_offer_to_kernel(node);
	return err || !state->detail.text ? err : detail_declare(node);
}

/*
 * A ring reports its loss only with its next record, and by then the thread may be running on
 * another CPU. So read the kernel's count of lost records. One read covers all older records.
 */
static void watch_loss(struct mp_node *node, u64 time_ns)
{
	struct multi_trace *state = mp_state(node);

	if (time_ns > state->loss_checked_ns) {
		state->loss_checked_ns = mp_is_replay(node) ? UINT64_MAX : now_ns();
		mp_update_lost(node);
	}
	if (unlikely(mp_nr_gaps(node) != state->gaps_seen)) {
		state->gaps_seen = mp_nr_gaps(node);
		state->doubt_until_ns = MAX(state->doubt_until_ns, time_ns);
	}
	if (unlikely(mp_lost(node) != state->lost_seen)) {
		state->lost_seen = mp_lost(node);
		state->doubt_until_ns = mp_is_replay(node) ? time_ns : now_ns();
	}
}

static int take_slow_pair(struct mp_node *node, const struct key_entry *entry,
			  const struct mp_record *end, bool spans_loss)
{
	struct multi_trace *state = mp_state(node);
	const struct start *start = (const struct start *)entry->value;
	const struct pair pair = { .start = start->record,
				   .end = end,
				   .key = entry->key,
				   .start_number = start->number,
				   .end_number = backlog_end(&state->detail.backlog) - 1,
				   .spans_loss = spans_loss };

	state->interval_has_slow_pair = true;
	return state->detail.text ? detail_take_pair(node, &pair) :
				    multi_trace_show_pair(node, &pair, NULL);
}

static int end_pair(struct mp_node *node, struct hop *hop, const struct mp_value *key,
		    const struct mp_record *record)
{
	const struct multi_trace *state = mp_state(node);
	struct key_entry *entry = key_table_find(&hop->starts, key);
	const struct start *start = entry ? (const void *)entry->value : NULL;
	bool spans_loss;
	u64 latency_ns;
	int err = 0;

	/* An end that came too late to be put in order belongs to an earlier start. */
	if (!start || record->time_ns < start->time_ns) {
		hop->interval.unmatched_ends++;
		return 0;
	}
	spans_loss = start->time_ns < state->doubt_until_ns;
	latency_ns = record->time_ns - start->time_ns;
	histogram_add(&hop->interval.latencies[spans_loss], latency_ns);
	if (state->per_key && !spans_loss)
		err = per_key_add(&hop->keys, key, record, latency_ns);
	if (!err && start->record && latency_ns >= state->than_ns)
		err = take_slow_pair(node, entry, record, spans_loss);
	key_table_remove(&hop->starts, entry);
	return err;
}

int multi_trace_start_pair(struct mp_node *node, size_t step, const struct mp_value *key,
			   const struct mp_record *record)
{
	const struct multi_trace *state = mp_state(node);
	struct hop *hop = &state->hops[step];
	struct key_entry *entry = key_table_find(&hop->starts, key);
	struct start *start;

	hop->interval.unmatched_starts += entry || key->missing;
	if (key->missing)
		return 0;
	if (!entry && key_table_is_full(&hop->starts)) {
		entry = key_table_oldest(&hop->starts);
		hop->interval.evicted++;
	}
	if (entry)
		key_table_remove(&hop->starts, entry);
	entry = key_table_add(&hop->starts, key);
	if (!entry)
		return -ENOMEM;
	start = (struct start *)entry->value;
	start->time_ns = record->time_ns;
	start->number = backlog_end(&state->detail.backlog) - 1;
	if (!state->shows_pairs && !mp_has_graph(node))
		return 0;
	start->record = mp_record_copy(record);
	return start->record ? 0 : -ENOMEM;
}

static u64 role_of(const struct step_input *input, const struct mp_record *record)
{
	struct mp_value role;

	if (!input->role)
		return ROLE_START | ROLE_END;
	role = mp_expr_evaluate(input->role, record);
	return role.missing ? 0 : role.integer;
}

static int multi_trace_record(struct mp_node *node, const struct mp_record *record)
{
	struct multi_trace *state = mp_state(node);
	const struct step_input *input = step_input_of(state, record->event);
	struct mp_value key;
	u64 role;
	int err;

	if (!input)
		return 0;
	watch_loss(node, record->time_ns);
	state->end_ns = MAX(state->end_ns, record->time_ns);
	err = state->detail.text ? detail_add(node, record) : 0;
	if (err || input->is_untraced)
		return err;
	role = role_of(input, record);
	key = mp_expr_evaluate(input->key, record);
	if ((role & ROLE_END) && (input->step || state->is_cycle))
		err = end_pair(node, &state->hops[(input->step ?: state->nr_hops) - 1], &key,
			       record);
	if (!err && (role & ROLE_START) && input->step < state->nr_hops)
		err = multi_trace_start_pair(node, input->step, &key, record);
	return err;
}

static void move_to_totals(struct multi_trace *state)
{
	for (struct hop *hop = state->hops; hop < state->hops + state->nr_hops; hop++) {
		for (size_t i = 0; i < ARRAY_SIZE(hop->total.latencies); i++)
			histogram_merge(&hop->total.latencies[i], &hop->interval.latencies[i]);
		hop->total.unmatched_starts += hop->interval.unmatched_starts;
		hop->total.unmatched_ends += hop->interval.unmatched_ends;
		hop->total.evicted += hop->interval.evicted;
		memset(&hop->interval, 0, sizeof(hop->interval));
		per_key_end_interval(&hop->keys);
	}
	state->interval_has_slow_pair = false;
}

static int multi_trace_interval(struct mp_node *node, uint64_t start_ns, uint64_t end_ns)
{
	struct multi_trace *state = mp_state(node);
	int err;

	state->end_ns = end_ns;
	err = detail_advance(node, end_ns >= mp_end_ns(node) ? UINT64_MAX : end_ns);
	if (!err && mp_interval_ns(node) &&
	    (state->interval_has_slow_pair || !mp_option_given(node, "only-than")))
		err = multi_trace_report(node, false, start_ns);
	move_to_totals(state);
	return err;
}

static int multi_trace_finish(struct mp_node *node)
{
	struct multi_trace *state = mp_state(node);

	/* -N can end the run within an interval. */
	state->end_ns = MAX(state->end_ns, mp_start_ns(node));
	move_to_totals(state);
	return detail_advance(node, UINT64_MAX) ?:
						  multi_trace_report(node, true, mp_start_ns(node));
}

static void multi_trace_destroy(struct mp_node *node)
{
	struct multi_trace *state = mp_state(node);

	for (size_t i = 0; i < state->nr_hops; i++) {
		key_table_clear(&state->hops[i].starts);
		key_table_clear(&state->hops[i].keys);
	}
	detail_fini(&state->detail);
	steps_close(state);
	mp_key_printer_free(state->key_printer);
	free(state->hops);
}

static const struct mp_option multi_trace_options[] = {
	{ "event", 'e', MP_OPTION_EVENTS, offsetof(struct multi_trace, selectors), "EVENT,...",
	  "The events or profilers of one step; see 'memprof trace --help'. Repeat -e for each step. multi-trace has four more attributes. key=EXPR sets the event's key. printkey=EXPR formats the key. role=EXPR lets the event only start a pair (1) or only end a pair (2). untraced marks an event that is not paired, and is only shown by --detail" },
	{ "key", 'k', MP_OPTION_STRING, offsetof(struct multi_trace, key_text), "EXPR",
	  "The key for events that have no key= attribute (default: the thread)" },
	{ "than", 0, MP_OPTION_NANOSECONDS, offsetof(struct multi_trace, than_ns), "TIME",
	  "Show each pair that takes this long or longer, such as 100us. A bare number is in ns. With -g, show the stacks of both events" },
	{ "only-than", 0, MP_OPTION_NANOSECONDS, offsetof(struct multi_trace, than_ns), "TIME",
	  "Like --than, but with -i, print only the intervals that have a slow pair" },
	{ "detail", 0, MP_OPTION_OPTIONAL, offsetof(struct multi_trace, detail.text), "WHICH,...",
	  "With --than: show the events within each slow pair. sametid, samepid, samecpu and samekey keep only the events that have the pair's thread, process, CPU or key. Add 1 to compare only with the pair's start, or 2 for its end. -TIME and +TIME add the events before and after the pair. hide<TIME hides events that are less than TIME from both neighbours",
	  .choices = "sametid samepid samecpu samekey",
	  .flags = MP_OPTION_COMMAS | MP_OPTION_OPEN_CHOICES },
	{ "max-detail", 0, MP_OPTION_SIZE, offsetof(struct multi_trace, detail.max_bytes), "BYTES",
	  "Use at most this much memory to keep events for --detail", 64 << 10,
	  .default_value = "64M" },
	{ "perins", 0, MP_OPTION_FLAG, offsetof(struct multi_trace, per_key), NULL,
	  "Show the latencies of each key too", .alias = "per-key" },
	{ "cycle", 0, MP_OPTION_FLAG, offsetof(struct multi_trace, is_cycle), NULL,
	  "Also measure from the last step back to the first. With one step, measure from each event to the next" },
	{ "max-keys", 0, MP_OPTION_UINT, offsetof(struct multi_trace, max_keys), "COUNT",
	  "Keep at most this many unpaired events of each step, and drop the oldest first. This is also the most keys that --perins shows",
	  1, 1 << 24, .default_value = "65536" },
	{},
};

static const struct mp_help multi_trace_help = {
	.topic = MP_TOPIC_TIME,
	.examples =
		"  memprof multi-trace " MULTI_TRACE_EXAMPLE " -p PID\n"
		"  memprof multi-trace " MULTI_TRACE_EXAMPLE " --than 1ms -g -p PID\n"
		"  memprof multi-trace -e uprobe:serve -e uretprobe:serve -e 'page-faults//untraced/' --than 5ms --detail=sametid -p PID\n"
		"  memprof multi-trace -e sched:sched_wakeup -e 'sched:sched_switch//key=next_pid/' -k pid\n",
	.events = (const struct mp_event *const[]){ &multi_trace_event, NULL },
	.hints =
		(const struct mp_hint[]){
			{ "--impl",
			  "the report always has the latencies and the counts of unpaired events; for allocations, use 'memprof heap --alloc --free'" },
			{ "--lower", "use --than 0 --filter 'latency_ns < NS'" },
			{ "--heatmap", "with -i and --format json, each interval has a histogram" },
			{},
		},
};

static const struct mp_profiler multi_trace_profiler = {
	.version = MP_INTERFACE_VERSION,
	.flags = MP_ORDERED | MP_OWN_TEXT,
	.name = "multi-trace",
	.summary = "Measure the latency from one event to another",
	.usage = "-e EVENT,... -e EVENT,... [options] [-- PROGRAM ARGS]",
	.help = "Each -e is a step. Each event is paired with the latest event of the previous step that has\n"
		"the same key. The latencies are printed at the end, and with -i after each interval too.\n",
	.options = multi_trace_options,
	.state_size = sizeof(struct multi_trace),
	.setup = multi_trace_setup,
	.record = multi_trace_record,
	.interval = multi_trace_interval,
	.finish = multi_trace_finish,
	.destroy = multi_trace_destroy,
	.attributes = (const char *const[]){ "key", "printkey", "role", "untraced", NULL },
	.more_help = &multi_trace_help,
};
MP_REGISTER(multi_trace_profiler);
