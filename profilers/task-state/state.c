// SPDX-License-Identifier: GPL-2.0-only
#include "profilers/task-state/state.h"

const char *const state_names[NR_STATES] = { "running", "runnable", "sleeping", "blocked",
					     "stopped", "off-cpu",  "unknown" };

/*
 * The lowest four bits have always meant the same. Before Linux 4.14 several could be set, and an
 * idle kernel thread had NO_LOAD beside UNINTERRUPTIBLE. The mark of a preemption has moved often.
 */
enum {
	INTERRUPTIBLE = 0x1,
	UNINTERRUPTIBLE = 0x2,
	STOPPED_OR_TRACED = 0xc,
	DEAD_OR_ZOMBIE = 0x30,
	PARKED_OR_IDLE = 0xc0,
	NO_LOAD = 0x400,
};

enum state state_from_bits(u64 bits)
{
	if (bits & UNINTERRUPTIBLE)
		return bits & NO_LOAD ? STATE_SLEEPING : STATE_BLOCKED;
	if (bits & STOPPED_OR_TRACED)
		return STATE_STOPPED;
	if (bits & (INTERRUPTIBLE | PARKED_OR_IDLE))
		return STATE_SLEEPING;
	return bits & DEAD_OR_ZOMBIE ? STATE_UNKNOWN : STATE_RUNNABLE;
}

enum state state_from_letter(char letter)
{
	switch (letter) {
	case 'R':
		return STATE_RUNNABLE;
	case 'S':
	case 'I':
	case 'P':
		return STATE_SLEEPING;
	case 'D':
		return STATE_BLOCKED;
	case 'T':
	case 't':
		return STATE_STOPPED;
	default:
		return STATE_UNKNOWN;
	}
}
