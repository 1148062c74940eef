// SPDX-License-Identifier: GPL-2.0-only
/*
 * task-state measures how long each thread runs and waits. The samples of profile only say how a
 * thread's running time is shared among its stacks, so a missed sample loses no time.
 */
#include "core/lib/output/units.h"
#include "core/lib/perf/perf_open.h"
#include "profilers/pt-flame/timeline.h"

#define IN_KERNEL_FRAME "[in kernel]"
#define RUNNABLE_FRAME "[waiting for CPU]"
#define ONLY_USER_FACT "only_user_samples"

enum {
	SWEEP_THREADS = 256,
	/* Sleeps with no stack get a note if they have this part of all time. */
	NOTABLE_PERCENT = 25,
};

struct sampled_thread {
	int tid;
	char comm[MP_COMM_SIZE];
	bool is_settled;
	u64 running_ns, periods;
	/* Their weights are periods. With --kernel, all samples are in the first. */
	struct stack_set running, in_kernel;
	const struct kept_stack *first; /* of its first sample, in either set */
};

struct sampled {
	const struct mp_event *tick;
	const struct mp_field *period, *state, *duration, *partial;
	struct map threads;
	size_t nr_after_sweep;
	bool has_only_user_samples;
	u64 total_ns, stackless_ns; /* of all threads; and of their sleeps that have no stack */
	struct stack_set running, in_kernel, runnable, suspended; /* their weights are times */
	struct timeline timeline;
};

static int check_options(const struct pt_job *job)
{
	const struct mp_node *node = job->node;
	int err = mp_refuse(node, "address-filter overwrite",
			    "it needs Intel PT, and this run takes samples; leave it out");

	if (!err && !job->kernel)
		err = mp_refuse(node, "no-user-callchain",
				"it leaves nothing to draw; add --kernel");
	if (!err)
		err = mp_refuse(
			node, "cpus",
			"sampling must follow each thread from CPU to CPU; choose the target with -p, --comm or --cgroups");
	return err;
}

static int setup(struct pt_job *job)
{
	struct sampled *sampled = job->state;
	struct mp_node *node = job->node;
	auto_buf struct buf stacks = {}, selector = {};
	const struct mp_event *ended;
	int err = check_options(job);

	buf_puts(&stacks, job->kernel ? "-g" : "-g --no-kernel-callchain");
	/* Few programs keep frame pointers. For a whole machine, the copies would be too many. */
	if (!mp_option_given(node, "user-callchain no-user-callchain") &&
	    mp_target_is_tasks(mp_target(node)))
		buf_puts(&stacks, " --user-callchain=dwarf");
	buf_printf(&selector, "profile/--no-symbols %s%s", buf_string(&stacks),
		   mp_is_replay(node) ? "" : " --cpu-clock");
	if (mp_option_given(node, "freq"))
		buf_printf(&selector, " -F %" PRIu64, job->frequency);
	buf_printf(&selector, "/,task-state/%s/", buf_string(&stacks));
	err = err ?: mp_open_selector(node, buf_string(&selector));
	if (err)
		return err;
	sampled->tick = mp_input(node, 0);
	sampled->period = mp_event_field(sampled->tick, "period");
	ended = mp_input(node, 1);
	sampled->state = mp_event_field(ended, "state");
	sampled->duration = mp_event_field(ended, "duration_ns");
	sampled->partial = mp_event_field(ended, "partial");
	sampled->running.ignores_addresses = sampled->in_kernel.ignores_addresses = true;
	sampled->runnable.ignores_addresses = sampled->suspended.ignores_addresses = true;
	return 0;
}

static int start(struct pt_job *job, u64 time_ns)
{
	struct sampled *sampled = job->state;

	if (mp_is_replay(job->node))
		sampled->has_only_user_samples = mp_recorded_fact(job->node, ONLY_USER_FACT);
	else
		sampled->has_only_user_samples = !perf_features()->kernel;
	if (sampled->has_only_user_samples)
		mp_save_fact(job->node, ONLY_USER_FACT, "1");
	return 0;
}

/* Returns NULL if memory has run out. */
static struct kept_stack *add(struct stack_set *set, const struct mp_record *record, u64 weight)
{
	static const struct mp_stack none;
	struct kept_stack *kept =
		stack_set_add(set, record->stack ?: &none, record->comm ?: "<...>");

	if (kept)
		kept->weight += weight;
	return kept;
}

