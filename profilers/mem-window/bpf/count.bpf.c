// SPDX-License-Identifier: GPL-2.0-only
/* Adds up each thread's faults and memory calls in the kernel. It needs no kprobes. */
#include "profilers/mem-window/bpf/arch.h"
#include "profilers/mem-window/bpf/hardware.h"
#include "profilers/mem-window/bpf/mappings.h"

enum {
	MAX_ERRNO = 4095
};

/* Further than any two libraries lie apart. */
#define LIBRARY_REACH (1ULL << 38)

char program_license[] SEC("license") = "GPL";

/* The last reports of threads that exit, and the occurrences of --emit-events. */
struct ring {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
} exits SEC(".maps"), events SEC(".maps");

__u64 lost_events;

static __always_inline long submit(void *ring, void *data, __u32 size)
{
	/* A wakeup is an interrupt, so only a ring that is filling up asks for one. */
	bool filling = bpf_ringbuf_query(ring, BPF_RB_AVAIL_DATA) >
		       bpf_ringbuf_query(ring, BPF_RB_RING_SIZE) / 8;

	return bpf_ringbuf_output(ring, data, size,
				  filling ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP);
}

/*
 * Only a library's functions need their caller, which is in the program or another library. Any
 * other word is the program's data, which does not belong in a file.
 */
static __always_inline __u64 library_link(struct task_struct *task, __u64 ip)
{
	__u64 start = task->mm->start_code, size = task->mm->end_code - start, link;

	if (ip - start < size || ip < LIBRARY_REACH || is_32_bit(task))
		return 0;
	link = user_link(task);
	return link - start < size || link - (ip - LIBRARY_REACH) < 2 * LIBRARY_REACH ? link : 0;
}

static __always_inline void emit(struct task_struct *task, struct thread *thread,
				 struct memory_event *event)
{
	if (!thread->report.tid)
		describe(task, thread);
	event->time_ns = bpf_ktime_get_ns();
	/*
	 * For a fault within a system call, the caller is more useful than the kernel's copy loop.
	 */
	event->ip = user_ip(task);
	event->link = library_link(task, event->ip);
	event->pid = thread->report.pid;
	event->tid = thread->report.tid;
	bpf_get_current_comm(event->comm, sizeof(event->comm));
	if (submit(&events, event, sizeof(*event)))
		__sync_fetch_and_add(&lost_events, 1);
}

static __always_inline int count_fault(struct bpf_perf_event_data *fault, enum count count,
				       enum event_type type)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct thread *thread = followed_thread(task);
	__u64 faults = task->min_flt + task->maj_flt;
	__u32 traits = 0;

	/* A thread that was born during the attach may have the event twice. */
	if (!thread || thread->faults_seen == faults || !is_in_scope(task, thread))
		return 0;
	thread->faults_seen = faults;
	thread->report.counts[count]++;
	note_memory(task, &thread->report);
	if (config.classify) {
		traits = mapping_traits(task, thread, fault->addr) | access_traits(fault, thread);
		count_fault_traits(thread->report.counts, traits);
	}
	if (config.emit_events)
		emit(task, thread,
		     &(struct memory_event){ .type = type, .addr = fault->addr, .traits = traits });
	return 0;
}

SEC("perf_event")
int on_minor_fault(struct bpf_perf_event_data *fault)
{
	return count_fault(fault, MINOR_FAULTS, EVENT_MINOR_FAULT);
}

SEC("perf_event")
int on_major_fault(struct bpf_perf_event_data *fault)
{
	return count_fault(fault, MAJOR_FAULTS, EVENT_MAJOR_FAULT);
}

/* The arguments are the address, the registers and the error code. */
static __always_inline int on_trap(const __u64 *arguments)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct thread *thread = (__s64)arguments[0] < 0 ? NULL : followed_thread(task);
	struct thread_report *report;

	if (!thread)
		return 0;
	thread->error_code = arguments[2];
	if (config.fault_method != FAULTS_AT_TRAP)
		return 0;
	report = &thread->report;
	settle_trap(report, fault_totals(task));
	report->totals_before = fault_totals(task);
	report->trap_pending = is_counted(task, thread);
	if (!report->trap_pending)
		return 0;
	note_memory(task, report);
	if (config.classify)
		report->trap_traits =
			mapping_traits(task, thread, arguments[0]) | access_traits(NULL, thread);
	return 0;
}

