// SPDX-License-Identifier: GPL-2.0-only
/*
 * Copies a thread's Python frames at the moment of a sample, with all that names them, since the
 * code objects may be gone a moment later. It needs to know nothing about the process.
 */
#include <stdbool.h>

#include <linux/bpf.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

#define PYTHON_CAN_READ(address, size) true
#define PYTHON_LOAD(type, address)                                             \
	({                                                                     \
		type value_;                                                   \
		bpf_probe_read_user(&value_, sizeof(type), (void *)(address)); \
		value_;                                                        \
	})

#include "core/lib/freestanding/python_frames.h"
#include "core/run/python_sample.h"

enum {
	MAX_BYTES = 60000, /* a record's size has 16 bits */
	MAX_TABLE = 32768,
	/* glibc keeps the values of a thread's first keys a little after its id. */
	KEYS_AFTER_TID = 48,
	NR_KEY_WORDS = 72,
	MAX_TID_OFFSET = 1024,
	NAME_CODE = 'c' | 'o' << 8 | 'd' << 16 | 'e' << 24,
};

char program_license[] SEC("license") = "GPL";

struct task_struct {
	int *clear_child_tid;
	void *perf_event_ctxp;
} __attribute__((preserve_access_index));

/* Before Linux 6.2 */
struct task_struct___old {
	void *perf_event_ctxp[2];
} __attribute__((preserve_access_index));

struct scratch {
	__u64 nr_users;
	struct python_layout layout;
	__u64 keys[NR_KEY_WORDS];
	__u64 next, code_type, last_code, used;
	__s64 last_offset;
	struct python_sample sample;
	__u8 bytes[MAX_BYTES + MAX_TABLE];
};

/* By CPU. It is too large for a per-CPU map. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(struct scratch));
} scratches SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_PERF_EVENT_ARRAY);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(__u32));
} outputs SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_PROG_ARRAY);
	__uint(max_entries, 1);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(__u32));
} next_program SEC(".maps");

const volatile struct python_layout layouts[PYTHON_NR_LAYOUTS];
const volatile bool targets_tasks;

static __always_inline struct scratch *own_scratch(void)
{
	__u32 cpu = bpf_get_smp_processor_id();

	return bpf_map_lookup_elem(&scratches, &cpu);
}

/* Python 3.9 and 3.10 differ in the size of their frames, and later versions in that of code. */
static __always_inline bool is_code(struct scratch *scratch, __u64 frame, __u64 code)
{
	__u64 type = PYTHON_POINTER(code + PYTHON_OBJECT_TYPE);
	__u64 telling =
		scratch->layout.minor > 10 ? type : PYTHON_POINTER(frame + PYTHON_OBJECT_TYPE);

	if (scratch->code_type)
		return type == scratch->code_type;
	if (PYTHON_LOAD(__u32, PYTHON_POINTER(type + PYTHON_TYPE_NAME)) != NAME_CODE ||
	    PYTHON_POINTER(telling + PYTHON_TYPE_SIZE) != scratch->layout.type_size)
		return false;
	scratch->code_type = type;
	scratch->sample.interpreter = PYTHON_POINTER(type + PYTHON_TYPE_DEALLOC);
	return true;
}

/* Returns 0 if the bytes are not resident, or do not fit. */
__noinline int append_bytes(__u64 address, __u64 size)
{
	struct scratch *scratch = own_scratch();
	__u64 used = scratch ? scratch->used : 0;

	barrier_var(used);
	if (!scratch || used > MAX_BYTES || size > MAX_TABLE)
		return 0;
	scratch->used = used + size;
	return !bpf_probe_read_user(scratch->bytes + used, size, (void *)address) &&
	       used + size <= MAX_BYTES;
}

static __always_inline bool append_names(const struct python_layout *layout, __u64 code,
					 struct python_sampled_frame *out)
{
	/* Few line tables need more bytes to reach the offset. Their line stays unknown. */
	__u32 size, limit = out->offset < 0 ? 0 : 4 * out->offset + 256;
	__u64 name = python_read_text(layout, PYTHON_POINTER(code + layout->code_name),
				      PYTHON_MAX_NAME, &out->name);
	__u64 file = python_read_text(layout, PYTHON_POINTER(code + layout->code_file),
				      PYTHON_MAX_FILE, &out->file);
	__u64 table;

	limit = limit < MAX_TABLE ? limit : MAX_TABLE;
	table = python_read_line_table(layout, code, limit, &size);
	out->table_size = size;
	out->is_table_cut = size == limit;
	out->first_line = PYTHON_LOAD(__s32, code + layout->code_first_line);
	return append_bytes(name, out->name.size) && append_bytes(file, out->file.size) &&
	       append_bytes(table, size);
}

