// SPDX-License-Identifier: GPL-2.0-only
#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <sys/mman.h>
#include <sys/sysinfo.h>

#include "core/lib/base/file.h"
#include "core/lib/base/format.h"
#include "core/lib/perf/kernel_types.h"
#include "core/lib/perf/type_subset.h"
#include "core/lib/proc/cgroup.h"
#include "core/lib/proc/descriptors.h"
#include "profilers/mem-window/cpu_counters.h"
#include "profilers/mem-window/kernel.h"
#include "profilers/mem-window/thread_reports.h"

#include "profilers/mem-window/bpf/count.skel.h"

/* Room for the reports of over 10,000 threads that exit at once. */
#define RING_BYTES (4 << 20)

enum {
	MAX_ADOPTION_ROUNDS = 4,
	DESCRIPTORS_TO_LOAD = 45,
	/* The threads that the maps have room for, beyond twice those that exist. */
	SPARE_THREADS = 100000,
	/* The spare room if the maps are preallocated, which takes 0.8 KiB for each thread. */
	PREALLOCATED_THREADS = 16384,
	PREALLOCATED_THREADS_PER_CPU = 512,
};

struct kernel_counting {
	struct kernel_request request;
	const struct mp_target *target;
	struct count_bpf *bpf;
	struct ring_buffer *rings;
	struct call_hooks calls;
	bool counts_tree_writes;
	struct thread_reports reports;
	struct buf iterated;
	u64 lost;
};

/* Returns the cheapest method that measures what was asked for. */
static enum fault_method choose_fault_method(const struct kernel_request *request,
					     const struct mp_target *target)
{
	/* A total cannot say on which CPU, under which name or in which cgroup a fault came. */
	bool whole_threads = !target->some_cpus && !target->comm[0] && !target->cgroups.nr;

	if (!request->faults)
		return FAULTS_OFF;
	if (request->event_files)
		return FAULTS_AT_EVENT;
	if (!request->classify && whole_threads)
		return FAULTS_FROM_TOTALS;
	return HAS_TRAP_TRACEPOINTS ? FAULTS_AT_TRAP : FAULTS_AT_EVENT;
}

static void configure(struct kernel_counting *kernel)
{
	const struct kernel_request *request = &kernel->request;
	const struct mp_target *target = kernel->target;
	struct count_config *config = &kernel->bpf->rodata->config;

	*config = (struct count_config){
		.hardware = request->hardware ? request->hardware->available : 0,
		.page_size = getpagesize(),
		.by_task = mp_target_is_tasks(target),
		.by_thread = mp_target_is_threads(target),
		.by_comm = target->comm[0] != '\0',
		.by_cgroup = target->cgroups.nr != 0,
		.by_cpu = target->some_cpus,
		.inherit = target->inherit,
		.from_exec = mp_program_awaits_exec(target->program),
		.fault_method = kernel->reports.fault_method,
		.classify = request->classify,
		.calls = request->calls,
		.emit_events = request->event_files != NULL,
		.counts_tree_writes = kernel->counts_tree_writes,
		/* A kernel that has this helper has bpf_get_current_task_btf() too. */
		.task_helpers = libbpf_probe_bpf_helper(BPF_PROG_TYPE_PERF_EVENT,
							BPF_FUNC_task_pt_regs, NULL) == 1,
	};
	if (target->names)
		config->names = *target->names;
	vec_for_each(cpu, &target->cpus)
		config->cpus[*cpu / 64] |= UINT64_C(1) << *cpu % 64;
}

static void choose_programs(struct kernel_counting *kernel)
{
	const struct kernel_request *request = &kernel->request;
	typeof(kernel->bpf->progs) *programs = &kernel->bpf->progs;
	bool events = kernel->reports.fault_method == FAULTS_AT_EVENT;
	bool traps = kernel->reports.fault_method == FAULTS_AT_TRAP ||
		     (HAS_TRAP_TRACEPOINTS && request->classify);

	bpf_program__set_autoload(programs->on_minor_fault, events);
	bpf_program__set_autoload(programs->on_major_fault, events);
	bpf_program__set_autoload(programs->on_user_trap, traps);
	bpf_program__set_autoload(programs->on_kernel_trap, traps);
	bpf_program__set_autoload(programs->on_tree_write, kernel->counts_tree_writes);
	bpf_program__set_autoload(programs->on_signal,
				  kernel->reports.fault_method == FAULTS_AT_TRAP);
	bpf_program__set_autoload(programs->on_switch, request->hardware);
	bpf_program__set_autoload(programs->settle_cpu, request->hardware);
}

