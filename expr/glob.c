// SPDX-License-Identifier: GPL-2.0-only
#include "expr/glob.h"

/* Returns the end of the pattern's next item if that matches @c, or else NULL. */
static const char *match_item(const char *at, const char *end, u8 c)
{
	if (*at == '[' && end - at > 2) {
		bool inverted = at[1] == '!' || at[1] == '^', found = false;
		const char *member = at + 1 + inverted;
		/* A bracket that comes first is a member. */
		const char *close = memchr(member + 1, ']', end - member - 1);

		while (close && member < close) {
			bool is_range = close - member > 2 && member[1] == '-';

			found |= c >= (u8)member[0] && c <= (u8)member[is_range ? 2 : 0];
			member += is_range ? 3 : 1;
		}
		if (close)
			return found != inverted ? close + 1 : NULL;
	}
	if (*at == '?')
		return at + 1;
	if (*at == '\\' && end - at > 1)
		at++;
	return (u8)*at == c ? at + 1 : NULL;
}

bool glob_matches(const char *pattern, size_t pattern_size, const char *text, size_t text_size)
{
	const char *at = pattern, *end = pattern + pattern_size, *after_star = NULL, *next;
	size_t done = 0, done_at_star = 0;

	/* Only the last star ever needs to take more, so the time is not exponential. */
	while (done < text_size) {
		if (at < end && *at == '*') {
			after_star = ++at;
			done_at_star = done;
		} else if (at < end && (next = match_item(at, end, text[done]))) {
			at = next;
			done++;
		} else if (after_star) {
			at = after_star;
			done = ++done_at_star;
		} else {
			return false;
		}
	}
	while (at < end && *at == '*')
		at++;
	return at == end;
}
