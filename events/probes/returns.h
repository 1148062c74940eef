/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * How to see a function return without harming its program. The kernel's return probe replaces the
 * return address on the stack, which misleads whatever unwinds the stack or switches to another.
 */
#ifndef MEMPROF_EVENTS_PROBES_RETURNS_H
#define MEMPROF_EVENTS_PROBES_RETURNS_H

#include "events/probes/instructions.h"

/*
 * Appends the return instructions that get plain probes, or none if the kernel's return probe is
 * known to be safe. Where neither will do, it fails with the reason.
 */
int returns_plan(const struct binary *binary, const struct function *function,
		 address_vec *returns);

#endif
