// SPDX-License-Identifier: GPL-2.0-only
/*
 * The timer finds slow accesses, and a chain of hits is slow too. So each instruction's recent
 * addresses are kept as a stream, and its footprint is compared with the room in the cache.
 */
#include <math.h>

#include <memprof/symbols.h>

#include "core/lib/symbols/address_space.h"
#include "profilers/llc-hotspot/misses.h"

enum {
	MAX_KEPT = 1 << 17,
	NR_WATCHED_LINES = 1 << 12,
	MAX_RIVALS = 64,
	/* Data below this part of the cache is taken to stay in it, whatever else runs. */
	SMALL_DIVISOR = 32,
	/* About how many times longer memory takes than the last-level cache. */
	MISS_COST = 8,
	STACK_EXTENT = 1 << 16,
};

/* In bytes a nanosecond. A sweep that is slower than this is not limited by memory. */
#define MIN_SPEED 0.25
#define MIN_DIVISION_SPEED 8.0

struct kept_hit {
	struct touch touch;
	u64 time_ns;
	struct row_mark mark;
};

struct stream {
	VEC(struct kept_hit) hits; /* the oldest first */
	size_t nr_settled;
	double min_step;
	struct footprint footprint;
	enum verdict verdict; /* of most hits, when it was last measured */
};

struct watched_line {
	u64 key;
	struct handovers handovers;
};

static void free_stream(void *value)
{
	struct stream *stream = value;

	vec_fini(&stream->hits);
	free(stream);
}

void misses_fini(struct misses *misses)
{
	map_fini(&misses->streams, free_stream);
	free(take(misses->lines));
}

static bool is_small(const struct misses *misses, double size)
{
	return size <= (double)misses->cache_size / SMALL_DIVISOR;
}

/* Divides an access's time between misses and hits, if @size bytes compete for the cache. */
static struct judgement judge_size(const struct misses *misses, double size)
{
	double rate = MAX(1 - (double)misses->cache_size / size, 0);
	double missed = rate * MISS_COST / (rate * MISS_COST + 1 - rate);

	return (struct judgement){ .missed = missed, .cached = 1 - missed };
}

static void measure(struct stream *stream)
{
	struct touch *touches[MAX_TOUCHES];

	for (size_t i = 0; i < stream->hits.nr; i++)
		touches[i] = &stream->hits.items[i].touch;
	stream->footprint = footprint_measure(touches, stream->hits.nr);
}

/* The footprints that are in use at one time, with each piece of memory only once. */
struct rivals {
	const struct footprint *items[MAX_RIVALS];
	size_t nr;
};

static void add_rival(struct rivals *rivals, const struct footprint *added)
{
	for (size_t i = 0; i < rivals->nr; i++) {
		const struct footprint *known = rivals->items[i];

		if (known->space == added->space && known->low <= added->high &&
		    added->low <= known->high)
			return;
	}
	if (rivals->nr < MAX_RIVALS)
		rivals->items[rivals->nr++] = added;
}

/* The stream's own footprint is the first that competes for the cache. */
static void find_rivals(const struct misses *misses, const struct stream *own,
			struct rivals *rivals)
{
	u64 time_ns = own->hits.items[(own->nr_settled + own->hits.nr) / 2].time_ns;
	const struct stream *other;

	add_rival(rivals, &own->footprint);
	if (is_small(misses, own->footprint.size))
		return;
	map_for_each(other, &misses->streams) {
		if (!is_small(misses, other->footprint.size) &&
		    other->hits.items->time_ns <= time_ns &&
		    other->hits.items[other->hits.nr - 1].time_ns >= time_ns)
			add_rival(rivals, &other->footprint);
	}
}

static struct judgement judge(const struct misses *misses, const struct stream *stream,
			      const struct rivals *rivals, const struct touch *touch)
{
	double size = touch->reuse;

	if (stream->footprint.step < stream->min_step)
		return (struct judgement){ .cached = 1 };
	if (!touch->reuse)
		return (struct judgement){ .cached = is_small(misses, touch->extent) };
	/* A cache keeps what is used most often, so larger data takes no more room than this does.
	 */
	for (size_t i = 1; i < rivals->nr && !is_small(misses, touch->reuse); i++)
		size += MIN(rivals->items[i]->size, touch->reuse);
	return judge_size(misses, size);
}

/* Judges the hits that are not settled. With @is_final, the verdicts are added to their rows. */
static void judge_stream(struct misses *misses, struct stream *stream, bool is_final)
{
	struct judgement sum = {};
	struct rivals rivals = {};

	find_rivals(misses, stream, &rivals);
	for (size_t i = stream->nr_settled; i < stream->hits.nr; i++) {
		const struct kept_hit *kept = &stream->hits.items[i];
		struct judgement one = judge(misses, stream, &rivals, &kept->touch);

		judgement_add(&sum, &one);
		if (is_final)
			rows_judge(misses->rows, &kept->mark, &one);
	}
	stream->verdict = judgement_verdict(&sum, stream->hits.nr - stream->nr_settled);
	if (!is_final)
		return;
	stream->nr_settled = stream->hits.nr;
	misses->rows->nr_measurements++;
	vec_for_each(kept, &stream->hits) {
		if (kept->touch.reuse)
			rows_add_footprint(misses->rows, &kept->mark, kept->touch.part);
	}
}

