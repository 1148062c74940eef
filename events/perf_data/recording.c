// SPDX-License-Identifier: GPL-2.0-only
#include <ctype.h>

#include "core/base/error.h"
#include "core/base/hash.h"
#include "events/perf_data/format.h"
#include "events/perf_data/recording.h"
#include "events/perf_data/tracing_data.h"
#include "events/print_format.h"

static int charge(struct recording *recording, size_t size)
{
	recording->kept_size += size + 64; /* with what it takes to keep track of it */
	if (recording->kept_size > MAX_KEPT_SIZE)
		return mp_error(EBADMSG, "its names and paths exceed the limit of %d MiB",
				MAX_KEPT_SIZE >> 20);
	return 0;
}

static int keep(struct recording *recording, const char *text, size_t size, const char **out)
{
	int err;

	size = text ? strnlen(text, size) : 0;
	err = charge(recording, size);
	err = err ?: strings_addf(&recording->strings, "%.*s", (int)size, text ?: "");
	if (!err)
		*out = recording->strings.items[recording->strings.nr - 1];
	return err;
}

static int keep_string(struct recording *recording, struct cursor *body, const char **out)
{
	return keep(recording, cursor_string(body), RECORD_MAX_SIZE, out);
}

/* The strings of features have their padded size before them. */
static int keep_sized(struct recording *recording, struct cursor *body, const char **out)
{
	u32 size = cursor_u32(body);

	return keep(recording, cursor_take(body, size), size, out);
}

/* Events and their fields are printed as they are, so their names must be harmless. */
static void make_printable(const char *name)
{
	for (u8 *at = (u8 *)name; *at; at++) {
		if (*at == 0xc2 && at[1] >= 0x80 && at[1] < 0xa0)
			at[0] = at[1] = '?';
		else if (*at < ' ' || *at == 0x7f)
			*at = '?';
	}
}

/* The name of a field becomes a key in JSON, and a heading in CSV. */
static void make_identifier(const char *name)
{
	for (char *at = (char *)name; *at; at++) {
		if (!isascii(*at) || !isalnum((u8)*at))
			*at = '_';
	}
}

int recording_add_event(struct recording *recording, const void *attr, size_t attr_size,
			struct cursor ids)
{
	struct recorded_event *event;
	int err = 0;

	if (recording->described)
		return mp_error(EBADMSG, "an event is described after the records have begun");
	if (!attr || attr_size < PERF_ATTR_SIZE_VER0)
		return mp_error(EBADMSG, "an event's attributes have an impossible size");
	if (recording->events.nr == MAX_EVENTS ||
	    recording->ids.nr + ids.left / sizeof(u64) > MAX_IDS)
		return mp_error(EBADMSG, "it exceeds the limit of %d events with %d ids in all",
				MAX_EVENTS, MAX_IDS);
	event = calloc(1, sizeof(*event));
	if (!event || vec_push(&recording->events, event)) {
		free(event);
		return -ENOMEM;
	}
	memcpy(&event->attr, attr, MIN(attr_size, sizeof(event->attr)));
	event->attr.size = sizeof(event->attr);
	event->layout = layout_of(&event->attr);
	event->weight = -1;
	while (!err && ids.left >= sizeof(u64))
		err = map_put(&recording->ids, cursor_u64(&ids), event);
	return err;
}

static int read_attr(struct recording *recording, struct cursor *body)
{
	struct cursor peek = *body;
	size_t size = (cursor_u64(&peek) >> 32) ?: PERF_ATTR_SIZE_VER0;
	const void *attr = cursor_take(body, size);

	return recording_add_event(recording, attr, size, *body);
}

static u64 hash_path(const char *path)
{
	return hash_bytes(0, path, strlen(path));
}

const struct recorded_build_id *recording_build_id(const struct recording *recording,
						   const char *path)
{
	const struct recorded_build_id *entry = map_get(&recording->build_ids, hash_path(path));

	return entry && strcmp(entry->path, path) == 0 ? entry : NULL;
}

