// SPDX-License-Identifier: GPL-2.0-only
#include <bpf/bpf.h>
#include <sched.h>

#include "core/lib/perf/kernel_types.h"
#include "core/lib/proc/procfs.h"
#include "core/pushdown/follower.h"

enum {
	NR_IDS = 1 << 22, /* PID_MAX_LIMIT */
	MAX_MARKING_ROUNDS = 4,
	MARK = BPF_REG_7,
};

enum mark {
	MARK_NONE,
	MARK_TARGET,
	MARK_AT_EXEC,
};

const char *follower_obstacle(const struct mp_target *target)
{
	if (mp_target_is_tasks(target) && !proc_in_initial_pid_namespace())
		return "BPF sees the thread ids of the initial PID namespace";
	return NULL;
}

/* From Linux 5.11 on, BPF reads the task directly, and the newest kernels need no call for it. */
static bool has_typed_task(void)
{
	return kernel_type_id("bpf_get_current_task_btf", BTF_KIND_FUNC);
}

void follower_put_task_member(struct mp_bpf_code *code, int offset)
{
	code_call(code,
		  has_typed_task() ? BPF_FUNC_get_current_task_btf : BPF_FUNC_get_current_task);
	if (has_typed_task())
		code_load_part(code, BPF_REG_0, BPF_REG_0, offset, sizeof(u32));
	else
		code_read_kernel(code, BPF_REG_0, offset, sizeof(u32));
}

void follower_put_id(struct mp_bpf_code *code, bool of_process)
{
	if (has_typed_task()) {
		follower_put_task_member(
			code, kernel_member_offset("task_struct", of_process ? "tgid" : "pid"));
		return;
	}
	code_call(code, BPF_FUNC_get_current_pid_tgid);
	if (!of_process)
		code_alu_imm(code, BPF_LSH, BPF_REG_0, 32);
	code_alu_imm(code, BPF_RSH, BPF_REG_0, 32);
}

void follower_put_perf_context(struct mp_bpf_code *code)
{
	/* Before Linux 6.2 there are two, and software events are in the second. */
	int last = kernel_member_offset("task_struct", "perf_event_ctxp") +
		   kernel_member_size("task_struct", "perf_event_ctxp") - (int)sizeof(u64);

	code_call(code, BPF_FUNC_get_current_task);
	code_read_kernel(code, BPF_REG_0, last, sizeof(u64));
}

/* R1 = the address of the mark of the id in R0. */
static void put_mark_address(const struct follower *follower, struct mp_bpf_code *code)
{
	code_alu_imm(code, BPF_AND, BPF_REG_0, NR_IDS - 1);
	code_map_value(code, BPF_REG_1, follower->marks.fd);
	code_alu(code, BPF_ADD, BPF_REG_1, BPF_REG_0);
}

static void put_own_mark_address(const struct follower *follower, const struct mp_target *target,
				 struct mp_bpf_code *code)
{
	follower_put_id(code, !mp_target_is_threads(target));
	put_mark_address(follower, code);
}

/* task_newtask(task, clone_flags). Every new id gets its mark here, so no exit has to clear one. */
static void put_fork(const struct follower *follower, const struct mp_target *target,
		     struct mp_bpf_code *code)
{
	code_jumps done = {};
	size_t is_thread;

	put_own_mark_address(follower, target, code);
	code_load_part(code, MARK, BPF_REG_1, 0, 1);
	code_load(code, BPF_REG_0, HOOK_CONTEXT, sizeof(u64));
	is_thread = code_jump_imm(code, BPF_JSET, BPF_REG_0, CLONE_THREAD);
	if (!target->inherit)
		code_alu_imm(code, BPF_MOV, MARK, MARK_NONE);
	if (mp_target_is_threads(target))
		code_land(code, is_thread);
	else
		code_collect(code, &done, is_thread);
	code_load(code, BPF_REG_0, HOOK_CONTEXT, 0);
	code_read_kernel(code, BPF_REG_0, kernel_member_offset("task_struct", "pid"), sizeof(s32));
	put_mark_address(follower, code);
	code_store_part(code, BPF_REG_1, 0, MARK, 1);
	code_land_all(code, &done);
}

/* task_rename, which in an exec directly follows the enabling of PROGRAM's perf events. */
static void put_rename(const struct follower *follower, const struct mp_target *target,
		       struct mp_bpf_code *code)
{
	size_t other;

	put_own_mark_address(follower, target, code);
	code_load_part(code, MARK, BPF_REG_1, 0, 1);
	other = code_jump_imm(code, BPF_JNE, MARK, MARK_AT_EXEC);
	code_alu_imm(code, BPF_MOV, MARK, MARK_TARGET);
	code_store_part(code, BPF_REG_1, 0, MARK, 1);
	code_land(code, other);
}

