// SPDX-License-Identifier: GPL-2.0-only
#include <bpf/bpf.h>
#include <sched.h>
#include <sys/stat.h>

#include <memprof/symbols.h>

#include "core/lib/perf/bpf_code.h"
#include "core/lib/perf/perf_open.h"
#include "core/lib/proc/procfs.h"
#include "profilers/bp-watch/kernel.h"

#include "profilers/bp-watch/watch.skel.h"

enum {
	CONTEXT = BPF_REG_6,
	TRAP = BPF_REG_7,
	KEY_SLOT = -8,
	DEEP_STACK_BYTES = 8192,
};

static const struct mp_event trap_events[NR_STACK_DEPTHS] = {
	[STACK_NONE] = { "bp-watch's hits" },
	[STACK_SHORT] = { "bp-watch's hits with short stacks" },
	[STACK_DEEP] = { "bp-watch's hits with deep stacks" },
};

struct filter_context {
	const struct watchpoint *watchpoint;
	u32 needed; /* the trap_flags without which the filter cannot be tested */
};

static int set_program(struct watch_kernel *kernel, u32 index, int fd)
{
	return bpf_map_update_elem(bpf_map__fd(kernel->bpf->maps.programs), &index, &fd, BPF_ANY);
}

const char *watch_kernel_load(struct watch_kernel *kernel)
{
	struct perf_event_attr dummy = perf_dummy_attr();
	struct stat namespace = {};

	if (!IS_X86)
		return "on arm64, BPF can make a watchpoint trap forever";
	kernel->bpf = watch_bpf__open_and_load();
	if (!kernel->bpf && errno != EPERM)
		return "the kernel refuses the BPF program";
	if (!kernel->bpf || perf_probe(&dummy, -1, sched_getcpu()) ||
	    set_program(kernel, SUBMIT_PROGRAM, bpf_program__fd(kernel->bpf->progs.submit))) {
		watch_kernel_fini(kernel);
		return "BPF needs root, or CAP_BPF and CAP_PERFMON";
	}
	if (!proc_in_initial_pid_namespace())
		stat("/proc/self/ns/pid", &namespace);
	kernel->bpf->bss->namespace_device = namespace.st_dev;
	kernel->bpf->bss->namespace_inode = namespace.st_ino;
	return NULL;
}

static const char *load_field(void *context, struct mp_bpf_code *code, const struct mp_field *field)
{
	struct filter_context *filter = context;
	const struct watchpoint *watchpoint = filter->watchpoint;
	size_t in_registers = field->offset - offsetof(struct hit, registers);
	bool is_old = field->offset == offsetof(struct hit, old);
	s32 spare = 64 - (s32)watchpoint->nr_bits;

	if (in_registers < NR_TRAP_REGISTERS * sizeof(u64)) {
		code_load(code, BPF_REG_0, TRAP,
			  (int)(offsetof(struct trap, registers) + in_registers));
		return NULL;
	}
	if (field->offset == offsetof(struct hit, address)) {
		code_load(code, BPF_REG_0, TRAP, offsetof(struct trap, address));
		return NULL;
	}
	if (!is_old && field->offset != offsetof(struct hit, value))
		return "the instruction is decoded and named in user space";
	if (!watchpoint->size)
		return "code has no value";
	filter->needed |= is_old ? TRAP_HAS_OLD : TRAP_HAS_VALUE;
	code_load(code, BPF_REG_0, TRAP,
		  is_old ? offsetof(struct trap, old) : offsetof(struct trap, value));
	code_alu_imm(code, BPF_LSH, BPF_REG_0, spare - (s32)watchpoint->bit_offset);
	code_alu_imm(code, watchpoint->kind == PART_SIGNED ? BPF_ARSH : BPF_RSH, BPF_REG_0, spare);
	return NULL;
}

/* Returns the jump that is taken if the lookup fails. */
static size_t put_find_trap(struct mp_bpf_code *code, int scratches_fd)
{
	code_put(code, BPF_ST | BPF_MEM | BPF_DW, BPF_REG_10, 0, KEY_SLOT, 0);
	code_map(code, BPF_REG_1, scratches_fd);
	code_alu(code, BPF_MOV, BPF_REG_2, BPF_REG_10);
	code_alu_imm(code, BPF_ADD, BPF_REG_2, KEY_SLOT);
	code_call(code, BPF_FUNC_map_lookup_elem);
	code_alu(code, BPF_MOV, TRAP, BPF_REG_0);
	return code_jump_imm(code, BPF_JEQ, TRAP, 0);
}