SEC("tp_btf/page_fault_user")
int on_user_trap(const __u64 *arguments)
{
	return on_trap(arguments);
}

SEC("tp_btf/page_fault_kernel")
int on_kernel_trap(const __u64 *arguments)
{
	return on_trap(arguments);
}

/*
 * After a trap that failed, the kernel's own faults for MAP_POPULATE must not pass for its success.
 */
SEC("tp_btf/signal_deliver")
int on_signal(const __u64 *arguments)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct thread *thread = followed_thread(task);

	if (thread) {
		settle_trap(&thread->report, fault_totals(task));
		thread->report.trap_pending = false;
	}
	return 0;
}

/* How far a brk() moved the break. Every thread of a followed process must call this. */
static __always_inline __s64 move_break(struct task_struct *task, __u64 now)
{
	__u64 *saved = bpf_task_storage_get(&breaks, task->group_leader, NULL, 0);
	__s64 moved;

	if (!saved)
		return 0;
	moved = (__s64)(now - *saved);
	*saved = now;
	return moved;
}

static __always_inline void count_call(__u64 *counts, enum count calls, enum event_type type,
				       struct memory_event *event)
{
	event->type = type;
	counts[calls]++;
	if (calls == BRK_CALLS && event->bytes < 0)
		counts[BRK_SHRINK_BYTES] -= event->bytes;
	else
		counts[calls + 1] += event->bytes;
}

static __always_inline void account_call(struct task_struct *task, enum call call,
					 const __u64 arguments[4], __u64 result)
{
	struct memory_event event = { .addr = arguments[0], .bytes = (__s64)arguments[1] };
	struct thread *thread;
	__u64 *counts;

	if (call == CALL_BRK)
		event.bytes = move_break(task, result);
	thread = counted_thread(task);
	if (!thread)
		return;
	counts = thread->report.counts;

	switch (call) {
	case CALL_MMAP:
		event.addr = result;
		event.prot = arguments[2];
		event.traits = mmap_traits(arguments[3]);
		count_call(counts, MMAP_CALLS, EVENT_MMAP, &event);
		break;
	case CALL_MUNMAP:
		count_call(counts, MUNMAP_CALLS, EVENT_MUNMAP, &event);
		break;
	case CALL_MPROTECT:
		event.prot = arguments[2];
		count_call(counts, MPROTECT_CALLS, EVENT_MPROTECT, &event);
		break;
	case CALL_BRK:
		event.addr = result;
		count_call(counts, BRK_CALLS, EVENT_BRK, &event);
		break;
	case CALL_MREMAP:
		event.addr = result;
		event.bytes = (__s64)arguments[2];
		count_call(counts, MREMAP_CALLS, EVENT_MREMAP, &event);
		break;
	case CALL_MADVISE:
		count_call(counts, MADVISE_CALLS, EVENT_MADVISE, &event);
		break;
	default:
		return;
	}
	note_memory(task, &thread->report);
	if (config.emit_events)
		emit(task, thread, &event);
}

static __always_inline void on_call_exit(struct pt_regs___kernel *regs)
{
	struct finished_call done = finished_call(regs);
	struct task_struct *task;
	bool failed;

	if (done.call == CALL_OTHER)
		return;
	task = bpf_get_current_task_btf();
	/* brk() never returns an error: it fails by leaving the break where it was. */
	failed = done.call == CALL_BRK ? done.arguments[0] && done.result != done.arguments[0] :
					 done.result >= (__u64)-MAX_ERRNO;
	if (failed)
		return;
	if (config.classify)
		update_mappings(task, &done);
	if (config.calls)
		account_call(task, done.call, done.arguments, done.result);
}

/* On the tracepoint of each memory call. Returning 0 would hide the event from other tracers. */
SEC("tracepoint")
int on_memory_call_exit(void *unused)
{
	on_call_exit(user_registers(bpf_get_current_task_btf()));
	return 1;
}

/* Where those cannot be had. It adds three times as much to every other system call. */
SEC("tp_btf/sys_exit")
int on_any_call_exit(const __u64 *arguments)
{
	on_call_exit((void *)arguments[0]);
	return 0;
}

