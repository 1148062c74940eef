// SPDX-License-Identifier: GPL-2.0-only
/*
 * A function that translates appends code and returns NULL, or returns why the kernel cannot run
 * the term exactly. As in the evaluator, an integer is always extended to 64 bits as its type says.
 */
#include "expr/bpf.h"
#include "expr/builtins.h"

enum {
	VALUE = BPF_REG_0,
	RIGHT = BPF_REG_1, /* the right operand */
	SIGN = BPF_REG_2,
	SPARE = BPF_REG_3,
	MISSING = EXPR_BPF_MISSING, /* once set, the values that follow mean nothing */

	STACK_SIZE = 512,
	MAX_INSNS = 16000, /* a jump reaches 32,767, which leaves room for the caller's */
	MAX_TEXT = 127,	   /* bytes of a constant that a string is compared to */
};

struct translator {
	const struct expr_bpf *bpf;
	struct mp_bpf_code *code;
	code_jumps rejections;
};

static const char *put_value(struct translator *translator, const struct expr_node *node, int top);

/* Whether its code may set MISSING. */
static bool may_be_missing(const struct expr_node *node)
{
	if (!node)
		return false;
	if (node->op == OP_FIELD)
		return node->field->flags & MP_FIELD_OPTIONAL;
	if ((node->op == OP_DIVIDE || node->op == OP_MODULO) && node->operand[1]->op != OP_CONSTANT)
		return true;
	return may_be_missing(node->operand[0]) || may_be_missing(node->operand[1]) ||
	       may_be_missing(node->operand[2]);
}

static void put_wrap(struct mp_bpf_code *code, struct type type)
{
	code_extend(code, VALUE, type.size, type.is_signed);
}

static void put_missing_if_equal(struct mp_bpf_code *code, int reg, s32 constant)
{
	size_t present = code_jump_imm(code, BPF_JNE, reg, constant);

	code_alu_imm(code, BPF_MOV, MISSING, 1);
	code_land(code, present);
}

/* VALUE = VALUE @jump RIGHT, as 0 or 1. */
static void put_test(struct mp_bpf_code *code, u8 jump)
{
	size_t holds;

	code_alu(code, BPF_MOV, SPARE, VALUE);
	code_alu_imm(code, BPF_MOV, VALUE, 1);
	holds = code_jump(code, jump, SPARE, RIGHT);
	code_alu_imm(code, BPF_MOV, VALUE, 0);
	code_land(code, holds);
}

static void put_zero_test(struct mp_bpf_code *code, u8 jump)
{
	code_alu_imm(code, BPF_MOV, RIGHT, 0);
	put_test(code, jump);
}

/* Negates @reg if @sign is -1, and not if it is 0. */
static void put_sign_flip(struct mp_bpf_code *code, int reg, int sign)
{
	code_alu(code, BPF_XOR, reg, sign);
	code_alu(code, BPF_SUB, reg, sign);
}

static void put_absolute(struct mp_bpf_code *code, int reg, int sign)
{
	code_alu(code, BPF_MOV, sign, reg);
	code_alu_imm(code, BPF_ARSH, sign, 63);
	put_sign_flip(code, reg, sign);
}

/* Before Linux 6.6, BPF divides only unsigned numbers. */
static void put_division(struct mp_bpf_code *code, const struct expr_node *node)
{
	u8 op = node->op == OP_DIVIDE ? BPF_DIV : BPF_MOD;

	if (node->operand[1]->op != OP_CONSTANT)
		put_missing_if_equal(code, RIGHT, 0);
	if (!node->type.is_signed) {
		code_alu(code, op, VALUE, RIGHT);
		return;
	}
	put_absolute(code, VALUE, SIGN);
	put_absolute(code, RIGHT, SPARE);
	code_alu(code, op, VALUE, RIGHT);
	if (op == BPF_DIV)
		code_alu(code, BPF_XOR, SIGN, SPARE);
	put_sign_flip(code, VALUE, SIGN);
}

/* BPF takes the count modulo 64. */
static void put_shift(struct mp_bpf_code *code, u8 op)
{
	size_t in_range = code_jump_imm(code, BPF_JLT, RIGHT, 64);

	code_alu_imm(code, BPF_MOV, RIGHT, 63);
	if (op != BPF_ARSH)
		code_alu_imm(code, BPF_MOV, VALUE, 0);
	code_land(code, in_range);
	code_alu(code, op, VALUE, RIGHT);
}

