// SPDX-License-Identifier: GPL-2.0-only
/* Keeps the events that a slow pair may yet need, and chooses those that belong to a pair. */
#include "core/lib/base/words.h"
#include "core/lib/output/duration.h"
#include "profilers/multi-trace/multi_trace.h"

#define MIN_TRIM_BYTES ((size_t)64 << 10)
#define MAX_MARGIN_NS (NS_PER_SEC * 86400)
/* Much longer than a record waits in a ring and to be put in order. */
#define TICK_NS (250 * NS_PER_MS)

struct held_pair {
	struct pair pair;
	struct mp_record *start, *end;
	char key_text[];
};

static bool read_margin(const char *text, u64 *margin_ns)
{
	return duration_scan(text, 1, margin_ns) && *margin_ns <= MAX_MARGIN_NS;
}

static bool read_word(struct detail *detail, const char *word)
{
	if (*word == '-')
		return read_margin(word + 1, &detail->before_ns);
	if (*word == '+')
		return read_margin(word + 1, &detail->after_ns);
	if (starts_with(word, "hide<"))
		return read_margin(word + strlen("hide<"), &detail->hide_ns);
	if (!has_word(DETAIL_WORDS, word))
		return false;
	detail->flags |= 1U << words_choose("--detail", word, DETAIL_WORDS);
	return true;
}

/* With no records to tell the time, a quiet target's last slow pair would wait for ever. */
static int tick(struct mp_node *node)
{
	struct detail *detail = &((struct multi_trace *)mp_state(node))->detail;
	u64 complete_ns = mp_delivered_ns(node);

	if (complete_ns == detail->delivered_ns && detail->tick_ns > TICK_NS)
		complete_ns = MAX(complete_ns, detail->tick_ns - TICK_NS);
	detail->delivered_ns = mp_delivered_ns(node);
	detail->tick_ns = now_ns();
	return detail_advance(node, complete_ns);
}

int detail_setup(struct mp_node *node)
{
	struct multi_trace *state = mp_state(node);
	struct detail *detail = &state->detail;
	auto_free char *words = strdup(detail->text ?: "");

	if (!words)
		return -ENOMEM;
	if (!detail->text && mp_option_given(node, "max-detail"))
		return mp_usage_error("--max-detail limits the memory of --detail; give both");
	if (detail->text && !state->shows_pairs)
		return mp_usage_error(
			"--detail shows the events within slow pairs; say what is slow, as in --than 1ms, or --than 0 for all pairs");
	for (char *rest = words, *word; (word = strsep(&rest, ", "));) {
		if (*word && !read_word(detail, word))
			return mp_usage_error(
				"--detail takes sametid, samepid, samecpu, samekey, 1, 2, -TIME, +TIME and hide<TIME, as in --detail=sametid,-1ms, and not '%s'",
				word);
	}
	if ((detail->flags & ~DETAIL_SAME) &&
	    !(detail->flags & (DETAIL_SAME_CPU | DETAIL_SAME_PID | DETAIL_SAME_TID)))
		return mp_usage_error(
			"in --detail, 1 and 2 say which event of the pair samecpu, samepid and sametid compare with; add samecpu, samepid or sametid");
	if (!(detail->flags & ~DETAIL_SAME))
		detail->flags |= DETAIL_AS_START | DETAIL_AS_END;
	return detail->after_ns && !mp_is_replay(node) ? mp_set_timer(node, TICK_NS, tick) : 0;
}

static bool shares_place(unsigned int flags, const struct mp_record *a, const struct mp_record *b)
{
	/* The idle threads of all CPUs have the id 0. */
	bool may_be_same_task = a->tid > 0 || (!a->tid && a->cpu == b->cpu);

	return ((flags & DETAIL_SAME_CPU) && a->cpu >= 0 && a->cpu == b->cpu) ||
	       ((flags & DETAIL_SAME_PID) && a->pid == b->pid &&
		(a->pid > 0 || may_be_same_task)) ||
	       ((flags & DETAIL_SAME_TID) && a->tid == b->tid && may_be_same_task);
}

