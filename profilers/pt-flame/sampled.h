/* SPDX-License-Identifier: GPL-2.0-only */
/* The wall-clock graph without Intel PT: sampled stacks, and the stacks at which threads wait. */
#ifndef MEMPROF_PROFILERS_PT_FLAME_SAMPLED_H
#define MEMPROF_PROFILERS_PT_FLAME_SAMPLED_H

#include "profilers/pt-flame/input.h"

extern const struct pt_input sampled_input;

#endif
