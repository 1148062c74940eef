// SPDX-License-Identifier: GPL-2.0-only
/* bp-watch: shows which code accesses some memory, from which line, and with what value. */
#include <limits.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>

#include <memprof/symbols.h>

#include "core/lib/perf/perf_open.h"
#include "profilers/bp-watch/bp_watch.h"

static int open_sampled(struct mp_node *node, const struct watchpoint *watchpoint,
			const char *why_no_bpf)
{
	int err = 0;

	for (size_t i = 0; !err && i < watchpoint->nr_pieces; i++) {
		struct perf_event_attr attr = piece_attr(&watchpoint->pieces[i]);

		attr.sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_REGS_USER | PERF_SAMPLE_CALLCHAIN;
		if (watchpoint->place.anchor)
			attr.sample_type |= PERF_SAMPLE_ADDR;
		attr.sample_regs_user = HIT_REGISTERS;
		attr.exclude_kernel = attr.exclude_hv = !address_is_in_kernel(watchpoint->address);
		attr.remove_on_exec = exec_removes(node, watchpoint);
		err = mp_open_event(node, &attr, &watchpoint->pieces[i].event);
	}
	if (err || !watchpoint->filter)
		return err;
	return mp_explain_user_filter(node, &watchpoint->pieces->event, watchpoint->filter,
				      why_no_bpf);
}

static int check_kernel_address(struct mp_node *node, const struct watchpoint *watchpoint)
{
	struct perf_event_attr attr = piece_attr(watchpoint->pieces);
	int err = address_is_in_kernel(watchpoint->address) ? mp_probe_event(node, &attr) : 0;

	if (err == -EPERM || err == -EACCES || (err && !perf_features()->kernel))
		return mp_error(EPERM, "%s: only root may watch the kernel", watchpoint->name);
	if (err == -EINVAL)
		return mp_error(
			EINVAL,
			"%s: the kernel allows no breakpoint there; try a caller, or a kprobe with 'memprof trace'",
			watchpoint->name);
	return 0;
}

static int bp_watch_prepare(struct mp_node *node)
{
	struct bp_watch *watch = mp_state(node);
	const char *why_no_bpf = watch_kernel_load(&watch->kernel);
	int err = watch->preview_pid ? watchpoints_relocate(&watch->watchpoints, node) : 0;
	bool has_values = false;

	for (size_t i = 0; !err && i < watch->watchpoints.nr; i++) {
		const struct watchpoint *watchpoint = &watch->watchpoints.items[i];

		err = check_kernel_address(node, watchpoint);
		if (!err && why_no_bpf)
			err = open_sampled(node, watchpoint, why_no_bpf);
		else if (!err)
			err = watch_kernel_add(&watch->kernel, node, watchpoint,
					       exec_removes(node, watchpoint));
		has_values |= watchpoint->size;
	}
	if (!err && follow_is_needed(&watch->watchpoints))
		err = follow_prepare(node);
	if (!err && why_no_bpf && has_values && !watch->only_summary)
		mp_note("BPF is not used, so values come from instructions and registers, and writes by the kernel are not seen: %s",
			why_no_bpf);
	if (err || why_no_bpf)
		return err;
	/* The BPF program may stop a process that is not watched, and memprof must resume it. */
	return watch_kernel_open_outputs(node, watch->outlasts_exec);
}

static int arm_descriptor(void *armed, int fd, int cpu)
{
	ioctl(fd, *(bool *)armed ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, 0);
	return 0;
}

void bp_watch_arm(struct mp_node *node, bool armed)
{
	const struct bp_watch *watch = mp_state(node);

	for (size_t i = 0; i < watch->watchpoints.nr; i++) {
		const struct watchpoint *watchpoint = &watch->watchpoints.items[i];

		for (size_t j = 0; j < watchpoint->nr_pieces; j++)
			mp_for_each_descriptor(node, &watchpoint->pieces[j].event, arm_descriptor,
					       &armed);
	}
}

int bp_watch_move(const struct bp_watch *watch, const struct watchpoint *watchpoint,
		  const struct mp_breakpoint *pieces, u64 address)
{
	int err = 0;

	for (u32 i = 0; !err && i < watchpoint->nr_pieces; i++)
		err = mp_breakpoint_move(pieces[i],
					 address ? address + watchpoint->pieces[i].offset : 0,
					 !watch->is_paused && !watch->is_over);
	return err;
}

void bp_watch_forget(struct bp_watch *watch, const struct watchpoint *watchpoint, int pid,
		     u64 address)
{
	if (watch->kernel.bpf)
		watch_kernel_forget_one(&watch->kernel,
					(struct content_key){ pid, watchpoint->index, address });
}

