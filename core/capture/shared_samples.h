/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * From Linux 6.3 on, some kernels fill in one sample for a page fault or a context switch, and
 * write it for every event that samples it. Each copy then has the id of the first event, which may
 * belong to another tool. So on these kernels, a ring takes only one source of such samples.
 */
#ifndef MEMPROF_CORE_CAPTURE_SHARED_SAMPLES_H
#define MEMPROF_CORE_CAPTURE_SHARED_SAMPLES_H

#include "core/capture/ring.h"
#include "core/capture/source.h"

/* Sets has_shared_samples in the sources whose samples this kernel may give another id. */
void shared_samples_mark(struct sources *sources);

/*
 * Returns the binding that wrote a sample into a ring that has a source of shared samples. @named
 * is the binding that has the sample's id, or NULL.
 */
struct binding *shared_sample_binding(const struct ring *ring, struct binding *named);

#endif
