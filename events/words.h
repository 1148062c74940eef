/* SPDX-License-Identifier: GPL-2.0-only */
/* Short lists of names, written as one string. */
#ifndef MEMPROF_EVENTS_WORDS_H
#define MEMPROF_EVENTS_WORDS_H

#include "core/base/util.h"

/* Whether @word is among the @words, which single spaces divide. */
static inline bool has_word(const char *words, const char *word)
{
	while (*words) {
		size_t size = strcspn(words, " ");

		if (strncmp(words, word, size) == 0 && !word[size])
			return true;
		words += size + !!words[size];
	}
	return false;
}

#endif
