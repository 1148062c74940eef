// SPDX-License-Identifier: GPL-2.0-only
#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <linux/io_uring.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/utsname.h>

#include "core/lib/base/error.h"
#include "core/lib/base/file.h"
#include "core/lib/base/format.h"
#include "core/lib/perf/kernel_types.h"
#include "core/lib/perf/perf_open.h"
#include "core/lib/perf/pmu.h"
#include "profilers/mem-window/bpf/shared.h"
#include "profilers/mem-window/call_hooks.h"

#include "profilers/mem-window/bpf/count.skel.h"

enum {
	KERNEL_ENOTSUPP = 524, /* it has no name in user space */
	KPROBE_ON_RETURN = 1,  /* in the config of the kprobe PMU */
	MAX_TRIALS = 20,
};

#define CALL_NAME(name) #name,
static const char *const call_names[] = { FOR_EACH_MEMORY_CALL(CALL_NAME) };

static const char *const method_names[] = { "auto", "fexit", "kprobes", "tracepoints" };

static bool is_fexit(const struct bpf_program *program)
{
	return bpf_program__expected_attach_type(program) == BPF_TRACE_FEXIT;
}

static bool may_use(const struct call_hooks *hooks, enum call_method method)
{
	return hooks->wanted && !hooks->failures[method] &&
	       (hooks->choice == CALLS_AUTO || hooks->choice == method);
}

/* With lazy preemption, a thread is almost never preempted within the kernel. */
static bool preempts_fully(void)
{
	auto_buf struct buf modes = {};
	struct utsname names;

	if (!file_read(&modes, "/sys/kernel/debug/sched/preempt"))
		return strstr(buf_string(&modes), "(full)");
	return !uname(&names) &&
	       (strstr(names.version, " PREEMPT ") || strstr(names.version, " PREEMPT_RT "));
}

/* A refusal of the whole object would cost five times as much. Returns a negative errno, or 0. */
static int probe_fexit(void)
{
	static const struct bpf_insn return_zero[] = { { BPF_ALU64 | BPF_MOV | BPF_K, BPF_REG_0 },
						       { BPF_JMP | BPF_EXIT } };
	int function = kernel_type_id(CALL_PREFIX "mmap", BTF_KIND_FUNC);
	LIBBPF_OPTS(bpf_prog_load_opts, options, .expected_attach_type = BPF_TRACE_FEXIT,
		    .attach_btf_id = function);
	auto_close int program =
		!function ? -ENOENT :
			    bpf_prog_load(BPF_PROG_TYPE_TRACING, NULL, "GPL", return_zero,
					  ARRAY_SIZE(return_zero), &options);

	return MIN(program, 0);
}

void call_hooks_init(struct call_hooks *hooks, struct mp_node *node, bool wanted,
		     enum call_method choice)
{
	*hooks = (struct call_hooks){ node, wanted, choice };
	/* See count_skipped(). Only root has kretprobes that miss fewer calls. */
	if (wanted && choice == CALLS_AUTO && geteuid() == 0 && preempts_fully())
		hooks->failures[CALLS_BY_FEXIT] = -EDEADLK;
	if (may_use(hooks, CALLS_BY_FEXIT))
		hooks->failures[CALLS_BY_FEXIT] = probe_fexit();
	if (access(PMU_SYSFS "/kprobe/type", F_OK))
		hooks->failures[CALLS_BY_KPROBES] = -errno;
}

static void choose_program(struct bpf_program *program, bool load)
{
	bpf_program__set_autoload(program, load);
	bpf_program__set_autoattach(program, false);
}

