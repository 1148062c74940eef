/* SPDX-License-Identifier: GPL-2.0-only */
/* The writers of a sorted tree. */
#ifndef MEMPROF_CORE_OUTPUT_FLAME_FORMATS_H
#define MEMPROF_CORE_OUTPUT_FLAME_FORMATS_H

#include "core/output/flame.h"
#include "core/output/flame/tree.h"
#include "core/output/sink.h"

struct graph {
	struct flame_options options;
	struct tree tree;
	u64 start_ns, end_ns;
};

int folded_write(const struct graph *graph, struct sink *sink);
int svg_write(const struct graph *graph, struct sink *sink);
int pprof_write(const struct graph *graph, struct sink *sink);

#endif