/*
 * sched_process_exec(task, old_pid). The thread may have taken over the main thread's id, and a
 * set-user-ID program has lost its perf events.
 */
static void put_exec(const struct follower *follower, const struct mp_target *target,
		     struct mp_bpf_code *code)
{
	size_t has_events;

	if (mp_target_is_threads(target)) {
		code_load(code, BPF_REG_0, HOOK_CONTEXT, sizeof(u64));
		put_mark_address(follower, code);
	} else {
		put_own_mark_address(follower, target, code);
	}
	code_load_part(code, MARK, BPF_REG_1, 0, 1);
	follower_put_perf_context(code);
	has_events = code_jump_imm(code, BPF_JNE, BPF_REG_0, 0);
	code_alu_imm(code, BPF_MOV, MARK, MARK_NONE);
	code_land(code, has_events);
	put_own_mark_address(follower, target, code);
	code_store_part(code, BPF_REG_1, 0, MARK, 1);
}

static int open_cgroups(struct follower *follower, const struct mp_cgroups *cgroups)
{
	int err = map_open(&follower->cgroups_fd, BPF_MAP_TYPE_CGROUP_ARRAY, sizeof(u32),
			   sizeof(u32), cgroups->nr);

	for (u32 i = 0; !err && i < cgroups->nr; i++)
		err = bpf_map_update_elem(follower->cgroups_fd, &i, &cgroups->items[i].fd, BPF_ANY);
	return err;
}

int follower_open(struct follower *follower, const struct mp_target *target, hook_vec *hooks)
{
	static const struct {
		const char *name;
		void (*put)(const struct follower *follower, const struct mp_target *target,
			    struct mp_bpf_code *code);
	} programs[] = { { "task_newtask", put_fork },
			 { "task_rename", put_rename },
			 { "sched_process_exec", put_exec } };
	int err;

	if (!mp_target_is_tasks(target))
		return target->cgroups.nr ? open_cgroups(follower, &target->cgroups) : 0;
	err = shared_array_open(&follower->marks, NR_IDS, 1);
	if (err)
		return err;
	array_for_each(program, programs) {
		struct hook *hook = hooks_add(hooks, HOOK_RAW);

		if (!hook)
			return -ENOMEM;
		hook->name = program->name;
		program->put(follower, target, &hook->code);
	}
	return 0;
}

int follower_start(struct follower *follower, const struct mp_target *target)
{
	enum mark mark = mp_program_awaits_exec(target->program) ? MARK_AT_EXEC : MARK_TARGET;
	bool has_new = follower->marks.memory;
	int err = 0;

	/* A process that was not marked yet may have had a child meanwhile. */
	for (int round = 0; !err && has_new && round < MAX_MARKING_ROUNDS; round++) {
		struct mp_threads threads = {};

		err = mp_target_list_threads(target, &threads);
		has_new = false;
		vec_for_each(thread, &threads) {
			int id = mp_target_is_threads(target) ? thread->tid : thread->pid;
			char *own = &follower->marks.memory[id & (NR_IDS - 1)];

			has_new |= *own == MARK_NONE && target->inherit;
			*own = (char)mark;
		}
		vec_fini(&threads);
	}
	return err;
}

void follower_put_test(const struct follower *follower, const struct mp_target *target,
		       const char *event, struct mp_bpf_code *code, code_jumps *others)
{
	/* If another tool used this tracepoint first, put_rename()'s program runs after this one.
	 */
	bool is_rename = strcmp(event, "task:task_rename") == 0;
	code_jumps inside = {};

	if (mp_target_is_tasks(target)) {
		put_own_mark_address(follower, target, code);
		code_load_part(code, BPF_REG_0, BPF_REG_1, 0, 1);
		code_collect(code, others,
			     is_rename ? code_jump_imm(code, BPF_JEQ, BPF_REG_0, MARK_NONE) :
					 code_jump_imm(code, BPF_JNE, BPF_REG_0, MARK_TARGET));
		return;
	}
	for (size_t i = 0; i < target->cgroups.nr; i++) {
		bool is_last = i + 1 == target->cgroups.nr;

		code_map(code, BPF_REG_1, follower->cgroups_fd);
		code_alu_imm(code, BPF_MOV, BPF_REG_2, (s32)i);
		code_call(code, BPF_FUNC_current_task_under_cgroup);
		code_collect(code, is_last ? others : &inside,
			     code_jump_imm(code, is_last ? BPF_JNE : BPF_JEQ, BPF_REG_0, 1));
	}
	code_land_all(code, &inside);
}

void follower_close(struct follower *follower)
{
	shared_array_close(&follower->marks);
	close_bpf_fd(&follower->cgroups_fd);
}
