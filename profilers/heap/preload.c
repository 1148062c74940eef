// SPDX-License-Identifier: GPL-2.0-only
/* Preloads the recorder into PROGRAM, and gives each of its processes a plan and a ring. */
#include <sys/epoll.h>
#include <sys/random.h>
#include <sys/un.h>

#include "core/lib/base/error.h"
#include "core/lib/proc/pidfd.h"
#include "core/lib/proc/procfs.h"
#include "profilers/heap/go_process.h"
#include "profilers/heap/hooks/hook_plan.h"
#include "profilers/heap/lineage.h"
#include "profilers/heap/requests.h"
#include "profilers/heap/source.h"
#include "profilers/heap/wakeup.h"

#define EXACT_SLOTS 65536
#define SAMPLED_SLOTS 8192
/* The processes' pidfds must leave this many descriptors for connections, rings and symbols. */
#define RESERVED_DESCRIPTORS 24
/* How long a child may take to connect after the last known process has ended. */
#define CHILD_PATIENCE_NS (500 * NS_PER_MS)

struct preload {
	struct {
		u64 name, secret;
	} keys;
	int listen_fd;
	struct wakeup wakeup;
	struct map connections; /* the descriptors whose handshake has not arrived yet */
	unsigned int nr_skipped;
	u64 nr_marked_rings;
	/* The forks and execs of ended processes, less the handshakes that have come. */
	s64 nr_awaited_forks, nr_awaited_execs;
	u64 last_end_ns;
	bool has_noted_daemon, has_left_processes;
	bool has_program_connected;
	char unseen_exec[MP_COMM_SIZE]; /* what PROGRAM executed without the recorder, or "" */
};

void preload_check_program(struct heap_source *source)
{
	const struct ring_reader *ring =
		map_get(&source->rings, mp_program_pid(source->target->program));
	struct proc_stat stat;

	if (!ring)
		return;
	ring_for_each_process(process, ring) {
		if (!heap_process_runs_same_program(*process) && !pidfd_has_exited(ring->pidfd) &&
		    !proc_read_stat(&stat, ring->pid, 0))
			copy_string(source->preload->unseen_exec, stat.comm);
		return;
	}
}

bool preload_misses_program(const struct heap_source *source)
{
	s64 nr_execs = source->preload->nr_awaited_execs;
	const struct ring_reader *ring;

	map_for_each(ring, &source->rings)
		nr_execs += ring->shared->nr_execs;
	return nr_execs > 0 || !source->preload->has_program_connected;
}

static void note_followed(struct heap_source *source, int pid)
{
	if (pid != mp_program_pid(source->target->program))
		return;
	source->preload->has_program_connected = true;
	*source->preload->unseen_exec = '\0';
}

void preload_expect_no_handshake(struct heap_source *source, int pid)
{
	struct preload *preload = source->preload;

	preload->nr_awaited_execs -=
		preload->has_program_connected && preload_misses_program(source);
	note_followed(source, pid);
}

bool preload_has_lost_program(const struct preload *preload)
{
	return *preload->unseen_exec;
}

void preload_note_end(struct preload *preload, const struct ring_reader *ring, bool is_running)
{
	preload->nr_awaited_forks += ring->shared->nr_forks;
	preload->nr_awaited_execs += ring->shared->nr_execs;
	preload->last_end_ns = now_ns();
	preload->has_left_processes |= is_running;
}

bool preload_has_processes(struct heap_source *source)
{
	struct preload *preload = source->preload;
	bool is_recent = now_ns() - preload->last_end_ns < CHILD_PATIENCE_NS;
	const struct ring_reader *ring;

	map_for_each(ring, &source->rings) {
		if (!is_recent && !preload->has_noted_daemon && !pidfd_has_exited(ring->pidfd)) {
			preload->has_noted_daemon = true;
			mp_note("%s has exited, and the run goes on while its descendant, process %d, is running; press Ctrl-C to end the run",
				mp_program_name(source->target->program), ring->pid);
		}
	}
	return source->rings.nr ||
	       (is_recent && (preload->nr_awaited_forks > 0 || preload->nr_awaited_execs > 0));
}

