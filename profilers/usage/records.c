// SPDX-License-Identifier: GPL-2.0-only
#include "profilers/usage/records.h"

#define TEXT(struct_, member, help) \
	MP_FIELD(struct struct_, member, MP_STRING, MP_FIELD_POINTER | MP_FIELD_OPTIONAL, help)
#define BYTES(struct_, member, help) \
	MP_FIELD(struct struct_, member, MP_UNSIGNED, MP_FIELD_BYTES | MP_FIELD_OPTIONAL, help)
#define COUNT(struct_, member, help) \
	MP_FIELD(struct struct_, member, MP_UNSIGNED, MP_FIELD_OPTIONAL, help)
#define GROWTH(struct_)                                                                       \
	MP_FIELD(struct struct_, growth_bytes, MP_SIGNED, MP_FIELD_BYTES | MP_FIELD_OPTIONAL, \
		 "With -i, the change since the previous report")

static const struct mp_field part_fields[] = {
	TEXT(usage_part, kind,
	     "heap, stack, anonymous, copy, file, page-cache, shmem, unmapped, hugetlb, swap-cache, kernel, slab or unexplained"),
	TEXT(usage_part, name, "A file's path, a process's name, or what the memory is for"),
	BYTES(usage_part, bytes, "Its size in memory. The parts add up to the summary's bytes"),
	TEXT(usage_part, cgroup, "The cgroup that is charged for it"),
	GROWTH(usage_part),
	BYTES(usage_part, reclaimable_bytes, "What the kernel can take back without swap"),
	BYTES(usage_part, cold_bytes, "With --cold, what went unused"),
	BYTES(usage_part, pss_bytes, "Its size, with each page divided among those who map it"),
	BYTES(usage_part, shared_bytes, "What another process maps too"),
	BYTES(usage_part, swap_bytes, "What is in swap, and so not in its size"),
	BYTES(usage_part, huge_bytes, "What is in transparent huge pages"),
	BYTES(usage_part, lazy_free_bytes, "What was freed with MADV_FREE, and is still resident"),
	BYTES(usage_part, zero_bytes,
	      "With --zeros, an estimate of the part of huge_bytes that has only zeros"),
	MP_FIELD(struct usage_part, estimated, MP_BOOL, 0, "Whether bytes is an estimate"),
	MP_FIELD(
		struct usage_part, sampled, MP_BOOL, 0,
		"Whether the PSS and the huge, lazily freed and cold bytes come from a sample of its pages"),
	TEXT(usage_part, category,
	     "A fixed word for scripts, where the kind says too little: jvm, v8, python, allocator, undivided, page-cache, shmem, page-tables, reclaimable-slab, slab, pipes or sockets"),
};

static const struct mp_field summary_fields[] = {
	TEXT(usage_summary, scope, "process, family, cgroup or machine"),
	TEXT(usage_summary, name, "The process's name, the cgroup's path, or the host's name"),
	TEXT(usage_summary, cgroup, "The cgroup, or that of the process"),
	BYTES(usage_summary, bytes,
	      "A process's parts, a family's PSS and page tables, a cgroup's charge, or all that is not free"),
	BYTES(usage_summary, explained_bytes, "All parts but those of the kind unexplained"),
	GROWTH(usage_summary),
	BYTES(usage_summary, limit_bytes,
	      "The lowest limit of the cgroup and its ancestors, or the machine's memory"),
	TEXT(usage_summary, limit_cgroup, "The cgroup that has that limit"),
	BYTES(usage_summary, headroom_bytes, "What may still be charged before a limit is reached"),
	BYTES(usage_summary, high_bytes, "memory.high, above which the processes are slowed down"),
	BYTES(usage_summary, anonymous_bytes, "Anonymous memory"),
	BYTES(usage_summary, file_bytes, "Page cache, or a process's mapped files"),
	BYTES(usage_summary, shmem_bytes, "tmpfs and shared memory"),
	BYTES(usage_summary, kernel_bytes, "Kernel memory"),
	BYTES(usage_summary, swap_bytes, "What is in swap, and so not in bytes"),
	BYTES(usage_summary, reclaimable_bytes, "What the kernel can take back without swap"),
	BYTES(usage_summary, dirty_bytes, "The part of that which must first be written to disk"),
	BYTES(usage_summary, cold_bytes, "With --cold, what went unused"),
	BYTES(usage_summary, rss_bytes, "The RSS, or the sum of a family's"),
	BYTES(usage_summary, pss_bytes, "The PSS, or the sum of a family's"),
	BYTES(usage_summary, shared_bytes,
	      "What another process maps too; for a family, the anonymous memory that it still shares"),
	BYTES(usage_summary, kubernetes_bytes, "The working set that Kubernetes shows"),
	BYTES(usage_summary, docker_bytes, "The usage that docker stats shows"),
	MP_FIELD(struct usage_summary, stall_ns, MP_UNSIGNED,
		 MP_FIELD_NANOSECONDS | MP_FIELD_OPTIONAL,
		 "The time so far in which some task of the cgroup waited for memory (PSI)"),
	COUNT(usage_summary, oom_kills, "The processes that the OOM killer has killed so far"),
	COUNT(usage_summary, processes, "How many processes it has"),
	COUNT(usage_summary, hidden_processes, "Those whose mappings this user may not read"),
	COUNT(usage_summary, threads, "How many threads a process has"),
	TEXT(usage_summary, unseen, "What could not be seen, and the remedy"),
	MP_FIELD(struct usage_summary, estimated, MP_BOOL, 0,
		 "Whether the PSS, or a family's bytes, is an estimate"),
};

static const struct mp_field window_fields[] = {
	TEXT(usage_window, scope, "process, cgroup or machine"),
	TEXT(usage_window, name, "As in the summary"),
	MP_FIELD(struct usage_window, window_ns, MP_UNSIGNED, MP_FIELD_NANOSECONDS,
		 "The length of the window"),
	BYTES(usage_window, bytes, "The working set: all that is not known to have gone unused"),
	BYTES(usage_window, cold_bytes, "What went unused"),
};

const struct mp_event usage_event = { "usage", part_fields, ARRAY_SIZE(part_fields) };
const struct mp_event usage_summary_event = { "usage-summary", summary_fields,
					      ARRAY_SIZE(summary_fields) };
const struct mp_event usage_cgroup_event = { "usage-cgroup", summary_fields,
					     ARRAY_SIZE(summary_fields) };
const struct mp_event usage_window_event = { "usage-window", window_fields,
					     ARRAY_SIZE(window_fields) };
