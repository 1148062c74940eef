/* SPDX-License-Identifier: GPL-2.0-only */
/* The hardware events of mem-window, and which of them this machine really counts. */
#ifndef MEMPROF_MEM_WINDOW_HARDWARE_H
#define MEMPROF_MEM_WINDOW_HARDWARE_H

#include "core/base/buf.h"
#include "events/pmu.h"
#include "profilers/mem-window/row.h"

/* All zeros has none. */
struct hardware {
	core_pmu_vec pmus;
	u32 available; /* a bit for each hardware_count that some PMU accepts */
	u32 proven;    /* and for each that has counted anything */
	u32 ran;       /* and for each that has had the chance */
};

/* Tries the events among the bits of @wanted. */
int hardware_probe(struct hardware *hardware, u32 wanted);
void hardware_fini(struct hardware *hardware);

struct perf_event_attr hardware_attr(enum hardware_count count);

/* The names of the events among the bits, for a message. */
void hardware_put_names(struct buf *out, u32 events);

/*
 * Some hypervisors accept an event and never count it. So a counter's zeros are believed only once
 * it has counted something.
 */
void hardware_observe(struct hardware *hardware, const struct tally *tally);

#endif
