// SPDX-License-Identifier: GPL-2.0-only
#include <limits.h>

#include "core/lib/perf/kernel_types.h"
#include "core/pushdown/fields.h"
#include "core/pushdown/outlet.h"
#include "core/pushdown/user_strings.h"
#include "events/tracepoints/tracepoint.h"

enum {
	MAX_ADDRESSES = 8, /* of one tracepoint */
	NR_RECENT = 1024,
	MESSAGE = BPF_REG_7,
};

struct string_head {
	u64 address, tracepoint_id, index;
	s64 size; /* with the NUL; 0 if it could not be read whole */
};

struct string_message {
	struct string_head head;
	char text[PATH_MAX + sizeof(u64)];
};

#define HEAD_AT(member) ((int)offsetof(struct string_head, member))

struct string_reader {
	struct event_fields fields;
	struct mp_bpf_code addresses[MAX_ADDRESSES]; /* each leaves one in R0 */
	size_t nr_addresses;
	struct hook *hook;
	bool keeps_sample; /* when the kernel skips the program */
};

/* The strings of a thread's latest event. */
struct recent {
	s32 tid, cpu;
	u64 tracepoint_id, time_ns, nr_gaps;
	size_t nr;
	u64 addresses[MAX_ADDRESSES];
	struct buf texts[MAX_ADDRESSES];
};

struct user_strings {
	struct relay relay;
	struct pushdown *pushdown;
	VEC(struct string_reader) readers;
	hook_vec hooks;
	struct follower follower;
	struct shared_array messages; /* one for each CPU */
	struct source *outlet;
	int outlets_fd;
	u64 checked_ns, doubt_until_ns;
	struct recent recent[NR_RECENT];
};

static struct string_reader *find_reader(const struct user_strings *strings,
					 const struct mp_tracepoint *tracepoint)
{
	vec_for_each(reader, &strings->readers) {
		if (reader->fields.event->tracepoint == tracepoint)
			return reader;
	}
	return NULL;
}

bool user_strings_are_read(const struct user_strings *strings,
			   const struct mp_tracepoint *tracepoint)
{
	return strings && find_reader(strings, tracepoint);
}

static int add_address(void *context, const struct expr_node *argument)
{
	struct string_reader *reader = context;
	const struct expr_bpf bpf = fields_for_expressions(&reader->fields);
	guarded(code_fini) struct mp_bpf_code code = {};
	const char *why = expr_bpf_node(argument, &bpf, &code, &(bool){ false });

	if (why)
		return mp_usage_error(
			"BPF cannot compute the address for str(): %s; build the address from the event's integer fields",
			why);
	if (code.failed)
		return -ENOMEM;
	for (size_t i = 0; i < reader->nr_addresses; i++) {
		const struct mp_bpf_code *known = &reader->addresses[i];

		if (known->insns.nr == code.insns.nr &&
		    memcmp(known->insns.items, code.insns.items,
			   code.insns.nr * sizeof(struct bpf_insn)) == 0)
			return 0;
	}
	if (reader->nr_addresses == MAX_ADDRESSES)
		return mp_usage_error("str() can read %d different addresses of %s; use fewer",
				      MAX_ADDRESSES, reader->fields.event->name);
	reader->addresses[reader->nr_addresses++] = code;
	code = (struct mp_bpf_code){};
	return 0;
}

int user_strings_add(struct pushdown *pushdown, const struct mp_event *event,
		     const struct mp_expr *expr)
{
	struct event_fields fields;
	struct string_reader *reader;

	if (!event->tracepoint || fields_of_tracepoint(&fields, event->tracepoint))
		return mp_usage_error(
			"str() works on tracepoints, and not on %s; a probe reads text with a field such as 'uprobe:fopen(path=arg1:string)@c'",
			event->name);
	pushdown->strings = pushdown->strings ?: calloc(1, sizeof(*pushdown->strings));
	if (!pushdown->strings)
		return -ENOMEM;
	pushdown->strings->pushdown = pushdown;
	if (!find_reader(pushdown->strings, event->tracepoint) &&
	    vec_push(&pushdown->strings->readers, (struct string_reader){ fields }))
		return -ENOMEM;
	reader = find_reader(pushdown->strings, event->tracepoint);
	return expr_for_each_string_address(expr, add_address, reader);
}

