/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Memory that extends a forward ring while its reader is held up. One thread saves the ring's bytes
 * here and gives their room to the kernel; another reads the records, wherever they are. They share
 * no lock outside the kernel, since the reader may be stopped at any instruction.
 */
#ifndef MEMPROF_CORE_CAPTURE_RESERVE_H
#define MEMPROF_CORE_CAPTURE_RESERVE_H

#include "core/capture/ring.h"

enum {
	RESERVE_PIECE_BYTES = 256 << 10,
	RESERVE_NR_PIECES = 1024
};

/* Shared by the reserves of a run. Only the pieces that are taken occupy memory. */
struct reserve_pool {
	struct reserve_piece *pieces;
	_Atomic bool is_taken[RESERVE_NR_PIECES];
	_Atomic size_t used_bytes, max_bytes;
};

/* Set @ring and @pool; all else starts as zeros. Positions are the ring's own. */
struct reserve {
	struct ring *ring;
	struct reserve_pool *pool;
	struct reserve_piece *_Atomic oldest; /* the reader's, once the saver has set it */
	struct reserve_piece *newest;	      /* the saver's */
	_Atomic u64 saved_end;		      /* what is unread below it is here */
	u64 read_end;
};

/* Leaves @pieces NULL if address space is short. It gives nothing until @max_bytes is set. */
void reserve_pool_init(struct reserve_pool *pool);
/* Ends its reserves too. */
void reserve_pool_fini(struct reserve_pool *pool);

/* For the saver. Empties the ring down to @kept_bytes, as far as the pool allows. */
void reserve_save(struct reserve *reserve, size_t kept_bytes);

/* Returns the place to which a record of that size is to be copied, or NULL. */
typedef void *reserve_room_fn(void *context, size_t size);

/* For the reader, in place of ring_drain(). Any result of @visit but 0 stops it. */
int reserve_drain(struct reserve *reserve, reserve_room_fn *find_room, ring_visit_fn *visit,
		  void *context);

#endif
