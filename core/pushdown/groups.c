// SPDX-License-Identifier: GPL-2.0-only
/*
 * Counts and sums by group, in a hash table for each CPU and interval. The first event of a group
 * is sent as a record, and user space computes the keys, names and stack from that, in the order in
 * which it would have met them anyway. An event that finds no room is sent too.
 */
#include "core/pushdown/tap.h"

enum {
	MAX_SLOT_BITS = 14,
	MIN_SLOT_BITS = 4,
	NR_PROBES = 8,
	MAX_TEXT = 63,
	NR_STACKS = 4096,
	SLOT = BPF_REG_9,
};

#define HASH_FACTOR UINT64_C(0x9e3779b97f4a7c15)

struct slot {
	u64 count; /* with the first event; 0 if the slot is free */
	u64 last_ns;
	u64 words[]; /* and then the sums, without the first event */
};

struct table {
	u64 is_used;
	u64 slots[];
};

/* What user space knows of a slot. */
struct first {
	struct mp_record *record; /* NULL if it has not come yet, or a filter has dropped it */
	u64 nr_due, nr_given;	  /* of the events after it */
};

struct groups {
	struct mp_grouping offer;
	const struct mp_expr **expressions; /* the keys, and then the sums */
	size_t nr_words, nr_slots;
	unsigned int slot_bits;
	int stacks_fd;
	struct first *firsts;
};

struct builder {
	struct tap *tap;
	struct mp_bpf_code *code;
	struct expr_bpf bpf;
	code_jumps ungrouped;
	size_t nr_words;
	bool has_thread, has_name;
};

int groups_new(struct tap *tap, const struct mp_grouping *grouping)
{
	struct groups *groups = tap->groups = calloc(1, sizeof(*groups));

	if (!groups)
		return -ENOMEM;
	groups->offer = *grouping;
	groups->expressions = calloc(grouping->nr_keys + grouping->nr_sums + 1, sizeof(void *));
	if (!groups->expressions)
		return -ENOMEM;
	for (size_t i = 0; i < grouping->nr_keys; i++)
		groups->expressions[i] = grouping->keys[i];
	for (size_t i = 0; i < grouping->nr_sums; i++)
		groups->expressions[grouping->nr_keys + i] = grouping->sums[i];
	groups->offer.keys = groups->expressions;
	groups->offer.sums = groups->expressions + grouping->nr_keys;
	return 0;
}

void groups_free(struct groups *groups)
{
	if (groups)
		free(groups->expressions);
	free(groups);
}

static size_t slot_size(const struct groups *groups)
{
	return sizeof(struct slot) + (groups->nr_words + groups->offer.nr_sums) * sizeof(u64);
}

static int word_offset(size_t index)
{
	return TAP_AT(words) + (int)(index * sizeof(u64));
}

/*
 * Reserves @count more words of the group's key, and returns their offset. If the key gets too
 * long, the caller discards the code.
 */
static int add_words(struct builder *builder, size_t count)
{
	builder->nr_words += count;
	return word_offset(MIN(builder->nr_words - count, TAP_MAX_WORDS));
}

static void save_register(void *context, int reg)
{
	struct builder *builder = context;

	code_store(builder->code, TAP_CPU, add_words(builder, 1), reg);
}

static const char *save_text(void *context, const struct mp_field *field)
{
	struct builder *builder = context;
	bool is_short = !(field->flags & MP_FIELD_DYNAMIC) && field->size <= MAX_TEXT;
	size_t size = is_short ? field->size : MAX_TEXT;
	int offset = add_words(builder, howmany(size + 1, sizeof(u64)));
	const char *why;

	if (!builder->bpf.load_text)
		return "BPF does not get this field";
	why = builder->bpf.load_text(builder->bpf.fields.context, builder->code, field, TAP_CPU,
				     offset, size);
	if (!is_short)
		code_collect(builder->code, &builder->ungrouped,
			     code_jump_imm(builder->code, BPF_JGT, BPF_REG_0, MAX_TEXT));
	return why;
}

/*
 * memprof shows the thread name of the group's first record. The kernel's name is saved only so
 * that a rename starts a new group.
 */
static void save_thread(void *context, bool with_name)
{
	struct builder *builder = context;
	struct mp_bpf_code *code = builder->code;
	int offset;

	if (!builder->has_thread) {
		follower_put_id(code, false);
		save_register(builder, BPF_REG_0);
	}
	builder->has_thread = true;
	if (!with_name || builder->has_name)
		return;
	builder->has_name = true;
	offset = add_words(builder, MP_COMM_SIZE / sizeof(u64));
	code_store_imm(code, TAP_CPU, offset, 0);
	code_store_imm(code, TAP_CPU, offset + (int)sizeof(u64), 0);
	code_address(code, BPF_REG_1, TAP_CPU, offset);
	code_alu_imm(code, BPF_MOV, BPF_REG_2, MP_COMM_SIZE);
	code_call(code, BPF_FUNC_get_current_comm);
}