void misses_settle(struct misses *misses)
{
	struct stream *stream;

	map_for_each(stream, &misses->streams) {
		if (stream->nr_settled < stream->hits.nr)
			measure(stream);
	}
	map_for_each(stream, &misses->streams) {
		if (stream->nr_settled < stream->hits.nr)
			judge_stream(misses, stream, true);
	}
}

static struct stream *find_stream(struct misses *misses, const struct llc_hit *hit)
{
	const struct instruction *instruction = hit->blame->instruction;
	struct stream *stream;

	if (misses->nr_kept >= MAX_KEPT) {
		misses_settle(misses);
		map_fini(&misses->streams, free_stream);
		misses->nr_kept = 0;
	}
	stream = map_ensure(&misses->streams, hash_word(hash_word(0, hit->ip), hit->sample->pid),
			    sizeof(*stream));
	if (stream && !stream->hits.nr) {
		stream->verdict = VERDICT_UNKNOWN;
		stream->min_step =
			(double)hit->sample->period *
			(instruction_divides(instruction) ? MIN_DIVISION_SPEED : MIN_SPEED);
	}
	return stream;
}

static int add_to_stream(struct misses *misses, const struct llc_hit *hit, struct kept_hit kept)
{
	struct stream *stream = find_stream(misses, hit);
	size_t nr;

	if (!stream || vec_push(&stream->hits, kept))
		return -ENOMEM;
	misses->nr_kept++;
	nr = stream->hits.nr;
	if (!(nr & (nr - 1))) {
		measure(stream);
		judge_stream(misses, stream, nr == MAX_TOUCHES);
	}
	if (nr == MAX_TOUCHES) {
		memmove(stream->hits.items, stream->hits.items + nr / 2, nr / 2 * sizeof(kept));
		stream->hits.nr = stream->nr_settled = nr / 2;
		misses->nr_kept -= nr / 2;
	}
	return (int)stream->verdict;
}

/* Whether CPUs take the hit's cache line from each other at present. */
static bool is_contended(struct misses *misses, const struct llc_hit *hit)
{
	u64 key =
		hash_word(hash_word(0, hit->object.space), hit->object.position / CACHE_LINE_SIZE);
	struct watched_line *line = &misses->lines[hash_to_index(key, NR_WATCHED_LINES)];

	if (line->key != key && handovers_are_recent(&line->handovers, hit->sample->time_ns))
		return false;
	if (line->key != key)
		*line = (struct watched_line){ key };
	handovers_add(&line->handovers, hit);
	return handovers_are_recent(&line->handovers, hit->sample->time_ns);
}

static double mapping_size(struct mp_node *node, const struct llc_hit *hit)
{
	const struct address_space *space = mp_address_space(node, hit->sample->pid);
	const struct mp_region *region = space ? address_space_find(space, hit->address) : NULL;

	return region ? (double)(region->end - region->start) : INFINITY;
}

/* A heap block's size says nothing, since the instruction may visit any number of blocks. */
static double extent_of(struct mp_node *node, const struct llc_hit *hit)
{
	if (starts_with(hit->object.name, "[stack"))
		return STACK_EXTENT;
	return hit->object.module && hit->object.size ? (double)hit->object.size :
							mapping_size(node, hit);
}

/*
 * The most that an access with a lost index can reach from its base, or INFINITY. A large mapping
 * tells nothing, since it may hold any number of tables.
 */
static double reach_of(const struct misses *misses, struct mp_node *node, const struct llc_hit *hit)
{
	double reach = instruction_reach(hit->blame->instruction, hit->blame->access);
	double mapping = mapping_size(node, hit), size = (double)hit->object.size;

	if (size && (hit->object.module || size < mapping))
		return MIN(reach, size);
	return is_small(misses, mapping) ? MIN(reach, mapping) : reach;
}

static int conclude(struct misses *misses, const struct row_mark *mark, struct judgement judgement)
{
	rows_judge(misses->rows, mark, &judgement);
	return (int)judgement_verdict(&judgement, 1);
}

int misses_add(struct misses *misses, struct mp_node *node, const struct llc_hit *hit,
	       struct llc_row *row)
{
	const struct memory_access *access = hit->blame->access;
	struct kept_hit kept = { { hit->object.space, hit->object.position,
				   .tid = hit->sample->tid },
				 hit->sample->time_ns,
				 row_mark(row) };
	/* The next node of a chase is as good a sample of the nodes as the lost one. */
	double reach = !hit->certainty				   ? INFINITY :
		       hit_is_located(hit) || hit->blame->is_chase ? CACHE_LINE_SIZE :
								     reach_of(misses, node, hit);

	misses->lines = misses->lines ?: calloc(NR_WATCHED_LINES, sizeof(*misses->lines));
	if (!misses->lines)
		return -ENOMEM;
	if (access->status == ADDRESS_THREAD_LOCAL && access->address.index < 0)
		return conclude(misses, &kept.mark, (struct judgement){ .cached = 1 });
	if (isinf(reach))
		return VERDICT_UNKNOWN;
	misses->rows->nr_measurements++;
	if (reach > CACHE_LINE_SIZE)
		rows_add_footprint(misses->rows, &kept.mark, reach);
	if (!is_small(misses, reach))
		return conclude(misses, &kept.mark, judge_size(misses, reach));
	if (hit_is_located(hit) && is_contended(misses, hit))
		return conclude(misses, &kept.mark,
				(struct judgement){ .missed = 1, .contended = 1 });
	kept.touch.extent = (float)extent_of(node, hit);
	return add_to_stream(misses, hit, kept);
}
