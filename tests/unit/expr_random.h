/* SPDX-License-Identifier: GPL-2.0-only */
/* Random expressions, and values for their fields. */
#ifndef MEMPROF_TESTS_UNIT_EXPR_RANDOM_H
#define MEMPROF_TESTS_UNIT_EXPR_RANDOM_H

#include "tests/unit/expr_sample.h"
#include "tests/unit/unit.h"

#define RANDOM_CONSTANTS                                                                          \
	"0", "1", "2", "7", "010", "0b101", "255", "3u", "5L", "9ull", "'a'", "'\\377'", "'\\n'", \
		"2147483647", "2147483648", "0x80000000", "4294967295", "0xffffffffffffffff",     \
		"9223372036854775807", "sizeof(short)"

/* In a shape, @ is another expression. */
struct grammar {
	const char *const *leaves, *const *shapes;
	size_t nr_leaves, nr_shapes;
};

#define GRAMMAR(leaves, shapes)                                        \
	{                                                              \
		leaves, shapes, ARRAY_SIZE(leaves), ARRAY_SIZE(shapes) \
	}

static inline void put_random(struct buf *out, const struct grammar *grammar, u64 *seed, int depth)
{
	if (!depth || next_random(seed) % 8 == 0) {
		buf_puts(out, grammar->leaves[next_random(seed) % grammar->nr_leaves]);
		return;
	}
	for (const char *at = grammar->shapes[next_random(seed) % grammar->nr_shapes]; *at; at++) {
		if (*at == '@')
			put_random(out, grammar, seed, depth - 1);
		else
			buf_putc(out, *at);
	}
}

static inline u64 random_bits(u64 *seed)
{
	static const u64 edges[] = { 0, 1, -1, 7, INT8_MIN, INT32_MIN, INT32_MAX, INT64_MIN };

	return next_random(seed) % 2 ? PICK(seed, edges) : next_random(seed);
}

#endif
