// SPDX-License-Identifier: GPL-2.0-only
#include "profilers/tools/view/digest.h"

#include "core/lib/output/json.h"

/* No slice is longer than 1/N of the process's life, however many stacks there are. */
#define FEWEST_SLICES 200
#define GO_COUNT_UNIT 4096.0

static void put_numbers(struct buf *out, const s64 *numbers, size_t nr)
{
	for (size_t i = 0; i < nr; i++)
		json_int(out, NULL, numbers[i]);
}

#define put_row(out, ...) \
	put_numbers(out, (s64[]){ __VA_ARGS__ }, sizeof((s64[]){ __VA_ARGS__ }) / sizeof(s64))

static struct cutter cutter_for(u64 nr_events, u64 end, u64 nr_stretches)
{
	return (struct cutter){ nr_events / nr_stretches + 1, end / nr_stretches + 1 };
}

static bool is_full(const struct cutter *cutter, u64 time)
{
	return cutter->nr_events >= cutter->most_events || time - cutter->start > cutter->longest;
}

static void count_event(struct cutter *cutter, u64 time)
{
	if (!cutter->nr_events++)
		cutter->start = time;
}

void digest_plan(struct digest *digest, u64 nr_events, u64 start, u64 end, u64 nr_stretches,
		 u64 nr_slices)
{
	array_for_each(track, digest->tracks) {
		track->cutter = cutter_for(nr_events, end - start, nr_stretches);
		put_row(&track->rows, start, 0);
	}
	map_fini(&digest->cells, free);
	digest->slicer = cutter_for(nr_events, end - start, nr_slices);
	digest->longest_slice = (end - start) / FEWEST_SLICES;
}

static void end_stretch(struct track *track)
{
	if (!track->cutter.nr_events)
		return;
	if (track->highest.time != track->last.time)
		put_row(&track->rows, track->highest.time, track->highest.bytes);
	put_row(&track->rows, track->last.time, track->last.bytes);
	track->cutter.nr_events = 0;
}

static void end_slice(struct digest *digest)
{
	if (!digest->slicer.nr_events)
		return;
	put_row(&digest->slices, digest->slicer.start, digest->slice_end);
	digest->slice++;
	digest->slicer.nr_events = 0;
}

void digest_begin_event(struct digest *digest, u64 recorded_time, u64 time)
{
	/* With a whole microsecond between two slices, heap --from can name their edge exactly. */
	bool can_end = recorded_time - recorded_time % NS_PER_US > digest->slice_end;

	digest->cells_allowed += digest->cells_per_event;
	if (can_end &&
	    (time - digest->slicer.start > digest->longest_slice ||
	     (is_full(&digest->slicer, time) && digest->cells.nr <= digest->cells_allowed)))
		end_slice(digest);
	count_event(&digest->slicer, recorded_time);
	digest->slice_end = time;
}

void digest_add_total(struct digest *digest, enum heap_pool pool, u64 time, u64 bytes)
{
	struct track *track = &digest->tracks[pool];

	if (is_full(&track->cutter, time))
		end_stretch(track);
	track->last = (struct point){ time, bytes };
	if (!track->cutter.nr_events || bytes > track->highest.bytes)
		track->highest = track->last;
	count_event(&track->cutter, time);
	if (time == track->peak_time)
		end_slice(digest);
}

void digest_add_rss(struct digest *digest, u64 time, const u64 *parts)
{
	put_row(&digest->rss, time);
	for (int i = 0; i < NR_HEAP_RSS_PARTS; i++)
		json_optional(&digest->rss, NULL, parts[i]);
}

void digest_list_block(struct digest *digest, const struct allocation *block, u64 died,
		       bool is_unreachable)
{
	const struct cell *cell = block->owner;
	struct buf *out = &digest->blocks;
	char address[sizeof("0x") + 16];

	snprintf(address, sizeof(address), "0x%" PRIx64, block->address);
	json_string(out, NULL, address);
	put_row(out, block->size, block->time_ns, died, cell->pool, cell->owner,
		block_bytes(digest, block));
	json_real(out, NULL, block_count(digest, block), 6);
	put_row(out, is_unreachable);
}

struct cell *digest_cell(struct digest *digest, u32 owner, enum heap_pool pool, bool is_remainder)
{
	u64 key = (((u64)digest->slice * (DIGEST_GO + 1) + pool) * 2 + is_remainder) << 32 | owner;
	struct cell *cell = map_ensure(&digest->cells, key, sizeof(*cell));

