// SPDX-License-Identifier: GPL-2.0-only
/* The source that reads kernel events: --alloc and --free. */
#include <sys/syscall.h>

#include "core/lib/base/words.h"
#include "core/lib/symbols/address_space.h"
#include "profilers/heap/frees.h"
#include "profilers/heap/heap.h"

/* What the kernel's allocators return in place of a block. MAP_FAILED counts as an errno. */
#define ZERO_SIZE_PTR 16
#define MAX_ERRNO UINT64_C(4095)

/* A pidfd only tells how a process ended, so it must not use up the descriptors. */
#define MAX_PIDFDS 256

enum probe_value {
	VALUE_PTR,
	VALUE_SIZE,
	VALUE_OLD,
	NR_VALUES,
};

const char *const heap_probe_attributes[NR_VALUES + 1] = { "ptr", "size", "old" };

struct probe_input {
	bool is_free;
	bool is_of_kernel; /* its blocks belong to no process, whatever their addresses are */
	bool is_kprobe;
	bool shows_free_stack;		   /* in --events */
	bool is_system_wide;		   /* it also comes from processes outside the target */
	struct mp_expr *values[NR_VALUES]; /* or NULL */
};

/* An allocating call, from its entry to its return. */
struct pending_call {
	u64 size, old, time_ns;
	bool is_open;
};

struct heap_probes {
	struct heap *heap;
	struct map inputs;    /* by event */
	struct map calls;     /* by thread */
	struct map processes; /* by pid */
	bool misses_kernel_frees;
};

static const struct stack_entry no_entry;
static const struct mp_stack no_stack = { &no_entry, .cut = true };

static int process_of(struct heap_probes *probes, int pid, u64 time_ns, struct heap_process **out)
{
	int err;

	*out = map_get(&probes->processes, pid);
	if (*out)
		return 0;
	if (!pid && probes->misses_kernel_frees)
		mp_note("kernel blocks that are freed outside the target will seem to be live; to find leaks, run heap without a target");
	err = heap_process_begin(probes->heap,
				 &(struct heap_item){ HEAP_PROCESS, 0, time_ns, .begin.pid = pid },
				 out);
	if (err)
		return err;
	(*out)->has_older_blocks = true;
	if (pid && !mp_is_replay(probes->heap->node) && probes->processes.nr < MAX_PIDFDS)
		(*out)->pidfd = (int)syscall(SYS_pidfd_open, pid, 0);
	return map_put(&probes->processes, pid, *out);
}

static bool address_is_failure(u64 address)
{
	return !address || address >= -MAX_ERRNO;
}

/* The process that owns the block, or 0 for the kernel. */
static int owner_of(const struct probe_input *input, const struct mp_record *record, u64 address)
{
	bool is_kernel = address_is_failure(address) ? record->in_kernel && input->is_kprobe :
						       address_is_in_kernel(address);

	return is_kernel || (record->in_kernel && input->is_of_kernel) ? 0 : record->pid;
}

static int follow_task(struct heap_probes *probes, const struct mp_record *record)
{
	const struct mp_task_change *change = record->data;
	bool is_exec = record->event == &mp_rename_event && change->exec;
	struct heap_process *process;

	if (!is_exec && record->event != &mp_exit_event)
		return 0;
	free(map_remove(&probes->calls, record->tid));
	if (!record->pid || (!is_exec && !mp_process_has_exited(probes->heap->node, record->pid)))
		return 0;
	process = map_remove(&probes->processes, record->pid);
	if (!process)
		return 0;
	return heap_process_end(process, record->time_ns,
				is_exec ? (struct heap_end){ HEAP_EXECUTED } :
					  heap_process_exit_cause(process));
}

