/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The protocol between memprof and the recorder, which is the code that runs inside a target.
 *
 * A preloaded recorder sends a handshake to a socket, and gets a plan of hooks and two shared
 * mappings. For a running process, memprof puts the same things in place through ptrace. From then
 * on the process holds no descriptor.
 */
#ifndef MEMPROF_PLUGINS_HEAP_INTERFACE_H
#define MEMPROF_PLUGINS_HEAP_INTERFACE_H

#include <fcntl.h>
#include <stdatomic.h>
#include <stddef.h>

#include "core/lib/freestanding/system_call.h"
#include "plugins/heap/executable.h"
#include "plugins/heap/own_calls.h"
#include "plugins/heap/python_settings.h"

/*
 * "VERSION,SOCKET,NAME,SECRET,UID,SAMPLE_BYTES,FILTERS", in hexadecimal. SOCKET and FILTERS have
 * fixed widths. SOCKET is one more than a descriptor that memprof has connected at the exec.
 */
#define HEAP_VARIABLE "MEMPROF_HEAP"
#define HEAP_PROTOCOL_VERSION 8
#define HEAP_NO_SOCKET "00000000"
#define HEAP_SOCKET_PREFIX "memprof-heap-" /* abstract, and followed by the bytes of NAME */

#define HEAP_MAX_DEPTH 256

#define HEAP_FINGERPRINT_WORDS 3

/* A loaded file, for a C library that has no _dl_find_object(). */
struct heap_object {
	uint64_t start, end; /* of its code */
	uint64_t eh_frame_header;
	/* How that header begins. If it no longer does, the file has been unloaded. */
	uint32_t fingerprint[HEAP_FINGERPRINT_WORDS];
};

struct heap_handshake {
	uint64_t secret;     /* anyone may learn the socket's name */
	uint64_t start, end; /* of the recorder in memory */
	uint32_t is_forked;  /* it has inherited its hooks, and blocks that were not recorded */
	uint32_t has_unknown_malloc; /* as its parent's plan said */
	uint64_t fork_id;	     /* as in the parent's SLOT_FORK, or 0 */
	uint64_t parent_pid;	     /* as memprof knows it */
	struct heap_object indexed_program;
};

enum fork_step {
	FORK_BEGINS,
	FORK_RETURNED,
	FORK_FAILED,
};

/* A thread as it was when it called exit() or _exit(). */
struct heap_exit_frame {
	uint64_t stack_pointer, thread_pointer;
	uint64_t registers[11]; /* those that a call preserves */
	/* All that the program itself has taken with sbrk() lies between these. */
	uint64_t break_start, break_end;
	/* A Python object that was allocated before the hooks were in lies between these. */
	uint64_t object_start, object_end;
	uint64_t immortal_string_type; /* as in the settings */
	/* A static glibc has the main thread's data below the break that sbrk() first found. */
	uint64_t first_break;
	uint64_t arena_start, arena_end;		    /* as in the settings */
	uint64_t pthread_create_start, pthread_create_size; /* of a static glibc, or 0 */
};

enum heap_needs {
	NEEDS_SOCKET = 1 << 0,	 /* it is in another network or user namespace */
	NEEDS_FILE = 1 << 1,	 /* its dynamic linker cannot open the recorder */
	NEEDS_RECORDER = 1 << 2, /* it is static */
};

enum request_step {
	REQUEST_BEGUN = 1,
	REQUEST_ASKED,
	REQUEST_TRACED,
	REQUEST_CANCELLED,
	NR_REQUEST_STEPS = 8,
};

#define HEAP_MAX_REQUESTS 32

/* A thread asks to be traced through its exec, or to have a socket taken from it. */
struct heap_request {
	/* A futex: 0 if it is free, and else the request's number plus its step. */
	_Atomic uint32_t state;
	struct heap_request_details {
		int pid, tid; /* in the thread's own PID namespace */
		int fd;	      /* the socket, or -1 for an exec */
		uint32_t needs;
		uint64_t number_address; /* where the thread keeps the request's number */
	} details;
};

