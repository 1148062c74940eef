// SPDX-License-Identifier: GPL-2.0-only
/* The tables are trusted, as the C++ runtime trusts them. */
#include <dwarf.h>
#include <string.h>

#include "plugins/heap/cfi.h"
#include "plugins/heap/file_frames.h"
#include "plugins/heap/objects.h"

#ifdef __x86_64__
enum {
	REGISTER_FP = 6,
	REGISTER_SP = 7,
	REGISTER_RETURN = 16
};
#else
enum {
	REGISTER_FP = 29,
	REGISTER_RETURN = 30,
	REGISTER_SP = 31
};
#endif

#define MAX_REMEMBERED 4
#define ELSEWHERE INT32_MIN
#define UNDEFINED INT32_MAX
#define REALIGNED_FRAME (-1)

struct row {
	int64_t base, offset;
	int64_t fp_at, return_at;
};

struct machine {
	const uint8_t *at, *end;
	uint64_t code_factor;
	int64_t data_factor;
	uint8_t encoding;
	bool has_augmentation, is_signal;
	struct row row, initial, remembered[MAX_REMEMBERED];
	unsigned int nr_remembered;
};

static uint64_t read_fixed(struct machine *machine, size_t size)
{
	uint64_t value = 0;

	memcpy(&value, machine->at, size);
	machine->at += size;
	return value;
}

static int64_t read_leb(struct machine *machine, bool is_signed)
{
	unsigned int shift = 0;
	uint64_t value = 0;
	uint8_t byte;

	do {
		byte = *machine->at++;
		value |= (uint64_t)(byte & 0x7f) << shift;
		shift += 7;
	} while (byte & 0x80 && shift < 64);
	return (int64_t)(is_signed && byte & 0x40 && shift < 64 ? value | UINT64_MAX << shift :
								  value);
}

static int64_t read_unsigned(struct machine *machine)
{
	return read_leb(machine, false);
}

static uint64_t read_encoded(struct machine *machine, uint8_t encoding)
{
	static const uint8_t sizes[8] = { [DW_EH_PE_absptr] = 8,
					  [DW_EH_PE_udata2] = 2,
					  [DW_EH_PE_udata4] = 4,
					  [DW_EH_PE_udata8] = 8 };
	size_t size = sizes[encoding & 7];

	return size ? read_fixed(machine, size) : (uint64_t)read_unsigned(machine);
}

static void skip_block(struct machine *machine)
{
	uint64_t size = read_unsigned(machine);

	machine->at =
		size < (uint64_t)(machine->end - machine->at) ? machine->at + size : machine->end;
}

/* Returns the second word: for an FDE, the way back to its CIE. */
static uint64_t open_entry(struct machine *machine, const uint8_t *entry)
{
	uint64_t size;
	bool is_64_bit;

	machine->at = entry;
	size = read_fixed(machine, 4);
	is_64_bit = size == UINT32_MAX;
	if (is_64_bit)
		size = read_fixed(machine, 8);
	machine->end = machine->at + size;
	return read_fixed(machine, is_64_bit ? 8 : 4);
}

static void read_cie(struct machine *machine, const uint8_t *cie)
{
	const char *letter;
	const uint8_t *data;

	open_entry(machine, cie);
	letter = (const char *)machine->at + 1;
	/* Version 4, which only .debug_frame has, adds the sizes of addresses and segments. */
	machine->at += 1 + strlen(letter) + 1 + (*machine->at >= 4 ? 2 : 0);
	machine->code_factor = read_unsigned(machine);
	machine->data_factor = read_leb(machine, true);
	read_unsigned(machine);
	machine->has_augmentation = *letter == 'z';
	if (!machine->has_augmentation)
		return;
	data = machine->at;
	read_unsigned(machine);
	while (*++letter) {
		if (*letter == 'R')
			machine->encoding = read_fixed(machine, 1);
		else if (*letter == 'P')
			read_encoded(machine, read_fixed(machine, 1));
		else if (*letter == 'L')
			machine->at++;
		machine->is_signal |= *letter == 'S';
	}
	machine->at = data;
	skip_block(machine);
}