/* Adds time that has no stack, under a single frame called @name. */
static int add_named(struct pt_job *job, const char *comm, const char *name, u64 weight_ns)
{
	const struct mp_frame frame = { .function = name };

	return engine_add_stack(job->engine, comm, &(struct mp_frames){ &frame, 1 }, NULL,
				weight_ns);
}

static bool is_state(const struct sampled *sampled, const struct mp_record *record,
		     const char *name)
{
	struct mp_bytes state = mp_field_bytes(sampled->state, record);

	return state.size == strlen(name) && memcmp(state.data, name, state.size) == 0;
}

static int take_wait(struct pt_job *job, const struct mp_record *record, u64 duration_ns)
{
	struct sampled *sampled = job->state;
	bool is_unknown = is_state(sampled, record, "unknown");
	bool is_runnable = is_state(sampled, record, "runnable");
	const char *frame = is_unknown	? "[unknown]" :
			    is_runnable ? RUNNABLE_FRAME :
					  SUSPENDED_FRAME;

	/* Most of a machine's threads sleep all through the run, and would bury the rest. */
	if (mp_target_is_everything(mp_target(job->node)) &&
	    mp_field_integer(sampled->partial, record))
		return 0;
	sampled->total_ns += duration_ns;
	if (!is_unknown && !is_runnable && !(record->stack && record->stack->nr))
		sampled->stackless_ns += duration_ns;
	if (job->wants_timeline &&
	    timeline_add_wait(&sampled->timeline, record, frame, duration_ns))
		return -ENOMEM;
	if (is_unknown)
		return add_named(job, record->comm ?: "<...>", frame, duration_ns);
	return add(is_runnable ? &sampled->runnable : &sampled->suspended, record, duration_ns) ?
		       0 :
		       -ENOMEM;
}

static u64 share_ns(const struct sampled_thread *thread, const struct kept_stack *kept)
{
	return (unsigned __int128)thread->running_ns * kept->weight / thread->periods;
}

static u64 sum_of_shares_ns(const struct sampled_thread *thread, const struct stack_set *set)
{
	const struct kept_stack *kept;
	u64 sum_ns = 0;

	map_for_each(kept, &set->stacks)
		sum_ns += share_ns(thread, kept);
	return sum_ns;
}

/* The first sample's stack gets what rounding leaves, so each replay gives the same figures. */
static int share_out(const struct sampled_thread *thread, const struct stack_set *from,
		     struct stack_set *to, u64 rest_ns)
{
	struct kept_stack *kept;

	map_for_each(kept, &from->stacks) {
		struct kept_stack *sum = stack_set_add(to, &kept->stack, kept->label);

		if (!sum)
			return -ENOMEM;
		sum->weight += share_ns(thread, kept) + (kept == thread->first ? rest_ns : 0);
	}
	return 0;
}

static int settle(struct pt_job *job, struct sampled_thread *thread)
{
	struct sampled *sampled = job->state;
	u64 rest_ns = thread->running_ns;

	thread->is_settled = true;
	if (!thread->periods)
		return rest_ns ? add_named(job, thread->comm, NOT_SAMPLED_FRAME, rest_ns) : 0;
	/* Without samples in the kernel, its time must not go to the stacks that were sampled. */
	if (sampled->has_only_user_samples && thread->running_ns > thread->periods) {
		thread->running_ns = thread->periods;
		if (add_named(job, thread->comm, IN_KERNEL_FRAME, rest_ns - thread->periods))
			return -ENOMEM;
	}
	rest_ns = thread->running_ns - sum_of_shares_ns(thread, &thread->running) -
		  sum_of_shares_ns(thread, &thread->in_kernel);
	return share_out(thread, &thread->running, &sampled->running, rest_ns) ?:
		       share_out(thread, &thread->in_kernel, &sampled->in_kernel, rest_ns);
}

static bool is_settled(const void *thread)
{
	return ((const struct sampled_thread *)thread)->is_settled;
}

static void free_thread(void *value)
{
	struct sampled_thread *thread = value;

	stack_set_clear(&thread->running);
	stack_set_clear(&thread->in_kernel);
	free(thread);
}

