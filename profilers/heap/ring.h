/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Reads one process's ring, and passes its allocation records to each heap instance of the run.
 * The target can write anything into the ring, so nothing in it is trusted.
 */
#ifndef MEMPROF_PROFILERS_HEAP_RING_H
#define MEMPROF_PROFILERS_HEAP_RING_H

#include "core/lib/symbols/address_space.h"
#include "plugins/heap/interface.h"
#include "profilers/heap/process.h"
#include "profilers/heap/python_stacks.h"
#include "profilers/heap/runtime.h"
#include "profilers/heap/ticks.h"

struct ring_reader {
	int pid, pidfd;
	u64 recorder_start, recorder_end;
	struct installation *installation; /* if memprof has attached to the process; or NULL */
	struct runtime runtime;
	struct go_process *go; /* or NULL */
	bool lacks_recorder;   /* only Go's profile is read, and the ring stays empty */
	bool has_unknown_malloc, has_linked_allocator;
	bool has_unhooked_allocator; /* in a library that was loaded late */
	struct map known_libraries;  /* see hook_plan_find_late() */
	bool has_pymalloc; /* whose objects are blocks, and whose arenas are not recorded */
	struct heap_source *source;
	struct ticks *ticks;
	u64 session;	 /* the address of a preloaded recorder's struct heap_session */
	u64 exit_frame;	 /* from SLOT_EXITING */
	bool is_exiting; /* a thread waits until the resident set has been measured */
	struct heap_ring *shared;
	size_t size;
	u64 nr_slots, tail, lost;
	u64 stuck_since_ns; /* since when the slot at the tail has been unfilled, or 0 */

	bool has_other_tids;   /* the process is in another PID namespace */
	struct map outer_tids; /* by the id in that namespace */

	struct modules *modules;
	struct address_space space;
	u64 nr_unloads;
	struct heap_object indexed_program; /* see struct hook_plan */
	struct map stacks;		    /* by hash */
	struct python_stacks python;

	/* The stack whose frames are arriving, or the Python frame whose names are */
	struct slot defined;
	bool defines_python;
	size_t nr_frames;
	struct stack_entry frames[HEAP_MAX_DEPTH];

	/* One for each instance. It is NULL once that instance has finished. */
	size_t nr_processes;
	struct heap_process *processes[];
};

#define ring_for_each_process(process, ring)                                    \
	for (struct heap_process *const *process = (ring)->processes;           \
	     (process) < (ring)->processes + (ring)->nr_processes; (process)++) \
		if (*(process))

/* Creates the shared memory, of at least @size bytes. @fd is as for shared_memory_new(). */
int ring_reader_open(struct ring_reader *ring, u64 nr_slots, size_t size, int *fd);
/* For outputs that show threads: gives them the ids that memprof's own PID namespace has. */
void ring_reader_translate_tids(struct ring_reader *ring);
/* Reads the filled slots. If the process @has_ended, unfilled slots are skipped. */
int ring_reader_read(struct ring_reader *ring, bool has_ended);
/* The same. Then, if the process waits in its exit, measures its RSS and finds its lost blocks. */
int ring_reader_drain(struct ring_reader *ring, bool has_ended);
/* Makes the process's allocations wait, or lets them continue. */
void ring_reader_pause(struct ring_reader *ring, bool is_paused);
/* After a failure: counts the slots that have not been read as lost. */
int ring_reader_discard(struct ring_reader *ring);
void ring_reader_free(void *value);

#endif
