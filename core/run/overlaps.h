/* SPDX-License-Identifier: GPL-2.0-only */
/* Keeps the files of a run from destroying each other. */
#ifndef MEMPROF_CORE_RUN_OVERLAPS_H
#define MEMPROF_CORE_RUN_OVERLAPS_H

#include "core/base/vec.h"

struct run;

struct file_use {
	const char *option, *path;
	bool writes;
	/* The file, or for one that does not exist yet, its folder and its name. */
	dev_t device;
	ino_t inode;
	const char *name;
};

typedef VEC(struct file_use) file_use_vec;

/* For setup(): a file that no common option names. @path is borrowed, and may be NULL. */
int overlaps_add(struct run *run, const char *option, const char *path, bool writes);

/* A usage error if a file that it writes is also read, or written by another option. */
int overlaps_check(const struct run *run);

#endif
