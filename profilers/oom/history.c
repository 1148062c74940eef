// SPDX-License-Identifier: GPL-2.0-only
#include "core/lib/proc/cgroup_hierarchy.h"
#include "profilers/oom/history.h"

enum {
	MAX_CHARGES = 512,
	MAX_USAGES = 32,
	MAX_STALLS = 8192,
	/* How far back the entry of a thread is sought. */
	MAX_STALLED_THREADS = 256,
};

/* Items of @size bytes, each of which begins with its time. */
static u64 time_at(const void *items, size_t size, size_t index)
{
	return *(const u64 *)((const char *)items + index * size);
}

/*
 * Returns the number of items that are left. In a full history, the item goes that is closest to
 * its neighbours for its age, so the whole span stays covered, and the end most finely.
 */
static size_t make_room(void *items, size_t size, size_t nr, size_t max, u64 now, u64 span_ns)
{
	size_t first = 0, count = 0;
	double least = 2;

	while (count < nr && now - time_at(items, size, count) > span_ns)
		count++;
	for (size_t i = 1; !count && nr == max && i + 1 < nr; i++) {
		u64 before_ns = time_at(items, size, i - 1);
		double gap = (double)(time_at(items, size, i + 1) - before_ns) /
			     (double)(now - before_ns);

		if (gap < least) {
			least = gap;
			first = i;
		}
	}
	count = count ?: nr == max;
	if (count)
		memmove((char *)items + first * size, (char *)items + (first + count) * size,
			(nr - first - count) * size);
	return nr - count;
}

#define add_sample(vec, sample, max, span_ns)                                                      \
	((vec)->nr = make_room((vec)->items, sizeof(*(sample)), (vec)->nr, max, (sample)->time_ns, \
			       span_ns),                                                           \
	 vec_push(vec, *(sample)))

int history_add_charge(struct memory_history *history, const struct charge_sample *sample,
		       u64 span_ns)
{
	return add_sample(&history->charges, sample, MAX_CHARGES, span_ns);
}

int history_add_usage(struct memory_history *history, const struct usage_sample *sample,
		      u64 span_ns)
{
	return add_sample(&history->usages, sample, MAX_USAGES, span_ns);
}

static void copy_text(char *to, size_t size, const struct mp_record *record, const char *name)
{
	const struct mp_field *field = mp_event_field(record->event, name);
	struct mp_bytes text = field ? mp_field_bytes(field, record) : (struct mp_bytes){};

	snprintf(to, size, "%.*s", (int)text.size, text.size ? (const char *)text.data : "");
}

void usage_sample_add(struct usage_sample *sample, const struct usage_part *part)
{
	size_t at = sample->nr_parts;

	sample->bytes += part->bytes;
	sample->is_cut |= at == MAX_USAGE_PARTS;
	for (; at && sample->parts[at - 1].bytes < part->bytes; at--) {
		if (at < MAX_USAGE_PARTS)
			sample->parts[at] = sample->parts[at - 1];
	}
	if (at < MAX_USAGE_PARTS)
		sample->parts[at] = *part;
	sample->nr_parts = MIN(sample->nr_parts + 1, MAX_USAGE_PARTS);
}

bool usage_part_read(struct usage_part *part, const struct mp_record *record)
{
	*part = (struct usage_part){ .pid = record->pid, .bytes = record_number(record, "bytes") };
	copy_text(part->kind, sizeof(part->kind), record, "kind");
	copy_text(part->name, sizeof(part->name), record, "name");
	return record_is(record, "usage") && part->bytes != MP_MISSING;
}

/* A full history loses its oldest quarter, so that it is moved seldom. */
static void drop_old_stalls(stall_history *history, u64 before_ns)
{
	size_t least = history->nr == MAX_STALLS ? MAX_STALLS / 4 : 0, count = 0;

	while (count < history->nr && (count < least || history->items[count].time_ns < before_ns))
		free(history->items[count++].cgroup);
	history->nr -= count;
	if (count)
		memmove(history->items, history->items + count,
			history->nr * sizeof(*history->items));
}

int history_add_stall(stall_history *history, const struct mp_record *record, u64 span_ns)
{
	struct stall_sample stall = { record->time_ns, 1, record_number(record, "duration_ns"),
				      record->pid, record->tid };
	auto_buf struct buf text = {};
	const char *cgroup;

	copy_text(stall.kind, sizeof(stall.kind), record, "kind");
	for (size_t back = 1; back <= MIN(history->nr, MAX_STALLED_THREADS); back++) {
		struct stall_sample *earlier = &history->items[history->nr - back];

		if (earlier->time_ns + NS_PER_SEC < stall.time_ns)
			break;
		if (earlier->tid == stall.tid && strcmp(earlier->kind, stall.kind) == 0) {
			earlier->count++;
			earlier->duration_ns += stall.duration_ns;
			return 0;
		}
	}
	drop_old_stalls(history, stall.time_ns - MIN(stall.time_ns, span_ns));
	if (vec_reserve(history, history->nr + 1))
		return -ENOMEM;
	copy_string(stall.comm, record->comm ?: "");
	cgroup = cgroup_of_process(&text, record->pid, "memory");
	stall.cgroup = cgroup ? strdup(cgroup) : NULL;
	history->items[history->nr++] = stall;
	return 0;
}

void memory_history_fini(struct memory_history *history)
{
	vec_fini(&history->charges);
	vec_fini(&history->usages);
}

void stall_history_fini(stall_history *history)
{
	vec_for_each(stall, history)
		free(stall->cgroup);
	vec_fini(history);
}
