// SPDX-License-Identifier: GPL-2.0-only
#include <ctype.h>

#include "core/base/error.h"
#include "events/format_check.h"

enum {
	MAX_TEXT_SIZE = 64 << 10,
	MAX_DEPTH = 48,
	MAX_OPERANDS = 256, /* in a row, which the library parses by recursion too */
};

#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_"
#define DIGITS "0123456789"

/* Each function below either steps over what it is named for and returns true, or refuses. */
struct checker {
	const char *at;
	unsigned int depth, operands;
	bool constant; /* the library will compute this while it parses */
};

static bool exactly(struct checker *checker, const char *text)
{
	if (!starts_with(checker->at, text))
		return false;
	checker->at += strlen(text);
	return true;
}

static bool some_of(struct checker *checker, const char *set, size_t most)
{
	size_t size = strspn(checker->at, set);

	checker->at += size;
	return size && size <= most;
}

static bool token(struct checker *checker, const char *text)
{
	checker->at += strspn(checker->at, " \t");
	return exactly(checker, text);
}

static bool word(struct checker *checker)
{
	return token(checker, "") && some_of(checker, LETTERS DIGITS, 256);
}

static bool identifier(struct checker *checker)
{
	return token(checker, "") && !isdigit((u8)*checker->at) && word(checker);
}

static bool is_next(struct checker *checker, const char *set)
{
	return token(checker, "") && *checker->at && strchr(set, *checker->at);
}

static bool dimension(struct checker *checker)
{
	checker->at += strspn(checker->at, LETTERS DIGITS " +-*/()<");
	return exactly(checker, "]");
}

/* Such as "const char * name", "char comm[16]" and "__data_loc char[] path". */
static bool declaration(struct checker *checker)
{
	unsigned int names = 0;
	bool ends_in_name = false;

	while (is_next(checker, LETTERS "*")) {
		ends_in_name = !names || !token(checker, "*");
		if (ends_in_name && !identifier(checker))
			return false;
		names += ends_in_name;
	}
	if (names < 2 || !exactly(checker, "["))
		return names >= 2 && ends_in_name;
	if (exactly(checker, "] "))
		return identifier(checker);
	return ends_in_name && dimension(checker);
}

static bool field(struct checker *checker)
{
	const char *start = checker->at;

	return declaration(checker) && !memmem(start, checker->at - start, "__attribute__", 13) &&
	       exactly(checker, ";\toffset:") && some_of(checker, DIGITS, 5) &&
	       exactly(checker, ";\tsize:") && some_of(checker, DIGITS, 5) &&
	       (!exactly(checker, ";\tsigned:") || some_of(checker, "01", 1)) &&
	       exactly(checker, ";\n");
}

static bool fields(struct checker *checker)
{
	while (exactly(checker, "\tfield:")) {
		if (!field(checker))
			return false;
	}
	return exactly(checker, "\n");
}

static bool head(struct checker *checker)
{
	return exactly(checker, "name: ") && word(checker) && exactly(checker, "\nID: ") &&
	       some_of(checker, DIGITS, 9) && exactly(checker, "\nformat:\n") && fields(checker) &&
	       fields(checker) && exactly(checker, "print fmt: ");
}

static bool quoted(struct checker *checker, char quote)
{
	if (!token(checker, (char[]){ quote, 0 }))
		return false;
	for (; *checker->at != quote; checker->at++) {
		/* The library and C disagree on where a string with two backslashes ends. */
		if (*checker->at == '\\' && *++checker->at == '\\')
			return false;
		if (!isprint((u8)*checker->at) && *checker->at != '\n' && *checker->at != '\t')
			return false;
	}
	checker->at++;
	return true;
}

static bool string(struct checker *checker)
{
	do {
		if (!quoted(checker, '"'))
			return false;
	} while (is_next(checker, "\""));
	return true;
}

static bool expression(struct checker *checker);
static bool operand(struct checker *checker);

/* The pairs of __print_flags() and __print_symbolic(), up to the closing bracket. */
static bool value_names(struct checker *checker)
{
	while (token(checker, ",")) {
		bool valid;

		checker->constant = true;
		valid = token(checker, "{") && expression(checker) && token(checker, ",") &&
			(is_next(checker, "\"") ? string(checker) : expression(checker)) &&
			token(checker, "}");
		checker->constant = false;
		if (!valid)
			return false;
	}
	return token(checker, ")");
}

