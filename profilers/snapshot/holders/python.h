/* SPDX-License-Identifier: GPL-2.0-only */
/* The objects of CPython 3.9 to 3.13, which need no symbols: their classes, and what they hold. */
#ifndef MEMPROF_PROFILERS_SNAPSHOT_HOLDERS_PYTHON_H
#define MEMPROF_PROFILERS_SNAPSHOT_HOLDERS_PYTHON_H

#include "core/lib/python/interpreter.h"
#include "profilers/snapshot/holders/search.h"

/* In PyTupleObject */
#define TUPLE_ITEMS 24
/* Among the flags of a type */
#define FLAG_MANAGED_DICT (1U << 4)

enum python_kind {
	PYTHON_OTHER,
	PYTHON_LEAF, /* a number or bytes */
	PYTHON_STRING,
	PYTHON_TUPLE,
	PYTHON_LIST,
	PYTHON_DICT,
	PYTHON_SET,
	PYTHON_TYPE,
	PYTHON_MODULE_OBJECT,
	PYTHON_WEAK_REFERENCE,
	PYTHON_CODE,
};

struct python_slot {
	u64 offset;
	struct step step;
};

struct python_class {
	u64 address;
	const char *name;
	enum python_kind kind;
	u32 type,
		data_type; /* among the result's types: of its objects, and of their other blocks */
	u64 flags, header_size, basic_size, item_size;
	s64 dict_at, weak_list_at;
	u64 shared_keys;	       /* the names of its objects' attributes */
	VEC(struct python_slot) slots; /* those of __slots__ */
	bool is_offered;
};

struct python {
	struct python_layout layout;
	u64 runtime; /* the address of _PyRuntime */
	struct map classes, steps;
	VEC(u32) modules;
	u32 garbage_path;
};

/* python_objects.c */

/* Sets search->python if the process has a CPython that can be read. */
void python_open(struct search *search);
void python_close(struct search *search);

/* The class of the object at @address, or NULL if there is no object. */
struct python_class *python_class_of(struct search *search, u64 address);

/* If @block is an object, notes that in its claim, and gives it its type. */
bool python_recognize(struct search *search, u32 block);

#define PYTHON_MAX_IDENTIFIER 128

/* False unless the object at @address is a string that could be a name, perhaps with dots. */
bool python_read_name(struct search *search, u64 address, char name[PYTHON_MAX_IDENTIFIER]);

/* python_scan.c */

/* Offers the globals of all modules. */
void python_offer_modules(struct search *search);
void python_scan_block(struct search *search, u32 block);

/* Offers the object that the word at @place refers to. Its rank is no better than @best. */
void python_offer(struct search *search, u64 place, u32 path, enum rank best);

/* For the objects that only the collector's lists and stale words lead to. */
u32 python_garbage_path(struct search *search);

/* python_frames.c */

/* Offers the local variables of all threads. */
void python_offer_frames(struct search *search);

#endif
