// SPDX-License-Identifier: GPL-2.0-only
/* --input: plays a recording to the nodes, in place of the live loop. */
#include <fcntl.h>

#include "core/lib/base/error.h"
#include "core/run/run.h"
#include "core/run/timeline.h"
#include "events/perf_data/facts.h"

enum {
	/* perf writes one CPU's records after another's. Each rising run of times takes a lane. */
	MAX_LANES = 4096,
	/* Records that are already in order are delivered while they are still in the cache. */
	BATCH_RECORDS = 1024,
	/* A recording with no rounds is ordered within this much. */
	MAX_WAITING_BYTES = 256 << 20,
};

struct player {
	struct record_feed feed;
	struct run *run;
	struct replay *replay;
	bool is_in_order, has_started;
	size_t lane, nr_read;
	u64 time_ns;		 /* of the previous record */
	u64 first_ns, latest_ns; /* of all records */
	u64 round_ns;		 /* the latest time before the previous round */
	u64 settled_ns;		 /* the records up to then have all been read */
};

static int deliver_records(struct record_feed *feed, u64 horizon_ns)
{
	struct run *run = ((struct player *)feed)->run;
	int more;

	while ((more = stream_deliver(&run->stream, horizon_ns, BATCH_RECORDS)) > 0) {
		int err = run->effect_err ?: sink_flush_if_full(&run->writer.sink);

		err = err ?: pushers_work(&run->pushers);
		if (err)
			return err;
	}
	return more ?: run->effect_err;
}

static int start(struct player *player)
{
	u64 start_ns;

	if (player->has_started)
		return 0;
	player->has_started = true;
	start_ns = MIN(fact_number(player->replay->recording, FACT_START), INT64_MAX);
	start_ns = start_ns ?: player->first_ns;
	return pushers_work(&player->run->pushers) ?: timeline_start(player->run, start_ns);
}

static int advance(struct player *player, u64 horizon_ns)
{
	struct run *run = player->run;
	int err;

	player->nr_read = 0;
	/* What precedes the first time stood there before the recording began. */
	if (!player->first_ns || horizon_ns < player->first_ns)
		return 0;
	err = start(player) ?: timeline_advance(run, &player->feed, horizon_ns);
	deferred_forget(&player->replay->deferred, horizon_ns);
	return err ?: pushers_work(&run->pushers);
}

static int queue_record(struct player *player, const struct perf_item *item)
{
	struct order *order = &player->run->stream.order;
	struct replayed_event *event = item->event->owner;
	const struct perf_event_header *header = item->header;
	bool is_loss = header->type == PERF_RECORD_LOST || header->type == PERF_RECORD_LOST_SAMPLES;
	bool is_switch = is_switch_record(header);
	u64 time_ns = MIN(item->time_ns ?: player->time_ns, INT64_MAX);
	int err = 0;

	if (player->is_in_order)
		time_ns = MAX(time_ns, player->time_ns);
	if (time_ns < player->time_ns)
		player->lane = order_fitting_lane(order, time_ns);
	player->time_ns = time_ns;
	player->latest_ns = MAX(player->latest_ns, time_ns);
	if (time_ns && !player->has_started && (!player->first_ns || time_ns < player->first_ns))
		player->first_ns = time_ns;
	/* With so many runs at once, it has no order that could be restored. */
	if (player->lane == MAX_LANES) {
		player->lane = 0;
		err = advance(player, player->latest_ns);
	}

	if (header->type != PERF_RECORD_SAMPLE && !is_switch && !(is_loss && event->readers.nr))
		return err ?: order_push(order, player->lane, time_ns, header, &event->binding);
	vec_for_each(reader, &event->readers) {
		/* A perf event can have both switches and samples. A reader wants one kind. */
		if (!err && (is_loss || is_switch == (*reader)->source->wants_switches))
			err = order_push(order, player->lane, time_ns, header, *reader);
	}
	return err;
}

/* What the user's own filter dropped is not lost. */
static bool count_if_filtered(struct player *player, const struct perf_item *item)
{
	const struct replayed_event *event = item->event->owner;
	struct decoded decoded;

	if (likely(item->header->type != PERF_RECORD_LOST_SAMPLES) ||
	    !(item->header->misc & LOST_TO_FILTER))
		return false;
	if (event->readers.nr && !decode_sideband(&item->event->layout, item->header, &decoded))
		player->run->stream.filtered += decoded.lost;
	return true;
}

static bool has_room(const struct player *player)
{
	return player->run->stream.order.waiting_bytes + player->replay->deferred.bytes <
	       MAX_WAITING_BYTES;
}