static void put_operator(struct mp_bpf_code *code, const struct expr_node *node)
{
	/* For unsigned and for signed operands. */
	static const u8 opcodes[][2] = {
		[OP_ADD] = { BPF_ADD, BPF_ADD },	[OP_SUBTRACT] = { BPF_SUB, BPF_SUB },
		[OP_MULTIPLY] = { BPF_MUL, BPF_MUL },	[OP_BIT_AND] = { BPF_AND, BPF_AND },
		[OP_BIT_OR] = { BPF_OR, BPF_OR },	[OP_BIT_XOR] = { BPF_XOR, BPF_XOR },
		[OP_SHIFT_LEFT] = { BPF_LSH, BPF_LSH }, [OP_SHIFT_RIGHT] = { BPF_RSH, BPF_ARSH },
		[OP_EQ] = { BPF_JEQ, BPF_JEQ },		[OP_NE] = { BPF_JNE, BPF_JNE },
		[OP_LT] = { BPF_JLT, BPF_JSLT },	[OP_LE] = { BPF_JLE, BPF_JSLE },
		[OP_GT] = { BPF_JGT, BPF_JSGT },	[OP_GE] = { BPF_JGE, BPF_JSGE },
	};
	u8 opcode = opcodes[node->op][node->operand[0]->type.is_signed];

	if (op_is_comparison(node->op)) {
		put_test(code, opcode);
		return;
	}
	if (node->op == OP_DIVIDE || node->op == OP_MODULO)
		put_division(code, node);
	else if (node->op == OP_SHIFT_LEFT || node->op == OP_SHIFT_RIGHT)
		put_shift(code, opcode);
	else
		code_alu(code, opcode, VALUE, RIGHT);
	put_wrap(code, node->type);
}

static const char *put_binary(struct translator *translator, const struct expr_node *node, int top)
{
	const char *why = put_value(translator, node->operand[0], top);
	const struct expr_node *right = node->operand[1];
	struct mp_bpf_code *code = translator->code;

	if (right->op == OP_CONSTANT) {
		code_constant(code, RIGHT, right->value.bits);
	} else {
		code_store(code, BPF_REG_10, top - 8, VALUE);
		why = why ?: put_value(translator, right, top - 8);
		code_alu(code, BPF_MOV, RIGHT, VALUE);
		code_load(code, VALUE, BPF_REG_10, top - 8);
	}
	put_operator(code, node);
	return why;
}

static const char *put_unary(struct translator *translator, const struct expr_node *node, int top)
{
	const char *why = put_value(translator, node->operand[0], top);
	struct mp_bpf_code *code = translator->code;

	if (node->op == OP_TRUTH || node->op == OP_NOT) {
		put_zero_test(code, node->op == OP_NOT ? BPF_JEQ : BPF_JNE);
		return why;
	}
	if (node->op == OP_NEGATE)
		code_alu_imm(code, BPF_NEG, VALUE, 0);
	else if (node->op == OP_COMPLEMENT)
		code_alu_imm(code, BPF_XOR, VALUE, -1);
	put_wrap(code, node->type);
	return why;
}

static const char *put_plain_logic(struct translator *translator, const struct expr_node *node,
				   int top)
{
	const char *why = put_value(translator, node->operand[0], top);
	struct mp_bpf_code *code = translator->code;
	size_t decided = code_jump_imm(code, node->op == OP_OR ? BPF_JNE : BPF_JEQ, VALUE, 0);

	why = why ?: put_value(translator, node->operand[1], top);
	code_land(code, decided);
	put_zero_test(code, BPF_JNE);
	return why;
}

static void put_missing_from(struct mp_bpf_code *code, int slot)
{
	code_load(code, SPARE, BPF_REG_10, slot);
	code_alu(code, BPF_OR, MISSING, SPARE);
}

/* Sets MISSING aside in @slot, and computes @node afresh. */
static const char *put_apart(struct translator *translator, const struct expr_node *node, int slot)
{
	code_store(translator->code, BPF_REG_10, slot, MISSING);
	code_alu_imm(translator->code, BPF_MOV, MISSING, 0);
	return put_value(translator, node, slot);
}

/* The right operand can still decide after a missing left one. */
static const char *put_logic(struct translator *translator, const struct expr_node *node, int top)
{
	u8 decides = node->op == OP_OR ? BPF_JNE : BPF_JEQ;
	int outer = top - 8, left = top - 16;
	const char *why = put_apart(translator, node->operand[0], outer);
	struct mp_bpf_code *code = translator->code;
	size_t left_missing = code_jump_imm(code, BPF_JNE, MISSING, 0);
	size_t left_decides = code_jump_imm(code, decides, VALUE, 0), right_decides;

	code_land(code, left_missing);
	why = why ?: put_apart(translator, node->operand[1], left);
	right_decides = code_jump_imm(code, decides, VALUE, 0);
	put_missing_from(code, left);
	code_land(code, left_decides);
	code_land(code, right_decides);
	put_missing_from(code, outer);
	put_zero_test(code, BPF_JNE);
	return why;
}

