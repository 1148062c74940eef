// SPDX-License-Identifier: GPL-2.0-only
/* The sending side of a link: a bounded queue for each peer. */
#include <poll.h>
#include <sys/epoll.h>

#include <memprof/error.h>

#include "core/lib/base/vec.h"
#include "events/link/link.h"

enum {
	EAGER_SIZE = 256 << 10 /* it is written without waiting for the end of the batch */
};

struct chunk {
	struct buf bytes;
	VEC(u32) ends; /* of the events in it */
};

/* One chunk is filled while the other is written, so that no byte is moved. */
struct peer {
	int fd;
	struct chunk filling, writing;
	size_t written;
	u64 lost; /* that it has yet to be told of */
	bool blocked, failed;
};

struct link_sender {
	struct link *link;
	struct link_stream stream;
	char *address;
	struct peer peers[LINK_MAX_PEERS];
	size_t nr_peers;
	u64 dropped, unheard; /* the latter had no peer, and the next will be told of them */
	u64 written;	      /* bytes, to all peers */
	bool had_peer;
	int err;
};

#define for_each_peer(peer, sender)                                                            \
	for (struct peer *peer = (sender)->peers; peer < (sender)->peers + (sender)->nr_peers; \
	     peer++)

int link_sender_open(const char *address, const struct link_stream *stream,
		     struct link_sender **out)
{
	struct link_sender *sender = calloc(1, sizeof(*sender));
	int err;

	if (!sender)
		return -ENOMEM;
	sender->stream = *stream;
	sender->address = strdup(strcmp(address, "-") == 0 ? "standard output" : address);
	err = sender->address ? link_open(address, true, &sender->link) : -ENOMEM;
	if (err)
		link_sender_close(take(sender));
	*out = sender;
	return err;
}

int link_sender_fd(const struct link_sender *sender)
{
	return link_fd(sender->link);
}

u64 link_sender_dropped(const struct link_sender *sender)
{
	return sender->dropped;
}

size_t link_sender_nr_peers(const struct link_sender *sender)
{
	return sender->nr_peers;
}

static void chunk_fini(struct chunk *chunk)
{
	buf_fini(&chunk->bytes);
	vec_fini(&chunk->ends);
}

static void remove_peer(struct link_sender *sender, struct peer *peer)
{
	u64 unsent = peer->filling.ends.nr;

	vec_for_each(end, &peer->writing.ends)
		unsent += *end > peer->written;
	sender->dropped += unsent;
	if (sender->nr_peers == 1)
		sender->unheard += unsent + peer->lost;
	link_drop_peer(sender->link, peer->fd);
	chunk_fini(&peer->filling);
	chunk_fini(&peer->writing);
	*peer = sender->peers[--sender->nr_peers];
}

void link_sender_close(struct link_sender *sender)
{
	if (!sender)
		return;
	while (sender->nr_peers)
		remove_peer(sender, sender->peers);
	link_close(sender->link);
	free(sender->address);
	free(sender);
}

static void tell_loss(struct link_sender *sender, struct peer *peer)
{
	if (peer->lost)
		sender->stream.put_lost(sender->stream.context, &peer->filling.bytes, peer->lost);
	peer->lost = 0;
}

static bool next_chunk(struct link_sender *sender, struct peer *peer)
{
	struct chunk spent = peer->writing;

	tell_loss(sender, peer);
	if (peer->filling.bytes.failed) {
		sender->err = -ENOMEM;
		peer->failed = true;
		return false;
	}
	peer->writing = peer->filling;
	spent.bytes.size = spent.ends.nr = peer->written = 0;
	peer->filling = spent;
	return peer->writing.bytes.size;
}

static void flush(struct link_sender *sender, struct peer *peer)
{
	const struct buf *bytes = &peer->writing.bytes;
	ssize_t size = 0;

	while (size >= 0 && (peer->written < bytes->size || next_chunk(sender, peer))) {
		size = write(peer->fd, bytes->data + peer->written, bytes->size - peer->written);
		if (size <= 0)
			size = size ? -errno : -EAGAIN;
		peer->written += MAX(size, 0);
		sender->written += MAX(size, 0);
	}
	if (size < 0 && size != -EAGAIN && size != -EINTR) {
		peer->failed = true;
		if (link_is_single(sender->link) && size != -EPIPE && size != -ECONNRESET)
			sender->err = (int)size;
	} else if (peer->blocked != (size < 0)) {
		peer->blocked = size < 0;
		epoll_ctl(link_fd(sender->link), EPOLL_CTL_MOD, peer->fd,
			  &(struct epoll_event){ peer->blocked ? EPOLLOUT : 0 });
	}
}

