// SPDX-License-Identifier: GPL-2.0-only
/* The types of the operators that make or take a pointer. */
#include "expr/pointers.h"

/* The start of every tracepoint's record: struct trace_entry. */
static const struct mp_field common_pid = { "common_pid", NULL, 4, 4, MP_SIGNED };
static const struct mp_field common_fields[] = {
	{ "common_type", NULL, 0, 2, MP_UNSIGNED },
	{ "common_flags", NULL, 2, 1, MP_UNSIGNED },
	{ "common_preempt_count", NULL, 3, 1, MP_UNSIGNED },
};

static bool is_pointer(const struct expr_node *node)
{
	return node->type.kind == TYPE_POINTER;
}

static bool has_elements(const struct expr_node *node)
{
	return !type_is_number(node->type);
}

/* Makes @node an operator whose first operand is what @node was. */
static int apply(struct mp_expr *expr, struct expr_node *node, enum op op, struct type type)
{
	struct expr_node *inner = expr_allocate(expr, sizeof(*inner));

	if (!inner)
		return -ENOMEM;
	*inner = *node;
	*node = (struct expr_node){ .op = op,
				    .type = type,
				    .span = inner->span,
				    .has_effects = inner->has_effects,
				    .operand = { inner },
				    .next = take(inner->next) };
	return 0;
}

static void become_address(struct expr_node *node, const struct mp_field *field, struct type type)
{
	*node = (struct expr_node){
		.op = OP_ADDRESS,
		.type = type_pointer_to(
			type_is_number(type) ? type : INTEGER_TYPE(type.size, type.is_signed)),
		.span = node->span,
		.next = node->next,
		.field = field,
	};
}

static int has_no_address(struct mp_expr *expr, const struct expr_node *node)
{
	return expr_fail(expr, node->span,
			 "'%.*s' is not stored in the record, so a pointer cannot point to it",
			 SOURCE_OF(expr, node->span));
}

/* Turns a string or an array into a pointer to its first element. */
static int decay(struct mp_expr *expr, struct expr_node *node)
{
	int err = 0;

	if (is_pointer(node))
		return 0;
	if (node->op == OP_ADVANCE) {
		err = decay(expr, node->operand[0]);
		node->type = node->operand[0]->type;
	} else if (node->op == OP_FIELD && !(node->field->flags & MP_FIELD_POINTER)) {
		become_address(node, node->field, node->type);
	} else {
		err = has_no_address(expr, node);
	}
	return err;
}

int pointer_to_number(struct mp_expr *expr, struct expr_node *node)
{
	return is_pointer(node) ? apply(expr, node, OP_CAST, S64_TYPE) : 0;
}

int pointer_to_string(struct mp_expr *expr, struct expr_node *node)
{
	return is_pointer(node) && node->type.size == 1 ? apply(expr, node, OP_READ, STRING_TYPE) :
							  0;
}

bool pointer_resolve_common_field(struct mp_expr *expr, struct expr_node *node)
{
	array_for_each(field, common_fields) {
		struct type type = INTEGER_TYPE(field->size, false);

		if (!expr->event->tracepoint || strcmp(field->name, value_text(node->value)) != 0)
			continue;
		become_address(node, field, type);
		apply(expr, node, OP_READ, type);
		return true;
	}
	return false;
}

/* The first operand has elements. */
static int make_advance(struct mp_expr *expr, struct expr_node *node)
{
	struct expr_node *count = node->operand[1];

	node->op = OP_ADVANCE;
	node->type = node->operand[0]->type;
	if (count->type.kind == TYPE_INTEGER)
		return 0;
	return expr_fail(expr, count->span,
			 "'%.*s' is not an integer, but this place needs a number of elements",
			 SOURCE_OF(expr, count->span));
}

static int check_address(struct mp_expr *expr, struct expr_node *node)
{
	struct expr_node *place = node->operand[0], *next = node->next;
	struct span span = node->span;
	int err = 0;

	/* The type check puts this around a field that is a bool. */
	if (place->op == OP_TRUTH && place->operand[0]->op == OP_FIELD &&
	    place->operand[0]->field->type == MP_BOOL)
		place = place->operand[0];
	if (place->op == OP_READ && place->type.kind != TYPE_STRING)
		place = place->operand[0];
	else if (place->op == OP_INDEX)
		err = decay(expr, place->operand[0]) ?: make_advance(expr, place);
	else if (place->op == OP_TID && expr->event->tracepoint)
		become_address(place, &common_pid, INT_TYPE);
	else
		err = place->op == OP_FIELD ? decay(expr, place) : has_no_address(expr, place);
	*node = *place;
	node->span = span;
	node->next = next;
	return err;
}

