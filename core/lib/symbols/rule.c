// SPDX-License-Identifier: GPL-2.0-only
#include <dwarf.h>

#include "core/lib/symbols/rule.h"

enum {
	MAX_OPS = 16 /* of one expression; the longest that compilers emit has 9 */
};

const struct rule frame_pointer_rule = {
	.has_record = true,
	.saves_fp = true,
	/* On arm64 the record lies at the bottom of a frame of unknown size. */
	.loses_sp = !IS_X86,
	.nr_saved = 2,
	.frame = { DWARF_FP, .offset = 16 },
	.saved = { { DWARF_FP, .offset = -16 }, { DWARF_RETURN, .offset = -8 } },
};

struct compiler {
	struct rule_location saved[NR_DWARF_REGISTERS];
	Dwarf_Op ops[(NR_DWARF_REGISTERS + 1) * MAX_OPS];
	size_t nr_ops;
};

static bool keep_ops(struct compiler *compiler, struct rule_location *location, const Dwarf_Op *ops,
		     size_t count)
{
	if (count > MAX_OPS)
		return false;
	location->nr_ops = count;
	location->ops = memcpy(compiler->ops + compiler->nr_ops, ops, count * sizeof(*ops));
	compiler->nr_ops += count;
	return true;
}

static bool compile_frame_address(struct compiler *compiler, Dwarf_Frame *frame, struct rule *rule)
{
	Dwarf_Op *ops;
	size_t count;

	if (dwarf_frame_cfa(frame, &ops, &count) || !count)
		return false;
	if (count > 1 || ops->atom != DW_OP_bregx)
		return keep_ops(compiler, &rule->frame, ops, count);
	rule->frame = (struct rule_location){ ops->number, .offset = (s32)ops->number2 };
	return ops->number < NR_DWARF_REGISTERS;
}

static bool compile_register(struct compiler *compiler, Dwarf_Frame *frame, struct rule *rule,
			     int number)
{
	struct rule_location *location = &compiler->saved[rule->nr_saved];
	Dwarf_Op room[3], *ops;
	size_t count;

	if (dwarf_frame_register(frame, number, room, &ops, &count))
		return false;
	/* With no operations it is undefined if @ops is set, and otherwise unchanged. */
	if (!count) {
		rule->is_outermost |= number == DWARF_RETURN && ops;
		return true;
	}
	*location = (struct rule_location){ number };
	rule->nr_saved++;
	rule->saves_fp |= number == DWARF_FP;
	if (ops[0].atom != DW_OP_call_frame_cfa || count > 2 ||
	    (count == 2 && ops[1].atom != DW_OP_plus_uconst))
		return keep_ops(compiler, location, ops, count);
	location->offset = count == 2 ? (s32)ops[1].number : 0;
	return true;
}

static bool has_frame_record(const struct rule *rule, const struct rule_location *saved)
{
	const struct rule_location *fp = NULL, *link = NULL;

	for (const struct rule_location *at = saved; at < saved + rule->nr_saved; at++) {
		if (at->number == DWARF_FP)
			fp = at;
		else if (at->number == DWARF_RETURN)
			link = at;
	}
	if (!fp || !link || rule->is_signal)
		return false;
	/* A function that aligns its stack reckons from the frame pointer, by expressions. */
	if (fp->ops)
		return fp->ops[fp->nr_ops - 1].atom == DW_OP_breg0 + DWARF_FP;
	/* On x86 any function may push rbp first; on arm64 frames are reckoned from sp. */
	return link->offset == fp->offset + 8 && (!IS_X86 || rule->frame.number == DWARF_FP);
}

/* Packs the rule, its locations and their operations into one block. */
static struct rule *pack(const struct compiler *compiler, const struct rule *head)
{
	size_t saved_size = head->nr_saved * sizeof(*head->saved);
	struct rule *rule =
		malloc(sizeof(*rule) + saved_size + compiler->nr_ops * sizeof(Dwarf_Op));
	Dwarf_Op *ops;

	if (!rule)
		return NULL;
	*rule = *head;
	memcpy(rule->saved, compiler->saved, saved_size);
	ops = memcpy(rule->saved + rule->nr_saved, compiler->ops,
		     compiler->nr_ops * sizeof(Dwarf_Op));
	for (int i = 0; i <= rule->nr_saved; i++) {
		struct rule_location *location = i ? &rule->saved[i - 1] : &rule->frame;

		if (location->ops)
			location->ops = ops + (location->ops - compiler->ops);
	}
	return rule;
}

struct rule *rule_compile(Dwarf_Frame *frame)
{
	struct compiler compiler;
	struct rule rule = {};
	u64 wanted = DWARF_PRESERVED | REGISTER_BIT(DWARF_RETURN);

	compiler.nr_ops = 0;
	if (dwarf_frame_info(frame, NULL, NULL, &rule.is_signal) != DWARF_RETURN ||
	    !compile_frame_address(&compiler, frame, &rule))
		return NULL;
	if (rule.is_signal)
		wanted = (REGISTER_BIT(DWARF_RETURN + 1) - 1) & ~REGISTER_BIT(DWARF_SP);
	for (; wanted; wanted &= wanted - 1) {
		if (!compile_register(&compiler, frame, &rule, __builtin_ctzll(wanted)))
			return NULL;
	}
	rule.has_record = has_frame_record(&rule, compiler.saved);
	return pack(&compiler, &rule);
}

