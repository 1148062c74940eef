// SPDX-License-Identifier: GPL-2.0-only
/* Runs the passes in order, and shows their mistakes. */
#include "core/lib/base/escape.h"
#include "expr/tree.h"

/* How much of a long expression is shown on either side of a mistake. */
enum {
	CONTEXT_BYTES = 60
};

static int run_passes(struct mp_expr *expr, const char *text, enum mp_expr_use use)
{
	size_t size = strnlen(text, EXPR_MAX_LENGTH + 1);
	int err;

	if (size > EXPR_MAX_LENGTH)
		return expr_fail(expr, (struct span){ EXPR_MAX_LENGTH, size },
				 "the expression is longer than %d bytes; shorten it",
				 EXPR_MAX_LENGTH);
	expr->text = expr_copy_text(expr, text, size);
	err = expr->err ?: expr_parse(expr);
	err = err ?: expr_check(expr, use);
	err = err ?: expr_fold(expr, expr->root);
	return err ?: expr_generate(expr, use);
}

int expr_compile(const char *text, const struct mp_event *event, enum mp_expr_use use,
		 const struct expr_host *host, struct mp_expr **out, struct expr_error *error)
{
	struct mp_expr *expr = calloc(1, sizeof(*expr));
	int err;

	*out = NULL;
	*error = (struct expr_error){ .column = 1 };
	if (!expr)
		return -ENOMEM;
	expr->event = event;
	expr->error = error;
	expr->is_filter = use != MP_EXPR_VALUE;
	if (host)
		expr->host = *host;
	err = run_passes(expr, text, use);
	expr->error = NULL;
	if (err)
		mp_expr_free(expr);
	else
		*out = expr;
	return err;
}

void mp_expr_free(struct mp_expr *expr)
{
	if (!expr)
		return;
	vec_for_each(memory, &expr->allocations)
		free(*memory);
	vec_fini(&expr->allocations);
	buf_fini(&expr->scratch);
	buf_fini(&expr->srcline);
	vec_fini(&expr->code);
	free(expr);
}

enum mp_type mp_expr_type(const struct mp_expr *expr)
{
	struct type type = expr->root->type;

	if (type.kind == TYPE_STRING || type.kind == TYPE_DOUBLE)
		return type.kind == TYPE_STRING ? MP_STRING : MP_DOUBLE;
	return type.is_signed ? MP_SIGNED : MP_UNSIGNED;
}

void expr_capture_output(struct mp_expr *expr, struct buf *output)
{
	expr->output = output;
}

/* Moves back to the start of a UTF-8 character. */
static size_t character_start(const char *text, size_t offset, size_t least)
{
	while (offset > least && ((u8)text[offset] & 0xc0) == 0x80)
		offset--;
	return offset;
}

void expr_error_render(struct buf *out, const char *text, const struct expr_error *error)
{
	size_t size = strlen(text), start = MIN(error->column - 1, size);
	size_t end =
		character_start(text, MIN(start + MIN(error->length, CONTEXT_BYTES), size), start);
	size_t first = character_start(text, start - MIN(start, CONTEXT_BYTES), 0);
	size_t last = character_start(text, MIN(end + CONTEXT_BYTES, size), end);
	const char *lead = first ? "  ..." : "  ";
	size_t indent, marked;

	buf_puts(out, lead);
	indent = strlen(lead) + escape_text(out, text + first, start - first);
	marked = escape_text(out, text + start, end - start);
	escape_text(out, text + end, last - end);
	buf_puts(out, last < size ? "...\n" : "\n");
	buf_fill(out, ' ', indent);
	buf_putc(out, '^');
	buf_fill(out, '~', marked ? marked - 1 : 0);
	buf_putc(out, '\n');
}