static bool has_kernel_stacks(const struct tap *tap)
{
	return tap->source->has_stack && !tap->source->attr.exclude_callchain_kernel &&
	       !tap->fields.is_syscall;
}

static const char *save_stack(struct builder *builder)
{
	const struct tap *tap = builder->tap;
	struct mp_bpf_code *code = builder->code;
	size_t is_empty;

	if (source_has_user_stacks(tap->source))
		return "user stacks are unwound in user space; --no-user-callchain leaves them out";
	save_thread(builder, true);
	/* A fault in user code has only its address for a stack. */
	if (tap->fields.kind == HOOK_FAULT) {
		kernel_filter_load_field(&tap->source->attr, code, &mp_sample_fields[0]);
		save_register(builder, BPF_REG_0);
	}
	if (!has_kernel_stacks(tap))
		return NULL;
	/* With no flags, it compares whole stacks, and fails if another one has the bucket. */
	code_alu(code, BPF_MOV, BPF_REG_1, HOOK_CONTEXT);
	code_map(code, BPF_REG_2, tap->groups->stacks_fd);
	code_alu_imm(code, BPF_MOV, BPF_REG_3, 0);
	code_call(code, BPF_FUNC_get_stackid);
	is_empty = code_jump_imm(code, BPF_JEQ, BPF_REG_0, -EFAULT);
	code_collect(code, &builder->ungrouped, code_jump_imm(code, BPF_JSLT, BPF_REG_0, 0));
	code_land(code, is_empty);
	save_register(builder, BPF_REG_0);
	return NULL;
}

/* Saves the words that tell the groups apart, and the event's part of each sum. */
static const char *put_inputs(struct builder *builder)
{
	const struct expr_inputs inputs = { builder, save_register, save_text, save_thread };
	const struct tap *tap = builder->tap;
	const struct mp_expr *filters[2] = { tap->source->filter, tap->terms.output_filter };
	const struct mp_grouping *offer = &tap->groups->offer;
	struct mp_bpf_code *code = builder->code;
	const char *why = tap->source->has_stack ? save_stack(builder) : NULL;

	if (offer->nr_sums > TAP_MAX_SUMS || (offer->nr_sums && tap->terms.reads_counters))
		return "BPF cannot keep these sums";
	if (tap->fields.kind == HOOK_FAULT && tap->pushdown->stream->drops_children)
		save_thread(builder, false);
	/* Whatever user space computes from the first record is then true of the whole group. */
	for (int i = 0; !why && i < 2; i++) {
		if (!expr_plan_is_all_in_kernel(&tap->plans[i]))
			why = expr_bpf_inputs(filters[i], &builder->bpf, code, &inputs);
	}
	for (size_t i = 0; !why && i < offer->nr_keys; i++)
		why = expr_bpf_inputs(offer->keys[i], &builder->bpf, code, &inputs);
	for (size_t i = 0; !why && i < offer->nr_sums; i++) {
		bool can_be_missing;

		why = expr_bpf_value(offer->sums[i], &builder->bpf, code, &can_be_missing);
		code_store(code, TAP_CPU, TAP_AT(sums) + (int)(i * sizeof(u64)), BPF_REG_0);
		if (can_be_missing)
			save_register(builder, EXPR_BPF_MISSING);
	}
	return why ?: builder->nr_words > TAP_MAX_WORDS ? "the keys are too long for BPF" : NULL;
}

static void put_first_slot(const struct groups *groups, struct mp_bpf_code *code)
{
	code_address(code, SLOT, TAP_TABLE, offsetof(struct table, slots));
	if (!groups->nr_words)
		return;
	code_alu_imm(code, BPF_MOV, BPF_REG_0, 0);
	code_constant(code, BPF_REG_2, HASH_FACTOR);
	for (size_t i = 0; i < groups->nr_words; i++) {
		code_load(code, BPF_REG_1, TAP_CPU, word_offset(i));
		code_alu(code, BPF_XOR, BPF_REG_0, BPF_REG_1);
		code_alu(code, BPF_MUL, BPF_REG_0, BPF_REG_2);
		/* Otherwise keys with a common step, such as addresses, would crowd together. */
		code_alu(code, BPF_MOV, BPF_REG_1, BPF_REG_0);
		code_alu_imm(code, BPF_RSH, BPF_REG_1, 32);
		code_alu(code, BPF_XOR, BPF_REG_0, BPF_REG_1);
	}
	code_alu(code, BPF_MUL, BPF_REG_0, BPF_REG_2);
	code_alu_imm(code, BPF_RSH, BPF_REG_0, 64 - (s32)MAX(groups->slot_bits, 1));
	code_alu_imm(code, BPF_MUL, BPF_REG_0, (s32)slot_size(groups));
	code_alu(code, BPF_ADD, SLOT, BPF_REG_0);
}