static int read_build_id(struct recording *recording, u16 misc, struct cursor *body)
{
	struct recorded_build_id *entry;
	struct build_id_body fixed;
	const char *path;
	size_t size;

	cursor_copy(body, &fixed, sizeof(fixed));
	path = cursor_string(body);
	size = sizeof(*entry) + strlen(path) + 1;
	if (!map_get(&recording->build_ids, hash_path(path)) && charge(recording, size))
		return -EBADMSG;
	entry = map_ensure(&recording->build_ids, hash_path(path), size);
	if (!entry)
		return -ENOMEM;
	if (!entry->size)
		memcpy(entry->path, path, size - sizeof(*entry));
	if (strcmp(entry->path, path) != 0)
		return 0;
	entry->size = misc & BUILD_ID_HAS_SIZE && fixed.size ? MIN(fixed.size, sizeof(fixed.id)) :
							       sizeof(fixed.id);
	memcpy(entry->id, fixed.id, sizeof(fixed.id));
	return 0;
}

static int read_build_ids(struct recording *recording, struct cursor *table)
{
	int err = 0;

	while (!err && table->left) {
		struct perf_event_header header;
		struct cursor body;
		size_t size;

		cursor_copy(table, &header, sizeof(header));
		size = (size_t)header.size - sizeof(header);
		body = cursor_over(cursor_take(table, size), size);
		if (!table->overrun)
			err = read_build_id(recording, header.misc, &body);
	}
	return err;
}

static int read_event_names(struct recording *recording, struct cursor *body)
{
	u32 count = cursor_u32(body), attr_size = cursor_u32(body);

	for (size_t i = 0; i < MIN(count, recording->events.nr); i++) {
		struct recorded_event *event;
		struct cursor ids;
		const char *name;
		u32 nr_ids;
		int err;

		cursor_take(body, attr_size);
		nr_ids = cursor_u32(body);
		err = keep_sized(recording, body, &name);
		ids = *body;
		cursor_array(body, nr_ids, sizeof(u64));
		if (err || body->overrun)
			return err;
		event = nr_ids ? map_get(&recording->ids, cursor_u64(&ids)) : NULL;
		(event ?: recording->events.items[i])->event.name = name;
	}
	return 0;
}

static int read_name_update(struct recording *recording, struct cursor *body)
{
	u64 kind = cursor_u64(body);
	struct recorded_event *event = map_get(&recording->ids, cursor_u64(body));
	int err;

	if (kind != EVENT_UPDATE_NAME || !event || recording->sampled)
		return 0;
	err = keep_string(recording, body, &event->event.name);
	if (!err)
		make_printable(event->event.name);
	return err;
}

static int read_clock(struct recording *recording, struct cursor *body)
{
	if (cursor_u32(body) != 1) /* the version */
		return 0;
	cursor_u32(body); /* the clock, which the attributes give too */
	recording->clock.wall_ns = cursor_u64(body);
	recording->clock.clock_ns = cursor_u64(body);
	return 0;
}

static int read_formats(struct recording *recording, struct cursor *body)
{
	return recording->tracepoints ? 0 : tracing_data_read(body, &recording->tracepoints);
}

static int read_host(struct recording *recording, struct cursor *body)
{
	return keep_sized(recording, body, &recording->host);
}

static int read_release(struct recording *recording, struct cursor *body)
{
	return keep_sized(recording, body, &recording->release);
}

static int read_arch(struct recording *recording, struct cursor *body)
{
	return keep_sized(recording, body, &recording->arch);
}

static int read_cpuid(struct recording *recording, struct cursor *body)
{
	return keep_sized(recording, body, &recording->cpuid);
}

