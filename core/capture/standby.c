// SPDX-License-Identifier: GPL-2.0-only
#include <poll.h>
#include <semaphore.h>
#include <sys/eventfd.h>
#include <sys/resource.h>

#include "core/capture/standby.h"
#include "core/lib/base/error.h"
#include "core/lib/base/thread.h"

/* Each wakeup takes the target's CPU for some microseconds, so they must be far apart. */
#define MIN_WAKEUP_BYTES (128 << 10)
/* A full ring causes no wakeup, so a ring that could not be saved is checked again this soon. */
#define RETRY_MS 5

struct helper {
	struct standby *standby;
	struct reserve reserve;
	pthread_t thread;
};

struct standby {
	int wake_fd, stop_fd;
	cpu_set_t allowed;
	sem_t started;
	struct reserve_pool pool;
	_Atomic u64 until_ns;
	size_t nr_helpers;
	struct helper helpers[];
};

static bool await_samples(const struct standby *standby, const struct ring *ring, bool is_crowded)
{
	struct pollfd fds[] = { { ring->fd, POLLIN }, { standby->stop_fd, POLLIN } };

	if (poll(fds, ARRAY_SIZE(fds), is_crowded ? RETRY_MS : -1) < 0)
		return errno == EINTR;
	if (fds[0].revents == POLLIN)
		eventfd_write(standby->wake_fd, 1);
	return !(fds[0].revents & ~POLLIN) && !fds[1].revents;
}

static void *stand_by(void *context)
{
	struct helper *helper = context;
	struct standby *standby = helper->standby;
	const struct ring *ring = helper->reserve.ring;
	size_t kept_bytes = ring->size / 2;

	/* Of this thread alone, and not against the wish of a user who has made memprof nice. */
	if (getpriority(PRIO_PROCESS, 0) <= 0)
		setpriority(PRIO_PROCESS, 0, PRIO_MIN);
	sem_post(&standby->started);
	while (await_samples(standby, ring, ring_head(ring) - ring_tail(ring) > kept_bytes)) {
		if (now_ns() < standby->until_ns)
			reserve_save(&helper->reserve, kept_bytes);
	}
	return NULL;
}

static bool suits(const struct standby *standby, const struct ring *ring)
{
	/* A CPU that memprof is kept off, by taskset or isolcpus, must not be disturbed. */
	return ring->has_samples && CPU_ISSET(ring->cpu, &standby->allowed) &&
	       ring->wakeup_bytes >= MIN_WAKEUP_BYTES && ring->wakeup_bytes <= ring->size / 4;
}

static void add_helper(struct standby *standby, struct ring *ring)
{
	struct helper *helper = &standby->helpers[standby->nr_helpers];
	cpu_set_t only = {};

	*helper = (struct helper){ standby, { ring, &standby->pool } };
	if (!standby->pool.pieces)
		reserve_pool_init(&standby->pool);
	/* At a limit on threads or memory the run goes on without, and counts what it loses. */
	if (!standby->pool.pieces || thread_start(&helper->thread, stand_by, helper))
		return;
	standby->nr_helpers++;
	ring->reserve = &helper->reserve;
	/* Wait for the thread before binding it, because a real-time task may hold its CPU. */
	while (sem_wait(&standby->started))
		;
	CPU_SET(ring->cpu, &only);
	pthread_setaffinity_np(helper->thread, sizeof(only), &only);
}

int standby_new(struct standby **result, struct ring *rings, size_t nr_rings)
{
	struct standby *standby = calloc(1, sizeof(*standby) + nr_rings * sizeof(struct helper));

	*result = standby;
	if (!standby)
		return -ENOMEM;
	standby->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	standby->stop_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (standby->wake_fd < 0 || standby->stop_fd < 0)
		return mp_error(errno, "cannot create an eventfd: %m");

	sem_init(&standby->started, 0, 0);
	sched_getaffinity(0, sizeof(standby->allowed), &standby->allowed);
	for (size_t i = 0; i < nr_rings; i++) {
		if (suits(standby, &rings[i]))
			add_helper(standby, &rings[i]);
	}
	return 0;
}

void standby_free(struct standby *standby)
{
	if (!standby)
		return;
	for (size_t i = 0; i < standby->nr_helpers; i++)
		pthread_setaffinity_np(standby->helpers[i].thread, sizeof(standby->allowed),
				       &standby->allowed);
	eventfd_write(standby->stop_fd, 1);
	for (size_t i = 0; i < standby->nr_helpers; i++)
		pthread_join(standby->helpers[i].thread, NULL);
	reserve_pool_fini(&standby->pool);
	close_fd(&standby->wake_fd);
	close_fd(&standby->stop_fd);
	free(standby);
}

int standby_fd(const struct standby *standby)
{
	return standby->wake_fd;
}

void standby_allow(struct standby *standby, size_t bytes, u64 until_ns)
{
	standby->pool.max_bytes = bytes;
	standby->until_ns = until_ns;
}
