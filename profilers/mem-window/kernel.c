// SPDX-License-Identifier: GPL-2.0-only
#include <bpf/bpf.h>
#include <bpf/libbpf.h>

#include "core/base/error.h"
#include "core/base/file.h"
#include "core/descriptors.h"
#include "events/perf_open.h"
#include "profilers/mem-window/call_events.h"
#include "profilers/mem-window/kernel.h"

#include "profilers/mem-window/bpf/count.skel.h"

/* Room for the reports of over 10,000 threads that exit at once. */
#define RING_BYTES (4 << 20)

enum {
	MAX_ADOPTION_ROUNDS = 4,
	DESCRIPTORS_TO_LOAD = 40
};

/* Reports are running totals, so each thread's previous one is kept. */
struct known_thread {
	struct thread_report report;
	unsigned int missed_walks;
};

struct kernel {
	struct kernel_request request;
	const struct target *target;
	enum fault_method fault_method;
	struct count_bpf *bpf;
	struct ring_buffer *rings;
	int_vec call_events; /* descriptors */
	VEC(struct counter) cpu_counters;
	struct map threads; /* by serial */
	struct buf iterated;
	u64 lost;
	bool started, noted_32_bit;
};

#ifdef __x86_64__
#define HAS_TRAP_TRACEPOINTS true
#else
#define HAS_TRAP_TRACEPOINTS false
#endif

/* The cheapest that can answer. */
static enum fault_method choose_fault_method(const struct kernel_request *request,
					     const struct target *target)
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

/* The classes of faults depend on them too. */
static bool watches_calls(const struct kernel_request *request)
{
	return request->calls || request->classify;
}

static void configure(struct kernel *kernel)
{
	const struct kernel_request *request = &kernel->request;
	const struct target *target = kernel->target;
	struct count_config *config = &kernel->bpf->rodata->config;

	*config = (struct count_config){
		.hardware = request->hardware ? request->hardware->available : 0,
		.page_size = getpagesize(),
		.by_task = target_is_tasks(target),
		.by_thread = target_is_threads(target),
		.by_comm = target->comm[0] != '\0',
		.by_cgroup = target->cgroups.nr != 0,
		.by_cpu = target->some_cpus,
		.inherit = target->inherit,
		.from_exec = target->program.pid != 0,
		.fault_method = kernel->fault_method,
		.classify = request->classify,
		.calls = request->calls,
		.emit_events = request->event_files != NULL,
	};
	memcpy(config->comm, target->comm, strlen(target->comm));
	vec_for_each(cpu, &target->cpus)
		config->cpus[*cpu / 64] |= UINT64_C(1) << *cpu % 64;
}

static void choose_programs(struct kernel *kernel)
{
	const struct kernel_request *request = &kernel->request;
	typeof(kernel->bpf->progs) *programs = &kernel->bpf->progs;
	bool events = kernel->fault_method == FAULTS_AT_EVENT;
	bool traps = kernel->fault_method == FAULTS_AT_TRAP ||
		     (HAS_TRAP_TRACEPOINTS && request->classify);

	bpf_program__set_autoload(programs->on_minor_fault, events);
	bpf_program__set_autoload(programs->on_major_fault, events);
	bpf_program__set_autoload(programs->on_user_trap, traps);
	bpf_program__set_autoload(programs->on_kernel_trap, traps);
	bpf_program__set_autoload(programs->on_signal, kernel->fault_method == FAULTS_AT_TRAP);
	bpf_program__set_autoload(programs->on_memory_call_exit, kernel->call_events.nr);
	bpf_program__set_autoload(programs->on_any_call_exit,
				  watches_calls(request) && !kernel->call_events.nr);
	bpf_program__set_autoload(programs->on_switch, request->hardware);
	bpf_program__set_autoload(programs->settle_cpu, request->hardware);
}

