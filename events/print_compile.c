// SPDX-License-Identifier: GPL-2.0-only
/* Turns libtraceevent's parse tree of a print format into steps. */
#include <ctype.h>

#include "core/base/digits.h"
#include "events/print_steps.h"

struct compiler {
	const struct mp_tracepoint *tracepoint;
	struct print_format *format;
	int err;	   /* -ENOTSUP leaves the format to libtraceevent */
	struct term spare; /* stands in after a failure, so that callers need not check */
};

static struct term *unsupported(struct compiler *compiler)
{
	compiler->err = compiler->err ?: -ENOTSUP;
	return &compiler->spare;
}

static struct term *new_term(struct compiler *compiler, struct term value)
{
	struct term *term = malloc(sizeof(*term));

	if (!term || vec_push(&compiler->format->terms, term)) {
		free(term);
		compiler->err = -ENOMEM;
		return &compiler->spare;
	}
	*term = value;
	return term;
}

static struct term *constant(struct compiler *compiler, u64 value)
{
	return new_term(compiler, (struct term){ TERM_CONSTANT, .value = value });
}

static struct term *field_term(struct compiler *compiler, enum term_kind kind, const char *name)
{
	const struct mp_field *field = mp_event_field(&compiler->tracepoint->event, name);
	enum term_kind fitting;
	struct term *term;

	if (!field)
		return unsupported(compiler);
	fitting = field->type == MP_STRING	? TERM_STRING :
		  field->flags & MP_FIELD_ARRAY ? TERM_ELEMENT :
						  TERM_FIELD;
	if (kind != fitting || (kind == TERM_ELEMENT && (field->flags & MP_FIELD_DYNAMIC)))
		return unsupported(compiler);
	term = new_term(compiler, (struct term){ kind, .field = *field });
	/* libtraceevent computes without signs, and leaves them to the conversion. */
	if (kind != TERM_STRING)
		term->field.type = MP_UNSIGNED;
	return term;
}

static struct term *dynamic_length(struct compiler *compiler, const struct tep_format_field *from)
{
	const struct mp_field *field =
		from ? mp_event_field(&compiler->tracepoint->event, from->name) : NULL;

	if (!field)
		return unsupported(compiler);
	return new_term(compiler, (struct term){ TERM_LENGTH, .field = *field });
}

static u64 cast_mask(const char *type)
{
	static const struct {
		const char *type;
		u64 mask;
	} narrow[] = {
		{ "u8", UINT8_MAX },   { "s8", UINT8_MAX },   { "char", UINT8_MAX },
		{ "u16", UINT16_MAX }, { "s16", UINT16_MAX }, { "short", UINT16_MAX },
		{ "u32", UINT32_MAX }, { "s32", UINT32_MAX }, { "int", UINT32_MAX },
	};

	if (starts_with(type, "unsigned "))
		type += strlen("unsigned ");
	array_for_each(entry, narrow) {
		if (strcmp(type, entry->type) == 0)
			return entry->mask;
	}
	return UINT64_MAX;
}

static struct term *operation(struct compiler *compiler, u64 code, struct term *left,
			      struct term *right)
{
	struct term *term = new_term(compiler, (struct term){ TERM_OPERATOR, .value = code,
							      .left = left, .right = right });

	/* Masks are often spelt as long sums of constants. */
	if (left->kind == TERM_CONSTANT && right->kind == TERM_CONSTANT)
		*term = (struct term){ TERM_CONSTANT, .value = term_number(term, NULL) };
	return term;
}

typedef struct term *compile_fn(struct compiler *compiler, const struct tep_print_arg *arg);
static compile_fn compile_number;

static struct term *compile_choice(struct compiler *compiler, const struct tep_print_arg_op *op,
				   compile_fn *compile_branch)
{
	struct term choice = { TERM_CHOICE };

	if (strcmp(op->op, "?") != 0 || op->right->type != TEP_PRINT_OP)
		return unsupported(compiler);
	choice.condition = compile_number(compiler, op->left);
	choice.left = compile_branch(compiler, op->right->op.left);
	choice.right = compile_branch(compiler, op->right->op.right);
	return new_term(compiler, choice);
}

static struct term *compile_operator(struct compiler *compiler, const struct tep_print_arg_op *op)
{
	static const char *const known[] = { "!",  "~",	 "|", "||", "&",  "&&", "<",
					     "<<", "<=", ">", ">>", ">=", "==", "!=",
					     "+",  "-",	 "*", "/",  "%" };
	struct term *term;

	if (strcmp(op->op, "[") == 0 && op->left->type == TEP_PRINT_FIELD) {
		term = field_term(compiler, TERM_ELEMENT, op->left->field.name);
		term->left = compile_number(compiler, op->right);
		return term;
	}
	array_for_each(name, known) {
		if (strcmp(op->op, *name) == 0)
			return operation(compiler, OPERATOR(op->op[0], op->op[1]),
					 compile_number(compiler, op->left),
					 compile_number(compiler, op->right));
	}
	return compile_choice(compiler, op, compile_number);
}

