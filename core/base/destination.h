/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The one way to create output. memprof runs as root, and writes into /tmp and users' folders, so
 * it refuses what another user may have put in its way: a symbolic link anywhere in the path, a
 * hard link, a FIFO, or a file in a sticky folder. These return a negative errno, and leave a
 * message.
 */
#ifndef MEMPROF_CORE_BASE_DESTINATION_H
#define MEMPROF_CORE_BASE_DESTINATION_H

#include <limits.h>
#include <sys/stat.h>

#include "core/base/util.h"

/* Where a path leads. The folder is held open, so no later change to the path matters. */
struct destination {
	const char *path; /* borrowed, for messages */
	int folder;
	char name[NAME_MAX + 1];
	struct stat status; /* st_mode is 0 if nothing is there yet */
	bool is_descriptor; /* @name stands for what is open, as /dev/stdout does, or mounted */
};

int destination_find(struct destination *to, const char *path);
void destination_fini(struct destination *to);

/* These take the mode and the flags of open(2), but for O_EXCL, and return a descriptor. */
int destination_open(const struct destination *to, int flags, mode_t mode);
int destination_create(const char *path, int flags, mode_t mode);

/* Creates a folder and its missing parents. */
int destination_make_folder(const char *path);

/* Removes a folder of ours with what it holds, as far as it can. It follows no link in there. */
void destination_remove_folder(const char *path);

#endif
