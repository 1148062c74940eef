// SPDX-License-Identifier: GPL-2.0-only
#include "core/lib/base/error.h"
#include "core/lib/base/suggest.h"
#include "profilers/task-state/name_filter.h"

/* Whether @name starts with a field's name, or is one letter away: then it is a typo. */
static bool is_near_field(const struct mp_event *event, const char *name)
{
	char word[SUGGEST_MAX_LENGTH];
	struct suggestion suggestion = { .typed = word };

	name += strspn(name, "!-");
	snprintf(word, sizeof(word), "%.*s", (int)strcspn(name, ",*?[!+-/.:"), name);
	for (size_t i = 0; i < event->nr_fields; i++)
		suggest_offer(&suggestion, event->fields[i].name);
	return *word == '_' || (suggestion.nearest[0] && suggestion.distance <= 1);
}

static bool is_list_of_names(struct mp_node *node, const struct mp_event *event, const char *filter)
{
	struct mp_expr *expr = NULL;

	if (!filter || !filter[strspn(filter, ",")] || strpbrk(filter, "=<>&|~()%\"'\\ \t\n") ||
	    is_near_field(event, filter))
		return false;
	if (!mp_expr_compile(node, filter, event, MP_EXPR_FILTER, &expr)) {
		mp_expr_free(expr);
		return false;
	}
	error_clear();
	return true;
}

int name_filter_translate(struct mp_node *node, const struct mp_event *event, struct buf *text)
{
	const char *filter = mp_filter_text(node);

	if (!is_list_of_names(node, event, filter))
		return 0;
	for (const char *at = filter; *(at += strspn(at, ","));) {
		size_t size = strcspn(at, ",");
		/* The kernel cuts a name to this length. */
		bool is_cut = strcspn(at, ",*?[") >= MP_COMM_SIZE - 1;

		buf_printf(text, "%s_comm ~ \"%.*s\"", text->size ? " || " : "",
			   is_cut ? MP_COMM_SIZE - 1 : (int)size, at);
		at += size;
	}
	mp_set_filter(node, buf_string(text));
	mp_note("task-state takes its filter as names of threads: %s", buf_string(text));
	return text->failed ? -ENOMEM : 0;
}
