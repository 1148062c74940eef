/* SPDX-License-Identifier: GPL-2.0-only */
/* Keeps the list of the code that a recorded process has mapped, in its ring reader's @space. */
#ifndef MEMPROF_PROFILERS_HEAP_RING_CODE_H
#define MEMPROF_PROFILERS_HEAP_RING_CODE_H

#include "profilers/heap/ring.h"

/* Adds the executable mappings that are new, and opens their files. */
int ring_code_read_mappings(struct ring_reader *ring);
/* Tells the recorder where the unwind tables of those files are, if it has asked for that. */
void ring_code_list_objects(struct ring_reader *ring);
/* Takes a SLOT_CODE, in which the recorder reports an address of code that is new to it. */
int ring_code_update(struct ring_reader *ring, const struct slot *slot);

#endif
