/* SPDX-License-Identifier: GPL-2.0-only */
/* One measurement of a process, a cgroup or the machine: its parts, and their summary. */
#ifndef MEMPROF_PROFILERS_USAGE_SHEET_H
#define MEMPROF_PROFILERS_USAGE_SHEET_H

#include "core/lib/base/buf.h"
#include "core/lib/base/intern.h"
#include "core/lib/base/missing.h"

/* Kinds and scopes are compared by address. */
extern const char kind_heap[], kind_stack[], kind_anonymous[], kind_copy[], kind_file[],
	kind_page_cache[], kind_shmem[], kind_unmapped[], kind_hugetlb[], kind_swap_cache[],
	kind_kernel[], kind_slab[], kind_unexplained[];

extern const char scope_process[], scope_family[], scope_cgroup[], scope_machine[];

/* records.c describes the fields. Any figure but @bytes may be MP_MISSING. */
struct usage_part {
	const char *kind, *name, *cgroup;
	u64 bytes;
	s64 growth_bytes;
	u64 reclaimable_bytes, cold_bytes;
	u64 pss_bytes, shared_bytes, swap_bytes, huge_bytes, lazy_free_bytes, zero_bytes;
	bool estimated, sampled;
	int pid;	      /* of a process in a cgroup, or 0 */
	const char *category; /* a constant, or NULL */
};

/* A part of which only the size is known. */
#define USAGE_PART(kind_, name_, bytes_)                                                  \
	((struct usage_part){ (kind_), (name_), NULL, (bytes_), MP_MISSING, MP_MISSING,   \
			      MP_MISSING, MP_MISSING, MP_MISSING, MP_MISSING, MP_MISSING, \
			      MP_MISSING, MP_MISSING })

struct usage_summary {
	const char *scope, *name, *cgroup, *limit_cgroup, *unseen;
	/* From here to @estimated, each member is a figure that starts as MP_MISSING. */
	u64 bytes, explained_bytes;
	s64 growth_bytes;
	u64 limit_bytes, high_bytes, headroom_bytes;
	u64 anonymous_bytes, file_bytes, shmem_bytes, kernel_bytes, swap_bytes;
	u64 reclaimable_bytes, dirty_bytes, cold_bytes;
	u64 rss_bytes, pss_bytes, shared_bytes;
	u64 kubernetes_bytes, docker_bytes;
	u64 stall_ns, oom_kills;
	u64 processes, hidden_processes, threads;
	bool estimated;
};

/* A cached page that stands for @bytes of a file, and that --cold has marked as unused. */
struct marked_page {
	u64 part_key, frame, bytes;
};

typedef VEC(struct usage_part) usage_part_vec;

struct sheet {
	u64 key; /* the same in each measurement of one process or cgroup */
	int pid; /* of a process, or 0 */
	struct usage_summary summary;
	usage_part_vec parts;
	VEC(struct usage_summary) cgroups; /* those below */
	VEC(struct marked_page) marked;
	struct map by_key; /* 1 more than the index of each part */
	struct interns strings;
	bool was_reclaimed; /* during --cold, so used memory may look cold */
	struct buf unseen;  /* sentences, each with its newline */
	bool has_failed;    /* memory ran out */
};

static inline u64 excess(u64 a, u64 b)
{
	return a - MIN(a, b);
}

/* @figure times @numerator over @denominator, in whole KiB. */
u64 scale_bytes(u64 figure, u64 numerator, u64 denominator);

void usage_summary_init(struct usage_summary *summary, const char *scope);
u64 usage_part_key(const struct usage_part *part);
void usage_part_merge(struct usage_part *sum, const struct usage_part *part);
bool usage_part_is_anonymous(const struct usage_part *part);

#define auto_sheet guarded(sheet_fini)

void sheet_init(struct sheet *sheet, const char *scope);
void sheet_fini(struct sheet *sheet);

/* A copy that lasts as long as the sheet. NULL gives NULL. */
const char *sheet_keep(struct sheet *sheet, const char *text);

/* Copies a part, or adds it to the one of the same kind, name, cgroup and pid. */
void sheet_add(struct sheet *sheet, const struct usage_part *part);
struct usage_part *sheet_find(const struct sheet *sheet, u64 part_key);

/* Adds a part of which only these figures are known, unless @bytes is 0 or missing. */
void sheet_add_bytes(struct sheet *sheet, const char *kind, const char *name, u64 bytes,
		     bool is_reclaimable);
/* The same for a part that has a category. */
void sheet_add_category(struct sheet *sheet, const char *kind, const char *category,
			const char *name, u64 bytes, bool is_reclaimable);

/* The sum of the parts of a kind, or with NULL of all. */
u64 sheet_sum(const struct sheet *sheet, const char *kind);

/* Scales those parts down if they exceed @total. Returns how much of @total they leave. */
u64 sheet_fit(struct sheet *sheet, const char *kind, u64 total);

/* Says what could not be seen, and why. */
void sheet_note(struct sheet *sheet, const char *format, ...) MP_PRINTF(2, 3);

/* Completes the summary from the parts. @previous, if there is one, gives the growth. */
void sheet_close(struct sheet *sheet, const struct sheet *previous);

#endif
