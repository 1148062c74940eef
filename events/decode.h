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

extern const struct mp_event task_fork_event, task_exit_event, task_rename_event, task_mmap_event;

static inline bool is_task_event(const struct mp_event *event)
{
	return event == &task_fork_event || event == &task_exit_event ||
	       event == &task_rename_event || event == &task_mmap_event;
}

/* A record, with what the core needs beside it. It points into itself and into the input. */
struct decoded {
	struct mp_record record; /* of a sample, all but the event and the comm */
	u64 id, stream_id;
	union {
		struct task_change change;
		struct mapping mapping;
		u64 lost;
	};
};

/* Of any record from an event with PERF_SAMPLE_IDENTIFIER and sample_id_all. */
u64 decode_identifier(const struct perf_event_header *header);

/* Of any record; 0 if it has none. */
u64 decode_time(const struct perf_event_attr *attr, const struct perf_event_header *header);

int decode_sample(const struct perf_event_attr *attr, const struct perf_event_header *header,
		  struct decoded *out);

/* Every other record. Only those of the task events above get a record.event. */
int decode_sideband(const struct perf_event_attr *attr, const struct perf_event_header *header,
		    struct decoded *out);

#endif
