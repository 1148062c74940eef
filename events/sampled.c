// SPDX-License-Identifier: GPL-2.0-only
#include <ctype.h>
#include <linux/hw_breakpoint.h>

#include "core/lib/base/error.h"
#include "core/lib/base/escape.h"
#include "core/lib/base/words.h"
#include "core/lib/perf/generic.h"
#include "core/lib/perf/perf_open.h"
#include "core/lib/perf/pmu.h"
#include "core/lib/perf/pmu_terms.h"
#include "core/lib/perf/vendor.h"
#include "events/decode.h"
#include "events/sampled.h"

enum {
	MAX_PRECISION = 3
};

struct sampled_event {
	struct mp_event event;
	struct mp_field fields[ARRAY_SIZE(mp_sample_fields)];
	struct perf_event_attr attr;
	int_vec cpus;
	struct buf name;
};

/* A name, taken apart. */
struct request {
	struct sampled_events *set;
	char base[256];
	const char *modifiers, *terms;
	struct mp_kernel_events *events;
};

static void split_modifiers(struct request *request, const char *name)
{
	const char *colon = strrchr(name, ':');

	if (!colon || !colon[1] || colon[1 + strspn(colon + 1, "ukhpP")])
		colon = name + strlen(name);
	snprintf(request->base, sizeof(request->base), "%.*s", (int)(colon - name), name);
	request->modifiers = colon + !!*colon;
}

bool sampled_is_pmu(const char *sysfs, const char *name)
{
	struct request request;

	split_modifiers(&request, name);
	/*
	 * This holds even if the machine lacks the PMU, so that the error is about the PMU and not
	 * about a filter.
	 */
	return pmu_exists(sysfs, request.base) || strcmp(request.base, "cpu") == 0;
}

static bool is_breakpoint(const char *name)
{
	return starts_with(name, "mem:") && isdigit((u8)name[strlen("mem:")]);
}

bool sampled_may_be(const char *name)
{
	struct request request;

	split_modifiers(&request, name);
	return is_breakpoint(name) || !strchr(request.base, ':');
}

static bool is_software(const struct perf_event_attr *attr, u64 config)
{
	return attr->type == PERF_TYPE_SOFTWARE && attr->config == config;
}

static bool is_fault(const struct perf_event_attr *attr)
{
	return is_software(attr, PERF_COUNT_SW_PAGE_FAULTS) ||
	       is_software(attr, PERF_COUNT_SW_PAGE_FAULTS_MIN) ||
	       is_software(attr, PERF_COUNT_SW_PAGE_FAULTS_MAJ);
}

static int apply_modifiers(const char *modifiers, struct perf_event_attr *attr)
{
	int precision = 0;

	if (strpbrk(modifiers, "ukh")) {
		attr->exclude_user = !strchr(modifiers, 'u');
		attr->exclude_kernel = !strchr(modifiers, 'k');
		attr->exclude_hv = !strchr(modifiers, 'h');
	}
	for (; *modifiers; modifiers++)
		precision += *modifiers == 'p';
	if (precision > MAX_PRECISION)
		return mp_usage_error(
			"an event has too many p modifiers; the highest precision is :ppp");
	attr->precise_ip = precision;
	return 0;
}

static void choose_best_precision(struct perf_event_attr *attr, int least)
{
	struct perf_event_attr trial = *attr;

	trial.exclude_kernel |= !perf_features()->kernel;
	trial.exclude_guest = 1;
	trial.precise_ip = MAX_PRECISION;
	while (trial.precise_ip > least && perf_probe(&trial, 0, -1))
		trial.precise_ip--;
	attr->precise_ip = trial.precise_ip;
}

