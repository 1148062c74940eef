// SPDX-License-Identifier: GPL-2.0-only
#include "core/lib/base/escape.h"
#include "core/lib/base/field.h"
#include "core/lib/output/units.h"
#include "profilers/bp-watch/block.h"
#include "profilers/bp-watch/values.h"

#define REGISTER(index_, name_)                                                                \
	{                                                                                      \
		.name = #name_, .offset = offsetof(struct hit, registers[index_]),             \
		.size = sizeof(u64), .flags = MP_FIELD_HEX,                                    \
		.help = "A register. Records have it with --regs, and --filter always sees it" \
	}

static const struct mp_field hit_fields[NR_PLAIN_HIT_FIELDS + NR_HIT_REGISTERS] = {
	MP_FIELD(struct hit, value, MP_UNSIGNED, 0, "The watched value after the access"),
	MP_FIELD(struct hit, old, MP_UNSIGNED, 0, "The watched value before a write"),
	MP_FIELD(struct hit, value_from, MP_STRING, MP_FIELD_POINTER | MP_FIELD_OPTIONAL,
		 "How the value was found: instruction, memory, contested, previous or later"),
	MP_FIELD(struct hit, address, MP_UNSIGNED, MP_FIELD_HEX | MP_FIELD_OPTIONAL,
		 "The watched address"),
	PLACE_FIELDS,
	MP_FIELD(struct hit, text, MP_STRING, MP_FIELD_POINTER | MP_FIELD_OPTIONAL,
		 "For an array of characters, the value as text, up to the first NUL"),
	BLOCK_FIELD,
	MP_FIELD(struct hit, gap_ns, MP_UNSIGNED, MP_FIELD_OPTIONAL,
		 "When the watch moves, for how long accesses to the new address could be missed"),
	MP_FIELD(struct hit, unwatched, MP_STRING, MP_FIELD_POINTER | MP_FIELD_OPTIONAL,
		 "Whose accesses could be missed: other threads, all threads or this thread"),
	MP_FIELD(struct hit, owner_tid, MP_UNSIGNED, MP_FIELD_OPTIONAL,
		 "For a thread-local variable, the thread whose copy was accessed"),
/* clang-format off */
#ifdef __x86_64__
	REGISTER(0, rax), REGISTER(1, rbx), REGISTER(2, rcx), REGISTER(3, rdx),
	REGISTER(4, rsi), REGISTER(5, rdi), REGISTER(6, rbp), REGISTER(7, rsp),
	REGISTER(8, rip), REGISTER(9, rflags), REGISTER(10, r8), REGISTER(11, r9),
	REGISTER(12, r10), REGISTER(13, r11), REGISTER(14, r12), REGISTER(15, r13),
	REGISTER(16, r14), REGISTER(17, r15),
#else
	REGISTER(0, x0), REGISTER(1, x1), REGISTER(2, x2), REGISTER(3, x3),
	REGISTER(4, x4), REGISTER(5, x5), REGISTER(6, x6), REGISTER(7, x7),
	REGISTER(8, x8), REGISTER(9, x9), REGISTER(10, x10), REGISTER(11, x11),
	REGISTER(12, x12), REGISTER(13, x13), REGISTER(14, x14), REGISTER(15, x15),
	REGISTER(16, x16), REGISTER(17, x17), REGISTER(18, x18), REGISTER(19, x19),
	REGISTER(20, x20), REGISTER(21, x21), REGISTER(22, x22), REGISTER(23, x23),
	REGISTER(24, x24), REGISTER(25, x25), REGISTER(26, x26), REGISTER(27, x27),
	REGISTER(28, x28), REGISTER(29, x29), REGISTER(30, lr), REGISTER(31, sp),
	REGISTER(32, pc),
#endif
	/* clang-format on */
};

const struct mp_event hit_event = { "bp-watch", hit_fields, ARRAY_SIZE(hit_fields) };

static const struct mp_column hit_columns[] = {
	MP_COLUMN(struct hit, place.access, .missing = "access"),
	MP_COLUMN(struct hit, place.what),
	MP_COLUMN(struct hit, detail, .missing = ""),
	MP_COLUMN(struct hit, value_text, .before = "value=", .missing = ""),
	MP_COLUMN(struct hit, old_text, .before = "old=", .missing = ""),
	MP_COLUMN(struct hit, preposition),
	MP_COLUMN(struct hit, place.label),
	MP_COLUMN(struct hit, remark, .missing = ""),
};

