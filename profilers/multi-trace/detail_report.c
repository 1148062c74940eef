// SPDX-License-Identifier: GPL-2.0-only
/* The events of a slow pair, as text and as records. */
#include "core/lib/base/payload.h"
#include "core/lib/base/words.h"
#include "profilers/multi-trace/multi_trace.h"

/* The payload of the event itself follows. */
struct detail_row {
	const char *kind, *place;
	s64 since_start_ns;
	u64 key;
};

static const struct mp_field detail_fields[] = {
	MP_FIELD(struct detail_row, kind, MP_STRING, MP_FIELD_POINTER,
		 "Always 'detail', which marks an event that --detail shows after its pair"),
	MP_FIELD(struct detail_row, place, MP_STRING, MP_FIELD_POINTER,
		 "Where the event lies relative to the pair: before, start, within, end or after"),
	MP_FIELD(struct detail_row, since_start_ns, MP_SIGNED, MP_FIELD_NANOSECONDS,
		 "The time since the start of the pair. It is negative for an earlier event"),
	MP_FIELD(struct detail_row, key, MP_UNSIGNED, 0, "The key of the pair"),
};

static const char *const place_names[] = {
	[PLACE_BEFORE] = "before", [PLACE_START] = "start", [PLACE_WITHIN] = "within",
	[PLACE_END] = "end",	   [PLACE_AFTER] = "after",
};

static int add_field(struct step_input *input, struct mp_field field, const struct mp_event *event)
{
	struct mp_event *shown = &input->detail_event;

	while (mp_event_field(shown, field.name) ||
	       (mp_event_field(event, field.name) &&
		mp_event_field(event, field.name)->name != field.name)) {
		if (strings_addf(&input->field_names, "%s_2", field.name))
			return -ENOMEM;
		field.name = input->field_names.items[input->field_names.nr - 1];
	}
	field.offset += sizeof(struct detail_row);
	input->detail_fields[shown->nr_fields++] = field;
	return 0;
}

static int declare_input(struct mp_node *node, const struct mp_event *event)
{
	const struct multi_trace *state = mp_state(node);
	struct step_input *input = step_input_of(state, event);
	struct mp_field *fields =
		calloc(ARRAY_SIZE(detail_fields) + event->nr_fields, sizeof(*fields));
	int err = 0;

	if (!fields)
		return -ENOMEM;
	input->detail_fields = memcpy(fields, detail_fields, sizeof(detail_fields));
	input->detail_event = (struct mp_event){ event->name, fields, ARRAY_SIZE(detail_fields) };
	multi_trace_type_key(state, &fields[ARRAY_SIZE(detail_fields) - 1]);
	for (size_t i = 0; !err && i < event->nr_fields; i++)
		err = add_field(input, event->fields[i], event);
	return err ?: mp_declare_unfiltered(node, &input->detail_event);
}

int detail_declare(struct mp_node *node)
{
	int err = 0;

	for (size_t i = 0; !err && mp_input(node, i); i++)
		err = declare_input(node, mp_input(node, i));
	return err;
}

static int emit_item(struct mp_node *node, const struct pair *pair, const struct detail_item *item,
		     u64 pair_time_ns)
{
	struct multi_trace *state = mp_state(node);
	struct buf *payload = &state->detail.payload;
	struct mp_record record = *item->record;
	struct detail_row row = { "detail", place_names[item->place],
				  (s64)(record.time_ns - pair->start->time_ns) };

	key_set_payload(&record, &row, sizeof(row), &pair->key);
	if (payload_with_header(payload, &row, sizeof(row), item->record))
		return -ENOMEM;
	record.event = &step_input_of(state, record.event)->detail_event;
	record.data = payload->data;
	record.size = payload->size;
	/* The event's own time would go back in a parent's timeline. */
	if (mp_is_nested(node))
		record.time_ns = pair_time_ns;
	return mp_emit_total(node, &record);
}

static void add_counts(struct mp_node *node, struct mp_report *report,
		       const struct timeline *timeline)
{
	const struct multi_trace *state = mp_state(node);
	auto_buf struct buf counts = {};

	vec_for_each(item, &timeline->items)
		step_input_of(state, item->record->event)->nr_within += item->place == PLACE_WITHIN;
	for (size_t i = 0; mp_input(node, i); i++) {
		struct step_input *input = step_input_of(state, mp_input(node, i));

		if (!input->nr_within)
			continue;
		words_add(&counts, MP_FORMAT(MP_UNIT_COUNT, input->nr_within));
		buf_printf(&counts, " %s", mp_input(node, i)->name);
		input->nr_within = 0;
	}
	mp_report_line(report, "  within it: %s", counts.size ? buf_string(&counts) : "no events");
}

static int print_item(struct mp_node *node, struct mp_report *report, const struct pair *pair,
		      const struct detail_item *item)
{
	s64 since_ns = (s64)(item->record->time_ns - pair->start->time_ns);
	char time[MP_FORMAT_SIZE + 1], margin[2 * MP_FORMAT_SIZE];
	int err = mp_report_print(report);

	snprintf(time, sizeof(time), "%c%s", since_ns < 0 ? '-' : '+',
		 MP_FORMAT(MP_UNIT_NANOSECONDS, llabs(since_ns)));
	snprintf(margin, sizeof(margin), "%9s  ",
		 item->place == PLACE_START || item->place == PLACE_END ? place_names[item->place] :
									  time);
	mp_report_record(report, item->record);
	return err ?: mp_print(node, margin, strlen(margin));
}

static void add_hidden(struct mp_report *report, u64 count)
{
	if (count)
		mp_report_line(report, "%9s  (%s event%s hidden)", "",
			       MP_FORMAT(MP_UNIT_COUNT, count), plural(count));
}

static int print_timeline(struct mp_node *node, const struct pair *pair,
			  const struct timeline *timeline)
{
	MP_AUTO_REPORT struct mp_report *report = mp_report_new(node);
	u64 nr_hidden = 0;
	int err = 0;

	add_counts(node, report, timeline);
	if (timeline->dropped_ns)
		mp_report_line(report,
			       "  incomplete: the events of %s were dropped; raise --max-detail",
			       MP_FORMAT(MP_UNIT_NANOSECONDS, timeline->dropped_ns));
	if (timeline->has_loss)
		mp_report_line(report, "  may be incomplete: events were lost around this time");
	vec_for_each(item, &timeline->items) {
		nr_hidden += item->is_hidden;
		if (item->is_hidden)
			continue;
		add_hidden(report, nr_hidden);
		nr_hidden = 0;
		err = err ?: print_item(node, report, pair, item);
	}
	add_hidden(report, nr_hidden);
	mp_report_gap(report);
	return err ?: mp_report_print(report);
}

int detail_report(struct mp_node *node, const struct pair *pair, const struct timeline *timeline,
		  u64 pair_time_ns)
{
	int err = 0;

	if (mp_prints_text(node))
		return print_timeline(node, pair, timeline);
	vec_for_each(item, &timeline->items) {
		if (!err && !item->is_hidden)
			err = emit_item(node, pair, item, pair_time_ns);
	}
	return err;
}