void bp_watch_learn(struct bp_watch *watch, const struct watchpoint *watchpoint, int pid,
		    u64 address, u64 bytes, bool is_running)
{
	if (watch->kernel.bpf && !watch->is_paused)
		watch_kernel_learn(&watch->kernel,
				   (struct content_key){ pid, watchpoint->index, address }, bytes,
				   is_running ? now_ns() : 0);
}

/* Reads the old values for the first hits. A running target may have a write not yet reported. */
static int read_values(struct mp_node *node, bool is_running)
{
	struct bp_watch *watch = mp_state(node);
	auto_ints int_vec pids = {};
	int err = 0;

	if (mp_target_is_tasks(mp_target(node)))
		err = mp_target_list_processes(mp_target(node), &pids);
	vec_for_each(pid, &pids) {
		watchpoints_for_each(watchpoint, &watch->watchpoints) {
			u64 bytes;

			if (err || watchpoint->place.anchor ||
			    !memory_read(*pid, watchpoint->address, watchpoint->size, &bytes))
				continue;
			bp_watch_learn(watch, watchpoint, *pid, watchpoint->address, bytes,
				       is_running);
			if (!watch->kernel.bpf)
				err = history_learn(&watch->history, watchpoint, *pid, bytes,
						    now_ns() + (is_running ? RACE_NS : 0));
		}
	}
	return err;
}

static int on_pause_signal(struct mp_node *node)
{
	struct bp_watch *watch = mp_state(node);
	eventfd_t count = 0;
	int err;

	eventfd_read(watch->pause_fd, &count);
	if (watch->is_over || mp_stop_requested() || count % 2 == 0)
		return 0;
	watch->is_paused = !watch->is_paused;
	if (watch->is_paused) {
		bp_watch_arm(node, false);
		mp_note("paused; SIGUSR2 resumes");
		return 0;
	}
	if (watch->kernel.bpf)
		watch_kernel_forget(&watch->kernel);
	watch->history.gap_ns = now_ns();
	bp_watch_arm(node, true);
	err = read_values(node, true);
	mp_note("resumed");
	return err;
}

/* The type of each watched value is part of its records, so the operands must be resolved first. */
static int declare_events(struct mp_node *node)
{
	struct bp_watch *watch = mp_state(node);
	int err = watch->only_summary ? mp_declare(node, &site_event) : 0;

	for (size_t i = 0; !err && i < watch->watchpoints.nr; i++) {
		struct watchpoint *watchpoint = &watch->watchpoints.items[i];

		hit_describe(watchpoint, watch->shows_registers);
		if (watch->filter)
			err = filter_compile(watchpoint, &watch->watchpoints, node, watch->filter);
		if (!err && !watch->only_summary)
			err = mp_declare(node, &watchpoint->events.shown);
	}
	return err;
}

static int set_up_moving(struct mp_node *node)
{
	const struct bp_watch *watch = mp_state(node);
	int err;

	if (!watch->watchpoints.anchors.last)
		return 0;
	err = mp_refuse(node, "overwrite",
			"a watch that moves must read each hit at once; leave out --overwrite");
	/* The target waits for memprof, so memprof must not wait for its reader. */
	mp_buffer_output(node);
	if (err || follow_is_needed(&watch->watchpoints))
		return err;
	if (watch->outlasts_exec)
		return mp_error(
			ENOTSUP,
			"watching a block needs Linux 5.13 or later; watch a pointer to the block");
	return blocks_setup(node);
}

static int bp_watch_setup(struct mp_node *node)
{
	const struct mp_strings *operands = mp_operands(node);
	struct bp_watch *watch = mp_state(node);
	int err;

	if (!operands->nr)
		return mp_usage_error(
			"bp-watch needs something to watch, as in 'memprof bp-watch counter -p PID'");
	if (watch->stops && !mp_target_is_tasks(mp_target(node)))
		return mp_usage_error(
			"--stop needs -p, -t or -- PROGRAM, so that it cannot stop an unrelated process");
	watch->outlasts_exec = exec_keeps_breakpoints(node);
	watch->history.is_overwritten = mp_option_given(node, "overwrite");
	watch->pause_fd = mp_count_sigusr2();
	if (watch->pause_fd < 0)
		return watch->pause_fd;
	mp_need_callers(node);
	err = mp_program_load(mp_target(node)->program, &watch->preview_pid);
	err = err ?: watchpoints_add(&watch->watchpoints, node, watch->preview_pid);
	err = err ?: declare_events(node);
	err = err ?: set_up_moving(node);
	err = err ?: mp_watch_tasks(node, MP_WATCH_NAMES);
	mp_set_graph_type(node, "watchpoint_hits", NULL);
	mp_set_graph_title(node, operands->nr == 1 ? operands->items[0] : "bp-watch");
	return err ?: mp_watch_fd(node, watch->pause_fd, on_pause_signal);
}