/* This fails only if the process has gone, which its pidfd will tell. */
static void send_memory(int socket_fd, int fd, size_t size)
{
	char room[CMSG_SPACE(sizeof(fd))] __attribute__((aligned(8))) = {};
	struct msghdr message = { .msg_iov = &(struct iovec){ &size, sizeof(size) },
				  .msg_iovlen = 1,
				  .msg_control = room,
				  .msg_controllen = sizeof(room) };
	struct cmsghdr *header = (struct cmsghdr *)room;

	*header = (struct cmsghdr){ CMSG_LEN(sizeof(fd)), SOL_SOCKET, SCM_RIGHTS };
	memcpy(CMSG_DATA(header), &fd, sizeof(fd));
	sendmsg(socket_fd, &message, MSG_NOSIGNAL);
}

/* The process writes its own jumps, which is safe only while it has one thread. */
static int make_plan(struct hook_plan *plan, u64 base)
{
	struct proc_stat stat;
	int err = hook_plan_find(plan);

	if (!err && !proc_read_stat(&stat, plan->pid, 0) && stat.nr_threads > 1)
		return mp_error(EBUSY, "it started threads before memprof's library");
	err = err ?: hook_plan_place_islands(plan);
	return err ?: hook_plan_emit(plan, base);
}

/* Returns 1 if the process is to be recorded, and else 0 or an error. */
static int send_plan(struct heap_source *source, struct ring_reader *ring, int socket_fd)
{
	struct hook_plan *plan = source_new_plan(source, ring->pid);
	int err;

	if (!plan)
		return -ENOMEM;
	if (source->recorder.path.size < sizeof(plan->out.library))
		copy_string(plan->out.library, buf_string(&source->recorder.path));
	err = make_plan(plan, ring->recorder_start);
	ring->has_unknown_malloc = plan->out.has_unknown_malloc;
	/* A child of fork() has no plan, and no Go runtime at work either. */
	ring->go = plan->has_go ? go_process_open(ring->pid) : NULL;
	ring->has_pymalloc = *plan->out.settings.python.tables;
	for (size_t i = 0; i < plan->nr_files; i++)
		ring->has_linked_allocator |= plan->files[i].file->is_program;
	if (!err)
		source_note_python(source, plan);
	if (!err)
		send(socket_fd, &plan->out, heap_plan_size(&plan->out), MSG_NOSIGNAL);
	else if (err != -ENOMEM && !pidfd_has_exited(ring->pidfd))
		source_note_unseen(source, ring->pid, error_message(err));
	hook_plan_free(plan);
	if (err == -ENOMEM)
		return err;
	error_clear();
	return !err;
}

/* Marking must know which memory the process had before its ring. */
static int prepare_marking(struct heap_source *source, struct ring_reader *ring,
			   const struct heap_handshake *handshake)
{
	struct ring_reader *parent = map_get(&source->rings, handshake->parent_pid);
	int err = 0;

	if (!marking_is_wanted(ring))
		return 0;
	ring->session = ring->recorder_start + source->recorder.session;
	ring->shared->next_fork_id = ++source->preload->nr_marked_rings << 32;
	if (parent && handshake->fork_id)
		err = ring_reader_read(parent, false);
	ring_for_each_process(process, ring) {
		if (!err)
			err = handshake->is_forked ? lineage_adopt(*process, handshake->fork_id) :
						     marking_note_early_memory(*process);
	}
	return err;
}

/* Closing the socket lets the process continue unprofiled. */
static int add_ring(struct heap_source *source, int socket_fd, int pid,
		    const struct heap_handshake *handshake)
{
	auto_close int pidfd = (int)syscall(SYS_pidfd_open, pid, 0), memory_fd = -1;
	struct preload *preload = source->preload;
	struct ring_reader *ring;
	int result;

	if (handshake->is_forked)
		preload->nr_awaited_forks--;
	else if (preload->has_program_connected)
		preload->nr_awaited_execs--;
	note_followed(source, pid);
	if (pidfd < 0)
		return errno == ESRCH ? 0 : mp_error(errno, "cannot follow process %d: %m", pid);
	if (pidfd >= getdtablesize() - RESERVED_DESCRIPTORS) {
		preload->nr_skipped++;
		return 0;
	}
	ring = source_add_ring(source, pid, &pidfd);
	if (!ring)
		return -ENOMEM;
	ring->recorder_start = handshake->start;
	ring->recorder_end = handshake->end;
	ring->indexed_program = handshake->indexed_program;
	ring->has_unknown_malloc = handshake->has_unknown_malloc;
	result = handshake->is_forked ? 1 : send_plan(source, ring, socket_fd);
	if (result > 0)
		result =
			ring_reader_open(ring, source->sample_bytes ? SAMPLED_SLOTS : EXACT_SLOTS, 0, &memory_fd) ?:
				1;
	if (result <= 0) {
		source_drop_ring(source, ring);
		return result;
	}
	result = source_begin_ring(source, ring, handshake->is_forked);
	result = result ?: prepare_marking(source, ring, handshake);
	if (result)
		return result;
	send_memory(socket_fd, preload->wakeup.memory_fd, sizeof(struct heap_wakeup));
	send_memory(socket_fd, memory_fd, ring->size);
	return 0;
}

