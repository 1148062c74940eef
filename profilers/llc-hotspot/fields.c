// SPDX-License-Identifier: GPL-2.0-only
#include "profilers/llc-hotspot/fields.h"

#define FIELD(member, type, flags, help) MP_FIELD(struct payload, member, type, flags, help)
#define TEXT(member, help) FIELD(member, MP_STRING, MP_FIELD_POINTER | MP_FIELD_OPTIONAL, help)
#define NUMBER(member, help) FIELD(member, MP_UNSIGNED, MP_FIELD_OPTIONAL, help)
#define HEX(member, help) FIELD(member, MP_UNSIGNED, MP_FIELD_OPTIONAL | MP_FIELD_HEX, help)
#define ARRAY(member, flags, help) \
	FIELD(member, MP_UNSIGNED, MP_FIELD_ARRAY | MP_FIELD_DYNAMIC | (flags), help)

enum {
	TABLES = KIND_ROW | KIND_SHARING,
	ALL = TABLES | KIND_SAMPLE,
};

static const struct {
	unsigned int kinds, needs;
	struct mp_field field;
} fields[] = {
	{ TABLES, 0, TEXT(name, "what the row stands for") },
	{ KIND_SHARING, 0, TEXT(kind, "false or true sharing, if both parties were sampled") },
	{ TABLES, 0, NUMBER(samples, "its samples") },
	{ TABLES, 0,
	  FIELD(share, MP_DOUBLE, 0, "of user time, of the events, or of the latency; 0 to 1") },
	{ ALL, 0, TEXT(method, "precise, counter or timer") },
	{ ALL, 0, FIELD(estimated, MP_BOOL, 0, "it comes from the timer or an imprecise counter") },
	{ TABLES, 0, TEXT(sampled, "the names of the events") },
	{ TABLES, 0, NUMBER(total_samples, "all samples of the interval") },
	{ ALL, 0, HEX(address, "of the data") },
	{ KIND_SAMPLE, 0,
	  FIELD(exact, MP_BOOL, 0, "the address is known, and not only the object") },
	{ KIND_SAMPLE, 0, TEXT(access, "read or write") },
	{ KIND_SAMPLE, 0, NUMBER(size, "of the access, in bytes") },
	{ KIND_ROW | KIND_SAMPLE, 0, TEXT(object, "a variable, a stack or a mapping") },
	{ KIND_SAMPLE, 0, NUMBER(offset, "within the object") },
	{ ALL, 0, TEXT(field, "struct.member") },
	{ KIND_SHARING, 0, ARRAY(threads, 0, "the ids of those that use the line") },
	{ KIND_SHARING, 0, ARRAY(offsets, 0, "within the line") },
	{ KIND_SHARING, 0, TEXT(lines, "of the code that uses it") },
	{ KIND_SHARING, 0, TEXT(evidence, "hitm or addresses") },
	{ KIND_SAMPLE, 0, HEX(ip, "of the accessing instruction") },
	{ ALL, 0, TEXT(function, "that makes the access") },
	{ ALL, 0, TEXT(module, "of that function") },
	{ ALL, 0, TEXT(file, "of its source") },
	{ ALL, 0, NUMBER(line, "in that file") },
	{ KIND_ROW, WITH_SOURCE, TEXT(source, "the text of that line") },
	{ KIND_ROW, 0,
	  NUMBER(approximate, "samples whose object is known, but not their exact address") },
	{ KIND_ROW, 0, NUMBER(unresolved, "samples with no address") },
	{ ALL, 0, NUMBER(events, "those that it stands for, with the method counter") },
	{ ALL, 0, NUMBER(total_latency, "the cycles that it stands for, with the method precise") },
	{ ALL, 0, FIELD(latency, MP_DOUBLE, MP_FIELD_OPTIONAL, "of a load, in cycles") },
	{ ALL, 0, TEXT(level, "where the data came from") },
	{ ALL, 0, NUMBER(hitm, "samples that found the line modified in another core") },
	{ TABLES, WITH_BRANCHES,
	  TEXT(branches, "those that most often led there, the latest last") },
	{ KIND_SAMPLE, WITH_BRANCHES, ARRAY(branch_from, MP_FIELD_HEX, "the latest first") },
	{ KIND_SAMPLE, WITH_BRANCHES, ARRAY(branch_to, MP_FIELD_HEX, "where each went") },
};

void describe_event(struct described_event *out, unsigned int kind, enum method method)
{
	out->event = (struct mp_event){ "llc-hotspot", out->fields };
	array_for_each(known, fields) {
		struct mp_field *field = &out->fields[out->event.nr_fields];

		if (!(known->kinds & kind) || (known->needs & ~kind))
			continue;
		*field = known->field;
		field->element_size = field->flags & MP_FIELD_ARRAY ? sizeof(u64) : 0;
		out->event.nr_fields++;
	}
	if (method != METHOD_TIMER)
		out->event.weight = mp_event_field(
			&out->event, method == METHOD_PRECISE ? "total_latency" : "events");
}
