// SPDX-License-Identifier: GPL-2.0-only
/* multi-trace's records and text: slow pairs, and the figures of each hop. */
#include "core/output/duration.h"
#include "core/output/cells.h"
#include "core/output/units.h"
#include "core/run/run.h"
#include "profilers/multi-trace/multi_trace.h"

/* Pairs and figures are one kind of record, so that a filter or a parent may name any field. */
struct row {
	const char *kind, *from, *to;
	u64 latency_ns;
	u64 count, min_ns, mean_ns, p50_ns, p95_ns, p99_ns, max_ns;
	u64 unmatched_starts, unmatched_ends, evicted, waiting, interval_ns, lost;
	bool spans_loss;
	u32 histogram;
	u64 powers[HISTOGRAM_POWERS];
	u64 key;
};

#define NUMBER(member, help) MP_FIELD(struct row, member, MP_UNSIGNED, MP_FIELD_OPTIONAL, help)

static const struct mp_field row_fields[] = {
	MP_FIELD(struct row, kind, MP_STRING, MP_FIELD_POINTER,
		 "interval or total; pair; or start, which has the stack of the last pair's start"),
	MP_FIELD(struct row, from, MP_STRING, MP_FIELD_POINTER, "The earlier event"),
	MP_FIELD(struct row, to, MP_STRING, MP_FIELD_POINTER, "The later event"),
	MP_FIELD(struct row, spans_loss, MP_BOOL, 0,
		 "Events were lost meanwhile, so it may be too long"),
	NUMBER(latency_ns, "Of a pair"),
	NUMBER(count, "The number of pairs"),
	NUMBER(min_ns, "The shortest latency"),
	NUMBER(mean_ns, "The mean"),
	NUMBER(p50_ns, "The median, within " HISTOGRAM_ERROR_TEXT),
	NUMBER(p95_ns, "The 95th percentile, within " HISTOGRAM_ERROR_TEXT),
	NUMBER(p99_ns, "The 99th percentile, within " HISTOGRAM_ERROR_TEXT),
	NUMBER(max_ns, "The longest latency"),
	NUMBER(unmatched_starts, "Starts that the next start of their key replaced"),
	NUMBER(unmatched_ends, "Ends with no start"),
	NUMBER(evicted, "Starts that were dropped to keep within --max-keys"),
	NUMBER(waiting, "Starts that have no end yet"),
	NUMBER(interval_ns, "The time that the figures cover"),
	NUMBER(lost, "Records that were lost in that time"),
	{ "histogram", "Element i counts the latencies from 2^i ns to below twice that",
	  offsetof(struct row, histogram), sizeof(u32), MP_UNSIGNED, sizeof(u64),
	  MP_FIELD_ARRAY | MP_FIELD_DYNAMIC },
};

int report_declare(struct mp_node *node)
{
	struct multi_trace *state = mp_state(node);

	state->fields = malloc(sizeof(row_fields) + sizeof(*state->fields));
	if (!state->fields)
		return -ENOMEM;
	state->key_field.offset = offsetof(struct row, key);
	state->key_field.help = "What joined a pair";
	memcpy(state->fields, row_fields, sizeof(row_fields));
	state->fields[ARRAY_SIZE(row_fields)] = state->key_field;
	state->event =
		(struct mp_event){ "multi-trace", state->fields, ARRAY_SIZE(row_fields) + 1 };
	state->event.weight = mp_event_field(&state->event, "latency_ns");
	return mp_declare(node, &state->event);
}

/* With all of its numbers missing. */
static struct row new_row(const char *kind, const char *from, const char *to, bool spans_loss)
{
	struct row row = { kind, from, to, .spans_loss = spans_loss };

	memset((char *)&row + offsetof(struct row, latency_ns), 0xff,
	       offsetof(struct row, spans_loss) - offsetof(struct row, latency_ns));
	return row;
}

static int print_event(struct mp_node *node, const struct mp_record *record)
{
	struct mp_frames frames;
	int err = record->stack ? mp_stack_frames(node, record->stack, &frames) : 0;

	return err ?: writer_put(&node->run->writer, record, record->stack ? &frames : NULL);
}

static int print_pair(struct mp_node *node, const struct mp_record *pair,
		      const struct mp_record *start, const struct mp_record *end)
{
	const struct multi_trace *state = mp_state(node);
	const struct row *row = pair->data;
	auto_buf struct buf text = {};
	int err;

	duration_put(&text, row->latency_ns);
	buf_puts(&text, " for the key ");
	consumer_put_key(&text, &state->key_field, pair);
	buf_puts(&text, row->spans_loss ? ", or less: events were lost around it\n" : "\n");
	err = node_print(node, &text);
	err = err ?: print_event(node, start);
	err = err ?: print_event(node, end);
	return err ?: mp_print(node, "\n", 1);
}

