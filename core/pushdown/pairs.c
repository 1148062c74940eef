// SPDX-License-Identifier: GPL-2.0-only
/* memprof's side of pairing in BPF: the figures, slow pairs, and taking over when a map is full. */
#include <bpf/bpf.h>

#include "core/pushdown/pairs.h"

enum {
	MAX_STARTS = 65536, /* in all maps of a node */
};

struct pairing *pairing_new(const struct mp_pairing *offer)
{
	size_t nr_hops = offer->inputs[offer->nr_inputs - 1].step;
	struct pairing *pairing = calloc(1, sizeof(*pairing) + nr_hops * sizeof(struct pair_hop));

	if (!pairing)
		return NULL;
	pairing->offer = *offer;
	pairing->offer.inputs = NULL;
	pairing->nr_hops = nr_hops;
	pairing->capacity = MIN(offer->max_waiting, MAX_STARTS / MAX(nr_hops, 1));
	return pairing;
}

void pairing_free(struct pairing *pairing)
{
	free(pairing);
}

static int pairs_open(struct tap *tap, size_t max_table_size)
{
	struct pairing *pairing = tap->pairing;
	int err;

	if (pairing->offer.slow)
		tap->job_size = pair_start_size(pairing) + sizeof(struct pair_start);
	/* The first step has little to count, but a start is read with all the room that it has. */
	tap->table_size = tap->paired.step ? sizeof(struct pair_table) :
					     sizeof(struct pair_counts) + pairing->payload_room;
	if (pairing->node)
		return 0;
	pairing->node = tap->source->node;
	err = shared_array_open(&pairing->control, sizeof(struct pair_control), 1);
	for (size_t i = 0; !err && i < pairing->nr_hops; i++)
		err = map_open(&pairing->hops[i].starts_fd, BPF_MAP_TYPE_HASH, sizeof(u64),
			       pair_start_size(pairing), pairing->capacity);
	return err;
}

static void pairs_close(struct tap *tap)
{
	struct pairing *pairing = tap->pairing;

	pairing->node = NULL;
	shared_array_close(&pairing->control);
	for (size_t i = 0; i < pairing->nr_hops; i++)
		close_bpf_fd(&pairing->hops[i].starts_fd);
}

static struct pair_control *control_of(const struct pairing *pairing)
{
	return (void *)pairing->control.memory;
}

void pairing_doubt(struct pairing *pairing)
{
	__atomic_store_n(&control_of(pairing)->doubt_until_ns, now_ns(), __ATOMIC_RELAXED);
}

static struct mp_value key_of(const struct tap *tap, u64 bits)
{
	return (struct mp_value){ mp_expr_type(tap->paired.key), .integer = bits };
}

/* The record points into @bytes, which need not be aligned. */
static struct mp_record record_of(const struct tap *any, const char *bytes)
{
	struct pair_start start = {};
	struct mp_record record = { any->source->event, 0, -1, -1, -1 };

	memcpy(&start, bytes, MIN(sizeof(start), pair_start_size(any->pairing)));
	record.time_ns = start.time_ns;
	if (!any->pairing->offer.slow || start.tap >= any->pushdown->taps.nr)
		return record;
	record.event = any->pushdown->taps.items[start.tap]->source->event;
	record.cpu = (s32)start.cpu;
	record.pid = (s32)(start.pid_tgid >> 32);
	record.tid = (s32)start.pid_tgid;
	record.size = MIN(start.size, any->pairing->payload_room);
	record.data = bytes + sizeof(start);
	record.comm = record.tid ? bytes + offsetof(struct pair_start, comm) : "swapper";
	record.period = 1;
	return record;
}

struct waiting {
	u64 time_ns;
	size_t index;
};

static int compare_waiting(const void *first, const void *second)
{
	const struct waiting *a = first, *b = second;

	return COMPARE(a->time_ns, b->time_ns);
}