static void set_saved(struct row *row, int64_t number, int64_t at)
{
	if (number == REGISTER_FP)
		row->fp_at = at;
	else if (number == REGISTER_RETURN)
		row->return_at = at;
}

static void restore(struct machine *machine, int64_t number)
{
	set_saved(&machine->row, number,
		  number == REGISTER_FP ? machine->initial.fp_at : machine->initial.return_at);
}

/* The one expression that compilers emit around calls is that of a frame which aligns its stack. */
static void read_frame_expression(struct machine *machine)
{
	int64_t size = read_unsigned(machine);
	const uint8_t *end = machine->at + size;

	machine->row.base = ELSEWHERE;
	if (size >= 3 && *machine->at++ == DW_OP_breg0 + REGISTER_FP) {
		machine->row.offset = read_leb(machine, true);
		if (machine->at + 1 == end && *machine->at == DW_OP_deref)
			machine->row.base = REALIGNED_FRAME;
	}
	machine->at = end;
}

/* An instruction whose first operand is a register. */
static bool execute_on_register(struct machine *machine, uint8_t code)
{
	int64_t number = read_unsigned(machine);
	struct row *row = &machine->row;

	switch (code) {
	case DW_CFA_offset_extended:
	case DW_CFA_offset_extended_sf:
		set_saved(row, number,
			  read_leb(machine, code == DW_CFA_offset_extended_sf) *
				  machine->data_factor);
		break;
	case DW_CFA_restore_extended:
		restore(machine, number);
		break;
	case DW_CFA_undefined:
	case DW_CFA_same_value:
		set_saved(row, number, code == DW_CFA_undefined ? UNDEFINED : 0);
		break;
	case DW_CFA_register:
	case DW_CFA_val_offset:
	case DW_CFA_val_offset_sf:
		read_unsigned(machine);
		set_saved(row, number, ELSEWHERE);
		break;
	case DW_CFA_expression:
	case DW_CFA_val_expression:
		skip_block(machine);
		set_saved(row, number, ELSEWHERE);
		break;
	case DW_CFA_def_cfa:
	case DW_CFA_def_cfa_sf:
		row->offset = code == DW_CFA_def_cfa ?
				      read_unsigned(machine) :
				      read_leb(machine, true) * machine->data_factor;
		/* fall through */
	case DW_CFA_def_cfa_register:
		row->base = number;
		break;
	default:
		return false;
	}
	return true;
}

static bool execute(struct machine *machine, uint8_t code)
{
	switch (code) {
	case DW_CFA_offset ... DW_CFA_offset + 0x3f:
		set_saved(&machine->row, code & 0x3f,
			  read_unsigned(machine) * machine->data_factor);
		break;
	case DW_CFA_restore ... DW_CFA_restore + 0x3f:
		restore(machine, code & 0x3f);
		break;
	case DW_CFA_remember_state:
		if (machine->nr_remembered == MAX_REMEMBERED)
			return false;
		machine->remembered[machine->nr_remembered++] = machine->row;
		break;
	case DW_CFA_restore_state:
		if (!machine->nr_remembered)
			return false;
		machine->row = machine->remembered[--machine->nr_remembered];
		break;
	case DW_CFA_def_cfa_offset:
		machine->row.offset = read_unsigned(machine);
		break;
	case DW_CFA_def_cfa_offset_sf:
		machine->row.offset = read_leb(machine, true) * machine->data_factor;
		break;
	case DW_CFA_def_cfa_expression:
		read_frame_expression(machine);
		break;
	case DW_CFA_GNU_args_size:
		read_unsigned(machine);
		break;
	case DW_CFA_nop:
	case DW_CFA_AARCH64_negate_ra_state:
		break;
	default:
		return execute_on_register(machine, code);
	}
	return true;
}

