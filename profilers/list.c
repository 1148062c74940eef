// SPDX-License-Identifier: GPL-2.0-only
/* list: the names that -e takes. */
#include <fnmatch.h>

#include "core/node.h"
#include "events/tracepoint.h"

static int list_setup(struct mp_node *node)
{
	const struct mp_strings *operands = mp_operands(node);
	const char *typed = operands->nr ? operands->items[0] : "*";
	auto_buf struct buf pattern = {}, text = {};
	auto_strings string_vec names = {};
	int err = tracepoints_match("*:*", &names);

	if (err)
		return err;
	buf_printf(&pattern, strpbrk(typed, "*?[") ? "%s" : "*%s*", typed);
	vec_for_each(name, &names) {
		if (fnmatch(buf_string(&pattern), *name, 0) == 0)
			buf_printf(&text, "%s\n", *name);
	}
	if (!text.size)
		return mp_error(ENOENT, "no event matches '%s'; 'memprof list' shows them all",
				typed);
	return node_print(node, &text);
}

static const struct mp_profiler list_profiler = {
	.version = MP_INTERFACE_VERSION,
	.flags = MP_STANDALONE,
	.name = "list",
	.summary = "List the events that this kernel has",
	.usage = "[PATTERN]",
	.help = "PATTERN is a part of a name, or a glob for the whole of it.\n\n"
		"Examples:\n"
		"  memprof list mmap\n"
		"  memprof list 'kmem:*'\n",
	.max_operands = 1,
	.setup = list_setup,
};
MP_REGISTER(list_profiler);