static int bp_watch_start(struct mp_node *node, u64 time_ns)
{
	struct bp_watch *watch = mp_state(node);
	int err = watch->kernel.bpf ? watch_kernel_start(&watch->kernel, node, watch->stops) : 0;

	watch->printer.report = mp_report_new(node);
	watch->printer.shows_stacks = mp_wants_stacks(node);
	if (!err && follow_is_needed(&watch->watchpoints))
		err = follow_start(node);
	return err ?: read_values(node, !mp_program_pid(mp_target(node)->program));
}

static int bp_watch_record(struct mp_node *node, const struct mp_record *record)
{
	const struct mp_task_change *change = record->data;
	struct bp_watch *watch = mp_state(node);

	if (!mp_is_task_event(record->event))
		return bp_watch_report(node, record);
	if (watch->is_over)
		return 0;
	if (exec_follow(node, record))
		return -ENOMEM;
	if (record->event == &mp_fork_event && record->pid != change->parent_pid &&
	    mp_target(node)->inherit && watch->follower.tracer.pid &&
	    !watch->follower.has_noted_child) {
		watch->follower.has_noted_child = true;
		mp_note("pointers and thread-local variables are not followed in child processes, such as %d; attach to a child with -p",
			record->pid);
	}
	if (record->event == &mp_exit_event && record->tid != record->pid)
		history_forget_process(&watch->history, &watch->watchpoints, record->tid);
	if (record->event == &mp_exit_event && mp_process_has_exited(node, record->pid))
		history_forget_process(&watch->history, &watch->watchpoints, record->pid);
	if (record->event != &mp_rename_event || !change->exec ||
	    address_is_in_kernel(watch->watchpoints.items->address))
		return 0;
	vec_for_each(task, &mp_target(node)->tasks) {
		if (task->id.pid == record->pid) {
			mp_note("process %d executed %s, and its watchpoints ended with that exec",
				record->pid, change->name);
			break;
		}
	}
	return 0;
}

static int bp_watch_interval(struct mp_node *node, u64 start_ns, u64 end_ns)
{
	return mp_interval_ns(node) ? sites_report(node, start_ns, end_ns) : 0;
}

static void note_unjudged(const struct watchpoint *watchpoint, bool has_bpf)
{
	mp_note("the filter could not judge %" PRIu64
		" of the hits on %s, which are left out: a value that it needs was not known%s",
		watchpoint->nr_unjudged, watchpoint->name,
		IS_X86 && !has_bpf ? "; with BPF, as root, values are read at the hit" :
				     "; without --filter they are shown");
}

static void note_silence(const struct watchpoint *watchpoint, const struct mp_target *target)
{
	const char *hint = "";

	if (watchpoint->is_in_block && !watchpoint->address)
		return;
	if (watchpoint->place.anchor && !watchpoint->has_been_placed)
		hint = "; a pointer on its path was null, or its vector was too short, all the time";
	else if (watchpoint->filter)
		hint = " that passed the filter";
	else if (target->some_cpus)
		hint = " on the CPUs of -C; without -C, all CPUs are watched";
	else if (mp_target_is_threads(target))
		hint = " in the threads of -t; -p watches all threads";
	else if (watchpoint->access == HW_BREAKPOINT_W)
		hint = "; it was watched for writes, and :rw adds reads";
	else if (watchpoint->access == HW_BREAKPOINT_X)
		hint = "; an instruction must start there, and calls that were inlined, or go to a copy such as NAME.isra.0, do not reach it";
	mp_note("no hits on %s%s", watchpoint->name, hint);
}

static int bp_watch_finish(struct mp_node *node)
{
	struct bp_watch *watch = mp_state(node);
	bool was_cut_short = watch->is_over || (watch->max_hits && watch->nr_hits) || mp_lost(node);

	/* The watch never followed an assignment, or never reached a thread. */
	was_cut_short |= watch->follower.assignments.nr > 0 || watch->follower.has_failed;
	follow_stop(node);
	moves_note_gaps(&watch->follower,
			watch->is_over || (watch->max_hits && watch->nr_hits >= watch->max_hits) ||
				mp_stop_requested() || now_ns() >= mp_deadline_ns(node));
	blocks_note_awaited(node);
	if (watch->callers.nr_cut && !mp_option_given(node, "user-callchain"))
		mp_note("for %" PRIu64
			" access%s by a library, too little of the stack was copied to find the caller; --user-callchain dwarf copies more",
			watch->callers.nr_cut, watch->callers.nr_cut == 1 ? "" : "es");
	for (size_t i = 0; i < watch->watchpoints.nr; i++) {
		const struct watchpoint *watchpoint = &watch->watchpoints.items[i];

		if (watchpoint->nr_unjudged)
			note_unjudged(watchpoint, watch->kernel.bpf);
		else if (!watchpoint->nr_hits && !was_cut_short)
			note_silence(watchpoint, mp_target(node));
	}
	stop_finish(node);
	return sites_report(node, mp_interval_start_ns(node), MIN(mp_end_ns(node), now_ns()));
}

