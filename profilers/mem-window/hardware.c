// SPDX-License-Identifier: GPL-2.0-only
#include "core/lib/base/words.h"
#include "core/lib/perf/perf_open.h"
#include "profilers/mem-window/hardware.h"

/* The kernel refuses a group whose events can never be on the PMU at once. */
static bool can_join(const struct event_group *group, const struct cpu_event *event)
{
	struct perf_event_attr leader = group->events[0].attr;
	auto_close int leader_fd = -1, fd = -1;

	leader.disabled = 1;
	leader_fd = perf_open(&leader, 0, -1, 0);
	fd = leader_fd < 0 ? -1 : perf_open_in_group(&event->attr, 0, -1, leader_fd, 0);
	return fd >= 0;
}

static int add_event(struct hardware_events *hardware, const struct core_pmu *pmu,
		     enum hardware_count count, const struct cpu_event *event)
{
	struct event_group *last = NULL;

	vec_for_each(group, &hardware->groups)
		last = group;
	if (count % MAX_GROUP_SIZE && last && last->pmu == pmu && last->first == count - 1 &&
	    can_join(last, event)) {
		last->events[last->nr++] = *event;
		return 0;
	}
	return vec_push(&hardware->groups, (struct event_group){ pmu, 1, count, { *event } });
}

static int probe_pmu(struct hardware_events *hardware, const struct core_pmu *pmu)
{
	struct core_family core = core_family_of(pmu);
	u32 accepted = 0;
	int err = 0;

	if (pmu == hardware->pmus.items)
		hardware->core = core;
	for (int i = 0; !err && i < NR_HARDWARE_COUNTS; i++) {
		struct cpu_event event;

		if (!(hardware->wanted >> i & 1) || !cpu_event_find(pmu, &core, i, &event))
			continue;
		hardware->known |= 1U << i;
		if (perf_probe(&event.attr, 0, -1))
			continue;
		accepted |= 1U << i;
		err = add_event(hardware, pmu, i, &event);
	}
	hardware->available |= accepted;
	hardware->everywhere &= accepted;
	return err;
}

int hardware_probe(struct hardware_events *hardware, u32 wanted)
{
	int err = core_pmus_read(&hardware->pmus, PMU_SYSFS);

	hardware->wanted = hardware->everywhere = wanted;
	vec_for_each(pmu, &hardware->pmus)
		err = err ?: probe_pmu(hardware, pmu);
	return err;
}

void hardware_fini(struct hardware_events *hardware)
{
	vec_fini(&hardware->groups);
	core_pmus_fini(&hardware->pmus);
}

/* The @bits, and each total of which both parts are among them. */
static u32 with_totals(u32 bits)
{
	return bits | (bits << TOTAL_TO_LOADS & bits << TOTAL_TO_STORES & TOTAL_COUNTS);
}

/* Says @what of the counts among the @bits, if there are any. */
static void note_counts(u32 bits, const char *what)
{
	static const struct {
		const char *name;
		u32 bits;
	} groups[] = {
		{ "LLC", LLC_COUNTS },
		{ "dTLB", DTLB_COUNTS },
		{ "iTLB", ITLB_COUNTS },
	};
	auto_buf struct buf names = {};

	for (int i = 0; i < NR_HARDWARE_COUNTS; i++) {
		const char *name = metric_name(hardware_metric(i));

		if (!(bits >> i & 1))
			continue;
		array_for_each(group, groups) {
			if ((group->bits >> i & 1) && (bits & group->bits) == group->bits) {
				name = group->name;
				bits &= ~group->bits;
			}
		}
		words_add(&names, name);
	}
	if (names.size)
		mp_note("%s: %s", buf_string(&names), what);
}

void hardware_explain(const struct hardware_events *hardware)
{
	u32 known = with_totals(hardware->known), available = with_totals(hardware->available);
	u32 totals = hardware->known & TOTAL_COUNTS;
	u32 parts = totals >> TOTAL_TO_LOADS | totals >> TOTAL_TO_STORES;
	bool is_unknown = hardware->core.kind == CORE_UNKNOWN;
	bool is_intel = hardware->core.vendor == VENDOR_INTEL;

	if (!available) {
		note_counts(
			hardware->wanted,
			"n/a, since this machine has no hardware counters (most VMs have none)");
		return;
	}
	if (parts)
		mp_note("%s counts of loads alone and of stores alone: n/a, since this CPU counts only loads and stores together",
			!(totals & LLC_COUNTS) ? "dTLB" :
			totals & DTLB_COUNTS   ? "LLC and dTLB" :
						 "LLC");
	note_counts(hardware->wanted & ~known & ~parts,
		    is_unknown && !is_intel ? "n/a, since memprof does not know this CPU's events" :
					      "n/a, since this CPU has no event with that meaning");
	note_counts(known & ~available,
		    "n/a, since the kernel or the hypervisor refuses the events");
	note_counts(
		available & ~with_totals(hardware->everywhere),
		"only some kinds of core here have the events, so the time on the other cores is estimated");
	if (is_unknown && is_intel && (available & ~BITS(CYCLES, INSTRUCTIONS)))
		mp_note("memprof does not know this Intel CPU, so LLC and TLB counts are the kernel's generic events");
}

void hardware_explain_results(const struct hardware_events *hardware)
{
	u32 never_ran = hardware->waited & ~hardware->ran;

	note_counts(with_totals(hardware_stuck(hardware)),
		    "n/a, since the counter stayed at 0 and may not work on this machine");
	note_counts(with_totals(never_ran & hardware->everywhere),
		    "n/a, since other tools held all of the PMU's registers");
	note_counts(
		with_totals(never_ran & ~hardware->everywhere),
		"n/a, since the target ran on cores that lack the events, or other tools held the registers");
	if (hardware->waited)
		note_counts(
			with_totals(hardware->in_turns & ~hardware->waited),
			"n/a, since the target did not run while these counters had their turn");
}

void hardware_observe(struct hardware_events *hardware, struct window_tally *tally)
{
	for (int i = 0; i < NR_HARDWARE_COUNTS; i++) {
		struct mp_reading *reading = &tally->hardware[i];

		hardware->proven |= (reading->value != 0) << i;
		hardware->waited |= (reading->enabled_ns != 0) << i;
		hardware->ran |= (reading->running_ns != 0) << i;
		if (hardware->in_turns >> i & 1)
			reading->enabled_ns =
				MAX(reading->enabled_ns, tally->hardware[CYCLES].enabled_ns);
	}
}
