// SPDX-License-Identifier: GPL-2.0-only
#include <dlfcn.h>
#include <perfmon/pfmlib.h>

#include "core/lib/base/format.h"
#include "core/lib/base/words.h"
#include "core/lib/perf/family.h"
#include "core/lib/perf/vendor.h"

/* The user, kernel, interrupt and enable bits of x86, and the filter bits of Arm, are the driver's.
 */
#define X86_CONTROL_BITS UINT64_C(0x530000)
#define ARM_EVENT_BITS UINT64_C(0xffff)

/* Where libpfm4 leaves the PMUs of other CPUs usable, each by the prefix "NAME::". */
#define ALL_LISTS_VARIABLE "LIBPFM_ENCODE_INACTIVE"

static struct {
	typeof(pfm_initialize) *initialize;
	typeof(pfm_get_pmu_info) *get_pmu_info;
	typeof(pfm_get_event_info) *get_event_info;
	typeof(pfm_get_event_attr_info) *get_event_attr_info;
	typeof(pfm_get_event_next) *get_event_next;
	typeof(pfm_get_os_event_encoding) *get_os_event_encoding;
} pfm;

/* A PMU's list of events. */
struct event_list {
	const struct core_pmu *pmu;
	struct core_family core;
	pfm_pmu_info_t info;
	bool is_borrowed; /* from another CPU that has the same core */
};

/* Where libpfm4 4.13 differs from Intel's lists, and so would count something else. */
static const struct correction {
	enum core_kind kind;
	const char *name;
	u64 config, config1;
} corrections[] = {
	{ CORE_SKYLAKE, "UOPS_RETIRED.STALL_CYCLES", 0x18002c2 },
	{ CORE_SKYLAKE, "UOPS_RETIRED.TOTAL_CYCLES", 0x108002c2 },
	{ CORE_ICE_LAKE, "MEM_LOAD_MISC_RETIRED.UC", 0x4d4 },
	{ CORE_ICE_LAKE, "TOPDOWN.BACKEND_BOUND_SLOTS", 0x2a4 },
	{ CORE_GOLDEN_COVE, "ARITH.IDIV_ACTIVE", 0x10008b0 },
	{ CORE_GOLDEN_COVE, "ARITH.INT_DIVIDER_ACTIVE", 0x10008b0 },
	{ CORE_GOLDEN_COVE, "EXE.AMX_BUSY", 0x2b7 },
	{ CORE_GOLDEN_COVE, "INST_RETIRED.ANY", 0x100 },
	{ CORE_GOLDEN_COVE, "INT_MISC.UNKNOWN_BRANCH_CYCLES", 0x40ad, 0x7 },
	{ CORE_GOLDEN_COVE, "MEM_TRANS_RETIRED.STORE_SAMPLE", 0x2cd },
	{ CORE_GOLDEN_COVE, "TOPDOWN.BACKEND_BOUND_SLOTS", 0x2a4 },
	{ CORE_GOLDEN_COVE, "TOPDOWN.BAD_SPEC_SLOTS", 0x4a4 },
	{ CORE_GOLDEN_COVE, "TOPDOWN.BR_MISPREDICT_SLOTS", 0x8a4 },
	{ CORE_GOLDEN_COVE, "TOPDOWN.MEMORY_BOUND_SLOTS", 0x10a4 },
	{ CORE_GOLDEN_COVE, "UOPS_RETIRED.MS", 0x4c2, 0x8 },
};

#define LOOK_UP(library, function) (pfm.function = dlsym(library, "pfm_" #function))

static bool load_library(void)
{
	void *library = dlopen("libpfm.so.4", RTLD_NOW);
	bool was_set = getenv(ALL_LISTS_VARIABLE), works;

	if (!library || !LOOK_UP(library, initialize) || !LOOK_UP(library, get_pmu_info) ||
	    !LOOK_UP(library, get_event_info) || !LOOK_UP(library, get_event_attr_info) ||
	    !LOOK_UP(library, get_event_next) || !LOOK_UP(library, get_os_event_encoding))
		return false;
	/* Its own detection asks the CPU that it runs on, which is only one kind of a hybrid's
	 * cores. */
	setenv(ALL_LISTS_VARIABLE, "1", 0);
	works = pfm.initialize() == PFM_SUCCESS;
	if (!was_set)
		unsetenv(ALL_LISTS_VARIABLE);
	return works;
}

bool vendor_library_is_installed(void)
{
	static bool known, loaded;

	if (!known)
		loaded = load_library();
	known = true;
	return loaded;
}

