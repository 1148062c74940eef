// SPDX-License-Identifier: GPL-2.0-only
#include "profilers/llc-hotspot/blame.h"

enum {
	MAX_CHASE_STEPS = 256,
	MAX_LOOK_AHEAD = 6,
	MAX_LOOK_BACK = 32,
};

/* The one that must have run just before it, or NULL. */
static const struct instruction *previous_in_block(const struct instruction *instruction)
{
	const struct instruction *before =
		instruction->is_jump_target ? NULL : instruction_before(instruction);

	return before && before->flow != FLOW_JUMP ? before : NULL;
}

/* x86 fuses a comparison with the branch after it, and no interrupt comes between the two. */
static const struct instruction *fused_comparison(const struct instruction *branch)
{
	const struct instruction *first =
		branch->flow == FLOW_BRANCH ? previous_in_block(branch) : NULL;

	if (!first || !first->nr_accesses)
		return NULL;
	return strcmp(first->mnemonic, "cmp") == 0 || strcmp(first->mnemonic, "test") == 0 ? first :
											     NULL;
}

static const struct instruction *stalled_before(const struct instruction *sampled)
{
	const struct instruction *before = instruction_before(sampled), *jumper, *fused = NULL;

	for (size_t i = 0; (jumper = instruction_jumper(sampled, i)); i++) {
		fused = fused ?: fused_comparison(jumper);
		/* What precedes a loop runs once, and the samples at its head come from its end. */
		if (jumper->flow == FLOW_BRANCH && jumper->address >= sampled->address)
			before = NULL;
	}
	if (!before)
		return fused;
	if (before->flow == FLOW_NEXT && before->nr_accesses)
		return before;
	return fused_comparison(before) ?: fused;
}

static u64 registers_of(const struct register_sum *sum)
{
	return (sum->base >= 0 ? REGISTER_BIT(sum->base) : 0) |
	       (sum->index >= 0 ? REGISTER_BIT(sum->index) : 0);
}

static bool has_same_operand(const struct instruction *a, const struct instruction *b)
{
	const struct register_sum *x = &a->accesses->address, *y = &b->accesses->address;
	s64 apart = x->base == OWN_ADDRESS ? (s64)(b->address - a->address) : 0;

	return b->nr_accesses && x->base == y->base && x->index == y->index &&
	       x->scale == y->scale && x->offset == y->offset + apart;
}

/* A store waits in a buffer and draws no samples, so "x++" is seen only at its load. */
static bool is_written_back(const struct instruction *load)
{
	const struct instruction *next = load;

	for (int i = 0; i < MAX_LOOK_AHEAD; i++) {
		if (next->flow || (next->overwritten & registers_of(&load->accesses->address)))
			return false;
		next = instruction_after(next);
		if (!next)
			return false;
		if (has_same_operand(load, next) && next->accesses->writes)
			return true;
	}
	return false;
}

/* Whether some path from @from leads back to @load with its base changed by no other kind of load.
 */
static bool returns_to(const struct instruction *load, const struct instruction *from, int *steps)
{
	int base = load->accesses->address.base;

	while (from && from != load && ++*steps < MAX_CHASE_STEPS) {
		if ((from->overwritten & REGISTER_BIT(base)) &&
		    !(from->value.reg == base && has_same_operand(load, from)))
			return false;
		if (from->flow == FLOW_BRANCH && returns_to(load, instruction_target(from), steps))
			return true;
		from = from->flow == FLOW_JUMP ? instruction_target(from) : instruction_after(from);
	}
	return from == load;
}

static bool is_chase(const struct instruction *load)
{
	const struct memory_access *access = load->accesses;

	return !access->writes && access->size == sizeof(u64) && access->address.base >= 0 &&
	       load->value.reg == access->address.base &&
	       returns_to(load, instruction_after(load), &(int){ 0 });
}

struct blame blame_find(const struct instruction *sampled, bool is_exact)
{
	const struct instruction *found =
		is_exact || sampled->is_repeated ? sampled : stalled_before(sampled);
	const struct memory_access *access;

	if (!found || !found->nr_accesses)
		return (struct blame){};
	/* Of a copy it is the load that waits; of a call through memory, not the push. */
	access = &found->accesses[found->nr_accesses - 1];
	if (access->step && !found->accesses->step)
		access = found->accesses;
	return (struct blame){ found, access, (s64)(found->address - sampled->address),
			       access->writes || found->is_atomic || is_written_back(found),
			       is_chase(found) };
}

