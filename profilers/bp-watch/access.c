// SPDX-License-Identifier: GPL-2.0-only
#include "profilers/bp-watch/access.h"

#ifdef __x86_64__
#define MOMENT AFTER_INSTRUCTION
#else
#define MOMENT BEFORE_INSTRUCTION
#endif

enum {
	/* For an operand whose size the decoder does not give. */
	WIDEST_OPERAND = 64
};

enum verdict {
	ELSEWHERE,
	POSSIBLE, /* the address that it used cannot be computed */
	CERTAIN,
};

struct suspect {
	const struct instruction *instruction;
	u64 ip;
	enum verdict verdict;
	const struct memory_access *operand;
	u64 address; /* of that operand, if it is certain */
	bool reads, writes;
};

static enum verdict judge(const struct suspect *suspect, const struct memory_access *operand,
			  const struct watchpoint *watchpoint, const struct mp_record *sample,
			  u64 *address)
{
	if (watchpoint->access == HW_BREAKPOINT_W && !operand->writes)
		return ELSEWHERE;
	if (!IS_X86 && watchpoint->access == HW_BREAKPOINT_R && !operand->reads)
		return ELSEWHERE;
	/* It may have done many steps since, in either direction. */
	if (suspect->instruction->is_repeated ||
	    instruction_address(suspect->instruction, operand, suspect->ip, &sample->registers,
				MOMENT, address) != ADDRESS_KNOWN)
		return POSSIBLE;
	/* arm64 ignores a tag in the top byte. */
	if (!IS_X86)
		*address = (u64)((s64)(*address << 8) >> 8);
	return *address < watchpoint->address + watchpoint->size &&
			       watchpoint->address < *address + (operand->size ?: WIDEST_OPERAND) ?
		       CERTAIN :
		       ELSEWHERE;
}

static struct suspect examine(const struct instruction *instruction, u64 ip,
			      const struct watchpoint *watchpoint, const struct mp_record *sample)
{
	struct suspect suspect = { instruction, ip };

	for (int i = 0; instruction && i < instruction->nr_accesses; i++) {
		const struct memory_access *operand = &instruction->accesses[i];
		u64 address = 0;
		enum verdict verdict = judge(&suspect, operand, watchpoint, sample, &address);

		if (verdict > suspect.verdict)
			suspect = (struct suspect){ instruction,    ip,	     verdict,
						    operand,	    address, operand->reads,
						    operand->writes };
		else if (verdict == POSSIBLE && suspect.verdict == POSSIBLE)
			suspect.reads = suspect.writes = false;
	}
	if (instruction && instruction->is_opaque)
		suspect.verdict = POSSIBLE;
	return suspect;
}

/* x86 traps after the access: at the next instruction, within a "rep", or where a branch led. */
static struct suspect step_back(const struct instruction *next, const struct watchpoint *watchpoint,
				const struct mp_record *sample)
{
	const struct instruction *before = next ? instruction_before(next) : NULL;
	struct suspect suspect = {};

	if (before && (before->flow == FLOW_NEXT || before->flow == FLOW_BRANCH))
		suspect = examine(before, sample->ip - before->size, watchpoint, sample);
	if (suspect.verdict != CERTAIN && next && next->is_repeated)
		return examine(next, sample->ip, watchpoint, sample);
	return suspect;
}

/* Takes the watched ones of the @size bytes that were moved at @address. */
static void take_bytes(struct access *access, const struct watchpoint *watchpoint, u64 address,
		       u32 size, u64 value)
{
	for (u32 i = 0; i < MIN(size, sizeof(value)); i++) {
		u64 place = address + i - watchpoint->address;

		if (place < watchpoint->size) {
			access->bytes |= (value >> 8 * i & 0xff) << 8 * place;
			access->known |= UINT64_C(0xff) << 8 * place;
		}
	}
}

static void read_operands(struct access *access, const struct suspect *suspect,
			  const struct watchpoint *watchpoint, const struct mp_record *sample)
{
	const struct instruction *instruction = suspect->instruction;
	int halves = instruction->value.second_reg == NO_REGISTER ? 1 : 2;
	u32 size = suspect->operand->size / halves;
	u64 address = suspect->address, value;

	/* An operand of just its size that hit it is taken to lie on it. */
	if (suspect->verdict != CERTAIN) {
		if (instruction->is_repeated || suspect->operand->size != watchpoint->size)
			return;
		address = watchpoint->address;
	}
	if (address == watchpoint->address && size == watchpoint->size)
		access->addend = instruction_addend(instruction, &sample->registers);
	for (int half = 0; half < halves; half++) {
		if (instruction_value(instruction, half, &sample->registers, MOMENT, &value))
			take_bytes(access, watchpoint, address + (u64)half * size, size, value);
	}
}

static bool is_exclusive(const struct instruction *instruction)
{
	static const char *const prefixes[] = { "ldx", "ldax", "stx", "stlx" };

	array_for_each(prefix, prefixes) {
		if (starts_with(instruction->mnemonic, *prefix))
			return true;
	}
	return false;
}

static u64 index_of_register(int dwarf_number)
{
	u64 index = 0;

	for (u64 left = HIT_REGISTERS;
	     left && dwarf_register_of(__builtin_ctzl(left)) != dwarf_number; left &= left - 1)
		index++;
	return index;
}

static struct recipe recipe_for(const struct access *access, const struct suspect *suspect,
				const struct watchpoint *watchpoint)
{
	const struct instruction *instruction = suspect->instruction;
	const struct moved_value *moved = &instruction->value;

	if (suspect->operand && access->known == low_bits(watchpoint->size * 8) &&
	    suspect->operand->size == watchpoint->size && !moved->shift && moved->reg != DWARF_SP)
		return moved->is_immediate ?
			       (struct recipe){ access->bytes, FROM_CONSTANT, access->writes } :
			       (struct recipe){ index_of_register(moved->reg), FROM_REGISTER,
						access->writes };
	return (struct recipe){ .source = access->reads && instruction->nr_accesses == 1 &&
							  !access->writes ?
						  FROM_PREVIOUS :
						  FROM_MEMORY };
}

int access_find(struct access *access, struct mp_node *node, struct instructions *cache,
		const struct watchpoint *watchpoint, const struct mp_record *sample)
{
	struct stream *stream = &node->run->stream;
	const struct instruction *trapped;
	struct suspect suspect;
	int err;

	*access = (struct access){ .is_exact = MOMENT == BEFORE_INSTRUCTION || !watchpoint->size };
	err = stream_locate(stream, sample, sample->ip, &access->entry);
	if (err || !watchpoint->size)
		return err;
	trapped = instruction_at(cache, access->entry.site);
	suspect = MOMENT == BEFORE_INSTRUCTION ? examine(trapped, sample->ip, watchpoint, sample) :
						 step_back(trapped, watchpoint, sample);
	if (suspect.verdict == ELSEWHERE) {
		access->is_elsewhere = suspect.instruction;
		access->is_exact &= !access->is_elsewhere;
		return 0;
	}
	access->is_exact = true;
	access->is_certain = suspect.verdict == CERTAIN && suspect.operand->size;
	access->reads = suspect.reads;
	access->writes = suspect.writes;
	access->is_exclusive = is_exclusive(suspect.instruction);
	if (suspect.operand && suspect.operand == suspect.instruction->accesses)
		read_operands(access, &suspect, watchpoint, sample);
	access->recipe = recipe_for(access, &suspect, watchpoint);
	return stream_locate(stream, sample, suspect.ip, &access->entry);
}