SEC("tp_btf/sched_process_fork")
int on_fork(const __u64 *arguments)
{
	struct task_struct *parent = (void *)arguments[0], *child = (void *)arguments[1];
	struct thread *from = followed_thread(parent), *thread;
	bool new_process = child->tgid != parent->tgid;

	if (config.by_task ? !from || (new_process && !config.inherit) :
			     (child->flags & PF_KTHREAD) || !visible_id(child))
		return 0;
	thread = follow(child, new_process);
	if (!thread)
		return 0;
	thread->report.is_32_bit = is_32_bit(child);
	if (from && config.by_comm && config.inherit)
		thread->adopted = from->adopted || (new_process && has_the_name(parent));
	return 0;
}

SEC("tp_btf/sched_process_exec")
int on_exec(const __u64 *arguments)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct thread *thread = followed_thread(task);

	if (!thread)
		return 0;
	/* It may only now have come into the scope, so the readings so far may be stale. */
	if (config.hardware && (thread->report.dormant || config.by_comm))
		settle_hardware(NULL);
	/* The totals of a PROGRAM so far are those of memprof's own child. */
	if (thread->report.dormant && config.fault_method == FAULTS_FROM_TOTALS)
		thread->report.totals_before = fault_totals(task);
	thread->report.dormant = false;
	thread->report.is_32_bit = is_32_bit(task);
	thread->mm = thread->report.tid = 0;
	if (config.calls)
		remember_break(task);
	if (config.classify)
		survey_new_program(thread);
	return 0;
}

SEC("tp_btf/sched_process_exit")
int on_exit(const __u64 *arguments)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct thread *thread = followed_thread(task);

	if (!thread)
		return 0;
	if (config.hardware)
		settle_hardware(counted_thread(task));
	note_memory(task, &thread->report);
	describe(task, thread);
	thread->report.thread_exited = true;
	thread->report.process_exited = !task->signal->live.counter;
	thread->report.memory_at_exit = task->mm != NULL;
	if (submit(&exits, &thread->report, report_size()))
		__sync_fetch_and_add(&lost_threads, 1);
	return 0;
}

SEC("tp_btf/sched_switch")
int on_switch(const __u64 *arguments)
{
	struct thread *leaving = counted_thread((void *)arguments[1]);

	/* A name or a cgroup may change while a thread runs, and it will need a fresh start. */
	if (leaving || followed_thread((void *)arguments[2]))
		settle_hardware(leaving);
	return 0;
}

/* User space runs this on each CPU at the end of a window. */
SEC("raw_tp")
int settle_cpu(void *unused)
{
	settle_hardware(counted_thread(bpf_get_current_task_btf()));
	return 0;
}

/* User space runs this once, in its own context, before any other program. */
SEC("raw_tp")
int learn_namespace(void *unused)
{
	struct pid *pid = BPF_CORE_READ((struct task_struct *)bpf_get_current_task(), thread_pid);
	struct upid *upid;

	pid_level = BPF_CORE_READ(pid, level);
	upid = upid_at(pid, pid_level);
	pid_namespace = (__u64)BPF_CORE_READ(upid, ns);
	return 0;
}

/* Begins to follow the threads that exist. Writes a byte for each that is new. */
SEC("iter/task")
int adopt_threads(struct bpf_iter__task *iteration)
{
	struct task_struct *task = iteration->task;
	struct thread *thread;
	bool named;
	__u64 id;

	if (!task || (task->flags & (PF_KTHREAD | PF_EXITING)) ||
	    bpf_task_storage_get(&threads, task, NULL, 0))
		return 0;
	id = visible_id(config.by_thread ? task : task->group_leader);
	named = bpf_map_lookup_elem(&named_tasks, &id);
	if (config.by_task && !named)
		return 0;
	thread = follow(task, true);
	if (!thread)
		return 0;
	thread->report.dormant = config.from_exec;
	thread->report.is_32_bit = is_32_bit(task);
	thread->adopted = named && config.by_comm && !has_the_name(task);
	bpf_seq_write(iteration->meta->seq, &named, sizeof(named));
	return 0;
}

SEC("iter/task")
int report_threads(struct bpf_iter__task *iteration)
{
	struct task_struct *task = iteration->task;
	struct thread *thread = task ? followed_thread(task) : NULL;

	if (!thread)
		return 0;
	describe(task, thread);
	bpf_seq_write(iteration->meta->seq, &thread->report, report_size());
	return 0;
}
