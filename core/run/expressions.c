// SPDX-License-Identifier: GPL-2.0-only
/* Gives expressions what they can reach of a run: its tasks, its symbols and its output. */
#include <ctype.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>

#include "core/lib/base/error.h"
#include "core/lib/base/file.h"
#include "core/lib/perf/counter.h"
#include "core/lib/proc/pidfd.h"
#include "core/lib/proc/procfs.h"
#include "core/lib/symbols/naming.h"
#include "core/run/input.h"
#include "core/pushdown/user_strings.h"
#include "core/run/run.h"
#include "events/tracepoints/tracepoint.h"
#include "expr/bpf.h"

/* Free text among JSON or CSV would break it. */
static bool shares_output(const struct run *run)
{
	return run->writer.format == FORMAT_TEXT;
}

static void print(void *context, const char *text, size_t size)
{
	struct run *run = context;

	if (run->mutes_effects)
		return;
	if (size && shares_output(run))
		buf_put(&run->writer.sink.buf, text, size);
	else
		file_write_all(STDERR_FILENO, text, size);
}

static int spawn(int *pid, char *const argv[], int output_fd)
{
	posix_spawn_file_actions_t actions;
	posix_spawnattr_t attributes;
	sigset_t all;
	int errnum;

	counters_set_close_on_exec();
	sigfillset(&all);
	posix_spawnattr_init(&attributes);
	posix_spawnattr_setsigdefault(&attributes, &all);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGDEF);
	posix_spawn_file_actions_init(&actions);
	errnum = posix_spawn_file_actions_adddup2(&actions, output_fd, STDOUT_FILENO) ?:
			 posix_spawn(pid, argv[0], &actions, &attributes, argv, environ);
	posix_spawn_file_actions_destroy(&actions);
	posix_spawnattr_destroy(&attributes);
	return -errnum;
}

static int run_command(void *context, char *const argv[])
{
	struct run *run = context;
	struct sink *sink = &run->writer.sink;
	int pid = 0, status, err;

	if (run->mutes_effects)
		return 0;
	/* A long backlog of commands must not outlast Ctrl-C. */
	if (mp_stop_requested() || sink->reader_gone)
		return -EINTR;
	/* Its output follows the lines that came before it. */
	run->effect_err = run->effect_err ?: sink_settle(sink);
	err = run->effect_err ?: spawn(&pid, argv, shares_output(run) ? sink->fd : STDERR_FILENO);
	if (err) {
		run->effect_err =
			run->effect_err ?: mp_error(-err, "system() cannot run %s: %m", argv[0]);
		return err;
	}
	if (TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) < 0)
		return -errno;
	return exit_status_of(status);
}

static const char *comm_get(void *context, int32_t tid)
{
	struct tasks *tasks = &((struct run *)context)->stream.tasks;
	const struct task *task = map_get(&tasks->threads, tid);
	int pid = task || tid <= 0 || tasks->is_recorded ? 0 : proc_process_of(tid);

	if (!task && pid >= 0 && (tasks->is_recorded ? tid == 0 : tid >= 0))
		task = tasks_get(tasks, pid, tid);
	return task && task->comm[0] ? task->comm : NULL;
}

static const char *ksymbol(void *context, uint64_t address)
{
	struct modules *modules = &((struct run *)context)->stream.unwinder.modules;
	const struct symbol *symbol = NULL;

	if (!modules->is_foreign_kernel)
		symbol = kallsyms_find(address);
	return symbol ? symbol->name : NULL;
}

static const char *usymbol(void *context, const struct mp_record *record, uint64_t address)
{
	struct stack_entry entry;

	if (address_is_in_kernel(address) ||
	    stream_locate(&((struct run *)context)->stream, record, address, &entry) || !entry.site)
		return NULL;
	site_name(entry.site);
	return entry.site->frames ? entry.site->frames[entry.site->nr_frames - 1].function : NULL;
}

static const struct mp_frame *call_site(void *context, const struct mp_record *record)
{
	return call_site_find(context, record);
}

static const char *user_string(void *context, const struct mp_record *record, uint64_t address)
{
	struct run *run = context;
	const char *text = user_strings_find(run->pushdown.strings, record, address);

	/* BPF cannot load a page, and a constant's is often first touched by the call itself. */
	text = text ?: stream_find_constant(&run->stream, record, address);
	run->has_unread_strings |= !text && address;
	return text;
}

