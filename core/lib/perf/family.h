/* SPDX-License-Identifier: GPL-2.0-only */
/* Which kind of core is behind a PMU. The same event code means different things on each kind. */
#ifndef MEMPROF_CORE_LIB_PERF_FAMILY_H
#define MEMPROF_CORE_LIB_PERF_FAMILY_H

#include "core/lib/perf/pmu.h"

/* Within each group, a later kind is a newer one. */
enum core_kind {
	CORE_UNKNOWN,
	/* Intel's large cores */
	CORE_HASWELL,	   /* also Broadwell */
	CORE_SKYLAKE,	   /* to Comet Lake and Cascade Lake */
	CORE_ICE_LAKE,	   /* also Tiger Lake and Rocket Lake */
	CORE_GOLDEN_COVE,  /* Alder and Raptor Lake, Sapphire and Emerald Rapids */
	CORE_REDWOOD_COVE, /* Meteor Lake, Granite Rapids */
	CORE_LION_COVE,	   /* Lunar and Arrow Lake */
	/* Intel's small cores */
	CORE_GRACEMONT,
	CORE_CRESTMONT,
	CORE_SKYMONT,
	/* AMD's */
	CORE_ZEN1,
	CORE_ZEN2,
	CORE_ZEN3,
	CORE_ZEN4,
	CORE_ZEN5,
	/* Any core with Arm's PMUv3 */
	CORE_ARM,
	CORE_APPLE,
	NR_CORE_KINDS,
};

enum cpu_vendor {
	VENDOR_UNKNOWN,
	VENDOR_INTEL,
	VENDOR_AMD,
	VENDOR_ARM, /* the architecture, whoever made the core */
};

struct core_family {
	enum cpu_vendor vendor;
	enum core_kind kind;
	int family, model, stepping; /* on Arm: the implementer, the part and the revision */
	const char *tables; /* libpfm4's names for the core's list of events, best first; or NULL */
};

/* Reads /proc/cpuinfo or sysfs. It does not say whether the PMU exists: a VM may have none. */
struct core_family core_family_of(const struct core_pmu *pmu);

/* For example "Intel Golden Cove". */
const char *core_kind_name(enum core_kind kind);

#endif
