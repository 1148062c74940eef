// SPDX-License-Identifier: GPL-2.0-only
#include "core/command/options.h"
#include "core/command/settings.h"

#define AT(member) offsetof(struct settings, member)

const struct mp_option settings_options[] = {
	{ "pids", 'p', MP_OPTION_LIST, AT(pids), "PID,...", "Attach to processes", .alias = "pid" },
	{ "tids", 't', MP_OPTION_LIST, AT(tids), "TID,...", "Attach to threads", .alias = "tid" },
	{ "cpus", 'C', MP_OPTION_STRING, AT(cpus), "0-3,8", "Measure only on these CPUs" },
	{ "cgroups", 0, MP_OPTION_LIST, AT(cgroups), "CGROUP,...",
	  "Measure these cgroups and those below them: paths or regular expressions" },
	{ "comm", 0, MP_OPTION_STRING, AT(comm), "NAME",
	  "Measure the present and future processes of that name" },
	{ "inherit", 0, MP_OPTION_FLAG, AT(inherit), NULL,
	  "Follow child processes, as '-- PROGRAM' always does", .alias = "track-children" },
	{ "ptrace", 0, MP_OPTION_FLAG, AT(inherit), NULL,
	  "The same as --inherit: following needs no ptrace" },
	{ "interval", 'i', MP_OPTION_MILLISECONDS, AT(interval_ms), "MS",
	  "Report every so many milliseconds, or at a time such as 2s", 1, MAX_INTERVAL_MS },
	{ "duration", 0, MP_OPTION_SECONDS, AT(duration_ns), "SECONDS",
	  "Stop after this time; 0 is never", 0, NS_PER_SEC * 1000000000 },
	{ "exit-N", 'N', MP_OPTION_UINT, AT(max_records), "COUNT", "Stop after so many records", 1,
	  INT64_MAX },
	{ "mmap-pages", 'm', MP_OPTION_UINT, AT(ring_pages), "PAGES",
	  "The size of each CPU's ring, rounded up to a power of two (default: 8 MiB)", 1,
	  1 << 18 },
	{ "watermark", 0, MP_OPTION_UINT, AT(watermark_percent), "PERCENT",
	  "Read a ring as soon as it is this full (default: 6)", 0, 100 },
	{ "overwrite", 0, MP_OPTION_FLAG, AT(overwrite), NULL,
	  "Keep only the newest events, and print them at the end and on SIGUSR1" },
	{ "order", 0, MP_OPTION_FLAG, AT(order), NULL,
	  "Deliver records in time order across CPUs" },
	{ "call-graph", 'g', MP_OPTION_FLAG, AT(call_graph), NULL, "Record stacks" },
	{ "user-callchain", 0, MP_OPTION_OPTIONAL, AT(user_callchain), "dwarf[,BYTES]",
	  "Record user frames; with dwarf, from a copy of so much of the stack (default: 8192), which needs no frame pointers",
	  .choices = "dwarf" },
	{ "no-user-callchain", 0, MP_OPTION_FLAG, AT(no_user_callchain), NULL,
	  "Leave user frames out" },
	{ "kernel-callchain", 0, MP_OPTION_FLAG, AT(kernel_callchain), NULL,
	  "Record kernel frames" },
	{ "no-kernel-callchain", 0, MP_OPTION_FLAG, AT(no_kernel_callchain), NULL,
	  "Leave kernel frames out" },
	{ "python-callchain", 0, MP_OPTION_OPTIONAL, AT(python_callchain), "INTERPRETER",
	  "Record Python frames, through CPython's USDT probes" },
	{ "flame-graph", 0, MP_OPTION_STRING, AT(flame_graph), "FILE",
	  "Sum the stacks into FILE.folded, FILE.svg or FILE.pb.gz (pprof); with -i, in slices" },
	{ "filter", 0, MP_OPTION_STRING, AT(filter), "EXPR",
	  "Keep only the records for which this C expression over their fields is true" },
	{ "explain", 0, MP_OPTION_FLAG, AT(explain), NULL,
	  "Show what would be opened and where each filter term runs, and stop" },
	{ "no-pushdown", 0, MP_OPTION_FLAG, AT(no_pushdown), NULL, "Run no filter in the kernel" },
	{ "record", 0, MP_OPTION_STRING, AT(record), "FILE", "Save the samples as perf.data" },
	{ "input", 0, MP_OPTION_STRING, AT(input), "FILE",
	  "Read perf.data, or with - standard input, in place of the kernel" },
	{ "symfs", 0, MP_OPTION_STRING, AT(symfs), "DIR",
	  "With --input, look for the recorded machine's files under this folder" },
	{ "output", 'o', MP_OPTION_STRING, AT(output), "PATH",
	  "Where the results go (default: standard output)" },
	{ "format", 0, MP_OPTION_STRING, AT(format), "FORMAT", "text, json (JSON Lines) or csv",
	  .choices = "text json csv" },
	{ "stats", 0, MP_OPTION_STRING, AT(stats), "FILE",
	  "Save the counts of delivered, filtered, lost and late records as JSON" },
	{ "monotonic", 0, MP_OPTION_FLAG, AT(clock.monotonic), NULL,
	  "Show times on CLOCK_MONOTONIC (the default)" },
	{ "tsc", 0, MP_OPTION_FLAG, AT(clock.tsc), NULL,
	  "Show times as ticks of the CPU's time stamp counter" },
	{ "kvmclock", 0, MP_OPTION_STRING, AT(clock.kvmclock), "UUID",
	  "Show times on the clock of this KVM guest" },
	{ "clock-offset", 0, MP_OPTION_STRING, AT(clock.offset), "N", "Add N to the times shown" },
	{},
};

struct settings settings_defaults(void)
{
	/* That much is read while it is still in the cache, and leaves the rest for a stall. */
	return (struct settings){ .watermark_percent = 6 };
}

const struct mp_option *settings_find_run_option(const struct settings *settings)
{
	static const size_t of_run[] = { AT(pids),	AT(tids),	    AT(cpus),
					 AT(cgroups),	AT(comm),	    AT(inherit),
					 AT(overwrite), AT(explain),	    AT(no_pushdown),
					 AT(record),	AT(input),	    AT(symfs),
					 AT(output),	AT(format),	    AT(stats),
					 AT(clock.tsc), AT(clock.kvmclock), AT(clock.offset) };

	for (const struct mp_option *option = settings_options; option->name; option++) {
		array_for_each(offset, of_run) {
			if (option->offset == *offset && option_is_given(option, settings))
				return option;
		}
	}
	return NULL;
}
