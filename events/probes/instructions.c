// SPDX-License-Identifier: GPL-2.0-only
#include <capstone/capstone.h>
#include <dwarf.h>

#include "core/base/error.h"
#include "events/probes/instructions.h"

#ifdef __aarch64__
#define ARCHITECTURE CS_ARCH_ARM64, CS_MODE_ARM
#define STACK_REGISTER 31
#define BARE_FRAME_SIZE 0
#else
#define ARCHITECTURE CS_ARCH_X86, CS_MODE_64
#define STACK_REGISTER 7
#define BARE_FRAME_SIZE 8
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
			" is unknown, so a probe after it might corrupt the program; use an offset up to that",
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
	Dwarf_Addr bias;
	Dwarf_CFI *tables = dwfl_module_eh_cfi(binary->module, &bias);
	auto_free Dwarf_Frame *frame = NULL;
	Dwarf_Op *rule;
	size_t size;

	if (!tables || dwarf_cfi_addrframe(tables, address - bias, &frame) ||
	    dwarf_frame_cfa(frame, &rule, &size) || !size)
		return true;
	return size == 1 && rule->atom == DW_OP_bregx && rule->number == STACK_REGISTER &&
	       rule->number2 == BARE_FRAME_SIZE;
}

#ifdef __aarch64__
static bool is_return(const cs_insn *instruction)
{
	return instruction->id == ARM64_INS_RET;
}

/* The destination is 0 if it is computed. */
static bool is_jump(const struct reader *reader, u64 *destination)
{
	const cs_insn *instruction = reader->instruction;
	const cs_arm64 *detail = &instruction->detail->arm64;
	const cs_arm64_op *last = &detail->operands[MAX(detail->op_count, 1) - 1];

	*destination = last->type == ARM64_OP_IMM ? last->imm : 0;
	return cs_insn_group(reader->handle, instruction, CS_GRP_JUMP) &&
	       instruction->id != ARM64_INS_BL && instruction->id != ARM64_INS_BLR;
}
#else
static bool is_return(const cs_insn *instruction)
{
	return instruction->id == X86_INS_RET;
}

static bool is_jump(const struct reader *reader, u64 *destination)
{
	const cs_x86_op *first = &reader->instruction->detail->x86.operands[0];

	*destination = first->type == X86_OP_IMM ? first->imm : 0;
	return cs_insn_group(reader->handle, reader->instruction, CS_GRP_JUMP);
}
#endif

typedef VEC(struct code_range) range_vec;

/* Compilers move the rare paths of a function, such as its handlers, out of its range. */
static int follow_jump(const struct binary *binary, u64 from, u64 to, range_vec *parts)
{
	struct code_range part;

	vec_for_each(known, parts) {
		if (to - known->start < known->size)
			return 0;
	}
	if (instructions_frame_is_bare(binary, from))
		return mp_error(ENOTSUP, "may end in a jump to another function");
	/* With the frame still there, a computed jump is that of a switch. */
	if (!to)
		return 0;
	part = binary_range_at(binary, to);
	return part.size ? vec_push(parts, part) : mp_error(ENOTSUP, "jumps to unknown code");
}

static int scan_part(const struct binary *binary, struct code_range part, range_vec *parts,
		     address_vec *returns)
{
	guarded(reader_fini) struct reader reader;
	int err = reader_init(&reader, binary, part);
	u64 destination;

	while (!err && reader_next(&reader)) {
		if (is_return(reader.instruction))
			err = vec_push(returns, reader.instruction->address);
		else if (is_jump(&reader, &destination))
			err = follow_jump(binary, reader.instruction->address, destination, parts);
	}
	return !err && reader.left ? mp_error(ENOTSUP, "has an unknown instruction") : err;
}

int instructions_find_returns(const struct binary *binary, struct code_range function,
			      address_vec *returns)
{
	size_t before = returns->nr;
	range_vec parts = {};
	int err = vec_push(&parts, function);

	for (size_t i = 0; !err && i < parts.nr; i++)
		err = scan_part(binary, parts.items[i], &parts, returns);
	vec_fini(&parts);
	if (!err && returns->nr == before)
		err = mp_error(ENOTSUP, "has no return instruction");
	if (err)
		returns->nr = before;
	return err;
}