/* Only attaching shows whether a method works, and a spare program costs less than a new load. */
void call_hooks_choose_programs(const struct call_hooks *hooks, struct count_bpf *bpf)
{
	struct bpf_program *program;

	bpf_object__for_each_program(program, bpf->obj)
	{
		if (is_fexit(program))
			choose_program(program, may_use(hooks, CALLS_BY_FEXIT));
	}
	choose_program(bpf->progs.on_call_kprobe, may_use(hooks, CALLS_BY_KPROBES));
	choose_program(bpf->progs.on_call_kretprobe, may_use(hooks, CALLS_BY_KPROBES));
	choose_program(bpf->progs.on_memory_call_exit, may_use(hooks, CALLS_BY_TRACEPOINTS));
	choose_program(bpf->progs.on_any_call_exit, may_use(hooks, CALLS_BY_TRACEPOINTS));
}

bool call_hooks_give_up_fexit(struct call_hooks *hooks, int err)
{
	if (!may_use(hooks, CALLS_BY_FEXIT))
		return false;
	hooks->failures[CALLS_BY_FEXIT] = err;
	return true;
}

/* Takes over @fd, which may be an error instead. */
static int keep(int_vec *fds, int fd)
{
	if (fd < 0 || !vec_push(fds, fd))
		return MIN(fd, 0);
	close(fd);
	return -ENOMEM;
}

static int attach_link(struct call_hooks *hooks, const struct bpf_program *program)
{
	return keep(&hooks->links, bpf_raw_tracepoint_open(NULL, bpf_program__fd(program)));
}

/* The event only keeps its hook alive, so it is disabled and on memprof's thread. */
static int attach_event(int_vec *fds, struct perf_event_attr attr,
			const struct bpf_program *program)
{
	int fd, err;

	attr.disabled = 1;
	fd = perf_open(&attr, 0, -1, 0);
	err = keep(fds, fd);
	return err ?: ioctl(fd, PERF_EVENT_IOC_SET_BPF, bpf_program__fd(program)) ? -errno : 0;
}

/* Attaches to the event of tracefs whose selector is @prefix and then @call. */
static int attach_named_event(struct call_hooks *hooks, int_vec *fds, const char *prefix,
			      const char *call, const struct bpf_program *program)
{
	struct perf_event_attr attr = { .type = PERF_TYPE_TRACEPOINT };
	struct mp_kernel_events found = {};
	int err = mp_find_events(hooks->node, TEXTF("%s%s", prefix, call), &found);

	attr.config = err ? 0 : found.items[0].attr.config;
	vec_fini(&found);
	error_clear();
	if (err)
		return err == -ENOMEM ? err : -ENOENT;
	return attach_event(fds, attr, program);
}

static void close_all(int_vec *fds)
{
	vec_for_each(fd, fds)
		close_fd(fd);
	vec_fini(fds);
}

/*
 * Detaching a program waits for a grace period, and all the events add up to half a second. A BPF
 * map drops its references from a kernel worker, so a map is given the last reference to each.
 */
static void close_events(int_vec *fds)
{
	auto_close int keeper = fds->nr ? bpf_map_create(BPF_MAP_TYPE_PERF_EVENT_ARRAY, "closing",
							 sizeof(u32), sizeof(int), fds->nr, NULL) :
					  -1;

	for (u32 i = 0; i < fds->nr; i++)
		bpf_map_update_elem(keeper, &i, &fds->items[i], BPF_ANY);
	close_all(fds);
}

/*
 * The same for links, which take a second in all. No map holds a link, but an io_uring holds any
 * file. Where there is no io_uring, this function waits.
 */
static void close_links(int_vec *fds)
{
	auto_close int keeper =
		fds->nr ? (int)syscall(SYS_io_uring_setup, 1, &(struct io_uring_params){}) : -1;

	if (keeper >= 0)
		syscall(SYS_io_uring_register, keeper, IORING_REGISTER_FILES, fds->items, fds->nr);
	close_all(fds);
}

void call_hooks_fini(struct call_hooks *hooks)
{
	/* The raw tracepoint's link closes at once. */
	if (hooks->method == CALLS_BY_FEXIT)
		close_links(&hooks->links);
	close_all(&hooks->links);
	/* The run cannot remove a probe that is still in use. */
	close_all(&hooks->defined_events);
	close_events(&hooks->events);
}