/* Before Linux 6.1, a tracing program cannot safely add to a map that allocates as it grows. */
static bool maps_may_grow(void)
{
	LIBBPF_OPTS(bpf_map_create_opts, options, .map_flags = BPF_F_NO_PREALLOC);
	auto_close int map = bpf_map_create(BPF_MAP_TYPE_HASH, NULL, 1, 1, 1, &options);
	const struct bpf_insn refer_to_map[] = {
		{ BPF_LD | BPF_DW, BPF_REG_1, BPF_PSEUDO_MAP_FD, .imm = map },
		{},
		{ BPF_ALU64 | BPF_MOV | BPF_K, BPF_REG_0 },
		{ BPF_JMP | BPF_EXIT },
	};
	auto_close int program = bpf_prog_load(BPF_PROG_TYPE_PERF_EVENT, NULL, "GPL", refer_to_map,
					       ARRAY_SIZE(refer_to_map), NULL);

	return program >= 0;
}

static u32 threads_of_machine(void)
{
	auto_buf struct buf text = {};
	const char *total =
		file_read(&text, "/proc/loadavg") ? NULL : strchr(buf_string(&text), '/');

	return total ? strtoul(total + 1, NULL, 10) : 0;
}

static void size_task_maps(struct count_bpf *bpf)
{
	struct bpf_map *maps[] = { bpf->maps.threads, bpf->maps.breaks };
	bool grow = maps_may_grow();
	u32 spare = grow ? SPARE_THREADS :
			   PREALLOCATED_THREADS + PREALLOCATED_THREADS_PER_CPU * get_nprocs();
	u32 room = 2 * threads_of_machine() + spare;

	array_for_each(map, maps) {
		bpf_map__set_max_entries(*map, room);
		bpf_map__set_map_flags(*map, grow ? BPF_F_NO_PREALLOC : 0);
	}
}

static void size_maps(struct kernel_counting *kernel, size_t nr_named)
{
	typeof(kernel->bpf->maps) *maps = &kernel->bpf->maps;
	const struct mp_target *target = kernel->target;

	size_task_maps(kernel->bpf);
	bpf_map__set_max_entries(maps->named_tasks, nr_named + 1);
	bpf_map__set_max_entries(maps->named_cgroups, target->cgroups.nr + 1);
	bpf_map__set_max_entries(maps->exits, RING_BYTES);
	bpf_map__set_max_entries(maps->events,
				 kernel->request.event_files ? RING_BYTES : getpagesize());
	bpf_map__set_max_entries(maps->cpu_counters, (target->cpus.items[target->cpus.nr - 1] + 1) *
							     NR_HARDWARE_COUNTS);
}

static int add_to_set(const struct bpf_map *set, u64 id)
{
	return bpf_map_update_elem(bpf_map__fd(set), &id, &(u8){ 1 }, BPF_ANY);
}

static int list_named(const struct mp_target *target, int_vec *ids)
{
	int err = 0;

	if (!mp_target_is_threads(target))
		return mp_target_is_tasks(target) || (target->comm[0] && target->inherit) ?
			       mp_target_list_processes(target, ids) :
			       0;
	vec_for_each(task, &target->tasks)
		err = err ?: vec_push(ids, task->id.tid);
	return err;
}

static int run_once(const struct bpf_program *program, int cpu)
{
	LIBBPF_OPTS(bpf_test_run_opts, options, .flags = cpu < 0 ? 0 : BPF_F_TEST_RUN_ON_CPU,
		    .cpu = MAX(cpu, 0));

	return bpf_prog_test_run_opts(bpf_program__fd(program), &options);
}

/* Finds out which of the programs this kernel can take, and needs. */
static int inspect_kernel(struct kernel_counting *kernel)
{
	const struct kernel_request *request = &kernel->request;

	/* Reading the types takes a while, and is of no use to a user who may not load a program.
	 */
	if (libbpf_probe_bpf_prog_type(BPF_PROG_TYPE_PERF_EVENT, NULL) != 1)
		return -(errno ?: EPERM);
	if (!kernel_types())
		return -ESRCH;
	call_hooks_init(&kernel->calls, request->node, request->calls, request->call_method);
	/* A kernel that locks single mappings counts the changes to an address space itself. */
	kernel->counts_tree_writes = request->classify &&
				     !kernel_type_id("lock_vma_under_rcu", BTF_KIND_FUNC) &&
				     kernel_type_id("btf_trace_ma_write", BTF_KIND_TYPEDEF);
	return 0;
}

