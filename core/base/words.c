// SPDX-License-Identifier: GPL-2.0-only
#include <memprof/error.h>

#include "core/base/suggest.h"
#include "core/base/words.h"

bool has_word(const char *words, const char *word)
{
	while (words && *words) {
		size_t size = strcspn(words, " ");

		if (strncmp(words, word, size) == 0 && !word[size])
			return true;
		words += size + !!words[size];
	}
	return false;
}

void words_add(struct buf *list, const char *word)
{
	buf_printf(list, "%s%s", list->size ? ", " : "", word);
}

int words_choose(const char *option, const char *typed, const char *const *choices, size_t nr)
{
	struct suggestion suggestion = { .typed = typed };
	auto_buf struct buf all = {};

	for (size_t i = 0; i < nr; i++) {
		if (strcmp(choices[i], typed) == 0)
			return (int)i;
		suggest_offer(&suggestion, choices[i]);
		buf_printf(&all, "%s%s", !i ? "" : i + 1 < nr ? ", " : " or ", choices[i]);
	}
	return mp_usage_error("%s takes %s, not '%s'%s%s", option, buf_string(&all), typed,
			      suggestion.nearest[0] ? "; " : "",
			      suggest_phrase(&suggestion, "", ""));
}