static const struct {
	int (*read)(struct recording *recording, struct cursor *body);
	const char *name;
} features[] = {
	[FEATURE_TRACING_DATA] = { read_formats, "tracepoint formats" },
	[FEATURE_BUILD_ID] = { read_build_ids, "build ids" },
	[FEATURE_HOSTNAME] = { read_host, "host name" },
	[FEATURE_OSRELEASE] = { read_release, "kernel release" },
	[FEATURE_ARCH] = { read_arch, "architecture" },
	[FEATURE_CPUID] = { read_cpuid, "CPU model" },
	[FEATURE_EVENT_DESC] = { read_event_names, "event names" },
	[FEATURE_CLOCK_DATA] = { read_clock, "wall-clock time" },
};

bool recording_uses_feature(u64 feature)
{
	return feature < ARRAY_SIZE(features) && features[feature].read;
}

int recording_add_feature(struct recording *recording, u64 feature, struct cursor body)
{
	int err;

	/* Some versions of perf announce a feature that they then leave empty. */
	if (!recording_uses_feature(feature) || recording->described || !body.left)
		return 0;
	err = features[feature].read(recording, &body);
	if (!err && body.overrun)
		return mp_error(EBADMSG, "the section with the %s is shorter than its parts",
				features[feature].name);
	return err;
}

const char *recording_fact(const struct recording *recording, const char *key)
{
	for (size_t i = recording->facts.nr; i--;) {
		if (strcmp(recording->facts.items[i].key, key) == 0)
			return recording->facts.items[i].value;
	}
	return NULL;
}

static int read_fact(struct recording *recording, struct cursor *body)
{
	struct fact fact;
	int err = keep_string(recording, body, &fact.key);

	err = err ?: keep_string(recording, body, &fact.value);
	if (err || body->overrun)
		return err;
	if (strcmp(fact.key, FORMAT_VERSION_KEY) == 0 && strcmp(fact.value, FORMAT_VERSION) != 0)
		return mp_error(
			ENOTSUP,
			"it has format version %.20s, and this memprof reads version %s; use a newer memprof",
			fact.value, FORMAT_VERSION);
	if (recording->facts.nr == MAX_FACTS)
		return mp_error(EBADMSG, "it exceeds the limit of %d facts", MAX_FACTS);
	return vec_push(&recording->facts, fact);
}

static int read_event_note(struct recording *recording, struct cursor *body)
{
	struct recorded_event *event;
	struct event_note note;

	cursor_copy(body, &note, sizeof(note));
	event = map_get(&recording->ids, note.id);
	if (!event || recording->described || !(event->attr.sample_type & PERF_SAMPLE_RAW))
		return mp_error(EBADMSG, "the description of an event is out of place");
	event->is_encoded = true;
	event->has_own_fields = !note.has_kernel_format;
	event->weight = note.weight;
	return 0;
}

static bool is_integer_size(u32 size)
{
	return size == 1 || size == 2 || size == 4 || size == 8;
}

static bool is_possible(const struct mp_field *field)
{
	if (field->type > MP_STRING || field->offset > UINT16_MAX || field->size > UINT16_MAX)
		return false;
	/* Aligned, so that no pointer can overwrite a part of another. */
	if (field->flags & MP_FIELD_POINTER)
		return field->type == MP_STRING && field->size == sizeof(char *) &&
		       field->offset % sizeof(char *) == 0 &&
		       !(field->flags & (MP_FIELD_ARRAY | MP_FIELD_DYNAMIC));
	if (field->flags & MP_FIELD_DYNAMIC && field->size != sizeof(u32))
		return false;
	if (field->flags & MP_FIELD_ARRAY)
		return is_integer_size(field->element_size ?: 1);
	return field->type == MP_STRING || is_integer_size(field->size);
}

