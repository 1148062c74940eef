// SPDX-License-Identifier: GPL-2.0-only
#include "core/capture/duplicates.h"

/* Both copies are written with interrupts off. This allows for a slow or emulated CPU. */
#define ECHO_MAX_DELAY_NS (500 * NS_PER_US)

bool duplicate_is_echo(struct echo *last, u64 epoch, const struct decoded *sample)
{
	const struct mp_record *record = &sample->record;
	size_t size = MIN(record->size, sizeof(last->data));

	if (last->epoch == epoch && last->stream_id != sample->stream_id &&
	    last->tid == record->tid && record->time_ns - last->time_ns < ECHO_MAX_DELAY_NS &&
	    last->size == record->size && memcmp(last->data, record->data, size) == 0) {
		/* The kernel swaps threads' events, so a true repeat may look like a second. */
		last->epoch = 0;
		return true;
	}
	*last = (struct echo){ epoch, sample->stream_id, record->time_ns, record->tid,
			       record->size };
	memcpy(last->data, record->data, size);
	return false;
}

int duplicate_is_overlap(struct task *task, struct binding *binding)
{
	/* Addresses leave their top 16 bits free. */
	u64 key = (uintptr_t)binding->source ^ (u64)binding->cpu << 48;
	const struct binding *first = map_get(&task->bindings, key);

	if (binding == &binding->source->unknown_binding)
		return 0;
	return first ? first != binding : map_put(&task->bindings, key, binding);
}
