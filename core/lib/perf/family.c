// SPDX-License-Identifier: GPL-2.0-only
#include <fcntl.h>

#include "core/lib/base/file.h"
#include "core/lib/perf/family.h"

enum {
	INTEL_SKYLAKE_X = 0x55,
	FIRST_CASCADE_LAKE_STEPPING = 5,
	IMPLEMENTER_ARM = 0x41,
	IMPLEMENTER_APPLE = 0x61,
};

/* The models of family 6, as in the kernel's intel-family.h. A hybrid one has a row for each PMU.
 */
static const struct intel_core {
	u8 models[8];
	enum core_kind kind;
	const char *tables;
	const char *pmu; /* NULL for any other */
} intel_cores[] = {
	{ { 0x3c, 0x45, 0x46 }, CORE_HASWELL, "hsw" },
	{ { 0x3f }, CORE_HASWELL, "hsw_ep" },
	{ { 0x3d, 0x47 }, CORE_HASWELL, "bdw" },
	{ { 0x4f, 0x56 }, CORE_HASWELL, "bdw_ep" },
	{ { 0x4e, 0x5e, 0x8e, 0x9e, 0xa5, 0xa6 }, CORE_SKYLAKE, "skl" },
	{ { INTEL_SKYLAKE_X }, CORE_SKYLAKE, "skx" },
	{ { 0x7d, 0x7e, 0x8c, 0x8d, 0xa7 }, CORE_ICE_LAKE, "icl" },
	{ { 0x6a, 0x6c }, CORE_ICE_LAKE, "icx" },
	{ { 0x8f }, CORE_GOLDEN_COVE, "spr" },
	{ { 0xcf }, CORE_GOLDEN_COVE, "emr spr" },
	{ { 0xad, 0xae }, CORE_REDWOOD_COVE, "gnr" },
	{ { 0xbe }, CORE_GRACEMONT, "adl_grt" },
	{ { 0xaf, 0xb6 }, CORE_CRESTMONT },
	{ { 0x97, 0x9a, 0xb7, 0xba, 0xbf }, CORE_GRACEMONT, "adl_grt", "cpu_atom" },
	{ { 0x97, 0x9a, 0xb7, 0xba, 0xbf }, CORE_GOLDEN_COVE, "adl_glc spr" },
	{ { 0xaa, 0xac, 0xb5 }, CORE_CRESTMONT, NULL, "cpu_atom" },
	{ { 0xaa, 0xac, 0xb5 }, CORE_REDWOOD_COVE },
	{ { 0xc5 }, CORE_CRESTMONT, NULL, "cpu_lowpower" },
	{ { 0xbd, 0xc5, 0xc6 }, CORE_SKYMONT, NULL, "cpu_atom" },
	{ { 0xbd, 0xc5, 0xc6 }, CORE_LION_COVE },
};

/* The ranges are those by which perf chooses its lists of events. The first match counts. */
static const struct amd_core {
	int family, first_model, last_model;
	enum core_kind kind;
	const char *tables;
} amd_cores[] = {
	{ 0x17, 0x00, 0x2f, CORE_ZEN1, "amd64_fam17h_zen1" },
	{ 0x17, 0x30, 0xff, CORE_ZEN2, "amd64_fam17h_zen2" },
	{ 0x19, 0x00, 0x0f, CORE_ZEN3, "amd64_fam19h_zen3" },
	{ 0x19, 0x20, 0x2f, CORE_ZEN3, "amd64_fam19h_zen3" },
	{ 0x19, 0x40, 0x5f, CORE_ZEN3, "amd64_fam19h_zen3" },
	{ 0x19, 0x00, 0xff, CORE_ZEN4, "amd64_fam19h_zen4" },
	{ 0x1a, 0x00, 0xff, CORE_ZEN5, "amd64_fam1ah_zen5" },
};

static const struct {
	int part;
	const char *tables;
} arm_cores[] = {
	{ 0xd03, "arm_ac53" }, { 0xd07, "arm_ac57" }, { 0xd0c, "arm_n1" },
	{ 0xd40, "arm_v1" },   { 0xd49, "arm_n2" },   { 0xd4f, "arm_v2" },
};

