// SPDX-License-Identifier: GPL-2.0-only
/* list: the names that -e takes. */
#include <fnmatch.h>

#include "core/base/escape.h"
#include "core/run/run.h"
#include "events/probes/spec.h"

static int list_setup(struct mp_node *node)
{
	const struct mp_strings *operands = mp_operands(node);
	const char *typed = operands->nr ? operands->items[0] : "*", *previous = "";
	bool is_probe = probe_kind_of(typed);
	auto_buf struct buf pattern = {}, text = {};
	auto_strings string_vec names = {};
	int err = is_probe ? catalog_list_probes(node->run->catalog, typed, &names) :
			     catalog_list(&names);

	if (err)
		return err;
	if (is_probe)
		strings_sort(&names);
	buf_printf(&pattern, strpbrk(typed, "*?[") ? "%s" : "*%s*", typed);
	vec_for_each(name, &names) {
		if (is_probe ? strcmp(*name, previous) != 0 :
			       !fnmatch(buf_string(&pattern), *name, 0)) {
			escape_text(&text, *name, strlen(*name));
			buf_putc(&text, '\n');
		}
		previous = *name;
	}
	if (!text.size)
		return mp_error(ENOENT, "no event matches '%s'; %s", typed,
				is_probe ? "a * in place of the name shows them all" :
					   "'memprof list' shows them all");
	return node_print(node, &text);
}

static const struct mp_profiler list_profiler = {
	.version = MP_INTERFACE_VERSION,
	.flags = MP_STANDALONE,
	.name = "list",
	.summary = "List the events that this machine has, or the probes that a file offers",
	.usage = "[PATTERN]",
	.help = "PATTERN is a part of a name, or a glob for the whole of it. Probes are listed only\n"
		"when it begins with their kind.\n\n"
		"Examples:\n"
		"  memprof list mmap\n"
		"  memprof list 'kmem:*'\n"
		"  memprof list 'kprobe:*fault*'\n"
		"  memprof list 'uprobe:*alloc*@c'\n"
		"  memprof list 'usdt:*@python3'\n",
	.max_operands = 1,
	.setup = list_setup,
};
MP_REGISTER(list_profiler);