/* Shared by all preloaded processes. An attached process has its own, in its ring. */
struct heap_wakeup {
	_Atomic uint32_t is_pending; /* a futex that wakes memprof */
	/* A robust futex: the kernel clears the thread id in it when memprof ends, in any way. */
	_Atomic uint32_t listener;
	uint32_t nr_filters;	/* memprof's own seccomp filters */
	uint64_t namespaces[2]; /* and what read_namespaces() gives it */
	_Atomic uint32_t nr_requests;
	/* While this is not 0, memprof polls is_pending, and keeps the two clocks up to date. */
	_Atomic uint32_t nr_polled;
	_Atomic uint64_t time_ns, cycles;
	struct heap_request requests[HEAP_MAX_REQUESTS];
};

enum slot_type {
	SLOT_NOTHING,
	SLOT_ALLOC,
	SLOT_FREE,
	SLOT_MAP,
	SLOT_UNMAP,
	SLOT_ALLOC_FAILED,
	SLOT_MAP_FAILED,
	SLOT_STACK, /* defines the hash @stack: @size frames follow; @address says if it is cut */
	SLOT_FRAMES,
	SLOT_PYTHON_FRAME, /* defines the key @stack, at the line @address; see python_texts */
	SLOT_FORK,	   /* @address is its id, and @size an enum fork_step */
	/* For the types below, a preloaded process waits until memprof has read the slot. */
	SLOT_CODE,	/* stacks will have code at @address; @size counts the calls of dlclose() */
	SLOT_LIBRARIES, /* asks for the ring's late_plan; @size says if hooks can be written */
	SLOT_FILTERS,	/* asks for the ring's nr_filters */
	/* @address points to a struct heap_exit_frame. @size is set if vfork() is possible. */
	SLOT_EXITING,
};

/* Code outside any object is announced in pieces of this size. */
#define HEAP_JIT_PIECE (1UL << 20)

#define FRAMES_PER_SLOT 4

struct slot {
	union {
		struct {
			uint64_t address, size, stack, ticks;
		};
		uint64_t frames[FRAMES_PER_SLOT];
	};
	uint32_t tid;
	_Atomic uint32_t seal; /* written last */
};

/*
 * Each hooked function begins with a jump to its island, which is a mapping within reach of such a
 * jump. The code there passes this structure to a handler, as the sixth argument.
 */
struct heap_hook {
	uint64_t real; /* runs the instructions that the jump has replaced, and then the rest */
	uint64_t twin; /* for a function that may throw: the form that returns NULL instead */
};

#define HEAP_HANDLER_PREFIX "memprof_handle_"
#define HEAP_MAX_ALLOCATORS 8

struct heap_range {
	uint64_t start, size;
};

/* Mostly addresses in the process, each of which may be 0. */
struct heap_settings {
	uint64_t page_size;
	/* For the handlers that have six arguments of their own. */
	uint64_t real_mmap, real_allocator_mmap, real_syscall, real_heap_recalloc;
	uint64_t find_object, clock_gettime, errno_location, is_single_threaded;
	/* If the C library is linked into the program: its exit(), and glibc's main_arena. */
	uint64_t static_exit, arena_start, arena_end;
	/* The code of the shared libraries that have a malloc(), or a static pthread_create(). */
	struct heap_range allocators[HEAP_MAX_ALLOCATORS];
	struct heap_range islands[HEAP_MAX_ALLOCATORS]; /* of the same files. Some may be empty */
	struct heap_python python;
};

#define HEAP_MAX_PATH 512
#define HEAP_MAX_HOOKS 256
#define HEAP_HOOK_CODE_SIZE 512
#define HEAP_HOOK_FRAMES_AT 208 /* its unwind table, which begins as .eh_frame_hdr does */

struct heap_planned_hook {
	uint64_t address, code_address;
	uint8_t jump[8], original[8];
	uint32_t jump_size;
	bool is_optional; /* the figures are right without it */
	uint8_t code[HEAP_HOOK_CODE_SIZE];
};

/* Only the first @nr_hooks hooks are sent. With no hooks, the process is not recorded. */
struct heap_plan {
	struct heap_settings settings;
	char library[HEAP_MAX_PATH]; /* the recorder's path, or "" if it is too long */
	uint64_t has_unknown_malloc, nr_hooks;
	uint64_t may_hide_filter; /* it has code that could install one, and has no hook */
	struct heap_planned_hook hooks[HEAP_MAX_HOOKS];
};

static inline size_t heap_plan_size(const struct heap_plan *plan)
{
	return offsetof(struct heap_plan, hooks) + plan->nr_hooks * sizeof(*plan->hooks);
}

#define HEAP_MAX_OBJECTS 2048