/* Runs the instructions up to the row that covers the offset @distance in the function. */
static bool run(struct machine *machine, uint64_t distance)
{
	for (uint64_t reached = 0; machine->at < machine->end && reached <= distance;) {
		uint8_t code = *machine->at++;

		if ((code & 0xc0) == DW_CFA_advance_loc)
			reached += (code & 0x3f) * machine->code_factor;
		else if (code >= DW_CFA_advance_loc1 && code <= DW_CFA_advance_loc4)
			reached += read_fixed(machine, 1 << (code - DW_CFA_advance_loc1)) *
				   machine->code_factor;
		else if (!execute(machine, code))
			return false;
	}
	return true;
}

static union step step_of(const struct row *row)
{
	union step step = { .offset = row->offset, .return_slot = row->return_at / 8 };

	if (row->return_at == UNDEFINED)
		return (union step){ .kind = STEP_OUTERMOST };
	if (row->base == REALIGNED_FRAME) {
		step.kind = STEP_REALIGNED;
	} else {
		step.kind = row->base == REGISTER_SP ? STEP_FROM_SP : STEP_FROM_FP;
		step.fp_slot = row->fp_at / 8;
		if ((row->base != REGISTER_SP && row->base != REGISTER_FP) ||
		    step.fp_slot * 8 != row->fp_at)
			step.kind = STEP_IMPOSSIBLE;
	}
	if (step.offset != row->offset || !step.return_slot ||
	    step.return_slot * 8 != row->return_at)
		step.kind = STEP_IMPOSSIBLE;
	return step;
}

/* Searches .eh_frame_hdr, in the one form that linkers write. */
static const uint8_t *find_fde(const uint8_t *header, uintptr_t address, uintptr_t *function)
{
	static const uint8_t form[] = { 1, DW_EH_PE_pcrel | DW_EH_PE_sdata4, DW_EH_PE_udata4,
					DW_EH_PE_datarel | DW_EH_PE_sdata4 };
	const struct {
		int32_t start, fde;
	} *table = (const void *)(header + 12);
	uint32_t low = 0, high;

	if (memcmp(header, form, sizeof(form)) != 0)
		return NULL;
	memcpy(&high, header + 8, sizeof(high));
	while (low < high) {
		uint32_t middle = low + (high - low) / 2;

		if ((uintptr_t)header + table[middle].start <= address)
			low = middle + 1;
		else
			high = middle;
	}
	if (!low)
		return NULL;
	*function = (uintptr_t)header + table[low - 1].start;
	return header + table[low - 1].fde;
}

static union step step_in(const struct frame_entry *entry, uintptr_t address)
{
	struct machine machine = {};
	bool is_sound;

	read_cie(&machine, entry->cie ?: entry->fde + 4 - open_entry(&machine, entry->fde));
	is_sound = run(&machine, UINT64_MAX);
	machine.initial = machine.row;

	open_entry(&machine, entry->fde);
	read_encoded(&machine, machine.encoding);
	if (address - entry->function >= read_encoded(&machine, machine.encoding))
		return (union step){ .kind = STEP_UNKNOWN };
	if (machine.is_signal)
		return (union step){ .kind = STEP_SIGNAL };
	if (machine.has_augmentation)
		skip_block(&machine);
	return is_sound && run(&machine, address - entry->function) ?
		       step_of(&machine.row) :
		       (union step){ .kind = STEP_IMPOSSIBLE };
}

union step cfi_find_step(uintptr_t address)
{
	union step step = { .kind = STEP_UNKNOWN };
	const struct frame_entry *unlisted;
	struct frame_entry listed = {};
	struct code_object object;

	if (!find_object(address, &object))
		return step;
	if (object.eh_frame_header)
		listed.fde = find_fde(object.eh_frame_header, address, &listed.function);
	if (listed.fde)
		step = step_in(&listed, address);
	/* An attached process may have a seccomp filter that kills for opening a file. */
	if (step.kind != STEP_UNKNOWN || control.is_attached)
		return step;
	unlisted = file_frames_find((void *)object.start, object.eh_frame_header, address);
	return unlisted ? step_in(unlisted, address) : step;
}