static int load_object(struct kernel_counting *kernel, size_t nr_named)
{
	auto_close int types = memfd_create("kernel types", MFD_CLOEXEC);
	const char *path = TEXTF("/proc/self/fd/%d", types);
	LIBBPF_OPTS(bpf_object_open_opts, options, .btf_custom_path = path);
	int err;

	count_bpf__destroy(kernel->bpf);
	kernel->bpf = types < 0 ? NULL : count_bpf__open_opts(&options);
	if (!kernel->bpf)
		return -errno;
	err = type_subset_write(types, kernel_types(), bpf_object__btf(kernel->bpf->obj));
	/* libbpf reads them again, and can then reuse this memory. */
	kernel_types_forget();
	if (err)
		return err;
	configure(kernel);
	choose_programs(kernel);
	call_hooks_choose_programs(&kernel->calls, kernel->bpf);
	size_maps(kernel, nr_named);
	return count_bpf__load(kernel->bpf);
}

static int load(struct kernel_counting *kernel)
{
	auto_ints int_vec named = {};
	int err = cgroups_check_perf_events(&kernel->target->cgroups);

	err = err ?: list_named(kernel->target, &named) ?: inspect_kernel(kernel);
	if (err)
		return err;
	err = load_object(kernel, named.nr);
	if (err && call_hooks_give_up_fexit(&kernel->calls, err))
		err = load_object(kernel, named.nr);
	vec_for_each(id, &named)
		err = err ?: add_to_set(kernel->bpf->maps.named_tasks, *id);
	vec_for_each(cgroup, &kernel->target->cgroups)
		err = err ?: add_to_set(kernel->bpf->maps.named_cgroups, cgroup->id);
	return err ?: run_once(kernel->bpf->progs.learn_namespace, -1);
}

int kernel_load(struct kernel_counting **out, const struct kernel_request *request)
{
	struct kernel_counting *kernel;
	int err = descriptors_reserve(DESCRIPTORS_TO_LOAD, "the BPF program");

	if (err)
		return err;
	kernel = calloc(1, sizeof(*kernel));
	if (!kernel)
		return -ENOMEM;
	kernel->request = *request;
	kernel->target = mp_target(request->node);
	kernel->reports = (struct thread_reports){
		.target = kernel->target,
		.windows = request->windows,
		.fault_method = choose_fault_method(request, kernel->target),
		.calls = request->calls,
		.hardware = request->hardware != NULL,
	};
	err = request->lacks_perf && kernel->reports.fault_method == FAULTS_AT_EVENT ? -EPERM :
										       load(kernel);
	if (!err) {
		*out = kernel;
		return 0;
	}
	kernel_free(kernel);
	if (err == -EPERM)
		return mp_error(EPERM, "BPF needs root, or CAP_BPF and CAP_PERFMON");
	return mp_error(
		-err,
		"BPF needs Linux 5.10 with CONFIG_DEBUG_INFO_BTF (%m; set MEMPROF_DEBUG_BPF=1 for details)");
}

void kernel_free(struct kernel_counting *kernel)
{
	if (!kernel)
		return;
	call_hooks_fini(&kernel->calls);
	ring_buffer__free(kernel->rings);
	count_bpf__destroy(kernel->bpf);
	thread_reports_fini(&kernel->reports);
	buf_fini(&kernel->iterated);
	free(kernel);
}

static int take_event(void *context, void *data, size_t size)
{
	const struct kernel_counting *kernel = context;

	return kernel->reports.started ? files_put_event(kernel->request.event_files, data, NULL) :
					 0;
}

static int iterate(struct kernel_counting *kernel, const struct bpf_link *link)
{
	auto_close int fd = bpf_iter_create(bpf_link__fd(link));
	int err = fd < 0 ? fd : file_read_fd(&kernel->iterated, fd);

	return err ? mp_error(-err, "cannot list the threads with BPF: %m") : 0;
}

