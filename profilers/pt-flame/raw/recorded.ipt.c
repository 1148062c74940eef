// SPDX-License-Identifier: GPL-2.0-only
/* --input with a perf.data that has Intel PT. */
#include "core/recording/replay.h"
#include "core/run/run.h"
#include "profilers/pt-flame/raw/decoder.h"
#include "profilers/pt-flame/raw/inputs.h"

/* Before the core reads on, so that a recording that is of no use empties no earlier result. */
static int setup(struct pt_job *job)
{
	const struct run *run = job->node->run;
	struct trace_place place = { run->replay->fd, run->replay->name,
				     run->root->settings.symfs };
	off_t position = lseek(place.fd, 0, SEEK_CUR);
	int err;

	if (position < 0)
		return mp_usage_error(
			"Intel PT is not decoded in the order of its recording, so it cannot come through a pipe; save it to a file first");
	err = trace_init(job->state, &place);
	lseek(place.fd, position, SEEK_SET);
	return err;
}

static int finish(struct pt_job *job)
{
	return decoder_replay(job, job->state);
}

static void destroy(struct pt_job *job)
{
	trace_fini(job->state);
}

const struct pt_input recorded_pt_input = {
	.state_size = sizeof(struct trace),
	.title = EXACT_TITLE,
	.setup = setup,
	.finish = finish,
	.destroy = destroy,
};