static int release(struct heap_probes *probes, const struct probe_input *input,
		   const struct mp_record *record, u64 address, u64 since_ns)
{
	struct heap_item item = { HEAP_FREE, 0, record->time_ns,
				  .block = { address, .tid = record->tid } };
	int pid = owner_of(input, record, address);
	struct heap_process *process = map_get(&probes->processes, pid);
	const struct allocation *block =
		process ? live_table_find(&process->blocks, address) : NULL;
	struct heap *heap = probes->heap;
	int err = 0;

	/* Another thread may have been given the address before realloc() returned. */
	if (block ? block->time_ns > since_ns : input->is_system_wide)
		return 0;
	if (block && heap->wants[REPORT_FREES])
		err = frees_add(process, block, record->stack ?: &no_stack, record->time_ns);
	err = err ?: process_of(probes, pid, record->time_ns, &process);
	heap->free_stack = input->shows_free_stack ? record->stack : NULL;
	err = err ?: heap_consume(process, &item, NULL);
	heap->free_stack = NULL;
	return err;
}

static int allocate(struct heap_probes *probes, const struct probe_input *input,
		    const struct mp_record *record, u64 address, const struct pending_call *call)
{
	bool has_block = !address_is_failure(address) && (address != ZERO_SIZE_PTR || call->size);
	bool has_failed = address_is_failure(address) && call->size;
	struct heap_item item = { has_block ? HEAP_ALLOC : HEAP_FAILED, 0, record->time_ns,
				  .block = { address, call->size, .tid = record->tid } };
	struct heap_process *process;
	int err = call->old && (has_block || !call->size) ?
			  release(probes, input, record, call->old, call->time_ns) :
			  0;

	if (err || (!has_block && !has_failed))
		return err;
	err = process_of(probes, owner_of(input, record, address), record->time_ns, &process);
	return err   ?:
		       heap_consume(
			       process, &item,
			       heap_find_site(process, record->stack ?: &no_stack, HEAP_BLOCKS));
}

int heap_probes_record(struct heap_probes *probes, const struct mp_record *record)
{
	const struct probe_input *input = map_get(&probes->inputs, (uintptr_t)record->event);
	u64 values[NR_VALUES] = {};
	struct pending_call call, *open;

	if (!input)
		return follow_task(probes, record);
	for (int i = 0; i < NR_VALUES; i++) {
		struct mp_value value = {};

		if (input->values[i])
			value = mp_expr_evaluate(input->values[i], record);
		if (value.missing)
			return 0;
		values[i] = value.integer;
	}
	if (input->is_free) {
		if (!values[VALUE_PTR] || (values[VALUE_PTR] == ZERO_SIZE_PTR && record->in_kernel))
			return 0;
		return release(probes, input, record, values[VALUE_PTR], UINT64_MAX);
	}
	call = (struct pending_call){ values[VALUE_SIZE], values[VALUE_OLD], record->time_ns,
				      true };
	if (input->values[VALUE_PTR] && input->values[VALUE_SIZE])
		return allocate(probes, input, record, values[VALUE_PTR], &call);

	open = map_ensure(&probes->calls, record->tid, sizeof(*open));
	if (!open)
		return -ENOMEM;
	/*
	 * If realloc() calls malloc(), the inner call counts, and replaces the outer call's block.
	 */
	if (input->values[VALUE_SIZE]) {
		if (open->is_open && !call.old)
			call.old = open->old;
		*open = call;
		return 0;
	}
	if (!open->is_open)
		return 0;
	open->is_open = false;
	return allocate(probes, input, record, values[VALUE_PTR], open);
}

static void free_input(void *value)
{
	struct probe_input *input = value;

	array_for_each(expr, input->values)
		mp_expr_free(*expr);
	free(input);
}

/*
 * A tracepoint of the kernel may name its blocks by page numbers or handles. System calls and the
 * tracepoints of mmap() give addresses in a process, and what a probe gives is known by its
 * address.
 */
static void find_owner(struct probe_input *input, const struct mp_event *event, const char *name)
{
	char kind[16];

	if (!event->tracepoint)
		return;
	snprintf(kind, sizeof(kind), "%.*s", (int)strcspn(name, ":"), name);
	input->is_kprobe = has_word("kprobe kretprobe", kind);
	/* The last test finds the probes that another tool has defined. */
	input->is_of_kernel = !input->is_kprobe &&
			      !has_word("syscalls raw_syscalls mmap uprobe uretprobe usdt", kind) &&
			      !(event->nr_fields && starts_with(event->fields[0].name, "__probe_"));
}

