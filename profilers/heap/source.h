/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The source that reads the recorder's rings. A process has only one recorder, so all heap
 * instances of a run share it. preload.c or attach.c brings the recorder into the processes.
 */
#ifndef MEMPROF_PROFILERS_HEAP_SOURCE_H
#define MEMPROF_PROFILERS_HEAP_SOURCE_H

#include "profilers/heap/heap.h"
#include "profilers/heap/hooks/hook_plan.h"
#include "profilers/heap/ring.h"

/* The upper half of an epoll key. */
enum watch_kind {
	WATCH_LISTENER,
	WATCH_CONNECTION, /* the lower half is its descriptor */
	WATCH_WAKEUP,	  /* the same */
	WATCH_PROCESS,	  /* the lower half is its pid */
};

struct heap_source {
	VEC(struct heap *) instances; /* each is NULL once it has finished */
	size_t nr_started, nr_running, nr_references;
	const struct mp_target *target;
	struct modules *modules;
	u64 sample_bytes;
	int epoll_fd;
	struct ticks ticks;
	struct recorder_file recorder;
	struct map known_files; /* for plans */
	struct map rings;	/* by pid */
	/* One of these two is NULL. */
	struct preload *preload;
	struct attach *attach;
	struct go_source *go; /* NULL if no instance has a use for Go's profile */

	bool holds_program; /* at its exec, since it is static */
	char refusal[256];  /* why a static PROGRAM cannot take the recorder, or "" */
	struct map noted_reasons;
	unsigned int nr_unseen; /* the processes whose heap cannot be seen */
};

/* The plan must be all zeros. */
void source_init_plan(struct heap_source *source, struct hook_plan *plan, int pid);
/* NULL means that memory has run out. */
struct hook_plan *source_new_plan(struct heap_source *source, int pid);

int source_watch(const struct heap_source *source, int fd, enum watch_kind kind, int detail);

/* Adds a ring that has no memory yet. It takes @pidfd. NULL means that memory has run out. */
struct ring_reader *source_add_ring(struct heap_source *source, int pid, int *pidfd);
void source_drop_ring(struct heap_source *source, struct ring_reader *ring);
/* Begins the process in each instance. */
int source_begin_ring(struct heap_source *source, struct ring_reader *ring, bool has_older_blocks);
/* Ends the process for the instance @only, or for all if that is NULL, even after a failure. */
int source_end_ring(struct heap_source *source, struct ring_reader *ring, enum heap_ending ending,
		    const struct heap *only);

/* Returns true only the first time that the run passes this @reason, so a note is printed once. */
bool source_is_new_reason(struct heap_source *source, const char *reason);
/* Prints a note that a process has no figures, once for each @reason. */
void source_note_unseen(struct heap_source *source, int pid, const char *reason);

/* Says what will be missing of a process that has CPython. Each note is given once. */
void source_note_python(struct heap_source *source, const struct hook_plan *plan);

/* late_libraries.c: fills in the late_plan of a preloaded process, which waits for that. */
int late_libraries_plan(struct ring_reader *ring, bool may_hook);
/* Deals with what an attached process has loaded since the last call. */
int late_libraries_check(struct ring_reader *ring);

/* preload.c */
int preload_open(struct heap_source *source);
int preload_serve_requests(struct heap_source *source);
int preload_serve(struct heap_source *source, enum watch_kind kind, int fd);
/* Notices if PROGRAM has executed a program that does not load the recorder. */
void preload_check_program(struct heap_source *source);
/* Whether a program has been executed that has not loaded the recorder, or not yet. */
bool preload_misses_program(const struct heap_source *source);
/* For a Go program without a recorder: its profile is read instead, so it is not missed. */
void preload_expect_no_handshake(struct heap_source *source, int pid);
bool preload_has_lost_program(const struct preload *preload);
void preload_note_end(struct preload *preload, const struct ring_reader *ring, bool is_running);
/* Once PROGRAM has exited: whether a process that it started is running, or about to connect. */
bool preload_has_processes(struct heap_source *source);
/* After this, the processes go on unprofiled. It may be called twice. */
void preload_disconnect(struct preload *preload);
/* Whether a process of the run was not recorded. */
bool preload_has_missed(const struct heap_source *source);
void preload_note_missed(const struct heap_source *source, const struct heap *heap);
void preload_close(struct preload *preload);

/* attach.c */
int attach_open(struct heap_source *source);
int attach_start(struct heap_source *source);
/* Notices processes that have executed a program, and new ones that belong to the target. */
int attach_check(struct heap_source *source);
/* Once the processes of -p have exited: whether one that they have left behind is running. */
bool attach_has_processes(struct heap_source *source);
/* Takes the hooks out of the ring's process. */
void attach_stop_recording(struct heap_source *source, struct ring_reader *ring);
void attach_release_ring(struct ring_reader *ring);
void attach_close(struct attach *attach);

#endif
