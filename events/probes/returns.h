/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * How to see a function return without harming its program. The kernel's return probe replaces the
 * return address on the stack, which ends a program whose exception has to pass it.
 */
#ifndef MEMPROF_EVENTS_PROBES_RETURNS_H
#define MEMPROF_EVENTS_PROBES_RETURNS_H

#include "events/probes/instructions.h"
#include "events/probes/probe.h"

/* Whether an exception, or a switch of stacks, could pass the frames of this file's functions. */
bool returns_may_be_unwound(struct probe_request *request, const struct binary *binary);

/*
 * Appends the return instructions that get plain probes, or none if the kernel's return probe is
 * safe. Where neither will do, it fails with the reason.
 */
int returns_plan(const struct binary *binary, const struct function *function, bool may_be_unwound,
		 address_vec *returns);

#endif