/* A graph, or a parent that sums by stack, would add the frees to the allocations. */
static bool shows_free_stack(const struct mp_node *node, const struct mp_event *event)
{
	if (mp_has_graph(node))
		return false;
	return mp_input_attribute(node, event, "stack") ||
	       (mp_wants_stacks(node) && !mp_is_nested(node));
}

static int add_input(struct heap_probes *probes, const struct mp_event *event, bool is_free)
{
	struct probe_input *input = map_ensure(&probes->inputs, (uintptr_t)event, sizeof(*input));
	struct mp_node *node = probes->heap->node;
	int err = input ? 0 : -ENOMEM;

	for (int i = 0; !err && i < NR_VALUES; i++) {
		const char *name = heap_probe_attributes[i],
			   *text = mp_input_attribute(node, event, name);

		err = text ? mp_expr_compile(node, text, event, MP_EXPR_VALUE, &input->values[i]) :
			     0;
		if (!err && text && mp_expr_type(input->values[i]) > MP_SIGNED)
			err = mp_usage_error("%s=%s of %s must be a whole number", name, text,
					     event->name);
	}
	if (err)
		return err;
	input->is_free = is_free;
	if (!input->values[VALUE_PTR] && (is_free || !input->values[VALUE_SIZE]))
		return mp_usage_error(
			"%s needs to be told which fields to read, as in '%s//ptr=FIELD/%s'; 'memprof trace -e %s help' lists them",
			is_free ? "--free" : "--alloc", event->name, is_free ? "" : "size=FIELD/",
			event->name);
	find_owner(input, event, mp_input_name(node, event));
	input->shows_free_stack = shows_free_stack(node, event);
	if (!is_free)
		return input->values[VALUE_PTR] ? mp_tune_input(node, event, MP_INPUT_STACKS) : 0;
	/* Any process, or an interrupt, may free what the kernel allocated for the target. */
	if ((input->is_of_kernel || input->is_kprobe) && mp_input_attr(node, event) &&
	    !mp_target_is_everything(mp_target(node))) {
		input->is_system_wide = !mp_tune_input(node, event, MP_INPUT_ALL_PROCESSES);
		probes->misses_kernel_frees |= !input->is_system_wide;
	}
	return probes->heap->wants[REPORT_FREES] ? mp_tune_input(node, event, MP_INPUT_STACKS) : 0;
}

static int open_selector(struct heap_probes *probes, const char *selector, bool is_free)
{
	struct mp_node *node = probes->heap->node;
	size_t first = mp_nr_inputs(node);
	int err = mp_open_selector(node, selector);

	for (size_t i = first; !err && mp_input(node, i); i++)
		err = add_input(probes, mp_input(node, i), is_free);
	return err;
}

static int check_pairs(const struct heap_probes *probes)
{
	const struct probe_input *input;
	bool has_entry = false, has_return = false;

	map_for_each(input, &probes->inputs) {
		has_entry |= !input->values[VALUE_PTR];
		has_return |= !input->is_free && !input->values[VALUE_SIZE];
	}
	if (has_entry == has_return)
		return 0;
	return mp_usage_error(
		"an --alloc event has no %s=; add that attribute, or add an event for the function's %s that has it",
		has_entry ? "ptr" : "size", has_entry ? "return" : "entry");
}

int heap_probes_open(struct heap *heap)
{
	struct heap_probes *probes = heap->probes = calloc(1, sizeof(*probes));
	struct mp_node *node = heap->node;
	int err;

	if (!probes)
		return -ENOMEM;
	probes->heap = heap;
	mp_need_symbols(node);
	err = mp_watch_tasks(node, MP_WATCH_CODE);
	vec_for_each(selector, &heap->allocs)
		err = err ?: open_selector(probes, *selector, false);
	vec_for_each(selector, &heap->frees)
		err = err ?: open_selector(probes, *selector, true);
	return err ?: check_pairs(probes);
}

void heap_probes_close(struct heap_probes *probes)
{
	if (!probes)
		return;
	map_fini(&probes->inputs, free_input);
	map_fini(&probes->calls, free);
	map_fini(&probes->processes, NULL);
	free(probes);
}