static void bp_watch_destroy(struct mp_node *node)
{
	struct bp_watch *watch = mp_state(node);

	follow_fini(&watch->follower);
	stop_fini(watch);
	blocks_fini(&watch->blocks);
	caller_cache_fini(&watch->callers);
	buf_fini(&watch->label);
	map_fini(&watch->explained_uses, NULL);
	hit_printer_fini(&watch->printer);
	vec_fini(&watch->stack);
	map_fini(&watch->executed, NULL);
	sites_clear(&watch->sites);
	instructions_fini(&watch->instructions);
	history_fini(&watch->history);
	watch_kernel_fini(&watch->kernel);
	watchpoints_fini(&watch->watchpoints);
}

static const struct mp_option bp_watch_options[] = {
	{ "regs", 0, MP_OPTION_FLAG, offsetof(struct bp_watch, shows_registers), NULL,
	  "Show the registers of each hit" },
	{ "summary", 0, MP_OPTION_FLAG, offsetof(struct bp_watch, only_summary), NULL,
	  "Show only the table of the instructions that had hits. With -i, show a table for each interval" },
	{ "stop", 0, MP_OPTION_FLAG, offsetof(struct bp_watch, stops), NULL,
	  "Stop the target at the first hit that passes the filter, so that a debugger can attach" },
	/* These two hide the common options, which would apply to the rows of --summary. */
	{ "filter", 0, MP_OPTION_STRING, offsetof(struct bp_watch, filter), "EXPR",
	  "Keep only the hits for which this C expression is true. It can use all fields and registers of a hit, even with --summary",
	  .completion = MP_COMPLETE_FIELD },
	{ "exit-N", 'N', MP_OPTION_UINT, offsetof(struct bp_watch, max_hits), "COUNT",
	  "Stop after this many hits", 1, INT64_MAX },
	{},
};

static const struct mp_help bp_watch_help = {
	.topic = MP_TOPIC_ACCESS,
	.examples =
		"  memprof bp-watch counter -- PROGRAM\n"
		"  memprof bp-watch 'config.limits[2].max:w' -g -p PID --filter 'value > 100'\n"
		"  memprof bp-watch 'session->balance' -p PID --filter 'value != old'\n"
		"  memprof bp-watch '((struct session *)alloc(main.c:42))->balance:rw' -- PROGRAM\n"
		"  memprof bp-watch 0x7f12345678/4:rw --regs -p PID\n"
		"  memprof bp-watch 'parse_header:x' -p PID\n",
	.events = (const struct mp_event *const[]){ &hit_event, &site_event, NULL },
	.replaces = "breakpoint watch",
};

static const struct mp_profiler bp_watch_profiler = {
	.version = MP_INTERFACE_VERSION,
	.flags = MP_ORDERED | MP_OWN_TEXT | MP_LIVE_ONLY,
	.name = "bp-watch",
	.summary = "Show which code accesses a variable or an address, and with what value",
	.usage = "WHAT[/LENGTH][:r|w|rw|x]... [options] [-- PROGRAM ARGS]",
	.help = "WHAT is a variable, a member or an element of a variable, a function, NAME@LIBRARY,\n"
		"NAME+OFFSET, a kernel symbol, or an address. By default, data is watched for writes and\n"
		"a function for execution. Each access is a hit, and is shown with its source line.\n"
		"With a path such as p->next->count, *p or vec[3], the watch follows the pointers. A cast, as\n"
		"in *(long *)0x7f12345678, gives a type. alloc(FILE:LINE) is the next block that this line\n"
		"allocates. An access after the block is freed is shown as a use after free.\n"
		"Send SIGUSR2 to memprof to pause the watch, and again to resume it.\n",
	.options = bp_watch_options,
	.max_operands = UINT_MAX,
	.state_size = sizeof(struct bp_watch),
	.setup = bp_watch_setup,
	.prepare = bp_watch_prepare,
	.start = bp_watch_start,
	.record = bp_watch_record,
	.interval = bp_watch_interval,
	.finish = bp_watch_finish,
	.destroy = bp_watch_destroy,
	.more_help = &bp_watch_help,
};
MP_REGISTER(bp_watch_profiler);
