/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Option tables. The parser, the help text, the man pages, the shells' completion and "did you
 * mean" all work from them.
 */
#ifndef MEMPROF_OPTION_H
#define MEMPROF_OPTION_H

#include <stddef.h>
#include <stdint.h>

enum mp_option_type {
	MP_OPTION_FLAG,	    /* bool */
	MP_OPTION_UINT,	    /* uint64_t, from min to max */
	MP_OPTION_SECONDS,  /* uint64_t of nanoseconds, from min to max; typed as 0.5 or 500ms */
	MP_OPTION_STRING,   /* const char * */
	MP_OPTION_LIST,	    /* struct mp_strings: the option may be repeated */
	MP_OPTION_OPTIONAL, /* const char *: what follows "=", or "" */
	MP_OPTION_MILLISECONDS, /* uint64_t of those, from min to max; typed as 500 or 0.5s */
};

/* The core owns the array and the strings. */
struct mp_strings {
	const char **items;
	size_t nr;
};

/* A table ends with an entry that has no name. A value that is not given stays zero. */
struct mp_option {
	const char *name; /* without the dashes */
	char letter;	  /* or 0 */
	enum mp_option_type type;
	size_t offset; /* of the value in the profiler's state */
	/*
	 * The value's name in the help. The shells complete one that contains FILE, PATH, FOLDER,
	 * DIR, PID, TID or EVENT as such, and a list of them if it ends in ",...".
	 */
	const char *argument;
	const char *help;
	uint64_t min, max;
	const char *alias; /* a second long name, or NULL */
	/* Values to complete, such as "text json csv", or NULL. It is for setup() to check them. */
	const char *choices;
	void *reserved[4]; /* zeros, so that a later version can add members */
};

#endif