/* For a CPU that family.c has no list for, the library's own detection decides. */
static bool find_list(const struct core_pmu *pmu, struct event_list *list)
{
	struct core_family core = core_family_of(pmu);
	bool detects = !core.tables && !pmu->type;

	*list = (struct event_list){ pmu, core };
	/* A newer library may know more PMUs than its header did. */
	for (int id = 0; id < 2 * PFM_PMU_MAX && vendor_library_is_installed(); id++) {
		pfm_pmu_info_t info = { .size = sizeof(info) };

		if (pfm.get_pmu_info(id, &info) || info.type != PFM_PMU_TYPE_CORE ||
		    !(detects ? info.is_present : has_word(core.tables, info.name)))
			continue;
		list->info = info;
		list->is_borrowed = core.tables && !starts_with(core.tables, info.name);
		if (!list->is_borrowed)
			break;
	}
	return list->info.name;
}

static bool encode(const struct event_list *list, const char *name, struct perf_event_attr *attr)
{
	u64 codes[4] = {};
	pfm_pmu_encode_arg_t encoding = { .codes = codes,
					  .count = ARRAY_SIZE(codes),
					  .size = sizeof(encoding) };
	bool is_arm = list->core.vendor == VENDOR_ARM;
	char text[320];

	/* The library would read more into the other characters, such as a list or modifiers. */
	if (strpbrk(name, ":,= ") || ends_with(name, "."))
		return false;
	snprintf(text, sizeof(text), "%s::%s", list->info.name, name);
	if (pfm.get_os_event_encoding(text, PFM_PLM0 | PFM_PLM3, PFM_OS_NONE, &encoding))
		return false;
	/* Offcore responses, Golden Cove's events 0x2a and 0x2b, differ with what is around the
	 * core. */
	if (list->is_borrowed && (codes[0] & 0xfe) == 0x2a)
		return false;
	attr->type = list->pmu->type ?: PERF_TYPE_RAW;
	attr->config = codes[0] & (is_arm ? ARM_EVENT_BITS : ~X86_CONTROL_BITS);
	attr->config1 = codes[1];
	array_for_each(correction, corrections) {
		if (correction->kind == list->core.kind && !strcasecmp(correction->name, name)) {
			attr->config = correction->config;
			attr->config1 = correction->config1;
		}
	}
	return true;
}

bool vendor_event_find(const struct core_pmu *pmu, const char *name, struct perf_event_attr *attr)
{
	struct event_list list;
	char joined[256], *dot;

	if (!find_list(pmu, &list))
		return false;
	if (encode(&list, name, attr))
		return true;
	/* Intel's OCR.DEMAND_RFO.L3_MISS is libpfm4's OCR.DEMAND_RFO_L3_MISS. */
	copy_string(joined, name);
	while ((dot = strrchr(joined, '.')) != strchr(joined, '.'))
		*dot = '_';
	return encode(&list, joined, attr);
}

const char *vendor_list_name(const struct core_pmu *pmu)
{
	struct event_list list;

	return find_list(pmu, &list) ? list.info.name : NULL;
}

static int add_if_usable(const struct event_list *list, const char *event, const char *umask,
			 string_vec *names)
{
	const char *name = umask ? TEXTF("%s.%s", event, umask) : event;

	return encode(list, name, &(struct perf_event_attr){}) ? strings_addf(names, "%s", name) :
								 0;
}

static int list_event(const struct event_list *list, int index, string_vec *names)
{
	pfm_event_info_t event = { .size = sizeof(event) };
	bool has_umasks = false;
	int err = 0;

	if (pfm.get_event_info(index, PFM_OS_NONE, &event))
		return 0;
	for (int i = 0; !err && i < event.nattrs; i++) {
		pfm_event_attr_info_t part = { .size = sizeof(part) };

		if (pfm.get_event_attr_info(index, i, PFM_OS_NONE, &part) ||
		    part.type != PFM_ATTR_UMASK)
			continue;
		has_umasks = true;
		err = add_if_usable(list, event.name, part.name, names);
	}
	return err || has_umasks ? err : add_if_usable(list, event.name, NULL, names);
}

int vendor_events_list(const struct core_pmu *pmu, string_vec *names)
{
	struct event_list list;
	int err = 0;

	if (!find_list(pmu, &list))
		return 0;
	for (int i = list.info.first_event; !err && i >= 0; i = pfm.get_event_next(i))
		err = list_event(&list, i, names);
	return err;
}