static const char *put_choice(struct translator *translator, const struct expr_node *node, int top)
{
	const char *why = put_value(translator, node->operand[0], top);
	struct mp_bpf_code *code = translator->code;
	size_t otherwise = code_jump_imm(code, BPF_JEQ, VALUE, 0), done;

	why = why ?: put_value(translator, node->operand[1], top);
	done = code_jump_imm(code, BPF_JA, 0, 0);
	code_land(code, otherwise);
	why = why ?: put_value(translator, node->operand[2], top);
	code_land(code, done);
	return why;
}

static const char *put_field(struct translator *translator, const struct expr_node *node)
{
	const struct mp_bpf_fields *fields = &translator->bpf->fields;
	const char *why = fields->load_field(fields->context, translator->code, node->field);

	put_wrap(translator->code, node->type);
	if (node->field->flags & MP_FIELD_OPTIONAL)
		put_missing_if_equal(translator->code, VALUE, (s32)MP_MISSING);
	return why;
}

static const char *put_header(struct translator *translator, enum op op)
{
	struct mp_bpf_code *code = translator->code;

	if (op == OP_TIME)
		return "a record gets its time after BPF has run";
	if (op != OP_CPU && !translator->bpf->push_pids)
		return "BPF sees the thread ids of the initial PID namespace";
	if (op != OP_CPU && translator->bpf->load_id) {
		translator->bpf->load_id(code, op == OP_PID);
		return NULL;
	}
	code_call(code,
		  op == OP_CPU ? BPF_FUNC_get_smp_processor_id : BPF_FUNC_get_current_pid_tgid);
	if (op == OP_PID)
		code_alu_imm(code, BPF_RSH, VALUE, 32);
	put_wrap(code, INT_TYPE);
	return NULL;
}

static const char *put_call(struct translator *translator, const struct expr_node *node, int top)
{
	const char *why;

	if (!starts_with(node->builtin->name, "ntoh"))
		return "BPF does not have this function";
	why = put_value(translator, node->operand[1], top);
	code_put(translator->code, BPF_ALU | BPF_END | BPF_TO_BE, VALUE, 0, 0, 8 * node->type.size);
	return why;
}

/* An element of a fixed array, at a constant index, is a field like any other. */
static const char *put_element(struct translator *translator, const struct expr_node *node)
{
	const struct expr_node *array = node->operand[0], *index = node->operand[1];
	struct mp_field element;

	if (!translator->bpf->load_text)
		return "only integers are translated to BPF";
	if (array->op != OP_FIELD || array->type.kind != TYPE_ARRAY ||
	    (array->field->flags & MP_FIELD_DYNAMIC) || index->op != OP_CONSTANT ||
	    index->value.bits >= array->field->size / node->type.size)
		return "BPF reads only a constant element of a fixed array";
	element = *array->field;
	element.size = node->type.size;
	element.offset += index->value.bits * element.size;
	return put_field(translator, &(struct expr_node){ .type = node->type, .field = &element });
}

/* A string field against a constant: with ==, with !=, or with a glob such as "text*". */
static const char *put_text_test(struct translator *translator, const struct expr_node *node,
				 int top)
{
	const struct expr_node *text = node->operand[0], *constant = node->operand[1];
	const struct expr_bpf *bpf = translator->bpf;
	struct mp_bpf_code *code = translator->code;
	u64 words[howmany(MAX_TEXT + 2, sizeof(u64))] = {};
	size_t size = constant->value.size, nr_words;
	bool is_prefix;
	const char *why;

	if (text->op == OP_COMM)
		return put_value(translator, text, top);
	if (!bpf->load_text || text->op != OP_FIELD)
		return "only integers, and a tracepoint's strings, are translated to BPF";
	if (constant->op != OP_CONSTANT || constant->value.missing || size > MAX_TEXT)
		return "BPF compares a string only to a short constant";
	is_prefix = node->op == OP_GLOB && size && value_text(constant->value)[size - 1] == '*';
	size -= is_prefix;
	memcpy(words, value_text(constant->value), size);
	if (node->op == OP_GLOB && strpbrk((const char *)words, "*?[\\"))
		return "BPF matches only a glob such as \"text*\"";
	/* One more character shows whether the field is longer. */
	size += !is_prefix;
	nr_words = howmany(size + 1, sizeof(u64));
	top -= (int)(nr_words * sizeof(u64));
	if (top < -STACK_SIZE)
		return "it is nested too deeply for BPF's stack";
	why = bpf->load_text(bpf->fields.context, code, text->field, BPF_REG_10, top, size);
	code_alu_imm(code, BPF_MOV, VALUE, 0);
	for (size_t i = 0; i < nr_words; i++) {
		code_load(code, RIGHT, BPF_REG_10, top + (int)(i * sizeof(u64)));
		code_constant(code, SPARE, words[i]);
		code_alu(code, BPF_XOR, RIGHT, SPARE);
		code_alu(code, BPF_OR, VALUE, RIGHT);
	}
	put_zero_test(code, node->op == OP_NE ? BPF_JNE : BPF_JEQ);
	return why;
}

