// SPDX-License-Identifier: GPL-2.0-only
#include "core/lib/base/error.h"
#include "core/lib/base/field.h"
#include "core/lib/base/format.h"
#include "core/lib/perf/perf_open.h"
#include "profilers/bp-watch/shared.h"
#include "profilers/bp-watch/watchpoint.h"

enum {
	WORD = 8
};

struct register_plan {
	struct watchpoints *set;
	struct mp_node *node;
	int preview_pid;
	/* Index 1 is for code on arm64, which has separate registers for it. */
	u64 available[2], needed[2];
	struct buf shares[2];
};

/* The largest power of two, up to a word, that divides the address and fits. */
static u32 aligned_size(u64 address, u64 room)
{
	u32 size = WORD;

	while (size > room || address % size)
		size /= 2;
	return size;
}

/* An arm64 register selects any run of bytes within a word. */
static u32 piece_size(u64 address, u64 room)
{
	return IS_X86 ? aligned_size(address, room) : MIN(room, WORD - address % WORD);
}

static u64 count_pieces(u64 address, u64 size)
{
	u64 count = 0;

	for (; size; count++) {
		u64 step = address % WORD || size < WORD ? piece_size(address, size) :
							   size - size % WORD;

		count += (step - 1) / WORD;
		address += step;
		size -= step;
	}
	return count;
}

bool watchpoint_drops_writes(const struct watchpoint *watchpoint)
{
	return IS_X86 && watchpoint->access == HW_BREAKPOINT_R;
}

u64 watchpoint_locate(struct watchpoint *watchpoint, const u64 *values)
{
	u64 address = anchored_address(watchpoint->place, values);

	watchpoint->has_been_placed |= !!address;
	/* The pieces were cut for an object that starts at a word. */
	for (u32 i = 0; address && i < watchpoint->nr_pieces; i++) {
		const struct watch_piece *piece = &watchpoint->pieces[i];

		if (piece_size(address + piece->offset, piece->size) == piece->size)
			continue;
		if (!watchpoint->has_noted_alignment)
			mp_note("%s is not watched while it lies at a misaligned address such as %#" PRIx64
				"; give a shorter /LENGTH, or watch a smaller member",
				watchpoint->name, address);
		watchpoint->has_noted_alignment = true;
		return 0;
	}
	return address;
}

struct perf_event_attr piece_attr(const struct watch_piece *piece)
{
	const struct watchpoint *watchpoint = piece->watchpoint;

	return (struct perf_event_attr){
		.type = PERF_TYPE_BREAKPOINT,
		.bp_type =
			watchpoint_drops_writes(watchpoint) ? HW_BREAKPOINT_RW : watchpoint->access,
		.bp_addr = watchpoint->place.anchor ? 0 : watchpoint->address + piece->offset,
		.bp_len = piece->size,
		.sample_period = 1,
	};
}

/* On arm64, the only way to count the debug registers is to open breakpoints until one fails. */
static u64 count_registers(u32 access)
{
	struct perf_event_attr attr = { .type = PERF_TYPE_BREAKPOINT,
					.bp_type = access,
					.bp_addr = (uintptr_t)count_registers,
					.bp_len = HW_BREAKPOINT_LEN_4,
					.disabled = 1,
					.exclude_kernel = 1,
					.exclude_hv = 1 };
	int fds[MAX_WATCHPOINTS / 2];
	size_t count = 0;

	if (IS_X86)
		return NR_DEBUG_REGISTERS;
	while (count < ARRAY_SIZE(fds) && (fds[count] = perf_open(&attr, 0, -1, 0)) >= 0)
		count++;
	for (size_t i = 0; i < count; i++)
		close(fds[i]);
	/* If no breakpoint is allowed, opening the real event will report the cause. */
	return count ?: ARRAY_SIZE(fds);
}

/* Returns false if too few debug registers are left. */
static bool take_registers(struct register_plan *plan, const char *operand, u32 access, u64 count)
{
	int pool = !IS_X86 && access == HW_BREAKPOINT_X;

	plan->available[pool] = plan->available[pool] ?: count_registers(access);
	buf_printf(&plan->shares[pool], "%s%s: %" PRIu64, plan->needed[pool] ? ", " : "", operand,
		   count);
	plan->needed[pool] += count;
	return plan->needed[pool] <= plan->available[pool];
}

