// SPDX-License-Identifier: GPL-2.0-only
/*
 * Names the field of an access from the type of its pointer. The base register has a type if DWARF
 * places a variable in it, or if it was computed or loaded from something that has a type. The
 * search goes back through the code, to the nearest instructions first.
 */
#include <dwarf.h>

#include "core/lib/symbols/lines.h"
#include "core/lib/symbols/variables.h"
#include "profilers/llc-hotspot/blame.h"

enum {
	MAX_SCOPE_DEPTH = 64,
	MAX_VISITED = 512,
	MAX_LEADS = 64,
	/* At how many instructions the variables are looked at: for each lead, and in all. */
	MAX_NEARBY_SCANS = 12,
	MAX_SCANS = 192,
	RESULT_REGISTER = 0,
	FIRST_ARGUMENT = IS_X86 ? 5 : 0,
};

/*
 * The way from the pointer that @reg holds before @instruction to the access. The last hop starts
 * at that pointer, and each earlier hop at the pointer that the hop after it has reached.
 */
struct lead {
	const struct instruction *instruction;
	int reg, nr_hops;
	struct hop hops[MAX_DEPENDENCIES];
	bool is_chosen; /* a conditional move may have replaced the pointer of the access */
	bool is_vague;	/* and the other choice may be another member */
};

typedef VEC(Dwarf_Die) die_vec;

struct search {
	struct field_names *names;
	struct mp_module *module;
	struct image *image;
	Dwarf_Die function;
	u64 bias;
	struct map children; /* the variables and the scopes in each scope */
	int nr_scans;
	struct type_walk best;
	struct lead leads[MAX_LEADS];
	size_t nr_leads;
};

static struct hop *last_hop(struct lead *lead)
{
	return &lead->hops[lead->nr_hops - 1];
}

static bool is_done(const struct search *search)
{
	return search->best.quality >= NAME_OF_CONTAINER;
}

/* Goes to @offset in a variable, and from there along the lead's first @nr_hops hops. */
static void try_hops(struct search *search, const struct variable *variable, s64 offset,
		     const struct lead *lead, int nr_hops)
{
	struct type_walk walk = { search->names, search->module };
	bool is_there = type_walk_start(&walk, variable, offset);

	while (is_there && nr_hops--)
		is_there = type_walk_follow(&walk, lead->hops[nr_hops]);
	if (is_there && walk.quality > search->best.quality &&
	    (!lead->is_vague || walk.quality == NAME_OF_CONTAINER))
		search->best = walk;
}

/* The register and the offset that DW_OP_fbreg counts from. */
static bool find_frame_base(struct search *search, u64 address, int *reg, s64 *offset)
{
	auto_free Dwarf_Frame *frame = NULL;
	Dwarf_Attribute attribute;
	Dwarf_Op *step;
	size_t count;

	if (dwarf_getlocation(dwarf_attr(&search->function, DW_AT_frame_base, &attribute), &step,
			      &count) ||
	    count != 1)
		return false;
	*reg = step->atom - DW_OP_reg0;
	*offset = 0;
	if (step->atom != DW_OP_call_frame_cfa)
		return true;
	frame = image_frame(search->image, address);
	if (!frame || dwarf_frame_cfa(frame, &step, &count) || count != 1 ||
	    step->atom != DW_OP_bregx)
		return false;
	*reg = (int)step->number;
	*offset = (s64)step->number2;
	return true;
}

/* Some bytes of a variable, and their location. A compiler keeps a structure's members apart. */
struct piece {
	u64 offset, size;
	const Dwarf_Op *steps;
	size_t nr_steps;
};

static void try_piece(struct search *search, const struct variable *local, struct piece piece,
		      struct lead lead)
{
	const Dwarf_Op *step = piece.steps;
	bool is_value = piece.nr_steps == 2 && step[1].atom == DW_OP_stack_value;
	s64 *offset = &last_hop(&lead)->offset, frame_offset = 0;
	int reg = step->atom - DW_OP_breg0;

	if (piece.nr_steps == 1 && step->atom == DW_OP_reg0 + lead.reg) {
		try_hops(search, local, (s64)piece.offset, &lead, lead.nr_hops);
		return;
	}
	if ((piece.nr_steps != 1 && !is_value) ||
	    (step->atom == DW_OP_fbreg &&
	     !find_frame_base(search, lead.instruction->address, &reg, &frame_offset)) ||
	    reg != lead.reg)
		return;
	/* The piece is the register plus a constant, or lies in memory at that address. */
	*offset -= frame_offset + (s64)step->number;
	if (is_value)
		try_hops(search, local, (s64)piece.offset, &lead, lead.nr_hops);
	else if ((u64)*offset < piece.size)
		try_hops(search, local, (s64)piece.offset + *offset, &lead, lead.nr_hops - 1);
}