static int choose_rate(struct perf_event_attr *attr)
{
	u64 limit = perf_max_hz();
	bool is_rare = (attr->type == PERF_TYPE_SOFTWARE && !perf_event_is_clock(attr)) ||
		       attr->type == PERF_TYPE_BREAKPOINT;

	if (!attr->sample_period) {
		attr->freq = !is_rare;
		attr->sample_period = is_rare ? 1 : MIN(PERF_DEFAULT_HZ, limit);
	}
	if (attr->freq && attr->sample_freq > limit)
		return mp_usage_error(
			"freq= can be at most %" PRIu64
			" on this machine; lower the frequency, or raise sysctl kernel.perf_event_max_sample_rate",
			limit);
	/* With PERF_SAMPLE_PERIOD, a software event would ignore a fixed period. */
	attr->sample_type |= attr->freq ? PERF_SAMPLE_PERIOD : 0;
	return 0;
}

/* Where the kernel is hidden from this user, these would quietly give nothing. */
static bool is_only_in_kernel(const struct perf_event_attr *attr)
{
	return attr->exclude_user || is_software(attr, PERF_COUNT_SW_CONTEXT_SWITCHES) ||
	       is_software(attr, PERF_COUNT_SW_CGROUP_SWITCHES) ||
	       is_software(attr, PERF_COUNT_SW_CPU_MIGRATIONS);
}

/* Intel's events of these names have the data's address. Other precise events have none. */
static bool is_retired_access(const char *name)
{
	static const char *const prefixes[] = { "MEM_LOAD_RETIRED.", "MEM_LOAD_L3_HIT_RETIRED.",
						"MEM_LOAD_L3_MISS_RETIRED.", "MEM_INST_RETIRED." };

	array_for_each(prefix, prefixes) {
		if (strncasecmp(name, *prefix, strlen(*prefix)) == 0)
			return true;
	}
	return false;
}

static int complete(const struct request *request, const char *name, struct perf_event_attr *attr)
{
	/* The CPU reports the data address of these, and only of a precise sample. */
	bool is_access = strstr(name, "mem-loads") || strstr(name, "mem-stores");
	int err = apply_modifiers(request->modifiers, attr);

	attr->sample_type = PERF_SAMPLE_IP;
	if (is_access || is_fault(attr) ||
	    (attr->type == PERF_TYPE_BREAKPOINT && attr->bp_type != HW_BREAKPOINT_X))
		attr->sample_type |= PERF_SAMPLE_ADDR;
	err = err ?: choose_rate(attr);
	if (strchr(request->modifiers, 'P') || (is_access && !attr->precise_ip))
		choose_best_precision(attr, is_access);
	attr->exclude_guest = attr->precise_ip > 0;
	if (attr->precise_ip && is_retired_access(name))
		attr->sample_type |= PERF_SAMPLE_ADDR;
	if (!err && is_only_in_kernel(attr) && !perf_features()->kernel)
		return perf_open_error(-EACCES, name, 0);
	return err;
}

/* An event that is asked for twice is one event, as a tracepoint is. */
static int get_event(struct sampled_events *set, const char *name,
		     const struct perf_event_attr *attr, const char *pmu,
		     struct sampled_event **out)
{
	struct sampled_event *made;

	vec_for_each(known, &set->made) {
		*out = *known;
		if (strcmp((*known)->event.name, name) == 0 &&
		    memcmp(&(*known)->attr, attr, sizeof(*attr)) == 0)
			return 0;
	}
	*out = made = calloc(1, sizeof(*made));
	if (!made || vec_push(&set->made, made)) {
		free(made);
		return -ENOMEM;
	}
	buf_puts(&made->name, name);
	made->event.name = buf_string(&made->name);
	made->attr = *attr;
	describe_samples(&made->event, made->fields, attr);
	return pmu ? pmu_read_cpus(set->sysfs, pmu, &made->cpus) : 0;
}