static int take_item(struct player *player, const struct perf_item *item)
{
	struct deferred_chains *deferred = player->run->stream.deferred;
	int err = item->event && !count_if_filtered(player, item) ? queue_record(player, item) : 0;

	if (unlikely(deferred) && !err)
		err = deferred_add(deferred, item, player->settled_ns);
	if (err)
		return err;
	/* Another record of the same time may follow. */
	if (player->is_in_order)
		return ++player->nr_read < BATCH_RECORDS ? 0 : advance(player, player->time_ns);
	if (item->header->type == RECORD_FINISHED_ROUND) {
		u64 complete_ns = deferred ? deferred_horizon_ns(deferred) : UINT64_MAX;

		player->settled_ns = player->round_ns;
		player->round_ns = player->latest_ns;
		return advance(player, MIN(player->settled_ns, complete_ns));
	}
	if (likely(has_room(player)))
		return 0;
	/* Deferred frames are given up before the order is. */
	err = advance(player, player->settled_ns);
	if (err || has_room(player))
		return err;
	/* Samples with no times at all are delivered as they stand. */
	player->first_ns = player->first_ns ?: 1;
	return advance(player, MAX(player->latest_ns, 1));
}

/* Shows what there is before it waits for a pipe. */
static int await_input(struct player *player)
{
	struct run *run = player->run;
	int err = player->is_in_order ? advance(player, player->time_ns) : 0;

	err = err ?: sink_flush(&run->writer.sink);
	if (!err && !run->root->done)
		mp_wait(player->replay->fd, -1);
	return err;
}

static int check_time(const struct player *player, const struct perf_item *item)
{
	const u64 year_ns = NS_PER_SEC * 365 * 24 * 3600;
	u64 before_ns = player->time_ns, time_ns = item->time_ns;

	if (!before_ns || !time_ns || MAX(before_ns, time_ns) - MIN(before_ns, time_ns) < year_ns)
		return 1;
	return mp_error(EBADMSG,
			"%s is damaged at byte %" PRIu64 ": its time jumps by more than a year",
			player->replay->name, perf_reader_offset(player->replay->reader));
}

static void note_if_unfinished(const struct replay *replay)
{
	if (replay->stream->is_in_order && !recording_fact(replay->recording, FACT_END))
		mp_note("%s stops at byte %" PRIu64
			", before the end of its run: the file was truncated, or its writer was killed",
			replay->name, perf_reader_offset(replay->reader));
}

/* A reader's error, after which the rest still counts, goes to @damage. */
static int play(struct player *player, int *damage)
{
	struct run *run = player->run;
	struct perf_item item;
	int err = 0;

	while (!err && !run->root->done && !run_has_no_reader(run) && !mp_stop_requested()) {
		int got = perf_reader_next(player->replay->reader, &item);

		if (got > 0)
			got = check_time(player, &item);
		if (!got)
			note_if_unfinished(player->replay);
		if (got <= 0 && got != -EAGAIN) {
			*damage = got;
			break;
		}
		err = got > 0 ? take_item(player, &item) : await_input(player);
	}
	return err;
}

int player_run(struct run *run)
{
	struct replay *replay = run->replay;
	struct player player = { { deliver_records }, run, replay, run->stream.is_in_order };
	auto_free char *reason = NULL;
	int flags = fcntl(replay->fd, F_GETFL), damage = 0;
	int err = stream_open(&run->stream, MAX_LANES, false);

	fcntl(replay->fd, F_SETFL, flags | O_NONBLOCK);
	err = err ?: play(&player, &damage);
	fcntl(replay->fd, F_SETFL, flags);
	if (damage)
		reason = strdup(error_message(damage));
	error_clear();

	run->end_ns =
		MAX(player.latest_ns, MIN(fact_number(replay->recording, FACT_END), INT64_MAX));
	err = err ?: start(&player);
	run->end_ns = MAX(run->end_ns, run->start_ns);
	err = err ?: timeline_finish(run, &player.feed);
	if (!err && replay->deferred.nr_missing)
		mp_note("%s lacks the deferred user frames of %" PRIu64
			" sample%s, or has them more than %d MiB later, so those stacks are cut",
			replay->name, replay->deferred.nr_missing,
			plural(replay->deferred.nr_missing), MAX_WAITING_BYTES >> 20);
	if (err || !damage)
		return err;
	run->ending.has_failed = true;
	mp_note("%s", reason ?: "the recording is damaged");
	return 0;
}
