// SPDX-License-Identifier: GPL-2.0-only
#include "profilers/pt-flame/input.h"

int pt_choose_input(struct pt_job *job, const struct pt_input **input)
{
	return mp_usage_error("pt-flame needs files of 'perf script' text");
}
