// SPDX-License-Identifier: GPL-2.0-only
#include <capstone/capstone.h>
#include <dwarf.h>

#include "core/lib/base/buf.h"
#include "core/lib/base/error.h"
#include "events/probes/instructions.h"

#ifdef __aarch64__
#define ARCHITECTURE CS_ARCH_ARM64, CS_MODE_ARM
#define STACK_REGISTER 31
#define BARE_FRAME_SIZE 0
#define ADD_ID ARM64_INS_ADD
#else
#define ARCHITECTURE CS_ARCH_X86, CS_MODE_64
#define STACK_REGISTER 7
#define BARE_FRAME_SIZE 8
#define ADD_ID X86_INS_ADD
#endif

struct reader {
	csh handle;
	cs_insn *instruction;
	const u8 *code;
	size_t left;
	u64 address; /* of the next instruction */
};

static int reader_init(struct reader *reader, const struct binary *binary, struct code_range range)
{
	*reader = (struct reader){ .code = binary_code(binary, range), .address = range.start };
	reader->left = reader->code ? range.size : 0;
	if (cs_open(ARCHITECTURE, &reader->handle))
		return -ENOMEM;
	cs_option(reader->handle, CS_OPT_DETAIL, CS_OPT_ON);
	reader->instruction = cs_malloc(reader->handle);
	return reader->instruction ? 0 : -ENOMEM;
}

static void reader_fini(struct reader *reader)
{
	if (reader->instruction)
		cs_free(reader->instruction, 1);
	if (reader->handle)
		cs_close(&reader->handle);
}

static bool reader_next(struct reader *reader)
{
	return reader->left && cs_disasm_iter(reader->handle, &reader->code, &reader->left,
					      &reader->address, reader->instruction);
}

int instructions_check_start(const struct binary *binary, struct code_range function, u64 offset)
{
	guarded(reader_fini) struct reader reader;
	u64 wanted = function.start + offset, before = function.start;
	int err = reader_init(&reader, binary, function);

	if (err || !offset)
		return err;
	if (offset >= function.size)
		return mp_usage_error("the function has only %" PRIu64
				      " bytes; use a smaller offset",
				      function.size);
	while (reader.address < wanted && reader_next(&reader))
		before = reader.instruction->address;
	if (reader.address < wanted)
		return mp_usage_error(
			"the instruction at +%" PRIu64
			" cannot be decoded, so a probe after it might corrupt the program; use that offset or a smaller one",
			reader.address - function.start);
	if (reader.address > wanted)
		return mp_usage_error(
			"+%" PRIu64
			" is inside an instruction, where a probe would corrupt the program; use +%" PRIu64
			" or +%" PRIu64,
			offset, before - function.start, reader.address - function.start);
	return 0;
}

bool instructions_frame_is_bare(const struct binary *binary, u64 address)
{
	auto_free Dwarf_Frame *frame = image_frame(binary->image, address);
	Dwarf_Op *rule;
	size_t size;

	if (!frame || dwarf_frame_cfa(frame, &rule, &size) || !size)
		return true;
	return size == 1 && rule->atom == DW_OP_bregx && rule->number == STACK_REGISTER &&
	       rule->number2 == BARE_FRAME_SIZE;
}

#ifdef __aarch64__
/* Only capstone 5 has ids for the forms that authenticate the pointer, such as retaa and blraa. */
static bool is_return(const cs_insn *instruction)
{
	return starts_with(instruction->mnemonic, "ret");
}

static bool is_call(const cs_insn *instruction)
{
	return instruction->id == ARM64_INS_BL || starts_with(instruction->mnemonic, "blr");
}

/* 0 if the first operand is not a register. */
static unsigned int first_register(const cs_insn *instruction)
{
	const cs_arm64_op *first = &instruction->detail->arm64.operands[0];

	return first->type == ARM64_OP_REG ? first->reg : 0;
}

/* The destination is 0 if it is computed. */
static bool is_jump(const struct reader *reader, u64 *destination)
{
	const cs_insn *instruction = reader->instruction;
	const cs_arm64 *detail = &instruction->detail->arm64;
	const cs_arm64_op *last = &detail->operands[MAX(detail->op_count, 1) - 1];

	*destination = last->type == ARM64_OP_IMM ? last->imm : 0;
	return (cs_insn_group(reader->handle, instruction, CS_GRP_JUMP) && !is_call(instruction)) ||
	       starts_with(instruction->mnemonic, "bra");
}
#else
static bool is_return(const cs_insn *instruction)
{
	return instruction->id == X86_INS_RET;
}

static bool is_call(const cs_insn *instruction)
{
	return instruction->id == X86_INS_CALL;
}

static unsigned int first_register(const cs_insn *instruction)
{
	const cs_x86_op *first = &instruction->detail->x86.operands[0];

	return first->type == X86_OP_REG ? first->reg : 0;
}

