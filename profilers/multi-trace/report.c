// SPDX-License-Identifier: GPL-2.0-only
/* multi-trace's records and text: slow pairs, and the figures of each hop. */
#include "core/lib/base/words.h"
#include "profilers/multi-trace/multi_trace.h"

#define BAR "########################################"

/* Pairs and figures are one kind of record, so that a filter or a parent may name any field. */
struct latency_row {
	const char *kind, *from, *to;
	u64 latency_ns;
	u64 count, min_ns, mean_ns, p50_ns, p95_ns, p99_ns, max_ns;
	u64 unmatched_starts, unmatched_ends, evicted, waiting, interval_ns, lost;
	u64 sum_ns, events_within, detail_dropped_ns;
	bool spans_loss, detail_has_loss;
	u32 histogram;
	u64 powers[HISTOGRAM_POWERS];
	const char *printed_key;
	const char *remark, *comm; /* in text */
	u64 key;
};

struct histogram_row {
	u64 from_ns, below_ns, count;
	const char *bar;
};

#define NUMBER(member, help) \
	MP_FIELD(struct latency_row, member, MP_UNSIGNED, MP_FIELD_OPTIONAL, help)

static const struct mp_field row_fields[NR_LATENCY_FIELDS] = {
	MP_FIELD(
		struct latency_row, kind, MP_STRING, MP_FIELD_POINTER,
		"What the record holds: 'interval' and 'total' are the statistics of all pairs, 'key-interval' and 'key-total' are the statistics of one key, 'pair' is one slow pair, and 'start' is the stack of that pair's first event"),
	MP_FIELD(struct latency_row, from, MP_STRING, MP_FIELD_POINTER,
		 "The name of the first event"),
	MP_FIELD(struct latency_row, to, MP_STRING, MP_FIELD_POINTER,
		 "The name of the second event"),
	MP_FIELD(struct latency_row, spans_loss, MP_BOOL, 0,
		 "Whether events were lost during the pair, so that its latency may be too long"),
	MP_FIELD(struct latency_row, latency_ns, MP_UNSIGNED,
		 MP_FIELD_OPTIONAL | MP_FIELD_NANOSECONDS, "The latency of one pair"),
	NUMBER(count, "The number of pairs"),
	NUMBER(min_ns, "The shortest latency"),
	NUMBER(mean_ns, "The mean latency"),
	NUMBER(p50_ns, "The median latency, within " HISTOGRAM_ERROR_TEXT),
	NUMBER(p95_ns, "The 95th percentile, within " HISTOGRAM_ERROR_TEXT),
	NUMBER(p99_ns, "The 99th percentile, within " HISTOGRAM_ERROR_TEXT),
	NUMBER(max_ns, "The longest latency"),
	NUMBER(unmatched_starts,
	       "How many first events were replaced by another with the same key"),
	NUMBER(unmatched_ends, "How many second events had no first event"),
	NUMBER(evicted, "How many first events were dropped because of --max-keys"),
	NUMBER(waiting, "How many first events still wait for their second event"),
	NUMBER(interval_ns, "The time that the figures cover"),
	NUMBER(lost, "How many records were lost in that time"),
	{ "histogram", "Element i counts the latencies of at least 2^i ns and less than 2^(i+1) ns",
	  offsetof(struct latency_row, histogram), sizeof(u32), MP_UNSIGNED, sizeof(u64),
	  MP_FIELD_ARRAY | MP_FIELD_DYNAMIC },
	MP_FIELD(struct latency_row, key, MP_UNSIGNED, 0, "The key that joined a pair"),
	NUMBER(sum_ns, "With --perins: the sum of the latencies"),
	NUMBER(events_within, "With --detail: the number of events within the pair"),
	NUMBER(detail_dropped_ns,
	       "With --detail: the length of time whose events were dropped because of --max-detail"),
	MP_FIELD(struct latency_row, detail_has_loss, MP_BOOL, 0,
		 "With --detail: whether lost events may be missing from the pair's details"),
	MP_FIELD(struct latency_row, printed_key, MP_STRING, MP_FIELD_POINTER | MP_FIELD_OPTIONAL,
		 "The key as printkey= shows it"),
};

const struct mp_event multi_trace_event = { "multi-trace", row_fields, ARRAY_SIZE(row_fields) };

#define LATENCY(member, name, order)                                                        \
	MP_COLUMN(struct latency_row, member, .title = (name), .unit = MP_UNIT_NANOSECONDS, \
		  .drop_order = (order))

#define DISTRIBUTION_COLUMNS                                                                \
	LATENCY(min_ns, "MIN", 1), LATENCY(mean_ns, "MEAN", 0), LATENCY(p50_ns, "~P50", 0), \
		LATENCY(p95_ns, "~P95", 2), LATENCY(p99_ns, "~P99", 0), LATENCY(max_ns, "MAX", 0)