static void put_read(const struct user_strings *strings, struct mp_bpf_code *code)
{
	size_t has_text, is_whole;

	code_store(code, MESSAGE, HEAD_AT(address), BPF_REG_0);
	code_alu(code, BPF_MOV, BPF_REG_3, BPF_REG_0);
	code_address(code, BPF_REG_1, MESSAGE, offsetof(struct string_message, text));
	/* One more byte tells a string that just fits from one that is cut. */
	code_alu_imm(code, BPF_MOV, BPF_REG_2, PATH_MAX + 1);
	code_call(code, BPF_FUNC_probe_read_user_str);
	/* Older kernels count the NUL of every string but the empty one. */
	has_text = code_jump_imm(code, BPF_JNE, BPF_REG_0, 0);
	code_alu_imm(code, BPF_MOV, BPF_REG_0, 1);
	code_land(code, has_text);
	is_whole = code_jump_imm(code, BPF_JLE, BPF_REG_0, PATH_MAX);
	code_alu_imm(code, BPF_MOV, BPF_REG_0, 0);
	code_land(code, is_whole);
	code_store(code, MESSAGE, HEAD_AT(size), BPF_REG_0);
	code_address(code, BPF_REG_5, BPF_REG_0, sizeof(struct string_head));
	code_alu(code, BPF_MOV, BPF_REG_4, MESSAGE);
	outlet_put_send(code, strings->outlets_fd);
}

static void put_reader(const struct user_strings *strings, const struct string_reader *reader)
{
	const struct mp_target *target = strings->pushdown->stream->target;
	struct mp_bpf_code *code = &reader->hook->code;
	code_jumps done = {};

	if (follower_obstacle(target)) {
		/* Only a thread that has perf events can be the target's. */
		follower_put_perf_context(code);
		code_collect(code, &done, code_jump_imm(code, BPF_JEQ, BPF_REG_0, 0));
	} else {
		follower_put_test(&strings->follower, target,
				  reader->fields.event->tracepoint->event.name, code, &done);
	}
	code_call(code, BPF_FUNC_get_smp_processor_id);
	code_alu_imm(code, BPF_MUL, BPF_REG_0, (s32)strings->readers.nr);
	code_alu_imm(code, BPF_ADD, BPF_REG_0, (s32)(reader - strings->readers.items));
	code_look_up(code, strings->messages.fd);
	code_collect(code, &done, code_jump_imm(code, BPF_JEQ, BPF_REG_0, 0));
	code_alu(code, BPF_MOV, MESSAGE, BPF_REG_0);
	code_store_imm(code, MESSAGE, HEAD_AT(tracepoint_id), (s32)reader->hook->tracepoint_id);
	for (size_t i = 0; i < reader->nr_addresses; i++) {
		code_store_imm(code, MESSAGE, HEAD_AT(index), (s32)i);
		code_append(code, &reader->addresses[i]);
		put_read(strings, code);
	}
	code_land_all(code, &done);
}

static int check_size(struct relay *relay, struct mp_record *record)
{
	return record->size < sizeof(struct string_head) ? -EBADMSG : 0;
}

static int receive(struct relay *relay, const struct mp_record *record)
{
	struct user_strings *strings = (struct user_strings *)relay;
	struct recent *recent = &strings->recent[(u32)record->tid % NR_RECENT];
	u64 nr_gaps = strings->pushdown->stream->nr_gaps;
	struct string_head head;
	struct buf *text;

	memcpy(&head, record->data, sizeof(head));
	if (!head.index || recent->tid != record->tid || recent->cpu != record->cpu ||
	    recent->nr_gaps != nr_gaps || recent->tracepoint_id != head.tracepoint_id)
		recent->nr = 0;
	recent->tid = record->tid;
	recent->cpu = record->cpu;
	recent->tracepoint_id = head.tracepoint_id;
	recent->time_ns = record->time_ns;
	recent->nr_gaps = nr_gaps;
	if (head.size <= 0 || (u64)head.size > record->size - sizeof(head) ||
	    recent->nr == MAX_ADDRESSES)
		return 0;
	recent->addresses[recent->nr] = head.address;
	text = &recent->texts[recent->nr++];
	text->size = 0;
	buf_put(text, (const char *)record->data + sizeof(head), head.size - 1);
	return text->failed ? -ENOMEM : 0;
}

