// SPDX-License-Identifier: GPL-2.0-only
#include <poll.h>
#include <sys/stat.h>

#include "core/lib/base/error.h"
#include "core/lib/base/wall_clock.h"
#include "core/run/nesting.h"
#include "core/run/pull.h"
#include "core/run/run.h"
#include "events/link/link.h"
#include "events/perf_data/facts.h"

enum {
	MAX_QUEUED_BYTES = 32 << 20, /* beyond that the peer must wait, or drop */
	MAX_KEPT_PEERS = 64,
	HEADER_SECONDS = 5, /* for a peer that keeps others waiting */
};

/* A peer is kept while its records are queued, and until the end if its events were declared. */
struct peer {
	struct pull *pull;
	struct perf_reader *reader;
	struct recording *recording; /* once it has described itself */
	struct route *routes;	     /* for each of its events */
	struct tasks tasks;	     /* for the names in a stream that perf or --record wrote */
	u64 shift_ns;		     /* from its clock to ours */
	u64 came_ns;
	size_t nr_queued;
	bool is_declared;
};

struct destination {
	struct mp_node *node;
	const struct mp_event *event;
};

struct route {
	struct binding binding;
	struct peer *peer;
	const struct recorded_event *recorded;
	VEC(struct destination) destinations;
};

struct pull {
	struct run *run;
	const char *address;
	struct link *link;
	VEC(struct mp_node *) nodes;
	VEC(struct peer *) peers;
	struct peer *present;
	int fd;
	bool is_file, has_ended;
	u64 time_ns; /* of the latest record that was queued */
	size_t queued_bytes;
};

static void free_peer(struct peer *peer)
{
	for (size_t i = 0; peer->routes && i < peer->recording->events.nr; i++)
		vec_fini(&peer->routes[i].destinations);
	free(peer->routes);
	tasks_fini(&peer->tasks);
	perf_reader_free(peer->reader);
	free(peer);
}

static void forget_old_peers(struct pull *pull)
{
	size_t kept = 0;

	vec_for_each(peer, &pull->peers) {
		if (*peer == pull->present || (*peer)->nr_queued || (*peer)->is_declared)
			pull->peers.items[kept++] = *peer;
		else
			free_peer(*peer);
	}
	pull->peers.nr = kept;
}

static int add_peer(struct pull *pull, struct perf_reader *reader)
{
	struct peer *peer = reader ? calloc(1, sizeof(*peer)) : NULL;

	if (!peer || vec_push(&pull->peers, peer)) {
		perf_reader_free(reader);
		free(peer);
		return -ENOMEM;
	}
	*peer = (struct peer){ pull, reader, .came_ns = now_ns(), .tasks.is_recorded = true };
	pull->present = peer;
	return 0;
}

static int deliver_sample(const struct route *route, const struct perf_event_header *header)
{
	struct stream *stream = &route->peer->pull->run->stream;
	struct decoded sample;
	struct task *task;
	int err = decode_sample(&route->recorded->layout, header, &sample);

	if (!err && route->recorded->is_encoded) {
		err = stream_restore(stream, route->recorded, &sample.record);
	} else if (!err) {
		task = map_get(&route->peer->tasks.threads, sample.record.tid);
		sample.record.comm = task && task->comm[0] ? task->comm : NULL;
	}
	if (err == -EBADMSG) {
		error_clear();
		mp_add_lost(route->destinations.items[0].node, 1);
		return 0;
	}
	sample.record.time_ns += route->peer->shift_ns;
	stream->samples++;
	vec_for_each(destination, &route->destinations) {
		sample.record.event = destination->event;
		stream->unwinder.stack.max_frames = destination->node->stacks.max_frames;
		if (err >= 0 && !destination->node->done)
			err = mp_emit(destination->node, &sample.record);
	}
	return MIN(err, 0);
}