/* @pmu and its @alias may be NULL. */
static int add(const struct request *request, struct perf_event_attr attr, const char *pmu,
	       const char *alias)
{
	auto_buf struct buf terms = {}, name = {}, escaped = {};
	bool shows_terms = pmu && !alias;
	struct sampled_event *made;
	int err;

	buf_printf(&name, shows_terms ? "%s/%s/" : "%s", request->base, request->terms);
	buf_printf(&name, "%s%s", *request->modifiers && !shows_terms ? ":" : "",
		   request->modifiers);
	escape_text(&escaped, name.data, name.size);
	buf_printf(&terms, "%s,%s", alias ?: "", request->terms ?: "");
	err = pmu_apply_terms(request->set->sysfs, pmu, buf_string(&terms), &attr);
	err = err ?: complete(request, buf_string(&escaped), &attr);
	attr.exclude_guest |= pmu && pmu_must_exclude_guests(pmu);
	err = err ?: get_event(request->set, buf_string(&escaped), &attr, pmu, &made);
	if (err)
		return err;
	return vec_push(request->events,
			(struct mp_kernel_event){ made->attr, &made->event,
						  made->cpus.nr ? &made->cpus : NULL });
}

/* mem:ADDRESS[/LENGTH][:rwx] */
static int add_breakpoint(const struct request *request)
{
	struct perf_event_attr attr = { .type = PERF_TYPE_BREAKPOINT };
	const char *access = "rw";
	char *at;

	attr.bp_addr = strtoull(request->base + strlen("mem:"), &at, 0);
	attr.bp_len = *at == '/' ? strtoull(at + 1, &at, 10) : 0;
	if (*at == ':')
		access = at + 1, at += 1 + strspn(access, "rwx");
	attr.bp_type = (strchr(access, 'r') ? HW_BREAKPOINT_R : 0) |
		       (strchr(access, 'w') ? HW_BREAKPOINT_W : 0) |
		       (strchr(access, 'x') ? HW_BREAKPOINT_X : 0);
	if (*at || !attr.bp_type || attr.bp_type > HW_BREAKPOINT_X)
		return mp_usage_error("write '%s' as mem:ADDRESS[/LENGTH][:r, :w, :rw or :x]",
				      request->base);
	attr.bp_len = attr.bp_len ?: attr.bp_type == HW_BREAKPOINT_X ? sizeof(long) : 4;
	if (attr.bp_len > 8 || !powerof2(attr.bp_len) ||
	    (attr.bp_type != HW_BREAKPOINT_X && attr.bp_addr % attr.bp_len))
		return mp_usage_error(
			"%s: the length must be 1, 2, 4 or 8, and the address must be a multiple of the length",
			request->base);
#ifdef __x86_64__
	if (attr.bp_type == HW_BREAKPOINT_R)
		return mp_usage_error(
			"%s: x86 cannot watch only reads; use :rw to watch reads and writes",
			request->base);
#endif
	return add(request, attr, NULL, NULL);
}

/* A raw code goes to each kind of core. */
static int add_raw(const struct request *request, struct perf_event_attr attr)
{
	guarded(core_pmus_fini) core_pmu_vec pmus = {};
	int err = core_pmus_read(&pmus, request->set->sysfs);

	attr.type = PERF_TYPE_RAW;
	vec_for_each(pmu, &pmus)
		err = err ?: add(request, attr, pmu->type ? pmu->name : NULL, request->base);
	return err;
}

static int add_aliases(const struct request *request)
{
	auto_strings string_vec names = {};
	int err = pmu_list_aliases(request->set->sysfs, &names);

	vec_for_each(name, &names) {
		char *rest = *name, *pmu = strsep(&rest, "/"), *alias = strsep(&rest, "/");

		if (!err && strcasecmp(alias, request->base) == 0)
			err = add(request, (struct perf_event_attr){}, pmu, alias);
	}
	return err;
}

/* On a hybrid machine, the event goes to each kind of core that has it. */
static int add_vendor_event(const struct request *request)
{
	guarded(core_pmus_fini) core_pmu_vec pmus = {};
	auto_buf struct buf others = {};
	size_t before = request->events->nr;
	int err = core_pmus_read(&pmus, request->set->sysfs);

	vec_for_each(pmu, &pmus) {
		struct perf_event_attr attr = {};

		if (err || !pmu_exists(request->set->sysfs, pmu->name))
			continue;
		if (vendor_event_find(pmu, request->base, &attr))
			err = add(request, attr, pmu->name, "");
		else
			words_add(&others, pmu->name);
	}
	if (!err && others.size && request->events->nr > before)
		mp_note("%s is not counted on the cores of %s, for which libpfm4 has no such event",
			request->base, buf_string(&others));
	return err;
}

