/* SPDX-License-Identifier: GPL-2.0-only */
/* A profiler as the event source of another. */
#ifndef MEMPROF_CORE_RUN_NESTING_H
#define MEMPROF_CORE_RUN_NESTING_H

#include "core/command/attributes.h"

/* For PROFILER/options/attributes/, from within the parent's setup(). */
int nesting_open(struct mp_node *parent, const struct mp_profiler *profiler,
		 const struct attributes *attributes);

/* Makes one of a child's outputs an input of its parent. */
int nesting_connect(struct mp_node *child, const struct mp_event *event);

/* Whether the node's ancestors can take a kind of record that appears after setup(). */
bool nesting_takes_late_events(const struct mp_node *node);

/* mp_declare() during the run, if so. */
int nesting_declare_late(struct mp_node *node, const struct mp_event *event);

#endif
