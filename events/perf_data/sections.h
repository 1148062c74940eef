/* SPDX-License-Identifier: GPL-2.0-only */
/* The parts of a file-mode perf.data that lie before and after its records. */
#ifndef MEMPROF_EVENTS_PERF_DATA_SECTIONS_H
#define MEMPROF_EVENTS_PERF_DATA_SECTIONS_H

#include "events/perf_data/format.h"
#include "events/perf_data/recording.h"

struct sections {
	int fd;
	u64 file_size;
	struct file_header header;
	u64 offset; /* of what was read last, and so of any damage */
};

/* Set @fd and @file_size first. They fail as the functions of recording.h do. */
int sections_read_events(struct sections *file, struct recording *recording);
int sections_read_features(struct sections *file, struct recording *recording);

#endif
