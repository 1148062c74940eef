// SPDX-License-Identifier: GPL-2.0-only
#include <memprof/target.h>

#include "core/lib/base/glob.h"
#include "core/target/names.h"

enum {
	MAX_ITEMS = NAME_SET_NAME_SIZE - 1,
	/* The list as a whole takes one more. */
	MAX_PATTERNS = NAME_SET_MAX_WORDS * NAME_SET_PATTERNS_PER_WORD - 1,
};

/* Starts the pattern of that index, and returns the bit of its first item. */
static u64 begin_pattern(struct mp_name_set *set, size_t index, struct name_set_word **word)
{
	u64 bit = UINT64_C(1) << index % NAME_SET_PATTERNS_PER_WORD * NAME_SET_NAME_SIZE;

	set->nr_words = index / NAME_SET_PATTERNS_PER_WORD + 1;
	*word = &set->words[set->nr_words - 1];
	(*word)->starts |= bit;
	return bit;
}

/* The kernel cuts a name to 15 bytes, so this does too. */
static void add_plain_name(struct mp_name_set *set, size_t index, const char *name)
{
	struct name_set_word *word;
	u64 bit = begin_pattern(set, index, &word);

	for (size_t i = 0; i < MAX_ITEMS && name[i]; i++, bit <<= 1)
		word->accepts[(u8)name[i]] |= bit;
	word->accepts[0] |= bit;
}

static int add_glob(struct mp_name_set *set, size_t index, const char *start, const char *end)
{
	struct name_set_word *word;
	u64 bit = begin_pattern(set, index, &word);
	const char *at = start, *next = start;
	bool has_star = false;

	for (size_t nr_items = 0; at < end && (has_star || nr_items < MAX_ITEMS); at = next) {
		if (*at == '*') {
			word->stars |= bit;
			has_star = true;
			next = at + 1;
			continue;
		}
		if (++nr_items > MAX_ITEMS)
			return mp_usage_error(
				"--comm '%.*s' can match nothing, because the kernel keeps only the first %d bytes of a name; shorten the pattern",
				(int)(end - start), start, MAX_ITEMS);
		for (int c = 1; c <= UINT8_MAX; c++) {
			next = at;
			word->accepts[c] |= glob_read_item(&next, end, c) ? bit : 0;
		}
		bit <<= 1;
	}
	word->accepts[0] |= bit;
	return 0;
}

/* Moves *@at to the next comma that no bracket or backslash hides. Blanks before it are left out.
 */
static const char *find_end(const char **at, const char *end_of_list)
{
	const char *end = *at;

	while (**at && **at != ',') {
		bool is_blank = **at == ' ';

		glob_read_item(at, end_of_list, 0);
		if (!is_blank || !**at)
			end = *at;
	}
	return end;
}

int names_compile(struct mp_name_set *set, const char *list)
{
	const char *end_of_list = list + strlen(list);
	size_t count = 0;
	int err = 0;

	for (const char *at = list; !err && *at; at += strspn(at, ", ")) {
		const char *start = at, *end = find_end(&at, end_of_list);

		if (end == start)
			continue;
		if (count == MAX_PATTERNS)
			return mp_usage_error(
				"--comm takes at most %d names; use a glob to match several names",
				MAX_PATTERNS);
		err = add_glob(set, count++, start, end);
	}
	/* A process whose name has a comma or a bracket is found by that name, as it is. */
	add_plain_name(set, count, list);
	return err;
}

bool mp_target_has_name(const struct mp_target *target, const char *name)
{
	return !target->names ||
	       name_set_has(target->names, name, (int)strnlen(name, MAX_ITEMS) + 1);
}