static int slot_word_offset(size_t index)
{
	return (int)(offsetof(struct slot, words) + index * sizeof(u64));
}

/* Falls through if the slots that it tries all belong to other groups. */
static void put_search(const struct groups *groups, struct mp_bpf_code *code, code_jumps *found,
		       code_jumps *vacant)
{
	for (int probe = 0; probe < (groups->nr_words ? NR_PROBES : 1); probe++) {
		if (probe)
			code_alu_imm(code, BPF_ADD, SLOT, (s32)slot_size(groups));
		code_load(code, BPF_REG_0, SLOT, offsetof(struct slot, count));
		code_collect(code, vacant, code_jump_imm(code, BPF_JEQ, BPF_REG_0, 0));
		code_alu_imm(code, BPF_MOV, BPF_REG_0, 0);
		for (size_t i = 0; i < groups->nr_words; i++) {
			code_load(code, BPF_REG_1, TAP_CPU, word_offset(i));
			code_load(code, BPF_REG_2, SLOT, slot_word_offset(i));
			code_alu(code, BPF_XOR, BPF_REG_1, BPF_REG_2);
			code_alu(code, BPF_OR, BPF_REG_0, BPF_REG_1);
		}
		code_collect(code, found, code_jump_imm(code, BPF_JEQ, BPF_REG_0, 0));
	}
}

/* If the ring is full, the event counts as lost, and the group's next event is its first. */
static void put_claim(const struct tap *tap, struct mp_bpf_code *code, code_jumps *done)
{
	code_alu(code, BPF_MOV, BPF_REG_0, SLOT);
	code_alu(code, BPF_SUB, BPF_REG_0, TAP_CPU);
	code_store(code, TAP_CPU, TAP_AT(message.value), BPF_REG_0);
	code_store_imm(code, TAP_CPU, TAP_AT(message.kind), MESSAGE_FIRST);
	tap_put_payload(tap, code);
	tap_put_send(tap, code);
	code_collect(code, done, code_jump_imm(code, BPF_JNE, BPF_REG_0, 0));
	for (size_t i = 0; i < tap->groups->nr_words; i++) {
		code_load(code, BPF_REG_0, TAP_CPU, word_offset(i));
		code_store(code, SLOT, slot_word_offset(i), BPF_REG_0);
	}
	code_store_imm(code, SLOT, offsetof(struct slot, count), 1);
	code_store_imm(code, TAP_TABLE, offsetof(struct table, is_used), 1);
}

static void put_addition(const struct groups *groups, struct mp_bpf_code *code)
{
	code_increment(code, SLOT, offsetof(struct slot, count));
	code_load(code, BPF_REG_0, BPF_REG_10, TAP_NOW_SLOT);
	code_store(code, SLOT, offsetof(struct slot, last_ns), BPF_REG_0);
	for (size_t i = 0; i < groups->offer.nr_sums; i++) {
		code_load(code, BPF_REG_0, TAP_CPU, TAP_AT(sums) + (int)(i * sizeof(u64)));
		code_add_to(code, SLOT, slot_word_offset(groups->nr_words + i), BPF_REG_0);
	}
}

static const char *groups_put(struct tap *tap, struct mp_bpf_code *code)
{
	struct builder builder = { tap, code, fields_for_expressions(&tap->fields) };
	code_jumps found = {}, vacant = {}, done = {};
	struct groups *groups = tap->groups;
	const char *why = put_inputs(&builder), *why_no_payload;

	groups->nr_words = MIN(builder.nr_words, TAP_MAX_WORDS);
	tap_put_table(tap, code, &builder.ungrouped);
	put_first_slot(groups, code);
	put_search(groups, code, &found, &vacant);

	code_land_all(code, &builder.ungrouped);
	code_store_imm(code, TAP_CPU, TAP_AT(message.kind), MESSAGE_RECORD);
	why_no_payload = tap_put_payload(tap, code);
	tap_put_send(tap, code);
	code_collect(code, &done, code_jump_imm(code, BPF_JA, 0, 0));

	code_land_all(code, &vacant);
	put_claim(tap, code, &done);
	code_collect(code, &done, code_jump_imm(code, BPF_JA, 0, 0));

	code_land_all(code, &found);
	put_addition(groups, code);
	code_land_all(code, &done);
	return why ?: why_no_payload;
}