static int deliver(struct binding *binding, const struct perf_event_header *header)
{
	const struct route *route = (struct route *)binding;
	struct peer *peer = route->peer;
	struct decoded other;
	struct task *task;

	peer->nr_queued--;
	peer->pull->queued_bytes -= header->size;
	if (header->type == PERF_RECORD_SAMPLE)
		return deliver_sample(route, header);
	if (decode_sideband(&route->recorded->layout, header, &other))
		return 0;
	if (header->type == PERF_RECORD_LOST)
		mp_add_lost(peer->pull->nodes.items[0], other.lost);
	return other.record.event && !route->recorded->is_encoded ?
		       tasks_apply(&peer->tasks, &other.record, &task) :
		       0;
}

static bool is_same_kind(const struct mp_event *a, const struct mp_event *b)
{
	if (strcmp(a->name, b->name) != 0 || a->nr_fields != b->nr_fields)
		return false;
	for (size_t i = 0; i < a->nr_fields; i++) {
		const struct mp_field *x = &a->fields[i], *y = &b->fields[i];

		if (strcmp(x->name, y->name) != 0 || x->offset != y->offset || x->size != y->size ||
		    x->type != y->type || x->element_size != y->element_size ||
		    x->flags != y->flags)
			return false;
	}
	return true;
}

static int add_destination(struct route *route, struct mp_node *node, bool in_setup)
{
	const struct mp_event *event = &route->recorded->event;
	struct peer *peer = route->peer;
	int err;

	vec_for_each(known, &node->outputs) {
		if (is_same_kind(*known, event))
			return vec_push(&route->destinations, (struct destination){ node, *known });
	}
	if (!in_setup &&
	    (!nesting_takes_late_events(node) || peer->pull->peers.nr > MAX_KEPT_PEERS)) {
		mp_note("the event %s is left out, because this peer of pull=%s sends it with different fields than the first peer did",
			event->name, peer->pull->address);
		return 0;
	}
	peer->is_declared = true;
	err = in_setup ? mp_declare(node, event) : nesting_declare_late(node, event);
	/* A filter may name a field that it lacks. Another peer may yet fit. */
	if (err == -EINVAL && !link_is_single(peer->pull->link)) {
		mp_note("%s is left out: %s", event->name, error_message(err));
		error_clear();
		node->outputs.nr--;
		return 0;
	}
	return err ?: vec_push(&route->destinations, (struct destination){ node, event });
}

static int route_to_node(struct peer *peer, struct mp_node *node, bool in_setup)
{
	const char *name = node->selected->name;
	size_t count = peer->recording->events.nr, matched = 0;
	int err = 0;

	for (struct route *route = peer->routes; !err && route < peer->routes + count; route++) {
		if (recorded_event_matches(route->recorded, name)) {
			matched++;
			err = add_destination(route, node, in_setup);
		}
	}
	if (err || matched)
		return err;
	err = mp_error(
		ENOENT,
		"the peer of pull=%s sends no '%s'; give '*' to receive every event that the peer sends",
		peer->pull->address, name);
	if (in_setup || link_is_single(peer->pull->link))
		return err;
	mp_note("%s", error_message(err));
	error_clear();
	return 0;
}

static int meet_peer(struct peer *peer)
{
	struct recording *recording = perf_reader_recording(peer->reader);
	u64 offset_ns = recording_wall_offset_ns(recording);
	int err = 0;

	peer->routes = calloc(recording->events.nr + 1, sizeof(*peer->routes));
	if (!peer->routes)
		return -ENOMEM;
	peer->recording = recording;
	/* Another machine's times are placed by the time of day, as well as the two agree on it. */
	if (offset_ns && !recording_is_of_this_boot(recording))
		peer->shift_ns = offset_ns - wall_time_ns(0);
	for (size_t i = 0; i < recording->events.nr; i++) {
		peer->routes[i] =
			(struct route){ { .deliver = deliver }, peer, recording->events.items[i] };
		recording->events.items[i]->owner = &peer->routes[i];
	}
	vec_for_each(node, &peer->pull->nodes) {
		if (!err && (*node)->is_set_up)
			err = route_to_node(peer, *node, false);
	}
	return err;
}

