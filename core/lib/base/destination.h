/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The one way to create output. memprof runs as root, and writes into /tmp and users' folders, so
 * it refuses what another user may have put in its way: a symbolic link anywhere in the path, a
 * hard link, a FIFO, or a file in a sticky folder. It never writes over a program or a script.
 *
 * Under sudo, a private file belongs to the user who ran sudo, and so does all that is created in
 * that user's folders. These functions return a negative errno, and leave a message.
 */
#ifndef MEMPROF_CORE_LIB_BASE_DESTINATION_H
#define MEMPROF_CORE_LIB_BASE_DESTINATION_H

#include <limits.h>
#include <sys/stat.h>

#include "core/lib/base/util.h"

/* The mode of what may hold a target's data: recordings and pages. */
#define PRIVATE_MODE 0600
/* An earlier recording is kept under its name with this ending. */
#define OLD_SUFFIX ".old"

/* Where a path leads. The folder is held open, so no later change to the path matters. */
struct destination {
	const char *path; /* borrowed, for messages */
	int folder;
	char name[NAME_MAX + 1];
	struct stat status; /* st_mode is 0 if nothing is there yet */
	bool is_users;	    /* under sudo, the folders that are created go to the user */
	bool is_descriptor; /* @name stands for what is open, as /dev/stdout does, or mounted */
};

int destination_find(struct destination *to, const char *path);
void destination_fini(struct destination *to);

/* These take the mode and the flags of open(2), but for O_EXCL, and return a descriptor. */
int destination_open(const struct destination *to, int flags, mode_t mode);
int destination_create(const char *path, int flags, mode_t mode);

/* Creates a private file, and keeps the one that was there as PATH.old. */
int destination_create_recording(const char *path, int flags);

/* Whether @path is /dev/stdout or the like. Writing there continues the file, and replaces nothing.
 */
bool destination_names_descriptor(const char *path);

/* A usage error if @path is a program or a script. Unlike the others, it changes nothing. */
int destination_refuse_program(const char *path);

/* Create a folder and its missing parents. The second is for a folder of private files. */
int destination_make_folder(const char *path);
int destination_make_users_folder(const char *path);

/* Removes a folder of ours with what it holds, as far as it can. It follows no link in there. */
void destination_remove_folder(const char *path);

#endif
