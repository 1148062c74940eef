// SPDX-License-Identifier: GPL-2.0-only
#include <limits.h>

#include "core/lib/base/error.h"
#include "events/perf_data/format.h"
#include "events/perf_data/tracing_data.h"

#define COMMIT_FIELD "commit;\toffset:8;\tsize:"

static int read_system(struct cursor *body, const char *system, struct tracepoints *set,
		       size_t *total)
{
	for (u32 count = cursor_u32(body); count && !body->overrun; count--) {
		struct cursor text = cursor_part(body, cursor_u64(body));
		struct mp_tracepoint *tracepoint;

		*total += MAX(text.left, 512);
		if (*total > MAX_FORMATS_SIZE)
			return mp_error(EBADMSG,
					"its tracepoint formats exceed the limit of %d MiB",
					MAX_FORMATS_SIZE >> 20);
		if (strnlen(system, NAME_MAX + 1) > NAME_MAX)
			return mp_error(EBADMSG, "the name of a tracepoint subsystem is too long");
		if (tracepoints_parse(set, system, text.at, text.left, &tracepoint) == -ENOMEM)
			return -ENOMEM;
		error_clear();
	}
	return 0;
}

int tracing_data_read(struct cursor *body, struct tracepoints **set)
{
	const void *magic = cursor_take(body, strlen(TRACING_DATA_MAGIC));
	struct cursor page, strings;
	size_t total = 0;
	int err;

	if (!magic || memcmp(magic, TRACING_DATA_MAGIC, strlen(TRACING_DATA_MAGIC)) != 0)
		return mp_error(EBADMSG,
				"the tracepoint formats do not start with the expected signature");
	cursor_string(body);  /* the version */
	cursor_take(body, 6); /* byte order, and the sizes of perf's own long and of a page */
	cursor_string(body);
	page = cursor_part(body, cursor_u64(body));
	cursor_string(body);
	cursor_part(body, cursor_u64(body));

	/* That field is a long of the kernel's. */
	*set = tracepoints_new_foreign(
		memmem(page.at, page.left, COMMIT_FIELD "4", sizeof(COMMIT_FIELD)) ? 4 : 8);
	err = *set ? read_system(body, "ftrace", *set, &total) : -ENOMEM;
	for (u32 count = cursor_u32(body); count && !err && !body->overrun; count--)
		err = read_system(body, cursor_string(body), *set, &total);
	cursor_part(body, cursor_u32(body)); /* kallsyms, which perf no longer stores */
	strings = cursor_part(body, cursor_u32(body));
	return err ?: tracepoints_add_strings(*set, strings.at, strings.left);
}

static void put_u32(struct buf *out, u32 value)
{
	buf_put(out, &value, sizeof(value));
}

static void put_string(struct buf *out, const char *text)
{
	buf_put(out, text, strlen(text) + 1);
}

static void put_block(struct buf *out, const char *text)
{
	buf_put(out, &(u64){ strlen(text) }, sizeof(u64));
	buf_puts(out, text);
}

void tracing_data_write(struct buf *out, const struct format_text *formats, size_t count,
			const char *strings)
{
	buf_puts(out, TRACING_DATA_MAGIC);
	put_string(out, "0.6");
	buf_putc(out, 0); /* little-endian */
	buf_putc(out, sizeof(long));
	put_u32(out, getpagesize());
	put_string(out, "header_page");
	put_block(out, "\tfield: u64 timestamp;\toffset:0;\tsize:8;\tsigned:0;\n"
		       "\tfield: local_t " COMMIT_FIELD "8;\tsigned:1;\n"
		       "\tfield: int overwrite;\toffset:8;\tsize:1;\tsigned:1;\n"
		       "\tfield: char data;\toffset:16;\tsize:4080;\tsigned:0;\n");
	put_string(out, "header_event");
	put_block(out, "");
	put_u32(out, 0); /* ftrace's own events */

	/* A system may appear any number of times. */
	put_u32(out, count);
	for (size_t i = 0; i < count; i++) {
		put_string(out, formats[i].system);
		put_u32(out, 1);
		put_block(out, formats[i].text);
	}
	put_u32(out, 0); /* kallsyms */
	put_u32(out, strlen(strings));
	buf_puts(out, strings);
	put_block(out, ""); /* the names of tasks */
}
