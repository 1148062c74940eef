// SPDX-License-Identifier: GPL-2.0-only
/*
 * Reports OOM kills. The killer sends SIGKILL and then marks its victim, on one CPU and with the
 * victim locked. Only the first tracepoint gives the task on every kernel, and only the second is
 * sure to mean an OOM kill.
 */
#include "core/lib/bpf/kernel_memcg.h"
#include "profilers/oom/shared.h"

enum {
	SIGKILL = 9,
	SEND_SIG_PRIV = 1,
	MAX_PID_LEVELS = 8,
};

char program_license[] SEC("license") = "GPL";

struct pending_kill {
	__u64 task, task_id, killer;
	struct oom_victim victim;
};

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(struct pending_kill));
} pending_kills SEC(".maps");

/* The threads whose latest reclaim was a cgroup's. Each kind of OOM follows its kind of reclaim. */
struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, 8192);
	__uint(key_size, sizeof(__u64));
	__uint(value_size, sizeof(__u8));
} at_cgroup_limit SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_PERF_EVENT_ARRAY);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(__u32));
} outputs SEC(".maps");

__u32 namespace_inode;
bool is_v1; /* v2 keeps another counter in the place of memsw */
__u32 verdicts[NR_VERDICTS];

SEC("raw_tp/mm_vmscan_memcg_reclaim_end")
int on_cgroup_reclaim(void *context)
{
	__u64 thread = bpf_get_current_pid_tgid();
	__u8 yes = 1;

	if (!bpf_map_lookup_elem(&at_cgroup_limit, &thread))
		bpf_map_update_elem(&at_cgroup_limit, &thread, &yes, BPF_ANY);
	return 0;
}

SEC("raw_tp/mm_vmscan_direct_reclaim_end")
int on_direct_reclaim(void *context)
{
	__u64 thread = bpf_get_current_pid_tgid();

	bpf_map_delete_elem(&at_cgroup_limit, &thread);
	return 0;
}

static __always_inline __u32 visible_pid(struct task_struct *leader)
{
	struct pid *pid = BPF_CORE_READ(leader, thread_pid);
	/* Otherwise clang 19 merges the two bounds into one that older verifiers cannot follow. */
	volatile __u32 level = BPF_CORE_READ(pid, level);

	for (__u32 i = 0; i < MAX_PID_LEVELS && i <= level; i++) {
		struct upid *number = upid_at(pid, i);

		if (BPF_CORE_READ(number, ns, ns.inum) == namespace_inode)
			return BPF_CORE_READ(number, nr);
	}
	return 0;
}

static __always_inline void read_memory(struct oom_victim *victim, struct mm_struct *mm)
{
	struct mm_struct___percpu *percpu = (void *)mm;

	if (!bpf_core_field_exists(percpu->rss_stat[0].count)) {
		bpf_core_read(victim->pages, sizeof(victim->pages),
			      &((struct mm_struct___atomic *)mm)->rss_stat);
		return;
	}
	victim->pages[VICTIM_FILE] = BPF_CORE_READ(percpu, rss_stat[VICTIM_FILE].count);
	victim->pages[VICTIM_ANON] = BPF_CORE_READ(percpu, rss_stat[VICTIM_ANON].count);
	victim->pages[VICTIM_SWAP] = BPF_CORE_READ(percpu, rss_stat[VICTIM_SWAP].count);
	victim->pages[VICTIM_SHMEM] = BPF_CORE_READ(percpu, rss_stat[VICTIM_SHMEM].count);
}

/* Takes the counter if it has less room than the one before. Without swap, both are as full. */
static __always_inline void weigh_limit(struct oom_victim *victim, struct page_counter *counter,
					__u64 id, bool has_swap)
{
	__s64 max = BPF_CORE_READ(counter, max), usage = BPF_CORE_READ(counter, usage.counter);

	if (max - usage >= (__s64)(victim->limit_pages - victim->charged_pages))
		return;
	victim->limit_id = id;
	victim->limit_name = victim->nr_names;
	victim->limit_pages = max;
	victim->charged_pages = usage;
	victim->limit_has_swap = has_swap;
}

static __always_inline void read_cgroups(struct oom_victim *victim, struct task_struct *task)
{
	struct cgroup_subsys_state *state = memcg_of(task);

	victim->limit_pages = ~0ULL >> 1;
	victim->charged_pages = victim->nr_names = 0;
	for (int i = 0; i < NR_CGROUP_NAMES; i++) {
		struct kernfs_node *folder = BPF_CORE_READ(state, cgroup, kn);
		struct mem_cgroup *memcg = (void *)state;
		__u64 id = BPF_CORE_READ(folder, id);

		/* The root has no name and no limit. */
		state = BPF_CORE_READ(state, parent);
		if (!state)
			break;
		bpf_probe_read_kernel_str(victim->names[i], CGROUP_NAME_SIZE,
					  BPF_CORE_READ(folder, name));
		weigh_limit(victim, &memcg->memory, id, false);
		if (bpf_core_field_exists(memcg->memsw) && is_v1)
			weigh_limit(victim, &memcg->memsw, id, true);
		victim->nr_names++;
	}
}

/* The victim cannot begin to exit before this returns, since its signals are locked. */
SEC("raw_tp/signal_generate")
int on_signal(struct bpf_raw_tracepoint_args *context)
{
	struct task_struct *task = (void *)context->args[2], *leader;
	struct pending_kill *kill;
	__u32 first = 0, pid;

	if ((int)context->args[0] != SIGKILL || context->args[1] != SEND_SIG_PRIV)
		return 0;
	kill = bpf_map_lookup_elem(&pending_kills, &first);
	if (!kill)
		return 0;
	kill->victim.is_in_chosen_cgroup = is_in_chosen_cgroup(task);
	leader = BPF_CORE_READ(task, group_leader);
	kill->task = context->args[2];
	kill->task_id = BPF_CORE_READ(task, pid);
	kill->killer = bpf_get_current_pid_tgid();
	kill->victim.pid = pid = visible_pid(leader);
	bpf_core_read_str(kill->victim.comm, sizeof(kill->victim.comm), &leader->comm);
	read_memory(&kill->victim, BPF_CORE_READ(task, mm));
	read_cgroups(&kill->victim, task);
	/* memory.oom.group kills the first victim twice. */
	if (verdicts[pid % NR_VERDICTS] >> 2 != pid)
		verdicts[pid % NR_VERDICTS] = VERDICT_ENTRY(pid, VERDICT_PENDING);
	return 0;
}

/* Its argument is a task or its id, by the kernel. A task that exits anyway is marked unkilled. */
SEC("raw_tp/mark_victim")
int on_victim(struct bpf_raw_tracepoint_args *context)
{
	__u64 thread = bpf_get_current_pid_tgid(), marked = context->args[0];
	struct pending_kill *kill;
	__u32 first = 0, pid;

	kill = bpf_map_lookup_elem(&pending_kills, &first);
	if (!kill || kill->killer != thread || (marked != kill->task && marked != kill->task_id))
		return 0;
	kill->killer = 0;
	pid = kill->victim.pid;
	kill->victim.is_at_cgroup_limit = 0;
	if (bpf_map_lookup_elem(&at_cgroup_limit, &thread))
		kill->victim.is_at_cgroup_limit = 1;
	verdicts[pid % NR_VERDICTS] = VERDICT_ENTRY(
		pid, kill->victim.is_at_cgroup_limit ? VERDICT_CGROUP_LIMIT : VERDICT_MACHINE);
	bpf_perf_event_output(context, &outputs, BPF_F_CURRENT_CPU, &kill->victim,
			      sizeof(kill->victim));
	return 0;
}
