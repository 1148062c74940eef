// SPDX-License-Identifier: GPL-2.0-only
#include "core/run/modes.h"
#include "core/run/node.h"
#include "events/perf_open.h"

int modes_check(const struct modes *modes, const struct mp_node *node)
{
	const char *name = node->profiler->name;

	if (modes->exclude_user && modes->exclude_kernel)
		return mp_usage_error(
			"--exclude-user and --exclude-kernel leave %s nothing; drop one", name);
	if (mp_is_replay(node) || modes->exclude_kernel || perf_features()->kernel ||
	    perf_features()->open_err)
		return 0;
	if (modes->exclude_user)
		return perf_open_error(-EACCES, name, 0);
	mp_note("%s sees only user code; the kernel's takes root, CAP_PERFMON, or sysctl kernel.perf_event_paranoid=1",
		name);
	return 0;
}