static int groups_open(struct tap *tap, size_t max_table_size)
{
	struct groups *groups = tap->groups;

	groups->slot_bits = MAX_SLOT_BITS;
	while (groups->slot_bits > MIN_SLOT_BITS &&
	       slot_size(groups) << groups->slot_bits > max_table_size)
		groups->slot_bits--;
	groups->nr_slots = groups->nr_words ? (1U << groups->slot_bits) + NR_PROBES - 1 : 1;
	tap->table_size = sizeof(struct table) + groups->nr_slots * slot_size(groups);
	groups->firsts =
		calloc(tap->nr_cpus * tap->nr_tables * groups->nr_slots, sizeof(*groups->firsts));
	if (!groups->firsts)
		return -ENOMEM;
	if (!has_kernel_stacks(tap))
		return 0;
	return map_open(&groups->stacks_fd, BPF_MAP_TYPE_STACK_TRACE, sizeof(u32),
			tap->source->attr.sample_max_stack * sizeof(u64), NR_STACKS);
}

static struct first *firsts_of(const struct tap *tap, int cpu, size_t table)
{
	return &tap->groups->firsts[(cpu * tap->nr_tables + table) * tap->groups->nr_slots];
}

static struct slot *slot_at(const struct groups *groups, struct table *table, size_t index)
{
	return (void *)((char *)table->slots + index * slot_size(groups));
}

static int groups_receive(struct tap *tap, const struct mp_record *record)
{
	size_t table = tap->message.epoch & (tap->nr_tables - 1);
	size_t index = (tap->message.value - tap_table_offset(tap, table)) / slot_size(tap->groups);

	/* A first record that arrives after its interval has ended was its group's only event. */
	if (tap->message.kind == MESSAGE_FIRST && tap->message.epoch == tap->epochs[table] &&
	    index < tap->groups->nr_slots && (size_t)record->cpu < tap->nr_cpus) {
		struct first *first = firsts_of(tap, record->cpu, table) + index;

		free(first->record);
		first->record = mp_record_copy(record);
		if (!first->record)
			return -ENOMEM;
	}
	return tap_deliver(tap, record);
}

void groups_measure(struct tap *tap)
{
	vec_for_each(cpu, &tap->source->cpus) {
		for (size_t i = 0; i < tap->nr_tables; i++) {
			struct table *table = tap_table(tap, *cpu, i);

			for (size_t at = 0; table->is_used && at < tap->groups->nr_slots; at++) {
				u64 count = __atomic_load_n(&slot_at(tap->groups, table, at)->count,
							    __ATOMIC_RELAXED);

				if (count)
					firsts_of(tap, *cpu, i)[at].nr_due = count - 1;
			}
		}
	}
}

static int give(const struct tap *tap, struct first *first, const struct slot *slot)
{
	const struct mp_group group = { first->nr_due - first->nr_given,
					slot->words + tap->groups->nr_words };

	if (!group.count || !first->record)
		return 0;
	first->nr_given = first->nr_due;
	first->record->time_ns = MAX(first->record->time_ns, slot->last_ns);
	return tap->groups->offer.add(tap->source->node, first->record, &group);
}

static int groups_collect(struct tap *tap, int cpu, size_t index, bool is_complete)
{
	struct table *table = tap_table(tap, cpu, index);
	int err = 0;

	for (size_t i = 0; !err && table->is_used && i < tap->groups->nr_slots; i++) {
		struct first *first = firsts_of(tap, cpu, index) + i;
		struct slot *slot = slot_at(tap->groups, table, i);

		if (!slot->count)
			continue;
		if (is_complete)
			first->nr_due = slot->count - 1;
		err = give(tap, first, slot);
		if (!is_complete)
			continue;
		tap->pushdown->stream->filtered += first->nr_due - first->nr_given;
		free(first->record);
		*first = (struct first){};
		memset(slot, 0, slot_size(tap->groups));
	}
	if (is_complete)
		table->is_used = false;
	return err;
}

static void groups_close(struct tap *tap)
{
	struct groups *groups = tap->groups;

	for (size_t i = 0; groups->firsts && i < tap->nr_cpus * tap->nr_tables * groups->nr_slots;
	     i++)
		free(groups->firsts[i].record);
	free(take(groups->firsts));
	close_bpf_fd(&groups->stacks_fd);
}

const struct tap_job groups_job = {
	.name = "counts and sums",
	.put = groups_put,
	.open = groups_open,
	.receive = groups_receive,
	.collect = groups_collect,
	.close = groups_close,
};
