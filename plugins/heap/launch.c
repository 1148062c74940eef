// SPDX-License-Identifier: GPL-2.0-only
#include <sys/param.h>
#include <sys/un.h>
#include <unistd.h>

#include "plugins/heap/channel.h"
#include "plugins/heap/config.h"
#include "plugins/heap/launch.h"
#include "plugins/heap/python.h"
#include "plugins/heap/request.h"
#include "plugins/heap/sandbox.h"
#include "plugins/heap/threads.h"

#define MAX_FORKS_AT_ONCE 32
/* Another thread may take the addresses that memprof has chosen for an island. */
#define NR_PLAN_TRIES 3

#define RETRY(...)                                                     \
	({                                                             \
		long result_;                                          \
		while ((result_ = system_call(__VA_ARGS__)) == -EINTR) \
			;                                              \
		result_;                                               \
	})

/* musl passes no environment to a constructor, and glibc has not yet set this when ours runs. */
#pragma weak environ

static struct heap_plan plan;
static size_t ring_size;
static uint64_t own_pid; /* as memprof knows it. A new child still has its parent's */
/* The calls of fork() that are under way. Each has checked the seccomp filters. */
static _Atomic unsigned int nr_forking;

/* A child may connect from a handler of pthread_atfork(), before its fork() has returned. */
static struct {
	_Atomic uint64_t id;
	uintptr_t thread_pointer;
} forks[MAX_FORKS_AT_ONCE];

void launch_note_fork(uint64_t id)
{
	nr_forking++;
	for (size_t i = 0; id && i < MAX_FORKS_AT_ONCE; i++) {
		uint64_t none = 0;

		if (atomic_compare_exchange_strong(&forks[i].id, &none, id)) {
			forks[i].thread_pointer = thread_pointer();
			return;
		}
	}
}

void launch_end_fork(uint64_t id)
{
	nr_forking -= session.state != SESSION_NEW && nr_forking;
	/* A child that has not connected yet still needs its entry. */
	for (size_t i = 0; id && session.state != SESSION_NEW && i < MAX_FORKS_AT_ONCE; i++) {
		if (forks[i].id == id) {
			forks[i].thread_pointer = 0;
			forks[i].id = 0;
		}
	}
}

static uint64_t take_fork_id(void)
{
	uint64_t id = 0;

	for (size_t i = 0; i < MAX_FORKS_AT_ONCE; i++) {
		if (forks[i].thread_pointer == thread_pointer())
			id = forks[i].id;
		forks[i].thread_pointer = 0;
		forks[i].id = 0;
	}
	return id;
}

long launch_connect(void)
{
	const struct config *config = config_get();
	struct sockaddr_un address = { AF_UNIX, "\0" HEAP_SOCKET_PREFIX };
	long fd = config ? system_call(SYS_socket, AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC) : -EPERM;
	socklen_t size = sizeof(struct ucred);
	struct ucred peer = {};

	if (fd < 0)
		return fd;
	memcpy(address.sun_path + sizeof(HEAP_SOCKET_PREFIX), &config->name, sizeof(config->name));
	/* Once memprof has gone, another user could take its name. */
	if (!RETRY(SYS_connect, fd, &address, sizeof(address)) &&
	    !system_call(SYS_getsockopt, fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) &&
	    peer.uid == config->uid)
		return fd;
	system_call(SYS_close, fd);
	return -ECONNREFUSED;
}

static long open_socket(const struct config *config, bool is_forked)
{
	long fd = (long)config->socket - 1;

	/* A descriptor that was meant for an earlier program cannot have FD_CLOEXEC set. */
	if (is_forked || fd < 0 || system_call(SYS_fcntl, fd, F_GETFD) != FD_CLOEXEC)
		fd = launch_connect();
	return fd < 0 ? request_socket() : fd;
}

static bool send_handshake(long fd, const struct config *config, bool is_forked)
{
	struct heap_handshake handshake = {
		config->secret, (uintptr_t)__ehdr_start, (uintptr_t)_end,
		is_forked,	plan.has_unknown_malloc, take_fork_id(),
		own_pid,	control.indexed_program
	};

	return RETRY(SYS_sendto, fd, &handshake, sizeof(handshake), MSG_NOSIGNAL) > 0;
}

static void *receive_mapping(long socket_fd, size_t *size)
{
	char room[CMSG_SPACE(sizeof(int))] __attribute__((aligned(8))) = {};
	struct msghdr message = { .msg_iov = &(struct iovec){ size, sizeof(*size) },
				  .msg_iovlen = 1,
				  .msg_control = room,
				  .msg_controllen = sizeof(room) };
	long address;
	int fd;

	if (RETRY(SYS_recvmsg, socket_fd, &message, MSG_CMSG_CLOEXEC) <= 0 ||
	    !CMSG_FIRSTHDR(&message))
		return NULL;
	memcpy(&fd, CMSG_DATA((struct cmsghdr *)room), sizeof(fd));
	address = system_call(SYS_mmap, NULL, *size, PROT_READ | PROT_WRITE, MAP_SHARED, fd);
	system_call(SYS_close, fd);
	return address < 0 ? NULL : (void *)address;
}

/* The page stays executable throughout: a policy may allow no way back to that. */
static bool protect_code(uint64_t address, uint64_t size, int more)
{
	uint64_t start = address & ~(plan.settings.page_size - 1);

	return !system_call(SYS_mprotect, start, address + size - start,
			    PROT_READ | PROT_EXEC | more);
}

