/* SPDX-License-Identifier: GPL-2.0-only */
/* The reports, for people. */
#ifndef MEMPROF_PROFILERS_HEAP_REPORT_TEXT_H
#define MEMPROF_PROFILERS_HEAP_REPORT_TEXT_H

#include "profilers/heap/report.h"

struct ranked_site {
	const struct call_site *site;
	struct tally tally;
};

/* The call sites of one pool that --filter let through, from the largest. */
struct ranking {
	enum heap_pool pool;
	const struct ranked_site *sites;
	size_t nr;
	size_t nr_taken; /* before the count of -N was reached */
};

static inline u64 tally_count(struct tally tally)
{
	return (tally.count + ONE_BLOCK / 2) / ONE_BLOCK;
}

static inline bool is_estimated(const struct books *books, enum heap_pool pool)
{
	return books->sample_bytes && pool == HEAP_BLOCKS;
}

void heap_put_process(struct buf *out, const struct books *books);
void heap_put_summary(struct buf *out, const struct books *books);
void heap_put_rss(struct buf *out, const struct books *books);
int heap_put_sites(struct buf *out, const struct books *books, enum report report,
		   const struct ranking *ranking);

#endif
