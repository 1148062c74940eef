// SPDX-License-Identifier: GPL-2.0-only
#include <stdatomic.h>
#include <sys/mman.h>

#include "core/capture/reserve.h"

#define POOL_BYTES ((size_t)RESERVE_NR_PIECES * RESERVE_PIECE_BYTES)

/* A range of the ring's bytes, cut without regard to records. */
struct reserve_piece {
	struct reserve_piece *_Atomic next;
	u64 start, end;
	char data[RESERVE_PIECE_BYTES - 3 * sizeof(u64)];
};

/* The saver cannot use malloc(), because the reader may be stopped while it holds that lock. */
void reserve_pool_init(struct reserve_pool *pool)
{
	void *memory = mmap(NULL, POOL_BYTES, PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	*pool = (struct reserve_pool){ .pieces = memory == MAP_FAILED ? NULL : memory };
	/* A huge page would hold eight pieces, and stay while any of them does. */
	if (pool->pieces)
		madvise(memory, POOL_BYTES, MADV_NOHUGEPAGE);
}

void reserve_pool_fini(struct reserve_pool *pool)
{
	if (pool->pieces)
		munmap(take(pool->pieces), POOL_BYTES);
}

static struct reserve_piece *piece_new(struct reserve_pool *pool)
{
	size_t used_bytes = atomic_fetch_add(&pool->used_bytes, RESERVE_PIECE_BYTES);

	if (used_bytes + RESERVE_PIECE_BYTES <= pool->max_bytes) {
		for (size_t i = 0; i < RESERVE_NR_PIECES; i++) {
			if (pool->is_taken[i] || atomic_exchange(&pool->is_taken[i], true))
				continue;
			/* Populating the piece at once is faster than a fault for each page. */
			madvise(&pool->pieces[i], RESERVE_PIECE_BYTES, MADV_POPULATE_WRITE);
			pool->pieces[i].next = NULL;
			return &pool->pieces[i];
		}
	}
	pool->used_bytes -= RESERVE_PIECE_BYTES;
	return NULL;
}

static void piece_free(struct reserve_pool *pool, struct reserve_piece *piece)
{
	madvise(piece, RESERVE_PIECE_BYTES, MADV_DONTNEED);
	pool->is_taken[piece - pool->pieces] = false;
	pool->used_bytes -= RESERVE_PIECE_BYTES;
}

/* Both threads move the tail, and neither may move it back. */
static void release(struct ring *ring, u64 position)
{
	__u64 tail = ring_tail(ring);

	while (tail < position &&
	       !__atomic_compare_exchange_n(&ring->control->data_tail, &tail, position, true,
					    __ATOMIC_RELEASE, __ATOMIC_RELAXED))
		;
}

void reserve_save(struct reserve *reserve, size_t kept_bytes)
{
	struct ring *ring = reserve->ring;
	struct reserve_piece *piece;
	u64 head = ring_head(ring), tail;

	while ((tail = ring_tail(ring)) + kept_bytes < head && (piece = piece_new(reserve->pool))) {
		piece->start = tail;
		piece->end = MIN(head, tail + sizeof(piece->data));
		/* The kernel may meanwhile overwrite a part, but only one that has been read. */
		ring_copy(ring, tail, piece->data, piece->end - tail);
		*(reserve->newest ? &reserve->newest->next : &reserve->oldest) = piece;
		reserve->newest = piece;
		reserve->saved_end = piece->end;
		release(ring, reserve->saved_end);
	}
}

/* The newest stays, for the saver to link the next one to. */
static void drop_read_pieces(struct reserve *reserve)
{
	while (reserve->oldest && reserve->oldest->next &&
	       reserve->oldest->end <= reserve->read_end)
		piece_free(reserve->pool, atomic_exchange(&reserve->oldest, reserve->oldest->next));
}

/* Copies the first @size bytes that are unread. */
static void peek(const struct reserve *reserve, void *copy, size_t size)
{
	u64 start = reserve->read_end, end = start + size, saved_end;

	do {
		u64 at = start;

		saved_end = reserve->saved_end;
		for (const struct reserve_piece *piece = reserve->oldest; at < MIN(end, saved_end);
		     piece = piece->next) {
			size_t part = MIN(end, MAX(at, piece->end)) - at;

			if (part)
				memcpy((char *)copy + (at - start),
				       piece->data + (at - piece->start), part);
			at += part;
		}
		ring_copy(reserve->ring, at, (char *)copy + (at - start), end - at);
		/* If more was saved meanwhile, the kernel may have overwritten what was copied. */
		atomic_thread_fence(memory_order_acquire);
	} while (saved_end != reserve->saved_end);
}

int reserve_drain(struct reserve *reserve, reserve_room_fn *find_room, ring_visit_fn *visit,
		  void *context)
{
	struct ring *ring = reserve->ring;
	u64 head = ring_head(ring), released = reserve->read_end;
	int err = 0;

	while (!err && reserve->read_end != head) {
		struct perf_event_header header;
		void *record;

		peek(reserve, &header, sizeof(header));
		err = ring_check(ring, &header, head - reserve->read_end);
		record = err ? NULL : find_room(context, header.size);
		if (!record)
			return err ?: -ENOMEM;
		peek(reserve, record, header.size);
		reserve->read_end += header.size;
		if (reserve->read_end - released >= ring->size / RELEASES_PER_RING) {
			released = reserve->read_end;
			release(ring, released);
		}
		drop_read_pieces(reserve);
		err = visit(context, record);
	}
	release(ring, reserve->read_end);
	return err;
}