static int attach(struct user_strings *strings)
{
	const struct mp_target *target = strings->pushdown->stream->target;
	size_t nr_cpus = 0;
	int err;

	vec_for_each(cpu, &target->cpus)
		nr_cpus = MAX(nr_cpus, (size_t)*cpu + 1);
	/* A program may be interrupted by another tracepoint's, so each has its own messages. */
	err = shared_array_open(&strings->messages, sizeof(struct string_message),
				nr_cpus * strings->readers.nr);
	err = err   ?:
		      map_open(&strings->outlets_fd, BPF_MAP_TYPE_PERF_EVENT_ARRAY, sizeof(u32),
			       sizeof(u32), nr_cpus);
	if (!err && !kernel_type_id("task_struct", BTF_KIND_STRUCT))
		return -ENOENT;
	if (!err && !follower_obstacle(target))
		err = follower_open(&strings->follower, target, &strings->hooks);
	vec_for_each(reader, &strings->readers) {
		const struct mp_tracepoint *tracepoint = reader->fields.event->tracepoint;

		reader->hook = err ? NULL : hooks_add(&strings->hooks, HOOK_TRACEPOINT);
		if (!reader->hook)
			return err ?: -ENOMEM;
		reader->hook->tracepoint_id = tracepoint_id(tracepoint);
		reader->hook->is_syscall = reader->fields.is_syscall;
		reader->keeps_sample = reader->fields.is_syscall &&
				       kernel_type_id("trace_call_bpf_faultable", BTF_KIND_FUNC);
		put_reader(strings, reader);
	}
	vec_for_each(hook, &strings->hooks)
		err = err ?: hook_attach(*hook);
	return err;
}

int user_strings_open(struct user_strings *strings, struct mp_node *root)
{
	int err = strings ? attach(strings) : 0;

	if (err == -EPERM)
		return mp_error(
			EPERM,
			"str() reads the process with BPF, which needs root, or CAP_BPF and CAP_PERFMON");
	if (err)
		return mp_error(
			-err,
			"the kernel refuses the BPF program of str(): %m; it needs a kernel with BTF");
	if (!strings)
		return 0;
	err = outlet_add(strings->pushdown, root, &strings->relay, &strings->outlet);
	strings->relay = (struct relay){ strings->outlet, check_size, receive };
	return err;
}

int user_strings_start(struct user_strings *strings)
{
	int err;

	if (!strings)
		return 0;
	err = follower_start(&strings->follower, strings->pushdown->stream->target);
	err = err ?: outlet_connect(strings->outlet, strings->outlets_fd);
	vec_for_each(hook, &strings->hooks)
		err = err ?: hook_start(*hook);
	return err;
}

void user_strings_count_lost(struct user_strings *strings)
{
	if (!strings || !strings->outlet)
		return;
	strings->checked_ns = now_ns();
	vec_for_each(reader, &strings->readers) {
		u64 count = hook_take_missed(reader->hook);

		/* Such a sample would find the strings of the thread's previous event. */
		if (count && reader->keeps_sample)
			strings->doubt_until_ns = now_ns();
		else if (count)
			mp_add_lost(strings->outlet->node, count);
	}
}

const char *user_strings_find(struct user_strings *strings, const struct mp_record *record,
			      u64 address)
{
	struct recent *recent;

	if (!strings || !record->event->tracepoint)
		return NULL;
	if (record->time_ns > strings->checked_ns)
		user_strings_count_lost(strings);
	recent = &strings->recent[(u32)record->tid % NR_RECENT];
	/* After a gap, the event's own strings may be among the lost records. */
	if (recent->tid != record->tid || (record->tid <= 0 && recent->cpu != record->cpu) ||
	    recent->tracepoint_id != tracepoint_id(record->event->tracepoint) ||
	    recent->time_ns > record->time_ns || record->time_ns < strings->doubt_until_ns ||
	    recent->nr_gaps != strings->pushdown->stream->nr_gaps)
		return NULL;
	for (size_t i = 0; i < recent->nr; i++) {
		if (recent->addresses[i] == address)
			return buf_string(&recent->texts[i]);
	}
	return NULL;
}

void user_strings_free(struct user_strings *strings)
{
	if (!strings)
		return;
	hooks_fini(&strings->hooks);
	follower_close(&strings->follower);
	shared_array_close(&strings->messages);
	close_bpf_fd(&strings->outlets_fd);
	vec_for_each(reader, &strings->readers) {
		array_for_each(code, reader->addresses)
			code_fini(code);
	}
	vec_fini(&strings->readers);
	array_for_each(recent, strings->recent) {
		array_for_each(text, recent->texts)
			buf_fini(text);
	}
	free(strings);
}