static const struct mp_table hit_line = { hit_columns, ARRAY_SIZE(hit_columns), MP_TABLE_EVENTS };

/* Its rows are only labels. Unlike mp_report_line(), a row allocates no memory. */
static const struct mp_table register_lines = { hit_columns, 1, MP_TABLE_SENTENCES };

static void give_type(struct mp_field *field, const struct watchpoint *watchpoint)
{
	enum part_kind kind = watchpoint->kind;

	field->type = kind == PART_SIGNED ? MP_SIGNED :
		      kind == PART_FLOAT  ? MP_DOUBLE :
					    MP_UNSIGNED;
	if (kind == PART_POINTER || kind == PART_AGGREGATE)
		field->flags = MP_FIELD_HEX;
	if (kind == PART_FLOAT)
		field->flags = MP_FIELD_EXACT;
	if (kind == PART_BOOL)
		field->type = MP_BOOL;
	/* With its real size, a filter compares the value as C does. */
	if (kind != PART_FLOAT && watchpoint->size && watchpoint->size <= sizeof(u32))
		field->size = powerof2(watchpoint->size) ? watchpoint->size : sizeof(u32);
}

void hit_describe(struct watchpoint *watchpoint, bool shows_registers)
{
	const bool applies[] = { watchpoint->is_text, watchpoint->is_in_block,
				 watchpoint->place.anchor, watchpoint->place.anchor,
				 watchpoint->is_per_thread };
	struct hit_events *events = &watchpoint->events;

	memcpy(events->fields, hit_fields, sizeof(hit_fields));
	give_type(&events->fields[0], watchpoint);
	give_type(&events->fields[1], watchpoint);
	events->whole = hit_event;
	events->whole.fields = events->fields;
	events->shown = (struct mp_event){ hit_event.name, events->shown_fields };
	events->shows_registers = shows_registers;
	for (size_t i = 0; i < ARRAY_SIZE(events->fields); i++) {
		if (i < NR_COMMON_HIT_FIELDS ||
		    (i < NR_PLAIN_HIT_FIELDS ? applies[i - NR_COMMON_HIT_FIELDS] : shows_registers))
			events->shown_fields[events->shown.nr_fields++] = events->fields[i];
	}
}

static void put_value(struct buf *out, const struct watchpoint *watchpoint, u64 value)
{
	const char *name = map_get(&watchpoint->enumerators, value);

	if (watchpoint->is_text) {
		/* What follows a NUL is shown too, since it may be all that has changed. */
		buf_putc(out, '"');
		escape_text(out, (const char *)&value,
			    value ? howmany(64 - __builtin_clzll(value), 8) : 0);
		buf_putc(out, '"');
	} else if (name) {
		buf_puts(out, name);
	} else if (watchpoint->kind == PART_FLOAT) {
		buf_put_real(out, LOAD_UNALIGNED(double, &value),
			     watchpoint->size == sizeof(float));
	} else if (watchpoint->kind == PART_BOOL && value <= 1) {
		buf_puts(out, value ? "true" : "false");
	} else if (watchpoint->kind == PART_SIGNED) {
		buf_put_signed(out, (s64)value);
	} else if ((watchpoint->events.fields->flags & MP_FIELD_HEX) ||
		   (watchpoint->kind == PART_UNTYPED && value > UINT32_MAX)) {
		buf_puts(out, "0x");
		buf_put_hex(out, value, 0);
	} else {
		buf_put_decimal(out, value, 0);
	}
}

/* @value is a member of the payload, which may have been cut off before it. */
static const char *format_value(struct buf *out, const struct watchpoint *watchpoint,
				const struct mp_record *record, const u64 *value,
				const char *caveat)
{
	if ((const char *)value >= (const char *)record->data + record->size)
		return "n/a";
	out->size = 0;
	put_value(out, watchpoint, *value);
	if (caveat)
		buf_printf(out, " (%s)", caveat);
	return buf_string(out);
}