static void add_piece(struct watchpoint *watchpoint, u32 offset, u32 size)
{
	watchpoint->pieces[watchpoint->nr_pieces++] =
		(struct watch_piece){ { watchpoint->name }, watchpoint, offset, size };
}

/* @part says only what type the bytes have. */
static int add(struct watchpoints *set, const char *name, u32 access, struct anchored place,
	       const struct part *part)
{
	const struct anchor *anchor = &set->anchors.items[place.anchor];
	struct watchpoint *watchpoint = &set->items[set->nr];
	bool is_odd_float = part->kind == PART_FLOAT && part->size < sizeof(float);

	*watchpoint = (struct watchpoint){ .name = intern_string(&set->names, name),
					   .index = set->nr++,
					   .access = access,
					   .place = place,
					   .address = place.anchor ? 0 : place.offset,
					   .is_per_thread = anchor->is_per_thread,
					   .is_in_block = anchor->kind == ANCHOR_BLOCK,
					   .size = part->size,
					   .kind = is_odd_float ? PART_AGGREGATE : part->kind,
					   .bit_offset = part->bit_offset,
					   .nr_bits = part->nr_bits ?: part->size * 8 };
	if (!watchpoint->name)
		return -ENOMEM;
	if (access == HW_BREAKPOINT_X)
		add_piece(watchpoint, 0, IS_X86 ? sizeof(long) : HW_BREAKPOINT_LEN_4);
	for (u64 done = 0, size; done < part->size; done += size) {
		size = piece_size(place.offset + done, part->size - done);
		add_piece(watchpoint, done, size);
	}
	return part_list_enumerators(*part, &set->names, &watchpoint->enumerators);
}

static void put_name(struct buf *name, const struct watch_request *request, u64 offset)
{
	if (request->is_address && !request->nr_operators)
		buf_printf(name, "%#" PRIx64, request->address + offset);
	else
		buf_printf(name, offset ? "%s+%" PRIu64 : "%s", request->path, offset);
}

/* The member or element that starts at @offset in the object. Its size is 0 if there is none. */
static struct part part_starting_at(const struct watch_object *object, u64 offset, struct buf *path)
{
	u64 within = object->part.offset + offset;
	struct part part = {};

	if (within < object->variable.size)
		variable_part_at(&object->variable, within, &part, path);
	return part.offset == within && part.kind != PART_UNTYPED && !part.nr_bits ?
		       part :
		       (struct part){};
}

/* Beyond its end, a char counts as the first of many, as it does behind a pointer. */
static bool is_character(const struct watch_object *object, u64 offset)
{
	struct part part = object->part;

	if (part.offset + offset < object->variable.size)
		variable_part_at(&object->variable, part.offset + offset, &part, NULL);
	return part.size == 1 && part.type_name && strcmp(part.type_name, "char") == 0;
}

static int add_bytes(struct watchpoints *set, const struct watch_request *request,
		     const struct watch_object *object, u64 offset, u64 size)
{
	auto_buf struct buf name = {};
	struct part part = part_starting_at(object, offset, &name);
	bool is_whole = object->variable.name && !offset && size == object->size,
	     is_text = size > 1;
	int err;

	if (is_whole || part.size != size) {
		part = is_whole ? object->part : (struct part){ .size = size };
		name.size = 0;
		put_name(&name, request, offset);
	}
	for (u64 i = 0; i < size; i++)
		is_text &= is_character(object, offset + i);
	err = add(set, buf_string(&name), request->access,
		  (struct anchored){ object->anchor, object->address + offset }, &part);
	set->items[set->nr - 1].is_text = is_text;
	return err;
}

static u64 size_of(const struct watch_request *request, const struct watch_object *object)
{
	u64 room = request->offset < object->size ? object->size - request->offset : WORD;

	if (request->length)
		return request->length;
	if (object->variable.name && !request->has_offset && object->size)
		return object->size;
	return part_starting_at(object, request->offset, NULL).size ?:
		       aligned_size(object->address + request->offset, room);
}

