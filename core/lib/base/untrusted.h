/* SPDX-License-Identifier: GPL-2.0-only */
/* Reading files whose paths or contents a target has chosen. These return a descriptor, or -1. */
#ifndef MEMPROF_CORE_LIB_BASE_UNTRUSTED_H
#define MEMPROF_CORE_LIB_BASE_UNTRUSTED_H

#include <sys/types.h>

/*
 * Opens only a regular file that holds what its size claims. A FIFO would hang, and merely opening
 * a device can do harm. @path_flags may be O_NOFOLLOW.
 */
int open_regular_file(const char *path, int path_flags);

/* The same for what a descriptor, such as one of O_PATH, stands for. */
int reopen_regular_file(int handle);

/* Has the rights that every user has. */
#define UNKNOWN_USER ((uid_t)-1)

/* The same with the rights of @user, if memprof is root. */
int open_regular_file_as(const char *path, uid_t user);

/* A copy in memory, which can be mapped: a file that then shrank would raise SIGBUS. */
int copy_into_memory(int fd);

#endif