int report_pair(struct mp_node *node, const struct key_entry *entry, const struct mp_record *end,
		bool spans_loss)
{
	const struct multi_trace *state = mp_state(node);
	const struct mp_record *start = ((const struct start *)entry->value)->record;
	struct mp_record pair, opening;
	struct row row;
	int taken;

	if (end->time_ns - start->time_ns < state->than_ns)
		return 0;
	row = new_row("pair", start->event->name, end->event->name, spans_loss);
	row.latency_ns = end->time_ns - start->time_ns;
	pair = *end;
	opening = *start;
	pair.event = opening.event = &state->event;
	/* The time of the start would go back in a parent's timeline. */
	opening.time_ns = end->time_ns;
	consumer_set_payload(&pair, &row, sizeof(row), &entry->key);
	consumer_set_payload(&opening, &row, sizeof(row), &entry->key);

	/* A graph has no way to mark a doubtful pair. */
	if (!state->than_text)
		return spans_loss		    ? 0 :
		       mp_add_to_graph(node, &pair) ?:
						      mp_add_to_graph(node, &opening);
	taken = mp_emit(node, &pair);
	if (taken <= 0)
		return taken;
	if (mp_prints_text(node))
		return mp_add_to_graph(node, &opening) ?: print_pair(node, &pair, start, end);
	row.kind = "start";
	taken = start->stack ? mp_emit(node, &opening) : 0;
	return MIN(taken, 0);
}

static void fill_latencies(struct row *row, const struct histogram *latencies)
{
	row->count = latencies->count;
	row->histogram = histogram_powers(latencies, row->powers) * sizeof(u64) << 16 |
			 offsetof(struct row, powers);
	if (!latencies->count)
		return;
	row->min_ns = latencies->min;
	row->mean_ns = latencies->sum / latencies->count;
	row->p50_ns = histogram_percentile(latencies, 50);
	row->p95_ns = histogram_percentile(latencies, 95);
	row->p99_ns = histogram_percentile(latencies, 99);
	row->max_ns = latencies->max;
}

static void put_latencies(struct buf *cells, const struct row *row)
{
	const u64 values[] = { row->min_ns, row->mean_ns, row->p50_ns,
			       row->p95_ns, row->p99_ns,  row->max_ns };

	if (!cells->size)
		buf_puts(cells, "PAIRS\tMIN\tMEAN\t~P50\t~P95\t~P99\tMAX\n");
	units_put_exact(cells, row->count);
	array_for_each(value, values) {
		buf_putc(cells, '\t');
		if (row->count)
			duration_put(cells, *value);
		else
			buf_puts(cells, "n/a");
	}
	buf_puts(cells, row->spans_loss ? "\taround lost events: may be too long\n" : "\n");
}

static void put_unpaired(struct buf *out, const struct hop *hop, const struct figures *figures)
{
	const struct {
		const char *name;
		u64 count;
	} counts[] = { { "  unmatched starts ", figures->unmatched_starts },
		       { ", unmatched ends ", figures->unmatched_ends },
		       { ", evicted ", figures->evicted },
		       { ", still waiting ", hop->starts.nr } };

	array_for_each(count, counts) {
		buf_puts(out, count->name);
		units_put_exact(out, count->count);
	}
	buf_putc(out, '\n');
}

/* @period has what all hops share. */
static int report_hop(struct mp_node *node, const struct hop *hop, const struct figures *figures,
		      const struct row *period, struct buf *text)
{
	const struct multi_trace *state = mp_state(node);
	bool is_total = figures == &hop->total;
	auto_buf struct buf cells = {};

	for (int spans_loss = 0; spans_loss <= !!figures->latencies[1].count; spans_loss++) {
		struct row row = new_row(period->kind, hop->from, hop->to, spans_loss);
		struct mp_record record = { &state->event, state->end_ns, -1, -1, -1 };
		int taken;

		row.interval_ns = period->interval_ns;
		row.lost = period->lost;
		fill_latencies(&row, &figures->latencies[spans_loss]);
		if (!spans_loss) {
			row.unmatched_starts = figures->unmatched_starts;
			row.unmatched_ends = figures->unmatched_ends;
			row.evicted = figures->evicted;
			row.waiting = hop->starts.nr;
		}
		consumer_set_payload(&record, &row, sizeof(row), NULL);
		taken = is_total && mp_prints_text(node) ? consumer_keeps(node, &record) :
							   mp_emit(node, &record);
		if (taken < 0)
			return taken;
		if (taken)
			put_latencies(&cells, &row);
	}
	if (!cells.size)
		return 0;
	buf_printf(text, "%s -> %s\n", hop->from, hop->to);
	cells_align(text, &cells, 1 << 7);
	put_unpaired(text, hop, figures);
	buf_putc(text, '\n');
	if (is_total && figures->latencies[0].count) {
		histogram_put_durations(text, &figures->latencies[0]);
		buf_putc(text, '\n');
	}
	return 0;
}

int report_figures(struct mp_node *node, bool is_total, u64 start_ns, u64 lost)
{
	const struct multi_trace *state = mp_state(node);
	const struct row period = { is_total ? "total" : "interval",
				    .interval_ns = state->end_ns - start_ns, .lost = lost };
	auto_buf struct buf text = {};
	bool is_empty = !lost;
	int err = 0;

	consumer_put_heading(&text, is_total, start_ns, state->end_ns, lost);
	for (const struct hop *hop = state->hops; !err && hop < state->hops + state->nr_hops;
	     hop++) {
		err = report_hop(node, hop, is_total ? &hop->total : &hop->interval, &period,
				 &text);
		is_empty &= !hop->interval.latencies[0].count;
	}
	if (is_total && lost && mp_is_replay(node))
		buf_puts(
			&text,
			"(a recording places its loss only roughly, so any latency may be too long)\n");
	if (is_total)
		buf_puts(&text, "(~ within " HISTOGRAM_ERROR_TEXT ")\n");
	if (err ||
	    (!is_total && !consumer_prints_interval(node, start_ns, state->end_ns, is_empty)))
		return err;
	return node_print(node, &text);
}