static int add_data(struct register_plan *plan, const char *operand,
		    const struct watch_request *request, const struct watch_object *object)
{
	u64 start = object->address + request->offset, size = size_of(request, object);
	int err = 0;

	if (start + size < start && !object->anchor)
		return mp_usage_error("the range ends beyond the last address; check its length");
	if (!take_registers(plan, operand, request->access, count_pieces(start, size)))
		return 0;
	for (u64 done = 0, step; !err && done < size; done += step) {
		step = size <= WORD ? size : MIN(size - done, WORD - (start + done) % WORD);
		err = add_bytes(plan->set, request, object, request->offset + done, step);
	}
	return err;
}

static int add_code(struct register_plan *plan, const char *operand,
		    const struct watch_request *request, const struct watch_object *object)
{
	u64 address = object->address + request->offset;
	auto_buf struct buf name = {};

	if (object->anchor)
		return mp_usage_error(
			":x watches code at a fixed address; give the function's name");
	if (request->length)
		return mp_usage_error(":x watches one instruction, and takes no length");
	if (!IS_X86 && address % 4)
		return mp_usage_error(
			"no instruction starts at that address; arm64 instructions are at multiples of 4");
	put_name(&name, request, request->offset);
	return take_registers(plan, operand, HW_BREAKPOINT_X, 1) ?
		       add(plan->set, buf_string(&name), HW_BREAKPOINT_X,
			   (struct anchored){ 0, address }, &(struct part){}) :
		       0;
}

static bool is_in_kernel(const struct watch_object *object)
{
	return !object->anchor && address_is_in_kernel(object->address);
}

/* Who may write to the object without causing a hit, or NULL. */
static const char *unseen_writers(const struct mp_target *target, const struct watch_object *object)
{
	if (target->some_cpus)
		return "other CPUs";
	if (is_in_kernel(object) ? mp_target_is_tasks(target) || target->cgroups.nr :
				   object->is_shared)
		return "other processes";
	return mp_target_is_threads(target) ? "other threads" : NULL;
}

static int check_moving(const struct mp_target *target, const struct anchors *anchors)
{
	u32 nr_blocks = anchors_count(anchors, ANCHOR_BLOCK);

	if (target->tasks.nr != 1 || mp_target_is_threads(target) || target->some_cpus)
		return mp_usage_error(
			"a pointer, a thread-local variable or a block is followed in all threads of one process; give -p with one PID, or -- PROGRAM, and no -C");
	if (nr_blocks && nr_blocks != anchors->last)
		return mp_usage_error(
			"one run cannot both wait for a block and follow pointers or thread-local variables; use two separate runs");
	anchors_for_each(i, anchors) {
		const struct anchored *base = &anchors->items[i].base;

		if (!base->anchor && address_is_in_kernel(base->offset))
			return mp_usage_error(
				"the kernel's pointers cannot be followed; give an address");
	}
	return 0;
}

static int add_operand(struct register_plan *plan, const char *operand)
{
	const struct mp_target *target = mp_target(plan->node);
	auto_free char *text = strdup(operand);
	struct watch_request request = {};
	struct watch_object object = {};
	struct anchors *anchors = &plan->set->anchors;
	u32 nr_pointers = anchors_count(anchors, ANCHOR_POINTER);
	size_t first = plan->set->nr;
	int err = text ? request_parse(&request, text) : -ENOMEM;
	const char *unseen;

	err = err ?: object_find(&object, plan->node, plan->preview_pid, &request, anchors);
	err = err || !object.anchor ? err : check_moving(target, anchors);
	if (err)
		return err;
	nr_pointers = anchors_count(anchors, ANCHOR_POINTER) - nr_pointers;
	if (nr_pointers)
		take_registers(plan, TEXTF("the pointers that lead to %s", request.path),
			       HW_BREAKPOINT_W, nr_pointers);
	if (!IS_X86 && is_in_kernel(&object) && mp_target_is_tasks(target))
		return mp_usage_error(
			"arm64 watches the kernel only on whole CPUs; drop -p or PROGRAM, or use --comm");
	request.access = request.access ?: object.is_code ? HW_BREAKPOINT_X : HW_BREAKPOINT_W;
	if (request.access == HW_BREAKPOINT_X)
		return add_code(plan, operand, &request, &object);
	err = add_data(plan, operand, &request, &object);
	unseen = unseen_writers(target, &object);
	if (!err && unseen && !plan->preview_pid && request.access != HW_BREAKPOINT_R)
		mp_note("%s has no old values, since %s may write to it without causing a hit",
			operand, unseen);
	for (size_t i = first; i < plan->set->nr; i++)
		plan->set->items[i].sees_all_writes =
			!unseen && (IS_X86 || request.access != HW_BREAKPOINT_R);
	return err;
}

