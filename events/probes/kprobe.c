// SPDX-License-Identifier: GPL-2.0-only
/* Probes on the kernel's functions. The kernel itself checks that each place is safe. */
#include "core/lib/base/error.h"
#include "core/lib/base/format.h"
#include "core/lib/base/suggest.h"
#include "core/lib/symbols/kallsyms.h"
#include "events/probes/probe.h"

#define SYMBOL_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.:"

struct function_search {
	const struct probe_spec *spec;
	string_vec *names;
};

static int add_if_matching(const struct kallsyms_entry *entry, void *context)
{
	const struct function_search *search = context;
	const char *name = entry->name;

	/* The padding before a function and its rarely run paths have symbols too. */
	if (!strchr("tTW", entry->type) || starts_with(name, "__pfx_") ||
	    starts_with(name, "__cfi_") || strstr(name, ".cold") ||
	    !probe_spec_matches(search->spec, name))
		return 0;
	return strings_addf(search->names, "%s", name);
}

int kprobe_list(const struct probe_spec *spec, string_vec *names)
{
	int err = kallsyms_for_each(add_if_matching, &(struct function_search){ spec, names });

	strings_sort(names);
	return err ? mp_error(-err, "cannot read /proc/kallsyms: %m") : 0;
}

int kprobe_explain(const struct probe_spec *spec, int err)
{
	struct suggestion suggestion = { .typed = spec->function };
	auto_strings string_vec all = {};

	if (err == -EILSEQ)
		return mp_usage_error("+%" PRIu64 " is inside an instruction; use another offset",
				      spec->offset);
	if (err == -EINVAL && strstr(error_message(err), "Failed to register"))
		return mp_error(
			EINVAL,
			"the kernel does not allow a probe there; probe a caller of the function instead");
	/* Linux 6.12 has EINVAL for an unknown function. */
	if ((err != -ENOENT && !strstr(error_message(err), "Invalid probed address")) ||
	    kprobe_list(&(struct probe_spec){ .function = "*", .is_glob = true }, &all))
		return err;
	vec_for_each(name, &all)
		suggest_offer(&suggestion, *name);
	return mp_usage_error(
		"the kernel has no function '%s'; %s", spec->function,
		suggest_phrase(&suggestion, "",
			       "'memprof list kprobe:*' lists the kernel's functions"));
}

static int add_function(struct probe_request *request, const char *function)
{
	struct arguments arguments = arguments_of_function(false);
	const char *place =
		TEXTF(request->spec.offset ? "%s+%" PRIu64 : "%s", function, request->spec.offset);

	return probe_add_site(request, place, request->spec.kind->on_return, place, &arguments);
}

int kprobe_plan(struct probe_request *request)
{
	const struct probe_spec *spec = &request->spec;
	auto_strings string_vec names = {};
	int err;

	if (!spec->is_glob)
		return spec->function[strspn(spec->function, SYMBOL_CHARACTERS)] ?
			       kprobe_explain(spec, -ENOENT) :
			       add_function(request, spec->function);
	err = kprobe_list(spec, &names);
	err = err ?: probe_spec_check_count(spec, names.nr);
	for (size_t i = 0; !err && i < names.nr; i++) {
		if (!i || strcmp(names.items[i - 1], names.items[i]) != 0)
			err = add_function(request, names.items[i]);
	}
	return err || names.nr ? err : kprobe_explain(spec, -ENOENT);
}