static int read_field_note(struct recording *recording, struct cursor *body)
{
	struct recorded_event *event;
	struct field_note note;
	struct mp_field field;
	int err;

	cursor_copy(body, &note, sizeof(note));
	event = map_get(&recording->ids, note.id);
	field = (struct mp_field){ .offset = note.offset,
				   .size = note.size,
				   .type = note.type,
				   .element_size = note.element_size,
				   .flags = note.flags };
	if (!event || recording->described || !is_possible(&field))
		return mp_error(EBADMSG, "the description of a field is impossible");
	if (event->fields.nr == MAX_FIELDS)
		return mp_error(EBADMSG, "an event exceeds the limit of %d fields", MAX_FIELDS);
	err = keep_string(recording, body, &field.name);
	err = err ?: keep_string(recording, body, &field.help);
	if (err)
		return err;
	make_identifier(field.name);
	make_printable(field.help);
	field.help = field.help[0] ? field.help : NULL;
	return vec_push(&event->fields, field);
}

static struct mp_tracepoint *tracepoint_of(const struct recording *recording,
					   const struct recorded_event *event)
{
	if (!event || event->attr.type != PERF_TYPE_TRACEPOINT || !recording->tracepoints)
		return NULL;
	return tracepoints_find(recording->tracepoints, event->attr.config);
}

static void read_plain_note(struct recording *recording, struct cursor *body)
{
	struct mp_tracepoint *tracepoint =
		tracepoint_of(recording, map_get(&recording->ids, cursor_u64(body)));
	struct mp_field *fields;

	if (!tracepoint || recording->described)
		return;
	print_format_free(take(tracepoint->print));
	fields = (struct mp_field *)tracepoint->event.fields;
	for (size_t i = 0; i < MIN(tracepoint->event.nr_fields, body->left); i++)
		fields[i].flags |= body->at[i] ? MP_FIELD_HEX : 0;
}

static int read_note(struct recording *recording, struct cursor *body)
{
	const void *magic = cursor_take(body, sizeof(NOTE_MAGIC));

	if (!magic || memcmp(magic, NOTE_MAGIC, sizeof(NOTE_MAGIC)) != 0)
		return 0;
	switch (cursor_u64(body)) {
	case NOTE_FACT:
		return read_fact(recording, body);
	case NOTE_EVENT:
		return read_event_note(recording, body);
	case NOTE_FIELD:
		return read_field_note(recording, body);
	case NOTE_PLAIN:
		read_plain_note(recording, body);
		return 0;
	default:
		return 0;
	}
}

int recording_add_record(struct recording *recording, const struct perf_event_header *header)
{
	struct cursor body = cursor_over(header + 1, header->size - sizeof(*header));
	u64 feature;
	int err;

	switch (header->type) {
	case RECORD_ATTR:
		err = read_attr(recording, &body);
		break;
	case RECORD_NOTE:
		err = read_note(recording, &body);
		break;
	case RECORD_BUILD_ID:
		err = read_build_id(recording, header->misc, &body);
		break;
	case RECORD_EVENT_UPDATE:
		err = read_name_update(recording, &body);
		break;
	case RECORD_FEATURE:
		feature = cursor_u64(&body);
		err = recording_add_feature(recording, feature, body);
		break;
	default:
		return 0;
	}
	if (!err && body.overrun)
		return mp_error(EBADMSG, "a record of type %u is shorter than its parts",
				header->type);
	return err ?: 1;
}

static int name_by_number(struct recording *recording, struct recorded_event *event)
{
	static const char *const names[][10] = {
		[PERF_TYPE_HARDWARE] = { "cycles", "instructions", "cache-references",
					 "cache-misses", "branches", "branch-misses", "bus-cycles",
					 "stalled-cycles-frontend", "stalled-cycles-backend",
					 "ref-cycles" },
		[PERF_TYPE_SOFTWARE] = { "cpu-clock", "task-clock", "page-faults",
					 "context-switches", "cpu-migrations", "minor-faults",
					 "major-faults", "alignment-faults", "emulation-faults",
					 "dummy" },
	};
	u64 config = event->attr.config;
	u32 type = event->attr.type;
	char name[64];

	/* The upper half names a kind of core. */
	if (type == PERF_TYPE_HARDWARE)
		config = (u32)config;
	if (type < ARRAY_SIZE(names) && config < ARRAY_SIZE(names[0]))
		copy_string(name, names[type][config]);
	else if (type == PERF_TYPE_TRACEPOINT)
		snprintf(name, sizeof(name), "tracepoint:%" PRIu64, config);
	else if (type == PERF_TYPE_BREAKPOINT)
		snprintf(name, sizeof(name), "mem:0x%" PRIx64, (u64)event->attr.bp_addr);
	else if (type == PERF_TYPE_RAW)
		snprintf(name, sizeof(name), "r%" PRIx64, config);
	else
		snprintf(name, sizeof(name), "type%u:0x%" PRIx64, type, config);
	return keep(recording, name, sizeof(name), &event->event.name);
}