static bool belongs(const struct multi_trace *state, const struct pair *pair,
		    const struct mp_record *record)
{
	unsigned int flags = state->detail.flags;
	struct mp_value key;

	if (!(flags & DETAIL_SAME) ||
	    ((flags & DETAIL_AS_START) && shares_place(flags, record, pair->start)) ||
	    ((flags & DETAIL_AS_END) && shares_place(flags, record, pair->end)))
		return true;
	if (!(flags & DETAIL_SAME_KEY))
		return false;
	key = mp_expr_evaluate(step_input_of(state, record->event)->key, record);
	return !key_compare(&key, &pair->key);
}

static u64 earlier_by_margin(const struct detail *detail, u64 time_ns)
{
	return time_ns - MIN(time_ns, detail->before_ns);
}

static int add_item(struct timeline *timeline, const struct mp_record *record,
		    enum detail_place place)
{
	timeline->nr_within += place == PLACE_WITHIN;
	return vec_push(&timeline->items, (struct detail_item){ record, place });
}

/* Adds the pair's events among the records with the numbers from @number up to @end. */
static int add_items(struct multi_trace *state, const struct pair *pair, u64 number, u64 end,
		     enum detail_place place)
{
	struct detail *detail = &state->detail;
	u64 from_ns = earlier_by_margin(detail, pair->start->time_ns);
	u64 to_ns = pair->end->time_ns + detail->after_ns;
	int err = 0;

	for (number = MAX(number, detail->backlog.first); !err && number < end; number++) {
		const struct mp_record *record = backlog_at(&detail->backlog, number);

		if (record->time_ns >= from_ns && record->time_ns <= to_ns &&
		    belongs(state, pair, record))
			err = add_item(&detail->timeline, record, place);
	}
	return err;
}

static void hide_close_items(struct timeline *timeline, u64 hide_ns)
{
	struct detail_item *items = timeline->items.items;

	for (size_t i = 0; i < timeline->items.nr; i++)
		items[i].is_hidden = items[i].place != PLACE_START && items[i].place != PLACE_END;
	for (size_t i = 1; i < timeline->items.nr; i++) {
		if (items[i].record->time_ns >= items[i - 1].record->time_ns + hide_ns)
			items[i].is_hidden = items[i - 1].is_hidden = false;
	}
}

/* The records before @complete_ns have arrived. */
static int show_pair(struct mp_node *node, const struct pair *pair, u64 complete_ns)
{
	struct multi_trace *state = mp_state(node);
	struct detail *detail = &state->detail;
	const struct backlog *backlog = &detail->backlog;
	struct timeline *timeline = &detail->timeline;
	u64 from_ns = earlier_by_margin(detail, pair->start->time_ns);
	u64 to_ns = pair->end->time_ns + detail->after_ns, first = pair->start_number;
	int err;

	while (detail->before_ns && first > backlog->first &&
	       backlog_at(backlog, first - 1)->time_ns >= from_ns)
		first--;
	timeline->items.nr = timeline->nr_within = 0;
	timeline->has_loss = from_ns < state->doubt_until_ns;
	timeline->dropped_ns = MAX(detail->dropped_until_ns, from_ns) - from_ns;
	timeline->dropped_ns += to_ns - MIN(complete_ns, to_ns);

	err = add_items(state, pair, first, pair->start_number, PLACE_BEFORE);
	err = err ?: add_item(timeline, pair->start, PLACE_START);
	err = err ?: add_items(state, pair, pair->start_number + 1, pair->end_number, PLACE_WITHIN);
	err = err ?: add_item(timeline, pair->end, PLACE_END);
	err = err   ?:
		      add_items(state, pair, pair->end_number + 1, backlog_end(backlog),
				PLACE_AFTER);
	if (detail->hide_ns)
		hide_close_items(timeline, detail->hide_ns);
	return err ?: multi_trace_show_pair(node, pair, timeline);
}

static size_t size_of_held(const struct held_pair *held)
{
	return sizeof(*held) + backlog_size_of(held->start) + backlog_size_of(held->end);
}

static void free_held(struct held_pair *held)
{
	free(held->start);
	free(held->end);
	free(held);
}

