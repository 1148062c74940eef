// SPDX-License-Identifier: GPL-2.0-only
/* Pairing in BPF. Starts wait in a hash map for all CPUs; each CPU has its own histograms. */
#include "core/lib/proc/procfs.h"
#include "core/pushdown/pairs.h"

enum {
	LATENCY = BPF_REG_9,
	IS_MISSING_SLOT = TAP_SPARE_SLOT,
	ENDED_START = sizeof(struct tap_cpu),
	/* A longer string makes user space take over the pairing. */
	DYNAMIC_ROOM = 256,
};

#define COUNT_AT(member) ((int)offsetof(struct pair_table, counts.member))
#define HISTOGRAM_AT(member) ((int)offsetof(struct pair_table, latencies[0].member))

/* Where the event is made into a start, directly before its payload. */
#define OWN_AT(tap, member)                                         \
	(tap_payload_offset(tap) - (int)sizeof(struct pair_start) + \
	 (int)offsetof(struct pair_start, member))

static void put_map_call(struct mp_bpf_code *code, const struct pair_hop *hop,
			 enum bpf_func_id helper)
{
	code_map(code, BPF_REG_1, hop->starts_fd);
	code_address(code, BPF_REG_2, BPF_REG_10, TAP_KEY_SLOT);
	code_call(code, helper);
	/* Before Linux 6.4, the upper half of such a result is arbitrary. */
	if (helper != BPF_FUNC_map_lookup_elem)
		code_extend(code, BPF_REG_0, sizeof(s32), true);
}

static void put_message(const struct tap *tap, struct mp_bpf_code *code, enum message_kind kind)
{
	code_store_imm(code, TAP_CPU, TAP_AT(message.kind), kind);
	code_load(code, BPF_REG_0, BPF_REG_10, TAP_KEY_SLOT);
	code_store(code, TAP_CPU, TAP_AT(message.value), BPF_REG_0);
	tap_put_payload(tap, code);
	tap_put_send(tap, code);
}

static void put_hand_over(const struct tap *tap, struct mp_bpf_code *code)
{
	code_map_value(code, BPF_REG_0, tap->pairing->control.fd);
	code_store_imm(code, BPF_REG_0, offsetof(struct pair_control, is_handed_over), 1);
}

/* R0 = the bucket of LATENCY, as in histogram.c. It has no branch for the verifier to follow. */
static void put_bucket(struct mp_bpf_code *code)
{
	code_alu(code, BPF_MOV, BPF_REG_1, LATENCY);
	code_alu_imm(code, BPF_RSH, BPF_REG_1, HISTOGRAM_FINE_BITS);
	code_alu_imm(code, BPF_MOV, BPF_REG_0, 0);
	for (int power = 5; power >= 0; power--) {
		code_constant(code, BPF_REG_2, (UINT64_C(1) << (1 << power)) - 1);
		code_alu(code, BPF_SUB, BPF_REG_2, BPF_REG_1);
		code_alu_imm(code, BPF_RSH, BPF_REG_2, 63);
		code_alu_imm(code, BPF_LSH, BPF_REG_2, power);
		code_alu(code, BPF_RSH, BPF_REG_1, BPF_REG_2);
		code_alu(code, BPF_ADD, BPF_REG_0, BPF_REG_2);
	}
	code_alu(code, BPF_MOV, BPF_REG_1, LATENCY);
	code_alu(code, BPF_RSH, BPF_REG_1, BPF_REG_0);
	code_alu_imm(code, BPF_LSH, BPF_REG_0, HISTOGRAM_FINE_BITS);
	code_alu(code, BPF_ADD, BPF_REG_0, BPF_REG_1);
}

static void put_extreme(struct mp_bpf_code *code, int offset, u8 keeps_old)
{
	size_t is_first, is_kept;

	code_load(code, BPF_REG_0, BPF_REG_4, HISTOGRAM_AT(count));
	is_first = code_jump_imm(code, BPF_JEQ, BPF_REG_0, 0);
	code_load(code, BPF_REG_0, BPF_REG_4, offset);
	is_kept = code_jump(code, keeps_old, BPF_REG_0, LATENCY);
	code_land(code, is_first);
	code_store(code, BPF_REG_4, offset, LATENCY);
	code_land(code, is_kept);
}

