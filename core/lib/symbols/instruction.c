// SPDX-License-Identifier: GPL-2.0-only
#include <dwarf.h>
#include <gelf.h>

#include "core/lib/base/bisect.h"
#include "core/lib/symbols/exports.h"
#include "core/lib/symbols/instruction_decode.h"

#define HOST_MACHINE (IS_X86 ? EM_X86_64 : EM_AARCH64)

enum {
	MAX_FUNCTION_SIZE = 1 << 20,
	MAX_INSTRUCTION_SIZE = 15,
};

enum mark {
	STARTS_INSTRUCTION = 1 << 0,
	IS_JUMPED_TO = 1 << 1,
};

/* Both count from the start of the function. */
struct jump {
	u32 from, to;
};

struct function_code {
	struct instructions *cache;
	u64 start, size;
	struct map *decoded; /* its module's */
	u8 *marks;	     /* an enum mark for each byte */
	VEC(struct jump) jumps;
	u8 bytes[];
};

/* An entry of .eh_frame_hdr. Both count from the start of that section. */
struct unwind_entry {
	s32 start, description;
};

struct module_code {
	struct map functions, decoded; /* by address */
	struct map by_offset;	       /* what instruction_at() has answered */
	bool has_index;
	u64 index_address;
	VEC(struct unwind_entry) index;
};

static const struct instruction unknown_instruction;

static void read_unwind_index(struct module_code *code, Elf *elf)
{
	static const u8 usual_form[] = { 1, DW_EH_PE_pcrel | DW_EH_PE_sdata4, DW_EH_PE_udata4,
					 DW_EH_PE_datarel | DW_EH_PE_sdata4 };
	const size_t header_size = 12;
	Elf_Data *data = NULL;
	GElf_Phdr segment;
	size_t count;

	code->has_index = true;
	for (int i = 0; !data && gelf_getphdr(elf, i, &segment); i++) {
		if (segment.p_type == PT_GNU_EH_FRAME && segment.p_filesz > header_size)
			data = elf_getdata_rawchunk(elf, (s64)segment.p_offset, segment.p_filesz,
						    ELF_T_BYTE);
	}
	if (!data || memcmp(data->d_buf, usual_form, sizeof(usual_form)) != 0)
		return;
	count = (data->d_size - header_size) / sizeof(struct unwind_entry);
	if (!count || vec_reserve(&code->index, count))
		return;
	memcpy(code->index.items, (u8 *)data->d_buf + header_size,
	       count * sizeof(struct unwind_entry));
	code->index.nr = count;
	code->index_address = segment.p_vaddr;
}

/* From the start of the unwind table's entry to that of the next one. */
static bool find_unwind_range(struct module_code *code, struct image *image, Elf *elf, u64 address,
			      struct symbol *range)
{
	auto_free Dwarf_Frame *frame = image_frame(image, address);
	size_t next;

	if (!code->has_index)
		read_unwind_index(code, elf);
	next = bisect(i, code->index.nr,
		      code->index_address + code->index.items[i].start <= address);
	if (!frame || !next)
		return false;
	range->start = code->index_address + code->index.items[next - 1].start;
	range->end = next < code->index.nr ? code->index_address + code->index.items[next].start :
					     UINT64_MAX;
	return true;
}

static Elf_Data *read_code(Elf *elf, const struct symbol *range)
{
	u64 size = MIN(range->end - range->start, MAX_FUNCTION_SIZE);
	GElf_Ehdr header;

	if (!gelf_getehdr(elf, &header) || header.e_machine != HOST_MACHINE)
		return NULL;
	return elf_read_at(elf, range->start, size, ELF_T_BYTE);
}

static bool decode_at(const struct function_code *function, u64 position, struct instruction *out)
{
	return disassemble(
		function->cache->disassembler,
		(struct mp_bytes){ function->bytes + position, function->size - position },
		function->start + position, out);
}

/* No boundary is known beyond bytes that cannot be decoded. */
static void mark_boundaries(struct function_code *function)
{
	struct instruction instruction;

	for (u64 at = 0; at < function->size && decode_at(function, at, &instruction);
	     at += instruction.size) {
		u64 to = instruction.target - function->start;

		function->marks[at] |= STARTS_INSTRUCTION;
		if (to < function->size && !vec_push(&function->jumps, (struct jump){ at, to }))
			function->marks[to] |= IS_JUMPED_TO;
	}
}

static struct function_code *find_function(struct instructions *cache, struct module_code *code,
					   struct image *image, u64 address)
{
	const struct symbol *symbol = symbol_table_find(image_functions(image), address);
	struct symbol range = symbol ? *symbol : (struct symbol){};
	struct function_code *function;
	Elf *elf = image_elf(image);
	Elf_Data *data;

