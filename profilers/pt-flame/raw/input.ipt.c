// SPDX-License-Identifier: GPL-2.0-only
/* Intel PT as an input. Decoding is far slower than tracing, so a live trace is saved first. */
#include "profilers/pt-flame/raw/decoder.h"

#define POLL_NS (10 * NS_PER_MS)

struct trace_input {
	struct address_filters filters;
	struct mp_aux_recorder *recorder; /* NULL in a replay */
	struct mp_aux_trace *trace;
};

static int check_filters(const struct pt_job *job, const struct address_filters *filters)
{
	size_t limit = mp_aux_max_filters();

	if (filters->nr > limit)
		return mp_usage_error("this CPU takes %zu address filter%s, not %zu", limit,
				      plural(limit), filters->nr);
	if (filters->has_files && !mp_target_is_tasks(mp_target(job->node)))
		return mp_usage_error("an address filter in a file needs -p, -t or a PROGRAM");
	if (filters->has_kernel && !job->kernel)
		return mp_usage_error(
			"an address filter without @ FILE is in the kernel; add --kernel");
	return 0;
}

/* If the file cannot be written, the run ends, and what was saved is still decoded. */
static int end_on_error(struct mp_node *node, int err)
{
	mp_note_failure(node, err);
	if (err)
		mp_done(node);
	return 0;
}

static int drain(struct mp_node *node)
{
	const struct pt_job *job = mp_state(node);
	const struct trace_input *input = job->state;

	return end_on_error(node, mp_aux_recorder_drain(input->recorder));
}

static int dump(struct pt_job *job)
{
	const struct trace_input *input = job->state;

	return input->recorder ?
		       end_on_error(job->node, mp_aux_recorder_snapshot(input->recorder)) :
		       0;
}

static int setup(struct pt_job *job)
{
	struct trace_input *input = job->state;
	int err;

	if (mp_is_replay(job->node))
		return mp_aux_open(job->node, &input->trace);
	if (mp_is_nested(job->node))
		return mp_usage_error(
			"a live trace is decoded only when it has ended, too late for a parent profiler; save it with 'memprof pt-flame --record FILE', and give --input FILE");
	err = address_filters_parse(&input->filters, &job->address_filters);
	err = err ?: check_filters(job, &input->filters);
	if (!err)
		err = mp_aux_recorder_new(job->node, job->kernel, buf_string(&input->filters.text),
					  &input->recorder);
	return err ?: mp_watch_fd(job->node, mp_aux_recorder_fd(input->recorder), drain);
}

static int start(struct pt_job *job, u64 time_ns)
{
	const struct trace_input *input = job->state;

	if (!input->recorder)
		return 0;
	return mp_aux_recorder_start(input->recorder) ?: mp_set_timer(job->node, POLL_NS, drain);
}

static int finish(struct pt_job *job)
{
	struct trace_input *input = job->state;
	int err = 0;

	if (input->recorder) {
		mp_note_failure(job->node, mp_aux_recorder_stop(input->recorder));
		err = mp_aux_recorder_open(input->recorder, &input->trace);
	}
	return err ?: decoder_replay(job, input->trace);
}

static void destroy(struct pt_job *job)
{
	struct trace_input *input = job->state;

	mp_aux_close(input->trace);
	if (input->recorder)
		mp_unwatch_fd(job->node, mp_aux_recorder_fd(input->recorder));
	mp_aux_recorder_free(input->recorder);
	buf_fini(&input->filters.text);
}

const struct pt_input intel_pt_input = {
	.state_size = sizeof(struct trace_input),
	.title = "Wall-clock time, from Intel PT",
	.setup = setup,
	.start = start,
	.dump = dump,
	.finish = finish,
	.destroy = destroy,
};