/* The kernel's own terms come first, and need no libpfm4. */
static bool may_be_vendor_name(const char *sysfs, const char *pmu, const char *term)
{
	return strchr(term, '.') ||
	       (*term && !strchr(term, '=') && !pmu_has_term(sysfs, pmu, term));
}

/* PMU/TERMS/, where the first term may be the CPU maker's name of an event. */
static int add_in_pmu(struct request *request)
{
	guarded(core_pmus_fini) core_pmu_vec pmus = {};
	auto_free char *first = strndup(request->terms, strcspn(request->terms, ","));
	const char *sysfs = request->set->sysfs;
	struct perf_event_attr attr = {};
	int err = first ? core_pmus_read(&pmus, sysfs) : -ENOMEM;

	if (err)
		return err;
	if (pmus.nr > 1 && !strcmp(request->base, "cpu"))
		return mp_usage_error(
			"this CPU has a PMU for each kind of core; write %s/%s/ or %s/%s/",
			pmus.items[0].name, request->terms, pmus.items[1].name, request->terms);
	vec_for_each(pmu, &pmus) {
		if (strcmp(pmu->name, request->base) != 0 ||
		    !may_be_vendor_name(sysfs, pmu->name, first) ||
		    !vendor_event_find(pmu, first, &attr))
			continue;
		copy_string(request->base, first);
		request->terms += strlen(first);
		return add(request, attr, pmu->name, "");
	}
	return add(request, attr, request->base, NULL);
}

int sampled_find(struct sampled_events *set, const char *name, const char *terms,
		 struct mp_kernel_events *events)
{
	struct request request = { set, .terms = terms, .events = events };
	struct perf_event_attr attr = {};
	size_t before = events->nr;
	int err;

	split_modifiers(&request, name);
	if (is_breakpoint(name))
		return add_breakpoint(&request);
	if (!sampled_may_be(name))
		return 0;
	if (generic_event_find(request.base, &attr))
		return add(&request, attr, NULL, NULL);
	if (terms && sampled_is_pmu(set->sysfs, name))
		return add_in_pmu(&request);
	if (pmu_parse_raw(request.base, &attr))
		return add_raw(&request, attr);
	err = add_aliases(&request);
	return err || events->nr > before ? err : add_vendor_event(&request);
}

static bool is_absent(const char *name)
{
	struct perf_event_attr attr = perf_dummy_attr();

	generic_event_find(name, &attr);
	/* A user who may open nothing cannot tell. */
	return !perf_features()->open_err && perf_probe(&attr, 0, -1);
}

static int list_vendor_events(const char *sysfs, string_vec *names)
{
	guarded(core_pmus_fini) core_pmu_vec pmus = {};
	auto_strings string_vec all = {};
	const char *previous = "";
	int err = core_pmus_read(&pmus, sysfs);

	vec_for_each(pmu, &pmus) {
		if (!err && pmu_exists(sysfs, pmu->name))
			err = vendor_events_list(pmu, &all);
	}
	strings_sort(&all);
	vec_for_each(name, &all) {
		if (!err && strcmp(*name, previous) != 0)
			err = strings_addf(names, "%s", *name);
		previous = *name;
	}
	return err;
}

int sampled_list(const char *sysfs, bool usable, string_vec *names)
{
	auto_strings string_vec generic = {};
	int err = generic_events_list(&generic);

	vec_for_each(name, &generic) {
		if (!err && !(usable && is_absent(*name)))
			err = strings_addf(names, "%s", *name);
	}
	err = err ?: pmu_list_aliases(sysfs, names);
	return err ?: list_vendor_events(sysfs, names);
}

void sampled_fini(struct sampled_events *set)
{
	vec_for_each(made, &set->made) {
		ints_fini(&(*made)->cpus);
		buf_fini(&(*made)->name);
		free(*made);
	}
	vec_fini(&set->made);
}