/* A hit that lacks a value that the filter needs is passed to user space, which counts it. */
static int build_filter(struct mp_bpf_code *code, struct mp_node *node, const struct watch_bpf *bpf,
			const struct watchpoint *watchpoint)
{
	struct filter_context context = { watchpoint };
	const struct mp_bpf_fields fields = { load_field, &context, -KEY_SLOT };
	const int flags = offsetof(struct trap, flags);
	size_t no_trap, undecided, rejected;
	int is_whole = 1;

	code_alu(code, BPF_MOV, CONTEXT, BPF_REG_1);
	no_trap = put_find_trap(code, bpf_map__fd(bpf->maps.scratches));
	code_alu_imm(code, BPF_MOV, BPF_REG_0, 1);
	if (watchpoint->filter)
		is_whole = mp_bpf_append_filter(node, &watchpoint->pieces->event,
						watchpoint->filter, &fields, code);
	if (is_whole < 0)
		return is_whole;
	code_put(code, BPF_LDX | BPF_MEM | BPF_W, BPF_REG_1, TRAP, flags, 0);
	code_alu(code, BPF_MOV, BPF_REG_2, BPF_REG_1);
	code_alu_imm(code, BPF_AND, BPF_REG_2, (s32)context.needed);
	undecided = code_jump_imm(code, BPF_JNE, BPF_REG_2, (s32)context.needed);
	rejected = code_jump_imm(code, BPF_JEQ, BPF_REG_0, 0);
	code_alu_imm(code, BPF_OR, BPF_REG_1, is_whole ? TRAP_IS_MATCH : 0);
	code_put(code, BPF_STX | BPF_MEM | BPF_W, TRAP, BPF_REG_1, flags, 0);

	code_land(code, undecided);
	code_alu(code, BPF_MOV, BPF_REG_1, CONTEXT);
	code_map(code, BPF_REG_2, bpf_map__fd(bpf->maps.programs));
	code_alu_imm(code, BPF_MOV, BPF_REG_3, SUBMIT_PROGRAM);
	code_call(code, BPF_FUNC_tail_call);
	code_land(code, no_trap);
	code_land(code, rejected);
	code_alu_imm(code, BPF_MOV, BPF_REG_0, 0);
	code_exit(code);
	return 0;
}

static int add_filter(struct watch_kernel *kernel, struct mp_node *node,
		      const struct watchpoint *watchpoint)
{
	guarded(code_fini) struct mp_bpf_code code = {};
	int err = build_filter(&code, node, kernel->bpf, watchpoint);
	auto_close int fd = err ?: code_load_program(&code, BPF_PROG_TYPE_PERF_EVENT, 0);

	err = fd < 0 ? fd : set_program(kernel, watchpoint->index, fd);
	return err ? mp_error(-err, "the kernel refuses the filter: %m; try --no-pushdown") : 0;
}

int watch_kernel_add(struct watch_kernel *kernel, struct mp_node *node,
		     const struct watchpoint *watchpoint, bool ends_at_exec)
{
	struct watch_bpf *bpf = kernel->bpf;
	const struct bpf_program *programs[] = { bpf->progs.on_trap_0, bpf->progs.on_trap_1,
						 bpf->progs.on_trap_2, bpf->progs.on_trap_3 };
	bool is_kernel = address_is_in_kernel(watchpoint->address);
	int err = 0;

	bpf->bss->watched[watchpoint->index] = (struct watched){
		.size = watchpoint->size,
		.is_split = watchpoint->nr_pieces > 1,
		.may_stop = !watchpoint_drops_writes(watchpoint) && !watchpoint->is_in_block,
		.is_kernel = is_kernel,
		.sees_all_writes = watchpoint->sees_all_writes,
		.has_rules = !is_kernel && (watchpoint->access & HW_BREAKPOINT_R),
	};
	for (size_t i = 0; !err && i < watchpoint->nr_pieces; i++) {
		struct perf_event_attr attr = piece_attr(&watchpoint->pieces[i]);

		attr.remove_on_exec = ends_at_exec;
		bpf->bss->watchpoint_of_register[kernel->nr_registers] = watchpoint->index;
		bpf->bss->offset_of_register[kernel->nr_registers] = watchpoint->pieces[i].offset;
		err = mp_open_bpf_event(node, &attr, &watchpoint->pieces[i].event,
					bpf_program__fd(programs[kernel->nr_registers++]));
	}
	return err ?: add_filter(kernel, node, watchpoint);
}