	if (!elf)
		return NULL;
	if ((!symbol || symbol->is_open) && !find_unwind_range(code, image, elf, address, &range) &&
	    !symbol)
		return NULL;
	function = map_get(&code->functions, range.start);
	if (function)
		return function;
	data = read_code(elf, &range);
	if (data)
		function = map_ensure(&code->functions, range.start,
				      sizeof(*function) + 2 * data->d_size);
	if (!function)
		return NULL;
	*function = (struct function_code){ cache, range.start, data->d_size, &code->decoded,
					    function->bytes + data->d_size };
	memcpy(function->bytes, data->d_buf, data->d_size);
	mark_boundaries(function);
	return function;
}

static const struct instruction *instruction_in(const struct function_code *function, u64 address)
{
	u64 position = address - function->start;
	struct instruction *instruction;

	if (position >= function->size || !(function->marks[position] & STARTS_INSTRUCTION))
		return NULL;
	instruction = map_ensure(function->decoded, address, sizeof(*instruction));
	if (instruction && !instruction->function) {
		decode_at(function, position, instruction);
		instruction->function = function;
		instruction->is_jump_target = function->marks[position] & IS_JUMPED_TO;
		/* Without room in the list, it merely stays. */
		(void)vec_push(&function->cache->recent, instruction);
	}
	return instruction;
}

static const struct instruction *find_instruction(struct instructions *cache,
						  struct module_code *code, const struct site *site)
{
	struct image *image = module_image(site->module);
	const struct function_code *function;
	u64 address;

	if (!cache->disassembler)
		cache->disassembler = disassembler_new(HOST_MACHINE);
	if (!cache->disassembler || !image || !image_address_of(image, site->offset, &address))
		return NULL;
	function = find_function(cache, code, image, address);
	return function ? instruction_in(function, address) : NULL;
}

const struct instruction *instruction_at(struct instructions *cache, const struct site *site)
{
	const struct instruction *instruction;
	struct module_code *code;

	if (!site || !site->module)
		return NULL;
	code = map_ensure(&cache->modules, (uintptr_t)site->module, sizeof(*code));
	if (!code)
		return NULL;
	instruction = map_get(&code->by_offset, site->offset);
	if (!instruction) {
		instruction = find_instruction(cache, code, site) ?: &unknown_instruction;
		(void)map_put(&code->by_offset, site->offset, (void *)instruction);
	}
	return instruction == &unknown_instruction ? NULL : instruction;
}

u64 instruction_function_start(const struct instruction *instruction)
{
	return instruction->function->start;
}

const struct instruction *instruction_before(const struct instruction *instruction)
{
	const struct instruction *before = NULL;

	for (u64 back = 1; !before && back <= MAX_INSTRUCTION_SIZE; back++)
		before = instruction_in(instruction->function, instruction->address - back);
	return before;
}

const struct instruction *instruction_after(const struct instruction *instruction)
{
	return instruction_in(instruction->function, instruction->address + instruction->size);
}

const struct instruction *instruction_target(const struct instruction *instruction)
{
	return instruction->target ? instruction_in(instruction->function, instruction->target) :
				     NULL;
}

const struct instruction *instruction_jumper(const struct instruction *instruction, size_t index)
{
	const struct function_code *function = instruction->function;

	if (!instruction->is_jump_target)
		return NULL;
	vec_for_each(jump, &function->jumps) {
		if (function->start + jump->to == instruction->address && !index--)
			return instruction_in(function, function->start + jump->from);
	}
	return NULL;
}

void instruction_keep(const struct instruction *instruction)
{
	if (instruction)
		((struct instruction *)instruction)->is_kept = true;
}

void instructions_forget(struct instructions *cache)
{
	struct module_code *code;

	map_for_each(code, &cache->modules)
		map_fini(&code->by_offset, NULL);
	vec_for_each(recent, &cache->recent) {
		if (!(*recent)->is_kept)
			free(map_remove((*recent)->function->decoded, (*recent)->address));
	}
	cache->recent.nr = 0;
}

static void free_function(void *value)
{
	struct function_code *function = value;

	vec_fini(&function->jumps);
	free(function);
}

static void free_module_code(void *value)
{
	struct module_code *code = value;

	map_fini(&code->functions, free_function);
	map_fini(&code->decoded, free);
	map_fini(&code->by_offset, NULL);
	vec_fini(&code->index);
	free(code);
}

void instructions_fini(struct instructions *cache)
{
	map_fini(&cache->modules, free_module_code);
	vec_fini(&cache->recent);
	disassembler_free(take(cache->disassembler));
}
