/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Any struct mp_record as a perf.data sample, and back. Such a sample stands alone: it holds its
 * strings, its thread's name and its named frames. Branches and registers are left behind.
 */
#ifndef MEMPROF_EVENTS_PERF_DATA_ENCODED_H
#define MEMPROF_EVENTS_PERF_DATA_ENCODED_H

#include <memprof/stack.h>

#include "events/perf_data/recording.h"

/* All zeros is an empty one. */
struct perf_encoder {
	VEC(const struct mp_event *) events;
	struct map ids; /* by an event's address */
	/* The names that perf has been told, so that it is told again only of a change. */
	struct told_name {
		s32 tid;
		char comm[MP_COMM_SIZE];
	} names[256];
};

/* Add them all before the header is written. Adding one twice does no harm. */
int perf_encoder_add(struct perf_encoder *encoder, const struct mp_event *event);
void perf_encoder_fini(struct perf_encoder *encoder);

/* As perf_write_header(): facts may follow, and a round must. Once for each peer. */
int perf_encode_header(struct perf_encoder *encoder, struct buf *out);

/*
 * @frames is NULL for a record without a stack; frames that do not fit are cut. Returns 0, or with
 * nothing appended, -ENOENT for an event that was not added and -EMSGSIZE for fields above 63 KiB.
 */
int perf_encode(struct perf_encoder *encoder, struct buf *out, const struct mp_record *record,
		const struct mp_frames *frames);
void perf_encode_lost(struct perf_encoder *encoder, struct buf *out, u64 count);

/* Room for one restored record. All zeros is an empty one. */
struct perf_restored {
	bool has_stack;
	struct mp_frames frames; /* their strings are borrowed from the sample */

	VEC(struct mp_frame) items;
	struct buf payload;
	char comm[MP_COMM_SIZE];
};

/*
 * After decode_sample(), for an event that is_encoded: sets the record's event, payload and comm.
 * They and the frames are valid until the next call. Returns 0, -EBADMSG or -ENOMEM.
 */
int perf_restore(struct perf_restored *restored, const struct recorded_event *event,
		 struct mp_record *record);
void perf_restored_fini(struct perf_restored *restored);

#endif
