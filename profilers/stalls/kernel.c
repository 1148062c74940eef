// SPDX-License-Identifier: GPL-2.0-only
#include <bpf/bpf.h>

#include "core/lib/base/file.h"
#include "core/lib/bpf/machine_wide.h"
#include "profilers/stalls/kernel.h"

#include "profilers/stalls/stalls.skel.h"

const struct mp_event stall_start_event = { "the starts of stalls" };
const struct mp_event stall_end_event = { "the ends of stalls" };

#define ATTACH(bpf, name) \
	(((bpf)->links.name = bpf_program__attach((bpf)->progs.name)) ? 0 : -errno)

static void note_missing_marks(void)
{
	auto_buf struct buf text = {};

	if (file_read(&text, "/proc/pressure/memory"))
		mp_note("this kernel has neither kprobes nor PSI, so stalls sees only reclaim and compaction; to see all stalls, boot the kernel with psi=1");
}

/* Each end is attached before its start. A kernel may have been built without compaction. */
static int attach(struct stalls_bpf *bpf, enum stall_method method)
{
	int err = 0;

	if (method != STALL_METHOD_TRACEPOINTS) {
		err = ATTACH(bpf, on_leave) ?: ATTACH(bpf, on_enter);
		bpf->bss->has_kprobes = !err;
	}
	if (err && method == STALL_METHOD_KPROBES)
		return mp_error(
			-err,
			"cannot put a kprobe on psi_memstall_enter(): %m; leave out --method");
	err = 0;
	if (!bpf->bss->has_kprobes) {
		note_missing_marks();
		err = ATTACH(bpf, on_switch) ?: ATTACH(bpf, direct_reclaim_end);
		err = err ?: ATTACH(bpf, limit_reclaim_end);
		(void)ATTACH(bpf, compaction_end);
	}
	err = err ?: ATTACH(bpf, direct_reclaim_begin) ?: ATTACH(bpf, limit_reclaim_begin);
	(void)ATTACH(bpf, compaction_begin);
	return err ? machine_wide_error(err, "stalls") : 0;
}

static int open_outputs(struct mp_node *node)
{
	int err = mp_open_event(node, &machine_wide_output, &stall_start_event);

	err = err ?: mp_open_event(node, &machine_wide_output, &stall_end_event);
	if (err)
		return err;
	/* BPF chooses the cgroups, and the core the tasks. */
	if (mp_target_is_tasks(mp_target(node)))
		err = mp_tune_input(node, &stall_start_event, MP_INPUT_ON_CPUS);
	err = err   ?:
		      mp_tune_input(node, &stall_end_event,
				    MP_INPUT_ALL_PROCESSES | MP_INPUT_NO_STACKS);
	return err ? machine_wide_error(err, "stalls") : 0;
}

int stall_kernel_open(struct stall_kernel *kernel, struct mp_node *node, enum stall_method method)
{
	const struct mp_cgroups *cgroups = &mp_target(node)->cgroups;
	int err;

	kernel->bpf = stalls_bpf__open_and_load();
	if (!kernel->bpf)
		return machine_wide_error(-errno, "stalls");
	kernel->bpf->bss->has_chosen_cgroups = cgroups->nr;
	mp_need_symbols(node);
	err = machine_wide_choose_cgroups(kernel->bpf->maps.chosen_cgroups, cgroups);
	return err ?: open_outputs(node) ?: attach(kernel->bpf, method);
}

int stall_kernel_start(struct stall_kernel *kernel, struct mp_node *node)
{
	const struct stalls_bpf *bpf = kernel->bpf;
	int err = mp_for_each_descriptor(node, &stall_end_event, machine_wide_connect,
					 bpf->maps.ends);

	return err   ?:
		       mp_for_each_descriptor(node, &stall_start_event, machine_wide_connect,
					      bpf->maps.starts);
}

int stall_kernel_find_earlier(struct stall_kernel *kernel, struct buf *found)
{
	int err = ATTACH(kernel->bpf, find_earlier_stalls);
	auto_close int fd =
		err ?: bpf_iter_create(bpf_link__fd(kernel->bpf->links.find_earlier_stalls));

	err = fd < 0 ? fd : file_read_fd(found, fd);
	return err ? mp_error(-err, "cannot list the stalled threads with BPF: %m") : 0;
}

void stall_kernel_renew_cgroups(struct stall_kernel *kernel, struct mp_node *node)
{
	machine_wide_renew_cgroups(kernel->bpf->maps.chosen_cgroups, &mp_target(node)->cgroups);
}

