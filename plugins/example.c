// SPDX-License-Identifier: GPL-2.0-only
/*
 * An example of a profiler: how many bytes each interval's mmap calls ask for.
 *
 *   cc -shared -fPIC -Iinclude plugins/example.c -o mapped.so
 *   memprof --plugin mapped.so mapped --min 65536 -i 1000 -- PROGRAM
 */
#include <memprof/profiler.h>

struct row {
	uint64_t calls, bytes;
};

/* One for each instance. It starts as zeros, with the options filled in. */
struct mapped {
	uint64_t min_bytes;
	const struct mp_field *length;
	struct row row;
};

static const struct mp_field row_fields[] = {
	MP_FIELD(struct row, calls, MP_UNSIGNED, 0, "The number of calls to mmap"),
	MP_FIELD(struct row, bytes, MP_UNSIGNED, 0, "The bytes that these calls asked for"),
};

static const struct mp_event row_event = { "mapped", row_fields, 2 };

static int mapped_setup(struct mp_node *node)
{
	struct mapped *state = mp_state(node);
	int err = mp_open_selector(node, "syscalls:sys_enter_mmap");

	if (err)
		return err;
	state->length = mp_event_field(mp_input(node, 0), "len");
	return state->length ? 0 : mp_usage_error("this kernel's mmap has no field 'len'");
}

static int mapped_record(struct mp_node *node, const struct mp_record *record)
{
	struct mapped *state = mp_state(node);
	uint64_t length = mp_field_integer(state->length, record);

	if (length >= state->min_bytes) {
		state->row.calls++;
		state->row.bytes += length;
	}
	return 0;
}

static int mapped_interval(struct mp_node *node, uint64_t start_ns, uint64_t end_ns)
{
	struct mapped *state = mp_state(node);
	struct mp_record record = { .event = &row_event,
				    .time_ns = end_ns,
				    .cpu = -1,
				    .pid = -1,
				    .tid = -1,
				    .data = &state->row,
				    .size = sizeof(state->row) };
	int taken = mp_emit(node, &record);

	state->row = (struct row){ 0 };
	return taken < 0 ? taken : 0;
}

static const struct mp_option mapped_options[] = {
	{ "min", 0, MP_OPTION_SIZE, offsetof(struct mapped, min_bytes), "BYTES",
	  "Leave out calls that ask for fewer bytes than this", 0, UINT64_MAX },
	{ 0 },
};

static const struct mp_profiler mapped_profiler = {
	.version = MP_INTERFACE_VERSION,
	.name = "mapped",
	.summary = "Sum the bytes that mmap is asked for in each interval",
	.options = mapped_options,
	.state_size = sizeof(struct mapped),
	.emits = &row_event,
	.setup = mapped_setup,
	.record = mapped_record,
	.interval = mapped_interval,
};
MP_REGISTER(mapped_profiler);
