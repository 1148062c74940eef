/* SPDX-License-Identifier: GPL-2.0-only */
/* What the machine code of a function says about where a probe may go. */
#ifndef MEMPROF_EVENTS_PROBES_INSTRUCTIONS_H
#define MEMPROF_EVENTS_PROBES_INSTRUCTIONS_H

#include "events/probes/binary.h"

typedef VEC(u64) address_vec;

/* A breakpoint within an instruction would corrupt it. Returns 0, or an error with a message. */
int instructions_check_start(const struct binary *binary, struct code_range function, u64 offset);

/*
 * Appends the address of each return instruction. If they are not all the ways in which the
 * function returns, it fails with a message that completes "the function ...". If that is for a
 * jump to the start of another function, @tail_call becomes its address.
 */
int instructions_find_returns(const struct binary *binary, struct code_range function,
			      address_vec *returns, u64 *tail_call);

/*
 * A Go function starts again after its stack has grown. This is the first address that runs once.
 */
u64 instructions_after_stack_check(const struct binary *binary, struct code_range function);

/*
 * Whether the frame at @address is as a call leaves it, by the unwind tables; or they are silent.
 */
bool instructions_frame_is_bare(const struct binary *binary, u64 address);

#endif