static int read_handshake(struct heap_source *source, int fd)
{
	struct preload *preload = source->preload;
	auto_close int socket_fd = fd;
	socklen_t size = sizeof(struct ucred);
	struct heap_handshake handshake;
	struct ring_reader *old;
	struct ucred peer;
	int err = 0;

	free(map_remove(&preload->connections, fd));
	/* Closing would not do that while a process has a copy of the descriptor. */
	epoll_ctl(source->epoll_fd, EPOLL_CTL_DEL, fd, NULL);
	if (recv(socket_fd, &handshake, sizeof(handshake), MSG_DONTWAIT) != sizeof(handshake) ||
	    handshake.secret != preload->keys.secret ||
	    getsockopt(socket_fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) || !peer.pid)
		return 0;
	old = map_get(&source->rings, peer.pid);
	if (old)
		err = source_end_ring(source, old,
				      pidfd_has_exited(old->pidfd) ? HEAP_EXITED : HEAP_EXECUTED,
				      NULL);
	return err ?: add_ring(source, socket_fd, peer.pid, &handshake);
}

static int add_connection(struct heap_source *source, int fd)
{
	int *entry = map_ensure(&source->preload->connections, fd, sizeof(*entry));

	if (!entry) {
		close(fd);
		return -ENOMEM;
	}
	*entry = fd;
	return source_watch(source, fd, WATCH_CONNECTION, fd);
}

int preload_serve_requests(struct heap_source *source)
{
	const struct wakeup *wakeup = &source->preload->wakeup;
	int err = 0;

	for (size_t i = 0; !err && wakeup->shared && i < HEAP_MAX_REQUESTS; i++) {
		int fd = request_serve(source, wakeup, &wakeup->shared->requests[i]);

		if (fd >= 0)
			err = add_connection(source, fd);
	}
	return err;
}

static int accept_connection(struct heap_source *source)
{
	struct preload *preload = source->preload;
	int fd = accept4(preload->listen_fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);

	if (fd < 0 && errno == EAGAIN)
		return 0;
	if (fd < 0)
		return mp_error(errno, "cannot follow another process: %m; raise 'ulimit -n'");
	return add_connection(source, fd);
}

int preload_serve(struct heap_source *source, enum watch_kind kind, int fd)
{
	return kind == WATCH_LISTENER ? accept_connection(source) : read_handshake(source, fd);
}

static void close_connection(void *entry)
{
	close_fd(entry);
	free(entry);
}

void preload_disconnect(struct preload *preload)
{
	close_fd(&preload->listen_fd);
	map_fini(&preload->connections, close_connection);
	wakeup_close(&preload->wakeup);
}

bool preload_has_missed(const struct heap_source *source)
{
	const struct preload *preload = source->preload;

	return source->nr_unseen || preload->nr_skipped || !preload->has_program_connected ||
	       preload->nr_awaited_execs > 0 || preload->nr_awaited_forks > 0;
}

