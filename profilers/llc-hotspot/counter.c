// SPDX-License-Identifier: GPL-2.0-only
/* The events of the method counter: the best event for misses of the last-level cache. */
#include "core/lib/perf/family.h"
#include "core/lib/perf/generic.h"
#include "core/lib/perf/pmu_terms.h"
#include "profilers/llc-hotspot/planner.h"

#define KINDS(first, last) ((2U << CORE_##last) - (1U << CORE_##first))
#define ANY_KIND KINDS(UNKNOWN, APPLE)
#define NO_LAST_LEVEL "no event for the last-level cache is known on this CPU, and "

/* In the order of preference. One with neither a code nor an alias is a generic event. */
static const struct miss_event {
	enum cpu_vendor vendor; /* VENDOR_UNKNOWN for any */
	u32 kinds;
	const char *name;
	u16 code; /* the unit mask, and then the event */
	bool is_precise;
	const char *alias; /* in sysfs, which lists only the events that an Arm core has */
	const char *stores;
	const char *caveat;
} miss_events[] = {
	/* Unlike the offcore events behind LLC-load-misses, these have the load's address. */
	{ VENDOR_INTEL, KINDS(HASWELL, HASWELL), "MEM_LOAD_UOPS_RETIRED.L3_MISS", 0x20d1, true },
	{ VENDOR_INTEL, KINDS(SKYLAKE, LION_COVE), "MEM_LOAD_RETIRED.L3_MISS", 0x20d1, true },
	{ VENDOR_INTEL, KINDS(GRACEMONT, GRACEMONT), "MEM_LOAD_UOPS_RETIRED.DRAM_HIT", 0x80d1,
	  true },

	/* Event 0x43 counts demand fills by their source. These are all beyond the core's L3. */
	{ VENDOR_AMD, KINDS(ZEN2, ZEN2), "demand-L3-misses", 0x5843 },
	{ VENDOR_AMD, KINDS(ZEN3, ZEN3), "demand-L3-misses", 0x5c43 },
	{ VENDOR_AMD, KINDS(ZEN4, ZEN5), "demand-L3-misses", 0xdc43 },
	{ VENDOR_AMD, ANY_KIND, "cache-misses",
	  .caveat = NO_LAST_LEVEL "AMD's cache-misses counts misses of the L2 cache" },

	{ VENDOR_ARM, ANY_KIND, "LLC-load-misses", .alias = "ll_cache_miss_rd",
	  .caveat =
		  "on Arm, the firmware decides whether LLC-load-misses counts misses of the system-level cache or of the last cache in the core's cluster" },
	{ VENDOR_ARM, ANY_KIND, "l3d_cache_refill", .alias = "l3d_cache_refill",
	  .caveat = NO_LAST_LEVEL "l3d_cache_refill counts misses of the cluster's L3 cache" },
	{ VENDOR_ARM, ANY_KIND, "l2d_cache_refill", .alias = "l2d_cache_refill",
	  .caveat = NO_LAST_LEVEL "l2d_cache_refill counts misses of the L2 cache" },
	{ VENDOR_ARM, ANY_KIND, "cache-misses",
	  .caveat = NO_LAST_LEVEL "Arm's cache-misses counts misses of the L1 data cache" },

	{ VENDOR_UNKNOWN, ANY_KIND, "LLC-load-misses", .stores = "LLC-store-misses" },
	{ VENDOR_UNKNOWN, ANY_KIND, "cache-misses",
	  .caveat =
		  "LLC-load-misses is not available on this machine, and cache-misses also counts prefetches and instruction fetches" },
};

bool counter_has_event(const char *name)
{
	array_for_each(event, miss_events) {
		if ((event->code || event->alias) && strcmp(event->name, name) == 0)
			return true;
	}
	return false;
}

static int try_generic(struct planner *planner, const struct core_pmu *pmu, const char *name)
{
	struct candidate candidate = { name, .pmu = pmu };

	generic_event_find(name, &candidate.attr);
	return planner_try(planner, &candidate);
}

static int try_event(struct planner *planner, const struct core_pmu *pmu,
		     const struct miss_event *event)
{
	struct candidate candidate = {
		.name = event->name,
		.attr = { .type = pmu->type ?: PERF_TYPE_RAW,
			  .config = event->code,
			  .precise_ip = event->is_precise ? EXACT_PRECISION : 0 },
		.least_precision = event->is_precise,
		.pmu = pmu,
	};

	if (!event->code && !event->alias)
		return try_generic(planner, pmu, event->name);
	if (event->alias && !pmu_find_alias(PMU_SYSFS, pmu->name, event->alias, &candidate.attr))
		return 0;
	return planner_try(planner, &candidate);
}

static int add_best_event(struct planner *planner, const struct core_pmu *pmu)
{
	struct core_family core = core_family_of(pmu);

	array_for_each(event, miss_events) {
		int added;

		if ((event->vendor && event->vendor != core.vendor) ||
		    !(event->kinds & 1U << core.kind))
			continue;
		added = try_event(planner, pmu, event);
		if (!added)
			continue;
		if (added > 0 && event->stores)
			added = try_generic(planner, pmu, event->stores);
		if (added >= 0 && event->caveat)
			added = planner_note(planner, "%s", event->caveat);
		return added < 0 ? added : 1;
	}
	return 0;
}

int counter_plan(struct planner *planner)
{
	int err = planner_each_pmu(planner, add_best_event);

	if (planner->refusal == -ENOENT)
		planner->reason = "the kernel knows no event for cache misses on this CPU";
	return err;
}
