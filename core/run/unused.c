// SPDX-License-Identifier: GPL-2.0-only
#include "core/run/run.h"
#include "core/run/unused.h"

static int check_node(const struct mp_node *node)
{
	const struct mp_profiler *profiler = node->profiler;
	const struct run *run = node->run;
	char reason[128];
	int err;

	snprintf(reason, sizeof(reason), "%s does not use it", profiler->name);
	err = node_refuse(node, profiler->refuses, reason);
	snprintf(reason, sizeof(reason), "%s reports by interval only in a --flame-graph",
		 profiler->name);
	if (!err && !profiler->interval && !profiler->measure && !node->graph)
		err = node_refuse(node, "interval", reason);
	if (!err && (run->replay || run->is_offline))
		err = node_refuse(node, "mmap-pages watermark", "a file is read without rings");
	if (!err && run->is_offline)
		err = node_refuse(node, "inherit ptrace user-callchain no-user-callchain",
				  "the input is text");
	return err;
}

int unused_options_check(const struct run *run)
{
	int err = 0;

	if (run->root->profiler->flags & MP_STANDALONE)
		return 0;
	vec_for_each(node, &run->nodes)
		err = err ?: check_node(*node);
	return err;
}