/* Returns 0 at the end, or with scratch->next still set if the frame cannot be read. */
__noinline int append_frame(void)
{
	struct scratch *scratch = own_scratch();
	struct python_sampled_frame *out;
	struct python_frame frame = {};
	__u64 start;

	if (!scratch || !scratch->next)
		return 0;
	python_read_frame(&scratch->layout, scratch->next, &frame);
	start = scratch->used;
	barrier_var(start);
	if (start > MAX_BYTES - sizeof(*out))
		return 0;
	if (!frame.is_hidden) {
		if (!is_code(scratch, scratch->next, frame.code))
			return 0;
		out = (void *)(scratch->bytes + start);
		*out = (struct python_sampled_frame){
			frame.offset, .is_repeated = frame.code == scratch->last_code &&
						     frame.offset == scratch->last_offset
		};
		scratch->used = start + sizeof(*out);
		if (!out->is_repeated && !append_names(&scratch->layout, frame.code, out)) {
			scratch->used = start;
			return 0;
		}
		scratch->used = (scratch->used + 3) & ~3ULL;
		scratch->last_code = frame.code;
		scratch->last_offset = frame.offset;
		scratch->sample.nr_frames++;
	}
	scratch->next = frame.previous;
	return 1;
}

/* Returns whether @thread is this thread's PyThreadState, in that layout, and has frames. */
__noinline int try_layout(__u64 thread, __u64 tid_address, __u64 index)
{
	struct scratch *scratch = own_scratch();
	__u64 cframe;

	if (!scratch || index >= PYTHON_NR_LAYOUTS ||
	    tid_address - PYTHON_POINTER(thread + layouts[index].thread_id) > MAX_TID_OFFSET)
		return 0;
	scratch->layout = *(const struct python_layout *)&layouts[index];
	scratch->code_type = scratch->last_code = 0;
	scratch->next = python_innermost_frame(&scratch->layout, thread, &cframe);
	for (int i = 0; i < 2 * PYTHON_MAX_FRAMES; i++) {
		if (scratch->sample.nr_frames >= PYTHON_MAX_FRAMES || !append_frame())
			break;
	}
	scratch->sample.minor = scratch->layout.minor;
	scratch->sample.is_cut = scratch->next != 0;
	return scratch->sample.nr_frames;
}

/* The interpreter keeps a thread's state under a pthread key, and the state names its thread. */
__noinline int find_frames(void)
{
	struct task_struct *task = (void *)bpf_get_current_task();
	__u64 tid_address = (__u64)BPF_CORE_READ(task, clear_child_tid);
	struct scratch *scratch = own_scratch();

	if (!scratch)
		return 0;
	scratch->sample = (struct python_sample){};
	scratch->used = 0;
	if (bpf_probe_read_user(scratch->keys, sizeof(scratch->keys),
				(void *)(tid_address + KEYS_AFTER_TID)))
		return 0;
	for (int i = 0; i < NR_KEY_WORDS; i++) {
		for (int layout = 0; layout < PYTHON_NR_LAYOUTS; layout++) {
			__u64 word = *(volatile __u64 *)&scratch->keys[i];

			if (word < 4096)
				break;
			if (try_layout(word, tid_address, layout))
				return 1;
		}
	}
	return 0;
}

/* A record without frames keeps the sample from getting those of an earlier one. */
static __always_inline void put_frames(void *context)
{
	struct scratch *scratch = own_scratch();
	struct python_sample none = {};
	__u64 used;

	if (!scratch)
		return;
	/* A uprobe's program can be preempted or interrupted by another. */
	__atomic_fetch_add(&scratch->nr_users, 1, __ATOMIC_RELAXED);
	used = *(volatile __u64 *)&scratch->nr_users == 1 && find_frames() ? scratch->used : 0;
	/* Older verifiers lose the bound if clang merges two comparisons of one variable. */
	barrier_var(used);
	used = used > MAX_BYTES ? 0 : used;
	barrier_var(used);
	if (used)
		bpf_perf_event_output(context, &outputs, BPF_F_CURRENT_CPU, &scratch->sample,
				      sizeof(scratch->sample) + used);
	else
		bpf_perf_event_output(context, &outputs, BPF_F_CURRENT_CPU, &none, sizeof(none));
	__atomic_fetch_add(&scratch->nr_users, -1, __ATOMIC_RELAXED);
}

/* A tracepoint runs its programs for the whole machine. A target's threads have perf events. */
static __always_inline bool may_be_target(void)
{
	struct task_struct *task = (void *)bpf_get_current_task();
	struct task_struct___old *old = (void *)task;

	if (!targets_tasks)
		return true;
	if (bpf_core_field_exists(task->perf_event_ctxp))
		return BPF_CORE_READ(task, perf_event_ctxp);
	return BPF_CORE_READ(old, perf_event_ctxp[0]) || BPF_CORE_READ(old, perf_event_ctxp[1]);
}

/* Each program returns 1, so that the sample is taken, for other tools too. */

SEC("perf_event")
int before_sample(void *context)
{
	put_frames(context);
	return 1;
}

/* For an event that has a program already, which then decides. */
SEC("perf_event")
int before_program(void *context)
{
	put_frames(context);
	bpf_tail_call(context, &next_program, 0);
	return 1;
}

SEC("tracepoint")
int before_tracepoint(void *context)
{
	if (may_be_target())
		put_frames(context);
	return 1;
}

SEC("kprobe")
int before_probe(void *context)
{
	if (may_be_target())
		put_frames(context);
	return 1;
}
