// SPDX-License-Identifier: GPL-2.0-only
#include "core/lib/base/escape.h"
#include "core/lib/base/map.h"
#include "core/lib/base/suggest.h"
#include "core/lib/output/units.h"
#include "core/lib/proc/procfs.h"
#include "tests/unit/unit.h"

TEST(numbers_agree_with_printf)
{
	u64 seed = 1, power = 1;

	for (int i = 0; i < 100000; i++) {
		u64 value = i < 40 ? power - i % 2 : next_random(&seed) >> i % 64;
		unsigned int digits = i % 23;
		char expected[80];

		power *= i < 38 && i % 2 ? 10 : 1;
		snprintf(expected, sizeof(expected), "%0*" PRIu64 " %0*" PRIx64 " %" PRId64, digits,
			 value, digits, value, (s64)value);
		assert_writes(({
				      buf_put_decimal(out, value, digits);
				      buf_putc(out, ' ');
				      buf_put_hex(out, value, digits);
				      buf_putc(out, ' ');
				      buf_put_signed(out, (s64)value);
			      }),
			      expected);
	}
}

static bool is_odd(const void *value)
{
	return *(const u64 *)value % 2;
}

TEST(map_agrees_with_an_array)
{
	static bool present[500];
	struct map map = {};
	size_t count = 0;
	u64 seed = 2, *value;

	for (int i = 0; i < 200000; i++) {
		u64 key = next_random(&seed) % ARRAY_SIZE(present);

		assert_int_equal(map_get(&map, key) != NULL, present[key]);
		if (present[key])
			free(map_remove(&map, key));
		else
			*(u64 *)map_ensure(&map, key, sizeof(u64)) = key;
		present[key] ^= true;
	}
	map_sweep(&map, is_odd, free);
	for (size_t key = 0; key < ARRAY_SIZE(present); key++)
		assert_int_equal(map_get(&map, key) != NULL, present[key] && key % 2 == 0);
	map_for_each(value, &map)
		count++;
	assert_int_equal(count, map.nr);
	map_fini(&map, free);
}

#define ESCAPED(function, text) function(out, text, sizeof(text) - 1)

TEST(text_cannot_drive_a_terminal)
{
	assert_writes(ESCAPED(escape_text, "x\ny\t\033[2J\xff"), "x\\ny\\t\\x1b[2J\\xff");
	assert_writes(ESCAPED(escape_text, "\xc2\x9b\xe2\x80\xae"), "\\xc2\\x9b\\xe2\\x80\\xae");
	assert_writes(ESCAPED(escape_text, "压缩\xe7\xbc"), "压缩\\xe7\\xbc");
	assert_writes(escape_column(out, "压缩", 6), "  压缩");
	assert_writes(escape_column(out, "a\n", -5), "a\\n  ");
}

TEST(json_strings_are_valid)
{
	assert_writes(ESCAPED(escape_json, "a\"\\\n</é\xff"),
		      "\"a\\\"\\\\\\u000a\\u003c/é\\ufffd\"");
}

TEST(csv_cells_are_not_formulas)
{
	assert_writes(ESCAPED(escape_csv, "plain"), "plain");
	assert_writes(ESCAPED(escape_csv, "a,\"b\n"), "\"a,\"\"b\n\"");
	assert_writes(ESCAPED(escape_csv, "=1+1"), "'=1+1");
	assert_writes(ESCAPED(escape_csv, " @a;b"), "\"' @a;b\"");
	assert_writes(ESCAPED(escape_csv, "\t=1"), "\\t=1");
}

static void assert_suggests(const char *typed, const char *expected)
{
	static const char *const names[] = { "duration", "order", "output", "per-tid",
					     "track-children" };
	struct suggestion suggestion = { .typed = typed };

	array_for_each(name, names)
		suggest_offer(&suggestion, *name);
	assert_string_equal(suggestion.nearest, expected);
}

TEST(near_names_are_suggested)
{
	assert_suggests("druation", "duration");
	assert_suggests("per_tid", "per-tid");
	assert_suggests("ORDER", "order");
	assert_suggests("children", "track-children");
	assert_suggests("banana", "");
}

TEST(units_keep_three_digits)
{
	assert_writes(units_put_count(out, 9999), "9999");
	assert_writes(units_put_count(out, 999499), "999k");
	assert_writes(units_put_count(out, 999500), "1.00M");
	assert_writes(units_put_count(out, MP_MISSING), "n/a");
	assert_writes(units_put_bytes(out, 4096), "4.00K");
	assert_writes(units_put_bytes(out, 2048000000), "1.91G");
	assert_writes(units_put_exact(out, 1002003), "1,002,003");
}

/* An allocator hands out blocks of one size at even distances. */
TEST(evenly_spaced_keys_do_not_crowd)
{
	enum {
		NR_KEYS = 4000,
		CAPACITY = 8192
	};

	for (u64 stride = 16; stride <= 8192; stride += 16) {
		bool is_taken[CAPACITY] = {};
		size_t nr_collisions = 0;

		for (u64 key = 0; key < NR_KEYS; key++) {
			size_t i = hash_to_index(0x55d0c0de02a0 + key * stride, CAPACITY);

			for (; is_taken[i]; i = (i + 1) % CAPACITY)
				nr_collisions++;
			is_taken[i] = true;
		}
		assert_in_range(nr_collisions, 0, 2 * NR_KEYS);
	}
}

TEST(stat_survives_any_name)
{
	struct proc_stat stat;

	assert_int_equal(
		proc_parse_stat(
			&stat,
			"7 (a) S 1 (b) R 42 7 7 0 -1 4194304 100 200 3 4 0 0 0 0 20 0 5 0 777 0 "
			"0 0 0 0 0 0 0 0 0 0 0 0 0 0 17 1 0 0 0 0 0 4096 8192 12288 1 2 3 4 0"),
		0);
	assert_string_equal(stat.comm, "a) S 1 (b");
	assert_int_equal(stat.state, 'R');
	assert_int_equal(stat.parent_pid, 42);
	assert_int_equal(stat.minor_faults, 100);
	assert_int_equal(stat.child_major_faults, 4);
	assert_int_equal(stat.nr_threads, 5);
	assert_int_equal(stat.start_ticks, 777);
	assert_int_equal(stat.heap_start, 12288);
	assert_int_equal(proc_parse_stat(&stat, "7 (cut"), -EBADMSG);
}

TEST(pairs_of_small_numbers_have_different_hashes)
{
	struct map seen = {};

	for (u64 a = 0; a < 256; a++) {
		for (u64 b = 0; b < 256; b++)
			assert_int_equal(map_put(&seen, hash_word(a, b), &seen), 0);
	}
	assert_int_equal(seen.nr, 256 * 256);
	map_fini(&seen, NULL);
}

RUN_TESTS(T(pairs_of_small_numbers_have_different_hashes), T(numbers_agree_with_printf),
	  T(map_agrees_with_an_array), T(evenly_spaced_keys_do_not_crowd),
	  T(text_cannot_drive_a_terminal), T(json_strings_are_valid), T(csv_cells_are_not_formulas),
	  T(near_names_are_suggested), T(units_keep_three_digits), T(stat_survives_any_name))
