/* SPDX-License-Identifier: GPL-2.0-only */
/* The inputs that decode Intel PT. Both exist only with libipt. */
#ifndef MEMPROF_PROFILERS_PT_FLAME_RAW_INPUTS_H
#define MEMPROF_PROFILERS_PT_FLAME_RAW_INPUTS_H

#include "profilers/pt-flame/input.h"

extern const struct pt_input recorded_pt_input, live_pt_input;

#define EXACT_TITLE "Wall-clock time, from Intel PT"

#endif