static int attach_fexit(struct call_hooks *hooks, const struct count_bpf *bpf)
{
	struct bpf_program *program;
	int err = 0;

	bpf_object__for_each_program(program, bpf->obj)
	{
		if (!err && is_fexit(program))
			err = attach_link(hooks, program);
	}
	return err;
}

/*
 * A kretprobe of tracefs has room for 2,048 calls at once. One of the kprobe PMU has room for two
 * for each CPU, but does not need root.
 */
static int attach_kprobe_pair(struct call_hooks *hooks, const struct count_bpf *bpf, u32 pmu,
			      const char *call)
{
	const char *function = TEXTF(CALL_PREFIX "%s", call);
	struct perf_event_attr attr = { .type = pmu, .kprobe_func = (uintptr_t)function };
	int err = attach_event(&hooks->events, attr, bpf->progs.on_call_kprobe);

	if (err)
		return err;
	err = attach_named_event(hooks, &hooks->defined_events, "kretprobe:", function,
				 bpf->progs.on_call_kretprobe);
	attr.config = KPROBE_ON_RETURN;
	return err == -ENOENT ? attach_event(&hooks->events, attr, bpf->progs.on_call_kretprobe) :
				err;
}

static int attach_kprobes(struct call_hooks *hooks, const struct count_bpf *bpf)
{
	auto_buf struct buf type = {};
	int err = file_read(&type, PMU_SYSFS "/kprobe/type");

	array_for_each(call, call_names)
		err = err   ?:
			      attach_kprobe_pair(hooks, bpf, strtoul(buf_string(&type), NULL, 10),
						 *call);
	return err;
}

static int attach_tracepoints(struct call_hooks *hooks, const struct count_bpf *bpf)
{
	int err = 0;

	array_for_each(call, call_names) {
		err = attach_named_event(hooks, &hooks->events, "syscalls:sys_exit_", *call,
					 bpf->progs.on_memory_call_exit);
		/* A kernel can be built without these two calls. */
		if (err == -ENOENT &&
		    (!strcmp(*call, "pkey_mprotect") || !strcmp(*call, "madvise")))
			err = 0;
		if (err)
			break;
	}
	if (!err)
		return 0;
	/* This tracepoint needs neither tracefs nor perf events, and takes any number of programs.
	 */
	close_all(&hooks->events);
	return attach_link(hooks, bpf->progs.on_any_call_exit);
}

static const char *explain_failure(int err)
{
	switch (-err) {
	case E2BIG:
		return "too many other tracers or memprof runs use this method";
	case EDEADLK:
		return "this method misses calls in a fully preemptible kernel";
	case ENXIO:
		return "turned off by sysctl kernel.ftrace_enabled or /sys/kernel/debug/kprobes/enabled";
	case ENOENT:
	case ESRCH:
	case EOPNOTSUPP:
	case KERNEL_ENOTSUPP:
		return "not in this kernel";
	case EPERM:
	case EACCES:
		return "refused by the kernel";
	default:
		return strerror(-err);
	}
}

/* A switch of the kernel silences fexit and kprobes, and they attach without an error even so. */
static int check_hooks_run(enum call_method method, const struct count_bpf *bpf)
{
	const volatile __u64 *trials = &bpf->bss->trial_calls;
	u64 before = *trials;

	if (method == CALLS_BY_TRACEPOINTS)
		return 0;
	/* A working hook can miss a call too: see count_skipped(). */
	for (int i = 0; i < MAX_TRIALS; i++) {
		munmap((void *)TRIAL_ADDRESS, 1);
		if (*trials != before)
			return 0;
		usleep(1000);
	}
	return -ENXIO;
}

static void detach(struct call_hooks *hooks)
{
	/* A hook that lingered would count its call a second time. */
	hooks->method = CALLS_AUTO;
	close_all(&hooks->events);
	call_hooks_fini(hooks);
}

