/* SPDX-License-Identifier: GPL-2.0-only */
/* Man pages, made from the descriptors. */
#ifndef MEMPROF_CORE_COMMAND_MAN_H
#define MEMPROF_CORE_COMMAND_MAN_H

/* Writes memprof.1, and memprof-COMMAND.1 for each command. It creates the folder. */
int man_save_pages(const char *folder);

#endif
