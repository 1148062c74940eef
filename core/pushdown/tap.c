// SPDX-License-Identifier: GPL-2.0-only
/*
 * The user-space side of a tap: its maps, the records that it sends, and the rotation of its
 * tables.
 */
#include <fcntl.h>

#include "core/pushdown/outlet.h"
#include "core/pushdown/tap.h"

enum {
	/* Linux 5.10 takes values of at most 4 MiB. */
	MAX_CPU_BYTES = 2 << 20,
	IDLE_POLL_US = 50,
};

/* A table can be emptied only some time after its interval. The tables last at least this long. */
#define TABLES_SPAN_NS (500 * NS_PER_MS)
#define MAX_BUSY_NS NS_PER_SEC

int tap_open(struct tap *tap, size_t max_bytes)
{
	u64 interval_ns = tap->terms.interval_ns;
	int err = 0;

	vec_for_each(cpu, &tap->source->cpus)
		tap->nr_cpus = MAX(tap->nr_cpus, (size_t)*cpu + 1);
	tap->nr_tables = interval_ns ? 2 : 1;
	while (interval_ns && tap->nr_tables < TAP_MAX_TABLES &&
	       (tap->nr_tables - 1) * interval_ns < TABLES_SPAN_NS)
		tap->nr_tables *= 2;
	if (tap->job)
		err = tap->job->open(tap,
				     MIN(max_bytes / tap->nr_cpus, MAX_CPU_BYTES) / tap->nr_tables);
	tap->cpu_size = roundup(tap_table_offset(tap, tap->nr_tables), 64);
	err = err ?: shared_array_open(&tap->cpus, tap->cpu_size, tap->nr_cpus);
	return err   ?:
		       map_open(&tap->outlets_fd, BPF_MAP_TYPE_PERF_EVENT_ARRAY, sizeof(u32),
				sizeof(u32), tap->nr_cpus);
}

static int unwrap(struct relay *relay, struct mp_record *record)
{
	struct tap *tap = (struct tap *)relay;
	size_t before = sizeof(tap->message) + tap->job_size;

	if (record->size < before + tap->fields.fixed_size)
		return -EBADMSG;
	memcpy(&tap->message, record->data, sizeof(tap->message));
	tap->job_part = (const char *)record->data + sizeof(tap->message);
	record->data = tap->job_part + tap->job_size;
	record->size = MIN(record->size - before, tap->message.size);
	record->in_kernel &= !tap->fields.is_syscall;
	if (tap->fields.kind == HOOK_FAULT)
		record->data = memcpy(&record->sample, record->data, sizeof(record->sample));
	return 0;
}

int tap_deliver(const struct tap *tap, const struct mp_record *record)
{
	return tap->pushdown->stream->receive(tap->source->node, tap->source->input, record);
}

static int receive(struct relay *relay, const struct mp_record *record)
{
	struct tap *tap = (struct tap *)relay;

	return tap->job ? tap->job->receive(tap, record) : tap_deliver(tap, record);
}

static int add_outlet(struct tap *tap)
{
	const struct source *source = tap->source;
	struct source *outlet;
	int err = outlet_add(tap->pushdown, source->node, &tap->relay, &tap->outlet);

	if (err)
		return err;
	outlet = tap->outlet;
	source_keep_cpus(outlet, &source->cpus);
	if (!source->has_stack)
		return 0;
	unwind_configure(&outlet->attr, &source->stack);
	/* perf's sample of a system call has the registers of user space. */
	outlet->attr.exclude_callchain_kernel =
		source->attr.exclude_callchain_kernel || tap->fields.is_syscall;
	outlet->layout = layout_of(&outlet->attr);
	return 0;
}

int tap_commit(struct tap *tap)
{
	struct kernel_filter *filter = &tap->source->kernel_filter;

	tap->relay = (struct relay){ tap->source, unwrap, receive };
	kernel_filter_fini(filter);
	*filter = (struct kernel_filter){ { tap->plans[0], tap->plans[1] } };
	memset(tap->plans, 0, sizeof(tap->plans));
	tap->source->is_replaced = tap->fields.kind != HOOK_FAULT;
	if (!tap->source->is_replaced) {
		int fd = fcntl(tap->hook->program_fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);

		if (fd < 0)
			return mp_error(errno, "cannot set up %s: %m", tap->source->event->name);
		filter->program_fd = fd;
	}
	return add_outlet(tap);
}

