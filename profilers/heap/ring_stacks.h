/* SPDX-License-Identifier: GPL-2.0-only */
/* Turns the return addresses that a recorder sends into stacks, and keeps each by its hash. */
#ifndef MEMPROF_PROFILERS_HEAP_RING_STACKS_H
#define MEMPROF_PROFILERS_HEAP_RING_STACKS_H

#include "profilers/heap/ring.h"

/* The stack's entries follow @sites. */
struct known_stack {
	struct mp_stack stack;
	struct call_site *sites[][NR_HEAP_POOLS]; /* by instance; each is NULL until it is used */
};

/*
 * Makes a stack of the first @count of @ring->frames. It replaces any stack that had the same
 * addresses before a dlclose(). NULL means that memory has run out.
 */
struct known_stack *ring_stacks_add(struct ring_reader *ring, u64 hash, size_t count, bool cut);
/* Takes a SLOT_FRAMES of the stack in @ring->defined, and adds the stack once it is complete. */
int ring_stacks_add_frames(struct ring_reader *ring, const struct slot *slot);

#endif
