/* SPDX-License-Identifier: GPL-2.0-only */
/* The instructions and functions behind a trace's addresses. Any thread may ask. */
#ifndef MEMPROF_PROFILERS_PT_FLAME_RAW_CODE_H
#define MEMPROF_PROFILERS_PT_FLAME_RAW_CODE_H

#include <pthread.h>

#include "core/lib/symbols/address_space.h"
#include "profilers/pt-flame/branch.h"

struct traced_code {
	pthread_mutex_t lock; /* also of the modules */
	struct modules *modules;
	struct functions *functions;
	struct map files;   /* by module, or by the address of a part of the kernel */
	string_vec missing; /* the names of modules whose code was not found */
};

/* Addresses whose instructions are in an open file. */
struct traced_range {
	int fd;
	u64 start, end, offset;
};

void traced_code_init(struct traced_code *code, struct modules *modules,
		      struct functions *functions);
void traced_code_fini(struct traced_code *code);

/* @space may be NULL. False if the instructions cannot be read. */
bool traced_code_find(struct traced_code *code, const struct address_space *space, u64 address,
		      struct traced_range *range);

/* NULL means that memory has run out. */
const struct function *traced_code_function(struct traced_code *code,
					    const struct address_space *space, u64 address,
					    bool *is_entry);

/* Tells the user which code was missing. */
void traced_code_note_missing(struct traced_code *code);

#endif
