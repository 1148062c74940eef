/* SPDX-License-Identifier: GPL-2.0-only */
/* The state of the snapshot command, and the parts that report. */
#ifndef MEMPROF_PROFILERS_SNAPSHOT_SNAPSHOT_H
#define MEMPROF_PROFILERS_SNAPSHOT_SNAPSHOT_H

#include <memprof/profiler.h>

#include "core/lib/snapshot_file/snapshot_file.h"
#include "profilers/snapshot/image/open.h"

enum snapshot_record {
	RECORD_SUMMARY,
	RECORD_HOLDER,
	RECORD_TYPE,
	RECORD_LEAK,
	RECORD_ARENA,
	RECORD_PIN,
	RECORD_MANAGED,
	RECORD_GROWTH,
	RECORD_INSERTION,
	RECORD_PROBLEM,
	RECORD_COPY,
	RECORD_REFUSAL,
	NR_SNAPSHOT_RECORDS,
};

/* The bytes of a holder's object and around it. Unlike the rest of a snapshot, they are secret. */
#define OBJECT_WORDS 32

struct object_copy {
	u64 address;  /* of the first word, or 0 */
	u64 variable; /* if it is not 0, the words around this one may be of other variables */
	u64 words[OBJECT_WORDS];
	size_t nr_words;
};

struct taken_snapshot {
	struct snapshot results;
	u64 time_ns;
	struct object_copy *objects; /* for each holder, or NULL */
};

struct snapshot_command {
	struct mp_node *node;
	const char *core, *load, *save, *compare;
	struct image_options image;
	bool wants[NR_SNAPSHOT_RECORDS];
	u64 top, watch_ns;

	bool is_overview; /* the text has a few lines on everything, and no tables */
	bool has_printed;
	u64 nr_rounds, rested_ns;
	struct taken_snapshot compared; /* that of --compare */
	struct map earlier;		/* of struct taken_snapshot, by pid */

	/* The stacks that change the word which is being watched. */
	VEC(struct insertion_row) insertions;
};

/* records.c */

struct holder_row {
	struct snapshot_holder holder;
	const char *path, *also_held_by;
};

struct growth_row {
	const char *root, *path, *type, *file;
	u64 line, depth;
	s64 bytes, count, own_bytes;
	u64 total_bytes, total_count;
};

struct insertion_row {
	const char *root, *path;
	u64 address, hits;
	const struct mp_stack *stack;
};

struct copy_row {
	u64 bytes, wanted_bytes, duration_ns;
};

struct refusal_row {
	u64 pause_ns, needed_pause_ns;
};

extern const struct mp_event snapshot_events[NR_SNAPSHOT_RECORDS];

struct mp_record snapshot_record(const struct taken_snapshot *taken, enum snapshot_record kind,
				 const void *row, size_t size);

/* holder_path.c */

/* The steps to a holder, from its root. Walk the holders in order, or call holder_path_find(). */
struct holder_path {
	const struct snapshot_holder *steps[SNAPSHOT_MAX_DEPTH];
	size_t nr;
	struct buf text;
};

void holder_path_advance(struct holder_path *path, const struct snapshot_holder *holder);
void holder_path_find(struct holder_path *path, const struct snapshot_holder *holder);
void holder_path_fini(struct holder_path *path);
/* "cache.entries -> Entry.body". It is valid until the next call. */
const char *holder_path_text(struct holder_path *path);
/* Gives a lasting stack with a frame for each step if the node needs stacks, and otherwise NULL. */
int holder_path_stack(const struct holder_path *path, struct mp_node *node,
		      const struct mp_stack **stack);

/* report.c */

/* "cache.cc:31", or "". It lasts until the end of the block. */
#define SOURCE_LINE(file, line) (*(file) ? TEXTF("%s:%" PRIu64, basename(file), (line)) : "")

/* Begins the text with the summary, and emits that and the problems. */
int report_summary(struct snapshot_command *command, struct mp_report *report,
		   const struct taken_snapshot *taken);
int report_snapshot(struct snapshot_command *command, const struct taken_snapshot *taken);

/* overview.c */
/* Appends "unreachable: 3 blocks of 24 bytes, probably entry". */
void describe_leak(struct buf *text, const struct snapshot_group *leak);
void report_overview(const struct snapshot_command *command, struct mp_report *report,
		     const struct snapshot *snapshot);

/* insertion.c */
struct heap_analysis;
int growth_copy_objects(struct taken_snapshot *taken, const struct heap_analysis *analysis);

/* growth.c */
/* If the process of @later is running, this also watches it for the stack that inserts. */
int report_growth(struct snapshot_command *command, const struct taken_snapshot *earlier,
		  const struct taken_snapshot *later);

#endif
