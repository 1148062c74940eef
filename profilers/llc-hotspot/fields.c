// SPDX-License-Identifier: GPL-2.0-only
#include "core/lib/base/words.h"
#include "profilers/llc-hotspot/fields.h"

#define FIELD(member, type, flags, help) MP_FIELD(struct llc_payload, member, type, flags, help)
#define TEXT(member, help) FIELD(member, MP_STRING, MP_FIELD_POINTER | MP_FIELD_OPTIONAL, help)
#define NUMBER(member, help) FIELD(member, MP_UNSIGNED, MP_FIELD_OPTIONAL, help)
#define HEX(member, help) FIELD(member, MP_UNSIGNED, MP_FIELD_OPTIONAL | MP_FIELD_HEX, help)
#define ARRAY(member, flags, help)                                                             \
	{                                                                                      \
#member, help, offsetof(struct llc_payload, member), sizeof(u32), MP_UNSIGNED, \
			sizeof(u64), MP_FIELD_ARRAY | MP_FIELD_DYNAMIC | (flags)               \
	}

static const struct mp_field fields[] = {
	TEXT(name, "not nested: the function, line, object or other item of the row"),
	TEXT(kind,
	     "--sharing: 'false' or 'true' sharing, once a writer and a second thread were sampled"),
	NUMBER(samples, "not nested: the number of samples in the row"),
	FIELD(share, MP_DOUBLE, 0,
	      "not nested: the share of user time, events or latency, from 0 to 1"),
	TEXT(method, "the sampling method: precise, counter or timer"),
	FIELD(estimated, MP_BOOL, 0,
	      "whether the samples come from the timer or an imprecise counter"),
	TEXT(sampled, "not nested: the names of the sampled events"),
	NUMBER(total_samples, "not nested: the number of all samples in the interval"),
	HEX(address, "the address of the data, the cache line or the page"),
	FIELD(exact, MP_BOOL, 0, "nested: whether the address is known, and not only the object"),
	TEXT(access, "nested: read or write"),
	NUMBER(size, "nested: the size of the access, in bytes"),
	TEXT(object, "not with --sharing: the variable, stack or mapping that holds the data"),
	NUMBER(offset, "nested: the offset of the data in the object"),
	TEXT(field, "the accessed member, as struct.member"),
	ARRAY(threads, 0, "--sharing: the ids of the threads that use the cache line"),
	ARRAY(offsets, 0, "--sharing: the accessed offsets in the cache line"),
	TEXT(lines, "--sharing: the source lines that use the cache line"),
	TEXT(evidence, "--sharing: the evidence for the contention, 'hitm' or 'addresses'"),
	HEX(ip, "nested: the address of the instruction that makes the access"),
	TEXT(function, "the function that makes the access"),
	TEXT(module, "the program or library that contains the function"),
	TEXT(file, "the source file of the access"),
	NUMBER(line, "the line number in the source file"),
	TEXT(callee,
	     "if that line called a library function that made the access, the function's name"),
	TEXT(source, "--annotate: the text of the source line"),
	NUMBER(approximate, "--by or --annotate: samples with a known object but no exact address"),
	NUMBER(unresolved, "--by or --annotate: samples with no data address"),
	NUMBER(events, "the events that the samples stand for (method counter)"),
	NUMBER(total_latency, "the cycles that the samples stand for (method precise)"),
	FIELD(latency, MP_DOUBLE, MP_FIELD_OPTIONAL, "the mean latency of a load, in cycles"),
	TEXT(level, "where the data came from, such as L3 or RAM"),
	NUMBER(hitm, "samples that found the cache line modified in another core"),
	TEXT(branches, "--lbr, not nested: the most common preceding branches, the latest last"),
	ARRAY(branch_from, MP_FIELD_HEX,
	      "--lbr, nested: the source of each branch, the latest first"),
	ARRAY(branch_to, MP_FIELD_HEX, "--lbr, nested: the target of each branch"),
	TEXT(verdict, "miss, contended, cached or unknown (method timer)"),
	FIELD(miss_share, MP_DOUBLE, MP_FIELD_OPTIONAL,
	      "not nested: the share of user time that likely went to the row's misses"),
	NUMBER(footprint,
	       "not nested: the estimated size of the row's data, in bytes (method timer)"),
};

/* The fields that a record has only if its kind has one of the bits in @kinds. */
static const struct {
	unsigned int kinds;
	const char *names;
} conditions[] = {
	{ KIND_ROW | KIND_SHARING, "name samples share sampled total_samples branches" },
	{ KIND_ROW | KIND_SAMPLE, "object verdict" },
	{ KIND_ROW, "approximate unresolved miss_share footprint" },
	{ KIND_SHARING, "kind threads offsets lines evidence" },
	{ KIND_SAMPLE, "exact access size offset ip branch_from branch_to" },
	{ WITH_SOURCE, "source" },
	{ WITH_BRANCHES, "branches branch_from branch_to" },
};

const struct mp_event llc_all_fields = { "llc-hotspot", fields, ARRAY_SIZE(fields) };

static bool has_field(unsigned int kind, const char *name)
{
	array_for_each(condition, conditions) {
		if (!(kind & condition->kinds) && has_word(condition->names, name))
			return false;
	}
	return true;
}

void llc_event_init(struct llc_event *out, unsigned int kind, enum method method)
{
	out->event = (struct mp_event){ llc_all_fields.name, out->fields };
	array_for_each(field, fields) {
		if (has_field(kind, field->name))
			out->fields[out->event.nr_fields++] = *field;
	}
	if (method != METHOD_TIMER)
		out->event.weight = mp_event_field(
			&out->event, method == METHOD_PRECISE ? "total_latency" : "events");
}