static int take_starts(const struct tap *tap, size_t step)
{
	struct pairing *pairing = tap->pairing;
	size_t size = pair_start_size(pairing);
	u32 count = pairing->capacity, position;
	auto_free u64 *keys = calloc(count, sizeof(*keys));
	auto_free char *starts = calloc(count, size);
	auto_free struct waiting *order = calloc(count, sizeof(*order));
	int err;

	if (!keys || !starts || !order)
		return -ENOMEM;
	err = bpf_map_lookup_batch(pairing->hops[step].starts_fd, NULL, &position, keys, starts,
				   &count, NULL);
	if (err && err != -ENOENT)
		return mp_error(-err, "cannot read the unpaired start events from the kernel: %m");
	for (size_t i = 0; i < count; i++)
		order[i] = (struct waiting){ record_of(tap, starts + i * size).time_ns, i };
	qsort(order, count, sizeof(*order), compare_waiting);
	pairing->hops[step].nr_waiting -= count;
	err = 0;
	for (size_t i = 0; !err && i < count; i++) {
		struct mp_record start = record_of(tap, starts + order[i].index * size);
		struct mp_value key = key_of(tap, keys[order[i].index]);

		err = pairing->offer.take_over(pairing->node, step, &key, &start);
	}
	return err;
}

static int take_over(const struct tap *tap)
{
	int err = 0;

	tap->pairing->is_taken_over = true;
	vec_for_each(other, &tap->pushdown->taps) {
		if ((*other)->pairing == tap->pairing)
			tap_await_idle(*other);
	}
	for (size_t step = 0; !err && step < tap->pairing->nr_hops; step++)
		err = take_starts(tap, step);
	return err;
}

static int pairs_receive(struct tap *tap, const struct mp_record *record)
{
	const struct pairing *pairing = tap->pairing;
	struct mp_value key = key_of(tap, tap->message.value);
	int err;

	if (tap->message.kind == MESSAGE_SLOW_PAIR) {
		struct mp_record start = record_of(tap, tap->job_part);

		return pairing->offer.slow(pairing->node, tap->paired.step - 1, &key, &start,
					   record,
					   start.time_ns < control_of(pairing)->doubt_until_ns);
	}
	err = pairing->is_taken_over ? 0 : take_over(tap);
	if (!err && tap->message.kind == MESSAGE_START)
		return pairing->offer.take_over(pairing->node, tap->paired.step, &key, record);
	return err ?: tap_deliver(tap, record);
}

static int pairs_collect(struct tap *tap, int cpu, size_t index, bool is_complete)
{
	struct pair_table *table = tap_table(tap, cpu, index);
	struct pair_hop *next = tap->pairing->hops + tap->paired.step;

	if (tap->paired.step < tap->pairing->nr_hops) {
		next->sum.counts.unmatched_starts += table->counts.unmatched_starts;
		next->nr_waiting += (s64)table->counts.nr_started;
	}
	if (tap->paired.step) {
		struct pair_hop *hop = next - 1;

		hop->sum.counts.unmatched_ends += table->counts.unmatched_ends;
		hop->nr_waiting -= (s64)table->counts.nr_ended;
		for (size_t i = 0; i < ARRAY_SIZE(table->latencies); i++) {
			histogram_merge(&hop->sum.latencies[i], &table->latencies[i]);
			if (table->latencies[i].count)
				memset(&table->latencies[i], 0, sizeof(table->latencies[i]));
		}
	}
	table->counts = (struct pair_counts){};
	return 0;
}

static struct mp_latencies latencies_of(const struct histogram *histogram)
{
	return (struct mp_latencies){ histogram->count, histogram->min,	    histogram->max,
				      histogram->sum,	histogram->buckets, HISTOGRAM_BUCKETS };
}

int pairing_report(struct pairing *pairing, const struct mp_node *node)
{
	int err = 0;

	for (size_t step = 0; !err && pairing->node == node && step < pairing->nr_hops; step++) {
		struct pair_table *sum = &pairing->hops[step].sum;
		const struct mp_pair_figures figures = {
			{ latencies_of(&sum->latencies[0]), latencies_of(&sum->latencies[1]) },
			sum->counts.unmatched_starts,
			sum->counts.unmatched_ends,
			MAX(pairing->hops[step].nr_waiting, 0),
		};

		err = pairing->offer.add(pairing->node, step, &figures);
		memset(sum, 0, sizeof(*sum));
	}
	return err;
}

const struct tap_job pairs_job = {
	.name = "pairing",
	.put = pairs_put,
	.open = pairs_open,
	.receive = pairs_receive,
	.collect = pairs_collect,
	.close = pairs_close,
};