static void put_histogram_addition(const struct tap *tap, struct mp_bpf_code *code)
{
	size_t is_sure, is_outside;

	code_alu(code, BPF_MOV, BPF_REG_4, TAP_TABLE);
	code_map_value(code, BPF_REG_0, tap->pairing->control.fd);
	code_load(code, BPF_REG_0, BPF_REG_0, offsetof(struct pair_control, doubt_until_ns));
	code_load(code, BPF_REG_1, BPF_REG_10, TAP_NOW_SLOT);
	code_alu(code, BPF_SUB, BPF_REG_1, LATENCY);
	is_sure = code_jump(code, BPF_JGE, BPF_REG_1, BPF_REG_0);
	code_alu_imm(code, BPF_ADD, BPF_REG_4, sizeof(struct histogram));
	code_land(code, is_sure);

	put_extreme(code, HISTOGRAM_AT(min), BPF_JLE);
	put_extreme(code, HISTOGRAM_AT(max), BPF_JGE);
	code_increment(code, BPF_REG_4, HISTOGRAM_AT(count));
	code_add_to(code, BPF_REG_4, HISTOGRAM_AT(sum), LATENCY);
	put_bucket(code);
	is_outside = code_jump_imm(code, BPF_JGE, BPF_REG_0, HISTOGRAM_BUCKETS);
	code_alu_imm(code, BPF_LSH, BPF_REG_0, 3);
	code_alu(code, BPF_ADD, BPF_REG_4, BPF_REG_0);
	code_increment(code, BPF_REG_4, HISTOGRAM_AT(buckets));
	code_land(code, is_outside);
}

static size_t put_jump_if_fast(const struct pairing *pairing, struct mp_bpf_code *code)
{
	code_constant(code, BPF_REG_1, pairing->offer.slow_ns);
	return code_jump(code, BPF_JLT, LATENCY, BPF_REG_1);
}

static void put_end(const struct tap *tap, struct mp_bpf_code *code)
{
	const struct pairing *pairing = tap->pairing;
	const struct pair_hop *hop = &pairing->hops[tap->paired.step - 1];
	code_jumps unmatched = {}, done = {};
	size_t is_fast;

	code_load(code, BPF_REG_0, BPF_REG_10, IS_MISSING_SLOT);
	code_collect(code, &unmatched, code_jump_imm(code, BPF_JNE, BPF_REG_0, 0));
	put_map_call(code, hop, BPF_FUNC_map_lookup_elem);
	code_collect(code, &unmatched, code_jump_imm(code, BPF_JEQ, BPF_REG_0, 0));
	code_load(code, BPF_REG_1, BPF_REG_0, offsetof(struct pair_start, time_ns));
	code_load(code, LATENCY, BPF_REG_10, TAP_NOW_SLOT);
	code_collect(code, &unmatched, code_jump(code, BPF_JLT, LATENCY, BPF_REG_1));
	code_alu(code, BPF_SUB, LATENCY, BPF_REG_1);
	if (pairing->offer.slow) {
		is_fast = put_jump_if_fast(pairing, code);
		code_address(code, BPF_REG_1, TAP_CPU, ENDED_START);
		code_alu_imm(code, BPF_MOV, BPF_REG_2, (s32)pair_start_size(pairing));
		code_alu(code, BPF_MOV, BPF_REG_3, BPF_REG_0);
		code_call(code, BPF_FUNC_probe_read_kernel);
		code_land(code, is_fast);
	}
	/*
	 * If two CPUs have an end with the same key, the CPU that removes the start gets the pair.
	 */
	put_map_call(code, hop, BPF_FUNC_map_delete_elem);
	code_collect(code, &unmatched, code_jump_imm(code, BPF_JNE, BPF_REG_0, 0));
	code_increment(code, TAP_TABLE, COUNT_AT(nr_ended));
	if (pairing->offer.slow) {
		/* If the ring is full, the pair is not shown, but it is still in the figures. */
		is_fast = put_jump_if_fast(pairing, code);
		put_message(tap, code, MESSAGE_SLOW_PAIR);
		code_collect(code, &done, code_jump_imm(code, BPF_JEQ, BPF_REG_0, 0));
		code_land(code, is_fast);
	}
	put_histogram_addition(tap, code);
	code_collect(code, &done, code_jump_imm(code, BPF_JA, 0, 0));
	code_land_all(code, &unmatched);
	code_increment(code, TAP_TABLE, COUNT_AT(unmatched_ends));
	code_land_all(code, &done);
}

static void put_own_start(const struct tap *tap, struct mp_bpf_code *code, code_jumps *no_room)
{
	size_t index = 0;

	while (tap->pushdown->taps.items[index] != tap)
		index++;
	code_store_imm(code, TAP_CPU, OWN_AT(tap, tap), (s32)index);
	code_load(code, BPF_REG_0, BPF_REG_10, TAP_NOW_SLOT);
	code_store(code, TAP_CPU, OWN_AT(tap, time_ns), BPF_REG_0);
	code_call(code, BPF_FUNC_get_current_pid_tgid);
	code_store(code, TAP_CPU, OWN_AT(tap, pid_tgid), BPF_REG_0);
	code_call(code, BPF_FUNC_get_smp_processor_id);
	code_store(code, TAP_CPU, OWN_AT(tap, cpu), BPF_REG_0);
	code_address(code, BPF_REG_1, TAP_CPU, OWN_AT(tap, comm));
	code_alu_imm(code, BPF_MOV, BPF_REG_2, MP_COMM_SIZE);
	code_call(code, BPF_FUNC_get_current_comm);
	tap_put_payload(tap, code);
	code_load(code, BPF_REG_0, TAP_CPU, TAP_AT(message.size));
	code_store(code, TAP_CPU, OWN_AT(tap, size), BPF_REG_0);
	code_collect(code, no_room,
		     code_jump_imm(code, BPF_JGT, BPF_REG_0, (s32)tap->pairing->payload_room));
}

