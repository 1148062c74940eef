// SPDX-License-Identifier: GPL-2.0-only
#include "core/base/error.h"
#include "core/base/suggest.h"
#include "events/catalog.h"

struct catalog {
	struct tracepoints *tracepoints;
};

struct catalog *catalog_new(struct tracepoints *tracepoints)
{
	struct catalog *catalog = calloc(1, sizeof(*catalog));

	if (catalog)
		catalog->tracepoints = tracepoints;
	return catalog;
}

void catalog_free(struct catalog *catalog)
{
	free(catalog);
}

bool catalog_is_pmu(const char *name)
{
	return false;
}

int catalog_find_in_pmu(struct catalog *catalog, const char *pmu, const char *terms,
			kernel_event_vec *events)
{
	return mp_usage_error("there is no PMU '%s'", pmu);
}

static int unknown_event(const char *pattern)
{
	struct suggestion suggestion = { .typed = pattern };
	auto_strings string_vec all = {};

	if (tracepoints_match("*:*", &all) == 0) {
		vec_for_each(name, &all)
			suggest_offer(&suggestion, *name);
	}
	return mp_usage_error("no event matches '%s'; %s", pattern,
			      suggest_phrase(&suggestion, "", "'memprof list' shows them all"));
}

static int add_tracepoint(struct catalog *catalog, const char *name, kernel_event_vec *events)
{
	/* Without the period, an event that carries a weight gives a sample for each unit of it. */
	struct perf_event_attr attr = {
		.type = PERF_TYPE_TRACEPOINT,
		.sample_period = 1,
		.sample_type = PERF_SAMPLE_PERIOD | PERF_SAMPLE_RAW,
	};
	struct mp_tracepoint *tracepoint;
	int err = tracepoints_get(catalog->tracepoints, name, &tracepoint);

	if (err)
		return err;
	attr.config = tracepoint_id(tracepoint);
	return vec_push(events, (struct kernel_event){ attr, &tracepoint->event });
}

int catalog_find(struct catalog *catalog, const char *name, const struct probe_scope *scope,
		 kernel_event_vec *events)
{
	auto_strings string_vec names = {};
	int err = strchr(name, ':') ? tracepoints_match(name, &names) : 0;

	if (!err && !names.nr)
		return unknown_event(name);
	vec_for_each(matched, &names)
		err = err ?: add_tracepoint(catalog, *matched, events);
	return err;
}
