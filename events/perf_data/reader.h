/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Reads perf.data from a descriptor, one record at a time, in bounded memory: file and pipe mode,
 * compressed or not. Nothing in it is trusted.
 *
 * On a non-blocking descriptor, -EAGAIN means to call again once it is readable. Any other error
 * is final, and has a message. Damage is -EBADMSG, and comes after all the records before it.
 */
#ifndef MEMPROF_EVENTS_PERF_DATA_READER_H
#define MEMPROF_EVENTS_PERF_DATA_READER_H

#include "events/perf_data/format.h"
#include "events/perf_data/recording.h"

struct perf_reader;

/* Valid until the next call. */
struct perf_item {
	/* Aligned. A record of the kernel's has been checked, so that decoding it cannot fail. */
	const struct perf_event_header *header;
	/* NULL for perf's own records, such as RECORD_FINISHED_ROUND; skip those of no use. */
	struct recorded_event *event;
	u64 time_ns; /* 0 if it has none, like those that stand for what preceded the recording */
	/* Of RECORD_AUXTRACE: where in the input its payload is. The reader steps over it. */
	struct file_section aux;
};

/* It borrows @fd. @name is for messages. NULL means that memory has run out. */
struct perf_reader *perf_reader_new(int fd, const char *name);
void perf_reader_free(struct perf_reader *reader);

/*
 * After -EALREADY, which says that another recording follows, as when a sender on a serial line is
 * started again: returns a reader for what follows, or NULL without memory. @reader is spent.
 */
struct perf_reader *perf_reader_renew(struct perf_reader *reader);

/* Reads all that precedes the records. Returns 0 or an error, -ENODATA if the input is empty. */
int perf_reader_start(struct perf_reader *reader);

/* Complete once the reader has started. It lasts as long as the reader, and so do its events. */
struct recording *perf_reader_recording(struct perf_reader *reader);

/* Where in the input the latest record begins, or after the last, where the input ends. */
u64 perf_reader_offset(const struct perf_reader *reader);

/* Starts if need be. Returns 1 with an item, 0 at the end, or an error. */
int perf_reader_next(struct perf_reader *reader, struct perf_item *item);

#endif