static void copy_code(uint64_t address, const void *code, size_t size)
{
	memcpy((void *)address, code, size);
	__builtin___clear_cache((char *)address, (char *)address + size);
}

/* Maps the islands that the present settings lack. */
static bool map_islands(const struct heap_plan *from)
{
	const struct heap_range *old = control.settings.islands, *new = from->settings.islands;

	for (int i = 0; i < HEAP_MAX_ALLOCATORS; i++) {
		if (new[i].size &&new[i].start != old[i].start &&
		    system_call(SYS_mmap, new[i].start, new[i].size,
				PROT_READ | PROT_WRITE | PROT_EXEC,
				MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE,
				-1) != (long)new[i].start)
			return false;
	}
	for (uint64_t i = 0; i < from->nr_hooks; i++)
		copy_code(from->hooks[i].code_address, from->hooks[i].code, HEAP_HOOK_CODE_SIZE);
	for (int i = 0; i < HEAP_MAX_ALLOCATORS; i++) {
		if (new[i].size &&new[i].start != old[i].start)
			protect_code(new[i].start, new[i].size, 0);
	}
	return true;
}

static bool write_jumps(const struct heap_plan *from)
{
	for (const struct heap_planned_hook *hook = from->hooks;
	     hook < from->hooks + from->nr_hooks; hook++) {
		/* A debugger may have put a breakpoint there. */
		bool is_intact = !memcmp((void *)hook->address, hook->original, hook->jump_size);

		if (!is_intact && hook->is_optional)
			continue;
		if (!is_intact || !protect_code(hook->address, hook->jump_size, PROT_WRITE))
			return false;
		copy_code(hook->address, hook->jump, hook->jump_size);
		protect_code(hook->address, hook->jump_size, 0);
	}
	return true;
}

static bool install_hooks(long socket_fd)
{
	struct msghdr message = { .msg_iov = &(struct iovec){ &plan, sizeof(plan) },
				  .msg_iovlen = 1 };

	if (RETRY(SYS_recvmsg, socket_fd, &message, MSG_CMSG_CLOEXEC) <= 0 || !plan.nr_hooks ||
	    !map_islands(&plan))
		return false;
	control.settings = plan.settings;
	if (!write_jumps(&plan))
		return false;
	python_install_hooks();
	return true;
}

/* No code of the new libraries has run yet, so other threads do not matter. */
void launch_check_libraries(void)
{
	struct heap_ring *ring = control.ring;
	struct heap_plan *late = &ring->late_plan;
	bool is_mapped = false;

	sandbox_check_filters();
	for (int i = 0; !is_mapped && i < NR_PLAN_TRIES; i++) {
		late->settings = control.settings;
		late->nr_hooks = 0;
		if (!channel_announce(SLOT_LIBRARIES, 0, 0,
				      sandbox_is_absent() && !ring->lacks_hooks))
			return;
		is_mapped = map_islands(late);
	}
	if (is_mapped)
		control.settings = late->settings;
	ring->lacks_hooks |= !is_mapped || !write_jumps(late);
	if (late->may_hide_filter && !avoids_calls())
		sandbox_expect_filter();
}

static bool exchange_with_memprof(long fd, const struct config *config, bool is_forked)
{
	size_t wakeup_size = 0;
	bool has_hooks;

	if (!send_handshake(fd, config, is_forked))
		return false;
	/* The islands come first, since memprof has chosen their places from the present gaps. */
	has_hooks = is_forked || install_hooks(fd);
	control.wakeup = receive_mapping(fd, &wakeup_size);
	control.ring = control.wakeup ? receive_mapping(fd, &ring_size) : NULL;
	if (!control.ring)
		return false;
	control.ring->lacks_hooks = !has_hooks;
	control.ring->wants_objects = !control.settings.find_object;
	return has_hooks;
}

static bool connect_to_memprof(void)
{
	const struct config *config = config_get();
	bool is_forked = control.session_number++, is_connected;
	bool did_avoid_calls = avoids_calls();
	long fd;

	if (!config || (did_avoid_calls && !nr_forking))
		return false;
	nr_forking = 0;
	fd = open_socket(config, is_forked);
	/* After a fork, these mappings are the parent's. */
	if (control.ring)
		system_call(SYS_munmap, control.ring, ring_size);
	if (control.wakeup)
		system_call(SYS_munmap, control.wakeup, sizeof(*control.wakeup));
	control.ring = NULL;
	control.wakeup = NULL;
	if (fd < 0)
		return false;
	is_connected = !system_call(SYS_madvise, &session, sizeof(session), MADV_WIPEONFORK) &&
		       exchange_with_memprof(fd, config, is_forked);
	system_call(SYS_close, fd);
	if (!is_connected)
		return false;
	own_pid = control.ring->pid;
	control.slot_mask = control.ring->nr_slots - 1;
	control.sample_bytes = config->sample_bytes;
	control.filters_frees = config->sample_bytes;
	if (did_avoid_calls || plan.may_hide_filter)
		sandbox_avoid_calls();
	return true;
}

const char *launch_library(void)
{
	return plan.library;
}

bool launch_join_session(void)
{
	int expected = SESSION_NEW;

	if (atomic_compare_exchange_strong(&session.state, &expected, SESSION_OPENING))
		session.state = connect_to_memprof() ? SESSION_OPEN : SESSION_CLOSED;
	while (session.state == SESSION_OPENING)
		system_call(SYS_sched_yield);
	return session.state == SESSION_OPEN;
}

static __attribute__((constructor)) void begin(int argc, char **argv, char **envp)
{
	config_read(&environ && environ ? environ : envp);
	launch_join_session();
}