static bool is_as_at_entry(const struct instruction *instruction, int reg);

/*
 * LLVM passes a &Vec as its pointer and its length, and then gives only the length a location. The
 * pointer is the argument before it.
 */
static bool is_split_argument(const Dwarf_Op *steps, size_t count, const struct lead *lead)
{
	static const u8 x86[] = { 5, 4, 1, 2, 8, 9 };
	const u8 *at = memchr(x86, lead->reg, sizeof(x86) - 1);
	int next = !IS_X86 ? lead->reg + 1 : at ? at[1] : NO_REGISTER;

	return count == 3 && steps->atom == DW_OP_piece && steps->number == sizeof(u64) &&
	       next >= 0 && steps[1].atom == DW_OP_reg0 + next &&
	       is_as_at_entry(lead->instruction, lead->reg) &&
	       is_as_at_entry(lead->instruction, next);
}

static void try_variable(struct search *search, Dwarf_Die *die, const struct lead *lead)
{
	struct variable local = { .name = dwarf_diename(die) ?: "?" };
	Dwarf_Attribute attribute;
	struct piece piece = {};
	Dwarf_Op *steps;
	size_t count;

	if (dwarf_getlocation_addr(dwarf_attr(die, DW_AT_location, &attribute),
				   lead->instruction->address - search->bias, &steps, &count,
				   1) != 1 ||
	    !dwarf_formref_die(dwarf_attr_integrate(die, DW_AT_type, &attribute), &local.type))
		return;
	if (is_split_argument(steps, count, lead))
		try_hops(search, &local, 0, lead, lead->nr_hops);
	for (size_t first = 0, i = 0; first < count; i++) {
		if (i < count && steps[i].atom != DW_OP_piece)
			continue;
		piece = (struct piece){ piece.offset + piece.size,
					i < count ? steps[i].number : INT64_MAX, steps + first,
					i - first };
		try_piece(search, &local, piece, *lead);
		first = i + 1;
	}
}

static bool is_scope(Dwarf_Die *die)
{
	return dwarf_tag(die) == DW_TAG_lexical_block ||
	       dwarf_tag(die) == DW_TAG_inlined_subroutine;
}

static void free_children(void *children)
{
	vec_fini((die_vec *)children);
	free(children);
}

/* The result is cached: with LLVM's DWARF, libdw must read all children of a DIE to skip it. */
static const die_vec *children_of(struct search *search, Dwarf_Die *scope)
{
	die_vec *children = map_get(&search->children, (uintptr_t)scope->addr);
	Dwarf_Die die;

	if (children)
		return children;
	children = map_ensure(&search->children, (uintptr_t)scope->addr, sizeof(*children));
	for (bool more = children && !dwarf_child(scope, &die); more;
	     more = !dwarf_siblingof(&die, &die)) {
		int tag = dwarf_tag(&die);

		if (is_scope(&die) || ((tag == DW_TAG_variable || tag == DW_TAG_formal_parameter) &&
				       dwarf_hasattr(&die, DW_AT_location)))
			(void)vec_push(children, die);
	}
	return children;
}

static void try_scope(struct search *search, Dwarf_Die *scope, const struct lead *lead, int depth)
{
	const die_vec *children = depth < MAX_SCOPE_DEPTH ? children_of(search, scope) : NULL;

	for (size_t i = 0; children && i < children->nr && !is_done(search); i++) {
		Dwarf_Die *die = &children->items[i];

		if (!is_scope(die))
			try_variable(search, die, lead);
		else if (dwarf_haspc(die, lead->instruction->address - search->bias) > 0)
			try_scope(search, die, lead, depth + 1);
	}
}

static void try_global(struct search *search, struct lead *lead)
{
	const struct variables *variables = image_typed_variables(search->image);
	u64 address = lead->instruction->address + last_hop(lead)->offset;
	const struct variable *variable = variables ? variables_at(variables, address) : NULL;

	if (variable)
		try_hops(search, variable, (s64)(address - variable->address), lead,
			 lead->nr_hops - 1);
}

