// SPDX-License-Identifier: GPL-2.0-only
#include <sys/ioctl.h>
#include <sys/mman.h>

#include "core/capture/shared_samples.h"
#include "core/lib/perf/perf_open.h"

static bool is_software_occurrence(const struct perf_event_attr *attr)
{
	return attr->type == PERF_TYPE_SOFTWARE && attr->config != PERF_COUNT_SW_DUMMY &&
	       !perf_event_is_clock(attr) && !is_bpf_output(attr);
}

static bool gives_own_ids(const struct ring *ring)
{
	struct {
		struct perf_event_header header;
		u64 id;
	} samples[2] = {};
	u64 head = ring_head(ring);
	volatile char *page =
		mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (page == MAP_FAILED)
		return false;
	*page = 1;
	munmap((void *)page, 1);
	if (ring_head(ring) - head >= sizeof(samples))
		ring_copy(ring, head, samples, sizeof(samples));
	return samples[0].id != samples[1].id;
}

/* Two events sample a fault of memprof's own. If that fails, it is safe to assume the worst. */
static bool kernel_shares_samples(void)
{
	const struct perf_event_attr attr = { .type = PERF_TYPE_SOFTWARE,
					      .config = PERF_COUNT_SW_PAGE_FAULTS,
					      .sample_period = 1,
					      .sample_type = PERF_SAMPLE_IDENTIFIER,
					      .exclude_kernel = 1,
					      .exclude_hv = 1 };
	guarded(ring_close) struct ring ring = { perf_open(&attr, 0, -1, 0),
						 .size = getpagesize() };
	auto_close int second = perf_open(&attr, 0, -1, 0);

	return ring.fd < 0 || second < 0 || ring_map(&ring) ||
	       ioctl(second, PERF_EVENT_IOC_SET_OUTPUT, ring.fd) || !gives_own_ids(&ring);
}

void shared_samples_mark(struct sources *sources)
{
	bool is_tested = false;

	vec_for_each(at, &sources->list) {
		struct source *source = *at;

		if (!source_has_samples(source) || source->is_replaced ||
		    !is_software_occurrence(&source->attr))
			continue;
		if (!is_tested && !kernel_shares_samples())
			return;
		is_tested = source->has_shared_samples = true;
		source->unknown_binding = (struct binding){ source, .fd = -1, .cpu = -1 };
	}
}

struct binding *shared_sample_binding(const struct ring *ring, struct binding *named)
{
	struct source *source = ring->shared_source;

	if (named && (named->source == source || !named->source->has_shared_samples))
		return named;
	return &source->unknown_binding;
}