/* Leaves it in VALUE. The stack is free below the offset @top. */
static const char *put_value(struct translator *translator, const struct expr_node *node, int top)
{
	if (top < -STACK_SIZE)
		return "it is nested too deeply for BPF's stack";
	if (node->op == OP_COMM)
		return "the kernel's name for the thread can differ from the one shown";
	if (node->type.kind == TYPE_DOUBLE)
		return "the kernel has no floating point";
	if (node->type.kind != TYPE_INTEGER)
		return "only integers are translated to BPF";
	if ((node->op == OP_EQ || node->op == OP_NE || node->op == OP_GLOB) &&
	    node->operand[0]->type.kind == TYPE_STRING)
		return put_text_test(translator, node, top);
	if (op_is_unary(node->op))
		return put_unary(translator, node, top);
	if (op_is_arithmetic(node->op))
		return put_binary(translator, node, top);
	switch (node->op) {
	case OP_CONSTANT:
		code_constant(translator->code, VALUE, node->value.bits);
		return NULL;
	case OP_FIELD:
		return put_field(translator, node);
	case OP_CPU:
	case OP_PID:
	case OP_TID:
	case OP_TIME:
		return put_header(translator, node->op);
	case OP_AND:
	case OP_OR:
		return (may_be_missing(node) ? put_logic : put_plain_logic)(translator, node, top);
	case OP_CHOOSE:
		return put_choice(translator, node, top);
	case OP_CALL:
		return put_call(translator, node, top);
	case OP_INDEX:
		return put_element(translator, node);
	default:
		return "only integers are translated to BPF";
	}
}

/* If it fails, it appends nothing. */
static const char *put_whole(struct translator *translator, const struct expr_node *node)
{
	struct mp_bpf_code *code = translator->code;
	size_t start = code->insns.nr;
	const char *why = put_value(translator, node, -(int)translator->bpf->fields.stack_used);

	if (!why && code->insns.nr > MAX_INSNS)
		why = "the BPF program would be too long";
	if (why)
		code->insns.nr = start;
	return why;
}

const char *expr_bpf_node(const struct expr_node *node, const struct expr_bpf *bpf,
			  struct mp_bpf_code *code, bool *can_be_missing)
{
	*can_be_missing = may_be_missing(node);
	code_alu_imm(code, BPF_MOV, MISSING, 0);
	return put_whole(&(struct translator){ bpf, code }, node);
}

const char *expr_bpf_value(const struct mp_expr *expr, const struct expr_bpf *bpf,
			   struct mp_bpf_code *code, bool *can_be_missing)
{
	return expr_bpf_node(expr->root, bpf, code, can_be_missing);
}

static const char *put_term(void *context, const struct expr_node *node)
{
	struct translator *translator = context;
	struct mp_bpf_code *code = translator->code;
	const char *why = put_whole(translator, node);

	if (why)
		return why;
	if (may_be_missing(node))
		code_collect(code, &translator->rejections,
			     code_jump_imm(code, BPF_JNE, MISSING, 0));
	code_collect(code, &translator->rejections, code_jump_imm(code, BPF_JEQ, VALUE, 0));
	return NULL;
}

int expr_plan_bpf(const struct mp_expr *expr, const struct expr_bpf *bpf, struct mp_bpf_code *code,
		  struct expr_plan *plan)
{
	struct translator translator = { bpf, code };
	int err;

	code_alu_imm(code, BPF_MOV, MISSING, 0);
	err = plan_terms(expr, put_term, &translator, plan);
	code_alu_imm(code, BPF_MOV, VALUE, 1);
	/* The verifier refuses code that nothing leads to. */
	if (translator.rejections.nr) {
		size_t kept = code_jump_imm(code, BPF_JA, 0, 0);

		code_land_all(code, &translator.rejections);
		code_alu_imm(code, BPF_MOV, VALUE, 0);
		code_land(code, kept);
	}
	return code->failed ? -ENOMEM : err;
}