/* A value, or the part of it that is known: the start of an array, without the lost index. */
struct estimate {
	u64 value;
	bool is_exact;
};

struct recovery {
	const struct mp_registers *registers;
	u64 bias; /* from a linked address to the running one */
};

/* A point in the code: just before @instruction. From there on, @clobbered are overwritten. */
struct point {
	const struct instruction *instruction;
	u64 clobbered;
	int depth;
};

static struct estimate register_at(const struct recovery *recovery, struct point point, int reg);

static struct estimate sum_at(const struct recovery *recovery, struct point point,
			      const struct register_sum *sum)
{
	struct estimate base = register_at(recovery, point, sum->base);
	struct estimate index = register_at(recovery, point, sum->index);
	bool is_exact = base.is_exact && index.is_exact;
	s64 offset = sum->offset;

	if (!is_exact && sum->index >= 0 && sum->scale != 1) {
		index.value = 0;
		/* table[i - 1] is no access to what lies before the table. */
		if (offset < 0 && sum->scale > 0)
			offset = (offset % sum->scale + sum->scale) % sum->scale;
	}
	return (struct estimate){ base.value + register_sum_scaled(sum, index.value) + offset,
				  is_exact };
}

static struct estimate result_of(const struct recovery *recovery, struct point point, int reg)
{
	const struct computation *result = &point.instruction->result;
	struct estimate sum;

	if (result->target != reg || ++point.depth > MAX_DEPENDENCIES)
		return (struct estimate){};
	sum = sum_at(recovery, point, &result->sum);
	if (!sum.is_exact && (result->shift || result->mask != UINT64_MAX))
		return (struct estimate){};
	return (struct estimate){ sum.value >> result->shift & result->mask, sum.is_exact };
}

static bool is_copy_of(const struct computation *result, int reg)
{
	const struct register_sum *sum = &result->sum;

	return result->target >= 0 && result->mask == UINT64_MAX && !result->shift &&
	       sum->base == NO_REGISTER && sum->index == reg && sum->index_bits == 64 &&
	       sum->scale == 1 && !sum->offset;
}

static struct estimate register_at(const struct recovery *recovery, struct point point, int reg)
{
	struct estimate found = { 0, true };

	if (reg == OWN_ADDRESS)
		found.value = point.instruction->address + recovery->bias;
	if (reg < 0)
		return found;
	for (int i = 0; point.clobbered & REGISTER_BIT(reg); i++) {
		const struct instruction *before = previous_in_block(point.instruction);

		if (!before || i == MAX_LOOK_BACK)
			return (struct estimate){};
		if (is_copy_of(&before->result, reg) &&
		    !(point.clobbered & REGISTER_BIT(before->result.target))) {
			reg = before->result.target;
			break;
		}
		point.instruction = before;
		point.clobbered |= before->overwritten;
		if (before->overwritten & REGISTER_BIT(reg))
			return result_of(recovery, point, reg);
	}
	found.is_exact = register_value(recovery->registers, reg, &found.value);
	return found;
}

enum certainty blame_address(const struct blame *blame, u64 ip,
			     const struct mp_registers *registers, u64 *address)
{
	const struct instruction *instruction = blame->instruction;
	const struct recovery recovery = { registers, ip - instruction->address };
	/* A repeated one is interrupted between two of its rounds. */
	enum moment moment = blame->distance || !instruction->is_repeated ? AFTER_INSTRUCTION :
									    BEFORE_INSTRUCTION;
	enum address_status status =
		instruction_address(instruction, blame->access, ip, registers, moment, address);
	struct estimate found;

	if (status != ADDRESS_OVERWRITTEN)
		return status == ADDRESS_KNOWN ? CERTAINTY_EXACT : CERTAINTY_NONE;
	found = sum_at(&recovery, (struct point){ instruction, instruction->overwritten },
		       &blame->access->address);
	*address = found.value;
	if (found.is_exact)
		return CERTAINTY_EXACT;
	if (blame->is_chase)
		instruction_address(instruction, blame->access, ip, registers, BEFORE_INSTRUCTION,
				    address);
	return CERTAINTY_OBJECT;
}