void stall_kernel_fini(struct stall_kernel *kernel)
{
	stalls_bpf__destroy(take(kernel->bpf));
	map_fini(&kernel->kinds, NULL);
}

void stall_kernel_count_lost(struct stall_kernel *kernel, struct mp_node *node)
{
	u64 before = kernel->nr_dropped;

	kernel->nr_dropped = kernel->bpf->bss->nr_dropped;
	mp_add_lost(node, kernel->nr_dropped - before);
}

/* Parts of the names of kernel functions. The first part that a name contains decides. */
static const struct rule {
	const char *part;
	enum stall_kind kind;
	bool has_tracepoint; /* reclaim or compaction begins in this function */
} rules[] = {
	{ "try_to_free_mem_cgroup_pages", STALL_LIMIT_RECLAIM, true },
	{ "try_to_free_pages", STALL_DIRECT_RECLAIM, true },
	{ "try_to_compact_pages", STALL_COMPACTION, true },
	{ "reclaim_high", STALL_HIGH_RECLAIM },
	{ "over_high", STALL_HIGH_THROTTLE },
	{ "try_charge", STALL_LIMIT_RECLAIM },
	{ "direct_compact", STALL_COMPACTION },
	{ "__alloc_", STALL_DIRECT_RECLAIM },
	{ "swap", STALL_SWAP_IN },
	{ "filemap_", STALL_REFAULT },
	{ "read", STALL_REFAULT },
	{ "page_cache", STALL_REFAULT },
	{ "wait_bit", STALL_REFAULT },
	{ "page_bit", STALL_REFAULT },
	{ "", STALL_OTHER },
};

/* NULL means that memory has run out. */
static const struct rule *rule_at(struct stall_kernel *kernel, struct mp_node *node,
				  const struct mp_record *record, u64 address)
{
	const struct rule *rule = map_get(&kernel->kinds, address);
	const struct mp_stack *stack;
	struct mp_frames frames;
	const char *function;

	if (rule)
		return rule;
	stack = mp_stack_at(node, record, address - 1);
	if (!stack || mp_stack_frames(node, stack, &frames))
		return NULL;
	function = frames.nr ? frames.items[frames.nr - 1].function : NULL;
	for (rule = rules; !strstr(function ?: "", rule->part);)
		rule++;
	return map_put(&kernel->kinds, address, (void *)rule) ? NULL : rule;
}

/* The innermost caller decides, except that a swap-in waits in the same code as a refault. */
int stall_kernel_guess_kind(struct stall_kernel *kernel, struct mp_node *node,
			    const struct mp_record *record, const struct stall_start *start)
{
	enum stall_kind kind = STALL_OTHER;

	array_for_each(caller, start->callers) {
		const struct rule *rule;

		if (!*caller)
			continue;
		rule = rule_at(kernel, node, record, *caller);
		if (!rule)
			return -ENOMEM;
		if (rule->has_tracepoint)
			continue;
		if (!kind || rule->kind == STALL_SWAP_IN)
			kind = rule->kind;
		if (kind && kind != STALL_REFAULT)
			break;
	}
	return stall_kind_of(kind, start->mark.kind);
}

/*
 * A thread may sleep deep inside reclaim, where the names of the functions would suggest a swap-in
 * or a refault. So only the callers of the reclaim count, as they do for a stall that is seen to
 * begin.
 */
int stall_kernel_guess_earlier_kind(struct stall_kernel *kernel, struct mp_node *node,
				    const struct mp_record *record,
				    const struct earlier_stall *stall)
{
	struct stall_start start = {};
	size_t first = 0;

	for (size_t i = 0; i < NR_SLEEP_CALLERS && stall->callers[i]; i++) {
		const struct rule *rule = rule_at(kernel, node, record, stall->callers[i]);

		if (!rule)
			return -ENOMEM;
		if (rule->has_tracepoint) {
			start.mark.kind = rule->kind;
			first = i + 1;
		}
	}
	memcpy(start.callers, stall->callers + first,
	       MIN(NR_SLEEP_CALLERS - first, NR_STALL_CALLERS) * sizeof(*start.callers));
	return stall_kernel_guess_kind(kernel, node, record, &start);
}

/* The reading of a page may reclaim too, and stays a refault or a swap-in. */
enum stall_kind stall_kind_of(enum stall_kind guess, enum stall_kind told)
{
	if (!told || guess == STALL_REFAULT || guess == STALL_SWAP_IN)
		return guess;
	if (told == STALL_LIMIT_RECLAIM &&
	    (guess == STALL_HIGH_THROTTLE || guess == STALL_HIGH_RECLAIM))
		return STALL_HIGH_RECLAIM;
	return told;
}