static void size_maps(struct kernel *kernel, size_t nr_named)
{
	typeof(kernel->bpf->maps) *maps = &kernel->bpf->maps;
	const struct target *target = kernel->target;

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

static int list_named(const struct target *target, int_vec *ids)
{
	int err = 0;

	if (!target_is_threads(target))
		return target_is_tasks(target) || (target->comm[0] && target->inherit) ?
			       target_list_processes(target, ids) :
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

static int load(struct kernel *kernel)
{
	auto_ints int_vec named = {};
	int err = list_named(kernel->target, &named);

	if (!getenv("MEMPROF_DEBUG_BPF"))
		libbpf_set_print(NULL);
	kernel->bpf = err ? NULL : count_bpf__open();
	if (!kernel->bpf)
		return err ?: -errno;
	if (watches_calls(&kernel->request))
		call_events_open(&kernel->call_events);
	configure(kernel);
	choose_programs(kernel);
	size_maps(kernel, named.nr);
	err = count_bpf__load(kernel->bpf);
	vec_for_each(id, &named)
		err = err ?: add_to_set(kernel->bpf->maps.named_tasks, *id);
	vec_for_each(cgroup, &kernel->target->cgroups)
		err = err ?: add_to_set(kernel->bpf->maps.named_cgroups, cgroup->id);
	return err ?: run_once(kernel->bpf->progs.learn_namespace, -1);
}

int kernel_load(struct kernel **out, const struct kernel_request *request)
{
	struct kernel *kernel;
	int err = descriptors_reserve(DESCRIPTORS_TO_LOAD, "the BPF program");

	if (err)
		return err;
	kernel = calloc(1, sizeof(*kernel));
	if (!kernel)
		return -ENOMEM;
	kernel->request = *request;
	kernel->target = node_target(request->node);
	kernel->fault_method = choose_fault_method(request, kernel->target);
	err = load(kernel);
	if (!err) {
		*out = kernel;
		return 0;
	}
	kernel_free(kernel);
	if (err == -EPERM)
		return mp_error(EPERM, "BPF needs root, or CAP_BPF and CAP_PERFMON");
	return mp_error(
		-err,
		"BPF needs Linux 5.17 with CONFIG_DEBUG_INFO_BTF (%m; MEMPROF_DEBUG_BPF=1 says more)");
}

void kernel_free(struct kernel *kernel)
{
	if (!kernel)
		return;
	call_events_close(&kernel->call_events);
	ring_buffer__free(kernel->rings);
	count_bpf__destroy(kernel->bpf);
	vec_for_each(counter, &kernel->cpu_counters)
		counter_close(counter);
	vec_fini(&kernel->cpu_counters);
	map_fini(&kernel->threads, free);
	buf_fini(&kernel->iterated);
	free(kernel);
}

static void take_footprint(struct entry *entry, const struct thread_report *report)
{
	struct footprint *memory = &entry->memory;
	u64 page_size = getpagesize();

	if (!report->pages_seen_jiffies || report->pages_seen_jiffies < entry->memory_seen)
		return;
	entry->memory_seen = report->pages_seen_jiffies;
	for (int kind = 0; kind < NR_MEMORY_KINDS; kind++)
		memory->kinds[kind] = report->pages[kind] * page_size;
	memory->resident = memory->kinds[MEMORY_ANON] + memory->kinds[MEMORY_FILE] +
			   memory->kinds[MEMORY_SHMEM];
	memory->peak = report->peak_pages * page_size;
	memory->approximate = true;
}

static void complete_faults(const struct kernel *kernel, struct thread_report *report)
{
	if (kernel->fault_method == FAULTS_AT_TRAP) {
		settle_trap(report, report->totals);
	} else if (kernel->fault_method == FAULTS_FROM_TOTALS && !report->dormant) {
		report->counts[MINOR_FAULTS] = report->totals.minor - report->totals_before.minor;
		report->counts[MAJOR_FAULTS] = report->totals.major - report->totals_before.major;
	}
}

static struct tally tally_since(struct thread_report *now, const struct thread_report *before)
{
	struct tally tally = {};

	for (int i = 0; i < NR_KERNEL_COUNTS; i++) {
		/* A running thread's report is copied without a lock, and can be a fault ahead. */
		now->counts[i] = MAX(now->counts[i], before->counts[i]);
		tally.counts[i] = now->counts[i] - before->counts[i];
	}
	tally.counts[SAMPLES] = tally_faults_and_calls(&tally);
	for (int i = 0; i < NR_HARDWARE_COUNTS; i++) {
		tally.hardware[i] = (struct reading){
			now->hardware[i].value - before->hardware[i].value,
			now->hardware[i].enabled_ns - before->hardware[i].enabled_ns,
			now->hardware[i].running_ns - before->hardware[i].running_ns,
		};
	}
	return tally;
}

static int add_to_window(struct kernel *kernel, const struct thread_report *report,
			 struct tally *tally)
{
	struct windows *windows = kernel->request.windows;
	bool in_scope = report->in_scope;
	const char *comm = windows->per_thread ? report->comm : report->process_comm;
	struct entry *entry;

	if (!in_scope && tally_is_idle(tally))
		return 0;
	entry = windows_entry(windows, (int)report->pid, (int)report->tid, WINDOW_NOW);
	if (!entry)
		return -ENOMEM;
	tally->has_hardware = kernel->request.hardware;
	tally->lacks_calls = report->is_32_bit;
	if (report->is_32_bit && kernel->request.calls && !kernel->noted_32_bit) {
		mp_note("the memory calls of %s (%u) are n/a, since it is a 32-bit program", comm,
			report->pid);
		kernel->noted_32_bit = true;
	}
	tally_add(&entry->tally, tally);
	/* What it did was done under the name of --comm, whatever it is called by now. */
	copy_string(entry->comm,
		    in_scope || !kernel->target->comm[0] ? comm : kernel->target->comm);
	entry->listed |= in_scope && !target_is_everything(kernel->target);
	entry->exited |= windows->per_thread ? report->thread_exited : report->process_exited;
	/* Only seeing each fault keeps that figure fresh until the exit. */
	if (kernel->fault_method >= FAULTS_AT_TRAP || report->memory_at_exit)
		take_footprint(entry, report);
	return 0;
}

static int take_report(void *context, void *data, size_t size)
{
	struct kernel *kernel = context;
	struct thread_report report = {};
	struct known_thread *known;
	int err = 0;
	struct tally tally;

	memcpy(&report, data, MIN(size, sizeof(report)));
	known = map_ensure(&kernel->threads, report.serial, sizeof(*known));
	if (!known)
		return -ENOMEM;
	complete_faults(kernel, &report);
	tally = tally_since(&report, &known->report);
	if (kernel->fault_method == FAULTS_FROM_TOTALS)
		tally.counts[SAMPLES] -= tally.counts[MINOR_FAULTS] + tally.counts[MAJOR_FAULTS];
	/* A thread that calls execve() gives up its id for that of the main thread. */
	if (kernel->started && known->report.serial && known->report.tid != report.tid) {
		known->report.thread_exited = true;
		err = add_to_window(kernel, &known->report, &(struct tally){});
	}
	*known = (struct known_thread){ report };
	if (report.thread_exited)
		free(map_remove(&kernel->threads, report.serial));
	return err || !kernel->started ? err : add_to_window(kernel, &report, &tally);
}

static int take_event(void *context, void *data, size_t size)
{
	const struct kernel *kernel = context;

	return kernel->started ? files_put_event(kernel->request.event_files, data, NULL) : 0;
}

static int iterate(struct kernel *kernel, const struct bpf_link *link)
{
	auto_close int fd = bpf_iter_create(bpf_link__fd(link));
	int err = fd < 0 ? fd : file_read_fd(&kernel->iterated, fd);

	return err ? mp_error(-err, "cannot walk the threads with BPF: %m") : 0;
}

static int open_cpu_counter(struct kernel *kernel, enum hardware_count count,
			    const struct core_pmu *pmu, int cpu)
{
	struct perf_event_attr generic = hardware_attr(count), attr = core_pmu_event(pmu, &generic);
	struct counter *counter = vec_add(&kernel->cpu_counters);
	u32 index = cpu * NR_HARDWARE_COUNTS + count;
	int err = counter ? counter_open(counter, &attr, -1, cpu) : -ENOMEM;

	/* This kind of core lacks the event. */
	if (pmu->type && (err == -ENOENT || err == -EINVAL))
		return 0;
	if (err)
		return perf_open_error(err, "hardware counters", -1);
	return bpf_map_update_elem(bpf_map__fd(kernel->bpf->maps.cpu_counters), &index,
				   &counter->fd, BPF_ANY);
}

static int open_cpu_counters(struct kernel *kernel)
{
	const struct hardware *hardware = kernel->request.hardware;
	int err = descriptors_reserve(kernel->target->cpus.nr *
					      __builtin_popcount(hardware->available),
				      "counting on each CPU");

	vec_for_each(pmu, &hardware->pmus) {
		vec_for_each(cpu, &kernel->target->cpus) {
			for (int i = 0; !err && i < NR_HARDWARE_COUNTS; i++) {
				if (core_pmu_has_cpu(pmu, *cpu) && (hardware->available >> i & 1))
					err = open_cpu_counter(kernel, i, pmu, *cpu);
			}
		}
	}
	return err;
}

static int open_fault_event(struct kernel *kernel, u64 config, const struct bpf_program *program)
{
	static const struct mp_event event = { .name = "page faults" };
	/* Some kernels pass the address to the program only if the sample is to hold it. */
	struct perf_event_attr attr = { .type = PERF_TYPE_SOFTWARE,
					.config = config,
					.sample_period = 1,
					.sample_type = PERF_SAMPLE_ADDR };

	return node_open_bpf_event(kernel->request.node, &attr, &event, bpf_program__fd(program));
}

static int open_rings(struct kernel *kernel, int (*ready)(struct mp_node *node))
{
	typeof(kernel->bpf->maps) *maps = &kernel->bpf->maps;

	kernel->rings = ring_buffer__new(bpf_map__fd(maps->exits), take_report, kernel, NULL);
	if (!kernel->rings ||
	    ring_buffer__add(kernel->rings, bpf_map__fd(maps->events), take_event, kernel))
		return mp_error(errno, "cannot map the rings of the BPF program: %m");
	return mp_watch_fd(kernel->request.node, ring_buffer__epoll_fd(kernel->rings), ready);
}

int kernel_attach(struct kernel *kernel, int (*ready)(struct mp_node *node))
{
	int err =
		count_bpf__attach(kernel->bpf) ?:
						 call_events_attach(&kernel->call_events,
								    bpf_program__fd(kernel->bpf->progs.on_memory_call_exit));

	if (err)
		return mp_error(-err, "cannot attach the BPF program: %m");
	/* A thread that is born behind the walk, to one that is still ahead of it, needs another.
	 */
	for (int round = 0;
	     !err && round < MAX_ADOPTION_ROUNDS && (!round || kernel->iterated.size); round++)
		err = iterate(kernel, kernel->bpf->links.adopt_threads);
	if (!err && kernel->request.hardware)
		err = open_cpu_counters(kernel);
	if (!err && kernel->fault_method == FAULTS_AT_EVENT)
		err = open_fault_event(kernel, PERF_COUNT_SW_PAGE_FAULTS_MIN, kernel->bpf->progs.on_minor_fault) ?:
			      open_fault_event(kernel, PERF_COUNT_SW_PAGE_FAULTS_MAJ,
					       kernel->bpf->progs.on_major_fault);
	return err ?: open_rings(kernel, ready);
}

int kernel_drain(struct kernel *kernel)
{
	u64 lost = kernel->bpf->bss->lost_events + kernel->bpf->bss->lost_threads;
	int consumed = ring_buffer__consume(kernel->rings);

	if (kernel->started)
		mp_add_lost(kernel->request.node, lost - kernel->lost);
	kernel->lost = lost;
	return MIN(consumed, 0);
}

/* Its last report was lost. One walk can miss a thread whose report is still on its way. */
static bool has_vanished(const void *known)
{
	return ((const struct known_thread *)known)->missed_walks > 2;
}

static void forget_vanished(struct kernel *kernel)
{
	struct known_thread *known;

	map_for_each(known, &kernel->threads)
		known->missed_walks += kernel->bpf->bss->lost_threads != 0;
	map_sweep(&kernel->threads, has_vanished, free);
}

int kernel_collect(struct kernel *kernel)
{
	size_t size = kernel->request.hardware ? sizeof(struct thread_report) :
						 offsetof(struct thread_report, hardware);
	int err;

	/* A thread that is running has not been given its share since it was switched in. */
	vec_for_each(cpu, &kernel->target->cpus) {
		if (kernel->request.hardware)
			run_once(kernel->bpf->progs.settle_cpu, *cpu);
	}
	/* The living go first: a thread's report on exit is its last. */
	err = iterate(kernel, kernel->bpf->links.report_threads);
	for (size_t at = 0; !err && at + size <= kernel->iterated.size; at += size) {
		char *report = kernel->iterated.data + at;

		/* One that exited during the walk is in the ring as well. */
		if (!report[offsetof(struct thread_report, thread_exited)])
			err = take_report(kernel, report, size);
	}
	err = err ?: kernel_drain(kernel);
	forget_vanished(kernel);
	return err;
}

int kernel_start(struct kernel *kernel)
{
	int err = kernel_collect(kernel);

	kernel->started = true;
	return err;
}