	if (cell) {
		cell->slice = digest->slice;
		cell->owner = owner;
		cell->pool = pool;
		cell->is_remainder = is_remainder;
	}
	return cell;
}

static void amount_add(struct amount *sum, s64 bytes, double count)
{
	sum->bytes = (s64)((u64)sum->bytes + (u64)bytes);
	sum->count += count;
}

int digest_sum_block(struct digest *digest, const struct allocation *block, u64 died,
		     bool is_unreachable)
{
	struct left_out *left_out = died == NEVER ? &digest->live : &digest->freed;
	struct cell *cell = block->owner;
	double count = cell->is_remainder ? 1 : block_count(digest, block);
	u64 bytes = block_bytes(digest, block);

	amount_add(&cell->growth, bytes, count);
	if (!cell->is_remainder)
		amount_add(&cell->allocated, bytes, count);
	if (is_unreachable)
		amount_add(&cell->unreachable, bytes, count);
	left_out->count++;
	left_out->size = MAX(left_out->size, block->size);
	if (died == NEVER)
		return 0;

	if (cell->pool == HEAP_BLOCKS && died - block->time_ns <= SHORT_LIFE_NS)
		amount_add(&cell->short_lived, bytes, count);
	left_out->lifetime = MAX(left_out->lifetime, died - block->time_ns);
	cell = digest_cell(digest, cell->owner, cell->pool, false);
	if (!cell)
		return -ENOMEM;
	amount_add(&cell->growth, -bytes, -count);
	return 0;
}

int digest_sum_go(struct digest *digest, u32 owner, const struct heap_site_figures *change)
{
	struct cell *cell = digest_cell(digest, owner, DIGEST_GO, false);

	if (!cell)
		return -ENOMEM;
	amount_add(&cell->growth, change->live_bytes, (s64)change->live_count / GO_COUNT_UNIT);
	amount_add(&cell->allocated, change->allocated_bytes,
		   (s64)change->allocated_count / GO_COUNT_UNIT);
	return 0;
}

/* Writes the array of one amount of the cells, without its zeros. */
static void put_sums(const struct digest *digest, const char *key, size_t offset, struct buf *out)
{
	const struct cell *cell;

	json_begin_array(out, key);
	map_for_each(cell, &digest->cells) {
		const struct amount *sum = (const void *)((const char *)cell + offset);

		if (sum->bytes || llround(sum->count))
			put_row(out, cell->slice, cell->pool, cell->owner, sum->bytes,
				llround(sum->count));
	}
	json_end_array(out);
}

static void put_left_out(struct buf *out, const char *key, const struct left_out *left_out)
{
	json_begin_object(out, key);
	json_uint(out, "count", left_out->count);
	json_uint(out, "size", left_out->size);
	json_uint(out, "lifetime", left_out->lifetime);
	json_end(out);
}

int digest_put(struct digest *digest, struct buf *out)
{
	end_slice(digest);
	json_boolean(out, "is_thinned", digest->tracks[0].cutter.most_events > 1);
	put_left_out(out, "left_out_freed", &digest->freed);
	put_left_out(out, "left_out_live", &digest->live);
	json_array(out, "rss", &digest->rss);
	json_array(out, "blocks", &digest->blocks);
	json_array(out, "slices", &digest->slices);
	json_begin_array(out, "tracks");
	array_for_each(track, digest->tracks) {
		end_stretch(track);
		json_array(out, NULL, &track->rows);
	}
	json_end_array(out);
	json_begin_object(out, "sums");
	put_sums(digest, "growth", offsetof(struct cell, growth), out);
	put_sums(digest, "allocated", offsetof(struct cell, allocated), out);
	put_sums(digest, "short_lived", offsetof(struct cell, short_lived), out);
	put_sums(digest, "unreachable", offsetof(struct cell, unreachable), out);
	put_sums(digest, "failed", offsetof(struct cell, failed), out);
	json_end(out);
	return out->failed ? -ENOMEM : 0;
}

void digest_fini(struct digest *digest)
{
	array_for_each(track, digest->tracks)
		buf_fini(&track->rows);
	map_fini(&digest->cells, free);
	buf_fini(&digest->rss);
	buf_fini(&digest->blocks);
	buf_fini(&digest->slices);
}
