// SPDX-License-Identifier: GPL-2.0-only
/*
 * Sends the start and the end of each stall. The kernel marks its stalls with psi_memstall_enter()
 * and psi_memstall_leave(), so kprobes on those see them all. Without kprobes, tracepoints give
 * reclaim and compaction, and context switches give the waits of a task that has the mark.
 * One walk over all threads finds the stalls that began before the run.
 */
#include <linux/ptrace.h>

#include "core/lib/bpf/kernel_memcg.h"
#include "profilers/stalls/shared.h"

#include <bpf/bpf_tracing.h>

/*
 * The owner of a stall is the hook that must end it: one of these, the kind of a pair of
 * tracepoints, or the address of the flags that psi_memstall_enter() was given.
 */
enum {
	OWNER_SWITCH = NR_STALL_KINDS,
	OWNER_OUTERMOST_LEAVE,
};

char program_license[] SEC("license") = "GPL";

/* Stalls nest, as when a swap-in must reclaim. Only the outermost counts, and its owner ends it. */
struct open_stall {
	struct stall_mark mark;
	__u64 owner;
};

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 16384);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(struct open_stall));
} open_stalls SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_PERF_EVENT_ARRAY);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(__u32));
} starts SEC(".maps"), ends SEC(".maps");

bool has_kprobes;
__u64 nr_dropped;

static __always_inline int start(void *context, __u64 owner, __u32 kind, __u64 caller)
{
	struct task_struct *task = (void *)bpf_get_current_task();
	__u32 thread = bpf_get_current_pid_tgid();
	struct open_stall *outer = bpf_map_lookup_elem(&open_stalls, &thread);
	struct stall_start start = { { thread, kind }, { caller } };
	struct open_stall stall;

	/* An owner that comes again has missed its end. */
	if (outer && outer->owner != owner) {
		outer->mark.kind = outer->mark.kind ?: kind;
		return 0;
	}
	/* kswapd and kcompactd have the mark too, but nobody waits for them. */
	if ((kind && has_kprobes) || (BPF_CORE_READ(task, flags) & PF_KTHREAD) ||
	    !is_in_chosen_cgroup(task))
		return 0;
	start.mark.token = bpf_ktime_get_ns();
	stall = (struct open_stall){ start.mark, owner };
	bpf_get_stack(context, &start.callers[1], sizeof(start.callers) - sizeof(caller), 0);
	if (bpf_map_update_elem(&open_stalls, &thread, &stall, BPF_ANY))
		(void)__atomic_fetch_add(&nr_dropped, 1, __ATOMIC_RELAXED);
	else if (bpf_perf_event_output(context, &starts, BPF_F_CURRENT_CPU, &start, sizeof(start)))
		bpf_map_delete_elem(&open_stalls, &thread);
	return 0;
}

static __always_inline int end(void *context, __u32 thread, __u64 owner)
{
	struct open_stall *stall = bpf_map_lookup_elem(&open_stalls, &thread);
	struct stall_mark mark;

	if (!stall || stall->owner != owner)
		return 0;
	mark = stall->mark;
	bpf_map_delete_elem(&open_stalls, &thread);
	bpf_perf_event_output(context, &ends, BPF_F_CURRENT_CPU, &mark, sizeof(mark));
	return 0;
}

/* At a function's entry, a walk of frame pointers misses the caller. */
SEC("kprobe/psi_memstall_enter")
int on_enter(struct pt_regs *registers)
{
	__u64 caller = PT_REGS_RET(registers);

#ifdef __TARGET_ARCH_x86
	bpf_probe_read_kernel(&caller, sizeof(caller), (void *)caller);
#endif
	return start(registers, PT_REGS_PARM1(registers), STALL_OTHER, caller);
}