static struct term *compile_number(struct compiler *compiler, const struct tep_print_arg *arg)
{
	struct term *term;
	u64 mask;

	switch (arg ? arg->type : TEP_PRINT_NULL) {
	case TEP_PRINT_NULL: /* the left side of a unary operator */
		return constant(compiler, 0);
	case TEP_PRINT_ATOM:
		return constant(compiler, strtoull(arg->atom.atom, NULL, 0));
	case TEP_PRINT_FIELD:
		return field_term(compiler, TERM_FIELD, arg->field.name);
	case TEP_PRINT_DYNAMIC_ARRAY_LEN:
		return dynamic_length(compiler, arg->dynarray.field);
	case TEP_PRINT_TYPE:
		term = compile_number(compiler, arg->typecast.item);
		mask = cast_mask(arg->typecast.type);
		return mask == UINT64_MAX ?
			       term :
			       operation(compiler, '&', term, constant(compiler, mask));
	case TEP_PRINT_OP:
		return compile_operator(compiler, &arg->op);
	default:
		return unsupported(compiler);
	}
}

static struct term *compile_names(struct compiler *compiler, enum term_kind kind,
				  const struct tep_print_arg *value,
				  const struct tep_print_flag_sym *names, const char *delimiter)
{
	struct term *term =
		new_term(compiler, (struct term){ kind, .text = delimiter ?: "",
						  .left = compile_number(compiler, value) });

	for (; names && !compiler->err; names = names->next) {
		/* An enumerator that the kernel left as a name matches no value. */
		if (!isdigit((u8)names->value[0]) && names->value[0] != '-')
			continue;
		compiler->err =
			vec_push(&term->names, (struct value_name){ strtoull(names->value, NULL, 0),
								    names->str });
	}
	return term;
}

/* A field that is not a string is taken for the address of one. */
static struct term *compile_string_field(struct compiler *compiler, const char *name)
{
	const struct mp_field *field = mp_event_field(&compiler->tracepoint->event, name);

	if (!field || field->type == MP_STRING ||
	    (int)field->size != tep_get_long_size(compiler->format->event->tep))
		return field_term(compiler, TERM_STRING, name);
	return new_term(compiler, (struct term){ TERM_KERNEL_STRING,
						 .left = field_term(compiler, TERM_FIELD, name) });
}

static struct term *compile_hex(struct compiler *compiler, const struct tep_print_arg_hex *hex,
				const char *delimiter)
{
	const struct mp_event *event = &compiler->tracepoint->event;
	const struct mp_field *field = NULL;
	struct term term = { TERM_HEX, .text = delimiter };

	if (hex->field->type == TEP_PRINT_FIELD)
		field = mp_event_field(event, hex->field->field.name);
	else if (hex->field->type == TEP_PRINT_DYNAMIC_ARRAY && hex->field->dynarray.field)
		field = mp_event_field(event, hex->field->dynarray.field->name);
	if (!field)
		return unsupported(compiler);
	term.field = *field;
	term.field.type = MP_UNSIGNED;
	term.left = compile_number(compiler, hex->size);
	return new_term(compiler, term);
}

static struct term *compile_string(struct compiler *compiler, const struct tep_print_arg *arg)
{
	switch (arg->type) {
	case TEP_PRINT_ATOM:
		return new_term(compiler, (struct term){ TERM_LITERAL, .text = arg->atom.atom });
	case TEP_PRINT_FIELD:
		return compile_string_field(compiler, arg->field.name);
	case TEP_PRINT_HEX:
		return compile_hex(compiler, &arg->hex, " ");
	case TEP_PRINT_HEX_STR:
		return compile_hex(compiler, &arg->hex, "");
	case TEP_PRINT_STRING:
		return field_term(compiler, TERM_STRING, arg->string.string);
	case TEP_PRINT_FLAGS:
		return compile_names(compiler, TERM_FLAGS, arg->flags.field, arg->flags.flags,
				     arg->flags.delim);
	case TEP_PRINT_SYMBOL:
		return compile_names(compiler, TERM_SYMBOL, arg->symbol.field, arg->symbol.symbols,
				     NULL);
	case TEP_PRINT_OP:
		return compile_choice(compiler, &arg->op, compile_string);
	default:
		return unsupported(compiler);
	}
}

static int read_count(const char **at)
{
	char *end;
	long count = strtol(*at, &end, 10);

	*at = end;
	return (int)MIN(count, 1024);
}

