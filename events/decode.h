/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The one decoder of kernel records. Each function takes a record whose header->size bytes are
 * readable and 8-byte aligned, checks all else, and returns 0 or -EBADMSG.
 */
#ifndef MEMPROF_EVENTS_DECODE_H
#define MEMPROF_EVENTS_DECODE_H

#include <linux/perf_event.h>

#include <memprof/record.h>

#include "core/base/util.h"

enum {
	BUILD_ID_MAX_SIZE = 20
};

/* The payload of the three task events below. The record's pid and tid are the task's. */
struct task_change {
	s32 parent_pid, parent_tid; /* of a fork */
	bool exec;		    /* the rename came from execve() */
	const char *name;	    /* of a rename */
};

/* A range of an address space, and the payload of task_mmap_event. */
struct mapping {
	u64 start, end, offset;
	u64 inode; /* 0 where the kernel gave a build id instead */
	u32 major, minor;
	u32 prot;
	bool shared;
	u8 build_id_size;
	u8 build_id[BUILD_ID_MAX_SIZE];
	const char *path;
};

/* The payload of PERF_RECORD_SWITCH, which is of the kind of the event that asked for it. */
struct task_switch {
	bool out, preempted;
};

static inline bool is_switch_record(const struct perf_event_header *header)
{
	return header->type == PERF_RECORD_SWITCH || header->type == PERF_RECORD_SWITCH_CPU_WIDE;
}

extern const struct mp_event task_fork_event, task_exit_event, task_rename_event, task_mmap_event;

/* The fields of struct mp_sample. */
extern const struct mp_field sample_fields[3];

static inline bool is_task_event(const struct mp_event *event)
{
	return event == &task_fork_event || event == &task_exit_event ||
	       event == &task_rename_event || event == &task_mmap_event;
}

/* A record, with what the core needs beside it. It points into itself and into the input. */
struct decoded {
	struct mp_record record; /* of a sample, all but the event and the comm */
	u64 stream_id;
	struct {
		const u64 *chain; /* PERF_SAMPLE_CALLCHAIN, with its context markers */
		u64 chain_size;
		struct mp_bytes user_stack;	 /* from the stack pointer up */
		struct mp_bytes user_stack_part; /* all of PERF_SAMPLE_STACK_USER */
		bool is_32_bit;
		u64 last_word; /* of a sample with a chain */
	};
	union {
		struct task_change change;
		struct mapping mapping;
		struct task_switch task_switch;
		u64 lost;
	};
};

/* Where the parts of an event's records are. */
struct layout {
	u64 type, trailer_type, period;
	u64 read_format, user_registers, interrupt_registers;
	u8 time_word;	/* of a sample, counting the header; 0 if it has no time */
	u8 fixed_words; /* of a sample, before the parts of varying size */
	bool branch_index, branch_counters;
	bool ignores_raw; /* its payload is a struct mp_sample even if it has raw data */
};

struct layout layout_of(const struct perf_event_attr *attr);

/* Of any record from an event with PERF_SAMPLE_IDENTIFIER and sample_id_all. */
static inline u64 decode_identifier(const struct perf_event_header *header)
{
	size_t words = header->size / sizeof(u64);

	if (unlikely(words < 2))
		return 0;
	return ((const u64 *)header)[header->type == PERF_RECORD_SAMPLE ? 1 : words - 1];
}

u64 decode_trailer_time(const struct layout *layout, const struct perf_event_header *header);

/* Of any record; 0 if it has none. */
static inline u64 decode_time(const struct layout *layout, const struct perf_event_header *header)
{
	if (unlikely(header->type != PERF_RECORD_SAMPLE))
		return decode_trailer_time(layout, header);
	if (unlikely(!layout->time_word || layout->time_word >= header->size / sizeof(u64)))
		return 0;
	return ((const u64 *)header)[layout->time_word];
}

int decode_sample(const struct layout *layout, const struct perf_event_header *header,
		  struct decoded *out);

/* Every other record. Only those of the task events above get a record.event. */
int decode_sideband(const struct layout *layout, const struct perf_event_header *header,
		    struct decoded *out);

#endif
