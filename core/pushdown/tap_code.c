// SPDX-License-Identifier: GPL-2.0-only
/* The code that all taps share. The tests that most events of the machine fail come first. */
#include "core/pushdown/outlet.h"
#include "core/pushdown/tap.h"

const char *tap_put_payload(const struct tap *tap, struct mp_bpf_code *code)
{
	return fields_put_payload(&tap->fields, code, TAP_CPU, tap_payload_offset(tap),
				  TAP_AT(message.size));
}

void tap_put_send(const struct tap *tap, struct mp_bpf_code *code)
{
	size_t fits;

	code_load(code, BPF_REG_5, TAP_CPU, TAP_AT(message.size));
	fits = code_jump_imm(code, BPF_JLE, BPF_REG_5, (s32)tap->fields.max_size);
	code_alu_imm(code, BPF_MOV, BPF_REG_5, (s32)tap->fields.max_size);
	code_land(code, fits);
	code_alu_imm(code, BPF_ADD, BPF_REG_5, tap_payload_offset(tap) - TAP_AT(message));
	code_address(code, BPF_REG_4, TAP_CPU, TAP_AT(message));
	outlet_put_send(code, tap->outlets_fd);
}

void tap_put_table(const struct tap *tap, struct mp_bpf_code *code, code_jumps *no_table)
{
	code_address(code, TAP_TABLE, TAP_CPU, (int)tap_table_offset(tap, 0));
	if (!tap->terms.interval_ns)
		return;
	code_load(code, BPF_REG_0, BPF_REG_10, TAP_NOW_SLOT);
	code_load(code, BPF_REG_1, TAP_CPU, TAP_AT(start_ns));
	code_alu(code, BPF_SUB, BPF_REG_0, BPF_REG_1);
	code_constant(code, BPF_REG_1, tap->terms.interval_ns);
	code_alu(code, BPF_DIV, BPF_REG_0, BPF_REG_1);
	code_store(code, TAP_CPU, TAP_AT(message.epoch), BPF_REG_0);

	code_alu(code, BPF_MOV, BPF_REG_1, BPF_REG_0);
	code_alu_imm(code, BPF_AND, BPF_REG_1, (s32)tap->nr_tables - 1);
	code_alu(code, BPF_MOV, BPF_REG_2, BPF_REG_1);
	code_alu_imm(code, BPF_LSH, BPF_REG_2, 3);
	code_alu(code, BPF_ADD, BPF_REG_2, TAP_CPU);
	code_load(code, BPF_REG_2, BPF_REG_2, TAP_AT(epochs));
	code_collect(code, no_table, code_jump(code, BPF_JNE, BPF_REG_2, BPF_REG_0));
	code_alu_imm(code, BPF_MUL, BPF_REG_1, (s32)tap->table_size);
	code_alu(code, BPF_ADD, TAP_TABLE, BPF_REG_1);
}

static void put_target_test(const struct tap *tap, struct mp_bpf_code *code, code_jumps *done)
{
	const struct mp_target *target = tap->pushdown->stream->target;

	follower_put_test(&tap->pushdown->follower, target,
			  tap->source->event->tracepoint->event.name, code, done);
	if (fields_are_raw(&tap->fields))
		fields_put_compat_test(code, done);
	/* A thread still causes events after its exit has ended its perf events. */
	if (!tap->fields.is_syscall && mp_target_is_tasks(target)) {
		follower_put_perf_context(code);
		code_collect(code, done, code_jump_imm(code, BPF_JEQ, BPF_REG_0, 0));
	}
}

static void put_fault_count(struct mp_bpf_code *code)
{
	size_t takes;

	code_increment(code, TAP_CPU, TAP_AT(nr_faults));
	code_load(code, BPF_REG_0, TAP_CPU, TAP_AT(passes_faults));
	takes = code_jump_imm(code, BPF_JEQ, BPF_REG_0, 0);
	code_alu_imm(code, BPF_MOV, BPF_REG_0, 1);
	code_exit(code);
	code_land(code, takes);
}

static void put_filters(struct tap *tap, struct mp_bpf_code *code, code_jumps *done)
{
	const struct mp_expr *filters[2] = { tap->source->filter, tap->terms.output_filter };
	const struct expr_bpf bpf = fields_for_expressions(&tap->fields);

	for (int i = 0; i < 2; i++) {
		expr_plan_fini(&tap->plans[i]);
		if (!filters[i])
			continue;
		code->failed |= !!expr_plan_bpf(filters[i], &bpf, code, &tap->plans[i]);
		code_collect(code, done, code_jump_imm(code, BPF_JEQ, BPF_REG_0, 0));
	}
}

static const char *put_job(struct tap *tap, struct mp_bpf_code *code)
{
	const char *why;
	size_t too_late;

	code_store_imm(code, TAP_CPU, TAP_AT(is_busy), 1);
	code_call(code, BPF_FUNC_ktime_get_ns);
	code_store(code, BPF_REG_10, TAP_NOW_SLOT, BPF_REG_0);
	code_load(code, BPF_REG_1, TAP_CPU, TAP_AT(stop_ns));
	too_late = code_jump(code, BPF_JGE, BPF_REG_0, BPF_REG_1);
	why = tap->job->put(tap, code);
	code_land(code, too_late);
	code_store_imm(code, TAP_CPU, TAP_AT(is_busy), 0);
	return why;
}

const char *tap_put(struct tap *tap, struct mp_bpf_code *code)
{
	bool is_fault = tap->fields.kind == HOOK_FAULT;
	code_jumps done = {};
	const char *why;

	if (fields_are_raw(&tap->fields))
		fields_put_number_test(&tap->fields, code, &done);
	/* A filter is mostly arithmetic, which costs less than the call of a helper. */
	if (!is_fault) {
		put_filters(tap, code, &done);
		put_target_test(tap, code, &done);
	}
	code_call(code, BPF_FUNC_get_smp_processor_id);
	code_look_up(code, tap->cpus.fd);
	code_collect(code, &done, code_jump_imm(code, BPF_JEQ, BPF_REG_0, 0));
	code_alu(code, BPF_MOV, TAP_CPU, BPF_REG_0);
	if (is_fault) {
		put_fault_count(code);
		put_filters(tap, code, &done);
	}
	code_load(code, BPF_REG_0, TAP_CPU, TAP_AT(stop_ns));
	code_collect(code, &done, code_jump_imm(code, BPF_JEQ, BPF_REG_0, 0));
	if (tap->job) {
		why = put_job(tap, code);
	} else {
		why = tap_put_payload(tap, code);
		tap_put_send(tap, code);
	}
	code_land_all(code, &done);
	return why;
}
