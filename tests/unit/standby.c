// SPDX-License-Identifier: GPL-2.0-only
/* A standby thread, beside a made-up ring that wakes no one, as a full one does. */
#include <sched.h>
#include <sys/eventfd.h>

#include "core/capture/standby.h"
#include "tests/unit/unit.h"

enum {
	RING_SIZE = 2 << 20
};

TEST(a_full_ring_is_saved_once_the_pool_has_room_again)
{
	auto_free char *data = calloc(1, RING_SIZE);
	auto_close int silent_fd = eventfd(0, 0);
	struct perf_event_mmap_page control = { .data_head = RING_SIZE };
	struct ring ring = { .fd = silent_fd,
			     .cpu = sched_getcpu(),
			     .has_samples = true,
			     .control = &control,
			     .data = data,
			     .size = RING_SIZE,
			     .wakeup_bytes = RING_SIZE / 8 };
	struct standby *standby;

	assert_int_equal(standby_new(&standby, &ring, 1), 0);
	usleep(20000);
	assert_int_equal(ring_tail(&ring), 0);
	standby_allow(standby, RING_SIZE, UINT64_MAX);
	for (int tries = 0; tries < 30000 && ring_tail(&ring) < RING_SIZE / 2; tries++)
		usleep(1000);
	assert_in_range(ring_tail(&ring), RING_SIZE / 2, RING_SIZE * 3 / 4);
	standby_free(standby);
}

RUN_TESTS(T(a_full_ring_is_saved_once_the_pool_has_room_again))
