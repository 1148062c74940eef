/* SPDX-License-Identifier: GPL-2.0-only */
/* A report as a list of blocks, which are rendered as Markdown and as HTML. */
#ifndef MEMPROF_PROFILERS_TOOLS_ANALYZE_REPORT_BLOCKS_H
#define MEMPROF_PROFILERS_TOOLS_ANALYZE_REPORT_BLOCKS_H

#include "profilers/tools/analyze/analysis.h"

enum block_kind {
	BLOCK_TITLE,
	BLOCK_SECTION,
	BLOCK_SUBSECTION,
	BLOCK_PARAGRAPH,
	BLOCK_ITEM,   /* of a list */
	BLOCK_DETAIL, /* of the item before it */
	BLOCK_TABLE,
	BLOCK_FIGURE,
};

/* ebpf-mem-profiler writes a report on each of the two. */
enum topic {
	TOPIC_ATTRIBUTION = 1 << 0,
	TOPIC_RELATIONS = 1 << 1,
	TOPIC_OTHER = 1 << 2,
	ALL_TOPICS = TOPIC_ATTRIBUTION | TOPIC_RELATIONS | TOPIC_OTHER,
};

struct block {
	enum block_kind kind;
	enum topic topics;
	struct buf text; /* raw; a figure's title */
	struct table table;
	struct buf name; /* of a figure's file, without the ending */
	struct buf svg;
	double width_pt;
};

static inline bool is_in_list(const struct block *block)
{
	return block->kind == BLOCK_ITEM || block->kind == BLOCK_DETAIL;
}

struct report {
	const struct analysis *analysis;
	const struct figures_plugin *plugin; /* or NULL */
	struct buf figures_note; /* why figures or some of their characters are missing; or empty */
	VEC(struct block) blocks;
	enum topic topics; /* of the blocks to come */
	int err;	   /* the first error, so that adding a block needs no check */
};

static inline void report_check_memory(struct report *report, bool has_failed)
{
	if (has_failed && !report->err)
		report->err = -ENOMEM;
}

/* NULL if memory has run out. */
struct block *report_add_block(struct report *report, enum block_kind kind);

void report_text(struct report *report, enum block_kind kind, const char *format, ...)
	MP_PRINTF(3, 4);

/* Takes over what @table holds. One without rows is left out. */
void report_table(struct report *report, struct table *table);

/* Adds all that the report says. */
void report_describe(struct report *report);

void report_describe_comparison(struct report *report, const struct comparison *comparison);

void report_put_markdown(struct buf *out, const struct report *report, enum topic topics);
void report_put_html(struct buf *out, const struct report *report);

#endif