static bool is_jump(const struct reader *reader, u64 *destination)
{
	const cs_x86_op *first = &reader->instruction->detail->x86.operands[0];

	*destination = first->type == X86_OP_IMM ? first->imm : 0;
	return cs_insn_group(reader->handle, reader->instruction, CS_GRP_JUMP);
}
#endif

/* Compilers move the rare paths of a function, such as its handlers, to a part called NAME.cold. */
struct search {
	const struct binary *binary;
	VEC(struct code_range) parts;
	address_vec *returns;
	u64 tail_call;
};

static bool is_known(const struct search *search, u64 address)
{
	vec_for_each(part, &search->parts) {
		if (address - part->start < part->size)
			return true;
	}
	return false;
}

/* The returns of another function are not followed, since its other callers reach them too. */
static int follow_jump(struct search *search, u64 from, u64 to)
{
	const struct binary *binary = search->binary;
	const struct function *symbol;
	struct code_range part;
	bool is_own;

	if (is_known(search, to))
		return 0;
	symbol = binary_function_at(binary, to);
	part = binary_range_at(binary, to);
	is_own = symbol ? !!strstr(symbol->name, ".cold") :
			  !instructions_frame_is_bare(binary, from) &&
				  !instructions_frame_is_bare(binary, to);
	if (is_own && part.size)
		return vec_push(&search->parts, part);
	if (part.size && part.start == to)
		search->tail_call = to;
	return mp_error(ENOTSUP, "may end in a jump to another function");
}

/* The jump table of a switch statement may be the only way into the function's cold part. */
static int follow_switch(struct search *search)
{
	const struct binary *binary = search->binary;
	u64 start = search->parts.items[0].start;
	int err = 0;

	vec_for_each(alias, &binary->functions) {
		auto_buf struct buf name = {};
		u64 cold;

		if (alias->code.start != start)
			continue;
		buf_printf(&name, "%s.cold", alias->name);
		cold = binary_symbol(binary, buf_string(&name));
		if (!err && cold && binary_symbol(binary, alias->name) == start)
			err = follow_jump(search, start, cold);
	}
	return err;
}

static int scan_part(struct search *search, struct code_range part)
{
	guarded(reader_fini) struct reader reader;
	int err = reader_init(&reader, search->binary, part);
	unsigned int sum = 0; /* the register that the instruction before added to */
	u64 to;

	while (!err && reader_next(&reader)) {
		const cs_insn *instruction = reader.instruction;

		if (is_return(instruction))
			err = vec_push(search->returns, instruction->address);
		else if (!is_jump(&reader, &to))
			;
		else if (to)
			err = follow_jump(search, instruction->address, to);
		/* A tail call leaves no frame, and does not add an offset to its pointer. */
		else if ((sum && sum == first_register(instruction)) ||
			 !instructions_frame_is_bare(search->binary, instruction->address))
			err = follow_switch(search);
		else
			err = mp_error(ENOTSUP, "may end in a jump through a pointer");
		sum = instruction->id == ADD_ID ? first_register(instruction) : 0;
	}
	return !err && reader.left ?
		       mp_error(ENOTSUP, "has an instruction that cannot be decoded") :
		       err;
}

int instructions_find_returns(const struct binary *binary, struct code_range function,
			      address_vec *returns, u64 *tail_call)
{
	struct search search = { .binary = binary, .returns = returns };
	size_t before = returns->nr;
	int err;

	if (!function.size)
		return mp_error(ENOTSUP, "has no size in the symbol table, so its end is unknown");
	err = vec_push(&search.parts, function);
	for (size_t i = 0; !err && i < search.parts.nr; i++)
		err = scan_part(&search, search.parts.items[i]);
	vec_fini(&search.parts);
	*tail_call = search.tail_call;
	if (!err && returns->nr == before)
		err = mp_error(ENOTSUP, "has no return instruction");
	if (err)
		returns->nr = before;
	return err;
}

/* Whether the code at @address makes a call, which is to morestack, and then starts over. */
static bool restarts(const struct binary *binary, struct code_range function, u64 address)
{
	guarded(reader_fini) struct reader reader = {};
	u64 offset = address - function.start, to;
	bool has_called = false;

	if (offset >= function.size ||
	    reader_init(&reader, binary, (struct code_range){ address, function.size - offset }))
		return false;
	while (reader_next(&reader) && !is_return(reader.instruction)) {
		if (is_jump(&reader, &to))
			return has_called && to == function.start;
		has_called |= is_call(reader.instruction);
	}
	return false;
}

u64 instructions_after_stack_check(const struct binary *binary, struct code_range function)
{
	guarded(reader_fini) struct reader reader;
	u64 after = function.start, to;

	if (reader_init(&reader, binary, function))
		return after;
	/* The check of a large frame has two jumps. */
	while (reader_next(&reader) && !is_call(reader.instruction)) {
		if (!is_jump(&reader, &to))
			continue;
		if (!restarts(binary, function, to))
			break;
		after = reader.address;
	}
	return after;
}
