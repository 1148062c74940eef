// SPDX-License-Identifier: GPL-2.0-only
/* The forks and execs of a preloaded process. */
#include "plugins/heap/config.h"
#include "plugins/heap/record.h"
#include "plugins/heap/request.h"
#include "plugins/heap/sandbox.h"

#define PRELOAD "LD_PRELOAD="
/* A larger environment is not changed, because its copy would go on the stack. */
#define MAX_VARIABLES 1024
#define MAX_PRELOAD 2048

/* Whether a child, or a program that the process executes, can be recorded. */
static bool expects_children(void)
{
	if (session.state != SESSION_OPEN)
		return false;
	sandbox_check_filters();
	control.ring->has_sandboxed_children |= !config_get();
	return config_get();
}

/* Tells memprof which blocks the child inherits. Returns the id of the fork, or 0. */
static uint64_t record_fork(uint64_t id, enum fork_step step)
{
	struct heap_thread *thread =
		session.state == SESSION_OPEN && control.ring->next_fork_id ? enter() : NULL;

	if (!thread)
		return 0;
	id = id ?: control.ring->next_fork_id++;
	channel_fill(channel_reserve(1), SLOT_FORK, thread->tid, id, step, 0);
	leave(thread);
	return id;
}

HANDLER(fork)
{
	struct heap_thread *thread = is_dormant() ? NULL : thread_self();
	uintptr_t result;
	bool is_expected;
	uint64_t id;

	if (!thread)
		return REAL();
	id = record_fork(0, FORK_BEGINS);
	is_expected = expects_children();
	launch_note_fork(id);
	thread->is_forking = true;
	result = REAL();
	thread->is_forking = false;
	launch_end_fork(id);
	if (id && (int)result)
		record_fork(id, (int)result < 0 ? FORK_FAILED : FORK_RETURNED);
	if ((int)result > 0 && is_expected)
		control.ring->nr_forks++;
	/* A child connects at once, since it may be about to enter a sandbox. */
	thread = (int)result ? NULL : enter();
	if (thread)
		leave(thread);
	return result;
}

static bool has_prefix(const char *text, const char *prefix)
{
	return memcmp(text, prefix, strlen(prefix)) == 0;
}

static bool contains(const char *text, const char *part)
{
	while (*text && !has_prefix(text, part))
		text++;
	return *text;
}

struct environment {
	const char *const *entries;
	size_t nr;
	const char *libraries; /* the value of LD_PRELOAD */
	bool has_config;
};

/* It may run in a child of vfork(), so it uses only the stack. */
static __attribute__((noinline)) uintptr_t execute_with_recorder(uintptr_t path,
								 uintptr_t arguments,
								 const struct environment *old,
								 const struct heap_hook *hook)
{
	const char *library = contains(old->libraries, launch_library()) ? "" : launch_library();
	const char *parts[] = { PRELOAD, library, *library && *old->libraries ? ":" : "",
				old->libraries };
	const char **entries = __builtin_alloca((old->nr + 3) * sizeof(*entries));
	char *end =
		__builtin_alloca(sizeof(PRELOAD ":") + strlen(library) + strlen(old->libraries));
	size_t nr = 0;

	for (size_t i = 0; i < old->nr; i++) {
		if (!has_prefix(old->entries[i], PRELOAD))
			entries[nr++] = old->entries[i];
	}
	entries[nr++] = end;
	for (size_t i = 0; i < sizeof(parts) / sizeof(*parts); i++) {
		memcpy(end, parts[i], strlen(parts[i]) + 1);
		end += strlen(parts[i]);
	}
	if (!old->has_config)
		entries[nr++] = config_entry();
	entries[nr] = NULL;
	return ((hooked_function *)hook->real)(path, arguments, (uintptr_t)entries, 0, 0);
}

/* A program that is started with a new environment is given memprof's two variables again. */
HANDLER(execve)
{
	struct environment old = { (const char *const *)c, .libraries = "" };
	struct ticket ticket;
	uintptr_t result;

	if (!expects_children())
		return REAL();
	for (; old.entries && old.entries[old.nr]; old.nr++) {
		old.has_config |= has_prefix(old.entries[old.nr], HEAP_VARIABLE "=");
		if (has_prefix(old.entries[old.nr], PRELOAD))
			old.libraries = old.entries[old.nr] + strlen(PRELOAD);
	}
	control.ring->nr_execs++;
	request_exec(&ticket, (const char *)a);
	if ((old.has_config && contains(old.libraries, launch_library())) || !config_entry() ||
	    !*launch_library() || old.nr > MAX_VARIABLES || strlen(old.libraries) > MAX_PRELOAD)
		result = REAL();
	else
		result = execute_with_recorder(a, b, &old, hook);
	request_cancel(&ticket);
	control.ring->nr_execs--;
	return result;
}