static const struct mp_column latency_columns[] = {
	MP_COLUMN(struct latency_row, count, .title = "PAIRS", .unit = MP_UNIT_COUNT),
	DISTRIBUTION_COLUMNS,
	MP_COLUMN(struct latency_row, remark, .missing = "", .flags = MP_COLUMN_HIDE_EMPTY),
};

/* The key's column takes the first place. */
static const struct mp_column key_columns[] = {
	{},
	MP_COLUMN(struct latency_row, comm, .title = "COMM", .missing = "",
		  .flags = MP_COLUMN_HIDE_EMPTY),
	MP_COLUMN(struct latency_row, count, .title = "PAIRS", .unit = MP_UNIT_COUNT),
	LATENCY(sum_ns, "SUM", 0),
	DISTRIBUTION_COLUMNS,
};

static const struct mp_column histogram_columns[] = {
	MP_COLUMN(struct histogram_row, from_ns, .title = "FROM", .unit = MP_UNIT_NANOSECONDS),
	MP_COLUMN(struct histogram_row, below_ns, .title = "BELOW", .unit = MP_UNIT_NANOSECONDS),
	MP_COLUMN(struct histogram_row, count, .title = "COUNT", .unit = MP_UNIT_COUNT),
	MP_COLUMN(struct histogram_row, bar, .drop_order = 1),
};

void multi_trace_type_key(const struct multi_trace *state, struct mp_field *field)
{
	field->type = state->key_field.type;
	field->flags = state->key_field.flags;
}

static bool has_field(const struct multi_trace *state, const struct mp_field *field)
{
	if (has_word("events_within detail_dropped_ns detail_has_loss", field->name))
		return state->detail.text;
	if (strcmp(field->name, "printed_key") == 0)
		return state->key_printer;
	return state->per_key || strcmp(field->name, "sum_ns") != 0;
}

static struct mp_field shown_key(const struct multi_trace *state)
{
	return state->key_printer ? *mp_event_field(&state->event, "printed_key") :
				    state->key_field;
}

int multi_trace_declare(struct mp_node *node)
{
	struct multi_trace *state = mp_state(node);
	const struct mp_field *key = mp_event_field(&multi_trace_event, "key");
	int err = mp_key_printer_new(node, &state->key_field, &state->key_printer);

	if (err)
		return err;
	state->key_field.offset = key->offset;
	state->key_field.help = key->help;
	state->event = (struct mp_event){ multi_trace_event.name, state->fields };
	array_for_each(field, row_fields) {
		if (has_field(state, field))
			state->fields[state->event.nr_fields++] =
				field == key ? state->key_field : *field;
	}
	state->event.weight = mp_event_field(&state->event, "latency_ns");
	return mp_declare(node, &state->event);
}

/* With all of its numbers missing. */
static struct latency_row new_row(const char *kind, const char *from, const char *to,
				  bool spans_loss)
{
	struct latency_row row = { kind, from, to, .spans_loss = spans_loss };

	memset((char *)&row + offsetof(struct latency_row, latency_ns), 0xff,
	       offsetof(struct latency_row, spans_loss) - offsetof(struct latency_row, latency_ns));
	return row;
}

static int print_pair(struct mp_node *node, const struct mp_record *record, const struct pair *pair)
{
	const struct multi_trace *state = mp_state(node);
	const struct mp_column columns[] = {
		LATENCY(latency_ns, NULL, 0),
		{ .field = shown_key(state),
		  .before = "for the key ",
		  .after = pair->spans_loss ? ", or less: events were lost around it" : NULL },
	};
	MP_AUTO_REPORT struct mp_report *report = mp_report_new(node);

	mp_report_table(report,
			&(struct mp_table){ columns, ARRAY_SIZE(columns), MP_TABLE_SENTENCES });
	mp_report_summary(report, record, NULL);
	if (!state->detail.text) {
		mp_report_record(report, pair->start);
		mp_report_record(report, pair->end);
		mp_report_gap(report);
	}
	return mp_report_print(report);
}

