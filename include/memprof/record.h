/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The one record type. A kernel sample and a row that a profiler emits are both a struct mp_record:
 * a common header, and a payload that its event describes as named, typed fields.
 */
#ifndef MEMPROF_RECORD_H
#define MEMPROF_RECORD_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <memprof/error.h>

enum mp_type {
	MP_UNSIGNED,
	MP_SIGNED,
	MP_DOUBLE,
	MP_BOOL,
	MP_STRING, /* any bytes, up to the first NUL */
};

enum mp_field_flags {
	/* The field is an array of numbers that have element_size bytes each. */
	MP_FIELD_ARRAY = 1 << 0,
	/* The field holds `length << 16 | offset` of the value in the payload, as in ftrace. */
	MP_FIELD_DYNAMIC = 1 << 1,
	/* With MP_FIELD_DYNAMIC: that offset counts from the end of the field. */
	MP_FIELD_RELATIVE = 1 << 2,
	/* The field holds a `const char *`. Only a profiler's own events may have such a field. */
	MP_FIELD_POINTER = 1 << 3,
	/* MP_MISSING, NaN or NULL in this field means that the value was not measured. */
	MP_FIELD_OPTIONAL = 1 << 4,
	/* Text shows the value in hexadecimal. */
	MP_FIELD_HEX = 1 << 5,
	/* A double that is data and not a statistic, so all of its digits are written. */
	MP_FIELD_EXACT = 1 << 6,
	/* The unit, which labels a flame graph's weights. A field with no unit is a count. */
	MP_FIELD_BYTES = 1 << 7,
	MP_FIELD_NANOSECONDS = 1 << 8,
	/* The field is an address, so a key that is computed from it is shown in hexadecimal. */
	MP_FIELD_ADDRESS = 1 << 9,
	/* With MP_FIELD_OPTIONAL: -1 is a real value, and INT64_MIN stands for a missing one. */
	MP_FIELD_MAY_BE_NEGATIVE = 1 << 10,
};

#define MP_MISSING UINT64_MAX
#define MP_COMM_SIZE 16

struct mp_field {
	const char *name;
	const char *help; /* may be NULL */
	uint32_t offset;
	uint32_t size;
	uint8_t type; /* enum mp_type */
	uint8_t element_size;
	uint16_t flags; /* enum mp_field_flags */
};

/* Describes @member_ of the payload structure @struct_, under the member's name. */
#define MP_FIELD(struct_, member_, type_, flags_, help_)                                    \
	{                                                                                   \
		.name = #member_, .help = (help_), .offset = offsetof(struct_, member_),    \
		.size = sizeof(((struct_ *)0)->member_), .type = (type_), .flags = (flags_) \
	}

struct mp_stack;
struct mp_tracepoint;

/* A kind of record. It outlives its records, and its address is its identity. */
struct mp_event {
	const char *name;
	const struct mp_field *fields;
	size_t nr_fields;
	/* Set for a tracepoint, which has a print format. Other events print as name=value. */
	struct mp_tracepoint *tracepoint;
	/* The field that weighs its stacks in a flame graph, or NULL to count records. */
	const struct mp_field *weight;
	void *reserved[4]; /* zeros, so that a later version can add members */
};

struct mp_branch {
	uint64_t from, to, flags; /* as in struct perf_branch_entry */
};

/* User registers, numbered as in <asm/perf_regs.h>. */
struct mp_registers {
	uint64_t mask;		/* a bit for each register that was sampled */
	const uint64_t *values; /* in the order of the bits */
};

/* The payload of a kernel event that has no raw data, such as a software or hardware event. */
struct mp_sample {
	uint64_t ip, addr, period;
};

/* The fields of struct mp_sample, for the struct mp_event of such an event. */
MP_API extern const struct mp_field mp_sample_fields[3];

/* A growing list of numbers, such as pids. All zeros is an empty list. */
struct mp_ints {
	int *items;
	size_t nr, capacity;
};

struct mp_bytes {
	const void *data;
	size_t size;
};

/* A record, and all that it points to, is borrowed for the duration of a callback. */
struct mp_record {
	const struct mp_event *event;
	uint64_t time_ns; /* CLOCK_MONOTONIC */
	int32_t cpu;	  /* -1 if the record has no CPU */
	int32_t pid, tid; /* in memprof's PID namespace; 0 outside it; -1 for none */
	uint32_t size;
	const void *data;	      /* the payload, of @size bytes */
	const char *comm;	      /* the thread's name, or NULL if unknown */
	const struct mp_stack *stack; /* or NULL; see stack.h */

	/* Kernel samples have these members, if the event's sample_type asks for them. */
	bool in_kernel;
	bool exact_ip; /* the CPU reported the exact instruction, with no skid */
	uint32_t nr_branches;
	const struct mp_branch *branches;
	union {
		struct mp_sample sample;
		struct {
			uint64_t ip, addr, period;
		};
	};
	uint64_t weight, data_source; /* PERF_SAMPLE_WEIGHT or _WEIGHT_STRUCT, and _DATA_SRC */
	struct mp_registers registers;
	struct mp_bytes user_stack; /* a copy, from the stack pointer up */
	uint64_t reserved[2];	    /* zeros */
};

/*
 * Copies a record with its payload, strings, name and stack, but without branches and registers.
 * The caller frees the copy with free(). Returns NULL if memory has run out.
 */
MP_API struct mp_record *mp_record_copy(const struct mp_record *record);

/* Returns the field of that name, or NULL. Look it up once, not for each record. */
MP_API const struct mp_field *mp_event_field(const struct mp_event *event, const char *name);

/* The accessors never read outside the payload. A field outside it is missing, zero and empty. */
MP_API bool mp_field_missing(const struct mp_field *field, const struct mp_record *record);
/* A signed field is sign-extended. */
MP_API uint64_t mp_field_integer(const struct mp_field *field, const struct mp_record *record);
MP_API double mp_field_double(const struct mp_field *field, const struct mp_record *record);
/* A string without its NUL, or the bytes of an array. */
MP_API struct mp_bytes mp_field_bytes(const struct mp_field *field, const struct mp_record *record);
MP_API uint64_t mp_field_element(const struct mp_field *field, const struct mp_record *record,
				 uint64_t index);

#endif