/* Reads what follows a '%'. Leaves step->conversion 0 if it is not one of ours. */
static const char *read_conversion(const char *at, int long_bits, struct step *step)
{
	for (; *at && strchr("-0#", *at); at++) {
		step->left_aligned |= *at == '-';
		step->zero_padded |= *at == '0';
		step->alternate |= *at == '#';
	}
	step->width = isdigit((u8)*at) ? read_count(&at) : -1;
	step->precision = -1;
	if (*at == '.' && isdigit((u8)at[1])) {
		at++;
		step->precision = read_count(&at);
	}
	for (step->bits = 32; *at && strchr("hlLzZ", *at); at++)
		step->bits = *at == 'h'			 ? step->bits / 2 :
			     *at == 'L' || at[-1] == 'l' ? 64 :
							   long_bits;

	if (*at == 'p' && at[1] && strchr("sSfF", at[1])) {
		step->conversion = isupper((u8)at[1]) ? 'F' : 'f';
		return at + 2;
	}
	if (*at == 'p' && isalnum((u8)at[1]))
		return at;
	if (*at && step->bits >= 8 && strchr("diuxXocsp", *at))
		step->conversion = (char)(*at == 'i' ? 'd' : *at);
	return at + !!*at;
}

/* Copies text up to the next conversion, and returns where it stopped. */
static const char *read_literal(const char *at, struct buf *text)
{
	for (; *at && (*at != '%' || at[1] == '%'); at++) {
		bool escaped = *at == '\\' && at[1];

		if (escaped || *at == '%')
			at++;
		/* A record stays on one line. */
		if (!escaped || !strchr("ntr", *at))
			buf_putc(text, *at);
		else if (at[1])
			buf_putc(text, ' ');
	}
	return at;
}

static bool is_plain_hex(const struct step *step)
{
	return step->conversion == 'x' && step->argument->kind == TERM_FIELD &&
	       step->text.size <= SHORT_TEXT_SIZE && step->text.capacity >= SHORT_TEXT_SIZE &&
	       !step->alternate && !step->left_aligned && step->precision < 0 &&
	       (step->zero_padded ? step->width <= HEX_MAX_DIGITS : step->width < 0);
}

static void prepare_plain_hex(struct step *step)
{
	const struct mp_field *field = &step->argument->field;

	step->plain_hex = __BYTE_ORDER == __LITTLE_ENDIAN;
	step->hex_offset = field->offset;
	step->hex_digits = MAX(step->width, 0);
	step->hex_mask = UINT64_MAX >> (64 - MIN(step->bits, field->size * 8));
}

static void compile_steps(struct compiler *compiler)
{
	const struct tep_print_fmt *source = &compiler->format->event->print_fmt;
	const struct tep_print_arg *arg = source->args;
	const char *at = source->format;

	while (!compiler->err) {
		struct step *step = vec_add(&compiler->format->steps);

		if (step)
			at = read_literal(at, &step->text);
		if (!step || step->text.failed)
			compiler->err = -ENOMEM;
		if (compiler->err || !*at)
			return;
		at = read_conversion(at + 1, 8 * tep_get_long_size(compiler->format->event->tep),
				     step);
		if (!step->conversion || !arg) {
			unsupported(compiler);
			return;
		}
		step->argument =
			(step->conversion == 's' ? compile_string : compile_number)(compiler, arg);
		if (is_plain_hex(step))
			prepare_plain_hex(step);
		arg = arg->next;
	}
}

static void drop_steps(struct print_format *format)
{
	vec_for_each(step, &format->steps)
		buf_fini(&step->text);
	vec_for_each(term, &format->terms) {
		vec_fini(&(*term)->names);
		free(*term);
	}
	vec_fini(&format->steps);
	vec_fini(&format->terms);
}

int print_format_compile(const struct mp_tracepoint *tracepoint, struct print_format **out)
{
	struct compiler compiler = { .tracepoint = tracepoint };
	struct tep_event *event = tracepoint->format;

	*out = NULL;
	if ((event->flags & TEP_EVENT_FL_FAILED) || !event->print_fmt.format)
		return 0;
	*out = compiler.format = calloc(1, sizeof(**out));
	if (!*out)
		return -ENOMEM;
	compiler.format->event = event;
	compiler.format->set = tracepoint->set;
	compile_steps(&compiler);
	if (compiler.err) {
		drop_steps(compiler.format);
		trace_seq_init(&compiler.format->scratch);
	}
	return compiler.err == -ENOTSUP ? 0 : compiler.err;
}

void print_format_free(struct print_format *format)
{
	if (!format)
		return;
	if (!print_format_is_compiled(format))
		trace_seq_destroy(&format->scratch);
	drop_steps(format);
	free(format);
}

bool print_format_is_compiled(const struct print_format *format)
{
	return format->steps.nr;
}

bool print_format_needs_symbols(const struct print_format *format)
{
	const char *text = format->event->print_fmt.format;

	return strcasestr(text, "%ps") || strcasestr(text, "%pf");
}

bool print_format_needs_strings(const struct print_format *format)
{
	vec_for_each(term, &format->terms) {
		if ((*term)->kind == TERM_KERNEL_STRING)
			return true;
	}
	return !print_format_is_compiled(format) && strstr(format->event->print_fmt.format, "%s");
}