SEC("kprobe/psi_memstall_leave")
int on_leave(struct pt_regs *registers)
{
	__u32 thread = bpf_get_current_pid_tgid();
	__u64 flags = PT_REGS_PARM1(registers), is_nested;

	/* psi_memstall_enter() has saved there whether the thread was stalled already. */
	if (!bpf_probe_read_kernel(&is_nested, sizeof(is_nested), (void *)flags) && !is_nested)
		end(registers, thread, OWNER_OUTERMOST_LEAVE);
	return end(registers, thread, flags);
}

#define PAIR(name, tracepoint, kind)                                   \
	SEC("raw_tp/" tracepoint "_begin")                             \
	int name##_begin(void *context)                                \
	{                                                              \
		return start(context, kind, kind, 0);                  \
	}                                                              \
	SEC("raw_tp/" tracepoint "_end")                               \
	int name##_end(void *context)                                  \
	{                                                              \
		return end(context, bpf_get_current_pid_tgid(), kind); \
	}

PAIR(direct_reclaim, "mm_vmscan_direct_reclaim", STALL_DIRECT_RECLAIM)
PAIR(limit_reclaim, "mm_vmscan_memcg_reclaim", STALL_LIMIT_RECLAIM)
PAIR(compaction, "mm_compaction", STALL_COMPACTION)

static __always_inline bool is_marked(struct task_struct *task)
{
	return bpf_core_field_exists(task->in_memstall) &&
	       BPF_CORE_READ_BITFIELD_PROBED(task, in_memstall);
}

SEC("raw_tp/sched_switch")
int on_switch(struct bpf_raw_tracepoint_args *context)
{
	struct task_struct *previous = (void *)context->args[1], *next = (void *)context->args[2];

	if (is_marked(next))
		end(context, BPF_CORE_READ(next, pid), OWNER_SWITCH);
	return is_marked(previous) ? start(context, OWNER_SWITCH, STALL_OTHER, 0) : 0;
}

/* A running thread may be past the hook that ends its stall. A sleeping thread is not. */
static __always_inline bool sleeps_in_stall(struct task_struct *task)
{
	return is_marked(task) && !BPF_CORE_READ(task, on_rq);
}

/* User space runs this once, in its own context, when the other programs can send records. */
SEC("iter/task")
int find_earlier_stalls(struct bpf_iter__task *iteration)
{
	struct task_struct *task = iteration->task, *reader = (void *)bpf_get_current_task();
	__u32 level = BPF_CORE_READ(reader, thread_pid, level), thread;
	struct earlier_stall found = {};
	struct open_stall stall, *kept;
	struct upid *process_id, *thread_id;

	if (!task || !sleeps_in_stall(task) || (BPF_CORE_READ(task, flags) & PF_KTHREAD) ||
	    !is_in_chosen_cgroup(task))
		return 0;
	thread = BPF_CORE_READ(task, pid);
	found.mark = (struct stall_mark){ thread, STALL_OTHER, bpf_ktime_get_ns() };
	process_id = upid_at(BPF_CORE_READ(task, group_leader, thread_pid), level);
	thread_id = upid_at(BPF_CORE_READ(task, thread_pid), level);
	found.pid = BPF_CORE_READ(process_id, nr);
	found.tid = BPF_CORE_READ(thread_id, nr);
	bpf_core_read_str(found.comm, sizeof(found.comm), &task->comm);
	bpf_get_task_stack(task, found.callers, sizeof(found.callers), 0);
	stall = (struct open_stall){ found.mark,
				     has_kprobes ? OWNER_OUTERMOST_LEAVE : OWNER_SWITCH };
	if (bpf_map_update_elem(&open_stalls, &thread, &stall, BPF_NOEXIST))
		return 0;
	/*
	 * The thread may have woken before the entry was there, and then nothing would end it. If
	 * the output buffer is full, the kernel calls this program again for the same thread.
	 */
	if (sleeps_in_stall(task) && !bpf_seq_write(iteration->meta->seq, &found, sizeof(found)))
		return 0;
	kept = bpf_map_lookup_elem(&open_stalls, &thread);
	if (kept && kept->mark.token == found.mark.token)
		bpf_map_delete_elem(&open_stalls, &thread);
	return 0;
}
