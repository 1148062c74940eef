/* SPDX-License-Identifier: GPL-2.0-only */
/* An event with every kind of field, for the tests and the fuzzer of expressions. */
#ifndef MEMPROF_TESTS_UNIT_EXPR_SAMPLE_H
#define MEMPROF_TESTS_UNIT_EXPR_SAMPLE_H

#include <math.h>

#include "expr/expr.h"

struct sample {
	u64 offset, whence, cycles, page, filename;
	s64 ret;
	double coverage, ipc;
	s32 prio;
	u32 flags, path;
	int16_t adj;
	u16 port;
	int8_t tiny;
	u8 byte;
	bool exec;
	char comm[16], full[4];
	int16_t args[3];
	char tail[12];
};

#define PICK(seed, array) ((array)[next_random(seed) % ARRAY_SIZE(array)])

#define SAMPLE_FIELD(member, type, flags) MP_FIELD(struct sample, member, type, flags, NULL)

static const struct mp_field every_kind_of_field[] = {
	SAMPLE_FIELD(offset, MP_UNSIGNED, 0),
	SAMPLE_FIELD(whence, MP_UNSIGNED, 0),
	SAMPLE_FIELD(cycles, MP_UNSIGNED, MP_FIELD_OPTIONAL),
	SAMPLE_FIELD(page, MP_UNSIGNED, MP_FIELD_HEX),
	SAMPLE_FIELD(filename, MP_UNSIGNED, MP_FIELD_HEX),
	SAMPLE_FIELD(ret, MP_SIGNED, 0),
	SAMPLE_FIELD(coverage, MP_DOUBLE, MP_FIELD_OPTIONAL),
	SAMPLE_FIELD(ipc, MP_DOUBLE, MP_FIELD_OPTIONAL),
	SAMPLE_FIELD(prio, MP_SIGNED, 0),
	SAMPLE_FIELD(flags, MP_UNSIGNED, 0),
	SAMPLE_FIELD(path, MP_STRING, MP_FIELD_DYNAMIC),
	SAMPLE_FIELD(adj, MP_SIGNED, 0),
	SAMPLE_FIELD(port, MP_UNSIGNED, 0),
	SAMPLE_FIELD(tiny, MP_SIGNED, 0),
	SAMPLE_FIELD(byte, MP_UNSIGNED, 0),
	SAMPLE_FIELD(exec, MP_BOOL, 0),
	SAMPLE_FIELD(comm, MP_STRING, 0),
	SAMPLE_FIELD(full, MP_STRING, 0),
	{ "args", NULL, offsetof(struct sample, args), 6, MP_SIGNED, 2, MP_FIELD_ARRAY },
};

/* Expressions only ask whether there is a tracepoint, and never look inside it. */
static const struct mp_event sample_event = { "test:sample", every_kind_of_field,
					      ARRAY_SIZE(every_kind_of_field),
					      (struct mp_tracepoint *)every_kind_of_field };

static const struct sample usual_sample = {
	.offset = 4990,
	.cycles = MP_MISSING,
	.page = 0xffff1000,
	.ret = -2,
	.coverage = 0.75,
	.ipc = NAN,
	.prio = 120,
	.flags = 0x80000001,
	.path = 12 << 16 | offsetof(struct sample, tail),
	.adj = -17,
	.port = 0x5000,
	.tiny = -128,
	.byte = 200,
	.exec = true,
	.comm = "bash\0stale",
	.full = { 'f', 'u', 'l', 'l' },
	.args = { 1, -2, 3 },
	.tail = "/etc/passwd",
};

static inline struct mp_record sample_record(const void *data, size_t size)
{
	return (struct mp_record){ .event = &sample_event,
				   .time_ns = 5000000000,
				   .cpu = 3,
				   .pid = 40,
				   .tid = 41,
				   .comm = "worker",
				   .data = data,
				   .size = size };
}

#endif
