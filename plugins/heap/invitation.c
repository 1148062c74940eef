// SPDX-License-Identifier: GPL-2.0-only
#include <stdlib.h>
#include <string.h>

#include "plugins/heap/invitation.h"

static struct invitation invitation;
static bool is_withdrawn;

/* Not getenv(), which a program may replace, as bash does. */
static void read_environment(void)
{
	uint64_t *fields[] = {
		&invitation.version, &invitation.name,	       &invitation.secret,
		&invitation.uid,     &invitation.sample_bytes, &invitation.nr_filters
	};

	for (char **entry = environ; !invitation.version && entry && *entry; entry++) {
		char *at = *entry + strlen(HEAP_VARIABLE);

		if (strncmp(*entry, HEAP_VARIABLE "=", sizeof(HEAP_VARIABLE)) != 0)
			continue;
		for (size_t i = 0; *at && i < sizeof(fields) / sizeof(*fields); i++)
			*fields[i] = strtoull(at + 1, &at, 16);
	}
}

const struct invitation *invitation_get(void)
{
	if (!invitation.version && !is_withdrawn) {
		read_environment();
		/* A filter from before exec() cannot be read. */
		is_withdrawn = invitation.version != HEAP_PROTOCOL_VERSION ||
			       count_seccomp_filters() > invitation.nr_filters;
	}
	return is_withdrawn ? NULL : &invitation;
}

void invitation_withdraw(void)
{
	is_withdrawn = true;
}

void invitation_trust_filter(void)
{
	static const char digits[] = "0123456789abcdef";
	uint64_t count = ++invitation.nr_filters;
	size_t size = sizeof(HEAP_VARIABLE);

	/* In place, since setenv() allocates. */
	for (char **entry = environ; !is_withdrawn && entry && *entry; entry++) {
		char *field =
			strncmp(*entry, HEAP_VARIABLE "=", size) ? NULL : strrchr(*entry, ',');

		for (size_t i = field ? strlen(field) - 1 : 0; i; i--, count /= 16)
			field[i] = digits[count % 16];
	}
}