static inline bool read_stack(const struct unwind_state *state, u64 address, u64 *value)
{
	u64 offset = address - state->stack_start;

	if (offset >= state->stack.size || state->stack.size - offset < sizeof(*value))
		return false;
	memcpy(value, (const char *)state->stack.data + offset, sizeof(*value));
	return true;
}

static inline bool read_register(const struct unwind_state *state, u64 number, u64 *value)
{
	if (number >= NR_DWARF_REGISTERS || !(state->known & REGISTER_BIT(number)))
		return false;
	*value = state->value[number];
	return true;
}

/* An operation that takes no operand from the stack. */
static bool evaluate_leaf(const Dwarf_Op *op, const struct unwind_state *state, u64 frame, u64 *out)
{
	bool known = true;
	u64 base = 0;

	switch (op->atom) {
	case DW_OP_call_frame_cfa:
		*out = frame;
		break;
	case DW_OP_lit0 ... DW_OP_lit31:
		*out = op->atom - DW_OP_lit0;
		break;
	case DW_OP_const1u ... DW_OP_consts:
		*out = op->number;
		break;
	case DW_OP_breg0 ... DW_OP_breg31:
		known = read_register(state, op->atom - DW_OP_breg0, &base);
		*out = base + op->number;
		break;
	case DW_OP_bregx:
	case DW_OP_regx:
		known = read_register(state, op->number, &base);
		*out = base + (op->atom == DW_OP_bregx ? op->number2 : 0);
		break;
	default:
		return false;
	}
	return known;
}

/* The operations that compilers, linkers and C libraries put in unwind tables. */
static noinline bool evaluate(const struct rule_location *location,
			      const struct unwind_state *state, u64 frame, u64 *out)
{
	u64 stack[MAX_OPS + 1] = {}, *top = stack;

	for (const Dwarf_Op *op = location->ops; op < location->ops + location->nr_ops; op++) {
		u64 operand = *top;

		if (op->atom == DW_OP_deref) {
			if (!read_stack(state, operand, top))
				return false;
		} else if (op->atom == DW_OP_plus_uconst) {
			*top += op->number;
		} else if (op->atom == DW_OP_plus && top > stack) {
			*--top += operand;
		} else if (op->atom == DW_OP_minus && top > stack) {
			*--top -= operand;
		} else if (op->atom == DW_OP_and && top > stack) {
			*--top &= operand;
		} else if (op->atom == DW_OP_shl && top > stack) {
			*--top <<= operand & 63;
		} else if (op->atom == DW_OP_ge && top > stack) {
			top--;
			*top = (s64)*top >= (s64)operand;
		} else if (op->atom != DW_OP_stack_value &&
			   !evaluate_leaf(op, state, frame, ++top)) {
			return false;
		}
	}
	*out = *top;
	return true;
}

static inline bool restore(const struct rule_location *location, const struct unwind_state *state,
			   u64 frame, u64 *value, u64 *slot)
{
	*slot = frame + location->offset;
	if (unlikely(location->ops)) {
		u8 last = location->ops[location->nr_ops - 1].atom;

		if (!evaluate(location, state, frame, slot))
			return false;
		if (last == DW_OP_stack_value || last == DW_OP_regx) {
			*value = *slot;
			*slot = 0;
			return true;
		}
	}
	if (likely(read_stack(state, *slot, value)))
		return true;
	/* In an epilogue, the table still names the slots of what has been popped. */
	return *slot < state->stack_start && location->number != DWARF_PC &&
	       read_register(state, location->number, value);
}

bool rule_step(const struct rule *rule, struct unwind_state *state, u64 *return_slot)
{
	u64 frame, values[NR_DWARF_REGISTERS], sp = 0;
	/* On arm64 a leaf's return address is still in its register. */
	u64 known = state->known & (DWARF_PRESERVED | REGISTER_BIT(DWARF_RETURN)) &
		    ~REGISTER_BIT(DWARF_PC);

	if (unlikely(rule->frame.ops) ? !evaluate(&rule->frame, state, 0, &frame) :
					!read_register(state, rule->frame.number, &frame))
		return false;
	frame += rule->frame.offset;
	if (read_register(state, DWARF_SP, &sp) && frame < sp && !rule->is_signal)
		return false;

	*return_slot = 0;
	for (int i = 0; i < rule->nr_saved; i++) {
		u64 bit = REGISTER_BIT(rule->saved[i].number), slot;

		values[i] = 0;
		known = restore(&rule->saved[i], state, frame, &values[i], &slot) ? known | bit :
										    known & ~bit;
		if (rule->saved[i].number == DWARF_RETURN)
			*return_slot = slot;
	}
	if (!(known & REGISTER_BIT(DWARF_RETURN)))
		return false;

	for (int i = 0; i < rule->nr_saved; i++)
		state->value[rule->saved[i].number] = values[i];
	state->value[DWARF_PC] = state->value[DWARF_RETURN] & CODE_ADDRESS_MASK;
	state->value[DWARF_SP] = frame;
	state->known = (known & ~REGISTER_BIT(DWARF_RETURN)) | REGISTER_BIT(DWARF_PC) |
		       (rule->loses_sp ? 0 : REGISTER_BIT(DWARF_SP));
	return true;
}