static void add_lead(struct search *search, struct lead lead, const struct instruction *instruction,
		     int reg)
{
	lead.instruction = instruction;
	lead.reg = reg;
	for (struct lead *old = search->leads; old < search->leads + search->nr_leads; old++) {
		if (old->instruction == instruction && old->reg == reg &&
		    old->nr_hops == lead.nr_hops &&
		    last_hop(old)->offset == last_hop(&lead)->offset)
			return;
	}
	if (instruction && (reg >= 0 || reg == OWN_ADDRESS) && search->nr_leads < MAX_LEADS)
		search->leads[search->nr_leads++] = lead;
}

/* An index is taken to step over whole elements. One that is not scaled may be the pointer. */
static void add_sum(struct search *search, struct lead lead, const struct instruction *instruction,
		    const struct register_sum *sum)
{
	last_hop(&lead)->offset += sum->offset;
	lead.is_vague |= lead.is_chosen && lead.nr_hops == 1 && sum->offset;
	add_lead(search, lead, instruction, sum->base);
	if (sum->scale == 1)
		add_lead(search, lead, instruction, sum->index);
}

/* A walk back along all paths to an instruction, as far as the ones that set a register. */
struct walk {
	int reg;
	const struct register_sum
		*slot; /* a word of the stack, in place of the register; or NULL */
	const struct instruction *entry; /* the function's first, if a path leads there */
	const struct instruction *setters[MAX_LEADS], *visited[MAX_VISITED];
	size_t nr_setters, nr_visited;
};

static void add_once(const struct instruction **list, size_t *nr, size_t max,
		     const struct instruction *instruction)
{
	for (size_t i = 0; i < *nr; i++) {
		if (list[i] == instruction)
			return;
	}
	if (*nr < max)
		list[(*nr)++] = instruction;
}

static bool sets(const struct walk *walk, const struct instruction *instruction)
{
	const struct memory_access *access = instruction->accesses;

	if (!walk->slot)
		return instruction->overwritten & REGISTER_BIT(walk->reg);
	return instruction->flow != FLOW_CALL &&
	       ((instruction->overwritten & REGISTER_BIT(DWARF_SP)) ||
		(access->writes && access->address.base == DWARF_SP &&
		 access->address.offset == walk->slot->offset));
}

static void visit(struct walk *walk, const struct instruction *instruction)
{
	if (sets(walk, instruction))
		add_once(walk->setters, &walk->nr_setters, MAX_LEADS, instruction);
	else
		add_once(walk->visited, &walk->nr_visited, MAX_VISITED, instruction);
}

static void find_setters(struct walk *walk, const struct instruction *use)
{
	walk->visited[walk->nr_visited++] = use;
	for (size_t i = 0; i < walk->nr_visited; i++) {
		const struct instruction *at = walk->visited[i], *before = instruction_before(at);

		if (!before)
			walk->entry = at;
		else if (before->flow != FLOW_JUMP)
			visit(walk, before);
		for (size_t j = 0; (before = instruction_jumper(at, j)); j++)
			visit(walk, before);
	}
}

static bool is_as_at_entry(const struct instruction *instruction, int reg)
{
	struct walk walk = { reg };

	find_setters(&walk, instruction);
	return walk.entry && !walk.nr_setters;
}

static void add_load(struct search *search, struct lead lead, const struct instruction *load)
{
	struct walk walk = { .slot = &load->accesses->address };

	if (load->accesses->size != sizeof(u64) || load->accesses->status)
		return;
	/* The compiler may have spilled the register. */
	if (moves_slot(load) && walk.slot->base == DWARF_SP)
		find_setters(&walk, load);
	for (size_t i = 0; i < walk.nr_setters; i++) {
		if (moves_slot(walk.setters[i]))
			add_lead(search, lead, walk.setters[i], walk.setters[i]->value.reg);
	}
	if (lead.nr_hops == MAX_DEPENDENCIES)
		return;
	lead.hops[lead.nr_hops++] = (struct hop){ .size = sizeof(u64) };
	add_sum(search, lead, load, walk.slot);
}

/* The function that the call which returns to @address goes to. DWARF 4 has GNU's names. */
static bool find_callee(Dwarf_Die *scope, u64 address, Dwarf_Die *callee, int depth)
{
	Dwarf_Attribute attribute;
	Dwarf_Addr returns;
	Dwarf_Die die;

	if (depth == MAX_SCOPE_DEPTH || dwarf_child(scope, &die))
		return false;
	do {
		int tag = dwarf_tag(&die);
		bool is_gnu = tag == DW_TAG_GNU_call_site;

		if ((is_gnu || tag == DW_TAG_call_site) &&
		    !dwarf_formaddr(dwarf_attr(&die, is_gnu ? DW_AT_low_pc : DW_AT_call_return_pc,
					       &attribute),
				    &returns) &&
		    returns == address)
			return dwarf_formref_die(
				dwarf_attr(&die, is_gnu ? DW_AT_abstract_origin : DW_AT_call_origin,
					   &attribute),
				callee);
		if (dwarf_haspc(&die, address - 1) > 0 &&
		    find_callee(&die, address, callee, depth + 1))
			return true;
	} while (dwarf_siblingof(&die, &die) == 0);
	return false;
}

