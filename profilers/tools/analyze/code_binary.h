/* SPDX-License-Identifier: GPL-2.0-only */
/* --binary: a program, and where a process had it if no mappings were recorded. */
#ifndef MEMPROF_PROFILERS_TOOLS_ANALYZE_CODE_BINARY_H
#define MEMPROF_PROFILERS_TOOLS_ANALYZE_CODE_BINARY_H

#include "core/lib/symbols/instruction.h"

typedef VEC(u64) address_vec;

/* All zeros is none. */
struct code_binary {
	struct mp_mapping mapping; /* its path and its build id */
	struct mp_module *module;
	u64 start, end, offset; /* of its code, as it was linked */
	bool is_fixed;
	struct instructions instructions;
};

enum placement {
	PLACED,
	PLACEMENT_NO_ADDRESS, /* none lies where the program could */
	PLACEMENT_NO_FIT,
	PLACEMENT_AMBIGUOUS,
};

int code_binary_open(struct code_binary *binary, struct modules *modules, const char *path);
void code_binary_fini(struct code_binary *binary);

/*
 * Finds the one @bias at which a process's distinct @addresses fall on the program's instructions.
 * Addresses that cannot be the program's are removed.
 */
enum placement code_binary_place(struct code_binary *binary, address_vec *addresses, u64 *bias);

/* NULL if @address, less @bias, is outside its code. */
struct site *code_binary_site(const struct code_binary *binary, u64 bias, u64 address);

#endif
