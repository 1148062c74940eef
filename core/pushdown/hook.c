// SPDX-License-Identifier: GPL-2.0-only
#include <bpf/bpf.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#include "core/lib/perf/kernel_types.h"
#include "core/lib/perf/perf_open.h"
#include "core/pushdown/hook.h"

struct hook *hooks_add(hook_vec *hooks, enum hook_kind kind)
{
	struct hook *hook = calloc(1, sizeof(*hook));

	if (!hook || vec_push(hooks, hook)) {
		free(hook);
		return NULL;
	}
	hook->kind = kind;
	code_alu(&hook->code, BPF_MOV, HOOK_CONTEXT, BPF_REG_1);
	return hook;
}

static int load(struct hook *hook)
{
	const char *name =
		hook->kind == HOOK_SYS_ENTER ? "btf_trace_sys_enter" : "btf_trace_sys_exit";

	/*
	 * On a tracepoint, returning 0 would hide the event from all tools. On a fault, returning 0
	 * drops only memprof's sample.
	 */
	code_alu_imm(&hook->code, BPF_MOV, BPF_REG_0, hook->kind == HOOK_TRACEPOINT);
	code_exit(&hook->code);
	switch (hook->kind) {
	case HOOK_RAW:
		return code_load_program(&hook->code, BPF_PROG_TYPE_RAW_TRACEPOINT, 0);
	case HOOK_TRACEPOINT:
		return code_load_program(&hook->code, BPF_PROG_TYPE_TRACEPOINT, 0);
	case HOOK_FAULT:
		return code_load_program(&hook->code, BPF_PROG_TYPE_PERF_EVENT, 0);
	default:
		return code_load_program(&hook->code, BPF_PROG_TYPE_TRACING,
					 kernel_type_id(name, BTF_KIND_TYPEDEF));
	}
}

static int keep_fd(int *to, int fd)
{
	*to = MAX(fd, 0);
	return MIN(fd, 0);
}

static int link_to_event(struct hook *hook)
{
	return keep_fd(&hook->link_fd,
		       bpf_link_create(hook->program_fd, hook->event_fd, BPF_PERF_EVENT, NULL));
}

int hook_attach(struct hook *hook)
{
	/* A tracepoint runs the program for all tasks, though the event that holds it is disabled.
	 */
	struct perf_event_attr attr = { PERF_TYPE_TRACEPOINT, sizeof(attr), hook->tracepoint_id,
					.disabled = 1 };
	int err = keep_fd(&hook->program_fd, load(hook));

	code_fini(&hook->code);
	if (err || hook->kind == HOOK_FAULT)
		return err;
	if (hook->kind != HOOK_TRACEPOINT)
		return keep_fd(&hook->link_fd,
			       bpf_raw_tracepoint_open(hook->name, hook->program_fd));
	err = keep_fd(&hook->event_fd, perf_open_in_group(&attr, 0, -1, -1, 0));
	if (err)
		return err;
	if (!hook->is_syscall && !link_to_event(hook)) {
		close_bpf_fd(&hook->link_fd);
		return 0;
	}
	/*
	 * The program stays attached until the run ends. Before Linux 5.15, there is no link that
	 * could detach it.
	 */
	hook->link_fd = hook->event_fd;
	hook->event_fd = 0;
	return ioctl(hook->link_fd, PERF_EVENT_IOC_SET_BPF, hook->program_fd) ? -errno : 0;
}

int hook_start(struct hook *hook)
{
	int err = hook->event_fd ? link_to_event(hook) : 0;

	hook_take_missed(hook);
	return err ? mp_error(-err, "cannot attach a BPF program to a tracepoint: %m") : 0;
}

u64 hook_take_missed(struct hook *hook)
{
	struct bpf_prog_info info = {};
	u64 before = hook->nr_missed;

	if (!bpf_obj_get_info_by_fd(hook->program_fd, &info, &(u32){ sizeof(info) }))
		hook->nr_missed = info.recursion_misses;
	return hook->nr_missed - before;
}

bool hook_counts_missed_records(void)
{
	/* The same series of patches added both. */
	return kernel_has_parameter("bpf_get_perf_event_info", "missed");
}

void hooks_fini(hook_vec *hooks)
{
	vec_for_each(hook, hooks) {
		close_bpf_fd(&(*hook)->link_fd);
		close_bpf_fd(&(*hook)->event_fd);
		close_bpf_fd(&(*hook)->program_fd);
		code_fini(&(*hook)->code);
		free(*hook);
	}
	vec_fini(hooks);
}

int map_open(int *fd, enum bpf_map_type type, size_t key_size, size_t value_size, size_t nr_items)
{
	const struct bpf_map_create_opts options = {
		.sz = sizeof(options),
		.map_flags = type == BPF_MAP_TYPE_ARRAY ? BPF_F_MMAPABLE : 0,
	};

	return keep_fd(fd,
		       bpf_map_create(type, "memprof", key_size, value_size, nr_items, &options));
}

int shared_array_open(struct shared_array *array, size_t item_size, size_t nr_items)
{
	int err = map_open(&array->fd, BPF_MAP_TYPE_ARRAY, sizeof(u32), item_size, nr_items);
	void *memory;

	if (err)
		return err;
	array->size = item_size * nr_items;
	memory = mmap(NULL, array->size, PROT_READ | PROT_WRITE, MAP_SHARED, array->fd, 0);
	if (memory == MAP_FAILED)
		return -errno;
	array->memory = memory;
	return 0;
}

void shared_array_close(struct shared_array *array)
{
	if (array->memory)
		munmap(take(array->memory), array->size);
	close_bpf_fd(&array->fd);
}

void close_bpf_fd(int *fd)
{
	if (*fd)
		close(*fd);
	*fd = 0;
}
