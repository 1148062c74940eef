// SPDX-License-Identifier: GPL-2.0-only
#include "core/time/wall_clock.h"

static u64 offset_ns;
static bool is_fixed;

u64 wall_time_ns(u64 time_ns)
{
	if (!is_fixed) {
		u64 before = now_ns(), wall = clock_ns(CLOCK_REALTIME), after = now_ns();

		/*
		 * The clocks can be set or suspended apart; the jitter of reading them is ignored.
		 */
		if (offset_ns + NS_PER_MS < wall - after || offset_ns > wall - before + NS_PER_MS)
			offset_ns = wall - after;
	}
	return offset_ns ? time_ns + offset_ns : 0;
}

void wall_clock_fix(u64 offset)
{
	offset_ns = offset;
	is_fixed = true;
}