static void add_registers(struct hit_printer *printer, const struct mp_record *record)
{
	const struct hit *hit = record->data;
	struct buf *line = &printer->registers;

	mp_report_table(printer->report, &register_lines);
	for (size_t i = 0; i < NR_HIT_REGISTERS; i++) {
		const char *name = hit_fields[NR_PLAIN_HIT_FIELDS + i].name;

		buf_fill(line, ' ', 8 - strlen(name));
		buf_puts(line, name);
		buf_puts(line, "=0x");
		buf_put_hex(line, hit->registers[i], 16);
		if (i % 4 == 3 || i + 1 == NR_HIT_REGISTERS) {
			mp_report_summary(printer->report, record, buf_string(line));
			line->size = 0;
		}
	}
}

static void add_call(struct mp_report *report, const char *title, const struct block_call *call,
		     u64 time_ns)
{
	mp_report_line(report, "    %s %s earlier, by thread %d%s", title,
		       MP_FORMAT(MP_UNIT_NANOSECONDS, time_ns - MIN(time_ns, call->time_ns)),
		       call->tid, call->stack ? ":" : "");
	mp_report_stack(report, call->stack, MP_TABLE_BRIEF_STACKS);
}

static void add_use_after_free(struct mp_report *report, const struct mp_record *record,
			       const struct block_life *freed)
{
	mp_report_line(report, "    Use after free, in a block of %" PRIu64 " bytes:", freed->size);
	mp_report_stack(report, record->stack, MP_TABLE_BRIEF_STACKS);
	add_call(report, "Freed", &freed->free, record->time_ns);
	add_call(report, "Allocated", &freed->alloc, record->time_ns);
}

/* The words of a record that is no access, but says where the watch now is. */
static void describe_change(struct hit_printer *printer, struct hit *hit)
{
	printer->detail.size = printer->remark.size = 0;
	if (hit->address == MP_MISSING)
		buf_puts(&printer->detail, "to nothing");
	else if (hit_is(hit, "move"))
		buf_printf(&printer->detail, "to %#" PRIx64, hit->address);
	else
		buf_printf(&printer->detail, "address=%#" PRIx64, hit->address);
	hit->detail = buf_string(&printer->detail);
	if (hit->unwatched)
		buf_printf(&printer->remark, "(%s unwatched for %s)", hit->unwatched,
			   MP_FORMAT(MP_UNIT_NANOSECONDS, hit->gap_ns));
	hit->remark = buf_string(&printer->remark);
}

static void describe_owner(struct hit_printer *printer, struct hit *hit)
{
	printer->detail.size = 0;
	buf_printf(&printer->detail, "of thread %" PRIu64, hit->owner_tid);
	hit->detail = buf_string(&printer->detail);
}

int hit_print(struct hit_printer *printer, const struct watchpoint *watchpoint, struct hit *hit,
	      const struct mp_record *record, const struct hit_values *values,
	      const struct block_life *freed)
{
	bool is_change = hit->gap_ns != MP_MISSING;
	int result;

	if (is_change)
		describe_change(printer, hit);
	else if (watchpoint->is_per_thread && watchpoint->owner_tid != record->tid)
		describe_owner(printer, hit);
	if (is_change ? !!values->from : !!watchpoint->size)
		hit->value_text = format_value(&printer->value, watchpoint, record, &hit->value,
					       values->value_caveat);
	if (watchpoint->size && !is_change && !hit_is(hit, "read"))
		hit->old_text = format_value(&printer->old, watchpoint, record, &hit->old,
					     values->old_caveat);
	hit->preposition = hit->place.exact ? "at" : "";
	mp_report_table(printer->report, &hit_line);
	result = mp_report_row(printer->report, record, NULL);
	if (result != MP_ROW_TAKEN)
		return MIN(result, 0);
	if (watchpoint->events.shows_registers && record->size > offsetof(struct hit, registers))
		add_registers(printer, record);
	if (freed)
		add_use_after_free(printer->report, record, freed);
	else if (printer->shows_stacks)
		mp_report_stack(printer->report, record->stack, MP_TABLE_STACKS);
	if (printer->value.failed || printer->old.failed || printer->registers.failed)
		return -ENOMEM;
	return mp_report_print(printer->report);
}

void hit_printer_fini(struct hit_printer *printer)
{
	mp_report_free(printer->report);
	buf_fini(&printer->value);
	buf_fini(&printer->old);
	buf_fini(&printer->registers);
	buf_fini(&printer->detail);
	buf_fini(&printer->remark);
}