/*
 * One for each process. Threads take positions in the order in which things happen: a free before
 * the block is released, and an allocation after the block is obtained.
 */
struct heap_ring {
	_Atomic uint64_t head __attribute__((aligned(128)));
	_Atomic uint64_t tail __attribute__((aligned(128)));
	_Atomic uint32_t is_awaited; /* a futex; memprof clears it when it moves the tail */
	/* A futex. While it is set, calls wait, so that memprof can measure a stable heap. */
	_Atomic uint32_t is_paused;
	/* One past a position that has been taken and not filled for too long. */
	_Atomic uint64_t abandoned;
	_Atomic uint64_t lost;
	/* The forks and execs of a preloaded process. A handshake should follow each. */
	_Atomic uint32_t nr_forks, nr_execs;
	_Atomic uint64_t next_fork_id; /* 0 if memprof wants no SLOT_FORK */
	uint64_t pid;
	uint32_t inner_pid; /* in the process's own PID namespace */
	uint64_t nr_slots;  /* a power of two */
	/* In a Go program: see struct go_addresses. */
	uint64_t cgo_return, cgo_depth_at;
	bool counts_cycles;
	bool wants_free_stacks;
	bool holds_new_stacks; /* the first block of each stack waits until memprof has read it */
	bool lacks_hooks;      /* the process could not change its own code */
	bool wants_objects;    /* its C library cannot find them */
	bool has_sandboxed_children; /* which are not recorded */
	/* While this is not 0, a seccomp filter may kill, so the recorder makes no system call. */
	_Atomic uint32_t avoids_calls;
	/* The dynamic linker's events in an attached process. Each has added 1 to avoids_calls. */
	_Atomic uint32_t nr_unchecked_loads;
	_Atomic uint64_t nr_filters;
	struct heap_wakeup own_wakeup __attribute__((aligned(128)));
	/* Odd while memprof changes the objects. */
	_Atomic uint32_t objects_version __attribute__((aligned(128)));
	uint32_t nr_objects;
	struct heap_object objects[HEAP_MAX_OBJECTS];
	/* For the libraries that were loaded last. The recorder first puts its settings here. */
	struct heap_plan late_plan;
	struct slot slots[] __attribute__((aligned(128)));
};

#define HEAP_MAX_OLD_ISLANDS 32

/* The recorder's variable "memprof_control". A child of fork() keeps it. */
struct heap_control {
	struct heap_ring *ring;
	struct heap_wakeup *wakeup;
	uint64_t sample_bytes;
	uint64_t slot_mask;
	bool filters_frees; /* only the frees of sampled blocks matter */
	bool is_attached;   /* then only holds_new_stacks makes a call wait */
	uint32_t session_number;
	/* Other code may have taken the addresses of what was unloaded. */
	_Atomic uint32_t nr_unloads;
	bool has_called_dlclose;
	struct heap_settings settings;
	struct heap_object indexed_program; /* of a static program that was launched */
	/* For the next memprof that attaches. */
	uint64_t recorder_hash;
	uint64_t islands[HEAP_MAX_OLD_ISLANDS];
};

enum session_state {
	SESSION_NEW,
	SESSION_OPENING,
	SESSION_OPEN,
	SESSION_CLOSED,
};

#define HEAP_HASH_MULTIPLIER UINT64_C(0x9e3779b97f4a7c15)
#define SAMPLE_FILTER_BITS 15
#define SAMPLE_LEVELS 5
/* A block goes to the first level with room in its bucket. Each has 8 times as many buckets. */
#define SAMPLE_BUCKET_SIZE 8
#define SAMPLE_LEVEL_BITS(level) (9 + 3 * (level))
#define SAMPLE_LEVEL_SIZE(level) (SAMPLE_BUCKET_SIZE * sizeof(uint64_t) << SAMPLE_LEVEL_BITS(level))
#define SENT_BITS 15
#define THREAD_BITS 14
#define PYTHON_KEY_BITS 13
#define PYTHON_GENERATION_BITS 12
#define HEAP_MAX_PAGE_SIZE 65536

#define MEMO_BITS 5
#define MEMO_MAX_WORDS 59
#define MEMO_MAX_THREADS 32

