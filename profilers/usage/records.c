// SPDX-License-Identifier: GPL-2.0-only
#include "core/lib/base/row_fields.h"
#include "profilers/usage/records.h"

static const struct mp_field part_fields[] = {
	TEXT_FIELD(
		struct usage_part, kind,
		"heap, stack, anonymous, copy, file, page-cache, shmem, unmapped, hugetlb, swap-cache, kernel, slab or unexplained"),
	TEXT_FIELD(struct usage_part, name,
		   "The path of a file, the name of a process, or what the memory is for"),
	BYTES_FIELD(struct usage_part, bytes,
		    "The size of the part in memory. The parts add up to the bytes of the summary"),
	TEXT_FIELD(struct usage_part, cgroup, "The cgroup that is charged for the part"),
	MP_FIELD(struct usage_part, growth_bytes, MP_SIGNED, MP_FIELD_BYTES | MP_FIELD_OPTIONAL,
		 "With -i, the change since the previous report"),
	BYTES_FIELD(struct usage_part, reclaimable_bytes,
		    "The bytes that the kernel can reclaim without swap"),
	BYTES_FIELD(struct usage_part, cold_bytes, "With --cold, the bytes that were not used"),
	BYTES_FIELD(
		struct usage_part, pss_bytes,
		"The proportional size (PSS): each page is divided among the processes that map it"),
	BYTES_FIELD(struct usage_part, shared_bytes, "The bytes that another process maps too"),
	BYTES_FIELD(struct usage_part, swap_bytes,
		    "The bytes in swap. They are not included in bytes"),
	BYTES_FIELD(struct usage_part, huge_bytes, "The bytes in transparent huge pages"),
	BYTES_FIELD(struct usage_part, lazy_free_bytes,
		    "The bytes that were freed with MADV_FREE and are still resident"),
	BYTES_FIELD(struct usage_part, zero_bytes,
		    "With --zeros, an estimate of how much of huge_bytes contains only zeros"),
	MP_FIELD(struct usage_part, estimated, MP_BOOL, 0, "True if bytes is an estimate"),
	MP_FIELD(
		struct usage_part, sampled, MP_BOOL, 0,
		"True if pss_bytes, huge_bytes, lazy_free_bytes and cold_bytes come from a sample of the pages"),
	TEXT_FIELD(
		struct usage_part, category,
		"A more exact kind for some parts, for use in scripts: jvm, v8, python, allocator, undivided, page-cache, shmem, page-tables, reclaimable-slab, slab, pipes or sockets"),
};

static const struct mp_field summary_fields[] = {
	TEXT_FIELD(struct usage_summary, scope,
		   "process, family (several processes together), cgroup or machine"),
	TEXT_FIELD(struct usage_summary, name,
		   "The name of the process, the path of the cgroup, or the host name"),
	TEXT_FIELD(struct usage_summary, cgroup,
		   "The cgroup that was measured, or the cgroup of the process"),
	BYTES_FIELD(
		struct usage_summary, bytes,
		"The total: the sum of a process's parts, a family's PSS and page tables, a cgroup's charge, or the machine's memory that is not free"),
	BYTES_FIELD(struct usage_summary, explained_bytes,
		    "The total without the parts of the kind unexplained"),
	MP_FIELD(struct usage_summary, growth_bytes, MP_SIGNED, MP_FIELD_BYTES | MP_FIELD_OPTIONAL,
		 "With -i, the change since the previous report"),
	BYTES_FIELD(
		struct usage_summary, limit_bytes,
		"The lowest limit of the cgroup and its ancestors, or the size of the machine's memory"),
	TEXT_FIELD(struct usage_summary, limit_cgroup,
		   "The cgroup that has the limit in limit_bytes"),
	BYTES_FIELD(struct usage_summary, headroom_bytes,
		    "How much more can be charged before a limit is reached"),
	BYTES_FIELD(struct usage_summary, high_bytes,
		    "The cgroup's memory.high, above which the kernel slows its processes down"),
	BYTES_FIELD(struct usage_summary, anonymous_bytes, "Anonymous memory"),
	BYTES_FIELD(struct usage_summary, file_bytes,
		    "Page cache, or the mapped files of a process"),
	BYTES_FIELD(struct usage_summary, shmem_bytes, "tmpfs files and shared memory"),
	BYTES_FIELD(struct usage_summary, kernel_bytes, "Kernel memory"),
	BYTES_FIELD(struct usage_summary, swap_bytes,
		    "The bytes in swap. They are not included in bytes"),
	BYTES_FIELD(struct usage_summary, reclaimable_bytes,
		    "The bytes that the kernel can reclaim without swap"),
	BYTES_FIELD(struct usage_summary, dirty_bytes,
		    "The part of reclaimable_bytes that must first be written to disk"),
	BYTES_FIELD(struct usage_summary, cold_bytes, "With --cold, the bytes that were not used"),
	BYTES_FIELD(struct usage_summary, rss_bytes,
		    "The RSS of the process, or the sum over a family"),
	BYTES_FIELD(struct usage_summary, pss_bytes,
		    "The PSS of the process, or the sum over a family"),
	BYTES_FIELD(
		struct usage_summary, shared_bytes,
		"The bytes that another process maps too. For a family, the anonymous memory that its processes still share"),
	BYTES_FIELD(
		struct usage_summary, kubernetes_bytes,
		"The working set that Kubernetes shows: the charge minus the inactive page cache"),
	BYTES_FIELD(struct usage_summary, docker_bytes, "The memory usage that docker stats shows"),
	TIME_FIELD(
		struct usage_summary, stall_ns,
		"The total time so far in which some thread of the cgroup waited for memory (PSI)"),
	COUNT_FIELD(struct usage_summary, oom_kills,
		    "The number of processes that the OOM killer has killed so far"),
	COUNT_FIELD(struct usage_summary, processes, "The number of processes"),
	COUNT_FIELD(struct usage_summary, hidden_processes,
		    "The number of processes whose mappings this user may not read"),
	COUNT_FIELD(struct usage_summary, threads, "The number of threads of the process"),
	TEXT_FIELD(struct usage_summary, unseen,
		   "A note on what could not be measured, and what to do about that"),
	MP_FIELD(struct usage_summary, estimated, MP_BOOL, 0,
		 "True if pss_bytes, or the bytes of a family, is an estimate"),
};

static const struct mp_field window_fields[] = {
	TEXT_FIELD(struct usage_window, scope, "process, cgroup or machine"),
	TEXT_FIELD(struct usage_window, name, "The same name as in the summary"),
	TIME_FIELD(struct usage_window, window_ns,
		   "The time from the start of --cold to this measurement"),
	BYTES_FIELD(
		struct usage_window, bytes,
		"The working set: the memory that was used in that time, or that could not be watched"),
	BYTES_FIELD(struct usage_window, cold_bytes, "The bytes that were not used in that time"),
};

const struct mp_event usage_event = { "usage", part_fields, ARRAY_SIZE(part_fields) };
const struct mp_event usage_summary_event = { "usage-summary", summary_fields,
					      ARRAY_SIZE(summary_fields) };
const struct mp_event usage_cgroup_event = { "usage-cgroup", summary_fields,
					     ARRAY_SIZE(summary_fields) };
const struct mp_event usage_window_event = { "usage-window", window_fields,
					     ARRAY_SIZE(window_fields) };