const char *core_kind_name(enum core_kind kind)
{
	static const char *const names[NR_CORE_KINDS] = {
		[CORE_UNKNOWN] = "an unknown core",
		[CORE_HASWELL] = "Intel Haswell or Broadwell",
		[CORE_SKYLAKE] = "Intel Skylake",
		[CORE_ICE_LAKE] = "Intel Ice Lake",
		[CORE_GOLDEN_COVE] = "Intel Golden Cove",
		[CORE_REDWOOD_COVE] = "Intel Redwood Cove",
		[CORE_LION_COVE] = "Intel Lion Cove",
		[CORE_GRACEMONT] = "Intel Gracemont",
		[CORE_CRESTMONT] = "Intel Crestmont",
		[CORE_SKYMONT] = "Intel Skymont",
		[CORE_ZEN1] = "AMD Zen",
		[CORE_ZEN2] = "AMD Zen 2",
		[CORE_ZEN3] = "AMD Zen 3",
		[CORE_ZEN4] = "AMD Zen 4",
		[CORE_ZEN5] = "AMD Zen 5",
		[CORE_ARM] = "Arm PMUv3",
		[CORE_APPLE] = "Apple silicon",
	};

	return names[kind];
}

/* The value in the first line that reads "@name : value", or "". */
static const char *cpuinfo_value(const char *cpuinfo, const char *name)
{
	for (const char *at = cpuinfo; (at = strstr(at, name)); at++) {
		const char *colon = at + strlen(name) + strspn(at + strlen(name), " \t");

		if ((at == cpuinfo || at[-1] == '\n') && *colon == ':')
			return colon + 1 + strspn(colon + 1, " ");
	}
	return "";
}

static void identify_intel(struct core_family *core, const char *pmu_name)
{
	core->vendor = VENDOR_INTEL;
	if (core->family != 6 || core->model <= 0 || core->model > UINT8_MAX)
		return;
	array_for_each(known, intel_cores) {
		if (memchr(known->models, core->model, sizeof(known->models)) &&
		    (!known->pmu || strcmp(known->pmu, pmu_name) == 0)) {
			core->kind = known->kind;
			core->tables = known->tables;
			break;
		}
	}
	if (core->model == INTEL_SKYLAKE_X && core->stepping >= FIRST_CASCADE_LAKE_STEPPING)
		core->tables = "clx";
}

static void identify_amd(struct core_family *core)
{
	core->vendor = VENDOR_AMD;
	array_for_each(known, amd_cores) {
		if (core->family == known->family && core->model >= known->first_model &&
		    core->model <= known->last_model) {
			core->kind = known->kind;
			core->tables = known->tables;
			return;
		}
	}
}

/* For an x86 CPU whose /proc/cpuinfo starts with @cpuinfo. */
static struct core_family core_family_parse(const char *cpuinfo, const char *pmu_name)
{
	const char *vendor = cpuinfo_value(cpuinfo, "vendor_id");
	struct core_family core = {
		.family = (int)strtol(cpuinfo_value(cpuinfo, "cpu family"), NULL, 10),
		.model = (int)strtol(cpuinfo_value(cpuinfo, "model"), NULL, 10),
		.stepping = (int)strtol(cpuinfo_value(cpuinfo, "stepping"), NULL, 10),
	};

	if (starts_with(vendor, "GenuineIntel"))
		identify_intel(&core, pmu_name);
	else if (starts_with(vendor, "AuthenticAMD"))
		identify_amd(&core);
	return core;
}

static struct core_family identify_arm(u64 midr)
{
	struct core_family core = {
		.vendor = VENDOR_ARM,
		.family = (int)(midr >> 24 & 0xff),
		.model = (int)(midr >> 4 & 0xfff),
		.stepping = (int)(midr & 0xf),
	};

	core.kind = core.family == IMPLEMENTER_APPLE ? CORE_APPLE : CORE_ARM;
	array_for_each(known, arm_cores) {
		if (core.family == IMPLEMENTER_ARM && core.model == known->part)
			core.tables = known->tables;
	}
	return core;
}

struct core_family core_family_of(const struct core_pmu *pmu)
{
	auto_buf struct buf midr = {};
	auto_close int fd = -1;
	char first_cpu[512] = "";

	if (!file_read(&midr, "/sys/devices/system/cpu/cpu%d/regs/identification/midr_el1",
		       pmu->cpus.nr ? pmu->cpus.items[0] : 0))
		return identify_arm(strtoull(buf_string(&midr), NULL, 16));
	/* The whole file takes long to read on a large machine. */
	fd = open("/proc/cpuinfo", O_RDONLY | O_CLOEXEC);
	if (fd < 0 || read(fd, first_cpu, sizeof(first_cpu) - 1) < 0)
		return (struct core_family){};
	return core_family_parse(first_cpu, pmu->name);
}