/* The result of a walk, and the words of the stack that decided it. */
struct stack_memo {
	uint64_t pc, sp; /* where the walk began. @pc is 0 if the memo is empty */
	uint64_t fp;	 /* or 0 if the walk did not use it */
	uint64_t hash;
	uint32_t code_version;
	uint16_t depth, nr_words;
	/* The distance from @sp in words, above the low 48 bits of the value. */
	uint64_t words[MEMO_MAX_WORDS];
};

/* The state of one thread, in its own cache line. */
struct heap_thread {
	_Atomic uintptr_t pointer; /* the thread pointer of its owner, or 0 */
	uint64_t bytes_to_sample;  /* 0 until it is drawn, and always if exact */
	uint64_t random;
	/* Where the C library keeps the id, which changes if a new thread gets this pointer. */
	const volatile uint32_t *tid_address;
	struct stack_memo *memos; /* its own, or NULL */
	uint32_t tid;
	bool is_inside; /* what the allocator asks for itself is not the program's */
	bool is_forking;
	bool is_moving; /* it is between the free and the allocation of a realloc() or the like */
} __attribute__((aligned(64)));

/* The recorder's variable "memprof_session". The kernel zeroes it in a child, however made. */
struct heap_session {
	_Atomic int state;
	_Atomic(_Atomic uint64_t *) sampled[SAMPLE_LEVELS];
	/* These are replaced by new pages for each attach. */
	struct {
		_Atomic uint64_t first_levels[(SAMPLE_LEVEL_SIZE(0) + SAMPLE_LEVEL_SIZE(1)) / 8];
		_Atomic uint16_t sample_filter[1 << SAMPLE_FILTER_BITS];
		_Atomic uint64_t sent[1 << SENT_BITS]; /* stacks and code that memprof knows */
		struct heap_thread threads[1 << THREAD_BITS];
		struct stack_memo memos[MEMO_MAX_THREADS][1 << MEMO_BITS];
		_Atomic uint64_t nr_memo_owners;
		/* By code object and instruction. One that two threads have written fails its
		 * check. */
		struct python_cached_key {
			_Atomic uint64_t check, key;
		} python_keys[1 << PYTHON_KEY_BITS];
		_Atomic uint32_t python_generations[1 << PYTHON_GENERATION_BITS];
		_Atomic uint32_t python_seen_at; /* nr_unloads + 1, when it was last still loaded */
		_Atomic int32_t nr_python_readers;
	} tables __attribute__((aligned(HEAP_MAX_PAGE_SIZE)));
};

static inline uint32_t slot_seal(uint64_t position, enum slot_type type)
{
	return (uint32_t)(position + 1) << 4 | type;
}

static inline long futex(_Atomic uint32_t *word, int operation, uint32_t value,
			 const struct timespec *timeout)
{
	return system_call(SYS_futex, word, operation, value, timeout);
}

static inline void wakeup_set_clocks(struct heap_wakeup *wakeup, uint64_t time_ns)
{
#ifdef __x86_64__
	wakeup->cycles = __builtin_ia32_rdtsc();
#endif
	wakeup->time_ns = time_ns;
}

/* Reads the namespaces that decide who reaches memprof's socket. False if /proc lacks them. */
static inline bool read_namespaces(uint64_t inodes[2])
{
	static const char paths[2][32] = { "/proc/thread-self/ns/net",
					   "/proc/thread-self/ns/user" };
	struct stat status = {};

	for (int i = 0; i < 2; i++) {
		if (system_call(SYS_newfstatat, AT_FDCWD, paths[i], &status))
			return false;
		inodes[i] = status.st_ino;
	}
	return true;
}

/* Uses only system calls that the dynamic linker has just made. Returns 0 if /proc does not say. */
static inline uint64_t count_seccomp_filters(void)
{
	static const char key[] = "\nSeccomp_filters:\t";
	long size, fd = system_call(SYS_openat, AT_FDCWD, "/proc/thread-self/status",
				    O_RDONLY | O_CLOEXEC);
	uint64_t count = 0;
	size_t matched = 0;
	char text[512] = "";

	if (fd < 0)
		return 0;
	while ((size = system_call(SYS_read, fd, text, sizeof(text))) > 0) {
		for (const char *at = text; at < text + size; at++) {
			if (!key[matched] && *at != '\n')
				count = count * 10 + *at - '0';
			else
				matched = *at == key[matched] ? matched + 1 : *at == '\n';
		}
	}
	system_call(SYS_close, fd);
	return count;
}

#endif
