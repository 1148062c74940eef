/* SPDX-License-Identifier: GPL-2.0-only */
/* Has the kernel count an input in place of sampling it, which is cheap and loses nothing. */
#ifndef MEMPROF_CORE_CAPTURE_COUNTING_H
#define MEMPROF_CORE_CAPTURE_COUNTING_H

#include "core/run/node.h"
#include "events/counter.h"

/* For setup(). Returns whether it could: not if anything needs the samples. */
bool counting_begin(struct mp_node *node, const struct mp_event *event);

/* The count since it was opened. */
int counting_read(const struct mp_node *node, const struct mp_event *event, struct reading *sum);

#endif
