// SPDX-License-Identifier: GPL-2.0-only
#include <math.h>

#include <memprof/error.h>

#include "core/lib/base/file.h"
#include "core/lib/base/format.h"
#include "core/lib/output/sink.h"
#include "core/lib/perf/perf_open.h"
#include "profilers/tools/common/child.h"
#include "profilers/tools/validate/timer.h"

#define COSTS_PATH "%s/costs"

/* The counter counts in child processes, from their exec on. */
static int open_counter(u64 config)
{
	const struct perf_event_attr attr = {
		.size = sizeof(attr),
		.type = PERF_TYPE_HARDWARE,
		.config = config,
		.read_format = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING,
		.disabled = 1,
		.inherit = 1,
		.enable_on_exec = 1,
		.exclude_kernel = !perf_features()->kernel,
	};

	return perf_open(&attr, 0, -1, 0);
}

bool timer_has_counters(void)
{
	auto_close int fd = open_counter(PERF_COUNT_HW_CPU_CYCLES);

	return fd >= 0;
}

static double read_counter(int fd)
{
	struct {
		u64 count, enabled_ns, running_ns;
	} value;

	if (fd < 0 || read(fd, &value, sizeof(value)) != sizeof(value) || !value.count ||
	    !value.running_ns)
		return NAN;
	return (double)value.count * (double)value.enabled_ns / (double)value.running_ns;
}

int timer_run(const char *const *program, const char *folder)
{
	auto_close int cycles = open_counter(PERF_COUNT_HW_CPU_CYCLES);
	auto_close int instructions = open_counter(PERF_COUNT_HW_INSTRUCTIONS);
	auto_close int misses = open_counter(PERF_COUNT_HW_CACHE_MISSES);
	auto_buf struct buf saved = {};
	struct child child = {};
	struct costs costs;
	int err = child_run(&child,
			    &(struct child_plan){ program, .errors = TEXTF("%s/log", folder) }, 0);

	if (err)
		return err;
	if (child.status)
		return mp_error(ECHILD, "'%s' ended with status %d", program[0], child.status);
	costs = (struct costs){ { (double)child.wall_ns / NS_PER_MS,
				  (double)child_cpu_ns(&child) / NS_PER_MS, read_counter(cycles),
				  read_counter(instructions), read_counter(misses) } };
	buf_put(&saved, &costs, sizeof(costs));
	return sink_save(&saved, COSTS_PATH, folder);
}

int timer_collect(struct costs *costs, const char *folder)
{
	auto_buf struct buf saved = {};
	const char *path = TEXTF(COSTS_PATH, folder);

	if (file_read(&saved, "%s", path) || saved.size != sizeof(*costs))
		return mp_error(ENODATA,
				"the run wrote no timings to '%s'; see the log in that folder",
				folder);
	memcpy(costs, saved.data, sizeof(*costs));
	unlink(path);
	return 0;
}