/* Once the run has forgotten a thread, no more of its records will come. */
static int sweep(struct pt_job *job)
{
	struct sampled *sampled = job->state;
	struct sampled_thread *thread;
	int err = 0;

	if (sampled->threads.nr < sampled->nr_after_sweep * 5 / 4 + SWEEP_THREADS)
		return 0;
	map_for_each(thread, &sampled->threads) {
		if (!err && !mp_thread_name(job->node, thread->tid))
			err = settle(job, thread);
	}
	map_sweep(&sampled->threads, is_settled, free_thread);
	sampled->nr_after_sweep = sampled->threads.nr;
	return err;
}

static int take_record(struct pt_job *job, const struct mp_record *record)
{
	struct sampled *sampled = job->state;
	bool is_tick = record->event == sampled->tick;
	u64 weight = mp_field_integer(is_tick ? sampled->period : sampled->duration, record);
	bool hides_kernel = record->in_kernel && !job->kernel;
	struct sampled_thread *thread;
	const struct kept_stack *kept;

	if (!is_tick && !is_state(sampled, record, "running"))
		return take_wait(job, record, weight);
	thread = map_ensure(&sampled->threads, record->tid, sizeof(*thread));
	if (!thread)
		return -ENOMEM;
	if (job->wants_timeline &&
	    (is_tick ? timeline_add_sample(&sampled->timeline, record,
					   hides_kernel ? IN_KERNEL_FRAME : NULL) :
		       timeline_add_run(&sampled->timeline, record, weight)))
		return -ENOMEM;
	thread->tid = record->tid;
	if (!is_tick) {
		copy_string(thread->comm, record->comm ?: "<...>");
		thread->running_ns += weight;
		sampled->total_ns += weight;
		return sweep(job);
	}
	thread->running.ignores_addresses = thread->in_kernel.ignores_addresses = true;
	thread->periods += weight;
	kept = add(hides_kernel ? &thread->in_kernel : &thread->running, record, weight);
	thread->first = thread->first ?: kept;
	return kept ? 0 : -ENOMEM;
}

static int hand_over(struct pt_job *job, const struct stack_set *set, const char *state)
{
	struct mp_frames frames;
	struct kept_stack *kept;
	int err = 0;

	map_for_each(kept, &set->stacks) {
		err = err ?: mp_stack_frames(job->node, &kept->stack, &frames);
		if (!err && kept->weight)
			err = engine_add_stack(job->engine, kept->label, &frames, state,
					       kept->weight);
	}
	return err;
}

/* A server's idle threads would otherwise fill the graph with time that nothing explains. */
static void note_stackless_sleeps(const struct sampled *sampled)
{
	if (sampled->stackless_ns <= sampled->total_ns / 100 * NOTABLE_PERCENT)
		return;
	mp_note("the times of all threads add up to %s, of which %s is " SUSPENDED_FRAME
		" with no stack (a sleep has a stack only as root, and if it began during the run); --by-comm separates the threads in the graph, and -t chooses threads",
		MP_FORMAT(MP_UNIT_NANOSECONDS, sampled->total_ns),
		MP_FORMAT(MP_UNIT_NANOSECONDS, sampled->stackless_ns));
}

static int finish(struct pt_job *job)
{
	struct sampled *sampled = job->state;
	struct sampled_thread *thread;
	int err = 0;

	note_stackless_sleeps(sampled);
	map_for_each(thread, &sampled->threads)
		err = err ?: settle(job, thread);
	err = err ?: hand_over(job, &sampled->suspended, SUSPENDED_FRAME);
	err = err ?: hand_over(job, &sampled->runnable, RUNNABLE_FRAME);
	err = err ?: hand_over(job, &sampled->in_kernel, IN_KERNEL_FRAME);
	err = err ?: hand_over(job, &sampled->running, NULL);
	return err ?: timeline_replay(&sampled->timeline, job);
}

static void destroy(struct pt_job *job)
{
	struct sampled *sampled = job->state;

	map_fini(&sampled->threads, free_thread);
	stack_set_clear(&sampled->running);
	stack_set_clear(&sampled->in_kernel);
	stack_set_clear(&sampled->runnable);
	stack_set_clear(&sampled->suspended);
	timeline_fini(&sampled->timeline);
}

const struct pt_input sampled_input = {
	.state_size = sizeof(struct sampled),
	.is_sampled = true,
	.title = "Wall-clock time, estimated from sampled stacks and off-CPU time (no Intel PT)",
	.setup = setup,
	.start = start,
	.record = take_record,
	.finish = finish,
	.destroy = destroy,
};
