/* SPDX-License-Identifier: GPL-2.0-only */
/* Recognizes CPython in a program or a library, by its exported symbols, and names its frames. */
#ifndef MEMPROF_CORE_LIB_PYTHON_INTERPRETER_H
#define MEMPROF_CORE_LIB_PYTHON_INTERPRETER_H

#include <gelf.h>

#include "core/lib/freestanding/python_layout.h"
#include "core/lib/symbols/module.h"

#define PYTHON_MODULE "[python]"

struct python_interpreter {
	struct python_layout layout; /* all zeros unless its frames can be read */
	/* If they cannot: what it is, such as "a debug build of Python". Otherwise "". */
	char unsupported[48];
};

/* All zeros if @elf, which may be NULL, is no CPython. */
struct python_interpreter python_identify(Elf *elf);

extern const struct python_layout python_layouts[PYTHON_NR_LAYOUTS];

/* True for the name of the interpreter or of libpython, and false for a program that embeds it. */
bool python_is_named(const char *path);

/* @characters has those of @name, and then those of @file. NULL means that memory has run out. */
struct site *python_site(struct modules *modules, struct python_text name, struct python_text file,
			 const u8 *characters, u32 line);

#endif