int detail_take_pair(struct mp_node *node, const struct pair *pair)
{
	struct detail *detail = &((struct multi_trace *)mp_state(node))->detail;
	size_t key_size = pair->key.type == MP_STRING ? pair->key.string.size + 1 : 0;
	struct held_pair *held;

	if (!detail->after_ns)
		return show_pair(node, pair, UINT64_MAX);
	held = malloc(sizeof(*held) + key_size);
	if (!held)
		return -ENOMEM;
	held->pair = *pair;
	held->pair.start = held->start = mp_record_copy(pair->start);
	held->pair.end = held->end = mp_record_copy(pair->end);
	if (key_size)
		held->pair.key.string.data =
			memcpy(held->key_text, pair->key.string.data, key_size);
	if (!held->start || !held->end || vec_push(&detail->held, held)) {
		free_held(held);
		return -ENOMEM;
	}
	detail->held_bytes += size_of_held(held);
	return 0;
}

/* Shows the held pairs whose margins end before @due_ns. */
static int show_held(struct mp_node *node, u64 due_ns, u64 complete_ns)
{
	struct detail *detail = &((struct multi_trace *)mp_state(node))->detail;
	struct held_pair **held = detail->held.items;
	int err = 0;

	while (!err && detail->first_held < detail->held.nr &&
	       held[detail->first_held]->end->time_ns + detail->after_ns < due_ns) {
		struct held_pair *oldest = held[detail->first_held++];

		err = show_pair(node, &oldest->pair, complete_ns);
		detail->held_bytes -= size_of_held(oldest);
		free_held(oldest);
	}
	if (detail->first_held > detail->held.nr / 2) {
		detail->held.nr -= detail->first_held;
		memmove(held, held + detail->first_held, detail->held.nr * sizeof(void *));
		detail->first_held = 0;
	}
	return err;
}

int detail_advance(struct mp_node *node, u64 time_ns)
{
	return show_held(node, time_ns, time_ns);
}

/* Drops the records that no pair can need, and then as many of the oldest as the limit demands. */
static int trim(struct mp_node *node, u64 time_ns)
{
	struct multi_trace *state = mp_state(node);
	struct detail *detail = &state->detail;
	struct backlog *backlog = &detail->backlog;
	size_t goal = detail->max_bytes - detail->max_bytes / 8;
	u64 waiting_ns = time_ns, held_ns = time_ns;
	int err = 0;

	for (size_t i = 0; i < state->nr_hops; i++) {
		const struct key_entry *oldest = key_table_oldest(&state->hops[i].starts);

		if (oldest)
			waiting_ns =
				MIN(waiting_ns, ((const struct start *)oldest->value)->time_ns);
	}
	for (size_t i = detail->first_held; i < detail->held.nr; i++)
		held_ns = MIN(held_ns, detail->held.items[i]->start->time_ns);
	held_ns = earlier_by_margin(detail, held_ns);
	waiting_ns = earlier_by_margin(detail, waiting_ns);
	backlog_drop_before(backlog, MIN(waiting_ns, held_ns));

	/* A pair that has ended gives up the rest of its margin rather than its own events. */
	if (backlog->bytes + detail->held_bytes > goal) {
		size_t needed = detail->held_bytes;

		vec_for_each(record, &backlog->records)
			needed += (*record)->time_ns >= held_ns ? backlog_size_of(*record) : 0;
		if (needed > goal)
			err = show_held(node, UINT64_MAX, time_ns);
		time_ns = backlog_shrink(backlog, goal - MIN(goal, detail->held_bytes));
		detail->dropped_until_ns = MAX(detail->dropped_until_ns, time_ns);
	}
	detail->trim_at_bytes = MIN(MAX(2 * (backlog->bytes + detail->held_bytes), MIN_TRIM_BYTES),
				    detail->max_bytes);
	return err;
}

int detail_add(struct mp_node *node, const struct mp_record *record)
{
	struct detail *detail = &((struct multi_trace *)mp_state(node))->detail;
	int err = detail_advance(node, record->time_ns);

	if (!err && detail->backlog.bytes + detail->held_bytes > detail->trim_at_bytes)
		err = trim(node, record->time_ns);
	return err ?: backlog_add(&detail->backlog, record);
}

void detail_fini(struct detail *detail)
{
	for (size_t i = detail->first_held; i < detail->held.nr; i++)
		free_held(detail->held.items[i]);
	vec_fini(&detail->held);
	vec_fini(&detail->timeline.items);
	backlog_fini(&detail->backlog);
	buf_fini(&detail->payload);
}
