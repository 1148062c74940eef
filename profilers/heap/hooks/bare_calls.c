// SPDX-License-Identifier: GPL-2.0-only
#include <linux/prctl.h>
#include <sys/syscall.h>

#include "profilers/heap/hooks/bare_calls.h"

#define CHUNK_BYTES 65536
/* A loop may keep the number in another register, which is loaded up to this far before. */
#define LOOK_BACK_BYTES 2048
#define UNKNOWN (-1)

static bool may_install_filter(s64 number, s64 first_argument)
{
	return number == UNKNOWN || number == SYS_seccomp ||
	       (number == SYS_prctl &&
		(first_argument == UNKNOWN || first_argument == PR_SET_SECCOMP));
}

#ifdef __x86_64__
#include <capstone/capstone.h>

/* Decoding that starts within an instruction finds the real boundaries well within this. */
#define SYNC_BYTES 64
#define CALL_SIZE 2

enum {
	RAX,
	RDI,
	RSI,
	OTHER_REGISTER = 15
};

static int register_number(unsigned int reg)
{
	static const u16 names[OTHER_REGISTER][2] = {
		{ X86_REG_RAX, X86_REG_EAX },  { X86_REG_RDI, X86_REG_EDI },
		{ X86_REG_RSI, X86_REG_ESI },  { X86_REG_RDX, X86_REG_EDX },
		{ X86_REG_RCX, X86_REG_ECX },  { X86_REG_RBX, X86_REG_EBX },
		{ X86_REG_RBP, X86_REG_EBP },  { X86_REG_R8, X86_REG_R8D },
		{ X86_REG_R9, X86_REG_R9D },   { X86_REG_R10, X86_REG_R10D },
		{ X86_REG_R11, X86_REG_R11D }, { X86_REG_R12, X86_REG_R12D },
		{ X86_REG_R13, X86_REG_R13D }, { X86_REG_R14, X86_REG_R14D },
		{ X86_REG_R15, X86_REG_R15D },
	};
	int number = 0;

	while (number < OTHER_REGISTER && names[number][0] != reg && names[number][1] != reg)
		number++;
	return number;
}

/* Branches are not followed. A function that comes after a return has arguments of its own. */
static void track_constants(const cs_insn *instruction, s64 values[OTHER_REGISTER + 1])
{
	const cs_x86_op *to = instruction->detail->x86.operands, *from = to + 1;
	unsigned int id = instruction->id;
	s64 value = UNKNOWN;

	if (id == X86_INS_RET || id == X86_INS_JMP || id == X86_INS_CALL)
		values[RAX] = values[RDI] = values[RSI] = UNKNOWN;
	if (id == X86_INS_SYSCALL)
		values[RAX] = UNKNOWN;
	if (to->type != X86_OP_REG || !(to->access & CS_AC_WRITE) || id == X86_INS_TEST ||
	    (id == X86_INS_POP && register_number(to->reg) > RSI))
		return;
	if (id == X86_INS_MOV && from->type == X86_OP_IMM)
		value = from->imm;
	else if (id == X86_INS_MOV && from->type == X86_OP_REG)
		value = values[register_number(from->reg)];
	else if (id == X86_INS_XOR && from->type == X86_OP_REG && from->reg == to->reg)
		value = 0;
	values[register_number(to->reg)] = value;
	values[OTHER_REGISTER] = UNKNOWN;
}

/* Compilers emit none of these instructions, but most tables of data decode to one of them. */
static bool is_nonsense(const cs_insn *instruction)
{
	static const u8 opcodes[] = { 0x6c, 0x6d, 0x6e, 0x6f, 0x8c, 0x8e, 0x9e, 0x9f, 0xa0, 0xa1,
				      0xa2, 0xa3, 0xc8, 0xca, 0xcb, 0xcf, 0xd7, 0xe0, 0xe1, 0xe4,
				      0xe5, 0xe6, 0xe7, 0xec, 0xed, 0xee, 0xef, 0xf1 };

	return memchr(opcodes, instruction->detail->x86.opcode[0], sizeof(opcodes));
}