static u64 faults_seen(const struct tap *tap)
{
	u64 sum = 0;

	vec_for_each(cpu, &tap->source->cpus)
		sum += __atomic_load_n(&tap_cpu(tap, *cpu)->nr_faults, __ATOMIC_ACQUIRE);
	return sum;
}

static u64 faults_counted(const struct tap *tap)
{
	u64 sum = 0, values[2];

	vec_for_each(binding, &tap->source->bindings) {
		if (read((*binding)->fd, values, sizeof(values)) > 0)
			sum += values[0];
	}
	return sum;
}

/*
 * The kernel silently skips the program while the CPU is inside bpf(2), but it still counts the
 * fault. So the missed faults are the kernel's count minus the program's count. tap_start() reads
 * the program's count first, and this function reads it last, so that a fault between the two reads
 * is never taken for a lost event.
 */
static void count_missed_faults(struct tap *tap)
{
	s64 missed = (s64)faults_counted(tap);

	missed -= (s64)faults_seen(tap) + tap->unseen_faults;
	if (missed <= 0 || tap->source->kernel_filter.refused || tap->pushdown->sources->overlap)
		return;
	tap->pushdown->nr_missed += missed;
	mp_add_lost(tap->source->node, missed);
}

void tap_start(struct tap *tap, u64 stop_ns)
{
	tap->unseen_faults = -(s64)faults_seen(tap);
	tap->unseen_faults += (s64)faults_counted(tap);
	for (size_t i = 0; i < tap->nr_tables; i++)
		tap->epochs[i] = i;
	vec_for_each(cpu, &tap->source->cpus) {
		struct tap_cpu *shared = tap_cpu(tap, *cpu);

		memcpy(shared->epochs, tap->epochs, sizeof(tap->epochs));
		shared->start_ns = tap->pushdown->start_ns;
		/*
		 * A thread may have the event twice, and only samples let memprof drop the
		 * duplicates.
		 */
		shared->passes_faults = tap->pushdown->sources->overlap;
		__atomic_store_n(&shared->stop_ns, stop_ns, __ATOMIC_RELEASE);
	}
}

void tap_stop(struct tap *tap)
{
	vec_for_each(cpu, &tap->source->cpus)
		__atomic_store_n(&tap_cpu(tap, *cpu)->stop_ns, 0, __ATOMIC_SEQ_CST);
}

void tap_await_idle(const struct tap *tap)
{
	u64 deadline_ns = now_ns() + MAX_BUSY_NS;

	vec_for_each(cpu, &tap->source->cpus) {
		while (__atomic_load_n(&tap_cpu(tap, *cpu)->is_busy, __ATOMIC_ACQUIRE) &&
		       now_ns() < deadline_ns)
			usleep(IDLE_POLL_US);
	}
}

int tap_collect(struct tap *tap, u64 end_ns, bool is_last)
{
	u64 interval_ns = tap->terms.interval_ns ?: UINT64_MAX;
	u64 next = (end_ns - MIN(end_ns, tap->pushdown->start_ns)) / interval_ns;
	int err = 0;

	tap->is_collected = is_last;
	if (is_last)
		tap_stop(tap);
	tap_await_idle(tap);
	if (is_last && tap->fields.kind == HOOK_FAULT)
		count_missed_faults(tap);
	for (size_t table = 0; !err && table < tap->nr_tables; table++) {
		bool is_complete = tap->epochs[table] < next + is_last;

		if (is_complete)
			tap->epochs[table] = next + ((table - next) & (tap->nr_tables - 1));
		else if (!tap->terms.reads_counters)
			continue;
		vec_for_each(cpu, &tap->source->cpus) {
			err = err ?: tap->job->collect(tap, *cpu, table, is_complete);
			__atomic_store_n(&tap_cpu(tap, *cpu)->epochs[table], tap->epochs[table],
					 __ATOMIC_RELEASE);
		}
	}
	return err;
}

void tap_close(struct tap *tap)
{
	if (tap->job)
		tap->job->close(tap);
	shared_array_close(&tap->cpus);
	close_bpf_fd(&tap->outlets_fd);
	array_for_each(plan, tap->plans)
		expr_plan_fini(plan);
	tap->hook = NULL;
}
