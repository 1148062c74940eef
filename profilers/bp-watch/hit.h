/* SPDX-License-Identifier: GPL-2.0-only */
/* The record of one hit. */
#ifndef MEMPROF_PROFILERS_BP_WATCH_HIT_H
#define MEMPROF_PROFILERS_BP_WATCH_HIT_H

#include <memprof/profiler.h>

#include "core/lib/base/buf.h"
#include "core/lib/symbols/registers.h"

struct block_life;
struct hit_values;
struct watchpoint;

#ifdef __x86_64__
#define HIT_REGISTERS (PERF_REGISTERS_GENERAL | 1 << PERF_REG_X86_FLAGS)
#else
#define HIT_REGISTERS PERF_REGISTERS_GENERAL
#endif

enum {
	NR_HIT_REGISTERS = __builtin_popcountl(HIT_REGISTERS),
	NR_COMMON_HIT_FIELDS = 15,
	NR_PLAIN_HIT_FIELDS = NR_COMMON_HIT_FIELDS + 5, /* with those that only some watches have */
};

/* What a hit and a row of the summary share. */
struct hit_place {
	const char *what, *access;
	u64 ip;
	const char *function, *module, *file;
	const char *caller, *caller_file;
	const char *block;
	u64 line, caller_line;
	bool exact;
	const char *label; /* "0x401136 function+0x1f (module) file:line" */
};

/* Any number is a possible value, so unknown members are cut off the end of the payload. */
struct hit {
	struct hit_place place;
	u64 address;
	const char *value_from;
	const char *text, *unwatched;
	u64 gap_ns, owner_tid;
	const char *detail, *value_text, *old_text, *preposition,
		*remark; /* only for the line of text */
	u64 registers[NR_HIT_REGISTERS];
	u64 value, old;
};

static inline bool hit_is(const struct hit *hit, const char *access)
{
	return hit->place.access && strcmp(hit->place.access, access) == 0;
}

#define PLACE_FIELD(name_, type_, flags_, help_) \
	MP_FIELD(struct hit_place, name_, type_, flags_, help_)
#define PLACE_TEXT(name_, help_) \
	PLACE_FIELD(name_, MP_STRING, MP_FIELD_POINTER | MP_FIELD_OPTIONAL, help_)

/* For a payload that begins with a struct hit_place. */
#define PLACE_FIELDS                                                                                  \
	PLACE_TEXT(what, "The name of the watched variable, function or address"),                    \
		PLACE_TEXT(access,                                                                    \
			   "read, write or execute; or move, alloc, realloc, free or reuse"),         \
		PLACE_FIELD(ip, MP_UNSIGNED, MP_FIELD_HEX,                                            \
			    "The address of the accessing instruction"),                              \
		PLACE_FIELD(exact, MP_BOOL, 0,                                                        \
			    "False if ip is the next instruction to run instead"),                    \
		PLACE_TEXT(function, "The function that made the access"),                            \
		PLACE_TEXT(module, "The program or library that has the instruction"),                \
		PLACE_TEXT(file, "The source file of the instruction"),                               \
		PLACE_FIELD(line, MP_UNSIGNED, MP_FIELD_OPTIONAL,                                     \
			    "The source line of the instruction"),                                    \
		PLACE_TEXT(                                                                           \
			caller,                                                                       \
			"For an access by a library or the kernel, the first caller in the program"), \
		PLACE_TEXT(caller_file, "The source file of that call"),                              \
		PLACE_FIELD(caller_line, MP_UNSIGNED, MP_FIELD_OPTIONAL,                              \
			    "The source line of that call")

#define BLOCK_FIELD \
	PLACE_TEXT(block, "For alloc(FILE:LINE), the state of the block: live, freed or reused")

/* Describes hits in the help. Its values have no particular type. */
extern const struct mp_event hit_event;

/* Each watchpoint has its own events, because they give the type of its value. */
struct hit_events {
	struct mp_event shown, whole; /* the filter sees the registers even without --regs */
	struct mp_field fields[NR_PLAIN_HIT_FIELDS + NR_HIT_REGISTERS];
	struct mp_field shown_fields[NR_PLAIN_HIT_FIELDS + NR_HIT_REGISTERS];
	bool shows_registers;
};

void hit_describe(struct watchpoint *watchpoint, bool shows_registers);

/* What is reused from one hit's text to the next. */
struct hit_printer {
	struct mp_report *report;
	bool shows_stacks;
	struct buf value, old, registers, detail, remark;
};

/*
 * Emits @record, whose payload is @hit, and prints its line, its registers and its stack. Unless
 * @freed is NULL, the stacks of that block's free and allocation follow.
 */
int hit_print(struct hit_printer *printer, const struct watchpoint *watchpoint, struct hit *hit,
	      const struct mp_record *record, const struct hit_values *values,
	      const struct block_life *freed);

void hit_printer_fini(struct hit_printer *printer);

#endif