int multi_trace_show_pair(struct mp_node *node, const struct pair *pair,
			  const struct timeline *timeline)
{
	const struct multi_trace *state = mp_state(node);
	struct mp_record closing = *pair->end, opening = *pair->start;
	struct latency_row row =
		new_row("pair", opening.event->name, closing.event->name, pair->spans_loss);
	int result;

	row.printed_key = mp_key_print(state->key_printer, &pair->key);
	row.latency_ns = closing.time_ns - opening.time_ns;
	if (timeline) {
		row.events_within = timeline->nr_within;
		row.detail_dropped_ns = timeline->dropped_ns;
		row.detail_has_loss = timeline->has_loss;
	}
	closing.event = opening.event = &state->event;
	/* A parent needs times in order, and a start or a held pair is older than its last record.
	 */
	if (state->detail.after_ns && mp_is_nested(node))
		closing.time_ns = state->end_ns;
	opening.time_ns = closing.time_ns;
	key_set_payload(&closing, &row, sizeof(row), &pair->key);
	key_set_payload(&opening, &row, sizeof(row), &pair->key);

	/* A graph has no way to mark a doubtful pair. */
	if (!state->shows_pairs && pair->spans_loss)
		return 0;
	if (!state->shows_pairs)
		return mp_add_to_graph(node, &closing) ?: mp_add_to_graph(node, &opening);
	result = mp_emit(node, &closing);
	if (result <= 0)
		return result;
	if (mp_prints_text(node)) {
		result = mp_add_to_graph(node, &opening) ?: print_pair(node, &closing, pair);
	} else if (opening.stack) {
		row.kind = "start";
		result = mp_emit(node, &opening);
	}
	if (result < 0 || !timeline)
		return MIN(result, 0);
	return detail_report(node, pair, timeline, closing.time_ns);
}

static void fill_latencies(struct latency_row *row, const struct histogram *latencies)
{
	row->count = latencies->count;
	row->sum_ns = latencies->sum;
	row->histogram = histogram_powers(latencies, row->powers) * sizeof(u64) << 16 |
			 offsetof(struct latency_row, powers);
	if (!latencies->count)
		return;
	row->min_ns = latencies->min;
	row->mean_ns = latencies->sum / latencies->count;
	row->p50_ns = histogram_percentile(latencies, 50);
	row->p95_ns = histogram_percentile(latencies, 95);
	row->p99_ns = histogram_percentile(latencies, 99);
	row->max_ns = latencies->max;
}

static void add_histogram(struct mp_report *report, const struct histogram *latencies)
{
	u64 counts[HISTOGRAM_POWERS], most = 1;
	size_t end = histogram_powers(latencies, counts), power = 0;

	array_for_each(count, counts)
		most = MAX(most, *count);
	while (!counts[power])
		power++;
	mp_report_table(report, &(struct mp_table){ histogram_columns,
						    ARRAY_SIZE(histogram_columns), .indent = 2 });
	for (; power < end; power++) {
		struct histogram_row row = {
			.from_ns = power ? UINT64_C(1) << power : 0,
			.below_ns = (UINT64_C(2) << power) ?: MP_MISSING,
			.count = counts[power],
			.bar = &BAR[strlen(BAR) - howmany(counts[power] * strlen(BAR), most)],
		};

		mp_report_summary(report, &(struct mp_record){ .data = &row, .size = sizeof(row) },
				  NULL);
	}
	mp_report_gap(report);
}

/* Returns 1 if the row is shown, 0 if not, or an error. */
static int add_row(struct mp_report *report, const struct mp_record *record, bool is_total)
{
	int result = mp_report_row(report, record, NULL);

	/* -N limits the pairs and intervals of text, but not its totals. */
	if (is_total && result == MP_ROW_PAST_LIMIT) {
		mp_report_summary(report, record, NULL);
		return 1;
	}
	return result < 0 ? result : result == MP_ROW_TAKEN;
}

static int add_key(const struct multi_trace *state, struct mp_report *report,
		   const struct ranked_key *key, struct latency_row row, bool is_total)
{
	const struct key_figures *figures = (const struct key_figures *)key->entry->value;
	struct mp_record record = { &state->event, state->end_ns, -1, -1, -1 };
	struct histogram latencies;

	if (!state->has_own_keys && !key->entry->key.missing) {
		record.pid = figures->pid;
		record.tid = figures->tid;
		record.comm = row.comm = figures->comm[0] ? figures->comm : NULL;
	}
	sparse_histogram_expand(key->latencies, &latencies);
	fill_latencies(&row, &latencies);
	row.printed_key = mp_key_print(state->key_printer, &key->entry->key);
	key_set_payload(&record, &row, sizeof(row), &key->entry->key);
	return add_row(report, &record, is_total);
}