int call_hooks_attach(struct call_hooks *hooks, const struct count_bpf *bpf)
{
	static int (*const attach[])(struct call_hooks * hooks, const struct count_bpf *bpf) = {
		[CALLS_BY_FEXIT] = attach_fexit,
		[CALLS_BY_KPROBES] = attach_kprobes,
		[CALLS_BY_TRACEPOINTS] = attach_tracepoints,
	};
	enum call_method last = hooks->choice ?: CALLS_BY_TRACEPOINTS;

	if (!hooks->wanted)
		return 0;
	for (enum call_method method = CALLS_BY_FEXIT; method <= last; method++) {
		if (!may_use(hooks, method))
			continue;
		hooks->failures[method] =
			attach[method](hooks, bpf) ?: check_hooks_run(method, bpf);
		if (!hooks->failures[method]) {
			hooks->method = method;
			return 0;
		}
		detach(hooks);
	}
	return mp_error(-hooks->failures[last], "cannot count memory calls with %s: %s; %s",
			method_names[last], explain_failure(hooks->failures[last]),
			hooks->choice ? "leave out --call-method" :
					"use --no-mm-syscalls to measure everything else");
}

void call_hooks_note_cost(const struct call_hooks *hooks)
{
	/* A process has one run, but the run may have several instances. */
	static bool noted;

	if (hooks->method == CALLS_BY_KPROBES && hooks->failures[CALLS_BY_FEXIT] == -E2BIG)
		mp_note("counting memory calls with kprobes (fexit: %s)", explain_failure(-E2BIG));
	if (hooks->method != CALLS_BY_TRACEPOINTS || hooks->choice || noted)
		return;
	noted = true;
	mp_note("counting memory calls slows every system call of this machine by about 0.1 microseconds (fexit: %s; kprobes: %s); --no-mm-syscalls avoids this cost",
		explain_failure(hooks->failures[CALLS_BY_FEXIT]),
		explain_failure(hooks->failures[CALLS_BY_KPROBES]));
}

/* The kernel skips an fexit program while a thread that was preempted on that CPU is within it. */
static u64 count_skipped(const struct count_bpf *bpf)
{
	struct bpf_program *program;
	u64 skipped = 0;

	bpf_object__for_each_program(program, bpf->obj)
	{
		struct bpf_prog_info info = {};
		u32 size = sizeof(info);

		if (is_fexit(program) &&
		    !bpf_obj_get_info_by_fd(bpf_program__fd(program), &info, &size))
			skipped += info.recursion_misses;
	}
	return skipped;
}

static int replace_silent_hooks(struct call_hooks *hooks, const struct count_bpf *bpf)
{
	enum call_method silent = hooks->method;
	int err;

	hooks->failures[silent] = check_hooks_run(silent, bpf);
	if (!hooks->failures[silent])
		return 0;
	mp_add_lost(hooks->node, 1);
	mp_note("this window lacks an unknown number of memory calls (%s: %s)",
		method_names[silent], explain_failure(hooks->failures[silent]));
	detach(hooks);
	err = call_hooks_attach(hooks, bpf);
	hooks->missed = bpf->bss->lost_calls;
	call_hooks_note_cost(hooks);
	return err;
}

int call_hooks_count_missed(struct call_hooks *hooks, const struct count_bpf *bpf, bool report)
{
	u64 missed = hooks->method == CALLS_BY_FEXIT ? count_skipped(bpf) : bpf->bss->lost_calls;

	if (report && missed > hooks->missed) {
		mp_add_lost(hooks->node, missed - hooks->missed);
		mp_set_loss_advice(hooks->node, "--call-method tracepoints misses no memory call");
		if (!hooks->noted_missed)
			mp_note("%s missed some memory calls, which count as lost events; --call-method tracepoints misses no calls, but slows every system call",
				method_names[hooks->method]);
		hooks->noted_missed = true;
	}
	hooks->missed = missed;
	return report && hooks->method ? replace_silent_hooks(hooks, bpf) : 0;
}