int watch_kernel_open_outputs(struct mp_node *node, bool hears_others)
{
	const struct perf_event_attr attr = {
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_BPF_OUTPUT,
		.sample_period = 1,
		.sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_RAW | PERF_SAMPLE_CALLCHAIN,
	};
	int err = 0;

	for (int depth = 0; !err && depth < NR_STACK_DEPTHS; depth++) {
		u32 flags = (hears_others ? MP_INPUT_OTHER_TASKS : 0) |
			    (depth == STACK_NONE ? MP_INPUT_NO_STACKS : 0);

		err = mp_open_event(node, &attr, &trap_events[depth]) ?:
			      mp_tune_input(node, &trap_events[depth], flags);
	}
	/* A small ring has no room for such a sample. */
	if (!mp_option_given(node, "mmap-pages"))
		mp_deepen_stacks(node, &trap_events[STACK_DEEP], DEEP_STACK_BYTES);
	return err;
}

bool watch_kernel_is_trap(const struct mp_event *event)
{
	return (uintptr_t)event - (uintptr_t)trap_events < sizeof(trap_events);
}

void watch_kernel_omit_stacks(struct watch_kernel *kernel, u64 ip)
{
	struct instruction_slot *slot = &kernel->bpf->bss->instruction_slots[INSTRUCTION_SLOT(ip)];

	slot->own_ip = ip;
}

static int connect_output(void *map, int fd, int cpu)
{
	if (bpf_map_update_elem(bpf_map__fd(map), &cpu, &fd, BPF_ANY))
		return mp_error(errno, "cannot connect BPF to the ring of CPU %d: %m", cpu);
	return 0;
}

int watch_kernel_start(struct watch_kernel *kernel, struct mp_node *node, bool stops)
{
	struct bpf_map *outputs[] = { [STACK_NONE] = kernel->bpf->maps.plain_outputs,
				      [STACK_SHORT] = kernel->bpf->maps.short_outputs,
				      [STACK_DEEP] = kernel->bpf->maps.deep_outputs };
	int err = 0;

	kernel->bpf->bss->may_count_twice = mp_may_count_twice(node);
	kernel->bpf->bss->wants_stop = stops;
	for (int depth = 0; !err && depth < NR_STACK_DEPTHS; depth++)
		err = mp_for_each_descriptor(node, &trap_events[depth], connect_output,
					     outputs[depth]);
	return err;
}

void watch_kernel_allow_stop(struct watch_kernel *kernel)
{
	kernel->bpf->bss->wants_stop = true;
}

void watch_kernel_learn(struct watch_kernel *kernel, struct content_key key, u64 value, u64 time_ns)
{
	bpf_map_update_elem(bpf_map__fd(kernel->bpf->maps.contents), &key,
			    &(struct content){ value, time_ns, -1 }, BPF_NOEXIST);
}

void watch_kernel_forget_one(struct watch_kernel *kernel, struct content_key key)
{
	bpf_map_delete_elem(bpf_map__fd(kernel->bpf->maps.contents), &key);
}

void watch_kernel_forget(struct watch_kernel *kernel)
{
	int fd = bpf_map__fd(kernel->bpf->maps.contents);
	struct content_key key;

	while (!bpf_map_get_next_key(fd, NULL, &key) && !bpf_map_delete_elem(fd, &key))
		;
}

bool watch_kernel_was_contested(const struct watch_kernel *kernel, u32 watchpoint, u64 time_ns)
{
	/* The table is a ring, so a later period may have replaced the entry. */
	for (u64 period = time_ns / RACE_NS - 1; period <= time_ns / RACE_NS + 1; period++) {
		if (kernel->bpf->bss->contests[watchpoint][period % NR_CONTESTS] >= period)
			return true;
	}
	return false;
}

void watch_kernel_answer(struct watch_kernel *kernel, const struct trap *trap,
			 const struct value_rule *rule)
{
	const struct rule_key key = { trap->registers[TRAP_IP], trap->pid, trap->watchpoint };

	bpf_map_update_elem(bpf_map__fd(kernel->bpf->maps.rules), &key, rule, BPF_ANY);
}

void watch_kernel_fini(struct watch_kernel *kernel)
{
	watch_bpf__destroy(take(kernel->bpf));
}