/* Returns whether the instructions from @code on lead to @call, and make sense near it. */
static bool decode_up_to(csh handle, const u8 *code, const u8 *call, s64 values[OTHER_REGISTER + 1])
{
	cs_insn *instruction = cs_malloc(handle);
	size_t size = call + CALL_SIZE - code;
	bool makes_sense = true;
	u64 address = 0;

	for (int i = 0; i <= OTHER_REGISTER; i++)
		values[i] = UNKNOWN;
	while (instruction && makes_sense && code < call) {
		bool is_near = call - code < SYNC_BYTES * 3 / 4;

		if (cs_disasm_iter(handle, &code, &size, &address, instruction)) {
			makes_sense = !is_near || !is_nonsense(instruction);
			track_constants(instruction, values);
		} else {
			makes_sense = !is_near;
			code++;
			size--;
		}
	}
	if (instruction)
		cs_free(instruction, 1);
	return makes_sense && code == call;
}

/* Most of these byte pairs are parts of other instructions. */
static const u8 *search(const u8 *start, const u8 *from, const u8 *end)
{
	s64 values[OTHER_REGISTER + 1];
	const u8 *found = NULL;
	csh handle = 0;

	for (const u8 *at = from + 1; !found && at < end && (at = memchr(at, 0x05, end - at));
	     at++) {
		const u8 *call = at - 1;

		if (*call != 0x0f)
			continue;
		if (!handle && (cs_open(CS_ARCH_X86, CS_MODE_64, &handle) ||
				cs_option(handle, CS_OPT_DETAIL, CS_OPT_ON)))
			return call;
		if (decode_up_to(handle, call - MIN(call - start, SYNC_BYTES), call, values) &&
		    may_install_filter(values[RAX], values[RDI]) &&
		    decode_up_to(handle, call - MIN(call - start, LOOK_BACK_BYTES), call, values) &&
		    may_install_filter(values[RAX], values[RDI]))
			found = call;
	}
	if (handle)
		cs_close(&handle);
	return found;
}
#else
#define CALL_SIZE 4
#define SVC 0xd4000001
#define RET 0xd65f03c0

/* The constant that the register has at @at. Branches are not followed. */
static s64 constant_in(const u32 *start, const u32 *at, u32 reg)
{
	while (at-- > start && !(*at == RET && reg <= 1)) {
		bool is_store = (*at & 0x0a400000) == 0x08000000;
		bool is_branch = (*at & 0x1c000000) == 0x14000000;

		if ((*at & 31) != reg || is_store || is_branch)
			continue;
		if ((*at & 0x7fe00000) == 0x52800000) /* mov of a constant */
			return *at >> 5 & 0xffff;
		if ((*at & 0x7fe0ffe0) != 0x2a0003e0) /* mov from a register */
			break;
		reg = *at >> 16 & 31;
	}
	return UNKNOWN;
}

static const u8 *search(const u8 *start, const u8 *from, const u8 *end)
{
	for (const u32 *at = (const u32 *)from; (const u8 *)(at + 1) <= end; at++) {
		if (*at == SVC && may_install_filter(constant_in((const u32 *)start, at, 8),
						     constant_in((const u32 *)start, at, 0)))
			return (const u8 *)at;
	}
	return NULL;
}
#endif

u64 bare_calls_find(int fd, u64 offset, u64 size, u64 from)
{
	u8 code[LOOK_BACK_BYTES + CHUNK_BYTES + CALL_SIZE] __attribute__((aligned(8)));

	for (u64 done = from - offset; done < size; done += CHUNK_BYTES) {
		u64 before = MIN(done, LOOK_BACK_BYTES), start = offset + done - before;
		ssize_t got = pread(fd, code, before + MIN(CHUNK_BYTES + CALL_SIZE, size - done),
				    (off_t)start);
		const u8 *call;

		if (got <= (ssize_t)before)
			break;
		call = search(code, code + before, code + got);
		if (call)
			return start + (call - code) + CALL_SIZE;
	}
	return 0;
}