/* @reason is 0 at a clean end. A peer's nonsense ends only that peer. */
static int drop_peer(struct pull *pull, int reason)
{
	struct peer *peer = take(pull->present);
	bool is_complete = peer->recording && recording_fact(peer->recording, FACT_END);

	if (reason == -ENOMEM)
		return reason;
	if (reason && (reason != -ENODATA || link_is_single(pull->link))) {
		mp_note("%s", error_message(reason));
		pull->run->ending.has_failed |= link_is_single(pull->link);
	}
	if (!reason && !is_complete && recording_fact(peer->recording, FACT_DELIVERED))
		mp_note("the peer of pull=%s stopped before the end of its run", pull->address);
	error_clear();
	link_drop_peer(pull->link, pull->fd);
	pull->has_ended = link_is_single(pull->link) || (is_complete && link_connects(pull->link));
	return 0;
}

/* Returns 1 once there is a peer that has described its events, 0 if there is none, or an error. */
static int find_peer(struct pull *pull)
{
	struct stat status;
	int err;

	if (pull->present) {
		link_accept_peers(pull->link);
	} else {
		pull->fd = pull->has_ended ? -ESHUTDOWN : link_take_peer(pull->link);
		pull->has_ended = pull->fd == -ESHUTDOWN;
		if (pull->fd < 0)
			return pull->has_ended || pull->fd == -EAGAIN ? 0 : pull->fd;
		pull->is_file = !fstat(pull->fd, &status) && S_ISREG(status.st_mode);
		err = add_peer(pull, perf_reader_new(pull->fd, pull->address));
		if (err)
			return err;
	}
	if (pull->present->recording)
		return 1;
	err = perf_reader_start(pull->present->reader);
	if (err == -EAGAIN && !link_is_single(pull->link) &&
	    now_ns() - pull->present->came_ns > HEADER_SECONDS * NS_PER_SEC)
		err = mp_error(ETIMEDOUT,
			       "a peer of pull=%s sent no header in %d s, and was dropped",
			       pull->address, HEADER_SECONDS);
	if (!err && pull->run->ordered &&
	    !recording_fact(perf_reader_recording(pull->present->reader), FACT_DELIVERED))
		err = mp_error(
			ENOTSUP,
			"pull=%s receives a stream that perf wrote, which only --input can put in order",
			pull->address);
	if (err)
		return err == -EAGAIN ? 0 : drop_peer(pull, err);
	return meet_peer(pull->present) ?: 1;
}

static int queue_item(struct pull *pull, const struct perf_item *item, size_t lane, u64 now)
{
	struct route *route = item->event ? item->event->owner : NULL;
	s64 time_ns = (s64)(item->time_ns + pull->present->shift_ns);

	if (!route || (item->header->type == PERF_RECORD_SAMPLE && !route->destinations.nr))
		return 0;
	/* A time in the future must not hold memory, nor one in the past cost a search. */
	if (item->time_ns && time_ns > 0)
		pull->time_ns = MAX(pull->time_ns, MIN((u64)time_ns, now));
	pull->present->nr_queued++;
	pull->queued_bytes += item->header->size;
	return order_push(&pull->run->stream.order, lane, pull->time_ns, item->header, route);
}

static int read_peer(struct pull *pull, size_t lane, u64 now)
{
	struct perf_item item;
	int got = find_peer(pull);

	/* The count keeps a flood of what is not queued from holding up the loop. */
	for (int count = 0; got > 0 && pull->queued_bytes < MAX_QUEUED_BYTES && count < 1 << 18;
	     count++) {
		got = perf_reader_next(pull->present->reader, &item);
		if (got == -EALREADY) {
			error_clear();
			return add_peer(pull, perf_reader_renew(pull->present->reader));
		}
		if (got <= 0)
			return got == -EAGAIN ? 0 : drop_peer(pull, got);
		got = queue_item(pull, &item, lane, now) ?: 1;
	}
	return MIN(got, 0);
}

