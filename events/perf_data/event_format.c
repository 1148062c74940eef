// SPDX-License-Identifier: GPL-2.0-only
#include "events/perf_data/event_format.h"
#include "events/perf_data/format.h"

#define EMPTY_PRINT_FORMAT "print fmt: \"\"\n"

static bool perf_can_show(const struct mp_event *event, const struct mp_field *field)
{
	static const char allowed[] =
		"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_0123456789";

	/* An encoded payload has been moved, and the offsets in it have not. */
	if (field->flags & MP_FIELD_DYNAMIC && !event->tracepoint)
		return false;
	return !(field->flags & MP_FIELD_ARRAY) && field->size &&
	       !field->name[strspn(field->name, allowed)];
}

static const char *conversion_for(const struct mp_field *field)
{
	static const char *const by_size[] = { [1] = "%hhd", [2] = "%hd", [4] = "%d" };

	if (field->type == MP_STRING)
		return "%s";
	/* A format has no doubles, so perf shows their bits. */
	if (field->type == MP_DOUBLE || field->flags & MP_FIELD_HEX)
		return "0x%llx";
	if (field->type != MP_SIGNED)
		return "%llu";
	return (field->size < ARRAY_SIZE(by_size) ? by_size[field->size] : NULL) ?: "%lld";
}

static int add_with_print_format(string_vec *formats, struct buf *head,
				 const struct mp_event *event)
{
	auto_buf struct buf text = {}, arguments = {};

	for (size_t i = 0; i < event->nr_fields; i++) {
		const struct mp_field *field = &event->fields[i];
		bool is_apart = field->flags & (MP_FIELD_POINTER | MP_FIELD_DYNAMIC);

		if (!perf_can_show(event, field))
			continue;
		buf_printf(&text, "%s%s=%s", text.size ? " " : "", field->name,
			   conversion_for(field));
		buf_printf(&arguments, is_apart ? ", __get_str(%s)" : ", REC->%s", field->name);
	}
	if (head->failed || text.failed || arguments.failed)
		return -ENOMEM;
	return strings_addf(formats, "%sprint fmt: \"%s\"%s\n", buf_string(head), buf_string(&text),
			    buf_string(&arguments));
}

static void declare(struct buf *out, const struct mp_field *field)
{
	bool is_signed = field->type == MP_SIGNED;
	u32 size = field->size;

	if (field->flags & MP_FIELD_POINTER) {
		buf_printf(out, "\tfield:__data_loc char[] %s", field->name);
		size = sizeof(u32);
	} else if (field->type == MP_STRING) {
		buf_printf(out, "\tfield:char %s[%u]", field->name, size);
	} else {
		buf_printf(out, "\tfield:%c%u %s", is_signed ? 's' : 'u', size * 8, field->name);
	}
	buf_printf(out, ";\toffset:%u;\tsize:%u;\tsigned:%d;\n", COMMON_SIZE + field->offset, size,
		   is_signed);
}

int format_make_up(string_vec *formats, const struct mp_event *event, u64 id)
{
	auto_buf struct buf head = {};

	buf_printf(&head,
		   "name: event%" PRIu64 "\nID: %" PRIu64 "\nformat:\n"
		   "\tfield:unsigned short common_type;\toffset:0;\tsize:2;\tsigned:0;\n"
		   "\tfield:int common_pid;\toffset:4;\tsize:4;\tsigned:1;\n\n",
		   id, id);
	for (size_t i = 0; i < event->nr_fields; i++) {
		if (perf_can_show(event, &event->fields[i]))
			declare(&head, &event->fields[i]);
	}
	buf_putc(&head, '\n');
	return add_with_print_format(formats, &head, event);
}

int format_complete(string_vec *formats, const struct mp_tracepoint *tracepoint)
{
	auto_buf struct buf head = {};

	if (!ends_with(tracepoint->text, EMPTY_PRINT_FORMAT))
		return strings_addf(formats, "%s", tracepoint->text);
	buf_put(&head, tracepoint->text, strlen(tracepoint->text) - strlen(EMPTY_PRINT_FORMAT));
	return add_with_print_format(formats, &head, &tracepoint->event);
}
