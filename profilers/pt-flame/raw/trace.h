/* SPDX-License-Identifier: GPL-2.0-only */
/* An index of the Intel PT in a perf.data: how it was set up, and where its packets are. */
#ifndef MEMPROF_PROFILERS_PT_FLAME_RAW_TRACE_H
#define MEMPROF_PROFILERS_PT_FLAME_RAW_TRACE_H

#include "events/perf_data/aux.h"
#include "profilers/pt-flame/raw/sideband.h"

struct extent {
	u64 at; /* in its stretch */
	u64 file_offset, size;
};

/* Packets that follow each other with nothing missing. */
struct stretch {
	VEC(struct extent) extents;
	u64 size;
	u64 reference; /* a reading of the time stamp counter, of which packets have only 56 bits */
	bool ends_in_loss;
};

/* All that one ring held. */
struct lane {
	int cpu, tid; /* the CPU is -1 in the ring of a thread */
	VEC(struct stretch) stretches;

	/* As the file lists them. */
	VEC(struct listed_block) blocks;
	VEC(u64) losses;
};

struct trace {
	int fd;
	const char *name;
	struct perf_reader *reader;
	const struct recording *recording;
	struct intel_pt_info info;
	u64 config; /* of the event */
	VEC(struct lane *) lanes;
	struct map lanes_by_owner;
	u64 size;
	u64 lost_records; /* of the sideband */
	struct sideband sideband;
};

struct trace_place {
	int fd; /* of a regular file; it is borrowed, and its position changes */
	const char *name, *symfs;
	bool is_live; /* its processes may still be there */
};

/* Damage ends the index without a word. trace_fini() is due even if this fails. */
int trace_init(struct trace *trace, const struct trace_place *place);
void trace_fini(struct trace *trace);

/* Appends up to @size bytes from @at on. Any thread may call it; it leaves no message. */
int trace_read(const struct trace *trace, const struct stretch *stretch, u64 at, u64 size,
	       struct buf *out);

/* The position of the first PSB packet from @from on, or @size if there is none. */
size_t trace_find_psb(const char *bytes, size_t size, size_t from);

#endif