int pulls_read(struct run *run, u64 now, u64 *horizon_ns)
{
	for (size_t i = 0; i < run->pulls.nr; i++) {
		struct pull *pull = run->pulls.items[i];
		int err;

		vec_for_each(node, &pull->nodes)
			(*node)->done |= pull->has_ended && !pull->queued_bytes;
		forget_old_peers(pull);
		err = pull_is_reading(pull) ? read_peer(pull, run->capture.rings.nr + i, now) : 0;
		if (err)
			return err;
		if (pull->is_file && pull->present && (pull_is_reading(pull) || pull->queued_bytes))
			*horizon_ns = MIN(*horizon_ns, pull->time_ns);
	}
	return 0;
}

int pull_fd(const struct pull *pull)
{
	return link_fd(pull->link);
}

bool pull_is_reading(const struct pull *pull)
{
	vec_for_each(node, &pull->nodes) {
		if (!(*node)->done)
			return !pull->has_ended && pull->queued_bytes < MAX_QUEUED_BYTES;
	}
	return false;
}

static int await_description(struct pull *pull)
{
	u64 start_ns = now_ns(), duration_ns = pull->run->root->settings.duration_ns;
	struct pollfd link = { link_fd(pull->link), POLLIN };
	bool is_noted = false;
	int found;

	while (!(found = find_peer(pull))) {
		if (pull->has_ended || (duration_ns && now_ns() - start_ns > duration_ns))
			return mp_error(ENODATA, "no peer of pull=%s has described its events",
					pull->address);
		if (!is_noted && now_ns() - start_ns > NS_PER_SEC) {
			mp_note("waiting for a peer of pull=%s to describe its events",
				pull->address);
			is_noted = true;
		}
		forget_old_peers(pull);
		poll(&link, 1, 100);
	}
	return MIN(found, 0);
}

static int find_pull(struct mp_node *node, struct pull **out)
{
	const char *address = node->selected->pull;
	struct run *run = node->run;
	struct pull *pull;

	vec_for_each(known, &run->pulls) {
		*out = *known;
		if (strcmp((*known)->address, address) == 0)
			return 0;
	}
	*out = pull = calloc(1, sizeof(*pull));
	if (!pull || vec_push(&run->pulls, pull)) {
		free(pull);
		return -ENOMEM;
	}
	*pull = (struct pull){ run, address };
	return link_open(address, false, &pull->link);
}

static int puller_setup(struct mp_node *node)
{
	struct pull *pull = NULL;
	int err = find_pull(node, &pull);

	node->has_own_input = true;
	err = err ?: vec_push(&pull->nodes, node);
	/* trace can learn the fields later, and so need not wait. */
	if (!err && !nesting_takes_late_events(node))
		err = await_description(pull);
	if (!err && pull->present && pull->present->recording)
		err = route_to_node(pull->present, node, true);
	return err;
}

const struct mp_profiler pull_profiler = {
	.version = MP_INTERFACE_VERSION,
	.flags = MP_FORWARDS | MP_LIVE_ONLY,
	.name = "pull=",
	.setup = puller_setup,
};

void pulls_free(struct run *run)
{
	vec_for_each(at, &run->pulls) {
		struct pull *pull = *at;

		if (pull->present)
			link_drop_peer(pull->link, pull->fd);
		vec_for_each(peer, &pull->peers)
			free_peer(*peer);
		vec_fini(&pull->peers);
		vec_fini(&pull->nodes);
		link_close(pull->link);
		free(pull);
	}
	vec_fini(&run->pulls);
}