/* gcc drops a pointer that it gives to one of these, and goes on with the result. */
static bool returns_its_argument(const char *name)
{
	return strstr(name, "memset") || strstr(name, "memcpy") || strstr(name, "memmove");
}

static void try_result(struct search *search, const struct lead *lead,
		       const struct instruction *call)
{
	Dwarf_Attribute attribute;
	struct variable result = {};
	Dwarf_Die callee;

	if (!find_callee(&search->function, call->address + call->size - search->bias, &callee, 0))
		return;
	result.name = dwarf_diename(&callee) ?: "?";
	if (dwarf_formref_die(dwarf_attr_integrate(&callee, DW_AT_type, &attribute), &result.type))
		try_hops(search, &result, 0, lead, lead->nr_hops);
	if (returns_its_argument(result.name))
		add_lead(search, *lead, call, FIRST_ARGUMENT);
}

static void try_setter(struct search *search, struct lead lead, const struct instruction *setter)
{
	const struct computation *result = &setter->result;
	struct hop *hop = last_hop(&lead);

	if (setter->flow == FLOW_CALL) {
		if (lead.reg == RESULT_REGISTER)
			try_result(search, &lead, setter);
	} else if (setter->value.reg == lead.reg && setter->accesses->reads) {
		add_load(search, lead, setter);
	} else if (strcmp(setter->mnemonic, "add") == 0 && setter->nr_accesses) {
		/* Either of its operands may be the pointer. */
		add_load(search, lead, setter);
		add_lead(search, lead, setter, lead.reg);
	} else if (starts_with(setter->mnemonic, "cmov")) {
		lead.is_chosen = true;
		add_lead(search, lead, setter, lead.reg);
	} else if (result->target == lead.reg && result->mask == UINT64_MAX && !result->shift) {
		/* A pointer that a loop advances keeps its type. One round of the loop is enough.
		 */
		if (result->sum.base == lead.reg && result->sum.index == NO_REGISTER) {
			if (hop->stride == result->sum.offset)
				return;
			hop->stride = result->sum.offset;
		}
		add_sum(search, lead, setter, &result->sum);
	}
}

/* The scope of a variable may end before the last use of its register. */
static void try_variables_at(struct search *search, struct lead lead,
			     const struct instruction *instruction)
{
	if (!instruction || instruction == lead.instruction || is_done(search) ||
	    ++search->nr_scans > MAX_SCANS)
		return;
	lead.instruction = instruction;
	try_scope(search, &search->function, &lead, 0);
}

static void try_lead(struct search *search, struct lead lead)
{
	struct walk walk = { lead.reg };

	if (lead.reg == OWN_ADDRESS) {
		try_global(search, &lead);
		return;
	}
	try_scope(search, &search->function, &lead, 0);
	if (is_done(search) || lead.reg == DWARF_SP)
		return;
	find_setters(&walk, lead.instruction);
	for (size_t i = 0; i < MIN(walk.nr_visited, MAX_NEARBY_SCANS); i++)
		try_variables_at(search, lead, walk.visited[i]);
	try_variables_at(search, lead, walk.entry);
	for (size_t i = 0; i < walk.nr_setters && !is_done(search); i++) {
		try_variables_at(search, lead, instruction_after(walk.setters[i]));
		try_setter(search, lead, walk.setters[i]);
	}
}

struct llc_field pointer_types_field(struct field_names *names, struct mp_module *module,
				     const struct blame *blame)
{
	struct search search = { names, module, module_image(module) };
	struct lines *lines = search.image ? image_lines(search.image, &search.bias) : NULL;
	const Dwarf_Die *function =
		lines ? lines_function(lines, blame->instruction->address - search.bias) : NULL;

	if (!function || blame->access->status)
		return (struct llc_field){};
	search.function = *function;
	add_sum(&search, (struct lead){ .nr_hops = 1, .hops[0].size = blame->access->size },
		blame->instruction, &blame->access->address);
	for (size_t i = 0; i < search.nr_leads && !is_done(&search); i++)
		try_lead(&search, search.leads[i]);
	map_fini(&search.children, free_children);
	return type_walk_field(&search.best);
}