static int open_fault_event(struct kernel_counting *kernel, u64 config,
			    const struct bpf_program *program)
{
	static const struct mp_event event = { .name = "page faults" };
	/* Some kernels pass the address to the program only if the sample is to hold it. */
	struct perf_event_attr attr = { .type = PERF_TYPE_SOFTWARE,
					.config = config,
					.sample_period = 1,
					.sample_type = PERF_SAMPLE_ADDR };

	return mp_open_bpf_event(kernel->request.node, &attr, &event, bpf_program__fd(program));
}

static int open_rings(struct kernel_counting *kernel, int (*ready)(struct mp_node *node))
{
	typeof(kernel->bpf->maps) *maps = &kernel->bpf->maps;

	kernel->rings = ring_buffer__new(bpf_map__fd(maps->exits), thread_reports_take,
					 &kernel->reports, NULL);
	if (!kernel->rings ||
	    ring_buffer__add(kernel->rings, bpf_map__fd(maps->events), take_event, kernel))
		return mp_error(errno, "cannot map the ring buffers of the BPF program: %m");
	return mp_watch_fd(kernel->request.node, ring_buffer__epoll_fd(kernel->rings), ready);
}

/* A link keeps its program loaded, so the program's own descriptor is spare. */
static void close_linked_programs(const struct bpf_object_skeleton *skeleton)
{
	for (int i = 0; i < skeleton->prog_cnt; i++) {
		if (*skeleton->progs[i].link)
			bpf_program__unload(*skeleton->progs[i].prog);
	}
}

int kernel_attach(struct kernel_counting *kernel, int (*ready)(struct mp_node *node))
{
	typeof(kernel->bpf->progs) *programs = &kernel->bpf->progs;
	int err = count_bpf__attach(kernel->bpf);

	if (err)
		return mp_error(-err, "cannot attach the BPF program: %m");
	close_linked_programs(kernel->bpf->skeleton);
	err = call_hooks_attach(&kernel->calls, kernel->bpf);
	/* A walk can miss a thread that is created meanwhile, so repeat until none is new. */
	for (int round = 0;
	     !err && round < MAX_ADOPTION_ROUNDS && (!round || kernel->iterated.size); round++)
		err = iterate(kernel, kernel->bpf->links.adopt_threads);
	if (!err && kernel->request.hardware)
		err = cpu_counters_open(kernel->request.node,
					bpf_map__fd(kernel->bpf->maps.cpu_counters));
	if (!err && kernel->reports.fault_method == FAULTS_AT_EVENT)
		err = open_fault_event(kernel, PERF_COUNT_SW_PAGE_FAULTS_MIN, programs->on_minor_fault) ?:
			      open_fault_event(kernel, PERF_COUNT_SW_PAGE_FAULTS_MAJ,
					       programs->on_major_fault);
	return err ?: open_rings(kernel, ready);
}

int kernel_drain(struct kernel_counting *kernel)
{
	u64 lost = kernel->bpf->bss->lost_events + kernel->bpf->bss->lost_threads;
	int consumed = ring_buffer__consume(kernel->rings);

	if (kernel->reports.started)
		mp_add_lost(kernel->request.node, lost - kernel->lost);
	kernel->lost = lost;
	return MIN(consumed, 0);
}

int kernel_collect(struct kernel_counting *kernel)
{
	size_t size = kernel->request.hardware ? sizeof(struct thread_report) :
						 offsetof(struct thread_report, hardware);
	int err;

	/* A thread that is running has not been given its share since it was switched in. */
	vec_for_each(cpu, &kernel->target->cpus) {
		if (kernel->request.hardware)
			run_once(kernel->bpf->progs.settle_cpu, *cpu);
	}
	/* Running threads go first, because a thread's report on exit must be its last. */
	err = iterate(kernel, kernel->bpf->links.report_threads);
	for (size_t at = 0; !err && at + size <= kernel->iterated.size; at += size) {
		char *report = kernel->iterated.data + at;

		/* A thread that exited during the walk is in the ring as well. */
		if (!report[offsetof(struct thread_report, thread_exited)])
			err = thread_reports_take(&kernel->reports, report, size);
	}
	err = err ?: kernel_drain(kernel);
	err = err ?: call_hooks_count_missed(&kernel->calls, kernel->bpf, kernel->reports.started);
	if (kernel->bpf->bss->lost_threads)
		thread_reports_forget_vanished(&kernel->reports);
	return err;
}

int kernel_start(struct kernel_counting *kernel)
{
	int err = kernel_collect(kernel);

	call_hooks_note_cost(&kernel->calls);
	kernel->reports.started = true;
	return err;
}