int watchpoints_add(struct watchpoints *set, struct mp_node *node, int preview_pid)
{
	const struct mp_strings *operands = mp_operands(node);
	struct register_plan plan = { set, node, preview_pid };
	int err = 0;

	for (size_t i = 0; !err && i < operands->nr; i++) {
		err = add_operand(&plan, operands->items[i]);
		if (err)
			error_context(err, operands->items[i]);
	}
	for (int pool = 0; pool < 2; pool++) {
		if (!err && plan.needed[pool] > plan.available[pool])
			err = mp_usage_error(
				"this watch takes %" PRIu64
				" debug registers (%s), and the CPU has %" PRIu64
				", each for up to 8 aligned bytes; watch fewer objects, a member, or a part with /LENGTH%s",
				plan.needed[pool], buf_string(&plan.shares[pool]),
				plan.available[pool],
				anchors_count(&set->anchors, ANCHOR_POINTER) ?
					", or start the path from an address, as in '((struct name *)0x7f12345678)->member'" :
					"");
		buf_fini(&plan.shares[pool]);
	}
	set->nr_free_registers = err ? 0 : plan.available[0] - plan.needed[0];
	return err;
}

/* Returns false if @real differs in more than its address. */
static bool relocate(struct watchpoint *watchpoint, const struct watchpoint *real)
{
	watchpoint->place = real->place;
	watchpoint->address = real->address;
	watchpoint->sees_all_writes = real->sees_all_writes;
	for (size_t i = 0; i < real->nr_pieces; i++) {
		watchpoint->pieces[i] = real->pieces[i];
		watchpoint->pieces[i].event.name = watchpoint->name;
		watchpoint->pieces[i].watchpoint = watchpoint;
	}
	watchpoint->nr_pieces = real->nr_pieces;
	return watchpoint->access == real->access && watchpoint->size == real->size &&
	       watchpoint->kind == real->kind && watchpoint->bit_offset == real->bit_offset &&
	       watchpoint->nr_bits == real->nr_bits;
}

int watchpoints_relocate(struct watchpoints *set, struct mp_node *node)
{
	guarded(watchpoints_fini) struct watchpoints real = {};
	int err = watchpoints_add(&real, node, 0);
	bool is_same = real.nr == set->nr && real.anchors.last == set->anchors.last;

	set->anchors = real.anchors;
	set->nr_free_registers = real.nr_free_registers;
	for (size_t i = 0; !err && is_same && i < set->nr; i++)
		is_same = relocate(&set->items[i], &real.items[i]);
	if (err || is_same)
		return err;
	return mp_error(ESTALE, "%s or a library changed while it was being loaded; try again",
			mp_program_name(mp_target(node)->program));
}

void watchpoints_fini(struct watchpoints *set)
{
	for (size_t i = 0; i < set->nr; i++) {
		map_fini(&set->items[i].enumerators, NULL);
		mp_expr_free(set->items[i].filter);
		mp_expr_free(set->items[i].filter_value);
	}
	interns_fini(&set->names);
}

u64 watchpoint_value(const struct watchpoint *watchpoint, u64 bytes)
{
	u32 spare = 64 - watchpoint->nr_bits;
	u64 bits = bytes << (spare - watchpoint->bit_offset);
	double widened;

	bits = watchpoint->kind == PART_SIGNED ? (u64)((s64)bits >> spare) : bits >> spare;
	if (watchpoint->kind != PART_FLOAT || watchpoint->size != sizeof(float))
		return bits;
	widened = LOAD_UNALIGNED(float, &bits);
	return LOAD_UNALIGNED(u64, &widened);
}