/* What follows an opening bracket, if it is a type and something comes to be cast. */
static bool cast(struct checker *checker)
{
	struct checker ahead = *checker;

	if (!identifier(&ahead))
		return false;
	while (is_next(&ahead, LETTERS) && identifier(&ahead))
		continue;
	while (token(&ahead, "*"))
		continue;
	if (!token(&ahead, ")") || !is_next(&ahead, LETTERS DIGITS "(~"))
		return false;
	*checker = ahead;
	return true;
}

static bool record_part(struct checker *checker)
{
	if (token(checker, "REC->"))
		return identifier(checker) &&
		       (!token(checker, "[") || (expression(checker) && token(checker, "]")));
	if (token(checker, "__get_str(") || token(checker, "__get_rel_str(") ||
	    token(checker, "__get_dynamic_array(") || token(checker, "__get_dynamic_array_len("))
		return identifier(checker) && token(checker, ")");
	if (token(checker, "__print_flags("))
		return expression(checker) && token(checker, ",") && string(checker) &&
		       is_next(checker, ",") && value_names(checker);
	if (token(checker, "__print_symbolic("))
		return expression(checker) && is_next(checker, ",") && value_names(checker);
	if (token(checker, "__print_hex(") || token(checker, "__print_hex_str(") ||
	    token(checker, "__builtin_expect("))
		return expression(checker) && token(checker, ",") && expression(checker) &&
		       token(checker, ")");
	return false;
}

static bool bare_operand(struct checker *checker)
{
	if (token(checker, "("))
		return cast(checker) ? operand(checker) :
				       expression(checker) && token(checker, ")");
	if (is_next(checker, "-~!")) {
		checker->at++;
		return !strchr("-=>", *checker->at) && operand(checker);
	}
	if (is_next(checker, "\"'"))
		return !checker->constant &&
		       (*checker->at == '"' ? string(checker) : quoted(checker, '\''));
	if (starts_with(checker->at, "REC") || starts_with(checker->at, "__get") ||
	    starts_with(checker->at, "__print") || starts_with(checker->at, "__builtin"))
		return !checker->constant && record_part(checker);
	return !starts_with(checker->at, "sizeof") && word(checker);
}

static bool operand(struct checker *checker)
{
	bool valid = ++checker->depth <= MAX_DEPTH && bare_operand(checker);

	checker->depth--;
	return valid;
}

static bool binary_operator(struct checker *checker)
{
	static const char *const operators[] = { "||", "&&", "<<", ">>", "<=", ">=", "==", "!=",
						 "|",  "&",  "<",  ">",	 "+",  "-",  "*" };

	array_for_each(text, operators) {
		if (token(checker, *text))
			return true;
	}
	return !checker->constant && (token(checker, "/") || token(checker, "%"));
}

static bool expression(struct checker *checker)
{
	unsigned int before = checker->operands;

	for (;;) {
		if (++checker->operands > MAX_OPERANDS || !operand(checker))
			return false;
		if (!checker->constant && token(checker, "?")) {
			if (!expression(checker) || !token(checker, ":"))
				return false;
		} else if (!binary_operator(checker)) {
			break;
		} else if (!strchr(" (" LETTERS DIGITS, *checker->at)) {
			/* The library would read both signs as one operator. */
			return false;
		}
	}
	checker->operands = before;
	return true;
}

static bool print_format(struct checker *checker)
{
	if (!string(checker))
		return false;
	while (token(checker, ",")) {
		if (!expression(checker))
			return false;
	}
	token(checker, "\n");
	return !*checker->at;
}

int format_check(const char *system, const char *text, size_t size, struct buf *out,
		 bool *printable)
{
	struct checker checker = {};
	size_t head_size;

	buf_put(out, text, MIN(size, MAX_TEXT_SIZE));
	checker.at = buf_string(out);
	if (out->failed)
		return -ENOMEM;
	if (strlen(system) > 256 || !head(&checker))
		return mp_error(EBADMSG, "the fields of a tracepoint are malformed");
	head_size = checker.at - out->data;
	*printable = print_format(&checker) && checker.at == out->data + size;
	if (!*printable) {
		out->size = head_size;
		buf_puts(out, "\"\"\n");
	}
	return out->failed ? -ENOMEM : 0;
}