static int check_cast(struct mp_expr *expr, struct expr_node *node)
{
	struct expr_node *operand = node->operand[0];

	if (is_pointer(node) && has_elements(operand))
		return decay(expr, operand);
	if (is_pointer(node))
		return expr_fail(
			expr, operand->span,
			"a number cannot become a pointer, because an expression can read only the record; for the bytes of a field, cast &field");
	if (node->type.kind == TYPE_INTEGER)
		return 0;
	return expr_fail(expr, node->span, "a pointer can become only an integer or a pointer");
}

static int check_index(struct mp_expr *expr, struct expr_node *node)
{
	struct type type = node->operand[0]->type;

	if (type.element_kind == TYPE_POINTER)
		return expr_fail(
			expr, node->span,
			"this reads an address, but an expression can read only the record; read the address through a u64 *");
	return make_advance(expr, node) ?:
					  apply(expr, node, OP_READ,
						(struct type){ type.element_kind, type.size, type.is_signed });
}

static int check_add(struct mp_expr *expr, struct expr_node *node)
{
	struct expr_node **pair = node->operand;

	if (!has_elements(pair[0])) {
		struct expr_node *count = pair[0];

		pair[0] = pair[1];
		pair[1] = count;
	}
	/* A string stays a string, which need not be in the record. */
	return (pair[0]->type.kind == TYPE_STRING ? 0 : decay(expr, pair[0])) ?:
		       make_advance(expr, node);
}

/* Both operands become pointers to the same type. */
static int need_same_pointers(struct mp_expr *expr, struct expr_node *node, struct expr_node **pair)
{
	int err = 0;

	for (int i = 0; !err && i < 2; i++)
		err = has_elements(pair[i]) ? decay(expr, pair[i]) : 0;
	if (err || (is_pointer(pair[0]) && is_pointer(pair[1]) &&
		    pair[0]->type.size == pair[1]->type.size &&
		    pair[0]->type.is_signed == pair[1]->type.is_signed &&
		    pair[0]->type.element_kind == pair[1]->type.element_kind))
		return err;
	return expr_fail(
		expr, node->span,
		"this needs two pointers of one type; cast one of them, or read a pointer's value with *");
}

static int compare_or_subtract(struct mp_expr *expr, struct expr_node *node)
{
	struct expr_node **pair = node->operand;
	int err = need_same_pointers(expr, node, pair);
	struct value size = { pair[0]->type.size };

	err = err ?: pointer_to_number(expr, pair[0]) ?: pointer_to_number(expr, pair[1]);
	node->type = node->op == OP_SUBTRACT ? S64_TYPE : INT_TYPE;
	if (err || node->op != OP_SUBTRACT)
		return err;
	err = apply(expr, node, OP_DIVIDE, S64_TYPE);
	node->operand[1] = expr_constant_new(expr, node->span, S64_TYPE, size);
	return err ?: expr->err;
}

static int check_subtract(struct mp_expr *expr, struct expr_node *node)
{
	struct expr_node **pair = node->operand;
	int err;

	if (has_elements(pair[1]))
		return compare_or_subtract(expr, node);
	err = decay(expr, pair[0]) ?: make_advance(expr, node);
	return err ?: apply(expr, pair[1], OP_NEGATE, S64_TYPE);
}

bool pointer_is_involved(const struct expr_node *node)
{
	const struct expr_node *a = node->operand[0], *b = node->operand[1];

	switch (node->op) {
	case OP_ADDRESS:
		return true;
	case OP_CAST:
		return is_pointer(node) || is_pointer(a);
	case OP_INDEX:
		return is_pointer(a);
	case OP_ADD:
		return has_elements(a) || has_elements(b);
	case OP_SUBTRACT:
		return has_elements(a);
	case OP_CHOOSE:
		a = node->operand[2];
		break;
	default:
		if (!op_is_comparison(node->op))
			return false;
	}
	/* Beside a string, a pointer stands for the text that it points to. */
	return (is_pointer(a) || is_pointer(b)) && a->type.kind != TYPE_STRING &&
	       b->type.kind != TYPE_STRING;
}

int pointer_check(struct mp_expr *expr, struct expr_node *node)
{
	int err;

	switch (node->op) {
	case OP_ADDRESS:
		return check_address(expr, node);
	case OP_CAST:
		return check_cast(expr, node);
	case OP_INDEX:
		return check_index(expr, node);
	case OP_ADD:
		return check_add(expr, node);
	case OP_SUBTRACT:
		return check_subtract(expr, node);
	case OP_CHOOSE:
		err = need_same_pointers(expr, node, node->operand + 1);
		node->type = node->operand[1]->type;
		return err;
	default:
		return compare_or_subtract(expr, node);
	}
}