static int read_strings(struct run *run, const struct mp_event *event, const struct mp_expr *expr)
{
	const struct settings *settings = &run->root->settings;

	if (run->replay || (event->tracepoint && event->tracepoint->set != run->tracepoints))
		return mp_usage_error(
			"str() reads the process when the event happens, so it cannot work on a recording or a peer's events; use str() in the live run that captures the events");
	if (settings->record || settings->overwrite)
		return mp_usage_error(
			"--record and --overwrite do not keep the strings of str(); drop the option, and save the results with --format json");
	mp_need_symbols(run->root);
	run->stream.detail = MP_WATCH_DATA;
	return user_strings_add(&run->pushdown, event, expr);
}

/* Turns on the symbols, stacks and strings that the expression needs. On failure, frees it. */
static int provide_for(struct mp_node *node, const struct mp_event *event, struct mp_expr **expr)
{
	struct run *run = node->run;
	int err = pushdown_note_expression(&run->pushdown, event, *expr);

	if (expr_needs_symbols(*expr))
		mp_need_symbols(run->root);
	if (expr_needs_stack(*expr))
		call_site_require(node, event);
	if (!err && expr_reads_strings(*expr))
		err = read_strings(run, event, *expr);
	if (err)
		mp_expr_free(take(*expr));
	return err;
}

static int compile(struct mp_node *node, const char *text, const struct mp_event *event,
		   enum mp_expr_use use, bool has_only_fields, struct mp_expr **out)
{
	struct run *run = node->run;
	const struct expr_host host = { run,
					print,
					run_command,
					comm_get,
					ksymbol,
					usymbol,
					.string = user_string,
					.has_only_fields = has_only_fields,
					.call_site = call_site_is_offered(node, event) ? call_site :
											 NULL };
	auto_buf struct buf caret = {};
	struct expr_error mistake;
	int err = expr_compile(text, event, use, &host, out, &mistake);

	if (!err)
		return provide_for(node, event, out);
	if (err != -EINVAL)
		return err;
	expr_error_render(&caret, text, &mistake);
	err = mp_usage_error("column %u: %s", mistake.column, mistake.message);
	error_illustrate(buf_string(&caret));
	return err;
}

int node_compile(struct mp_node *node, const char *text, const struct mp_event *event,
		 enum mp_expr_use use, bool has_only_fields, struct mp_expr **out)
{
	size_t size = strlen(text);
	bool is_quoted = use == MP_EXPR_ATTRIBUTE && size > 2 && strchr("\"'", *text) &&
			 strchr(text + 1, *text) == text + size - 1;
	auto_free char *bare = is_quoted ? strndup(text + 1, size - 2) : strdup(text);

	if (!bare)
		return -ENOMEM;
	return compile(node, bare, event, use == MP_EXPR_ATTRIBUTE ? MP_EXPR_VALUE : use,
		       has_only_fields, out);
}

int mp_expr_compile(struct mp_node *node, const char *text, const struct mp_event *event,
		    enum mp_expr_use use, struct mp_expr **out)
{
	return node_compile(node, text, event, use, false, out);
}

static bool names_an_address(const struct mp_event *event, const char *text)
{
	while (*text) {
		char word[64];
		const struct mp_field *field;
		int size = 0;

		while (isalnum((u8)text[size]) || text[size] == '_')
			size++;
		snprintf(word, sizeof(word), "%.*s", size, text);
		field = mp_event_field(event, word);
		if (field && (field->flags & (MP_FIELD_HEX | MP_FIELD_ADDRESS)))
			return true;
		text += size ?: 1;
	}
	return false;
}

static const char *kind_of(enum mp_type type)
{
	if (type == MP_STRING)
		return "a string";
	return type == MP_DOUBLE ? "a fraction" : "a whole number";
}

int mp_expr_compile_key(struct mp_node *node, const char *text, const struct mp_event *event,
			struct mp_field *field, struct mp_expr **out)
{
	int err = mp_expr_compile(node, text, event, MP_EXPR_ATTRIBUTE, out);
	struct input *input = map_get(&node->inputs_by_event, (uintptr_t)event);
	enum mp_type type;

	if (err)
		return err;
	if (input && input->child && expr_needs_stack(*out) && !expr_has_effects(*out))
		input->call_site_key = *out;
	type = mp_expr_type(*out);
	if (!field->name)
		*field = (struct mp_field){ "key", text, .size = sizeof(u64), .type = type };
	if (strcmp(kind_of(type), kind_of(field->type)) != 0)
		return mp_usage_error(
			"the key of %s is %s, but that of %s is %s; give both events keys of the same type, with key= or -k",
			mp_input(node, 0)->name, kind_of(field->type), event->name, kind_of(type));
	if (type == MP_STRING)
		field->flags = MP_FIELD_POINTER;
	else if (type != MP_DOUBLE && names_an_address(event, text))
		field->flags = MP_FIELD_HEX;
	return 0;
}