/*
 * After one record is dropped, all further records are dropped until the queue has room and the
 * peer has been told of the loss.
 */
static bool enqueue(struct peer *peer, const void *data, size_t size, bool counted)
{
	struct chunk *chunk = &peer->filling;
	size_t end = chunk->bytes.size + size;

	if (peer->failed || peer->lost || end >= LINK_QUEUE_SIZE / 2 ||
	    (counted && vec_push(&chunk->ends, end)))
		return false;
	buf_put(&chunk->bytes, data, size);
	return true;
}

void link_send(struct link_sender *sender, const void *data, size_t size, bool counted)
{
	if (!sender->nr_peers) {
		sender->dropped += counted;
		sender->unheard += counted;
	}
	for_each_peer(peer, sender)
	{
		if (!enqueue(peer, data, size, counted)) {
			sender->dropped += counted;
			peer->lost += counted;
		}
		if (!peer->blocked && !peer->failed && peer->filling.bytes.size >= EAGER_SIZE)
			flush(sender, peer);
	}
}

static int greet(struct link_sender *sender, int fd)
{
	struct peer *peer = &sender->peers[sender->nr_peers++];
	int err;

	*peer = (struct peer){ .fd = fd, .lost = sender->unheard };
	sender->unheard = 0;
	sender->had_peer = true;
	/* Watch for the peer's hangup. epoll refuses a file, which never hangs up. */
	epoll_ctl(link_fd(sender->link), EPOLL_CTL_ADD, fd, &(struct epoll_event){});
	err = sender->stream.put_preamble(sender->stream.context, &peer->filling.bytes);
	peer->failed = err;
	return err;
}

static bool has_hung_up(const struct peer *peer)
{
	return poll(&(struct pollfd){ peer->fd }, 1, 0) > 0;
}

int link_sender_work(struct link_sender *sender)
{
	int fd, err = 0;

	while (!err && (fd = link_take_peer(sender->link)) >= 0)
		err = greet(sender, fd);
	for (size_t i = sender->nr_peers; i--;) {
		struct peer *peer = &sender->peers[i];

		peer->failed = peer->failed || has_hung_up(peer);
		if (!peer->failed)
			flush(sender, peer);
		if (peer->failed)
			remove_peer(sender, peer);
	}
	if (err || !sender->err)
		return err;
	err = mp_error(-sender->err, "cannot write to %s: %m", sender->address);
	sender->err = 0;
	return err;
}

static bool is_blocked(struct link_sender *sender)
{
	for_each_peer(peer, sender)
	{
		if (peer->blocked)
			return true;
	}
	return false;
}

int link_sender_drain(struct link_sender *sender, int patience_ms)
{
	u64 progress_ns = now_ns(), written = sender->written;
	int err;

	while (!(err = link_sender_work(sender)) && is_blocked(sender)) {
		u64 waited_ms;

		progress_ns = sender->written == written ? progress_ns : now_ns();
		written = sender->written;
		waited_ms = (now_ns() - progress_ns) / NS_PER_MS;
		if (waited_ms >= (u64)patience_ms)
			return 1;
		poll(&(struct pollfd){ link_sender_fd(sender), POLLIN }, 1,
		     patience_ms - (int)waited_ms);
	}
	return err;
}

int link_sender_finish(struct link_sender *sender, int patience_ms)
{
	int left = link_sender_drain(sender, patience_ms);

	while (sender->nr_peers) {
		link_linger(sender->link, sender->peers->fd, left ? 0 : patience_ms);
		remove_peer(sender, sender->peers);
	}
	return MIN(left, 0);
}

bool link_sender_is_over(const struct link_sender *sender)
{
	return sender->had_peer && !sender->nr_peers && link_is_single(sender->link);
}
