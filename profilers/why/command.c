// SPDX-License-Identifier: GPL-2.0-only
/* The command that a finding suggests, written so that it is safe to paste into a shell. */
#include <ctype.h>

#include "core/lib/base/escape.h"
#include "profilers/why/why.h"

/* A word that a terminal would not show as it is becomes the output of printf. */
static void put_quoted(struct buf *out, const char *word)
{
	auto_buf struct buf shown = {};
	bool is_plain = *word, is_printable;

	escape_text(&shown, word, strlen(word));
	is_printable = strcmp(buf_string(&shown), word) == 0;
	for (const char *at = word; *at; at++)
		is_plain &= isalnum((u8)*at) || strchr("_-./:,@+", *at);
	buf_puts(out, is_plain ? "" : is_printable ? "'" : "\"$(printf -- '");
	for (const char *at = word; *at; at++) {
		if (!is_printable && !isalnum((u8)*at))
			buf_printf(out, "\\%03o", (u8)*at);
		else if (*at == '\'')
			buf_puts(out, "'\\''");
		else
			buf_putc(out, *at);
	}
	buf_puts(out, is_plain ? "" : is_printable ? "'" : "')\"");
}

/* With --duration, memprof ends the PROGRAM. */
static bool is_program_gone(const struct why *why)
{
	return why->program_pid && (why->has_ended || mp_option_given(why->node, "duration"));
}

/* The options that name the target, quoted for a shell. */
static const char *target_options(struct why *why)
{
	const struct mp_target *target = mp_target(why->node);
	auto_buf struct buf words = {};

	if (is_program_gone(why)) {
		buf_puts(&words, "--");
		for (char *const *word = mp_program_words(why->node); *word; word++) {
			buf_putc(&words, ' ');
			put_quoted(&words, *word);
		}
	} else if (mp_target_is_tasks(target)) {
		vec_for_each(task, &target->tasks)
			buf_printf(&words, "%s%d",
				   words.size	       ? "," :
				   why->members.nr > 1 ? "--inherit -p " :
							 "-p ",
				   task->id.pid);
	} else {
		buf_puts(&words, why->cgroup ? "--cgroups " : "--comm ");
		put_quoted(&words, why->cgroup ?: target->comm_list);
	}
	return why_text(why, "%s", buf_string(&words));
}

bool command_target_is_gone(const struct why *why)
{
	return why->has_ended || is_program_gone(why);
}

const char *command_suggest(struct why *why, const struct member *member, const char *running,
			    const char *rerun)
{
	if (is_program_gone(why))
		return why_text(why, "memprof %s %s", rerun, target_options(why));
	if (why->has_ended)
		return NULL;
	if (member)
		return why_text(why, "memprof %s -p %d", running, member->pid);
	return why_text(why, "memprof %s %s", running, target_options(why));
}