/* As a live event with these attributes has them. */
static void use_sample_fields(struct recorded_event *recorded)
{
	const struct perf_event_attr *attr = &recorded->attr;
	bool is_clock =
		attr->type == PERF_TYPE_SOFTWARE && attr->config <= PERF_COUNT_SW_TASK_CLOCK;
	struct mp_event *event = &recorded->event;

	event->fields = recorded->sampled;
	array_for_each(field, sample_fields) {
		if (field->offset != offsetof(struct mp_sample, addr) ||
		    attr->sample_type & PERF_SAMPLE_ADDR)
			recorded->sampled[event->nr_fields++] = *field;
	}
	if (attr->freq && !is_clock)
		event->weight = mp_event_field(event, "period");
	recorded->layout.ignores_raw = true;
}

static void choose_fields(struct recorded_event *recorded, struct mp_tracepoint *tracepoint)
{
	static const struct mp_field raw = { "raw", .flags = MP_FIELD_ARRAY, .element_size = 1 };
	const struct perf_event_attr *attr = &recorded->attr;
	struct mp_event *event = &recorded->event;

	if (recorded->has_own_fields) {
		event->fields = recorded->fields.items;
		event->nr_fields = recorded->fields.nr;
	} else if (!recorded->is_encoded &&
		   (attr->type != PERF_TYPE_TRACEPOINT || !(attr->sample_type & PERF_SAMPLE_RAW))) {
		use_sample_fields(recorded);
	} else if (tracepoint) {
		event->fields = tracepoint->event.fields;
		event->nr_fields = tracepoint->event.nr_fields;
		event->tracepoint = tracepoint;
	} else {
		event->fields = &raw;
		event->nr_fields = 1;
		recorded->lacks_format = true;
	}
	if ((size_t)recorded->weight < event->nr_fields)
		event->weight = &event->fields[recorded->weight];
}

static int complete_event(struct recording *recording, struct recorded_event *recorded)
{
	struct mp_tracepoint *tracepoint = tracepoint_of(recording, recorded);
	const char **name = &recorded->event.name;
	int err = 0;

	choose_fields(recorded, tracepoint);
	if (!*name || !**name)
		err = tracepoint ? keep(recording, tracepoint->event.name, RECORD_MAX_SIZE, name) :
				   name_by_number(recording, recorded);
	if (!err)
		make_printable(*name);
	return err;
}

int recording_complete(struct recording *recording)
{
	const struct perf_event_attr *first;
	int err = 0;

	if (!recording->events.nr)
		return mp_error(EBADMSG, "it describes no event");
	first = &recording->events.items[0]->attr;
	recording->clockid = first->use_clockid ? first->clockid : -1;
	recording->described = true;
	vec_for_each(event, &recording->events)
		err = err ?: complete_event(recording, *event);
	return err;
}

void recording_fini(struct recording *recording)
{
	vec_for_each(event, &recording->events) {
		vec_fini(&(*event)->fields);
		free(*event);
	}
	vec_fini(&recording->events);
	vec_fini(&recording->facts);
	tracepoints_free(recording->tracepoints);
	map_fini(&recording->build_ids, free);
	map_fini(&recording->ids, NULL);
	strings_fini(&recording->strings);
}