static void put_update(const struct tap *tap, struct mp_bpf_code *code, int flags)
{
	if (tap->pairing->offer.slow)
		code_address(code, BPF_REG_3, TAP_CPU, OWN_AT(tap, time_ns));
	else
		code_address(code, BPF_REG_3, BPF_REG_10, TAP_NOW_SLOT);
	code_alu_imm(code, BPF_MOV, BPF_REG_4, flags);
	put_map_call(code, &tap->pairing->hops[tap->paired.step], BPF_FUNC_map_update_elem);
}

static void put_start(const struct tap *tap, struct mp_bpf_code *code)
{
	code_jumps unmatched = {}, added = {}, no_room = {}, done = {};

	code_load(code, BPF_REG_0, BPF_REG_10, IS_MISSING_SLOT);
	code_collect(code, &unmatched, code_jump_imm(code, BPF_JNE, BPF_REG_0, 0));
	if (tap->pairing->offer.slow)
		put_own_start(tap, code, &no_room);
	put_update(tap, code, BPF_NOEXIST);
	code_collect(code, &added, code_jump_imm(code, BPF_JEQ, BPF_REG_0, 0));
	put_update(tap, code, BPF_EXIST);
	code_collect(code, &unmatched, code_jump_imm(code, BPF_JEQ, BPF_REG_0, 0));
	/* Another CPU may have just ended the earlier start. */
	put_update(tap, code, BPF_NOEXIST);
	code_collect(code, &added, code_jump_imm(code, BPF_JEQ, BPF_REG_0, 0));

	/* Only user space knows which start is the oldest. */
	code_land_all(code, &no_room);
	put_hand_over(tap, code);
	put_message(tap, code, MESSAGE_START);
	code_collect(code, &done, code_jump_imm(code, BPF_JA, 0, 0));

	code_land_all(code, &unmatched);
	code_increment(code, TAP_TABLE, COUNT_AT(unmatched_starts));
	code_collect(code, &done, code_jump_imm(code, BPF_JA, 0, 0));

	code_land_all(code, &added);
	code_increment(code, TAP_TABLE, COUNT_AT(nr_started));
	code_land_all(code, &done);
}

static const char *obstacle_for(const struct tap *tap)
{
	if (tap->source->has_stack)
		return "the stack of a start event is unwound in user space";
	if (tap->fields.kind == HOOK_FAULT)
		return "BPF pairs only tracepoints";
	if (tap->terms.reads_counters)
		return "the intervals are not regular";
	if (!expr_plan_is_all_in_kernel(&tap->plans[0]))
		return "a part of the filter runs in user space";
	if (tap->pairing->offer.slow && tap->fields.is_incomplete)
		return "BPF does not get all the fields that a slow pair shows";
	if (tap->pairing->offer.slow && !proc_in_initial_pid_namespace())
		return "BPF sees the thread ids of the initial PID namespace";
	return NULL;
}

const char *pairs_put(struct tap *tap, struct mp_bpf_code *code)
{
	const struct expr_bpf bpf = fields_for_expressions(&tap->fields);
	const struct event_fields *fields = &tap->fields;
	struct pairing *pairing = tap->pairing;
	bool is_start = tap->paired.step < pairing->nr_hops;
	const char *why = obstacle_for(tap);
	code_jumps no_table = {};
	size_t is_handed_over, done;

	why = why ?: expr_bpf_value(tap->paired.key, &bpf, code, &(bool){ false });
	if (why)
		return why;
	if (is_start)
		pairing->payload_room =
			MAX(pairing->payload_room,
			    roundup(MIN(fields->max_size, fields->fixed_size + DYNAMIC_ROOM), 8));
	code_store(code, BPF_REG_10, TAP_KEY_SLOT, BPF_REG_0);
	code_store(code, BPF_REG_10, IS_MISSING_SLOT, EXPR_BPF_MISSING);
	code_map_value(code, BPF_REG_0, pairing->control.fd);
	code_load(code, BPF_REG_0, BPF_REG_0, offsetof(struct pair_control, is_handed_over));
	is_handed_over = code_jump_imm(code, BPF_JNE, BPF_REG_0, 0);
	tap_put_table(tap, code, &no_table);
	if (tap->paired.step)
		put_end(tap, code);
	if (is_start)
		put_start(tap, code);
	done = code_jump_imm(code, BPF_JA, 0, 0);

	if (no_table.nr) {
		code_land_all(code, &no_table);
		put_hand_over(tap, code);
	}
	code_land(code, is_handed_over);
	put_message(tap, code, MESSAGE_RECORD);
	code_land(code, done);
	return NULL;
}