/* Adds the table of --perins. Returns 1 if it has a row, 0 if not, or an error. */
static int add_keys(const struct multi_trace *state, struct mp_report *report,
		    const struct hop *hop, const struct latency_row *period, bool is_total)
{
	struct latency_row row =
		new_row(is_total ? "key-total" : "key-interval", hop->from, hop->to, false);
	struct mp_column columns[ARRAY_SIZE(key_columns)];
	ranked_key_vec ranked = {};
	int result = per_key_rank(&hop->keys, is_total, &ranked), has_rows = 0;

	row.interval_ns = period->interval_ns;
	row.lost = period->lost;
	memcpy(columns, key_columns, sizeof(columns));
	columns[0] = (struct mp_column){ .field = shown_key(state),
					 .title = state->has_own_keys ? "KEY" : "TID",
					 .missing = "(beyond --max-keys)" };
	mp_report_table(report, &(struct mp_table){ columns, ARRAY_SIZE(columns), .indent = 2 });
	for (size_t i = 0; result >= 0 && i < ranked.nr; i++) {
		result = add_key(state, report, &ranked.items[i], row, is_total);
		has_rows |= result > 0;
	}
	vec_fini(&ranked);
	if (has_rows) {
		mp_report_title(report, "%s -> %s, by %s", hop->from, hop->to,
				state->has_own_keys ? "key" : "thread");
		mp_report_gap(report);
	}
	/* The columns end with this function. */
	mp_report_table(report, &(struct mp_table){});
	return result < 0 ? result : has_rows;
}

/* @period has what all hops share. Returns 1 if the hop is shown, 0 if not, or an error. */
static int add_hop(struct mp_node *node, struct mp_report *report, const struct hop *hop,
		   const struct figures *figures, const struct latency_row *period)
{
	const struct multi_trace *state = mp_state(node);
	bool is_total = figures == &hop->total, is_shown = false;

	mp_report_table(report, &(struct mp_table){ latency_columns, ARRAY_SIZE(latency_columns),
						    .indent = 2 });
	for (int spans_loss = 0; spans_loss <= !!figures->latencies[1].count; spans_loss++) {
		struct latency_row row = new_row(period->kind, hop->from, hop->to, spans_loss);
		struct mp_record record = { &state->event, state->end_ns, -1, -1, -1 };
		int result;

		row.interval_ns = period->interval_ns;
		row.lost = period->lost;
		fill_latencies(&row, &figures->latencies[spans_loss]);
		if (spans_loss) {
			row.remark = "around lost events: may be too long";
		} else {
			row.unmatched_starts = figures->unmatched_starts;
			row.unmatched_ends = figures->unmatched_ends;
			row.evicted = figures->evicted;
			row.waiting = hop->starts.nr + hop->nr_in_kernel;
		}
		key_set_payload(&record, &row, sizeof(row), NULL);
		result = add_row(report, &record, is_total);
		if (result < 0)
			return result;
		is_shown |= result;
	}
	if (!is_shown)
		return 0;
	mp_report_title(report, "%s -> %s", hop->from, hop->to);
	mp_report_line(report,
		       "  unmatched starts %s, unmatched ends %s, evicted %s, still waiting %s",
		       MP_FORMAT(MP_UNIT_COUNT, figures->unmatched_starts),
		       MP_FORMAT(MP_UNIT_COUNT, figures->unmatched_ends),
		       MP_FORMAT(MP_UNIT_COUNT, figures->evicted),
		       MP_FORMAT(MP_UNIT_COUNT, hop->starts.nr + hop->nr_in_kernel));
	mp_report_gap(report);
	if (is_total && figures->latencies[0].count)
		add_histogram(report, &figures->latencies[0]);
	return 1;
}

int multi_trace_report(struct mp_node *node, bool is_total, u64 start_ns)
{
	const struct multi_trace *state = mp_state(node);
	const struct latency_row period = { is_total ? "total" : "interval",
					    .interval_ns = state->end_ns - start_ns,
					    .lost = is_total ? mp_lost(node) :
							       mp_interval_lost(node) };
	MP_AUTO_REPORT struct mp_report *report = mp_report_new(node);
	bool is_empty = !period.lost, has_rows = false;

	if (is_total)
		mp_report_total(report, state->end_ns);
	else
		mp_report_interval(report, start_ns, state->end_ns);
	for (const struct hop *hop = state->hops; hop < state->hops + state->nr_hops; hop++) {
		int is_shown = add_hop(node, report, hop, is_total ? &hop->total : &hop->interval,
				       &period);

		has_rows |= is_shown > 0;
		if (is_shown >= 0 && state->per_key)
			is_shown = add_keys(state, report, hop, &period, is_total);
		if (is_shown < 0)
			return is_shown;
		has_rows |= is_shown;
		is_empty &= !hop->interval.latencies[0].count;
	}
	if (is_total && period.lost && mp_is_replay(node))
		mp_report_line(
			report,
			"(the recording does not say exactly when events were lost, so any latency may be too long)");
	if (is_total)
		mp_report_line(report, "%s",
			       has_rows ? "(~ within " HISTOGRAM_ERROR_TEXT ")" :
					  "  no row passes --filter");
	if (!is_total && !mp_prints_interval(node, start_ns, state->end_ns, is_empty))
		return 0;
	return mp_report_print(report);
}