void preload_note_missed(const struct heap_source *source, const struct heap *heap)
{
	const char *name = mp_program_name(source->target->program);
	const struct preload *preload = source->preload;

	if (preload->nr_skipped)
		mp_note("%u processes are not recorded, since memprof ran out of file descriptors; raise 'ulimit -n'",
			preload->nr_skipped);
	if (!preload->has_program_connected && *source->refusal)
		mp_note("cannot see the heap of %s, so its figures are n/a: %s", name,
			source->refusal);
	else if (!preload->has_program_connected)
		mp_note("cannot see the heap of %s, which did not load memprof's library: it is set-user-ID, or it is static and memprof may not ptrace it; start it yourself, and attach with -p",
			name);
	else if (*preload->unseen_exec)
		mp_note("%s executed %s, whose allocations cannot be recorded: it is set-user-ID, sandboxed, or static and stripped, or memprof may not ptrace it, or its new environment has over 1,000 variables; start it yourself, and attach with -p",
			name, preload->unseen_exec);
	else if (preload->nr_awaited_execs > 0 && !preload->has_left_processes)
		mp_note("the heap is n/a for %" PRId64
			" program%s that %s started: memprof cannot record a program that is set-user-ID, sandboxed, or static and stripped, that it needs to ptrace but may not, or whose new environment has over 1,000 variables; attach to such a program with -p",
			preload->nr_awaited_execs, plural(preload->nr_awaited_execs), name);
	else if (!heap->nr_allocating && !source->nr_unseen && !heap->sample_bytes &&
		 !mp_is_nested(heap->node))
		mp_note("%s never called a library's malloc(); if it has an allocator of its own, name its functions with --alloc and --free",
			name);
}

/* The user's own value comes after @first. */
static int prepend_to_variable(struct mp_program *program, const char *name, const char *first)
{
	const char *others = mp_program_environment(program, name);
	auto_buf struct buf value = {};

	buf_printf(&value, "%s%s%s", first, others ? ":" : "", others ?: "");
	return mp_program_set_environment(program, name, buf_string(&value));
}

static int set_environment(struct heap_source *source)
{
	const char *path = buf_string(&source->recorder.path);
	struct mp_program *program = source->target->program;
	auto_buf struct buf config = {};
	int err;

	if (strpbrk(path, " :"))
		return mp_error(
			EINVAL,
			"LD_PRELOAD cannot name %s; move memprof to a path without a space or a colon",
			path);
	read_namespaces(source->preload->wakeup.shared->namespaces);
	source->preload->wakeup.shared->nr_filters = count_seccomp_filters();
	buf_printf(
		&config, "%x," HEAP_NO_SOCKET ",%" PRIx64 ",%" PRIx64 ",%x,%" PRIx64 ",%04" PRIx64,
		HEAP_PROTOCOL_VERSION, source->preload->keys.name, source->preload->keys.secret,
		geteuid(), source->sample_bytes, (u64)source->preload->wakeup.shared->nr_filters);
	err = prepend_to_variable(program, "LD_PRELOAD", path);
	/* ASan refuses to run after a preloaded library, but this one replaces no function. */
	err = err ?: prepend_to_variable(program, "ASAN_OPTIONS", "verify_asan_link_order=0");
	return err ?: mp_program_set_environment(program, HEAP_VARIABLE, buf_string(&config));
}

static int start_listening(struct preload *preload)
{
	struct sockaddr_un address = { AF_UNIX, "\0" HEAP_SOCKET_PREFIX };

	if (getrandom(&preload->keys, sizeof(preload->keys), 0) < 0)
		return mp_error(errno, "cannot get random bytes: %m");
	memcpy(address.sun_path + sizeof(HEAP_SOCKET_PREFIX), &preload->keys.name, sizeof(u64));
	preload->listen_fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	if (preload->listen_fd < 0 ||
	    bind(preload->listen_fd, (struct sockaddr *)&address, sizeof(address)) ||
	    listen(preload->listen_fd, SOMAXCONN))
		return mp_error(errno, "cannot listen for the target: %m");
	return 0;
}

int preload_open(struct heap_source *source)
{
	struct preload *preload = source->preload = calloc(1, sizeof(*preload));
	int err;

	if (!preload)
		return -ENOMEM;
	preload->listen_fd = -1;
	err = wakeup_open(&preload->wakeup, NULL);
	err = err ?: start_listening(preload);
	err = err ?: source_watch(source, preload->listen_fd, WATCH_LISTENER, 0);
	err = err   ?:
		      source_watch(source, preload->wakeup.event_fd, WATCH_WAKEUP,
				   preload->wakeup.event_fd);
	err = err ?: set_environment(source);
	err = err ?: request_hold_program(source->target->program);
	source->holds_program = err > 0;
	return MIN(err, 0);
}

void preload_close(struct preload *preload)
{
	if (preload)
		preload_disconnect(preload);
	free(preload);
}
